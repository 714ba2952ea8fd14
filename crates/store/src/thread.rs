//! Operations on a thread that need no lock: reading it, posting to its inbox and forking it.

use std::{ops::RangeInclusive, sync::Arc};

use chital_protocol::{AgentId, Event, InboxMessage, Lineage, Owner, Record, Seq, StepId, Tally, ThreadId, Waiting};
use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use crate::sql::{On, Sql, spawned, sql};
use crate::{
    Error, Journal, Result, Status, Summary, ThreadFilter,
    database::{BLOBS, Database, writer_of},
    listing,
};

#[derive(Clone)]
pub struct Thread {
    pub(crate) database: Arc<Database>,
    pub(crate) key: i64,
    owner: Owner,
    id: ThreadId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InboxEntry {
    pub id: i64,
    pub message: InboxMessage,
}

impl Thread {
    pub(crate) fn new(database: Arc<Database>, key: i64, owner: Owner, id: ThreadId) -> Self {
        Self { database, key, owner, id }
    }

    pub fn id(&self) -> &ThreadId {
        &self.id
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// A file name that no other thread has or will have, whoever owns it.
    pub fn unique_name(&self) -> String {
        format!("{}.{:016x}", self.id, self.key)
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::NoSuchThread(self.id.clone())
    }

    pub async fn lock(&self) -> Result<Journal> {
        let lock = self.database.lease(&writer_of(self.key)).await?;
        let lock = lock.ok_or_else(|| Error::InUse(self.id.clone()))?;
        let query = sql("SELECT (SELECT COALESCE(MAX(seq), 0) FROM events WHERE root = $1)
             FROM threads WHERE key = $1 AND owner <> ''");
        let last_seq = query.bind(self.key).optional(&self.database).await?;
        Ok(Journal::new(self.clone(), last_seq.ok_or_else(|| self.not_found())?, lock))
    }

    pub async fn status(&self) -> Result<Status> {
        let query = sql("SELECT status, FALSE FROM threads WHERE key = $1 AND owner <> ''").on_postgres(
            "SELECT status, EXISTS (SELECT FROM held WHERE name = writer_of($1)) FROM threads WHERE key = $1 AND owner <> ''",
        );
        let stored = query.bind(self.key).optional(&self.database).await?;
        listing::read_status(stored.ok_or_else(|| self.not_found())?, &self.database, self.key)
    }

    /// In a cluster, the id of the thread's one up-to-date working folder.
    pub async fn folder_mark(&self) -> Result<Option<String>> {
        let mark = sql("SELECT folder FROM threads WHERE key = $1").bind(self.key).optional(&self.database).await?;
        mark.ok_or_else(|| self.not_found())
    }

    pub async fn summary(&self) -> Result<Summary> {
        let filter = ThreadFilter { id: Some(self.id.to_string()), ..ThreadFilter::default() };
        listing::threads(&self.database, &self.owner, &filter).await?.pop().ok_or_else(|| self.not_found())
    }

    /// Sets the title if one is given, and merges `metadata` in as a JSON merge patch.
    pub async fn describe(&self, title: Option<&str>, metadata: &Map<String, Value>) -> Result<()> {
        let _gate = self.database.write_gate().await;
        let mut transaction = self.database.begin_locked(&self.unique_name()).await?;
        let old: Option<String> =
            sql("SELECT metadata FROM threads WHERE key = $1").bind(self.key).optional(&mut transaction).await?;
        let mut merged = serde_json::from_str(old.as_deref().unwrap_or("{}"))?;
        merge(&mut merged, metadata);
        let update = sql("UPDATE threads SET title = COALESCE($2, title), metadata = $3 WHERE key = $1");
        update.bind(self.key).bind(title).bind(serde_json::to_string(&merged)?).execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// The sequence number of the newest event, or 0.
    pub async fn last_seq(&self) -> Result<Seq> {
        sql("SELECT COALESCE(MAX(seq), 0) FROM events WHERE root = $1").bind(self.key).one(&self.database).await
    }

    /// Returns at most `limit` of the events after `seq`.
    pub async fn records_after(&self, seq: Seq, limit: u32) -> Result<Vec<Record>> {
        let query =
            sql("SELECT seq, at, agent, kind, body FROM events WHERE root = $1 AND seq > $2 ORDER BY seq LIMIT +$3");
        self.read_records(query.bind(self.key).bind(seq).bind(limit)).await
    }

    /// At most `limit` of an agent's events within `range`, the newest first.
    pub async fn records_back(&self, agent: AgentId, range: RangeInclusive<Seq>, limit: u32) -> Result<Vec<Record>> {
        let query = sql("SELECT seq, at, agent, kind, body FROM events
             WHERE root = $1 AND agent = $2 AND seq BETWEEN $3 AND $4 ORDER BY seq DESC LIMIT +$5");
        self.read_records(query.bind(self.key).bind(agent.0).bind(*range.start()).bind(*range.end()).bind(limit)).await
    }

    /// Works out which events no rewind has undone. Only the rewind events are read.
    pub async fn lineage(&self) -> Result<Lineage> {
        let query =
            sql("SELECT seq, at, agent, kind, body FROM events WHERE root = $1 AND kind = 'rewound' ORDER BY seq");
        Ok(Lineage::of(&self.read_records(query.bind(self.key)).await?))
    }

    /// The cost of extracting facts from the thread. Those model calls are not in its journal.
    pub async fn spent_on_memory(&self) -> Result<Tally> {
        let mut spent = Tally::default();
        let query = sql("SELECT body FROM memory_calls WHERE root = $1").bind(self.key);
        for body in query.all::<String>(&self.database).await? {
            spent.count(&serde_json::from_str(&body)?);
        }
        Ok(spent)
    }

    pub async fn records(&self) -> Result<Vec<Record>> {
        self.records_in(None, 0..=Seq::MAX).await
    }

    /// Returns one agent's events, with the rewinds and forks, which affect all agents.
    pub async fn records_of(&self, agent: AgentId) -> Result<Vec<Record>> {
        self.records_in(Some(agent), 0..=Seq::MAX).await
    }

    /// The events within `range`. With `agent`, only those that [`records_of`](Self::records_of) gives.
    pub async fn records_in(&self, agent: Option<AgentId>, range: RangeInclusive<Seq>) -> Result<Vec<Record>> {
        let query = sql("SELECT seq, at, agent, kind, body FROM events WHERE root = $1 AND seq BETWEEN $3 AND $4
             AND ($2 IS NULL OR agent = $2 OR kind IN ('rewound', 'forked')) ORDER BY seq");
        let query = query.bind(self.key).bind(agent.map(|agent| agent.0));
        self.read_records(query.bind(*range.start()).bind(*range.end())).await
    }

    pub(crate) async fn read_records(&self, query: Sql) -> Result<Vec<Record>> {
        query.all(&self.database).await?.into_iter().map(record).collect()
    }

    pub async fn post(&self, message: &InboxMessage) -> Result<()> {
        self.post_on(&self.database, message).await
    }

    /// Posts a person's answer, unless another has been posted or acted on since the caller read the inbox as `entries`
    /// and then the journal up to `seq`. Returns whether it did.
    pub async fn post_answer(&self, message: InboxMessage, entries: &[InboxEntry], seq: Seq) -> Result<bool> {
        let is_answer =
            |it: &&InboxEntry| matches!(it.message, InboxMessage::Answer { .. } | InboxMessage::Reply { .. });
        let known = entries.iter().filter(is_answer).count() as u64;
        let thread = self.clone();
        // The caller may be an agent, whose future must not hold a transaction.
        spawned(async move {
            let mut transaction = thread.database.begin_locked(&thread.unique_name()).await?;
            let query =
                sql("SELECT (SELECT COUNT(*) FROM inbox WHERE root = $1 AND body ->> 'type' IN ('answer', 'reply')),
                 EXISTS (SELECT 1 FROM events WHERE root = $1 AND seq > $2
                     AND kind IN ('approval_answered', 'user_message', 'rewound'))");
            if query.bind(thread.key).bind(seq).one::<(u64, bool)>(&mut transaction).await? != (known, false) {
                return Ok(false);
            }
            thread.post_on(&mut transaction, &message).await?;
            transaction.commit().await.map(|()| true)
        })
        .await
    }

    async fn post_on(&self, on: impl Into<On<'_>>, message: &InboxMessage) -> Result<()> {
        let insert = sql(
            "INSERT INTO inbox (root, id, body) SELECT $1, COALESCE(MAX(id), 0) + 1, $2 FROM inbox WHERE root = $1",
        )
        .on_postgres("INSERT INTO inbox (root, body) VALUES ($1, $2)");
        insert.bind(self.key).bind(serde_json::to_string(message)?).run(on).await
    }

    /// Drops the messages that were meant for a run's next step.
    pub async fn discard_steering(&self) -> Result<()> {
        let delete = sql("DELETE FROM inbox WHERE root = $1 AND body ->> 'type' IN ('steer', 'reply')");
        delete.bind(self.key).run(&self.database).await
    }

    pub async fn remove_from_inbox(&self, message: &InboxMessage) -> Result<()> {
        let delete = sql("DELETE FROM inbox WHERE root = $1 AND body = $2");
        delete.bind(self.key).bind(serde_json::to_string(message)?).run(&self.database).await
    }

    /// A cheap check for callers that poll. The answer may be a moment out of date.
    pub async fn had_inbox_entries(&self) -> Result<bool> {
        self.database.inboxes.had_inbox_entries(&self.database, self.key).await
    }

    /// The inbox, oldest first.
    pub async fn inbox(&self) -> Result<Vec<InboxEntry>> {
        let rows: Vec<(i64, String)> =
            sql("SELECT id, body FROM inbox WHERE root = $1 ORDER BY id").bind(self.key).all(&self.database).await?;
        rows.into_iter().map(|(id, body)| Ok(InboxEntry { id, message: serde_json::from_str(&body)? })).collect()
    }

    /// Creates a thread with copies of the events up to `through`, which ends `step`. The two threads share blobs.
    pub async fn fork(&self, id: &ThreadId, step: StepId, through: Seq, waiting: &Waiting) -> Result<Self> {
        let mut transaction = self.database.begin().await?;
        transaction.share(BLOBS).await?;
        if !sql("SELECT 1 FROM threads WHERE key = $1 AND owner <> ''").bind(self.key).exists(&mut transaction).await? {
            return Err(self.not_found());
        }
        let key = insert(&mut transaction, &self.owner, id).await?.ok_or_else(|| Error::ThreadExists(id.clone()))?;
        let copied = sql("INSERT INTO events (root, seq, agent, at, kind, body)
                 SELECT $2, seq, agent, at, kind, body FROM events WHERE root = $1 AND seq <= $3;
             INSERT INTO blob_refs (root, hash, seq) SELECT $2, hash, seq FROM blob_refs WHERE root = $1 AND seq <= $3;
             UPDATE threads SET copied_seq = $3, title = source.title, waiting = NULLIF($4, 'null'), status = $5,
                 project = source.project FROM (SELECT title, project FROM threads WHERE key = $1) AS source WHERE key = $2");
        let status = if waiting.has_stopped_run { Status::Waiting } else { Status::Idle };
        let copied = copied.bind(self.key).bind(key).bind(through).bind(crate::waiting::encode(waiting));
        if copied.bind(status.as_str()).execute(&mut transaction).await? == 0 {
            return Err(self.not_found());
        }
        crate::titles::number_fork(&mut transaction, self.owner.as_str(), key).await?;
        let event = Event::Forked { from: self.id.to_string(), at_step: step.number, of: step.agent };
        let forked = sql("INSERT INTO events (root, seq, agent, at, kind, body) VALUES ($1, $2, 0, $3, 'forked', $4)");
        let forked = forked.bind(key).bind(through + 1).bind(Utc::now());
        forked.bind(serde_json::to_string(&event)?).execute(&mut transaction).await?;
        transaction.commit().await?;
        let copy = Self::new(self.database.clone(), key, self.owner.clone(), id.clone());
        copy.update_overview().await;
        Ok(copy)
    }
}

/// `seq`, `at`, `agent`, `kind` and `body`.
pub(crate) type EventRow = (Seq, DateTime<Utc>, u32, String, String);

pub(crate) fn record((seq, at, agent, kind, body): EventRow) -> Result<Record> {
    let event =
        Event::decode(&kind, &body).map_err(|error| Error::UnreadableEvent { seq, reason: error.to_string() })?;
    Ok(Record { seq, at, agent: AgentId(agent), event })
}

/// Adds a thread and returns its key, unless the owner has one of that id.
pub(crate) async fn insert(on: impl Into<On<'_>>, owner: &Owner, id: &ThreadId) -> Result<Option<i64>> {
    let key = fastrand::i64(1..);
    let insert =
        sql("INSERT INTO threads (key, owner, id, created_at, active_at, status) VALUES ($1, $2, $3, $4, $4, $5)
         ON CONFLICT (owner, id) DO NOTHING");
    let inserted =
        insert.bind(key).bind(owner).bind(id).bind(Utc::now()).bind(Status::Idle.as_str()).execute(on).await?;
    Ok((inserted == 1).then_some(key))
}

/// Applies a JSON merge patch (RFC 7396).
fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match value {
            Value::Null => _ = target.shift_remove(key),
            Value::Object(patch) => {
                let inner = target.entry(key).or_insert(Value::Null);
                let mut merged = if let Value::Object(old) = inner.take() { old } else { Map::new() };
                merge(&mut merged, patch);
                *inner = merged.into();
            }
            value => _ = target.insert(key.clone(), value.clone()),
        }
    }
}
