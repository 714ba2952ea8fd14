//! Memory work in a server: extracting facts when a run ends, and embedding entries while no run is active.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chital_protocol::{Delta, Owner};
use chital_runner::Result;
use chital_store::{Thread, memory::Jobs};
use parking_lot::Mutex;
use smart_default::SmartDefault;
use tokio::sync::Semaphore;

use crate::Service;

/// How many runs are read for facts at once.
const LEARNERS: usize = 8;
/// Embedding pauses this often to check whether a run needs the processor.
const EMBEDDING_SLICE: Duration = Duration::from_secs(1);

#[derive(SmartDefault)]
pub struct Learning {
    #[default(Semaphore::new(LEARNERS))]
    permits: Semaphore,
    /// The users who may have entries that are not embedded yet.
    behind: Mutex<HashSet<Owner>>,
}

impl Service {
    pub(super) async fn learn(self: Arc<Self>, thread: Thread) {
        let learn = self.do_jobs(thread.owner(), Some(&thread));
        if let Some(Err(error)) = self.draining.run_until_cancelled(learn).await {
            self.warn(Some(&thread), &format!("memory will be updated later: {error}"));
        }
    }

    /// Runs the jobs that were left over by a crash, a failing model or an unfinished run.
    pub(super) async fn learn_overdue(self: Arc<Self>) -> Result<()> {
        for owner in self.store.owners_with_memory_jobs().await? {
            self.do_jobs(&owner, None).await?;
        }
        Ok(())
    }

    async fn do_jobs(&self, owner: &Owner, only: Option<&Thread>) -> Result<()> {
        let _permit = self.queue.learning.permits.acquire().await;
        let (runner, jobs) = (self.runner_for(owner).await?, only.map_or(Jobs::All, |it| Jobs::Of(it.id())));
        runner.learn(owner, jobs, &|delta| self.forward_warning(only, delta)).await?;
        self.queue.learning.behind.lock().insert(owner.clone());
        Ok(())
    }

    pub(super) async fn embed_while_idle(self: Arc<Self>) -> Result<()> {
        while self.queue.scheduler.lock().counts().0 == 0 {
            let (runner, owner) = (self.runner(), self.queue.learning.behind.lock().extract_if(|_| true).next());
            let Some(owner) = owner else { break };
            let Some(personal) = runner.memories_in_use(&owner).await? else { continue };
            let on_delta = |delta| self.forward_warning(None, delta);
            for memories in personal.with_projects().await? {
                if runner.memory.embed_queued(&memories, EMBEDDING_SLICE, &on_delta).await? {
                    self.queue.learning.behind.lock().insert(owner);
                    break;
                }
            }
        }
        Ok(())
    }

    fn forward_warning(&self, thread: Option<&Thread>, delta: Delta) {
        if let Delta::Warning(warning) = delta {
            self.warn(thread, &warning);
        }
    }
}
