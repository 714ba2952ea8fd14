//! A task's state machine: decides from the journal what should happen to the task next.

use chital_agent::{Subagent, Task, TaskKey, ThreadState, prompt};
use chital_protocol::{AgentId, Approval, Area, Budget, Event, InboxMessage, Outcome, Seat, TaskResult, TaskStatus};

use crate::{REVIEWER, SchedulerState, voting};

pub enum Transition {
    Start(Seat),
    Resume(AgentId),
    End(Box<TaskResult>),
}

pub struct TaskView<'a> {
    pub state: &'a ThreadState,
    pub scheduler: &'a SchedulerState,
    pub key: &'a TaskKey,
    pub task: &'a Task,
}

enum SeatStatus {
    /// The seat has no result yet. The transition is what can be done for it now, if anything.
    Pending(Option<Transition>),
    /// The seat has its result, from this sub-agent's attempt.
    Finished(AgentId),
}

impl TaskView<'_> {
    pub fn transitions(&self) -> Vec<Transition> {
        let (registry, parent) = (&self.state.registry, self.key.0);
        let end = |result| vec![Transition::End(Box::new(result))];
        let without_work = |status, summary| end(TaskResult { summary, ..self.state.result(self.task, status, None) });
        let is_abandoned =
            || registry.has_finished(parent) || registry.task_of(parent).is_some_and(|it| it.result.is_some());
        if !parent.is_lead() && is_abandoned() {
            return without_work(TaskStatus::Cancelled, prompt!("parent_ended"));
        }
        if self.task.members.is_empty() {
            let status = |id: &String| Some(registry.task(parent, id)?.result.as_ref()?.status);
            let after = &self.task.assignment.after;
            if let Some(id) = after.iter().find(|id| status(id).is_some_and(|it| it != TaskStatus::Completed)) {
                return without_work(TaskStatus::Skipped, prompt!("skipped", id = id));
            }
            if after.iter().any(|id| status(id).is_none()) {
                return Vec::new();
            }
        }

        let (mut transitions, mut finished) = (Vec::new(), Vec::new());
        for run in 1..=self.task.assignment.runs {
            match self.seat_status(Seat::Run(run)) {
                SeatStatus::Pending(next) => transitions.extend(next),
                SeatStatus::Finished(agent) => finished.push(agent),
            }
        }
        if finished.len() < self.task.assignment.runs as usize {
            return transitions;
        }
        let results: Vec<TaskResult> = finished.iter().map(|agent| result_of(self.state, self.task, *agent)).collect();
        match voting::pick_result(&results, self.task.assignment.decide) {
            Some(result) => end(result),
            None => match self.seat_status(Seat::Judge) {
                SeatStatus::Pending(next) => next.into_iter().collect(),
                SeatStatus::Finished(judge) => {
                    end(voting::apply_verdict(results, result_of(self.state, self.task, judge)))
                }
            },
        }
    }

    fn seat_status(&self, seat: Seat) -> SeatStatus {
        let attempts = attempts(self.state, self.task, seat);
        let Some((agent, member)) = attempts.last().copied() else {
            return SeatStatus::Pending(Some(Transition::Start(seat)));
        };
        if self.scheduler.live.contains(&agent) {
            SeatStatus::Pending(None)
        } else if !self.state.registry.has_finished(agent) {
            SeatStatus::Pending(self.can_resume(agent, member).then_some(Transition::Resume(agent)))
        } else if matches!(member.outcome, Some(Outcome::Done { .. } | Outcome::Blocked { .. }))
            && !has_skipped_its_item(self.task, member)
            || attempts.len() > self.task.assignment.retries as usize
        {
            SeatStatus::Finished(agent)
        } else {
            SeatStatus::Pending(Some(Transition::Start(seat)))
        }
    }

    fn can_resume(&self, agent: AgentId, member: &Subagent) -> bool {
        let mut messages =
            self.scheduler.entries.iter().map(|entry| &entry.message).filter(|message| message.addressee() == agent);
        let is_granted = |approval: &Approval| approval.asks.iter().all(|ask| self.state.grants.contains(&ask.grant()));
        match member.outcome {
            Some(Outcome::Asked { .. }) => messages.any(|message| matches!(message, InboxMessage::Reply { .. })),
            Some(Outcome::NeedsApproval { .. }) => {
                let waits = |call| member.unanswered.iter().any(|approval| approval.call == call);
                member.unanswered.first().is_none_or(is_granted)
                    || messages.any(|message| matches!(message, InboxMessage::Answer { call, .. } if waits(*call)))
            }
            _ => true,
        }
    }

    /// The event that starts `agent` in `seat`.
    pub fn start(&self, agent: AgentId, seat: Seat) -> Event {
        let assignment = &self.task.assignment;
        let subagent_type = if seat == Seat::Judge { REVIEWER } else { &assignment.subagent_type };
        let writes = match seat {
            Seat::Judge => Some(Vec::new()),
            Seat::Run(_) if assignment.runs == 1 => assignment.writes.clone(),
            // The runs of one task would overwrite each other's files, so each gets a folder of its own.
            Seat::Run(_) => {
                let anywhere = [format!("{}/candidates/", Area::Workspace.path().mounted())];
                let folder = assignment.writes.as_deref().unwrap_or(&anywhere).iter().find(|path| path.ends_with('/'));
                Some(folder.map(|folder| format!("{folder}{agent}/")).into_iter().collect())
            }
        };
        let (parent, task) = self.key.clone();
        Event::AgentStarted { parent, task, subagent_type: subagent_type.into(), seat, writes }
    }
}

pub fn attempts<'a>(state: &'a ThreadState, task: &Task, seat: Seat) -> Vec<(AgentId, &'a Subagent)> {
    let members = task.members.iter().filter_map(|agent| Some((*agent, state.registry.member(*agent)?)));
    members.filter(|(_, member)| member.seat == seat).collect()
}

/// Whether the agent of an item that it had to read itself has answered without a call, and so has made its answer up.
fn has_skipped_its_item(task: &Task, member: &Subagent) -> bool {
    task.assignment.item.as_ref().is_some_and(|item| item.text.is_none())
        && member.doing.is_none()
        && matches!(member.outcome, Some(Outcome::Done { .. }))
}

/// The result of an attempt that has ended.
pub fn result_of(state: &ThreadState, task: &Task, agent: AgentId) -> TaskResult {
    let member = state.registry.member(agent);
    let (status, summary) = match member.and_then(|member| member.outcome.clone()) {
        _ if member.is_some_and(|member| has_skipped_its_item(task, member)) => {
            (TaskStatus::Failed, prompt!("item_not_read"))
        }
        Some(Outcome::Done { answer }) => (TaskStatus::Completed, answer),
        Some(Outcome::OverBudget { budget: Budget::Time, summary }) => (TaskStatus::TimedOut, summary),
        Some(Outcome::OverBudget { summary, .. }) => (TaskStatus::OverBudget, summary),
        Some(Outcome::Failed { reason, .. }) => (TaskStatus::Failed, reason),
        Some(Outcome::Blocked { reason }) => (TaskStatus::Blocked, reason),
        _ => (TaskStatus::Cancelled, String::new()),
    };
    let is_json = task.assignment.contract.schema.is_some()
        || task.assignment.item.is_some()
        || member.is_some_and(|member| member.seat == Seat::Judge);
    let data = (is_json && status == TaskStatus::Completed).then(|| chital_delivery::json_in(&summary).ok()).flatten();
    TaskResult { summary, data, ..state.result(task, status, Some(agent)) }
}
