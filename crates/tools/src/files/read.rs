//! `read_file`.

use std::{
    io::{self, BufRead, Read},
    ops::ControlFlow,
};

use chital_agent::{ToolContext, ToolError, ToolOutput, blocking, prompt};
use chital_protocol::text;
use chital_workspace::Opened;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Text, document, named_charset};
use crate::{documents::Converter, unless_stopped};

/// Reserved for the note at the end of a page.
const NOTE_BYTES: usize = 400;
/// The lines of a larger file are not counted.
const COUNTED_BYTES: u64 = 50_000_000;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    path: String,
    start_line: Option<u64>,
    end_line: Option<i64>,
    #[serde(default)]
    skip_bytes: u64,
    encoding: Option<String>,
}

pub async fn read(input: Input, context: ToolContext, converter: &Converter) -> Result<ToolOutput, ToolError> {
    let (named, max_bytes) = (named_charset(input.encoding.clone())?, context.max_bytes);
    let (wanted, own) = (input.clone(), context.clone());
    // Most files are not documents, and are read without a second hop to a blocking thread.
    let first = blocking(move || -> Result<_, ToolError> {
        let found = document(&own.files(), &wanted.path)?;
        if let Some(found) = found.filter(|(_, it)| named.is_none() || !it.format().is_stored_as_text()) {
            return Ok(ControlFlow::Continue(found));
        }
        let Opened { file, size, path, .. } = own.files().open_file(&wanted.path)?;
        let text = Text::of_file(file, named)?;
        if text.is_binary && named.is_none() {
            return Err(prompt!("binary_file", path = path, size = text::size(size)).into());
        }
        read_lines(text, &Input { path, ..wanted }, max_bytes, None).map(ControlFlow::Break)
    });
    let (path, document) = match first.await? {
        ControlFlow::Break(output) => return Ok(output),
        ControlFlow::Continue(found) => found,
    };
    let note = document.format().is_stored_as_text().then(|| prompt!("converted_view"));
    let text = unless_stopped(&context.stop, converter.text(&document)).await?;
    let text = text.map_err(|why| {
        format!("{path} cannot be read: {why} {}", note.as_deref().unwrap_or("")).trim_end().to_owned()
    })?;
    blocking(move || read_lines(Text::of_document(text), &Input { path, ..input }, max_bytes, note)).await
}

fn read_lines(text: Text, input: &Input, max_bytes: usize, note: Option<String>) -> Result<ToolOutput, ToolError> {
    let (Text { mut reader, size, charset, .. }, &Input { ref path, start_line, end_line, skip_bytes, .. }) =
        (text, input);
    // Models send -1 for the last line, as other agents' tools accept it.
    let last = end_line.and_then(|line| u64::try_from(line).ok()).unwrap_or(u64::MAX);
    let first = start_line.unwrap_or(1).max(1);
    if last < first {
        return Err(format!("end_line {last} is before start_line {first}").into());
    }
    if reader.fill_buf()?.is_empty() {
        return Ok("(empty file)".to_owned().into());
    }
    for passed in 1..first {
        reader.skip_until(b'\n')?;
        if reader.fill_buf()?.is_empty() {
            let lines = text::count(passed, "line");
            return Err(format!("start_line {first} is past the end: {path} has {lines}").into());
        }
    }
    let skipped = (&mut reader).take(skip_bytes).skip_until(b'\n')? as u64;
    if skipped < skip_bytes {
        return Err(format!("skip_bytes is past the end of line {first}, which has {skipped} bytes").into());
    }

    let Page { mut text, lines, rest_of_line, held_back } =
        page(&mut reader, (last - first).saturating_add(1), max_bytes - NOTE_BYTES)?;
    let next = first + lines;
    let has_more = held_back.is_some() || !reader.fill_buf()?.is_empty();
    let mut notes = Vec::new();
    if let Some(shown) = rest_of_line {
        let skip = skip_bytes + shown;
        notes.push(format!("Line {first} goes on: continue with start_line={first}, skip_bytes={skip}."));
    } else if has_more {
        let rest = io::Cursor::new(held_back.unwrap_or_default()).chain(reader);
        let total = (size <= COUNTED_BYTES)
            .then(|| format!(" of {}", next - 1 + rest.split(b'\n').map_while(Result::ok).count() as u64));
        let onward = if next <= last { format!(" Continue with start_line={next}.") } else { String::new() };
        notes.push(format!("Lines {first} to {}{}.{onward}", next - 1, total.unwrap_or_default()));
    }
    if charset.is_guess() {
        notes.push(prompt!("encoding_is_guess", charset = charset));
    } else if !charset.is_plain_utf8() {
        notes.push(format!("The file's encoding is {charset}."));
    }
    notes.extend(note);
    if !notes.is_empty() {
        text += &format!("\n[{}]", notes.join(" "));
    }
    Ok(text.into())
}

struct Page {
    text: String,
    /// The number of complete lines in `text`.
    lines: u64,
    /// How many bytes were shown of a first line that did not fit.
    rest_of_line: Option<u64>,
    /// A line that was read but did not fit.
    held_back: Option<Vec<u8>>,
}

/// Reads as many whole lines as fit. If the first line does not fit, reads as much of it as does.
fn page(reader: &mut impl BufRead, max_lines: u64, max_bytes: usize) -> io::Result<Page> {
    let mut page = Page { text: String::new(), lines: 0, rest_of_line: None, held_back: None };
    while page.lines < max_lines {
        let (mut line, room) = (Vec::new(), max_bytes.saturating_sub(page.text.len()));
        if reader.take(room as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.len() > room {
            if page.lines == 0 {
                // A UTF-8 character does not begin with the bits 10.
                let cut = line.iter().rposition(|byte| byte >> 6 != 0b10).unwrap_or(room);
                (page.text, page.rest_of_line) = (String::from_utf8_lossy(&line[..cut]).into(), Some(cut as u64));
            }
            page.held_back = Some(line);
            break;
        }
        page.text += &String::from_utf8_lossy(&line);
        page.lines += 1;
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_ends_between_lines_or_else_between_characters() {
        let whole = page(&mut "one\ntwo\nthree\n".as_bytes(), u64::MAX, 10).unwrap();
        assert_eq!((&*whole.text, whole.lines, whole.rest_of_line), ("one\ntwo\n", 2, None));
        let partial = page(&mut "北京大学\n".as_bytes(), u64::MAX, 7).unwrap();
        assert_eq!((&*partial.text, partial.lines, partial.rest_of_line), ("北京", 0, Some(6)));
    }
}
