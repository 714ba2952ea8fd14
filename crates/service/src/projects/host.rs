//! A project's files that come from this machine: added once, or taken over from a folder that it follows.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use chital_agent::blocking;
use chital_projects::{
    checkout::spares,
    host::{Added, Exclusions, Followed, Listing},
    paths,
};
use chital_protocol::{ProjectRole, text};
use chital_runner::{
    Error, Result, Runner,
    confinement::{known_credentials, own_files},
    projects::{ProjectSettings, unwrapped},
};
use chital_store::projects::Project;
use chital_workspace::Workspace;

use crate::Service;

/// How often a server looks at the followed folders.
pub(crate) const FOLLOWING_PERIOD: Duration = Duration::from_secs(3);
/// A server takes over a file only once it has not changed for this long.
const QUIET: Duration = Duration::from_secs(2);
/// How long this machine keeps a copy of a project's files that no thread uses.
const SPARE_KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

impl Service {
    /// Adds files and folders of this machine to the project's folder `to`. Nothing is added unless all can be listed.
    /// `progress` is told how many files are done, and how many there are.
    pub async fn add_to_project(
        &self,
        project: &Project,
        sources: Vec<PathBuf>,
        to: &str,
        progress: impl Fn(usize, usize) + Send + 'static,
    ) -> Result<Added> {
        project.require(ProjectRole::Write)?;
        let (runner, to) = (self.runner(), paths::checked_folder(to).map_err(Error::Usage)?);
        let exclusions = exclusions(&runner);
        let list = move |source: &PathBuf| {
            Listing::of_path(source, &to, &exclusions)
                .map_err(|error| Error::Usage(format!("cannot add {}: {error}", source.display())))
        };
        let listing = blocking(move || sources.iter().map(list).collect::<Result<Vec<_>>>()).await?;
        if let Some(path) = Listing::shared_path(&listing) {
            return Err(Error::Usage(format!("two of the files would both become {path}; add one with --to FOLDER")));
        }
        let project = project.clone();
        let add = move || {
            let unstored = || listing.iter().map(|part| part.unstored_bytes(&project)).sum();
            runner.check_room_for_new_content(&project, listing.iter().map(Listing::bytes).sum(), unstored)?;
            let (total, mut done, mut all) = (listing.iter().map(Listing::file_count).sum(), 0, Added::default());
            for part in listing {
                let count = part.file_count();
                let added = part.add_to(&project, &|of_part| progress(done + of_part, total))?;
                done += count;
                all.versions.extend(added.versions);
                all.skipped.extend(added.skipped);
                all.unchanged += added.unchanged;
            }
            Ok(all)
        };
        blocking(add).await.map_err(unwrapped)
    }

    /// Takes over what has changed in the project's followed folder, and returns the project as it is then. Without a
    /// server, this is done whenever the project is used.
    pub async fn catch_up_with_folder(&self, project: Project, warn: &(dyn Fn(&str) + Sync)) -> Result<Project> {
        match self.follow(&project.id, Duration::ZERO).await {
            Ok(Some(added)) => {
                let left_out = added.skipped.iter().map(|it| format!("{} is not taken over: {}", it.path, it.reason));
                text::first_few(left_out, 10).for_each(|line| warn(&line));
                return Ok(project.refreshed().await?);
            }
            Ok(None) => {
                self.folder_problem(&project)
                    .await?
                    .inspect(|why| warn(&format!("the project is behind its folder: {why}")));
            }
            Err(error) if error.is_usage() => warn(&format!("the project is behind its folder: {error}")),
            Err(error) => return Err(error),
        }
        Ok(project)
    }

    /// Returns None if nothing has changed, or if this machine does not have the folder just now.
    pub async fn follow(&self, project_id: &str, quiet: Duration) -> Result<Option<Added>> {
        let Some(project) = self.store.project_as_owner(project_id).await? else { return Ok(None) };
        let Some(folder) = ProjectSettings::of(&project)?.follow else { return Ok(None) };
        let runner = self.runner();
        let (seen_file, exclusions) =
            (runner.project_caches().join(&project.id).join("followed.json"), exclusions(&runner));
        let follow = move || {
            if check_reachable(&folder).is_err() {
                return Ok(None);
            }
            let cannot = |error| io::Error::other(Error::Usage(format!("cannot follow {}: {error}", folder.display())));
            let Some(followed) = Followed::look(&project, &folder, &seen_file, quiet, &exclusions).map_err(cannot)?
            else {
                return Ok(None);
            };
            let files = &followed.listing;
            runner.check_room_for_new_content(&project, files.bytes(), || files.unstored_bytes(&project))?;
            followed.apply(&project).map(Some)
        };
        blocking(follow).await.map_err(unwrapped)
    }

    /// Why this machine cannot take files over from the project's followed folder just now.
    pub(super) async fn folder_problem(&self, project: &Project) -> Result<Option<String>> {
        let Some(folder) = ProjectSettings::of(project)?.follow else { return Ok(None) };
        let check =
            move || check_reachable(&folder).map_err(|error| format!("cannot follow {}: {error}", folder.display()));
        if let Err(why) = blocking(check).await {
            return Ok(Some(why));
        }
        Ok(self.runner().check_project_room(project, 1).await.err().map(|error| error.to_string()))
    }

    /// One round of a server's following. Large folders are looked at less often, so that this takes little of its time.
    pub(crate) async fn follow_all(&self) -> Result<()> {
        let (began, mut failure) = (Instant::now(), None);
        for id in self.store.projects_with_setting("follow").await? {
            failure = self.follow(&id, QUIET).await.err().or(failure);
        }
        tokio::time::sleep((10 * began.elapsed()).min(Duration::from_secs(30))).await;
        failure.map_or(Ok(()), Err)
    }

    /// Removes this machine's caches of projects that are gone, and the copies that have long been unused.
    pub(crate) async fn tidy_project_caches(&self, keeps_recent: bool) -> Result<()> {
        let runner = self.runner();
        for entry in std::fs::read_dir(runner.project_caches()).into_iter().flatten().flatten() {
            let id = entry.file_name().to_string_lossy().into_owned();
            let (exists, spares) = (self.store.project_as_owner(&id).await?.is_some(), runner.spare_copies(&id));
            blocking(move || match exists {
                true => spares::remove_unused(&spares, if keeps_recent { SPARE_KEPT } else { Duration::ZERO }),
                false => _ = Workspace::delete(&entry.path()),
            })
            .await;
        }
        Ok(())
    }
}

/// Returns the real path of a folder that a project may follow.
pub(super) fn checked_folder(runner: &Runner, folder: &Path) -> Result<PathBuf> {
    let refuse = |why: &dyn std::fmt::Display| Error::Usage(format!("cannot follow {}: {why}", folder.display()));
    let real = chital_config::expand(folder).canonicalize().map_err(|error| refuse(&error))?;
    if !real.is_dir() || real.to_str().is_none() {
        return Err(refuse(&"it is not a folder with a UTF-8 path"));
    }
    if own_files(runner).iter().any(|own| real.starts_with(own)) {
        return Err(refuse(&"it lies in Chital's own state"));
    }
    chital_workspace::check_upload(&real).map(|_| real).map_err(|error| refuse(&error))
}

fn check_reachable(folder: &Path) -> io::Result<()> {
    // The path was real when an admin chose it. A link in its place could lead anywhere.
    if folder.canonicalize()? != folder {
        return Err(io::Error::other("a link has taken its place"));
    }
    folder.read_dir().map(drop)
}

fn exclusions(runner: &Runner) -> Exclusions {
    let withheld = own_files(runner).into_iter().chain(known_credentials::read(&runner.home)).collect();
    Exclusions { rules: runner.config.snapshots.clone(), withheld }
}
