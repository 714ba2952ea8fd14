//! Search by keywords and by meaning, across languages, on the index in `chital_store::search`.
//!
//! An [`Index`] holds named documents, cut into passages. Memory keeps entries of its own, and ranks them with the same
//! [`words`], [`keywords`] and [`Embeddings`].
//!
//! Internal: the API may change.

mod config;
mod embeddings;
mod index;
pub mod keywords;
mod local_models;
mod passages;
mod query;
mod reranking;
mod snippet;
mod vectors;
pub mod words;

use std::{path::Path, sync::Arc};

use chital_protocol::Delta;

use crate::local_models::ModelFinder;
pub use crate::{
    config::EmbeddingsConfig,
    embeddings::{Embeddings, QueryEmbedding, Readiness},
    index::{Change, Content, Document, Index},
    passages::{Layout, MAX_PASSAGE_BYTES, page_begun_by, pieces},
    query::{Hit, Meaning, Query, shortened},
    reranking::{RERANKED, Reranking},
    snippet::{Snippet, snippet},
};

pub type OnDelta<'a> = &'a (dyn Fn(Delta) + Send + Sync);

/// The models that all searches share. None is loaded until a search needs it.
pub struct SearchModels {
    pub embeddings: Embeddings,
    pub reranking: Reranking,
}

impl SearchModels {
    /// `cache` is Chital's cache folder. Models are downloaded to Hugging Face's cache. Fails if a setting is invalid.
    pub fn new(
        embeddings: EmbeddingsConfig,
        reranker: Option<String>,
        cache: &Path,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let finder = Arc::new(ModelFinder::new(cache, env));
        Ok(Self {
            embeddings: Embeddings::new(embeddings, finder.clone(), env)?,
            reranking: Reranking::new(reranker, finder),
        })
    }
}

/// Runs `work` on a thread where it may block.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this future next.
        Err(Err(_)) => std::future::pending().await,
    }
}
