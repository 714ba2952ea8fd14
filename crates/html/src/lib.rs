//! Converts HTML to Markdown, with the marks that Chital uses for every format: no value changes, and nothing is left
//! out without a note. The conversion recurses, so it needs a stack of [`STACK_BYTES`].
//!
//! Internal: the API may change.

mod boilerplate;
mod classes;
mod embedded;
mod marks;
mod math;
mod parse;
pub mod symbols;
mod tables;
mod verbatim;

use chital_protocol::text;
use dom_query::{Document, NodeRef};
use url::Url;

pub use self::parse::{Budget, parse};

pub const STACK_BYTES: usize = 32 << 20;
/// A longer address is taken for data, and dropped.
const MAX_URL_BYTES: usize = 8192;
const MAX_REFRESH_SECONDS: f32 = 10.0;
const MAX_MARKDOWN_BYTES: usize = 50_000_000;
/// A page with scripts and less text than this is probably filled in by its scripts.
pub const SHELL_TEXT_BYTES: usize = 200;
const NEEDS_SCRIPTS: &str = "[The page has scripts and little text. JavaScript may build the rest, and was not run.]";
pub const NO_TEXT: &str = "it has no text; it may be one that a browser builds with JavaScript";
const NOT_TEXT: &str = "script, style, template, noembed, noframes, title, datalist";

pub enum Page {
    Text {
        title: Option<String>,
        /// It is empty only if the page may need its scripts.
        markdown: String,
        /// Whether the page has scripts, and too little text of its own for an article.
        may_need_scripts: bool,
    },
    /// The page only redirects to another, by a meta refresh.
    Redirect(Url),
}

/// Converts a page of a site, less the menus and other parts that the site repeats on every page.
pub fn web_page(html: &str, url: &Url) -> Result<Page, String> {
    let budget = Budget::default();
    let page = parse(html, &budget)?;
    let base = page.select_single("base[href]").attr("href").and_then(|href| url.join(&href).ok());
    let base = base.filter(|base| base.as_str().len() <= MAX_URL_BYTES).unwrap_or_else(|| url.clone());
    let mut titles =
        ["title:not(svg *)", "h1"].into_iter().map(|it| text::one_line(&page.select_single(it).text(), 300));
    let title = titles.find(|title| !title.is_empty());
    let has_scripts = page.select_single("script").exists();

    prepare(&page, Some(&base), &budget)?;
    let text_bytes = text_bytes(&page.root());
    if text_bytes < boilerplate::SHORT_TEXT_BYTES
        && let Some(target) = refresh_target(&page, &base).filter(|target| target != url)
    {
        return Ok(Page::Redirect(target));
    }
    let left_out = boilerplate::remove(&page);
    let markdown = markdown(&page)?;
    let may_need_scripts = has_scripts && self::text_bytes(&page.root()) < boilerplate::SHORT_TEXT_BYTES;
    if markdown.is_empty() {
        return may_need_scripts.then_some(Page::Text { title, markdown, may_need_scripts }).ok_or(NO_TEXT.into());
    }
    let is_shell = has_scripts && text_bytes < SHELL_TEXT_BYTES;
    let notes = left_out.into_iter().chain(is_shell.then(|| NEEDS_SCRIPTS.into()));
    Ok(Page::Text { title, markdown: notes.fold(markdown, |text, note| text + "\n\n" + &note), may_need_scripts })
}

/// Converts all of a document that has no address, such as a mail or a chapter of a book.
pub fn document(html: &str) -> Result<String, String> {
    let budget = Budget::default();
    let page = parse(html, &budget)?;
    prepare(&page, None, &budget)?;
    markdown(&page)
}

/// Rewrites the tree so that the Markdown writer loses nothing of it.
fn prepare(page: &Document, base: Option<&Url>, budget: &Budget) -> Result<(), String> {
    let classes = classes::Classes::of(page);
    math::replace(page);
    embedded::keep_titles(page);
    page.select(NOT_TEXT).remove();
    page.select("xmp, plaintext").rename("pre");
    // The Markdown writer would run the texts of these elements together.
    page.select("center, form, fieldset, legend, address, dialog").rename("div");
    page.select("span[style*='display:block'], span[style*='display: block']").rename("div");
    for control in page.select("button, label, textarea, output").nodes() {
        control.insert_after(&page.tree.new_text(" "));
    }
    embedded::describe(page, base, budget)?;
    marks::add(page, &classes, budget)?;
    break_code_lines(page);
    tables::regularise(page, budget)
}

fn markdown(page: &Document) -> Result<String, String> {
    // As in other formats, emphasis is dropped and text is not escaped, so that a passage can be searched for and quoted.
    page.select("b, strong, i, em").rename("span");
    verbatim::protect_prose(page);
    let markdown = page.md(None);
    if markdown.len() > MAX_MARKDOWN_BYTES {
        return Err(format!("its text is over {}", text::size(MAX_MARKDOWN_BYTES as u64)));
    }
    Ok(verbatim::restore(markdown.trim()))
}

/// Highlighters put each line of code in an element of its own, with no line break between them.
fn break_code_lines(page: &Document) {
    for line in page.select("pre div, pre p, pre li, pre tr, pre > code:has(+ code)").nodes() {
        let starts_a_line = |next: NodeRef| next.has_name("br") || next.is_text() && next.text().starts_with('\n');
        if !line.next_sibling().is_some_and(starts_a_line) && !ends_a_line(*line) {
            line.insert_after(&page.tree.new_element("br"));
        }
    }
}

fn ends_a_line(node: NodeRef) -> bool {
    let mut last = std::iter::successors(node.last_child(), NodeRef::last_child);
    last.any(|it| is_one_of(&it, &["br", "div", "p"]) || it.is_text() && it.text().ends_with('\n'))
}

/// Reads the target of `<meta http-equiv="refresh" content="0; url=...">`.
fn refresh_target(page: &Document, base: &Url) -> Option<Url> {
    let content = page.select_single("meta[http-equiv='refresh' i]").attr("content")?;
    let (delay, target) = content.split_once([';', ','])?;
    delay.trim().parse().ok().filter(|delay: &f32| *delay <= MAX_REFRESH_SECONDS)?;
    let named = target.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    let mut target = base.join(named.map_or(target, |(_, target)| target).trim_matches([' ', '\'', '"'])).ok()?;
    target.set_fragment(None);
    Some(target)
}

/// The size of an element's text, not counting white space.
fn text_bytes(node: &NodeRef) -> usize {
    node.text().bytes().filter(|byte| !byte.is_ascii_whitespace()).count()
}

fn is_one_of(node: &NodeRef, names: &[&str]) -> bool {
    names.iter().any(|name| node.has_name(name))
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests;
