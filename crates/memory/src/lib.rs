//! What Chital remembers of a user from one thread to the next: facts, and all that was said.
//!
//! `learn` and `import` add to memory. `search` finds facts and turns, by the signals that `rank` adds up. `recall` and
//! `tools` give them to an agent.
//!
//! Internal: the API may change.

mod config;
mod consent;
mod dates;
mod extraction;
mod facts;
mod forgetting;
pub mod import;
mod index;
mod learn;
mod query;
mod rank;
mod recall;
mod search;
mod secrets;
pub mod tools;
mod turns;

use std::path::Path;

use chital_models::{ErrorKind, ModelError};
pub use chital_search::{OnDelta, Readiness};
use chital_search::{SearchModels, words};

use crate::index::IndexCache;
pub use crate::{
    config::{MemoryConfig, Signal},
    dates::Period,
    facts::{CATEGORIES, Draft},
    recall::Recall,
    search::{Found, Hit, MAX_HITS, Scope, Search},
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] chital_store::Error),
    /// The request is invalid as it stands.
    #[error("{0}")]
    Refused(String),
}

/// Whether the model has rejected this input, so that sending it again later would not help.
fn is_refusal(error: &ModelError) -> bool {
    matches!(error.kind, ErrorKind::Refused | ErrorKind::ContextOverflow { .. })
}

/// Runs `work` as a task of its own. An agent's future is not polled while other agents of its thread commit. If it
/// held a transaction at that moment, their commits would wait for it in vain.
async fn in_own_task<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    match tokio_util::task::AbortOnDropHandle::new(tokio::spawn(work)).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The memory service for all users. It loads no model and no index until a search needs one.
pub struct Memory {
    pub config: MemoryConfig,
    /// Projects are searched with these too.
    pub models: SearchModels,
    indexes: IndexCache,
}

impl Memory {
    /// `cache` is Chital's cache folder. Models are downloaded to Hugging Face's cache.
    pub fn new(config: MemoryConfig, cache: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let models = SearchModels::new(config.embeddings.clone(), config.reranker.clone(), cache, env);
        Ok(Self { config, models: models.map_err(Error::Refused)?, indexes: IndexCache::default() })
    }

    /// Checks whether the embedding model is usable, without downloading it.
    pub async fn readiness(&self) -> Readiness {
        self.models.embeddings.readiness().await
    }
}
