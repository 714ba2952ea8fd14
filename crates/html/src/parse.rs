//! Parsing HTML within bounds.
//!
//! A small page can cost a standard parser quadratic time or gigabytes of tree, so each token is charged to a budget.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use dom_query::{Document, NodeId};
use html5ever::{
    Attribute, TokenizerResult,
    buffer_queue::BufferQueue,
    tokenizer::{TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts},
    tree_builder::{Tracer, TreeBuilder, TreeBuilderOpts},
};

use crate::{MAX_URL_BYTES, marks};

const MAX_TIME: Duration = Duration::from_secs(20);
/// Weight is roughly the bytes of tree and of Markdown. This limit allows about a million nodes.
const MAX_WEIGHT: usize = 200_000_000;
const NODE_WEIGHT: usize = 150;
const ATTRIBUTE_WEIGHT: usize = 40;
/// Each line may be indented once for each level around it.
const INDENT_WEIGHT: usize = 4;
/// Tags nested deeper than this are dropped, and their text is kept.
const MAX_DEPTH: usize = 256;
/// The deadline is also checked after each piece of this size, since an endless tag never yields a token.
const PIECE_BYTES: usize = 4096;
/// These tags are never dropped. They add no depth, and without them their content would be read as markup.
const RAW_TEXT: [&str; 5] = ["script", "style", "textarea", "title", "iframe"];
/// The parser copies these tags, with their attributes, wherever they are left open.
const FORMATTING: [&str; 14] =
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];

/// The time and memory that converting one page may use.
pub struct Budget {
    deadline: Instant,
    weight: Cell<usize>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { deadline: Instant::now() + MAX_TIME, weight: Cell::new(0) }
    }
}

impl Budget {
    pub(crate) fn spend(&self, weight: usize) -> Result<(), String> {
        self.weight.update(|spent| spent.saturating_add(weight));
        match self.weight.get() > MAX_WEIGHT || Instant::now() > self.deadline {
            true => Err("its HTML is too large or too tangled to convert".into()),
            false => Ok(()),
        }
    }

    pub(crate) fn spend_on_node(&self, text_bytes: usize) -> Result<(), String> {
        self.spend(NODE_WEIGHT + text_bytes)
    }
}

pub fn parse(html: &str, budget: &Budget) -> Result<Document, String> {
    let options = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let builder = TreeBuilder::new(Document::default(), options);
    let tokenizer = Tokenizer::new(BudgetedSink { builder, budget, depth: Cell::new(0) }, TokenizerOpts::default());
    let input = BufferQueue::default();
    let mut rest = html;
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        input.push_back(piece.into());
        while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
        tokenizer.sink.builder.sink.errors.borrow_mut().clear();
        budget.spend(0)?;
    }
    tokenizer.end();
    budget.spend(0).map(|()| tokenizer.sink.builder.sink)
}

struct BudgetedSink<'a> {
    builder: TreeBuilder<NodeId, Document>,
    budget: &'a Budget,
    /// How many elements the builder held open, or would reopen, at the last start tag.
    depth: Cell<usize>,
}

impl TokenSink for BudgetedSink<'_> {
    type Handle = NodeId;

    fn process_token(&self, mut token: Token, line: u64) -> TokenSinkResult<NodeId> {
        let mut weight = 0;
        match &mut token {
            Token::TagToken(tag) if tag.kind == TagKind::StartTag => {
                if FORMATTING.contains(&&*tag.name) {
                    let is_link = &*tag.name == "a";
                    for style in tag.attrs.iter_mut().filter(|it| &*it.name.local == "style") {
                        style.value = marks::declarations_that_matter(&style.value).into();
                    }
                    tag.attrs.retain(|attribute| is_worth_copying(attribute, is_link));
                }
                weight = tag.attrs.iter().map(|it| ATTRIBUTE_WEIGHT + it.name.local.len() + it.value.len()).sum();
                self.depth.set(0);
                self.builder.trace_handles(self);
                // In SVG these names are ordinary elements, which do nest.
                let is_raw =
                    RAW_TEXT.contains(&&*tag.name) && !self.adjusted_current_node_present_but_not_in_html_namespace();
                if self.depth.get() > MAX_DEPTH && !is_raw {
                    token = Token::CharacterTokens(" ".into());
                }
            }
            Token::CharacterTokens(text) => weight = text.len() + text.matches('\n').count() * self.indent(),
            _ => {}
        }
        if self.budget.spend(weight).is_err() {
            return TokenSinkResult::Continue;
        }
        let tree = &self.builder.sink.tree;
        let known = tree.len();
        let result = self.builder.process_token(token, line);
        // One token can make hundreds of nodes, all copies of unclosed formatting tags.
        let made = (tree.len() - known) * (NODE_WEIGHT + self.indent());
        self.budget.weight.update(|spent| spent.saturating_add(made));
        result
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

fn is_worth_copying(attribute: &Attribute, is_link: bool) -> bool {
    match &*attribute.name.local {
        // 360 Search and Bing's image search keep a result's real address in the last two.
        "href" | "data-mdurl" | "m" => is_link && attribute.value.len() <= MAX_URL_BYTES,
        "class" | "face" | "style" | "hidden" | "title" | "aria-label" => attribute.value.len() <= NODE_WEIGHT,
        _ => false,
    }
}

impl BudgetedSink<'_> {
    fn indent(&self) -> usize {
        self.depth.get() * INDENT_WEIGHT
    }
}

impl Tracer for BudgetedSink<'_> {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.depth.update(|depth| depth + 1);
    }
}
