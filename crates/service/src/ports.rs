//! The ports of a thread that its user can open, and starting a served app again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chital_protocol::{
    ErrorCode, Outcome, Status, Tally,
    live::Offer,
    ports::{PageHost, ServedApp},
};
pub use chital_runner::extensions::ports::served_apps;
use chital_runner::{Error, Result, Runner, extensions::ports};
use chital_store::{
    Thread,
    runs::{APP_START, Added, NewRun},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{Caller, Ending, HostFiles, RunRequest, Service, new_id, next_run, run::Job};

/// How long a cluster's workers have to take a request to start an app, and to restore the thread's files.
const WORKER_WAIT: Duration = Duration::from_secs(50);

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct OpenablePort {
    pub port: u16,
    /// The command that starts its app again. Without one, the port can be opened only while it listens.
    pub command: Option<String>,
    pub is_running: bool,
}

impl Service {
    /// The ports that listen now, and those of the apps that can be started again, in ascending order.
    pub async fn ports(&self, thread: &Thread) -> Result<Vec<OpenablePort>> {
        let stopped =
            |ServedApp { port, command, .. }| (port, OpenablePort { port, command: Some(command), is_running: false });
        let mut all: BTreeMap<_, _> = served_apps(&self.view(thread).await?.lead).into_iter().map(stopped).collect();
        for offer in self.offers(thread).await? {
            if let Offer::Port { port } = offer {
                all.entry(port).or_insert(OpenablePort { port, command: None, is_running: true }).is_running = true;
            }
        }
        Ok(all.into_values().collect())
    }

    pub async fn port(&self, thread: &Thread, port: u16) -> Result<OpenablePort> {
        self.ports(thread).await?.into_iter().find(|it| it.port == port).ok_or_else(|| ports::not_served(port))
    }

    /// The hosts that the thread's pages may reach from a browser.
    pub async fn page_hosts(&self, thread: &Thread) -> Result<Vec<PageHost>> {
        ports::page_hosts(&self.runner_between_runs(thread).await?, thread, &self.view(thread).await?.shared).await
    }

    /// Starts the app on `port`, unless it is running. It may not listen yet when this returns. While a run works on
    /// the thread, this fails with `ThreadBusy`.
    pub async fn start_app(self: &Arc<Self>, thread: &Thread, port: u16) -> Result<()> {
        if self.port(thread, port).await?.is_running {
            return Ok(());
        }
        let (service, thread) = (self.clone(), thread.clone());
        // This is a task of its own, so that a caller who gives up cannot cut it off while it holds the thread.
        let work = tokio::spawn(async move {
            match service.store.is_shared() && !service.role.is_local() {
                true => service.start_app_on_worker(&thread, port).await,
                false => Box::pin(service.start_app_here(&thread, port)).await,
            }
        });
        work.await.map_err(|error| Error::System(error.to_string()))?
    }

    async fn start_app_here(&self, thread: &Thread, port: u16) -> Result<()> {
        let runner = Arc::new(self.runner_between_runs(thread).await?);
        let open = self.threads.open_without_evicting(&runner, thread).await?;
        let started = ports::start_app(&runner, &open, port).await;
        self.threads.release(open).await?;
        if !started?.is_running() {
            let why = "the app cannot run now, since no environment is kept while a run sleeps for long, or with \
                       `environments.max_idle: 0`";
            return Err(Error::Refused(ErrorCode::Conflict, why.into()));
        }
        Ok(())
    }

    /// A cluster's servers have no sandboxes. The queue finds a worker, and the row goes once that has answered.
    async fn start_app_on_worker(&self, thread: &Thread, port: u16) -> Result<()> {
        let busy = || Error::Refused(ErrorCode::ThreadBusy, "the thread has a run at work".into());
        if has_work(thread).await? {
            return Err(busy());
        }
        let request = RunRequest { starts_app: Some(port), ..RunRequest::default() };
        let (id, request) = (new_id(), serde_json::to_value(request)?);
        let most_open = self.runner().config.server.max_open_runs_per_user;
        let new = NewRun {
            id: &id,
            request: &request,
            about: &Value::from(APP_START),
            is_alone: false,
            answers: None,
            most_open,
            is_held: false,
            is_local: false,
        };
        if thread.add_run(new).await? != Added::Yes {
            return Err(busy());
        }
        let run = self.store.run(thread.owner(), &id).await?.ok_or_else(busy)?;
        let ended = tokio::time::timeout(WORKER_WAIT, self.ended(thread, &run)).await;
        thread.remove_run(&run).await?;
        // A run that came meanwhile goes first.
        if ended.is_err() && has_work(thread).await? {
            return Err(busy());
        }
        let no_worker = |_| Error::Refused(ErrorCode::Unavailable, "no worker has started the app in time".into());
        match ended.map_err(no_worker)??.as_ref().and_then(Ending::of).map(|ending| ending.outcome) {
            Some(Outcome::Done { .. }) => Ok(()),
            Some(Outcome::Failed { code, reason }) => Err(Error::Refused(code, reason)),
            _ => Err(busy()),
        }
    }

    /// A worker's part of [`start_app_on_worker`](Self::start_app_on_worker). It is no run, so nobody is notified.
    /// Returns whether there was a request.
    pub(crate) async fn start_queued_app(&self, thread: &Thread) -> Result<bool> {
        let Some(run) = thread.queued_app_start().await? else { return Ok(false) };
        let port = RunRequest::of(&run)?.starts_app.unwrap_or_default();
        let outcome = match Box::pin(self.start_app_here(thread, port)).await {
            Ok(()) => Outcome::Done { answer: String::new() },
            Err(error) => Outcome::failed(error.code(), error),
        };
        let ending = Ending { outcome, spent: Tally::default(), lead_tokens: 0, subagent_tokens: 0 };
        thread.end_run(&run, None, &serde_json::to_value(ending)?, Vec::new(), false).await?;
        // The server that asked may have stopped, and would then never remove the row.
        let thread = thread.clone();
        tokio::spawn(async move {
            tokio::time::sleep(WORKER_WAIT).await;
            thread.remove_run(&run).await
        });
        Ok(true)
    }

    async fn runner_between_runs(&self, thread: &Thread) -> Result<Runner> {
        let (caller, request, files) = (Caller::default(), RunRequest::default(), HostFiles::default());
        self.runner_for_job(&Job { thread, caller: &caller, request, files, queued: None }).await
    }
}

/// Whether a run works on the thread, or is about to. A message that is queued behind a question does not count.
async fn has_work(thread: &Thread) -> Result<bool> {
    Ok(next_run(thread).await?.is_some() || thread.status().await? == Status::Running)
}
