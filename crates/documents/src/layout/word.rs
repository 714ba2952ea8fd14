//! Finds the text and the pictures of a Word document that its pages do not show whole.

use std::collections::HashSet;

use chital_html::symbols::is_symbol_font;
use itertools::Itertools;

use super::{Findings, shown_text::letters};
use crate::{
    Error, FindingKind,
    ooxml::{
        drawing::{description, paragraphs},
        package::Package,
        xml::Node,
    },
    pdf::page::Page,
};

/// Texts are compared by their pieces of this many letters, since a page break may come anywhere.
const PIECE: usize = 4;
const EMU_PER_TWIP: i64 = 635;
/// A paragraph with one of these is not drawn as it is stored.
const NOT_LITERAL: [&str; 5] = ["vanish", "fldChar", "oMath", "ruby", "sym"];

pub fn inspect(mut package: Package, pages: &[Page], findings: &mut Findings) -> Result<(), Error> {
    let (main, rels) = package.main()?;
    let styles = package.related_tree(&rels, "styles")?.unwrap_or_default();
    let hiding: HashSet<_> =
        styles.all("style").filter(|it| it.is_on("rPr/vanish")).filter_map(|it| it.attribute("styleId")).collect();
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
            holder.find_all("p").into_iter().filter(|it| is_literal(it, &hiding)).map(Node::plain_text).find(is_cut)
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
    for table in root
        .find_all("tbl")
        .into_iter()
        .filter(|it| it.at("tblPr/tblLayout").and_then(|it| it.attribute("type")) == Some("fixed"))
    {
        let width = table
            .find_all("tblGrid")
            .iter()
            .take(1)
            .flat_map(|it| &it.children)
            .filter_map(|it| it.number::<u32>("w"))
            .map(i64::from)
            .sum::<i64>();
        // A centred table may reach into the left margin too.
        let is_centred = table.at("tblPr/jc").is_some();
        if width > room && !is_centred && !findings.all.iter().any(|it| it.kind == FindingKind::Clipped) {
            findings.add(
                FindingKind::Clipped,
                None,
                &paragraphs(table).join(" "),
                "is a table that is wider than the page",
            );
        }
    }
    for picture in root.find_all("inline") {
        if picture.at("extent").and_then(|it| it.number::<i64>("cx")).is_some_and(|width| width / EMU_PER_TWIP > room) {
            let name =
                picture.at("docPr").and_then(|it| it.attribute("name")).unwrap_or(description(picture.at("docPr")));
            findings.add(FindingKind::Clipped, None, name, "is a picture that is wider than the page");
        }
    }
    Ok(())
}

/// `hiding` are the ids of the styles that hide text.
fn is_literal(paragraph: &Node, hiding: &HashSet<&str>) -> bool {
    let named = |name| paragraph.find_all(name).into_iter();
    let is_hidden =
        named("rStyle").chain(named("pStyle")).filter_map(|it| it.attribute("val")).any(|id| hiding.contains(id));
    let has_symbols = named("rFonts").filter_map(|it| it.attribute("ascii")).any(is_symbol_font);
    !is_hidden && !has_symbols && NOT_LITERAL.iter().all(|name| paragraph.find(name).is_none())
}
