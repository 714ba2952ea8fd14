//! Records that are kept beside the journals, such as schedules and chat messages. Each type has a table, with a
//! column for each of its fields.

mod schema;

use std::{marker::PhantomData, sync::Arc};

use chital_protocol::Owner;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

pub use self::schema::*;
use crate::{
    Result, Store, Thread,
    database::Database,
    sql::{Field, Sql, Value, placeholders, sql},
};

/// A struct whose fields are the columns of a table. A field named `id` is read from the row's id.
pub trait Stored: Serialize + DeserializeOwned {
    const TABLE: Table;
}

/// A record as it was read.
pub struct Row<T> {
    /// Rows of a table without owners have the default owner.
    pub owner: Owner,
    pub id: String,
    pub due_at: Option<DateTime<Utc>>,
    pub value: T,
    as_read: Vec<Value>,
}

/// The rows of a table, or those of one owner or thread.
pub struct Rows<T> {
    database: Arc<Database>,
    /// The columns that all these rows share, with their values.
    scope: Vec<(&'static str, Value)>,
    due_at: Option<DateTime<Utc>>,
    record: PhantomData<fn() -> T>,
}

/// A new row, to be written in the transaction that ends a run.
pub struct Insert(pub(crate) Sql);

impl Store {
    pub fn table<T: Stored>(&self) -> Rows<T> {
        Rows::new(&self.0)
    }
}

impl Thread {
    pub fn table<T: Stored>(&self) -> Rows<T> {
        Rows::new(&self.database).of(self.owner()).in_thread(self)
    }
}

impl<T: Stored> Rows<T> {
    fn new(database: &Arc<Database>) -> Self {
        Self { database: database.clone(), scope: Vec::new(), due_at: None, record: PhantomData }
    }

    pub fn of(mut self, owner: &Owner) -> Self {
        self.scope.extend((T::TABLE.scope != Scope::Shared).then(|| ("owner", text(owner.as_str()))));
        self
    }

    pub fn in_thread(mut self, thread: &Thread) -> Self {
        self.scope.push(("root", Value::Int(Some(thread.key))));
        self
    }

    /// Narrows the rows to those with this text in `column`. Such a handle is for reading and removing.
    pub fn matching(mut self, column: &'static str, value: &str) -> Self {
        self.scope.push((column, text(value)));
        self
    }

    /// Sets when the rows that are written through this handle become [due](Self::due).
    pub fn due_at(self, at: impl Into<Option<DateTime<Utc>>>) -> Self {
        Self { due_at: at.into(), ..self }
    }

    pub async fn get(&self, id: &str) -> Result<Option<T>> {
        Ok(self.row(id).await?.map(|row| row.value))
    }

    pub async fn row(&self, id: &str) -> Result<Option<Row<T>>> {
        Ok(self.read(self.statement(&Self::select(), Vec::new(), vec![("id", text(id))], "")).await?.pop())
    }

    /// Returns every row, in the order of their ids.
    pub async fn all(&self) -> Result<Vec<Row<T>>> {
        let rows = self.read(self.statement(&Self::select(), Vec::new(), Vec::new(), "")).await?;
        Ok(rows.into_iter().sorted_by(|a, b| a.id.cmp(&b.id)).collect())
    }

    pub async fn values(&self) -> Result<Vec<T>> {
        Ok(self.all().await?.into_iter().map(|row| row.value).collect())
    }

    /// Returns the rows with the highest values in `column`, highest first, after skipping `offset` of them.
    pub async fn newest(&self, column: &'static str, limit: u32, offset: u32) -> Result<Vec<Row<T>>> {
        let values = vec![Value::Int(Some(limit.into())), Value::Int(Some(offset.into()))];
        let rest = format!(r#"ORDER BY "{column}" DESC, id LIMIT +$1 OFFSET $2"#);
        self.read(self.statement(&Self::select(), values, Vec::new(), &rest)).await
    }

    /// Returns the rows that are due, earliest first.
    pub async fn due(&self, limit: u32) -> Result<Vec<Row<T>>> {
        let values = vec![millis(Some(Utc::now())), Value::Int(Some(limit.into()))];
        let rest = "AND due_at <= $1 ORDER BY due_at LIMIT +$2";
        self.read(self.statement(&Self::select(), values, Vec::new(), rest)).await
    }

    /// Writes a row, in place of any that has this id.
    pub async fn put(&self, id: &str, value: &T) -> Result<()> {
        let key = if T::TABLE.scope == Scope::Shared { "id" } else { "owner, id" };
        let names = ["id"].into_iter().chain(Self::written_columns());
        let changes = names.map(|name| format!(r#""{name}" = excluded."{name}""#)).join(", ");
        self.insert_with(id, value, &format!("({key}) DO UPDATE SET {changes}"))?.run(&self.database).await
    }

    /// Writes a row, unless one has this id. Returns whether it did.
    pub async fn add(&self, id: &str, value: &T) -> Result<bool> {
        Ok(self.insert(id, value)?.0.execute(&self.database).await? == 1)
    }

    pub fn insert(&self, id: &str, value: &T) -> Result<Insert> {
        self.insert_with(id, value, "DO NOTHING").map(Insert)
    }

    /// Writes `value` if the row has not changed since `old` was read. Returns whether it did.
    pub async fn replace(&self, old: &Row<T>, value: &T) -> Result<bool> {
        let changes = Self::written_columns().zip(1..).map(|(name, at)| format!(r#""{name}" = ${at}"#)).join(", ");
        let update = format!("UPDATE {} SET {changes}", T::TABLE.name);
        self.changes_row(self.statement(&update, self.written_values(value)?, old.as_filter(), "")).await
    }

    /// Returns whether there was such a row.
    pub async fn remove(&self, id: &str) -> Result<bool> {
        self.changes_row(self.statement(&Self::delete(), Vec::new(), vec![("id", text(id))], "")).await
    }

    /// Removes the row if it has not changed since `old` was read. Returns whether it did.
    pub async fn remove_unchanged(&self, old: &Row<T>) -> Result<bool> {
        self.changes_row(self.statement(&Self::delete(), Vec::new(), old.as_filter(), "")).await
    }

    pub async fn remove_all(&self) -> Result<()> {
        self.changes_row(self.statement(&Self::delete(), Vec::new(), Vec::new(), "")).await.map(drop)
    }

    pub async fn remove_due(&self) -> Result<()> {
        let delete = self.statement(&Self::delete(), vec![millis(Some(Utc::now()))], Vec::new(), "AND due_at <= $1");
        self.changes_row(delete).await.map(drop)
    }

    fn select() -> String {
        let owner = if T::TABLE.scope == Scope::Shared { "NULL" } else { "owner" };
        let due_at = if T::TABLE.has_due_time { "due_at" } else { "NULL" };
        let columns = T::TABLE.columns.iter().map(|(name, _)| format!(r#", "{name}""#)).join("");
        format!("SELECT {owner}, id, {due_at}{columns} FROM {}", T::TABLE.name)
    }

    fn delete() -> String {
        format!("DELETE FROM {}", T::TABLE.name)
    }

    /// Narrows `head` to the rows in scope that match `filter`. `head` and `rest` may refer to `values`.
    fn statement(&self, head: &str, mut values: Vec<Value>, filter: Vec<(&str, Value)>, rest: &str) -> Sql {
        let mut text = format!("{head} WHERE TRUE");
        for (name, value) in self.scope.iter().cloned().chain(filter) {
            if value.is_null() {
                text += &format!(r#" AND "{name}" IS NULL"#);
            } else {
                values.push(value);
                text += &format!(r#" AND "{name}" = ${}"#, values.len());
            }
        }
        sql(format!("{text} {rest}")).bind_all(values)
    }

    fn insert_with(&self, id: &str, value: &T, on_conflict: &str) -> Result<Sql> {
        let (mut names, mut values): (Vec<&str>, Vec<Value>) = self.scope.iter().cloned().unzip();
        names.extend(Self::written_columns().chain(["id"]));
        values.extend(self.written_values(value)?.into_iter().chain([text(id)]));
        let names = names.iter().map(|name| format!(r#""{name}""#)).join(", ");
        let list = placeholders(1, values.len());
        let insert = format!("INSERT INTO {} ({names}) VALUES ({list}) ON CONFLICT {on_conflict}", T::TABLE.name);
        Ok(sql(insert).bind_all(values))
    }

    fn written_columns() -> impl Iterator<Item = &'static str> {
        T::TABLE.columns.iter().map(|(name, _)| *name).chain(T::TABLE.has_due_time.then_some("due_at"))
    }

    fn written_values(&self, value: &T) -> Result<Vec<Value>> {
        let fields = serde_json::to_value(value)?;
        let values = T::TABLE.columns.iter().map(|(name, column)| match (column, &fields[name]) {
            (Type::Text, field) => Value::Text(field.as_str().map(Into::into)),
            (Type::Integer, field) => Value::Int(field.as_i64()),
            (Type::Boolean, field) => Value::Bool(field.as_bool()),
            (Type::Json, field) => Value::Text((!field.is_null()).then(|| field.to_string())),
        });
        Ok(values.chain(T::TABLE.has_due_time.then(|| millis(self.due_at))).collect())
    }

    async fn changes_row(&self, statement: Sql) -> Result<bool> {
        Ok(statement.execute(&self.database).await? > 0)
    }

    async fn read(&self, query: Sql) -> Result<Vec<Row<T>>> {
        query.all::<Vec<Value>>(&self.database).await?.into_iter().map(Row::parse).collect()
    }
}

impl<T: Stored> Row<T> {
    fn parse(mut values: Vec<Value>) -> Result<Self> {
        let as_read = values.split_off(3);
        let (owner, id, due_at): (Option<String>, String, _) = crate::sql::typed(values)?;
        let mut fields = serde_json::Map::from_iter([("id".into(), id.as_str().into())]);
        for ((name, column), value) in T::TABLE.columns.iter().zip(as_read.clone()) {
            let field = match column {
                Type::Text => String::read(value).map(Json::from),
                Type::Integer => i64::read(value).map(Json::from),
                Type::Boolean => bool::read(value).map(Json::from),
                Type::Json => String::read(value).as_deref().map(serde_json::from_str).transpose()?,
            };
            fields.extend(field.map(|field| (name.to_string(), field)));
        }
        Ok(Self {
            owner: owner.and_then(|owner| owner.parse().ok()).unwrap_or_default(),
            id,
            due_at,
            value: serde_json::from_value(fields.into())?,
            as_read,
        })
    }

    fn as_filter(&self) -> Vec<(&'static str, Value)> {
        let columns = T::TABLE.columns.iter().map(|(name, _)| *name).zip(self.as_read.clone());
        columns.chain([("id", text(&self.id))]).collect()
    }
}

/// Repeats `statement` for each table in these scopes, with the table's name in place of `{table}`.
pub(crate) fn for_each_table(scopes: &[Scope], statement: &str, separator: &str) -> String {
    let tables = ALL.iter().filter(|table| scopes.contains(&table.scope));
    tables.map(|table| statement.replace("{table}", table.name)).join(separator)
}

fn text(text: &str) -> Value {
    Value::Text(Some(text.into()))
}

fn millis(at: Option<DateTime<Utc>>) -> Value {
    Value::Int(at.map(|at| at.timestamp_millis()))
}
