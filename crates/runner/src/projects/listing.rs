//! Brings the project's folder up to date before an agent's first step, and shows the agent what is in it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use chital_agent::{AgentState, Halt, Hooks, Run, prompt};
use chital_projects::{checkout::Pull, paths};
use chital_protocol::{Event, FileVersion, PROJECT_MOUNT, Verdict, text};
use chital_store::projects::Project;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Environment, Error, Result};

/// The custom event that records up to which revision the lead knows the project. `web_fetch` takes it as a sign of
/// private data.
const SEEN: &str = "project_seen";
const MAX_LINES: usize = 40;
const MAX_NAME_CHARS: usize = 120;

#[derive(Serialize, Deserialize)]
struct Seen {
    project: String,
    revision: i64,
}

/// The revision up to which the lead has been shown the project's files.
pub(crate) fn seen_revision(lead: &AgentState, project: &Project) -> Option<i64> {
    let seen = Seen::deserialize(lead.custom.get(SEEN)?).ok()?;
    (seen.project == project.id).then_some(seen.revision)
}

/// For the lead. It runs once the calls that an earlier process left open have finished, since those were written for
/// the files as they were then.
pub(crate) struct ShowProjectFiles {
    environment: Arc<Environment>,
    project: Project,
    is_due: AtomicBool,
}

impl ShowProjectFiles {
    pub fn new(environment: Arc<Environment>, project: Project) -> Self {
        Self { environment, project, is_due: AtomicBool::new(true) }
    }

    async fn events(&self, run: &Run<'_>, is_resumed: bool) -> Result<Vec<Event>> {
        let project = if is_resumed { self.project.refreshed().await? } else { self.project.clone() };
        let seen = seen_revision(run.session.state(), &project);
        if seen.unwrap_or(0) >= project.revision {
            return Ok(Vec::new());
        }
        self.environment.refresh_project(Some(&project), Pull::Everything, &run.stop).await?;
        let may_read = |path: &str| run.agent.rights.policy.read(&paths::mounted(path)).verdict == Verdict::Allow;
        let (about, lines) = match seen {
            None => {
                let mut files = self.environment.project.files().await?;
                files.retain(|(path, _)| may_read(path));
                (prompt!("project_listed", count = text::count(files.len(), "file")), overview(&files))
            }
            Some(revision) => {
                let mut changes = project.changes_after(revision, 10_000).await?;
                let thread = run.session.thread();
                let is_own = |it: &FileVersion| {
                    it.author == thread.owner().as_str() && it.thread.as_deref() == Some(thread.id().as_str())
                };
                changes.retain(|change| may_read(&change.path) && !is_own(change));
                (prompt!("project_changed"), text::first_few(changes.iter().map(change_line), MAX_LINES).collect())
            }
        };
        // Names are data, so they can neither close the tag nor open one of Chital's.
        let names = lines.join("\n").replace('<', "\\<");
        let text = format!("<file_preview path=\"{PROJECT_MOUNT}\" shows=\"{about}\">\n{names}\n</file_preview>");
        let preview = (!lines.is_empty()).then(|| Event::Previewed { text, whole: Vec::new(), images: Vec::new() });
        let seen = Event::custom(SEEN, json!(Seen { project: project.id, revision: project.revision }));
        Ok(preview.into_iter().chain([seen]).collect())
    }
}

impl Hooks for ShowProjectFiles {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if !self.is_due.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let is_resumed = run.session.state().run.as_ref().is_some_and(|run| run.has_made_calls);
        match self.events(run, is_resumed).await {
            Ok(events) if events.is_empty() => Ok(()),
            Ok(_) if run.stop.is_cancelled() => run.unless_stopped(async {}).await,
            Ok(events) => Ok(run.session.commit(events).await?),
            Err(Error::Agent(error)) if !matches!(error.code(), chital_protocol::ErrorCode::NotFound) => {
                Err(error.into())
            }
            Err(error) => Err(Halt::failed(error.code(), error)),
        }
    }
}

fn change_line(change: &FileVersion) -> String {
    let what = match change.content {
        None => "deleted",
        Some(_) if change.is_new => "new",
        Some(_) => "changed",
    };
    format!("{} ({what})", text::one_line(&change.path, MAX_NAME_CHARS))
}

/// Lists all files if they are few. Otherwise it sums up the largest folders, so that a template beside a thousand
/// contracts is still named.
fn overview(files: &[(String, u64)]) -> Vec<String> {
    let mut groups = BTreeMap::<&str, Vec<&(String, u64)>>::new();
    for file in files {
        groups.entry(file.0.split_once('/').map_or("", |(folder, _)| folder)).or_default().push(file);
    }
    let mut by_size: Vec<_> = groups.into_iter().collect();
    by_size.sort_by_key(|(folder, files)| (!folder.is_empty() || files.len() > MAX_LINES / 2, files.len()));
    let name = |path: &str| text::one_line(path, MAX_NAME_CHARS);
    let file_line = |(path, size): &&(String, u64)| format!("{} ({})", name(path), text::size(*size));
    let (mut lines, mut groups_left) = (Vec::new(), by_size.len());
    for (folder, files) in by_size {
        groups_left -= 1;
        let room = MAX_LINES.saturating_sub(lines.len() + groups_left);
        match files.first() {
            _ if files.len() <= room.max(1) => lines.extend(files.iter().map(file_line)),
            Some((first, _)) if !folder.is_empty() => {
                lines.push(format!("{}/ ({} files, such as {})", name(folder), files.len(), name(first)));
            }
            _ => lines.extend(text::first_few(files.iter().map(file_line), room.max(1))),
        }
    }
    text::first_few(lines.into_iter(), MAX_LINES + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_named_beside_a_thousand_contracts() {
        let mut files: Vec<_> = (0..1000).map(|number| (format!("contracts/{number:03}.pdf"), 1)).collect();
        files.extend([("templates/memo.docx".into(), 2000), ("zz.md".into(), 5)]);
        let expected =
            ["zz.md (5 B)", "templates/memo.docx (2.0 KB)", "contracts/ (1000 files, such as contracts/000.pdf)"];
        assert_eq!(overview(&files), expected);
        let flat: Vec<_> = (0..1000).map(|number| (format!("{number}.pdf"), 1)).collect();
        assert!(overview(&flat).len() <= MAX_LINES + 1);
    }
}
