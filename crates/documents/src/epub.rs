//! An EPUB book as Markdown, chapter by chapter.

use std::{collections::HashMap, sync::LazyLock};

use itertools::Itertools;
use regex::bytes::Regex;

use crate::{
    Error,
    conversion::html,
    markdown::{Markdown, annotation},
    ooxml::package::{Package, resolve},
};

/// XHTML lets these elements close themselves. A parser of HTML would take the rest of the chapter for their text.
static SELF_CLOSED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"<(title|script|style|a)\b[^<>]*/>").ok());

pub fn read(mut package: Package, out: &mut Markdown) -> Result<(), Error> {
    if package.has("META-INF/rights.xml") {
        return Err(Error::Password);
    }
    let container = package.tree("META-INF/container.xml")?;
    let path = container.find("rootfile").and_then(|it| it.attribute("full-path"));
    let path = path.ok_or_else(|| Error::damaged("it has no table of contents"))?;
    let (root, folder) = (package.tree(path)?, path.rsplit_once('/').map_or("", |(folder, _)| folder));

    let about =
        ["title", "creator", "date"].iter().flat_map(|name| root.find_all(name)).map(|it| it.text.trim()).join("; ");
    out.block(&annotation("Book", &about));
    let items: HashMap<_, _> =
        root.find_all("item").into_iter().map(|it| (it.attribute("id"), it.attribute("href"))).collect();
    for chapter in root.find_all("itemref").into_iter().filter_map(|it| *items.get(&it.attribute("idref"))?) {
        if out.has_room() {
            let xhtml = package.bytes(&resolve(folder, chapter))?;
            out.block(&html(&SELF_CLOSED.as_ref().map_or(xhtml[..].into(), |it| it.replace_all(&xhtml, b"")))?);
        }
    }
    Ok(())
}
