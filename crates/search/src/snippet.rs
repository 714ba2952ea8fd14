//! Showing where a text matches a query.

use std::{collections::HashSet, ops::Range};

use crate::words::{self, Word, is_unspaced};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    /// One line, with `…` where it is cut.
    pub text: String,
    /// The bytes of `text` that match, in order.
    pub marks: Vec<Range<usize>>,
}

/// About `chars` characters of `text`, from where it has the most of the query's words.
pub fn snippet(text: &str, query: &str, chars: usize) -> Snippet {
    let mut line: Vec<char> =
        text.trim().chars().map(|c| if c.is_whitespace() || c.is_control() { ' ' } else { c }).collect();
    line.dedup_by(|a, b| *a == ' ' && *b == ' ');
    let found = matches(&line, &words::of_query(query));
    let lead = chars / 4;
    let variety = |first: &&(Range<usize>, usize)| {
        let shown = found.iter().filter(|(at, _)| at.start >= first.0.start && at.end <= first.0.start + chars - lead);
        shown.map(|(_, word)| word).collect::<HashSet<_>>().len()
    };
    let best = found.iter().rev().max_by_key(variety).map_or(0, |(at, _)| at.start);
    let mut start = best.saturating_sub(lead).min(line.len().saturating_sub(chars));
    while start > 0 && start < best && is_letter(line[start - 1]) {
        start += 1;
    }
    let end = line.len().min(start + chars);

    let mut snippet = Snippet { text: if start > 0 { "…".into() } else { String::new() }, marks: Vec::new() };
    for (at, c) in line.iter().enumerate().take(end).skip(start) {
        let bytes = snippet.text.len()..snippet.text.len() + c.len_utf8();
        snippet.text.push(*c);
        if found.iter().any(|(marked, _)| marked.contains(&at)) {
            match snippet.marks.last_mut().filter(|last| last.end == bytes.start) {
                Some(last) => last.end = bytes.end,
                None => snippet.marks.push(bytes),
            }
        }
    }
    snippet.text.extend((end < line.len()).then_some('…'));
    snippet
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

/// The characters of each match, with the number of the word that it is of. The last word also matches as a prefix.
fn matches(line: &[char], words: &[Word]) -> Vec<(Range<usize>, usize)> {
    let (mut found, mut start) = (Vec::new(), 0);
    for run in line.chunk_by(|a, b| is_letter(*a) && is_letter(*b)) {
        if is_letter(run[0]) {
            let folded = words::fold(&String::from_iter(run));
            let term = words::stemmed(&folded);
            let is_begun = |word: &Word| folded.starts_with(&word.text) && words::as_prefix(&word.text).is_some();
            let begun = words.last().is_some_and(is_begun).then(|| words.len() - 1);
            let word = words.iter().position(|word| word.terms == [term]).or(begun);
            found.extend(word.map(|word| (start..start + run.len(), word)));
        } else if is_unspaced(run[0]) {
            for (number, word) in words.iter().enumerate() {
                let length = word.text.chars().count();
                if line[start..].iter().copied().take(length).eq(word.text.chars()) {
                    found.push((start..start + length, number));
                }
            }
        }
        start += run.len();
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(snippet: &Snippet) -> Vec<&str> {
        snippet.marks.iter().filter_map(|mark| snippet.text.get(mark.clone())).collect()
    }

    #[test]
    fn a_snippet_is_from_where_most_words_are() {
        let text = format!(
            "An invoice came. {}We paid\nthe Invoices in Zürich.{}",
            "Then nothing. ".repeat(20),
            " End.".repeat(20)
        );
        let snippet = snippet(&text, "pay invoice zuri", 60);
        assert_eq!(marked(&snippet), ["paid", "Invoices", "Zürich"]);
        assert!(snippet.text.starts_with('…') && snippet.text.ends_with('…') && !snippet.text.contains('\n'));
    }

    #[test]
    fn chinese_words_are_marked_inside_a_sentence() {
        assert_eq!(marked(&snippet("这份合同的付款期限是三十天", "合同 付款", 60)), ["合同", "付款"]);
        assert_eq!(snippet("", "word", 0), Snippet { text: String::new(), marks: Vec::new() });
    }
}
