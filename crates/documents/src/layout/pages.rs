//! The faults that show on any rendered page, whatever it was made from.

use super::Findings;
use crate::{
    FindingKind,
    geometry::Rect,
    pdf::{lines::Line, page::Page, rows::line_text},
};

/// Overlaps are not sought among more lines than these, as on a map.
const MAX_COMPARED: usize = 1500;

/// Gathers the words, which are in the order of drawing, into lines.
pub fn lines(page: &Page) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for word in page.words() {
        let continues = |line: &&mut Line| {
            let (shared, height) = (line.rect.intersection(word.rect), line.rect.height().min(word.rect.height()));
            shared.height() > 0.5 * height && (-0.3 * height..height).contains(&(word.rect.left - line.rect.right))
        };
        match lines.last_mut().filter(continues) {
            Some(line) => line.push(word.clone()),
            None => lines.push(Line { words: vec![word.clone()], rect: word.rect }),
        }
    }
    lines
}

/// A word's box has room for accents and for the space between lines. This is the part that its letters fill.
pub fn ink(rect: Rect) -> Rect {
    rect.grown(0.0, -0.25 * rect.height())
}

/// Whether the two hide a good part of each other.
pub fn collide(one: Rect, other: Rect) -> bool {
    let (shared, height) = (ink(one).intersection(ink(other)), ink(one).height().min(ink(other).height()));
    shared.width() > 2.0 * height && shared.height() > 0.35 * height
}

/// Poppler drops what lies beyond the page, so text that is cut off ends right at the edge.
pub fn find_text_at_edges(pages: &[Page], findings: &mut Findings) {
    for (index, page) in pages.iter().enumerate().filter(|(_, page)| !page.has_earlier_ocr()) {
        let goes_on_below = page.graphics.runs.iter().any(|run| run.start.1 > page.bounds.bottom);
        let is_cut = |line: &&Line| {
            let (ink, edge) = (ink(line.rect), page.bounds);
            let is_last_before_edge = goes_on_below && edge.bottom - ink.bottom < 2.0 * line.rect.height();
            is_last_before_edge
                || ink.right > edge.right - 1.0
                || ink.bottom > edge.bottom
                || ink.left < -1.0
                || ink.top < 0.0
        };
        // A watermark is large and slanted, and may run off the page on purpose.
        if let Some(line) = lines(page).iter().filter(|line| line.rect.height() < 50.0).find(is_cut) {
            findings.add(FindingKind::Clipped, Some(index), &line_text(line), "runs off the edge of the page");
        }
    }
}

pub fn find_overlaps(pages: &[Page], findings: &mut Findings) {
    for (index, page) in pages.iter().enumerate() {
        let mut lines = lines(page);
        lines.retain(|line| line.columns() > 3 && line.rect.height() < 50.0 && !line.is_vertical());
        lines.truncate(MAX_COMPARED);
        let mut pairs =
            lines.iter().enumerate().flat_map(|(at, one)| lines[..at].iter().map(move |other| (one, other)));
        // The same words drawn twice are a shadow, or imitate bold type.
        if let Some((one, other)) =
            pairs.find(|(one, other)| collide(one.rect, other.rect) && line_text(one) != line_text(other))
        {
            let fault = format!("overlaps “{}”", chital_protocol::text::one_line(&line_text(other), 60));
            findings.add(FindingKind::Overlap, Some(index), &line_text(one), &fault);
        }
    }
}

pub fn find_missing_glyphs(pages: &[Page], findings: &mut Findings) {
    for (index, page) in pages.iter().enumerate() {
        let lines = lines(page);
        let near = |start| lines.iter().find(|line| line.rect.grown(line.rect.height(), 0.0).contains(start));
        let boxed = page.graphics.missing_glyphs.first().map(|start| near(*start).map(line_text).unwrap_or_default());
        // Some libraries draw a black square for each character that their font lacks.
        let squares = || lines.iter().map(line_text).find(|text| has_squares_for_letters(text));
        if let Some(text) = boxed.or_else(squares) {
            findings.add(
                FindingKind::MissingGlyphs,
                Some(index),
                &text,
                "has characters that its font lacks, which show as boxes",
            );
        }
    }
}

/// A rating such as `■■■ 3 of 5` is short, and stands by itself.
fn has_squares_for_letters(text: &str) -> bool {
    let is_mixed = |word: &str| word.contains("■■") && word.contains(char::is_alphanumeric);
    text.contains("■■■■■■") && !text.contains('□') || text.split_whitespace().any(is_mixed)
}

pub fn find_narrow_columns(pages: &[Page], findings: &mut Findings) {
    for (index, page) in pages.iter().enumerate() {
        // The column's heading is the topmost word above the cell.
        let heading = |cell: Rect| {
            let distance = |it: Rect| (it.top.round(), (it.centre().0 - cell.centre().0).abs());
            let nearest = page
                .words()
                .min_by(|a, b| distance(a.rect).partial_cmp(&distance(b.rect)).unwrap_or(std::cmp::Ordering::Equal));
            nearest.map(|word| word.text.clone()).unwrap_or_default()
        };
        for cell in page.words().filter(|word| word.text.starts_with("###")).take(200) {
            findings.add(
                FindingKind::NarrowColumn,
                Some(index),
                &heading(cell.rect),
                "is a column too narrow for its numbers, which show as ###",
            );
        }
    }
}
