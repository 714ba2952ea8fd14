//! The three scopes of memory, and what becomes of them when a thread moves or a project goes.
//!
//! The column `owner` has a user's name for personal memory, `PROJECT USER` for their memory within a project, and
//! `PROJECT` for its shared facts. A user's name has no space, and a project's id has no `@`, so none equals another.

use std::sync::Arc;

use chital_protocol::{Owner, ProjectRole, ThreadId};

use super::{Kind, Memories};
use crate::{
    Error, Result, Store, Thread,
    database::Database,
    projects::Project,
    search::{Entry, PROJECT_FILES, add_entry},
    sql::{Transaction, sql},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryScope {
    /// What a user has said outside named projects. Its facts are recalled in all their projects.
    Personal,
    /// What a user has said within one named project. Nobody else sees it, nor do their other projects.
    Project,
    /// The facts that a project's members have added for all of them.
    Shared,
}

impl Store {
    /// The user's personal memory, or their own within the project of this name or id, or that project's shared facts.
    pub async fn find_memories(&self, user: &Owner, project: Option<&str>, is_shared: bool) -> Result<Memories> {
        match (project, is_shared) {
            (None, false) => Ok(self.memories(user)),
            (None, true) => Err(Error::Unfit("only a project has shared facts; name the project".into())),
            (Some(name), false) => Ok(self.find_project(user, name).await?.memories()),
            (Some(name), true) => self.find_project(user, name).await?.shared_facts(),
        }
    }
}

impl Memories {
    pub(crate) fn new(
        database: &Arc<Database>,
        user: &Owner,
        scope: MemoryScope,
        project: Option<(String, ProjectRole)>,
    ) -> Self {
        let owner = match (&project, scope) {
            (Some((id, _)), MemoryScope::Project) => format!("{id} {}", user.as_str()),
            (Some((id, _)), MemoryScope::Shared) => id.clone(),
            _ => user.as_str().into(),
        };
        Self { database: database.clone(), owner, user: user.clone(), scope, project }
    }

    pub fn personal(&self) -> Self {
        Self::new(&self.database, &self.user, MemoryScope::Personal, None)
    }

    /// The memories whose facts a thread recalls, these first.
    pub fn in_view(&self) -> Vec<Self> {
        let shared = || Self::new(&self.database, &self.user, MemoryScope::Shared, self.project.clone());
        match self.scope {
            MemoryScope::Project => vec![self.clone(), shared(), self.personal()],
            _ => vec![self.clone()],
        }
    }

    /// These memories, and if they are personal, also the user's own within each named project.
    pub async fn with_projects(&self) -> Result<Vec<Self>> {
        let projects = self.named_projects().await?;
        Ok([self.clone()].into_iter().chain(projects.iter().map(Project::memories)).collect())
    }

    /// The user's named projects if these memories are personal, and otherwise none.
    pub async fn named_projects(&self) -> Result<Vec<Project>> {
        if self.scope != MemoryScope::Personal {
            return Ok(Vec::new());
        }
        let mut projects = Store(self.database.clone()).projects(&self.user).await?;
        projects.retain(|project| !project.is_default());
        Ok(projects)
    }

    /// The user's memories that have a job with work left, in any project.
    pub async fn with_open_jobs(&self) -> Result<Vec<Self>> {
        let query = sql("SELECT DISTINCT COALESCE(project, '') FROM memory_jobs JOIN threads ON key = root
             WHERE memory_jobs.owner = $1 AND learned < due");
        let projects: Vec<String> = query.bind(&self.user).all(&self.database).await?;
        // A job writes no shared fact, so the least role will do.
        let of_project = |id: String| match id.is_empty() {
            true => self.personal(),
            false => Self::new(&self.database, &self.user, MemoryScope::Project, Some((id, ProjectRole::Read))),
        };
        Ok(projects.into_iter().map(of_project).collect())
    }

    /// What `COALESCE(threads.project, '')` is for the threads that feed these memories. None feeds shared facts.
    pub(super) fn threads_project(&self) -> Option<&str> {
        let id = self.project.as_ref().map_or("", |(id, _)| id);
        (self.scope != MemoryScope::Shared).then_some(id)
    }

    /// Finds a thread that has turns here. One that has had a run without memory is not found, since some of its files
    /// may be from that run.
    pub async fn remembered_thread(&self, id: &ThreadId) -> Result<Option<Thread>> {
        let query = sql(r#"SELECT key FROM threads WHERE owner = $1 AND id = $2 AND COALESCE(project, '') = $3
             AND EXISTS (SELECT 1 FROM search_entries JOIN memory_turns ON entry = search_entries.key WHERE root = threads.key)
             AND NOT EXISTS (SELECT 1 FROM events WHERE root = threads.key AND agent = 0
                 AND kind IN ('run_started', 'run_resumed') AND body NOT LIKE '%"memory":true%')"#);
        let key = query.bind(&self.user).bind(id).bind(self.threads_project()).optional(&self.database).await?;
        Ok(key.map(|key| Thread::new(self.database.clone(), key, self.user.clone(), id.clone())))
    }
}

impl Project {
    /// The user's own memory within the project. In the default project, that is their personal memory.
    pub fn memories(&self) -> Memories {
        match self.is_default() {
            true => Memories::new(&self.database, &self.user, MemoryScope::Personal, None),
            false => self.memories_in(MemoryScope::Project),
        }
    }

    pub fn shared_facts(&self) -> Result<Memories> {
        match self.is_default() {
            true => Err(Error::Unfit("the default project has no shared facts; name another project".into())),
            false => Ok(self.memories_in(MemoryScope::Shared)),
        }
    }

    fn memories_in(&self, scope: MemoryScope) -> Memories {
        Memories::new(&self.database, &self.user, scope, Some((self.id.clone(), self.role)))
    }

    /// Removes a member's memory within the project, or without a member everyone's and the shared facts. Call it
    /// before their threads leave the project, so that what they have yet to add does not go to personal memory.
    pub(crate) async fn remove_memory(&self, transaction: &mut Transaction, member: Option<&Owner>) -> Result<()> {
        let skip = sql("UPDATE memory_jobs SET filed = due, learned = due, failures = 0, error = NULL
             WHERE root IN (SELECT key FROM threads WHERE project = $1 AND ($2 IS NULL OR owner = $2))");
        skip.bind(&self.id).bind(member.map(Owner::as_str)).run(&mut *transaction).await?;
        let members = sql("SELECT owner FROM projects WHERE id = $1
             UNION SELECT member FROM project_members WHERE project = $1");
        let owners: Vec<String> = match member {
            Some(member) => vec![format!("{} {}", self.id, member.as_str())],
            None => {
                let members: Vec<String> = members.bind(&self.id).all(&mut *transaction).await?;
                members.iter().map(|member| format!("{} {member}", self.id)).chain([self.id.clone()]).collect()
            }
        };
        for owner in owners {
            remove_scope(transaction, &owner).await?;
        }
        Ok(())
    }
}

impl Thread {
    /// The memories that the thread's turns and facts go to.
    pub async fn memories(&self) -> Result<Memories> {
        Ok(self.memories_in(self.project().await?.as_ref()))
    }

    fn memories_in(&self, project: Option<&Project>) -> Memories {
        match project.filter(|project| !project.is_default()) {
            Some(Project { id, role, .. }) => {
                Memories::new(&self.database, self.owner(), MemoryScope::Project, Some((id.clone(), *role)))
            }
            None => Memories::new(&self.database, self.owner(), MemoryScope::Personal, None),
        }
    }

    /// Moves the thread's remembered turns to the memory of `project`. The facts that were learned from it stay.
    pub(crate) async fn move_turns(&self, transaction: &mut Transaction, project: Option<&Project>) -> Result<()> {
        let target = self.memories_in(project);
        transaction.exclude(self.owner().as_str()).await?;
        let pieces = sql("SELECT key, data, terms FROM search_entries JOIN memory_turns ON entry = key
             WHERE root = $1 AND owner <> $2 ORDER BY key");
        let pieces: Vec<(i64, Vec<u8>, Vec<u8>)> =
            pieces.bind(self.key).bind(&target.owner).all(&mut *transaction).await?;
        let Some((first, ..)) = pieces.first() else { return Ok(()) };
        let revise = sql("UPDATE search_collections SET revision = revision + 1
             WHERE key = (SELECT collection FROM search_entries WHERE key = $1)");
        revise.bind(*first).run(&mut *transaction).await?;
        let index_key = target.revise_index(transaction, Kind::Turns).await?;
        for (old, data, terms) in pieces {
            // An index embeds its entries in the order of their keys, so each piece needs a new one.
            let new = add_entry(transaction, index_key, Some(self.key), &Entry::from_row(data, &terms)).await?;
            // The first statement removes a copy of the piece that an export has brought there.
            let moved = sql("DELETE FROM search_entries WHERE key IN (
                     SELECT copy.entry FROM memory_turns AS copy JOIN memory_turns AS own USING (digest, piece)
                     WHERE own.entry = $1 AND copy.owner = $3);
                 UPDATE memory_turns SET entry = $2, owner = $3 WHERE entry = $1;
                 DELETE FROM search_entries WHERE key = $1");
            moved.bind(old).bind(new).bind(&target.owner).run(&mut *transaction).await?;
        }
        Ok(())
    }
}

/// Removes all of a user's private memory: what is personal, and what they have within projects.
pub(crate) async fn remove_memory_of(transaction: &mut Transaction, user: &Owner) -> Result<()> {
    let projects =
        sql("SELECT id FROM projects WHERE owner = $1 UNION SELECT project FROM project_members WHERE member = $1");
    let projects: Vec<String> = projects.bind(user).all(&mut *transaction).await?;
    for project in projects {
        remove_scope(transaction, &format!("{project} {}", user.as_str())).await?;
    }
    remove_scope(transaction, user.as_str()).await
}

/// This takes a user's other collections too. The index of a project's files is too large, and is left to `purge`.
async fn remove_scope(transaction: &mut Transaction, owner: &str) -> Result<()> {
    let delete = sql("DELETE FROM facts WHERE owner = $1;
         DELETE FROM facts_forgotten WHERE owner = $1;
         DELETE FROM search_entries WHERE collection IN (SELECT key FROM search_collections WHERE owner = $1 AND kind <> $2);
         DELETE FROM search_collections WHERE owner = $1 AND kind <> $2");
    delete.bind(owner).bind(PROJECT_FILES).run(transaction).await
}
