//! The database's part in a backup and a restore. Nothing here migrates it.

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
/// Exists while a restore exchanges a home's contents. A store is not opened beside it.
pub const RESTORING: &str = "restoring";
const SQLITE_BUSY: &str = "5";

fn options(file: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(file).disable_statement_logging()
}

pub(crate) fn check_whole(folder: &Path) -> Result<()> {
    if folder.join(RESTORING).exists() { Err(Error::HalfRestored(folder.into())) } else { Ok(()) }
}

/// Writes the database of `folder`, as it is at one instant, to the new file `to`. Writers do not wait for it.
/// Returns its format.
pub async fn copy_database(folder: &Path, to: &Path) -> Result<usize> {
    check_whole(folder)?;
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

/// Makes a copy fit to be a home's database. A copy has no write-ahead log, without which readers hold up writers.
pub async fn revive(file: &Path) -> Result<()> {
    let mut connection = options(file).connect().await?;
    let format: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut connection).await?;
    check_format(format as usize)?;
    sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut connection).await?;
    Ok(connection.close().await?)
}

/// While it lives, whoever opens the store waits.
pub struct Vacated {
    _opening: File,
}

/// None if a process uses `folder`.
pub async fn vacate(folder: &Path) -> Result<Option<Vacated>> {
    let locks = folder.join("locks");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&locks).map_err(Error::writing(folder))?;
    let Some(opening) = lock::take(&locks.join("open")).await? else { return Ok(None) };
    let mut others = fs::read_dir(&locks).map_err(Error::writing(&locks))?.flatten();
    let is_locked = others.any(|entry| entry.file_name() != "open" && lock::is_held(&entry.path()));
    Ok((!is_locked && !is_open(&folder.join(DATABASE)).await).then_some(Vacated { _opening: opening }))
}

/// Not every command holds one of our locks, but each connection holds one of SQLite's. A damaged file is not open.
async fn is_open(file: &Path) -> bool {
    let alone = async {
        let options = options(file).locking_mode(SqliteLockingMode::Exclusive).busy_timeout(Duration::from_millis(200));
        let mut connection = options.connect().await?;
        let tried = sqlx::raw_sql("BEGIN EXCLUSIVE; ROLLBACK").execute(&mut connection).await;
        connection.close().await.and(tried)
    };
    alone.await.is_err_and(|error| error.as_database_error().and_then(|it| it.code()).as_deref() == Some(SQLITE_BUSY))
}

/// Carries over to the `restored` database what has been revoked in the one that it replaces: keys, sign-ins, passwords,
/// roles and accounts. Does nothing if that is another installation's, or cannot be read.
pub async fn keep_revocations(restored: &Path, replaced: &Path) -> Result<()> {
    const SAME: &str = "SELECT * FROM old.accounts AS now
        WHERE now.email = accounts.email AND now.created_at = accounts.created_at";
    let mut connection = options(restored).connect().await?;
    let attach = sqlx::query("ATTACH $1 AS old").bind(replaced.to_string_lossy().into_owned());
    let shared_account = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM main.accounts WHERE EXISTS ({SAME})")));
    if replaced.exists()
        && attach.execute(&mut connection).await.is_ok()
        && shared_account.fetch_optional(&mut connection).await.is_ok_and(|row| row.is_some())
    {
        let script = format!(
            "DELETE FROM main.tokens WHERE hash NOT IN (SELECT hash FROM old.tokens);
             UPDATE main.accounts SET disabled = TRUE WHERE NOT EXISTS ({SAME});
             UPDATE main.accounts SET (role, disabled, password) = (SELECT role, disabled, password FROM ({SAME}))
                 WHERE EXISTS ({SAME})"
        );
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
    }
    Ok(connection.close().await?)
}
