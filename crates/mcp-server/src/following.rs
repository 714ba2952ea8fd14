//! What the server does between calls: it has the service take up tasks that other processes have left or answered,
//! collects warnings, and copies outputs to `--out`.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use chital_protocol::{Area, ErrorCode, Outcome, Status, ThreadId};
use chital_service::{
    Caller, Command, Ending, Listener, QueueEvent, RunRequest, Service, WhenBusy, history, id_for, next_run, pending,
    store::{
        Thread,
        tables::{self, Stored, Table},
    },
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::{Refusal, Result, tasks::Tasks};

const POLL: Duration = Duration::from_millis(400);
const KEPT_WARNINGS: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<HashMap<ThreadId, Vec<String>>>>);

/// Where a task's outputs were last copied, and as of which event.
#[derive(PartialEq, Serialize, Deserialize)]
struct Export {
    folder: String,
    seq: chital_protocol::Seq,
}

impl Stored for Export {
    const TABLE: Table = tables::MCP_EXPORTS;
}

impl Warnings {
    pub fn of(&self, thread: &ThreadId) -> Vec<String> {
        self.0.lock().get(thread).cloned().unwrap_or_default()
    }

    fn add(&self, thread: &Thread, warning: String) {
        let mut all = self.0.lock();
        let known = all.entry(thread.id().clone()).or_default();
        if known.len() < KEPT_WARNINGS && !known.contains(&warning) {
            known.push(warning);
        }
    }
}

/// What the service has told its listener.
pub struct QueueEvents {
    pub(crate) warnings: Warnings,
    pub(crate) ended: mpsc::UnboundedReceiver<Thread>,
}

/// Returns the listener to open the service with, and its other end for [`serve`](crate::serve).
pub fn listen() -> (Listener, QueueEvents) {
    let warnings = Warnings::default();
    let (sender, ended) = mpsc::unbounded_channel();
    let events = QueueEvents { warnings: warnings.clone(), ended };
    let listener: Listener = Box::new(move |event| match event {
        QueueEvent::Warning(Some(thread), warning) => warnings.add(thread, warning.into()),
        QueueEvent::Ended(thread, run, ..) if run.first_seq.is_some() => _ = sender.send(thread.clone()),
        _ => {}
    });
    (listener, events)
}

/// The id for the run that resumes a crashed task, or None if that has been queued already. Each crash has one id, so
/// that two servers resume the task only once, and a task that is then paused stays paused.
pub(crate) async fn recovery_id(service: &Service, thread: &Thread) -> Result<Option<String>> {
    let id = id_for(&["mcp recovery", &thread.unique_name(), &thread.last_seq().await?.to_string()]);
    Ok(service.store.run(thread.owner(), &id).await?.is_none().then_some(id))
}

impl Tasks {
    /// Keeps the task going from now until it has ended.
    pub fn follow(&self, thread: &Thread) {
        self.unfinished.lock().insert(thread.id().clone(), thread.clone());
    }

    /// Follows the tasks that earlier processes have left.
    pub async fn follow_unfinished(&self) -> Result<()> {
        let queued = self.setup.service.store.threads_with_open_runs().await?;
        let queued: HashSet<&str> = queued.iter().map(|thread| thread.id().as_str()).collect();
        for summary in self.summaries().await? {
            let is_unfinished =
                matches!(summary.status, Status::Running | Status::Waiting | Status::Sleeping | Status::Crashed);
            if is_unfinished || queued.contains(summary.id.as_str()) {
                self.follow(&self.find(&summary.id).await?.thread);
            }
        }
        Ok(())
    }

    /// This polls, since the command line and other servers tell this process nothing. It never returns.
    pub async fn keep_all_going(&self) {
        loop {
            let threads: Vec<Thread> = self.unfinished.lock().values().cloned().collect();
            for thread in threads {
                // It is removed first, so that a message that comes meanwhile puts it back.
                self.unfinished.lock().remove(thread.id());
                match self.keep_going(&thread).await {
                    Ok(true) => self.follow(&thread),
                    Ok(false) => {}
                    Err(Refusal(why)) => self.warnings.add(&thread, why),
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns false once the task has ended.
    async fn keep_going(&self, thread: &Thread) -> Result<bool> {
        match (next_run(thread).await?, thread.status().await?) {
            (Some(run), status) if run.is_local && status != Status::Running => self.setup.service.wake(thread.clone()),
            (Some(_), _) | (None, Status::Running) => {}
            (None, Status::Waiting) => {
                // A run that could not begin is not tried again until the caller says so.
                let ending =
                    thread.newest_run().await?.filter(|run| run.first_seq.is_none()).and_then(|run| Ending::of(&run));
                let was_refused = ending.is_some_and(|ending| matches!(ending.outcome, Outcome::Failed { .. }));
                let pending = pending(thread).await?;
                if !was_refused && pending.calls().next().is_none() && pending.questions.is_empty() {
                    self.setup.service.continue_if_answered(thread).await?;
                }
            }
            (None, Status::Sleeping) => _ = self.setup.service.wake_if_due(thread).await?,
            (None, Status::Crashed) => return self.resume_if_crashed(thread).await,
            (None, _) => return Ok(false),
        }
        Ok(true)
    }

    /// Resumes a task whose process died and left no run in the queue, as a killed `chital resume` does. Returns whether
    /// it was such a task.
    pub async fn resume_if_crashed(&self, thread: &Thread) -> Result<bool> {
        let service = &self.setup.service;
        if service.outcome(thread).await? != Some(Outcome::Crashed) {
            return Ok(false);
        }
        let Some(id) = recovery_id(service, thread).await? else { return Ok(false) };
        // The run keeps its mounts, its model and what is left of its budget.
        let request = RunRequest { without_memory: self.setup.request.without_memory, ..RunRequest::default() };
        match service
            .execute_once(thread, &Caller::default(), Command::queue(request, WhenBusy::Enqueue), Some(&id))
            .await
        {
            // Another server is resuming it just now.
            Err(error) if error.code() == ErrorCode::Conflict => Ok(true),
            queued => Ok(queued.map(|_| true)?),
        }
    }

    pub async fn copy_outputs_of(&self, mut ended: mpsc::UnboundedReceiver<Thread>) {
        while let Some(thread) = ended.recv().await {
            self.copy_outputs(&thread).await;
        }
    }

    /// Returns the folder that has the task's outputs now. None without `--out`, or if copying failed.
    pub async fn copy_outputs(&self, thread: &Thread) -> Option<PathBuf> {
        let out = self.setup.out.as_ref()?.join(thread.id().as_str());
        let copied = self.copy_outputs_once(thread, &out).await;
        copied.map(|()| out).map_err(|Refusal(why)| self.warnings.add(thread, why)).ok()
    }

    /// Copying the same outputs again would overwrite what the user has since done with them.
    async fn copy_outputs_once(&self, thread: &Thread, out: &Path) -> Result<()> {
        let _copying = self.copying.lock().await;
        let service = &self.setup.service;
        let view = service.view(thread).await?;
        let export = Export { folder: out.to_string_lossy().into(), seq: view.seq };
        if thread.table().get(thread.id().as_str()).await?.as_ref() == Some(&export) {
            return Ok(());
        }
        let exported = history::export(&service.runner(), thread, &view.shared.files, true, Area::Outputs, out).await?;
        for (path, why) in exported.skipped {
            self.warnings.add(thread, format!("{path} was not copied out: {why}"));
        }
        Ok(thread.table().put(thread.id().as_str(), &export).await?)
    }
}
