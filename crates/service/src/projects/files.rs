//! What a person does with a project's files: listing, saving, moving, deleting and restoring them.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
};

use chital_agent::blocking;
use chital_config::home::make_private;
use chital_projects::{Saver, paths};
use chital_protocol::{Content, ErrorCode, FileVersion, ProjectRole, text};
use chital_runner::{Error, Result, Runner, projects::unwrapped};
use chital_store::{
    Thread,
    projects::{Author, Project},
};
use chital_workspace::Dir;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::Service;

const PAGE: u32 = 2000;
const MAX_VERSIONS: u32 = 1000;

/// A part of what a folder holds.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Listing {
    /// The paths of the folders in it.
    pub folders: Vec<String>,
    pub files: Vec<FileVersion>,
    /// If there is more, the value of `after` that gives it.
    pub next: Option<String>,
}

/// Lists what lies directly in `folder`, in the order of paths. A subfolder costs one query, whatever it holds.
pub async fn list_folder(project: &Project, folder: &str, after: &str, limit: usize) -> Result<Listing> {
    let (mut listing, mut after) = (Listing::default(), after.to_owned());
    let name_begins = if folder.is_empty() { 0 } else { folder.len() + 1 };
    loop {
        let page = project.files(folder, &after, 200).await?;
        if page.is_empty() {
            return Ok(listing);
        }
        for file in page {
            if file.path <= after {
                continue;
            }
            if listing.folders.len() + listing.files.len() == limit {
                return Ok(Listing { next: Some(after), ..listing });
            }
            match file.path.match_indices('/').find(|(at, _)| *at >= name_begins) {
                Some((at, _)) => {
                    let subfolder = file.path.split_at(at).0;
                    after = format!("{subfolder}/{}", char::MAX);
                    listing.folders.push(subfolder.into());
                }
                None => {
                    after.clone_from(&file.path);
                    listing.files.push(file);
                }
            }
        }
    }
}

/// Lists the files at any depth below `folder` whose paths have all the words of `query`, in any case.
pub async fn find(project: &Project, folder: &str, query: &str, after: &str, limit: usize) -> Result<Listing> {
    let (mut after, mut files) = (after.to_owned(), Vec::<FileVersion>::new());
    while files.len() <= limit
        && let page = project.files(folder, &after, PAGE).await?
        && let Some(last) = page.last()
    {
        after.clone_from(&last.path);
        files.extend(page.into_iter().filter(|file| has_words(&file.path, query)));
    }
    let has_more = files.len() > limit;
    files.truncate(limit);
    Ok(Listing { folders: Vec::new(), next: files.last().filter(|_| has_more).map(|it| it.path.clone()), files })
}

/// Whether the path has all the words of `query`, in any case.
pub fn has_words(path: &str, query: &str) -> bool {
    let path = path.to_lowercase();
    query.to_lowercase().split_whitespace().all(|word| path.contains(word))
}

/// The file at `path`, or all the files below it. Fails if there is none.
async fn file_or_folder(project: &Project, path: &str) -> Result<Vec<FileVersion>> {
    let files = match project.file(path).await? {
        Some(file) => vec![file],
        None => find(project, path, "", "", usize::MAX).await?.files,
    };
    if files.is_empty() { Err(no_such_file(path)) } else { Ok(files) }
}

/// The file's version with this revision, or its current one.
pub async fn version(project: &Project, path: &str, revision: Option<i64>) -> Result<FileVersion> {
    let path = paths::checked(path).map_err(Error::Usage)?;
    let found = match revision {
        Some(revision) => project.version(revision).await?.filter(|it| it.path == path && it.content.is_some()),
        None => project.file(&path).await?,
    };
    found.ok_or_else(|| {
        no_such_file(&revision.map_or(path.clone(), |revision| format!("{path} at revision {revision}")))
    })
}

/// The content of that version.
pub async fn content(project: &Project, path: &str, revision: Option<i64>) -> Result<Content> {
    version(project, path, revision).await?.content.ok_or_else(|| no_such_file(path))
}

/// A path's changes, newest first. Fails if it has none.
pub async fn versions(project: &Project, path: &str) -> Result<Vec<FileVersion>> {
    let versions = project.versions(&paths::checked(path).map_err(Error::Usage)?, MAX_VERSIONS).await?;
    if versions.iter().any(|version| version.content.is_some()) { Ok(versions) } else { Err(no_such_file(path)) }
}

/// Writes a file, a folder or with an empty path all files into `out`, under their own names. Returns their paths
/// there. Nothing is written if one of them exists with other content.
pub async fn export(project: &Project, path: &str, revision: Option<i64>, out: &Path) -> Result<Vec<String>> {
    let path = paths::checked_folder(path).map_err(Error::Usage)?;
    let files = match revision {
        Some(_) => vec![version(project, &path, revision).await?],
        None => file_or_folder(project, &path).await?,
    };
    let name_begins = path.rfind('/').map_or(0, |at| at + 1);
    let (mut source, folder) = (chital_agent::source(project.blobs().clone()), out.to_owned());
    let write = move || {
        std::fs::create_dir_all(&folder)?;
        let top = Dir::open(&folder, None)?;
        let files: Vec<_> =
            files.iter().filter_map(|it| Some((it.path.split_at(name_begins).1, it.content?, it))).collect();
        for (path, content, _) in &files {
            let is_in_the_way = match top.file_at(path.as_bytes()) {
                Ok((file, meta)) => chital_workspace::hash(file, meta.size)? != *content,
                Err(error) => error.kind() != io::ErrorKind::NotFound,
            };
            if is_in_the_way {
                return Err(usage(format!(
                    "{} exists and differs; choose another folder",
                    folder.join(path).display()
                )));
            }
        }
        for (path, content, version) in &files {
            let mut names = path.split('/');
            let name = names.next_back().unwrap_or_default().as_bytes();
            let (folder, mode) =
                (top.folder(b".")?.ensure_folders(names)?, chital_projects::file_mode(version.is_executable));
            folder.put_file(name, mode, &folder, |file| source(*content, file))?;
        }
        Ok(files.into_iter().map(|(path, ..)| path.to_owned()).collect())
    };
    blocking(write).await.map_err(|error: io::Error| error.downcast().unwrap_or_else(Error::writing(out)))
}

/// A file to collect an upload in. It is deleted when it is dropped.
pub fn temporary(runner: &Runner) -> Result<NamedTempFile> {
    let folder = runner.home.cache();
    make_private(&folder).and_then(|()| NamedTempFile::new_in(&folder)).map_err(Error::writing(folder))
}

/// Writes a thread's stored content into a temporary file.
pub async fn unpack(runner: &Runner, thread: &Thread, content: Content) -> Result<File> {
    let (mut file, mut source) = (temporary(runner)?.into_file(), chital_agent::source(thread.clone()));
    blocking(move || source(content, &mut file).map(|()| file)).await.map_err(unwrapped)
}

fn no_such_file(path: &str) -> Error {
    Error::Refused(ErrorCode::NotFound, format!("the project has no file {}", text::one_line(path, 200)))
}

impl Service {
    /// Saves all the files or none. One that exists gets a new version.
    pub async fn save_project_files(&self, project: &Project, files: Vec<(String, File)>) -> Result<Vec<FileVersion>> {
        project.require(ProjectRole::Write)?;
        let size = |file: &File| file.metadata().map_or(0, |meta| meta.len());
        self.runner().check_project_room(project, files.iter().map(|(_, file)| size(file)).sum()).await?;
        change(project, move |saver| {
            for (path, mut file) in files {
                let (path, size) = (paths::checked(&path).map_err(usage)?, size(&file));
                admit(saver, &path, size)?;
                file.rewind()?;
                let content = saver.store(file, size)??;
                let is_executable = saver.file(&path)?.is_some_and(|old| old.is_executable);
                saver.set(&path, Some(content), is_executable)?;
            }
            Ok(())
        })
        .await
    }

    /// Moves files, and all the files in folders, to the trash.
    pub async fn delete_project_files(&self, project: &Project, paths: &[String]) -> Result<Vec<FileVersion>> {
        let mut files = Vec::new();
        for path in paths {
            files.extend(file_or_folder(project, &paths::checked(path).map_err(Error::Usage)?).await?);
        }
        change(project, move |saver| files.iter().try_for_each(|file| saver.set(&file.path, None, false))).await
    }

    /// Gives a file or a folder another path. Its history stays with the old path, in the trash.
    pub async fn move_project_files(&self, project: &Project, from: &str, to: &str) -> Result<Vec<FileVersion>> {
        let (from, to) = (paths::checked(from).map_err(Error::Usage)?, paths::checked(to).map_err(Error::Usage)?);
        let listed = file_or_folder(project, &from).await?;
        change(project, move |saver| {
            // They are read again, since they may have changed before the lock was taken.
            let files =
                listed.iter().filter_map(|file| saver.file(&file.path).transpose()).collect::<io::Result<Vec<_>>>()?;
            files.iter().try_for_each(|file| saver.set(&file.path, None, false))?;
            for file in files {
                let path = format!("{to}{}", file.path.strip_prefix(&from).unwrap_or_default());
                if saver.exists(&path)? {
                    let why = format!("the project already has a file {path}");
                    return Err(io::Error::other(Error::Refused(ErrorCode::Conflict, why)));
                }
                admit(saver, &path, 0)?;
                saver.set(&path, file.content, file.is_executable)?;
            }
            Ok(())
        })
        .await
    }

    /// Makes an earlier version of a file its newest. Without `revision`, undoes the latest deletion at or below `path`.
    pub async fn restore_project_files(
        &self,
        project: &Project,
        path: &str,
        revision: Option<i64>,
    ) -> Result<Vec<FileVersion>> {
        match revision {
            Some(_) => restore(project, vec![version(project, path, revision).await?]).await,
            None => self.undelete_project_files(project, path, None).await,
        }
    }

    /// Brings back the files at or below `path` that were deleted at that time, by default those that were deleted last.
    pub async fn undelete_project_files(
        &self,
        project: &Project,
        path: &str,
        deleted_at: Option<DateTime<Utc>>,
    ) -> Result<Vec<FileVersion>> {
        let (path, mut versions) = (paths::checked(path).map_err(Error::Usage)?, Vec::new());
        let mut trash = project.trash(u32::MAX).await?;
        trash.retain(|deleted| chital_policy::is_within(&deleted.path, &path));
        let deleted_at = deleted_at.or(trash.first().map(|newest| newest.at));
        for deleted in trash.iter().filter(|deleted| Some(deleted.at) == deleted_at) {
            versions.extend(project.versions(&deleted.path, 2).await?.into_iter().find(|it| it.content.is_some()));
        }
        if versions.is_empty() {
            return Err(Error::Refused(ErrorCode::NotFound, format!("the project's trash has no {path}")));
        }
        restore(project, versions).await
    }

    /// Removes the files in the trash for good, and with `old_versions` all earlier versions. Returns the bytes freed.
    pub async fn empty_project_trash(&self, project: &Project, old_versions: bool) -> Result<u64> {
        project.require(ProjectRole::Owner)?;
        let freed = project.lock().await?.empty_trash(old_versions).await?;
        // Copies that no thread has brought up to date still hold the files.
        let spares = self.runner().spare_copies(&project.id);
        blocking(move || chital_projects::checkout::spares::remove_unused(&spares, Default::default())).await;
        Ok(freed)
    }
}

/// Makes each of the versions the newest of its file.
async fn restore(project: &Project, versions: Vec<FileVersion>) -> Result<Vec<FileVersion>> {
    change(project, move |saver| {
        for FileVersion { path, revision, content, is_executable, .. } in versions {
            // The trash may have been emptied before the lock was taken.
            if !saver.has_version(revision)? {
                return Err(io::Error::other(no_such_file(&path)));
            }
            admit(saver, &path, 0)?;
            saver.set(&path, content, is_executable)?;
        }
        Ok(())
    })
    .await
}

/// Commits what `work` adds to the saver, as a change by the project's user.
async fn change(
    project: &Project,
    work: impl FnOnce(&mut Saver) -> io::Result<()> + Send + 'static,
) -> Result<Vec<FileVersion>> {
    let project = project.clone();
    let commit = move || {
        let mut saver = Saver::lock(&project, Author::User)?;
        work(&mut saver).and_then(|()| saver.commit())
    };
    blocking(commit).await.map_err(unwrapped)
}

fn admit(saver: &Saver, path: &str, size: u64) -> io::Result<()> {
    saver.refusal(path, size)?.map_or(Ok(()), |why| Err(usage(format!("{path} cannot be saved: {why}"))))
}

fn usage(why: String) -> io::Error {
    io::Error::other(Error::Usage(why))
}
