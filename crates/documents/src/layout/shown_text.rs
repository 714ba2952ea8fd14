//! Finds where a document's text has ended up on a rendered page.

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
        // The start of a centred text may be cut off too.
        [0, wanted.len() / 2].into_iter().find_map(|start| {
            let rest = &wanted[start..];
            let seed = rest
                .get(..SEED.min(rest.len()))
                .filter(|seed| !seed.is_empty() && (start == 0 || seed.len() == SEED))?;
            let starts = self.letters.windows(seed.len()).enumerate().filter(|(_, it)| *it == seed).map(|(at, _)| at);
            let distance = |at: usize| {
                let shared = self.places[at].intersection(home);
                (-shared.width()).max(0.0) + (-shared.height()).max(0.0)
            };
            let candidates = starts.take(MAX_CANDIDATES).map(|at| (at, self.follow(at, rest)));
            let (at, (matched, end)) = candidates
                .min_by(|(a, (one, _)), (b, (other, _))| other.cmp(one).then(distance(*a).total_cmp(&distance(*b))))?;
            let mut words = self.places[at..end].to_vec();
            words.dedup();
            Some(Found { words, is_whole: start == 0 && matched == rest.len() })
        })
    }

    /// Returns how many of the `wanted` letters are shown from `at` on, and where they end.
    fn follow(&self, mut at: usize, wanted: &[char]) -> (usize, usize) {
        let mut matched = 0;
        while matched < wanted.len() {
            let agrees = |shown: usize, own: usize, letters: usize| {
                let own =
                    wanted.get(own..).map(|rest| &rest[..rest.len().min(letters)]).filter(|own| own.len() == letters);
                own.is_some_and(|own| self.letters.get(shown..).is_some_and(|rest| rest.starts_with(own)))
            };
            let mut skips = (0..=MAX_SKIP).flat_map(|shown| (0..=MAX_SKIP).map(move |own| (shown, own)));
            let resumes = |&(shown, own): &(usize, usize)| {
                agrees(at + shown, matched + own, if shown + own == 0 { 1 } else { 3 })
            };
            let Some((shown, own)) = skips.find(resumes) else { break };
            (at, matched) = (at + shown + 1, matched + own + 1);
        }
        (matched, at)
    }
}
