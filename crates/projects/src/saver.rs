//! Saving files in a project, under its lock and within its limits.

use std::{
    collections::BTreeMap,
    io::{self, Read},
};

use chital_protocol::{Blob, Content, FileVersion, text};
use chital_store::projects::{Author, FileChange, Project, ProjectWriter};

use crate::{MAX_FILE_BYTES, MAX_FILES, paths, wait};

/// Content goes to the store in batches of about this size.
const BATCH_BYTES: usize = 8_000_000;

/// Collects changes, and commits them together. It holds the project's lock until it is dropped.
pub struct Saver {
    writer: ProjectWriter,
    author: Author,
    blobs: Vec<Blob>,
    blob_bytes: usize,
    changes: BTreeMap<String, FileChange>,
    /// Versions that one of the changes replaces at once.
    earlier_versions: Vec<FileChange>,
    /// How many files the project would have with the changes.
    file_count: u64,
}

impl Saver {
    pub fn lock(project: &Project, author: Author) -> io::Result<Self> {
        let writer = wait(project.lock())?;
        let file_count = writer.project.file_count;
        Ok(Self {
            writer,
            author,
            blobs: Vec::new(),
            blob_bytes: 0,
            changes: BTreeMap::new(),
            earlier_versions: Vec::new(),
            file_count,
        })
    }

    pub fn project(&self) -> &Project {
        &self.writer.project
    }

    /// The file's committed version.
    pub fn file(&self, path: &str) -> io::Result<Option<FileVersion>> {
        wait(self.project().file(path))
    }

    pub fn has_version(&self, revision: i64) -> io::Result<bool> {
        Ok(wait(self.project().version(revision))?.is_some())
    }

    pub fn read(&mut self, content: Content) -> io::Result<Vec<u8>> {
        self.store_blobs()?;
        wait(self.project().blobs().read(content))
    }

    /// Stores what `reader` holds. The outer error is the store's, and the inner one the reader's.
    pub fn store(&mut self, reader: impl Read, size: u64) -> io::Result<io::Result<Content>> {
        chital_workspace::split(reader.take(size), size, &mut |blob| {
            self.blob_bytes += blob.bytes.len();
            self.blobs.push(blob);
            if self.blob_bytes >= BATCH_BYTES { self.store_blobs() } else { Ok(()) }
        })
    }

    /// The path of the file or folder that keeps a file from being saved at `path`, if there is one.
    pub fn obstacle(&self, path: &str) -> io::Result<Option<String>> {
        for parent in paths::parents(path) {
            if self.exists(parent)? {
                return Ok(Some(parent.into()));
            }
        }
        let folder = format!("{path}/");
        let pending = self.changes.range(folder.clone()..).take_while(|(other, _)| other.starts_with(&folder));
        let (added, deleted): (Vec<_>, Vec<_>) = pending.partition(|(_, change)| change.content.is_some());
        let stored = wait(self.project().files(path, "", deleted.len() as u32 + 1))?;
        let is_kept = |file: &FileVersion| !self.changes.contains_key(&file.path);
        Ok((!added.is_empty() || stored.iter().any(is_kept)).then(|| path.into()))
    }

    /// Whether there would be a file at `path` after the changes.
    pub fn exists(&self, path: &str) -> io::Result<bool> {
        match self.changes.get(path) {
            Some(change) => Ok(change.content.is_some()),
            None => Ok(self.file(path)?.is_some()),
        }
    }

    /// Says why a file of this size cannot be saved at `path`, if it cannot.
    pub fn refusal(&self, path: &str, size: u64) -> io::Result<Option<String>> {
        Ok(match paths::problem(path) {
            Some(problem) => Some(problem),
            None if size > MAX_FILE_BYTES => Some(format!("a file has at most {}", text::size(MAX_FILE_BYTES))),
            None if self.exists(path)? => None,
            None if self.file_count >= MAX_FILES => Some(format!("a project has at most {MAX_FILES} files")),
            None => self.obstacle(path)?.map(|other| match other == path {
                true => "the project has a folder of that name".into(),
                false => format!("`{other}` is a file in the project, not a folder"),
            }),
        })
    }

    /// Adds a change. The caller has asked for a [`refusal`](Self::refusal), unless it is a deletion.
    pub fn set(&mut self, path: &str, content: Option<Content>, is_executable: bool) -> io::Result<()> {
        self.file_count = self.file_count + u64::from(content.is_some()) - u64::from(self.exists(path)?);
        self.changes.insert(path.into(), FileChange { path: path.into(), content, is_executable });
        Ok(())
    }

    /// Keeps `content` in the history of a file that exists, just before the change that is [`set`](Self::set) for it.
    pub fn add_earlier_version(&mut self, path: &str, content: Content, is_executable: bool) {
        self.earlier_versions.push(FileChange { path: path.into(), content: Some(content), is_executable });
    }

    pub fn pending_count(&self) -> usize {
        self.changes.len()
    }

    /// Makes the changes, and returns the versions of those that changed something. Deletions come first, so that
    /// whoever replays them has made room for the files.
    pub fn commit(&mut self) -> io::Result<Vec<FileVersion>> {
        self.store_blobs()?;
        let mut changes = std::mem::take(&mut self.earlier_versions);
        changes.extend(std::mem::take(&mut self.changes).into_values());
        changes.sort_by_key(|change| change.content.is_some());
        if changes.is_empty() { Ok(Vec::new()) } else { wait(self.writer.commit(changes, &self.author)) }
    }

    fn store_blobs(&mut self) -> io::Result<()> {
        self.blob_bytes = 0;
        wait(self.writer.store(std::mem::take(&mut self.blobs)))
    }
}
