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
    pub marks: Vec<Mark>,
    pub font: String,
    /// Whether the text has the colour of the cell.
    pub is_invisible: bool,
}

pub fn read(root: &Node, theme: &Theme) -> Vec<Style> {
    let list = |name| root.at(name).map_or(&[][..], |list| &list.children);
    let own = |format: &Node| Some((format.number("numFmtId")?, NumberFormat::new(format.attribute("formatCode")?)));
    let formats: HashMap<u32, NumberFormat> = list("numFmts").iter().filter_map(own).collect();
    let style = |style: &Node| {
        let id = style.number("numFmtId").unwrap_or(0);
        let font = list("fonts").get(style.number("fontId").unwrap_or(0_usize));
        let fill = list("fills").get(style.number("fillId").unwrap_or(0_usize));
        let background = fill.map_or(Paint::WHITE, |fill| background(fill, theme));
        Style {
            format: formats.get(&id).cloned().unwrap_or_else(|| NumberFormat::built_in(id)),
            marks: font.map(font_marks).unwrap_or_default(),
            font: font.and_then(|font| font.value("name")).unwrap_or_default().into(),
            is_invisible: font.and_then(|it| it.at("color")).is_some_and(|it| paint(it, theme).vanishes_on(background)),
        }
    };
    list("cellXfs").iter().map(style).collect()
}

pub fn font_marks(font: &Node) -> Vec<Mark> {
    let position = match font.value("vertAlign") {
        Some("superscript") => Some(Mark::Raised),
        Some("subscript") => Some(Mark::Lowered),
        _ => None,
    };
    font.is_on("strike").then_some(Mark::Struck).into_iter().chain(position).collect()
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
