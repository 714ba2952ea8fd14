//! What a cell's style does to the meaning of its value.

use std::collections::HashMap;

use super::numbers::NumberFormat;
use crate::{
    marks::Mark,
    ooxml::{
        paint::{Paint, Theme},
        xml::Node,
    },
};

/// A workbook names the theme's colours by their place in this list.
const THEME_COLOURS: [&str; 10] =
    ["lt1", "dk1", "lt2", "dk2", "accent1", "accent2", "accent3", "accent4", "accent5", "accent6"];

#[derive(Clone, Default)]
pub struct Style {
    pub format: NumberFormat,
    pub font: Font,
    pub background: Paint,
}

#[derive(Clone, Default)]
pub struct Font {
    pub name: String,
    pub marks: Vec<Mark>,
    pub colour: Paint,
}

impl Font {
    /// Reads a style's `font`, or a run's `rPr`.
    pub fn new(font: &Node, theme: &Theme) -> Self {
        let position = match font.value("vertAlign") {
            Some("superscript") => Some(Mark::Raised),
            Some("subscript") => Some(Mark::Lowered),
            _ => None,
        };
        Self {
            name: font.value("name").or(font.value("rFont")).unwrap_or_default().into(),
            marks: font.is_on("strike").then_some(Mark::Struck).into_iter().chain(position).collect(),
            colour: font.at("color").map_or(Paint::Other, |colour| paint(colour, theme)),
        }
    }
}

pub fn read(root: &Node, theme: &Theme) -> Vec<Style> {
    let list = |name| root.at(name).map_or(&[][..], |list| &list.children);
    let own = |format: &Node| Some((format.number("numFmtId")?, NumberFormat::new(format.attribute("formatCode")?)));
    let formats: HashMap<u32, NumberFormat> = list("numFmts").iter().filter_map(own).collect();
    let style = |style: &Node| {
        let id = style.number("numFmtId").unwrap_or(0);
        let font = list("fonts").get(style.number("fontId").unwrap_or(0_usize));
        let fill = list("fills").get(style.number("fillId").unwrap_or(0_usize));
        Style {
            format: formats.get(&id).cloned().unwrap_or_else(|| NumberFormat::built_in(id)),
            font: font.map(|font| Font::new(font, theme)).unwrap_or_default(),
            background: fill.map_or(Paint::WHITE, |fill| background(fill, theme)),
        }
    };
    list("cellXfs").iter().map(style).collect()
}

fn background(fill: &Node, theme: &Theme) -> Paint {
    let Some(pattern) = fill.at("patternFill") else { return Paint::Other };
    match pattern.attribute("patternType") {
        None | Some("none") => Paint::WHITE,
        Some("solid") => pattern.at("fgColor").map_or(Paint::Other, |colour| paint(colour, theme)),
        Some(_) => Paint::Other,
    }
}

fn paint(colour: &Node, theme: &Theme) -> Paint {
    let named = colour.number("theme").and_then(|index: usize| THEME_COLOURS.get(index));
    match (named, colour.attribute("rgb"), colour.number("indexed")) {
        _ if colour.number("tint").is_some_and(|tint: f32| tint != 0.0) => Paint::Other,
        (Some(name), ..) => theme.colour(name),
        (_, Some(digits), _) => Paint::from_hex(digits),
        (.., Some(0 | 8)) => Paint::BLACK,
        (.., Some(1 | 9)) => Paint::WHITE,
        _ => Paint::Other,
    }
}
