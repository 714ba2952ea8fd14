//! A thread's status. Every surface shows it, or maps it to the terms of its own protocol.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approval, Event, InboxMessage, Outcome, Question};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The thread is new, or was just rewound or forked.
    Idle,
    Running,
    /// The run crashed, or the journal says it is running but no process holds the thread's lock.
    Crashed,
    /// The run waits for an answer or an approval.
    Waiting,
    /// The run waits for a time or an event, and goes on by itself.
    Sleeping,
    /// The run has spent its budget.
    Paused,
    Interrupted,
    Done,
    Failed,
    Blocked,
    Cancelled,
}

impl Status {
    /// The status that an event of the lead sets, if it sets one.
    pub fn after(event: &Event) -> Option<Self> {
        match event {
            Event::RunStarted { .. } | Event::RunResumed { .. } => Some(Self::Running),
            Event::RunStopped { outcome } => Some(Self::of(outcome)),
            Event::Rewound { .. } | Event::Forked { .. } => Some(Self::Idle),
            _ => None,
        }
    }

    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Done { .. } => Self::Done,
            Outcome::Asked { .. } | Outcome::NeedsApproval { .. } => Self::Waiting,
            Outcome::OverBudget { .. } | Outcome::Suspended => Self::Paused,
            Outcome::Sleeping { .. } => Self::Sleeping,
            Outcome::Failed { .. } => Self::Failed,
            Outcome::Blocked { .. } => Self::Blocked,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Crashed => Self::Crashed,
            Outcome::Cancelled => Self::Cancelled,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What a thread needs from a person. It is stored with each commit that changes it, so listings need no journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    /// Whether the whole run has stopped to wait. Otherwise only sub-agents wait.
    pub has_stopped_run: bool,
    pub approvals: Vec<Approval>,
    /// Each question's context begins with what its agent wrote before asking.
    pub questions: Vec<Question>,
}

impl Waiting {
    /// Removes the requests that `message` answers. It is for messages that are still in the inbox.
    pub fn remove_answered(&mut self, message: &InboxMessage) {
        self.approvals.retain(|approval| !message.answers_call(approval.agent, approval.call));
        self.questions.retain(|question| !message.answers_question(question.from));
    }
}
