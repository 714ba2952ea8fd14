//! The queue's background tasks, which start with the service and then repeat on timers.

use std::{sync::Arc, time::Duration};

use chital_runner::{Result, project_search::IndexWork};

use super::turn;
use crate::{Role, Service, search, storage, webhooks};

impl Service {
    /// Resumes the open runs, and starts the background tasks for schedules, waits, webhooks, memory and cleanup.
    pub async fn start(self: &Arc<Self>) -> Result<()> {
        // The sandbox back end is probed only once, so after a transient failure a worker exits to be restarted.
        if self.role == Role::Worker && self.runner().config.sandbox.backend_can_fail_transiently() {
            self.runner().launcher().await.map_err(|why| chital_runner::Error::System(why.to_string()))?;
        }
        match self.store.turns() {
            Some(turns) => self.join_cluster(turns).await?,
            None => {
                self.catch_up().await?;
                // The command line can post an answer without notifying the server, so poll for that.
                self.every(Duration::from_secs(5), |service| async move { service.catch_up().await });
            }
        }
        self.every(storage::TIDYING_PERIOD, |service| async move { service.tidy().await });
        if self.role != Role::Worker {
            tokio::spawn(self.clone().run_as_leader("timers", Self::run_timers));
        }
        if self.role != Role::Server {
            self.every(Duration::from_secs(30), Self::learn_overdue);
            self.every(Duration::from_secs(5), Self::embed_while_idle);
            for work in [IndexWork::Changes, IndexWork::Documents, IndexWork::Vectors] {
                self.every(search::POLL_PERIOD, move |service| service.index_projects(work));
            }
        }
        Ok(())
    }

    /// Runs `work` whenever this process holds the lease `name`, so that only one process per store runs it.
    pub async fn run_as_leader<F: Future<Output = ()>>(self: Arc<Self>, name: &str, work: impl Fn(Arc<Self>) -> F) {
        while !self.draining.is_cancelled() {
            if let Ok(Some(lease)) = self.store.try_lease(name).await {
                tokio::select! {
                    biased;
                    () = lease.lost() => {}
                    () = work(self.clone()) => {}
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn run_timers(self: Arc<Self>) {
        tokio::join!(
            self.repeat(Duration::from_secs(1), |service| async move { crate::schedules::fire_due(&service).await }),
            self.repeat(crate::projects::FOLLOWING_PERIOD, |service| async move { service.follow_all().await }),
            self.repeat(Duration::from_secs(1), |service| async move { crate::waits::wake_due(&service).await }),
            self.repeat(webhooks::POLL_PERIOD, |service| async move { webhooks::send_due(&service).await }),
        );
    }

    async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let mut threads = self.store.threads_to_serve().await?;
        threads.retain(|thread| !self.queue.scheduler.lock().has(thread));
        threads.into_iter().for_each(|thread| self.wake(thread));
        self.act_on_answers().await
    }

    /// Resumes threads that were answered from the command line, or whose answer a crash or full disk left unhandled.
    pub(super) async fn act_on_answers(self: &Arc<Self>) -> Result<()> {
        for thread in self.store.answered_threads().await? {
            let _ = self.continue_if_answered(&thread).await;
        }
        Ok(())
    }

    pub(super) fn every<F>(self: &Arc<Self>, pause: Duration, work: impl Fn(Arc<Self>) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send,
    {
        let service = self.clone();
        tokio::spawn(async move { service.repeat(pause, work).await });
    }

    /// Repeats `work` until the service drains.
    pub(super) async fn repeat<F>(self: &Arc<Self>, pause: Duration, work: impl Fn(Arc<Self>) -> F)
    where
        F: Future<Output = Result<()>>,
    {
        while let Some(outcome) = self.draining.run_until_cancelled(work(self.clone())).await {
            if let Err(error) = &outcome {
                self.warn(None, &error.to_string());
            }
            tokio::time::sleep(pause + if outcome.is_ok() { Duration::ZERO } else { turn::ERROR_PAUSE }).await;
        }
    }
}
