//! The `memory` section of the configuration. docs/memory.md describes every key.

use chital_protocol::or_empty;
use chital_search::EmbeddingsConfig;
use serde::Deserialize;
use smart_default::SmartDefault;

#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryConfig {
    #[default = true]
    pub enabled: bool,
    #[default = true]
    pub extract: bool,
    #[default = 2000]
    pub recall_tokens: u32,
    #[serde(deserialize_with = "or_empty")]
    pub embeddings: EmbeddingsConfig,
    /// The name or folder of a cross-encoder model.
    pub reranker: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub ignore: Vec<Signal>,
}

/// What counts toward a hit's score, besides its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Keywords,
    Neighbours,
    Conversation,
    Speaker,
    Date,
    Form,
}

impl MemoryConfig {
    /// Returns the model settings that are folder paths.
    pub fn folders(&mut self) -> impl Iterator<Item = &mut String> {
        let embedder = self.embeddings.model.as_mut().filter(|_| self.embeddings.base_url.is_none());
        embedder.into_iter().chain(&mut self.reranker).filter(|name| name.starts_with(['.', '/', '~']))
    }

    pub fn check(&self) -> Result<(), String> {
        self.embeddings.check()
    }
}
