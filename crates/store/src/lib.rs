//! Journals, blobs, inboxes, memories, queued runs and accounts: in SQLite, or for a cluster in PostgreSQL and a bucket.
//!
//! [`Store`] finds a [`Thread`] by owner and id, and all other access goes through that handle.
//! Anyone may read a thread; only the holder of its [`Journal`] writes to it.
//!
//! Internal: the API may change.

pub mod accounts;
pub mod activity;
pub mod backup;
mod blobs;
pub mod bucket;
mod commands;
pub mod conversations;
mod database;
mod deletion;
mod environment_address;
mod error;
mod history;
mod inboxes;
mod journal;
mod lease;
mod listing;
mod lock;
pub mod memory;
mod overview;
mod postgres;
pub mod projects;
pub mod runs;
pub mod search;
mod sizes;
mod sql;
mod sqlite;
pub mod tables;
mod thread;
mod titles;
mod transfer;
pub mod turns;
mod waiting;
pub mod waits;
mod writer;

use std::{path::Path, sync::Arc};

use chital_protocol::{Owner, Status, ThreadId};

pub use crate::{
    commands::StoredReply,
    environment_address::EnvironmentAddress,
    error::{Error, Result},
    journal::{Batch, Commit, Journal},
    lease::Lease,
    listing::{Spent, Summary, ThreadFilter},
    overview::{Files, Overview},
    postgres::Settings as ClusterSettings,
    sizes::{ExternalPart, ThreadSize},
    sqlite::reserve::{disk_space, release as release_reserve},
    thread::{InboxEntry, Thread},
    transfer::copied_columns,
};
use crate::{database::Database, sql::sql};

#[derive(Clone)]
pub struct Store(Arc<Database>);

impl Store {
    /// Opens the store in `folder`, creating or migrating it as needed.
    pub async fn open(folder: &Path) -> Result<Self> {
        Ok(Self(Arc::new(Database::open(folder).await?)))
    }

    /// Opens a cluster's store, creating or migrating its tables as needed.
    pub async fn connect(settings: ClusterSettings) -> Result<Self> {
        Ok(Self(Arc::new(Database::of_cluster(Arc::new(postgres::Cluster::connect(settings).await?)))))
    }

    pub fn is_shared(&self) -> bool {
        self.0.cluster().is_some()
    }

    /// The id of a cluster's store. A store that is restored from a backup gets a new one.
    pub fn identity(&self) -> Option<&str> {
        self.0.cluster().map(|cluster| cluster.identity.as_str())
    }

    /// The cluster's run queue. None unless the store is shared.
    pub fn turns(&self) -> Option<turns::Turns> {
        Some(turns::Turns { store: self.clone(), cluster: self.0.cluster()?.clone() })
    }

    /// Fails unless the bucket, if there is one, can be written and read.
    pub async fn try_bucket(&self) -> Result<()> {
        let Some(cluster) = self.0.cluster() else { return Ok(()) };
        cluster.try_bucket().await
    }

    /// Removes from the bucket what nothing refers to.
    pub async fn sweep(&self) -> Result<()> {
        let Some(cluster) = self.0.cluster() else { return Ok(()) };
        cluster.sweep().await
    }

    /// Releases a cluster's leases, or checkpoints SQLite's write-ahead log. No data is lost if this is never called.
    pub async fn close(&self) {
        self.0.close().await;
    }

    pub async fn find(&self, owner: &Owner, id: &ThreadId) -> Result<Thread> {
        let query = sql("SELECT key FROM threads WHERE owner = $1 AND id = $2").bind(owner).bind(id);
        let key = query.optional(&self.0).await?.ok_or_else(|| Error::NoSuchThread(id.clone()))?;
        Ok(Thread::new(self.0.clone(), key, owner.clone(), id.clone()))
    }

    /// Finds a thread from one of the owner's listings. Returns None if it has been deleted since.
    pub async fn find_listed(&self, owner: &Owner, listed: &Summary) -> Result<Option<Thread>> {
        let Ok(id) = listed.id.parse() else { return Ok(None) };
        match self.find(owner, &id).await {
            Err(Error::NoSuchThread(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Whether any user has a thread of this id.
    pub async fn is_id_in_use(&self, id: &ThreadId) -> Result<bool> {
        sql("SELECT 1 FROM threads WHERE id = $1 LIMIT 1").bind(id).exists(&self.0).await
    }

    pub async fn find_or_create(&self, owner: &Owner, id: &ThreadId) -> Result<Thread> {
        let _gate = self.0.write_gate().await;
        thread::insert(&self.0, owner, id).await?;
        self.find(owner, id).await
    }

    /// The owner's threads, the most recently active first.
    pub async fn threads(&self, owner: &Owner) -> Result<Vec<Summary>> {
        self.list_threads(owner, &ThreadFilter::default()).await
    }

    /// A page of the owner's threads, the most recently active first.
    pub async fn list_threads(&self, owner: &Owner, filter: &ThreadFilter) -> Result<Vec<Summary>> {
        listing::threads(&self.0, owner, filter).await
    }

    /// Takes the lease `name`, waiting briefly for it. Returns None if it is still held.
    pub async fn lease(&self, name: &str) -> Result<Option<Lease>> {
        self.0.lease(name).await
    }

    /// Like [`lease`](Self::lease), but does not wait.
    pub async fn try_lease(&self, name: &str) -> Result<Option<Lease>> {
        self.0.try_lease(name).await
    }

    /// Finds any owner's thread by its [unique name](Thread::unique_name).
    pub async fn find_unique(&self, name: &str) -> Result<Option<Thread>> {
        let Some(key) = name.rsplit('.').next().and_then(|key| i64::from_str_radix(key, 16).ok()) else {
            return Ok(None);
        };
        let row = sql("SELECT key, owner, id FROM threads WHERE key = $1").bind(key).optional(&self.0).await?;
        Ok(row.and_then(|row| self.thread_of(row)))
    }

    /// Makes a handle from a row's `key`, `owner` and `id`. Returns None for the row of a deleted thread.
    fn thread_of(&self, (key, owner, id): (i64, String, String)) -> Option<Thread> {
        Some(Thread::new(self.0.clone(), key, owner.parse().ok()?, id.parse().ok()?))
    }

    /// Fails if the database cannot be read or written. Waits for a busy database as long as a commit would.
    pub async fn ping(&self) -> Result<()> {
        if self.0.folder.as_deref().is_some_and(sqlite::reserve::is_disk_full) {
            return Err(Error::DiskFull);
        }
        let mut transaction = self.0.begin().await?;
        sql("SELECT 1 FROM threads LIMIT 1").exists(&mut transaction).await?;
        transaction.commit().await
    }

    /// Removes the lock files that nobody holds. This is a blocking call.
    pub fn remove_free_locks(&self) {
        self.0.remove_free_locks();
    }

    pub fn accounts(&self) -> accounts::Accounts {
        accounts::Accounts(self.0.clone())
    }

    /// The user's personal memory. [`Project::memories`](projects::Project::memories) gives the one within a project.
    pub fn memories(&self, owner: &Owner) -> memory::Memories {
        memory::Memories::new(&self.0, owner, memory::MemoryScope::Personal, None)
    }
}
