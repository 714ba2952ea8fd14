//! Cuts a document into passages: whole paragraphs or rows where possible, and never across a page or a heading.

use std::ops::Range;

use chital_protocol::text;
use chital_store::search::Passage;
use itertools::Itertools;

/// About as much as a small embedding model takes at once.
pub const MAX_PASSAGE_BYTES: usize = 1500;
/// Paragraphs and rows are joined up to this size. A vector of much more would blur what it is about.
const USUAL_BYTES: usize = 800;
/// A passage shorter than this says too little, and takes the next paragraph if that fits at all.
const LEAST_BYTES: usize = 300;
const MAX_HEADING_CHARS: usize = 100;
const MAX_COLUMNS_CHARS: usize = 400;
/// How many of a table's first rows may be a title or notes above its header.
const HEADER_ROWS: usize = 10;
const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

/// Which structure a text has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Paragraphs.
    #[default]
    Plain,
    /// Also headings and tables.
    Markdown,
    /// Markdown from the converter of documents, which also marks pages and slides.
    Converted,
    /// Rows under a header, as in CSV.
    Rows,
}

impl Layout {
    pub fn of_text_file(name: &str) -> Self {
        match name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("md" | "markdown" | "mdx" | "qmd" | "rmd") => Self::Markdown,
            Some("csv" | "tsv" | "tab" | "psv") => Self::Rows,
            _ => Self::Plain,
        }
    }
}

/// Each passage is a verbatim stretch of `text`.
pub fn cut(text: &str, layout: Layout) -> Vec<Passage> {
    let mut cutter = Cutter { text, line: 1, ..Cutter::default() };
    let is_markdown = matches!(layout, Layout::Markdown | Layout::Converted);
    let (mut start, mut is_code) = (0, false);
    let mut lines = text.split_inclusive('\n').peekable();
    if layout == Layout::Rows {
        cutter.begin_table(0);
    }
    while let Some(line) = lines.next() {
        let (range, trimmed) = (start..start + line.len(), line.trim());
        start = range.end;
        is_code ^= is_markdown && (trimmed.starts_with("```") || trimmed.starts_with("~~~"));
        let has_marks = is_markdown && !is_code;
        if trimmed.is_empty() {
            cutter.end_paragraph();
        } else if layout == Layout::Rows {
            cutter.add(range);
        } else if let Some(page) = page_number(trimmed).filter(|_| layout == Layout::Converted) {
            cutter.end_passage();
            (cutter.page, is_code) = (Some(page), false);
        } else if let Some((level, title)) = heading(line).filter(|_| has_marks) {
            cutter.begin_section(level, title, page_begun_by(line).filter(|_| layout == Layout::Converted), range);
        } else if has_marks && trimmed.starts_with('|') {
            cutter.end_paragraph();
            if lines.peek().is_some_and(|next| is_rule(next)) {
                cutter.begin_table(range.start);
            }
            cutter.add(range);
        } else {
            cutter.paragraph.get_or_insert(range.clone()).end = range.end;
        }
    }
    cutter.end_passage();
    cutter.passages
}

#[derive(Default)]
struct Cutter<'a> {
    text: &'a str,
    passages: Vec<Passage>,
    /// The lines since the last empty one, which are not in `open` yet.
    paragraph: Option<Range<usize>>,
    /// The passage that is being filled, and whether it has more than headings.
    open: Option<Range<usize>>,
    has_body: bool,
    page: Option<u32>,
    /// The headings that the text is under, with their levels.
    headings: Vec<(usize, String)>,
    /// The header of the table that the text is in.
    header: Option<Range<usize>>,
    /// The number of the line that the byte `counted` is on.
    line: u32,
    counted: usize,
}

impl<'a> Cutter<'a> {
    fn slice(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }

    fn begin_section(&mut self, level: usize, title: &str, slide: Option<u32>, line: Range<usize>) {
        self.end_paragraph();
        if self.has_body || slide.is_some() {
            self.end_passage();
        }
        self.headings.retain(|(other, _)| *other < level);
        self.headings.push((level, text::one_line(title, MAX_HEADING_CHARS)));
        (self.page, self.header) = (slide.or(self.page), None);
        self.add(line);
        self.has_body = false;
    }

    fn begin_table(&mut self, start: usize) {
        if self.header.is_some() {
            self.end_passage();
        }
        self.header = header(self.slice(start..self.text.len())).map(|row| start + row.start..start + row.end);
    }

    fn end_paragraph(&mut self) {
        let Some(paragraph) = self.paragraph.take() else { return };
        // The rows before it need their header, and it must not get that.
        if self.open.as_ref().zip(self.header.as_ref()).is_some_and(|(open, header)| open.start >= header.end) {
            self.end_passage();
        }
        self.header = None;
        self.add(paragraph);
    }

    /// Adds a paragraph or a row. One that is too long is cut into pieces of about equal size.
    fn add(&mut self, range: Range<usize>) {
        let size = match range.len() {
            ..=MAX_PASSAGE_BYTES => MAX_PASSAGE_BYTES,
            length => (length / length.div_ceil(MAX_PASSAGE_BYTES * 3 / 4) * 5 / 4).min(MAX_PASSAGE_BYTES),
        };
        let mut start = range.start;
        for piece in split(self.slice(range), size, &[".\n", ".\r\n", "。", ". ", "！", "？", "\n", "；", "，", " "])
        {
            let end = start + piece.len();
            let room = |open: &Range<usize>| if open.len() < LEAST_BYTES { MAX_PASSAGE_BYTES } else { USUAL_BYTES };
            if self.open.as_ref().is_some_and(|open| end - open.start > room(open)) {
                self.end_passage();
            }
            self.open.get_or_insert(start..end).end = end;
            (start, self.has_body) = (end, true);
        }
    }

    fn end_passage(&mut self) {
        self.end_paragraph();
        self.has_body = false;
        let Some(open) = self.open.take() else { return };
        let whole = self.slice(open.clone());
        let (start, text) = (open.end - whole.trim_start().len(), whole.trim());
        if !text.contains(char::is_alphanumeric) {
            return;
        }
        let breaks = |text: &str| text.bytes().filter(|byte| *byte == b'\n').count() as u32;
        (self.line, self.counted) = (self.line + breaks(self.slice(self.counted..start)), start);
        let header = self.header.clone().filter(|header| header.end <= open.start);
        self.passages.push(Passage {
            text: text.into(),
            lines: [self.line, self.line + breaks(text)],
            page: self.page,
            heading: Some(self.headings.iter().map(|(_, title)| title).join(" > ")).filter(|it| !it.is_empty()),
            columns: header
                .map(|header| text::one_line(text::head(self.slice(header), MAX_PASSAGE_BYTES), MAX_COLUMNS_CHARS)),
        });
    }
}

/// The number of the page or slide that this line of a converted document begins.
pub fn page_begun_by(line: &str) -> Option<u32> {
    page_number(line.trim()).or_else(|| slide_number(heading(line).filter(|(level, _)| *level == 2)?.1))
}

fn page_number(line: &str) -> Option<u32> {
    line.strip_prefix("[Page ")?.strip_suffix(']')?.parse().ok()
}

fn slide_number(title: &str) -> Option<u32> {
    title.strip_prefix("Slide ")?.split([':', ' ']).next()?.parse().ok()
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    ((1..=6).contains(&level) && rest.starts_with(' ') && !rest.trim().is_empty()).then(|| (level, rest.trim()))
}

fn is_rule(line: &str) -> bool {
    line.starts_with('|') && line.contains("--") && line.chars().all(|c| "|-: \r\n".contains(c))
}

/// Finds the header of the table at the start of `text`: its first row that is about as full as any that follows.
fn header(text: &str) -> Option<Range<usize>> {
    let is_markdown = text.trim_start().starts_with('|');
    let place = |end: &mut usize, row| Some((std::mem::replace(end, *end + str::len(row)), row));
    let rows = text.split_inclusive('\n').scan(0, place).take_while(|(_, row)| !is_markdown || row.contains('|'));
    // The converter puts a row of a sheet's column letters first.
    let is_letters =
        |row: &str| row.starts_with("| |") && row.chars().all(|c| c.is_ascii_uppercase() || "| \n".contains(c));
    let rows =
        rows.filter(|(_, row)| row.contains(char::is_alphanumeric) && !is_letters(row)).take(HEADER_ROWS).collect_vec();
    let cells = |row: &str, separator: char| row.split(separator).filter(|cell| !cell.trim().is_empty()).count();
    let rows_with = |separator: &char| rows.iter().filter(|(_, row)| row.contains(*separator)).count();
    let separator = if is_markdown { '|' } else { SEPARATORS.into_iter().max_by_key(rows_with)? };
    let usual = rows.iter().map(|(_, row)| cells(row, separator)).sorted().nth(rows.len() / 2)?;
    let (start, row) = rows.iter().find(|(_, row)| 4 * cells(row, separator) >= 3 * usual)?;
    Some(*start..start + row.len())
}

/// Splits after a line, or else a sentence, or else a word. Joining the pieces gives the text again.
pub fn pieces(text: &str, bytes: usize) -> impl Iterator<Item = &str> {
    split(text, bytes, &["\n", "。", ". ", "！", "？", "，", " "])
}

/// Splits after the first of `marks` that the second half of a piece has.
fn split<'a>(mut rest: &'a str, bytes: usize, marks: &'static [&str]) -> impl Iterator<Item = &'a str> {
    std::iter::from_fn(move || {
        let most = Some(text::head(rest, bytes)).filter(|most| !most.is_empty())?;
        let after = |mark: &&str| most.rfind(mark).map(|at| at + mark.len()).filter(|end| *end > bytes / 2);
        let end = if most.len() < rest.len() { marks.iter().find_map(after) } else { None };
        let piece;
        (piece, rest) = rest.split_at(end.unwrap_or(most.len()));
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Also checks what holds of all passages.
    fn checked(text: &str, layout: Layout) -> Vec<Passage> {
        let (passages, lines) = (cut(text, layout), text.split_inclusive('\n').collect_vec());
        for Passage { text, lines: [first, last], .. } in &passages {
            assert!(text.len() <= MAX_PASSAGE_BYTES);
            assert!(lines[*first as usize - 1..*last as usize].concat().contains(text), "{text}");
        }
        passages
    }

    #[test]
    fn nothing_is_lost_of_a_text_of_any_shape() {
        let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
        let shapes = [
            "一句话。",
            "word ",
            "x",
            "A line.\r\n",
            "\n\n# 标题\n\n正文",
            "| a | b |\n|---|---|\n| 1 | 2 |\nText\n",
            "```\n# c\n",
        ];
        for (shape, layout) in shapes.into_iter().cartesian_product([Layout::Plain, Layout::Markdown, Layout::Rows]) {
            let text = format!("Title\n\n{}", shape.repeat(1200));
            assert_eq!(letters(&checked(&text, layout).iter().map(|it| &it.text).join("")), letters(&text));
        }
        assert!(cut(" \n\n---\n", Layout::Markdown).is_empty());
    }

    #[test]
    fn a_passage_has_its_page_and_headings() {
        let text = "[Page 1]\n\n# Lease\n\n## Rent\n\nIt is due monthly.\n\n[Page 2]\n\nOr yearly.\n\n## Slide 7: End\n\nBye.\n";
        let place = |it: Passage| (it.page.unwrap(), it.heading.unwrap(), it.lines);
        let places = checked(text, Layout::Converted).into_iter().map(place).collect_vec();
        let rent = || "Lease > Rent".to_string();
        assert_eq!(places, [(1, rent(), [3, 7]), (2, rent(), [11, 11]), (7, "Lease > Slide 7: End".into(), [13, 15])]);
        assert!(checked(text, Layout::Plain).iter().all(|it| it.page.is_none() && it.heading.is_none()));
    }

    #[test]
    fn rows_stay_whole_and_know_their_header() {
        let csv = format!("Sales, 2026;;\r\n\r\nRegion;Item;Amount\r\n{}", "East;Tea;1,5\r\n".repeat(200));
        let sheet = format!(
            "## Sheet: S\n\n| | A | B | C |\n|---|---|---|---|\n| 1 | Sales | | |\n| 2 | Region | Item | Amount |\n{}\nA note.",
            "| 3 | East | Tea | 15 |\n".repeat(200)
        );
        for (text, layout, header, row_end) in [
            (csv, Layout::Rows, "Region;Item;Amount", "1,5"),
            (sheet, Layout::Converted, "| 2 | Region | Item | Amount |", "15 |"),
        ] {
            let mut passages = checked(&text, layout);
            assert_eq!(passages.pop_if(|it| it.text == "A note.").and_then(|it| it.columns), None);
            assert!(passages.len() > 2 && passages[0].columns.is_none());
            assert!(passages[1..].iter().all(|it| it.columns.as_deref() == Some(header) && it.text.ends_with(row_end)));
        }
    }
}
