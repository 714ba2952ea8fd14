//! Scores every entry of an index by adding up the signals. docs/memory.md says what each signal is worth.

use chital_search::keywords::Bm25;
use chital_store::{memory::Kind, search::Postings};
use itertools::Itertools;

use crate::{
    Signal,
    index::{Entry, Index},
    query::ParsedQuery,
};

/// BM25 corrects only mildly for length, since a long turn tends to say more.
const LENGTH_WEIGHT: f32 = 0.4;
/// The share of a word's score that goes to the next two turns, and to the two before.
const FORWARD: [f32; 2] = [0.8, 0.6];
const BACKWARD: [f32; 2] = [0.6, 0.4];
/// A turn with at least this similarity is a hit even if it shares no word with the query.
const RELATED_TURN: f32 = 0.13;
/// The threshold is higher for facts, since they are recalled without being asked for.
const RELATED_FACT: f32 = 0.17;
/// A best similarity below this is not scaled up to look like a good one.
const MIN_BEST_SIMILARITY: f32 = 0.3;
const HALF_LIFE_MILLIS: f32 = 90.0 * 24.0 * 3600e3;

pub struct Ranked {
    /// The entry's position in the index.
    pub entry: usize,
    pub score: f32,
    /// Whether a keyword, the meaning, the speaker or the date ties the entry to the query.
    pub is_related: bool,
}

/// `similarity` has a value for each entry. The result is not sorted.
pub fn rank(index: &Index, parsed: &ParsedQuery, keywords: Keywords, similarity: Vec<f32>) -> Vec<Ranked> {
    let weight = |signal| f32::from(parsed.uses(signal));
    let (neighbours, conversation, form) =
        (weight(Signal::Neighbours), weight(Signal::Conversation), weight(Signal::Form));
    let Keywords { own, near, in_group, names_a_time } = keywords;
    let semantic = scaled(similarity.clone(), MIN_BEST_SIMILARITY);
    let mut group_semantic = vec![f32::MIN; index.group_count()];
    for (entry, semantic) in index.entries.iter().zip(&semantic) {
        group_semantic[entry.group] = group_semantic[entry.group].max(*semantic);
    }

    let related = if parsed.kind == Kind::Facts { RELATED_FACT } else { RELATED_TURN };
    let score = |(at, entry): (usize, &Entry)| {
        let is_speaker = parsed.speakers[entry.label];
        let date = parsed.period.match_score(entry.at);
        let score = match parsed.kind {
            Kind::Facts => {
                let age = parsed.now.saturating_sub(entry.at).max(0) as f32;
                4.5 * own[at] + 4.5 * semantic[at] + 0.5 * (-age / HALF_LIFE_MILLIS).exp2()
            }
            Kind::Turns => {
                // An answer need not repeat the words of its question.
                let asked =
                    entry.before.map(|before| before as usize).filter(|before| index.entries[*before].is_marked);
                // The turns around it, above all the reply, often say what a turn is about in other words.
                let semantic_of = |other: Option<u32>| other.map_or(0.0, |other| semantic[other as usize]);
                let around = 0.7 * semantic_of(entry.before) + 1.1 * semantic_of(entry.after);
                // A turn that opens a conversation, is long and asks nothing is likelier to hold new information.
                let informativeness = 0.45 * (entry.length.min(40) as f32).ln_1p()
                    + 1.1 * f32::from(entry.before.is_none())
                    - 0.8 * f32::from(entry.is_marked);
                (0.4 * own[at] + 4.0 * near[at] + 1.7 * semantic[at])
                    + neighbours * (around + asked.map_or(0.0, |asked| 0.7 * own[asked] + semantic[asked]))
                    + conversation * (1.1 * in_group[entry.group] + 2.6 * group_semantic[entry.group])
                    + (2.3 * f32::from(is_speaker) + 5.0 * date + 2.3 * f32::from(names_a_time[at]))
                    + form * informativeness
            }
        };
        Ranked { entry: at, score, is_related: near[at] > 0.0 || similarity[at] >= related || is_speaker || date > 0.0 }
    };
    index.entries.iter().enumerate().map(score).collect()
}

/// BM25 scores. Each list is scaled so that its best score is 1.
pub struct Keywords {
    own: Vec<f32>,
    /// The score of each entry, where each word counts where it is strongest: in the entry or in a neighbour.
    near: Vec<f32>,
    /// The score of each group, where each word counts once, in its best entry.
    in_group: Vec<f32>,
    /// For each entry, whether the query asks when, and the entry has a word such as "yesterday".
    names_a_time: Vec<bool>,
}

impl Keywords {
    /// `postings` are those of the query's terms, followed by those of its time terms.
    pub fn score(index: &Index, parsed: &ParsedQuery, postings: &[Postings]) -> Self {
        let count = index.entries.len();
        let with_neighbours = parsed.uses(Signal::Neighbours);
        let mut own = vec![0.0; count];
        let mut near = BestPerTerm::new(count);
        let mut in_group = BestPerTerm::new(index.group_count());
        let bm25 = Bm25::new(count as u64, index.term_count, LENGTH_WEIGHT);
        let mut lists = postings.iter().map(|list| index.locate(list));
        for (term, postings) in (1..).zip(lists.by_ref().take(parsed.terms.len())) {
            let mut rarity = bm25.rarity(postings.len());
            // A word that comes up in most conversations, such as a person's or a product's name, tells few apart.
            if parsed.uses(Signal::Conversation) {
                let groups = postings.iter().map(|(at, _)| index.entries[*at].group).dedup().unique().count();
                rarity *= 1.0 - groups as f32 / (index.group_count() + 1) as f32;
            }
            for (at, frequency) in postings {
                let entry = &index.entries[at];
                let score = rarity * bm25.share(frequency, Some(entry.length));
                own[at] += score;
                near.offer(at, term, score);
                in_group.offer(entry.group, term, score);
                let mut spread = |shares: [f32; 2], step: fn(&Entry) -> Option<u32>| {
                    let others = std::iter::successors(step(entry), |other| step(&index.entries[*other as usize]));
                    for (share, other) in shares.iter().zip(others) {
                        near.offer(other as usize, term, share * score);
                    }
                };
                if with_neighbours {
                    spread(FORWARD, |entry| entry.after);
                    spread(BACKWARD, |entry| entry.before);
                }
            }
        }
        let [own, near, in_group] = [own, near.sums, in_group.sums].map(|scores| scaled(scores, f32::MIN_POSITIVE));
        let mut names_a_time = vec![false; count];
        lists.flatten().for_each(|(at, _)| names_a_time[at] = true);
        Self { own, near, in_group, names_a_time }
    }
}

/// Sums, for each position, the best score that each term offers there. A term's offers must be consecutive.
struct BestPerTerm {
    sums: Vec<f32>,
    newest: Vec<(u32, f32)>,
}

impl BestPerTerm {
    fn new(places: usize) -> Self {
        Self { sums: vec![0.0; places], newest: vec![(0, 0.0); places] }
    }

    fn offer(&mut self, place: usize, term: u32, score: f32) {
        let (newest, best) = self.newest[place];
        let best = if newest == term { best } else { 0.0 };
        if score > best {
            self.sums[place] += score - best;
            self.newest[place] = (term, score);
        }
    }
}

fn scaled(mut scores: Vec<f32>, least_best: f32) -> Vec<f32> {
    let best = scores.iter().copied().fold(least_best, f32::max);
    scores.iter_mut().for_each(|score| *score /= best);
    scores
}
