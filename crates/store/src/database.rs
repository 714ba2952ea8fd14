//! The open database, of either kind.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use sqlx::SqlitePool;
use tokio::{sync::MutexGuard, time::Instant};

use crate::{
    Error, Lease, Result,
    inboxes::Inboxes,
    lock,
    postgres::Cluster,
    sql::{Transaction, patiently},
    sqlite::{self, reserve},
    writer::Writer,
};

/// Whoever removes blobs excludes others from this scope, and whoever adds references shares it.
pub const BLOBS: &str = "blobs";

pub enum Engine {
    Sqlite(SqlitePool),
    Postgres(Arc<Cluster>),
}

pub struct Database {
    pub engine: Engine,
    pub writer: Writer,
    pub inboxes: Inboxes,
    turn: tokio::sync::Mutex<()>,
    /// Where the SQLite database lies.
    pub folder: Option<PathBuf>,
}

impl Database {
    pub async fn open(folder: &Path) -> Result<Self> {
        let (pool, appender) = sqlite::open(folder).await?;
        let writer = Writer::of_sqlite(appender).map_err(Error::writing(folder))?;
        let (inboxes, turn) = Default::default();
        Ok(Self { engine: Engine::Sqlite(pool), writer, inboxes, turn, folder: Some(folder.into()) })
    }

    pub fn of_cluster(cluster: Arc<Cluster>) -> Self {
        let writer = Writer::of_cluster(cluster.clone());
        let (inboxes, turn) = Default::default();
        Self { engine: Engine::Postgres(cluster), writer, inboxes, turn, folder: None }
    }

    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        if let Engine::Postgres(cluster) = &self.engine { Some(cluster) } else { None }
    }

    pub async fn close(&self) {
        if let Engine::Sqlite(pool) = &self.engine {
            pool.close().await;
        }
        self.writer.close().await;
        if let Some(cluster) = self.cluster() {
            cluster.close().await;
        }
        self.folder.iter().for_each(|folder| reserve::replenish(folder));
    }

    /// For writes that come in crowds. Without it they would take every connection, only to wait for SQLite's lock.
    /// No agent may take it, since an agent's future is not always being polled.
    pub async fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        if self.cluster().is_none() { Some(self.turn.lock().await) } else { None }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(match &self.engine {
            Engine::Sqlite(pool) => Transaction::Sqlite(pool.begin_with(sqlite::BEGIN_WRITE).await?),
            Engine::Postgres(cluster) => {
                Transaction::Postgres(patiently(|| async { Ok(cluster.pool.begin().await?) }).await?)
            }
        })
    }

    /// No other transaction of this `scope` runs beside it.
    pub async fn begin_alone(&self, scope: &str) -> Result<Transaction> {
        let mut transaction = self.begin().await?;
        transaction.exclude(scope).await.map(|()| transaction)
    }

    /// None if another has it.
    pub async fn try_lease(&self, name: &str) -> Result<Option<Lease>> {
        Ok(match self.cluster() {
            Some(cluster) => cluster.leases.try_take(name).await?.map(Lease::of_row),
            None => lock::try_take(&self.locks().join(name))?.map(Lease::of_file),
        })
    }

    /// Tries for a moment. A look at a file's lock holds it for an instant, and a row is given up just after its lease.
    pub async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        let (began, pause) = (Instant::now(), Duration::from_millis(if self.cluster().is_some() { 30 } else { 5 }));
        loop {
            match self.try_lease(name).await? {
                None if began.elapsed() < 40 * pause => tokio::time::sleep(pause).await,
                lease => return Ok(lease),
            }
        }
    }

    /// In a cluster, the view `held` tells that.
    pub fn has_locked_file(&self, name: &str) -> bool {
        self.cluster().is_none() && lock::is_held(&self.locks().join(name))
    }

    /// Removes the files of the locks that nobody holds.
    pub fn remove_free_locks(&self) {
        let files = self.folder.iter().flat_map(|_| std::fs::read_dir(self.locks())).flatten().flatten();
        files.filter(|file| file.file_name() != reserve::NAME).for_each(|file| lock::remove_if_free(&file.path()));
    }

    /// For the holder of the lease.
    pub fn forget_lease(&self, name: &str) {
        if self.cluster().is_none() {
            let _ = std::fs::remove_file(self.locks().join(name));
        }
    }

    fn locks(&self) -> PathBuf {
        self.folder.clone().unwrap_or_default().join("locks")
    }
}

/// The name of the right to write to a thread.
pub fn writer_of(key: i64) -> String {
    format!("{key:016x}")
}

/// The name of the right to read it for facts.
pub fn learner_of(key: i64) -> String {
    format!("{key:016x}.memory")
}
