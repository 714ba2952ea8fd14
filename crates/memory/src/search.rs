//! A search ranks the facts and the turns, reads the best from the store, and reranks them if that is configured.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chital_agent::blocking;
use chital_protocol::{Delta, Fact, Utterance};
use chital_search::{QueryEmbedding, RERANKED, shortened};
use chital_store::{
    memory::{Kind, Memories},
    search::Collection,
};
use itertools::Itertools;
use serde::Serialize;
use smart_default::SmartDefault;

use crate::{
    Memory, OnDelta, Result,
    index::{Entry, Index},
    query::ParsedQuery,
    rank::{Keywords, Ranked, rank},
    words,
};

pub const MAX_HITS: usize = 1000;
/// A shorter wait is not worth a progress bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(700);
/// The weight of a reranker's logit. It is added to the first score, which covers neighbours, speaker and date.
const RERANK_WEIGHT: f32 = 0.5;

/// Which agents' facts are searched, besides the facts that name no agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope<'a> {
    AllAgents,
    Agent(Option<&'a str>),
}

#[derive(Clone, Copy, SmartDefault)]
pub struct Search<'a> {
    pub query: &'a str,
    pub limit: usize,
    #[default(Scope::AllAgents)]
    pub scope: Scope<'a>,
    /// Limits the search to facts or to turns.
    pub kind: Option<Kind>,
    /// Limits the search to facts of this category.
    pub category: Option<&'a str>,
    /// The conversation whose turns are left out.
    pub not_in: Option<&'a str>,
    #[default = true]
    pub by_meaning: bool,
    /// How long to spend on embedding queued entries. Those that are left can be found only by keywords.
    #[default(Duration::MAX)]
    pub patience: Duration,
}

impl<'a> Search<'a> {
    pub fn new(query: &'a str, limit: usize) -> Self {
        Self { query, limit, ..Self::default() }
    }

    /// A search during a run, which must not wait long for embeddings. `agent` is the lead's type.
    pub(crate) fn by_agent(agent: Option<&'a str>, query: &'a str, limit: usize) -> Self {
        Self { scope: Scope::Agent(agent), patience: Duration::from_secs(20), ..Self::new(query, limit) }
    }
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub found: Found,
    pub score: f32,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Found {
    Fact(Fact),
    /// Of a long turn, the piece that matched.
    Turn(Utterance),
}

impl Found {
    pub fn text(&self) -> &str {
        match self {
            Self::Fact(Fact { text, .. }) | Self::Turn(Utterance { text, .. }) => text,
        }
    }
}

/// The entries in the search's scope, each with its score.
#[derive(Default)]
pub(crate) struct Ranking {
    index: Arc<Index>,
    ranked: Vec<Ranked>,
}

impl Ranking {
    /// Returns the keys and scores of the best entries that `admits` accepts. In a tie, the newer comes first.
    pub fn best(&self, count: usize, admits: impl Fn(&Ranked, &Entry) -> bool) -> Vec<(i64, f32)> {
        let entry = |ranked: &Ranked| &self.index.entries[ranked.entry];
        let order = |a: &&Ranked, b: &&Ranked| {
            b.score.total_cmp(&a.score).then_with(|| (entry(b).at, b.entry).cmp(&(entry(a).at, a.entry)))
        };
        let mut best: Vec<&Ranked> = self.ranked.iter().filter(|ranked| admits(ranked, entry(ranked))).collect();
        if best.len() > count {
            best.select_nth_unstable_by(count, order);
            best.truncate(count);
        }
        best.sort_by(order);
        best.into_iter().map(|ranked| (entry(ranked).key, ranked.score)).collect()
    }
}

impl Memory {
    /// Facts come first, and take at most half of the places if turns would fill the rest.
    pub async fn search(&self, memories: &Memories, search: Search<'_>, on_delta: OnDelta<'_>) -> Result<Vec<Hit>> {
        if search.query.trim().is_empty() {
            return Ok(Vec::new());
        }
        let limit = search.limit.min(MAX_HITS);
        let mut embedding = None;
        let (mut facts, mut turns) = (Vec::new(), Vec::new());
        // Extra entries are read, since some will be of another category, or further pieces of the same turn.
        let wanted = if search.category.is_some() { 10 * MAX_HITS } else { RERANKED.max(4 * limit) };
        if search.kind != Some(Kind::Turns) {
            let ranking = self.rank(memories, Kind::Facts, search, &mut embedding, on_delta).await?;
            let best = ranking.best(wanted, |ranked, _| ranked.is_related);
            let mut found = memories.facts_at(&keys(&best)).await?;
            found.retain(|(_, fact)| search.category.is_none_or(|category| category == fact.category));
            facts = hits(&best, found, Found::Fact);
            self.rerank(search.query, &mut facts, on_delta).await;
            let asked = words::plain(search.query);
            let has_key = |fact: &Fact| fact.key.as_deref().is_some_and(|key| words::plain(key) == asked);
            facts.sort_by_key(|hit| !matches!(&hit.found, Found::Fact(fact) if has_key(fact)));
        }
        if search.kind != Some(Kind::Facts) && search.category.is_none() {
            self.store_turns(memories).await?;
            let ranking = self.rank(memories, Kind::Turns, search, &mut embedding, on_delta).await?;
            let best = ranking.best(wanted, |ranked, _| ranked.is_related);
            let pieces = memories.turns_at(&keys(&best)).await?.into_iter();
            let turn_of = |it: &Utterance| (it.conversation.clone(), it.id.to_string(), it.speaker.clone(), it.time);
            let mut pieces = pieces.unique_by(|(_, piece)| turn_of(piece)).collect_vec();
            // The first release stored turns without removing secrets.
            pieces.iter_mut().for_each(|(_, turn)| turn.text = crate::secrets::redact(&turn.text, &[]).into_owned());
            turns = hits(&best, pieces, Found::Turn);
            self.rerank(search.query, &mut turns, on_delta).await;
        }
        facts.truncate(limit.div_ceil(2).max(limit.saturating_sub(turns.len())));
        Ok(facts.into_iter().chain(turns).take(limit).collect())
    }

    /// Embeds queued entries for about as long as `patience`. Returns whether it made progress, so more may be queued.
    pub async fn embed_queued(&self, memories: &Memories, patience: Duration, on_delta: OnDelta<'_>) -> Result<bool> {
        for kind in [Kind::Facts, Kind::Turns] {
            let collection = memories.search_index(kind).await?;
            let Some(mut collection) = collection.filter(|it| it.has_queued()) else { continue };
            return self.embed_queue(&mut collection, patience, on_delta).await;
        }
        Ok(false)
    }

    async fn embed_queue(
        &self,
        collection: &mut Collection,
        patience: Duration,
        on_delta: OnDelta<'_>,
    ) -> Result<bool> {
        let (embeddings, started, mut has_progressed) = (&self.models.embeddings, Instant::now(), false);
        if !embeddings.adopt(collection, on_delta).await? {
            return Ok(false);
        }
        let total = collection.queued_count().await?;
        let time_left = || patience.saturating_sub(started.elapsed());
        while collection.has_queued() && embeddings.embed_batch(collection, time_left(), on_delta).await? {
            has_progressed = true;
            if time_left().is_zero() {
                break;
            } else if started.elapsed() > PROGRESS_DELAY {
                let done = total.saturating_sub(collection.queued_count().await?);
                on_delta(Delta::Progress { status: format!("Indexing memory: {done} of {total}"), done, total });
            }
        }
        Ok(has_progressed)
    }

    /// `embedding` caches the embedded query for the next call. If no entry is in scope, no model is loaded.
    pub(crate) async fn rank(
        &self,
        memories: &Memories,
        kind: Kind,
        search: Search<'_>,
        embedding: &mut Option<(String, Option<Arc<QueryEmbedding>>)>,
        on_delta: OnDelta<'_>,
    ) -> Result<Ranking> {
        let Some(mut collection) = memories.search_index(kind).await? else { return Ok(Ranking::default()) };
        while collection.has_unindexed() && collection.index_more().await? {}
        let index = self.indexes.get(&collection).await?;
        let left_out = search.not_in.filter(|_| kind == Kind::Turns).and_then(|name| index.group_named(name));
        let is_in_view = |entry: &Entry| match (kind, search.scope) {
            (Kind::Facts, Scope::Agent(agent)) => [Some(""), agent].contains(&Some(&index.labels[entry.label])),
            _ => Some(entry.group) != left_out,
        };
        if !index.entries.iter().any(is_in_view) {
            return Ok(Ranking::default());
        }

        let (query, ignored, shared) = (shortened(search.query), self.config.ignore.clone(), index.clone());
        let parsed =
            blocking(move || ParsedQuery::new(&query, kind, &shared.labels, ignored, chrono::Local::now())).await;
        let parsed = Arc::new(parsed);
        let (shared, asked, stored) = (index.clone(), parsed.clone(), collection.clone());
        let keywords = async move {
            let postings = stored.postings(&[&asked.terms[..], &asked.time_terms].concat()).await?;
            Ok(blocking(move || Keywords::score(&shared, &asked, &postings)).await)
        };
        let embeddings = &self.models.embeddings;
        let similarities = async {
            if search.by_meaning && embedding.as_ref().is_none_or(|(topic, _)| *topic != parsed.topic) {
                let embedded = embeddings.embed_query(&parsed.topic, on_delta).await;
                *embedding = Some((parsed.topic.clone(), embedded.map(Arc::new)));
            }
            let Some((_, Some(embedding))) = embedding else { return Ok(Vec::new()) };
            self.embed_queue(&mut collection, search.patience, on_delta).await?;
            Ok::<_, crate::Error>(embeddings.similarities(embedding, &collection).await?)
        };
        let (keywords, similarities) = tokio::try_join!(keywords, similarities)?;
        let shared = index.clone();
        let mut ranked = blocking(move || rank(&shared, &parsed, keywords, shared.spread(&similarities))).await;
        ranked.retain(|ranked| is_in_view(&index.entries[ranked.entry]));
        Ok(Ranking { index, ranked })
    }

    async fn rerank(&self, query: &str, hits: &mut [Hit], on_delta: OnDelta<'_>) {
        let texts: Vec<String> = (hits.iter().take(RERANKED))
            .map(|hit| match &hit.found {
                Found::Fact(fact) => fact.text.clone(),
                Found::Turn(turn) => format!("{}: {}", turn.speaker, turn.text),
            })
            .collect();
        let gains = self.models.reranking.gains(query, texts, on_delta).await;
        let reranked = &mut hits[..gains.len()];
        reranked.iter_mut().zip(gains).for_each(|(hit, gain)| hit.score += RERANK_WEIGHT * gain);
        reranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    }
}

/// Reads the facts that [`Ranking::best`] has chosen, in that order.
pub(crate) async fn facts_of(memories: &Memories, best: &[(i64, f32)]) -> Result<Vec<Fact>> {
    Ok(memories.facts_at(&keys(best)).await?.into_iter().map(|(_, fact)| fact).collect())
}

fn keys(best: &[(i64, f32)]) -> Vec<i64> {
    best.iter().map(|(key, _)| *key).collect()
}

/// `found` is in the order of `best`.
fn hits<T>(best: &[(i64, f32)], found: Vec<(i64, T)>, wrap: fn(T) -> Found) -> Vec<Hit> {
    let mut scores = best.iter();
    let hit = |(key, item)| Some(Hit { score: scores.find(|(other, _)| *other == key)?.1, found: wrap(item) });
    found.into_iter().filter_map(hit).collect()
}
