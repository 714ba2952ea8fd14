//! Telling other systems that a run has ended or needs a person, in the form of Standard Webhooks.
//!
//! A delivery is stored in the commit that ends the run and removed once it is accepted, so it arrives at least once.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chital_config::{ServerSettings, Webhook};
use chital_protocol::{Decision, Hash, Outcome, Verdict};
use chital_runner::{Error, Result, Runner};
use chital_store::{
    Thread,
    runs::Run,
    tables::{self, Insert, Row, Stored, Table},
};
use chrono::Utc;
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::Semaphore, task::JoinSet};

use crate::{Ending, Service, id_for};

/// The waits between tries, in seconds: about a day in all.
const WAITS: [u64; 9] = [1, 5, 30, 300, 1800, 3600, 7200, 18_000, 54_000];
const AT_ONCE: usize = 16;
const MAX_TAKEN: u32 = 5000;
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Delivery {
    /// The hash of the URL, since the URL may contain a secret.
    hook: Hash,
    body: String,
    failures: usize,
}

impl Stored for Delivery {
    const TABLE: Table = tables::WEBHOOK_DELIVERIES;
}

/// Builds the rows that announce a run's end to each webhook.
pub(crate) async fn deliveries(runner: &Runner, thread: &Thread, run: &Run, ending: &Ending) -> Result<Vec<Insert>> {
    let hooks = &runner.config.server.webhooks;
    if hooks.is_empty() {
        return Ok(Vec::new());
    }
    let kind = match ending.outcome {
        Outcome::Asked { .. } | Outcome::NeedsApproval { .. } | Outcome::OverBudget { .. } => "run.waiting",
        Outcome::Sleeping { .. } => "run.sleeping",
        _ => "run.ended",
    };
    let user =
        runner.store.accounts().find(thread.owner()).await?.map_or(thread.owner().as_str().into(), |it| it.email);
    let data = json!({"user": user, "thread_id": thread.id(), "run_id": run.id, "result": ending});
    let body = json!({"type": kind, "timestamp": Utc::now(), "data": data}).to_string();
    let deliveries = runner.store.table().of(thread.owner()).due_at(Utc::now());
    let insert = |hook: &Webhook| {
        let delivery = Delivery { hook: Hash::of(hook.url.as_bytes()), body: body.clone(), failures: 0 };
        Ok(deliveries.insert(&id_for(&[&user, &run.id, &hook.url]), &delivery)?)
    };
    hooks.iter().map(insert).collect()
}

/// Refuses a hook to which nothing could ever be sent.
pub fn check(settings: &ServerSettings) -> Result<(), String> {
    for (Webhook { url, secret }, number) in settings.webhooks.iter().zip(1..) {
        let is_fit = url::Url::parse(url).is_ok_and(|url| url.username().is_empty() && url.password().is_none());
        let fit = is_fit.then_some(()).ok_or("its URL is not valid, or has a password".to_owned());
        fit.and(ServerSettings::resolve(secret)).map_err(|why| format!("webhook {number} cannot be sent: {why}"))?;
    }
    Ok(())
}

/// Sends deliveries until none is due or in flight. Each hook has its own concurrency limit, so one that hangs blocks
/// no other until thousands of its deliveries are due.
pub(crate) async fn send_due(service: &Arc<Service>) -> Result<()> {
    let (mut sending, mut taken) = (JoinSet::new(), HashSet::new());
    let mut permits: HashMap<Hash, Arc<Semaphore>> = HashMap::new();
    loop {
        let due = service.store.table::<Delivery>().due((taken.len() as u32 + 500).min(MAX_TAKEN)).await?;
        for row in due.into_iter().filter(|row| taken.insert(row.id.clone())) {
            let own = permits.entry(row.value.hook).or_insert_with(|| Semaphore::new(AT_ONCE).into());
            let (service, own, name) = (service.clone(), own.clone(), row.id.clone());
            sending.spawn(async move {
                let _permit = own.acquire().await;
                deliver(&service, row).await.map(|()| name)
            });
        }
        if sending.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(POLL_PERIOD).await;
        while let Some(ended) = sending.try_join_next() {
            taken.remove(&ended.map_err(|error| Error::System(error.to_string()))??);
        }
    }
}

async fn deliver(service: &Service, row: Row<Delivery>) -> Result<()> {
    let runner = service.runner();
    let Row { owner, id, value: mut delivery, .. } = row;
    let deliveries = runner.store.table().of(&owner);
    let hook = runner.config.server.webhooks.iter().find(|hook| Hash::of(hook.url.as_bytes()) == delivery.hook);
    let outcome = match hook {
        Some(hook) => send(&runner, hook, &id, &delivery.body).await,
        None => Ok(()),
    };
    if let Err(why) = outcome {
        let wait = WAITS.get(delivery.failures);
        let then = wait.map_or("it is given up".into(), |wait| format!("it is tried again in {wait} s"));
        service.warn(None, &format!("a webhook failed, and {then}: {why}"));
        if let Some(wait) = wait {
            delivery.failures += 1;
            return Ok(deliveries.due_at(Utc::now() + Duration::from_secs(*wait)).put(&id, &delivery).await?);
        }
    }
    Ok(deliveries.remove(&id).await.map(drop)?)
}

/// A secret in the form of Standard Webhooks holds its key in Base64. Any other is the key itself.
pub(crate) fn signing_key(secret: &str) -> hmac::Key {
    let key = secret.strip_prefix("whsec_").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    hmac::Key::new(hmac::HMAC_SHA256, key.as_deref().unwrap_or(secret.as_bytes()))
}

async fn send(runner: &Runner, hook: &Webhook, id: &str, body: &str) -> Result<(), String> {
    let key = signing_key(&ServerSettings::resolve(&hook.secret)?);
    let time = Utc::now().timestamp();
    let signature =
        format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&key, format!("{id}.{time}.{body}").as_bytes())));
    let headers =
        [("webhook-id", id.into()), ("webhook-timestamp", time.to_string()), ("webhook-signature", signature)];
    let policy = chital_policy::Policy::new(&runner.config.permissions, Default::default())?;
    runner.web.post(&hook.url, &headers, body.into(), &Rules(policy)).await
}

/// Applies the same network rules as `web_fetch`. A host that needs approval is refused, since nobody can be asked.
struct Rules(chital_policy::Policy);

#[async_trait::async_trait]
impl chital_web_access::Guard for Rules {
    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<std::net::IpAddr>, String> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let found = found.into_iter().flatten().map(|address| address.ip()).collect();
        let addresses = self.0.usable_addresses(host, port, found, &[], is_proxied);
        let Decision { verdict, subject, rule, .. } = self.0.fetch(host, port, &addresses);
        match verdict {
            Verdict::Allow => Ok(addresses),
            _ => Err(format!("{subject} is not allowed ({rule}); add it to `permissions.network.allow`")),
        }
    }
}
