//! Sharing a project, and taking access to it away.

use std::sync::Arc;

use chital_protocol::{ErrorCode, Owner, ProjectRole};
use chital_runner::{Error, Result};
use chital_store::{Thread, projects::Project};

use super::refuse_if_default;
use crate::Service;

const MAX_MEMBERS: usize = 1000;

impl Service {
    pub async fn share_project(self: &Arc<Self>, project: &Project, user: &Owner, role: ProjectRole) -> Result<()> {
        project.require(ProjectRole::Owner)?;
        refuse_if_default(project, "shared")?;
        let member = self.store.accounts().owner_of(user).await?;
        let problem = if role == ProjectRole::Owner {
            "a project is shared to `read` or to `write`".into()
        } else if member == project.owner {
            format!("{} owns the project", user.as_str())
        } else if self.store.accounts().find(&member).await?.is_none() {
            format!("there is no account for {}", user.as_str())
        } else if project.members().await?.len() >= MAX_MEMBERS {
            format!("a project has at most {MAX_MEMBERS} members")
        } else {
            let is_demoted = project.members().await?.iter().any(|(other, old)| *other == member && *old > role);
            let threads = if is_demoted { project.threads(Some(&member)).await? } else { Vec::new() };
            return self.take_access(&threads, project.share(&member, role)).await;
        };
        Err(Error::Usage(problem))
    }

    /// Takes a member out of a project. Their threads stay theirs, without a project.
    pub async fn unshare_project(self: &Arc<Self>, project: &Project, user: &Owner) -> Result<()> {
        let member = self.store.accounts().owner_of(user).await?;
        let threads = if member == project.owner { Vec::new() } else { project.threads(Some(&member)).await? };
        if !self.take_access(&threads, project.unshare(&member)).await? {
            return Err(Error::Refused(
                ErrorCode::NotFound,
                format!("the project is not shared with {}", user.as_str()),
            ));
        }
        Ok(())
    }

    /// Makes a change by which `threads` lose some of their project. A run and its sandbox keep what they began with, so
    /// they are stopped: first to save their work, and again in case one began meanwhile.
    pub(super) async fn take_access<T>(
        self: &Arc<Self>,
        threads: &[Thread],
        change: impl Future<Output = chital_store::Result<T>>,
    ) -> Result<T> {
        self.stop_with_sandboxes(threads).await?;
        let outcome = change.await?;
        self.stop_with_sandboxes(threads).await.map(|()| outcome)
    }

    async fn stop_with_sandboxes(self: &Arc<Self>, threads: &[Thread]) -> Result<()> {
        let runner = self.runner();
        for thread in threads {
            match self.stop(thread).await.and(self.threads.lock(&runner, thread).await) {
                // A thread that is still in use has been told to stop, and one that is gone needs nothing.
                Err(error) if ![ErrorCode::ThreadBusy, ErrorCode::NotFound].contains(&error.code()) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
