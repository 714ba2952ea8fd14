//! What the checks need to know of the thread's project, whose files no snapshot has.

use std::collections::{BTreeMap, HashSet};

use chital_agent::{Run, ThreadState, blocking, timeline};
use chital_projects::paths;
use chital_protocol::{Area, Content, Entry, Event, FileVersion, Record, Verdict};
use chital_store::Result;
use itertools::Itertools;

use crate::{CheckRunner, citations::named_in, formats::file_name};

/// What a run has changed in the project.
#[derive(Clone, Default)]
pub struct ProjectChanges {
    /// The files that it has saved, by the paths that the agent knows.
    pub saved: Vec<String>,
    /// Those among them that are its own work, and not copies of uploads.
    pub made: Vec<String>,
    pub has_deleted: bool,
    /// The files that the thread's earlier runs have saved.
    pub saved_earlier: HashSet<String>,
}

impl ProjectChanges {
    pub async fn of(run: &Run<'_>) -> Result<Self> {
        let writer = run.session.writer();
        let began = writer.with_state(|thread| thread.run_began);
        let (changes, earlier): (Vec<_>, Vec<_>) =
            writer.thread().project_changes_after(0).await?.into_iter().partition(|(seq, _)| *seq > began);
        let newest: BTreeMap<String, Option<Content>> =
            changes.into_iter().map(|(_, version)| (paths::mounted(&version.path), version.content)).collect();
        let uploads = if newest.is_empty() { HashSet::new() } else { writer.with_state(uploaded_contents) };
        let saved = || newest.iter().filter_map(|(path, content)| Some((path.clone(), (*content)?)));
        Ok(Self {
            saved: saved().map(|(path, _)| path).collect(),
            made: saved().filter(|(_, content)| !uploads.contains(content)).map(|(path, _)| path).collect(),
            saved_earlier: earlier.iter().map(|(_, version)| paths::mounted(&version.path)).collect(),
            has_deleted: newest.values().any(Option::is_none),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.saved.is_empty() && !self.has_deleted
    }
}

fn uploaded_contents(thread: &ThreadState) -> HashSet<Content> {
    let uploads = thread.files.iter().filter(|(path, _)| path.area() == Some(Area::Uploads));
    uploads
        .filter_map(|(_, entry)| if let Entry::File { content, .. } = entry { Some(*content) } else { None })
        .collect()
}

/// Whether the rules let the agent read this file. A check must not tell it anything about another.
pub fn may_read(run: &Run<'_>, path: &str) -> bool {
    run.agent.rights.policy.read(&paths::mounted(path)).verdict != Verdict::Deny
}

/// The project's files that the thread has worked from: those that its calls, their results or its answers name, and
/// that its own agents have not written.
pub async fn sources(run: &Run<'_>, check_runner: &dyn CheckRunner) -> Result<Vec<FileVersion>> {
    let Some(project) = check_runner.project() else { return Ok(Vec::new()) };
    let (thread, mut files) = (run.session.thread(), project.files("", "", u32::MAX).await?);
    let is_own = |file: &FileVersion| {
        file.author == thread.owner().as_str() && file.thread.as_deref() == Some(thread.id().as_str())
    };
    files.retain(|file| !is_own(file) && may_read(run, &file.path));
    if files.is_empty() {
        return Ok(files);
    }
    let records = thread.records().await?;
    Ok(blocking(move || {
        let said = timeline::lineage(&records).into_iter().flat_map(words_of).join("\n");
        let named = named_in(&said, files.iter().map(|file| file_name(&file.path)), |_, _| true);
        files.iter().filter(|file| named.contains(file_name(&file.path))).cloned().collect()
    })
    .await)
}

fn words_of(record: &Record) -> Vec<&str> {
    match &record.event {
        Event::ModelReplied { reply, .. } => {
            reply.calls.iter().map(|call| &*call.arguments).chain([&*reply.text]).collect()
        }
        Event::CallFinished { result, .. } => vec![&result.text],
        _ => Vec::new(),
    }
}
