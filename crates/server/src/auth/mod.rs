//! Who a request is from: by an API key, or by the cookie of a sign-in.

mod keys;
mod oidc;
pub mod passwords;
mod sign_in;
mod throttle;

use axum::http::{HeaderMap, Method, header};
use chital_protocol::{ErrorCode, Hash};
use chital_service::store::accounts::{Account, TokenKind};
use cookie::Cookie;

pub use self::keys::create_key;
pub(crate) use self::throttle::Throttle;
use crate::{
    http::{Api, Call, Error, Result},
    port_proxy::Credential,
};

pub(crate) const SIGN_IN_COOKIE: &str = "access_token";
pub(crate) const CSRF_COOKIE: &str = "csrf_token";
pub(crate) const KEY_PREFIX: &str = "chital_";
/// A browser takes a cookie with this prefix only from the host that it is for, and not from a subdomain of the site.
const HOST_ONLY: &str = "__Host-";
const RECHECK: std::time::Duration = std::time::Duration::from_secs(5);

pub(crate) fn routes(api: &mut Api) {
    api.section("Accounts");
    sign_in::routes(api);
    oidc::routes(api);
    keys::routes(api);
}

/// The request's API key, or else the secret of its sign-in.
fn proof(call: &Call) -> Option<(TokenKind, String)> {
    let bearer = call.header(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let key = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
    let key = key.or(call.header("x-api-key")).map(|key| (TokenKind::Key, key.trim().into()));
    key.or_else(|| Some((TokenKind::SignIn, cookie(call, SIGN_IN_COOKIE)?)))
}

/// The key or sign-in of a request that has been admitted, in a form that proves nothing.
pub(crate) fn credential(call: &Call) -> Result<Credential> {
    let (kind, secret) = proof(call).ok_or_else(|| Error::new(ErrorCode::Unauthenticated, "sign in again"))?;
    Ok(Credential { is_key: kind == TokenKind::Key, hash: Hash::of(secret.as_bytes()) })
}

/// The account, and whether a key proved it.
pub(crate) async fn identify(call: &Call) -> Result<(Account, bool)> {
    let refusal = |why| Error::new(ErrorCode::Unauthenticated, why);
    let (kind, secret) = proof(call).ok_or_else(|| refusal("sign in, or send an API key as a bearer token"))?;
    let account = call.store().accounts().holder(kind, &secret).await?;
    if matches!(kind, TokenKind::Key) {
        let why = "the API key is unknown, revoked or expired, or its account is disabled";
        return Ok((account.ok_or_else(|| refusal(why))?, true));
    }
    let account = account.ok_or_else(|| refusal("sign in again"))?;
    let is_safe = [Method::GET, Method::HEAD].contains(&call.head.method);
    if !is_safe && !call.header("x-csrf-token").is_some_and(|sent| is_same(sent, &derived("csrf", &secret))) {
        return Err(Error::forbidden("the header X-CSRF-Token must repeat the cookie csrf_token"));
    }
    Ok((account, false))
}

/// Completes when the caller's key or sign-in stops being valid, so that a stream can be ended.
pub(crate) fn lapse(call: &Call) -> impl Future<Output = ()> + use<> {
    let (store, proof) = (call.store().clone(), proof(call));
    async move {
        while let Some((kind, secret)) = &proof {
            tokio::time::sleep(RECHECK).await;
            if matches!(store.accounts().holder(*kind, secret).await, Ok(None)) {
                break;
            }
        }
    }
}

fn cookie(call: &Call, name: &str) -> Option<String> {
    cookies(&call.head.headers, &host_only_name(call, name).unwrap_or(name.into())).into_iter().next()
}

/// The name under which alone a cookie counts, if a previewed page could set one under its plain name.
fn host_only_name(call: &Call, name: &str) -> Option<String> {
    call.app.port_proxy.origins().may_plant_cookies(&call.head.headers).then(|| format!("{HOST_ONLY}{name}"))
}

pub(crate) fn cookies(headers: &HeaderMap, name: &str) -> Vec<String> {
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let all = lines.flat_map(Cookie::split_parse).flatten();
    all.filter(|cookie| cookie.name() == name).map(|cookie| cookie.value().into()).collect()
}

/// A token that is bound to `secret` without revealing it, so a cookie planted by another site proves nothing.
fn derived(purpose: &str, secret: &str) -> String {
    Hash::of(format!("{purpose} {secret}").as_bytes()).to_string()
}

/// Compares hashes, so that timing reveals neither text.
fn is_same(one: &str, other: &str) -> bool {
    Hash::of(one.as_bytes()) == Hash::of(other.as_bytes())
}

/// Only someone who has proved that the account is theirs may get this error.
fn disabled() -> Error {
    Error::new(ErrorCode::AccountDisabled, "this account is disabled; ask an admin to enable it")
}

pub(crate) async fn needs_setup(store: &chital_service::store::Store) -> chital_service::store::Result<bool> {
    Ok(store.accounts().find(&Default::default()).await?.is_none())
}

/// Parses an address that a person claims. `.invalid` is reserved for guests in chat apps and for Chital's own data.
fn claimed_address(text: &str) -> Result<chital_protocol::Owner> {
    let reserved = || Error::invalid("an address that ends in .invalid is nobody's");
    Some(sign_in::address(text)?).filter(|email| !email.as_str().ends_with(".invalid")).ok_or_else(reserved)
}
