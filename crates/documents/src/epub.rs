//! An EPUB book as Markdown, chapter by chapter.

use std::{collections::HashMap, sync::LazyLock};

use chital_protocol::text::head;
use chital_workspace::encoding::decode;
use itertools::Itertools;
use regex::{Captures, Regex};

use crate::{
    Error,
    markdown::{Markdown, annotation},
    ooxml::package::{Package, resolve},
};

/// XHTML lets any element close itself. A parser of HTML would take the rest of the chapter for its content.
static SELF_CLOSED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"<([a-zA-Z][\w:]*)([^<>]*)/>").ok());
/// The book's style sheets are read again for each chapter, so only this much of them counts.
const MAX_STYLE_BYTES: usize = 200_000;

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
    // A class may raise, strike or hide text.
    let mut styles = String::new();
    for sheet in items.values().flatten().filter(|path| path.ends_with(".css")).sorted() {
        styles += &decode(&package.bytes(&resolve(folder, sheet)).unwrap_or_default())?.0;
    }
    let styles = head(&styles, MAX_STYLE_BYTES).replace("</", "");
    for chapter in root.find_all("itemref").into_iter().filter_map(|it| *items.get(&it.attribute("idref"))?) {
        if out.has_room() {
            let chapter = as_html(&decode(&package.bytes(&resolve(folder, chapter))?)?.0);
            out.block(&chital_html::document(&format!("{chapter}<style>{styles}</style>")).map_err(Error::Limit)?);
        }
    }
    Ok(())
}

fn as_html(xhtml: &str) -> String {
    // The end tag of any other empty element is ignored, but this one would be a second line break.
    let expand =
        |tag: &Captures| if &tag[1] == "br" { tag[0].into() } else { format!("<{}{}></{0}>", &tag[1], &tag[2]) };
    SELF_CLOSED.as_ref().map_or(xhtml.into(), |tags| tags.replace_all(xhtml, expand).into())
}
