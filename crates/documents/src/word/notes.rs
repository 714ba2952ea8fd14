//! A Word document's footnotes, endnotes and comments.

use std::collections::{BTreeMap, HashMap};

use chital_protocol::text::head;

use super::Reader;
use crate::{
    Error,
    markdown::{Comment, Markdown},
    marks::{Mark, MarkedText},
    ooxml::{package::Relationships, xml::Node},
};

/// Each kind of note has a package part, an element that refers to such a note, and a prefix for its labels.
const KINDS: [(&str, &str, &str); 3] = [
    ("footnotes", "footnoteReference", ""),
    ("endnotes", "endnoteReference", "end"),
    ("comments", "commentReference", "comment"),
];
const MAX_PASSAGE_BYTES: usize = 1000;
const MAX_OPEN_PASSAGES: usize = 64;

#[derive(Default)]
pub struct Notes {
    /// For each kind of note, the number that each id was given when the text first referred to it.
    numbers: [HashMap<String, usize>; 3],
    /// The text that each comment is on, by the comment's id.
    passages: HashMap<String, MarkedText>,
    /// The comments whose passage has begun and not ended.
    open: Vec<String>,
}

impl Notes {
    /// Returns the mark that the element leaves in the text, or `None` if it has nothing to do with notes.
    pub fn reference(&mut self, node: &Node) -> Option<String> {
        let id = || node.attribute("id").unwrap_or_default().to_owned();
        match node.name.as_str() {
            "commentRangeStart" if self.open.len() < MAX_OPEN_PASSAGES => self.open.push(id()),
            "commentRangeEnd" => self.open.retain(|open| *open != id()),
            name => {
                let kind = KINDS.iter().position(|(_, reference, _)| *reference == name)?;
                return Some(mark(kind, self.number(kind, id())));
            }
        }
        Some(String::new())
    }

    pub fn add_to_passages(&mut self, text: &str, marks: &[Mark]) {
        // The authors are named in the text itself.
        let anonymous = |mark: &Mark| match mark {
            Mark::Inserted(_) => Mark::Inserted(String::new()),
            Mark::Deleted(_) => Mark::Deleted(String::new()),
            other => other.clone(),
        };
        for id in &self.open {
            let passage = self.passages.entry(id.clone()).or_default();
            if passage.as_str().len() < MAX_PASSAGE_BYTES {
                passage.push(head(text, MAX_PASSAGE_BYTES), &marks.iter().map(anonymous).collect::<Vec<_>>());
            }
        }
    }

    fn number(&mut self, kind: usize, id: String) -> usize {
        let next = self.numbers[kind].len() + 1;
        *self.numbers[kind].entry(id).or_insert(next)
    }
}

fn mark(kind: usize, number: usize) -> String {
    format!("[^{}{number}]", KINDS[kind].2)
}

impl Reader<'_, '_> {
    /// Writes the notes that the text refers to and all comments, in the order of the references.
    pub(super) fn write_notes(&mut self, main: &Relationships, out: &mut Markdown) -> Result<(), Error> {
        let threads = self.package.related_tree(main, "commentsExtended")?.unwrap_or_default();
        let threads: HashMap<_, _> =
            threads.children.iter().filter_map(|it| Some((it.attribute("paraId")?, it))).collect();
        for (kind, (part, ..)) in KINDS.iter().enumerate() {
            let Some(root) = main.related(part).next().and_then(|path| self.enter(path, out)) else {
                continue;
            };
            self.notes.open.clear();
            let mut number = |note: &Node| match note.attribute("id")? {
                id if *part == "comments" => Some(self.notes.number(kind, id.into())),
                id => self.notes.numbers[kind].get(id).copied(),
            };
            let notes: BTreeMap<_, _> = root.children.iter().filter_map(|note| Some((number(note)?, note))).collect();
            let numbers: HashMap<_, _> = notes.iter().map(|(number, note)| (last_paragraph(note), *number)).collect();
            for (number, note) in notes {
                let thread = last_paragraph(note).and_then(|id| threads.get(id));
                let parent = thread.and_then(|it| numbers.get(&Some(it.attribute("paraIdParent")?)));
                let id = note.attribute("id").filter(|_| *part == "comments");
                let passage = id.and_then(|id| self.notes.passages.remove(id)).map(MarkedText::finish);
                let about = parent.map(|it| format!("reply to {}", mark(kind, *it))).or_else(|| Comment::on(&passage?));
                let resolved = thread.filter(|it| it.flag("done")).map(|_| "resolved".to_owned());
                let comment = Comment {
                    author: note.attribute("author").unwrap_or_default().into(),
                    details: about.into_iter().chain(resolved).collect(),
                    text: self.nested_text(note)?,
                };
                out.block(&comment.footnote(&mark(kind, number)));
            }
        }
        Ok(())
    }
}

/// A comment's place in a thread is stored under the id of its last paragraph.
fn last_paragraph(note: &Node) -> Option<&str> {
    note.all("p").last()?.attribute("paraId")
}
