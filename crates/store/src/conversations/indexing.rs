//! How far the search index has followed each thread.

use chital_protocol::{Owner, Seq};

use crate::{Result, Store, Thread, projects::Project, sql::sql};

/// A thread with events that the index has not seen.
pub struct Unindexed {
    pub thread: Thread,
    pub indexed_seq: Seq,
    pub last_seq: Seq,
}

impl Store {
    /// The most recently active first.
    pub async fn unindexed_threads(&self, owner: &Owner, limit: u32) -> Result<Vec<Unindexed>> {
        let query =
            sql("SELECT key, owner, id, indexed_seq, (SELECT MAX(seq) FROM events WHERE root = key) FROM threads
             WHERE owner = $1 AND EXISTS (SELECT 1 FROM events WHERE root = key AND seq = indexed_seq + 1)
             ORDER BY active_at DESC LIMIT +$2");
        let unindexed = |(key, owner, id, indexed_seq, last_seq)| {
            Some(Unindexed { thread: self.thread_of((key, owner, id))?, indexed_seq, last_seq })
        };
        Ok(query.bind(owner).bind(limit).all(&self.0).await?.into_iter().filter_map(unindexed).collect())
    }

    /// Records that the index has each thread's events up to its `last_seq`.
    pub async fn mark_indexed(&self, threads: &[Unindexed]) -> Result<()> {
        let update = |thread| sql("UPDATE threads SET indexed_seq = $2 WHERE key = $1").bind(thread);
        // A transaction that held several threads' rows in PostgreSQL could deadlock with a group commit.
        if self.is_shared() {
            for Unindexed { thread, last_seq, .. } in threads {
                update(thread.key).bind(*last_seq).run(&self.0).await?;
            }
            return Ok(());
        }
        let _gate = self.0.write_gate().await;
        let mut transaction = self.0.begin().await?;
        for Unindexed { thread, last_seq, .. } in threads {
            update(thread.key).bind(*last_seq).run(&mut transaction).await?;
        }
        transaction.commit().await
    }
}

impl Project {
    /// The threads that this handle's user has in the project.
    pub async fn own_threads(&self) -> Result<Vec<Thread>> {
        let condition = if self.is_default() { "project IS NULL AND $2 <> ''" } else { "project = $2" };
        let query = sql(format!("SELECT key, id FROM threads WHERE owner = $1 AND {condition}"));
        let rows: Vec<(i64, String)> = query.bind(&self.user).bind(&self.id).all(&self.database).await?;
        let thread = |(key, id): (i64, String)| {
            Some(Thread::new(self.database.clone(), key, self.user.clone(), id.parse().ok()?))
        };
        Ok(rows.into_iter().filter_map(thread).collect())
    }
}
