//! Files that come from the host: once, or from a folder that the project follows.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use chital_protocol::{FOLLOWED_FOLDER, FileVersion};
use chital_store::projects::{Author, Project};
use chital_workspace::{Dir, Kind, Meta, SnapshotRules, Walk, Withheld, encoding, ignored_credentials};
use serde::{Deserialize, Serialize};

use crate::{
    DatedRevision, MAX_FILES, PAGE, Saver, Stamp, checkout::Unsaved, is_executable, paths, read_json, unstored_bytes,
    wait, write_json,
};

/// Other writers get their turn after this many files, or about this many bytes.
const BATCH_FILES: usize = 500;
const BATCH_BYTES: u64 = 64_000_000;
/// What operating systems, editors and downloads leave in a folder.
const LITTER: [&str; 4] = [".git", ".DS_Store", "Thumbs.db", "desktop.ini"];
const LITTER_STARTS: [&str; 3] = ["~$", ".~lock.", "._"];
const LITTER_ENDINGS: [&str; 3] = [".crdownload", ".part", ".swp"];

/// What is kept out of a project.
#[derive(Clone)]
pub struct Exclusions {
    pub rules: SnapshotRules,
    /// Chital's own files, and those that have been withheld as credentials before.
    pub withheld: Vec<PathBuf>,
}

/// The files below one folder of the host, by their paths in the project.
pub struct Listing {
    top: Dir,
    folder: PathBuf,
    /// Each has its path below `top`.
    files: BTreeMap<String, (Vec<u8>, Meta)>,
    skipped: Vec<Unsaved>,
    is_complete: bool,
}

#[derive(Debug, Default)]
pub struct Added {
    pub versions: Vec<FileVersion>,
    /// How many files the project had already.
    pub unchanged: usize,
    pub skipped: Vec<Unsaved>,
}

impl Listing {
    /// Lists a file or a folder, which keeps its name and goes into the project's folder `to`.
    pub fn of_path(path: &Path, to: &str, exclusions: &Exclusions) -> io::Result<Self> {
        let real = path.canonicalize()?;
        let name = text_of(path.file_name().or(real.file_name()).unwrap_or_default().as_encoded_bytes());
        if real.is_dir() {
            let mut listing = Self::of_folder(&real, &paths::join(to, &name), exclusions)?;
            listing.withhold_credentials(exclusions);
            return Ok(listing);
        }
        let folder = real.parent().unwrap_or(&real).to_owned();
        let (top, own) = (Dir::open(&folder, None)?, real.file_name().unwrap_or_default().as_encoded_bytes());
        let files = [(paths::join(to, &name), (own.into(), top.file(own)?.1))].into();
        Ok(Self { top, folder, files, skipped: Vec::new(), is_complete: true })
    }

    fn of_folder(folder: &Path, to: &str, exclusions: &Exclusions) -> io::Result<Self> {
        let (top, withheld) = (Dir::open(folder, None)?, Withheld::new(&exclusions.withheld));
        if withheld.contains(&top.meta(b".")?) {
            return Err(io::Error::other("it holds Chital's own state"));
        }
        let (mut files, mut skipped) = (BTreeMap::new(), Vec::new());
        let unreadable = top.walk(&mut |entry| {
            let names: Vec<String> = entry.path.split(|byte| *byte == b'/').map(text_of).collect();
            let path = paths::join(to, &names.join("/"));
            let mut skip = |reason: &str| skipped.push(Unsaved { path: path.clone(), reason: reason.into() });
            let is_cache = || entry.dir.folder(entry.name).is_ok_and(|it| exclusions.rules.is_cache(&it, entry.name));
            match entry.meta.kind {
                _ if names.last().is_some_and(|name| is_litter(name)) => {}
                _ if withheld.contains(&entry.meta) => skip("it is one of Chital's own files, or holds credentials"),
                Kind::Folder if !is_cache() => return Walk::Enter,
                Kind::Folder | Kind::Special => {}
                Kind::Symlink => skip("it is a link"),
                Kind::File if files.contains_key(&path) => skip("another file has the same name in another encoding"),
                Kind::File => _ = files.insert(path, (entry.path.to_vec(), entry.meta)),
            }
            if files.len() as u64 > MAX_FILES { Walk::Stop } else { Walk::Skip }
        })?;
        if files.len() as u64 > MAX_FILES {
            return Err(io::Error::other(format!("it holds more than {MAX_FILES} files, which is a project's limit")));
        }
        let is_complete = unreadable.is_empty();
        for (below, error) in unreadable {
            skipped.push(Unsaved { path: paths::join(to, &text_of(&below)), reason: error.to_string() });
        }
        Ok(Self { top, folder: folder.into(), files, skipped, is_complete })
    }

    fn withhold_credentials(&mut self, exclusions: &Exclusions) {
        let credentials = Withheld::new(&ignored_credentials(&self.folder, &exclusions.rules));
        for (path, _) in self.files.extract_if(.., |_, (_, meta)| credentials.contains(meta)) {
            self.skipped
                .push(Unsaved { path, reason: "git ignores it, and its name says that it holds credentials".into() });
        }
    }

    /// A path in the project that two of the listings have.
    pub fn shared_path(listings: &[Self]) -> Option<&String> {
        let mut seen = HashSet::new();
        listings.iter().flat_map(|listing| listing.files.keys()).find(|path| !seen.insert(*path))
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|(_, meta)| meta.size).sum()
    }

    /// How much of that the project has not stored yet.
    pub fn unstored_bytes(&self, project: &Project) -> io::Result<u64> {
        unstored_bytes(project, &self.top, self.files.values().map(|(below, _)| &**below))
    }

    /// Saves the files in batches, each of which is atomic. `progress` is told how many are done.
    pub fn add_to(self, project: &Project, progress: &dyn Fn(usize)) -> io::Result<Added> {
        self.save(project, &Author::User, progress)
    }

    fn save(self, project: &Project, author: &Author, progress: &dyn Fn(usize)) -> io::Result<Added> {
        let (total, mut added) = (self.files.len(), Added { skipped: self.skipped, ..Added::default() });
        let mut files = self.files.into_iter();
        while files.len() > 0 {
            let (mut saver, mut bytes) = (Saver::lock(project, author.clone())?, 0);
            while let Some((path, (below, _))) =
                (saver.pending_count() < BATCH_FILES && bytes < BATCH_BYTES).then(|| files.next()).flatten()
            {
                match save_file(&self.top, &below, &path, author, &mut saver)? {
                    Ok(Some(size)) => bytes += size,
                    Ok(None) => added.unchanged += 1,
                    Err(reason) => added.skipped.push(Unsaved { path, reason }),
                }
            }
            let (offered, versions) = (saver.pending_count(), saver.commit()?);
            added.unchanged += offered - versions.len();
            added.versions.extend(versions);
            progress(total - files.len());
        }
        Ok(added)
    }
}

/// Returns the file's size, or None if the followed folder has delivered this content before. Whatever has been done to
/// it in the project since then stands. The inner error says why the file cannot be saved.
fn save_file(
    top: &Dir,
    below: &[u8],
    path: &str,
    author: &Author,
    saver: &mut Saver,
) -> io::Result<Result<Option<u64>, String>> {
    let (file, meta) = match top.file_at(below) {
        Ok(opened) => opened,
        Err(error) => return Ok(Err(error.to_string())),
    };
    if let Some(reason) = saver.refusal(path, meta.size)? {
        return Ok(Err(reason));
    }
    let content = match saver.store(file, meta.size)? {
        Ok(content) => content,
        Err(error) => return Ok(Err(error.to_string())),
    };
    if matches!(author, Author::FollowedFolder) {
        let versions = wait(saver.project().versions(path, PAGE))?;
        if versions.iter().find(|it| it.author == FOLLOWED_FOLDER).is_some_and(|it| it.content == Some(content)) {
            return Ok(Ok(None));
        }
    }
    saver.set(path, Some(content), is_executable(&meta)).map(|()| Ok(Some(meta.size)))
}

/// A project's followed folder, and what differs in it since this machine last looked.
pub struct Followed {
    /// The files that are new or have changed.
    pub listing: Listing,
    /// The folder's paths, if some that the project has from it may have gone.
    present: Option<HashSet<String>>,
    seen: Seen,
    seen_file: PathBuf,
}

/// The stamps of the files that have been dealt with. It is only a cache.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    folder: PathBuf,
    /// The project's newest change at that time.
    as_of: Option<DatedRevision>,
    stamps: BTreeMap<String, Option<Stamp>>,
}

impl Followed {
    /// Returns None if nothing has changed. A file that has changed within `quiet` is left for a later look, since it
    /// may still be being written.
    pub fn look(
        project: &Project,
        folder: &Path,
        seen_file: &Path,
        quiet: Duration,
        exclusions: &Exclusions,
    ) -> io::Result<Option<Self>> {
        let mut listing = Listing::of_folder(folder, "", exclusions)?;
        let seen = read_json::<Seen>(seen_file)
            .filter(|seen| seen.folder == folder && seen.as_of.is_none_or(|it| it.is_in(project)));
        let has_lost_files =
            seen.as_ref().is_none_or(|seen| seen.stamps.keys().any(|path| !listing.files.contains_key(path)));
        // A folder that is empty may be a disk that is not mounted.
        let is_believable = listing.is_complete && !listing.files.is_empty();
        let present = (has_lost_files && is_believable).then(|| listing.files.keys().cloned().collect::<HashSet<_>>());
        let mut seen = seen.unwrap_or_else(|| Seen { folder: folder.into(), ..Seen::default() });
        seen.stamps.retain(|path, _| present.as_ref().is_none_or(|present| present.contains(path)));
        let settled_by = SystemTime::now() - quiet;
        listing.files.retain(|path, (_, meta)| {
            let is_due = seen.stamps.get(path) != Some(&Some(Stamp::of(meta)));
            let is_due = is_due && (quiet.is_zero() || meta.is_settled(settled_by));
            seen.stamps.extend(is_due.then(|| (path.clone(), Stamp::if_settled(meta))));
            is_due
        });
        if listing.files.is_empty() && present.is_none() {
            return Ok(None);
        }
        listing.withhold_credentials(exclusions);
        Ok(Some(Self { listing, present, seen, seen_file: seen_file.into() }))
    }

    /// Saves the changes. A file that has left the folder goes to the trash, unless it was changed in the project.
    pub fn apply(mut self, project: &Project) -> io::Result<Added> {
        let mut deleted = Vec::new();
        if let Some(present) = &self.present {
            let (mut saver, mut after) = (Saver::lock(project, Author::FollowedFolder)?, String::new());
            while let files = wait(project.files("", &after, PAGE))?
                && let Some(last) = files.last()
            {
                after.clone_from(&last.path);
                let gone = files.iter().filter(|file| file.author == FOLLOWED_FOLDER && !present.contains(&file.path));
                gone.into_iter().try_for_each(|file| saver.set(&file.path, None, false))?;
            }
            deleted = saver.commit()?;
        }
        // What is left out on purpose is no news. A file that could not be saved is, and is tried again.
        self.listing.skipped.clear();
        let mut added = self.listing.save(project, &Author::FollowedFolder, &|_| {})?;
        added.versions.extend(deleted);
        self.seen.stamps.extend(added.skipped.iter().map(|file| (file.path.clone(), None)));
        self.seen.as_of = DatedRevision::of(project, wait(project.refreshed())?.revision)?;
        self.seen_file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        write_json(&self.seen_file, &self.seen).map(|()| added)
    }
}

fn is_litter(name: &str) -> bool {
    LITTER.contains(&name)
        || LITTER_STARTS.iter().any(|start| name.starts_with(start))
        || LITTER_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// A file's name as text. Names from an archive that was made on Windows are often in GBK.
fn text_of(name: &[u8]) -> String {
    match str::from_utf8(name) {
        Ok(text) => text.into(),
        Err(_) => encoding::decode(name).map_or_else(|_| String::from_utf8_lossy(name).into(), |(text, _)| text),
    }
}
