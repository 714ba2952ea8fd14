//! Runs the lead agent, and concurrently the sub-agents that its open tasks need.
//!
//! The scheduler awaits nothing but its one `select`. Any other await would leave the sub-agents' futures unpolled,
//! while they may hold locks and connections.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use chital_agent::{AgentState, Error, Halt, Result, Run, Session, ThreadState};
use chital_protocol::{AgentId, Approval, Budget, CallId, ErrorCode, Event, InboxMessage, Outcome, Seq};
use chital_store::Batch;
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use tokio_util::sync::CancellationToken;

use crate::{
    SchedulerState, SubagentFactory, Team, brief,
    transitions::{TaskView, Transition},
    updates,
};

/// How often a running thread polls its inbox for answers, messages and cancellation.
const INBOX_PERIOD: Duration = Duration::from_millis(200);

struct SubagentScheduler<'a> {
    team: &'a Team,
    factory: &'a dyn SubagentFactory,
    /// Stops every agent.
    stop: CancellationToken,
    stop_lead: CancellationToken,
    live: HashMap<AgentId, CancellationToken>,
    /// Sub-agents that wait for the user. Their background processes are kept running.
    parked: HashSet<AgentId>,
    /// The futures of running sub-agents, which yield their ids, and of pending commits and releases, which yield none.
    work: FuturesUnordered<BoxFuture<'a, (Option<AgentId>, Result<()>)>>,
    approval_request: Option<(Approval, BoxFuture<'a, ()>)>,
    asked: HashSet<(AgentId, CallId)>,
    /// Every agent waits for the user or has run out of budget, so the lead was stopped.
    is_stuck: bool,
    fault: Option<Error>,
}

impl Team {
    /// Drives a run that has begun until it ends or pauses. No sub-agent is running afterwards.
    pub async fn run_with_subagents(&self, lead: &mut Run<'_>, factory: &dyn SubagentFactory) -> Result<Outcome> {
        *self.scheduler.lock() = SchedulerState::default();
        let stop = lead.stop.clone();
        lead.stop = stop.child_token();
        let mut scheduler = SubagentScheduler {
            team: self,
            factory,
            stop: stop.clone(),
            stop_lead: lead.stop.clone(),
            live: HashMap::new(),
            parked: HashSet::new(),
            work: FuturesUnordered::new(),
            approval_request: None,
            asked: HashSet::new(),
            is_stuck: false,
            fault: None,
        };
        let mut ordered = self.poll_inbox().await;
        let watch = async {
            while ordered.is_none() {
                tokio::time::sleep(INBOX_PERIOD).await;
                let has_entries = !self.scheduler.lock().entries.is_empty();
                if has_entries || self.writer.thread().had_inbox_entries().await.unwrap_or(false) {
                    ordered = self.poll_inbox().await;
                }
            }
            stop.cancel();
            std::future::pending().await
        };
        let work = async {
            let halt = lead.work().await;
            if matches!(halt, Halt::Fault(_) | Halt::Stop(Outcome::Cancelled)) {
                stop.cancel();
            }
            self.scheduler.lock().is_shutting_down = true;
            self.writer.wake();
            halt
        };
        let ((), halt) = tokio::select! {
            biased;
            never = watch => never,
            both = async { tokio::join!(biased; scheduler.run(), work) } => both,
        };
        match (halt, scheduler.fault) {
            (Halt::Fault(error), _) | (_, Some(error)) => Err(error),
            (Halt::Stop(done @ Outcome::Done { .. }), _) => Ok(done),
            _ if let Some(outcome) = ordered => Ok(outcome),
            (Halt::Stop(Outcome::Interrupted), _) if scheduler.is_stuck => Ok(self.blocked_outcome(lead.session)),
            (Halt::Stop(outcome), _) => Ok(outcome),
        }
    }

    /// Refreshes the cached inbox. Returns how the run has to stop, if a person has ordered that.
    async fn poll_inbox(&self) -> Option<Outcome> {
        let mut entries = self.writer.thread().inbox().await.ok()?;
        entries.retain(|entry| !matches!(entry.message, InboxMessage::Judged { .. }));
        let has = |message| entries.iter().any(|entry| entry.message == message);
        let orders = [(InboxMessage::Cancel, Outcome::Cancelled), (InboxMessage::Stop, Outcome::Interrupted)];
        let ordered = orders.into_iter().find_map(|(message, outcome)| has(message).then_some(outcome));
        let earlier = std::mem::replace(&mut self.scheduler.lock().entries, entries);
        if !earlier.is_empty() || !self.scheduler.lock().entries.is_empty() {
            self.writer.wake();
        }
        ordered
    }

    /// The outcome of a run in which no agent can make progress.
    fn blocked_outcome(&self, lead: &Session) -> Outcome {
        let of_members = |state: &ThreadState| {
            let mut outcomes = state.registry.active_subagents().filter_map(|(_, member)| member.outcome.as_ref());
            let approvals: Vec<_> =
                state.registry.active_subagents().flat_map(|(_, member)| member.unanswered.clone()).collect();
            match outcomes.find(|it| matches!(it, Outcome::Asked { .. })) {
                Some(asked) => asked.clone(),
                None if approvals.is_empty() => {
                    Outcome::failed(ErrorCode::NoProgress, "its open tasks wait for each other")
                }
                None => Outcome::NeedsApproval { approvals },
            }
        };
        lead.over_budget().unwrap_or_else(|| self.writer.with_state(of_members))
    }

    /// Starts or resumes a sub-agent, and runs it until it next stops.
    async fn run_subagent(
        &self,
        id: AgentId,
        is_new: bool,
        factory: &dyn SubagentFactory,
        stop: CancellationToken,
    ) -> Result<()> {
        let started = self.writer.with_state(|state| state.registry.member(id).map_or(0, |member| member.started));
        let records =
            if is_new { Vec::new() } else { self.writer.thread().records_in(Some(id), started..=Seq::MAX).await? };
        let mut session = Session::new(self.writer.clone(), AgentState::fold(&records, id));
        drop(records);
        let agent = match factory.agent(id).await {
            Ok(agent) => agent,
            Err(reason) => {
                let resumed = Event::RunResumed { limits: None, memory: false };
                return session.stop(vec![resumed], Outcome::failed(ErrorCode::Invalid, reason)).await;
            }
        };
        let has_brief = session.state().run.is_some();
        let message =
            if has_brief { None } else { brief::message(&self.writer, id, updates::max_results_bytes(&agent)).await? };
        // A sub-agent that is resumed after it had ended gets its full limits again.
        let limits = self.writer.with_state(|state| {
            let is_renewed = !has_brief || state.registry.member(id)?.is_over();
            is_renewed.then_some(state.registry.task_of(id)?.assignment.limits)
        });
        let mut run = agent.attach(&mut session, &stop);
        run.begin(message, limits).await?;

        let (interrupt, mut has_timed_out) = (run.stop.clone(), false);
        let timer = async {
            let time_left = |state: &ThreadState| {
                let left = state.registry.member(id)?.meter.time_left_now();
                if left.is_zero() { state.registry.has_one_waiting(id).then_some(INBOX_PERIOD) } else { Some(left) }
            };
            while let Some(left) = self.writer.with_state(time_left) {
                tokio::time::sleep(left).await;
            }
            has_timed_out = true;
            interrupt.cancel();
            std::future::pending().await
        };
        let halt = tokio::select! {
            never = timer => never,
            halt = run.work() => halt,
        };
        let outcome = match halt {
            Halt::Fault(error) => return Err(error),
            Halt::Stop(Outcome::Interrupted) if has_timed_out => {
                Outcome::OverBudget { budget: Budget::Time, summary: session.account("It ran out of time.") }
            }
            Halt::Stop(Outcome::Interrupted) if self.scheduler.lock().suspended.remove(&id) => {
                session.over_budget().unwrap_or(Outcome::Suspended)
            }
            Halt::Stop(outcome) => outcome,
        };
        if !matches!(outcome, Outcome::Asked { .. } | Outcome::NeedsApproval { .. } | Outcome::Suspended) {
            factory.release(id).await;
        }
        session.stop(Vec::new(), outcome).await
    }
}

impl SubagentScheduler<'_> {
    async fn run(&mut self) {
        let mut changes = self.team.writer.news();
        loop {
            changes.mark_unchanged();
            let is_shutting_down = self.team.scheduler.lock().is_shutting_down;
            if !is_shutting_down && !self.stop_lead.is_cancelled() {
                while self.advance() {}
                self.request_next_approval();
            }
            self.stop_unneeded(is_shutting_down);
            if is_shutting_down && self.work.is_empty() {
                return;
            }
            tokio::select! {
                Some((agent, done)) = self.work.next() => self.on_finished(agent, done),
                Some(()) = OptionFuture::from(self.approval_request.as_mut().map(|(_, future)| future)) => {
                    self.approval_request = None;
                }
                _ = changes.changed() => {}
            }
        }
    }

    /// Applies the transitions that are possible now. Returns whether that may have made others possible.
    fn advance(&mut self) -> bool {
        let (writer, mut batch, mut launches) = (&self.team.writer, Batch::default(), Vec::new());
        writer.with_state(|state| {
            let scheduler = &*self.team.scheduler.lock();
            let busy = scheduler.live.iter().filter(|agent| !scheduler.is_idle(**agent, &state.registry)).count();
            let max_parallel = self.team.config.max_parallel.get().into();
            let mut newest = state.last_agent;
            for (key, task) in state.registry.open() {
                let view = TaskView { state, scheduler, key, task };
                for next in view.transitions() {
                    match next {
                        Transition::End(result) => {
                            batch.add(key.0, [Event::TaskEnded { task: key.1.clone(), result: *result }])
                        }
                        _ if busy + launches.len() >= max_parallel || state.is_out_of_budget(key.0) => {}
                        Transition::Resume(agent) => launches.push((agent, false)),
                        Transition::Start(seat) => {
                            newest.0 += 1;
                            batch.add(newest, [view.start(newest, seat)]);
                            launches.push((newest, true));
                        }
                    }
                }
            }
        });
        let has_ended_one = batch.events.iter().any(|(_, event)| matches!(event, Event::TaskEnded { .. }));
        let before = writer.with_state(|state| state.registry.open().len());
        if !batch.events.is_empty() {
            self.work.push(writer.commit(batch).map(|done| (None, done.map(drop))).boxed());
        }
        for (agent, is_new) in launches {
            let stop = self.stop.child_token();
            self.parked.remove(&agent);
            self.live.insert(agent, stop.clone());
            self.team.scheduler.lock().live.insert(agent);
            let running = self.team.run_subagent(agent, is_new, self.factory, stop);
            self.work.push(running.map(move |done| (Some(agent), done)).boxed());
        }
        // A failed journal accepts no events. Without this check, the same transitions would be tried for ever.
        has_ended_one && writer.with_state(|state| state.registry.open().len()) < before
    }

    /// Asks the user for the sub-agents' approvals, one at a time.
    fn request_next_approval(&mut self) {
        let waiting: Vec<Approval> = self.team.writer.with_state(|state| {
            let parked = state.registry.active_subagents().filter(|(agent, _)| !self.live.contains_key(agent));
            parked.flat_map(|(_, member)| member.unanswered.first().cloned()).collect()
        });
        self.approval_request.take_if(|(approval, _)| !waiting.contains(approval));
        if self.approval_request.is_none()
            && let Some(approval) = waiting.into_iter().find(|it| self.asked.insert((it.agent, it.call)))
        {
            let (team, factory, asked) = (self.team, self.factory, approval.clone());
            let approval_request = async move {
                factory.request_approval(&asked).await;
                team.poll_inbox().await;
            };
            self.approval_request = Some((approval, approval_request.boxed()));
        }
    }

    /// Stops the sub-agents that are no longer needed, and the lead if no agent can make progress.
    fn stop_unneeded(&mut self, is_shutting_down: bool) {
        self.team.writer.with_state(|ThreadState { registry, .. }| {
            let scheduler = &mut *self.team.scheduler.lock();
            let is_needed = |agent: AgentId| registry.task_of(agent).is_some_and(|task| task.result.is_none());
            for (agent, stop) in self.live.iter().filter(|(_, stop)| !stop.is_cancelled()) {
                // The agent's budget is used up, and none of its own sub-agents is still running.
                let is_spent = || {
                    let is_below =
                        |other: &AgentId| registry.with_ancestors(*other).skip(1).any(|(above, _)| above == *agent);
                    registry.member(*agent).is_some_and(|it| it.meter.exhausted().is_some())
                        && !self.live.keys().any(is_below)
                };
                let is_suspended =
                    (is_shutting_down || is_spent()) && is_needed(*agent) && scheduler.is_idle(*agent, registry);
                scheduler.suspended.extend(is_suspended.then_some(*agent));
                if is_suspended || !is_needed(*agent) {
                    stop.cancel();
                }
            }
            for agent in self.parked.extract_if(|agent| !is_needed(*agent)) {
                self.work.push(self.factory.release(agent).map(|()| (None, Ok(()))).boxed());
            }
            let all_wait = scheduler.is_idle(AgentId::LEAD, registry)
                && self.live.iter().all(|(agent, stop)| !stop.is_cancelled() && scheduler.is_idle(*agent, registry));
            let has_other_work = self.approval_request.is_some() || self.work.len() != self.live.len();
            if all_wait && !has_other_work && !self.stop_lead.is_cancelled() {
                self.is_stuck = true;
                self.stop_lead.cancel();
            }
        });
    }

    fn on_finished(&mut self, agent: Option<AgentId>, done: Result<()>) {
        if let Some(agent) = agent {
            self.live.remove(&agent);
            if self.team.writer.with_state(|state| state.registry.member(agent).is_some_and(|it| !it.is_over())) {
                self.parked.insert(agent);
            }
            self.team.scheduler.lock().live.remove(&agent);
            self.team.writer.wake();
        }
        if let Err(error) = done {
            self.fault.get_or_insert(error);
            self.stop.cancel();
        }
    }
}
