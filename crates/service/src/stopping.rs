//! Stopping and cancelling a thread's work, whichever process runs it.

use std::{sync::Arc, time::Duration};

use chital_protocol::{ErrorCode, InboxMessage, Outcome, Owner, Status};
use chital_runner::Result;
use chital_store::{Thread, runs::Halt};

use crate::{Role, Service, Stopped};

/// How long to wait for a run to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

impl Service {
    pub(crate) async fn stop(self: &Arc<Self>, thread: &Thread) -> Result<Stopped> {
        let mut stopped = if crate::next_run(thread).await?.is_some() { Stopped::Yes } else { Stopped::NothingToStop };
        thread.hold_queued_runs().await?;
        let stop = async {
            let mut has_posted = false;
            // A run that was just starting begins even though it is held, so keep checking until nothing is running.
            loop {
                let is_starting = self.is_running(thread).await?;
                let begun = thread.started_run().await?;
                if let Some(run) = begun.as_ref().filter(|run| run.halt.is_none()) {
                    self.halt(thread, run, Halt::Interrupt).await?;
                }
                let is_running = thread.status().await? == Status::Running;
                if is_running && !std::mem::replace(&mut has_posted, true) {
                    thread.post(&InboxMessage::Stop).await?;
                }
                if !is_running && !is_starting && (begun.is_none() || self.role == Role::Foreground) {
                    match self.interrupt_sleep(thread).await {
                        // The process whose run has just gone to sleep has yet to give up the thread.
                        Err(error) if error.code() == ErrorCode::ThreadBusy => {}
                        was_asleep => return Ok(if was_asleep? { Stopped::Yes } else { stopped }),
                    }
                }
                stopped = Stopped::Yes;
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::time::timeout(STOP_TIMEOUT, stop).await.unwrap_or(Ok(Stopped::NotYet))
    }

    pub(crate) async fn cancel(self: &Arc<Self>, thread: &Thread) -> Result<Stopped> {
        let mut had_runs = false;
        // End unstarted local runs here, so that they count as cancelled rather than interrupted.
        let open = thread.open_runs(u32::MAX).await?;
        for run in open.iter().rev().filter(|run| run.is_local && run.first_seq.is_none()) {
            had_runs |= self.halt_as(thread, run, Halt::Interrupt, Outcome::Cancelled).await?;
        }
        had_runs |= self.halt_all(thread).await?;
        thread.withdraw_host_requests().await?;
        let cancelled = self.cancel_begun(thread).await?;
        if let Some(run) = thread.started_run().await?.filter(|run| run.is_local && cancelled != Stopped::NotYet) {
            self.end(thread, &run, Outcome::Cancelled).await?;
        }
        Ok(if cancelled == Stopped::NothingToStop && had_runs { Stopped::Yes } else { cancelled })
    }

    async fn cancel_begun(&self, thread: &Thread) -> Result<Stopped> {
        match self.threads.open_without_environment(&self.runner(), thread).await {
            Ok(open) if !open.session.state().has_unfinished_run() => return Ok(Stopped::NothingToStop),
            Ok(mut open) => return Ok(open.session.cancel().await.map(|()| Stopped::Yes)?),
            Err(error) if error.code() == ErrorCode::ThreadBusy => {}
            Err(error) => return Err(error),
        }
        if matches!(thread.status().await?, Status::Done | Status::Cancelled) {
            return Ok(Stopped::NothingToStop);
        }
        thread.post(&InboxMessage::Cancel).await?;
        let stopped = async {
            loop {
                match thread.status().await? {
                    Status::Running => tokio::time::sleep(POLL).await,
                    Status::Cancelled => return Ok(Stopped::Yes),
                    Status::Done => return Ok(Stopped::NothingToStop),
                    _ => return Ok(Stopped::NotYet),
                }
            }
        };
        tokio::time::timeout(STOP_TIMEOUT, stopped).await.unwrap_or(Ok(Stopped::NotYet))
    }

    /// Stops or withdraws all of a thread's queued runs, and waits until they have ended. Returns whether it had any.
    pub async fn halt_all(self: &Arc<Self>, thread: &Thread) -> Result<bool> {
        let mut open = thread.open_runs(u32::MAX).await?;
        // The foreground has no queue that could end a run that has begun.
        open.retain(|run| self.role != Role::Foreground || run.first_seq.is_none());
        // Halt the newest first, or a later run could start as soon as an earlier one stops.
        for run in open.iter().rev() {
            self.halt(thread, run, Halt::Interrupt).await?;
        }
        for run in open.iter().filter(|_| self.role != Role::Foreground) {
            self.ended(thread, run).await?;
        }
        Ok(!open.is_empty())
    }

    /// Asks all of a user's queued runs to stop, and closes their idle environments in this process.
    pub async fn halt_user(self: &Arc<Self>, owner: &Owner) -> Result<()> {
        for thread in self.store.threads_with_open_runs().await?.iter().rev().filter(|thread| thread.owner() == owner) {
            for run in thread.open_runs(u32::MAX).await?.iter().rev() {
                self.halt(thread, run, Halt::Interrupt).await?;
            }
        }
        self.threads.close_environments(|thread| thread.owner() == owner).await;
        Ok(())
    }
}
