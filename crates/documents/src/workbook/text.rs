//! A workbook as Markdown: a table for each sheet, of the rows and columns that hold something.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::LazyLock,
};

use chital_protocol::text::one_line;
use itertools::Itertools;
use regex::Regex;

use super::{
    Cell, Sheet, SheetParts, Value, Workbook, notes,
    references::{self, Address, Range, letters},
};
use crate::{
    Error, MAX_TEXT_BYTES,
    conversion::Conversion,
    markdown::{Markdown, annotation, cell, link, row, rule},
    marks::{Mark, MarkedText},
    ooxml::{drawing, package::Relationships, xml::Node},
};

const QUOTES: &str = "a value in \"quotes\" is text with stray spaces, or text that only looks like a number or a date";
const ARROWS: &str = "[=↑] and [=←] repeat the formula above or to the left";
const BRACKETS: &str = "a number in [brackets] is the exact value of a rounded one";
const MAX_RANGES: usize = 1000;

/// The cells that are not empty.
#[derive(Default)]
struct Cells {
    texts: BTreeMap<Address, String>,
    /// A lower bound on the size of these cells in the output.
    bytes: usize,
    /// The last formula in each column.
    formulas: HashMap<u32, (Address, String)>,
    /// The cells whose style gives their text the colour of their background.
    invisible: Vec<Address>,
    /// What the reader must be told about the marks that have been used.
    legend: BTreeSet<&'static str>,
}

pub fn read(conversion: &mut Conversion, mut book: Workbook, out: &mut Markdown) -> Result<(), Error> {
    for sheet in book.sheets.clone() {
        if out.has_room() {
            write_sheet(conversion, &mut book, &sheet, out)?;
        }
    }
    let name = |node: &Node| {
        let name = node.attribute("name").filter(|name| !name.starts_with("_xl") && !node.flag("hidden"))?;
        Some(format!("{name} = {}", node.text))
    };
    let names = book.root.find_all("definedName").into_iter().filter_map(name).join("; ");
    if !names.is_empty() {
        out.block(&annotation("Names", &names));
    }
    if book.rels.related("vbaProject").next().is_some() {
        out.block("[The workbook has macros, which are not shown.]");
    }
    Ok(())
}

fn write_sheet(
    conversion: &mut Conversion,
    book: &mut Workbook,
    sheet: &Sheet,
    out: &mut Markdown,
) -> Result<(), Error> {
    let hidden = if sheet.is_hidden { " (hidden)" } else { "" };
    out.block(&format!("## Sheet{hidden}: {}", one_line(&sheet.name, 200)));
    let mut cells = Cells::default();
    let parts = book.read_sheet(sheet, |cell| {
        cells.add(&cell);
        cells.bytes <= MAX_TEXT_BYTES
    })?;
    let rels = book.package.relationships(&sheet.path)?;
    cells.add_links(&parts.root, &rels);
    if !cells.invisible.is_empty() {
        cells.mark_invisible(&restyled_ranges(book, &parts, &rels));
    }
    let mut footnotes = Vec::new();
    for (address, thread) in notes::read(book, &rels)? {
        let marks: Vec<String> = thread.iter().map(|_| out.next_comment()).collect();
        *cells.texts.entry(address).or_default() += &marks.concat();
        footnotes.extend(thread.iter().zip(&marks).map(|(comment, mark)| comment.footnote(mark)));
    }

    if !cells.legend.is_empty() {
        out.block(&format!("[Here {}.]", cells.legend.iter().join("; ")));
    }
    write_table(&cells.texts, &parts, out);
    if cells.bytes > MAX_TEXT_BYTES {
        out.cut();
    }
    if !parts.merged_ranges().is_empty() {
        out.block(&annotation("Merged cells", &parts.merged_ranges().join(", ")));
    }
    footnotes.iter().for_each(|footnote| out.block(footnote));
    for (element, kind) in [("headerFooter/oddHeader", "Header"), ("headerFooter/oddFooter", "Footer")] {
        let text = parts.root.at(element).map(|it| without_codes(&it.text)).unwrap_or_default();
        if text.contains(char::is_alphanumeric) && text.trim() != "Page" {
            out.block(&annotation(kind, &text));
        }
    }
    write_drawings(conversion, book, &rels, out)?;
    for (element, kind) in
        [("sparkline", "Sparklines"), ("oleObject", "Embedded objects"), ("control", "Form controls")]
    {
        let count = parts.root.find_all(element).len();
        out.block(&if count > 0 { annotation(kind, &count.to_string()) } else { String::new() });
    }
    Ok(())
}

impl Cells {
    fn add(&mut self, cell: &Cell) {
        let value = match &cell.value {
            Value::Number(number) => {
                let text = cell.style.format.show(*number, cell.is_1904);
                self.legend.extend(text.ends_with(']').then_some(BRACKETS));
                text
            }
            Value::Text(text) if misleads(text) => {
                self.legend.insert(QUOTES);
                format!("\"{text}\"")
            }
            _ => cell.shown(),
        };
        let mut marked = MarkedText::default();
        marked.push(&value, cell.font.map_or(&[], |font| &font.marks));
        let text = match (&cell.formula, marked.finish()) {
            (Some(formula), _) if cell.value == Value::Empty => {
                format!("[{}, no saved result]", self.formula(cell, formula))
            }
            (Some(formula), value) => format!("{value} [{}]", self.formula(cell, formula)),
            (None, value) => value,
        };
        if !text.is_empty() {
            self.bytes += text.len() + 3;
            self.texts.insert(cell.address, text);
            let is_invisible = cell.font.is_some_and(|font| font.colour.vanishes_on(cell.style.background));
            self.invisible.extend(is_invisible.then_some(cell.address));
        }
    }

    fn mark_invisible(&mut self, restyled: &[Range]) {
        for address in self.invisible.iter().filter(|address| !restyled.iter().any(|it| it.contains(**address))) {
            self.texts.entry(*address).and_modify(|text| *text = Mark::Hidden.around(text));
        }
    }

    fn formula(&mut self, &Cell { address, .. }: &Cell, formula: &str) -> String {
        let is_copy_of = |neighbour: Option<Address>| {
            let last = neighbour.and_then(|it| self.formulas.get(&it.column)).filter(|(at, _)| Some(*at) == neighbour);
            last.is_some_and(|(at, text)| references::copied(text, *at, address) == formula)
        };
        let arrow =
            [(address.above(), "=↑"), (address.to_the_left(), "=←")].into_iter().find(|(it, _)| is_copy_of(*it));
        self.formulas.insert(address.column, (address, formula.into()));
        self.legend.extend(arrow.map(|_| ARROWS));
        arrow.map_or_else(
            || format!("={}", formula.replace("_xlfn.", "").replace("_xlws.", "")),
            |(_, arrow)| arrow.into(),
        )
    }

    fn add_links(&mut self, sheet: &Node, rels: &Relationships) {
        for node in sheet.find_all("hyperlink") {
            let address = node.attribute("ref").and_then(Range::parse).map(|range| range.first);
            let url = node.relation().and_then(|id| rels.target(id));
            if let Some((text, url)) = address.and_then(|address| self.texts.get_mut(&address)).zip(url) {
                *text = link(text, url);
            }
        }
    }
}

/// The ranges that a table, a pivot table or a conditional format may give another background.
fn restyled_ranges(book: &mut Workbook, parts: &SheetParts, rels: &Relationships) -> Vec<Range> {
    let tables = rels.related("table").chain(rels.related("pivotTable"));
    let tables = tables.filter_map(|path| book.package.tree(path).ok()).collect_vec();
    let of_tables = tables.iter().filter_map(|table| table.at("location").unwrap_or(table).attribute("ref"));
    let conditional = parts.root.find_all("conditionalFormatting").into_iter();
    let conditional = conditional.filter_map(|it| it.attribute("sqref").or_else(|| Some(&it.at("sqref")?.text)));
    of_tables.chain(conditional).flat_map(str::split_whitespace).filter_map(Range::parse).take(MAX_RANGES).collect()
}

/// A header's codes begin with `&`, and stand for its alignment, its font or a page's number.
fn without_codes(header: &str) -> String {
    static CODE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"&(?:"[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|[A-Za-z])"#).ok());
    header.split("&&").map(|piece| CODE.as_ref().map_or(piece.into(), |code| code.replace_all(piece, " "))).join("&")
}

/// Formulas do not treat such a text as what it seems to be, so sums silently leave it out.
fn misleads(text: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || ".,-+/:% ¥￥$€£".contains(c);
    let is_stray = |c: char| c.is_whitespace() && c != '\n';
    text.starts_with(is_stray)
        || text.ends_with(is_stray)
        || text.chars().all(is_numeric) && text.contains(|c: char| c.is_ascii_digit())
}

fn write_table(texts: &BTreeMap<Address, String>, parts: &SheetParts, out: &mut Markdown) {
    let rows: BTreeSet<_> = texts.keys().map(|address| address.row).collect();
    let columns: BTreeSet<_> = texts.keys().map(|address| address.column).collect();
    let (hidden_rows, hidden_columns) = (&parts.hidden_rows, parts.hidden_columns());
    let label = |text: String, is_hidden| if is_hidden { Mark::Hidden.around(&text) } else { text };
    if texts.is_empty() {
        return out.block("[No cells]");
    }
    // A table of scattered cells would be nearly all bars, and grow with the square of their number.
    if rows.len().saturating_mul(columns.len()) > 1_000 + 20 * texts.len() {
        out.block(&(row(&["Cell", "Value"]) + "\n" + &rule(2)));
        for (at, text) in texts {
            let is_hidden = hidden_rows.contains(&at.row) || hidden_columns.contains(&at.column);
            out.line(&format!("| {} | {} |", label(at.to_string(), is_hidden), cell(text)));
        }
        return;
    }
    let names = columns.iter().map(|column| label(letters(*column), hidden_columns.contains(column)));
    let header: Vec<_> = std::iter::once(String::new()).chain(names).collect();
    out.block(&(row(&header) + "\n" + &rule(header.len())));
    for at in rows {
        let number = label((u64::from(at) + 1).to_string(), hidden_rows.contains(&at));
        let line = columns.iter().map(|&column| texts.get(&Address { row: at, column }).map_or("", String::as_str));
        out.line(&row(&std::iter::once(number.as_str()).chain(line).collect::<Vec<_>>()));
    }
}

/// Writes a sheet's charts, pictures and text boxes, each with the cell at its top left corner.
fn write_drawings(
    conversion: &mut Conversion,
    book: &mut Workbook,
    sheet: &Relationships,
    out: &mut Markdown,
) -> Result<(), Error> {
    let package = &mut book.package;
    let Some(path) = sheet.related("drawing").find(|path| package.has(path)) else { return Ok(()) };
    let (rels, root) = (package.relationships(path)?, package.tree(path)?);
    for anchor in &root.children {
        let mut blocks = Vec::new();
        for data in anchor.find_all("graphicData") {
            blocks.push(drawing::graphic(package, &rels, data)?.unwrap_or_else(|| annotation("Embedded object", "")));
        }
        for picture in anchor.find_all("pic") {
            let about = drawing::description(picture.find("cNvPr"));
            blocks.push(drawing::picture(conversion, package, &rels, picture, about));
        }
        let texts = anchor.find_all("sp").into_iter().map(|shape| crate::slides::text::text(&rels, shape));
        blocks.extend(texts.filter(|text| !text.is_empty()).map(|text| annotation("Text box", &text)));
        let place = corner(anchor, "from").map(|address| format!("At {address}: ")).unwrap_or_default();
        blocks.iter().for_each(|block| out.block(&format!("{place}{block}")));
    }
    Ok(())
}

/// The cell at the `from` or the `to` corner of a drawing's anchor.
pub(super) fn corner(anchor: &Node, name: &str) -> Option<Address> {
    let number = |axis| anchor.at(name)?.at(axis)?.text.trim().parse().ok();
    Some(Address { row: number("row")?, column: number("col")? })
}
