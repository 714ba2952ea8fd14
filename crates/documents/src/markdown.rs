//! The Markdown output with its size limit, and the helpers that all formats share.

use chital_protocol::text::{head, one_line, size};

use crate::MAX_TEXT_BYTES;

pub const MERGED_LEFT: &str = "[merged ←]";
pub const MERGED_UP: &str = "[merged ↑]";
/// The content stops short of the limit, to leave room for the notes that are added last.
const MAX_CONTENT_BYTES: usize = MAX_TEXT_BYTES - 1_000;
/// The start of the note that says that the text was cut.
const CUT_NOTE_START: &str = "[The text is cut at the limit of";

const NOT_READ: &str = "Not read";

/// Whether a line of a document's text is a note that says what the text lacks.
pub fn is_missing_text_note(line: &str) -> bool {
    line.starts_with(CUT_NOTE_START) || line.strip_prefix('[').is_some_and(|note| note.starts_with(NOT_READ))
}

#[derive(Default)]
pub struct Markdown {
    text: String,
    is_cut: bool,
    comments: usize,
}

impl Markdown {
    pub fn has_room(&self) -> bool {
        !self.is_cut
    }

    /// Adds a block after an empty line.
    pub fn block(&mut self, block: &str) {
        if !block.trim().is_empty() {
            if !self.text.is_empty() {
                self.line("");
            }
            self.line(block);
        }
    }

    pub fn line(&mut self, line: &str) {
        if self.has_room() {
            let fits = head(line, MAX_CONTENT_BYTES.saturating_sub(self.text.len()));
            self.is_cut = fits.len() < line.len();
            self.text.extend([fits, "\n"]);
        }
    }

    /// The place at which the next block will begin, for [`Self::insert`].
    pub fn position(&self) -> usize {
        self.text.len()
    }

    /// Puts a short note before text that is already written, so that a reader of its first page sees it.
    pub fn insert(&mut self, position: usize, note: &str) {
        self.text.insert_str(position, &if position == 0 { format!("{note}\n\n") } else { format!("\n{note}\n") });
    }

    /// Returns the mark for the next comment, such as `[^comment3]`.
    pub fn next_comment(&mut self) -> String {
        self.comments += 1;
        format!("[^comment{}]", self.comments)
    }

    /// Records that content was left out for lack of room.
    pub fn cut(&mut self) {
        self.is_cut = true;
    }

    pub fn finish(mut self) -> String {
        if self.is_cut {
            let limit = size(MAX_TEXT_BYTES as u64);
            let note = format!("{CUT_NOTE_START} {limit}. Read the rest of the file with a script.]");
            self.insert(0, &note);
            self.text.extend(["\n", &note, "\n"]);
        }
        if self.text.is_empty() { "[The document has no text.]\n".into() } else { self.text }
    }
}

/// The first row is the header. Other rows are not padded, so that one wide row does not make them all wide.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let Some((header, body)) = rows.split_first().filter(|_| width > 0) else { return String::new() };
    let mut text = row(header) + &" |".repeat(width - header.len()) + "\n" + &rule(width);
    text.extend(body.iter().map(|cells| format!("\n{}", row(cells))));
    text
}

pub fn row(cells: &[impl AsRef<str>]) -> String {
    let mut line = String::from("|");
    for text in cells {
        match cell(text.as_ref()).as_str() {
            "" => line += " |",
            text => line.extend([" ", text, " |"]),
        }
    }
    line
}

pub fn rule(width: usize) -> String {
    "|---".repeat(width) + "|"
}

pub fn cell(text: &str) -> String {
    text.trim().replace('|', "\\|").replace("\r\n", "<br>").replace(['\n', '\r'], "<br>")
}

/// Formats a placeholder such as `[Image: a map]`.
pub fn annotation(kind: &str, about: &str) -> String {
    match one_line(about, usize::MAX).as_str() {
        "" => format!("[{kind}]"),
        about => format!("[{kind}: {about}]"),
    }
}

/// The note for a part of a document whose text is missing. `why` names the part and the cause.
pub fn not_read(why: &str) -> String {
    annotation(NOT_READ, why)
}

/// A comment, or a reply to one.
#[derive(Default)]
pub struct Comment {
    pub author: String,
    /// What else is known of it, such as `resolved` or the passage that it is on.
    pub details: Vec<String>,
    pub text: String,
}

impl Comment {
    pub fn on(passage: &str) -> Option<String> {
        Some(one_line(passage, 200)).filter(|it| !it.is_empty()).map(|passage| format!("on “{passage}”"))
    }

    /// Formats it as the footnote that `mark` refers to.
    pub fn footnote(&self, mark: &str) -> String {
        let about: Vec<&str> = [&self.author].into_iter().chain(&self.details).map(|it| it.trim()).collect();
        let about = about.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(", ");
        let about = if about.is_empty() { about } else { format!("({about}) ") };
        format!("{mark}: {about}{}", self.text.trim().lines().collect::<Vec<_>>().join("\n    ")).trim_end().into()
    }
}

pub fn link(text: &str, url: &str) -> String {
    if text.trim().is_empty() || text.trim() == url {
        return text.into();
    }
    format!("[{text}]({})", one_line(url, 2_000).replace(' ', "%20"))
}

/// Formats a number to the 15 digits that a spreadsheet keeps.
pub fn number(value: f64) -> String {
    let is_whole = value.fract() == 0.0 && value.abs() < 1e16;
    let value = if is_whole { value + 0.0 } else { format!("{value:.14e}").parse().unwrap_or(value) };
    if is_whole || (1e-9..1e21).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}
