//! Marks the text whose formatting changes what it means: raised, lowered, struck, inserted, deleted or hidden.

use std::collections::HashMap;

use dom_query::{Document, NodeRef};

use crate::{Budget, is_one_of, text_bytes, verbatim};

/// Text cannot stand directly in these elements, so their children are marked instead.
const CONTAINERS: [&str; 8] = ["table", "thead", "tbody", "tfoot", "tr", "ul", "ol", "dl"];
const HIDDEN: &str = "hidden";

/// The mark that each class gives, by the page's own simple style rules and by the conventions of common style sheets.
pub struct Classes(HashMap<String, &'static str>);

impl Classes {
    pub fn of(page: &Document) -> Self {
        let conventions = [("hidden", HIDDEN), ("d-none", HIDDEN), ("sortkey", HIDDEN), ("line-through", "s")];
        let mut classes: HashMap<String, _> = conventions.map(|(class, mark)| (class.into(), mark)).into();
        let sheets = page.select("style:not([media=print])").text();
        // A rule within `@media` has a second brace before it, and so no plain selector. Its depth keeps the rest out.
        let mut depth = 0_usize;
        for rule in sheets.split('}') {
            let is_at_top = depth == 0;
            depth = (depth + rule.matches('{').count()).saturating_sub(1);
            let Some((selectors, declarations)) = rule.split_once('{').filter(|_| is_at_top) else { continue };
            let Some(mark) = mark_of_style(declarations) else { continue };
            let names = selectors.split(',').filter_map(|selector| selector.trim().strip_prefix('.'));
            classes.extend(names.map(|name| (name.into(), mark)));
        }
        Self(classes)
    }

    fn mark(&self, classes: &str) -> Option<&'static str> {
        // As in `hidden md:block`, which shows on a wide screen.
        let is_responsive = ["md:", "lg:", "sm:", "d-md-", "d-lg-", "d-sm-"].iter().any(|it| classes.contains(it));
        let mark = classes.split_whitespace().find_map(|class| self.0.get(class).copied());
        mark.filter(|mark| *mark != HIDDEN || !is_responsive)
    }
}

pub fn add(page: &Document, classes: &Classes, budget: &Budget) -> Result<(), String> {
    let page_bytes = text_bytes(&page.root());
    let mut pending = vec![(page.root(), false)];
    while let Some((node, mut is_in_hidden)) = pending.pop() {
        let children = node.element_children();
        let marks = [
            mark_of_name(&node),
            node.attr("style").and_then(|style| mark_of_style(&style)),
            node.attr("class").and_then(|names| classes.mark(&names)),
            node.has_attr("hidden").then_some(HIDDEN),
        ];
        let mut marks: Vec<_> = marks.into_iter().flatten().collect();
        marks.sort_by_key(|mark| (*mark == HIDDEN, *mark));
        marks.dedup();
        if marks.last() == Some(&HIDDEN) {
            // Many sites hide their whole text until a script has run.
            let bytes = text_bytes(&node);
            let is_the_page = bytes > crate::SHELL_TEXT_BYTES && bytes * 2 > page_bytes;
            marks.truncate(marks.len() - usize::from(is_in_hidden || is_the_page));
            is_in_hidden |= !is_the_page;
        }
        if mark_of_name(&node).is_some() {
            node.rename("span");
        }
        marks.into_iter().try_for_each(|mark| wrap(&node, mark, budget))?;
        pending.extend(children.into_iter().map(|child| (child, is_in_hidden)));
    }
    Ok(())
}

fn mark_of_name(node: &NodeRef) -> Option<&'static str> {
    let name = node.node_name()?;
    ["sup", "sub", "s", "ins", "del"].into_iter().find(|mark| **mark == *name).or((&*name == "strike").then_some("s"))
}

fn mark_of_style(declarations: &str) -> Option<&'static str> {
    declarations.to_ascii_lowercase().split(';').find_map(|declaration| {
        let (property, value) = declaration.split_once(':')?;
        match (property.trim(), value.split('!').next()?.trim()) {
            ("display", "none") | ("visibility", "hidden") => Some(HIDDEN),
            ("vertical-align", "super") => Some("sup"),
            ("vertical-align", "sub") => Some("sub"),
            ("text-decoration" | "text-decoration-line", lines) if lines.contains("line-through") => Some("s"),
            _ => None,
        }
    })
}

fn wrap(node: &NodeRef, mark: &str, budget: &Budget) -> Result<(), String> {
    if is_one_of(node, &CONTAINERS) {
        return node.element_children().iter().try_for_each(|child| wrap(child, mark, budget));
    }
    if node.descendants_it().any(|it| it.is_nonempty_text() || it.has_name("img")) {
        budget.spend_on_node(2 * mark.len())?;
        node.prepend_child(&verbatim::node(node, &format!("<{mark}>")));
        node.append_child(&verbatim::node(node, &format!("</{mark}>")));
    }
    Ok(())
}
