//! The entries that a search reads, and the queue of those that have no vector yet.

use super::Memories;
use crate::Result;
use crate::sql::{Sql, Transaction, sql};

const PAGE_ROWS: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Facts,
    Turns,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Facts => "facts",
            Self::Turns => "turns",
        }
    }
}

/// As it was when it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Shelf {
    key: i64,
    pub revision: i64,
    /// What made its vectors.
    pub model: String,
    /// The last entry that has one.
    pub embedded: i64,
}

/// The words or the vectors of consecutive entries, end to end.
pub struct Page {
    pub entries: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Memories {
    /// None if nothing was ever put on it.
    pub async fn shelf(&self, kind: Kind) -> Result<Option<Shelf>> {
        let row = sql("SELECT key, revision, model, embedded FROM memory_shelves WHERE owner = $1 AND kind = $2")
            .bind(self.owner.as_str())
            .bind(kind.as_str())
            .optional(&self.database)
            .await?;
        Ok(row.map(|(key, revision, model, embedded)| Shelf { key, revision, model, embedded }))
    }

    pub async fn words(&self, shelf: &Shelf) -> Result<Vec<Page>> {
        let query = "SELECT string_agg(CAST(key AS TEXT), ','), CAST(string_agg(words, '') AS BLOB) FROM (
            SELECT key, words FROM memory_entries WHERE shelf = $1 AND key > $2 ORDER BY key LIMIT +$3) AS page";
        pages(self, |after| sql(query).bind(shelf.key).bind(after).bind(PAGE_ROWS)).await
    }

    /// None of them if another model has taken the shelf since it was read.
    pub async fn vectors(&self, shelf: &Shelf) -> Result<Vec<Page>> {
        let query = "SELECT string_agg(CAST(key AS TEXT), ','), CAST(string_agg(vector, '') AS BLOB) FROM (
            SELECT key, vector FROM memory_entries JOIN memory_vectors ON entry = key
            WHERE shelf = $1 AND key > $2 ORDER BY key LIMIT +$3) AS page";
        let pages = pages(self, |after| sql(query).bind(shelf.key).bind(after).bind(PAGE_ROWS)).await?;
        let same = sql("SELECT 1 FROM memory_shelves WHERE key = $1 AND model = $2");
        Ok(if same.bind(shelf.key).bind(&shelf.model).exists(&self.database).await? { pages } else { Vec::new() })
    }

    /// In a cluster, pgvector multiplies, so that no process has to hold a user's vectors. For each entry, this gives
    /// the four bytes of its scale, and the product of its values with those of `probe` as a big-endian `f32`.
    pub async fn products(&self, shelf: &Shelf, probe: &[u8]) -> Result<Option<Vec<Page>>> {
        if self.database.cluster().is_none() {
            return Ok(None);
        }
        let query = "SELECT string_agg(key::text, ','), string_agg(scale || float4send(product::real), '') FROM (
            SELECT key, substring(vector FOR 4) AS scale, inner_product(direction, (SELECT direction_of($4))) AS product
            FROM memory_entries JOIN memory_vectors ON entry = key
            WHERE shelf = $1 AND key > $2 AND (SELECT model FROM memory_shelves WHERE key = $1) = $5 ORDER BY key LIMIT +$3) AS page";
        pages(self, |after| sql(query).bind(shelf.key).bind(after).bind(PAGE_ROWS).bind(probe).bind(&shelf.model))
            .await
            .map(Some)
    }

    /// Drops the shelf's vectors and queues all its entries, unless `model` made them.
    pub async fn adopt(&self, shelf: &mut Shelf, model: &str) -> Result<()> {
        if shelf.model == model {
            return Ok(());
        }
        let mut transaction = self.begin().await?;
        sql(
            "DELETE FROM memory_vectors WHERE entry IN (
                 SELECT key FROM memory_entries WHERE shelf = (SELECT key FROM memory_shelves WHERE key = $1 AND model <> $2));
             UPDATE memory_shelves SET model = $2, embedded = 0 WHERE key = $1 AND model <> $2",
        )
        .bind(shelf.key)
        .bind(model)
        .execute(&mut transaction)
        .await?;
        (shelf.model, shelf.embedded) = (model.into(), 0);
        transaction.commit().await
    }

    /// The next entries that wait for a vector, with their texts.
    pub async fn queued(&self, shelf: &Shelf, limit: u32) -> Result<Vec<(i64, String)>> {
        let query = sql("SELECT key, COALESCE(memory_turns.text, facts.body ->> 'text', '') FROM memory_entries
             LEFT JOIN memory_turns ON memory_turns.entry = key LEFT JOIN facts ON facts.entry = key
             WHERE shelf = $1 AND key > $2 ORDER BY key LIMIT +$3");
        query.bind(shelf.key).bind(shelf.embedded).bind(limit).all(&self.database).await
    }

    /// Stores the vectors of what was [`queued`](Self::queued). False if another model has taken the shelf.
    pub async fn store_vectors(&self, shelf: &mut Shelf, vectors: Vec<(i64, Vec<u8>)>) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let through = vectors.last().map_or(0, |(entry, _)| *entry);
        let moved = sql("UPDATE memory_shelves SET embedded = CASE WHEN embedded > $3 THEN embedded ELSE $3 END
             WHERE key = $1 AND model = $2 AND embedded >= $4 RETURNING embedded");
        let moved = moved.bind(shelf.key).bind(&shelf.model).bind(through).bind(shelf.embedded);
        let Some(embedded) = moved.optional(&mut transaction).await? else { return Ok(false) };
        for (entry, vector) in vectors {
            // It may have been forgotten meanwhile.
            let insert =
                sql("INSERT INTO memory_vectors (entry, vector) SELECT key, $2 FROM memory_entries WHERE key = $1
                 ON CONFLICT DO NOTHING");
            insert.bind(entry).bind(vector).execute(&mut transaction).await?;
        }
        transaction.commit().await?;
        shelf.embedded = embedded;
        Ok(true)
    }

    /// Marks a shelf as changed, and returns its key.
    pub(super) async fn touch(&self, transaction: &mut Transaction, kind: Kind) -> Result<i64> {
        // Revisions start at the time, so that none repeats when a user is removed and added again.
        let upsert = sql("INSERT INTO memory_shelves (owner, kind, revision) VALUES ($1, $2, $3)
             ON CONFLICT (owner, kind) DO UPDATE SET revision = memory_shelves.revision + 1 RETURNING key");
        upsert
            .bind(self.owner.as_str())
            .bind(kind.as_str())
            .bind(chrono::Utc::now().timestamp_millis())
            .one(transaction)
            .await
    }
}

pub(super) async fn enter(transaction: &mut Transaction, shelf: i64, root: Option<i64>, words: &[u8]) -> Result<i64> {
    let insert = sql("INSERT INTO memory_entries (shelf, root, words) VALUES ($1, $2, $3) RETURNING key");
    insert.bind(shelf).bind(root).bind(words).one(transaction).await
}

/// The database joins the rows, because handing them over one by one would take ten times as long.
async fn pages(memories: &Memories, page_after: impl Fn(i64) -> Sql) -> Result<Vec<Page>> {
    let (mut pages, mut after) = (Vec::new(), 0);
    while let (Some(keys), Some(bytes)) = page_after(after).one::<(Option<String>, _)>(&memories.database).await? {
        let entries: Vec<i64> = serde_json::from_str(&format!("[{keys}]"))?;
        after = entries.last().copied().unwrap_or(i64::MAX);
        pages.push(Page { entries, bytes });
    }
    Ok(pages)
}
