//! Memory, in one of its [scopes](MemoryScope): facts, past turns, the search entries for both, and the jobs that produce them.
//!
//! This crate does not interpret an entry's words or vector. An entry is deleted with its fact, turn or thread.

mod facts;
mod indexes;
mod jobs;
mod scopes;
mod turns;

use std::sync::Arc;

use chital_protocol::{Owner, ProjectRole};

pub(crate) use self::scopes::remove_memory_of;
pub use self::{
    facts::{Claim, Indexer, Saved},
    indexes::Kind,
    jobs::{Job, Jobs},
    scopes::MemoryScope,
    turns::IndexedTurn,
};
use crate::sql::{Transaction, sql};
use crate::{Error, Result, database::Database};

/// The facts and turns of one scope, as one user sees them.
#[derive(Clone)]
pub struct Memories {
    pub(crate) database: Arc<Database>,
    /// The value in the column `owner`. Only for personal memory is it a user's name.
    pub(crate) owner: String,
    user: Owner,
    scope: MemoryScope,
    /// The project's id, and the user's role in it. None for personal memory.
    project: Option<(String, ProjectRole)>,
}

impl Memories {
    pub fn owner(&self) -> &Owner {
        &self.user
    }

    /// Tells these memories from all others, of any user or project.
    pub fn key(&self) -> &str {
        &self.owner
    }

    pub fn scope(&self) -> MemoryScope {
        self.scope
    }

    /// Whether the user has memory switched on. The switch holds in all their projects.
    pub async fn is_on(&self) -> Result<bool> {
        Ok(!sql("SELECT 1 FROM memory_off WHERE owner = $1").bind(&self.user).exists(&self.database).await?)
    }

    pub async fn switch(&self, on: bool) -> Result<()> {
        let statement = match on {
            true => "DELETE FROM memory_off WHERE owner = $1",
            false => "INSERT INTO memory_off (owner) VALUES ($1) ON CONFLICT DO NOTHING",
        };
        sql(statement).bind(&self.user).run(&self.database).await
    }

    /// Clears the user's personal memory, and their own within each project. The projects' shared facts stay.
    pub async fn clear_everywhere(&self) -> Result<()> {
        for memories in self.personal().with_projects().await? {
            memories.clear().await?;
        }
        Ok(())
    }

    /// Forgets every fact and turn of this scope, and drops its pending jobs.
    pub async fn clear(&self) -> Result<()> {
        self.require_write()?;
        let mut transaction = self.begin().await?;
        let clear = sql("DELETE FROM facts WHERE owner = $1;
             DELETE FROM search_entries WHERE collection IN (
                 SELECT key FROM search_collections WHERE owner = $1 AND kind IN ('facts', 'turns'));
             UPDATE search_collections SET revision = revision + 1 WHERE owner = $1 AND kind IN ('facts', 'turns')");
        clear.bind(&self.owner).execute(&mut transaction).await?;
        let skip = sql("UPDATE memory_jobs SET filed = due, learned = due, failures = 0, error = NULL
             WHERE root IN (SELECT key FROM threads WHERE owner = $1 AND COALESCE(project, '') = $2)");
        skip.bind(&self.user).bind(self.threads_project()).execute(&mut transaction).await?;
        transaction.commit().await
    }

    /// Fails if these are the shared facts of a project that the user may only read.
    pub fn require_write(&self) -> Result<()> {
        match (self.scope, &self.project) {
            (MemoryScope::Shared, Some((_, ProjectRole::Read))) => {
                Err(Error::Forbidden("the project is shared with you only to read, so its shared facts are too".into()))
            }
            _ => Ok(()),
        }
    }

    async fn begin(&self) -> Result<Transaction> {
        self.database.begin_locked(self.lock()).await
    }

    /// All of a user's private memory has one lock, since a thread's turns can move from one project to another.
    fn lock(&self) -> &str {
        if self.scope == MemoryScope::Shared { &self.owner } else { self.user.as_str() }
    }
}
