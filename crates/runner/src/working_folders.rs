//! Maintains threads' working folders. In a cluster, any machine may have a folder for a thread, but only the last
//! writer's is up to date.

use std::{fs, path::Path, time::Duration};

use chital_agent::blocking;
use chital_config::{Home, home::make_private};
use chital_store::{ExternalPart, Journal, Thread, backup::DATABASE};
use chital_workspace::Workspace;

use crate::{Error, Result, Runner, user_folders};

/// A marker file that exists from the clearing of a scratch space until the next run. It is empty if nothing was lost.
pub const CLEARED: &str = "scratch-cleared";
const MARK: &str = "mark";
/// How long an unused working folder is kept. It can be rebuilt later, except for what snapshots leave out.
const KEPT: Duration = Duration::from_secs(24 * 3600);

/// Makes this machine's folder the thread's current one. If another machine had the thread, the folder is distrusted.
pub(crate) async fn make_current(home: &Home, journal: &Journal) -> Result<()> {
    let thread = journal.thread();
    let (folder, mark) = (home.working_folder(thread), thread.folder_mark().await?);
    let own = fs::read_to_string(folder.join(MARK)).ok().filter(|own| Some(own) == mark.as_ref());
    if own.is_none() {
        Workspace::distrust_at(&folder)
            .and_then(|()| chital_projects::checkout::distrust_at(&folder))
            .map_err(Error::writing(&folder))?;
    }
    let new = own.clone().map_or_else(|| chital_config::secret(16), Ok)?;
    make_private(&folder).and_then(|()| fs::write(folder.join(MARK), &new)).map_err(Error::writing(&folder))?;
    if own.is_none() {
        journal.set_folder_mark(&new).await?;
    }
    Ok(())
}

/// Removes the folders of threads that were deleted on another machine, and those that have long been unused.
pub async fn tidy(runner: &Runner) -> Result<()> {
    user_folders::delete_copies_of_removed_users(runner).await?;
    let folders = [runner.home.working_folders(), runner.home.files().join("incoming")];
    let entries: Vec<_> = folders.iter().flat_map(fs::read_dir).flatten().flatten().collect();
    for entry in entries {
        let modified = entry.path().join(MARK).metadata().and_then(|about| about.modified());
        let age = modified.ok().and_then(|at| at.elapsed().ok());
        let _journal = match runner.store.find_unique(&entry.file_name().to_string_lossy()).await? {
            Some(thread) if age > Some(KEPT) => {
                let Ok(journal) = thread.lock().await else { continue };
                Some(journal)
            }
            Some(_) => continue,
            // The folder may belong to a thread that the home had before it joined the cluster.
            None if age.is_none() && runner.home.path().join(DATABASE).exists() => continue,
            None => None,
        };
        let _ = blocking(move || Workspace::delete(&entry.path())).await;
    }
    Ok(())
}

/// Counts the size of the working folder towards its user's quota. If that fails, the last figure stands.
pub async fn note_size(home: &Home, thread: &Thread) {
    let folder = home.working_folder(thread);
    // The project's files count towards the quota of its owner, and not once more for each copy.
    let measure = |folder| chital_sandbox::measure(vec![folder]);
    let bytes =
        blocking(move || measure(folder.clone()).saturating_sub(measure(Workspace::project_folder(&folder)))).await;
    let _ = thread.set_size(ExternalPart::WorkingFolder, bytes).await;
}

/// Whether the scratch space held something that has been cleared since the last call.
pub(crate) fn take_cleared_marker(working_folder: &Path) -> bool {
    let note = working_folder.join(CLEARED);
    note.metadata().is_ok_and(|about| fs::remove_file(&note).is_ok() && about.len() > 0)
}
