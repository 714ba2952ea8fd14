//! Working folders in a cluster. Any machine may have one for a thread, and only the last to write has kept up.

use std::{fs, time::Duration};

use chital_agent::blocking;
use chital_store::{Journal, backup::DATABASE};
use chital_workspace::Workspace;

use crate::{Error, Result, Runtime, home::make_private};

const MARK: &str = "mark";
/// It is rebuilt if it is needed after that, but for what snapshots leave out.
const KEPT: Duration = Duration::from_secs(24 * 3600);

impl Runtime {
    /// If another machine has had the thread, this one's folder is checked against the journal.
    pub(crate) async fn bring_folder_here(&self, journal: &Journal) -> Result<()> {
        let thread = journal.thread();
        let (folder, mark) = (self.home.working_folder(thread), thread.folder_mark().await?);
        let own = fs::read_to_string(folder.join(MARK)).ok().filter(|own| Some(own) == mark.as_ref());
        if own.is_none() {
            Workspace::distrust_at(&folder).map_err(Error::writing(&folder))?;
        }
        let new = own.clone().map_or_else(|| crate::secret(16), Ok)?;
        make_private(&folder).and_then(|()| fs::write(folder.join(MARK), &new)).map_err(Error::writing(&folder))?;
        if own.is_none() {
            journal.set_folder_mark(&new).await?;
        }
        Ok(())
    }

    /// Removes the folders of threads that have been deleted elsewhere, and those that have long lain unused.
    pub(crate) async fn tidy_folders(&self) -> Result<()> {
        self.delete_copies_of_removed_users().await?;
        let folders = [self.home.working_folders(), self.home.files().join("incoming")];
        let entries: Vec<_> = folders.iter().flat_map(fs::read_dir).flatten().flatten().collect();
        for entry in entries {
            let age = entry
                .path()
                .join(MARK)
                .metadata()
                .and_then(|about| about.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            let _journal = match self.store.find_unique(&entry.file_name().to_string_lossy()).await? {
                Some(thread)
                    if age > Some(KEPT)
                        && let Ok(journal) = thread.lock().await =>
                {
                    Some(journal)
                }
                Some(_) => continue,
                // It may be of a thread that the home had before it joined the cluster.
                None if age.is_none() && self.home.path().join(DATABASE).exists() => continue,
                None => None,
            };
            let _ = blocking(move || Workspace::delete(&entry.path())).await;
        }
        Ok(())
    }
}
