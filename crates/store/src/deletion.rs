//! Deleting threads and blobs. Small batches with pauses between them keep this from delaying commits, and let it work
//! on a nearly full disk.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use chital_protocol::{Hash, Seq};

use crate::{
    Error, Journal, Result, Store,
    database::{BLOBS, Database, writer_of},
    search::PROJECT_FILES,
    sql::{Sql, placeholders, sql},
    sqlite::reserve,
    tables::{Scope, for_each_table},
};

const BATCH_BYTES: u64 = 2 << 20;
const BATCH_ROWS: usize = 256;
/// On a full disk a batch shrinks to this.
const LEAST_BATCH_BYTES: u64 = 32 << 10;
const PAGE_BYTES: u64 = 4096;
const LEAST_PAUSE: Duration = Duration::from_millis(4);

/// A blob's hash and its size.
type Reference = (Vec<u8>, u64);

impl Journal {
    /// Hides the thread at once, and deletes its runs and remembered turns. [`Store::purge`] frees its space later.
    pub async fn mark_deleted(self) -> Result<()> {
        let (thread, database) = (self.thread(), &self.thread().database);
        database.folder.iter().for_each(|folder| reserve::release(folder));
        let mut transaction = database.begin_locked(thread.owner().as_str()).await?;
        transaction.exclude(&format!("runs of {}", thread.owner().as_str())).await?;
        let mark_deleted = sql("UPDATE search_collections SET revision = revision + 1
                 WHERE key IN (SELECT collection FROM search_entries WHERE root = $1);
             DELETE FROM search_entries WHERE root = $1;
             DELETE FROM search_documents WHERE root = $1;
             DELETE FROM memory_jobs WHERE root = $1;
             DELETE FROM runs WHERE root = $1;
             DELETE FROM inbox WHERE root = $1;
             DELETE FROM host_requests WHERE root = $1;
             UPDATE threads SET owner = '', id = $2, title = NULL, waiting = NULL, metadata = '{}' WHERE key = $1");
        let records = for_each_table(&[Scope::Thread], "DELETE FROM {table} WHERE root = $1", "; ");
        sql(records).bind(thread.key).execute(&mut transaction).await?;
        // The unique name contains a dot, so it cannot clash with a real thread id.
        mark_deleted.bind(thread.key).bind(thread.unique_name()).execute(&mut transaction).await?;
        if database.cluster().is_some() {
            sql("DELETE FROM turns WHERE root = $1").bind(thread.key).execute(&mut transaction).await?;
        }
        transaction.commit().await?;
        database.forget_lease(&writer_of(thread.key));
        Ok(())
    }

    /// Removes the thread, and the content that no other thread refers to.
    pub async fn delete(self) -> Result<()> {
        let (database, root) = (self.thread().database.clone(), self.thread().key);
        self.mark_deleted().await?;
        Deletion::new(&database).purge(root).await
    }

    /// Drops all the thread's blobs except the `kept` ones, and returns how many bytes it dropped.
    ///
    /// The `whole` blobs, which each identify a file version, go first, so a half-deleted version never looks intact.
    pub async fn drop_blobs(&mut self, kept: &HashSet<Hash>, whole: &HashSet<Hash>) -> Result<u64> {
        self.forget_stored();
        let (database, root) = (&self.thread().database, self.thread().key);
        database.folder.iter().for_each(|folder| reserve::release(folder));
        let is_in = |set: &HashSet<Hash>, hash: &[u8]| hash.try_into().is_ok_and(|hash| set.contains(&Hash(hash)));
        let mut deletion = Deletion::new(database);
        // A reference with a later `seq` belongs to an upload that no event refers to yet.
        let mut dropped = deletion.references(root, self.last_seq() + 1).await?;
        dropped.retain(|(hash, _)| !is_in(kept, hash));
        dropped.sort_by_key(|(hash, _)| !is_in(whole, hash));
        let released = deletion.release(root, &dropped).await;
        let measure_anew =
            sql("UPDATE thread_sizes SET through_seq = 0, event_bytes = 0, file_bytes = 0 WHERE root = $1");
        measure_anew.bind(root).execute(database).await?;
        released?;
        deletion.finish().await?;
        Ok(dropped.iter().map(|(_, size)| size).sum())
    }
}

impl Store {
    /// Frees the space of deleted threads and projects. If it is interrupted, the next call does the rest.
    pub async fn purge(&self) -> Result<()> {
        let orphans =
            sql("SELECT key FROM search_collections WHERE kind = $1 AND owner NOT IN (SELECT id FROM projects)");
        for collection in orphans.bind(PROJECT_FILES).all::<i64>(&self.0).await? {
            Deletion::new(&self.0).purge_collection(collection).await?;
        }
        for root in sql("SELECT key FROM threads WHERE owner = ''").all::<i64>(&self.0).await? {
            Deletion::new(&self.0).purge(root).await?;
        }
        Ok(())
    }
}

struct Deletion<'a> {
    database: &'a Arc<Database>,
    batch_bytes: u64,
}

impl<'a> Deletion<'a> {
    fn new(database: &'a Arc<Database>) -> Self {
        Self { database, batch_bytes: BATCH_BYTES }
    }

    async fn purge(mut self, root: i64) -> Result<()> {
        let references = self.references(root, Seq::MAX).await?;
        self.release(root, &references).await?;
        while sql("SELECT 1 FROM overview_files WHERE root = $1 LIMIT 1").bind(root).exists(self.database).await? {
            let delete = sql("DELETE FROM overview_files WHERE root = $1
                 AND path_hash IN (SELECT path_hash FROM overview_files WHERE root = $1 LIMIT +$2)");
            self.attempt(delete.bind(root).bind((self.batch_bytes / PAGE_BYTES) as i64)).await?;
        }
        let last = || sql("SELECT MAX(seq) FROM events WHERE root = $1").bind(root);
        while let Some(last) = last().one::<Option<i64>>(self.database).await? {
            // This assumes that an event takes about one page.
            let first = last - (self.batch_bytes / PAGE_BYTES) as i64;
            self.attempt(sql("DELETE FROM events WHERE root = $1 AND seq > $2").bind(root).bind(first)).await?;
        }
        while !self.attempt(sql("DELETE FROM threads WHERE key = $1").bind(root)).await? {}
        self.finish().await
    }

    async fn purge_collection(mut self, key: i64) -> Result<()> {
        for (table, row) in [("search_entries", "key"), ("search_documents", "name")] {
            let rows = format!("FROM {table} WHERE collection = $1");
            while sql(format!("SELECT 1 {rows} LIMIT 1")).bind(key).exists(self.database).await? {
                let delete = sql(format!("DELETE {rows} AND {row} IN (SELECT {row} {rows} LIMIT +$2)"));
                self.attempt(delete.bind(key).bind((self.batch_bytes / PAGE_BYTES) as i64)).await?;
            }
        }
        while !self.attempt(sql("DELETE FROM search_collections WHERE key = $1").bind(key)).await? {}
        self.finish().await
    }

    /// Returns the newest first. In SQLite those are at the end of the file, which then shrinks without moving pages.
    async fn references(&self, root: i64, through: Seq) -> Result<Vec<Reference>> {
        let query = sql("SELECT hash, length(bytes) FROM blob_refs JOIN blobs USING (hash)
             WHERE root = $1 AND seq <= $2 ORDER BY blobs.rowid DESC")
        .on_postgres(
            "SELECT hash, COALESCE(length, octet_length(bytes)) FROM blob_refs JOIN blobs USING (hash)
             WHERE root = $1 AND seq <= $2",
        );
        query.bind(root).bind(through).all(self.database).await
    }

    /// Removes these references of a thread, and the blobs that have no other.
    async fn release(&mut self, root: i64, mut references: &[Reference]) -> Result<()> {
        while !references.is_empty() {
            let mut bytes = 0;
            let fits = |(_, size): &&Reference| {
                bytes += size.max(&PAGE_BYTES);
                bytes <= self.batch_bytes
            };
            let (batch, rest) = references.split_at(references.iter().take(BATCH_ROWS).take_while(fits).count().max(1));
            let list = placeholders(2, batch.len());
            let delete = sql(format!(
                "DELETE FROM blob_refs WHERE root = $1 AND hash IN ({list});
                 DELETE FROM blobs WHERE hash IN ({list}) AND NOT EXISTS (SELECT 1 FROM blob_refs WHERE hash = blobs.hash)"
            ));
            if self.attempt(delete.bind(root).bind_all(batch.iter().map(|(hash, _)| &hash[..]))).await? {
                references = rest;
            }
        }
        Ok(())
    }

    /// Runs one batch, then pauses for other writers. If the disk is full, shrinks the batch size and returns false.
    async fn attempt(&mut self, statement: Sql) -> Result<bool> {
        let (began, is_sqlite) = (Instant::now(), self.database.cluster().is_none());
        let run = async {
            let mut transaction = self.database.begin_locked(BLOBS).await?;
            statement.execute(&mut transaction).await?;
            if is_sqlite {
                let pages = self.batch_bytes / PAGE_BYTES * 9 / 8;
                sql(format!("PRAGMA incremental_vacuum({pages})")).execute(&mut transaction).await?;
            }
            transaction.commit().await
        };
        match run.await {
            Err(Error::DiskFull) if is_sqlite && self.batch_bytes > LEAST_BATCH_BYTES => {
                self.batch_bytes /= 4;
                // A checkpoint returns the space that earlier batches freed.
                let _ = sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(self.database).await;
                return Ok(false);
            }
            outcome => outcome?,
        }
        if self.batch_bytes < BATCH_BYTES {
            let _ = sql("PRAGMA wal_checkpoint(PASSIVE)").execute(self.database).await;
            let has_room = |folder| reserve::disk_space(folder).is_some_and(|(free, _)| free > 4 * BATCH_BYTES);
            self.batch_bytes =
                if self.database.folder.as_deref().is_some_and(has_room) { BATCH_BYTES } else { self.batch_bytes };
        }
        tokio::time::sleep(began.elapsed().clamp(LEAST_PAUSE, Duration::from_millis(200))).await;
        Ok(true)
    }

    /// Returns the store's free space to the disk or the bucket.
    async fn finish(mut self) -> Result<()> {
        if let Some(cluster) = self.database.cluster() {
            // If this fails, a later sweep does the rest.
            let _ = cluster.sweep().await;
            return Ok(());
        }
        let mut before = u64::MAX;
        loop {
            let free_pages = sql("PRAGMA freelist_count").one::<u64>(self.database).await?;
            if free_pages == 0 || free_pages >= before {
                break;
            }
            if self.attempt(sql("SELECT 1")).await? {
                before = free_pages;
            }
        }
        sql("PRAGMA wal_checkpoint(PASSIVE)").execute(self.database).await?;
        self.database.folder.iter().for_each(|folder| reserve::replenish(folder));
        Ok(())
    }
}
