//! Reading a collection of named documents, whose entries are passages.

use std::sync::Arc;

use chital_protocol::Owner;
use chrono::Utc;

use super::{Collection, PROJECT_FILES, sorted_keys};
use crate::{Result, Store, database::Database, sql::sql};

/// A collection of documents. It comes into being with the first write.
#[derive(Clone)]
pub struct Documents {
    pub(super) database: Arc<Database>,
    /// A user, or the id of a project.
    pub(super) owner: String,
    pub(super) kind: &'static str,
}

/// A stretch of a document's text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Passage {
    pub text: String,
    /// Its first and last line, counted from 1.
    pub lines: [u32; 2],
    /// Its page or slide.
    pub page: Option<u32>,
    /// The heading that it is under.
    pub heading: Option<String>,
    /// If it holds rows of a table, but not the header, then that header.
    pub columns: Option<String>,
}

pub struct StoredPassage {
    pub entry: i64,
    /// The document's name and version.
    pub name: String,
    pub version: i64,
    pub term_count: u32,
    pub passage: Passage,
}

/// A document that is not indexed, or not all of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub name: String,
    pub reason: String,
}

/// How many documents wait for the first extraction of their text, and how many have a [`Problem`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub waiting: u64,
    pub problems: u64,
}

/// Selects the key of the collection of the owner `$1` and the kind `$2`.
const OWN: &str = "(SELECT key FROM search_collections WHERE owner = $1 AND kind = $2)";

impl Store {
    /// The user's documents of one kind. They go when the account goes.
    pub fn documents(&self, owner: &Owner, kind: &'static str) -> Documents {
        Documents { database: self.0.clone(), owner: owner.as_str().into(), kind }
    }
}

impl Documents {
    /// Returns None if nothing was ever written.
    pub async fn collection(&self) -> Result<Option<Collection>> {
        Collection::find(&self.database, &self.owner, self.kind, &self.owner).await
    }

    /// The entries of the documents whose names begin with one of `prefixes`, in order.
    pub async fn entries_within(&self, prefixes: &[String]) -> Result<Vec<i64>> {
        let query = sql("SELECT group_concat(entry) FROM json_each($3) AS wanted CROSS JOIN search_passages
             ON collection = (SELECT key FROM search_collections WHERE owner = $1 AND kind = $2)
                 AND name >= value AND name < value || $4")
        .on_postgres(
            "SELECT string_agg(entry::text, ',') FROM json_array_elements_text($3::json) AS wanted (value)
             JOIN search_passages ON collection = (SELECT key FROM search_collections WHERE owner = $1 AND kind = $2)
                 AND name >= value AND name < value || $4",
        );
        // PostgreSQL's JSON cannot hold NUL.
        let prefixes: Vec<&String> = prefixes.iter().filter(|prefix| !prefix.contains('\0')).collect();
        let query = query.bind(&self.owner).bind(self.kind).bind(serde_json::to_string(&prefixes)?);
        Ok(sorted_keys(query.bind(String::from(char::MAX)).one(&self.database).await?))
    }

    /// The passages of these entries, in any order. Of a project, only those of its current files are returned, however
    /// far the index lags behind.
    pub async fn passages(&self, entries: &[i64]) -> Result<Vec<StoredPassage>> {
        let wanted = match self.database.cluster() {
            Some(_) => "SELECT value::bigint FROM json_array_elements_text($3::json)",
            None => "SELECT value FROM json_each($3)",
        };
        let query = sql(format!(
            "SELECT entry, name, version, length(terms) / 4, first_line, last_line, page, heading, columns, text
             FROM search_passages JOIN search_entries ON key = entry WHERE entry IN ({wanted})
             AND +search_passages.collection = {OWN}
             AND ($4 OR (SELECT is_newest FROM project_versions WHERE project = $1 AND revision = version))"
        ));
        let query = query.bind(&self.owner).bind(self.kind).bind(serde_json::to_string(entries)?);
        let passage = |(entry, name, version, term_count, first, last, page, heading, columns, text)| {
            let passage = Passage { text, lines: [first, last], page, heading, columns };
            StoredPassage { entry, name, version, term_count, passage }
        };
        Ok(query.bind(self.kind != PROJECT_FILES).all(&self.database).await?.into_iter().map(passage).collect())
    }

    /// The text that was extracted from this version of a document, if that is the version in the index.
    pub async fn extracted_text(&self, name: &str, version: i64) -> Result<Option<String>> {
        let query =
            sql(format!("SELECT text FROM search_documents WHERE collection = {OWN} AND name = $3 AND version = $4"));
        let query = query.bind(&self.owner).bind(self.kind).bind(name).bind(version);
        Ok(query.optional::<Option<String>>(&self.database).await?.flatten())
    }

    /// The name and version of the document whose extraction is due next. Second tries come last.
    pub async fn next_due(&self) -> Result<Option<(String, i64)>> {
        let query = sql(format!(
            "SELECT name, version FROM search_documents WHERE collection = {OWN} AND due_at <= $3
             ORDER BY problem IS NOT NULL, due_at, version LIMIT 1"
        ));
        query.bind(&self.owner).bind(self.kind).bind(Utc::now()).optional(&self.database).await
    }

    /// Has all documents with a problem wait for their extraction, as if they were new.
    pub async fn retry_problems(&self) -> Result<()> {
        let update = sql(format!(
            "UPDATE search_documents SET problem = NULL, due_at = $3 WHERE collection = {OWN} AND problem IS NOT NULL"
        ));
        update.bind(&self.owner).bind(self.kind).bind(Utc::now()).run(&self.database).await
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let count = format!("SELECT COUNT(*) FROM search_documents WHERE collection = {OWN}");
        let query = sql(format!(
            "SELECT ({count} AND due_at IS NOT NULL AND problem IS NULL), ({count} AND problem IS NOT NULL)"
        ));
        let (waiting, problems) = query.bind(&self.owner).bind(self.kind).one(&self.database).await?;
        Ok(Backlog { waiting, problems })
    }

    /// Up to `limit` of the problems of documents whose names come after `after`, in order.
    pub async fn problems(&self, after: &str, limit: u32) -> Result<Vec<Problem>> {
        let query = sql(format!(
            "SELECT name, problem FROM search_documents WHERE collection = {OWN} AND problem IS NOT NULL AND name > $3
             ORDER BY name LIMIT +$4"
        ));
        let rows = query.bind(&self.owner).bind(self.kind).bind(after).bind(limit).all(&self.database).await?;
        Ok(rows.into_iter().map(|(name, reason)| Problem { name, reason }).collect())
    }
}
