//! Pictures, charts and diagrams, which Word, PowerPoint and Excel store alike.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    package::{Package, Relationships},
    xml::Node,
};
use crate::{
    Error,
    conversion::Conversion,
    markdown::{annotation, not_read, table},
    slides,
    workbook::numbers::NumberFormat,
};

/// The cap on a table's width keeps series with few points from costing a whole column each.
const MAX_SERIES_IN_TABLE: usize = 32;

/// The alt text among a drawing's properties.
pub fn description(properties: Option<&Node>) -> &str {
    let texts = ["descr", "alt", "title"].into_iter().filter_map(|name| properties?.attribute(name));
    texts.into_iter().find(|text| !text.trim().is_empty()).unwrap_or_default()
}

/// The mark for the picture within `node`, with any text that OCR finds in it.
pub fn picture(
    conversion: &mut Conversion,
    package: &mut Package,
    rels: &Relationships,
    node: &Node,
    about: &str,
) -> String {
    let id = node.find("blip").and_then(|blip| blip.attribute("embed")).or_else(|| node.find("imagedata")?.relation());
    let bytes = id.and_then(|id| package.bytes(rels.target(id)?).ok());
    conversion.picture(about, &bytes.unwrap_or_default())
}

/// The text of the chart or the SmartArt that a `graphicData` element refers to.
pub fn graphic(package: &mut Package, rels: &Relationships, data: &Node) -> Result<Option<String>, Error> {
    let (kind, id) = match (data.at("chart"), data.at("relIds")) {
        (Some(chart), _) => ("Chart", chart.relation()),
        (_, Some(diagram)) => ("Diagram", diagram.attribute("dm")),
        _ => return Ok(None),
    };
    let Some(path) = id.and_then(|id| rels.target(id)).filter(|path| package.has(path)) else {
        return Ok(Some(annotation(kind, "its data is missing")));
    };
    let root = match package.tree(path) {
        Err(Error::Damaged(why)) => {
            return Ok(Some(not_read(&format!("a chart or a diagram, which is damaged ({why})"))));
        }
        root => root?,
    };
    Ok(Some(if kind == "Chart" { chart(&root) } else { annotation(kind, &paragraphs(&root).join("; ")) }))
}

/// The text of each paragraph that has some.
pub fn paragraphs(node: &Node) -> Vec<String> {
    let line = |paragraph| slides::text::line(&Relationships::default(), paragraph, &|_| false);
    node.find_all("p").into_iter().map(line).filter(|text| !text.is_empty()).collect()
}

/// Writes a table with a row for each category and a column for each series. Other categories start a new table.
fn chart(root: &Node) -> String {
    // The titles of the axes often give the units.
    let title = |node: &Node| node.find("v").map_or_else(|| paragraphs(node).join(" "), |cached| cached.text.clone());
    let titles = root.find_all("title").into_iter().map(title).filter(|title| !title.is_empty());
    let mut blocks = vec![annotation("Chart", &titles.collect::<Vec<_>>().join("; "))];
    let mut series: Vec<_> = root.find_all("ser").into_iter().flat_map(Series::classic).collect();
    series.extend(root.at("chartData").iter().flat_map(|all| all.all("data")).map(Series::extended));
    for group in series.chunk_by(|a, b| a.labels == b.labels).flat_map(|group| group.chunks(MAX_SERIES_IN_TABLE)) {
        let mut header = vec![String::new()];
        let labels = group.iter().take(1).flat_map(|series| &series.labels);
        let mut rows: BTreeMap<_, _> = labels.map(|(index, label)| (*index, vec![label.clone()])).collect();
        for series in group {
            for (index, value) in &series.values {
                let row = rows.entry(*index).or_insert_with(|| vec![(u64::from(*index) + 1).to_string()]);
                row.resize(header.len(), String::new());
                row.push(value.clone());
            }
            header.push(series.name.clone());
        }
        if !rows.is_empty() {
            blocks.push(table(&std::iter::once(header).chain(rows.into_values()).collect::<Vec<_>>()));
        }
    }
    let ranges = series.iter().flat_map(|series| &series.unsaved).unique().join(", ");
    blocks.extend((!ranges.is_empty()).then(|| annotation("The chart has no saved values for", &ranges)));
    blocks.join("\n\n")
}

struct Series {
    name: String,
    labels: BTreeMap<u32, String>,
    values: BTreeMap<u32, String>,
    /// The cells that it refers to, where the chart has no copy of their values.
    unsaved: Vec<String>,
}

impl Series {
    /// A bubble chart's sizes become a series of their own, and so do labels that say more than a point's value.
    fn classic(series: &Node) -> impl Iterator<Item = Self> {
        let (labels, values) = (series.at("cat").or(series.at("xVal")), series.at("val").or(series.at("yVal")));
        let name = series.at("tx").and_then(|name| name.find("v")).map(|name| name.text.clone());
        let sizes = series.at("bubbleSize").map(|sizes| Self::new("Size".into(), labels, Some(sizes)));
        let point_labels = Some(point_labels(series)).filter(|it| !it.is_empty());
        let point_labels = point_labels.map(|values| Self { values, ..Self::new("Label".into(), labels, None) });
        std::iter::once(Self::new(name.unwrap_or_default(), labels, values)).chain(sizes).chain(point_labels)
    }

    /// Waterfalls, funnels and the other newer charts keep their data apart from their series.
    fn extended(data: &Node) -> Self {
        Self::new(String::new(), data.at("strDim"), data.at("numDim"))
    }

    fn new(name: String, labels: Option<&Node>, values: Option<&Node>) -> Self {
        let empty = [labels, values].into_iter().flatten().filter(|source| source.find("pt").is_none());
        let unsaved = empty.filter_map(|source| source.find("f")).map(|range| range.text.clone()).collect();
        Self {
            name,
            labels: labels.map(categories).unwrap_or_default(),
            values: values.map(points).unwrap_or_default(),
            unsaved,
        }
    }
}

/// The labels that are taken from cells, or typed by hand. One that holds a field only repeats a value.
fn point_labels(series: &Node) -> BTreeMap<u32, String> {
    let mut labels = series.find("datalabelsRange").map(points).unwrap_or_default();
    for label in series.find_all("dLbl") {
        let typed = label.at("tx").filter(|it| it.find("fld").is_none()).map(|it| paragraphs(it).join(" "));
        labels.extend(label.number_at("idx").zip(typed.filter(|text| !text.is_empty())));
    }
    labels
}

/// The levels of categories are saved from the innermost outward. An outer label, such as a year, is saved only at the
/// first point that it covers.
fn categories(source: &Node) -> BTreeMap<u32, String> {
    let levels = source.find_all("lvl").into_iter().map(points).collect_vec();
    let Some((innermost, outer)) = levels.split_first().filter(|_| levels.len() > 1) else { return points(source) };
    let label = |index: &u32| {
        let covering = outer.iter().rev().filter_map(|level| Some(level.range(..=index).next_back()?.1));
        covering.chain(innermost.get(index)).join(" / ")
    };
    levels.iter().flat_map(BTreeMap::keys).map(|index| (*index, label(index))).collect()
}

fn points(source: &Node) -> BTreeMap<u32, String> {
    let format = NumberFormat::new(source.find("formatCode").map_or("", |code| &code.text));
    let is_number = source.at("numRef").or(source.at("numLit")).is_some() || source.name == "numDim";
    let point = |point: &Node| {
        let value = &point.at("v").unwrap_or(point).text;
        let text = value.parse().ok().filter(|_| is_number).map_or_else(|| value.clone(), |it| format.show(it, false));
        Some((point.number("idx")?, text))
    };
    source.find_all("pt").into_iter().filter_map(point).collect()
}
