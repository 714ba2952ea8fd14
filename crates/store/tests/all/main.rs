//! It runs on SQLite. With CHITAL_TEST_POSTGRES and CHITAL_TEST_S3, which `scripts/test cluster` sets, it runs on those.

#![cfg(test)]

mod browser;
mod cluster;
mod journals;
mod memory;
mod migrations;
mod overviews;
mod queue;
mod search;
mod sqlite;

pub use chital_protocol::{
    AgentId, Blob, Cost, Event, InboxMessage, Limits, Outcome, Owner, Record, Reply, Status, ThreadId, Usage,
};
pub use chital_store::{Batch, Error, Journal, Store, Thread};
use sqlx::Connection;

fn id(text: &str) -> ThreadId {
    text.parse().unwrap()
}

fn notice(text: &str) -> Event {
    Event::Notice { text: text.into() }
}

fn lead(events: Vec<Event>) -> Batch {
    Batch::of(AgentId::LEAD, events)
}

trait Synced {
    async fn store(&mut self, batch: Batch) -> Result<Vec<Record>, Error>;
}

impl Synced for Journal {
    async fn store(&mut self, batch: Batch) -> Result<Vec<Record>, Error> {
        Ok(self.append(batch)?.synced().await?.to_vec())
    }
}

/// Where a store is.
struct Site {
    folder: tempfile::TempDir,
    database: Option<String>,
}

impl Site {
    fn on_sqlite() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: None }
    }

    async fn new() -> Self {
        let Ok(server) = std::env::var("CHITAL_TEST_POSTGRES") else { return Self::on_sqlite() };
        let (name, site) = (
            format!("store{}", fastrand::u64(..)),
            Self { database: Some(format!("{server}/postgres")), ..Self::on_sqlite() },
        );
        site.sql(&format!("CREATE DATABASE {name}")).await;
        Self { database: Some(format!("{server}/{name}")), ..site }
    }

    async fn open(&self) -> Result<Store, Error> {
        let Some(url) = self.database.clone() else { return Store::open(self.folder.path()).await };
        let settings = chital_store::bucket::Settings {
            endpoint: Some(std::env::var("CHITAL_TEST_S3").unwrap()),
            ..Default::default()
        };
        let (bucket, lease) = (Some(("s3://chital/store".into(), settings)), std::time::Duration::from_secs(30));
        Store::connect(chital_store::ClusterSettings { url, bucket, lease, connections: 4 }).await
    }

    async fn sql(&self, statement: &str) {
        let statement = sqlx::raw_sql(sqlx::AssertSqlSafe(statement));
        if let Some(url) = &self.database {
            statement.execute(&mut sqlx::PgConnection::connect(url).await.unwrap()).await.unwrap();
            return;
        }
        let url = format!("sqlite:{}/chital.db", self.folder.path().display());
        let mut connection = sqlx::SqliteConnection::connect(&url).await.unwrap();
        statement.execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    async fn has_rows(&self, table: &str) -> bool {
        let query = sqlx::raw_sql(sqlx::AssertSqlSafe(format!("SELECT 1 FROM {table}")));
        if let Some(url) = &self.database {
            return !query.fetch_all(&mut sqlx::PgConnection::connect(url).await.unwrap()).await.unwrap().is_empty();
        }
        let url = format!("sqlite:{}/chital.db", self.folder.path().display());
        !query.fetch_all(&mut sqlx::SqliteConnection::connect(&url).await.unwrap()).await.unwrap().is_empty()
    }

    async fn either(&self, sqlite: &str, postgres: &str) {
        self.sql(if self.database.is_some() { postgres } else { sqlite }).await;
    }

    async fn refuse_bad_events(&self) {
        let sqlite =
            "CREATE TRIGGER no BEFORE INSERT ON events WHEN NEW.body LIKE '%bad%' BEGIN SELECT RAISE(ABORT, 'no'); END";
        self.either(sqlite, "ALTER TABLE events ADD CHECK (body NOT LIKE '%bad%')").await;
    }
}

async fn fresh() -> (Site, Store, Thread) {
    let site = Site::new().await;
    let store = site.open().await.unwrap();
    let thread = store.find_or_create(&Owner::default(), &id("t")).await.unwrap();
    (site, store, thread)
}

async fn eventually(is_so: impl AsyncFn() -> bool) {
    let wait = async {
        while !is_so().await {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), wait).await.unwrap();
}
