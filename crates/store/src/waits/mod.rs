//! Finding the sleeping threads and the schedules that something may have happened for, each with one query.

pub mod webhooks;

use chital_protocol::{CallId, Owner, Seq, Wait};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Result, Store, Thread, database::writer_of, projects::Project, sql::sql};

/// What would wake a thread.
#[derive(Clone, Debug)]
pub struct WakeCondition {
    pub wait: Wait,
    /// The thread's newest event when this was stored, which tells one sleep from the next.
    pub seq: Seq,
    /// The id of the project whose files are watched.
    pub project: Option<String>,
    /// The id of the webhook that is watched.
    pub webhook: Option<String>,
    /// The revision or the delivery up to which there is nothing to report.
    pub position: i64,
    /// The run is not a server's, so no server wakes it.
    pub is_local: bool,
}

/// What has ended a wait, if that cannot be found out again later. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitEnding {
    ByUser,
    /// The job's last output, and how it ended.
    JobEnded(String),
    JobLost,
}

/// A sleeping thread that may have to be woken.
pub struct Sleeper {
    pub thread: Thread,
    pub condition: WakeCondition,
    /// If this is false, all that has happened is that the watched project has changed.
    pub is_due: bool,
}

impl Store {
    /// The threads that a server may have to wake.
    pub async fn sleepers(&self) -> Result<Vec<Sleeper>> {
        let own = "NOT is_local AND NOT is_woken AND $2 IS NULL
             AND NOT EXISTS (SELECT 1 FROM accounts WHERE accounts.owner = waits.owner AND disabled)";
        self.select_sleepers(own, None).await
    }

    /// The thread, if it sleeps and may have to be woken.
    pub async fn sleeper(&self, thread: &Thread) -> Result<Option<Sleeper>> {
        Ok(self.select_sleepers("key = $2", Some(thread.key)).await?.pop())
    }

    async fn select_sleepers(&self, condition: &str, key: Option<i64>) -> Result<Vec<Sleeper>> {
        let is_leased = match self.0.cluster() {
            Some(_) => "EXISTS (SELECT FROM held WHERE name = writer_of(key))",
            None => "FALSE",
        };
        let query = sql(format!(
            "SELECT key, owner, id, wait, seq, project, webhook, position, is_local, is_due, has_changes FROM (
                 SELECT key, waits.owner, waits.id, wait, seq, waits.project, webhook, position, is_local,
                     (due_at <= $1 OR ending IS NOT NULL
                         OR EXISTS (SELECT 1 FROM inbox WHERE root = key AND body ->> 'type' = 'steer'
                             AND body ->> 'agent' IS NULL)
                         OR webhook IS NOT NULL AND NOT EXISTS (
                             SELECT 1 FROM incoming_webhooks WHERE id = webhook AND received <= position)) AS is_due,
                     (waits.project IS NOT NULL AND NOT EXISTS (
                         SELECT 1 FROM projects WHERE id = waits.project AND revision <= position)) AS has_changes
                 FROM waits JOIN threads ON key = waits.root
                 WHERE key IN (SELECT key FROM threads WHERE status = 'sleeping') AND {condition}) AS sleepers
             WHERE is_due OR has_changes OR wait ->> 'for' = 'job' AND NOT {is_leased}"
        ));
        type Row = (i64, String, String, String, Seq, Option<String>, Option<String>, i64, bool, bool, bool);
        let mut sleepers = Vec::new();
        for row in query.bind(Utc::now()).bind(key).all::<Row>(&self.0).await? {
            let (key, owner, id, wait, seq, project, webhook, position, is_local, is_due, has_changes) = row;
            let wait: Wait = serde_json::from_str(&wait)?;
            // The process that has a job also holds its thread's lock, so without that the job is lost.
            let is_due = is_due || wait.is_for_job() && !self.0.has_locked_file(&writer_of(key));
            let condition = WakeCondition { wait, seq, project, webhook, position, is_local };
            let thread = self.thread_of((key, owner, id)).filter(|_| is_due || has_changes);
            sleepers.extend(thread.map(|thread| Sleeper { thread, condition, is_due }));
        }
        Ok(sleepers)
    }

    pub async fn sleeping_threads(&self, owner: &Owner) -> Result<Vec<Thread>> {
        let query = sql("SELECT key, owner, id FROM threads WHERE status = 'sleeping' AND owner = $1").bind(owner);
        Ok(query.all(&self.0).await?.into_iter().filter_map(|row| self.thread_of(row)).collect())
    }

    /// How many of the owner's threads sleep until a job ends.
    pub async fn count_job_waits(&self, owner: &Owner) -> Result<u32> {
        let query = sql("SELECT COUNT(*) FROM waits JOIN threads ON key = root
             WHERE waits.owner = $1 AND status = 'sleeping' AND wait ->> 'for' = 'job'");
        query.bind(owner).one(&self.0).await
    }

    /// The owners and ids of the active schedules whose project has changed or whose webhook has new deliveries.
    pub async fn stirred_schedules(&self) -> Result<Vec<(Owner, String)>> {
        let query = sql(r#"SELECT owner, id FROM schedules WHERE NOT is_paused AND end_reason IS NULL
             AND NOT EXISTS (SELECT 1 FROM accounts WHERE accounts.owner = schedules.owner AND disabled)
             AND (EXISTS (SELECT 1 FROM incoming_webhooks WHERE schedule = schedules.id AND received > taken)
                 OR "when" ->> 'file' IS NOT NULL AND NOT EXISTS (SELECT 1 FROM projects
                     WHERE projects.id = schedules.project AND projects.revision <= schedules.revision))"#);
        let rows: Vec<(String, String)> = query.all(&self.0).await?;
        Ok(rows.into_iter().filter_map(|(owner, id)| Some((owner.parse().ok()?, id))).collect())
    }
}

impl Thread {
    /// Stores what would wake the thread. If that is for the same wait as before, its ending is kept.
    pub async fn set_wake_condition(&self, condition: &WakeCondition) -> Result<()> {
        let WakeCondition { wait, seq, project, webhook, position, is_local } = condition;
        let upsert = sql("INSERT INTO waits (owner, id, root, due_at, wait, seq, project, webhook, position, is_local, is_woken)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, FALSE)
             ON CONFLICT (root) DO UPDATE SET due_at = $4, wait = $5, seq = $6, project = $7, webhook = $8, position = $9,
                 is_local = $10, is_woken = FALSE, ending = CASE WHEN waits.wait = $5 THEN waits.ending END");
        let upsert = upsert.bind(self.owner()).bind(self.id()).bind(self.key).bind(wait.until);
        let upsert = upsert.bind(serde_json::to_string(wait)?).bind(*seq).bind(project.clone()).bind(webhook.clone());
        upsert.bind(*position).bind(*is_local).run(&self.database).await
    }

    /// Records why the wait of `call` is over, unless something else has ended it first.
    pub async fn end_wait(&self, call: CallId, ending: &WaitEnding) -> Result<()> {
        let update = sql("UPDATE waits SET ending = $3 WHERE root = $1 AND wait ->> 'call' = $2 AND ending IS NULL");
        update.bind(self.key).bind(call.to_string()).bind(serde_json::to_string(ending)?).run(&self.database).await
    }

    pub async fn wait_ending(&self, call: CallId) -> Result<Option<WaitEnding>> {
        let query = sql("SELECT ending FROM waits WHERE root = $1 AND wait ->> 'call' = $2 AND ending IS NOT NULL");
        let ending: Option<String> = query.bind(self.key).bind(call.to_string()).optional(&self.database).await?;
        Ok(ending.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// Notes that the watched project has nothing to report up to `revision`.
    pub async fn skip_revisions(&self, condition: &WakeCondition, revision: i64) -> Result<()> {
        let update = sql("UPDATE waits SET position = $3 WHERE root = $1 AND seq = $2");
        update.bind(self.key).bind(condition.seq).bind(revision).run(&self.database).await
    }

    /// Notes that a run has been queued to end this sleep.
    pub async fn mark_woken(&self, condition: &WakeCondition) -> Result<()> {
        let update = sql("UPDATE waits SET is_woken = TRUE WHERE root = $1 AND seq = $2");
        update.bind(self.key).bind(condition.seq).run(&self.database).await
    }
}

impl Project {
    /// The revision that the project had just before `time`.
    pub async fn revision_before(&self, time: DateTime<Utc>) -> Result<i64> {
        let query =
            sql("SELECT revision FROM project_versions WHERE project = $1 AND at < $2 ORDER BY revision DESC LIMIT 1");
        Ok(query.bind(&self.id).bind(time).optional(&self.database).await?.unwrap_or(0))
    }
}
