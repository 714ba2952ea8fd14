//! A collection of named documents, and changing it.

use chital_protocol::Owner;
use chital_store::{
    Result, Store, Thread,
    projects::Project,
    search::{self as stored, Collection, Documents, Extraction, NewPassage},
};
use chrono::{DateTime, Utc};
use itertools::Itertools;

use crate::{Layout, blocking, passages, words};

/// One collection of documents. No other has any bearing on what it finds, or on its scores.
#[derive(Clone)]
pub struct Index {
    pub stored: Documents,
    /// Whether a document's name says something of its content, as a file's path does.
    has_telling_names: bool,
    pub(crate) has_prefixes: bool,
}

#[derive(Default)]
pub struct Document {
    pub name: String,
    /// Any number of the caller's, which hits give back.
    pub version: i64,
    pub text: String,
    pub layout: Layout,
    /// The document goes when this thread is deleted.
    pub thread: Option<Thread>,
}

/// What could be read of a file.
#[derive(Default)]
pub struct Content {
    pub text: String,
    pub layout: Layout,
    /// Why that is nothing, or not all.
    pub problem: Option<String>,
    /// When the file is to be read again.
    pub retry_at: Option<DateTime<Utc>>,
}

pub enum Change {
    /// Adds a document, or replaces the one of its name.
    Put(Document),
    /// The same for a file. Without `content`, it waits for [`Change::Extracted`].
    PutFile {
        name: String,
        version: i64,
        content: Option<Content>,
    },
    /// Gives a file that waits its content, unless it has been replaced. The text is kept.
    Extracted {
        name: String,
        version: i64,
        content: Content,
    },
    Remove(String),
    /// Removes the documents whose names begin with this.
    RemovePrefix(String),
}

impl Index {
    /// One of a user's collections, which go with the account. Memory has taken the kinds `facts` and `turns`.
    pub fn of_user(store: &Store, owner: &Owner, kind: &'static str) -> Self {
        Self { stored: store.documents(owner, kind), has_telling_names: false, has_prefixes: false }
    }

    pub fn of_project(project: &Project) -> Self {
        Self { stored: project.documents(), has_telling_names: true, has_prefixes: false }
    }

    /// Lets the last word of a query match all words that begin with it. That makes the index several times as large,
    /// and a collection must be written and searched with the same setting.
    pub fn with_prefixes(self) -> Self {
        Self { has_prefixes: true, ..self }
    }

    /// Makes the changes in order, and then stores `followed` for [`followed`](Self::followed). Making a change twice
    /// does no harm, so after a crash the caller goes on from there.
    pub async fn write(&self, changes: Vec<Change>, followed: Option<i64>) -> Result<()> {
        let index = self.clone();
        let changes = blocking(move || changes.into_iter().map(|change| index.prepare(change)).collect()).await;
        self.stored.write(changes, followed).await
    }

    /// How far the collection has followed its source, or 0.
    pub async fn followed(&self) -> Result<i64> {
        Ok(self.stored.collection().await?.map_or(0, |collection| collection.followed))
    }

    /// Removes all documents.
    pub async fn clear(&self) -> Result<()> {
        self.write(vec![Change::RemovePrefix(String::new())], Some(0)).await
    }

    /// The collection, once its inverted index has all its entries. None if nothing was ever written.
    pub async fn ready(&self) -> Result<Option<Collection>> {
        match self.stored.collection().await? {
            Some(collection) if collection.has_unindexed() => {
                while collection.index_more().await? {}
                self.stored.collection().await
            }
            collection => Ok(collection),
        }
    }

    fn prepare(&self, change: Change) -> stored::Change {
        match change {
            Change::Put(Document { name, version, text, layout, thread }) => {
                let extraction = Some(self.extraction(&name, Content { text, layout, ..Content::default() }, false));
                stored::Change::Put { name, version, thread, extraction }
            }
            Change::PutFile { name, version, content } => {
                let extraction = content.map(|content| self.extraction(&name, content, false));
                stored::Change::Put { name, version, thread: None, extraction }
            }
            Change::Extracted { name, version, content } => {
                stored::Change::Extracted { extraction: self.extraction(&name, content, true), name, version }
            }
            Change::Remove(name) => stored::Change::Remove { name },
            Change::RemovePrefix(prefix) => stored::Change::RemovePrefix { prefix },
        }
    }

    fn extraction(
        &self,
        name: &str,
        Content { text, layout, problem, retry_at }: Content,
        keeps_text: bool,
    ) -> Extraction {
        let with_terms = |passage: stored::Passage| {
            let place =
                [self.has_telling_names.then_some(name), passage.heading.as_deref(), passage.columns.as_deref()];
            let mut terms = words::of_text(&place.into_iter().flatten().join("\n"));
            terms.extend(words::of_text(&passage.text));
            if self.has_prefixes {
                terms.extend(words::prefixes(&passage.text));
            }
            NewPassage { passage, terms }
        };
        let passages = passages::cut(&text, layout).into_iter().map(with_terms).collect();
        Extraction { passages, text: (keeps_text && !text.is_empty()).then_some(text), problem, retry_at }
    }
}
