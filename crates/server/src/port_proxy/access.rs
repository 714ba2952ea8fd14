//! Who may open a preview: tickets, and the cookies that they are exchanged for.

use axum::{
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use chital_protocol::{ErrorCode, Hash};
use chital_service::store::{Store, Thread, accounts::TokenKind};
use chrono::{TimeDelta, Utc};
use cookie::{Cookie, SameSite};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{ENTRY_PATH, PortProxy, origins, pages, text};
use crate::{
    auth::{SIGN_IN_COOKIE, cookies},
    http::{Error, Result},
};

pub const TICKET_SECONDS: u32 = 60;
/// A frame of another site gets only a partitioned cookie, which has to be `Secure`.
const SECURE_COOKIE: &str = "__Host-chital_preview";
/// For browsers that take no `Secure` cookie from an origin without TLS.
const PLAIN_COOKIE: &str = "chital_preview";
pub const COOKIES: [&str; 2] = [SECURE_COOKIE, PLAIN_COOKIE];

/// The sign-in or the API key that asked for a ticket. Whatever the ticket opens ends with it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Credential {
    pub is_key: bool,
    pub hash: Hash,
}

/// The right to use one port of one thread.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    /// The thread's unique name.
    thread: String,
    pub port: u16,
    pub origin: String,
    /// The origin of the UI that may frame it.
    pub framer: Option<String>,
    /// None on the command line, where a grant ends with its process.
    pub credential: Option<Credential>,
    /// Whether it was opened in a frame, where the app's cookies have to be partitioned too.
    pub is_partitioned: bool,
}

/// A grant, and until when in milliseconds it can be exchanged for a cookie.
type Ticket = (Grant, Option<i64>);

impl Credential {
    pub async fn is_valid(credential: Option<Self>, store: &Store) -> Result<bool> {
        let Some(Self { is_key, hash }) = credential else { return Ok(true) };
        let kind = if is_key { TokenKind::Key } else { TokenKind::SignIn };
        Ok(store.accounts().holder_by_hash(kind, hash).await?.is_some())
    }
}

impl PortProxy {
    /// An address at which the holder of `credential` can open the port for `seconds`. They have Chital open at `page`.
    pub fn link(&self, thread: &Thread, port: u16, page: &Url, credential: Credential, seconds: u32) -> Result<String> {
        let origin = origins::origin_of(&self.origins.base_for(page)?, &thread.unique_name(), port);
        let (framer, credential) = (Some(page.origin().ascii_serialization()), Some(credential));
        self.link_to(Grant { framer, credential, ..Grant::new(thread, port, origin) }, Some(seconds))
    }

    pub(super) fn link_to(&self, grant: Grant, seconds: Option<u32>) -> Result<String> {
        let until = seconds.map(|seconds| (Utc::now() + TimeDelta::seconds(seconds.into())).timestamp_millis());
        let ticket: Ticket = (grant, until);
        let sealed = self.key()?.seal(&format!("{} ticket", self.purpose), &ticket)?;
        Ok(format!("{}{ENTRY_PATH}?ticket={sealed}", ticket.0.origin))
    }

    /// Exchanges a ticket for a cookie, and redirects to the same path without it. The app could read the address of any
    /// page of its origin.
    pub(super) async fn enter(&self, query: Option<&str>, headers: &HeaderMap) -> Result<Response> {
        let Some(sealed) = query.and_then(|query| query.strip_prefix("ticket=")) else {
            return Ok(pages::entry(headers, &self.identify(headers).await?.0));
        };
        let key = self.key()?;
        let ticket = key.open::<Ticket>(&format!("{} ticket", self.purpose), sealed);
        let is_fresh = |(_, until): &Ticket| until.is_none_or(|until| Utc::now().timestamp_millis() < until);
        let expired =
            || Error::new(ErrorCode::Unauthenticated, "this link has expired; open the preview from Chital again");
        let (mut grant, _) = ticket.filter(is_fresh).ok_or_else(expired)?;
        self.thread_of(&grant, headers).await?.ok_or_else(expired)?;

        grant.is_partitioned = text(headers, "sec-fetch-dest") == Some("iframe");
        let value = key.seal(&format!("{} cookie", self.purpose), &grant)?;
        let cookie = |name| Cookie::build((name, value.as_str())).path("/").http_only(true);
        let secure = cookie(SECURE_COOKIE).secure(true).same_site(SameSite::None).partitioned(true);
        let plain = grant.origin.starts_with("http:").then(|| cookie(PLAIN_COOKIE).same_site(SameSite::Lax));
        let mut response = pages::redirect(ENTRY_PATH, &grant);
        for cookie in [secure].into_iter().chain(plain) {
            let line = HeaderValue::try_from(cookie.to_string()).map_err(Error::internal)?;
            response.headers_mut().append(header::SET_COOKIE, line);
        }
        Ok(response)
    }

    pub(super) async fn identify(&self, headers: &HeaderMap) -> Result<(Grant, Thread)> {
        let (key, purpose) = (self.key()?, format!("{} cookie", self.purpose));
        // Another preview may have planted a cookie of the same name, so each is tried.
        for value in COOKIES.iter().flat_map(|name| cookies(headers, name)).collect::<Vec<_>>() {
            if let Some(grant) = key.open::<Grant>(&purpose, &value)
                && let Some(thread) = self.thread_of(&grant, headers).await?
            {
                return Ok((grant, thread));
            }
        }
        let why = "open this preview from Chital. If you just did, your browser withholds cookies from frames, so open \
                   it in a tab of its own";
        Err(Error::new(ErrorCode::Unauthenticated, why))
    }

    /// None unless the grant is for the request's Host, and both its thread and its credential still exist.
    async fn thread_of(&self, grant: &Grant, headers: &HeaderMap) -> Result<Option<Thread>> {
        let own = grant.origin.split_once("://").map(|(_, host)| origins::name_of(host));
        let store = &self.service.store;
        if own != text(headers, "host").map(origins::name_of) || !Credential::is_valid(grant.credential, store).await? {
            return Ok(None);
        }
        Ok(store.find_unique(&grant.thread).await?)
    }

    /// Whether the request has the cookie of a sign-in to Chital. A browser keeps that to Chital's own host, but other
    /// clients may not. Many apps have a cookie of their own under the same name.
    pub(super) async fn has_sign_in_cookie(&self, headers: &HeaderMap) -> Result<bool> {
        for secret in cookies(headers, SIGN_IN_COOKIE) {
            if self.service.store.accounts().holder(TokenKind::SignIn, &secret).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Grant {
    pub fn new(thread: &Thread, port: u16, origin: String) -> Self {
        Self { thread: thread.unique_name(), port, origin, framer: None, credential: None, is_partitioned: false }
    }
}
