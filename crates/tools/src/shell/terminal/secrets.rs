//! Masks secrets in a terminal, where one can be broken across rows or be drawn piece by piece.
//!
//! They are replaced in the program's output, so that no part of one stays on the screen when the rest scrolls off.
//! One that reaches the screen anyway, because control codes came between its characters, is masked there.

use std::{collections::BTreeMap, ops::Range};

/// Output that ends with this much of a secret is held back for a moment. Less would delay the echo of single keys.
const HELD_FROM_BYTES: usize = 4;

/// Names and values, the longest value first, since one may be part of another.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn new(secrets: &BTreeMap<String, String>) -> Self {
        let mut all: Vec<_> = secrets.clone().into_iter().collect();
        // A terminal puts a carriage return before each line feed.
        let translated = secrets.iter().filter(|(_, value)| value.contains('\n'));
        all.extend(translated.map(|(name, value)| (name.clone(), value.replace('\n', "\r\n"))));
        all.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask_output(&self, output: &mut String) {
        for (name, value) in &self.0 {
            if output.contains(value) {
                *output = output.replace(value, &format!("[secret {name}]"));
            }
        }
    }

    /// Where the ending of `output` begins that may be the start of a secret.
    pub fn unfinished(&self, output: &str) -> Option<usize> {
        let longest = self.0.first()?.1.len();
        let mut starts = output.len().saturating_sub(longest)..=output.len().checked_sub(HELD_FROM_BYTES)?;
        starts.find(|at| output.get(*at..).is_some_and(|rest| self.0.iter().any(|(_, value)| value.starts_with(rest))))
    }

    pub fn mask_screen(&self, text: &mut String) {
        for (name, range) in self.find(text).into_iter().rev() {
            text.replace_range(range, &format!("[secret {name}]"));
        }
    }

    /// The secrets in a screen's text, in order, whatever white space is between their characters.
    pub fn find(&self, text: &str) -> Vec<(&str, Range<usize>)> {
        if self.is_empty() {
            return Vec::new();
        }
        let compact = |text: &str| text.split_whitespace().collect::<String>();
        let whole = compact(text);
        let mut found = Vec::new();
        for (name, value) in &self.0 {
            let value = Some(compact(value)).filter(|value| !value.is_empty());
            let hits = value.iter().flat_map(|value| whole.match_indices(value));
            found.extend(hits.map(|(at, hit)| (name.as_str(), at..at + hit.len())));
        }
        found.sort_by_key(|(_, range)| range.start);
        found.dedup_by(|(_, next), (_, last)| {
            let overlaps = next.start < last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        // Each byte of the compact text in turn, as its position in `text`.
        let kept = text.char_indices().filter(|(_, c)| !c.is_whitespace());
        let mut positions = kept.flat_map(|(at, c)| at..at + c.len_utf8()).enumerate().peekable();
        let mut position = |wanted: usize| {
            while positions.next_if(|(index, _)| *index < wanted).is_some() {}
            positions.peek().map_or(text.len(), |(_, at)| *at)
        };
        found.into_iter().map(|(name, range)| (name, position(range.start)..position(range.end - 1) + 1)).collect()
    }
}
