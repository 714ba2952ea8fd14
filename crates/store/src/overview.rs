//! A thread's current files and state, read at a cost that does not depend on the length of its journal.
//!
//! The store keeps them as of a recent event, and a read adds the events that have come since. What is kept is never
//! more than a summary of the journal up to that event, so it is always safe for an update to be late or lost.

use std::collections::BTreeMap;

use chital_protocol::{
    Change, Choice, Effect, Entry, Event, FilePath, Hash, Lineage, Outcome, Record, Seq, Tally, Todo,
};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::{Error, Result, Thread, sql::sql, writer::Write};

/// A journal updates its overview each time it has grown by this many events, or changes as many files at once.
pub(crate) const UPDATE_PERIOD: usize = 128;
/// An update is stored if it took at least this many events and changes of files to compute.
const WORTH_STORING: usize = 16;
const PAGE: u32 = 2000;

/// The lead's state, apart from its conversation, and the totals of the whole thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// The newest event.
    pub seq: Seq,
    /// Whether the newest run uses memory. None if there has been no run.
    pub has_memory: Option<bool>,
    /// How the newest run stopped. None while it works.
    pub outcome: Option<Outcome>,
    pub todos: Vec<Todo>,
    pub choice: Choice,
    /// The model of the newest step, and the tokens that the step took.
    pub model: Option<String>,
    pub context_tokens: u64,
    /// What all agents have spent. Rewound work counts, and the events that a fork copied do not.
    pub spent: Tally,
    /// The paths of the mounts that are copies.
    pub copies: Vec<String>,
    pub presented: Vec<FilePath>,
}

/// A thread's files at one moment.
#[derive(Debug, Default)]
pub struct Files {
    /// Applied in order to an empty folder, these give the files.
    pub changes: Vec<Change>,
    pub presented: Vec<FilePath>,
}

impl Overview {
    /// Applies an event that no rewind has undone. Spending is counted apart, since it outlasts rewinds.
    pub(crate) fn apply(&mut self, Record { agent, event, .. }: &Record) {
        match event {
            Event::Copied { mount } => {
                self.copies.retain(|path| *path != mount.path);
                self.copies.push(mount.path.clone());
            }
            Event::CallFinished { effect: Some(Effect::Presented(paths)), .. } => {
                self.presented.retain(|path| !paths.contains(path));
                self.presented.extend(paths.iter().cloned());
            }
            _ if !agent.is_lead() => {}
            Event::CallFinished { effect: Some(Effect::Todos(todos)), .. } => self.todos.clone_from(todos),
            Event::PromptSet { prompt } => self.choice.clone_from(&prompt.choice),
            Event::ModelReplied { reply, .. } => {
                (self.model, self.context_tokens) = (Some(reply.model.clone()), reply.usage.total());
            }
            Event::RunStarted { memory, .. } => (self.has_memory, self.outcome) = (Some(*memory), None),
            _ if self.has_memory.is_none() => {}
            Event::RunResumed { memory, .. } => (self.has_memory, self.outcome) = (Some(*memory), None),
            Event::RunStopped { outcome } => self.outcome = Some(outcome.clone()),
            // A run that was under way at that step waits for a person to resume it.
            Event::Rewound { .. } | Event::Forked { .. } => {
                self.outcome = self.outcome.take().filter(|it| it.wait().is_none()).or(Some(Outcome::Interrupted));
            }
            _ => {}
        }
    }
}

/// What the events after a stored overview make of it.
#[derive(Default)]
struct Update {
    overview: Overview,
    changes: BTreeMap<FilePath, Option<Entry>>,
    /// After a rewind, the changes are those of the whole journal, and the stored files no longer count.
    replaces_files: bool,
    /// How many events and changes of files have been read.
    effort: usize,
}

/// An [`Update`] in the form in which it is stored.
pub struct OverviewRows {
    pub seq: Seq,
    pub body: String,
    /// By the hash of its path, each changed file's JSON, or None if it has been deleted.
    pub files: BTreeMap<String, Option<String>>,
    pub replaces_files: bool,
}

impl Update {
    fn rows(&self) -> Result<Option<OverviewRows>> {
        if self.effort < WORTH_STORING {
            return Ok(None);
        }
        let mut files = BTreeMap::new();
        for (path, entry) in &self.changes {
            let change = entry.is_some().then(|| Change { path: path.clone(), entry: entry.clone() });
            files.insert(path_hash(path), change.as_ref().map(serde_json::to_string).transpose()?);
        }
        let (seq, body) = (self.overview.seq, serde_json::to_string(&self.overview)?);
        Ok(Some(OverviewRows { seq, body, files, replaces_files: self.replaces_files }))
    }
}

fn path_hash(path: &FilePath) -> String {
    Hash::of(&path.to_bytes()).to_string()
}

impl Thread {
    pub async fn overview(&self) -> Result<Overview> {
        let update = self.catch_up(self.stored_overview().await?).await?;
        self.store_in_background(&update)?;
        Ok(update.overview)
    }

    /// The current files: all of them, or `only` the one at this path.
    pub async fn files(&self, only: Option<&FilePath>) -> Result<Files> {
        // One statement reads both tables, so that they are of the same event.
        let selection = if only.is_some() { "path_hash = $2" } else { "$2 IS NULL" };
        let query = sql(format!(
            "SELECT TRUE, body FROM overviews WHERE root = $1
             UNION ALL SELECT FALSE, body FROM overview_files WHERE root = $1 AND {selection}"
        ));
        let rows: Vec<(bool, String)> = query.bind(self.key).bind(only.map(path_hash)).all(&self.database).await?;
        let (mut stored, mut changes) = (Overview::default(), Vec::<Change>::new());
        for (is_overview, body) in rows {
            match is_overview {
                true => stored = serde_json::from_str(&body)?,
                false => changes.push(serde_json::from_str(&body)?),
            }
        }
        let update = self.catch_up(stored).await?;
        self.store_in_background(&update)?;
        if update.replaces_files {
            changes.clear();
        }
        let newer = update.changes.into_iter().filter(|(path, _)| only.is_none_or(|only| only == path));
        changes.extend(newer.map(|(path, entry)| Change { path, entry }));
        Ok(Files { changes, presented: update.overview.presented })
    }

    /// Brings the stored overview up to date, so that the next request need not. A failure only leaves that to it.
    pub async fn update_overview(&self) {
        let update = async {
            match self.catch_up(self.stored_overview().await?).await?.rows()? {
                Some(rows) => self.store_overview(rows).await,
                None => Ok(()),
            }
        };
        let _ = update.await;
    }

    async fn stored_overview(&self) -> Result<Overview> {
        let query = sql("SELECT body FROM overviews WHERE root = $1").bind(self.key);
        let body: Option<String> = query.optional(&self.database).await?;
        Ok(body.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// Reads the events after `overview`. If one is a rewind, it starts again from the first event.
    async fn catch_up(&self, overview: Overview) -> Result<Update> {
        let mut update = Update { overview, ..Update::default() };
        let mut lineage = Lineage::of(&[]);
        loop {
            let page = self.records_after(update.overview.seq, PAGE).await?;
            if Lineage::of(&page).rewound_at() > lineage.rewound_at() {
                update = Update { replaces_files: true, ..Update::default() };
                lineage = self.lineage().await?;
                continue;
            }
            for record @ Record { seq, event, .. } in &page {
                update.overview.seq = *seq;
                update.effort += 1 + event.changes().len();
                match event {
                    Event::Forked { .. } => update.overview.spent = Tally::default(),
                    event => update.overview.spent.count(event),
                }
                if lineage.contains(*seq) {
                    update.overview.apply(record);
                    update.changes.extend(event.changes().iter().map(|it| (it.path.clone(), it.entry.clone())));
                }
            }
            if page.len() < PAGE as usize {
                return Ok(update);
            }
        }
    }

    /// A read must neither wait for a busy database nor fail on a full disk.
    fn store_in_background(&self, update: &Update) -> Result<()> {
        if let Some(rows) = update.rows()? {
            let thread = self.clone();
            tokio::spawn(async move { thread.store_overview(rows).await });
        }
        Ok(())
    }

    /// Does nothing if a newer overview has been stored meanwhile, or the thread has been deleted.
    async fn store_overview(&self, rows: OverviewRows) -> Result<()> {
        if self.database.cluster().is_none() {
            // The journals' own connection stores it, so that no task holds SQLite's lock while its runtime is blocked.
            let (done, outcome) = oneshot::channel();
            self.database.writer.commit(Write { root: self.key, overview: Some(rows), ..Write::default() }, done);
            return outcome.await.map_err(|_| Error::Closed)?;
        }
        let is_current = "EXISTS (SELECT FROM overviews WHERE root = $1 AND seq = $2)";
        let store = sql(format!(
            "INSERT INTO overviews (root, seq, body) SELECT key, $2, $3 FROM threads WHERE key = $1 AND owner <> ''
                 ON CONFLICT (root) DO UPDATE SET seq = $2, body = $3 WHERE overviews.seq < $2;
             DELETE FROM overview_files WHERE root = $1 AND $4 AND {is_current};
             DELETE FROM overview_files WHERE root = $1 AND path_hash IN (SELECT json_object_keys($5::json)) AND {is_current};
             INSERT INTO overview_files (root, path_hash, body)
                 SELECT $1, key, value FROM json_each_text($5::json) WHERE value IS NOT NULL AND {is_current}"
        ));
        let store = store.bind(self.key).bind(rows.seq).bind(rows.body).bind(rows.replaces_files);
        store.bind(serde_json::to_string(&rows.files)?).run(&self.database).await
    }
}
