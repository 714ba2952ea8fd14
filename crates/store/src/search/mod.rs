//! The search index. A [`Collection`] is what one search covers: a user's facts or turns, or a set of [`Documents`].
//! Each of its entries has terms, which go into an inverted index, and later a vector.
//!
//! This crate does not interpret terms or vectors. Keys of entries rise and are never used again, so one key says how
//! far a collection has been indexed, and another how far it has been embedded.

mod documents;
mod projects;
mod terms;
mod vectors;
mod writer;

use std::sync::Arc;

pub use self::{
    documents::{Backlog, Documents, Passage, Problem, StoredPassage},
    terms::{Postings, Term},
    writer::{Change, Extraction, NewPassage},
};
pub(crate) use self::{projects::PROJECT_FILES, terms::index_terms};
use crate::{
    Result,
    database::Database,
    sql::{Sql, Transaction, sql},
};

const PAGE_ROWS: u32 = 4096;

/// A collection at the time when it was read.
#[derive(Clone)]
pub struct Collection {
    database: Arc<Database>,
    /// Whoever adds or removes entries holds the lock of this name.
    lock: String,
    pub key: i64,
    /// Changes whenever an entry comes or goes.
    pub revision: i64,
    /// The embedding model that made its vectors.
    pub model: String,
    /// The newest entry that has a vector.
    pub embedded: i64,
    /// How many entries are in the inverted index, and how many terms they have in all.
    pub entry_count: u64,
    pub term_count: u64,
    /// How far it has followed its source, as its writer counts.
    pub followed: i64,
    indexed: i64,
    newest: i64,
}

/// What is stored for one fact, turn or passage.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// Whatever else its ranking needs.
    pub data: Vec<u8>,
    /// Its terms, with repeats.
    pub terms: Vec<Term>,
}

impl Entry {
    pub(crate) fn from_row(data: Vec<u8>, terms: &[u8]) -> Self {
        Self { data, terms: terms::unpack(terms).collect() }
    }
}

/// The concatenated data or vectors of consecutive entries.
#[derive(Default)]
pub struct Page {
    pub entries: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Collection {
    /// Returns None if nothing was ever added to it.
    pub(crate) async fn find(database: &Arc<Database>, owner: &str, kind: &str, lock: &str) -> Result<Option<Self>> {
        let query = sql("SELECT key, revision, model, embedded, entry_count, term_count, followed, indexed,
                 COALESCE((SELECT MAX(key) FROM search_entries WHERE collection = own.key), 0)
             FROM search_collections AS own WHERE owner = $1 AND kind = $2");
        let row = query.bind(owner).bind(kind).optional(database).await?;
        Ok(row.map(|(key, revision, model, embedded, entry_count, term_count, followed, indexed, newest)| Self {
            database: database.clone(),
            lock: lock.into(),
            key,
            revision,
            model,
            embedded,
            entry_count,
            term_count,
            followed,
            indexed,
            newest,
        }))
    }

    /// The keys of all entries, in order.
    pub async fn keys(&self) -> Result<Vec<i64>> {
        let query = sql("SELECT string_agg(CAST(key AS TEXT), ',') FROM search_entries WHERE collection = $1");
        Ok(sorted_keys(query.bind(self.key).one(&self.database).await?))
    }

    /// The data that was stored with each entry.
    pub async fn data(&self) -> Result<Vec<Page>> {
        let query = "SELECT string_agg(CAST(key AS TEXT), ','), CAST(string_agg(data, '') AS BLOB) FROM (
            SELECT key, data FROM search_entries WHERE collection = $1 AND key > $2 ORDER BY key LIMIT +$3) AS page";
        self.pages(0, |after| sql(query).bind(self.key).bind(after).bind(PAGE_ROWS)).await
    }

    /// The database concatenates each page's rows, because fetching them one by one takes ten times as long.
    async fn pages(&self, mut after: i64, page_after: impl Fn(i64) -> Sql) -> Result<Vec<Page>> {
        let mut pages = Vec::new();
        while let (keys @ Some(_), Some(bytes)) = page_after(after).one::<(Option<String>, _)>(&self.database).await? {
            let entries = sorted_keys(keys);
            after = entries.last().copied().unwrap_or(i64::MAX);
            pages.push(Page { entries, bytes });
        }
        Ok(pages)
    }
}

/// Parses keys that the database has joined with commas.
fn sorted_keys(joined: Option<String>) -> Vec<i64> {
    let (mut keys, mut key) = (Vec::new(), 0);
    // A search may parse half a million keys, which this does several times as fast as a general parser.
    for byte in joined.iter().flat_map(|joined| joined.bytes().chain([b','])) {
        match byte {
            b',' => keys.push(std::mem::take(&mut key)),
            digit => key = 10 * key + i64::from(digit - b'0'),
        }
    }
    keys.sort_unstable();
    keys
}

/// Gives a collection a new revision, creating it if needed, and returns its key.
pub(crate) async fn revise(transaction: &mut Transaction, owner: &str, kind: &str) -> Result<i64> {
    // Revisions start at the time, so that none repeats when a collection is removed and added again.
    let upsert = sql("INSERT INTO search_collections (owner, kind, revision) VALUES ($1, $2, $3)
         ON CONFLICT (owner, kind) DO UPDATE SET revision = search_collections.revision + 1 RETURNING key");
    upsert.bind(owner).bind(kind).bind(chrono::Utc::now()).one(transaction).await
}

/// Adds an entry, which goes when the thread `root` goes, and returns its key. [`index_terms`] makes it findable.
pub(crate) async fn add_entry(
    transaction: &mut Transaction,
    collection: i64,
    root: Option<i64>,
    Entry { data, terms }: &Entry,
) -> Result<i64> {
    let terms: Vec<u8> = terms.iter().flat_map(|term| term.to_le_bytes()).collect();
    let insert =
        sql("INSERT INTO search_entries (collection, root, data, terms) VALUES ($1, $2, $3, $4) RETURNING key");
    insert.bind(collection).bind(root).bind(&data[..]).bind(terms).one(transaction).await
}
