//! Works out the numbers that Word shows before paragraphs. The file holds only the rules.

use std::collections::HashMap;

use chital_protocol::text::head;

use crate::ooxml::{numerals::numeral, xml::Node};

const LEVELS: usize = 9;

struct Level {
    start: u32,
    format: String,
    /// The label's template, such as `第%1条` or `%1.%2`.
    pattern: String,
    style: Option<String>,
    /// Whether the label shows all levels in Arabic digits, as in 3.2 under 第三条.
    is_legal: bool,
    /// The count starts again after a paragraph whose level is less than this.
    restart: usize,
}

type Levels = HashMap<usize, Level>;

struct List {
    definition: u32,
    overrides: Levels,
    /// The start values that this list overrides, by level. Each is used once.
    starts: HashMap<usize, u32>,
}

#[derive(Default)]
pub struct Numbering {
    definitions: HashMap<u32, Levels>,
    lists: HashMap<u32, List>,
    /// The counters are kept by definition, since lists that share a definition continue each other.
    counts: HashMap<u32, [Option<u32>; LEVELS]>,
}

impl Numbering {
    pub fn new(root: &Node) -> Self {
        let definitions = || root.all("abstractNum").filter_map(|node| Some((node.number("abstractNumId")?, node)));
        // A definition may do no more than name a list style, whose levels are then in another definition.
        let styles: HashMap<_, u32> =
            definitions().filter_map(|(id, node)| Some((node.value("styleLink")?, id))).collect();
        let links: HashMap<u32, u32> =
            definitions().filter_map(|(id, node)| Some((id, *styles.get(node.value("numStyleLink")?)?))).collect();
        let list = |node: &Node| {
            let definition = node.number_at("abstractNumId")?;
            let start = |change: &Node| Some((change.number("ilvl")?, change.number_at("startOverride")?));
            let list = List {
                definition: links.get(&definition).copied().unwrap_or(definition),
                overrides: node.all("lvlOverride").flat_map(levels).collect(),
                starts: node.all("lvlOverride").filter_map(start).collect(),
            };
            Some((node.number("numId")?, list))
        };
        Self {
            definitions: definitions().map(|(id, node)| (id, levels(node))).collect(),
            lists: root.all("num").filter_map(list).collect(),
            counts: HashMap::new(),
        }
    }

    /// Counts a paragraph, and gives its level and its label. A bullet's label is `-`.
    pub fn next(&mut self, list: u32, depth: Option<usize>, style: Option<&str>) -> Option<(usize, String)> {
        let List { definition, overrides, starts } = self.lists.get_mut(&list)?;
        let defined = self.definitions.get(definition)?;
        let level = |depth: usize| overrides.get(&depth).or(defined.get(&depth));
        let start = |depth| level(depth).map_or(1, |level| level.start);
        let has_style =
            |depth: &usize| style.is_some() && level(*depth).and_then(|level| level.style.as_deref()) == style;
        let depth = depth.or_else(|| (0..LEVELS).find(has_style)).unwrap_or(0);
        let own = level(depth)?;
        let counts = self.counts.entry(*definition).or_default();
        for (at, count) in counts.iter_mut().enumerate() {
            if at <= depth {
                let next = count.map(|count| count.saturating_add(u32::from(at == depth)));
                *count = starts.remove(&at).or(next).or(Some(start(at)));
            } else if level(at).is_none_or(|level| depth < level.restart) {
                *count = None;
            }
        }
        if own.format == "bullet" {
            return Some((depth, "-".into()));
        }
        let mut label = own.pattern.clone();
        for (at, count) in counts.iter().enumerate().filter(|_| own.pattern.contains('%')) {
            let format = level(at).map_or("", |level| &level.format);
            let format = if own.is_legal && format != "decimalZero" { "decimal" } else { format };
            label = label.replace(&format!("%{}", at + 1), &numeral(count.unwrap_or(start(at)), format));
        }
        Some((depth, label))
    }
}

fn levels(parent: &Node) -> Levels {
    let level = |node: &Node| {
        let level = Level {
            start: node.number_at("start").unwrap_or(0),
            format: node.value("numFmt").unwrap_or_default().into(),
            pattern: head(node.value("lvlText").unwrap_or_default(), 256).into(),
            style: node.value("pStyle").map(Into::into),
            is_legal: node.is_on("isLgl"),
            restart: node.number_at("lvlRestart").unwrap_or(LEVELS),
        };
        Some((node.number("ilvl").filter(|depth| *depth < LEVELS)?, level))
    };
    parent.all("lvl").filter_map(level).collect()
}
