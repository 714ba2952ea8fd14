//! The agent's loop: ask the model, run its calls, and finish when it answers.

use std::{collections::HashMap, sync::Arc};

use chital_models::ModelError;
use chital_protocol::{CallId, ErrorCode, Event, Outcome, Reply, Request, TOOL_SEARCH, ToolChoice, ToolSpec, Verdict};
use chital_store::Batch;
use tokio_util::sync::CancellationToken;

use crate::{Agent, Error, Hooks, LeanMode, Next, Result, Session, Tool, admission::CallDecision};

/// An agent that is running on a session.
pub struct Run<'a> {
    pub agent: &'a Agent,
    pub session: &'a mut Session,
    pub(crate) tools: HashMap<String, (Arc<dyn Tool>, ToolSpec)>,
    /// The tools that the model is offered.
    pub(crate) specs: Vec<ToolSpec>,
    /// The lean flag and the number of looked-up tools for which `specs` was chosen.
    offered_for: Option<(bool, usize)>,
    /// Calls whose start this process has committed, and that it has yet to run.
    pub(crate) started: Vec<CallDecision>,
    /// Interrupts this agent.
    pub stop: CancellationToken,
}

/// Why the loop ends.
#[derive(Debug)]
pub enum Halt {
    Stop(Outcome),
    Fault(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl Halt {
    pub fn failed(code: ErrorCode, reason: impl ToString) -> Self {
        Self::Stop(Outcome::failed(code, reason))
    }
}

impl<'a> Run<'a> {
    /// Takes the step that the state calls for, until the run halts. A new run and a resumed one are treated alike.
    pub async fn work(&mut self) -> Halt {
        // This check waits until now, when the uploads and copies that a rule may name are in place.
        let workspace = self.session.workspace();
        if let Err(error) = self.agent.rights.policy.rule_roots().try_for_each(|path| workspace.check_no_link(path)) {
            return Halt::failed(ErrorCode::Invalid, error);
        }
        loop {
            let done = match self.session.state().next() {
                Next::AskModel => self.take_step().await,
                Next::RunCalls => self.run_calls().await,
                Next::Finish => self.finish().await,
            };
            if let Err(halt) = done {
                return halt;
            }
        }
    }

    async fn take_step(&mut self) -> Result<(), Halt> {
        if self.choose_tools() {
            let mut batch = Batch::default();
            self.record_prompt(&mut batch)?;
            self.session.commit_batch(batch).await?;
        }
        for hooks in &self.agent.hooks {
            hooks.before_model(self).await?;
        }
        let error = match self.ask(None).await? {
            Ok(reply) => {
                let Some(mut reply) = self.screen(reply).await? else { return Ok(()) };
                for hooks in &self.agent.hooks {
                    hooks.after_model(self, &mut reply).await?;
                }
                let step = self.session.state().last_step + 1;
                let group = self.next_group(&reply, (0..reply.calls.len()).map(|index| CallId::at(step, index))).await;
                return Ok(self.start(vec![Event::ModelReplied { step, reply }], group).await?);
            }
            Err(error) => error,
        };
        for hooks in &self.agent.hooks {
            if hooks.on_model_error(self, &error).await? {
                return Ok(());
            }
        }
        Err(Halt::failed(error.kind.code(), error))
    }

    pub fn lean_mode(&self) -> Option<&'a LeanMode> {
        let has_struggled = || self.session.state().has_struggled(self.agent.model.name());
        self.agent.lean.as_ref().filter(|lean| lean.is_from_start || has_struggled())
    }

    pub fn is_lean(&self) -> bool {
        self.lean_mode().is_some()
    }

    /// A message from Chital to the model. In lean mode it has no tags, which a small model would imitate.
    pub fn notice(&self, text: &str) -> Event {
        if self.is_lean() { Event::Notice { text: text.into() } } else { Event::notice(text) }
    }

    pub(crate) fn system(&self) -> &str {
        self.lean_mode().map_or(&self.agent.system, |lean| &lean.system)
    }

    /// Chooses the tools to offer: those of the current mode and those that the agent has looked up, except any that
    /// the policy denies. Returns whether the choice may have changed.
    fn choose_tools(&mut self) -> bool {
        let (is_lean, promoted) = (self.is_lean(), &self.session.state().promoted);
        if self.offered_for.replace((is_lean, promoted.len())) == Some((is_lean, promoted.len())) {
            return false;
        }
        let can_search = self.agent.rights.policy.tool(TOOL_SEARCH).verdict != Verdict::Deny;
        let is_listed = |tool: &dyn Tool| !tool.is_deferred() || tool.on_demand().is_some() && !can_search;
        let at_first = self.agent.tools.iter().filter(|tool| is_listed(&***tool) && (!is_lean || tool.is_users_own()));
        self.specs = at_first.map(|tool| tool.spec()).collect();
        for (_, spec) in promoted.iter().filter_map(|name| self.tools.get(name)) {
            if self.specs.iter().all(|offered| offered.name != spec.name) {
                self.specs.push(spec.clone());
            }
        }
        self.specs.retain(|spec| self.agent.rights.policy.tool(&spec.name).verdict != Verdict::Deny);
        true
    }

    async fn finish(&mut self) -> Result<(), Halt> {
        for hooks in &self.agent.hooks {
            hooks.before_finish(self).await?;
            if self.session.state().next() != Next::Finish {
                return Ok(());
            }
        }
        Err(Halt::Stop(Outcome::Done { answer: self.session.state().conversation.answer() }))
    }

    /// Sends the conversation to the agent's model, and shows its reply as it arrives.
    pub(crate) async fn ask(&mut self, tool_choice: Option<ToolChoice>) -> Result<Result<Reply, ModelError>, Halt> {
        self.session.load_images().await?;
        let model = self.lean_mode().map_or(&self.agent.model, |lean| &lean.model);
        tracing::debug!(thread = %self.session.thread().id(), agent = %self.session.id(), model = model.name(), tokens = self.session.state().conversation.tokens(), "asking the model");
        let (mut spent, on_delta) = (Vec::new(), |delta| self.session.tell(delta));
        let usual = self.request();
        let request = Request { tool_choice: tool_choice.unwrap_or(usual.tool_choice), ..usual };
        let outcome = self.unless_stopped(model.complete_metered(request, &on_delta, &mut spent)).await;
        self.charge(spent).await?;
        outcome
    }

    /// Journals what model calls have cost that did not become a step.
    pub(crate) async fn charge(&mut self, spent: Vec<Event>) -> Result<()> {
        if spent.is_empty() { Ok(()) } else { self.session.commit(spent).await }
    }

    pub fn request(&self) -> Request<'_> {
        self.session.state().next_request(self.session.thread().id(), self.system(), &self.specs, &self.session.images)
    }

    /// Awaits work that is safe to drop, unless the run is stopped first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(Halt::Stop(Outcome::Interrupted)),
            value = work => Ok(value),
        }
    }
}

impl Agent {
    /// The caller goes on with [`Run::begin`], [`Run::work`] and [`Session::stop`].
    pub fn attach<'a>(&'a self, session: &'a mut Session, stop: &CancellationToken) -> Run<'a> {
        let specified = self.tools.iter().map(|tool| (tool.clone(), tool.spec()));
        let mut run = Run {
            agent: self,
            session,
            tools: specified.map(|(tool, spec)| (spec.name.clone(), (tool, spec))).collect(),
            specs: Vec::new(),
            offered_for: None,
            started: Vec::new(),
            stop: stop.child_token(),
        };
        run.choose_tools();
        run
    }
}
