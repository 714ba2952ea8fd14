//! A task's state, as the caller is told it.

use chital_protocol::{AgentId, Check, Event, Outcome, Receipt, Status, prompt, text, transcript::ItemBody};
use chital_service::{Pending, PendingApproval, RunRequest, Service, ThreadView, pending, ports, store::Thread};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Result, following::recovery_id, tasks::Tasks};

const ANSWER_BYTES: usize = 40_000;
const LATEST_LINES: usize = 8;
const LISTED: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Working,
    Done,
    NeedsAnswer,
    NeedsApproval,
    Paused,
    Rewound,
    Failed,
    Blocked,
    Cancelled,
}

pub struct TaskState {
    pub stage: Stage,
    /// None while the task is at work.
    pub outcome: Option<Outcome>,
    pub pending: Pending,
    /// The messages whose runs have not begun, the oldest first.
    pub queued: Vec<String>,
}

impl TaskState {
    pub async fn of(service: &Service, thread: &Thread) -> Result<Self> {
        let outcome = match service.outcome(thread).await? {
            // The server is about to resume it.
            Some(Outcome::Crashed) if recovery_id(service, thread).await?.is_some() => None,
            outcome => outcome,
        };
        let status = thread.status().await?;
        let is_rewound = status == Status::Idle && service.view(thread).await?.lead.run.is_some();
        let mut waiting = thread.open_runs(u32::MAX).await?;
        waiting.retain(|run| run.first_seq.is_none() && run.halt.is_none());
        let queued = waiting.iter().filter_map(|run| RunRequest::of(run).ok()?.message).collect();
        let pending = pending(thread).await?;
        let has_calls = pending.calls().next().is_some();
        let stage = match &outcome {
            // A sub-agent may wait for approval while the others work.
            None if status == Status::Running && has_calls => Stage::NeedsApproval,
            Some(Outcome::NeedsApproval { .. }) if has_calls => Stage::NeedsApproval,
            None | Some(Outcome::NeedsApproval { .. } | Outcome::Sleeping { .. }) => Stage::Working,
            // It was paused between two messages.
            Some(Outcome::Done { .. }) if waiting.iter().any(|run| run.is_held) => Stage::Paused,
            Some(Outcome::Done { .. } | Outcome::Interrupted) if is_rewound && waiting.is_empty() => Stage::Rewound,
            Some(Outcome::Done { .. }) => Stage::Done,
            Some(Outcome::Asked { .. }) => Stage::NeedsAnswer,
            Some(Outcome::Failed { .. }) => Stage::Failed,
            Some(Outcome::Blocked { .. }) => Stage::Blocked,
            Some(Outcome::Cancelled) => Stage::Cancelled,
            Some(Outcome::OverBudget { .. } | Outcome::Interrupted | Outcome::Crashed | Outcome::Suspended) => {
                Stage::Paused
            }
        };
        Ok(Self { stage, outcome, pending, queued })
    }
}

impl Tasks {
    pub async fn report(&self, thread: &Thread, state: TaskState) -> Result<Value> {
        let TaskState { stage, outcome, pending, queued } = state;
        let words = &self.setup.words;
        let view = self.setup.service.view(thread).await?;
        let step = view.lead.step.as_ref().map_or(0, |step| step.number);
        let mut value = json!({"task_id": thread.id(), "status": stage, "steps": step});
        match &outcome {
            Some(Outcome::Done { answer }) => {
                value["answer"] = text::head(answer, ANSWER_BYTES).into();
                if answer.len() > ANSWER_BYTES {
                    let offset = text::head(answer, ANSWER_BYTES).len();
                    value["rest_of_answer"] = json!({"tool": "read_task_file", "path": "answer", "offset": offset});
                }
            }
            Some(Outcome::Asked { question }) => value["question"] = json!(question),
            Some(
                Outcome::OverBudget { summary: reason, .. }
                | Outcome::Failed { reason, .. }
                | Outcome::Blocked { reason },
            ) => value["reason"] = json!(reason),
            _ => {}
        }
        let describe = |PendingApproval { id, approval, .. }: &PendingApproval| {
            let call = text::without_middle(&words.approval(id, approval), 4000).into_owned();
            let (to_approve, to_deny) = (words.command(&["approve", id]), words.command(&["deny", id]));
            json!({"call": call, "to_approve": to_approve, "to_deny": to_deny})
        };
        let is_shown = |it: &&PendingApproval| stage == Stage::NeedsApproval || it.approval.is_of_host();
        let approvals: Vec<Value> = pending.approvals.iter().filter(is_shown).take(LISTED).map(describe).collect();
        let wants_host = stage != Stage::NeedsApproval && !approvals.is_empty();
        value["waits"] = json!(view.lead.outcome().and_then(Outcome::wait));
        value["approvals"] = approvals.into();
        value["queued"] = queued.iter().take(LISTED).map(|message| text::one_line(message, 200)).collect();
        if stage != Stage::Done {
            value["plan"] = view.lead.todos.iter().map(ToString::to_string).collect();
            value["latest"] = self.latest_lines(thread, &view).await?.into();
        }
        // A run that could not begin has no receipt, and that of an earlier run would mislead.
        let has_ended = matches!(stage, Stage::Done | Stage::Failed | Stage::Blocked | Stage::Cancelled);
        if has_ended && view.lead.outcome() == outcome.as_ref() {
            value["receipt"] = view.lead.run.as_ref().and_then(|run| run.receipt.clone()).map(receipt).into();
            // A process may have died between the end of the run and the copying.
            if let Some(out) = self.copy_outputs(thread).await {
                value["outputs_copied_to"] = out.to_string_lossy().into();
            }
            if !ports::served_apps(&view.lead).is_empty() {
                value["app_for_the_user"] =
                    json!({"to_open": words.command(&["preview", thread.id().as_str(), "--open"])});
            }
            if !view.shared.unapplied().is_empty() {
                let id = thread.id().as_str();
                let (to_review, to_apply) = (words.command(&["diff", id, "--pending"]), words.command(&["apply", id]));
                value["changes_for_the_user"] = json!({"to_review": to_review, "to_apply": to_apply});
            }
        }
        value["warnings"] = self.warnings.of(thread.id()).into();
        value["next"] = if wants_host { prompt!("next_host", next = next(stage)) } else { next(stage) }.into();
        if let Value::Object(fields) = &mut value {
            fields.retain(|_, field| !field.is_null() && field.as_array().is_none_or(|items| !items.is_empty()));
        }
        Ok(value)
    }

    /// The last steps of the newest run, by the lead and by the sub-agents that are at work.
    async fn latest_lines(&self, thread: &Thread, view: &ThreadView) -> Result<Vec<String>> {
        let subagents = view.shared.registry.active_subagents().map(|(agent, _)| agent);
        let mut items = Vec::new();
        for agent in subagents.chain([AgentId::LEAD]).collect::<Vec<_>>() {
            items.extend(self.setup.service.transcript(thread, agent, None, LATEST_LINES as u32).await?.items);
        }
        items.sort_by_key(|item| item.seq);
        let began = items.iter().rposition(|item| {
            item.agent.is_lead()
                && matches!(&item.body, ItemBody::Event { event } if matches!(**event, Event::RunStarted { .. }))
        });
        let lines = self.setup.words.progress(&items[began.unwrap_or(0)..]);
        Ok(lines.iter().skip(lines.len().saturating_sub(LATEST_LINES)).map(|line| text::one_line(line, 300)).collect())
    }
}

fn next(stage: Stage) -> String {
    match stage {
        Stage::Working => prompt!("next_working"),
        Stage::Done => prompt!("next_done"),
        Stage::NeedsAnswer => prompt!("next_needs_answer"),
        Stage::NeedsApproval => prompt!("next_needs_approval"),
        Stage::Paused => prompt!("next_paused"),
        Stage::Rewound => prompt!("next_rewound"),
        Stage::Failed => prompt!("next_failed"),
        Stage::Blocked => prompt!("next_blocked"),
        Stage::Cancelled => prompt!("next_cancelled"),
    }
}

fn receipt(receipt: Receipt) -> Value {
    let assurance = receipt.assurance().to_string();
    let Receipt { deliverables, checks, unchecked, spent, review, seconds, unopened, .. } = receipt;
    let check = |check: &Check| match check.passed {
        true => json!({"check": check.to_string(), "passed": true}),
        false => {
            let evidence = text::without_middle(&check.evidence, 1000);
            json!({"check": check.to_string(), "passed": false, "evidence": evidence})
        }
    };
    let (passed, failed): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.passed);
    let mut value = json!({
        "assurance": assurance,
        "files": deliverables.iter().take(LISTED).collect::<Vec<_>>(),
        "checks": failed.into_iter().chain(passed).take(LISTED).map(check).collect::<Vec<_>>(),
        "not_checked": unchecked.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "spent": format!("{spent}, {seconds:.0} s"),
    });
    if let Some(review) = review {
        value["spent_on_review"] = review.to_string().into();
    }
    if deliverables.len() > LISTED {
        value["more_files"] = (deliverables.len() - LISTED).into();
    }
    if !unopened.is_empty() {
        value["cited_but_never_opened"] = unopened.into_iter().take(LISTED).collect();
    }
    value
}
