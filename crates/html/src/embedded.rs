//! Describes what is not text: links, pictures, icons, frames, recordings and the fields of forms.

use chital_protocol::text::one_line;
use dom_query::{Document, NodeRef};
use itertools::Itertools;
use url::Url;

use crate::{Budget, MAX_URL_BYTES, text_bytes, verbatim};

const MAX_LABEL_CHARS: usize = 2000;

pub fn describe(page: &Document, base: Option<&Url>, budget: &Budget) -> Result<(), String> {
    for node in page.select("svg, canvas, iframe, video, audio, embed, select, input, rt").nodes() {
        let description = description(node, base).unwrap_or_default();
        budget.spend_on_node(description.len())?;
        node.replace_with(&verbatim::node(node, &description));
    }
    // An icon from a font is an empty element, and only its label says what it shows.
    for icon in page.select(":is(i, span, td, [role=img]):is([aria-label], [title]):not(img, :has(*))").nodes() {
        let is_empty = !icon.text().chars().any(char::is_alphanumeric) && text_bytes(icon) <= 4;
        if let Some(label) = label(icon).filter(|_| is_empty) {
            icon.append_child(&verbatim::node(icon, &note("Icon", &label)));
        }
    }
    page.select("a[href], img").nodes().iter().try_for_each(|node| make_absolute(node, base, budget))
}

fn description(node: &NodeRef, base: Option<&Url>) -> Option<String> {
    let source = || {
        let mut holders = std::iter::once(*node).chain(node.element_children());
        holders.find_map(|it| address(&it, &["data-src", "src"], base)).map(String::from)
    };
    let texts = |name| node.descendants_it().filter(|it| it.has_name(name)).map(|it| it.text()).join("; ");
    Some(match &*node.node_name()? {
        "svg" => match (label(node).unwrap_or_else(|| texts("desc")), texts("text")) {
            (label, text) if !text.is_empty() => note("Image", format!("{label} {text}").trim()),
            (label, _) if !label.is_empty() => note("Icon", &label),
            _ => return None,
        },
        "canvas" => note("Drawing by a script", &label(node).unwrap_or_else(|| node.text().into())),
        "iframe" => note("Frame", &source().unwrap_or_default()),
        "video" => note("Video", &source().unwrap_or_default()),
        "audio" => note("Audio", &source().unwrap_or_default()),
        "embed" => note("Embedded object", &source().unwrap_or_default()),
        "rt" => format!("({})", node.text()),
        "select" => {
            let options = || node.descendants_it().filter(|it| it.has_name("option"));
            note("Choice", &options().find(|it| it.has_attr("selected")).or_else(|| options().next())?.text())
        }
        _ => match &*node.attr_or("type", "text").to_ascii_lowercase() {
            "checkbox" | "radio" => if node.has_attr("checked") { "☑ " } else { "☐ " }.into(),
            "hidden" | "password" | "submit" | "button" | "reset" | "image" => return None,
            _ => note("Field", &node.attr("value").filter(|value| !value.is_empty())?),
        },
    })
}

/// A drawing's `<title>` becomes an attribute, before titles are removed.
pub fn keep_titles(page: &Document) {
    for title in page.select("svg:not([aria-label]) > title").nodes() {
        if let Some(drawing) = title.parent() {
            drawing.set_attr("aria-label", &title.text());
        }
    }
}

fn label(node: &NodeRef) -> Option<String> {
    ["aria-label", "title"].iter().filter_map(|name| node.attr(name)).find(|it| !it.trim().is_empty()).map(Into::into)
}

fn note(kind: &str, about: &str) -> String {
    match one_line(about, MAX_LABEL_CHARS).as_str() {
        "" => format!("[{kind}]"),
        about => format!("[{kind}: {about}]"),
    }
}

/// The first of the attributes that holds something to fetch, unlike `#top`, `data:` or `javascript:`.
fn address(node: &NodeRef, attributes: &[&str], base: Option<&Url>) -> Option<Url> {
    let values = attributes.iter().filter_map(|name| node.attr(name));
    let values = values.filter(|it| !it.is_empty() && !it.starts_with('#') && it.len() <= MAX_URL_BYTES);
    let mut targets = values.filter_map(|value| Url::options().base_url(base).parse(&value).ok());
    targets.find(|target| matches!(target.scheme(), "http" | "https" | "mailto" | "ftp"))
}

fn make_absolute(node: &NodeRef, base: Option<&Url>, budget: &Budget) -> Result<(), String> {
    let is_image = node.has_name("img");
    // A lazily loaded image has a placeholder in `src`.
    let attributes: &[&str] = if is_image { &["data-src", "data-original", "src"] } else { &["href"] };
    match address(node, attributes, base) {
        Some(target) => {
            budget.spend(target.as_str().len())?;
            // The Markdown writer would write `&amp;`, which a model would copy.
            let target = target.as_str().replace('&', &verbatim::protect("&"));
            node.set_attr(if is_image { "src" } else { "href" }, &target);
        }
        None if is_image => {
            let description = node.attr("alt").map(String::from).or_else(|| label(node));
            // An empty `alt` says that the picture is decoration.
            let description = description.map_or(Some(String::new()), |it| (!it.is_empty()).then_some(it));
            node.replace_with(&verbatim::node(node, &description.map(|it| note("Image", &it)).unwrap_or_default()));
        }
        None => node.rename("span"),
    }
    Ok(())
}
