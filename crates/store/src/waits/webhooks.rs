//! Incoming webhooks, and the deliveries that they have received. This crate checks no signatures.

use std::{sync::Arc, time::Duration};

use chital_protocol::Owner;
use chrono::{DateTime, Utc};

use crate::{
    Result, Store, Thread,
    database::Database,
    sql::{Sql, sql},
};

/// A webhook takes at most this many deliveries in a minute.
pub const MAX_PER_MINUTE: i64 = 60;
/// A webhook keeps the bodies of this many deliveries, and takes no more while all of those are unread.
pub const KEPT_BODIES: i64 = 100;
/// A delivery is recognised as a replay until this many newer ones have arrived.
const KEPT_IDS: i64 = 100_000;

/// A deleted thread loses its owner at once, and its rows later.
const SELECT: &str =
    "SELECT hooks.id, hooks.owner, threads.id, schedule, name, sealed, received, taken, hooks.created_at
     FROM incoming_webhooks AS hooks LEFT JOIN threads ON key = root WHERE COALESCE(threads.owner, hooks.owner) <> ''";

#[derive(Clone)]
pub struct IncomingWebhook {
    database: Arc<Database>,
    /// Random. It is the last part of the webhook's address.
    pub id: String,
    pub owner: Owner,
    /// The id of the thread or of the schedule that it belongs to.
    pub thread: Option<String>,
    pub schedule: Option<String>,
    pub name: String,
    /// The signing secret, encrypted.
    pub sealed: String,
    /// The number of the newest delivery. They are numbered from 1.
    pub received: i64,
    /// The number of the newest delivery that an agent has been given.
    pub taken: i64,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Copy)]
pub enum WebhookHolder<'a> {
    Thread(&'a Thread),
    Schedule(&'a Owner, &'a str),
}

pub struct Delivery {
    pub number: i64,
    pub at: DateTime<Utc>,
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    New,
    /// A delivery with this id has been stored before.
    Repeated,
    TooFast,
    TooManyUnread,
}

impl Store {
    /// Adds a webhook, unless its holder has one of this name.
    pub async fn add_webhook(&self, holder: WebhookHolder<'_>, name: &str, id: &str, sealed: &str) -> Result<()> {
        let (owner, root, schedule) = match holder {
            WebhookHolder::Thread(thread) => (thread.owner(), Some(thread.key), None),
            WebhookHolder::Schedule(owner, id) => (owner, None, Some(id)),
        };
        let insert =
            sql("INSERT INTO incoming_webhooks (owner, id, root, schedule, name, sealed, received, taken, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, 0, 0, $7) ON CONFLICT DO NOTHING");
        insert
            .bind(owner)
            .bind(id)
            .bind(root)
            .bind(schedule)
            .bind(name)
            .bind(sealed)
            .bind(Utc::now())
            .run(&self.0)
            .await
    }

    pub async fn webhooks_of(&self, holder: WebhookHolder<'_>) -> Result<Vec<IncomingWebhook>> {
        self.read_webhooks(match holder {
            WebhookHolder::Thread(thread) => sql(format!("{SELECT} AND root = $1")).bind(thread.key),
            WebhookHolder::Schedule(owner, id) => {
                sql(format!("{SELECT} AND hooks.owner = $1 AND schedule = $2")).bind(owner).bind(id)
            }
        })
        .await
    }

    /// The webhooks of one owner, or of all.
    pub async fn webhooks(&self, owner: Option<&Owner>) -> Result<Vec<IncomingWebhook>> {
        self.read_webhooks(sql(format!("{SELECT} AND ($1 IS NULL OR hooks.owner = $1)")).bind(owner)).await
    }

    /// Finds anyone's webhook, since a delivery has only its address.
    pub async fn webhook(&self, id: &str) -> Result<Option<IncomingWebhook>> {
        Ok(self.read_webhooks(sql(format!("{SELECT} AND hooks.id = $1")).bind(id)).await?.pop())
    }

    async fn read_webhooks(&self, query: Sql) -> Result<Vec<IncomingWebhook>> {
        type Row = (String, String, Option<String>, Option<String>, String, String, i64, i64, DateTime<Utc>);
        let webhook = |(id, owner, thread, schedule, name, sealed, received, taken, created_at): Row| {
            let (database, owner) = (self.0.clone(), owner.parse().ok()?);
            Some(IncomingWebhook { database, id, owner, thread, schedule, name, sealed, received, taken, created_at })
        };
        let mut all: Vec<_> = query.all(&self.0).await?.into_iter().filter_map(webhook).collect();
        all.sort_by_key(|webhook| webhook.created_at);
        Ok(all)
    }
}

impl IncomingWebhook {
    /// Stores a delivery. `id` must be the same for a replay of it, and differ from that of any other delivery.
    pub async fn receive(&self, id: &str, body: &str) -> Result<Received> {
        let _gate = self.database.write_gate().await;
        let mut transaction = self.database.begin_locked(&self.id).await?;
        let query = sql("SELECT received, taken, EXISTS (SELECT 1 FROM incoming_deliveries WHERE owner = $2 AND id = $3),
                 EXISTS (SELECT 1 FROM incoming_deliveries WHERE webhook = $1 AND number = received + 1 - $4 AND at > $5)
             FROM incoming_webhooks WHERE id = $1");
        let query = query.bind(&self.id).bind(&self.owner).bind(id).bind(MAX_PER_MINUTE);
        let query = query.bind(Utc::now() - Duration::from_secs(60));
        let number = match query.one::<(i64, i64, bool, bool)>(&mut transaction).await? {
            (_, _, true, _) => return Ok(Received::Repeated),
            (.., true) => return Ok(Received::TooFast),
            (received, taken, ..) if received - taken >= KEPT_BODIES => return Ok(Received::TooManyUnread),
            (received, ..) => received + 1,
        };
        let store = sql(
            "INSERT INTO incoming_deliveries (webhook, owner, id, number, at, body) VALUES ($1, $2, $3, $4, $5, $6);
             UPDATE incoming_webhooks SET received = $4 WHERE id = $1;
             UPDATE incoming_deliveries SET body = NULL WHERE webhook = $1 AND number = $7;
             DELETE FROM incoming_deliveries WHERE webhook = $1 AND number <= $8",
        );
        let store = store.bind(&self.id).bind(&self.owner).bind(id).bind(number).bind(Utc::now()).bind(body);
        store.bind(number - KEPT_BODIES).bind(number - KEPT_IDS).run(&mut transaction).await?;
        transaction.commit().await.map(|()| Received::New)
    }

    /// The oldest delivery after the one with this number whose body is still kept.
    pub async fn delivery_after(&self, number: i64) -> Result<Option<Delivery>> {
        let query = sql("SELECT number, at, body FROM incoming_deliveries
             WHERE webhook = $1 AND number > $2 AND body IS NOT NULL ORDER BY number LIMIT 1");
        let row = query.bind(&self.id).bind(number).optional(&self.database).await?;
        Ok(row.map(|(number, at, body)| Delivery { number, at, body }))
    }

    pub async fn mark_taken(&self, number: i64) -> Result<()> {
        let update = sql("UPDATE incoming_webhooks SET taken = $2 WHERE id = $1 AND taken < $2");
        update.bind(&self.id).bind(number).run(&self.database).await
    }

    pub async fn set_sealed(&self, sealed: &str) -> Result<()> {
        sql("UPDATE incoming_webhooks SET sealed = $2 WHERE id = $1")
            .bind(&self.id)
            .bind(sealed)
            .run(&self.database)
            .await
    }

    pub async fn remove(&self) -> Result<()> {
        sql("DELETE FROM incoming_webhooks WHERE id = $1").bind(&self.id).run(&self.database).await
    }
}
