//! Compares each slide's shapes with where their text has been drawn.

use std::path::Path;

use chital_protocol::text::{count, one_line};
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
        if self.is_empty_placeholder() {
            Some((FindingKind::EmptyPlaceholder, "is an empty placeholder; fill it or delete it".into()))
        } else if self.is_clipped(bounds) {
            Some((FindingKind::Clipped, "runs off the edge of the slide".into()))
        } else {
            self.overflow(slide).map(|fault| (FindingKind::Overflow, fault))
        }
    }

    fn is_text_box(&self) -> bool {
        self.shape.node.name == "sp"
    }

    fn is_empty_placeholder(&self) -> bool {
        let is_filled = self.shape.node.find("blipFill").or(self.shape.node.find("oMath")).is_some();
        self.is_text_box() && self.shape.placeholder().is_some() && self.text.trim().is_empty() && !is_filled
    }

    /// The area that its text is drawn in, and the height of a usual line.
    fn drawn(&self) -> Option<(Rect, f32)> {
        let heights = self.words().iter().map(|word| word.height()).sorted_by(f32::total_cmp);
        Rect::around(self.words().iter().copied()).zip(heights.into_iter().nth(self.words().len() / 2))
    }

    /// Text beyond the slide is not in the PDF, so a clipped text is one that breaks off near an edge.
    fn is_clipped(&self, bounds: Rect) -> bool {
        let Some((drawn, line)) = self.drawn() else {
            let is_chart = self.shape.node.name == "graphicFrame" && self.text.is_empty();
            return is_chart && self.rect.intersection(bounds).area() < 0.95 * self.rect.area();
        };
        let is_within = |inner: Rect, outer: Rect| outer.union(inner) == outer;
        let breaks_off = self.found.as_ref().is_some_and(|found| !found.is_whole);
        let is_near_edge = !is_within(drawn, bounds.grown(-0.5 * line, -2.0 * line));
        let has_left_its_box = !self.is_text_box() || !is_within(drawn, self.rect);
        breaks_off && is_near_edge && has_left_its_box
            || self.words().iter().any(|word| !is_within(ink(*word), bounds.grown(1.0, 0.0)))
    }

    fn overflow(&self, slide: &Slide) -> Option<String> {
        let ((drawn, line), lineage) = (self.drawn()?, slide.lineage(self.shape.node));
        let bodies = || lineage.iter().filter_map(|shape| shape.at("txBody/bodyPr"));
        let fit = bodies().flat_map(|body| &body.children).find(|child| child.name.to_lowercase().ends_with("autofit"));
        // A table, or a box that grows with its text, has no limit of its own.
        let grows =
            !self.is_text_box() || fit.is_some_and(|it| it.name == "spAutoFit") && self.shape.placeholder().is_none();
        let is_turned =
            self.shape.is_rotated || bodies().find_map(|it| it.attribute("vert")).is_some_and(|it| it != "horz");
        if grows || is_turned {
            return None;
        }
        let beyond = drawn.union(self.rect);
        let (extra_lines, extra_width) =
            ((beyond.height() - self.rect.height()) / line, beyond.width() - self.rect.width());
        // A line that does not wrap is a fault only if its box can be seen.
        let node = self.shape.node;
        let is_visible =
            node.at("spPr/solidFill").is_some() || node.at("style").is_some() && node.at("spPr/noFill").is_none();
        if extra_lines > SPARE_LINES && drawn.height() > 1.5 * line {
            Some(format!("overflows its box by about {}", count(extra_lines.round() as u32, "line")))
        } else {
            (is_visible && extra_width > line + 0.2 * drawn.width()).then(|| "is wider than its box".into())
        }
    }

    /// `earlier` lies behind this shape. Text on a picture is usual, but a picture or a chart on text is not.
    fn overlap_with(&self, earlier: &Self) -> Option<(FindingKind, String)> {
        let is_figure = !self.is_text_box() && self.text.is_empty();
        let covered = earlier.words().iter().filter(|word| self.rect.contains(word.centre())).count();
        let collides = |own: &Rect| earlier.words().iter().any(|other| own != other && collide(*own, *other));
        let overlaps = !self.shape.is_rotated && self.text != earlier.text && self.words().iter().any(collides);
        let verb = if is_figure && covered > 0 { "covers" } else { overlaps.then_some("overlaps")? };
        Some((FindingKind::Overlap, format!("{verb} “{}”", one_line(&earlier.text, 60))))
    }
}
