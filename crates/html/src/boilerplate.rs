//! Removes what a site repeats on every page: menus, headers, footers, side panels and banners.
//!
//! Extra noise harms a reader less than content that is missing. So nothing goes unless it is recognised, and an article
//! keeps all but its menus.

use std::collections::HashMap;

use dom_query::{Document, NodeId, NodeRef};

use crate::{is_one_of, text_bytes};

/// Less text than this is not an article, and may be only a note that the page has moved.
pub const SHORT_TEXT_BYTES: usize = 500;
const SURROUNDINGS: [&str; 3] = ["header", "footer", "aside"];
const SURROUNDING_ROLES: [&str; 5] = ["banner", "contentinfo", "complementary", "search", "dialog"];
/// An element is taken for surroundings if its class or id has one of these words.
const SURROUNDING_WORDS: &str = "ad ads advert banner breadcrumb breadcrumbs consent cookie cookies footer login \
                                 masthead menu modal nav navbar navigation newsletter popup promo related share \
                                 sidebar social subscribe toolbar";
const ATTACHMENTS: [&str; 10] = [".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".csv", ".zip", ".rar"];
/// A block with this many links and little else is a menu.
const MENU_LINKS: usize = 4;
/// A list of this many links in an article's header is a menu too, such as Wikipedia's of languages.
const LONG_MENU_LINKS: usize = 20;

/// What an element holds. Sizes are bytes of text, not counting white space.
#[derive(Clone, Copy, Default)]
struct Contents {
    text: usize,
    linked: usize,
    links: usize,
    /// Whether it has a table, code, a link to a document, or the page's main heading.
    has_substance: bool,
    has_main: bool,
}

#[derive(Clone, Copy, Default)]
struct Ancestry {
    in_article: bool,
    in_header: bool,
}

/// Returns a note that says what was removed.
pub fn remove(page: &Document) -> Option<String> {
    let contents = measure(page);
    let of = |node: &NodeRef| contents.get(&node.id).copied().unwrap_or_default();
    let whole = of(&page.root());
    let (mut found, mut pending) = (Vec::new(), vec![(page.root(), Ancestry::default())]);
    while let Some((node, within)) = pending.pop() {
        if is_boilerplate(&node, of(&node), within, whole) {
            found.push(node);
        } else if !is_one_of(&node, &["table", "pre", "p", "head"]) {
            let in_article = within.in_article || node.has_name("article") || is_main(&node);
            let within = Ancestry { in_article, in_header: within.in_header || node.has_name("header") };
            pending.extend(node.element_children().into_iter().map(|child| (child, within)));
        }
    }
    let (removed, linked) = found.iter().map(of).fold((0, 0), |sum, it| (sum.0 + it.text, sum.1 + it.linked));
    let in_menus: usize = found.iter().filter(|node| is_navigation(node)).map(|node| of(node).linked).sum();
    let kept = whole.text - removed;
    // On an index or a front page, the lists of links are the content.
    if removed == 0 || kept < SHORT_TEXT_BYTES || kept * 2 < linked - in_menus {
        return None;
    }
    let characters: usize = found.iter().map(|it| it.text().chars().filter(|c| !c.is_whitespace()).count()).sum();
    found.iter().for_each(NodeRef::remove_from_parent);
    Some(format!("[Left out: {characters} characters in the site's menus, header, footer and side panels.]"))
}

fn is_boilerplate(node: &NodeRef, own: Contents, within: Ancestry, whole: Contents) -> bool {
    let prose = |it: Contents| it.text - it.linked;
    let is_mostly_links = own.linked * 10 >= own.text * 7;
    if own.has_main || prose(own) * 2 > prose(whole) {
        return false;
    }
    if is_navigation(node) {
        return true;
    }
    if within.in_article {
        return within.in_header && node.has_name("ul") && own.links >= LONG_MENU_LINKS && is_mostly_links;
    }
    let is_outside_main = whole.has_main && is_mostly_links;
    let is_menu = own.links >= MENU_LINKS && is_mostly_links;
    !own.has_substance && !node.has_name("article") && (is_outside_main || is_menu || is_surroundings(node))
}

fn is_navigation(node: &NodeRef) -> bool {
    node.has_name("nav") || node.attr("role").as_deref() == Some("navigation")
}

fn is_main(node: &NodeRef) -> bool {
    node.has_name("main") || node.attr("role").as_deref() == Some("main")
}

fn is_surroundings(node: &NodeRef) -> bool {
    let names = format!("{} {}", node.attr_or("class", ""), node.attr_or("id", "")).to_ascii_lowercase();
    let mut words = names.split(|c: char| !c.is_ascii_alphabetic());
    is_one_of(node, &SURROUNDINGS)
        || node.attr("role").is_some_and(|role| SURROUNDING_ROLES.contains(&&*role))
        || words.any(|word| SURROUNDING_WORDS.split(' ').any(|known| known == word))
}

fn measure(page: &Document) -> HashMap<NodeId, Contents> {
    let mut all: HashMap<NodeId, Contents> = HashMap::new();
    // In reverse, each node comes after all that it holds.
    for node in page.root().descendants().into_iter().rev() {
        let own = all.entry(node.id).or_default();
        if node.is_text() {
            own.text = text_bytes(&node);
        } else if let Some(target) = node.attr("href").filter(|_| node.has_name("a")) {
            (own.linked, own.links) = (own.text, own.links + 1);
            own.has_substance |= ATTACHMENTS.iter().any(|extension| target.ends_with(extension));
        }
        let is_data = is_one_of(&node, &["table", "pre", "h1"]) && own.linked * 2 < own.text;
        own.has_substance |= is_data;
        own.has_main |= is_main(&node);
        let own = *own;
        let Some(parent) = node.parent().map(|parent| all.entry(parent.id).or_default()) else { continue };
        parent.text += own.text;
        parent.linked += own.linked;
        parent.links += own.links;
        parent.has_substance |= own.has_substance;
        parent.has_main |= own.has_main;
    }
    all
}
