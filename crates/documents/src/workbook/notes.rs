//! The notes and the threads of comments on a sheet's cells.

use std::collections::{BTreeMap, HashMap};

use super::{Workbook, references::Address, strings::Text, styles::Style};
use crate::{
    Error,
    markdown::Comment,
    ooxml::{package::Relationships, xml::Node},
};

pub fn read(book: &mut Workbook, sheet: &Relationships) -> Result<BTreeMap<Address, Vec<Comment>>, Error> {
    let mut all = BTreeMap::<Address, Vec<Comment>>::new();
    let address = |node: &Node| Address::parse(node.attribute("ref")?);

    if let Some(threads) = book.package.related_tree(sheet, "threadedComment")? {
        let persons = book.package.related_tree(&book.rels, "person")?.unwrap_or_default();
        let names: HashMap<_, _> =
            persons.children.iter().map(|it| (it.attribute("id"), it.attribute("displayName"))).collect();
        for (address, node) in threads.children.iter().filter_map(|node| Some((address(node)?, node))) {
            let kind = if node.attribute("parentId").is_some() { "reply on" } else { "on" };
            all.entry(address).or_default().push(Comment {
                author: names.get(&node.attribute("personId")).copied().flatten().unwrap_or_default().into(),
                details: [format!("{kind} {address}")]
                    .into_iter()
                    .chain(node.flag("done").then(|| "resolved".into()))
                    .collect(),
                text: node.at("text").map(|text| text.text.clone()).unwrap_or_default(),
            });
        }
    }

    let notes = book.package.related_tree(sheet, "comments")?.unwrap_or_default();
    let authors = notes.find_all("author");
    for (address, node) in notes.find_all("comment").into_iter().filter_map(|node| Some((address(node)?, node))) {
        let author = node.number("authorId").and_then(|index: usize| authors.get(index));
        // Excel also saves each thread as a note, for its older versions.
        all.entry(address).or_insert_with(|| {
            vec![Comment {
                author: author.map(|author| author.text.clone()).unwrap_or_default(),
                details: vec![format!("on {address}")],
                text: node
                    .at("text")
                    .map(|it| Text::new(it, &book.theme).in_style(&Style::default()))
                    .unwrap_or_default(),
            }]
        });
    }
    Ok(all)
}
