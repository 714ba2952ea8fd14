//! Finds the characters that no installed font has. LibreOffice draws them as boxes, and its PDF does not say so.

use std::{collections::BTreeSet, ops::RangeInclusive};

use unicode_width::UnicodeWidthChar;

use super::Findings;
use crate::{FindingKind, pdf::page::Page, programs::FC_LIST};

pub fn find_undrawable(pages: &[Page], findings: &mut Findings) {
    let is_drawn =
        |it: &char| !it.is_ascii() && !it.is_whitespace() && it.width() > Some(0) && *it != char::REPLACEMENT_CHARACTER;
    let characters =
        |page: &Page| page.words().flat_map(|word| word.text.chars()).filter(is_drawn).collect::<BTreeSet<_>>();
    let mut missing: BTreeSet<char> = pages.iter().flat_map(characters).collect();
    let Some(covered) = (!missing.is_empty()).then(covered).flatten() else { return };
    for range in covered {
        let found: Vec<char> = missing.range(range).copied().collect();
        found.iter().for_each(|character| _ = missing.remove(character));
    }
    for (index, page) in pages.iter().enumerate().filter(|_| !missing.is_empty()) {
        let own: String = characters(page).intersection(&missing).collect();
        if !own.is_empty() {
            findings.add(
                FindingKind::MissingGlyphs,
                Some(index),
                &own,
                "shows as boxes, since no font here has these characters",
            );
        }
    }
}

/// Fontconfig lists each font's characters as hexadecimal ranges, such as `20-7e a0`.
fn covered() -> Option<Vec<RangeInclusive<char>>> {
    let output =
        FC_LIST.run(|command| command.args(["--format", "%{charset}\n"])).ok().filter(|it| it.status.success())?;
    let character = |code| char::from_u32(u32::from_str_radix(code, 16).ok()?);
    let listed = String::from_utf8_lossy(&output.stdout);
    let ranges = listed.split_whitespace().map(|range| range.split_once('-').unwrap_or((range, range)));
    Some(
        ranges
            .filter_map(|(first, last)| Some(character(first)?..=character(last)?))
            .filter(|it| !it.is_empty())
            .collect(),
    )
}
