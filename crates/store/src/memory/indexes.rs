//! Memory's two collections in the search index: one for facts, and one for turns.

use super::Memories;
use crate::{
    Result,
    search::{self, Collection},
    sql::Transaction,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Facts,
    Turns,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Facts => "facts",
            Self::Turns => "turns",
        }
    }
}

pub use crate::search::{Collection as StoredIndex, Page};

impl Memories {
    /// Returns the collection of this kind, or None if nothing was ever added to it.
    pub async fn search_index(&self, kind: Kind) -> Result<Option<Collection>> {
        Collection::find(&self.database, self.owner.as_str(), kind.as_str()).await
    }

    /// Gives a collection a new revision, creating it if needed, and returns its key.
    pub(super) async fn revise_index(&self, transaction: &mut Transaction, kind: Kind) -> Result<i64> {
        search::revise(transaction, self.owner.as_str(), kind.as_str()).await
    }
}

pub(super) async fn add_entry(
    transaction: &mut Transaction,
    index_key: i64,
    root: Option<i64>,
    words: &[u8],
) -> Result<i64> {
    search::add_entry(transaction, index_key, root, words, &[]).await
}
