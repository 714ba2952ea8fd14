//! The store of a cluster: PostgreSQL, with large blobs in a bucket.

mod append;
mod connections;
mod leases;
mod packs;

use std::{sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, postgres::PgConnectOptions};

use self::connections::{CONNECT_TIMEOUT, Dedicated, PING_TIMEOUT, pool};
pub use self::{
    leases::{Fence, Grant, Leases},
    packs::{Bucket, PACKS, Packed},
};
use crate::{Error, Result, bucket, sql::with_timeout};

/// The format version is the number of these that the database has applied. Released entries never change.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/postgres/0001_all.sql"),
    include_str!("../../migrations/postgres/0002_storage.sql"),
    include_str!("../../migrations/postgres/0003_service.sql"),
    concat!(
        include_str!("../../migrations/postgres/0004_tables.sql"),
        include_str!("../../migrations/shared/tables.sql")
    ),
    concat!(
        include_str!("../../migrations/shared/projects.sql"),
        include_str!("../../migrations/postgres/0005_projects.sql")
    ),
    include_str!("../../migrations/postgres/0006_search.sql"),
    include_str!("../../migrations/shared/routines.sql"),
    include_str!("../../migrations/shared/conversations.sql"),
    include_str!("../../migrations/shared/browser.sql"),
];

pub struct Settings {
    pub url: String,
    /// Without one, all blobs are in the database.
    pub bucket: Option<(String, bucket::Settings)>,
    pub lease: Duration,
    pub connections: u32,
}

pub struct Cluster {
    pub identity: String,
    pub pool: PgPool,
    /// Commits and the listener have their own connections, so that they never wait behind readers.
    committing: Dedicated,
    pub listening: PgPool,
    pub leases: Arc<Leases>,
    pub bucket: Option<Bucket>,
}

impl Cluster {
    pub async fn connect(Settings { url, bucket, lease, connections }: Settings) -> Result<Self> {
        let options: Option<PgConnectOptions> = url.parse().ok().filter(|_| url.starts_with("postgres"));
        let options =
            options.ok_or_else(|| Error::Unfit("the database is no URL such as postgres://user@host/name".into()))?;
        let options = options.application_name("chital").disable_statement_logging();
        let mut connection = with_timeout(CONNECT_TIMEOUT, options.connect()).await?;
        migrate(&mut connection).await?;
        let identity = sqlx::query_scalar("SELECT id::text FROM chital_identity").fetch_one(&mut connection).await?;
        connection.close().await?;

        let bucket = bucket.map(|(url, settings)| bucket::open(&url, &settings)).transpose().map_err(Error::Unfit)?;
        let leases = Arc::new(Leases::new(pool(&options, lease, connections), Dedicated::new(&options, lease), lease));
        let (committing, listening) = (Dedicated::new(&options, lease), pool(&options, lease, 1));
        Ok(Self { identity, pool: leases.pool.clone(), committing, listening, leases, bucket: bucket.map(Bucket::new) })
    }

    pub async fn close(&self) {
        let _ = tokio::time::timeout(PING_TIMEOUT, self.leases.release_all()).await;
        // The `listening` pool stays open, since its listener may never return its connection.
        let _ = tokio::time::timeout(PING_TIMEOUT, self.pool.close()).await;
    }
}

async fn migrate(connection: &mut PgConnection) -> Result<()> {
    let mut transaction = connection.begin().await?;
    let begin = "SELECT pg_advisory_xact_lock(hashtextextended('migration', 0));
                 CREATE TABLE IF NOT EXISTS chital_format (version BIGINT NOT NULL);
                 CREATE TABLE IF NOT EXISTS chital_identity AS SELECT gen_random_uuid() AS id";
    sqlx::Executor::execute(&mut *transaction, begin).await?;
    let found = sqlx::query_scalar::<_, i64>("SELECT COALESCE(MAX(version), 0) FROM chital_format");
    let (found, known) = (found.fetch_one(&mut *transaction).await? as usize, MIGRATIONS.len());
    if found > known {
        return Err(Error::TooNew { found, known });
    }
    for (migration, version) in MIGRATIONS.iter().zip(1..).skip(found) {
        let script = sqlx::raw_sql(AssertSqlSafe(format!("{migration}\nINSERT INTO chital_format VALUES ({version})")));
        sqlx::Executor::execute(&mut *transaction, script).await.map_err(|error| {
            Error::Unfit(format!(
                "the database could not be set up: {error}. Chital needs PostgreSQL 14 or later, an empty database, \
                 and pgvector 0.7 or later, for which a superuser may have to run CREATE EXTENSION vector"
            ))
        })?;
    }
    Ok(transaction.commit().await?)
}
