//! Searching a project's files. `indexing` keeps the index up with them, and `waiting` lets a search wait for that.

mod indexing;
mod reading;
mod waiting;

use std::time::{Duration, Instant};

use chital_protocol::{Delta, ErrorCode, FileVersion, PROJECT_MOUNT, ProjectRole, text};
pub use chital_search::page_begun_by;
use chital_search::{Hit, Index, Meaning, OnDelta, Query};
use chital_store::{projects::Project, search::Passage};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::indexing::{IndexStep, IndexWork};
use crate::{Error, Result, Runner};

pub const MAX_PROJECT_HITS: usize = 100;

#[derive(Clone, Copy)]
pub struct ProjectSearch<'a> {
    pub query: &'a str,
    pub limit: usize,
    /// Limits the search to this folder of the project, or to this one file.
    pub folder: Option<&'a str>,
    /// How long to wait for files that are not indexed yet. Embedding is waited for only if it would end in that time.
    pub patience: Duration,
    /// Whether, without a server, indexing goes on after the search for as long as this process does.
    pub keeps_indexing: bool,
}

impl<'a> ProjectSearch<'a> {
    /// A search during a run.
    pub fn new(query: &'a str, limit: usize) -> Self {
        Self { query, limit, folder: None, patience: Duration::from_secs(20), keeps_indexing: true }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ProjectHits {
    /// The best first.
    pub hits: Vec<ProjectHit>,
    pub index: IndexState,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ProjectHit {
    /// The file's path within the project.
    pub path: String,
    pub revision: i64,
    /// A passage of the file's text, verbatim, of at most 1,500 bytes.
    pub text: String,
    /// Its first and last line in that text, counted from 1.
    pub lines: [u32; 2],
    /// Its page of a PDF, or its slide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<u32>,
    /// The headings that it is under, such as a sheet's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heading: Option<String>,
    /// The header of the table whose rows it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<String>,
    /// Compares only with the scores of the same search.
    pub score: f32,
}

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct IndexState {
    pub passages: u64,
    /// Files whose newest change is not in the index yet.
    pub waiting_files: u64,
    /// Passages that only keywords find as yet. It is 0 if embeddings are switched off.
    pub waiting_passages: u64,
    /// Files that could not be read, or only in part.
    pub unreadable_files: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct UnreadableFile {
    pub path: String,
    pub reason: String,
}

impl IndexState {
    /// Says what a search may have missed, if anything.
    pub fn note(&self) -> Option<String> {
        let Self { passages, waiting_files, waiting_passages, unreadable_files } = *self;
        let sentences = [
            (waiting_files, format!("Not indexed yet: {}.", text::count(waiting_files, "file"))),
            (
                waiting_passages,
                format!("Found only by keywords as yet: {waiting_passages} of {}.", text::count(passages, "passage")),
            ),
            (
                unreadable_files,
                format!("Could not be read, or only in part: {}.", text::count(unreadable_files, "file")),
            ),
        ];
        let sentences: Vec<String> = sentences.into_iter().filter(|(count, _)| *count > 0).map(|(_, it)| it).collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

impl Runner {
    /// Brings the index up to date as far as `patience` allows, and searches it. A hit is always of a current file.
    pub async fn search_project(
        &self,
        project: &Project,
        search: ProjectSearch<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<ProjectHits> {
        if search.query.trim().is_empty() {
            return Err(Error::Usage("the query is empty".into()));
        }
        if !(1..=MAX_PROJECT_HITS).contains(&search.limit) {
            return Err(Error::Usage(format!("a search gives from 1 to {MAX_PROJECT_HITS} hits")));
        }
        let prefix = prefix_of(project, search.folder.unwrap_or_default()).await?;
        let catch_up = async {
            let began = Instant::now();
            self.wait_for_keywords(project, search.patience, on_delta).await?;
            let patience = search.patience.saturating_sub(began.elapsed());
            self.wait_for_vectors(project, ProjectSearch { patience, ..search }, on_delta).await
        };
        // On a full disk, for one, what is indexed can still be searched.
        if let Err(error) = catch_up.await {
            on_delta(Delta::Warning(format!("the project's index could not be brought up to date: {error}")));
        }

        let (index, mut hits) = (Index::of_project(project), Vec::new());
        // Until the inverted index has been made again, as after a restore, a search would have to wait for it.
        if index.stored.collection().await?.is_some_and(|collection| !collection.has_unindexed()) {
            let within = prefix.clone().map(|prefix| vec![prefix]);
            let query = Query { text: search.query, limit: search.limit, within, needs_all_words: false };
            hits = index.search(&query, Some(Meaning { models: &self.memory.models, on_delta })).await?;
        }
        // The path of one file is also a prefix of longer names.
        hits.retain(|hit| prefix.as_ref().is_none_or(|prefix| prefix.ends_with('/') || hit.name == *prefix));
        let hit = |Hit { name, version, passage: Passage { text, lines, page, heading, columns }, score }| ProjectHit {
            path: name,
            revision: version,
            text,
            lines,
            page,
            heading,
            columns,
            score,
        };
        Ok(ProjectHits { hits: hits.into_iter().map(hit).collect(), index: self.index_state(project).await? })
    }

    /// Indexes the project's new files by their keywords, however long that takes.
    pub async fn index_project(&self, project: &Project, on_delta: OnDelta<'_>) -> Result<IndexState> {
        self.wait_for_keywords(project, Duration::MAX, on_delta).await?;
        self.index_state(project).await
    }

    pub async fn index_state(&self, project: &Project) -> Result<IndexState> {
        let (documents, waiting_files) = (project.documents(), self.waiting_files(project).await?);
        let Some(collection) = documents.collection().await? else {
            return Ok(IndexState { waiting_files, ..IndexState::default() });
        };
        let (passages, unreadable_files) = (collection.entry_count, documents.backlog().await?.problems);
        let queued = if self.memory.models.embeddings.is_enabled() { collection.queued_count().await? } else { 0 };
        Ok(IndexState { passages, waiting_files, waiting_passages: queued.min(passages), unreadable_files })
    }

    async fn waiting_files(&self, project: &Project) -> Result<u64> {
        let documents = project.documents();
        match documents.collection().await? {
            Some(collection) if collection.has_unindexed() => Ok(project.file_count.max(1)),
            collection => {
                // A change that is taken over between these two reads is counted twice, and never not at all.
                let changed = project.count_changes_after(collection.map_or(0, |it| it.followed)).await?;
                Ok(changed + documents.backlog().await?.waiting)
            }
        }
    }

    /// Up to `limit` of the files that could not be read, whose paths come after `after`, in order.
    pub async fn unreadable_files(&self, project: &Project, after: &str, limit: u32) -> Result<Vec<UnreadableFile>> {
        let problems = project.documents().problems(after, limit).await?;
        Ok(problems.into_iter().map(|it| UnreadableFile { path: it.name, reason: it.reason }).collect())
    }

    /// Queues those files to be read again, as after a missing program has been installed.
    pub async fn retry_unreadable_files(&self, project: &Project) -> Result<()> {
        project.require(ProjectRole::Write)?;
        Ok(project.documents().retry_problems().await?)
    }

    /// The text of a version of a file, which is what the `lines` of its hits refer to.
    pub async fn project_text(&self, project: &Project, version: &FileVersion) -> Result<String> {
        if let Some(text) = project.documents().extracted_text(&version.path, version.revision).await? {
            return Ok(text);
        }
        let content = self.read_for_search(project, version).await;
        match content.problem {
            Some(why) if content.text.is_empty() => Err(Error::Usage(format!("cannot read {}: {why}", version.path))),
            _ => Ok(content.text),
        }
    }
}

/// What the paths in `folder` begin with. A wrong name is an error, since it would look like a lack of hits.
async fn prefix_of(project: &Project, folder: &str) -> Result<Option<String>> {
    let path = folder.strip_prefix(PROJECT_MOUNT).unwrap_or(folder).trim_start_matches("./").trim_matches('/');
    if path.is_empty() || path == "." {
        Ok(None)
    } else if !project.files(path, "", 1).await?.is_empty() {
        Ok(Some(format!("{path}/")))
    } else if project.file(path).await?.is_some() {
        Ok(Some(path.into()))
    } else {
        let why = format!("the project has no folder or file `{}`", text::one_line(path, 200));
        Err(Error::Refused(ErrorCode::NotFound, why))
    }
}
