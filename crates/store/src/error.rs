//! The store's errors.

use std::{io, path::PathBuf, sync::Arc};

use chital_protocol::{ErrorCode, Hash, Seq, ThreadId};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no thread `{0}`; `chital threads` lists them")]
    NoSuchThread(ThreadId),
    #[error("a thread named `{0}` already exists")]
    ThreadExists(ThreadId),
    #[error("thread `{0}` is in use by another process; wait for it to end, or use `chital steer` or `chital cancel`")]
    InUse(ThreadId),
    #[error("there is no project `{0}`; `chital project list` lists them")]
    NoSuchProject(String),
    #[error("a project named `{0}` already exists")]
    ProjectExists(String),
    #[error("another process has been changing the project `{0}` for a long time; try again when it has ended")]
    ProjectBusy(String),
    /// The user's role in a project does not allow it.
    #[error("{0}")]
    Forbidden(String),
    #[error(
        "the disk that holds Chital's state is full. Every finished step is saved. To go on, free some space; `chital storage` shows what takes it"
    )]
    DiskFull,
    #[error("cannot write to {}: {reason}. Make it writable, or set CHITAL_HOME to a folder that is", .path.display())]
    Unwritable { path: PathBuf, reason: String },
    #[error(
        "the database was written by a newer Chital (format {found}; this one reads up to {known}); upgrade Chital"
    )]
    TooNew { found: usize, known: usize },
    #[error("event {seq} cannot be read, perhaps because a newer Chital wrote it: {reason}")]
    UnreadableEvent { seq: Seq, reason: String },
    #[error("the stored content {0} is missing or damaged")]
    BadBlob(Hash),
    #[error("that version of the files is gone, since the thread's old snapshots were thinned")]
    Thinned,
    #[error("another `chital serve` is using this home")]
    Served,
    #[error("a restore into {} was cut off; run `chital restore` again", .0.display())]
    HalfRestored(PathBuf),
    #[error("PostgreSQL cannot be reached: {0}")]
    Unreachable(String),
    #[error("this process has lost its lease on the thread, and another may have taken it over")]
    LeaseLost,
    #[error("the bucket failed: {0}")]
    Bucket(String),
    /// The configuration or the database's content is unsuitable.
    #[error("{0}")]
    Unfit(String),
    #[error("the store is closed")]
    Closed,
    #[error("cannot encode or decode a stored value: {0}")]
    Json(Arc<serde_json::Error>),
    #[error("the database failed: {0}")]
    Database(String),
}

impl Error {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NoSuchThread(_) | Self::NoSuchProject(_) => ErrorCode::NotFound,
            Self::ThreadExists(_) | Self::ProjectExists(_) | Self::ProjectBusy(_) => ErrorCode::Conflict,
            Self::Forbidden(_) => ErrorCode::Forbidden,
            Self::InUse(_) => ErrorCode::ThreadBusy,
            Self::DiskFull => ErrorCode::DiskFull,
            Self::Thinned | Self::Unfit(_) => ErrorCode::Invalid,
            _ => ErrorCode::Internal,
        }
    }

    /// Whether the same operation may succeed if it is tried again later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::DiskFull | Self::Unreachable(_) | Self::LeaseLost | Self::Bucket(_) | Self::Closed)
    }

    pub(crate) fn writing(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Unwritable { path: path.into(), reason: error.to_string() },
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(Arc::new(error))
    }
}

/// A full disk gives `SQLITE_IOERR_SHMSIZE` while the write-ahead log's index is being created.
fn is_disk_full(sqlite_code: i32) -> bool {
    matches!(sqlite_code, rusqlite::ffi::SQLITE_FULL | rusqlite::ffi::SQLITE_IOERR_SHMSIZE)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error() {
            Some(cause) if is_disk_full(cause.extended_code) => Self::DiskFull,
            _ => Self::Database(error.to_string()),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let is_cut_off = matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut);
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(code) if code == "53100" || code.parse().is_ok_and(is_disk_full) => Self::DiskFull,
            Some("CH001") => Self::LeaseLost,
            // The server is stopping, starting or out of connections, is now a replica, or ended an idle transaction.
            Some("57P01" | "57P02" | "57P03" | "53300" | "25006" | "25P03") => Self::Unreachable(error.to_string()),
            // A pooler lost the server, or the server ended an idle session, a deadlock or a serialisation conflict.
            Some("08000" | "08001" | "08003" | "08004" | "08006" | "08P01" | "57P05" | "40001" | "40P01") => {
                Self::Unreachable(error.to_string())
            }
            None if is_cut_off => Self::Unreachable(error.to_string()),
            _ => Self::Database(error.to_string()),
        }
    }
}
