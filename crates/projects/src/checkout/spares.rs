//! Passing a copy on from a thread that has finished with it to the next thread that needs one.
//!
//! So the next thread fetches only what has changed, and a machine has only as many copies as threads at work. A copy
//! changes hands by being renamed, which only one process can succeed at.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use chital_workspace::Workspace;

use super::{Checkout, INDEX};

/// Beyond this many spare copies of one project, a copy is deleted instead of being kept.
const MAX_SPARES: usize = 4;
const FILES: &str = "files";

/// Moves a copy from `spares` into the working folder, unless that has one. If that fails, all files are fetched.
pub fn take(spares: &Path, working_folder: &Path) {
    let folder = Workspace::project_folder(working_folder);
    if working_folder.join(INDEX).exists() {
        return;
    }
    let claimed = working_folder.join("project-spare");
    if Workspace::make_room_for_project(working_folder).is_err() {
        return;
    }
    for spare in list(spares) {
        let _ = Workspace::delete(&claimed);
        if fs::rename(spare, &claimed).is_ok() {
            let _ = fs::rename(claimed.join(FILES), &folder)
                .and_then(|()| fs::rename(claimed.join(INDEX), working_folder.join(INDEX)));
            let _ = Workspace::delete(&claimed);
            return;
        }
    }
}

/// Deletes the copies that no thread has taken for this long.
pub fn remove_unused(spares: &Path, longest: Duration) {
    let age = |spare: &PathBuf| spare.metadata().ok()?.modified().ok()?.elapsed().ok();
    for spare in list(spares).filter(|spare| age(spare).is_some_and(|age| age >= longest)) {
        // It is renamed first, so that no thread takes a half-deleted copy.
        let doomed = spares.with_file_name(format!("deleted-{:x}", fastrand::u64(..)));
        let _ = fs::rename(spare, &doomed).and_then(|()| Workspace::delete(&doomed));
    }
}

impl Checkout {
    /// Moves the copy to `spares`, unless it has changes that are not saved. No sandbox may be running.
    pub fn give_away(&mut self, spares: &Path) -> io::Result<()> {
        let changes = self.scan()?;
        if !changes.changed.is_empty() || !changes.deleted.is_empty() || self.index.files.is_empty() {
            return Ok(());
        }
        self.discard(changes)?;
        self.save_index()?;
        let (folder, packed) =
            (Workspace::project_folder(&self.working_folder), self.working_folder.join("project-spare"));
        Workspace::delete(&packed)?;
        fs::create_dir(&packed)?;
        // The index goes first. Without it, what is left in the working folder is not taken for the agent's changes.
        fs::rename(self.working_folder.join(INDEX), packed.join(INDEX))?;
        fs::rename(&folder, packed.join(FILES))?;
        (self.index, self.is_trusted) = Default::default();
        let is_kept = list(spares).count() < MAX_SPARES
            && fs::create_dir_all(spares).is_ok()
            && fs::rename(&packed, spares.join(format!("{:x}", fastrand::u64(..)))).is_ok();
        if is_kept { Ok(()) } else { Workspace::delete(&packed) }
    }
}

fn list(spares: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(spares).into_iter().flatten().flatten().map(|entry| entry.path())
}
