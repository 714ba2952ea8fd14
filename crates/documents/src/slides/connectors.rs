//! The lines and arrows that join a slide's shapes, as in a flowchart.

use std::collections::HashMap;

use chital_protocol::text::one_line;
use itertools::Itertools;

use super::{
    deck::{Shape, Slide},
    text::text,
};
use crate::{markdown::annotation, ooxml::xml::Node};

/// Returns nothing if the slide has only lines that join nothing and point nowhere.
pub fn describe(slide: &Slide, shapes: &[Shape]) -> String {
    let by_id: HashMap<_, _> =
        shapes.iter().filter_map(|shape| Some((shape.node.find("cNvPr")?.attribute("id")?, shape.node))).collect();
    let describe = |connector: &Node| {
        let label = |end| {
            let shape = by_id.get(connector.find(end)?.attribute("id")?)?;
            Some(one_line(&text(&slide.rels, shape), 60)).filter(|label| !label.is_empty())
        };
        let has_head = |end| connector.find(end).and_then(|it| it.attribute("type")).is_some_and(|it| it != "none");
        let sign = match (has_head("headEnd"), has_head("tailEnd")) {
            (false, false) => "—",
            (false, true) => "→",
            (true, false) => "←",
            (true, true) => "↔",
        };
        match (label("stCxn"), label("endCxn")) {
            (None, None) if sign == "—" => None,
            (None, None) => Some("an arrow that is not attached to text".into()),
            (start, end) => {
                Some(format!("{} {sign} {}", start.as_deref().unwrap_or("?"), end.as_deref().unwrap_or("?")))
            }
        }
    };
    let all = slide.root.find_all("cxnSp").into_iter().filter_map(describe).unique().join("; ");
    if all.is_empty() { all } else { annotation("Connectors", &all) }
}
