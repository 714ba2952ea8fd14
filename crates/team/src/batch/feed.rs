//! Assigns a batch's items as tasks, a few at a time, and decides when to stop early.
//!
//! Which items are left follows from the journal alone, so a call that runs again after a crash repeats none that ended.

use std::sync::Arc;

use chital_agent::{Task, ThreadState, ToolContext, ToolError};
use chital_protocol::{
    AgentId, Assignment, BatchEstimate, BatchItem, BatchSpec, Blob, Contract, Delta, Event, Limits, Seq, Tally,
    TaskResult, TaskStatus, text,
};
use chital_store::Batch;
use futures::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;

use super::{
    ForEach,
    items::{self, ItemList},
};
use crate::waiting::Wait;

/// This many items go first and alone, to show whether the task works and what it costs.
const TRIAL_ITEMS: usize = 5;
/// When this many fail in a row, the provider is likely to be down, and the rest would only fail too.
pub const MAX_FAILURES_IN_A_ROW: usize = 25;

pub enum Ending {
    AllEnded,
    /// The user has sent the lead a message.
    Steered,
    TrialFailed,
    KeepsFailing,
    /// The budget has only `left` of what the estimate needs.
    OverBudget {
        estimate: BatchEstimate,
        left: String,
    },
}

impl Ending {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::AllEnded | Self::Steered)
    }
}

pub struct Feed<'a> {
    tool: &'a ForEach,
    context: &'a ToolContext,
    pub spec: BatchSpec,
    pub list: Arc<ItemList>,
}

impl<'a> Feed<'a> {
    /// Journals that the call works on the batch, with how the batch stands. `blobs` hold the list of a new one.
    pub async fn start(
        tool: &'a ForEach,
        context: &'a ToolContext,
        spec: BatchSpec,
        list: ItemList,
        blobs: Vec<Blob>,
    ) -> Result<Self, ToolError> {
        let feed = Self { tool, context, spec, list: Arc::new(list) };
        let is_completed = |task: &&Task| status(task) == Some(TaskStatus::Completed);
        let (completed, failed) = context.writer.with_state(|state| {
            let completed = tasks(state, &feed.spec).flatten().filter(is_completed).count();
            (completed as u32, feed.ended_in_this_call(state).filter(|task| !is_completed(task)).count() as u32)
        });
        let started = Event::BatchStarted { call: context.call, batch: Box::new(feed.spec.clone()), completed, failed };
        context.writer.commit(Batch { blobs, ..Batch::of(context.agent, [started]) }).await?;
        Ok(feed)
    }

    /// Works until every item has ended, or there is a reason to stop. The future is safe to drop. A batch that
    /// `is_resumed` is not stopped by its trial, since the lead has been told of that and has chosen to go on.
    pub async fn run(&self, is_resumed: bool) -> Result<Ending, ToolError> {
        let writer = &self.context.writer;
        let (mut pending, ended) =
            writer.with_state(|state| (self.pending(state), self.ended_in_this_call(state).count()));
        if ended <= TRIAL_ITEMS && ended + pending.len() > 2 * TRIAL_ITEMS {
            let trial = pending.drain(..TRIAL_ITEMS - ended).collect();
            if let Ending::Steered = self.work_through(trial).await? {
                return Ok(Ending::Steered);
            }
            if let Some(ending) = self.judge_trial(pending.len()).await?.filter(|_| !is_resumed) {
                if let Ending::OverBudget { left, .. } = &ending {
                    let warning = format!("for_each stopped early, since the run's budget has only {left} left");
                    writer.tell(self.context.agent, Delta::Warning(warning));
                }
                return Ok(ending);
            }
        }
        self.work_through(pending).await
    }

    fn parallel(&self) -> u32 {
        self.tool.delegation.team.config.max_parallel.get().into()
    }

    /// The tasks that this call has assigned, and that have ended.
    fn ended_in_this_call<'s>(&self, state: &'s ThreadState) -> impl Iterator<Item = &'s Task> {
        let batch = state.registry.batch(&self.spec.id).filter(|batch| batch.call == self.context.call);
        let started = batch.map_or(Seq::MAX, |batch| batch.started);
        tasks(state, &self.spec).flatten().filter(move |task| task.assigned.0 > started && task.result.is_some())
    }

    /// The items that this call has yet to see through: those under way, then new ones, and last those that failed
    /// before, the longest ago first. So items that always fail never keep the others from their turn.
    fn pending(&self, state: &ThreadState) -> Vec<usize> {
        let started = state.registry.batch(&self.spec.id).map_or(0, |batch| batch.started);
        let place = |(index, task): (usize, Option<&Task>)| match task.map(|task| (status(task), task.assigned.0)) {
            Some((None, _)) => Some((0, index)),
            None | Some((Some(TaskStatus::Cancelled), _)) => Some((1, index)),
            Some((Some(TaskStatus::Completed), _)) => None,
            Some((_, assigned)) => (assigned < started).then_some((assigned, index)),
        };
        tasks(state, &self.spec).enumerate().filter_map(place).sorted().map(|(_, index)| index).collect()
    }

    /// Journals the estimate for the `remaining` items. Returns a reason not to go on with them, if there is one.
    async fn judge_trial(&self, remaining: usize) -> Result<Option<Ending>, ToolError> {
        let writer = &self.context.writer;
        let (estimate, left) = writer.with_state(|state| {
            // An item that could not be read has had no agent, and says nothing of what the others cost.
            let sample = self.ended_in_this_call(state).filter(|task| !task.members.is_empty()).collect_vec();
            let (mut spent, mut seconds) = (Tally::default(), 0.0);
            for member in sample.iter().flat_map(|task| &task.members).filter_map(|it| state.registry.member(*it)) {
                spent += &member.meter.total.tally;
                seconds += member.meter.total.time.as_secs_f64();
            }
            let estimate = BatchEstimate::new(sample.len() as u32, &spent, seconds, remaining as u32, self.parallel());
            let has_worked = sample.iter().any(|task| status(task) == Some(TaskStatus::Completed));
            (has_worked.then_some(estimate), state.meter.left())
        });
        let Some(estimate) = estimate else { return Ok(Some(Ending::TrialFailed)) };
        let estimated = Event::BatchEstimated { call: self.context.call, estimate: estimate.clone() };
        writer.commit(Batch::of(self.context.agent, [estimated])).await?;
        Ok(shortfall(&estimate, left).map(|left| Ending::OverBudget { estimate, left }))
    }

    async fn work_through(&self, indexes: Vec<usize>) -> Result<Ending, ToolError> {
        let (mut indexes, mut under_way) = (indexes.into_iter(), FuturesUnordered::new());
        let (mut failures_in_a_row, mut ending) = (0, Ending::AllEnded);
        loop {
            if failures_in_a_row >= MAX_FAILURES_IN_A_ROW && indexes.len() > 0 {
                (indexes, ending) = (Vec::new().into_iter(), Ending::KeepsFailing);
            }
            for index in indexes.by_ref().take(self.parallel() as usize - under_way.len()) {
                under_way.push(self.see_through(index));
            }
            match under_way.next().await.transpose()? {
                None => return Ok(ending),
                Some(None) => return Ok(Ending::Steered),
                // An item that cannot be read, or that its agent calls impossible, says nothing of the next.
                Some(Some(TaskResult { by: None, .. } | TaskResult { status: TaskStatus::Blocked, .. })) => {}
                Some(Some(TaskResult { status: TaskStatus::Completed, .. })) => failures_in_a_row = 0,
                Some(Some(_)) => failures_in_a_row += 1,
            }
        }
    }

    /// Assigns an item unless it is under way, and waits for its result. Returns None if a message ends the wait.
    async fn see_through(&self, index: usize) -> Result<Option<TaskResult>, ToolError> {
        let (writer, lead, id) = (&self.context.writer, self.context.agent, self.spec.task_id(index));
        // An item that was under way when the list of pending ones was made may have ended since.
        let is_due = writer.with_state(|state| {
            let started = state.registry.batch(&self.spec.id).map_or(0, |batch| batch.started);
            state.registry.task(lead, &id).is_none_or(|task| match status(task) {
                None | Some(TaskStatus::Completed) => false,
                Some(status) => status == TaskStatus::Cancelled || task.assigned.0 < started,
            })
        });
        if is_due {
            self.assign(index).await?;
        }
        self.tool.delegation.team.wait(Wait { waits_for_all: true, ..Wait::new(lead, vec![id.clone()]) }).await;
        Ok(writer.with_state(|state| state.registry.task(lead, &id)?.result.clone()))
    }

    async fn assign(&self, index: usize) -> Result<(), ToolError> {
        let (item, template) = (self.list.items.get(index).ok_or("the batch has no such item")?, &self.spec.task);
        let of_type = self.tool.delegation.agent_types.iter().find(|it| it.name == template.subagent_type);
        // An item may fill half of its model's window.
        let room = 2 * of_type.map_or(self.context.max_bytes, |it| it.step_bytes);
        let room = room.saturating_sub(template.prompt.len());
        let read = items::read(item, &self.list.columns, room, &self.tool.converter, self.context).await;
        let ((given, blobs), failure) = match read {
            Ok(read) => (read, None),
            Err(ToolError(why)) => ((BatchItem::default(), Vec::new()), Some(why)),
        };
        let id = self.spec.task_id(index);
        let task = Assignment {
            id: id.clone(),
            description: text::one_line(&item.name, 200),
            prompt: String::new(),
            contract: Contract::default(),
            item: Some(given),
            ..template.clone()
        };
        let failed = failure.map(|summary| {
            let (status, spent) = (TaskStatus::Failed, Tally::default());
            let result = TaskResult { status, summary, data: None, files: Vec::new(), by: None, decision: None, spent };
            Event::TaskEnded { task: id, result }
        });
        let events = [Event::TasksAssigned { call: None, tasks: vec![task] }].into_iter().chain(failed);
        // The scheduler starts a task before its commit is synced, and the brief reads the text from the store.
        self.context.writer.commit(Batch { blobs, ..Batch::default() }).await?;
        Ok(self.context.writer.commit(Batch::of(self.context.agent, events)).await.map(drop)?)
    }
}

/// The newest task of each of a batch's items, if it has had one.
pub fn tasks<'s>(state: &'s ThreadState, spec: &BatchSpec) -> std::vec::IntoIter<Option<&'s Task>> {
    (0..spec.total as usize)
        .map(|index| state.registry.task(AgentId::LEAD, &spec.task_id(index)))
        .collect_vec()
        .into_iter()
}

pub fn status(task: &Task) -> Option<TaskStatus> {
    task.result.as_ref().map(|result| result.status)
}

/// Describes what is left of the first limit that would not cover the estimate.
fn shortfall(estimate: &BatchEstimate, left: Limits) -> Option<String> {
    let steps = left.max_steps.filter(|left| *left < estimate.steps).map(|left| text::count(left, "step"));
    let tokens = left.max_tokens.filter(|left| *left < estimate.tokens).map(|left| text::count(left, "token"));
    let cost = left.max_cost.zip(estimate.costs.first()).filter(|(left, cost)| *left < cost.amount);
    let minutes = left.max_minutes.filter(|left| left * 60.0 < estimate.seconds);
    (steps.or(tokens))
        .or(cost.map(|(left, cost)| format!("{left:.4} {}", cost.currency)))
        .or(minutes.map(|left| format!("{left:.1} minutes")))
}
