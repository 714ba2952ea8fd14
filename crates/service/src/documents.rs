//! Documents as users look at them: their pages, their cells, and what differs between two versions.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use chital_tools::documents::{Document, Failure, Fault, Format, Grid, Kind, Layout, MAX_INPUT_BYTES};
use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;
use similar::{ChangeTag, DiffTag, TextDiff};

/// After this time, a comparison is still correct, but may not be minimal.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const CONTEXT_LINES: usize = 2;
const MAX_PIECES: usize = 20_000;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Comparison {
    /// The places that differ, in order. There are none if the two have the same text.
    pub passages: Vec<Passage>,
    /// Whether there are more differences than are given.
    pub is_cut: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Passage {
    /// The slide, sheet, page or heading that it is under, or nothing.
    pub heading: String,
    /// Markdown as `read_file` shows it, with a few unchanged lines around the changes.
    pub pieces: Vec<Piece>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Piece {
    pub change: Change,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Same,
    Removed,
    Added,
}

/// Compares the texts of two documents by lines, and the lines that differ word by word. This blocks.
pub fn compare(old: &str, new: &str) -> Comparison {
    let [old, new] =
        [old, new].map(|text| text.split_inclusive('\n').filter(|line| !line.trim().is_empty()).collect_vec());
    let [old_keys, new_keys] = [&old, &new].map(|lines| lines.iter().map(|line| unnumbered(line)).collect_vec());
    let deadline = Instant::now() + TIME_LIMIT;
    let diff = TextDiff::configure().deadline(deadline).diff_slices(&old_keys, &new_keys);
    let table_heads =
        new.iter().positions(|line| line.starts_with("|---")).filter_map(|rule| rule.checked_sub(1)).collect_vec();
    let headings = new.iter().positions(|line| line.starts_with('#') || line.starts_with("[Page ")).collect_vec();
    let (mut comparison, mut room) = (Comparison::default(), MAX_PIECES);
    for group in diff.grouped_ops(CONTEXT_LINES) {
        let first = group.iter().find(|it| it.tag() != DiffTag::Equal).map_or(0, |it| it.new_range().start);
        let heading = headings[..headings.partition_point(|line| *line <= first)].last();
        let heading = heading.map_or("", |line| new[*line].trim_matches(['#', '[', ']', ' ', '\n'])).into();
        let mut pieces = Vec::new();
        // A change deep in a table needs the table's header.
        let start = group.first().map_or(0, |it| it.new_range().start);
        let head = table_heads[..table_heads.partition_point(|line| *line < start)].last();
        if let Some(head) = head.filter(|_| new.get(start).is_some_and(|line| line.starts_with('|'))) {
            pieces.push(Piece { change: Change::Same, text: new[*head..start.min(head + 2)].concat() });
        }
        for operation in group {
            let after = new[operation.new_range()].concat();
            let before =
                if operation.tag() == DiffTag::Equal { after.clone() } else { old[operation.old_range()].concat() };
            compare_words(&before, &after, deadline, &mut pieces);
        }
        comparison.is_cut = pieces.len() > room;
        pieces.truncate(room);
        room -= pieces.len();
        comparison.passages.push(Passage { heading, pieces });
        if comparison.is_cut {
            break;
        }
    }
    comparison
}

/// A slide that has only got another number has not changed.
fn unnumbered(line: &str) -> &str {
    line.strip_prefix("## Slide ").map_or(line, |rest| rest.trim_start_matches(|it: char| it.is_ascii_digit()))
}

fn compare_words(old: &str, new: &str, deadline: Instant, pieces: &mut Vec<Piece>) {
    let mut push = |change, text: &str| match pieces.last_mut().filter(|last| last.change == change) {
        Some(last) => last.text += text,
        None => pieces.extend((!text.is_empty()).then(|| Piece { change, text: text.into() })),
    };
    let (old_words, new_words) = (words(old), words(new));
    let diff = TextDiff::configure().deadline(deadline).diff_slices(&old_words, &new_words);
    // Between texts that have little in common, chance matches would only chop both up.
    if diff.ratio() < 0.4 {
        push(Change::Removed, old);
        return push(Change::Added, new);
    }
    for word in diff.iter_all_changes() {
        let change = match word.tag() {
            ChangeTag::Equal => Change::Same,
            ChangeTag::Delete => Change::Removed,
            ChangeTag::Insert => Change::Added,
        };
        push(change, word.value());
    }
}

/// A Latin word, a number with its separators and a mark such as `<sup>` stay whole. Chinese is taken by characters.
fn words(text: &str) -> Vec<&str> {
    static WORD: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?s)</?[a-z]+(?: by=[^<>]*)?>|\d+(?:[.,]\d+)*|[\p{Latin}\p{Cyrillic}]+|.").ok());
    WORD.iter().flat_map(|word| word.find_iter(text)).map(|word| word.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_given_by_whole_numbers_under_its_heading() {
        let text = |amount| format!("# 封面\n\n一\n\n二\n\n## Slide 2: 收入\n\n华东收入{amount}万元\n");
        let comparison = compare(&text("1,200.5"), &text("1,340.5"));
        let [Passage { heading, pieces }] = &comparison.passages[..] else { panic!("{comparison:?}") };
        assert_eq!(heading, "Slide 2: 收入");
        let changed =
            pieces.iter().filter(|it| it.change != Change::Same).map(|it| (it.change, &*it.text)).collect_vec();
        assert_eq!(changed, [(Change::Removed, "1,200.5"), (Change::Added, "1,340.5")]);
        assert!(compare(&text("1"), &text("1")).passages.is_empty());
    }

    #[test]
    fn a_changed_row_has_its_header_and_a_renumbered_slide_is_unchanged() {
        let text =
            |slide, last| format!("## Slide {slide}: A\n| 区域 |\n|---|\n| 1 |\n| 2 |\n| 3 |\n| 4 |\n| {last} |\n");
        let Comparison { passages, .. } = compare(&text(1, 5), &text(2, 6));
        assert_eq!((passages.len(), &*passages[0].pieces[0].text), (1, "| 区域 |\n|---|\n| 3 |\n| 4 |\n| "));
    }
}
