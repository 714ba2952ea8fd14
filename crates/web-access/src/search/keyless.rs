//! Requests to engines that are used without a key, and the ways in which those fail.

use std::{collections::BTreeMap, time::Duration};

use dom_query::Document;
use itertools::Itertools;
use reqwest::{
    Method, RequestBuilder, Response,
    header::{ACCEPT, ACCEPT_ENCODING, COOKIE, RETRY_AFTER, SET_COOKIE},
};
use serde_json::Value;
use url::Url;

use super::{HostCheck, MAX_ANSWER_BYTES, RawHit};
use crate::{
    content::off_thread,
    endpoint::Endpoint,
    http::{self, HttpError},
};

const MAX_REQUESTS: usize = 4;
const ADVICE: &str = "try later, or add a provider with a key under `web.search`";

/// Why a provider gave no hits. The variant decides on its cool-down.
pub enum Problem {
    /// It cannot be reached, or what answers in its place is no search engine.
    Unavailable(String),
    /// It shows a challenge, or says that there were too many requests.
    Blocked { cause: String, retry_after: Option<Duration> },
    /// It failed for this query, and may work for the next.
    Other(String),
}

impl Problem {
    pub fn challenge() -> Self {
        Self::Blocked { cause: format!("it takes this machine for a bot; {ADVICE}"), retry_after: None }
    }

    pub fn unknown_page() -> Self {
        Self::Unavailable("its page has neither results nor a note that there are none".into())
    }

    /// For engines that show their page for "no results" also to a client that they throttle.
    pub fn doubtful_nothing() -> Self {
        Self::Other("it found nothing, or is limiting this machine; try fewer or other words".into())
    }

    pub fn into_cause(self) -> String {
        let (Self::Unavailable(cause) | Self::Blocked { cause, .. } | Self::Other(cause)) = self;
        cause
    }
}

impl From<HttpError> for Problem {
    fn from(error: HttpError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

/// Sends the request, and returns the body of a 200 response.
pub async fn body(endpoint: &Endpoint, request: RequestBuilder) -> Result<Vec<u8>, Problem> {
    read(endpoint, endpoint.send(request).await?).await
}

pub async fn json(endpoint: &Endpoint, request: RequestBuilder) -> Result<Value, Problem> {
    let body = body(endpoint, request.header(ACCEPT, "application/json")).await?;
    serde_json::from_slice(&body).map_err(|_| Problem::Unavailable(endpoint.unexpected(&body)))
}

/// Gets a page of results. It follows redirects within the engine's domain, and returns the cookies that those set:
/// Bing sends the Chinese mainland to `cn.bing.com`, and 360 answers only once it has set a cookie.
pub async fn page(endpoint: &Endpoint, first: Url, check_host: HostCheck<'_>) -> Result<Vec<u8>, Problem> {
    let (mut url, mut cookies) = (first.clone(), BTreeMap::new());
    for _ in 0..MAX_REQUESTS {
        let mut request = endpoint.request(Method::GET, url.clone())?;
        if !cookies.is_empty() {
            request = request.header(COOKIE, cookies.values().join("; "));
        }
        let response = endpoint.send(request.header(ACCEPT, "text/html").header(ACCEPT_ENCODING, "gzip")).await?;
        let had_cookies = !cookies.is_empty();
        cookies.extend(cookies_of(&response));
        if let Some(target) = http::location(&response) {
            url = redirected(&first, &url, &target)?;
            let denial =
                check_host(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
            if let Some(denial) = denial {
                return Err(denial.into());
            }
            continue;
        }
        let body = read(endpoint, response).await?;
        if !body.trim_ascii().is_empty() || had_cookies || cookies.is_empty() {
            return Ok(body);
        }
    }
    Err(Problem::Unavailable("it redirects in a circle".into()))
}

/// Parses a page on a thread of its own, and gives it to `read_hits`.
pub async fn parse(
    body: Vec<u8>,
    read_hits: fn(&Document) -> Result<Vec<RawHit>, Problem>,
) -> Result<Vec<RawHit>, Problem> {
    let page = move || chital_html::parse(&String::from_utf8_lossy(&body), &Default::default());
    off_thread(move || Ok(read_hits(&page()?))).await?
}

/// Returns each cookie's name with its `name=value`.
fn cookies_of(response: &Response) -> Vec<(String, String)> {
    let pairs = response.headers().get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()?.split(';').next());
    pairs.filter_map(|pair| Some((pair.split_once('=')?.0.trim().into(), pair.trim().into()))).collect()
}

/// Returns where to ask next for the search at `first`, after `current` has redirected to `target`.
fn redirected(first: &Url, current: &Url, target: &str) -> Result<Url, Problem> {
    let elsewhere = || Problem::Unavailable("it redirects to something other than results".into());
    let target = current.join(target).map_err(|_| elsewhere())?;
    let place = format!("{}{}", target.host_str().unwrap_or_default(), target.path());
    if place.contains("noresult") {
        return Err(Problem::doubtful_nothing());
    }
    if place.contains("captcha") {
        return Err(Problem::challenge());
    }
    if target.origin() == first.origin() && target.path() == first.path() {
        return Ok(target);
    }
    // A regional redirect may lead to the home page and lose the query, so only its host is taken.
    let mut url = first.clone();
    let is_sibling = parent_domain(first).is_some() && parent_domain(first) == parent_domain(&target);
    let is_regional = is_sibling && target.host() != current.host() && url.set_host(target.host_str()).is_ok();
    if is_regional { Ok(url) } else { Err(elsewhere()) }
}

/// Returns `bing.com` for `www.bing.com`.
fn parent_domain(url: &Url) -> Option<&str> {
    Some(url.domain()?.split_once('.')?.1).filter(|parent| parent.contains('.'))
}

async fn read(endpoint: &Endpoint, response: Response) -> Result<Vec<u8>, Problem> {
    let (status, retry_header) = (response.status().as_u16(), http::header(&response, RETRY_AFTER));
    let body = http::read(response, MAX_ANSWER_BYTES).await?;
    if status == 200 {
        return Ok(body);
    }
    // Tavily describes a limit on keyless use in the body.
    let error = serde_json::from_slice::<Value>(&body).map(|json| json["error"].clone()).unwrap_or_default();
    let seconds = error["retry_after_seconds"].as_f64().or(retry_header.parse().ok());
    let retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let cause = format!("HTTP {status}{}", endpoint.message(&body));
    Err(match status {
        // DuckDuckGo sends its challenge with 202.
        202 | 403 | 418 if error.is_null() => Problem::challenge(),
        401..=403 | 429 | 432 | 433 => Problem::Blocked { cause: format!("{cause}; {ADVICE}"), retry_after },
        400 | 413 | 414 | 422 => Problem::Other(cause),
        _ => Problem::Unavailable(cause),
    })
}
