//! Views across an owner's threads.

use std::{collections::BTreeMap, sync::Arc};

use chital_protocol::{Cost, Event, Outcome, Owner, Seq, Usage};
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::{Map, Value};

use crate::{
    Result,
    database::{Database, writer_of},
    sql::sql,
    thread::decode,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// New, rewound or forked.
    Idle,
    Running,
    /// Also when the journal says running, but no process holds the lock.
    Crashed,
    Waiting,
    Paused,
    Interrupted,
    Done,
    Failed,
    Blocked,
    Cancelled,
}

impl Status {
    pub(crate) fn after(event: &Event) -> Option<Self> {
        match event {
            Event::RunStarted { .. } | Event::RunResumed { .. } => Some(Self::Running),
            Event::RunStopped { outcome } => Some(Self::of(outcome)),
            Event::Rewound { .. } | Event::Forked { .. } => Some(Self::Idle),
            _ => None,
        }
    }

    pub(crate) fn read((stored, is_leased): (String, bool), database: &Database, key: i64) -> Result<Self> {
        let status: serde_json::Result<Self> = Self::deserialize(stored.into_deserializer());
        Ok(match status? {
            Self::Running if !is_leased && !database.has_locked_file(&writer_of(key)) => Self::Crashed,
            status => status,
        })
    }

    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Done { .. } => Self::Done,
            Outcome::Asked { .. } | Outcome::NeedsApproval { .. } => Self::Waiting,
            Outcome::OverBudget { .. } | Outcome::Suspended => Self::Paused,
            Outcome::Failed { .. } => Self::Failed,
            Outcome::Blocked { .. } => Self::Blocked,
            Outcome::Interrupted => Self::Interrupted,
            Outcome::Crashed => Self::Crashed,
            Outcome::Cancelled => Self::Cancelled,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Running => "running",
            Self::Crashed => "crashed",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Interrupted => "interrupted",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Summary {
    pub id: String,
    pub title: String,
    pub status: Status,
    /// The number of the lead's newest step.
    pub steps: u32,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// What its clients keep with it.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// The server has a run for it that has not ended.
    #[serde(skip)]
    pub has_open_run: bool,
}

/// What one thread has used of one model.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Spent {
    pub thread: String,
    pub model: String,
    pub calls: u64,
    #[serde(flatten)]
    pub usage: Usage,
    pub cost: Option<Cost>,
}

impl Spent {
    /// One row for each thread, model and currency, since amounts in different currencies cannot be added up.
    pub fn totals(rows: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut totals = BTreeMap::new();
        rows.into_iter().for_each(|row| row.add_to(&mut totals));
        totals.into_values().collect()
    }

    fn add_to(self, totals: &mut BTreeMap<(String, String, Option<String>), Self>) {
        let key = (self.thread.clone(), self.model.clone(), self.cost.as_ref().map(|cost| cost.currency.clone()));
        let add = |total: &mut Self| {
            total.calls += self.calls;
            total.usage += self.usage;
            if let Some((total, cost)) = total.cost.as_mut().zip(self.cost.as_ref()) {
                total.amount += cost.amount;
            }
        };
        totals.entry(key).and_modify(add).or_insert(self);
    }
}

pub(crate) async fn threads(database: &Arc<Database>, owner: &Owner, only: Option<&str>) -> Result<Vec<Summary>> {
    type Row = (i64, String, Option<String>, String, i64, i64, Option<u32>, String, bool, bool);
    let is_leased = match database.cluster() {
        Some(_) => "status = 'running' AND EXISTS (SELECT FROM held WHERE name = writer_of(key))",
        None => "FALSE",
    };
    let rows: Vec<Row> = sql(format!(
        "SELECT key, id, title, status, created_at,
             COALESCE((SELECT at FROM events WHERE root = key ORDER BY seq DESC LIMIT 1), created_at) AS updated_at,
             (SELECT CAST(body ->> 'step' AS BIGINT) FROM events WHERE root = key AND agent = 0 AND kind = 'model_replied'
              ORDER BY seq DESC LIMIT 1),
             metadata, EXISTS (SELECT 1 FROM runs WHERE root = threads.key AND ending IS NULL), {is_leased}
         FROM threads WHERE owner = $1 AND id BETWEEN COALESCE($2, '') AND COALESCE($2, '~') ORDER BY updated_at DESC",
    ))
    .bind(owner.as_str())
    .bind(only)
    .all(database)
    .await?;
    let time = |millis| DateTime::from_timestamp_millis(millis).unwrap_or_default();
    let summary = |(key, id, title, status, created_at, updated_at, steps, metadata, has_open_run, is_leased): Row| {
        let status = Status::read((status, is_leased), database, key)?;
        let (title, steps) = (title.unwrap_or_default(), steps.unwrap_or(0));
        let (created_at, updated_at, metadata) = (time(created_at), time(updated_at), serde_json::from_str(&metadata)?);
        Ok(Summary { id, title, status, steps, created_at, updated_at, metadata, has_open_run })
    };
    rows.into_iter().map(summary).collect()
}

pub(crate) async fn spending(database: &Arc<Database>, owner: &Owner) -> Result<Vec<Spent>> {
    let mut rows = sql("SELECT id, seq, body FROM threads JOIN events ON events.root = key
         WHERE owner = $1 AND seq > copied_seq AND kind IN ('model_replied', 'model_used')
         UNION ALL SELECT id, 0, body FROM threads JOIN memory_calls ON root = key WHERE owner = $1")
    .bind(owner.as_str())
    .stream::<(String, Seq, String)>(database);
    let mut totals = BTreeMap::new();
    while let Some((thread, seq, body)) = rows.try_next().await? {
        if let Some((model, usage, cost)) = decode(seq, &body)?.spending() {
            Spent { thread, model: model.into(), calls: 1, usage, cost: cost.cloned() }.add_to(&mut totals);
        }
    }
    Ok(totals.into_values().collect())
}
