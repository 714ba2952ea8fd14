//! How a run stopped, and what it left.

use std::path::PathBuf;

use chital_protocol::{Outcome as Stop, ThreadId};
use serde_json::Value;

/// The result of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The id of its thread.
    pub thread: String,
    /// Why it stopped.
    pub status: Status,
    /// The regular files in the thread's outputs, also if the run is unfinished. They lie in its working folder,
    /// which its next run may change, so copy what you want to keep.
    pub files: Vec<PathBuf>,
    /// The checks that its work has passed, in words. Empty if nothing was checked.
    pub checked: Vec<String>,
    /// What no check looked at, in words.
    pub not_checked: Vec<String>,
    /// What a person should know, such as that there is no sandbox and so no shell.
    pub warnings: Vec<String>,
}

impl Outcome {
    /// The agent's answer, if the run is done.
    pub fn answer(&self) -> Option<&str> {
        if let Status::Done { answer } = &self.status { Some(answer) } else { None }
    }
}

/// Why a run stopped. Unless it is done or cancelled, it can go on, also in another process.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Status {
    /// It is finished, and has passed its checks.
    #[non_exhaustive]
    Done {
        /// The agent's last words.
        answer: String,
    },
    /// It waits for an answer, which is the next [`Task`](crate::Task) for its thread.
    #[non_exhaustive]
    Asked {
        /// What the agent wants to know.
        question: String,
        /// The answers that it suggests, if any.
        options: Vec<String>,
    },
    /// It waits until each of these calls is approved or denied, and it is resumed.
    #[non_exhaustive]
    NeedsApproval {
        /// The calls.
        approvals: Vec<Approval>,
    },
    /// It has spent its budget. Resuming gives it a new one.
    #[non_exhaustive]
    OverBudget {
        /// Where the work stands.
        summary: String,
    },
    /// The model failed, or the checks did.
    #[non_exhaustive]
    Failed {
        /// The cause.
        reason: String,
    },
    /// The agent says that it could not do the job. The next [`Task`](crate::Task) for its thread can give it what it needs.
    #[non_exhaustive]
    Blocked {
        /// What it needs.
        reason: String,
    },
    /// It was [interrupted](crate::Run::interrupt).
    Interrupted,
    /// It was [ended for good](crate::Agent::cancel).
    Cancelled,
}

/// A call, or a connection to a host, that the policy asks about.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Approval {
    /// For [`Agent::approve`](crate::Agent::approve) and [`Agent::deny`](crate::Agent::deny).
    pub id: String,
    /// The tool's name, or `network` for a host.
    pub tool: String,
    /// The call's arguments, as the model gave them.
    pub arguments: Value,
    /// The rules that ask, such as `tools.ask: place_order`.
    pub rules: Vec<String>,
}

impl Approval {
    pub(crate) fn new(thread: &ThreadId, approval: chital_protocol::Approval) -> Self {
        Self {
            id: approval.id(thread),
            // A call that waits is well formed, so only one without any arguments does not parse.
            arguments: Value::Object(serde_json::from_str(&approval.arguments).unwrap_or_default()),
            rules: approval.asks.into_iter().map(|ask| ask.rule.to_string()).collect(),
            tool: approval.tool,
        }
    }
}

impl Status {
    pub(crate) fn new(thread: &ThreadId, stop: Stop) -> Self {
        match stop {
            Stop::Done { answer } => Self::Done { answer },
            Stop::Asked { question } => Self::Asked { question: question.question, options: question.options },
            Stop::NeedsApproval { approvals } => {
                Self::NeedsApproval { approvals: approvals.into_iter().map(|it| Approval::new(thread, it)).collect() }
            }
            Stop::OverBudget { summary, .. } => Self::OverBudget { summary },
            Stop::Failed { reason, .. } => Self::Failed { reason },
            Stop::Blocked { reason } => Self::Blocked { reason },
            Stop::Interrupted | Stop::Crashed | Stop::Suspended | Stop::Sleeping { .. } => Self::Interrupted,
            Stop::Cancelled => Self::Cancelled,
        }
    }
}
