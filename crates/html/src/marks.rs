//! Marks the text whose formatting changes what it means: raised, lowered, struck, inserted, deleted or hidden.

use dom_query::{Document, NodeRef};

use crate::{Budget, classes::Classes, is_one_of, symbols, text_bytes, verbatim};

/// Text cannot stand directly in these elements, so their children are marked instead.
const CONTAINERS: [&str; 8] = ["table", "thead", "tbody", "tfoot", "tr", "ul", "ol", "dl"];
pub const HIDDEN: &str = "hidden";

pub fn add(page: &Document, classes: &Classes, budget: &Budget) -> Result<(), String> {
    let page_bytes = text_bytes(&page.root());
    let mut pending = vec![(page.root(), false)];
    while let Some((node, mut is_in_hidden)) = pending.pop() {
        let children = node.element_children();
        translate_symbols(&node);
        let marks = [
            mark_of_name(&node),
            node.attr("style").and_then(|style| mark_of_style(&style)),
            classes.mark(&node),
            node.has_attr("hidden").then_some(HIDDEN),
        ];
        let mut marks: Vec<_> = marks.into_iter().flatten().collect();
        // Each mark is put around the one before, so this one is outermost.
        marks.sort_by_key(|mark| (*mark == HIDDEN, *mark));
        marks.dedup();
        if marks.contains(&HIDDEN) {
            // Many sites hide their whole text until a script has run.
            let bytes = text_bytes(&node);
            let is_the_page = bytes > crate::SHELL_TEXT_BYTES && bytes * 2 > page_bytes;
            if is_in_hidden || is_the_page {
                marks.retain(|mark| *mark != HIDDEN);
            }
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

/// Pages that Word has saved write µ as an `m` in the font Symbol.
fn translate_symbols(node: &NodeRef) {
    let in_style = || font_of_style(&node.attr("style")?).map(String::from);
    let Some(font) = node.attr("face").map(String::from).or_else(in_style) else { return };
    let font = font.trim_matches([' ', '"', '\'']);
    for text in node.children().into_iter().filter(|child| child.is_text() && symbols::is_symbol_font(font)) {
        text.set_text(&*symbols::translate(text.text().trim_matches(['\r', '\n']), font));
    }
}

fn font_of_style(declarations: &str) -> Option<&str> {
    declarations.split_once("font-family:")?.1.split([';', ',']).next()
}

/// Shortens an element's style to what may change the meaning of its text.
pub fn declarations_that_matter(declarations: &str) -> String {
    let font = font_of_style(declarations).map(|font| format!("font-family:{font}"));
    let marks = declarations.split(';').filter(|it| mark_of_style(it).is_some()).map(String::from);
    marks.chain(font).collect::<Vec<_>>().join(";")
}

fn mark_of_name(node: &NodeRef) -> Option<&'static str> {
    let name = node.node_name()?;
    ["sup", "sub", "s", "ins", "del"].into_iter().find(|mark| **mark == *name).or((&*name == "strike").then_some("s"))
}

pub fn mark_of_style(declarations: &str) -> Option<&'static str> {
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
