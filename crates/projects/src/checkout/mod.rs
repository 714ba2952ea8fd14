//! A thread's own copy of its project's files.
//!
//! Each thread works on a copy, so no command can overwrite what another thread has written but not yet saved. The copy
//! remembers from which version each file came. [`Checkout::push`] saves what has changed since, and merges it with
//! newer versions; [`Checkout::pull`] fetches those.

mod fetch_log;
mod open_files;
mod pull;
mod push;
pub mod spares;

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use chital_protocol::{Content, FileVersion};
use chital_store::projects::Project;
use chital_workspace::{Dir, Kind, Meta, SnapshotRules, User, Walk, Workspace, boot_id};
use serde::{Deserialize, Serialize};

use self::fetch_log::FETCH_LOG;
pub use self::{
    pull::Pull,
    push::{Pushed, Unsaved},
};
use crate::{DatedRevision, MAX_FILES, Stamp, is_executable, paths, read_json, unstored_bytes, write_json};

/// The file in a working folder that holds the [`Index`].
const INDEX: &str = "project.json";

pub struct Checkout {
    working_folder: PathBuf,
    settings: Settings,
    index: Index,
    /// Whether the folder's differences from the index are an agent's work, and not the traces of a reboot.
    is_trusted: bool,
    /// Whether these may be other versions than the thread's agents have seen, as on another machine.
    is_unfamiliar: bool,
    /// The files that could not be saved and have been reported, so that each is reported once.
    reported: HashSet<(Vec<u8>, String)>,
}

#[derive(Default)]
pub struct Settings {
    /// The id of the thread whose copy it is.
    pub thread: String,
    /// The project's id, or nothing for a thread without a project, whose folder is kept empty.
    pub project: String,
    /// The user that the agent's commands run as, if it is not Chital's own.
    pub owner: Option<User>,
    pub rules: SnapshotRules,
    /// The paths at which a sandbox may create an empty file, in order to enforce a rule.
    pub placeholders: HashSet<String>,
}

/// What the folder held when it last agreed with the project.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    project: String,
    /// The folder is never synced to disk, so it is trusted only during this boot, and while it has this inode.
    boot: String,
    inode: u64,
    /// Every change up to this revision has been fetched.
    revision: i64,
    files: BTreeMap<String, Tracked>,
    /// For a spare copy, the newest change that it has.
    spare_as_of: Option<DatedRevision>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tracked {
    revision: i64,
    content: Content,
    is_executable: bool,
    stamp: Option<Stamp>,
}

impl Tracked {
    fn of(version: &FileVersion, stamp: Option<Stamp>) -> Option<Self> {
        let FileVersion { revision, is_executable, .. } = *version;
        Some(Self { revision, content: version.content?, is_executable, stamp })
    }
}

/// How the folder differs from the index.
#[derive(Default)]
pub struct Changes {
    changed: Vec<(String, Meta)>,
    deleted: Vec<String>,
    /// What no project can hold, each with the reason. A cache has none, since nobody misses it.
    others: Vec<(Vec<u8>, Option<String>)>,
}

impl Changes {
    /// The size of the new and changed files.
    pub fn bytes(&self) -> u64 {
        self.changed.iter().map(|(_, meta)| meta.size).sum()
    }

    /// The paths of the new and changed files that are not empty.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().filter(|(_, meta)| meta.size > 0).map(|(path, _)| &**path)
    }
}

/// Makes the copy in a working folder that is not open lose its unsaved changes, as after a reboot.
pub fn distrust_at(working_folder: &Path) -> io::Result<()> {
    let file = working_folder.join(INDEX);
    read_json::<Index>(&file).map_or(Ok(()), |index| write_json(&file, &Index { boot: String::new(), ..index }))
}

impl Checkout {
    /// Opens the copy in a thread's working folder. Nothing is fetched yet.
    pub fn open(working_folder: &Path, settings: Settings) -> Self {
        let stored = read_json::<Index>(&working_folder.join(INDEX));
        let inode = top(working_folder, None).and_then(|top| top.meta(b".")).map_or(0, |meta| meta.inode);
        let boot = boot_id();
        let stored = stored.filter(|index| index.project == settings.project);
        let is_trusted = stored.as_ref().is_some_and(|it| !boot.is_empty() && it.boot == boot && it.inode == inode);
        let mut index = Index { project: settings.project.clone(), boot, inode, ..stored.unwrap_or_default() };
        index.files.values_mut().filter(|_| !is_trusted).for_each(|tracked| tracked.stamp = None);
        let is_unfamiliar = index.spare_as_of.take().is_some() || !is_trusted;
        Self {
            working_folder: working_folder.into(),
            settings,
            index,
            is_trusted,
            is_unfamiliar,
            reported: HashSet::new(),
        }
    }

    /// Whether the index and the folder are both empty. This takes only a few system calls.
    pub fn is_empty(&self) -> bool {
        self.index.files.is_empty() && self.top().and_then(|top| top.names()).is_ok_and(|names| names.is_empty())
    }

    /// Whether the folder is [empty](Self::is_empty), and so has nothing to save. What is put in it from now on is kept
    /// through a crash.
    pub fn trust_if_empty(&mut self) -> bool {
        let is_empty = self.is_empty();
        self.is_trusted = self.is_trusted || is_empty && self.save_index().is_ok();
        is_empty && self.is_trusted
    }

    /// The revision up to which all changes have been fetched.
    pub fn revision(&self) -> i64 {
        self.index.revision
    }

    /// The paths and sizes of the files, in order.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64)> {
        self.index.files.iter().map(|(path, tracked)| (&**path, tracked.content.size))
    }

    /// The version from which the folder's file came.
    pub fn revision_of(&self, path: &str) -> Option<i64> {
        self.index.files.get(path).map(|tracked| tracked.revision)
    }

    /// How much of `changes` the project has not stored yet, as it has a file that was only moved.
    pub fn unstored_bytes(&self, project: &Project, changes: &Changes) -> io::Result<u64> {
        unstored_bytes(project, &self.top()?, changes.paths().map(str::as_bytes))
    }

    /// Finds what an agent has changed. In a folder that is not trusted, it removes such differences instead.
    pub fn scan(&mut self) -> io::Result<Changes> {
        if self.is_trusted {
            self.replay_fetches()?;
        }
        let changes = self.differences()?;
        if self.is_trusted {
            return Ok(changes);
        }
        self.discard(changes)?;
        self.is_trusted = true;
        self.save_index().map(|()| Changes::default())
    }

    /// Removes `changes` from the folder. The next pull fetches the files that are then missing.
    pub fn discard(&mut self, Changes { changed, deleted, others }: Changes) -> io::Result<()> {
        let top = self.top()?;
        let changed = changed.into_iter().map(|(path, _)| path).chain(deleted).map(String::into_bytes);
        for path in changed.chain(others.into_iter().map(|(path, _)| path)) {
            self.index.files.remove(&*String::from_utf8_lossy(&path));
            self.index.revision = 0;
            match top.parent_of(&path).and_then(|(folder, name)| folder.remove_all(name)) {
                Err(error) if ![io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&error.kind()) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        // Even an empty folder has a name, which may be private.
        let mut folders = Vec::new();
        top.walk(&mut |entry| {
            folders.extend((entry.meta.kind == Kind::Folder).then(|| entry.path.to_vec()));
            Walk::Enter
        })?;
        for path in folders.iter().rev() {
            let _ = top.parent_of(path).and_then(|(folder, name)| folder.remove(name, Kind::Folder));
        }
        Ok(())
    }

    fn differences(&mut self) -> io::Result<Changes> {
        let (top, mut changes, mut seen) = (self.top()?, Changes::default(), HashSet::new());
        let Self { index, settings, .. } = self;
        let unreadable = top.walk(&mut |entry| {
            let mut skip = |why: Option<String>| {
                changes.others.push((entry.path.to_vec(), why));
                Walk::Skip
            };
            let Ok(path) = str::from_utf8(entry.path) else { return skip(Some("its name is not UTF-8".into())) };
            match entry.meta.kind {
                _ if let Some(problem) = paths::problem(path) => return skip(Some(problem)),
                Kind::Symlink => return skip(Some("it is a link; copy the file itself".into())),
                Kind::Special => return skip(None),
                Kind::Folder if index.has_folder(path) => return Walk::Enter,
                Kind::Folder => {
                    let is_cache =
                        entry.dir.folder(entry.name).is_ok_and(|it| settings.rules.is_cache(&it, entry.name));
                    return if is_cache { skip(None) } else { Walk::Enter };
                }
                Kind::File => {}
            }
            let is_placeholder = entry.meta.size == 0 && settings.placeholders.contains(path);
            match index.files.get_mut(path) {
                None if is_placeholder || entry.name.starts_with(b".chital-") => return skip(None),
                None if changes.changed.len() as u64 >= MAX_FILES => {
                    return skip(Some(format!("a project has at most {MAX_FILES} files")));
                }
                None => changes.changed.push((path.into(), entry.meta)),
                Some(tracked) => {
                    seen.insert(path.to_owned());
                    if !tracked.confirm(entry.dir, entry.name, &entry.meta) {
                        changes.changed.push((path.into(), entry.meta));
                    }
                }
            }
            Walk::Skip
        })?;
        let is_hidden = |path: &&String| unreadable.keys().any(|folder| path.as_bytes().starts_with(folder));
        let missing = index.files.keys().filter(|path| !seen.contains(*path));
        changes.deleted = missing.filter(|path| !self.is_trusted || !is_hidden(path)).cloned().collect();
        for folder in unreadable.into_keys().filter_map(|folder| Some(folder.strip_suffix(b"/")?.to_vec())) {
            changes.others.push((folder, Some("it cannot be read".into())));
        }
        Ok(changes)
    }

    fn top(&self) -> io::Result<Dir> {
        top(&self.working_folder, self.settings.owner)
    }

    fn save_index(&self) -> io::Result<()> {
        write_json(&self.working_folder.join(INDEX), &self.index)?;
        // Mostly there is none. One that stays is only replayed once more.
        let _ = fs::remove_file(self.working_folder.join(FETCH_LOG));
        Ok(())
    }
}

impl Index {
    fn has_folder(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        self.files.range(folder.clone()..).next().is_some_and(|(file, _)| file.starts_with(&folder))
    }
}

impl Tracked {
    /// Whether the file is still this version. If only its stamp has changed, the new one is remembered.
    fn confirm(&mut self, folder: &Dir, name: &[u8], meta: &Meta) -> bool {
        if self.stamp == Some(Stamp::of(meta)) {
            return true;
        }
        let stamp = Stamp::if_settled(meta);
        let has_content = || {
            let hashed = folder.file(name).and_then(|(file, _)| chital_workspace::hash(file, meta.size));
            hashed.is_ok_and(|content| content == self.content)
        };
        let is_same = meta.size == self.content.size && is_executable(meta) == self.is_executable && has_content();
        self.stamp = stamp.filter(|_| is_same);
        is_same
    }
}

fn top(working_folder: &Path, owner: Option<User>) -> io::Result<Dir> {
    let folder = Workspace::project_folder(working_folder);
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    Dir::open(folder.parent().unwrap_or(&folder), owner)?.folder(name)
}
