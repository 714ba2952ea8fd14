//! Finds where a document's text has ended up on a rendered page.

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use crate::{geometry::Rect, pdf::page::Page};

/// A text is looked up by this many letters.
const SEED: usize = 6;
/// The most letters that may be missing on one side, such as a list's number or a field.
const MAX_SKIP: usize = 5;
const MAX_CANDIDATES: usize = 200;

/// The letters and digits of a text, in one form. Scripts that are drawn in another order than they are stored are left out.
pub fn letters(text: &str) -> impl Iterator<Item = char> {
    let is_reordered = |it: &char| ('\u{590}'..='\u{109F}').contains(it);
    text.nfkc().flat_map(char::to_lowercase).filter(move |it| it.is_alphanumeric() && !is_reordered(it))
}

/// A page's letters in the order of drawing, each with the place of its word.
pub struct ShownText {
    letters: Vec<char>,
    places: Vec<Rect>,
}

pub struct Found {
    /// The places of the words, in order.
    pub words: Vec<Rect>,
    /// Whether the text was found from its start to its end.
    pub is_whole: bool,
}

impl ShownText {
    pub fn of(page: &Page) -> Self {
        let (letters, places) = page.words().flat_map(|word| letters(&word.text).map(|it| (it, word.rect))).unzip();
        Self { letters, places }
    }

    /// Of several places with the same text, the one nearest to `home` is taken.
    pub fn find(&self, text: &str, home: Rect) -> Option<Found> {
        let wanted: Vec<char> = letters(text).collect();
        // The start of a centred text may be cut off, and then its second half is looked for.
        let second_half = Some(&wanted[wanted.len() / 2..]).filter(|half| half.len() >= SEED);
        let best = self.best_match(&wanted, home).or_else(|| self.best_match(second_half?, home))?;
        let words = self.places[best.start..best.end].iter().copied().dedup().collect();
        Some(Found { words, is_whole: best.matched == wanted.len() })
    }

    fn best_match(&self, wanted: &[char], home: Rect) -> Option<Match> {
        let seed = wanted.chunks(SEED).next()?;
        let starts = self.letters.windows(seed.len()).positions(|letters| letters == seed);
        let distance = |candidate: &Match| {
            let shared = self.places[candidate.start].intersection(home);
            (-shared.width()).max(0.0) + (-shared.height()).max(0.0)
        };
        let longest =
            starts.take(MAX_CANDIDATES).map(|start| self.follow(start, wanted)).max_set_by_key(|it| it.matched);
        longest.into_iter().min_by(|one, other| distance(one).total_cmp(&distance(other)))
    }

    /// Reads on from `start` for as long as the page shows the `wanted` letters.
    fn follow(&self, start: usize, wanted: &[char]) -> Match {
        let mut found = Match { start, end: start, matched: 0 };
        while let Some((on_page, in_text)) = next_agreement(&self.letters[found.end..], &wanted[found.matched..]) {
            found.end += on_page + 1;
            found.matched += in_text + 1;
        }
        found
    }
}

/// The page's letters from `start` to `end` show the first `matched` letters of a text.
struct Match {
    start: usize,
    end: usize,
    matched: usize,
}

/// How many letters to skip on each side before the two agree again. After a skip, three letters have to agree.
fn next_agreement(shown: &[char], wanted: &[char]) -> Option<(usize, usize)> {
    (0..=MAX_SKIP).cartesian_product(0..=MAX_SKIP).find(|&(on_page, in_text)| {
        let length = if on_page + in_text == 0 { 1 } else { 3 };
        wanted.get(in_text..in_text + length).is_some_and(|own| shown.get(on_page..on_page + length) == Some(own))
    })
}
