//! Small JSON values by owner, kind and name: custom agents, schedules, feedback, settings, news that waits to be sent.

use std::sync::Arc;

use chital_protocol::Owner;
use chrono::{DateTime, Utc};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::sql::{On, sql};
use crate::{Result, Store, Thread, database::Database};

#[derive(Clone, Debug)]
pub struct Note {
    pub kind: &'static str,
    pub name: String,
    pub body: Value,
    /// When [`Store::due_notes`] gives it.
    pub due_at: Option<DateTime<Utc>>,
}

impl Note {
    pub fn new(kind: &'static str, name: &str, body: &impl Serialize) -> Result<Self> {
        Ok(Self { kind, name: name.into(), body: serde_json::to_value(body)?, due_at: None })
    }

    pub(crate) async fn write(&self, on: impl Into<On<'_>>, owner: &str, root: Option<i64>) -> Result<()> {
        sql("INSERT INTO notes (owner, kind, name, root, due_at, body) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (owner, kind, name) DO UPDATE SET due_at = $5, body = $6")
        .bind(owner)
        .bind(self.kind)
        .bind(&self.name)
        .bind(root)
        .bind(self.due_at.map(|at| at.timestamp_millis()))
        .bind(self.body.to_string())
        .execute(on)
        .await?;
        Ok(())
    }
}

pub struct Notes {
    pub(crate) database: Arc<Database>,
    pub(crate) owner: String,
}

impl Notes {
    pub async fn put(&self, note: &Note) -> Result<()> {
        note.write(&self.database, &self.owner, None).await
    }

    /// False if there is one of its name, which stays.
    pub async fn add(&self, note: &Note) -> Result<bool> {
        self.insert(note, None).await
    }

    /// The same, for a note that goes when the thread does.
    pub async fn add_with(&self, thread: &Thread, note: &Note) -> Result<bool> {
        self.insert(note, Some(thread.key)).await
    }

    async fn insert(&self, note: &Note, root: Option<i64>) -> Result<bool> {
        let insert = sql(
            "INSERT INTO notes (owner, kind, name, due_at, body, root) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
        );
        let insert =
            insert.bind(&self.owner).bind(note.kind).bind(&note.name).bind(note.due_at.map(|at| at.timestamp_millis()));
        Ok(insert.bind(note.body.to_string()).bind(root).execute(&self.database).await? == 1)
    }

    /// It goes when the thread does.
    pub async fn put_with(&self, thread: &Thread, note: &Note) -> Result<()> {
        note.write(&self.database, &self.owner, Some(thread.key)).await
    }

    /// Writes `new` only if the note still is `old`.
    pub async fn replace(&self, old: &Value, new: &Note) -> Result<bool> {
        let update =
            sql("UPDATE notes SET due_at = $4, body = $5 WHERE owner = $1 AND kind = $2 AND name = $3 AND body = $6");
        let update =
            update.bind(&self.owner).bind(new.kind).bind(&new.name).bind(new.due_at.map(|at| at.timestamp_millis()));
        Ok(update.bind(new.body.to_string()).bind(old.to_string()).execute(&self.database).await? == 1)
    }

    pub async fn get<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        let query = sql("SELECT body FROM notes WHERE owner = $1 AND kind = $2 AND name = $3");
        let body: Option<String> = query.bind(&self.owner).bind(kind).bind(name).optional(&self.database).await?;
        Ok(body.as_deref().map(serde_json::from_str).transpose()?)
    }

    /// By name.
    pub async fn all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<(String, T)>> {
        let query = sql("SELECT name, body FROM notes WHERE owner = $1 AND kind = $2 ORDER BY name");
        let rows: Vec<(String, String)> = query.bind(&self.owner).bind(kind).all(&self.database).await?;
        rows.into_iter().map(|(name, body)| Ok((name, serde_json::from_str(&body)?))).collect()
    }

    /// Those that go with the thread, by name.
    pub async fn all_with<T: DeserializeOwned>(&self, thread: &Thread, kind: &str) -> Result<Vec<T>> {
        let query =
            sql("SELECT body FROM notes WHERE root = $1 AND kind = $2 ORDER BY name").bind(thread.key).bind(kind);
        query.all::<String>(&self.database).await?.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
    }

    /// Removes those of a kind whose time has come.
    pub async fn expire(&self, kind: &str) -> Result<()> {
        let delete = sql("DELETE FROM notes WHERE owner = $1 AND kind = $2 AND due_at <= $3");
        let delete = delete.bind(&self.owner).bind(kind).bind(Utc::now().timestamp_millis());
        delete.execute(&self.database).await.map(drop)
    }

    /// Removes the note only if it still is `old`.
    pub async fn remove_unchanged(&self, kind: &str, name: &str, old: &Value) -> Result<bool> {
        let delete = sql("DELETE FROM notes WHERE owner = $1 AND kind = $2 AND name = $3 AND body = $4");
        Ok(delete.bind(&self.owner).bind(kind).bind(name).bind(old.to_string()).execute(&self.database).await? == 1)
    }

    /// False if there was none.
    pub async fn remove(&self, kind: &str, name: &str) -> Result<bool> {
        let delete = sql("DELETE FROM notes WHERE owner = $1 AND kind = $2 AND name = $3");
        Ok(delete.bind(&self.owner).bind(kind).bind(name).execute(&self.database).await? == 1)
    }
}

impl Store {
    /// Every user's notes of a kind whose time has come, the longest due first. Those of no user come as `default`'s.
    pub async fn due_notes(&self, kind: &'static str, limit: u32) -> Result<Vec<(Owner, Note)>> {
        let query = sql(
            "SELECT owner, name, due_at, body FROM notes WHERE kind = $1 AND due_at <= $2 ORDER BY due_at LIMIT +$3",
        );
        let rows: Vec<(String, String, i64, String)> =
            query.bind(kind).bind(Utc::now().timestamp_millis()).bind(limit).all(&self.0).await?;
        let note = |(owner, name, due_at, body): (String, String, i64, String)| {
            let (body, due_at) = (serde_json::from_str(&body).ok()?, DateTime::from_timestamp_millis(due_at));
            Some((
                if owner.is_empty() { Owner::default() } else { owner.parse().ok()? },
                Note { kind, name, body, due_at },
            ))
        };
        Ok(rows.into_iter().filter_map(note).collect())
    }
}
