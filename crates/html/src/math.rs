//! Writes a page's formulas as LaTeX between dollar signs.

use dom_query::{Document, NodeRef};
use itertools::Itertools;

use crate::{is_one_of, verbatim};

/// KaTeX, MathJax and MediaWiki put a formula in these twice: once as MathML, and once drawn.
const WRAPPERS: &str = ".katex:has(math), mjx-container:has(math), .mwe-math-element:has(math)";

pub fn replace(page: &Document) {
    for selector in [WRAPPERS, "math", "script[type^='math/tex']"] {
        for node in page.select(selector).nodes() {
            let math = node.descendants_it().find(|it| it.has_name("math")).unwrap_or(*node);
            let is_tex = |it: &NodeRef| it.attr("encoding").is_some_and(|it| it.ends_with("x-tex"));
            let source = math.attr("alttext").or_else(|| math.descendants_it().find(is_tex).map(|it| it.text()));
            let formula = source.map_or_else(|| latex(&math), String::from);
            node.replace_with(&verbatim::node(node, &format!("${}$", formula.split_whitespace().join(" "))));
        }
    }
}

fn latex(node: &NodeRef) -> String {
    let children = node.element_children();
    if children.is_empty() {
        return node.text().trim().into();
    }
    let is_shown = |child: &&NodeRef| !is_one_of(child, &["annotation", "annotation-xml", "mphantom"]);
    let parts: Vec<String> = children.iter().filter(is_shown).map(latex).collect();
    let fence = |name, default: &str| node.attr(name).map_or(default.into(), String::from);
    match (&*node.node_name().unwrap_or_default(), &parts[..]) {
        ("mfrac", [over, under]) => format!(r"\frac{{{over}}}{{{under}}}"),
        ("msup" | "mover", [base, above]) => format!("{}^{{{above}}}", group(base)),
        ("msub" | "munder", [base, below]) => format!("{}_{{{below}}}", group(base)),
        ("msubsup" | "munderover", [base, below, above]) => format!("{}_{{{below}}}^{{{above}}}", group(base)),
        ("msqrt", _) => format!(r"\sqrt{{{}}}", parts.concat()),
        ("mroot", [base, degree]) => format!(r"\sqrt[{degree}]{{{base}}}"),
        ("mfenced", _) => fence("open", "(") + &parts.join(", ") + &fence("close", ")"),
        ("mtable", _) => format!(r"\begin{{matrix}}{}\end{{matrix}}", parts.join(r" \\ ")),
        ("mtr", _) => parts.join(" & "),
        ("mmultiscripts", _) => parts.join(" "),
        _ => parts.concat(),
    }
}

fn group(base: &str) -> String {
    if base.chars().all(char::is_alphanumeric) || base.chars().count() == 1 {
        base.into()
    } else {
        format!("{{{base}}}")
    }
}
