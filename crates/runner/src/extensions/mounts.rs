//! Keeps mounts in sync with their storage: a bucket or, in a cluster, the database.

use std::path::PathBuf;

use async_trait::async_trait;
use chital_protocol::MountMode;
use tokio::sync::Mutex;

use crate::{
    AgentBuilder, Extension, Resource, Result, RunSetup,
    confinement::buckets::{self, Fetched},
    user_folders::SyncAfterCalls,
};

pub struct Mounts;

impl Extension for Mounts {
    async fn prepare_run(&self, run: &mut RunSetup<'_>) -> Result<()> {
        let (runner, environment) = (&run.factory.runner, &run.factory.environment);
        let (confinement, writer) = (&environment.confinement, &environment.writer);
        let mut has_new_files = run.message.as_ref().is_some_and(|message| !message.files.is_empty());
        if confinement.mounts.iter().any(|mount| mount.bucket().is_some()) {
            let folders = environment.resource(|| BucketFolders {
                working_folder: runner.home.working_folder(writer.thread()),
                fetched: Mutex::default(),
            });
            let fetched = &mut folders.fetched.lock().await;
            let fetch = Box::pin(buckets::fetch(runner, &confinement.mounts, writer, fetched));
            has_new_files |= run.stop.run_until_cancelled(fetch).await.unwrap_or(Err(crate::Error::Stopped))?;
        }
        // A rule may name a new file, and a sandbox gets its mounts only when it starts, so restart it.
        if let Some(sandbox) = environment.sandbox().filter(|_| has_new_files && confinement.has_path_rules()) {
            sandbox.stop().await;
        }
        Ok(())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if agent.runner.store.is_shared() {
            let has_shared_mount = agent.environment.confinement.mounts.iter().any(|it| it.mode == MountMode::Shared);
            let (store, home) = (agent.runner.store.clone(), agent.runner.home.clone());
            agent.add_hooks(SyncAfterCalls { store, home, has_shared_mount });
        }
    }
}

struct BucketFolders {
    working_folder: PathBuf,
    fetched: Mutex<Fetched>,
}

#[async_trait]
impl Resource for BucketFolders {
    async fn close(&self) {
        self.fetched.lock().await.remove(&self.working_folder).await;
    }
}
