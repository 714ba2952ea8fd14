//! The tasks that agents have delegated, and the sub-agents that work on them.

use std::collections::{BTreeMap, BTreeSet};

use chital_protocol::{
    AgentId, Approval, Assignment, BatchEstimate, BatchSpec, CallId, Effect, Event, FilePath, Outcome, Record, Seat,
    Seq, TaskResult,
};

use crate::Meter;

/// The agent that delegated a task, and the task's id.
pub type TaskKey = (AgentId, String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskRegistry {
    tasks: BTreeMap<TaskKey, Task>,
    /// The tasks without a result.
    open: BTreeSet<TaskKey>,
    /// The tasks whose results have not been reported to the agent that delegated them.
    unreported: BTreeSet<TaskKey>,
    /// The tasks that calls have delegated. A batch's items are not among them, so that no list of these grows with it.
    delegated: BTreeSet<TaskKey>,
    members: BTreeMap<AgentId, Subagent>,
    /// The lead's batches, the oldest first.
    batches: Vec<BatchState>,
}

/// A batch, as the newest call that has worked on it left it. Its items' results are those of their tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchState {
    pub spec: BatchSpec,
    pub call: CallId,
    /// The event with which that call began the batch.
    pub started: Seq,
    pub estimate: Option<BatchEstimate>,
    /// Whether the lead has been told how the batch stands since then.
    pub is_reported: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub assignment: Assignment,
    /// The call that delegated the task, or None if Chital created it, as it does for a batch's items.
    pub call: Option<CallId>,
    /// The event that assigned the task, and its index among that event's tasks.
    pub assigned: (Seq, usize),
    /// The task's sub-agents, in the order in which they started.
    pub members: Vec<AgentId>,
    pub messages: Vec<(CallId, String)>,
    pub result: Option<TaskResult>,
}

/// A sub-agent, as the other agents know it.
#[derive(Clone, Debug, PartialEq)]
pub struct Subagent {
    pub task: TaskKey,
    pub seat: Seat,
    pub subagent_type: String,
    pub writes: Option<Vec<String>>,
    pub started: Seq,
    /// None before the sub-agent begins, while it works, and once its question has been answered.
    pub outcome: Option<Outcome>,
    /// Counts the spending of its own sub-agents too.
    pub meter: Meter,
    /// The files that it and its own sub-agents have changed.
    pub files: BTreeSet<FilePath>,
    /// How many messages it has received from its parent. The first is its brief.
    messages_received: usize,
    /// How many messages its task had when it last started or resumed.
    messages_at_start: usize,
    pub unanswered: Vec<Approval>,
    /// The number and the first tool of its newest step that made a call.
    pub doing: Option<(u32, String)>,
}

impl BatchState {
    /// The batch's name among the tasks that a result reports on. No task of a model's can have it.
    pub fn report_id(&self) -> String {
        format!("batch:{}", self.spec.id)
    }
}

impl Task {
    /// The prefix of a review task's id. A model's task ids cannot contain a colon.
    pub const REVIEW: &str = "review:";

    fn new(assignment: Assignment, call: Option<CallId>, assigned: (Seq, usize)) -> Self {
        Self { assignment, call, assigned, members: Vec::new(), messages: Vec::new(), result: None }
    }

    /// Whether it is Chital's own review of a run.
    pub fn is_review(&self) -> bool {
        self.call.is_none() && self.assignment.id.starts_with(Self::REVIEW)
    }
}

impl TaskRegistry {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn task(&self, giver: AgentId, id: &str) -> Option<&Task> {
        self.tasks.get(&(giver, id.into()))
    }

    /// The tasks that an agent has delegated, the oldest first.
    pub fn given_by(&self, giver: AgentId) -> Vec<&Task> {
        let keys = self.delegated.range((giver, String::new())..).take_while(|key| key.0 == giver);
        self.in_order(keys).into_iter().map(|(_, task)| task).collect()
    }

    /// The tasks that any agent has delegated, by agent and then the oldest first.
    pub fn delegated(&self) -> Vec<(AgentId, &Task)> {
        let mut tasks: Vec<_> = self.in_order(self.delegated.iter()).into_iter().map(|(key, it)| (key.0, it)).collect();
        tasks.sort_by_key(|(giver, _)| *giver);
        tasks
    }

    pub fn batches(&self) -> &[BatchState] {
        &self.batches
    }

    pub fn batch(&self, id: &str) -> Option<&BatchState> {
        self.batches.iter().find(|batch| batch.spec.id == id)
    }

    /// The batch of which the sub-agent has an item, if it has one.
    pub fn batch_of(&self, agent: AgentId) -> Option<&BatchState> {
        self.batch(BatchSpec::of_task(&self.member(agent)?.task.1)?)
    }

    /// Whether the sub-agent has an item, and has made no call, so that it cannot have changed a file.
    pub fn is_item_without_calls(&self, agent: AgentId) -> bool {
        self.member(agent).is_some_and(|it| it.doing.is_none() && BatchSpec::of_task(&it.task.1).is_some())
    }

    /// The tasks without a result, the oldest first.
    pub fn open(&self) -> Vec<(&TaskKey, &Task)> {
        self.in_order(self.open.iter())
    }

    pub fn has_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn unreported(&self, giver: AgentId) -> Vec<(&TaskKey, &Task)> {
        self.in_order(self.unreported.range((giver, String::new())..).take_while(|key| key.0 == giver))
    }

    /// The ids of an agent's tasks whose results have not been reported to it yet.
    pub fn outstanding(&self, giver: AgentId) -> Vec<String> {
        let all = self.in_order(self.open.iter().chain(&self.unreported).filter(|key| key.0 == giver));
        all.into_iter().filter(|(_, task)| task.call.is_some()).map(|(key, _)| key.1.clone()).collect()
    }

    pub fn has_tasks_of(&self, giver: AgentId, call: CallId) -> bool {
        self.given_by(giver).iter().any(|task| task.call == Some(call))
            || giver.is_lead() && self.batches.iter().any(|batch| batch.call == call)
    }

    pub fn is_unreported(&self, giver: AgentId, id: &str) -> bool {
        self.unreported.contains(&(giver, id.into()))
    }

    /// Whether a sub-agent below `agent` waits for a person.
    pub fn has_one_waiting(&self, agent: AgentId) -> bool {
        let waits = |member: &Subagent| member.outcome.as_ref().is_some_and(Outcome::waits_for_a_person);
        self.active_subagents()
            .any(|(other, member)| waits(member) && self.with_ancestors(other).any(|(above, _)| above == agent))
    }

    fn in_order<'a>(&'a self, keys: impl Iterator<Item = &'a TaskKey>) -> Vec<(&'a TaskKey, &'a Task)> {
        let mut tasks: Vec<_> = keys.filter_map(|key| self.tasks.get_key_value(key)).collect();
        tasks.sort_by_key(|(_, task)| task.assigned);
        tasks
    }

    pub fn member(&self, agent: AgentId) -> Option<&Subagent> {
        self.members.get(&agent)
    }

    pub fn members(&self) -> impl DoubleEndedIterator<Item = (AgentId, &Subagent)> {
        self.members.iter().map(|(agent, member)| (*agent, member))
    }

    /// The sub-agent's task, or None if a later task with the same id has replaced it.
    pub fn task_of(&self, agent: AgentId) -> Option<&Task> {
        self.tasks.get(&self.member(agent)?.task).filter(|task| task.members.contains(&agent))
    }

    /// The sub-agent, its parent, and so on, but not the lead.
    pub fn with_ancestors(&self, agent: AgentId) -> impl Iterator<Item = (AgentId, &Subagent)> {
        let with_member = |agent| Some((agent, self.member(agent)?));
        std::iter::successors(with_member(agent), move |(_, member)| with_member(member.task.0))
    }

    /// The sub-agents of open tasks.
    pub fn active_subagents(&self) -> impl Iterator<Item = (AgentId, &Subagent)> {
        let agents = self.open().into_iter().flat_map(|(_, task)| &task.members);
        agents.filter_map(|agent| Some((*agent, self.member(*agent)?)))
    }

    /// The parent's messages that the sub-agent has not received. Empty until it has received its brief.
    pub fn undelivered_messages(&self, agent: AgentId) -> &[(CallId, String)] {
        let undelivered_messages =
            || self.task_of(agent)?.messages.get(self.member(agent)?.messages_received.checked_sub(1)?..);
        undelivered_messages().unwrap_or_default()
    }

    /// Whether a sub-agent's attempt has ended, and no message has come since to make it go on.
    pub fn has_finished(&self, agent: AgentId) -> bool {
        self.member(agent).zip(self.task_of(agent)).is_none_or(|(member, task)| {
            member.is_over()
                && (task.messages.len() == member.messages_at_start || self.undelivered_messages(agent).is_empty())
        })
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        let Record { seq, agent, event, .. } = record;
        let key = |id: &String| (*agent, id.clone());
        match event {
            Event::TasksAssigned { call, tasks } => {
                for (index, assignment) in tasks.iter().cloned().enumerate() {
                    let key = key(&assignment.id);
                    self.tasks.insert(key.clone(), Task::new(assignment, *call, (*seq, index)));
                    self.delegated.extend(call.map(|_| key.clone()));
                    self.reopen(key);
                }
            }
            Event::BatchStarted { call, batch, .. } => {
                let spec = (**batch).clone();
                let new = BatchState { spec, call: *call, started: *seq, estimate: None, is_reported: false };
                match self.batches.iter_mut().find(|known| known.spec.id == batch.id) {
                    // The same call has run again, after a pause or a crash.
                    Some(known) if known.call == *call => {}
                    Some(known) => *known = new,
                    None => self.batches.push(new),
                }
            }
            Event::BatchEstimated { call, estimate } => {
                let own = self.batches.iter_mut().filter(|batch| batch.call == *call);
                own.for_each(|batch| batch.estimate = Some(estimate.clone()));
            }
            Event::TaskMessaged { call, task, text } => {
                if let Some(messaged) = self.tasks.get_mut(&key(task)) {
                    messaged.messages.push((*call, text.clone()));
                    messaged.result = None;
                    self.reopen(key(task));
                }
            }
            Event::TaskEnded { task, result } => {
                if let Some(ended) = self.tasks.get_mut(&key(task)) {
                    ended.result = Some(result.clone());
                    self.open.remove(&key(task));
                    self.unreported.extend(ended.call.map(|_| key(task)));
                }
            }
            Event::TasksReported { tasks } | Event::CallFinished { effect: Some(Effect::Reported(tasks)), .. } => {
                tasks.iter().for_each(|id| _ = self.unreported.remove(&key(id)));
                let batches = self.batches.iter_mut().filter(|batch| tasks.contains(&batch.report_id()));
                batches.for_each(|batch| batch.is_reported = true);
            }
            Event::AgentStarted { parent, task, subagent_type, seat, writes } => {
                let task = (*parent, task.clone());
                self.tasks.entry(task.clone()).and_modify(|task| task.members.push(*agent));
                let member = Subagent {
                    task,
                    seat: *seat,
                    subagent_type: subagent_type.clone(),
                    writes: writes.clone(),
                    started: *seq,
                    outcome: None,
                    meter: Meter::default(),
                    files: BTreeSet::new(),
                    messages_received: 0,
                    messages_at_start: 0,
                    unanswered: Vec::new(),
                    doing: None,
                };
                self.members.insert(*agent, member);
            }
            Event::RunStarted { .. } | Event::RunResumed { .. } => {
                let messages = self.task_of(*agent).map_or(0, |task| task.messages.len());
                self.members.entry(*agent).and_modify(|member| member.messages_at_start = messages);
            }
            // Sub-agents stop when the lead does.
            Event::RunStopped { .. } | Event::Rewound { .. } | Event::Forked { .. } if agent.is_lead() => {
                self.members.values_mut().for_each(|member| member.meter.halt());
            }
            _ => {}
        }

        let line: Vec<AgentId> = self.with_ancestors(*agent).map(|(agent, _)| agent).collect();
        for above in line {
            let Some(member) = self.members.get_mut(&above) else { continue };
            member.files.extend(event.changes().iter().map(|change| change.path.clone()));
            if above == *agent { member.apply(record) } else { member.meter.count(record) }
        }
    }

    fn reopen(&mut self, key: TaskKey) {
        self.unreported.remove(&key);
        self.open.insert(key);
    }
}

impl Subagent {
    /// Whether it has stopped for a reason that ends its attempt.
    pub fn is_over(&self) -> bool {
        matches!(
            self.outcome,
            Some(Outcome::Done { .. } | Outcome::Failed { .. } | Outcome::Blocked { .. } | Outcome::OverBudget { .. })
        )
    }

    fn apply(&mut self, record: &Record) {
        self.meter.apply(record);
        match &record.event {
            Event::RunStarted { .. } | Event::RunResumed { .. } => (self.outcome, self.unanswered) = Default::default(),
            Event::RunStopped { outcome } => {
                self.outcome = Some(outcome.clone());
                if let Outcome::NeedsApproval { approvals } = outcome {
                    self.unanswered = approvals.clone();
                }
            }
            Event::UserMessage { from: Some(_), .. } => self.messages_received += 1,
            Event::UserMessage { .. } => _ = self.outcome.take_if(|it| matches!(it, Outcome::Asked { .. })),
            Event::ModelReplied { step, reply } if let Some(call) = reply.calls.first() => {
                self.doing = Some((*step, call.name.clone()));
            }
            _ => {}
        }
    }
}
