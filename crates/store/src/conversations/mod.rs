//! What was said in a thread, and whether its owner has pinned or archived it.

mod indexing;

use std::ops::RangeInclusive;

use chital_protocol::{Event, Outcome, Record, Seq};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::indexing::Unindexed;
use crate::{Result, Thread, sql::sql};

/// Brings the thread `$1` back from the archive. It writes nothing if the thread is not there.
pub(crate) const UNARCHIVE: &str =
    "UPDATE threads SET archived_through = -1 WHERE key = $1 AND archived_through = active_at";

const CONVERSATION: &str = "SELECT seq, at, agent, kind, body FROM events
     WHERE root = $1 AND seq BETWEEN $2 AND $3 AND agent = 0
         AND kind IN ('user_message', 'model_replied', 'run_stopped', 'receipt')";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    Assistant,
}

impl Speaker {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// The words that an event of the lead adds to the conversation: a person's message, a reply or a question.
pub fn said(event: &Event) -> Option<(Speaker, String)> {
    let (speaker, text) = match event {
        Event::UserMessage { text, from: None, .. } => (Speaker::User, text.clone()),
        Event::ModelReplied { reply, .. } => (Speaker::Assistant, reply.text.clone()),
        Event::RunStopped { outcome: Outcome::Asked { question } } => {
            let options: String = question.options.iter().map(|option| format!("\n- {option}")).collect();
            (Speaker::Assistant, format!("{}\n{options}", question.question))
        }
        Event::RunStopped { outcome: Outcome::OverBudget { summary, .. } } => (Speaker::Assistant, summary.clone()),
        _ => return None,
    };
    (!text.trim().is_empty()).then(|| (speaker, text.trim().into()))
}

impl Thread {
    /// At most `limit` of the lead's messages, replies, stops and receipts within `range`, the oldest first.
    pub async fn conversation(&self, range: RangeInclusive<Seq>, limit: u32) -> Result<Vec<Record>> {
        self.conversation_by("seq", range, limit).await
    }

    /// Like [`conversation`](Self::conversation), but the newest first.
    pub async fn conversation_back(&self, range: RangeInclusive<Seq>, limit: u32) -> Result<Vec<Record>> {
        self.conversation_by("seq DESC", range, limit).await
    }

    async fn conversation_by(&self, order: &str, range: RangeInclusive<Seq>, limit: u32) -> Result<Vec<Record>> {
        let query = sql(format!("{CONVERSATION} ORDER BY {order} LIMIT +$4"));
        self.read_records(query.bind(self.key).bind(*range.start()).bind(*range.end()).bind(limit)).await
    }

    /// Pinning a thread also brings it back from the archive.
    pub async fn set_pinned(&self, is_pinned: bool) -> Result<()> {
        let update = sql("UPDATE threads SET is_pinned = $2,
             archived_through = CASE WHEN $2 THEN -1 ELSE archived_through END WHERE key = $1");
        update.bind(self.key).bind(is_pinned).run(&self.database).await
    }

    /// Archiving a thread also unpins it. It comes back when its status changes or a run is queued for it.
    pub async fn set_archived(&self, is_archived: bool) -> Result<()> {
        let archive = "UPDATE threads SET archived_through = active_at, is_pinned = FALSE WHERE key = $1";
        sql(if is_archived { archive } else { UNARCHIVE }).bind(self.key).run(&self.database).await
    }
}
