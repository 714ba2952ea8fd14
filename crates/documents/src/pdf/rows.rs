//! Writes a page's lines as text, with spaces that keep the columns of its tables in line.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{
    columns,
    lines::{Line, Word, is_wide},
    right_to_left,
};
use crate::{
    geometry::Rect,
    marks::{Mark, MarkedText},
};

/// No row is padded beyond this many columns, however small its letters are.
const MAX_COLUMNS: f32 = 400.0;
/// The height of an exponent or an index, and how far it is above the baseline, as shares of the height of its base.
const SCRIPT_SIZES: std::ops::Range<f32> = 0.4..0.92;
const RAISED: f32 = 0.17;
const LOWERED: f32 = -0.06;

/// Returns the text of an upright page. Lines that run another way, as in a margin, come last.
pub fn page_text(lines: Vec<Line>, rules: &[Rect]) -> String {
    let (sideways, lines): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.turns() > 0);
    let is_right_to_left = right_to_left::prevails(lines.iter().flat_map(|line| &line.words));
    let regions = columns::regions(lines, rules, is_right_to_left).into_iter().map(region_text);
    let sideways = sideways.iter().map(|line| line.words.iter().map(|word| &word.text).join(" ")).join("\n");
    regions.chain([sideways]).filter(|text| !text.is_empty()).join("\n\n")
}

/// A line's words with the spaces between them, and no marks.
pub fn line_text(line: &Line) -> String {
    let spaces =
        line.words.iter().tuple_windows().map(|(before, after)| " ".repeat(spaces_between(before, after, false)));
    line.words.iter().map(|word| word.text.clone()).interleave(spaces).collect()
}

/// The lines that stand side by side.
struct Row {
    lines: Vec<Line>,
    /// The place of its widest line.
    main: Rect,
}

fn region_text(mut lines: Vec<Line>) -> String {
    let Some(bounds) = Rect::around(lines.iter().map(|line| line.rect)) else { return String::new() };
    let letter_width = lines.iter().map(|it| it.rect.width()).sum::<f32>()
        / lines.iter().map(Line::columns).sum::<usize>().max(1) as f32;
    let letter_width = letter_width.max(bounds.width() / MAX_COLUMNS).max(0.1);
    lines.sort_by(|a, b| a.rect.centre().1.total_cmp(&b.rect.centre().1));
    let mut rows = Vec::<Row>::new();
    for line in lines {
        match rows.last_mut().filter(|row| row.takes(&line)) {
            Some(row) => {
                row.main = if line.rect.width() > row.main.width() { line.rect } else { row.main };
                row.lines.push(line);
            }
            None => rows.push(Row { main: line.rect, lines: vec![line] }),
        }
    }
    // Lines may be set far apart throughout, so a paragraph's end is told by the usual distance.
    let distances =
        rows.iter().tuple_windows().map(|(above, below)| below.main.bottom - above.main.bottom).collect_vec();
    let usual = distances.iter().copied().sorted_by(f32::total_cmp).nth(distances.len() / 3).unwrap_or(0.0);
    let mut text = String::new();
    for (row, distance) in rows.into_iter().zip([0.0].into_iter().chain(distances)) {
        let is_apart = distance > 1.3 * usual.min(2.0 * row.main.height()) && distance > 1.2 * row.main.height();
        text.extend([if is_apart { "\n" } else { "" }, &row.text(bounds.left, letter_width), "\n"]);
    }
    text.trim_end().into()
}

impl Row {
    fn takes(&self, line: &Line) -> bool {
        let height = line.rect.height().min(self.main.height());
        let collides = |other: &Line| other.rect.intersection(line.rect).width() > 3.0 * height;
        self.main.intersection(line.rect).height() >= 0.4 * height && !self.lines.iter().any(collides)
    }

    fn text(self, left: f32, letter_width: f32) -> String {
        // Each word comes with whether it begins a line.
        let words =
            self.lines.into_iter().flat_map(|line| line.words.into_iter().enumerate().map(|(at, it)| (it, at == 0)));
        let mut words = words.sorted_by(|(a, _), (b, _)| a.rect.left.total_cmp(&b.rect.left)).collect_vec();
        mark_scripts(&mut words);
        let is_reordered = right_to_left::reorder(&mut words);

        let (mut text, mut column, mut previous) = (MarkedText::default(), 0, None::<&Word>);
        for (word, begins_line) in &words {
            let wanted = if is_reordered { 0 } else { ((word.rect.left - left) / letter_width).round() as usize };
            let spaces = match previous.map(|previous| spaces_between(previous, word, *begins_line || is_reordered)) {
                Some(spaces @ 0..2) => spaces,
                Some(spaces) => wanted.saturating_sub(column).max(spaces),
                None => wanted,
            };
            // A mark runs on over a space between two words, but not over the gap between two cells.
            let shared = previous.filter(|it| spaces == 1 && it.marks == word.marks).map_or(&[][..], |it| &it.marks);
            text.push(&" ".repeat(spaces), shared);
            text.push(&word.text, &word.marks);
            text.push(&word.suffix, &[]);
            column += spaces + word.text.width() + word.suffix.width();
            previous = Some(word);
        }
        text.finish()
    }
}

/// Returns 2 for a gap that parts two cells.
fn spaces_between(before: &Word, after: &Word, begins_line: bool) -> usize {
    let gap = -before.rect.intersection(after.rect).width() / before.rect.height().max(after.rect.height()).max(0.1);
    let (last, first) = (before.text.chars().next_back().unwrap_or(' '), after.text.chars().next().unwrap_or(' '));
    let is_between_numbers = last.is_ascii_digit() && (first.is_ascii_digit() || first == '-');
    // Word processors leave a thin space between Chinese and Latin letters, and stretch the gaps between characters.
    let narrowest_space = match (is_wide(last), is_wide(first)) {
        (false, false) => 0.08,
        (true, true) => 0.15,
        _ => 0.3,
    };
    match gap {
        0.7.. if begins_line || is_between_numbers => 2,
        // Text that is drawn over other text is a word of its own.
        ..-0.5 => 1,
        gap => usize::from(gap >= narrowest_space),
    }
}

/// Marks each word that is smaller than the word that it touches, and stands above or below that word's baseline.
fn mark_scripts(words: &mut [(Word, bool)]) {
    let baseline = |rect: Rect| rect.bottom - 0.2 * rect.height();
    let script = |own: Rect, base: Rect, neighbour: Rect| {
        let is_smaller = SCRIPT_SIZES.contains(&(own.height() / base.height()));
        let is_near = own.intersection(neighbour).width() > -0.3 * base.height();
        match (baseline(base) - baseline(own)) / base.height() {
            _ if !is_smaller || !is_near => None,
            RAISED.. => Some(Mark::Raised),
            ..LOWERED => Some(Mark::Lowered),
            _ => None,
        }
    };
    // The box of a mathematical sign says little about its baseline.
    let is_text = |word: &Word| word.text.contains(char::is_alphanumeric);
    let mut base = None;
    for index in 0..words.len() {
        let (own, next) =
            (words[index].0.rect, words.get(index + 1).map(|(word, _)| word).filter(|word| is_text(word)));
        let after_base =
            index.checked_sub(1).zip(base).and_then(|(before, base)| script(own, base, words[before].0.rect));
        let mark = after_base.or_else(|| next.and_then(|next| script(own, next.rect, next.rect)));
        let word = &mut words[index].0;
        match mark {
            Some(mark) => word.marks.push(mark),
            None if is_text(word) => base = Some(own),
            None => {}
        }
    }
}
