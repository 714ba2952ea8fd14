//! OpenAI's embeddings API, which most providers and local servers offer too.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use chital_http::Clients;
use serde::Deserialize;
use serde_json::json;

use crate::{
    ConfigError, Env, ModelConfig, ModelError, Protocol, endpoint::Endpoint, failure::Failure, settings::Settings,
};

const RETRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 256 << 20;

pub struct EmbeddingsApi {
    config: Settings,
    endpoint: Endpoint,
    dimensions: Option<u32>,
    clients: Clients,
}

impl EmbeddingsApi {
    /// Uses only the name, model, address, key, headers and timings of `config`.
    pub fn new(config: ModelConfig, dimensions: Option<u32>, env: Env) -> Result<Self, ConfigError> {
        let config = Settings::resolve(&ModelConfig { protocol: Some(Protocol::OpenaiChat), ..config }, env)?;
        let mut endpoint = Endpoint::resolve(&config, env)?;
        let base = endpoint.url.path().trim_end_matches("/chat/completions");
        let path = format!("{}/embeddings", base.trim_end_matches("/embeddings/v1").trim_end_matches("/embeddings"));
        endpoint.url.set_path(&path);
        Ok(Self { config, endpoint, dimensions, clients: Clients::default() })
    }

    /// Returns the URL without its credentials.
    pub fn url(&self) -> String {
        self.endpoint.shown_url()
    }

    /// Returns one vector for each text, in the same order.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, ModelError> {
        let waits = ExponentialBuilder::new().with_min_delay(self.config.retry_base()).with_max_times(RETRIES);
        let mut waits = waits.with_jitter().build();
        loop {
            let (is_down, error) = match self.attempt(texts).await {
                Ok(vectors) => return Ok(vectors),
                Err(failure) => (
                    matches!(failure, Failure::Connect(_) | Failure::Stalled),
                    failure.into_error(&self.config, &self.endpoint, false),
                ),
            };
            // A server that is down is not retried, since the caller is waiting and can fall back on keyword search.
            match waits.next().map(|wait| wait.max(error.retry_after.unwrap_or_default())) {
                Some(wait) if error.kind.is_transient() && !is_down && wait <= LONGEST_WAIT => {
                    tokio::time::sleep(wait).await
                }
                _ => return Err(error),
            }
        }
    }

    async fn attempt(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        #[derive(Deserialize)]
        struct Answer {
            data: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            #[serde(default)]
            index: usize,
            embedding: Vec<f32>,
        }
        let Self { config, endpoint, .. } = self;
        let mut body = json!({"model": config.model, "input": texts, "encoding_format": "float"});
        if let Some(dimensions) = self.dimensions {
            body["dimensions"] = dimensions.into();
        }
        let Answer { mut data } =
            endpoint.post_json(&self.clients, &body, config.stall_timeout(), MAX_REPLY_BYTES).await?;
        data.sort_by_key(|item| item.index);
        if data.len() != texts.len() {
            return Err(Failure::Malformed(format!("it has {} vectors for {} texts", data.len(), texts.len())));
        }
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}
