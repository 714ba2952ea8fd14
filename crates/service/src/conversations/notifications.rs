//! The runs that need their user, and those that have just ended.

use chital_protocol::{Event, Outcome, Owner, Record, Seq, Status, text};
use chital_runner::Result;
use chital_store::{Summary, Thread, ThreadFilter};
use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Ending, Service, chats, id_for};

/// An event becomes visible a moment after its time, and the clocks of a cluster differ, so two looks overlap.
const OVERLAP: TimeDelta = TimeDelta::seconds(30);
const MAX_ENDINGS: u32 = 100;
const TEXT_CHARS: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct Notifications {
    /// All that waits for the user, and then the endings.
    pub notifications: Vec<Notification>,
    /// Give this as `since` the next time. That answer may repeat some of these, under the same ids.
    pub next: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct Notification {
    pub id: String,
    pub kind: NotificationKind,
    pub thread: String,
    /// The thread's title.
    pub title: String,
    /// The beginning of the question, the call, the answer or the reason.
    pub text: String,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NotificationKind {
    Question,
    Approval,
    Done,
    Failed,
    Blocked,
    /// The run has spent its budget.
    Paused,
}

impl Notification {
    /// `subject` tells it from the thread's other notifications.
    fn new(kind: NotificationKind, thread: &Summary, subject: &str, text: &str) -> Self {
        let id = id_for(&[&thread.id, &thread.created_at.to_rfc3339(), subject]);
        Self {
            id,
            kind,
            thread: thread.id.clone(),
            title: thread.title.clone(),
            text: text::one_line(text, TEXT_CHARS),
        }
    }
}

impl Service {
    /// What waits for the owner now, and the runs that have ended by themselves since `since`.
    pub async fn notifications(&self, owner: &Owner, since: Option<DateTime<Utc>>) -> Result<Notifications> {
        let next = Utc::now() - OVERLAP;
        let since = since.unwrap_or(next);
        let mut notifications = self.requests_to(owner).await?;
        let recent = ThreadFilter { active_since: Some(since), limit: Some(MAX_ENDINGS), ..ThreadFilter::default() };
        for summary in self.store.list_threads(owner, &recent).await? {
            if matches!(summary.status, Status::Done | Status::Failed | Status::Blocked | Status::Paused)
                && let Some(thread) = self.store.find_listed(owner, &summary).await?
            {
                notifications.extend(ending(&thread, &summary).await?);
            }
        }
        // The journal has no event for a run that could not begin, or that was given up after crashes.
        for run in self.store.runs_ended_since(owner, since, MAX_ENDINGS).await? {
            if let Some(Ending { outcome: Outcome::Failed { reason, .. }, .. }) = Ending::of(&run)
                && let Some(summary) = self.summary_of(owner, &run.thread).await?
                && (run.first_seq.is_none() || summary.status == Status::Crashed)
            {
                notifications.push(Notification::new(NotificationKind::Failed, &summary, &run.id, &reason));
            }
        }
        Ok(Notifications { notifications, next })
    }

    async fn requests_to(&self, owner: &Owner) -> Result<Vec<Notification>> {
        let (pending, mut notifications) = (self.inbox(owner).await?, Vec::new());
        for waiting in pending.questions {
            let Some(summary) = self.summary_of(owner, waiting.thread.as_str()).await? else { continue };
            let question = waiting.question;
            // The lead may ask the same again at a later step. It goes on taking steps while a sub-agent asks.
            let step = if question.from.is_lead() { summary.steps } else { 0 };
            let subject = format!("{} {step} {}", question.from, question.question);
            notifications.push(Notification::new(NotificationKind::Question, &summary, &subject, &question.question));
        }
        for waiting in pending.approvals {
            let Some(summary) = self.summary_of(owner, waiting.thread.as_str()).await? else { continue };
            let approval = waiting.approval;
            let about = match approval.asks.first().filter(|_| approval.is_of_host()) {
                Some(ask) => ask.subject.clone(),
                None => format!("{} {}", approval.tool, text::gist(&approval.arguments, TEXT_CHARS)),
            };
            notifications.push(Notification::new(NotificationKind::Approval, &summary, &waiting.id, &about));
        }
        Ok(notifications)
    }

    pub(super) async fn summary_of(&self, owner: &Owner, thread: &str) -> Result<Option<Summary>> {
        let filter = ThreadFilter { id: Some(thread.into()), ..ThreadFilter::default() };
        Ok(self.store.list_threads(owner, &filter).await?.pop())
    }
}

/// Returns None for a run that reports its end to a chat.
async fn ending(thread: &Thread, summary: &Summary) -> Result<Option<Notification>> {
    let newest = thread.conversation_back(0..=Seq::MAX, 1).await?.pop();
    let Some(Record { seq, event: Event::RunStopped { outcome }, .. }) = newest else { return Ok(None) };
    let (kind, text) = match outcome {
        Outcome::Done { answer } => (NotificationKind::Done, answer),
        Outcome::Failed { reason, .. } => (NotificationKind::Failed, reason),
        Outcome::Blocked { reason } => (NotificationKind::Blocked, reason),
        Outcome::OverBudget { summary, .. } => (NotificationKind::Paused, summary),
        _ => return Ok(None),
    };
    let is_reported = chats::asked_in(thread).await?.is_some();
    Ok((!is_reported).then(|| Notification::new(kind, summary, &seq.to_string(), &text)))
}
