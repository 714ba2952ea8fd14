//! The inverted index: FTS5 on SQLite, and a GIN index of `tsvector`s on PostgreSQL.
//!
//! A token names a collection, a term and how often the entry has that term. So collections share no list of postings,
//! and the caller ranks by one collection's statistics, where the databases' own ranking would use those of all.

use std::fmt::Write;

use itertools::Itertools;

use super::{Collection, sorted_keys};
use crate::{
    Result,
    sql::{Transaction, spawned, sql},
};

/// The frequencies that tokens tell apart. Others are rounded down, since BM25 soon saturates.
const FREQUENCIES: [u8; 4] = [1, 2, 3, 5];
const ENTRIES_AT_ONCE: u32 = 1000;

/// The hash of a word.
pub type Term = u32;

/// The entries that have a term.
#[derive(Clone, Debug, Default)]
pub struct Postings {
    /// For each frequency, the keys of the entries that have the term about that often, in order.
    pub lists: Vec<(u8, Vec<i64>)>,
}

impl Postings {
    pub fn count(&self) -> usize {
        self.lists.iter().map(|(_, keys)| keys.len()).sum()
    }

    /// Each entry's key, with its frequency.
    pub fn entries(&self) -> impl Iterator<Item = (i64, u8)> {
        self.lists.iter().flat_map(|(frequency, keys)| keys.iter().map(|key| (*key, *frequency)))
    }

    pub fn frequency_in(&self, entry: i64) -> Option<u8> {
        self.lists.iter().find(|(_, keys)| keys.binary_search(&entry).is_ok()).map(|(frequency, _)| *frequency)
    }

    /// The entries that have either term.
    pub fn or(mut self, mut other: Self) -> Self {
        other.lists.iter_mut().for_each(|(_, keys)| keys.retain(|key| self.frequency_in(*key).is_none()));
        self.lists.extend(other.lists);
        self
    }
}

impl Collection {
    /// Returns the postings of each term.
    pub async fn postings(&self, terms: &[Term]) -> Result<Vec<Postings>> {
        let mut tokens = String::new();
        for (term, frequency) in terms.iter().cartesian_product(FREQUENCIES) {
            write_token(&mut tokens, self.key, *term, frequency);
        }
        // PostgreSQL expects few rows of `unnest`, and so does not spend time on compiling the statement.
        let query = sql("SELECT (SELECT group_concat(rowid) FROM search_terms WHERE search_terms MATCH wanted.value)
             FROM json_each($1) AS wanted ORDER BY wanted.key")
        .on_postgres(
            "SELECT (SELECT string_agg(entry::text, ',') FROM search_terms WHERE tokens @@ value::tsquery)
             FROM unnest(ARRAY(SELECT json_array_elements_text($1::json))) WITH ORDINALITY AS wanted (value, place)
             ORDER BY place",
        );
        let query = query.bind(serde_json::to_string(&tokens.split_whitespace().collect_vec())?);
        let mut lists = query.all::<Option<String>>(&self.database).await?.into_iter().map(sorted_keys);
        Ok(terms.iter().map(|_| Postings { lists: FREQUENCIES.into_iter().zip(&mut lists).collect() }).collect())
    }

    /// Whether some entries are not in the inverted index, as after an upgrade or a move to another database.
    pub fn has_unindexed(&self) -> bool {
        self.newest > self.indexed
    }

    /// Adds the next of those entries to the inverted index. Returns whether there may be more.
    pub async fn index_more(&self) -> Result<bool> {
        let Self { database, lock, key, .. } = self.clone();
        spawned(async move {
            let _gate = database.write_gate().await;
            let mut transaction = database.begin_locked(&lock).await?;
            let has_more = index_terms(&mut transaction, key).await?;
            transaction.commit().await.map(|()| has_more)
        })
        .await
    }
}

/// Adds a collection's next entries to the inverted index. Returns whether there may be more.
pub(crate) async fn index_terms(transaction: &mut Transaction, collection: i64) -> Result<bool> {
    let next = sql("SELECT key, terms FROM search_entries
         WHERE collection = $1 AND key > (SELECT indexed FROM search_collections WHERE key = $1) ORDER BY key LIMIT +$2");
    let entries: Vec<(i64, Vec<u8>)> = next.bind(collection).bind(ENTRIES_AT_ONCE).all(&mut *transaction).await?;
    let Some((newest, _)) = entries.last() else { return Ok(false) };
    // FTS5 writes a segment for each statement, so one statement inserts them all.
    let rows = entries.iter().map(|(key, terms)| format!(r#""{key}":"{}""#, tokens(collection, terms))).join(",");
    let insert = sql("INSERT INTO search_terms (rowid, tokens) SELECT CAST(key AS INTEGER), value FROM json_each($1)")
        .on_postgres("INSERT INTO search_terms SELECT key::bigint, value::tsvector FROM json_each_text($1::json)");
    insert.bind(format!("{{{rows}}}")).run(&mut *transaction).await?;
    let term_count: usize = entries.iter().map(|(_, terms)| terms.len() / size_of::<Term>()).sum();
    let count = sql("UPDATE search_collections SET indexed = $2, entry_count = entry_count + $3,
         term_count = term_count + $4 WHERE key = $1");
    count.bind(collection).bind(*newest).bind(entries.len() as i64).bind(term_count as i64).run(transaction).await?;
    Ok(entries.len() == ENTRIES_AT_ONCE as usize)
}

pub fn unpack(terms: &[u8]) -> impl Iterator<Item = Term> {
    terms.as_chunks().0.iter().map(|term| Term::from_le_bytes(*term))
}

fn tokens(collection: i64, terms: &[u8]) -> String {
    let mut tokens = String::new();
    for (count, term) in unpack(terms).sorted_unstable().dedup_with_count() {
        let frequency = FREQUENCIES.into_iter().rfind(|frequency| usize::from(*frequency) <= count);
        write_token(&mut tokens, collection, term, frequency.unwrap_or(1));
    }
    tokens
}

fn write_token(tokens: &mut String, collection: i64, term: Term, frequency: u8) {
    let _ = write!(tokens, "{collection:x}x{term:08x}{frequency} ");
}
