//! `diff`, `apply` and `export`.

use std::{collections::BTreeMap, path::Path};

use chital_protocol::{Area, Entry, FilePath, StepId, ThreadId, text};
use chital_service::{
    AppliedMount, Command, Result,
    files::Exported,
    history::{self, ChangeKind, FileDiff, History},
};
use console::Style;
use serde_json::json;

use super::App;
use crate::{Exit, display};

impl App {
    pub(super) async fn diff(
        &self,
        id: &ThreadId,
        from: Option<StepId>,
        to: Option<StepId>,
        pending: bool,
    ) -> Result<()> {
        let thread = self.thread(id).await?;
        let history = History::new(&self.runner, &thread);
        let diffs = if pending {
            let view = self.service.view(&thread).await?;
            warn_of_inapplicable("will not be applied", &view.shared.inapplicable());
            history.compare(view.shared.unapplied()).await?
        } else {
            history.diff(from, to).await?
        };
        if self.global.json {
            display::json(&diffs);
            return Ok(());
        }
        if diffs.is_empty() {
            display::note("No files changed.");
        }
        for diff in &diffs {
            print_line(Style::new().bold(), &heading(diff));
            // The diff of a document's text cannot be applied, so it is set off from those that can.
            let (margin, patch) = diff.text_patch.as_ref().map_or(("", diff.patch.as_ref()), |it| ("| ", Some(it)));
            for line in patch.iter().flat_map(|patch| patch.split_terminator('\n')) {
                let style = match line.chars().next() {
                    Some('+') => Style::new().green(),
                    Some('-') => Style::new().red(),
                    Some('@') => Style::new().cyan(),
                    _ => Style::new(),
                };
                print_line(style, &format!("{margin}{line}"));
            }
        }
        Ok(())
    }

    pub(super) async fn apply(&self, id: &ThreadId) -> anyhow::Result<Exit> {
        let (exit, listing) = report_applied(&self.execute(&self.thread(id).await?, Command::Apply).await?.applied);
        if self.global.json {
            display::json(&listing);
        }
        Ok(exit)
    }

    pub(super) async fn export(&self, id: &ThreadId, out: &Path, step: Option<StepId>) -> Result<()> {
        let thread = self.thread(id).await?;
        let files = history::snapshot(&thread, step, None).await?.files;
        let (mut written, mut skipped) = (Vec::new(), Vec::new());
        let copies = files.get(&Area::Copies.path()).map(|_| (Area::Copies, "mounts"));
        for (area, name) in
            [Area::Workspace, Area::Outputs, Area::Uploads].map(|area| (area, area.name())).into_iter().chain(copies)
        {
            let exported =
                history::export(&self.runner, &thread, &files, step.is_none(), area, &out.join(name)).await?;
            warn_of_skipped(&exported);
            written.extend(exported.files.iter().map(ToString::to_string));
            skipped.extend(
                exported.skipped.iter().map(|(path, reason)| json!({"path": path.to_string(), "reason": reason})),
            );
        }
        let words = format!("Wrote {} to {}.", text::count(written.len(), "file"), out.display());
        self.report(&words, json!({"thread": id, "files": written, "skipped": skipped}));
        Ok(())
    }
}

/// Says what was applied. Returns the exit code, and the same as JSON.
pub(super) fn report_applied(mounts: &[AppliedMount]) -> (Exit, Vec<serde_json::Value>) {
    let (mut exit, mut listing) = (Exit::Done, Vec::new());
    for AppliedMount { path, host, applied, skipped, conflicts } in mounts {
        let by_reason = warn_of_inapplicable("not applied", skipped);
        let conflicts: Vec<String> = conflicts.iter().map(FilePath::short).collect();
        if conflicts.is_empty() {
            display::note(&format!("Made {} in {}.", text::count(applied.len(), "change"), host.display()));
        } else {
            exit = Exit::Failed;
            display::error(&format!(
                "nothing was applied to {}, because these have changed there too:\n  {}",
                host.display(),
                conflicts.join("\n  ")
            ));
        }
        let applied: Vec<String> = applied.iter().map(FilePath::short).collect();
        listing.push(
            json!({"path": path, "host": host, "applied": applied, "skipped": by_reason, "conflicts": conflicts}),
        );
    }
    (exit, listing)
}

/// Warns once for each reason, and returns the paths by reason.
fn warn_of_inapplicable<'a>(fate: &str, skipped: &'a [(FilePath, impl AsRef<str>)]) -> BTreeMap<&'a str, Vec<String>> {
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    skipped.iter().for_each(|(path, reason)| by_reason.entry(reason.as_ref()).or_default().push(path.short()));
    for (reason, paths) in &by_reason {
        display::warning(&format!("{fate}, because {reason}: {}", text::one_line(&paths.join(", "), 300)));
    }
    by_reason
}

pub fn warn_of_skipped(exported: &Exported) {
    for (path, reason) in &exported.skipped {
        display::warning(&format!("{path} was not copied: {reason}"));
    }
}

/// In a pipe a patch keeps its bytes, so that it still applies.
fn print_line(style: Style, line: &str) {
    if console::colors_enabled() {
        display::out_styled(&style.apply_to(display::harmless(line)).to_string())
    } else {
        display::out(line)
    }
}

fn heading(FileDiff { path, change, old, new, .. }: &FileDiff) -> String {
    let describe = |entry: &Entry| match entry {
        Entry::File { content, mode } => format!("{}, mode {mode:o}", text::size(content.size)),
        Entry::Folder { mode } => format!("folder, mode {mode:o}"),
        Entry::Symlink { target } => format!("link to {target}"),
        Entry::LeftOut { reason } => format!("not in snapshots: {reason}"),
    };
    let verb = match change {
        ChangeKind::Added => "added",
        ChangeKind::Changed => "changed",
        ChangeKind::Deleted => "deleted",
    };
    let mut states: Vec<String> = old.iter().chain(new).map(describe).collect();
    states.dedup();
    format!("{verb} {path} ({})", states.join(" -> "))
}
