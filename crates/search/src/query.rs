//! Searching documents. The best passages by keywords and the best by meaning are read, and ranked by both.

use std::sync::Arc;

use chital_protocol::text;
use chital_store::{
    Result,
    search::{Collection, Passage, Postings, StoredPassage, Term},
};
use itertools::Itertools;

use crate::{
    Index, OnDelta, RERANKED, SearchModels, blocking,
    keywords::{Bm25, MAX_TERMS},
    words,
};

/// Only the start and the end of a longer query are used.
const QUERY_BYTES: usize = 2000;
/// At least this many passages are ranked in full.
const CANDIDATES: usize = 100;
const LENGTH_WEIGHT: f32 = 0.5;
/// What it is worth to have each of the query's words once, where saying the same as the query is worth 1. Words that
/// no passage has count too, so a query in another language gains little from a chance match.
const KEYWORDS_WEIGHT: f32 = 0.8;
/// A passage without a vector is taken to be this similar for that keyword score, so that it can compete.
const ASSUMED_SIMILARITY: f32 = 0.5;
/// A passage with at least this similarity is a hit even if it shares no word with the query.
const RELATED: f32 = 0.1;
const RERANK_WEIGHT: f32 = 0.1;
const WINDOW_KEYS: usize = 16_384;

#[derive(Clone, Default)]
pub struct Query<'a> {
    pub text: &'a str,
    pub limit: usize,
    /// Limits the search to the documents whose names begin with one of these.
    pub within: Option<Vec<String>>,
    /// Whether a passage must have all the query's words, but for the commonest ones such as "the".
    pub needs_all_words: bool,
}

/// What a search by meaning needs.
#[derive(Clone, Copy)]
pub struct Meaning<'a> {
    pub models: &'a SearchModels,
    pub on_delta: OnDelta<'a>,
}

#[derive(Clone, Debug)]
pub struct Hit {
    /// The document's name and version.
    pub name: String,
    pub version: i64,
    pub passage: Passage,
    pub score: f32,
}

/// The keys of entries, with a number for each.
type Scores = Vec<(i64, f32)>;

impl Index {
    /// The best passages, the best first. Without `meaning`, or without vectors, keywords work alone.
    pub async fn search(&self, query: &Query<'_>, meaning: Option<Meaning<'_>>) -> Result<Vec<Hit>> {
        let text = shortened(query.text.trim());
        let Some(collection) = self.ready().await?.filter(|_| !text.is_empty()) else { return Ok(Vec::new()) };
        let within = async {
            let Some(prefixes) = &query.within else { return Ok(None) };
            self.stored.entries_within(prefixes).await.map(Some)
        };
        let similarities = async {
            let Some(Meaning { models, on_delta }) = meaning.filter(|_| collection.embedded > 0) else {
                return Ok(Vec::new());
            };
            let Some(embedding) = models.embeddings.embed_query(&text, on_delta).await else { return Ok(Vec::new()) };
            models.embeddings.similarities(&embedding, &collection).await
        };
        let ((matches, by_keywords), similarities, within) =
            tokio::try_join!(self.matches(&collection, &text, query.needs_all_words), similarities, within)?;

        let (similarities, count) = (Arc::new(similarities), CANDIDATES.max(2 * query.limit));
        let (shared, needs_all_words) = (similarities.clone(), query.needs_all_words);
        let candidates = blocking(move || {
            let is_within = |(key, _): &(i64, f32)| within.as_ref().is_none_or(|keys| keys.binary_search(key).is_ok());
            let by_meaning =
                shared.iter().copied().filter(|(_, similarity)| *similarity >= RELATED && !needs_all_words);
            let with_meaning = |&(key, keywords): &(i64, f32)| (key, combined(keywords, value(&shared, key)));
            let by_both = best(by_keywords.iter().copied().filter(is_within), 10 * count).into_iter();
            let by_both = best(by_both.map(|it| with_meaning(&it)), count);
            by_both.into_iter().chain(best(by_meaning.filter(is_within), count / 2)).map(|(key, _)| key).collect_vec()
        })
        .await;

        let mut found = self.stored.passages(&candidates).await?;
        found.sort_by_key(|stored| std::cmp::Reverse(stored.entry));
        let hit = |StoredPassage { entry, name, version, term_count, passage }| {
            let score = combined(matches.score(entry, term_count), value(&similarities, entry));
            Hit { name, version, passage, score }
        };
        let mut hits = found.into_iter().map(hit).sorted_by(|a, b| b.score.total_cmp(&a.score)).collect_vec();
        if let Some(Meaning { models, on_delta }) = meaning {
            let texts = hits.iter().take(RERANKED).map(|hit| hit.passage.text.clone()).collect_vec();
            let gains = models.reranking.gains(&text, texts, on_delta).await;
            hits.iter_mut().zip(gains).for_each(|(hit, gain)| hit.score += RERANK_WEIGHT * gain);
            hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
        hits.truncate(query.limit);
        Ok(hits)
    }

    /// Looks the query's words up, and scores the entries that have them as if all were of the mean length.
    async fn matches(&self, collection: &Collection, text: &str, needs_all_words: bool) -> Result<(Matches, Scores)> {
        let (text, has_prefixes) = (text.to_owned(), self.has_prefixes);
        let asked = blocking(move || alternatives(&text, has_prefixes)).await;
        let mut lists = collection.postings(&asked.concat()).await?.into_iter();
        let bm25 = Bm25::new(collection.entry_count, collection.term_count, LENGTH_WEIGHT);
        Ok(blocking(move || {
            let of_any = |terms: &Vec<Term>| lists.by_ref().take(terms.len()).reduce(Postings::or).unwrap_or_default();
            let matches = Matches::new(bm25, asked.iter().map(of_any).collect());
            let scores = matches.rough_scores(if needs_all_words { asked.len() } else { 1 });
            (matches, scores)
        })
        .await)
    }
}

/// The terms that a query asks for, each with those that may stand in for it.
fn alternatives(text: &str, has_prefixes: bool) -> Vec<Vec<Term>> {
    let words = words::of_query(text);
    let prefix = words.last().filter(|_| has_prefixes).and_then(|last| words::as_prefix(&last.text));
    let last = words.last().and_then(|last| last.terms.last()).copied();
    let terms = words.into_iter().flat_map(|word| word.terms).unique().take(MAX_TERMS);
    terms.map(|term| [term].into_iter().chain(prefix.filter(|_| Some(term) == last)).collect()).collect()
}

/// For each of a query's terms, its share of the query's weight and the entries that have it.
struct Matches {
    bm25: Bm25,
    terms: Vec<(f32, Postings)>,
}

impl Matches {
    fn new(bm25: Bm25, all: Vec<Postings>) -> Self {
        let total: f32 = all.iter().map(|postings| bm25.rarity(postings.count())).sum();
        Self {
            bm25,
            terms: all.into_iter().map(|postings| (bm25.rarity(postings.count()) / total, postings)).collect(),
        }
    }

    /// Scores the entries that have at least `least_terms` of the terms. Keys may lie far apart, so the sums are kept in
    /// an array for one window of keys at a time.
    fn rough_scores(&self, least_terms: usize) -> Scores {
        let mut lists = Vec::new();
        for (weight, postings) in &self.terms {
            lists.extend(
                postings.lists.iter().map(|(frequency, keys)| (weight * self.bm25.share(*frequency, None), &keys[..])),
            );
        }
        let (mut scores, mut window, mut used) = (Vec::new(), vec![(0.0, 0_u32); WINDOW_KEYS], Vec::new());
        while let Some(start) = lists.iter().filter_map(|(_, keys)| keys.first().copied()).min() {
            for (part, keys) in &mut lists {
                let inside;
                (inside, *keys) = keys.split_at(keys.partition_point(|key| key - start < WINDOW_KEYS as i64));
                for place in inside.iter().map(|key| (key - start) as usize) {
                    let (sum, terms) = &mut window[place];
                    if *terms == 0 {
                        used.push(place);
                    }
                    (*sum, *terms) = (*sum + *part, *terms + 1);
                }
            }
            let sums = used.drain(..).map(|place| (start + place as i64, std::mem::take(&mut window[place])));
            scores.extend(
                sums.filter(|(_, (_, terms))| *terms as usize >= least_terms).map(|(key, (sum, _))| (key, sum)),
            );
        }
        scores
    }

    fn score(&self, entry: i64, length: u32) -> f32 {
        let part = |(weight, postings): &(f32, Postings)| {
            Some(weight * self.bm25.share(postings.frequency_in(entry)?, Some(length)))
        };
        self.terms.iter().filter_map(part).fold(0.0, |sum, part| sum + part)
    }
}

fn combined(keywords: f32, similarity: Option<f32>) -> f32 {
    KEYWORDS_WEIGHT * keywords + similarity.unwrap_or(ASSUMED_SIMILARITY * keywords.min(1.0)).max(0.0)
}

/// `scores` are in the order of their keys.
fn value(scores: &Scores, entry: i64) -> Option<f32> {
    scores.binary_search_by_key(&entry, |(key, _)| *key).ok().map(|at| scores[at].1)
}

/// The `count` highest scores, in any order. In a tie, the newer entry wins.
fn best(scores: impl Iterator<Item = (i64, f32)>, count: usize) -> Vec<(i64, f32)> {
    let mut scores = scores.collect_vec();
    if scores.len() > count {
        scores.select_nth_unstable_by(count, |a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        scores.truncate(count);
    }
    scores
}

/// A query of a length that a search uses whole.
pub fn shortened(query: &str) -> String {
    match query.len() {
        ..=QUERY_BYTES => query.into(),
        _ => format!("{} {}", text::head(query, QUERY_BYTES / 2), text::tail(query, QUERY_BYTES / 2)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rough_scores_add_up_across_windows_and_can_need_all_terms() {
        let far = 3 * WINDOW_KEYS as i64;
        let postings = |lists: &[(u8, &[i64])]| Postings {
            lists: lists.iter().map(|(count, keys)| (*count, keys.to_vec())).collect(),
        };
        let either = postings(&[(1, &[1, far])]).or(postings(&[(2, &[far, far + 1])]));
        let matches = Matches::new(Bm25::new(10, 100, 0.5), vec![either, postings(&[(1, &[2]), (3, &[far])])]);
        let scores = matches.rough_scores(1).into_iter().sorted_by_key(|(key, _)| *key).collect_vec();
        assert_eq!(scores, [1, 2, far, far + 1].map(|key| (key, matches.score(key, 10))));
        assert_eq!(matches.rough_scores(2), [scores[2]]);
    }
}
