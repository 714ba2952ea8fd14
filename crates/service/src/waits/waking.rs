//! Ending a thread's sleep: by the queue, by a caller that sleeps along with its run, or because a person says so.

use std::{sync::Arc, time::Duration};

use chital_protocol::{Delta, ErrorCode, Outcome, Progress, Status, WaitTarget};
use chital_runner::{Error, Result};
use chital_store::{
    Thread,
    runs::Halt,
    waits::{Sleeper, WaitEnding, WakeCondition},
};

use super::{
    arrivals::{Arrivals, Pattern},
    tool::is_own,
};
use crate::{Caller, HostFiles, Role, RunRequest, Service, WhenBusy, id_for, run::Job};

const FOREGROUND_POLL: Duration = Duration::from_millis(300);

/// Queues a run for each of the server's threads whose wait is over.
pub(crate) async fn wake_due(service: &Arc<Service>) -> Result<()> {
    for sleeper in service.store.sleepers().await? {
        // One thread that cannot be woken must not keep the others asleep.
        match service.wake_sleeper(&sleeper).await {
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                service.warn(Some(&sleeper.thread), &format!("the run could not be woken; resume it: {error}"));
                sleeper.thread.mark_woken(&sleeper.condition).await?;
            }
            Ok(_) => {}
        }
    }
    Ok(())
}

impl Service {
    /// Queues a run for the thread if its wait is over. A process other than a server calls this for its own threads.
    pub async fn wake_if_due(self: &Arc<Self>, thread: &Thread) -> Result<Option<String>> {
        match self.store.sleeper(thread).await? {
            Some(sleeper) => self.wake_sleeper(&sleeper).await,
            None => Ok(None),
        }
    }

    /// The run's id is made from the sleep that it ends, so however often this is called, one run is queued.
    async fn wake_sleeper(self: &Arc<Self>, sleeper: &Sleeper) -> Result<Option<String>> {
        if !is_over(sleeper).await? {
            return Ok(None);
        }
        let Sleeper { thread, condition, .. } = sleeper;
        let id = id_for(&["wake", &thread.unique_name(), &condition.seq.to_string()]);
        let last = thread.last_started_run().await?;
        let RunRequest { is_unattended, timezone, report_to, .. } =
            last.as_ref().map(RunRequest::of).transpose()?.unwrap_or_default();
        let request = RunRequest { only_if_waiting: true, is_unattended, timezone, report_to, ..RunRequest::default() };
        if self.store.run(thread.owner(), &id).await?.is_none() {
            let about = last.map(|run| run.about).unwrap_or_default();
            self.submit(thread, Some(&id), request, WhenBusy::Enqueue, &about).await?;
        }
        thread.mark_woken(condition).await?;
        Ok(Some(id))
    }

    /// Ends the thread's wait now. Returns the id of the run that goes on, if one had to be queued.
    pub(crate) async fn end_wait(self: &Arc<Self>, thread: &Thread) -> Result<Option<String>> {
        let outcome = thread.overview().await?.outcome;
        let Some(wait) = outcome.as_ref().and_then(Outcome::wait) else {
            return Err(Error::Refused(
                ErrorCode::Conflict,
                format!("thread `{}` waits for no time or event", thread.id()),
            ));
        };
        thread.end_wait(wait.call, &WaitEnding::ByUser).await?;
        if self.role == Role::Foreground || self.store.try_lease(&sleeper_lease(thread)).await?.is_none() {
            return Ok(None);
        }
        self.wake_if_due(thread).await
    }

    /// If the thread sleeps, interrupts its run, so that nothing wakes it. Resuming it waits for the rest of the time.
    pub(crate) async fn interrupt_sleep(self: &Arc<Self>, thread: &Thread) -> Result<bool> {
        if thread.status().await? != Status::Sleeping {
            return Ok(false);
        }
        let mut open = self.threads.open(&self.runner(), thread).await?;
        if open.session.state().outcome().and_then(Outcome::wait).is_some() {
            open.session.stop(Vec::new(), Outcome::Interrupted).await?;
        }
        self.threads.release(open).await?;
        for run in thread.open_runs(u32::MAX).await? {
            if run.first_seq.is_none() && RunRequest::of(&run)?.only_if_waiting {
                self.halt(thread, &run, Halt::Interrupt).await?;
            }
        }
        Ok(true)
    }

    /// Does the job in the caller's task, which sleeps whenever the run does.
    pub(crate) async fn work_through_waits(self: &Arc<Self>, job: Job<'_>) -> Result<Outcome> {
        let (thread, caller) = (job.thread, job.caller);
        // A request with limits would start the budget afresh.
        let RunRequest { given, without_memory, timezone, .. } = job.request.clone();
        let resume = RunRequest { given, without_memory, timezone, only_if_waiting: true, ..RunRequest::default() };
        let mut outcome = self.work(job).await?.ok_or(Error::Stopped)?;
        while outcome.wait().is_some() {
            let _lease = self.store.try_lease(&sleeper_lease(thread)).await?;
            if let Some(outcome) = self.sleep(thread, caller).await? {
                return Ok(outcome);
            }
            let job = Job { thread, caller, request: resume.clone(), files: HostFiles::default(), queued: None };
            match Box::pin(self.work(job)).await {
                // Another process has the thread, perhaps to stop it. Its status will tell.
                Err(error) if error.code() == ErrorCode::ThreadBusy && !caller.stop.is_cancelled() => {}
                worked => outcome = worked?.ok_or(Error::Stopped)?,
            }
        }
        Ok(outcome)
    }

    /// Returns None when the wait is over, and an outcome if the caller is not to go on.
    async fn sleep(self: &Arc<Self>, thread: &Thread, caller: &Caller) -> Result<Option<Outcome>> {
        let tell = |delta| (caller.client.observer)(Progress::Delta(Default::default(), delta));
        tell(Delta::Status("Waiting, with no model calls".into()));
        loop {
            match thread.status().await? {
                Status::Sleeping => {}
                Status::Cancelled => return Ok(Some(Outcome::Cancelled)),
                Status::Interrupted => return Ok(Some(Outcome::Interrupted)),
                _ => {
                    tell(Delta::Warning("the wait was ended from elsewhere, and the thread goes on there".into()));
                    return Ok(Some(Outcome::Interrupted));
                }
            }
            if let Some(sleeper) = self.store.sleeper(thread).await?
                && is_over(&sleeper).await?
            {
                return Ok(None);
            }
            tokio::select! {
                () = tokio::time::sleep(FOREGROUND_POLL) => {}
                () = self.draining.cancelled() => return Err(Error::Stopped),
                () = caller.stop.cancelled() => {
                    thread.hold_queued_runs().await?;
                    return self.interrupt_sleep(thread).await.map(|_| Some(Outcome::Interrupted));
                }
            }
        }
    }
}

/// The lease of a process that sleeps along with the thread, and so will wake it.
fn sleeper_lease(thread: &Thread) -> String {
    format!("{}.sleeper", thread.unique_name())
}

/// Looks at the project's changes, if those are all that has happened.
async fn is_over(Sleeper { thread, condition, is_due }: &Sleeper) -> Result<bool> {
    let WakeCondition { wait, project: watched, position, .. } = condition;
    let (WaitTarget::File { pattern }, false) = (&wait.target, is_due) else { return Ok(true) };
    let Some(project) = thread.project().await?.filter(|it| Some(&it.id) == watched.as_ref()) else { return Ok(true) };
    let mut arrivals = Arrivals::after(&project, *position, &Pattern::parse(pattern)?).await?;
    arrivals.files.retain(|file| !is_own(file, thread));
    if arrivals.files.is_empty() {
        thread.skip_revisions(condition, arrivals.through).await?;
    }
    Ok(arrivals.have_settled())
}
