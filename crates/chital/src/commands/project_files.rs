//! The subcommands of `project` that work on its files.

use std::path::{Path, PathBuf};

use chital_protocol::{FileVersion, text};
use chital_service::{
    Error, Result,
    projects::{Added, files, paths},
    store::projects::Project,
};
use console::Alignment::{Left, Right};
use serde_json::json;

use super::App;
use crate::{Exit, display};

/// Adding fewer files than this shows no progress.
const QUICKLY_ADDED: usize = 1000;

impl App {
    pub(super) async fn list_project_files(&self, project: &Project, folder: &str, in_trash: bool) -> Result<()> {
        let folder = paths::checked_folder(folder).map_err(Error::Usage)?;
        let files = match in_trash {
            true => project.trash(u32::MAX).await?,
            false => files::find(project, &folder, "", "", usize::MAX).await?.files,
        };
        self.show_versions(&files, if in_trash { "The trash is empty." } else { "There are no files." });
        Ok(())
    }

    pub(super) async fn list_versions(&self, project: &Project, path: &str) -> Result<()> {
        self.show_versions(&files::versions(project, path).await?, "");
        Ok(())
    }

    fn show_versions(&self, versions: &[FileVersion], if_none: &str) {
        if self.global.json {
            return display::json(&versions);
        }
        if versions.is_empty() {
            return display::note(if_none);
        }
        let rows = versions.iter().map(|it| {
            let size = it.content.map_or("deleted".into(), |content| text::size(content.size));
            let author =
                it.thread.as_ref().map_or(it.author.clone(), |thread| format!("{}, thread {thread}", it.author));
            [it.path.clone(), size, it.revision.to_string(), display::day(it.at), author]
        });
        display::table([("FILE", Left), ("SIZE", Right), ("REVISION", Right), ("CHANGED", Left), ("BY", Left)], rows);
    }

    /// Exits with 1 if every file was left out.
    pub(super) async fn add_to_project(&self, project: &Project, sources: Vec<PathBuf>, to: &str) -> Result<Exit> {
        let progress = |done, total| {
            if total >= QUICKLY_ADDED && done < total {
                display::note(&format!("Added {done} of {total}"));
            }
        };
        let added = self.service.add_to_project(project, sources, to, progress).await?;
        warn_of_skipped(&added);
        let Added { versions, unchanged, skipped } = &added;
        let new = versions.iter().filter(|version| version.is_new).count();
        let mut words = format!("Added {} to {}.", text::count(new, "file"), project.name);
        words.extend((versions.len() > new).then(|| format!(" {} got a new version.", versions.len() - new)));
        words.extend((*unchanged > 0).then(|| format!(" It had {unchanged} already.")));
        let left_out: Vec<_> = skipped.iter().map(|it| json!({"path": it.path, "reason": it.reason})).collect();
        self.report(&words, json!({"saved": versions, "unchanged": unchanged, "skipped": left_out}));
        self.index_changes(project).await?;
        Ok(if versions.is_empty() && *unchanged == 0 && !skipped.is_empty() { Exit::Failed } else { Exit::Done })
    }

    pub(super) async fn get_from_project(
        &self,
        project: &Project,
        path: &str,
        revision: Option<i64>,
        out: &Path,
    ) -> Result<()> {
        let written = files::export(project, path, revision, out).await?;
        self.report(&format!("Wrote {} into {}.", text::count(written.len(), "file"), out.display()), written);
        Ok(())
    }

    pub(super) async fn remove_project_files(&self, project: &Project, paths: &[String]) -> Result<()> {
        let deleted = self.service.delete_project_files(project, paths).await?;
        let undo = self.command(&["project", "restore", &project.name, paths.first().map_or("", String::as_str)]);
        self.report(&format!("Moved {} to the trash.\nTo undo: {undo}", text::count(deleted.len(), "file")), deleted);
        Ok(())
    }
}

pub(super) fn warn_of_skipped(added: &Added) {
    let lines = added.skipped.iter().map(|it| format!("{} is left out: {}", it.path, it.reason));
    text::first_few(lines, 20).for_each(|line| display::warning(&line));
}
