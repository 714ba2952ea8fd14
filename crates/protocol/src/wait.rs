//! What a sleeping run waits for.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CallId;

/// A call of the lead's `wait` tool. The call has no result until the wait is over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub call: CallId,
    /// Why the agent waits, in its own words.
    pub reason: String,
    #[serde(flatten)]
    pub target: WaitTarget,
    /// When the wait ends, unless something ends it sooner.
    pub until: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum WaitTarget {
    Time,
    /// The end of a background command.
    Job {
        job: String,
    },
    /// A new or changed file in the thread's project, whose path there matches this glob.
    File {
        pattern: String,
    },
    /// A delivery to the thread's incoming webhook of this name.
    Webhook {
        webhook: String,
    },
}

impl Wait {
    pub fn is_for_job(&self) -> bool {
        matches!(self.target, WaitTarget::Job { .. })
    }

    /// Such as "for the end of job-3.1, at most until Monday", if `until` is "Monday".
    pub fn describe(&self, until: impl std::fmt::Display) -> String {
        match &self.target {
            WaitTarget::Time => format!("until {until}"),
            WaitTarget::Job { job } => format!("for the end of {job}, at most until {until}"),
            WaitTarget::File { pattern } => format!("for a file `{pattern}` in the project, at most until {until}"),
            WaitTarget::Webhook { webhook } => format!("for the webhook `{webhook}`, at most until {until}"),
        }
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe(self.until.format("%F %T UTC")))
    }
}
