//! Turns text into the terms by which it is found.
//!
//! Stored text in a script without spaces is indexed by every character and pair of characters, and only a query is
//! segmented. So a word is found however its sentence would have been cut, and stored terms depend on no dictionary.
//! Everything else here does shape the stored terms, so a change needs a migration.

use std::{
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
    sync::LazyLock,
};

use chital_protocol::Hash;
pub use chital_store::search::Term;
use itertools::Itertools;
use jieba_rs::Jieba;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// Shorter beginnings of words would match too much, and longer ones seldom tell words apart.
const PREFIX_CHARS: RangeInclusive<usize> = 2..=12;

static STOP_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("../words/stop.txt").split_whitespace().collect());

/// Maps the irregular forms that a stemmer cannot reduce to their base words.
static IRREGULAR: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("../words/irregular.txt").lines().filter_map(|line| line.split_once(' '));
    lines.flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base))).collect()
});

static SEGMENTER: LazyLock<Jieba> = LazyLock::new(Jieba::new);

/// Matches Thai, Lao, kana, Han and Hangul. Korean has spaces, but joins its particles to the word.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

/// Converts text to lower case, without accents and without full-width forms.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.nfkd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}')).nfc().flat_map(char::to_lowercase).collect()
}

/// Normalises a fact, so that two wordings are equal if they differ only in case, spacing or final punctuation.
pub fn plain(text: &str) -> String {
    let text: String = text.nfkc().flat_map(char::to_lowercase).collect();
    text.trim_end().trim_end_matches(['.', '!', '。']).split_whitespace().join(" ")
}

/// Splits a folded text into words, and into whole stretches of a script without spaces.
pub fn runs(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let unspaced = is_unspaced(rest.chars().next()?);
        let end = rest.find(|c: char| !c.is_alphanumeric() || is_unspaced(c) != unspaced).unwrap_or(rest.len());
        let run;
        (run, rest) = rest.split_at(end);
        Some(run)
    })
}

pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.contains(word)
}

/// Returns the terms of a text, including repeats.
pub fn of_text(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    for run in runs(&fold(text)) {
        if run.starts_with(is_unspaced) {
            let singles = characters(run, 1).filter(|single| !is_stop_word(single));
            terms.extend(singles.chain(characters(run, 2)).map(term));
        } else if !is_stop_word(run) {
            terms.push(stemmed(run));
        }
    }
    terms
}

/// Returns a term for each beginning of each word, by which [`as_prefix`] finds it.
pub fn prefixes(text: &str) -> Vec<Term> {
    let folded = fold(text);
    let words = runs(&folded).filter(|run| !run.starts_with(is_unspaced) && !is_stop_word(run)).unique();
    let beginnings = words.flat_map(|word| {
        word.char_indices().filter_map(|(at, c)| word.get(..at + c.len_utf8())).take(*PREFIX_CHARS.end())
    });
    beginnings.filter_map(as_prefix).unique().collect()
}

/// The term of all words that begin with this folded word. None if it is too short for that.
pub fn as_prefix(word: &str) -> Option<Term> {
    let beginning: String = word.chars().take(*PREFIX_CHARS.end()).collect();
    let is_fit = PREFIX_CHARS.contains(&beginning.chars().count()) && !word.starts_with(is_unspaced);
    is_fit.then(|| term(&format!("{beginning}*")))
}

/// A word of a query.
pub struct Word {
    pub text: String,
    pub terms: Vec<Term>,
}

/// Splits a query into words. The segmenter's dictionary is loaded only if the text needs it.
pub fn of_query(text: &str) -> Vec<Word> {
    let mut words = Vec::new();
    for run in runs(&fold(text)).filter(|run| !is_stop_word(run)) {
        if !run.starts_with(is_unspaced) {
            words.push(Word { text: run.into(), terms: vec![stemmed(run)] });
            continue;
        }
        let cut: Vec<&str> = SEGMENTER.cut(run, false).into_iter().map(|token| token.word).collect();
        // A name that the dictionary lacks falls into single characters, and is joined again here.
        let is_single = |word: &str| word.chars().count() == 1 && !is_stop_word(word);
        for parts in cut.chunk_by(|a, b| is_single(a) && is_single(b)).filter(|parts| !is_stop_word(parts[0])) {
            let text = parts.concat();
            let singles = parts.iter().filter(|part| is_single(part)).map(|part| term(part));
            words.push(Word { terms: singles.chain(characters(&text, 2).map(term)).collect(), text });
        }
    }
    words
}

/// Every stretch of `count` characters.
fn characters(run: &str, count: usize) -> impl Iterator<Item = &str> {
    let bounds = || run.char_indices().map(|(at, _)| at).chain([run.len()]);
    bounds().zip(bounds().skip(count)).filter_map(|(start, end)| run.get(start..end))
}

/// The term of a folded word of a script with spaces.
pub fn stemmed(word: &str) -> Term {
    term(&Stemmer::create(Algorithm::English).stem(IRREGULAR.get(word).unwrap_or(&word)))
}

fn term(text: &str) -> Term {
    let [a, b, c, d, ..] = Hash::of(text.as_bytes()).0;
    Term::from_le_bytes([a, b, c, d])
}
