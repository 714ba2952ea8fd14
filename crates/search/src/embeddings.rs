//! Embeds queries and queued entries, locally or through an API.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chital_encoder::Embedder;
use chital_models::{ConfigError, EmbeddingsApi, ErrorKind, ModelConfig, ModelError};
use chital_protocol::Delta;
use chital_store::search::Collection;
use tokio::sync::Mutex;

use crate::{
    EmbeddingsConfig, OnDelta,
    local_models::{LazyModel, ModelFinder, compute},
    vectors::{Probe, VectorCache, pack},
};

/// Both models are multilingual and Apache-2.0. The second is twice as large and as slow, and is the fallback for a
/// mirror that lacks the first.
const DEFAULT_MODELS: [&str; 2] =
    ["ibm-granite/granite-embedding-107m-multilingual", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"];
const LOCAL_BATCH: u32 = 64;
/// A local batch ends after about this much text, so that it takes a second or so and can soon give way.
const LOCAL_BATCH_BYTES: usize = 12_000;
/// DashScope accepts no more texts in one request.
const API_BATCH: u32 = 10;
const MAX_DIMENSIONS: usize = 16_384;
/// Until a batch has been timed, an entry is assumed to take this long.
const FIRST_PACE: Duration = Duration::from_millis(50);

pub enum Readiness {
    Ready(String),
    /// The model will be downloaded when it is first needed.
    Downloadable(String),
    Off,
    Unusable(String),
}

pub struct Embeddings {
    config: EmbeddingsConfig,
    finder: Arc<ModelFinder>,
    /// The error case means that a variable in the API's settings is not set.
    api: Option<Result<Arc<EmbeddingsApi>, String>>,
    loaded: LazyModel<LoadedModel>,
    /// This lock is held for each batch of a local model, since a batch uses all cores.
    batch: Mutex<()>,
    /// How long an entry took in the last batch.
    pace: parking_lot::Mutex<Duration>,
    vectors: VectorCache,
}

enum Engine {
    Local(Arc<Embedder>),
    Api(Arc<EmbeddingsApi>),
}

struct LoadedModel {
    engine: Engine,
    /// Identifies the model and its settings. It changes whenever the vectors would.
    identity: String,
    /// The mean vector of some sentences about nothing in particular. Models differ widely in how alike they find
    /// unrelated texts, so this is the baseline from which similarity is measured.
    unrelated: Vec<f32>,
}

/// An embedded query.
pub struct QueryEmbedding {
    model: Arc<LoadedModel>,
    probe: Probe,
}

impl Embeddings {
    pub(crate) fn new(
        config: EmbeddingsConfig,
        finder: Arc<ModelFinder>,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let api = config.base_url.as_ref().map(|_| {
            let EmbeddingsConfig { model, base_url, api_key, headers, dimensions, .. } = config.clone();
            let (name, model) = ("memory.embeddings".into(), model.unwrap_or_default());
            let stall_timeout_seconds = Some(60);
            let entry =
                ModelConfig { name, model, base_url, api_key, headers, stall_timeout_seconds, ..Default::default() };
            EmbeddingsApi::new(entry, dimensions, env).map(Arc::new)
        });
        if let Some(Err(error @ ConfigError::Invalid { .. })) = api {
            return Err(error.to_string());
        }
        let api = api.map(|api| api.map_err(|error| error.to_string()));
        Ok(Self {
            config,
            finder,
            api,
            loaded: LazyModel::default(),
            batch: Mutex::default(),
            pace: FIRST_PACE.into(),
            vectors: VectorCache::default(),
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.config.enabled
    }

    /// Whether embeddings are on, and have not failed lately.
    pub fn may_work(&self) -> bool {
        self.config.enabled && !self.loaded.has_failed()
    }

    fn names(&self) -> Vec<&str> {
        self.config.model.as_deref().map_or(DEFAULT_MODELS.into(), |name| vec![name])
    }

    pub async fn readiness(&self) -> Readiness {
        let names = self.names();
        let local = self.finder.find_local(&names, Embedder::FILES);
        let on_hub = self.finder.find_on_hub(&names, Embedder::FILES);
        let found = match local.map(|(name, _)| name).or(self.api.as_ref().and(names.first().copied())) {
            _ if !self.config.enabled => Ok(Readiness::Off),
            Some(name) => self.load(&|_| {}).await.map(|_| Readiness::Ready(name.into())),
            None => on_hub.await.map(|(name, _)| Readiness::Downloadable(name.into())),
        };
        found.unwrap_or_else(Readiness::Unusable)
    }

    async fn load(&self, on_delta: OnDelta<'_>) -> Result<LoadedModel, String> {
        let (engine, source) = match self.api.clone().transpose()? {
            Some(api) => (Engine::Api(api.clone()), format!("{} {}", api.url(), self.names().concat())),
            None => {
                let (name, folder) = self.finder.find(&self.names(), Embedder::FILES, on_delta).await?;
                // A snapshot's folder is named for its commit. A user's folder may be rewritten, so its time is used.
                let weights = folder.join("model.safetensors");
                let version = match folder.as_os_str() == name {
                    true => format!("{:?}", weights.metadata().and_then(|it| it.modified()).ok()),
                    false => folder.file_name().unwrap_or_default().display().to_string(),
                };
                let embedder = compute(move || Embedder::load(&folder)).await?;
                (Engine::Local(Arc::new(embedder)), format!("{name} {version}"))
            }
        };
        let sentences = include_str!("../words/unrelated.txt").lines();
        let sentences: Vec<String> = sentences.map(|line| format!("{}{line}", self.config.passage_prefix)).collect();
        let mut vectors = Vec::new();
        for batch in sentences.chunks(self.batch_size() as usize) {
            vectors.extend(engine.embed(batch.into()).await.map_err(|error| error.to_string())?);
        }
        let width = vectors.first().map_or(0, Vec::len);
        if !(1..=MAX_DIMENSIONS).contains(&width) {
            return Err(format!("its vectors have {width} dimensions, not 1 to {MAX_DIMENSIONS}"));
        }
        let mean = |at| vectors.iter().filter_map(|vector| vector.get(at)).sum::<f32>() / vectors.len() as f32;
        let identity = format!("{source} {width} {}", self.config.passage_prefix);
        Ok(LoadedModel { engine, identity, unrelated: (0..width).map(mean).collect() })
    }

    fn batch_size(&self) -> u32 {
        self.config.batch_size.unwrap_or(if self.api.is_some() { API_BATCH } else { LOCAL_BATCH })
    }

    /// Returns `None` if embeddings are off or have failed. The user is warned of a failure once.
    async fn model(&self, on_delta: OnDelta<'_>) -> Option<Arc<LoadedModel>> {
        if !self.config.enabled {
            return None;
        }
        match self.loaded.get(self.load(on_delta)).await {
            Ok(model) => model,
            Err(why) => {
                self.fall_back_to_keywords(&why, on_delta).await;
                None
            }
        }
    }

    /// Embeds a query. Returns `None` if embeddings are off or have failed.
    pub async fn embed_query(&self, query: &str, on_delta: OnDelta<'_>) -> Option<QueryEmbedding> {
        let model = self.model(on_delta).await?;
        match model.engine.embed(vec![format!("{}{query}", self.config.query_prefix)]).await {
            Ok(mut vectors) => {
                let vector = vectors.pop()?;
                let probe = Probe::new(&vector, model.unrelated.len(), dot(&vector, &model.unrelated));
                Some(QueryEmbedding { model, probe })
            }
            Err(error) => {
                self.fall_back_to_keywords(&error.to_string(), on_delta).await;
                None
            }
        }
    }

    async fn fall_back_to_keywords(&self, why: &str, on_delta: OnDelta<'_>) {
        self.loaded.fail().await;
        on_delta(Delta::Warning(format!("searches go by keywords alone: {why}")));
    }

    /// How alike the query and each entry with a vector are, in the order of their keys: about 0 for an unrelated entry,
    /// and 1 for one that says the same.
    pub async fn similarities(
        &self,
        query: &QueryEmbedding,
        collection: &Collection,
    ) -> chital_store::Result<Vec<(i64, f32)>> {
        match collection.model == query.model.identity {
            true => self.vectors.similarities(collection, &query.probe).await,
            false => Ok(Vec::new()),
        }
    }

    /// How long `count` entries would take to embed, at the pace of the last batch.
    pub fn time_for(&self, count: u64) -> Duration {
        self.pace.lock().saturating_mul(count.try_into().unwrap_or(u32::MAX))
    }

    /// Loads the model, and queues all entries again if another made their vectors. Returns whether it is usable.
    pub async fn adopt(&self, collection: &mut Collection, on_delta: OnDelta<'_>) -> chital_store::Result<bool> {
        let Some(model) = self.model(on_delta).await else { return Ok(false) };
        collection.switch_model(&model.identity).await.map(|()| true)
    }

    /// Embeds and stores the next queued entries. Returns whether there were any, and that could be done.
    /// A local model does one batch at a time, and this waits at most for `patience` for its turn.
    pub async fn embed_batch(
        &self,
        collection: &mut Collection,
        patience: Duration,
        on_delta: OnDelta<'_>,
    ) -> chital_store::Result<bool> {
        let Some(model) = self.model(on_delta).await else { return Ok(false) };
        collection.switch_model(&model.identity).await?;
        if !collection.has_queued() {
            return Ok(false);
        }
        let batch_lock = async { if self.api.is_none() { Some(self.batch.lock().await) } else { None } };
        let Ok(_batch_lock) = tokio::time::timeout(patience, batch_lock).await else { return Ok(false) };
        // Another search may have done the work meanwhile.
        collection.refresh_embedded().await?;
        let (keys, texts) = self.next_batch(collection).await?;
        if keys.is_empty() {
            return Ok(false);
        }
        let began = Instant::now();
        let vectors = match model.engine.embed_skipping_refused(texts).await {
            Ok(vectors) => vectors.into_iter().map(|vector| pack(&vector, model.unrelated.len())),
            Err(error) => {
                self.fall_back_to_keywords(&error.to_string(), on_delta).await;
                return Ok(false);
            }
        };
        *self.pace.lock() = began.elapsed() / keys.len() as u32;
        collection.store_vectors(keys.into_iter().zip(vectors).collect()).await
    }

    async fn next_batch(&self, collection: &Collection) -> chital_store::Result<(Vec<i64>, Vec<String>)> {
        let mut bytes = 0;
        let fits = |(_, text): &(i64, String)| {
            let has_room = self.api.is_some() || bytes < LOCAL_BATCH_BYTES;
            bytes += text.len();
            has_room
        };
        let batch = collection.queued(self.batch_size()).await?.into_iter().take_while(fits);
        Ok(batch.map(|(key, text)| (key, format!("{}{text}", self.config.passage_prefix))).unzip())
    }
}

impl Engine {
    /// Returns vectors that are normalised to length 1.
    async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, ModelError> {
        let mut vectors = match self {
            _ if texts.is_empty() => Vec::new(),
            Self::Api(api) => api.embed(&texts).await?,
            Self::Local(embedder) => {
                let embedder = embedder.clone();
                compute(move || embedder.embed(&texts)).await.map_err(|why| ModelError::new(ErrorKind::Setup, why))?
            }
        };
        for vector in &mut vectors {
            let length = dot(vector, vector).sqrt();
            vector.iter_mut().for_each(|x| *x = if length.is_normal() { *x / length } else { 0.0 });
        }
        Ok(vectors)
    }

    /// A text that the API refuses gets an empty vector, since it would otherwise block the queue for good.
    async fn embed_skipping_refused(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, ModelError> {
        match self.embed(texts.clone()).await {
            Err(error) if is_refusal(&error) => {}
            vectors => return vectors,
        }
        let mut vectors = Vec::new();
        for text in texts {
            vectors.push(match self.embed(vec![text]).await {
                Err(error) if is_refusal(&error) => Vec::new(),
                one => one?.pop().unwrap_or_default(),
            });
        }
        Ok(vectors)
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Whether the model has rejected this input, so that sending it again later would not help.
fn is_refusal(error: &ModelError) -> bool {
    matches!(error.kind, ErrorKind::Refused | ErrorKind::ContextOverflow { .. })
}
