//! One agent's state, folded from the journal. Folding has no side effects.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use chital_protocol::{
    ActionKind, ActiveSkill, AgentId, Answer, Approval, CallId, Check, CheckKind, Compaction, Contract, Effect, Event,
    FilePath, Hash, Images, Outcome, Prompt, Question, Receipt, Record, Reply, Request, Seq, TestRun, ThreadId, Todo,
    ToolChoice, ToolResult, ToolSpec, Turn, Unchecked, Verdict, text,
};
use chrono::{DateTime, Utc};

use crate::{Conversation, hooks::Repeats, timeline};

/// A model is switched to lean mode after this many discarded replies.
const DISCARDS_BEFORE_LEAN: u32 = 3;
const TEST_OUTPUT_BYTES: usize = 1500;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentState {
    pub agent: AgentId,
    pub conversation: Conversation,
    pub prompt: Option<Prompt>,
    pub todos: Vec<Todo>,
    pub tools_called: HashSet<String>,
    /// The deferred tools that the agent has looked up, in order.
    pub(crate) promoted: Vec<String>,
    /// When each path was last read.
    pub(crate) reads: HashMap<String, Seq>,
    /// All messages from the user or, for a sub-agent, from its parent.
    pub said: Vec<UserText>,
    /// The facts from memory that the conversation holds, each with the step after which it came.
    pub recalled: BTreeMap<String, u32>,
    /// Whether memory should be searched again, because the user has spoken or a summary may have dropped facts.
    pub is_recall_due: bool,
    /// The summary of what compaction has replaced.
    pub summary: String,
    /// The newest run.
    pub run: Option<RunState>,
    /// The newest step in the conversation.
    pub step: Option<Step>,
    /// The highest step number so far. Steps that were rewound keep theirs, so they can be returned to.
    pub last_step: u32,
    /// The newest prompt's size as the provider counted it, and the conversation's own estimate at that time.
    pub measured: Option<(u64, u64)>,
    /// The data of the agent's newest custom event of each name.
    pub custom: HashMap<String, serde_json::Value>,
    pub has_had_preview: bool,
    /// The uploads that came since the model was last asked, or was last shown a preview.
    pub new_uploads: Vec<FilePath>,
    /// The files that the agent's calls have changed since then.
    pub new_files: Vec<FilePath>,
    /// How often the current model's reply was discarded.
    discards: u32,
    pub last_event_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserText {
    pub after_step: u32,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunState {
    /// Where this run's messages begin in [`AgentState::said`].
    pub first_said: usize,
    /// None while it runs, and after a crash that nobody has noticed yet.
    pub outcome: Option<Outcome>,
    /// Whether a rewind or a fork to one of its steps stopped the run.
    pub was_rewound: bool,
    pub has_memory: bool,
    /// The question that the agent has asked, until it is answered.
    pub question: Option<Question>,
    /// Replies in a row that made no call.
    pub idle_replies: u32,
    /// Replies in a row that were discarded.
    pub discarded_replies: u32,
    pub has_made_calls: bool,
    pub has_called_since_checks: bool,
    pub repeats: Repeats,
    /// The active skills, each with its text.
    pub skills: Vec<(ActiveSkill, String)>,
    pub contract: Contract,
    pub presented: Vec<FilePath>,
    /// The paths that `present_files` has failed on since it last succeeded.
    pub not_presented: Vec<String>,
    pub last_test: Option<LastTest>,
    /// How many drafts were last compared, if no two of them agreed.
    pub disagreeing_drafts: Option<usize>,
    /// The newest round of checks.
    pub checks: Vec<Check>,
    pub unchecked: Vec<Unchecked>,
    /// How many rounds of checks have failed since the run last ended.
    pub failed_rounds: u32,
    pub wrote_todos: bool,
    pub was_reminded: bool,
    pub was_warned_of_budget: bool,
    pub receipt: Option<Receipt>,
}

/// The newest run of tests, or a later build. A build that passes does not make up for tests that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct LastTest {
    pub run: TestRun,
    /// The end of the command's output.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub number: u32,
    /// The reply as it arrived, without repairs.
    pub reply: Reply,
    /// One for each of the reply's calls.
    pub calls: Vec<CallState>,
    /// The event that started the newest call.
    pub last_start: Seq,
    pub approvals: BTreeMap<CallId, (Approval, Option<Answer>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallState {
    Waiting,
    Started,
    Finished,
}

/// What a run has to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    AskModel,
    RunCalls,
    /// The model has replied without a call.
    Finish,
}

impl AgentState {
    pub fn fold(records: &[Record], agent: AgentId) -> Self {
        let mut state = Self { agent, ..Self::default() };
        timeline::lineage(records).into_iter().for_each(|record| state.apply(record));
        state.last_step = timeline::last_step(records, agent);
        state
    }

    pub fn next(&self) -> Next {
        match self.conversation.turns().last() {
            _ if self.open_calls().next().is_some() => Next::RunCalls,
            Some(Turn::Model(exchange)) if exchange.results.is_empty() => Next::Finish,
            _ => Next::AskModel,
        }
    }

    /// The newest step's calls that have no result.
    pub fn open_calls(&self) -> impl Iterator<Item = (CallId, CallState)> {
        let calls = self.step.iter().flat_map(|step| {
            step.calls.iter().enumerate().map(|(index, state)| (CallId::at(step.number, index), *state))
        });
        calls.filter(|(_, state)| *state != CallState::Finished)
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        self.run.as_ref()?.outcome.as_ref()
    }

    pub fn answer_to(&self, call: CallId) -> Option<(&Approval, &Answer)> {
        let (approval, answer) = self.step.as_ref()?.approvals.get(&call)?;
        Some((approval, answer.as_ref()?))
    }

    /// The calls that wait for a person.
    pub fn unanswered(&self) -> impl Iterator<Item = &Approval> {
        let asked = self.open_calls().filter_map(|(call, _)| self.step.as_ref()?.approvals.get(&call));
        asked.filter(|(_, answer)| answer.is_none()).map(|(approval, _)| approval)
    }

    pub fn has_unfinished_run(&self) -> bool {
        self.run.is_some() && !matches!(self.outcome(), Some(Outcome::Done { .. } | Outcome::Cancelled))
    }

    /// What was said to the agent in its newest run.
    pub fn request(&self) -> impl Iterator<Item = &str> {
        self.said.iter().skip(self.run.as_ref().map_or(0, |run| run.first_said)).map(|said| &*said.text)
    }

    /// Whether `model` has shown in this conversation that the full prompt is too much for it.
    pub fn has_struggled(&self, model: &str) -> bool {
        self.discards >= DISCARDS_BEFORE_LEAN && self.prompt.as_ref().is_some_and(|prompt| prompt.model == model)
    }

    /// After a discarded reply, the model is required to make a real call.
    fn tool_choice(&self) -> ToolChoice {
        match &self.run {
            Some(run) if run.discarded_replies > 0 => ToolChoice::Required,
            _ => ToolChoice::Auto,
        }
    }

    /// The schema that the provider should hold the next reply to: the contract's, once an answer has failed that check
    /// and no other. From the start, it would keep the agent from saying that it is blocked, and sub-agents with
    /// different schemas from sharing a cached prefix.
    fn answer_schema(&self) -> Option<&serde_json::Value> {
        let run = self.run.as_ref().filter(|run| !run.has_called_since_checks)?;
        let failed = run.checks.iter().filter(|check| !check.passed).map(|check| check.kind);
        run.contract.schema.as_ref().filter(|_| failed.eq([CheckKind::Answer]))
    }

    /// The request for the next step, in the thread with this id.
    pub fn next_request<'a>(
        &'a self,
        thread: &'a ThreadId,
        system: &'a str,
        tools: &'a [ToolSpec],
        images: &'a Images,
    ) -> Request<'a> {
        let (turns, tool_choice, answer_schema) = (self.conversation.turns(), self.tool_choice(), self.answer_schema());
        Request { system, tools, tool_choice, turns, images, cache_key: Some(thread.as_str()), answer_schema }
    }

    pub fn question(&self) -> Option<&Question> {
        self.run.as_ref()?.question.as_ref()
    }

    /// Applies the next event, if it concerns this agent. A rewind cannot be applied this way: fold the journal anew.
    pub fn apply(&mut self, Record { seq, at, agent, event }: &Record) {
        if *agent != self.agent && !matches!(event, Event::Rewound { .. } | Event::Forked { .. }) {
            return;
        }
        let after_step = self.step.as_ref().map_or(0, |step| step.number);
        match event {
            Event::RunStarted { memory, .. } => {
                // Occasional discards over a long thread must not add up to lean mode.
                if self.discards < DISCARDS_BEFORE_LEAN {
                    self.discards = 0;
                }
                self.run = Some(RunState { first_said: self.said.len(), has_memory: *memory, ..RunState::default() })
            }
            Event::PromptSet { prompt } => {
                if self.prompt.as_ref().is_some_and(|old| old.model != prompt.model) {
                    self.discards = 0;
                }
                (self.prompt, self.measured) = (Some(prompt.clone()), None);
            }
            Event::ReplyDiscarded { .. } => self.discards += 1,
            Event::Custom { name, data } => _ = self.custom.insert(name.clone(), data.clone()),
            Event::Previewed { .. } => {
                (self.new_uploads, self.new_files, self.has_had_preview) = (Vec::new(), Vec::new(), true);
            }
            Event::UserMessage { text, uploads, .. } => {
                self.new_uploads.extend(uploads.iter().cloned());
                self.said.push(UserText { after_step, text: text.clone() });
                self.is_recall_due = true;
            }
            Event::Recalled { facts, withdrawn, .. } => {
                self.recalled.retain(|id, _| !withdrawn.contains(id));
                self.recalled.extend(facts.iter().map(|id| (id.clone(), after_step)));
                self.is_recall_due = false;
            }
            Event::ModelReplied { step, reply } => {
                self.is_recall_due = false;
                (self.new_uploads, self.new_files) = (Vec::new(), Vec::new());
                self.step = Some(Step {
                    number: *step,
                    reply: reply.clone(),
                    calls: vec![CallState::Waiting; reply.calls.len()],
                    last_start: *seq,
                    approvals: BTreeMap::new(),
                });
                self.last_step = self.last_step.max(*step);
                let counted = reply.usage.input_tokens;
                self.measured = (counted > 0).then(|| (counted, self.conversation.tokens()));
            }
            Event::RunStopped { outcome: Outcome::NeedsApproval { approvals } } => {
                let own = approvals.iter().filter(|approval| approval.agent == *agent);
                let asked = own.map(|approval| (approval.call, (approval.clone(), None)));
                self.step.as_mut().into_iter().for_each(|step| step.approvals.extend(asked.clone()));
            }
            Event::ApprovalAnswered { call, answer } => {
                if let Some((_, slot)) = self.step.as_mut().and_then(|step| step.approvals.get_mut(call)) {
                    *slot = Some(answer.clone());
                }
            }
            Event::CallStarted { call, decisions } => {
                self.mark(*call, CallState::Started);
                self.step.as_mut().into_iter().for_each(|step| step.last_start = *seq);
                let reads = decisions.iter().filter(|it| it.action == ActionKind::Read && it.verdict != Verdict::Deny);
                self.reads.extend(reads.map(|read| (read.subject.clone(), *seq)));
            }
            Event::CallFinished { call, effect, changes, .. } => {
                self.new_files.extend(changes.iter().map(|change| change.path.clone()));
                self.mark(*call, CallState::Finished);
                let made = self.step.as_ref().and_then(|step| step.reply.calls.get(call.index()));
                self.tools_called.extend(made.map(|call| call.name.clone()));
                match effect {
                    Some(Effect::Todos(todos)) => self.todos = todos.clone(),
                    Some(Effect::Promoted(names)) => {
                        let new: Vec<String> =
                            names.iter().filter(|name| !self.promoted.contains(name)).cloned().collect();
                        self.promoted.extend(new);
                    }
                    _ => {}
                }
            }
            Event::Compacted { compaction: Compaction::Summarise { summary, through_step, .. } } => {
                self.recalled.retain(|_, after_step| *after_step >= *through_step);
                (self.summary, self.is_recall_due) = (summary.clone(), true);
            }
            Event::Compacted { compaction: Compaction::ShortenMessage { hash, text } } => {
                for said in self.said.iter_mut().filter(|said| Hash::of(said.text.as_bytes()) == *hash) {
                    said.text = text.clone();
                }
            }
            _ => {}
        }
        self.conversation.apply(event);

        let since_last =
            self.last_event_at.replace(*at).and_then(|last| (*at - last).to_std().ok()).unwrap_or_default();
        if let Some(run) = &mut self.run {
            run.apply(event, since_last);
        }
    }

    fn mark(&mut self, call: CallId, state: CallState) {
        let step = self.step.as_mut().filter(|step| step.number == call.step);
        if let Some(slot) = step.and_then(|step| step.calls.get_mut(call.index())) {
            *slot = state;
        }
    }
}

impl RunState {
    fn apply(&mut self, event: &Event, since_last: Duration) {
        self.repeats.apply(event, since_last);
        match event {
            Event::RunResumed { limits, memory } => {
                (self.was_rewound, self.has_memory) = (false, *memory);
                self.was_warned_of_budget &= limits.is_none();
                let stopped = self.outcome.take();
                if stopped != Some(Outcome::Crashed) {
                    (self.idle_replies, self.discarded_replies, self.repeats) = (0, 0, Repeats::default());
                }
                if matches!(stopped, Some(Outcome::Done { .. } | Outcome::Failed { .. } | Outcome::Blocked { .. })) {
                    (self.failed_rounds, self.receipt) = (0, None);
                }
            }
            Event::RunStopped { outcome } => {
                self.outcome = Some(outcome.clone());
                self.question.take_if(|_| *outcome == Outcome::Cancelled);
            }
            // A run that was under way at that step waits for a person to resume it.
            Event::Rewound { .. } | Event::Forked { .. }
                if self.outcome.as_ref().is_none_or(|it| it.wait().is_some()) =>
            {
                (self.outcome, self.was_rewound) = (Some(Outcome::Interrupted), true);
            }
            Event::UserMessage { .. } => (self.question, self.idle_replies, self.repeats) = Default::default(),
            Event::ModelReplied { reply, .. } => {
                self.idle_replies = if reply.calls.is_empty() { self.idle_replies + 1 } else { 0 };
                self.discarded_replies = 0;
                // The agent is working again, so checks that had passed may no longer hold.
                if self.checks.iter().all(|check| check.passed) {
                    (self.checks, self.unchecked) = (Vec::new(), Vec::new());
                }
                self.has_made_calls |= !reply.calls.is_empty();
                self.has_called_since_checks |= !reply.calls.is_empty();
            }
            Event::ReplyDiscarded { .. } => self.discarded_replies += 1,
            Event::CallFinished { effect: Some(Effect::Tested(run)), result, .. } => {
                let has_failed_tests = self.last_test.as_ref().is_some_and(|it| !it.run.is_build && !it.run.passed);
                if !(run.is_build && run.passed && has_failed_tests) {
                    let output = text::tail(result.text.trim_end(), TEST_OUTPUT_BYTES).into();
                    self.last_test = Some(LastTest { run: run.clone(), output });
                }
            }
            Event::CallFinished { effect: Some(Effect::NotPresented(paths)), .. } => self.not_presented = paths.clone(),
            Event::CallFinished { effect: Some(Effect::Asked(question)), .. } => self.question = Some(question.clone()),
            Event::CallFinished { effect: Some(Effect::Todos(_)), .. } => self.wrote_todos = true,
            Event::CallFinished { effect: Some(Effect::Presented(paths)), .. } => {
                // An agent that has been told of a missing file withdraws it by presenting others.
                let failed = || self.checks.iter().filter(|check| check.kind == CheckKind::Presented && !check.passed);
                let is_missing = |path: &FilePath| failed().any(|check| check.subject == path.mounted());
                self.presented.retain(|path| !paths.contains(path) && !is_missing(path));
                self.presented.extend(paths.iter().cloned());
                self.not_presented.clear();
            }
            Event::SkillInvoked { skill, text }
            | Event::CallFinished { effect: Some(Effect::Skill(skill)), result: ToolResult { text, .. }, .. }
                if self.skills.iter().all(|(active, _)| active.name != skill.name) =>
            {
                self.skills.push((skill.clone(), text.clone()));
            }
            Event::ContractSet { contract } => self.contract = contract.clone(),
            Event::Checked { checks, unchecked } => {
                self.has_called_since_checks = false;
                self.failed_rounds += u32::from(checks.iter().any(|check| !check.passed));
                (self.checks, self.unchecked, self.idle_replies) = (checks.clone(), unchecked.clone(), 0);
            }
            Event::Reminded => (self.was_reminded, self.idle_replies) = (true, 0),
            Event::DraftsCompared { count, agreed } => self.disagreeing_drafts = (!agreed).then_some(*count),
            Event::BudgetWarned => self.was_warned_of_budget = true,
            Event::TasksReported { .. } => self.idle_replies = 0,
            Event::Receipt { receipt } => self.receipt = Some(receipt.clone()),
            _ => {}
        }
    }
}
