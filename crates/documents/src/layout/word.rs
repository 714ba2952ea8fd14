//! Finds the text and the pictures of a Word document that its pages do not show whole.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Findings, shown_text::letters};
use crate::{
    Error, FindingKind,
    ooxml::{drawing::description, package::Package, xml::Node},
    pdf::page::Page,
};

/// Texts are compared by their pieces of this many letters, since a page break may come anywhere.
const PIECE: usize = 4;
const EMU_PER_TWIP: i64 = 635;
/// A paragraph with one of these is not drawn as it is stored.
const NOT_LITERAL: [&str; 6] = ["vanish", "fldChar", "oMath", "rFonts", "ruby", "sym"];

pub fn inspect(mut package: Package, pages: &[Page], findings: &mut Findings) -> Result<(), Error> {
    let (main, _) = package.main()?;
    let root = package.tree(&main)?;
    let shown = pages.iter().flat_map(Page::words).flat_map(|word| letters(&word.text)).collect_vec();
    let pieces: HashSet<&[char]> = shown.windows(PIECE).collect();

    // Body text flows on, but a cell or a text box can cut its text off. LibreOffice alone cuts a floating table.
    let tables = root.find_all("tbl").into_iter().filter(|table| table.at("tblPr/tblpPr").is_none());
    let holders =
        tables.map(|it| (it, "table")).chain(root.find_all("txbxContent").into_iter().map(|it| (it, "text box")));
    for (holder, kind) in holders {
        let is_cut = |text: &String| {
            let own = letters(text).collect_vec();
            own.len() >= PIECE + 2
                && own.windows(PIECE).filter(|piece| !pieces.contains(piece)).count() * 5 > 2 * own.len()
        };
        if let Some(text) =
            holder.find_all("p").into_iter().filter(|it| is_literal(it)).map(Node::plain_text).find(is_cut)
        {
            findings.add(
                FindingKind::Clipped,
                None,
                &text,
                &format!("is cut off in its {kind}, or lies beyond the page"),
            );
        }
    }

    let room =
        |section: &Node| section.at("pgSz")?.number::<i64>("w")?.checked_sub(section.at("pgMar")?.number("left")?);
    let Some(room) = root.find_all("sectPr").into_iter().filter_map(room).max() else { return Ok(()) };
    for picture in root.find_all("inline") {
        if picture.at("extent").and_then(|it| it.number::<i64>("cx")).is_some_and(|width| width / EMU_PER_TWIP > room) {
            let name =
                picture.at("docPr").and_then(|it| it.attribute("name")).unwrap_or(description(picture.at("docPr")));
            findings.add(FindingKind::Clipped, None, name, "is a picture that is wider than the page");
        }
    }
    Ok(())
}

fn is_literal(paragraph: &Node) -> bool {
    let is_special = |node: &Node| {
        node.name != "rFonts" || node.attribute("ascii").is_some_and(crate::ooxml::symbols::is_symbol_font)
    };
    !NOT_LITERAL.iter().flat_map(|name| paragraph.find_all(name)).any(is_special)
}
