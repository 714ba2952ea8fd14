//! Backing up and restoring the SQLite database. Nothing here migrates it.

use std::{
    fs::{self, File},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteLockingMode},
};

use crate::{Error, Result, lock, sqlite::newest_format};

pub const DATABASE: &str = "chital.db";
/// This file exists while a restore replaces a home's contents. The store refuses to open until it is gone.
pub const RESTORING: &str = "restoring";
const SQLITE_BUSY: &str = "5";

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(file).disable_statement_logging()
}

pub(crate) fn check_not_restoring(folder: &Path) -> Result<()> {
    if folder.join(RESTORING).exists() { Err(Error::HalfRestored(folder.into())) } else { Ok(()) }
}

/// Writes a snapshot of the database in `folder` to the new file `to` without blocking writers. Returns its format.
pub async fn copy_database(folder: &Path, to: &Path) -> Result<usize> {
    check_not_restoring(folder)?;
    let name = to.to_str().ok_or_else(|| Error::Unwritable { path: to.into(), reason: "it is not UTF-8".into() })?;
    File::options().write(true).create_new(true).mode(0o600).open(to).map_err(Error::writing(to))?;
    let mut connection = options(&folder.join(DATABASE)).busy_timeout(Duration::from_secs(120)).connect().await?;
    sqlx::query("VACUUM INTO $1").bind(name).execute(&mut connection).await?;
    connection.close().await?;
    let mut copy = options(to).read_only(true).connect().await?;
    let format: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut copy).await?;
    copy.close().await?;
    Ok(format as usize)
}

pub fn check_format(found: usize) -> Result<()> {
    let known = newest_format();
    if found > known { Err(Error::TooNew { found, known }) } else { Ok(()) }
}

/// Prepares a backup for use by turning its write-ahead log back on. Without the log, readers block writers.
pub async fn enable_write_ahead_log(file: &Path) -> Result<()> {
    let mut connection = options(file).connect().await?;
    let format: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut connection).await?;
    check_format(format as usize)?;
    sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut connection).await?;
    Ok(connection.close().await?)
}

/// Keeps other processes from opening the store until it is dropped.
pub struct ExclusiveAccess {
    _opening: File,
}

/// Takes exclusive access to the store in `folder`. Returns None if a process is using it.
pub async fn take_exclusive_access(folder: &Path) -> Result<Option<ExclusiveAccess>> {
    let locks = folder.join("locks");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&locks).map_err(Error::writing(folder))?;
    let Some(opening) = lock::take(&locks.join("open")).await? else { return Ok(None) };
    let mut others = fs::read_dir(&locks).map_err(Error::writing(&locks))?.flatten();
    let is_locked = others.any(|entry| entry.file_name() != "open" && lock::is_held(&entry.path()));
    Ok((!is_locked && !is_open(&folder.join(DATABASE)).await).then_some(ExclusiveAccess { _opening: opening }))
}

/// Asks SQLite, since some commands hold none of our own locks. A damaged file counts as not open.
async fn is_open(file: &Path) -> bool {
    let alone = async {
        let options = options(file).locking_mode(SqliteLockingMode::Exclusive).busy_timeout(Duration::from_millis(200));
        let mut connection = options.connect().await?;
        let tried = sqlx::raw_sql("BEGIN EXCLUSIVE; ROLLBACK").execute(&mut connection).await;
        connection.close().await.and(tried)
    };
    alone.await.is_err_and(|error| error.as_database_error().and_then(|it| it.code()).as_deref() == Some(SQLITE_BUSY))
}

/// Keeps a restore from reviving revoked keys, sign-ins, passwords, roles and accounts, and the browser's forgotten
/// sign-ins, by copying their state from `replaced`. Does nothing if that database is unreadable or belongs to another
/// installation.
pub async fn keep_revocations(restored: &Path, replaced: &Path) -> Result<()> {
    const SAME: &str = "SELECT * FROM old.accounts AS now
        WHERE now.email = accounts.email AND now.created_at = accounts.created_at";
    let mut connection = options(restored).connect().await?;
    let attach = sqlx::query("ATTACH $1 AS old").bind(replaced.to_string_lossy().into_owned());
    let shared_account = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM main.accounts WHERE EXISTS ({SAME})")));
    if !replaced.exists() || attach.execute(&mut connection).await.is_err() {
        return Ok(connection.close().await?);
    }
    if shared_account.fetch_optional(&mut connection).await.is_ok_and(|row| row.is_some()) {
        let script = format!(
            "DELETE FROM main.tokens WHERE hash NOT IN (SELECT hash FROM old.tokens);
             UPDATE main.accounts SET disabled = TRUE WHERE NOT EXISTS ({SAME});
             UPDATE main.accounts SET (role, disabled, password) = (SELECT role, disabled, password FROM ({SAME}))
                 WHERE EXISTS ({SAME})"
        );
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
    }
    // A home without accounts is recognised by its projects. This fails for a format that has no kept sign-ins.
    let shared_project = sqlx::query(
        "SELECT (SELECT COUNT(*) FROM main.kept_sign_ins), (SELECT COUNT(*) FROM old.kept_sign_ins)
         FROM main.projects WHERE id IN (SELECT id FROM old.projects)",
    );
    if shared_project.fetch_optional(&mut connection).await.is_ok_and(|row| row.is_some()) {
        let forget = "DELETE FROM main.kept_sign_ins
             WHERE (owner, id, kept_at) NOT IN (SELECT owner, id, kept_at FROM old.kept_sign_ins)";
        sqlx::raw_sql(forget).execute(&mut connection).await?;
    }
    Ok(connection.close().await?)
}
