//! The text of one paragraph of a Word document, with its runs, fields, links and drawings.

use chital_html::symbols;

use super::{Reader, change_mark, styles::Properties};
use crate::{
    Error,
    markdown::{annotation, link},
    marks::{Mark, MarkedText},
    ooxml::{drawing, math, paint::Paint, xml::Node},
};

const MAX_OPEN_FIELDS: usize = 32;

/// A Word field has a code and then a result. Only the result is shown.
#[derive(Default)]
pub struct Field {
    code: String,
    is_in_result: bool,
    has_result: bool,
}

#[derive(Default)]
struct Paragraph {
    line: MarkedText,
    /// Block content, such as a text box, which follows the line.
    floats: Vec<String>,
}

impl Reader<'_, '_> {
    /// Returns the paragraph's line, if it has text, and then the blocks that are anchored in it.
    pub(super) fn paragraph(&mut self, node: &Node) -> Result<Vec<String>, Error> {
        let properties = self.styles.properties(node);
        // This change is to the paragraph's end, which also carries its number.
        let change = ["del", "moveFrom"].iter().find_map(|name| node.at("pPr/rPr")?.at(name)).and_then(change_mark);
        self.has_changes |= change.is_some() || node.at("pPr/rPr/ins").is_some();
        let prefix = if change.is_some() { String::new() } else { self.prefix(node, &properties) };
        let mut paragraph = Paragraph::default();
        self.inline(node, &properties, &mut paragraph)?;
        // A field whose end is lost must not hide the rest of the document.
        self.fields.iter_mut().for_each(|field| field.is_in_result = true);

        let Paragraph { line, mut floats } = paragraph;
        let line = line.finish();
        // A clause may have nothing but its number.
        if !line.trim().is_empty() || prefix.contains(char::is_alphanumeric) {
            floats.insert(0, (prefix + line.trim()).trim_end().into());
        }
        Ok(floats)
    }

    /// Returns a paragraph's heading mark and list number.
    fn prefix(&mut self, paragraph: &Node, properties: &Properties) -> String {
        let label =
            properties.list.and_then(|list| self.numbering.next(list, properties.level, paragraph.value("pPr/pStyle")));
        let label = label.filter(|(_, label)| !label.is_empty());
        let (depth, label) = label.map(|(depth, label)| (depth, label + " ")).unwrap_or_default();
        match properties.outline.filter(|level| *level < 9 && !self.is_nested) {
            Some(level) => format!("{} {label}", "#".repeat((level + 1).min(6))),
            None => "  ".repeat(depth) + &label,
        }
    }

    fn inline(&mut self, parent: &Node, properties: &Properties, out: &mut Paragraph) -> Result<(), Error> {
        let marks: Vec<Mark> = self.changes.iter().cloned().chain(properties.marks(self.background)).collect();
        for node in &parent.children {
            let text = match node.name.as_str() {
                "pPr" | "rPr" | "sdtPr" | "rt" => continue,
                "r" => {
                    self.inline(node, &self.styles.properties(node).or(properties), out)?;
                    continue;
                }
                "instrText" | "delInstrText" => {
                    if let Some(field) = self.fields.last_mut() {
                        field.code += &node.text;
                    }
                    continue;
                }
                "t" | "delText" if self.fields.iter().any(|field| !field.is_in_result) => continue,
                "t" | "delText" => {
                    let text = symbols::translate(&node.text, properties.font.as_deref().unwrap_or_default());
                    self.notes.add_to_passages(&text, &marks);
                    text.into()
                }
                "fldChar" => self.field(node, &out.line),
                "tab" | "ptab" => "\t".into(),
                "br" | "cr" => "\n".into(),
                "noBreakHyphen" => "-".into(),
                "sym" => {
                    let code = node.attribute("char").and_then(|code| u32::from_str_radix(code, 16).ok());
                    symbols::symbol(code.unwrap_or(0), node.attribute("font").unwrap_or_default()).into()
                }
                "oMath" | "oMathPara" => math::formula(node),
                "hyperlink" | "fldSimple" => {
                    self.link(node, properties, out)?;
                    continue;
                }
                "drawing" | "pict" | "object" => self.drawing(node, &mut out.floats)?,
                _ => {
                    match self.notes.reference(node) {
                        // A reference's style raises it, or hides it.
                        Some(mark) => out.line.push(&mark, &self.changes),
                        None => self.within_change(Some(node), |it| it.inline(node, properties, out))?,
                    }
                    continue;
                }
            };
            out.line.push(&text, &marks);
        }
        Ok(())
    }

    fn link(&mut self, node: &Node, properties: &Properties, out: &mut Paragraph) -> Result<(), Error> {
        // The changes around the link are marked once, outside it.
        let (mut inner, changes) = (Paragraph::default(), std::mem::take(&mut self.changes));
        self.inline(node, properties, &mut inner)?;
        self.changes = changes;
        let url = node.relation().and_then(|id| self.rels.target(id));
        let url = url.or_else(|| hyperlink_url(node.attribute("instr")?));
        let text = match (url, node.attribute("anchor"), inner.line.finish()) {
            (Some(url), Some(anchor), text) => link(&text, &format!("{url}#{anchor}")),
            (Some(url), None, text) => link(&text, url),
            (None, _, text) => text,
        };
        out.line.push(&text, &self.changes);
        out.floats.extend(inner.floats);
        Ok(())
    }

    /// Returns what the mark of a field's start or end adds to the text: a form's value, or a link's address.
    fn field(&mut self, node: &Node, line: &MarkedText) -> String {
        match node.attribute("fldCharType") {
            Some("begin") if self.fields.len() < MAX_OPEN_FIELDS => self.fields.push(Field::default()),
            Some("separate") if let Some(field) = self.fields.last_mut() => {
                (field.is_in_result, field.has_result) = (true, true);
            }
            Some("end") => {
                let Field { code, has_result, .. } = self.fields.pop().unwrap_or_default();
                if let Some(drawn) = drawn_field(&code).filter(|_| !has_result) {
                    return drawn;
                }
                return hyperlink_url(&code)
                    .filter(|it| !line.as_str().ends_with(it))
                    .map_or(String::new(), |it| format!(" <{it}>"));
            }
            _ => {}
        }
        if let Some(checkbox) = node.at("ffData/checkBox") {
            let state = if checkbox.at("checked").is_some() { "checked" } else { "default" };
            return if checkbox.is_on(state) { "☑" } else { "☐" }.into();
        }
        let chosen =
            node.at("ffData/ddList").and_then(|it| it.all("listEntry").nth(it.number_at("result").unwrap_or(0)));
        chosen.and_then(|entry| entry.attribute("val")).unwrap_or_default().into()
    }

    /// Returns what stands for the drawing in the line.
    fn drawing(&mut self, node: &Node, floats: &mut Vec<String>) -> Result<String, Error> {
        let about = drawing::description(node.find("docPr").or(node.at("shape")));
        let boxes = node.find_all("txbxContent");
        let pictures = |node: &Node| node.find_all("blip").len() + node.find_all("imagedata").len();
        let mut in_line = String::new();
        if node.name == "object" {
            let program = node.find("OLEObject").and_then(|object| object.attribute("ProgID")).unwrap_or_default();
            in_line = annotation("Embedded object", format!("{program} {about}").trim());
        } else if pictures(node) > boxes.iter().map(|content| pictures(content)).sum() {
            let picture = drawing::picture(self.conversion, &mut self.package, &self.rels, node, about);
            let (mark, text) = picture.split_once('\n').unwrap_or((&picture, ""));
            in_line = mark.into();
            floats.extend((!text.is_empty()).then(|| text.into()));
        } else if let Some(art) = node.find("textpath").and_then(|art| art.attribute("string")) {
            in_line = art.into();
        } else if let Some(data) = node.find("graphicData") {
            floats.extend(drawing::graphic(&mut self.package, &self.rels, data)?);
        }
        for content in boxes {
            self.on_background(Some(Paint::Other), |it| it.blocks(content, &mut |block| floats.push(block)))?;
        }
        Ok(in_line)
    }
}

/// Word draws these fields from their codes, and saves no result: `EQ \f(1,2)` is a half.
fn drawn_field(code: &str) -> Option<String> {
    let (name, arguments) = code.trim().split_once(' ').unwrap_or((code.trim(), ""));
    match &*name.to_ascii_uppercase() {
        "EQ" => Some(annotation("Equation field", arguments)),
        // The first argument names the macro or the place, and the rest is what the button shows.
        "MACROBUTTON" | "GOTOBUTTON" => Some(arguments.trim().split_once(' ')?.1.trim().into()),
        "AUTONUM" | "AUTONUMLGL" | "AUTONUMOUT" | "LISTNUM" => Some(annotation("Automatic number", "")),
        "SYMBOL" => {
            let (number, font) =
                (arguments.split_whitespace().next()?, arguments.split('"').nth(1).unwrap_or_default());
            let code = number.strip_prefix("0x").map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
            Some(symbols::symbol(code.ok()?, font).into())
        }
        _ => None,
    }
}

/// The URL in a field code such as `HYPERLINK "https://example.com"`.
fn hyperlink_url(code: &str) -> Option<&str> {
    let rest = code.trim_start().strip_prefix("HYPERLINK")?.trim_start();
    let url = rest.strip_prefix('"').map_or(rest.split(' ').next(), |quoted| quoted.split('"').next());
    url.filter(|url| url.contains(':'))
}
