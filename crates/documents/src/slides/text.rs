//! The text of a shape or of a table's cell, with its bullets and marks.

use chital_html::symbols;

use crate::{
    markdown::link,
    marks::{Mark, MarkedText},
    ooxml::{math, numerals::numeral, package::Relationships, xml::Node},
};

const BULLETS: [&str; 4] = ["buNone", "buAutoNum", "buChar", "buBlip"];

pub fn text(rels: &Relationships, shape: &Node) -> String {
    inherited_text(rels, shape, &Vec::from_iter(shape.at("txBody/lstStyle")), &|_| false)
}

/// The first of `list_styles` that says so gives a paragraph its bullet. `is_invisible` is asked about the `solidFill`
/// of each run that has one.
pub fn inherited_text(
    rels: &Relationships,
    shape: &Node,
    list_styles: &[&Node],
    is_invisible: &dyn Fn(&Node) -> bool,
) -> String {
    let (mut lines, mut counts) = (Vec::new(), [0_u32; 9]);
    for paragraph in shape.all("txBody").flat_map(|body| body.all("p")) {
        let line = line(rels, paragraph, is_invisible);
        if line.trim().is_empty() {
            continue;
        }
        let depth = paragraph.at("pPr").and_then(|format| format.number("lvl")).unwrap_or(0_usize).min(8);
        let before = counts[depth];
        counts[depth..].fill(0);
        let level = format!("lvl{}pPr", depth + 1);
        let formats = paragraph.at("pPr").into_iter().chain(list_styles.iter().filter_map(|style| style.at(&level)));
        let label = match formats.flat_map(|format| &format.children).find(|it| BULLETS.contains(&it.name.as_str())) {
            Some(rule) if rule.name == "buAutoNum" => {
                counts[depth] = before + 1;
                let number = rule.number("startAt").unwrap_or(1_u32).saturating_add(before);
                label(number, rule.attribute("type").unwrap_or(""))
            }
            Some(rule) if rule.name != "buNone" => "- ".into(),
            _ => String::new(),
        };
        lines.push(format!("{}{label}{}", "  ".repeat(depth), line.trim()));
    }
    lines.join("\n")
}

/// The address that a run's or a shape's properties link to, unless it is another slide.
pub fn link_target<'a>(rels: &'a Relationships, properties: &Node) -> Option<&'a str> {
    rels.target(properties.at("hlinkClick")?.relation()?).filter(|url| url.contains(':'))
}

pub fn line(rels: &Relationships, paragraph: &Node, is_invisible: &dyn Fn(&Node) -> bool) -> String {
    let (mut line, plain) = (MarkedText::default(), Node::default());
    for run in &paragraph.children {
        let format = run.at("rPr").unwrap_or(&plain);
        let font = |name| format.at(name).and_then(|font| font.attribute("typeface")).unwrap_or_default();
        let text = match run.name.as_str() {
            "br" => "\n".into(),
            "m" => run.children.iter().map(math::formula).collect(),
            _ => symbols::translate(run.at("t").map_or("", |text| &text.text), font("latin")).into_owned(),
        };
        let text = symbols::translate_private(&text, font("sym"));
        let hidden =
            format.at("solidFill").filter(|fill| is_invisible(fill) && !is_decorated(format)).map(|_| Mark::Hidden);
        let struck = format.attribute("strike").filter(|kind| *kind != "noStrike").map(|_| Mark::Struck);
        // The strict form of the format writes `30%` where the usual one writes `30000`.
        let position = match format.attribute("baseline").and_then(|it| it.trim_end_matches('%').parse().ok()) {
            Some(1_i32..) => Some(Mark::Raised),
            Some(..=-1) => Some(Mark::Lowered),
            _ => None,
        };
        let text = link_target(rels, format).map(|url| link(&text, url)).unwrap_or(text);
        line.push(&text, &hidden.into_iter().chain(struck).chain(position).collect::<Vec<_>>());
    }
    line.finish()
}

/// An outline, a shadow or a highlight makes letters show on their own colour.
fn is_decorated(format: &Node) -> bool {
    ["ln/solidFill", "effectLst/outerShdw", "effectLst/glow", "highlight"].iter().any(|it| format.at(it).is_some())
}

/// `scheme` names the digits and then the punctuation, as in `alphaLcParenR`.
fn label(number: u32, scheme: &str) -> String {
    let formats = [
        ("alphaLc", "lowerLetter"),
        ("alphaUc", "upperLetter"),
        ("romanLc", "lowerRoman"),
        ("romanUc", "upperRoman"),
        ("circleNum", "decimalEnclosedCircle"),
        ("ea1", "chineseCounting"),
    ];
    let number = numeral(number, formats.iter().find(|(name, _)| scheme.starts_with(name)).map_or("", |pair| pair.1));
    match scheme {
        _ if scheme.ends_with("ParenBoth") => format!("({number}) "),
        _ if scheme.ends_with("ParenR") => format!("{number}) "),
        _ if scheme.ends_with("Plain") => format!("{number} "),
        _ => format!("{number}. "),
    }
}
