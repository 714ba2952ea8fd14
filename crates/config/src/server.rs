//! The `server` section of the configuration. docs/server.md describes every key.

use std::collections::BTreeMap;

use chital_protocol::or_empty;
use serde::Deserialize;
use smart_default::SmartDefault;
use url::Url;

#[serde_with::apply(Vec => #[serde(deserialize_with = "or_empty")])]
#[derive(Clone, Debug, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    #[default("127.0.0.1")]
    pub host: String,
    #[default(2026)]
    pub port: u16,
    pub public_url: Option<String>,
    /// Where a browser finds previews, such as `https://*.preview.example.com`.
    pub preview_url: Option<String>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    /// If absent, every address is allowed. An empty list allows none.
    pub allowed_addresses: Option<Vec<String>>,
    pub trusted_proxies: Vec<String>,
    pub allow_registration: bool,
    #[serde(deserialize_with = "or_empty")]
    pub oidc: BTreeMap<String, OidcProvider>,
    #[default(1250)]
    pub max_runs: u32,
    pub max_runs_per_user: Option<u32>,
    #[default(10_000)]
    pub max_open_runs_per_user: u32,
    #[default(2000)]
    pub max_upload_mb: u32,
    #[default(25)]
    pub drain_seconds: u32,
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcProvider {
    pub display_name: Option<String>,
    pub issuer: String,
    pub client_id: String,
    /// A value, or `$VARIABLE`.
    pub client_secret: Option<String>,
    pub scopes: Option<Vec<String>>,
    /// Whether anyone whom the provider authenticates gets an account.
    pub allow_registration: bool,
    #[serde(deserialize_with = "or_empty")]
    pub admin_emails: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// A value, or `$VARIABLE`.
    pub secret: String,
}

impl std::fmt::Debug for OidcProvider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OidcProvider").field("issuer", &self.issuer).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Webhook").finish_non_exhaustive()
    }
}

impl ServerSettings {
    /// How many runs one user may have running at once.
    pub fn places_per_user(&self) -> u32 {
        self.max_runs_per_user.unwrap_or(self.share_of(self.max_runs))
    }

    /// How many of `places` one user may take. Unless `max_runs_per_user` is set, a fifth is reserved for others.
    pub fn share_of(&self, places: u32) -> u32 {
        if self.max_runs_per_user.is_some() { places } else { places - places / 5 }
    }

    /// `preview_url` without its wildcard.
    pub fn preview_base(&self) -> Option<Url> {
        let (scheme, rest) = self.preview_url.as_ref()?.split_once("://*.")?;
        let url = Url::parse(&format!("{scheme}://{rest}")).ok().filter(|_| ["http", "https"].contains(&scheme))?;
        let is_plain = url.domain()?.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
        (is_plain && url.as_str() == format!("{}/", url.origin().ascii_serialization())).then_some(url)
    }

    /// A page can set cookies for its parent domains. Only under TLS can a cookie's name rule that out.
    fn exposes_cookies_to_previews(&self) -> bool {
        let Some(base) = self.preview_base() else { return false };
        let site = |host: &str| host.to_lowercase().rsplit('.').take(2).map(String::from).collect::<Vec<_>>();
        let is_near = |host: &str| site(host) == site(base.host_str().unwrap_or_default());
        let public = self.public_url.as_ref().and_then(|url| Url::parse(url).ok());
        let is_public_near = public.as_ref().and_then(Url::host_str).is_some_and(is_near);
        match base.scheme() {
            "https" => is_public_near && public.is_some_and(|url| url.scheme() != "https"),
            _ => {
                is_public_near
                    || self.allowed_hosts.iter().chain([&self.host]).any(|it| it.contains('.') && is_near(it))
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let is_url = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        let limits = [self.max_runs, self.places_per_user(), self.max_open_runs_per_user, self.max_upload_mb];
        let problem = match () {
            _ if limits.contains(&0) => "every `max_` limit must be more than 0",
            _ if !self.public_url.iter().chain(&self.allowed_origins).all(is_url) => {
                "`public_url` and `allowed_origins` are URLs that start with http:// or https://"
            }
            _ if self.preview_url.is_some() && self.preview_base().is_none() => {
                "`preview_url` is a URL with a wildcard and no path, such as https://*.preview.example.com"
            }
            _ if self.exposes_cookies_to_previews() => {
                "`preview_url` needs https://, or a domain that Chital itself is not under; otherwise a previewed page \
                 could replace Chital's cookies"
            }
            _ if !self.webhooks.iter().all(|hook| is_url(&hook.url) && !hook.secret.is_empty()) => {
                "a webhook needs a `url` that starts with http:// or https://, and a `secret`"
            }
            _ if !self.oidc.values().all(|provider| is_url(&provider.issuer) && !provider.client_id.is_empty()) => {
                "an OIDC provider needs an `issuer` that starts with https://, and a `client_id`"
            }
            _ => return Ok(()),
        };
        Err(format!("under `server`, {problem}"))
    }

    /// Resolves a setting that may be `$VARIABLE`.
    pub fn resolve(written: &str) -> Result<String, String> {
        let Some(name) = written.strip_prefix('$') else { return Ok(written.into()) };
        let name = name.trim_matches(['{', '}']);
        crate::variable(name).filter(|value| !value.is_empty()).ok_or_else(|| format!("the variable {name} is not set"))
    }
}
