//! Runs that execute in the caller's own task rather than in the queue's background tasks.

use std::sync::Arc;

use chital_protocol::{Outcome, Progress};
use chital_runner::{Error, Result, Worker};
use chital_store::Thread;

use crate::{Caller, HostFiles, RunRequest, Service, next_run, queue, run::Job};

impl Service {
    /// Runs the request, and then the runs that local processes have queued, until one does not end as done.
    pub(crate) async fn run_here(
        self: &Arc<Self>,
        thread: &Thread,
        caller: &Caller,
        request: RunRequest,
        files: HostFiles,
    ) -> Result<Outcome> {
        let mut last = None;
        if self.release_if_nothing_to_resume(thread, &request).await?.is_none_or(|run| !run.is_local) {
            let job = Job { thread, caller, request: request.clone(), files, queued: None };
            let outcome = self.work_through_waits(job).await?;
            self.settle_queue(thread, &outcome).await?;
            last = Some(outcome);
        }
        while matches!(last, None | Some(Outcome::Done { .. }))
            && let Some(run) = next_run(thread).await?.filter(|run| run.is_local)
        {
            let queued = RunRequest::of(&run)?;
            if let Some((after, text)) = last.as_ref().zip(queued.message.as_deref()) {
                (caller.client.observer)(Progress::NextMessage { after, text });
            }
            let request = RunRequest {
                limits: queued.limits.or(request.limits),
                without_memory: queued.without_memory || request.without_memory,
                given: if queued.given == Default::default() { request.given.clone() } else { queued.given.clone() },
                choice_changes: queued.choice_changes.clone().amended(request.choice_changes.clone()),
                effort: request.effort.or(queued.effort),
                ..queued
            };
            let job = Job { thread, caller, request, files: HostFiles::default(), queued: Some(&run) };
            let outcome = self.work_through_waits(job).await?;
            if let Some(run) = thread.refresh(&run).await? {
                self.end(thread, &run, outcome.clone()).await?;
            }
            self.settle_queue(thread, &outcome).await?;
            last = Some(outcome);
        }
        last.ok_or(Error::Stopped)
    }

    /// Updates the thread's queued runs after a foreground run has ended with `outcome`.
    async fn settle_queue(&self, thread: &Thread, outcome: &Outcome) -> Result<()> {
        let open = thread.open_runs(u32::MAX).await?;
        // The process that began this queued run died, and the foreground run has continued or replaced its work.
        if let Some(begun) = open.iter().find(|run| run.is_local && run.first_seq.is_some()) {
            let ended = queue::known_outcome(thread, begun).await?.unwrap_or_else(|| outcome.clone());
            self.end(thread, begun, ended).await?;
        }
        match outcome {
            _ if open.is_empty() => {}
            Outcome::Done { .. } => thread.release_held_runs().await?,
            _ if open.iter().all(|run| run.is_local) || *outcome == Outcome::Interrupted => {
                thread.hold_queued_runs().await?
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the conversation's size before and after.
    pub(crate) async fn compact(&self, thread: &Thread, caller: &Caller) -> Result<(u64, u64)> {
        let job = Job { thread, caller, request: RunRequest::default(), files: HostFiles::default(), queued: None };
        let runner = Arc::new(self.runner_for_job(&job).await?);
        let mut worker =
            Worker::open(&self.threads, runner, thread, &Default::default(), caller.client.clone()).await?;
        let before = worker.state().conversation.tokens();
        let compacted = worker.compact(&caller.stop).await;
        let after = worker.state().conversation.tokens();
        self.threads.release(worker.into_open_thread()).await?;
        compacted.map(|_| (before, after))
    }
}
