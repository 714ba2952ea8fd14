//! Links that cite a passage of a project's file, such as `/mnt/user-data/project/a.pdf#r12-L10-14`.

use std::{fmt, ops::RangeInclusive};

use chital_protocol::PROJECT_MOUNT;
use percent_encoding::percent_decode_str;

use crate::paths;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Citation {
    pub path: String,
    /// Without one, the file's current version is meant.
    pub revision: Option<i64>,
    /// Lines of the file's text, counted from 1.
    pub lines: Option<RangeInclusive<u32>>,
}

impl Citation {
    /// Reads the target of a link. Returns None if it does not lead into the project.
    pub fn parse(target: &str) -> Option<Self> {
        let (path, fragment) = target.split_once('#').unwrap_or((target, ""));
        let path = percent_decode_str(paths::below_mount(path)?).decode_utf8_lossy().into_owned();
        let (revision, lines) = fragment.split_once('L').unwrap_or((fragment, ""));
        let revision = revision.strip_prefix('r').and_then(|number| number.trim_end_matches('-').parse().ok());
        let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
        let lines = first.parse().ok().zip(last.trim_start_matches('L').parse().ok());
        Some(Self { path, revision, lines: lines.map(|(first, last)| first..=last) })
    }

    /// The citations among the Markdown links in `text`.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split("](").skip(1).filter_map(|rest| Self::parse(link_target(rest)?))
    }
}

/// The target at the start of `rest`. Models also write paths with spaces, and with parentheses that are balanced.
fn link_target(rest: &str) -> Option<&str> {
    if let Some(bracketed) = rest.strip_prefix('<') {
        return Some(bracketed.split_once('>')?.0);
    }
    let mut depth = 1;
    let closes = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    let target = rest.lines().next()?.split_once(closes)?.0;
    Some(target.split_once(" \"").map_or(target, |(target, _title)| target).trim())
}

impl fmt::Display for Citation {
    /// Only what would end a link is escaped, so that a Chinese name stays readable and short.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PROJECT_MOUNT}/")?;
        for c in self.path.chars() {
            if " \"#%()<>?[\\]".contains(c) { write!(f, "%{:02X}", c as u32)? } else { write!(f, "{c}")? }
        }
        let revision = self.revision.map(|revision| format!("r{revision}"));
        let lines = self.lines.as_ref().map(|lines| format!("L{}-{}", lines.start(), lines.end()));
        let parts: Vec<String> = revision.into_iter().chain(lines).collect();
        if parts.is_empty() { Ok(()) } else { write!(f, "#{}", parts.join("-")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_read_as_it_was_written() {
        let citation = Citation { path: "合同/a (1) #2 5%.pdf".into(), revision: Some(12), lines: Some(10..=14) };
        assert_eq!(citation.to_string(), "/mnt/user-data/project/合同/a%20%281%29%20%232%205%25.pdf#r12-L10-14");
        assert_eq!(Citation::all_in(&format!("So ([a]({citation})).")).collect::<Vec<_>>(), [citation]);
    }

    #[test]
    fn links_are_read_as_models_write_them() {
        let text = format!(
            "[a]({0}/a (1).md#L3) [b](<{0}/b c.md#L3-L5>) [c]({0}/c.pdf#page=2 \"C\") [d](https://example.com/d)",
            PROJECT_MOUNT
        );
        let found: Vec<_> = Citation::all_in(&text).map(|it| (it.path, it.revision, it.lines)).collect();
        let expected = [("a (1).md", Some(3..=3)), ("b c.md", Some(3..=5)), ("c.pdf", None)];
        assert_eq!(found, expected.map(|(path, lines)| (path.to_owned(), None, lines)));
    }
}
