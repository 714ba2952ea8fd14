//! Checks the links that cite a project's files: that each leads somewhere, and that the words quoted beside it are there.

use std::{collections::HashMap, ops::RangeInclusive};

use chital_agent::{Result, Run, blocking, prompt};
use chital_projects::{citation::Citation, paths};
use chital_protocol::{Check, CheckKind};
use itertools::Itertools;

use crate::{
    CheckRunner, project,
    receipt::MAX_DOCUMENT_BYTES,
    sources::{letters_of, pieces_of, readings},
};

/// The most files whose text is read for one round of checks, since each may need a sandbox.
const MAX_FILES: usize = 100;
/// A quotation may begin or end this many lines outside the passage that is cited for it.
const SLACK_LINES: u32 = 3;

/// A quotation, and the citations that stand beside it. It must be in one of them.
pub type CitedQuotation = (String, Vec<Citation>);

enum Source {
    Missing,
    /// The file exists, but its text is not at hand.
    Unread,
    Text(SearchableText),
}

/// A text's letters and digits, in each of the ways to read it, with the place at which each line ends.
struct SearchableText(Vec<(String, Vec<usize>)>);

/// Also returns how many quotations could not be checked.
pub async fn check(
    run: &Run<'_>,
    check_runner: &dyn CheckRunner,
    links: Vec<Citation>,
    quotations: Vec<CitedQuotation>,
) -> Result<(Vec<Check>, usize)> {
    let mut sources = HashMap::new();
    // The files that are quoted from come first, in case there are too many to read.
    for citation in quotations.iter().flat_map(|(_, citations)| citations).chain(&links) {
        let key = (citation.path.clone(), citation.revision);
        if !sources.contains_key(&key) {
            let may_read = sources.len() < MAX_FILES;
            sources.insert(key, load(run, check_runner, citation, may_read).await?);
        }
    }
    Ok(blocking(move || {
        let source_of = |citation: &Citation| sources.get(&(citation.path.clone(), citation.revision));
        let mut checks: Vec<Check> = links.iter().filter_map(|link| check_link(link, source_of(link)?)).collect();
        let mut unchecked = 0;
        for (quotation, citations) in &quotations {
            let sources: Vec<_> = citations.iter().filter_map(|it| Some((it, source_of(it)?))).collect();
            match check_quotation(quotation, &sources) {
                Some(outcome) => checks.push(Check::new(CheckKind::Quotation, quotation, outcome)),
                None => unchecked += 1,
            }
        }
        (checks, unchecked)
    })
    .await)
}

async fn load(run: &Run<'_>, check_runner: &dyn CheckRunner, citation: &Citation, may_read: bool) -> Result<Source> {
    let Some(project) = check_runner.project().filter(|_| project::may_read(run, &citation.path)) else {
        return Ok(Source::Missing);
    };
    let version = match citation.revision {
        Some(revision) => project.version(revision).await?.filter(|version| version.path == citation.path),
        None => match check_runner.project_revision(&citation.path).await {
            Some(revision) if let Some(version) = project.version(revision).await? => Some(version),
            _ => project.file(&citation.path).await?,
        },
    };
    let Some((content, version)) = version.and_then(|version| Some((version.content?, version))) else {
        let is_folder = !project.files(citation.path.trim_end_matches('/'), "", 1).await?.is_empty();
        return Ok(if is_folder { Source::Unread } else { Source::Missing });
    };
    if !may_read || content.size > MAX_DOCUMENT_BYTES {
        return Ok(Source::Unread);
    }
    let Some(text) = check_runner.project_text(&version, run).await else { return Ok(Source::Unread) };
    Ok(Source::Text(blocking(move || SearchableText::new(&text)).await))
}

/// Returns a check only for a link that fails, since a report may have hundreds that hold.
fn check_link(link: &Citation, source: &Source) -> Option<Check> {
    let why = match (source, &link.lines) {
        (Source::Missing, _) => prompt!("citation_is_nowhere"),
        (Source::Text(text), Some(lines)) if *lines.start() as usize > text.line_count() => {
            prompt!("citation_is_beyond", lines = text.line_count())
        }
        _ => return None,
    };
    Some(Check::new(CheckKind::Source, &link.to_string(), Err(why)))
}

/// Returns None if that cannot be told.
fn check_quotation(quotation: &str, sources: &[(&Citation, &Source)]) -> Option<std::result::Result<String, String>> {
    let (pieces, mut elsewhere) = (pieces_of(quotation), None);
    for (citation, source) in sources {
        let Source::Text(text) = source else { continue };
        let widened = |lines: &RangeInclusive<u32>| {
            lines.start().saturating_sub(SLACK_LINES)..=lines.end().saturating_add(SLACK_LINES)
        };
        if text.find(&pieces, citation.lines.as_ref().map_or(0..=u32::MAX, widened)).is_some() {
            return Some(Ok(paths::mounted(&citation.path)));
        }
        let lines = text.find(&pieces, 0..=u32::MAX);
        elsewhere = elsewhere.or(lines.map(|lines| Citation { lines: Some(lines), ..(*citation).clone() }));
    }
    let files = sources.iter().map(|(citation, _)| &citation.path).unique().join(" or ");
    match elsewhere {
        Some(link) => Some(Err(prompt!("quotation_is_elsewhere", link = link))),
        None if sources.iter().any(|(_, source)| matches!(source, Source::Unread)) => None,
        None => Some(Err(prompt!("quotation_is_not_in_file", files = files))),
    }
}

impl SearchableText {
    fn new(text: &str) -> Self {
        let index = |reading: &str| {
            let (mut letters, mut ends) = (String::new(), Vec::new());
            for line in reading.lines() {
                // A sentence that goes on over the end of a page is still one quotation.
                letters.extend((!line.starts_with("[Page ")).then(|| letters_of(line)));
                ends.push(letters.len());
            }
            (letters, ends)
        };
        Self(readings(text).map(|reading| index(&reading)).collect())
    }

    fn line_count(&self) -> usize {
        self.0.first().map_or(0, |(_, ends)| ends.len())
    }

    /// The lines, among `within`, that have the pieces in their order.
    fn find(&self, pieces: &[String], within: RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        self.0.iter().find_map(|(letters, ends)| {
            let end_of =
                |line: u32| line.checked_sub(1).map_or(0, |at| *ends.get(at as usize).unwrap_or(&letters.len()));
            let (mut at, end, mut first) = (end_of(within.start().saturating_sub(1)), end_of(*within.end()), None);
            for piece in pieces {
                at += letters.get(at..end)?.find(piece)?;
                first.get_or_insert(at);
                at += piece.len();
            }
            let line_of = |place: usize| ends.partition_point(|end| *end <= place) as u32 + 1;
            Some(line_of(first?)..=line_of(at.saturating_sub(1)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotation_is_found_across_lines_and_pages_and_only_in_its_order() {
        let text = SearchableText::new("Terms\n\nPayment is due\n[Page 2]\nwithin thirty days, or interest accrues.\n");
        let find = |quotation, within| text.find(&pieces_of(quotation), within);
        assert_eq!(find("payment is due within thirty days", 1..=9), Some(3..=5));
        assert_eq!(find("Payment is due … interest accrues", 3..=5), Some(3..=5));
        assert_eq!(find("interest accrues … payment is due", 1..=9), None);
        assert_eq!(find("payment is due within thirty days", 5..=9), None);
    }
}
