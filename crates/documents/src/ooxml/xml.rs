//! Parses XML into small trees of bounded depth, so that readers may recurse. Names lose their namespace prefixes.

use std::io::BufRead;
use std::str::FromStr;

use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::Error;

const MAX_DEPTH: usize = 128;
/// The most nodes in memory at once: those of a whole part, or of one table if the part is streamed.
const MAX_NODES: usize = 3_000_000;
/// These elements are only styling, and make up most of a table, so they are dropped.
const IGNORED: [&str; 8] = ["sz", "szCs", "lang", "spacing", "ind", "tcW", "tcBorders", "tcMar"];

#[derive(Default)]
pub struct Node {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
    pub text: String,
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key.rsplit(':').next() == Some(name)).map(|(_, value)| value.as_str())
    }

    pub fn number<N: FromStr>(&self, attribute: &str) -> Option<N> {
        self.attribute(attribute)?.parse().ok()
    }

    /// Returns `r:id`. The prefix matters, since an element may also have a plain `id`.
    pub fn relation(&self) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key.ends_with(":id")).map(|(_, value)| value.as_str())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Node> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The element at a path such as `pPr/numPr`.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('/').try_fold(self, |node, name| node.all(name).next())
    }

    pub fn value(&self, path: &str) -> Option<&str> {
        self.at(path)?.attribute("val")
    }

    pub fn number_at<N: FromStr>(&self, path: &str) -> Option<N> {
        self.at(path)?.number("val")
    }

    /// A switch is on if its element is there and does not say otherwise.
    pub fn is_on(&self, path: &str) -> bool {
        self.at(path).is_some_and(|switch| !matches!(switch.attribute("val"), Some("0" | "false" | "off")))
    }

    /// Whether an attribute is there, and is true.
    pub fn flag(&self, attribute: &str) -> bool {
        matches!(self.attribute(attribute), Some("1" | "true"))
    }

    /// All the text in the `t` elements below it.
    pub fn plain_text(&self) -> String {
        self.find_all("t").iter().map(|run| run.text.as_str()).collect()
    }

    /// The first element of that name at any depth.
    pub fn find(&self, name: &str) -> Option<&Node> {
        self.children.iter().find_map(|child| if child.name == name { Some(child) } else { child.find(name) })
    }

    /// The outermost elements of that name at any depth.
    pub fn find_all(&self, name: &str) -> Vec<&Node> {
        self.children
            .iter()
            .flat_map(|child| if child.name == name { vec![child] } else { child.find_all(name) })
            .collect()
    }

    fn new(tag: &BytesStart) -> Result<Self, Error> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(Error::damaged)?;
            let key = attribute.key.into_inner();
            if !key.starts_with("xmlns") && !key.starts_with("w:rsid") {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(Error::damaged)?;
                attributes.push((key.into(), value.into()));
            }
        }
        attributes.shrink_to_fit();
        Ok(Self { name: tag.local_name().into_inner().into(), attributes, ..Self::default() })
    }

    /// Returns the nodes that replace this one. Among alternatives, the first with text or a chart is chosen, or else the first.
    fn resolved(mut self) -> Vec<Node> {
        self.children.shrink_to_fit();
        match self.name.as_str() {
            "AlternateContent" => {
                let has_content = |choice: &Node| choice.find("t").or_else(|| choice.find("chart")).is_some();
                let chosen = self.children.iter().position(has_content).unwrap_or(0);
                self.children.into_iter().nth(chosen).map(|choice| choice.children).unwrap_or_default()
            }
            name if IGNORED.contains(&name) => Vec::new(),
            _ => vec![self],
        }
    }
}

/// Returns the root element. The children of `container` go to `visit` instead, one by one, until it returns false.
pub fn parse(bytes: &[u8], container: &str, mut visit: impl FnMut(Node) -> Result<bool, Error>) -> Result<Node, Error> {
    let mut reader = Reader::from_reader(bytes);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut node_count) = (Vec::<Node>::new(), 0);
    loop {
        match (reader.read_event().map_err(Error::damaged)?, open.last_mut()) {
            (Event::Start(tag), _) => {
                open.push(Node::new(&tag)?);
                if open.len() > MAX_DEPTH {
                    return Err(Error::Limit(format!("its elements are nested more than {MAX_DEPTH} deep")));
                }
            }
            (Event::End(_), _) => {
                let node = open.pop().unwrap_or_default();
                let is_near_root = open.len() <= 2;
                let Some(parent) = open.last_mut() else { return Ok(node) };
                for node in node.resolved() {
                    node_count += 1;
                    if !is_near_root || parent.name != container {
                        parent.children.push(node);
                    } else if visit(node)? {
                        node_count = 0;
                    } else {
                        return Ok(Node::default());
                    }
                }
                if node_count > MAX_NODES {
                    return Err(Error::Limit(format!("one table or slide has more than {MAX_NODES} elements")));
                }
            }
            (Event::Text(text), Some(node)) if node.children.is_empty() => node.text += &text.xml10_content(),
            (Event::CData(text), Some(node)) => node.text += &text.xml10_content(),
            (Event::GeneralRef(name), Some(node)) => match name.resolve_char_ref() {
                Ok(Some(character)) => node.text.push(character),
                _ => node.text += resolve_predefined_entity(&name).unwrap_or("\u{FFFD}"),
            },
            (Event::Eof, _) => return Err(Error::damaged("its XML ends too soon")),
            _ => {}
        }
    }
}

pub fn root_name(source: impl BufRead) -> Result<String, Error> {
    let (mut reader, mut buffer) = (Reader::from_reader(source), Vec::new());
    loop {
        match reader.read_event_into(&mut buffer).map_err(Error::damaged)? {
            Event::Start(tag) | Event::Empty(tag) => return Ok(tag.local_name().into_inner().into()),
            Event::Eof => return Err(Error::damaged("its main part is empty")),
            _ => {}
        }
    }
}
