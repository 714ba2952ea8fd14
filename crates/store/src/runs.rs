//! The stored rows of the run queue. This crate treats a run's request and ending as opaque JSON.

use chital_protocol::{Owner, Seq};
use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::sql::sql;
use crate::{Result, Store, Thread, conversations::UNARCHIVE, tables::Insert};

const COLUMNS: &str =
    "runs.key, runs.id, threads.id, request, about, runs.created_at, updated_at, first_seq, last_seq, halt, ending,
     is_held, is_local
    FROM runs JOIN threads ON threads.key = root";

/// The `about` of a row that is no run, but asks a cluster's worker to start an app. No list of runs has such a row.
pub const APP_START: &str = "app start";
pub(crate) const IS_RUN: &str = r#"about <> '"app start"'"#;

const RELEASE: &str = "UPDATE runs SET is_held = FALSE WHERE root = $1 AND ending IS NULL AND is_held";

#[derive(Clone, Debug)]
pub struct Run {
    pub key: i64,
    pub id: String,
    pub thread: String,
    pub request: Value,
    pub about: Value,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// The run's first event. None until the run has started.
    pub first_seq: Option<Seq>,
    pub last_seq: Option<Seq>,
    pub halt: Option<Halt>,
    /// How the run ended. A run without an ending is called open.
    pub ending: Option<Value>,
    /// A held run waits until another run of its thread is done.
    pub is_held: bool,
    /// A local run was queued by a process other than a server, and does not make a server start on the thread.
    pub is_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Halt {
    /// Stop, and keep what was done.
    Interrupt,
    /// Stop, and rewind to before the run.
    Rollback,
}

pub struct NewRun<'a> {
    pub id: &'a str,
    pub request: &'a Value,
    pub about: &'a Value,
    /// Refuse the run if its thread has an open run.
    pub is_alone: bool,
    /// The event at which the question that this run answers was asked. A second answer is refused.
    pub answers: Option<Seq>,
    /// Refuse the run if its owner has this many open runs.
    pub most_open: u32,
    pub is_held: bool,
    pub is_local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Added {
    Yes,
    /// The owner already has a run with this id.
    Known,
    Busy,
    TooMany,
    Answered,
}

type Time = DateTime<Utc>;
/// The values of [`COLUMNS`].
type Row = (
    i64,
    String,
    String,
    String,
    String,
    Time,
    Time,
    Option<Seq>,
    Option<Seq>,
    Option<String>,
    Option<String>,
    bool,
    bool,
);

fn read(row: Row) -> Result<Run> {
    let (key, id, thread, request, about, created_at, updated_at, first_seq, last_seq, halt, ending, is_held, is_local) =
        row;
    Ok(Run {
        key,
        id,
        thread,
        request: serde_json::from_str(&request)?,
        about: serde_json::from_str(&about)?,
        created_at,
        updated_at,
        first_seq,
        last_seq,
        halt: halt.map(|it| if it == "rollback" { Halt::Rollback } else { Halt::Interrupt }),
        ending: ending.as_deref().map(serde_json::from_str).transpose()?,
        is_held,
        is_local,
    })
}

impl Store {
    pub async fn run(&self, owner: &Owner, id: &str) -> Result<Option<Run>> {
        let query = sql(format!("SELECT {COLUMNS} WHERE runs.owner = $1 AND runs.id = $2"));
        query.bind(owner).bind(id).optional(&self.0).await?.map(read).transpose()
    }

    /// Returns the owner's runs, newest first. `tagged` selects those whose `about` has that key and value.
    pub async fn runs(&self, owner: &Owner, tagged: Option<(&str, &str)>, limit: u32, offset: u32) -> Result<Vec<Run>> {
        let query = format!(
            "SELECT {COLUMNS} WHERE runs.owner = $1 AND {IS_RUN} AND ($2 IS NULL OR about ->> $2 = $3)
             ORDER BY runs.key DESC LIMIT +$4 OFFSET $5"
        );
        let (key, value) = tagged.unzip();
        let query = sql(query).bind(owner).bind(key).bind(value).bind(limit).bind(offset);
        query.all(&self.0).await?.into_iter().map(read).collect()
    }

    /// Returns the owner's runs that have ended since then, newest first.
    pub async fn runs_ended_since(&self, owner: &Owner, since: DateTime<Utc>, limit: u32) -> Result<Vec<Run>> {
        let query = sql(format!(
            "SELECT {COLUMNS} WHERE runs.owner = $1 AND {IS_RUN} AND ending IS NOT NULL AND updated_at >= $2
             ORDER BY updated_at DESC LIMIT +$3"
        ));
        query.bind(owner).bind(since).bind(limit).all(&self.0).await?.into_iter().map(read).collect()
    }

    /// Returns all users' threads that have an open run, ordered by their oldest run.
    pub async fn threads_with_open_runs(&self) -> Result<Vec<Thread>> {
        self.threads_with_runs("TRUE").await
    }

    /// Returns the threads with an open run that a server has to work on or stop.
    pub async fn threads_to_serve(&self) -> Result<Vec<Thread>> {
        self.threads_with_runs("(halt IS NOT NULL OR NOT (is_held OR is_local))").await
    }

    async fn threads_with_runs(&self, condition: &str) -> Result<Vec<Thread>> {
        let query = sql(format!(
            "SELECT root, threads.owner, threads.id FROM runs JOIN threads ON threads.key = root
             WHERE ending IS NULL AND {condition} GROUP BY root, threads.owner, threads.id ORDER BY MIN(runs.key)"
        ));
        Ok(query.all(&self.0).await?.into_iter().filter_map(|row| self.thread_of(row)).collect())
    }

    /// Returns all users' threads that a queued run left waiting, and that now have an answer in their inbox.
    pub async fn answered_threads(&self) -> Result<Vec<Thread>> {
        let query = sql("SELECT DISTINCT key, owner, threads.id FROM inbox JOIN threads ON key = root
             WHERE status = 'waiting' AND body ->> 'type' IN ('answer', 'reply')
             AND (SELECT MAX(last_seq) FROM runs WHERE root = threads.key AND NOT is_local)
                 = (SELECT MAX(seq) FROM events WHERE root = threads.key)");
        Ok(query.all(&self.0).await?.into_iter().filter_map(|row| self.thread_of(row)).collect())
    }
}

impl Thread {
    pub async fn add_run(&self, run: NewRun<'_>) -> Result<Added> {
        let _gate = self.database.write_gate().await;
        let mut transaction = self.database.begin_locked(&format!("runs of {}", self.owner().as_str())).await?;
        let query = sql(format!("SELECT EXISTS (SELECT 1 FROM runs WHERE owner = $1 AND id = $2),
                 EXISTS (SELECT 1 FROM runs WHERE root = $3 AND {IS_RUN} AND ending IS NULL AND NOT is_held AND (is_local = $4)),
                 (SELECT COUNT(*) FROM runs WHERE owner = $1 AND ending IS NULL),
                 EXISTS (SELECT 1 FROM threads WHERE key = $3 AND owner <> '')"));
        let query = query.bind(self.owner()).bind(run.id).bind(self.key).bind(run.is_local);
        match query.one::<(bool, bool, u32, bool)>(&mut transaction).await? {
            (.., false) => return Err(self.not_found()),
            (true, ..) => return Ok(Added::Known),
            (_, true, ..) if run.is_alone => return Ok(Added::Busy),
            (_, _, open, _) if run.most_open <= open => return Ok(Added::TooMany),
            _ => {}
        }
        if let Some(seq) = run.answers {
            let answered = sql("SELECT 1 FROM runs WHERE root = $1 AND ending IS NULL AND first_seq IS NULL
                     AND request ->> 'answers' IS NOT NULL
                 UNION ALL SELECT 1 FROM events WHERE root = $1 AND seq > $2 AND kind = 'user_message' AND body ->> 'from' IS NULL");
            if answered.bind(self.key).bind(seq).exists(&mut transaction).await? {
                return Ok(Added::Answered);
            }
        }
        let insert =
            sql("INSERT INTO runs (root, owner, id, request, about, created_at, updated_at, is_held, is_local)
             VALUES ($1, $2, $3, $4, $5, $6, $6, $7, $8)");
        let insert = insert.bind(self.key).bind(self.owner()).bind(run.id).bind(run.request).bind(run.about);
        insert.bind(Utc::now()).bind(run.is_held).bind(run.is_local).execute(&mut transaction).await?;
        if run.about.as_str() != Some(APP_START) {
            sql(UNARCHIVE).bind(self.key).run(&mut transaction).await?;
        }
        transaction.commit().await?;
        Ok(Added::Yes)
    }

    /// Returns all the thread's runs, oldest first.
    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.select_runs("", u32::MAX).await
    }

    pub async fn open_runs(&self, limit: u32) -> Result<Vec<Run>> {
        self.select_runs("AND ending IS NULL", limit).await
    }

    pub async fn newest_run(&self) -> Result<Option<Run>> {
        let newest = format!("AND runs.key = (SELECT MAX(key) FROM runs WHERE root = $1 AND {IS_RUN})");
        Ok(self.select_runs(&newest, 1).await?.pop())
    }

    /// The oldest open row that is an [`APP_START`].
    pub async fn queued_app_start(&self) -> Result<Option<Run>> {
        let query =
            format!("SELECT {COLUMNS} WHERE root = $1 AND ending IS NULL AND NOT {IS_RUN} ORDER BY runs.key LIMIT 1");
        sql(query).bind(self.key).optional(&self.database).await?.map(read).transpose()
    }

    pub async fn last_started_run(&self) -> Result<Option<Run>> {
        Ok(self.select_runs("AND first_seq = (SELECT MAX(first_seq) FROM runs WHERE root = $1)", 1).await?.pop())
    }

    /// The open run that has begun.
    pub async fn started_run(&self) -> Result<Option<Run>> {
        Ok(self.select_runs("AND ending IS NULL AND first_seq IS NOT NULL", 1).await?.pop())
    }

    /// When the thread stopped for a question, an approval or an event, if it is still waiting.
    pub async fn waiting_since(&self) -> Result<Option<DateTime<Utc>>> {
        let query =
            sql("SELECT at FROM events WHERE root = (SELECT key FROM threads WHERE key = $1 AND status IN ('waiting', 'sleeping'))
             AND agent = 0 AND kind IN ('run_stopped', 'rewound', 'forked') ORDER BY seq DESC LIMIT 1");
        query.bind(self.key).optional(&self.database).await
    }

    async fn select_runs(&self, condition: &str, limit: u32) -> Result<Vec<Run>> {
        let query =
            sql(format!("SELECT {COLUMNS} WHERE root = $1 AND {IS_RUN} {condition} ORDER BY runs.key LIMIT +$2"));
        query.bind(self.key).bind(limit).all(&self.database).await?.into_iter().map(read).collect()
    }

    /// Reads the run again. Returns None if its thread has been deleted.
    pub async fn refresh(&self, run: &Run) -> Result<Option<Run>> {
        let query = sql(format!("SELECT {COLUMNS} WHERE root = $1 AND runs.key = $2"));
        query.bind(self.key).bind(run.key).optional(&self.database).await?.map(read).transpose()
    }

    /// Counts the other processes in a row that died while working on the run, with no tool call succeeding since.
    pub async fn failed_attempts(&self, run: &Run, process: &str) -> Result<u32> {
        let query = sql(r#"SELECT attempts - CASE WHEN process = $3 THEN 1 ELSE 0 END FROM run_attempts
             WHERE run = $2 AND NOT EXISTS (SELECT 1 FROM events WHERE root = $1 AND seq > after_seq
                 AND kind = 'call_finished' AND body NOT LIKE '%"is_error":true%')"#);
        Ok(query.bind(self.key).bind(run.key).bind(process).optional(&self.database).await?.unwrap_or(0))
    }

    /// Records that `process` starts working on the run, after `failed` earlier attempts.
    pub async fn begin_attempt(&self, run: &Run, process: &str, failed: u32) -> Result<()> {
        let _gate = self.database.write_gate().await;
        let record = sql("INSERT INTO run_attempts (run, attempts, process, after_seq)
             SELECT key, $3, $4, (SELECT COALESCE(MAX(seq), 0) FROM events WHERE root = $1) FROM runs WHERE key = $2
             ON CONFLICT (run) DO UPDATE SET attempts = $3, process = $4, after_seq = EXCLUDED.after_seq");
        record.bind(self.key).bind(run.key).bind(failed + 1).bind(process).run(&self.database).await
    }

    /// Resets the count of attempts, for a process that leaves the run cleanly.
    pub async fn forget_attempts(&self, run: &Run) -> Result<()> {
        sql("DELETE FROM run_attempts WHERE run = $1").bind(run.key).run(&self.database).await
    }

    /// Stores a request for the run to stop. Returns false if the run has already ended.
    pub async fn halt_run(&self, run: &Run, halt: Halt) -> Result<bool> {
        let _gate = self.database.write_gate().await;
        let update = sql("UPDATE runs SET halt = $3 WHERE root = $1 AND key = $2 AND ending IS NULL");
        let halt = if halt == Halt::Rollback { "rollback" } else { "interrupt" };
        Ok(update.bind(self.key).bind(run.key).bind(halt).execute(&self.database).await? == 1)
    }

    /// Removes a run that has left nothing in the journal.
    pub async fn remove_run(&self, run: &Run) -> Result<()> {
        let _gate = self.database.write_gate().await;
        let delete = sql("DELETE FROM runs WHERE root = $1 AND key = $2 AND first_seq IS NULL");
        delete.bind(self.key).bind(run.key).run(&self.database).await
    }

    /// Makes the runs that have not begun wait until another is done.
    pub async fn hold_queued_runs(&self) -> Result<()> {
        let update = sql(format!(
            "UPDATE runs SET is_held = TRUE WHERE root = $1 AND {IS_RUN} AND ending IS NULL AND first_seq IS NULL"
        ));
        update.bind(self.key).run(&self.database).await
    }

    pub async fn release_held_runs(&self) -> Result<()> {
        sql(RELEASE).bind(self.key).run(&self.database).await
    }

    /// Lists the thread as failed if its journal is empty. A run that could not start leaves no event to say so.
    pub async fn fail_if_empty(&self) -> Result<()> {
        let update = sql("UPDATE threads SET status = 'failed'
             WHERE key = $1 AND NOT EXISTS (SELECT 1 FROM events WHERE root = $1)");
        update.bind(self.key).run(&self.database).await
    }

    /// Ends the run after event `last_seq`, and stores `notifications` in the same transaction. Returns false, and
    /// stores nothing, if the run has already ended.
    pub async fn end_run(
        &self,
        run: &Run,
        last_seq: Option<Seq>,
        ending: &Value,
        notifications: Vec<Insert>,
        releases_held: bool,
    ) -> Result<bool> {
        let _gate = self.database.write_gate().await;
        let mut transaction = self.database.begin().await?;
        let update = sql(
            "UPDATE runs SET ending = $3, updated_at = $4, last_seq = $5 WHERE root = $1 AND key = $2 AND ending IS NULL",
        );
        let update = update.bind(self.key).bind(run.key).bind(ending).bind(Utc::now());
        if update.bind(last_seq).execute(&mut transaction).await? == 0 {
            return Ok(false);
        }
        if releases_held {
            sql(RELEASE).bind(self.key).execute(&mut transaction).await?;
        }
        if releases_held && !run.is_local {
            // The server goes on with what the command line has queued, and has to do so after a crash too.
            let adopt = sql("UPDATE runs SET is_local = FALSE WHERE root = $1 AND ending IS NULL AND is_local");
            adopt.bind(self.key).execute(&mut transaction).await?;
        }
        for Insert(insert) in notifications {
            insert.execute(&mut transaction).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }
}
