//! Incoming webhooks: receiving deliveries, and what their owner does with them.

use axum::{body::Body, http::StatusCode};
use bytes::Bytes;
use chital_service::incoming_webhooks::{self, IncomingWebhook, MAX_BODY_BYTES, WebhookHolder};
use chrono::{DateTime, Utc};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::http::{Api, Call, Error, Input, Json, Result, read_body};

pub fn routes(api: &mut Api) {
    api.section("Incoming webhooks");
    api.public("POST /api/v1/hooks/{webhook_id}", "Deliver a signed event: 202, or 200 if it is a repeat", deliver);
    api.member("GET /api/v1/webhooks", "The webhooks of the caller's threads and schedules", list);
    api.member("GET /api/v1/threads/{thread_id}/webhooks", "The webhooks that a thread's agent has made", list);
    api.member("GET /api/v1/webhooks/{webhook_id}/secret", "Its signing secret", secret);
    api.member("PUT /api/v1/webhooks/{webhook_id}/secret", "Replace the secret", replace_secret);
    api.member("DELETE /api/v1/webhooks/{webhook_id}", "Remove a thread's webhook", remove);
}

/// A delivery's body, which is read only if its webhook exists.
struct Delivery(IncomingWebhook, Bytes);

impl Input for Delivery {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let webhook = incoming_webhooks::addressee(call.store(), call.name("webhook_id")).await?;
        Ok(Self(webhook, read_body(call, body, MAX_BODY_BYTES).await?))
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["requestBody"] = json!({"required": true, "content": {"*/*": {"schema": {}}}});
    }
}

#[derive(Serialize, JsonSchema)]
struct Delivered {
    /// The webhook has had this delivery before, and has not stored it again.
    is_repeat: bool,
}

async fn deliver(call: Call, Delivery(webhook, body): Delivery) -> Result<(StatusCode, Json<Delivered>)> {
    let is_new = incoming_webhooks::receive(&call.runner, &webhook, |name| call.header(name), &body).await?;
    Ok((if is_new { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(Delivered { is_repeat: !is_new })))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "IncomingWebhook")]
pub struct WebhookInfo {
    id: String,
    name: String,
    url: String,
    thread_id: Option<String>,
    schedule_id: Option<String>,
    /// How many deliveries it has had.
    received: i64,
    created_at: DateTime<Utc>,
}

pub fn describe(call: &Call, webhook: IncomingWebhook) -> WebhookInfo {
    // Without a public address, the one at which the caller has reached the server is the best guess.
    let host = call.header("host").filter(|_| call.runner.config.server.public_url.is_none());
    let url = host.map_or(call.app.url.clone(), |host| format!("http://{host}")) + &incoming_webhooks::path(&webhook);
    let IncomingWebhook { id, name, thread, schedule, received, created_at, .. } = webhook;
    WebhookInfo { id, name, url, thread_id: thread, schedule_id: schedule, received, created_at }
}

async fn list(call: Call, (): ()) -> Result<Json<Vec<WebhookInfo>>> {
    let all = match call.thread() {
        Ok(thread) => call.store().webhooks_of(WebhookHolder::Thread(thread)).await?,
        Err(_) => call.store().webhooks(Some(call.owner()?)).await?,
    };
    Ok(Json(all.into_iter().map(|webhook| describe(&call, webhook)).collect()))
}

async fn find(call: &Call) -> Result<IncomingWebhook> {
    Ok(incoming_webhooks::find(call.store(), call.owner()?, call.name("webhook_id")).await?)
}

#[derive(Serialize, JsonSchema)]
struct WebhookSecret {
    secret: String,
}

async fn secret(call: Call, (): ()) -> Result<Json<WebhookSecret>> {
    Ok(Json(WebhookSecret { secret: incoming_webhooks::secret(&call.runner, &find(&call).await?)? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewWebhookSecret {
    /// The secret that the sender has issued. Without it, a random one is made.
    secret: Option<String>,
}

async fn replace_secret(call: Call, Json(new): Json<NewWebhookSecret>) -> Result<Json<WebhookSecret>> {
    let secret = incoming_webhooks::replace_secret(&call.runner, &find(&call).await?, new.secret).await?;
    Ok(Json(WebhookSecret { secret }))
}

async fn remove(call: Call, (): ()) -> Result<()> {
    match find(&call).await? {
        webhook if webhook.schedule.is_some() => Err(Error::conflict("it fires a schedule; change or delete that")),
        webhook => Ok(webhook.remove().await?),
    }
}
