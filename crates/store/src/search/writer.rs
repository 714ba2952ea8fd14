//! Changing a collection of documents. The work is done in short transactions, so that no run's commit waits long.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};

use super::{Documents, Entry, Passage, Term, add_entry, index_terms, revise};
use crate::{
    Result, Thread,
    sql::{Transaction, placeholders, spawned, sql},
};

/// A transaction ends at the first chance after it has written this many rows of passages.
const ROWS_AT_ONCE: usize = 200;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct NewPassage {
    pub passage: Passage,
    pub terms: Vec<Term>,
}

/// What became of an attempt to get a document's text.
#[derive(Default)]
pub struct Extraction {
    pub passages: Vec<NewPassage>,
    /// The whole text, if it is to be kept.
    pub text: Option<String>,
    pub problem: Option<String>,
    /// When to try again.
    pub retry_at: Option<DateTime<Utc>>,
}

/// Making a change twice does no harm, so after a crash it is simply made again.
pub enum Change {
    /// Adds or replaces a document. One that belongs to a thread goes when that goes. Without an `extraction`, the
    /// document waits for [`Change::Extracted`].
    Put {
        name: String,
        version: i64,
        thread: Option<Thread>,
        extraction: Option<Extraction>,
    },
    /// Does nothing if the document has been replaced or removed meanwhile.
    Extracted {
        name: String,
        version: i64,
        extraction: Extraction,
    },
    Remove {
        name: String,
    },
    /// Removes the documents whose names begin with `prefix`.
    RemovePrefix {
        prefix: String,
    },
}

impl Documents {
    /// Makes the changes in order, and then stores `followed`. A small document changes atomically.
    pub async fn write(&self, changes: Vec<Change>, followed: Option<i64>) -> Result<()> {
        let documents = self.clone();
        // The caller may be an agent, whose future must not hold a transaction.
        spawned(async move {
            let mut writer = Writer { documents, open: None, key: 0, rows: 0, began: Instant::now() };
            for change in changes {
                writer.apply(change).await?;
                writer.rest_if_due().await?;
            }
            if let Some(followed) = followed {
                let (transaction, key) = writer.transaction().await?;
                let update = sql("UPDATE search_collections SET followed = $2 WHERE key = $1");
                update.bind(key).bind(followed).run(transaction).await?;
            }
            writer.commit().await
        })
        .await
    }
}

struct Writer {
    documents: Documents,
    open: Option<Transaction>,
    /// The collection's key, as the open transaction has found it.
    key: i64,
    /// How many rows the open transaction has written, and when it began.
    rows: usize,
    began: Instant,
}

impl Writer {
    /// Returns the open transaction, which this begins if needed, and the collection's key.
    async fn transaction(&mut self) -> Result<(&mut Transaction, i64)> {
        let transaction = match self.open.take() {
            Some(open) => open,
            None => {
                let Documents { database, owner, kind } = &self.documents;
                let _gate = database.write_gate().await;
                let mut transaction = database.begin_locked(owner).await?;
                (self.key, self.rows, self.began) = (revise(&mut transaction, owner, kind).await?, 0, Instant::now());
                transaction
            }
        };
        Ok((self.open.insert(transaction), self.key))
    }

    async fn commit(&mut self) -> Result<()> {
        let Some(mut transaction) = self.open.take() else { return Ok(()) };
        index_terms(&mut transaction, self.key).await?;
        transaction.commit().await
    }

    /// Commits a transaction that has done enough, and lets other writers have their turn.
    async fn rest_if_due(&mut self) -> Result<()> {
        if self.open.is_some() && self.rows >= ROWS_AT_ONCE {
            self.commit().await?;
            if self.documents.database.cluster().is_none() {
                tokio::time::sleep((self.began.elapsed() / 4).min(LONGEST_PAUSE)).await;
            }
        }
        Ok(())
    }

    async fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Put { name, version, thread, extraction } => {
                let root = thread.map(|thread| thread.key);
                // The row of a thread that has been deleted stays for a while, without an owner.
                let upsert = sql("INSERT INTO search_documents (collection, name, version, root, due_at)
                     SELECT $1, $2, $3, $4, $5 WHERE $4 IS NULL OR EXISTS (SELECT 1 FROM threads WHERE key = $4 AND owner <> '')
                     ON CONFLICT (collection, name) DO UPDATE
                         SET version = $3, root = $4, due_at = $5, problem = NULL, text = NULL");
                let (transaction, key) = self.transaction().await?;
                let upsert = upsert.bind(key).bind(&name).bind(version).bind(root);
                let is_stored = upsert.bind(extraction.is_none().then(Utc::now)).execute(transaction).await? > 0;
                self.rows += 1;
                match extraction.filter(|_| is_stored) {
                    Some(extraction) => self.fill(&name, version, root, extraction).await,
                    None => Ok(()),
                }
            }
            Change::Extracted { name, version, extraction } => match self.is_current(&name, version).await? {
                true => self.fill(&name, version, None, extraction).await,
                false => Ok(()),
            },
            Change::Remove { name } => self.remove(&name, &name).await,
            Change::RemovePrefix { prefix } => self.remove(&prefix, &format!("{prefix}{}", char::MAX)).await,
        }
    }

    async fn is_current(&mut self, name: &str, version: i64) -> Result<bool> {
        let (transaction, key) = self.transaction().await?;
        let query = sql("SELECT 1 FROM search_documents WHERE collection = $1 AND name = $2 AND version = $3");
        query.bind(key).bind(name).bind(version).exists(transaction).await
    }

    /// Gives a document its passages. Those that it had already keep their entries, and so their vectors.
    async fn fill(&mut self, name: &str, version: i64, root: Option<i64>, extraction: Extraction) -> Result<()> {
        let Extraction { passages, text, problem, retry_at } = extraction;
        let (kept, outdated) = self.compare(name, &passages).await?;
        for entries in outdated.chunks(ROWS_AT_ONCE) {
            self.delete_entries(entries).await?;
            self.rest_if_due().await?;
        }
        for (written, (new, entry)) in passages.into_iter().zip(kept).enumerate() {
            if written >= ROWS_AT_ONCE {
                self.rest_if_due().await?;
            }
            // Between two transactions, another writer may have replaced the document.
            if self.open.is_none() && !self.is_current(name, version).await? {
                return Ok(());
            }
            self.write_passage(name, version, root, new, entry).await?;
        }
        let (transaction, key) = self.transaction().await?;
        let finish = sql("UPDATE search_documents SET text = $4, problem = $5, due_at = $6
             WHERE collection = $1 AND name = $2 AND version = $3");
        finish.bind(key).bind(name).bind(version).bind(text).bind(problem).bind(retry_at).run(transaction).await
    }

    /// Returns the stored entry, if any, that has the same words as each of `passages`, and the entries that are left.
    async fn compare(&mut self, name: &str, passages: &[NewPassage]) -> Result<(Vec<Option<i64>>, Vec<i64>)> {
        let (transaction, key) = self.transaction().await?;
        let query =
            sql("SELECT entry, heading, columns, text FROM search_passages WHERE collection = $1 AND name = $2");
        let rows: Vec<(i64, Option<String>, Option<String>, String)> =
            query.bind(key).bind(name).all(transaction).await?;
        let mut stored: HashMap<_, Vec<i64>> = HashMap::new();
        for (entry, heading, columns, text) in &rows {
            stored.entry((heading, columns, text)).or_default().push(*entry);
        }
        let mut kept = Vec::new();
        for NewPassage { passage, .. } in passages {
            kept.push(stored.get_mut(&(&passage.heading, &passage.columns, &passage.text)).and_then(Vec::pop));
        }
        Ok((kept, stored.into_values().flatten().collect()))
    }

    async fn write_passage(
        &mut self,
        name: &str,
        version: i64,
        root: Option<i64>,
        NewPassage { passage, terms }: NewPassage,
        kept: Option<i64>,
    ) -> Result<()> {
        let Passage { text, lines: [first, last], page, heading, columns } = passage;
        let (transaction, key) = self.transaction().await?;
        let place = |statement, entry: i64| sql(statement).bind(entry).bind(version).bind(first).bind(last).bind(page);
        let statement = match kept {
            Some(entry) => place(
                "UPDATE search_passages SET version = $2, first_line = $3, last_line = $4, page = $5 WHERE entry = $1",
                entry,
            ),
            None => {
                let insert = "INSERT INTO search_passages
                         (entry, version, first_line, last_line, page, collection, name, heading, columns, text)
                     VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
                let entry = add_entry(transaction, key, root, &Entry { data: Vec::new(), terms }).await?;
                place(insert, entry).bind(key).bind(name).bind(heading).bind(columns).bind(text)
            }
        };
        statement.run(transaction).await?;
        self.rows += 1;
        Ok(())
    }

    /// Removes the documents whose names lie from `first` to `last`.
    async fn remove(&mut self, first: &str, last: &str) -> Result<()> {
        loop {
            let (transaction, key) = self.transaction().await?;
            let query =
                sql("SELECT entry FROM search_passages WHERE collection = $1 AND name BETWEEN $2 AND $3 LIMIT +$4");
            let entries: Vec<i64> =
                query.bind(key).bind(first).bind(last).bind(ROWS_AT_ONCE as i64).all(transaction).await?;
            self.delete_entries(&entries).await?;
            if entries.len() < ROWS_AT_ONCE {
                break;
            }
            self.rest_if_due().await?;
        }
        let (transaction, key) = self.transaction().await?;
        let delete = sql("DELETE FROM search_documents WHERE collection = $1 AND name BETWEEN $2 AND $3");
        delete.bind(key).bind(first).bind(last).run(transaction).await
    }

    async fn delete_entries(&mut self, entries: &[i64]) -> Result<()> {
        if !entries.is_empty() {
            let delete = sql(format!("DELETE FROM search_entries WHERE key IN ({})", placeholders(1, entries.len())));
            delete.bind_all(entries.iter().copied()).run(self.transaction().await?.0).await?;
            self.rows += entries.len();
        }
        Ok(())
    }
}
