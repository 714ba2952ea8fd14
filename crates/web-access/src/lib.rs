//! Searching the web and reading its pages.
//!
//! [`Web`] holds the configuration. `search` tries providers in turn, `fetch` gets a URL if a [`Guard`] allows it, and
//! `content` turns the response into text. The media providers also use [`endpoint`] and [`http`].
//!
//! Internal: the Rust API may change.

mod cache;
mod config;
mod content;
pub mod endpoint;
mod error;
mod fetch;
pub mod http;
mod jina;
mod paging;
mod search;

use std::{path::PathBuf, time::Duration};

use chital_http::{Env, Proxies, variable};
use chital_redis::Redis;
pub use config::{CacheConfig, FetchConfig, FetchProvider, SearchConfig, SearchProvider, WebConfig};
pub use content::{Content, ParsedBody, interpret, rendered_markdown};
pub use error::{ConfigError, Failure, FetchError, SearchError};
pub use fetch::{Guard, Page, Rendered, Renderer};
pub use paging::{Excerpt, first_page};
pub use search::{Hit, HostCheck, ImageHit, MAX_RESULTS, SearchEngine, SearchResults, Trial};

use crate::{cache::Cache, endpoint::Endpoint, search::Searcher};

/// Timeouts are capped so that adding them cannot overflow.
const LONGEST_TIMEOUT_SECONDS: u64 = 24 * 3600;

pub struct Web {
    searchers: Vec<Searcher>,
    /// Whether the user has listed search providers, or has set the key of one.
    has_chosen_search: bool,
    jina: Option<Endpoint>,
    proxies: Proxies,
    cache: Cache,
    fetch_timeout: Duration,
    max_download_bytes: u64,
}

impl Web {
    /// Checks the settings, without any I/O.
    pub fn new(config: &WebConfig, env: Env) -> Result<Self, ConfigError> {
        config.check()?;
        let timeout = |seconds: u64| Duration::from_secs(seconds.min(LONGEST_TIMEOUT_SECONDS));
        let chosen = config.chosen_providers(env);
        let fallbacks = config.fallback_providers(&chosen);
        let mut searchers = Vec::new();
        for (index, entry) in chosen.iter().chain(&fallbacks).enumerate() {
            let made =
                Searcher::for_each_kind(entry, index >= chosen.len(), timeout(config.search_timeout_seconds), env);
            let invalid = |problem| ConfigError { section: format!("web.search ({})", entry.provider), problem };
            searchers.extend(made.map_err(invalid)?);
        }
        Ok(Self {
            searchers,
            has_chosen_search: config.search.is_some() || !chosen.is_empty(),
            jina: jina::endpoint(&config.fetch, env)
                .map_err(|problem| ConfigError { section: "web.fetch".into(), problem })?,
            proxies: Proxies::from_env(env),
            cache: Cache::new(&config.cache),
            fetch_timeout: timeout(config.fetch.timeout_seconds),
            max_download_bytes: u64::from(config.fetch.max_mb) * 1_000_000,
        })
    }

    /// Shares state with other processes: the cache and the pace of searches through `redis`, and the cool-downs of
    /// search engines through files below `root`. A cache folder's path below `root` identifies its user.
    pub fn shared(mut self, redis: Option<&Redis>, root: PathBuf) -> Self {
        self.searchers.iter_mut().for_each(|searcher| searcher.share(redis, &root.join("search")));
        self.cache.shared = redis.map(|redis| (redis.clone(), root));
        self
    }
}
