//! A thread's folder of project files, which is saved after each call that may have changed it.

use std::{io, path::Path, sync::Arc};

use chital_agent::{Concurrency, Hooks, Run, ThreadWriter, ToolOutput, blocking, prompt};
use chital_projects::{
    Checkout,
    checkout::{self, Pull, Pushed, spares},
    paths,
};
use chital_protocol::{AgentId, Delta, FileVersion, ProjectRole, ToolCall, text};
use chital_store::projects::{Author, Project};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::unwrapped;
use crate::{Confinement, Result, Runner};

/// The user is shown the progress of fetching after every so many files.
const PROGRESS_FILES: u64 = 200;

/// Clones share the folder. Its work is done on blocking threads, so no agent's future holds a lock.
#[derive(Clone)]
pub struct ProjectFolder {
    runner: Arc<Runner>,
    writer: Arc<ThreadWriter>,
    checkout: Arc<Mutex<Checkout>>,
    has_rules: bool,
    /// What went wrong when changes were saved between calls. It is added to the next result.
    unreported: Arc<Mutex<Vec<String>>>,
}

/// Gives a thread a copy that another thread has finished with. This must happen before its working folder is opened.
pub(crate) async fn adopt_spare_copy(runner: &Runner, working_folder: &Path) {
    let Some(project) = runner.context.project.as_ref().filter(|project| project.file_count > 0) else { return };
    let (spares, project, folder) = (runner.spare_copies(&project.id), project.clone(), working_folder.to_owned());
    blocking(move || spares::take(&spares, &project, &folder)).await;
}

impl ProjectFolder {
    pub(crate) fn open(runner: &Arc<Runner>, writer: &Arc<ThreadWriter>, confinement: &Confinement) -> Self {
        let settings = checkout::Settings {
            thread: writer.thread().id().to_string(),
            project: runner.context.project.as_ref().map(|project| project.id.clone()).unwrap_or_default(),
            owner: writer.workspace().owner(),
            rules: runner.config.snapshots.clone(),
            placeholders: confinement
                .rights
                .policy
                .rule_roots()
                .filter_map(paths::below_mount)
                .map(Into::into)
                .collect(),
        };
        let has_rules = !settings.placeholders.is_empty();
        let checkout = Checkout::open(&runner.home.working_folder(writer.thread()), settings);
        Self {
            runner: runner.clone(),
            writer: writer.clone(),
            checkout: Arc::new(Mutex::new(checkout)),
            has_rules,
            unreported: Arc::default(),
        }
    }

    /// The project as it was when the folder was opened.
    pub(crate) fn project(&self) -> Option<&Project> {
        self.runner.context.project.as_ref()
    }

    /// The text of a version of one of its files, if it can be read.
    pub(crate) async fn text_of(&self, file: &FileVersion) -> Option<String> {
        self.runner.project_text(self.project()?, file).await.ok()
    }

    /// The version from which the agents' copy of a file came.
    pub(crate) async fn revision_of(&self, path: &str) -> Option<i64> {
        let path = path.to_owned();
        self.with_checkout(move |_, checkout| Ok(checkout.revision_of(&path))).await.ok()?
    }

    /// Whether a rule names a path within the folder.
    pub(crate) fn has_rules(&self) -> bool {
        self.has_rules
    }

    pub(crate) fn is_behind(&self, project: Option<&Project>) -> bool {
        let newest = project.map_or(0, |project| project.revision);
        newest > 0 && self.checkout.try_lock().is_none_or(|checkout| checkout.revision() < newest)
    }

    /// Saves what has changed in the folder since the last call.
    pub async fn save(&self) -> Result<Pushed> {
        // Most calls have nothing to do with the project, and should not pay for a change of threads.
        if let Some(mut checkout) = self.checkout.try_lock()
            && (!self.writer.workspace().may_have_changed_project() || checkout.trust_if_empty())
        {
            return Ok(Pushed::default());
        }
        self.with_checkout(|this, checkout| this.push(checkout)).await
    }

    /// Changes that are refused, as for want of room, stay in the folder. The agent hears of them after its calls.
    async fn save_unless_refused(&self) -> Result<Pushed> {
        self.save().await.or_else(|error| if error.is_usage() { Ok(Pushed::default()) } else { Err(error) })
    }

    /// Saves the folder's changes, and fetches those of others. `project` tells whether there are any.
    pub(crate) async fn refresh(
        &self,
        project: Option<&Project>,
        what: Pull,
        stop: &CancellationToken,
    ) -> Result<Pushed> {
        let pushed = self.save_unless_refused().await?;
        self.unreported.lock().extend(describe_problems(&pushed));
        let is_due = matches!(what, Pull::AsSeenAt(_)) || self.is_behind(project);
        let Some(project) = project.filter(|_| is_due).cloned() else { return Ok(pushed) };
        let stop = stop.clone();
        let pull = move |this: &Self, checkout: &mut Checkout| {
            let total = project.file_count.saturating_sub(checkout.files().count() as u64);
            let goes_on = |done: u64| {
                if done > 0 && done.is_multiple_of(PROGRESS_FILES) && done <= total {
                    let status = format!("Fetching the project's files: {done} of {total}");
                    this.writer.tell(AgentId::LEAD, Delta::Progress { status, done, total });
                }
                !stop.is_cancelled()
            };
            checkout.pull(&project, what, &goes_on)
        };
        self.with_checkout(pull).await.map(|()| pushed)
    }

    /// The paths and sizes of the files in the folder.
    pub(super) async fn files(&self) -> Result<Vec<(String, u64)>> {
        self.with_checkout(|_, checkout| Ok(checkout.files().map(|(path, size)| (path.into(), size)).collect())).await
    }

    /// Saves the folder, and with `gives_away` passes it on to other threads. No sandbox may be running.
    pub(crate) async fn close(&self, gives_away: bool) -> Result<()> {
        self.save_unless_refused().await?;
        let is_empty = self.checkout.try_lock().is_some_and(|checkout| checkout.is_empty());
        let Some(project) = self.runner.context.project.as_ref().filter(|_| gives_away && !is_empty) else {
            return Ok(());
        };
        let (spares, project) = (self.runner.spare_copies(&project.id), project.clone());
        // If this fails, the next thread only has to fetch more.
        let _ = self.with_checkout(move |_, checkout| checkout.give_away(&spares, &project)).await;
        Ok(())
    }

    fn push(&self, checkout: &mut Checkout) -> io::Result<Pushed> {
        let workspace = self.writer.workspace();
        workspace.set_project_changed(false);
        let pushed = checkout.scan().and_then(|changes| {
            let Some(project) = self.runner.context.project.as_ref().filter(|it| it.role >= ProjectRole::Write) else {
                return checkout.discard(changes).map(|()| Pushed::default());
            };
            self.runner
                .check_room_for_new_content(project, changes.bytes(), || checkout.unstored_bytes(project, &changes))?;
            let (thread, seq) = (self.writer.thread().id().clone(), self.writer.last_seq());
            checkout.push(project, Author::Agent { thread, seq }, changes)
        });
        pushed.inspect_err(|_| workspace.set_project_changed(true))
    }

    async fn with_checkout<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Checkout) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || work(&this, &mut this.checkout.lock())).await.map_err(unwrapped)
    }
}

/// Saves the folder before a call's result is journaled, and adds to that result what became of the changes.
pub(crate) struct SaveAfterCalls(pub ProjectFolder);

impl Hooks for SaveAfterCalls {
    async fn after_call(&self, run: &Run<'_>, _: &ToolCall, concurrency: Concurrency, output: &mut ToolOutput) {
        let mut lines = std::mem::take(&mut *self.0.unreported.lock());
        let saved = if concurrency == Concurrency::ReadOnly { Ok(Pushed::default()) } else { self.0.save().await };
        match saved {
            Ok(pushed) => lines.extend(describe_versions(&pushed).into_iter().chain(describe_problems(&pushed))),
            // Halting would lose the call's result as well, and the next call tries again.
            Err(error) => {
                run.session.tell(Delta::Warning(format!("changes to the project are not saved yet: {error}")));
                lines.push(prompt!("project_not_saved", why = error));
            }
        }
        if !lines.is_empty() {
            let mut report = lines.join("\n");
            run.agent.rights.mask(&mut report);
            output.result.text = format!("{}\n{report}", output.result.text.trim_end()).trim_start().into();
        }
    }
}

fn describe_versions(Pushed { versions, merged, conflicts, .. }: &Pushed) -> Vec<String> {
    let is_plain = |version: &&FileVersion| {
        !merged.contains(&version.path) && conflicts.iter().all(|(_, kept_at)| *kept_at != version.path)
    };
    let (saved, deleted): (Vec<_>, Vec<_>) = versions.iter().filter(is_plain).partition(|it| it.content.is_some());
    let [saved, deleted] = [saved, deleted].map(|all| list(all.iter().map(|it| &it.path)));
    let lines = [
        saved.map(|files| prompt!("project_saved", files = files)),
        deleted.map(|files| prompt!("project_deleted", files = files)),
        list(merged.iter()).map(|files| prompt!("project_merged", files = files)),
    ];
    lines.into_iter().flatten().collect()
}

fn describe_problems(Pushed { conflicts, not_deleted, unsaved, .. }: &Pushed) -> Vec<String> {
    let not_deleted = list(not_deleted.iter()).map(|files| prompt!("project_not_deleted", files = files));
    let conflicts = conflicts.iter().map(|(path, kept_at)| prompt!("project_conflict", path = path, kept_at = kept_at));
    let unsaved =
        unsaved.iter().map(|it| prompt!("project_left_out", path = text::one_line(&it.path, 200), why = it.reason));
    not_deleted.into_iter().chain(text::first_few(conflicts, 10)).chain(text::first_few(unsaved, 10)).collect()
}

fn list<'a>(paths: impl ExactSizeIterator<Item = &'a String>) -> Option<String> {
    (paths.len() > 0).then(|| text::first_few(paths.map(|path| text::one_line(path, 200)), 10).join(", "))
}
