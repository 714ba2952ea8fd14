//! Reporting and freeing storage. docs/storage.md describes the design.

mod cleanup;
mod thinning;

use chital_protocol::Owner;
use chital_runner::{Result, quota};
use chital_store::ThreadSize;
use serde::Serialize;

pub(crate) use self::cleanup::PERIOD as TIDYING_PERIOD;
pub use self::thinning::KEPT_STEPS;
use crate::Service;

/// One user's storage, in bytes.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Storage {
    pub used: u64,
    pub quota: u64,
    /// The free space on the disk that holds the database. None in a cluster.
    pub disk_free: Option<u64>,
    /// What the user's own projects take, with old versions and the trash.
    pub projects: u64,
    /// The user's threads, largest first.
    pub threads: Vec<ThreadSize>,
}

impl Service {
    pub async fn storage(&self, owner: &Owner) -> Result<Storage> {
        let threads = self.store.sizes(owner).await?;
        let projects = self.store.project_bytes(owner).await?;
        let used = projects + threads.iter().map(ThreadSize::total).sum::<u64>();
        let runner = self.runner();
        let disk_free = quota::disk_space(&runner).map(|(free, _)| free);
        Ok(Storage { used, quota: quota::limit(&runner), disk_free, projects, threads })
    }
}
