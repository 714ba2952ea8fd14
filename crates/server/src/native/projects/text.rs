//! The numbered lines of a project's file, to which search hits and citations refer.

use chital_protocol::text;
use chital_service::{blocking, projects::files, search::page_begun_by};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::project;
use crate::http::{Api, Call, Error, Json, Query, Result};

const MAX_LINES: usize = 1000;
/// The lines before the wanted one, and those from it on, each take at most this much. A longer line is cut.
const MAX_BYTES: usize = 200_000;

pub fn routes(api: &mut Api) {
    api.member("GET /api/v1/projects/{project}/text/{*path}", "Lines of a file's text, as citations count them", read);
}

#[derive(Deserialize, JsonSchema)]
struct Window {
    /// This version, and not the current one.
    revision: Option<i64>,
    /// The line to start at, counted from 1.
    line: Option<usize>,
    /// In place of `line`, the page or slide to start at.
    page: Option<u32>,
    /// How many lines to give from there on: by default 200, and at most 1,000.
    limit: Option<usize>,
    /// How many earlier lines to give as well: by default none, and at most 1,000.
    before: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct TextExcerpt {
    revision: i64,
    /// The line that was asked for. None if the text has no such line or page, and is given from its start.
    line: Option<usize>,
    /// The page or slide which that line is on.
    page: Option<u32>,
    /// The number of the first of `lines`.
    first_line: usize,
    lines: Vec<String>,
    /// The numbers of those lines of which only the first 200 KB are given.
    cut_lines: Vec<usize>,
    /// How many lines the whole text has.
    line_count: usize,
}

async fn read(call: Call, Query(window): Query<Window>) -> Result<Json<TextExcerpt>> {
    if window.line == Some(0) || window.page == Some(0) {
        return Err(Error::invalid("lines and pages are counted from 1"));
    }
    let project = project(&call).await?;
    let version = files::version(&project, call.name("path"), window.revision).await?;
    let text = call.runner.project_text(&project, &version).await?;
    Ok(Json(blocking(move || excerpt(&text, version.revision, &window)).await))
}

fn excerpt(text: &str, revision: i64, window: &Window) -> TextExcerpt {
    let all: Vec<&str> = text.lines().collect();
    let found = match (window.line, window.page) {
        (None, Some(page)) => all.iter().position(|line| page_begun_by(line) == Some(page)),
        (line, _) => Some(line.unwrap_or(1) - 1).filter(|index| *index < all.len()),
    };
    let (earlier, later) = all.split_at(found.unwrap_or(0));
    let start = earlier.len() - fitting(earlier.iter().rev(), window.before.unwrap_or(0));
    let end = earlier.len() + fitting(later.iter(), window.limit.unwrap_or(200));
    let shown = &all[start..end];
    TextExcerpt {
        revision,
        line: found.map(|index| index + 1),
        page: found.and_then(|index| all[..=index].iter().rev().find_map(|line| page_begun_by(line))),
        first_line: start + 1,
        lines: shown.iter().map(|line| text::head(line, MAX_BYTES).into()).collect(),
        cut_lines: (start + 1..).zip(shown).filter(|(_, line)| line.len() > MAX_BYTES).map(|(at, _)| at).collect(),
        line_count: all.len(),
    }
}

/// How many of the first `wanted` lines fit. The first always does, so that a reader can page through any text.
fn fitting<'a>(lines: impl Iterator<Item = &'a &'a str>, wanted: usize) -> usize {
    let mut bytes = 0;
    let fits = |line: &&&str| {
        bytes += line.len().min(MAX_BYTES);
        bytes <= MAX_BYTES
    };
    lines.take(wanted.min(MAX_LINES)).take_while(fits).count()
}
