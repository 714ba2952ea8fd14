//! What a thread shows of itself, whichever process has worked on it: its status and its transcript.

use chital_protocol::{Status, transcript};
use chital_service::TranscriptPage;
use serde_json::{Value, json};

/// How a thread stands now, as `chital threads` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadStatus {
    /// It has not run yet, or has just been rewound.
    Idle,
    /// This process or another is running it.
    Running,
    /// The process that was running it died. It can be resumed.
    Crashed,
    /// It waits for an answer or an approval.
    Waiting,
    /// Its run waits for a time or an event.
    Sleeping,
    /// Its run has spent its budget.
    Paused,
    /// Its run was stopped, and can be resumed.
    Interrupted,
    /// Its run is finished.
    Done,
    /// The model failed, or the checks did.
    Failed,
    /// The agent says that it could not do the job.
    Blocked,
    /// Its run was ended for good.
    Cancelled,
}

impl ThreadStatus {
    pub(crate) fn new(status: Status) -> Self {
        match status {
            Status::Idle => Self::Idle,
            Status::Running => Self::Running,
            Status::Crashed => Self::Crashed,
            Status::Waiting => Self::Waiting,
            Status::Sleeping => Self::Sleeping,
            Status::Paused => Self::Paused,
            Status::Interrupted => Self::Interrupted,
            Status::Done => Self::Done,
            Status::Failed => Self::Failed,
            Status::Blocked => Self::Blocked,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// A page of a thread's conversation with its lead agent. What a rewind has gone back over is left out.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// The oldest first.
    pub items: Vec<Item>,
    /// Give this to [`Agent::transcript`](crate::Agent::transcript) for the page before. `None` on the first page.
    pub earlier: Option<u64>,
}

impl Transcript {
    pub(crate) fn new(page: TranscriptPage) -> Self {
        let earlier = page.earlier.and_then(|seq| seq.try_into().ok());
        Self { items: page.items.iter().map(Item::new).collect(), earlier }
    }
}

/// A message, a reply, a tool call with its result, or an event that people are shown.
///
/// `docs/api.md` lists the kinds and their fields. Later versions may add both.
#[derive(Clone, Debug, PartialEq)]
pub struct Item(Value);

impl Item {
    fn new(item: &transcript::Item) -> Self {
        Self(json!(item))
    }

    /// Its `kind`: `message`, `reply`, `call` or `event`.
    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    /// The words of a message or a reply.
    pub fn text(&self) -> Option<&str> {
        self.0["text"].as_str()
    }

    /// The whole object.
    pub fn json(&self) -> &Value {
        &self.0
    }
}
