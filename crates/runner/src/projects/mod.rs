//! What a project gives the threads that are in it: settings, a folder of files, and tools.

mod folder;
mod instructions;
mod listing;
mod search_tool;
mod settings;

use std::{io, path::PathBuf};

use chital_protocol::{ErrorCode, text};
use chital_store::projects::Project;
use tokio::runtime::Handle;

pub use self::{
    folder::ProjectFolder,
    instructions::{MAX_INSTRUCTION_BYTES, check_instructions},
    settings::ProjectSettings,
};
pub(crate) use self::{
    folder::{SaveAfterCalls, adopt_spare_copy},
    instructions::{InstructionsTool, NAME as INSTRUCTIONS_TOOL},
    listing::{ShowProjectFiles, seen_revision},
    search_tool::{NAME as SEARCH_TOOL, SearchTool},
};
use crate::{Error, Result, Runner, quota};

/// Below this size, a change is not worth measuring all of its owner's threads for.
const MEASURED_BYTES: u64 = 1_000_000;

impl Runner {
    /// The folder of this machine's caches for all projects. Each project has a folder in it, named by its id.
    pub fn project_caches(&self) -> PathBuf {
        self.home.cache().join("projects")
    }

    /// The folder with the copies of a project's files that no thread is using.
    pub fn spare_copies(&self, project_id: &str) -> PathBuf {
        self.project_caches().join(project_id).join("spares")
    }

    /// Fails if storing `bytes` more in the project would take its owner over their quota.
    pub async fn check_project_room(&self, project: &Project, bytes: u64) -> Result<()> {
        let is_small = bytes < MEASURED_BYTES
            && (bytes == 0 || self.store.project_bytes(&project.owner).await? + bytes <= quota::limit(self));
        match if is_small { Ok(()) } else { quota::check(self, &project.owner, bytes).await } {
            // How much the owner stores is not a member's business.
            Err(Error::Refused(code @ ErrorCode::QuotaSpent, _)) if project.user != project.owner => {
                Err(Error::Refused(code, format!("the project's owner has no room for {} more", text::size(bytes))))
            }
            checked => checked,
        }
    }

    /// Does that on a blocking thread for files of `bytes` in all. If there is no room for them, only those count whose
    /// content is new, which `unstored` has to read them for.
    pub fn check_room_for_new_content(
        &self,
        project: &Project,
        bytes: u64,
        unstored: impl FnOnce() -> io::Result<u64>,
    ) -> io::Result<()> {
        let check =
            |bytes| Handle::current().block_on(self.check_project_room(project, bytes)).map_err(io::Error::other);
        check(bytes).or_else(|_| check(unstored()?))
    }
}

/// Recovers the store's or the runner's error from one that blocking work on a project's files has returned.
pub fn unwrapped(error: io::Error) -> Error {
    let error = match error.downcast::<chital_store::Error>() {
        Ok(of_store) => return of_store.into(),
        Err(other) => other,
    };
    error.downcast::<Error>().unwrap_or_else(Error::writing("the project's files"))
}
