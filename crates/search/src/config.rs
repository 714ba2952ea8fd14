//! The `memory.embeddings` section of the configuration. docs/search.md describes every key.

use std::collections::BTreeMap;

use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Clone, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct EmbeddingsConfig {
    #[default = true]
    pub enabled: bool,
    /// With `base_url`, this is the API's name for the model. Otherwise it is a name at Hugging Face, or a folder.
    pub model: Option<String>,
    pub query_prefix: String,
    pub passage_prefix: String,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub dimensions: Option<u32>,
    pub batch_size: Option<u32>,
}

impl std::fmt::Debug for EmbeddingsConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("EmbeddingsConfig").field("model", &self.model).finish_non_exhaustive()
    }
}

impl EmbeddingsConfig {
    pub fn check(&self) -> Result<(), String> {
        let Self { model, base_url, api_key, headers, dimensions, batch_size, .. } = self;
        let problem = match base_url {
            Some(_) if model.is_none() => "has a `base_url`, so it needs a `model`",
            None if api_key.is_some() || dimensions.is_some() || !headers.is_empty() => {
                "has keys that are for an API, so it needs a `base_url`"
            }
            _ if batch_size.is_some_and(|size| !(1..=2048).contains(&size)) => "needs a `batch_size` from 1 to 2048",
            _ if *dimensions == Some(0) => "needs more than 0 `dimensions`",
            _ => return Ok(()),
        };
        Err(format!("`memory.embeddings` {problem}"))
    }
}
