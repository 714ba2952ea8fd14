//! A presentation's slides, and where each shape is on them.

use std::{collections::HashMap, rc::Rc};

use crate::{
    Error,
    geometry::Rect,
    ooxml::{
        package::{Package, Relationships},
        paint::Theme,
        xml::Node,
    },
};

const EMU_PER_POINT: f32 = 12_700.0;

pub struct Deck {
    pub package: Package,
    pub rels: Relationships,
    /// The slides' parts, in the order of the show.
    pub slides: Vec<String>,
    pub bounds: Option<Rect>,
    /// Each layout that has been read, with its master, and their theme.
    layouts: HashMap<String, (Rc<Vec<Node>>, Rc<Theme>)>,
}

pub struct Slide {
    pub root: Node,
    pub rels: Relationships,
    /// The slide's layout, and then its master.
    pub templates: Rc<Vec<Node>>,
    pub theme: Rc<Theme>,
}

/// A text box, a picture, or the frame of a table or a chart.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub node: &'a Node,
    pub rect: Option<Rect>,
    pub is_hidden: bool,
    pub is_rotated: bool,
}

impl Deck {
    pub fn open(mut package: Package) -> Result<Self, Error> {
        let (main, rels) = package.main()?;
        let root = package.tree(&main)?;
        let slide = |(id, number): (&Node, u64)| {
            let path = id.relation().and_then(|id| rels.target(id)).map(str::to_owned);
            path.ok_or_else(|| Error::damaged(format_args!("slide {number} is missing")))
        };
        let slides = root
            .at("sldIdLst")
            .iter()
            .flat_map(|list| list.all("sldId"))
            .zip(1..)
            .map(slide)
            .collect::<Result<_, _>>()?;
        let bounds =
            root.at("sldSz").and_then(|size| pair(size, ["cx", "cy"])).map(|(x, y)| Rect::sized(0.0, 0.0, x, y));
        Ok(Self { package, rels, slides, bounds, layouts: HashMap::new() })
    }

    pub fn slide(&mut self, path: &str) -> Result<Slide, Error> {
        let (rels, root) = (self.package.relationships(path)?, self.package.tree(path)?);
        let layout = rels.related("slideLayout").find(|path| self.package.has(path)).unwrap_or_default().to_owned();
        if !layout.is_empty() && !self.layouts.contains_key(&layout) {
            let layout_rels = self.package.relationships(&layout)?;
            let master = self.package.related_tree(&layout_rels, "slideMaster")?;
            let templates = [self.package.tree(&layout)?].into_iter().chain(master).collect();
            let master = layout_rels.related("slideMaster").next().and_then(|it| self.package.relationships(it).ok());
            let theme = master.and_then(|rels| self.package.related_tree(&rels, "theme").ok().flatten());
            self.layouts.insert(layout.clone(), (Rc::new(templates), Rc::new(Theme::new(&theme.unwrap_or_default()))));
        }
        let (templates, theme) = self.layouts.get(&layout).cloned().unwrap_or_default();
        Ok(Slide { root, rels, templates, theme })
    }
}

impl Slide {
    pub fn is_hidden(&self) -> bool {
        matches!(self.root.attribute("show"), Some("0" | "false"))
    }

    /// All shapes from back to front, with groups dissolved.
    pub fn shapes(&self) -> Vec<Shape<'_>> {
        let mut shapes = Vec::new();
        if let Some(tree) = self.root.at("cSld/spTree") {
            self.collect(tree, &mut shapes);
        }
        shapes
    }

    /// The shapes of the layout and the master that are not placeholders.
    pub fn template_shapes(&self) -> Vec<Shape<'_>> {
        let mut shapes = Vec::new();
        self.templates.iter().filter_map(|it| it.at("cSld/spTree")).for_each(|tree| self.collect(tree, &mut shapes));
        shapes.retain(|shape| shape.placeholder().is_none());
        shapes
    }

    /// The shape, and then the placeholders of the layout and the master that it inherits from.
    pub fn lineage<'a>(&'a self, shape: &'a Node) -> Vec<&'a Node> {
        let mut lineage = vec![shape];
        for (level, template) in self.templates.iter().enumerate() {
            let Some(own) = lineage.last().and_then(|last| placeholder(last)) else { break };
            let candidates = template.find_all("sp");
            let find =
                |is_same: &dyn Fn(&Node) -> bool| candidates.iter().find(|it| placeholder(it).is_some_and(is_same));
            // A slide names its layout's placeholder by index, and a layout names its master's by kind.
            let by_index = find(&|other| level == 0 && other.attribute("idx") == own.attribute("idx"));
            lineage.extend(by_index.or_else(|| find(&|other| family(other) == family(own))));
        }
        lineage
    }

    fn collect<'a>(&'a self, group: &'a Node, shapes: &mut Vec<Shape<'a>>) {
        for node in &group.children {
            let is_hidden = node.children.first().and_then(|it| it.at("cNvPr")).is_some_and(|it| it.flag("hidden"));
            let transform = self.lineage(node).into_iter().find_map(transform);
            let rect = transform.and_then(|it| rect(it, "off", "ext"));
            let is_rotated = transform.is_some_and(|it| it.number("rot").unwrap_or(0_i64) != 0);
            match node.name.as_str() {
                "sp" | "pic" | "graphicFrame" => shapes.push(Shape { node, rect, is_hidden, is_rotated }),
                "grpSp" => {
                    let first = shapes.len();
                    self.collect(node, shapes);
                    let spaces = transform.and_then(|it| self::rect(it, "chOff", "chExt")).zip(rect);
                    let is_flipped = transform.is_some_and(|it| it.flag("flipH") || it.flag("flipV"));
                    for member in &mut shapes[first..] {
                        member.is_hidden |= is_hidden;
                        member.is_rotated |= is_rotated || is_flipped;
                        member.rect = member.rect.map(|own| spaces.map_or(own, |(from, to)| mapped(own, from, to)));
                    }
                }
                _ => {}
            }
        }
    }
}

impl Shape<'_> {
    /// The kind of placeholder that it is, such as `title`.
    pub fn placeholder(&self) -> Option<&str> {
        placeholder_kind(self.node)
    }

    pub fn is_title(&self) -> bool {
        matches!(self.placeholder(), Some("title" | "ctrTitle"))
    }

    pub fn is_in_margin(&self) -> bool {
        matches!(self.placeholder(), Some("sldNum" | "dt" | "ftr"))
    }
}

pub fn placeholder_kind(shape: &Node) -> Option<&str> {
    placeholder(shape).map(|placeholder| placeholder.attribute("type").unwrap_or("obj"))
}

fn placeholder(shape: &Node) -> Option<&Node> {
    shape.children.first()?.at("nvPr/ph")
}

/// The kind of the master's placeholder that a placeholder derives from.
fn family(placeholder: &Node) -> &str {
    match placeholder.attribute("type") {
        Some("title" | "ctrTitle") => "title",
        Some(kind @ ("sldNum" | "dt" | "ftr")) => kind,
        _ => "body",
    }
}

fn transform(shape: &Node) -> Option<&Node> {
    ["spPr/xfrm", "xfrm", "grpSpPr/xfrm"].iter().find_map(|path| shape.at(path))
}

fn rect(transform: &Node, offset: &str, extent: &str) -> Option<Rect> {
    let ((left, top), (width, height)) =
        (pair(transform.at(offset)?, ["x", "y"])?, pair(transform.at(extent)?, ["cx", "cy"])?);
    Some(Rect::sized(left, top, width, height))
}

fn pair(node: &Node, names: [&str; 2]) -> Option<(f32, f32)> {
    let [x, y] = names.map(|name| node.number::<i64>(name).map(|emu| emu as f32 / EMU_PER_POINT));
    x.zip(y)
}

/// A group gives its members coordinates of their own, in which the group is `from`.
fn mapped(own: Rect, from: Rect, to: Rect) -> Rect {
    let scale = |new: f32, old: f32| if old > 0.0 { new / old } else { 1.0 };
    let (across, down) = (scale(to.width(), from.width()), scale(to.height(), from.height()));
    let (left, top) = (to.left + (own.left - from.left) * across, to.top + (own.top - from.top) * down);
    Rect::sized(left, top, own.width() * across, own.height() * down)
}
