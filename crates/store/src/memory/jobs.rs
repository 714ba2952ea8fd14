//! The queue of threads whose new events have yet to be added to memory.
//!
//! A job commits its results together with its progress, so a crash never makes it produce them twice.

use std::{collections::HashSet, time::Duration};

use chital_protocol::{Event, Owner, Record, Seq, ThreadId};
use chrono::{DateTime, Utc};

use super::{Claim, IndexedTurn, Indexer, Kind, Memories, Saved};
use crate::{
    Lease, Result, Store,
    database::learner_of,
    sql::sql,
    thread::{EventRow, record},
};

pub struct Job {
    root: i64,
    pub thread: String,
    /// Events up to this one are to be remembered.
    pub due: Seq,
    /// Events up to this one have been stored as turns.
    pub stored: Seq,
    /// Events up to this one have been read for facts.
    pub learned: Seq,
    /// How many attempts in a row have failed.
    pub failures: u32,
    pub retry_at: DateTime<Utc>,
    pub error: Option<String>,
}

/// Selects some of a user's jobs.
#[derive(Clone, Copy)]
pub enum Jobs<'a> {
    All,
    Of(&'a ThreadId),
    Except(&'a ThreadId),
}

impl Store {
    /// Returns the users who have memory switched on and a job that is due.
    pub async fn owners_with_memory_jobs(&self) -> Result<Vec<Owner>> {
        let query = sql(
            "SELECT owner FROM memory_jobs WHERE learned < due AND retry_at <= $1 EXCEPT SELECT owner FROM memory_off",
        );
        let names: Vec<String> = query.bind(Utc::now()).all(&self.0).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

impl Memories {
    /// Returns the jobs that have work left for these memories, oldest first.
    pub async fn jobs(&self, which: Jobs<'_>) -> Result<Vec<Job>> {
        let query = sql("SELECT memory_jobs.root, id, due, filed, learned, failures, retry_at, error FROM memory_jobs
             JOIN threads ON key = memory_jobs.root JOIN events ON events.root = key AND seq = due
             WHERE memory_jobs.owner = $1 AND learned < due AND ($2 IS NULL OR id = $2) AND id <> $3
             AND COALESCE(project, '') = $4 ORDER BY at");
        let (only, except) = match which {
            Jobs::All => (None, ""),
            Jobs::Of(thread) => (Some(thread.as_str()), ""),
            Jobs::Except(thread) => (None, thread.as_str()),
        };
        let query = query.bind(&self.user).bind(only).bind(except).bind(self.threads_project());
        let job = |row| {
            let (root, thread, due, stored, learned, failures, retry_at, error) = row;
            Job { root, thread, due, stored, learned, failures, retry_at, error }
        };
        Ok(query.all(&self.database).await?.into_iter().map(job).collect())
    }

    /// Whether another thread finished before `by`, and its job has neither ended nor failed.
    pub async fn is_learning(&self, except: &ThreadId, by: DateTime<Utc>) -> Result<bool> {
        let query = sql("SELECT 1 FROM memory_jobs
             JOIN threads ON key = memory_jobs.root JOIN events ON events.root = key AND seq = due
             WHERE memory_jobs.owner = $1 AND learned < due AND failures = 0 AND status = 'done' AND id <> $2 AND at <= $3");
        query.bind(&self.user).bind(except).bind(by).exists(&self.database).await
    }

    /// Takes a job's lease. Returns None if another process has it, or has worked on the job since it was listed.
    pub async fn claim(&self, job: &Job) -> Result<Option<Lease>> {
        let Some(lease) = self.database.try_lease(&learner_of(job.root)).await? else { return Ok(None) };
        let open = sql("SELECT 1 FROM memory_jobs WHERE root = $1 AND learned = $2 AND failures = $3");
        Ok(open.bind(job.root).bind(job.learned).bind(job.failures).exists(&self.database).await?.then_some(lease))
    }

    /// Returns the events that a job reads: the newest `prompt_set`, then the lead's messages, starts, stops, rewinds
    /// and calls that forgot a fact, beginning with the run that contains the event `from`.
    pub async fn records(&self, job: &Job, from: Seq) -> Result<Vec<Record>> {
        let query = sql(r#"SELECT * FROM (SELECT seq, at, agent, kind, body FROM events
                 WHERE root = $1 AND seq <= $3 AND agent = 0 AND kind = 'prompt_set' ORDER BY seq DESC LIMIT 1) AS prompt
             UNION ALL SELECT * FROM (SELECT seq, at, agent, kind, body FROM events
                 WHERE root = $1 AND seq <= $3 AND agent = 0
                 AND (kind IN ('run_started', 'run_resumed', 'user_message', 'run_stopped', 'rewound')
                     OR kind = 'call_finished' AND body LIKE '%"effect":{"forgot":%')
                 AND seq >= COALESCE((SELECT seq FROM events WHERE root = $1 AND seq <= $2 AND agent = 0
                     AND kind IN ('run_started', 'run_resumed') ORDER BY seq DESC LIMIT 1), 0)
                 ORDER BY seq) AS said"#);
        let rows: Vec<EventRow> = query.bind(job.root).bind(from).bind(job.due).all(&self.database).await?;
        rows.into_iter().map(record).collect()
    }

    /// Stores the job's turns. Events from `first` on will be read for facts, even those that were read before.
    pub async fn store_turns(&self, job: &mut Job, turns: &[IndexedTurn], first: Seq) -> Result<()> {
        let mut transaction = self.begin().await?;
        let moved =
            sql("UPDATE memory_jobs SET filed = $3, learned = CASE WHEN learned < $4 THEN learned ELSE $4 - 1 END
             WHERE root = $1 AND filed = $2 AND (SELECT COALESCE(project, '') FROM threads WHERE key = $1) = $5");
        let moved = moved.bind(job.root).bind(job.stored).bind(job.due).bind(first).bind(self.threads_project());
        let moved = moved.execute(&mut transaction).await?;
        if moved == 1 && !turns.is_empty() {
            self.insert_turns(&mut transaction, Some(job.root), turns).await?;
        }
        (job.stored, job.learned) = (job.due, job.learned.min(first - 1));
        transaction.commit().await
    }

    /// Removes the remembered turns that were made from these events.
    pub async fn withdraw_turns(&self, job: &Job, events: &[Seq]) -> Result<()> {
        let mut transaction = self.begin().await?;
        let stored = sql("SELECT entry, id FROM search_entries JOIN memory_turns ON entry = key WHERE root = $1");
        let events: HashSet<String> = events.iter().map(Seq::to_string).collect();
        let mut entries: Vec<(i64, String)> = stored.bind(job.root).all(&mut transaction).await?;
        entries.retain(|(_, id)| events.contains(id));
        if !entries.is_empty() {
            self.revise_index(&mut transaction, Kind::Turns).await?;
        }
        for (entry, _) in entries {
            sql("DELETE FROM search_entries WHERE key = $1").bind(entry).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    /// Stores the facts found in the events up to `through`, unless the thread has been deleted or moved meanwhile,
    /// or memory has been cleared.
    pub async fn learn(&self, job: &mut Job, through: Seq, claims: Vec<Claim>, indexer: Indexer) -> Result<Vec<Saved>> {
        let mut transaction = self.begin().await?;
        let moved = sql("UPDATE memory_jobs SET learned = $3, failures = 0, retry_at = 0, error = NULL
             WHERE root = $1 AND learned = $2 AND filed >= $3
             AND (SELECT COALESCE(project, '') FROM threads WHERE key = $1) = $4");
        let moved = moved.bind(job.root).bind(job.learned).bind(through).bind(self.threads_project());
        let moved = moved.execute(&mut transaction).await?;
        if moved == 0 {
            job.learned = job.due;
            return Ok(Vec::new());
        }
        let mut kept = Vec::new();
        for claim in claims {
            kept.extend((!self.was_forgotten(&mut transaction, &claim.fact, indexer).await?).then_some(claim));
        }
        let saved = self.insert_facts(&mut transaction, kept, indexer).await?;
        transaction.commit().await?;
        (job.learned, job.failures) = (through, 0);
        Ok(saved)
    }

    pub async fn postpone(&self, job: &Job, wait: Duration, error: &str) -> Result<()> {
        let update = sql("UPDATE memory_jobs SET failures = failures + 1, retry_at = $2, error = $3 WHERE root = $1");
        update.bind(job.root).bind(Utc::now() + wait).bind(error).run(&self.database).await
    }

    /// Adds the cost of a `model_used` event to the job's thread.
    pub async fn record_cost(&self, job: &Job, call: &Event) -> Result<()> {
        let insert = sql("INSERT INTO memory_calls (root, at, body) SELECT key, $2, $3 FROM threads WHERE key = $1");
        insert.bind(job.root).bind(Utc::now()).bind(serde_json::to_string(call)?).run(&self.database).await
    }
}
