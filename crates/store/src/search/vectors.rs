//! A collection's vectors, and the entries that await embedding.

use super::{Collection, PAGE_ROWS, Page};
use crate::{
    Result,
    sql::{spawned, sql},
};

impl Collection {
    /// The vectors of the entries after `after`. None if the collection has switched models since it was read.
    pub async fn vectors(&self, after: i64) -> Result<Option<Vec<Page>>> {
        let query = "SELECT string_agg(CAST(key AS TEXT), ','), CAST(string_agg(vector, '') AS BLOB) FROM (
            SELECT key, vector FROM search_entries JOIN search_vectors ON entry = key
            WHERE collection = $1 AND key > $2 AND key <= $4 ORDER BY key LIMIT +$3) AS page";
        let page_after = |after: i64| sql(query).bind(self.key).bind(after).bind(PAGE_ROWS).bind(self.embedded);
        let pages = self.pages(after, page_after).await?;
        let same = sql("SELECT 1 FROM search_collections WHERE key = $1 AND model = $2");
        Ok(same.bind(self.key).bind(&self.model).exists(&self.database).await?.then_some(pages))
    }

    /// In a cluster, has pgvector compute dot products, so that no process has to load the vectors. Each entry gets
    /// four bytes of scale, then its product with `probe` as a big-endian `f32`. Returns None on SQLite.
    pub async fn products(&self, probe: &[u8]) -> Result<Option<Vec<Page>>> {
        if self.database.cluster().is_none() {
            return Ok(None);
        }
        let query = "SELECT string_agg(key::text, ','), string_agg(scale || float4send(product::real), '') FROM (
            SELECT key, substring(vector FOR 4) AS scale, inner_product(direction, (SELECT direction_of($4))) AS product
            FROM search_entries JOIN search_vectors ON entry = key
            WHERE collection = $1 AND key > $2 AND entry > $2 AND key <= $6
                AND (SELECT model FROM search_collections WHERE key = $1) = $5 ORDER BY key LIMIT +$3) AS page";
        let page_after = |after: i64| {
            sql(query).bind(self.key).bind(after).bind(PAGE_ROWS).bind(probe).bind(&self.model).bind(self.embedded)
        };
        self.pages(0, page_after).await.map(Some)
    }

    /// Switches to `model`. If another model made the vectors, all entries are queued for embedding again.
    pub async fn switch_model(&mut self, model: &str) -> Result<()> {
        if self.model == model {
            return Ok(());
        }
        let reset = sql("DELETE FROM search_vectors WHERE entry IN (SELECT key FROM search_entries
                 WHERE collection = (SELECT key FROM search_collections WHERE key = $1 AND model <> $2));
             UPDATE search_collections SET model = $2, embedded = 0 WHERE key = $1 AND model <> $2");
        let (reset, database, lock) = (reset.bind(self.key).bind(model), self.database.clone(), self.lock.clone());
        spawned(async move {
            let mut transaction = database.begin_locked(&lock).await?;
            reset.run(&mut transaction).await?;
            transaction.commit().await
        })
        .await?;
        (self.model, self.embedded) = (model.into(), 0);
        Ok(())
    }

    /// Takes note of what others have embedded since the collection was read.
    pub async fn refresh_embedded(&mut self) -> Result<()> {
        let query = sql("SELECT embedded FROM search_collections WHERE key = $1 AND model = $2");
        let embedded = query.bind(self.key).bind(&self.model).optional(&self.database).await?;
        self.embedded = embedded.unwrap_or(self.embedded);
        Ok(())
    }

    /// Whether some of the entries that the collection had when it was read wait for a vector.
    pub fn has_queued(&self) -> bool {
        self.newest > self.embedded
    }

    /// How many entries wait for a vector.
    pub async fn queued_count(&self) -> Result<u64> {
        if !self.has_queued() {
            return Ok(0);
        }
        let query = sql("SELECT COUNT(*) FROM search_entries WHERE collection = $1 AND key > $2");
        query.bind(self.key).bind(self.embedded).one(&self.database).await
    }

    /// The next entries that wait for a vector, with their texts. A passage has its place before it.
    pub async fn queued(&self, limit: u32) -> Result<Vec<(i64, String)>> {
        let query = sql("SELECT key, COALESCE(memory_turns.text, facts.body ->> 'text',
                 concat_ws($4, name, heading, columns, search_passages.text))
             FROM search_entries LEFT JOIN memory_turns ON memory_turns.entry = key LEFT JOIN facts ON facts.entry = key
             LEFT JOIN search_passages ON search_passages.entry = key
             WHERE search_entries.collection = $1 AND key > $2 ORDER BY key LIMIT +$3");
        query.bind(self.key).bind(self.embedded).bind(limit).bind("\n").all(&self.database).await
    }

    /// Stores the vectors of [`queued`](Self::queued) entries. Returns false if the collection has switched models.
    pub async fn store_vectors(&mut self, vectors: Vec<(i64, Vec<u8>)>) -> Result<bool> {
        let through = vectors.last().map_or(0, |(entry, _)| *entry);
        let moved = sql("UPDATE search_collections SET embedded = CASE WHEN embedded > $3 THEN embedded ELSE $3 END
             WHERE key = $1 AND model = $2 AND embedded >= $4 RETURNING embedded");
        let moved = moved.bind(self.key).bind(&self.model).bind(through).bind(self.embedded);
        let (database, lock) = (self.database.clone(), self.lock.clone());
        let stored = spawned(async move {
            let mut transaction = database.begin_locked(&lock).await?;
            let Some(embedded) = moved.optional(&mut transaction).await? else { return Ok(None) };
            for (entry, vector) in vectors {
                // The entry may have been deleted meanwhile.
                let insert = sql("INSERT INTO search_vectors (entry, vector)
                     SELECT key, $2 FROM search_entries WHERE key = $1 ON CONFLICT DO NOTHING");
                insert.bind(entry).bind(vector).run(&mut transaction).await?;
            }
            transaction.commit().await.map(|()| Some(embedded))
        });
        let embedded = stored.await?;
        self.embedded = embedded.unwrap_or(self.embedded);
        Ok(embedded.is_some())
    }
}
