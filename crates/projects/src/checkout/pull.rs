//! Fetching the project's newer versions into the folder.

use std::{
    io::{self, Write},
    time::{Duration, SystemTime},
};

use chital_protocol::{Content, FileVersion};
use chital_store::projects::Project;
use chital_workspace::{Dir, Kind};

use super::{Checkout, Tracked, open_files::OpenFiles};
use crate::{PAGE, Stamp, file_mode, paths, wait};

/// File times move in ticks. After this pause, any change to a fetched file gives it another stamp, so the next scan need
/// not read all those files again.
pub(super) const SETTLING: Duration = Duration::from_millis(21);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pull {
    Everything,
    /// For an agent that is at work. It may be about to write a file that it has read, so that has to stay as it is.
    NewFiles,
    /// For a call that resumes, and was written for the files as of this revision and the thread's own later changes.
    AsSeenAt(i64),
}

impl Checkout {
    /// Fetches what has changed in the project, except where the folder has changes of its own. Call [`scan`](Self::scan)
    /// first. `goes_on` is told how many files have been fetched, and may end the work early.
    pub fn pull(&mut self, project: &Project, what: Pull, goes_on: &dyn Fn(u64) -> bool) -> io::Result<()> {
        match (what, std::mem::take(&mut self.is_unfamiliar)) {
            (Pull::AsSeenAt(revision), true) => {
                self.fetch_newer(project, Pull::Everything, goes_on)?;
                self.go_back_to(project, revision)
            }
            _ => self.fetch_newer(project, what, goes_on),
        }
    }

    /// Takes out what others have changed after `revision`, so that a write which knows nothing of it is merged with it.
    fn go_back_to(&mut self, project: &Project, revision: i64) -> io::Result<()> {
        let (top, open) = (self.top()?, OpenFiles::default());
        for change in wait(project.changes_after(revision, u32::MAX))? {
            let versions = wait(project.versions(&change.path, PAGE))?;
            let was_seen = |it: &FileVersion| it.revision <= revision || self.has_saved(project, it);
            let seen = versions.into_iter().find(was_seen).unwrap_or(FileVersion { content: None, ..change });
            if self.revision_of(&seen.path) != Some(seen.revision).filter(|_| seen.content.is_some())
                && self.may_replace(&top, &seen.path, &open)
            {
                self.fetch(&top, project, &seen)?;
            }
        }
        self.index.revision = self.index.revision.min(revision);
        self.save_index()
    }

    /// Whether this thread's agents made the version.
    pub(super) fn has_saved(&self, project: &Project, version: &FileVersion) -> bool {
        version.author == project.user.as_str() && version.thread.as_ref() == Some(&self.settings.thread)
    }

    fn fetch_newer(&mut self, project: &Project, what: Pull, goes_on: &dyn Fn(u64) -> bool) -> io::Result<()> {
        let (top, mut after, mut fetched, mut is_complete) = (self.top()?, self.index.revision, 0, true);
        let (before, open) = (self.index.revision, OpenFiles::default());
        let mut fetch_all = || loop {
            let changes = wait(project.changes_after(after, PAGE))?;
            for change in &changes {
                if !goes_on(fetched) {
                    return Ok(());
                }
                let tracked = self.index.files.get(&change.path).map(|tracked| tracked.revision);
                let is_known = tracked.map_or(change.content.is_none(), |revision| revision >= change.revision);
                let is_wanted = !is_known && (what == Pull::Everything || tracked.is_none());
                let is_fetched =
                    is_wanted && self.may_replace(&top, &change.path, &open) && self.fetch(&top, project, change)?;
                fetched += u64::from(is_fetched);
                // The next pull begins at the first change that this one has left out.
                is_complete &= is_known || is_fetched;
                after = change.revision;
                self.index.revision = if is_complete { after } else { self.index.revision };
            }
            if changes.len() < PAGE as usize {
                return io::Result::Ok(());
            }
        };
        let outcome = fetch_all();
        if fetched > 0 {
            std::thread::sleep(SETTLING);
        }
        if fetched > 0 || self.index.revision != before { self.save_index().and(outcome) } else { outcome }
    }

    /// Whether nothing would be lost if the path were replaced.
    fn may_replace(&mut self, top: &Dir, path: &str, open: &OpenFiles) -> bool {
        let found = top.parent_of(path.as_bytes()).and_then(|(folder, name)| Ok((folder.meta(name)?, folder, name)));
        match (found, self.index.files.get_mut(path)) {
            (Ok((meta, folder, name)), Some(tracked)) => {
                meta.kind == Kind::File && tracked.confirm(&folder, name, &meta) && !open.contains(&meta)
            }
            (Ok((meta, folder, name)), None) if meta.kind == Kind::Folder => folder.remove(name, Kind::Folder).is_ok(),
            (Ok((meta, ..)), None) => meta.size == 0 && self.settings.placeholders.contains(path),
            (Err(error), tracked) => error.kind() == io::ErrorKind::NotFound && tracked.is_none(),
        }
    }

    /// Makes the path match `version`. Returns false if the agent has made that impossible, as by locking a folder.
    pub(super) fn fetch(&mut self, top: &Dir, project: &Project, version: &FileVersion) -> io::Result<bool> {
        self.log_fetch(version)?;
        let path = &version.path;
        let written = match version.content {
            Some(content) => write(top, project, version, content).map(|stamp| {
                self.index.files.extend(Tracked::of(version, stamp).map(|tracked| (path.clone(), tracked)));
            }),
            None => remove(top, path).map(|()| _ = self.index.files.remove(path)),
        };
        match written.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::PermissionDenied | io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory) => {
                Ok(false)
            }
            _ => written.map(|()| true),
        }
    }
}

fn write(top: &Dir, project: &Project, version: &FileVersion, content: Content) -> io::Result<Option<Stamp>> {
    let mut names = version.path.split('/');
    let name = names.next_back().unwrap_or_default().as_bytes();
    let folder = top.folder(b".")?.ensure_folders(names)?;
    folder.put_file(name, file_mode(version.is_executable), &folder, |file| {
        let pieces = wait(project.blobs().pieces(content))?;
        pieces.into_iter().try_for_each(|piece| file.write_all(&wait(project.blobs().blob(piece))?))
    })?;
    let meta = folder.meta(name)?;
    Ok(meta.is_settled(SystemTime::now() + SETTLING).then(|| Stamp::of(&meta)))
}

/// Removes a file, and the folders that this leaves empty.
fn remove(top: &Dir, path: &str) -> io::Result<()> {
    let remove = |path: &str, kind| top.parent_of(path.as_bytes()).and_then(|(folder, name)| folder.remove(name, kind));
    match remove(path, Kind::File) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let parents: Vec<&str> = paths::parents(path).collect();
    let _ = parents.iter().rev().try_for_each(|parent| remove(parent, Kind::Folder));
    Ok(())
}
