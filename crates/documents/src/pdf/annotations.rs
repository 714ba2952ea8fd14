//! What has been added to a PDF's pages: comments, highlights, links, the fields of forms, and attached files.

use hayro_syntax::{
    Pdf,
    object::{self, Array, Dict, Name, Object, Stream},
    page::Page,
};
use itertools::Itertools;

use super::graphics::Matrix;
use crate::geometry::Rect;

const MAX_PER_PAGE: usize = 2000;
/// This limit also ends a cycle of fields or of name trees.
const MAX_DEPTH: usize = 16;

/// PDFDocEncoding from 0x80 to 0xA0. After that it is Latin-1.
const BEYOND_ASCII: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{FFFD}€";

pub enum Annotation {
    Link {
        area: Rect,
        url: String,
    },
    /// `areas` are the pieces of the passage that it is on, if it is on one.
    Comment {
        kind: CommentKind,
        author: String,
        text: String,
        areas: Vec<Rect>,
        is_reply: bool,
    },
    Field {
        name: String,
        value: String,
    },
    Attachment(Attachment),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommentKind {
    Note,
    StrikeOut,
    Other(&'static str),
}

pub struct Attachment {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub fn read(page: &Page) -> Vec<Annotation> {
    let Some(all) = page.raw().get::<Array>("Annots") else { return Vec::new() };
    all.filter_iter::<Dict>().take(MAX_PER_PAGE).filter_map(|it| annotation(&it, Matrix::of(page))).collect()
}

fn annotation(dict: &Dict, matrix: Matrix) -> Option<Annotation> {
    let area = matrix.rect(dict.get("Rect").unwrap_or_default());
    let kind = match dict.get::<Name>("Subtype")?.as_str() {
        "Link" => return Some(Annotation::Link { area, url: text(&dict.get("A")?, "URI")? }),
        "Widget" => return field(dict),
        "FileAttachment" => return attachment(&dict.get("FS")?).map(Annotation::Attachment),
        "Popup" => return None,
        "Text" | "FreeText" => CommentKind::Note,
        "StrikeOut" => CommentKind::StrikeOut,
        "Highlight" => CommentKind::Other("highlight"),
        "Underline" | "Squiggly" => CommentKind::Other("underline"),
        "Caret" => CommentKind::Other("insertion"),
        "Stamp" => CommentKind::Other("stamp"),
        "Redact" => CommentKind::Other("redaction that has not been applied"),
        _ => CommentKind::Other("drawing"),
    };
    let corners = dict.get::<Vec<f32>>("QuadPoints").unwrap_or_default();
    let point = |pair: &[f32]| Rect::point(matrix.apply((pair[0], pair[1])));
    let mut areas =
        corners.chunks_exact(8).filter_map(|quad| Rect::around(quad.chunks_exact(2).map(point))).collect_vec();
    areas.extend((areas.is_empty() && kind == CommentKind::StrikeOut).then_some(area));
    let (author, text) = (text(dict, "T").unwrap_or_default(), text(dict, "Contents").unwrap_or_default());
    Some(Annotation::Comment { kind, author, text, areas, is_reply: dict.contains_key("IRT") })
}

/// A widget takes its name and its value from itself and from the fields above it.
fn field(widget: &Dict) -> Option<Annotation> {
    let lineage =
        std::iter::successors(Some(widget.clone()), |field| field.get("Parent")).take(MAX_DEPTH).collect_vec();
    let name = lineage.iter().rev().filter_map(|field| text(field, "T")).join(".");
    let value = match lineage.iter().find_map(|field| field.get::<Object>("V")) {
        Some(Object::String(value)) => decode(&value),
        Some(Object::Array(choices)) => choices.filter_iter::<object::String>().map(|it| decode(&it)).join(", "),
        Some(Object::Name(state)) if state.as_str() == "Off" => "☐".into(),
        Some(Object::Name(state)) => format!("☑ {}", String::from_utf8_lossy(&state)),
        Some(Object::Dict(_)) => "signed".into(),
        Some(Object::Stream(value)) => encoding_rs::WINDOWS_1252.decode(&value.decoded().ok()?).0.into(),
        _ => String::new(),
    };
    Some(Annotation::Field { name, value })
}

/// The files that are attached to the whole document, such as the XML of an electronic invoice.
pub fn attachments(pdf: &Pdf) -> Vec<Attachment> {
    let tree =
        pdf.xref().get::<Dict>(pdf.xref().root_id()).and_then(|it| it.get::<Dict>("Names")?.get("EmbeddedFiles"));
    let (mut found, mut level) = (Vec::new(), Vec::<Dict>::from_iter(tree));
    for _ in 0..MAX_DEPTH {
        found.extend(entries(&level, "Names").iter().filter_map(attachment));
        level = entries(&level, "Kids");
    }
    found
}

fn entries<'a>(nodes: &[Dict<'a>], key: &str) -> Vec<Dict<'a>> {
    let lists = nodes.iter().filter_map(|node| node.get::<Array>(key));
    lists.flat_map(|list| list.filter_iter::<Dict>().collect_vec()).take(MAX_PER_PAGE).collect()
}

fn attachment(specification: &Dict) -> Option<Attachment> {
    let bytes = specification.get::<Dict>("EF")?.get::<Stream>("F")?.decoded().ok()?.into_owned();
    Some(Attachment { name: text(specification, "UF").or_else(|| text(specification, "F")).unwrap_or_default(), bytes })
}

fn text(dict: &Dict, key: &str) -> Option<String> {
    dict.get::<object::String>(key).map(|text| decode(&text))
}

/// A text string is UTF-16 or UTF-8 after a byte order mark. Otherwise it is in PDFDocEncoding.
fn decode(text: &object::String) -> String {
    let bytes = text.as_bytes();
    let character = |byte: &u8| {
        usize::from(*byte).checked_sub(0x80).and_then(|it| BEYOND_ASCII.chars().nth(it)).unwrap_or(char::from(*byte))
    };
    let decoded: String = match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0.into(),
        None => bytes.iter().map(character).collect(),
    };
    decoded.replace("\r\n", "\n").replace('\r', "\n")
}
