//! A PowerPoint presentation as Markdown, slide by slide.

mod background;
mod connectors;
pub mod deck;
mod order;
pub mod text;

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

use chital_protocol::text::one_line;

use self::{
    deck::{Deck, Shape, Slide, placeholder_kind},
    order::Block,
    text::{inherited_text, link_target, text},
};
use crate::{
    Error,
    conversion::Conversion,
    markdown::{Comment, MERGED_LEFT, MERGED_UP, Markdown, annotation, table},
    marks::Mark,
    ooxml::{
        drawing::{self, description},
        package::{Package, Relationships},
        xml::Node,
    },
};

/// A slide with more shapes than this, such as a map, is read in the order of the file.
const MAX_ARRANGED: usize = 500;

pub fn read(conversion: &mut Conversion, package: Package, out: &mut Markdown) -> Result<(), Error> {
    let mut deck = Deck::open(package)?;
    let mut authors = HashMap::new();
    for kind in ["commentAuthors", "authors"] {
        let list = deck.package.related_tree(&deck.rels, kind)?.unwrap_or_default();
        let author = |it: &Node| Some((it.attribute("id")?.to_owned(), it.attribute("name")?.to_owned()));
        authors.extend(list.children.iter().filter_map(author));
    }
    let paths = deck.slides.clone();
    let mut reader = Reader { conversion, deck, authors, repeated: HashSet::new() };
    for (path, number) in paths.iter().zip(1..) {
        if out.has_room() {
            let slide = reader.deck.slide(path)?;
            reader.write_slide(&slide, number, out)?;
            reader.write_notes(&slide, out)?;
            reader.write_comments(&slide, out)?;
        }
    }
    Ok(())
}

struct Reader<'a, 'w> {
    conversion: &'a mut Conversion<'w>,
    deck: Deck,
    /// The names of the comments' authors, by id.
    authors: HashMap<String, String>,
    /// The footers and the layouts' texts that have been written. Each is written once.
    repeated: HashSet<String>,
}

impl Reader<'_, '_> {
    fn write_slide(&mut self, slide: &Slide, number: u64, out: &mut Markdown) -> Result<(), Error> {
        let all = slide.shapes();
        let (margins, mut shapes): (Vec<Shape>, Vec<Shape>) = all.iter().partition(|it| it.is_in_margin());
        let title = shapes.iter().position(|it| it.is_title() && !it.is_hidden).map(|index| shapes.remove(index));
        let name = title.map(|title| one_line(&shape_text(slide, &title, &all), usize::MAX)).unwrap_or_default();
        let hidden = if slide.is_hidden() { " (hidden)" } else { "" };
        out.block(&format!("## Slide {number}{hidden}{}{name}", if name.is_empty() { "" } else { ": " }));

        let (mut placed, mut others) = (Vec::new(), Vec::new());
        for shape in &shapes {
            let content = self.content(slide, shape, &all)?;
            let is_off_slide =
                |rect| self.deck.bounds.is_some_and(|it| it.intersection(rect).grown(1.0, 1.0).area() == 0.0);
            match shape.rect {
                _ if content.is_empty() => {}
                rect if shape.is_hidden || rect.is_some_and(is_off_slide) => others.push(Mark::Hidden.around(&content)),
                // A picture may be the background of all else, and so has no place among the text.
                Some(rect) if shapes.len() <= MAX_ARRANGED && !is_background(shape, &shapes) => {
                    placed.push(Block { rect, is_text: shape.node.name == "sp", text: content });
                }
                _ => others.push(content),
            }
        }
        // Some tools export each slide as a picture of itself.
        if let Some(background) =
            slide.root.at("cSld/bg/bgPr/blipFill").filter(|_| placed.is_empty() && name.is_empty())
        {
            others.push(drawing::picture(
                self.conversion,
                &mut self.deck.package,
                &slide.rels,
                background,
                "background",
            ));
        }
        order::arrange(placed).iter().chain(&others).for_each(|block| out.block(block));
        out.block(&connectors::describe(slide, &all));

        let footers = margins.iter().filter(|it| it.placeholder() != Some("sldNum")).map(|it| ("Footer", it.node));
        let fixed = slide.templates.iter().flat_map(|it| it.find_all("sp")).filter(|it| placeholder_kind(it).is_none());
        for (kind, shape) in footers.chain(fixed.map(|shape| ("On the layout", shape))) {
            let text = text(&slide.rels, shape);
            if !text.is_empty() && self.repeated.insert(annotation(kind, &text)) {
                out.block(&annotation(kind, &text));
            }
        }
        Ok(())
    }

    fn content(&mut self, slide: &Slide, shape: &Shape, all: &[Shape]) -> Result<String, Error> {
        let (node, rels, package) = (shape.node, &slide.rels, &mut self.deck.package);
        let about = description(node.find("cNvPr"));
        let content = match (node.name.as_str(), node.find("graphicData")) {
            ("sp", _) if let Some(fill) = node.at("spPr/blipFill") => {
                let picture = drawing::picture(self.conversion, package, rels, fill, about);
                format!("{}\n{picture}", shape_text(slide, shape, all)).trim_start().into()
            }
            ("sp", _) => shape_text(slide, shape, all),
            ("pic", _) if node.find("videoFile").is_some() => annotation("Video", about),
            ("pic", _) if node.find("audioFile").is_some() => annotation("Audio", about),
            ("pic", _) => drawing::picture(self.conversion, package, rels, node, about),
            (_, Some(data)) => match data.at("tbl") {
                Some(grid) => table(&grid.all("tr").map(|row| cells(rels, row)).collect::<Vec<_>>()),
                None => drawing::graphic(package, rels, data)?.unwrap_or_else(|| annotation("Embedded object", about)),
            },
            (_, None) => String::new(),
        };
        let target = node.find("cNvPr").and_then(|properties| link_target(rels, properties));
        Ok(target.map(|url| format!("{content} <{url}>").trim().into()).unwrap_or(content))
    }

    fn write_notes(&mut self, slide: &Slide, out: &mut Markdown) -> Result<(), Error> {
        let package = &mut self.deck.package;
        let Some(path) = slide.rels.related("notesSlide").find(|path| package.has(path)) else { return Ok(()) };
        let (rels, notes) = (package.relationships(path)?, package.tree(path)?);
        let bodies =
            notes.find_all("sp").into_iter().filter(|shape| matches!(placeholder_kind(shape), Some("body") | None));
        for notes in bodies.map(|body| text(&rels, body)).filter(|notes| !notes.is_empty()) {
            out.block(&format!("[Speaker notes]\n{notes}"));
        }
        Ok(())
    }

    /// Older files have a comment's words in `text`. Newer ones have paragraphs, and replies.
    fn write_comments(&mut self, slide: &Slide, out: &mut Markdown) -> Result<(), Error> {
        let comment = |node: &Node, detail: Option<String>| {
            let paragraphs = || node.at("txBody").map(drawing::paragraphs).unwrap_or_default().join("\n");
            Comment {
                author: node.attribute("authorId").and_then(|id| self.authors.get(id)).cloned().unwrap_or_default(),
                details: detail.into_iter().collect(),
                text: node.at("text").map_or_else(paragraphs, |text| text.text.clone()),
            }
        };
        for path in slide.rels.related("comments") {
            let list = self.deck.package.has(path).then(|| self.deck.package.tree(path)).transpose()?;
            for node in list.iter().flat_map(|list| list.all("cm")) {
                let mark = out.next_comment();
                let status = node.attribute("status").filter(|status| *status != "active").map(str::to_owned);
                out.block(&comment(node, status).footnote(&mark));
                for reply in node.find_all("reply") {
                    let own = out.next_comment();
                    out.block(&comment(reply, Some(format!("reply to {mark}"))).footnote(&own));
                }
            }
        }
        Ok(())
    }
}

fn shape_text(slide: &Slide, shape: &Shape, all: &[Shape]) -> String {
    let own_styles = slide.lineage(shape.node).into_iter().filter_map(|it| it.at("txBody/lstStyle"));
    let is_body = shape.placeholder().is_some() && !shape.is_title();
    let body_style = slide.templates.last().and_then(|master| master.at("txStyles/bodyStyle")).filter(|_| is_body);
    let list_styles: Vec<_> = own_styles.chain(body_style).collect();
    let background = LazyCell::new(|| slide.behind_text(shape, all));
    let is_invisible = |fill: &Node| all.len() <= MAX_ARRANGED && slide.paint(fill).vanishes_on(*background);
    inherited_text(&slide.rels, shape.node, &list_styles, &is_invisible)
}

fn is_background(shape: &Shape, all: &[Shape]) -> bool {
    let is_on_it = |other: &Shape| {
        let is_within = shape.rect.zip(other.rect).is_some_and(|(outer, inner)| outer.contains(inner.centre()));
        is_within && other.node.name == "sp" && other.node.find("t").is_some()
    };
    shape.node.name == "pic" && all.iter().any(is_on_it)
}

fn cells(rels: &Relationships, row: &Node) -> Vec<String> {
    let cell = |cell: &Node| match (cell.flag("hMerge"), cell.flag("vMerge")) {
        (true, _) => MERGED_LEFT.into(),
        (_, true) => MERGED_UP.into(),
        // LibreOffice gives each cell of a table a bullet, which does not show.
        _ => match text(rels, cell) {
            text if cell.find("buChar").is_some() && !text.contains('\n') => {
                text.strip_prefix("- ").unwrap_or(&text).into()
            }
            text => text,
        },
    };
    row.all("tc").map(cell).collect()
}
