//! The collection of each project's files, which follows the project's revisions.

use chrono::Utc;

use super::Documents;
use crate::{Result, Store, projects::Project, sql::sql};

/// The kind of a project's collection. A document's name is its path, and its version is its revision.
pub(crate) const PROJECT_FILES: &str = "files";

impl Project {
    /// The search index of the project's files. [`Store::purge`] removes it once the project is gone.
    pub fn documents(&self) -> Documents {
        Documents { database: self.database.clone(), owner: self.id.clone(), kind: PROJECT_FILES }
    }

    /// How many paths have changed after `revision`.
    pub async fn count_changes_after(&self, revision: i64) -> Result<u64> {
        let query = sql("SELECT COUNT(*) FROM project_versions WHERE project = $1 AND revision > $2 AND +is_newest")
            .on_postgres("SELECT COUNT(*) FROM project_versions WHERE project = $1 AND revision > $2 AND is_newest");
        query.bind(&self.id).bind(revision).one(&self.database).await
    }
}

impl Store {
    /// The ids of the projects with changes that are not in their inverted index.
    pub async fn projects_to_index(&self) -> Result<Vec<String>> {
        let query = sql("SELECT id FROM projects LEFT JOIN search_collections AS own ON own.owner = id AND kind = $1
             WHERE projects.revision > 0 AND (projects.revision > COALESCE(followed, 0)
                 OR (SELECT MAX(key) FROM search_entries WHERE collection = own.key) > indexed)");
        query.bind(PROJECT_FILES).all(&self.0).await
    }

    /// The ids of the projects with documents whose extraction is due.
    pub async fn projects_to_extract(&self) -> Result<Vec<String>> {
        let query = sql("SELECT owner FROM search_collections
             WHERE key IN (SELECT collection FROM search_documents WHERE due_at <= $2) AND kind = $1");
        query.bind(PROJECT_FILES).bind(Utc::now()).all(&self.0).await
    }

    /// The ids of the projects with passages that wait for a vector.
    pub async fn projects_to_embed(&self) -> Result<Vec<String>> {
        let query = sql("SELECT id FROM projects JOIN search_collections AS own ON own.owner = id AND kind = $1
             WHERE (SELECT MAX(key) FROM search_entries WHERE collection = own.key) > embedded");
        query.bind(PROJECT_FILES).all(&self.0).await
    }
}
