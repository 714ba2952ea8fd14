//! The origins of previews: one for each thread and port, under `localhost` or a configured domain.

use std::net::IpAddr;

use axum::http::{HeaderMap, uri::Authority};
use chital_protocol::Hash;
use chital_service::config::ServerSettings;
use url::Url;

use super::text;
use crate::http::{Error, Result};

const LABEL_DIGITS: usize = 20;

#[derive(Default)]
pub struct Origins {
    /// `server.preview_url`, without its wildcard.
    configured: Option<Url>,
}

impl Origins {
    pub fn new(settings: &ServerSettings) -> Self {
        Self { configured: settings.preview_base() }
    }

    /// The URL whose subdomains are the previews of a user who has Chital open at `page`.
    pub fn base_for(&self, page: &Url) -> Result<Url> {
        let (host, port) = (page.host_str().unwrap_or_default(), page.port_or_known_default().unwrap_or(80));
        // Browsers resolve every name under `localhost` themselves.
        if page.scheme() == "http" && is_loopback(host) {
            return Url::parse(&format!("http://localhost:{port}")).map_err(Error::internal);
        }
        self.configured.clone().ok_or_else(|| {
            let own_port = page.port().unwrap_or(2026);
            Error::conflict(format!(
                "previews need names of their own, which {host} does not have. An admin sets `server.preview_url` to a \
                 wildcard domain that leads to this server, such as https://*.preview.example.com. Without that, reach \
                 Chital as localhost, such as through `ssh -L {own_port}:localhost:{own_port} {host}`"
            ))
        })
    }

    /// The sources that the UI at `host` may show in a frame, as a content security policy lists them.
    pub fn frame_sources(&self, host: &str) -> String {
        let page = Url::parse(&format!("http://{host}")).ok();
        let bases = page.and_then(|page| self.base_for(&page).ok()).into_iter().chain(self.configured.clone());
        // A proxy may have dropped the port from the Host.
        let mut sources: Vec<String> = bases.map(|base| subdomain(&base, "*")).collect();
        sources.iter_mut().filter(|source| *source == "http://*.localhost").for_each(|source| *source += ":*");
        sources.dedup();
        sources.join(" ")
    }

    pub fn is_preview_host(&self, host: &str) -> bool {
        let name = name_of(host);
        let Some((label, domain)) = name.split_once('.') else { return false };
        let is_label = label.strip_prefix('p').and_then(|rest| rest.split_once('-')).is_some_and(|(port, digits)| {
            port.parse::<u16>().is_ok()
                && digits.len() == LABEL_DIGITS
                && digits.chars().all(|it| it.is_ascii_hexdigit())
        });
        is_label && (domain == "localhost" || self.configured.as_ref().and_then(Url::host_str) == Some(domain))
    }

    /// Whether a request to Chital may have been made by a previewed page. A browser sends the user's cookies with those
    /// of a page on the same site, and names no origin when it loads a script or an image.
    pub fn may_come_from_preview(&self, headers: &HeaderMap) -> bool {
        let origin = text(headers, "origin").and_then(|origin| origin.split_once("://"));
        let is_same_site = self.configured.is_some() && text(headers, "sec-fetch-site") == Some("same-site");
        let is_link = origin.is_none() && text(headers, "sec-fetch-dest") == Some("document");
        origin.is_some_and(|(_, host)| self.is_preview_host(host)) || is_same_site && !is_link
    }

    /// Whether a previewed page may be able to set cookies that a browser sends with this request to Chital.
    pub fn may_plant_cookies(&self, headers: &HeaderMap) -> bool {
        // A browser's WebSocket may have no Sec-Fetch-Site, but always has an Origin. A page on plain HTTP cannot have
        // a `__Host-` cookie, and is on another site than the previews.
        let is_secure_origin = text(headers, "origin").is_some_and(|origin| !origin.starts_with("http://"));
        let is_from_browser =
            headers.contains_key("sec-fetch-site") || headers.contains_key("upgrade") && is_secure_origin;
        self.configured.as_ref().is_some_and(|base| base.scheme() == "https")
            && is_from_browser
            && !is_loopback(&name_of(text(headers, "host").unwrap_or_default()))
    }
}

/// The origin of a preview. The name of the thread is hashed, since it may be long, and names are seen by resolvers.
pub fn origin_of(base: &Url, thread: &str, port: u16) -> String {
    let digits: String = Hash::of(thread.as_bytes()).to_string().chars().take(LABEL_DIGITS).collect();
    subdomain(base, &format!("p{port}-{digits}"))
}

fn subdomain(base: &Url, label: &str) -> String {
    base.origin().ascii_serialization().replacen("://", &format!("://{label}."), 1)
}

/// A Host without its port, which a proxy may have changed.
pub fn name_of(host: &str) -> String {
    host.parse::<Authority>().map(|host| host.host().to_lowercase()).unwrap_or_default()
}

fn is_loopback(name: &str) -> bool {
    let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    is_address || name == "localhost" || name.ends_with(".localhost")
}
