//! Decides when memory is used, and runs the jobs that extract facts from threads.

use std::time::Duration;

use chital_memory::OnDelta;
use chital_protocol::{Delta, Owner};
use chital_store::{
    Thread,
    memory::{Jobs, Memories, Saved},
};

use crate::{Result, Runner};

/// How long a run or a command waits for the memory jobs that earlier runs left.
const CATCH_UP_WAIT: Duration = Duration::from_secs(30);
/// The same wait on a server. It is shorter, since a backlog there would delay every run.
const SERVER_WAIT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(200);

impl Runner {
    /// The user's personal memories, or None if memory is off for them or for everyone.
    pub async fn memories_in_use(&self, owner: &Owner) -> Result<Option<Memories>> {
        let memories = self.store.memories(owner);
        Ok((self.config.memory.enabled && memories.is_on().await?).then_some(memories))
    }

    /// Runs the user's memory jobs that are due, and returns the new facts. The future is safe to drop.
    pub async fn learn(&self, owner: &Owner, which: Jobs<'_>, on_delta: OnDelta<'_>) -> Result<Vec<Saved>> {
        let Some(memories) = self.memories_in_use(owner).await? else { return Ok(Vec::new()) };
        let model_for = |choice| async move {
            on_delta(Delta::Status("Updating memory".into()));
            self.memory_model(&choice).await.map_err(|error| error.to_string())
        };
        let mut saved = Vec::new();
        for scope in memories.with_open_jobs().await? {
            saved.extend(self.memory.learn(&scope, which, model_for, on_delta).await?);
        }
        Ok(saved)
    }

    /// Like [`learn`](Self::learn), but with a time limit. Jobs that do not finish stay queued.
    pub async fn catch_up(&self, owner: &Owner, which: Jobs<'_>, on_delta: OnDelta<'_>) -> Result<()> {
        let learned = tokio::time::timeout(CATCH_UP_WAIT, self.learn(owner, which, on_delta)).await;
        learned.map_or(Ok(()), |learned| learned.map(drop))
    }

    /// Waits for the memory jobs of the user's other threads, so that this one recalls what was just corrected there.
    pub(crate) async fn learn_from_others(&self, thread: &Thread, on_delta: OnDelta<'_>) -> Result<()> {
        if !self.context.is_served {
            return self.catch_up(thread.owner(), Jobs::Except(thread.id()), on_delta).await;
        }
        // A server runs those jobs in the background.
        let (memories, began) = (self.store.memories(thread.owner()), chrono::Utc::now());
        let learned = async {
            while memories.is_learning(thread.id(), began).await? {
                on_delta(Delta::Status("Updating memory".into()));
                tokio::time::sleep(POLL_PERIOD).await;
            }
            Ok(())
        };
        tokio::time::timeout(SERVER_WAIT, learned).await.unwrap_or(Ok(()))
    }
}
