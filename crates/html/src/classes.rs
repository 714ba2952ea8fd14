//! The marks that classes give, by the page's own simple style rules and by the conventions of common style sheets.

use std::collections::HashMap;

use dom_query::{Document, NodeRef};

use crate::marks::{HIDDEN, mark_of_style};

const CONVENTIONS: [(&str, &str); 4] =
    [("hidden", HIDDEN), ("d-none", HIDDEN), ("sortkey", HIDDEN), ("line-through", "s")];
/// As in `hidden md:block`, which shows on a wide screen.
const RESPONSIVE: [&str; 6] = ["sm:", "md:", "lg:", "d-sm-", "d-md-", "d-lg-"];
const MAX_RULES_PER_CLASS: usize = 32;

/// The rules, by the last class in their selectors.
pub struct Classes(HashMap<String, Vec<Rule>>);

/// A rule whose selector is classes with an optional tag, such as `span.price.old`.
struct Rule {
    tag: String,
    classes: Vec<String>,
    /// `None` is a rule that shows the element, and so overrides one that hides it.
    mark: Option<&'static str>,
}

impl Classes {
    pub fn of(page: &Document) -> Self {
        let mut all = Self(HashMap::new());
        CONVENTIONS.iter().for_each(|(class, mark)| all.add(&format!(".{class}"), Some(mark)));
        let sheets = without_comments(&page.select("style:not([media=print])").text());
        let mut depth = 0_usize;
        for rule in sheets.split('}') {
            // The rules within `@media` may not apply, so only those at the top count.
            let is_at_top = depth == 0;
            depth = (depth + rule.matches('{').count()).saturating_sub(1);
            let Some((selectors, declarations)) = rule.split_once('{').filter(|_| is_at_top) else { continue };
            let mark = mark_of_style(declarations);
            if mark.is_some() || declarations.contains("display") {
                selectors.split(',').for_each(|selector| all.add(selector.trim(), mark));
            }
        }
        all
    }

    fn add(&mut self, selector: &str, mark: Option<&'static str>) {
        let mut parts = selector.split('.').map(String::from);
        let (tag, classes) = (parts.next().unwrap_or_default().to_ascii_lowercase(), parts.collect::<Vec<_>>());
        let Some(last) = classes.last() else { return };
        let rules = self.0.entry(last.clone()).or_default();
        if rules.len() < MAX_RULES_PER_CLASS {
            rules.push(Rule { tag, classes, mark });
        }
    }

    pub fn mark(&self, node: &NodeRef) -> Option<&'static str> {
        let names = node.attr("class")?;
        let applies = |rule: &&Rule| {
            (rule.tag.is_empty() || node.has_name(&rule.tag)) && rule.classes.iter().all(|it| node.has_class(it))
        };
        let rules: Vec<&Rule> =
            names.split_whitespace().filter_map(|class| self.0.get(class)).flatten().filter(applies).collect();
        let is_shown = rules.iter().any(|rule| rule.mark.is_none()) || RESPONSIVE.iter().any(|it| names.contains(it));
        rules.iter().filter_map(|rule| rule.mark).find(|mark| *mark != HIDDEN || !is_shown)
    }
}

fn without_comments(sheet: &str) -> String {
    let mut pieces = sheet.split("/*");
    let first = pieces.next().unwrap_or_default();
    let after_comments = pieces.filter_map(|piece| Some(piece.split_once("*/")?.1));
    std::iter::once(first).chain(after_comments).collect::<String>().replace("<!--", "")
}
