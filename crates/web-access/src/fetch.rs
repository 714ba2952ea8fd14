//! Fetches a URL, and asks the guard before the first request and before every redirect.

use std::{
    net::IpAddr,
    path::Path,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use chital_protocol::text;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    Content, FetchError, Web,
    content::{self, ParsedBody},
    http::{self, HttpError},
    jina,
};

const POST_TIMEOUT: Duration = Duration::from_secs(15);
const STILL_A_SHELL: &str =
    "\n\n[Its scripts were run, and left little text. They may have failed, or need a sign-in.]";
const MAX_REDIRECTS: usize = 10;
pub const MAX_URL_BYTES: usize = 8_000;

/// Decides which hosts may be connected to.
#[async_trait]
pub trait Guard: Send + Sync {
    /// Returns the addresses that may be connected to, or the reason for refusing. An empty list means that the name
    /// did not resolve here. If `host` is an IPv6 address, it is in brackets. If `is_proxied`, a proxy will look the
    /// name up again and connect to an address of its own choice.
    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<IpAddr>, String>;

    /// A browser that is held to the same rules, if there is one.
    fn renderer(&self) -> Option<&dyn Renderer> {
        None
    }
}

/// Runs a page's scripts.
#[async_trait]
pub trait Renderer: Send + Sync {
    async fn render(&self, url: &Url) -> Result<Rendered, String>;
}

pub struct Rendered {
    /// Where the scripts have led.
    pub url: String,
    pub title: String,
    pub markdown: String,
    /// Whether a script or one of its requests failed.
    pub has_errors: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// The final URL, after redirects.
    pub url: String,
    pub title: Option<String>,
    pub content: Content,
    pub is_cached: bool,
}

struct Fetched {
    /// Every URL visited, from the one requested to the one that answered.
    trail: Vec<Url>,
    title: Option<String>,
    content: Content,
    /// It is not if another try may give more.
    may_be_cached: bool,
}

/// Everything that is cached about a page, apart from its body.
#[derive(Serialize, Deserialize)]
struct PageMetadata {
    /// Every URL visited, from the one requested to the one that answered.
    trail: Vec<String>,
    title: Option<String>,
    /// This is `None` for text.
    media_type: Option<String>,
}

impl Web {
    /// Sends JSON, follows no redirect, and reads no answer. The error does not quote the URL, which may hold a secret.
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, String)],
        json: String,
        guard: &dyn Guard,
    ) -> Result<(), String> {
        let url = parse_fetchable_url(None, url).map_err(|_| "its URL is not valid, or has a password".to_owned())?;
        let addresses = admit(guard, &url, self.is_proxied(&url)).await.map_err(|error| error.to_string())?;
        let request =
            http::client(&self.proxies, &url, Some(&addresses)).map_err(|error| error.to_string())?.post(url.clone());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let sending = request.header(CONTENT_TYPE, "application/json").body(json).timeout(POST_TIMEOUT).send();
        let status = sending.await.map_err(|error| http::explain(&self.proxies, &url, error).to_string())?.status();
        let host = url.host_str().unwrap_or_default();
        if status.is_success() { Ok(()) } else { Err(format!("{host} answered {status}")) }
    }

    /// Fetches a page. `cache_folder` is the user's own cache, and is created if needed.
    pub async fn fetch(&self, url: &str, cache_folder: &Path, guard: &dyn Guard) -> Result<Page, FetchError> {
        let url = parse_fetchable_url(None, url)?;
        let own_reader = if guard.renderer().is_some() { "rendering" } else { "direct" };
        let key = format!("fetch {} {url}", if self.jina.is_some() { "jina" } else { own_reader });
        if let Some((metadata, body)) = self.cache.get::<PageMetadata>(cache_folder, &key).await {
            // The guard is asked again, since the rules may have changed, or another thread may have cached the page.
            for hop in &metadata.trail {
                let hop = parse_fetchable_url(None, hop)?;
                admit(guard, &hop, self.jina.is_some() || self.is_proxied(&hop)).await?;
            }
            let content = match metadata.media_type.clone() {
                Some(media_type) => Content::File { media_type, bytes: body.into() },
                None => Content::Text(String::from_utf8_lossy(&body).into()),
            };
            return Ok(metadata.into_page(content, true));
        }

        let Fetched { trail, title, content, may_be_cached } = match &self.jina {
            None => self.follow(url, guard).await?,
            Some(endpoint) => {
                // Jina looks names up itself, as a proxy does.
                admit(guard, &url, true).await?;
                let read = jina::read(endpoint, &url, self.fetch_timeout, self.max_download_bytes).await;
                let read = read.map_err(|cause| FetchError::Jina { url: url.to_string(), cause })?;
                let last = read.url.and_then(|last| parse_fetchable_url(None, &last).ok()).filter(|last| *last != url);
                if let Some(last) = &last {
                    admit(guard, last, true).await?;
                }
                let trail = [url].into_iter().chain(last).collect();
                Fetched { trail, title: read.title, content: Content::Text(read.text), may_be_cached: true }
            }
        };
        let (media_type, body) = match &content {
            Content::Text(text) => (None, text.as_bytes()),
            Content::File { media_type, bytes } => (Some(media_type.clone()), bytes.as_slice()),
        };
        let metadata = PageMetadata { trail: trail.into_iter().map(Into::into).collect(), title, media_type };
        if may_be_cached {
            self.cache.put(cache_folder, &key, &metadata, body).await;
        }
        Ok(metadata.into_page(content, false))
    }

    fn is_proxied(&self, url: &Url) -> bool {
        self.proxies.route(url).proxy_url().is_some()
    }

    async fn follow(&self, first: Url, guard: &dyn Guard) -> Result<Fetched, FetchError> {
        let mut url = first.clone();
        let mut trail = Vec::new();
        let mut time_left = self.fetch_timeout;
        while trail.len() <= MAX_REDIRECTS {
            // The guard may wait for a person, so its time does not count towards the timeout.
            let addresses = admit(guard, &url, self.is_proxied(&url)).await?;
            trail.push(url.clone());
            let failed = |cause: HttpError| FetchError::Http { url: url.to_string(), cause };
            let started = Instant::now();
            let request = http::client(&self.proxies, &url, Some(&addresses)).map_err(failed)?.get(url.clone());
            let request = request.header(ACCEPT, "text/html, */*;q=0.8").header(ACCEPT_ENCODING, "gzip");
            let response = request.timeout(time_left).send().await;
            let response = response.map_err(|error| failed(http::explain(&self.proxies, &url, error)))?;

            url = if let Some(target) = http::location(&response) {
                parse_fetchable_url(Some(&url), &target)?
            } else if response.status().is_success() {
                let unreadable = |problem| FetchError::Unreadable { url: url.to_string(), problem };
                let content_type = http::header(&response, CONTENT_TYPE);
                content::check_type(&content_type).map_err(unreadable)?;
                let body = http::read(response, self.max_download_bytes).await.map_err(failed)?;
                match content::read(body, content_type, url.clone()).await.map_err(unreadable)? {
                    ParsedBody::Content { title, content } => {
                        return Ok(Fetched { trail, title, content, may_be_cached: true });
                    }
                    ParsedBody::Unrendered { title, markdown } => {
                        let time_left = time_left.saturating_sub(started.elapsed());
                        return render(guard, trail, (title, markdown), time_left).await.map_err(unreadable);
                    }
                    ParsedBody::Redirect(target) => parse_fetchable_url(None, target.as_str())?,
                }
            } else {
                return Err(FetchError::Status { url: url.into(), status: response.status() });
            };
            time_left = time_left.saturating_sub(started.elapsed());
        }
        Err(FetchError::TooManyRedirects { url: first.into() })
    }
}

impl PageMetadata {
    fn into_page(mut self, content: Content, is_cached: bool) -> Page {
        Page { url: self.trail.pop().unwrap_or_default(), title: self.title, content, is_cached }
    }
}

/// Renders the last page of `trail`, and adds where that leads. If it fails, the page's own title and text have to do.
async fn render(
    guard: &dyn Guard,
    mut trail: Vec<Url>,
    (title, markdown): (Option<String>, String),
    limit: Duration,
) -> Result<Fetched, String> {
    let Some((renderer, url)) = guard.renderer().zip(trail.last()) else {
        let text = Some(markdown).filter(|text| !text.is_empty()).ok_or(chital_html::NO_TEXT)?;
        return Ok(Fetched { trail, title, content: Content::Text(text), may_be_cached: true });
    };
    let rendered = tokio::time::timeout(limit, renderer.render(url)).await.unwrap_or(Err("it took too long".into()));
    match rendered.and_then(|it| if it.markdown.is_empty() { Err("it has no text".into()) } else { Ok(it) }) {
        Ok(rendered) => {
            trail.extend(parse_fetchable_url(None, &rendered.url).ok().filter(|last| last != url));
            let title = Some(rendered.title).filter(|title| !title.is_empty()).or(title);
            let has_not_worked = rendered.has_errors || markdown.starts_with(&rendered.markdown);
            let is_shell = has_not_worked && rendered.markdown.len() < chital_html::SHELL_TEXT_BYTES;
            let text = rendered.markdown + if is_shell { STILL_A_SHELL } else { "" };
            Ok(Fetched { trail, title, content: Content::Text(text), may_be_cached: !is_shell })
        }
        Err(cause) if markdown.is_empty() => Err(format!("it has no text without its scripts, and with them {cause}")),
        Err(cause) => {
            let content = Content::Text(format!("{markdown}\n\n[Running its scripts failed: {cause}]"));
            Ok(Fetched { trail, title, content, may_be_cached: false })
        }
    }
}

async fn admit(guard: &dyn Guard, url: &Url, is_proxied: bool) -> Result<Vec<IpAddr>, FetchError> {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    guard.admit(host, port, is_proxied).await.map_err(FetchError::Refused)
}

/// Parses a URL, checks that it may be fetched, and drops its fragment.
fn parse_fetchable_url(base: Option<&Url>, written: &str) -> Result<Url, FetchError> {
    let bad = |url: &str, problem| Err(FetchError::BadUrl { url: text::one_line(url, 200), problem });
    let mut url = match Url::options().base_url(base).parse(written.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => return bad(written, "it is not a URL that starts with http:// or https://"),
    };
    url.set_fragment(None);
    if !url.username().is_empty() || url.password().is_some() {
        let _ = (url.set_username(""), url.set_password(None));
        return bad(url.as_str(), "it came with a user name or a password, and those are never sent");
    }
    if url.as_str().len() > MAX_URL_BYTES {
        return bad(written, "it is longer than 8,000 bytes");
    }
    Ok(url)
}
