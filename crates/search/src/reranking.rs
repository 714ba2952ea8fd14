//! Rescoring the best hits with a cross-encoder, if one is configured.

use std::sync::Arc;

use chital_encoder::Reranker;
use chital_protocol::Delta;

use crate::{
    OnDelta,
    local_models::{LazyModel, ModelFinder, compute},
    shortened,
};

/// How many of the best hits are rescored.
pub const RERANKED: usize = 30;

pub struct Reranking {
    /// The name or folder of the model.
    name: Option<String>,
    finder: Arc<ModelFinder>,
    model: LazyModel<Reranker>,
}

impl Reranking {
    pub(crate) fn new(name: Option<String>, finder: Arc<ModelFinder>) -> Self {
        Self { name, finder, model: LazyModel::default() }
    }

    /// By how many logits each of the texts beats the worst of them. Adding these only raises scores, so the hits
    /// that were not rescored stay last. Empty without a model; the user is warned if it has failed.
    pub async fn gains(&self, query: &str, texts: Vec<String>, on_delta: OnDelta<'_>) -> Vec<f32> {
        let Some(name) = self.name.as_deref() else { return Vec::new() };
        let query = shortened(query);
        if texts.len() < 2 {
            return Vec::new();
        }
        let load = async {
            let (_, folder) = self.finder.find(&[name], Reranker::FILES, on_delta).await?;
            compute(move || Reranker::load(&folder)).await
        };
        let logits = match self.model.get(load).await {
            Ok(Some(model)) => compute(move || model.score(&query, &texts)).await,
            other => other.map(|_| Vec::new()),
        };
        let logits = logits.inspect_err(|why| on_delta(Delta::Warning(format!("hits are not reranked: {why}"))));
        let logits = logits.unwrap_or_default();
        let lowest = logits.iter().copied().fold(f32::MAX, f32::min);
        logits.into_iter().map(|logit| logit - lowest).collect()
    }
}
