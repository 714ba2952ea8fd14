//! Carries text through the Markdown writer unescaped.
//!
//! Unicode has 32 noncharacters for a program's own use, and each stands in for one of ASCII's 32 punctuation marks.

use dom_query::{Document, NodeRef};

const FIRST_STAND_IN: u32 = 0xFDD0;
const PUNCTUATION: &str = r##"!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"##;

/// A bar is left as it is, because it has to be escaped in a table.
pub fn protect(text: &str) -> String {
    let stand_in = |c| char::from_u32(FIRST_STAND_IN + PUNCTUATION.find(c).filter(|_| c != '|')? as u32);
    text.chars().map(|c| stand_in(c).unwrap_or(c)).collect()
}

pub fn restore(text: &str) -> String {
    let original = |c: char| PUNCTUATION.as_bytes().get(u32::from(c).checked_sub(FIRST_STAND_IN)? as usize);
    text.chars().map(|c| original(c).map_or(c, |byte| char::from(*byte))).collect()
}

/// Makes a text node in the tree of `beside`.
pub fn node<'a>(beside: &NodeRef<'a>, text: &str) -> NodeRef<'a> {
    beside.tree.new_text(protect(text))
}

/// Protects all text but code, which the writer leaves alone.
pub fn protect_prose(page: &Document) {
    let mut pending = vec![page.root()];
    while let Some(node) = pending.pop() {
        if node.is_text() {
            node.set_text(protect(&node.text()));
        } else if !crate::is_one_of(&node, &["pre", "code"]) {
            pending.extend(node.children_it(false));
        }
    }
}
