//! A Word document as Markdown: its body, and then its notes, comments, headers and footers.

mod notes;
mod numbering;
mod paragraph;
mod styles;

use std::collections::HashSet;

use self::{notes::Notes, numbering::Numbering, paragraph::Field, styles::Styles};
use crate::{
    Error,
    conversion::Conversion,
    markdown::{self, MERGED_LEFT, MERGED_UP, Markdown, annotation},
    marks::Mark,
    ooxml::{
        math,
        package::{Package, Relationships},
        paint::Paint,
        xml::{self, Node},
    },
};

/// Word allows no more columns in a table.
const MAX_COLUMNS: usize = 63;
/// A picture in a header that is taller than this, in EMU, lies behind the body. It is about a third of a page.
const TALL_PICTURE: u64 = 3_600_000;
const HAS_CHANGES: &str =
    "[The document has tracked changes. Text in <del> goes and text in <ins> stays, once they are accepted.]";

pub fn read(conversion: &mut Conversion, mut package: Package, out: &mut Markdown) -> Result<(), Error> {
    let (main, rels) = package.main()?;
    let styles = package.related_tree(&rels, "styles")?.map(|root| Styles::new(&root)).unwrap_or_default();
    let numbering = package.related_tree(&rels, "numbering")?.map(|root| Numbering::new(&root)).unwrap_or_default();
    let (body, start) = (package.bytes(&main)?, out.position());
    let mut reader = Reader {
        conversion,
        rels: package.relationships(&main)?,
        background: page_background(&mut package, &rels, &body),
        package,
        styles,
        numbering,
        fields: Vec::new(),
        notes: Notes::default(),
        changes: Vec::new(),
        is_nested: false,
        has_changes: false,
    };
    xml::parse(&body, "body", |node| {
        reader.blocks(&node, &mut |block| out.block(&block))?;
        Ok(out.has_room())
    })?;
    drop(body);
    reader.write_notes(&rels, out)?;
    reader.write_margins(&rels, out)?;
    if reader.has_changes {
        out.insert(start, HAS_CHANGES);
    }
    Ok(())
}

struct Reader<'a, 'w> {
    conversion: &'a mut Conversion<'w>,
    package: Package,
    /// The relationships of the part that is being read.
    rels: Relationships,
    styles: Styles,
    numbering: Numbering,
    fields: Vec<Field>,
    notes: Notes,
    /// The tracked changes that enclose what is being read.
    changes: Vec<Mark>,
    /// The background of the page, or of the cell or the text box that is being read.
    background: Paint,
    /// True inside a table cell or a note, where Markdown has no headings or tables.
    is_nested: bool,
    has_changes: bool,
}

impl Reader<'_, '_> {
    fn blocks(&mut self, node: &Node, emit: &mut dyn FnMut(String)) -> Result<(), Error> {
        match node.name.as_str() {
            "p" => self.paragraph(node)?.into_iter().for_each(emit),
            "tbl" => emit(self.on_background(self.styles.properties(node).background, |it| it.table(node))?),
            "oMath" | "oMathPara" => emit(math::formula(node)),
            "altChunk" => emit(self.embedded_document(node)),
            _ => {
                self.within_change(Some(node), |it| node.children.iter().try_for_each(|child| it.blocks(child, emit)))?
            }
        }
        Ok(())
    }

    /// Runs `read` with the mark of `change` in force, if that element is a tracked change.
    fn within_change<T>(&mut self, change: Option<&Node>, read: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, mark) = (self.changes.len(), change.and_then(change_mark));
        self.has_changes |= mark.is_some();
        let mark = mark.filter(|mark| !self.changes.contains(mark));
        self.changes.extend(mark);
        let result = read(self);
        self.changes.truncate(outer);
        result
    }

    /// Runs `read` with another background, if one is given.
    fn on_background<T>(&mut self, background: Option<Paint>, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.background;
        self.background = background.unwrap_or(outer);
        let result = read(self);
        self.background = outer;
        result
    }

    fn nested_text(&mut self, node: &Node) -> Result<String, Error> {
        let was_nested = std::mem::replace(&mut self.is_nested, true);
        let mut blocks = Vec::new();
        self.blocks(node, &mut |block| blocks.push(block))?;
        self.is_nested = was_nested;
        Ok(blocks.join("\n"))
    }

    fn table(&mut self, table: &Node) -> Result<String, Error> {
        let mut rows = Vec::new();
        for row in table.find_all("tr") {
            rows.push(self.within_change(row.at("trPr/del").or(row.at("trPr/ins")), |it| it.cells(row))?);
        }
        if !self.is_nested {
            return Ok(markdown::table(&rows));
        }
        let rows: String = rows.iter().map(|cells| format!("<tr><td>{}</td></tr>", cells.join("</td><td>"))).collect();
        Ok(format!("<table>{rows}</table>"))
    }

    fn cells(&mut self, row: &Node) -> Result<Vec<String>, Error> {
        let mut cells = vec![String::new(); row.number_at("trPr/gridBefore").unwrap_or(0).min(MAX_COLUMNS)];
        for cell in row.find_all("tc") {
            let continues = |path| cell.at(path).is_some() && cell.value(path) != Some("restart");
            let change = cell.at("tcPr/cellDel").or(cell.at("tcPr/cellIns"));
            let background = self.styles.properties(cell).background;
            cells.push(
                match self.on_background(background, |it| it.within_change(change, |it| it.nested_text(cell)))? {
                    text if text.is_empty() && continues("tcPr/vMerge") => MERGED_UP.into(),
                    text if text.is_empty() && continues("tcPr/hMerge") => MERGED_LEFT.into(),
                    text => text,
                },
            );
            let width = cell.number_at("tcPr/gridSpan").unwrap_or(1).min(MAX_COLUMNS);
            cells.extend((1..width).map(|_| MERGED_LEFT.into()));
        }
        Ok(cells)
    }

    /// Word merges such a part, often a web page, into the text when it opens the document.
    fn embedded_document(&mut self, chunk: &Node) -> String {
        let path = chunk.relation().and_then(|id| self.rels.target(id)).unwrap_or_default();
        let mut text = Markdown::default();
        match self.package.bytes(path) {
            Ok(bytes) => self.conversion.read_enclosed(path, &bytes, &mut text),
            Err(error) => text.block(&self.conversion.note_for("an embedded document", &error)),
        }
        text.finish().trim_end().into()
    }

    /// Writes each distinct header and footer once.
    fn write_margins(&mut self, main: &Relationships, out: &mut Markdown) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for (kind, label) in [("header", "Header"), ("footer", "Footer")] {
            for path in main.related(kind) {
                let Some(root) = self.enter(path, out) else { continue };
                let background = root.find("anchor").or(root.find("pict")).map(|_| Paint::Other);
                let text = self.on_background(background, |it| it.nested_text(&root))?;
                if !text.is_empty() && seen.insert(annotation(label, &text)) {
                    out.block(&annotation(label, &text));
                }
            }
        }
        Ok(())
    }

    /// Parses another part, and reads on with its relationships. A damaged part only leaves a note.
    fn enter(&mut self, path: &str, out: &mut Markdown) -> Option<Node> {
        self.rels = self.package.relationships(path).unwrap_or_default();
        self.package.tree(path).inspect_err(|error| out.block(&self.conversion.note_for(path, error))).ok()
    }
}

/// Nothing says which page a drawing is on, so one that lies behind the text counts for all pages.
fn page_background(package: &mut Package, main: &Relationships, body: &[u8]) -> Paint {
    let in_body =
        [r#"behindDoc="1""#, "z-index:-"].iter().any(|sign| memchr::memmem::find(body, sign.as_bytes()).is_some());
    let is_tall = |anchor: &&Node| anchor.at("extent").and_then(|it| it.number("cy")) > Some(TALL_PICTURE);
    let has_artwork = |header: Node| {
        header.find_all("anchor").iter().any(is_tall) || header.find("imagedata").or(header.find("rect")).is_some()
    };
    let in_header = main.related("header").filter_map(|path| package.tree(path).ok()).any(has_artwork);
    let settings = package.related_tree(main, "settings").ok().flatten().unwrap_or_default();
    if in_body || in_header || settings.is_on("displayBackgroundShape") { Paint::Other } else { Paint::WHITE }
}

fn change_mark(node: &Node) -> Option<Mark> {
    let author = || node.attribute("author").unwrap_or_default().to_owned();
    match node.name.as_str() {
        "ins" | "moveTo" | "cellIns" => Some(Mark::Inserted(author())),
        "del" | "moveFrom" | "cellDel" => Some(Mark::Deleted(author())),
        _ => None,
    }
}
