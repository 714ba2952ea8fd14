//! Listing an owner's threads and what they have spent.

use std::{collections::BTreeMap, sync::Arc};

use chital_protocol::{Cost, DEFAULT_PROJECT, Event, Owner, Status, Usage};
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::{Map, Value};

use crate::{
    Result, Store,
    database::{Database, writer_of},
    projects::Project,
    runs::IS_RUN,
    sql::sql,
};

/// Parses a stored status. A running thread whose lease nobody holds has crashed.
pub(crate) fn read_status((stored, is_leased): (String, bool), database: &Database, key: i64) -> Result<Status> {
    let status: serde_json::Result<Status> = Status::deserialize(stored.into_deserializer());
    Ok(match status? {
        Status::Running if !is_leased && !database.has_locked_file(&writer_of(key)) => Status::Crashed,
        status => status,
    })
}

/// A condition that is None admits every thread.
#[derive(Clone, Default)]
pub struct ThreadFilter {
    pub id: Option<String>,
    pub project: Option<Project>,
    pub is_pinned: Option<bool>,
    pub is_archived: Option<bool>,
    /// Only the threads whose status has changed since then.
    pub active_since: Option<DateTime<Utc>>,
    pub limit: Option<u32>,
    pub offset: u32,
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
    /// None if its project was removed, or is no longer shared with its owner.
    pub project: Option<ThreadProject>,
    pub is_pinned: bool,
    pub is_archived: bool,
    /// Data that clients have attached to the thread.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// Whether the thread has a queued run that has not ended and is not held.
    #[serde(skip)]
    pub has_open_run: bool,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct ThreadProject {
    /// Until the default project is first used, its id is `default`.
    pub id: String,
    pub name: String,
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
    /// Sums rows by thread, model and currency, since amounts in different currencies cannot be added.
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

impl ThreadFilter {
    /// The conditions on `threads`, written as its partial indexes have them. `$2` is the id, `$5` the project and `$6`
    /// the time.
    fn conditions(&self) -> String {
        let conditions = [
            Some(if self.id.is_some() { "id = $2" } else { "$2 IS NULL" }),
            self.project.as_ref().map(|it| if it.is_default() { "project IS NULL" } else { "project = $5" }),
            self.is_pinned.map(|it| if it { "is_pinned" } else { "NOT is_pinned" }),
            self.is_archived
                .map(|it| if it { "archived_through = active_at" } else { "archived_through <> active_at" }),
            self.active_since.map(|_| "active_at >= $6"),
        ];
        conditions.into_iter().flatten().collect::<Vec<_>>().join(" AND ")
    }
}

pub(crate) async fn threads(database: &Arc<Database>, owner: &Owner, filter: &ThreadFilter) -> Result<Vec<Summary>> {
    type Time = DateTime<Utc>;
    type Text = Option<String>;
    type Row = (i64, String, Text, String, Time, Time, Option<u32>, String, bool, bool, Text, bool, bool);
    let is_leased = match database.cluster() {
        Some(_) => "status = 'running' AND EXISTS (SELECT FROM held WHERE name = writer_of(key))",
        None => "FALSE",
    };
    let (conditions, order) = (filter.conditions(), if filter.id.is_some() { "" } else { "ORDER BY active_at DESC" });
    let query = sql(format!(
        "SELECT key, id, title, status, created_at,
             COALESCE((SELECT at FROM events WHERE root = key ORDER BY seq DESC LIMIT 1), created_at) AS updated_at,
             (SELECT CAST(body ->> 'step' AS BIGINT) FROM events WHERE root = key AND agent = 0 AND kind = 'model_replied'
              ORDER BY seq DESC LIMIT 1),
             metadata, EXISTS (SELECT 1 FROM runs WHERE root = threads.key AND ending IS NULL AND NOT is_held AND {IS_RUN}),
             {is_leased},
             CASE WHEN project IS NULL
                 THEN COALESCE((SELECT id FROM projects WHERE owner = $1 AND name = $7), $7) || ' ' || $7
                 ELSE (SELECT id || ' ' || name FROM projects WHERE id = threads.project) END,
             is_pinned, archived_through = active_at
         FROM (SELECT * FROM threads WHERE owner = $1 AND {conditions} {order} LIMIT +$3 OFFSET $4) AS threads
         ORDER BY updated_at DESC",
    ));
    let query = query.bind(owner).bind(filter.id.as_deref()).bind(filter.limit.unwrap_or(u32::MAX)).bind(filter.offset);
    let query = query.bind(filter.project.as_ref().map(|project| &project.id)).bind(filter.active_since);
    let summary = |row: Row| {
        let (key, id, title, status, created_at, updated_at, steps, metadata, has_open_run, is_leased, ..) = row;
        let (.., project, is_pinned, is_archived) = row;
        let project = project.as_deref().and_then(|id_and_name| id_and_name.split_once(' '));
        Ok(Summary {
            status: read_status((status, is_leased), database, key)?,
            title: title.unwrap_or_default(),
            steps: steps.unwrap_or(0),
            project: project.map(|(id, name)| ThreadProject { id: id.into(), name: name.into() }),
            metadata: serde_json::from_str(&metadata)?,
            id,
            created_at,
            updated_at,
            is_pinned,
            is_archived,
            has_open_run,
        })
    };
    query.bind(DEFAULT_PROJECT).all(database).await?.into_iter().map(summary).collect()
}

impl Store {
    /// What the owner's threads have used, by thread and model.
    pub async fn spending(&self, owner: &Owner) -> Result<Vec<Spent>> {
        let query = sql("SELECT id, body FROM threads JOIN events ON events.root = key
             WHERE owner = $1 AND seq > copied_seq AND kind IN ('model_replied', 'model_used')
             UNION ALL SELECT id, body FROM threads JOIN memory_calls ON root = key WHERE owner = $1");
        let mut rows = query.bind(owner).stream::<(String, String)>(&self.0);
        let mut totals = BTreeMap::new();
        while let Some((thread, body)) = rows.try_next().await? {
            if let Some((model, usage, cost)) = serde_json::from_str::<Event>(&body)?.spending() {
                Spent { thread, model: model.into(), calls: 1, usage, cost: cost.cloned() }.add_to(&mut totals);
            }
        }
        Ok(totals.into_values().collect())
    }
}
