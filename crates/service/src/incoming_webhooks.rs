//! Addresses at which other systems deliver signed events, for a thread's waits or to fire a schedule.
//!
//! A webhook's secret is stored encrypted, and is shown only to its owner. No agent is ever given it.

use base64::{Engine, prelude::BASE64_STANDARD};
use chital_config::sealing::{self, Key};
use chital_protocol::{ErrorCode, Hash, Owner};
use chital_runner::{Error, Result, Runner};
pub use chital_store::waits::webhooks::{IncomingWebhook, WebhookHolder};
use chital_store::{
    Store,
    waits::webhooks::{KEPT_BODIES, MAX_PER_MINUTE, Received},
};
use chrono::Utc;
use ring::hmac;

use crate::{id_for, webhooks::signing_key};

pub const MAX_BODY_BYTES: u64 = 1_000_000;
const MAX_PER_THREAD: usize = 20;
const MAX_NAME_CHARS: usize = 64;
const SECRET_LENGTHS: std::ops::RangeInclusive<usize> = 16..=256;
/// How far a delivery's timestamp may be from this machine's clock.
const TOLERANCE_SECONDS: u64 = 300;

/// Returns the holder's webhook of this name, which is made if there is none.
pub(crate) async fn find_or_create(runner: &Runner, holder: WebhookHolder<'_>, name: &str) -> Result<IncomingWebhook> {
    if name.chars().count() > MAX_NAME_CHARS || !name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c)) {
        return Err(Error::Usage(format!("a webhook's name is up to {MAX_NAME_CHARS} letters, digits and dashes")));
    }
    loop {
        let all = runner.store.webhooks_of(holder).await?;
        if let Some(found) = all.iter().find(|it| it.name == name) {
            return Ok(found.clone());
        }
        if all.len() >= MAX_PER_THREAD {
            return Err(Error::Usage(format!("a thread has at most {MAX_PER_THREAD} webhooks; use one of them again")));
        }
        let id = format!("wh_{}", sealing::secret(16)?);
        let sealed = Key::of(&runner.home, &runner.config)?.seal(&id, &new_secret()?)?;
        runner.store.add_webhook(holder, name, &id, &sealed).await?;
        if let Some(made) = runner.store.webhook(&id).await? {
            return Ok(made);
        }
        // Another call has made it meanwhile, unless the thread has been deleted.
        if let WebhookHolder::Thread(thread) = holder {
            thread.status().await?;
        }
    }
}

pub async fn find(store: &Store, owner: &Owner, id: &str) -> Result<IncomingWebhook> {
    store.webhook(id).await?.filter(|webhook| webhook.owner == *owner).ok_or_else(missing)
}

fn missing() -> Error {
    Error::Refused(ErrorCode::NotFound, "there is no such webhook".into())
}

/// The webhook's address below the server's.
pub fn path(webhook: &IncomingWebhook) -> String {
    format!("/api/v1/hooks/{}", webhook.id)
}

/// The webhook's address, as far as the configuration tells it.
pub fn url(runner: &Runner, webhook: &IncomingWebhook) -> String {
    let settings = &runner.config.server;
    let is_here = settings.port != 0 && !runner.store.is_shared();
    let own = if is_here { format!("http://localhost:{}", settings.port) } else { "http://HOST:PORT".into() };
    let base = settings.public_url.clone().unwrap_or(own);
    format!("{}{}", base.trim_end_matches('/'), path(webhook))
}

/// Tells an agent where deliveries go, and what its user needs to know.
pub(crate) fn address_for_agent(runner: &Runner, webhook: &IncomingWebhook) -> String {
    let caveat = match (runner.context.is_served, &runner.config.server.public_url) {
        (false, _) => "\nIt answers only while `chital serve` runs for this home.",
        (true, None) => "\n`server.public_url` is not set, so a sender has to put in the server's real host and port.",
        (true, Some(_)) => "",
    };
    chital_protocol::prompt!("webhook_address", url = url(runner, webhook), caveat = caveat, id = webhook.id)
}

pub fn secret(runner: &Runner, webhook: &IncomingWebhook) -> Result<String> {
    let why = "the webhook's secret was encrypted under another key; give it a new one";
    let secret = Key::of(&runner.home, &runner.config)?.open(&webhook.id, &webhook.sealed);
    secret.ok_or_else(|| Error::Refused(ErrorCode::Conflict, why.into()))
}

/// Replaces the secret with the one that a sender has issued, or else with a random one. Returns the new secret.
pub async fn replace_secret(runner: &Runner, webhook: &IncomingWebhook, given: Option<String>) -> Result<String> {
    let secret = given.map_or_else(new_secret, |given| Ok(given.trim().into()))?;
    if !SECRET_LENGTHS.contains(&secret.len()) {
        return Err(Error::Usage(format!("a secret has {} to {} bytes", SECRET_LENGTHS.start(), SECRET_LENGTHS.end())));
    }
    webhook.set_sealed(&Key::of(&runner.home, &runner.config)?.seal(&webhook.id, &secret)?).await?;
    Ok(secret)
}

/// Encrypts every webhook's secret under `new`, after a store has moved to where that is the key.
pub async fn reseal(store: &Store, old: &Key, new: &Key) -> Result<()> {
    for webhook in store.webhooks(None).await? {
        if let Some(secret) = old.open::<String>(&webhook.id, &webhook.sealed) {
            webhook.set_sealed(&new.seal(&webhook.id, &secret)?).await?;
        }
    }
    Ok(())
}

fn new_secret() -> Result<String> {
    Ok(format!("whsec_{}", BASE64_STANDARD.encode(hex::decode(sealing::secret(32)?).unwrap_or_default())))
}

/// Finds the webhook that a delivery is addressed to, unless its owner's account is disabled.
pub async fn addressee(store: &Store, id: &str) -> Result<IncomingWebhook> {
    let webhook = store.webhook(id).await?.ok_or_else(missing)?;
    let is_disabled = store.accounts().find(&webhook.owner).await?.is_some_and(|account| account.disabled);
    if is_disabled { Err(missing()) } else { Ok(webhook) }
}

/// Checks a delivery's signature and stores it. Returns false if it has been stored before.
pub async fn receive<'a>(
    runner: &Runner,
    webhook: &IncomingWebhook,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> Result<bool> {
    let id = verify(&secret(runner, webhook)?, &header, body, Utc::now().timestamp());
    let id = id.map_err(|why| Error::Refused(ErrorCode::Unauthenticated, why.into()))?;
    // GitHub sends this when a webhook is set up. It reports no event, and so must not end a wait.
    if header("x-github-event") == Some("ping") {
        return Ok(true);
    }
    let text = chital_workspace::encoding::decode(body).ok().map(|(text, _)| text).filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Error::Usage("the body is not text".into()))?;
    let too_many = |why| Err(Error::Refused(ErrorCode::TooManyRequests, why));
    match webhook.receive(&id_for(&[&webhook.id, &id]), &text).await? {
        Received::New => Ok(true),
        Received::Repeated => Ok(false),
        Received::TooFast => too_many(format!("a webhook takes at most {MAX_PER_MINUTE} deliveries in a minute")),
        Received::TooManyUnread => {
            too_many(format!("the webhook has {KEPT_BODIES} deliveries that no agent has read yet"))
        }
    }
}

/// Returns what identifies the delivery. That is always something that the signature covers.
fn verify<'a>(
    secret: &str,
    header: &impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
    now: i64,
) -> Result<String, &'static str> {
    const WRONG: &str = "the signature does not match the body and this webhook's secret";
    if let (Some(id), Some(time), Some(signatures)) =
        (header("webhook-id"), header("webhook-timestamp"), header("webhook-signature"))
    {
        let (key, signed) = (signing_key(secret), [id.as_bytes(), b".", time.as_bytes(), b".", body].concat());
        // A sender that is changing its secret signs with both.
        let signatures = signatures.split(' ').filter_map(|it| BASE64_STANDARD.decode(it.strip_prefix("v1,")?).ok());
        signatures.take(8).find(|signature| hmac::verify(&key, &signed, signature).is_ok()).ok_or(WRONG)?;
        let is_fresh = time.parse::<i64>().is_ok_and(|time| time.abs_diff(now) <= TOLERANCE_SECONDS);
        return is_fresh
            .then(|| id.into())
            .ok_or("`webhook-timestamp` is not within 5 minutes of now, in Unix seconds");
    }
    let signature = header("x-hub-signature-256").ok_or(
        "the delivery is not signed; send `webhook-id`, `webhook-timestamp` and `webhook-signature`, or `X-Hub-Signature-256`",
    )?;
    let signature = signature.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok()).ok_or(WRONG)?;
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &signature).map_err(|_| WRONG)?;
    Ok(Hash::of(body).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(secret: &str, headers: &[(&str, &'static str)], body: &str, now: i64) -> Result<String, &'static str> {
        verify(secret, &|name| headers.iter().find(|it| it.0 == name).map(|it| it.1), body.as_bytes(), now)
    }

    #[test]
    fn the_example_of_standard_webhooks_passes_only_unchanged_and_in_time() {
        let (secret, body, time) = ("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", r#"{"test": 2432232314}"#, 1614265330);
        let mut headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", "v1,AAAA v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
        ];
        assert_eq!(check(secret, &headers, body, time + 300).unwrap(), headers[0].1);
        assert!(check(secret, &headers, body, time + 301).is_err() && check(secret, &headers, "{}", time).is_err());
        headers[0].1 = "another";
        assert!(check(secret, &headers, body, time).is_err());
    }

    #[test]
    fn the_example_of_github_passes_only_unchanged() {
        let headers =
            [("x-hub-signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")];
        assert!(check("It's a Secret to Everybody", &headers, "Hello, World!", 0).is_ok());
        assert!(check("It's a Secret to Everybody", &headers, "Hello, World?", 0).is_err());
        assert!(check("It's a Secret to Everybody", &[], "Hello, World!", 0).is_err());
    }
}
