//! What Word's styles say about headings and lists, and about the formatting that changes a text's meaning.

use std::collections::HashMap;

use chital_protocol::text::head;

use crate::{
    marks::Mark,
    ooxml::{paint::Paint, xml::Node},
};

/// This limit also ends a cycle of styles that are based on each other.
const MAX_ANCESTORS: usize = 16;

/// What a table, a cell, a paragraph, a run or a style sets.
#[derive(Clone, Default)]
pub struct Properties {
    /// The outline level, counted from 0. Level 9 is body text.
    pub outline: Option<usize>,
    pub list: Option<u32>,
    pub level: Option<usize>,
    /// The font of Latin letters.
    pub font: Option<String>,
    pub background: Option<Paint>,
    colour: Option<Paint>,
    is_hidden: Option<bool>,
    is_struck: Option<bool>,
    /// The inner `None` is a run that is set back on the baseline.
    position: Option<Option<Mark>>,
}

impl Properties {
    fn of(node: &Node) -> Self {
        let switch = |path| node.at(path).map(|_| node.is_on(path));
        let position = |value| match value {
            "superscript" => Some(Mark::Raised),
            "subscript" => Some(Mark::Lowered),
            _ => None,
        };
        Self {
            outline: node.number_at("pPr/outlineLvl"),
            list: node.number_at("pPr/numPr/numId"),
            level: node.number_at("pPr/numPr/ilvl"),
            font: node.at("rPr/rFonts").and_then(|fonts| fonts.attribute("ascii")).map(|font| head(font, 64).into()),
            background: background(node),
            colour: node.value("rPr/color").map(Paint::from_hex),
            is_hidden: switch("rPr/vanish"),
            is_struck: switch("rPr/strike").max(switch("rPr/dstrike")),
            position: node.value("rPr/vertAlign").map(position).or_else(|| shift(node).map(Some)),
        }
    }

    /// The properties that a style has by its name alone, such as `Heading 1`.
    fn named(name: &str) -> Self {
        Self { outline: outline(name), ..Self::default() }
    }

    pub fn or(self, base: &Self) -> Self {
        Self {
            outline: self.outline.or(base.outline),
            list: self.list.or(base.list),
            level: self.level.or(base.level),
            font: self.font.or_else(|| base.font.clone()),
            background: self.background.or(base.background),
            colour: self.colour.or(base.colour),
            is_hidden: self.is_hidden.or(base.is_hidden),
            is_struck: self.is_struck.or(base.is_struck),
            position: self.position.or_else(|| base.position.clone()),
        }
    }

    /// `around` is the background of the page or the cell.
    pub fn marks(&self, around: Paint) -> impl Iterator<Item = Mark> {
        let is_invisible = self.colour.is_some_and(|colour| colour.vanishes_on(self.background.unwrap_or(around)));
        let marks = [
            (self.is_hidden == Some(true) || is_invisible, Mark::Hidden),
            (self.is_struck == Some(true), Mark::Struck),
        ];
        let marks = marks.into_iter().filter(|(is_on, _)| *is_on).map(|(_, mark)| mark);
        marks.chain(self.position.clone().flatten())
    }
}

/// Each style's properties and the style that it is based on, by id.
#[derive(Default)]
pub struct Styles(HashMap<String, (Properties, Option<String>)>);

impl Styles {
    pub fn new(styles: &Node) -> Self {
        let style = |style: &Node| {
            // Chinese Word and WPS use meaningless ids such as `1` and `a3`, so a heading is recognised by its name.
            let named = Properties::named(style.value("name").unwrap_or_default());
            let base = style.value("basedOn").map(|id| head(id, 256).into());
            Some((style.attribute("styleId")?.into(), (named.or(&Properties::of(style)), base)))
        };
        Self(styles.all("style").filter_map(style).collect())
    }

    /// The properties of an element, with those of its style.
    pub fn properties(&self, node: &Node) -> Properties {
        let id =
            ["pPr/pStyle", "rPr/rStyle", "tblPr/tblStyle"].iter().find_map(|it| node.value(it)).unwrap_or_default();
        let styles = std::iter::successors(self.0.get(id), |(_, base)| self.0.get(base.as_ref()?));
        let inherited = styles.take(MAX_ANCESTORS).map(|(properties, _)| properties);
        inherited.fold(Properties::of(node), Properties::or).or(&Properties::named(id))
    }
}

fn background(node: &Node) -> Option<Paint> {
    let shading = |path: &&str| {
        let shading = node.at(path)?;
        match (shading.attribute("val"), shading.attribute("fill")) {
            (Some("nil"), _) | (None | Some("clear"), None | Some("auto")) => None,
            (None | Some("clear"), Some(digits)) => Some(Paint::from_hex(digits)),
            _ => Some(Paint::Other),
        }
    };
    match node.value("rPr/highlight") {
        Some("black") => Some(Paint::BLACK),
        Some("white") => Some(Paint::WHITE),
        // A table's style may shade only some of its rows.
        None if node.all("tblStylePr").any(|part| part.find("shd").is_some()) => Some(Paint::Other),
        None | Some("none") => ["rPr/shd", "pPr/shd", "tcPr/shd", "tblPr/shd"].iter().find_map(shading),
        Some(_) => Some(Paint::Other),
    }
}

/// A few letters that are moved off the baseline by hand are an exponent or an index. Longer runs are only being aligned.
fn shift(run: &Node) -> Option<Mark> {
    let (half_points, text) = (run.number_at::<i32>("rPr/position")?, run.plain_text());
    let is_script = half_points.unsigned_abs() >= 4 && (1..=4).contains(&text.trim().len()) && text.is_ascii();
    is_script.then_some(if half_points > 0 { Mark::Raised } else { Mark::Lowered })
}

fn outline(name: &str) -> Option<usize> {
    let name = name.to_lowercase();
    if ["title", "标题", "標題"].contains(&name.as_str()) {
        return Some(0);
    }
    let level = ["heading", "标题", "標題"].iter().find_map(|word| name.strip_prefix(word))?;
    level.trim().parse::<usize>().ok()?.checked_sub(1)
}
