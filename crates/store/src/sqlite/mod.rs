//! Opening and migrating the SQLite database.

mod append;
pub mod reserve;

use std::{
    fs,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use sqlx::{
    ConnectOptions, SqlitePool,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

pub use self::append::Appender;
use crate::{Error, Result, lock};

/// The format version is the number of these that the database has applied. Released entries never change.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_journal.sql"),
    include_str!("../../migrations/0002_memory.sql"),
    include_str!("../../migrations/0003_server.sql"),
    include_str!("../../migrations/0004_storage.sql"),
    include_str!("../../migrations/0005_service.sql"),
    include_str!("../../migrations/shared/tables.sql"),
    include_str!("../../migrations/shared/projects.sql"),
    include_str!("../../migrations/0008_search.sql"),
    include_str!("../../migrations/shared/routines.sql"),
    include_str!("../../migrations/shared/conversations.sql"),
    include_str!("../../migrations/shared/browser.sql"),
];

/// Waits for the write lock. A deferred transaction would fail on its first write if another process had written.
pub const BEGIN_WRITE: &str = "BEGIN IMMEDIATE";

const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// A short write-ahead log is soon overwritten in place, which syncs faster than a growing one.
const LOG_PAGES: i32 = 200;
/// Every connection sets these. On macOS a plain fsync leaves data in the drive's cache.
const PRAGMAS: [(&str, &str); 4] =
    [("synchronous", "FULL"), ("fullfsync", "ON"), ("foreign_keys", "ON"), ("journal_size_limit", "4194304")];

/// Returns the connection pool, and the connection that appends to journals.
pub async fn open(folder: &Path) -> Result<(SqlitePool, Appender)> {
    let (file, locks) = (folder.join(crate::backup::DATABASE), folder.join("locks"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&locks).map_err(Error::writing(folder))?;
    // SQLite does not wait for another process that is switching a new database to its write-ahead log.
    let _opening = lock::wait_for(&locks.join("open")).await?;
    crate::backup::check_not_restoring(folder)?;
    // Open the file only to create it: closing any descriptor of an open database would drop SQLite's locks on it.
    match fs::File::options().write(true).create_new(true).mode(0o600).open(&file) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(Error::writing(file)(error)),
        _ => {}
    }

    // SQLite would fall back to reading, and complain only later, without naming the file.
    for path in [folder, &file, &locks] {
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK).map_err(|error| Error::writing(path)(error.into()))?;
    }

    let options = SqliteConnectOptions::new()
        .filename(&file)
        .busy_timeout(BUSY_TIMEOUT)
        .pragma("wal_autocheckpoint", LOG_PAGES.to_string())
        .disable_statement_logging();
    let options = PRAGMAS.into_iter().fold(options, |options, (name, value)| options.pragma(name, value));
    let appender = tokio::task::spawn_blocking(move || connect(&file)).await.map_err(|_| Error::Closed)??;
    reserve::replenish(folder);
    let pool = SqlitePoolOptions::new()
        .max_connections(6)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(300))
        .connect_lazy_with(options);
    Ok((pool, appender))
}

pub fn newest_format() -> usize {
    MIGRATIONS.len()
}

fn connect(file: &Path) -> Result<Appender> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(file, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    PRAGMAS.into_iter().try_for_each(|(name, value)| connection.pragma_update(None, name, value))?;
    migrate(&mut connection)?;
    Appender::new(connection, file)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let (found, known) = (found as usize, MIGRATIONS.len());
    if found > known {
        return Err(Error::TooNew { found, known });
    }
    if found == 0 {
        // Both settings persist in the file. Auto-vacuum can only be chosen before the first table exists.
        connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
    }
    for (index, migration) in MIGRATIONS.iter().enumerate().skip(found) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(&format!("{migration}\nPRAGMA user_version = {};", index + 1))?;
        transaction.commit()?;
    }
    Ok(())
}
