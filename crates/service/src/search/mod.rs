//! Searching projects, and a server's work on their indexes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chital_protocol::Delta;
pub use chital_runner::project_search::{
    IndexState, MAX_PROJECT_HITS, ProjectHit, ProjectHits, ProjectSearch, UnreadableFile, page_begun_by,
};
use chital_runner::{
    Error, Result,
    project_search::{IndexStep, IndexWork},
};

use crate::Service;

/// While runs are active, indexing rests this many times as long as it has worked, but not for longer than the limit.
const REST_FACTOR: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(20);
/// How often the store is asked which projects have work, be it while idle or between rounds.
pub(crate) const POLL_PERIOD: Duration = Duration::from_secs(2);

impl Service {
    /// Does one kind of work on all projects that have some, a step for each in turn, until none is left.
    pub(crate) async fn index_projects(self: Arc<Self>, work: IndexWork) -> Result<()> {
        loop {
            let (mut ids, listed) = (self.projects_with(work).await?, Instant::now());
            // One project's failure must not hold up the others.
            let mut outcome = Ok(());
            while !ids.is_empty() && listed.elapsed() < POLL_PERIOD {
                for id in std::mem::take(&mut ids) {
                    match self.index_step(&id, work).await {
                        Ok(IndexStep::Progressed) => ids.push(id),
                        Ok(IndexStep::Idle | IndexStep::Taken) => {}
                        Err(error) => outcome = Err(Error::System(format!("a project is not indexed yet: {error}"))),
                    }
                }
            }
            if ids.is_empty() {
                return outcome;
            }
        }
    }

    async fn projects_with(&self, work: IndexWork) -> Result<Vec<String>> {
        Ok(match work {
            IndexWork::Changes => self.store.projects_to_index().await?,
            IndexWork::Documents => self.store.projects_to_extract().await?,
            IndexWork::Vectors if self.runner().memory.models.embeddings.may_work() => {
                self.store.projects_to_embed().await?
            }
            IndexWork::Vectors => Vec::new(),
        })
    }

    async fn index_step(&self, id: &str, work: IndexWork) -> Result<IndexStep> {
        let Some(project) = self.store.project_as_owner(id).await? else { return Ok(IndexStep::Idle) };
        let on_delta = |delta| {
            if let Delta::Warning(warning) = delta {
                self.warn(None, &warning);
            }
        };
        let began = Instant::now();
        let step = self.runner().index_step(&project, work, &on_delta).await?;
        if self.has_active_runs() {
            tokio::time::sleep((began.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
        }
        Ok(step)
    }
}
