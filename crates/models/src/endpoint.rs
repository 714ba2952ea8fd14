//! Where a model's requests go and with what credentials, worked out from its settings and the environment.

use std::time::Duration;

use bytes::Bytes;
use chital_http::{Clients, Credentials, Route, cause, http_url, read_some, referenced_variable};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Response, Url, header::HeaderValue};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    ConfigError, Env, ModelConfig, Protocol, Provider,
    cloud::{self, CloudSigner},
    failure::Failure,
    refusal::Refusal,
    settings::Settings,
    variable,
};

/// What is escaped in the name of a model on Bedrock, which may be an ARN.
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// These variables hold a token for the header `Authorization`, where the provider's keys have a header of their own.
const BEARER_VARIABLES: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"];

#[derive(Clone)]
pub struct Endpoint {
    pub url: Url,
    pub credentials: Credentials,
    pub route: Route,
    /// Where the key came from, for messages. `None` if there is no key.
    pub key_source: Option<String>,
    /// Signs each request, for a cloud that was given no key.
    pub signer: Option<CloudSigner>,
}

impl Endpoint {
    pub fn resolve(settings: &Settings, env: Env) -> Result<Self, ConfigError> {
        let mut credentials = Credentials::new(&settings.url);
        credentials.headers.insert("content-type", HeaderValue::from_static("application/json"));
        if settings.protocol == Protocol::Anthropic && !settings.provider.is_some_and(Provider::is_cloud) {
            credentials.headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        // The secret is the last word, both in `Bearer KEY` and in a bare key.
        let mut set_header =
            |name: &str, text: &str| credentials.insert(name, text, text.split_whitespace().last().unwrap_or_default());
        let mut key_source = None;
        if let Some(written) = settings.api_key.clone().or_else(|| usual_key(settings, env)) {
            let (key, source) = (expand(&written, settings, env)?, referenced_variable(&written));
            let (name, value) = match (settings.provider, settings.protocol) {
                _ if source.is_some_and(|it| BEARER_VARIABLES.contains(&it)) => bearer(&key),
                (Some(Provider::Bedrock), _) | (Some(Provider::Vertex), Protocol::Anthropic) => bearer(&key),
                (Some(Provider::Azure), _) => ("api-key", key.clone()),
                (_, Protocol::Anthropic) => ("x-api-key", key.clone()),
                (_, Protocol::Gemini) => ("x-goog-api-key", key.clone()),
                _ => bearer(&key),
            };
            if !key.is_empty() {
                set_header(name, &value).ok_or_else(|| settings.invalid("`api_key` holds an illegal character"))?;
                key_source = Some(source.unwrap_or("`api_key`").into());
            }
        }
        for (name, written) in &settings.headers {
            set_header(name, &expand(written, settings, env)?).ok_or_else(|| {
                settings.invalid(format!("the header `{name}` has an illegal character in its name or value"))
            })?;
        }
        let has_key = key_source.is_some() || credentials.headers.contains_key("authorization");
        let signer = if has_key { None } else { CloudSigner::new(settings, env)? };
        let (url, route) = (api_url(settings, settings.protocol), Route::to(&settings.url, env));
        Ok(Self { url, credentials, route, key_source, signer })
    }

    /// Sends a JSON body, and waits up to `timeout` for the response to begin. A response with any status is `Ok`.
    pub async fn post(&self, clients: &Clients, body: Bytes, timeout: Duration) -> Result<Response, Failure> {
        let client = clients.get(&self.route).map_err(|error| Failure::Connect(cause(error)))?;
        let mut headers = self.credentials.headers.clone();
        if let Some(signer) = &self.signer {
            headers = signer.sign(&self.url, headers, &body).await?;
        }
        match tokio::time::timeout(timeout, client.post(self.url.clone()).headers(headers).body(body).send()).await {
            Ok(Ok(response)) => Ok(response),
            Ok(Err(error)) if error.is_connect() || error.is_builder() => Err(Failure::Connect(cause(error))),
            Ok(Err(error)) => Err(Failure::Interrupted(cause(error))),
            Err(_) => Err(Failure::Stalled),
        }
    }

    /// Sends a request whose reply is one JSON value of at most `max_bytes`.
    pub async fn post_json<T: DeserializeOwned>(
        &self,
        clients: &Clients,
        body: &Value,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<T, Failure> {
        let response = self.post(clients, body.to_string().into(), timeout).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = read_some(response, max_bytes, timeout).await;
        if !status.is_success() {
            return Err(Failure::Refused(Refusal::new(status.as_u16(), &headers, &String::from_utf8_lossy(&body))));
        }
        serde_json::from_slice(&body).map_err(|error| Failure::Malformed(error.to_string()))
    }

    /// The same server's `route`, such as `/models`, in place of the route for replies.
    pub fn beside(&self, route: &str) -> Self {
        let path = self.url.path();
        let known = ["/chat/completions", "/responses", "/messages"].iter().find_map(|it| path.strip_suffix(it));
        let base = known.or(path.split_once("/models/").map(|(base, _)| base)).unwrap_or(path);
        let mut url = self.url.clone();
        url.set_path(&format!("{base}{route}"));
        Self { url, ..self.clone() }
    }

    /// Hides the keys and tokens that an error may echo.
    pub fn redact(&self, text: &str) -> String {
        let text = self.credentials.redact(text);
        self.signer.iter().fold(text, |text, signer| signer.redact(&text))
    }

    /// The host, and the port if it is not the usual one.
    pub fn host(&self) -> String {
        chital_http::host(&self.url)
    }

    /// The host and port, as the network rules judge them.
    pub fn host_and_port(&self) -> (String, u16) {
        (self.url.host_str().unwrap_or_default().into(), self.url.port_or_known_default().unwrap_or_default())
    }

    /// The URL without its credentials and query.
    pub fn shown_url(&self) -> String {
        format!("{}://{}{}", self.url.scheme(), self.host(), self.url.path())
    }
}

fn bearer(key: &str) -> (&'static str, String) {
    ("authorization", format!("Bearer {key}"))
}

/// The provider that the entry names or, if it has no address, the one whose protocol it names.
fn implied_provider(config: &ModelConfig) -> Option<Provider> {
    config.provider.or(match config.protocol {
        _ if config.base_url.is_some() => None,
        Some(Protocol::Anthropic) => Some(Provider::Anthropic),
        Some(Protocol::Gemini) => Some(Provider::Gemini),
        Some(Protocol::OpenaiChat | Protocol::OpenaiResponses) | None => Some(Provider::Openai),
        Some(Protocol::Ollama | Protocol::Local | Protocol::Replay) => None,
    })
}

impl ModelConfig {
    /// The key that its requests carry: its own, or that in its provider's usual variable.
    pub fn key(&self, env: Env) -> Option<String> {
        expand(&self.api_key.clone().or_else(|| usual_key(self, env))?, self, env).ok()
    }
}

/// Refers to the provider's usual variable. An entry with only an address gets none, so no key leaks to another host.
fn usual_key(config: &ModelConfig, env: Env) -> Option<String> {
    let provider = implied_provider(config)?;
    let keys = provider.info().keys;
    let set = keys.iter().find(|name| variable(env, name).is_some());
    set.or(keys.first().filter(|_| !provider.is_cloud())).map(|name| format!("${name}"))
}

pub fn base_url(config: &ModelConfig, env: Env) -> Result<Url, ConfigError> {
    let mut written = config.base_url.as_deref().map(|url| expand(url, config, env)).transpose()?;
    if let Some(provider) = config.provider.filter(|it| it.is_cloud() || config.region.is_none()) {
        written = written.or(provider.info().url_variables.iter().find_map(|name| variable(env, name)));
    }
    let text = match (implied_provider(config), written) {
        (Some(provider), written) if provider.is_cloud() => cloud::base_url(provider, written, config, env)?,
        (_, Some(written)) => written,
        (Some(provider), None) => {
            let regions = provider.info().regions;
            let is_wanted = |name: &str| config.region.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(name));
            let (_, url) = regions.iter().find(|(name, _)| is_wanted(name)).ok_or_else(|| {
                config.invalid(format!("the regions of {provider} are: {}", regions.iter().map(|it| it.0).join(", ")))
            })?;
            (*url).into()
        }
        (None, None) => "http://127.0.0.1:11434".into(),
    };
    http_url(&text).ok_or_else(|| config.invalid("`base_url` is not a URL that starts with http:// or https://"))
}

pub fn api_url(settings: &Settings, protocol: Protocol) -> Url {
    let (mut url, model) = (settings.url.clone(), settings.model.as_str());
    let base = settings.url.path().trim_end_matches('/');
    let is_version = |segment: &str| segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(char::is_numeric));
    let ends_in_version = base.rsplit('/').next().is_some_and(is_version);
    // As in OpenAI's clients, no version is added to a base that has one anywhere, or to an Azure deployment's.
    let has_version = base.split('/').any(|segment| is_version(segment) || segment == "deployments");
    let join = |is_versioned: bool, version: &str, route: &str| match base.ends_with(route) {
        true => base.to_owned(),
        false => format!("{base}{}{route}", if is_versioned { "" } else { version }),
    };
    let is_on_a_cloud = matches!(settings.vendor, Some(Provider::Azure | Provider::Bedrock));
    let openai_version = if is_on_a_cloud && !base.ends_with("/openai") { "/openai/v1" } else { "/v1" };
    let path = match (protocol, settings.provider) {
        (Protocol::OpenaiResponses, _) => match base.split_once("/deployments/") {
            Some((root, _)) => {
                url.set_query(None);
                format!("{root}/v1/responses")
            }
            None => join(has_version, openai_version, "/responses").replace("/chat/completions/", "/"),
        },
        (Protocol::Anthropic, Some(Provider::Bedrock)) => {
            format!("{base}/model/{}/invoke-with-response-stream", utf8_percent_encode(model, SEGMENT))
        }
        (Protocol::Anthropic, Some(Provider::Vertex)) => {
            format!("{base}/publishers/anthropic/models/{model}:streamRawPredict")
        }
        (Protocol::Anthropic, _) => join(ends_in_version, "/v1", "/messages"),
        (Protocol::Gemini, provider) => {
            url.query_pairs_mut().append_pair("alt", "sse");
            let route = format!("/models/{}:streamGenerateContent", model.trim_start_matches("models/"));
            match provider {
                Some(Provider::Vertex) => format!("{base}/publishers/google{route}"),
                _ => join(ends_in_version || base.ends_with("/publishers/google"), "/v1beta", &route),
            }
        }
        (Protocol::Ollama, _) => {
            let root = ["/v1", "/api/chat", "/api"].iter().find_map(|end| base.strip_suffix(end)).unwrap_or(base);
            format!("{root}/api/chat")
        }
        (Protocol::OpenaiChat | Protocol::Local | Protocol::Replay, _) => {
            join(has_version, openai_version, "/chat/completions")
        }
    };
    url.set_path(&path);
    url
}

/// Replaces each word that is `$NAME` or `${NAME}`.
pub fn expand(text: &str, config: &ModelConfig, env: Env) -> Result<String, ConfigError> {
    let word = |word: &str| match referenced_variable(word) {
        Some(name) => variable(env, name).ok_or_else(|| config.unset(name)),
        None => Ok(word.to_owned()),
    };
    Ok(text.trim().split(' ').map(word).collect::<Result<Vec<_>, _>>()?.join(" "))
}
