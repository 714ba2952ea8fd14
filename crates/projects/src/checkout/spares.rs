//! Passing a copy on from a thread that has finished with it to the next thread that needs one.
//!
//! So the next thread fetches only what has changed, and a machine has only as many copies as threads at work. A copy
//! changes hands by being renamed, which only one process can succeed at.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use chital_store::projects::Project;
use chital_workspace::{Kind, Walk, Workspace};

use super::{Checkout, FETCH_LOG, INDEX, Index};
use crate::{DatedRevision, file_mode, is_executable, read_json};

/// Beyond this many spare copies of one project, a copy is deleted instead of being kept.
const MAX_SPARES: usize = 4;
const FOLDER_MODE: u32 = 0o755;
/// A spare copy is a folder with the index, and with the files under this name.
const FILES: &str = "files";
/// Where such a folder lies in a working folder while it is packed or unpacked.
const IN_TRANSIT: &str = "project-spare";

/// Moves a copy from `spares` into a working folder that has none. If that fails, all files are fetched.
pub fn take(spares: &Path, project: &Project, working_folder: &Path) {
    let (folder, index) = (Workspace::project_folder(working_folder), working_folder.join(INDEX));
    let mut spares = list(spares).peekable();
    if spares.peek().is_none() || Workspace::make_room_for_project(working_folder).is_err() {
        return;
    }
    let in_transit = working_folder.join(IN_TRANSIT);
    let _ = Workspace::delete(&in_transit);
    let is_current = || read_json::<Index>(&in_transit.join(INDEX))?.spare_as_of.filter(|it| it.is_in(project));
    if spares.any(|spare| fs::rename(spare, &in_transit).is_ok()) && is_current().is_some() {
        // The index comes last. With an old one, the new files could be taken for the agent's changes.
        let _ = (fs::remove_file(&index), fs::remove_file(working_folder.join(FETCH_LOG)));
        let _ = fs::rename(in_transit.join(FILES), &folder).and_then(|()| fs::rename(in_transit.join(INDEX), index));
    }
    let _ = Workspace::delete(&in_transit);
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
    pub fn give_away(&mut self, spares: &Path, project: &Project) -> io::Result<()> {
        let changes = self.scan()?;
        if !changes.changed.is_empty() || !changes.deleted.is_empty() || self.index.files.is_empty() {
            return Ok(());
        }
        let newest = self.index.files.values().map(|tracked| tracked.revision).fold(self.index.revision, i64::max);
        self.index.spare_as_of = DatedRevision::of(project, newest)?;
        self.reset_modes()?;
        self.discard(changes)?;
        self.save_index()?;
        let (folder, packed) = (Workspace::project_folder(&self.working_folder), self.working_folder.join(IN_TRANSIT));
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

    /// A project stores only whether a file is executable, so no other permission may pass to the next thread.
    fn reset_modes(&self) -> io::Result<()> {
        let (top, mut outcome) = (self.top()?, Ok(()));
        top.set_mode(FOLDER_MODE)?;
        top.walk(&mut |entry| {
            let wanted =
                if entry.meta.kind == Kind::Folder { FOLDER_MODE } else { file_mode(is_executable(&entry.meta)) };
            outcome = match entry.meta.kind {
                _ if entry.meta.mode == wanted => Ok(()),
                Kind::Folder => entry.dir.folder(entry.name).and_then(|folder| folder.set_mode(wanted)),
                Kind::File => entry
                    .dir
                    .file(entry.name)
                    .and_then(|(file, _)| file.set_permissions(fs::Permissions::from_mode(wanted))),
                Kind::Symlink | Kind::Special => Ok(()),
            };
            if outcome.is_ok() { Walk::Enter } else { Walk::Stop }
        })?;
        outcome
    }
}

fn list(spares: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(spares).into_iter().flatten().flatten().map(|entry| entry.path())
}
