//! A cluster's copy of the folders in a home that are no caches: each user's skills, and their shared mount.
//!
//! A folder is a thread that nobody owns, whose journal has only changes of files. A process keeps a copy, and
//! notes how that stood when they last agreed. Of two changes to one file, the later to be stored wins, unless it is a
//! deletion.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use chital_agent::{Concurrency, Hooks, Run, ToolOutput, blocking};
use chital_config::{Home, home::make_private};
use chital_protocol::{
    AgentId, Change, Content, Delta, Entry, Event, FilePath, Hash, Owner, Seq, ThreadId, ToolCall, text,
};
use chital_store::tables::{self, Row, Stored, Table};
use chital_store::{
    Batch,
    Error::{InUse, NoSuchThread},
    Store, Thread,
};
use chital_workspace::{Dir, Inventory, Kind, Meta, Workspace};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Result, Runner};

/// Where in a home such folders lie.
pub const PARENTS: [&str; 2] = ["users", "shared"];
const BLOBS_AT_ONCE: usize = 128;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default, Serialize, Deserialize)]
struct Agreed {
    seq: Seq,
    files: BTreeMap<FilePath, (Stamp, Content, u32)>,
    /// Their changes that could not be written here, since an agent has locked a folder.
    owed: Vec<Change>,
}

/// Size, inode, and the time of its last change.
type Stamp = (u64, u64, i64);

fn stamp(meta: &Meta) -> Stamp {
    (meta.size, meta.inode, meta.changed)
}

/// The owner of those threads. Each has its folder's path as its title.
pub fn keeper() -> Owner {
    "home@chital.invalid".parse().unwrap_or_default()
}

/// In a cluster, stores what has changed here of the user's skills, and fetches what has changed elsewhere.
pub async fn sync_skills(runner: &Runner, owner: &Owner) -> Result<()> {
    delete_copies_of_removed_users(runner).await?;
    sync(&runner.store, &runner.home, &runner.home.user(owner)).await
}

pub async fn sync_all(runner: &Runner, owner: &Owner) -> Result<()> {
    sync_skills(runner, owner).await?;
    sync(&runner.store, &runner.home, &runner.home.shared(owner)).await
}

/// A user who has been removed, by the key of their folders.
#[derive(Serialize, Deserialize)]
pub struct RemovedUser {
    /// Tells one removal of this user from the next.
    pub removal: String,
}

impl Stored for RemovedUser {
    const TABLE: Table = tables::REMOVED_USERS;
}

/// Each machine of a cluster has copies of users' folders, and deletes them once for each removal. Else they would
/// be stored again for the next account with that address.
pub async fn delete_copies_of_removed_users(runner: &Runner) -> Result<()> {
    if !runner.store.is_shared() {
        return Ok(());
    }
    let marks = runner.home.files().join("removals");
    for Row { id: user, value: RemovedUser { removal }, .. } in runner.store.table().all().await? {
        let (home, folder, mark) = (runner.home.clone(), marks.clone(), marks.join(removal));
        if mark.exists() {
            continue;
        }
        let delete = move || {
            let lock = make_private(&folder).and_then(|()| fs::File::open(&folder))?;
            lock.lock()?;
            if mark.exists() { Ok(()) } else { delete_folders(&home, &user).and_then(|()| fs::write(mark, "")) }
        };
        blocking(delete).await.map_err(Error::writing(&marks))?;
    }
    Ok(())
}

/// Deletes the skills, the shared mount and the caches of the user whose folders have this name.
pub fn delete_folders(home: &Home, name: &str) -> io::Result<()> {
    let mut parents = PARENTS.iter().map(|parent| home.files().join(parent)).chain([home.cache().join("users")]);
    parents.try_for_each(|parent| Workspace::delete(&parent.join(name)))
}

/// Stores a file's content with a thread of a cluster. It blocks.
pub fn store_unreferenced(thread: &Thread, file: fs::File, size: u64) -> io::Result<Content> {
    let (executor, mut blobs) = (tokio::runtime::Handle::current(), Vec::new());
    let store = |blobs| executor.block_on(thread.store_unreferenced(blobs)).map_err(io::Error::other);
    let content = chital_workspace::split(file, size, &mut |blob| {
        blobs.push(blob);
        if blobs.len() == BLOBS_AT_ONCE { store(std::mem::take(&mut blobs)) } else { Ok(()) }
    })??;
    store(blobs).map(|()| content)
}

/// Stores what each call has changed in the user's skills or shared mount, so that it outlasts this worker.
pub(crate) struct SyncAfterCalls {
    pub store: Store,
    pub home: Home,
    pub has_shared_mount: bool,
}

impl Hooks for SyncAfterCalls {
    async fn after_call(&self, run: &Run<'_>, call: &ToolCall, concurrency: Concurrency, _: &mut ToolOutput) {
        let tool = call.name.as_str();
        let (store, home, owner) = (self.store.clone(), self.home.clone(), run.session.thread().owner());
        let folder = match tool {
            "skill_manage" => home.user(owner),
            _ if self.has_shared_mount && concurrency == Concurrency::Exclusive => home.shared(owner),
            _ => return,
        };
        // It takes locks, which an agent's own future must not hold.
        let synced = AbortOnDropHandle::new(tokio::spawn(async move { sync(&store, &home, &folder).await })).await;
        // Halting would lose the call's result as well, and the end of the run tries again.
        if let Ok(Err(error)) = synced {
            run.session.tell(Delta::Warning(format!("what {tool} changed is not stored yet: {error}")));
        }
    }
}

pub async fn sync(store: &Store, home: &Home, folder: &Path) -> Result<()> {
    if !store.is_shared() {
        return Ok(());
    }
    let name = folder.strip_prefix(home.files()).unwrap_or(folder).to_string_lossy();
    let id: ThreadId =
        text::head(&Hash::of(name.as_bytes()).to_string(), 32).parse().map_err(|_| Error::System(name.to_string()))?;
    let thread = match store.find(&keeper(), &id).await {
        Err(NoSuchThread(_)) if !folder.exists() => return Ok(()),
        Err(NoSuchThread(_)) => store.find_or_create(&keeper(), &id).await?,
        found => found?,
    };
    let mirror =
        Mirror { folder: folder.into(), note: home.cache().join("mirrors").join(thread.unique_name()), thread };
    let (agreed, found) = mirror.look().await?;
    let is_unchanged = agreed.owed.is_empty() && agreed.files.iter().map(|(path, it)| (path, &it.0)).eq(&found);
    if is_unchanged && mirror.thread.records_after(agreed.seq, 1).await?.is_empty() {
        return Ok(());
    }

    let began = Instant::now();
    let mut journal = loop {
        match mirror.thread.lock().await {
            Err(InUse(_)) if began.elapsed() < PATIENCE => {}
            journal => break journal?,
        }
    };
    mirror.thread.describe(Some(&name), &Default::default()).await?;
    let (mut agreed, found) = mirror.look().await?;
    let records = mirror.thread.records_after(agreed.seq, u32::MAX).await?;
    let mut theirs = std::mem::take(&mut agreed.owed);
    theirs.extend(records.iter().flat_map(|record| record.event.changes()).cloned());
    let exchange = move || mirror.exchange(&mut agreed, found, theirs).map(|ours| (mirror, agreed, ours));
    let (mirror, agreed, changes) = blocking(exchange).await.map_err(Error::writing(folder))?;
    if !changes.is_empty() {
        journal.append(Batch::of(AgentId::LEAD, [Event::FilesChanged { changes, unsure: false }]))?.synced().await?;
    }
    mirror.remember(&Agreed { seq: journal.last_seq(), ..agreed }).map_err(Error::writing(&mirror.note))
}

#[derive(Clone)]
struct Mirror {
    thread: Thread,
    folder: PathBuf,
    note: PathBuf,
}

impl Mirror {
    async fn look(&self) -> Result<(Agreed, BTreeMap<FilePath, Stamp>)> {
        let Self { folder, note, .. } = self.clone();
        let look = move || {
            if !folder.exists() {
                return Ok(Default::default());
            }
            let agreed: Agreed =
                fs::read(note).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
            let is_draft = |path: &[u8]| path.split(|byte| *byte == b'/').any(|name| name.starts_with(b".chital-"));
            let now = Inventory::take(&Dir::open(&folder, None)?, usize::MAX, &|path| !is_draft(path))?;
            let files = now.found.iter().filter(|(_, meta)| meta.kind == Kind::File);
            let mut found: BTreeMap<_, _> =
                files.map(|(path, meta)| (FilePath::from_bytes(path), stamp(meta))).collect();
            let hidden = agreed.files.iter().filter(|(path, _)| now.hides(&path.to_bytes()));
            hidden.for_each(|(path, it)| _ = found.entry(path.clone()).or_insert(it.0));
            Ok((agreed, found))
        };
        blocking(look).await.map_err(Error::writing(&self.folder))
    }

    fn remember(&self, agreed: &Agreed) -> io::Result<()> {
        let draft = self.draft();
        fs::write(&draft, serde_json::to_vec(agreed)?).and_then(|()| fs::rename(draft, &self.note))
    }

    /// Of the next note. It is there from the beginning of an exchange until its end.
    fn draft(&self) -> PathBuf {
        self.note.with_added_extension("new")
    }

    /// Writes their changes into the folder, and returns ours, whose content it has stored.
    fn exchange(
        &self,
        agreed: &mut Agreed,
        found: BTreeMap<FilePath, Stamp>,
        changes: Vec<Change>,
    ) -> io::Result<Vec<Change>> {
        // If the folder was lost and this is cut off, the old note would make deletions of all that is still to come.
        if agreed.seq == 0 && self.note.exists() {
            fs::remove_file(&self.note)?;
        }
        let was_cut_off = self.draft().exists();
        make_private(self.note.parent().unwrap_or(&self.note)).and_then(|()| fs::write(self.draft(), ""))?;
        make_private(&self.folder)?;
        // Root may have given the folder to the sandbox's user.
        let about = fs::metadata(&self.folder)?;
        let heir = rustix::process::geteuid().is_root().then(|| (about.uid(), about.gid()));
        let (top, mut ours) = (Dir::open(&self.folder, heir)?, Vec::new());
        let mut theirs: BTreeMap<FilePath, Vec<Option<Entry>>> = BTreeMap::new();
        changes.into_iter().for_each(|it| theirs.entry(it.path).or_default().push(it.entry));
        let gone = agreed.files.extract_if(.., |path, _| !found.contains_key(path));
        ours.extend(gone.filter(|(path, _)| !theirs.contains_key(path)).map(|(path, _)| Change { path, entry: None }));
        for (path, now) in found {
            let before = agreed.files.get(&path).copied();
            // Without a note of what was agreed, the copy may be of any age.
            if before.is_some_and(|(then, ..)| then == now) || agreed.seq == 0 && theirs.contains_key(&path) {
                continue;
            }
            let Ok((file, meta)) = top.file_at(&path.to_bytes()) else {
                continue;
            };
            let content = store_unreferenced(&self.thread, file, meta.size)?;
            agreed.files.insert(path.clone(), (stamp(&meta), content, meta.mode));
            let entry = Some(Entry::File { content, mode: meta.mode });
            // An exchange that was cut off may have fetched or stored it.
            let is_stored = theirs.get(&path).is_some_and(|versions| {
                if was_cut_off { versions.contains(&entry) } else { versions.last() == Some(&entry) }
            });
            if !is_stored && before.is_none_or(|(_, old, mode)| (old, mode) != (content, meta.mode)) {
                theirs.remove(&path);
                ours.push(Change { path, entry });
            }
        }

        let mut theirs: Vec<Change> =
            theirs.into_iter().map(|(path, mut versions)| Change { path, entry: versions.pop().flatten() }).collect();
        // A deletion may make room for a file.
        theirs.sort_by_key(|change| change.entry.is_some());
        for change in theirs {
            match self.write(&top, &change) {
                Ok(Some(file)) => _ = agreed.files.insert(change.path, file),
                Ok(None) => _ = agreed.files.remove(&change.path),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => agreed.owed.push(change),
                Err(error) => return Err(error),
            }
        }
        Ok(ours)
    }

    /// Returns the file that is there now.
    fn write(&self, top: &Dir, Change { path, entry }: &Change) -> io::Result<Option<(Stamp, Content, u32)>> {
        let (&Some(Entry::File { content, mode }), bytes) = (entry, path.to_bytes()) else {
            let remove =
                |path: &FilePath, kind| top.parent_of(&path.to_bytes()).and_then(|(dir, name)| dir.remove(name, kind));
            let mut above: Vec<FilePath> = path.ancestors().filter(|other| other != path).collect();
            above.sort_by_key(|folder| std::cmp::Reverse(folder.to_bytes().len()));
            match remove(path, Kind::File) {
                Ok(()) => _ = above.iter().try_for_each(|it| remove(it, Kind::Folder)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                Err(_) => {}
            }
            return Ok(None);
        };
        let mut names = bytes.split(|byte| *byte == b'/');
        let name = names.next_back().unwrap_or_default();
        // What is a file here may be a folder there. The folder takes its place.
        let folder = |dir: Dir, name| {
            if dir.meta(name).is_ok_and(|meta| meta.kind != Kind::Folder) {
                dir.remove(name, Kind::File)?;
            }
            dir.ensure_folder(name)
        };
        let dir = names.try_fold(top.folder(b".")?, folder)?;
        // So a folder here stays, unless it is empty.
        if dir.meta(name).is_ok_and(|meta| meta.kind == Kind::Folder) && dir.remove(name, Kind::Folder).is_err() {
            return Ok(None);
        }
        dir.put_file(name, mode, &dir, |file| chital_agent::source(self.thread.clone())(content, file))?;
        Ok(Some((stamp(&dir.meta(name)?), content, mode)))
    }
}
