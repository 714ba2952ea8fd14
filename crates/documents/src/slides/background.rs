//! Works out what lies behind a shape's text.

use super::deck::{Shape, Slide};
use crate::ooxml::{paint::Paint, xml::Node};

impl Slide {
    /// `all` are the slide's shapes, from back to front.
    pub fn behind_text(&self, shape: &Shape, all: &[Shape]) -> Paint {
        if let Some(own) = self.fill(shape) {
            return own;
        }
        let touches = |other: &Shape| shape.rect.zip(other.rect).is_none_or(|(a, b)| a.intersection(b).area() > 0.0);
        let artwork = self.template_shapes();
        let below = all.iter().take_while(|other| !std::ptr::eq(other.node, shape.node));
        if below.chain(&artwork).any(|other| touches(other) && self.fill(other).is_some()) {
            return Paint::Other;
        }
        match self.with_templates().find_map(|root| root.at("cSld/bg")) {
            // This index stands for the theme's first background, which is one plain colour.
            Some(background) => match background.at("bgRef").filter(|it| it.attribute("idx") == Some("1001")) {
                Some(reference) => self.paint(reference),
                None => background.at("bgPr/solidFill").map_or(Paint::Other, |fill| self.paint(fill)),
            },
            None => Paint::WHITE,
        }
    }

    /// The colour within an element such as `solidFill`.
    pub fn paint(&self, parent: &Node) -> Paint {
        let aliases = self.with_templates().find_map(|it| it.at("clrMapOvr/overrideClrMapping").or(it.at("clrMap")));
        self.theme.paint(parent, aliases)
    }

    /// Returns `None` for a shape that can be seen through.
    fn fill(&self, shape: &Shape) -> Option<Paint> {
        if shape.node.name != "sp" {
            return Some(Paint::Other);
        }
        for node in self.lineage(shape.node) {
            let fill = node.at("spPr").and_then(|it| it.children.iter().find(|it| it.name.ends_with("Fill")));
            let is_styled = node.at("style/fillRef").is_some_and(|it| it.attribute("idx") != Some("0"));
            match fill {
                Some(fill) if fill.name == "noFill" => return None,
                Some(fill) if fill.name == "solidFill" => return Some(self.paint(fill)),
                Some(_) => return Some(Paint::Other),
                None if is_styled => return Some(Paint::Other),
                None => {}
            }
        }
        None
    }

    fn with_templates(&self) -> impl Iterator<Item = &Node> {
        std::iter::once(&self.root).chain(self.templates.iter())
    }
}
