//! Finds the columns of a page. Prose is read column by column, and a table row by row.

use itertools::Itertools;

use super::lines::Line;
use crate::geometry::Rect;

/// A line of prose is at least this long, in the columns of a terminal.
const PROSE_COLUMNS: usize = 24;
/// A column has at least this many lines of prose.
const MIN_LINES: usize = 3;
/// Lines that are further apart than this many times their height may be rows of a table.
const ROW_SPACING: f32 = 1.75;
/// Each level of splitting finds one gutter.
const MAX_DEPTH: usize = 4;

/// Splits a page into regions, in reading order. Each region is read row by row.
/// `rules` are the page's horizontal lines: one that crosses a gutter ends the columns above it.
pub fn regions(lines: Vec<Line>, rules: &[Rect], is_right_to_left: bool) -> Vec<Vec<Line>> {
    Page { rules, is_right_to_left }.split(lines, 0)
}

struct Page<'a> {
    rules: &'a [Rect],
    is_right_to_left: bool,
}

impl Page<'_> {
    fn split(&self, mut lines: Vec<Line>, depth: usize) -> Vec<Vec<Line>> {
        let Some(gutter) = gutter(&lines).filter(|_| depth < MAX_DEPTH) else { return vec![lines] };
        lines.sort_by(|a, b| a.rect.top.total_cmp(&b.rect.top));
        let (mut regions, mut rows) = (Vec::new(), Vec::new());
        for band in self.bands(lines, gutter) {
            let (left, right): (Vec<&Line>, Vec<&Line>) = band.iter().partition(|line| line.rect.left < gutter);
            if band.iter().any(|line| crosses(line.rect, gutter)) || !are_columns(&left, &right) {
                rows.extend(band);
                continue;
            }
            if !rows.is_empty() {
                regions.extend(self.split(std::mem::take(&mut rows), depth + 1));
            }
            let (first, second) = band.into_iter().partition(|line| (line.rect.left < gutter) != self.is_right_to_left);
            regions.extend(self.split(first, depth + 1).into_iter().chain(self.split(second, depth + 1)));
        }
        match regions.is_empty() {
            true => vec![rows],
            false => regions.into_iter().chain(self.split(rows, depth + 1)).filter(|it| !it.is_empty()).collect(),
        }
    }

    /// Cuts the page across, so that each band either may be two columns or is certainly not.
    fn bands(&self, lines: Vec<Line>, gutter: f32) -> Vec<Vec<Line>> {
        let rules =
            self.rules.iter().filter(|rule| crosses(rule.grown(-20.0, 0.0), gutter)).map(|rule| rule.top).collect_vec();
        // A strip ends at a crossing line, a rule, or blank space across both sides. It says whether a barrier began it.
        let (mut strips, mut bottom) = (Vec::<(bool, Vec<Line>)>::new(), f32::MIN);
        for line in lines {
            let previous = strips.last().and_then(|(_, strip)| strip.last()).map(|line| line.rect).unwrap_or_default();
            let is_ruled = rules.iter().any(|rule| (previous.centre().1..line.rect.centre().1).contains(rule));
            let is_barred = is_ruled || crosses(previous, gutter) != crosses(line.rect, gutter);
            let is_apart = line.rect.top - bottom > 0.8 * line.rect.height();
            bottom = bottom.max(line.rect.bottom);
            match strips.last_mut().filter(|_| !is_barred && !is_apart) {
                Some((_, strip)) => strip.push(line),
                None => strips.push((is_barred, vec![line])),
            }
        }
        // Strips of prose join up again, with the headings and figures between them. A table stays by itself.
        let (mut bands, mut between, mut is_open) = (Vec::<Vec<Line>>::new(), Vec::new(), false);
        for (is_barred, strip) in strips {
            let has_prose = strip.iter().any(is_prose);
            let is_table = !has_prose && is_on_both_sides(&strip, gutter);
            if is_barred || is_table {
                bands.push(std::mem::take(&mut between));
                is_open = false;
            }
            match bands.last_mut().filter(|_| is_open) {
                Some(band) if has_prose => band.extend(std::mem::take(&mut between).into_iter().chain(strip)),
                Some(_) => between.extend(strip),
                None => {
                    bands.push(strip);
                    is_open = has_prose;
                }
            }
        }
        bands.push(between);
        bands
    }
}

/// The position that has the most prose on both sides of it.
fn gutter(lines: &[Line]) -> Option<f32> {
    let prose = lines.iter().filter(|line| is_prose(line)).map(|line| line.rect).collect_vec();
    let edges =
        prose.iter().flat_map(|rect| [rect.left.floor() as i32 - 2, rect.right.ceil() as i32 + 2]).sorted().dedup();
    let score = |x: f32| {
        let (left, right) = (prose.iter().filter(|it| it.right <= x), prose.iter().filter(|it| it.left >= x));
        left.count().min(right.count())
    };
    // Of equally good positions, the one that the fewest other lines cross is in the true gutter.
    let scored = edges.map(|x| x as f32).map(|x| (score(x), x)).filter(|(score, _)| *score >= MIN_LINES);
    let best = scored.max_set_by_key(|(score, _)| *score).into_iter().map(|(_, x)| x);
    best.min_by_key(|x| lines.iter().filter(|line| crosses(line.rect, *x)).count())
}

fn crosses(rect: Rect, gutter: f32) -> bool {
    rect.left < gutter && rect.right > gutter
}

fn is_prose(line: &Line) -> bool {
    let characters = || line.words.iter().flat_map(|word| word.text.chars());
    line.columns() >= PROSE_COLUMNS && characters().filter(char::is_ascii_digit).count() * 2 < characters().count()
}

/// Whether most of its lines have another beside them, across the gutter.
fn is_on_both_sides(strip: &[Line], gutter: f32) -> bool {
    let left = strip.iter().filter(|line| line.rect.left < gutter).count();
    left.min(strip.len() - left) >= MIN_LINES
}

fn are_columns(left: &[&Line], right: &[&Line]) -> bool {
    // In a table with two columns of long text, most rows also have a short cell, such as an amount.
    let has_short_neighbour = |prose: &&&Line| {
        let is_beside = |other: &&&Line| other.rect.intersection(prose.rect).height() > prose.rect.height() / 2.0;
        let neighbours = left.iter().chain(right).filter(is_beside);
        neighbours
            .filter(|other| other.rect.intersection(prose.rect).width() < -prose.rect.height())
            .any(|it| !is_prose(it))
    };
    let prose = left.iter().chain(right).filter(|line| is_prose(line)).collect_vec();
    is_column(left)
        && is_column(right)
        && !(is_spaced_like_rows(left) && is_spaced_like_rows(right))
        && prose.iter().copied().filter(has_short_neighbour).count() * 10 < prose.len() * 7
}

/// The rows of a table are padded, and each begins anew. The lines of prose are set close, or go on in lower case.
fn is_spaced_like_rows(lines: &[&Line]) -> bool {
    let is_padded =
        |(above, below): (&&Line, &&Line)| below.rect.top - above.rect.top > ROW_SPACING * above.rect.height();
    let goes_on = |line: &&Line| line.words.first().is_some_and(|word| word.text.starts_with(char::is_lowercase));
    lines.iter().tuple_windows().all(is_padded) && !lines.iter().any(goes_on)
}

/// Prose fills its column to the edge, while the cells of a table end anywhere.
fn is_column(lines: &[&Line]) -> bool {
    let widths = lines
        .iter()
        .filter(|line| is_prose(line))
        .map(|line| line.rect.width())
        .sorted_by(f32::total_cmp)
        .collect_vec();
    let Some(full) = widths.get(widths.len() * 8 / 10).filter(|_| widths.len() >= MIN_LINES) else { return false };
    widths.iter().filter(|width| **width >= 0.85 * full).count() * 2 >= widths.len()
}
