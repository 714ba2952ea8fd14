//! `project search` and `project index`.

use std::time::Duration;

use chital_protocol::text;
use chital_service::{
    Error, Result, blocking,
    search::{IndexState, ProjectHit, ProjectHits, ProjectSearch},
    store::projects::Project,
};
use serde_json::json;

use super::{App, memory::next_line};
use crate::display::{self, Live, Mode};

/// Embedding that would take longer than this is left to `project index` or to a server.
const EMBEDDING_PATIENCE: Duration = Duration::from_secs(300);
const LISTED_FILES: u32 = 200;

impl App {
    pub(super) async fn search_project(
        &self,
        project: &Project,
        query: &str,
        limit: u16,
        folder: Option<&str>,
    ) -> Result<()> {
        let live = Live::new(Mode::Lines, None);
        let (on_delta, mut last_note) = (live.statuses(), None);
        let mut answer = async |query: &str| {
            let search = ProjectSearch {
                query,
                limit: limit.into(),
                folder,
                patience: EMBEDDING_PATIENCE,
                keeps_indexing: false,
            };
            // The search tries once more, and warns if that fails too.
            let _ = self.runner.wait_for_keywords(project, Duration::MAX, &on_delta).await;
            let found = self.runner.search_project(project, search, &on_delta).await;
            live.settle();
            let ProjectHits { hits, index } = found?;
            let note = index.note();
            if let Some(note) = note.as_ref().filter(|_| note != last_note) {
                display::note(&format!("{note} See {}", self.command(&["project", "index", &project.name])));
            }
            last_note = note;
            if self.global.json {
                display::json(&hits)
            } else {
                print_hits(&hits)
            }
            Ok::<_, Error>(())
        };
        if query != "-" {
            return answer(query).await;
        }
        // Each line is answered at once, so that a program can keep one process, with its embedding model loaded.
        while let Some(query) = blocking(next_line).await? {
            if !self.global.json {
                display::out(&format!("> {query}"));
            }
            if !query.is_empty() {
                answer(&query).await?;
            } else if self.global.json {
                display::json(&json!([]));
            }
        }
        Ok(())
    }

    /// Brings the keyword index up to date with the changes that were just made.
    pub(super) async fn index_changes(&self, project: &Project) -> Result<()> {
        let (live, before) = (Live::new(Mode::Lines, None), self.runner.index_state(project).await?);
        let state = self.runner.index_project(project, &live.statuses()).await;
        live.settle();
        let unreadable = state?.unreadable_files.saturating_sub(before.unreadable_files);
        if unreadable > 0 {
            let (files, command) =
                (text::count(unreadable, "file"), self.command(&["project", "index", &project.name]));
            display::note(&format!("A search cannot read {files}, or only in part. See {command}"));
        }
        Ok(())
    }

    pub(super) async fn complete_index(&self, project: &Project, retry: bool) -> Result<()> {
        if retry {
            self.runner.retry_unreadable_files(project).await?;
        }
        let live = Live::new(Mode::Lines, None);
        let state = self.runner.complete_index(project, &live.statuses()).await;
        live.settle();
        let state @ IndexState { passages, unreadable_files, .. } = state?;
        let listed =
            self.runner.unreadable_files(project, "", if self.global.json { u32::MAX } else { LISTED_FILES }).await?;
        let mut words = format!("The index of {} has {}.", project.name, text::count(passages, "passage"));
        words.extend(state.note().map(|note| format!(" {note}")));
        words.extend(listed.iter().map(|file| format!("\n  {}: {}", file.path, text::one_line(&file.reason, 300))));
        words.extend((unreadable_files > listed.len() as u64).then_some("\n  … --json lists them all."));
        self.report(&words, json!({"index": state, "unreadable": listed}));
        Ok(())
    }
}

fn print_hits(hits: &[ProjectHit]) {
    if hits.is_empty() {
        return display::note("Nothing in the project matches.");
    }
    for ProjectHit { path, text, lines: [first, last], page, heading, columns, .. } in hits {
        let mut place = path.clone();
        place.extend(page.map(|page| format!(", page {page}")));
        place += &if first == last { format!(", line {first}") } else { format!(", lines {first}-{last}") };
        place.extend(heading.as_ref().map(|heading| format!(" ({heading})")));
        let lines = columns.as_deref().into_iter().chain(text.lines()).filter(|line| !line.trim().is_empty());
        display::out(&format!("{place}\n{}", lines.map(|line| format!("    {line}\n")).collect::<String>()));
    }
}
