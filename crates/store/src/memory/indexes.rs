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

impl Memories {
    /// Returns the collection of this kind, or None if nothing was ever added to it.
    pub async fn search_index(&self, kind: Kind) -> Result<Option<Collection>> {
        Collection::find(&self.database, &self.owner, kind.as_str(), self.lock()).await
    }

    /// Gives a collection a new revision, creating it if needed, and returns its key.
    pub(super) async fn revise_index(&self, transaction: &mut Transaction, kind: Kind) -> Result<i64> {
        search::revise(transaction, &self.owner, kind.as_str()).await
    }
}
