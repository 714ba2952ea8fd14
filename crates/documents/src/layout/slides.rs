//! Compares each slide's shapes with where their text has been drawn.

use std::path::Path;

use chital_protocol::text::one_line;
use itertools::Itertools;

use super::{
    Findings,
    pages::{collide, ink},
    shown_text::{Found, ShownText},
};
use crate::{
    Error, FindingKind,
    geometry::Rect,
    ooxml::{
        drawing::paragraphs,
        package::Package,
        rewrite::{Edit, rewrite},
    },
    pdf::page::Page,
    slides::deck::{Deck, Shape, Slide},
};

/// How many lines a text may stand out of its box. The fonts here may be a little wider than the user's, and wrap sooner.
const SPARE_LINES: f32 = 1.2;
const MAX_SHAPES: usize = 300;

/// Saves a copy that LibreOffice draws as PowerPoint shows it, with its hidden slides.
pub fn save_copy(mut package: Package, copy: &Path) -> Result<(), Error> {
    let is_slide_or_layout = |name: &&str| name.contains("slide") && name.ends_with(".xml");
    let parts = package.names().filter(is_slide_or_layout).map(str::to_owned).collect_vec();
    package.save_edited(copy, &parts.iter().map(String::as_str).collect_vec(), |_, xml| {
        rewrite(xml, "", |tag| match tag.name() {
            "sld" => Edit::Set("show", "1".into()),
            // LibreOffice shrinks such text as it draws it. PowerPoint does only as it is typed, and then saves the scale.
            "normAutofit" if tag.attribute("fontScale").or(tag.attribute("lnSpcReduction")).is_none() => {
                Edit::Replace("noAutofit")
            }
            _ => Edit::Keep,
        })
    })
}

/// A shape that is on the slide, with its text and where that has been drawn.
struct Placed<'a> {
    shape: Shape<'a>,
    rect: Rect,
    text: String,
    found: Option<Found>,
}

pub fn inspect(package: Package, pages: &[Page], findings: &mut Findings) -> Result<(), Error> {
    let mut deck = Deck::open(package)?;
    for (index, (path, page)) in deck.slides.clone().iter().zip(pages).enumerate() {
        let (slide, shown) = (deck.slide(path)?, ShownText::of(page));
        let place = |shape| Placed::new(shape, &shown, page.bounds);
        let placed = slide.shapes().into_iter().take(MAX_SHAPES).filter_map(place).collect_vec();
        for (at, own) in placed.iter().enumerate() {
            let overlap = || placed[..at].iter().find_map(|earlier| own.overlap_with(earlier));
            if let Some((kind, fault)) = own.fault(&slide, page.bounds).or_else(overlap) {
                findings.add(kind, Some(index), &own.name(), &fault);
            }
        }
    }
    Ok(())
}

impl<'a> Placed<'a> {
    fn new(shape: Shape<'a>, shown: &ShownText, bounds: Rect) -> Option<Self> {
        let rect = shape
            .rect
            .filter(|rect| !shape.is_hidden && !shape.is_in_margin() && rect.intersection(bounds).area() > 0.0)?;
        let text = paragraphs(shape.node).join(" ");
        Some(Self { shape, rect, found: shown.find(&text, rect), text })
    }

    fn name(&self) -> String {
        let own = || self.shape.node.find("cNvPr").and_then(|it| it.attribute("name")).unwrap_or_default().to_owned();
        if self.text.trim().is_empty() { own() } else { self.text.clone() }
    }

    fn words(&self) -> &[Rect] {
        self.found.as_ref().map_or(&[], |found| &found.words)
    }

    fn fault(&self, slide: &Slide, bounds: Rect) -> Option<(FindingKind, String)> {
        let node = self.shape.node;
        if node.name == "sp" && self.shape.placeholder().is_some() && self.text.trim().is_empty() {
            let is_filled = node.find("blipFill").or(node.find("oMath")).is_some();
            return (!is_filled)
                .then(|| (FindingKind::EmptyPlaceholder, "is an empty placeholder; fill it or delete it".into()));
        }
        let is_chart = node.name == "graphicFrame" && self.text.is_empty();
        if is_chart && self.rect.intersection(bounds).area() < 0.95 * self.rect.area() {
            return Some((FindingKind::Clipped, "runs off the edge of the slide".into()));
        }
        let (found, drawn) = self.found.as_ref().zip(Rect::around(self.words().iter().copied()))?;
        let line =
            self.words().iter().map(|word| word.height()).sorted_by(f32::total_cmp).nth(self.words().len() / 2)?;
        let is_within = |inner: Rect, outer: Rect| outer.union(inner) == outer;
        let is_at_edge = !is_within(drawn, bounds.grown(-0.5 * line, -2.0 * line));
        let is_over_edge = self.words().iter().any(|word| !is_within(ink(*word), bounds.grown(1.0, 0.0)));
        if is_over_edge || !found.is_whole && is_at_edge && (node.name != "sp" || !is_within(drawn, self.rect)) {
            return Some((FindingKind::Clipped, "runs off the edge of the slide".into()));
        }

        let lineage = slide.lineage(node);
        let bodies = || lineage.iter().filter_map(|shape| shape.at("txBody/bodyPr"));
        let fit = bodies().flat_map(|body| &body.children).find(|child| child.name.to_lowercase().ends_with("autofit"));
        // A table, or a box that grows with its text, has no limit of its own. Nor has a line that does not wrap.
        let grows =
            node.name != "sp" || fit.is_some_and(|fit| fit.name == "spAutoFit") && self.shape.placeholder().is_none();
        let is_turned =
            self.shape.is_rotated || bodies().find_map(|it| it.attribute("vert")).is_some_and(|it| it != "horz");
        let is_one_line = drawn.height() < 1.5 * line;
        let excess = ((drawn.bottom - self.rect.bottom).max(0.0) + (self.rect.top - drawn.top).max(0.0)) / line;
        let overflows = !grows && !is_turned && !is_one_line && excess > SPARE_LINES;
        let lines = chital_protocol::text::count(excess.round() as u32, "line");
        overflows.then(|| (FindingKind::Overflow, format!("overflows its box by about {lines}")))
    }

    /// `earlier` lies behind this shape. Text on a picture is usual, but a picture or a chart on text is not.
    fn overlap_with(&self, earlier: &Self) -> Option<(FindingKind, String)> {
        let is_figure = self.shape.node.name != "sp" && self.text.is_empty();
        let covered = earlier.words().iter().filter(|word| self.rect.contains(word.centre())).count();
        let collides = |own: &Rect| earlier.words().iter().any(|other| own != other && collide(*own, *other));
        let verb = match () {
            () if is_figure && covered > 0 => "covers",
            () if !self.shape.is_rotated && self.text != earlier.text && self.words().iter().any(collides) => {
                "overlaps"
            }
            () => return None,
        };
        Some((FindingKind::Overlap, format!("{verb} “{}”", one_line(&earlier.text, 60))))
    }
}
