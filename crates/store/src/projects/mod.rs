//! Projects and their members. A [`Project`] handle comes only from a user who has a role in it.

mod files;
mod sign_ins;
mod writer;

use std::sync::Arc;

use chital_protocol::{DEFAULT_PROJECT, Owner, ProjectRole, ThreadId};
use chrono::{DateTime, Utc};
use serde_json::Value;

pub use self::{
    sign_ins::KeptSignIn,
    writer::{Author, FileChange, ProjectWriter},
};
use crate::{
    Error, Result, Store, Thread,
    database::Database,
    sql::{Sql, spawned, sql},
};

/// The owner of the rows in `threads` that hold projects' blobs. No user can have this name.
const BLOB_OWNER: &str = "project";
/// Selects the projects in which the user `$1` has a role.
const SELECT: &str = "SELECT id, owner, name, root, instructions, settings, revision, file_count, file_bytes,
         stored_bytes, created_at, role
     FROM (SELECT projects.*, 'owner' AS role FROM projects WHERE owner = $1
         UNION ALL SELECT projects.*, role FROM project_members JOIN projects ON id = project WHERE member = $1) AS own";

type Row = (String, String, String, i64, String, String, i64, u64, u64, u64, DateTime<Utc>, String);

/// A project as one user sees it, at the time when it was read.
#[derive(Clone)]
pub struct Project {
    pub(crate) database: Arc<Database>,
    blobs: Thread,
    /// Random, and never used again.
    pub id: String,
    pub name: String,
    pub owner: Owner,
    /// The user who has this handle.
    pub user: Owner,
    pub role: ProjectRole,
    pub instructions: String,
    /// A JSON object, which this crate does not interpret.
    pub settings: Value,
    /// The revision of the newest change to its files, or 0.
    pub revision: i64,
    pub file_count: u64,
    pub file_bytes: u64,
    /// The size of all its files' versions, with the trash.
    pub stored_bytes: u64,
    pub created_at: DateTime<Utc>,
}

impl Store {
    /// The user's projects: the default one, their own by name, and then those that are shared with them.
    pub async fn projects(&self, user: &Owner) -> Result<Vec<Project>> {
        self.default_project(user).await?;
        let mut all = read(&self.0, user, sql(SELECT).bind(user)).await?;
        all.sort_by_cached_key(|it| (!it.is_default(), it.role != ProjectRole::Owner, it.name.to_lowercase()));
        Ok(all)
    }

    /// Finds a project by its id, by its name, or as `OWNER/NAME`. The user's own comes before one that is shared.
    pub async fn find_project(&self, user: &Owner, name: &str) -> Result<Project> {
        if name == DEFAULT_PROJECT {
            return self.default_project(user).await;
        }
        let query = sql(format!("{SELECT} WHERE id = $2 OR name = $2 OR owner || '/' || name = $2"));
        let mut found = read(&self.0, user, query.bind(user).bind(name)).await?;
        let is_exact = |project: &Project| project.id == name;
        match found.iter().position(is_exact).or_else(|| found.iter().position(|it| it.owner == *user)) {
            Some(place) => Ok(found.swap_remove(place)),
            None if found.len() > 1 => Err(Error::Unfit(format!(
                "several projects named `{name}` are shared with you; name one as `{}/{name}`",
                found[0].owner.as_str()
            ))),
            None => found.pop().ok_or_else(|| Error::NoSuchProject(chital_protocol::text::one_line(name, 100))),
        }
    }

    pub async fn default_project(&self, user: &Owner) -> Result<Project> {
        default_project(&self.0, user).await
    }

    pub async fn create_project(&self, owner: &Owner, name: &str) -> Result<Project> {
        let id = insert(&self.0, owner, name).await?.ok_or_else(|| Error::ProjectExists(name.into()))?;
        self.find_project(owner, &id).await
    }

    /// Finds any project as its owner sees it, for work in the background.
    pub async fn project_as_owner(&self, id: &str) -> Result<Option<Project>> {
        let owner: Option<String> = sql("SELECT owner FROM projects WHERE id = $1").bind(id).optional(&self.0).await?;
        let Some(owner) = owner.and_then(|owner| owner.parse().ok()) else { return Ok(None) };
        by_id(&self.0, &owner, id).await
    }

    /// The ids of all projects whose settings have this key.
    pub async fn projects_with_setting(&self, key: &str) -> Result<Vec<String>> {
        sql("SELECT id FROM projects WHERE settings ->> $1 IS NOT NULL").bind(key).all(&self.0).await
    }

    /// How many bytes the user's own projects have stored.
    pub async fn project_bytes(&self, owner: &Owner) -> Result<u64> {
        let query = sql("SELECT CAST(COALESCE(SUM(stored_bytes), 0) AS BIGINT) FROM projects WHERE owner = $1");
        query.bind(owner).one(&self.0).await
    }
}

impl Thread {
    /// The thread's project, as the thread's owner sees it. None for a thread that is kept out of all projects.
    pub async fn project(&self) -> Result<Option<Project>> {
        let id = sql("SELECT project FROM threads WHERE key = $1").bind(self.key).optional(&self.database).await?;
        match id.ok_or_else(|| self.not_found())? {
            None::<String> => default_project(&self.database, self.owner()).await.map(Some),
            Some(id) if id.is_empty() => Ok(None),
            Some(id) => by_id(&self.database, self.owner(), &id).await,
        }
    }

    /// Puts the thread in `project`, or without one keeps it out of all projects. Its remembered turns go with it.
    pub async fn move_to(&self, project: Option<&Project>) -> Result<()> {
        let id = project.map_or(Some(""), |project| (!project.is_default()).then_some(&*project.id));
        let mut transaction = self.database.begin().await?;
        self.move_turns(&mut transaction, project).await?;
        sql("UPDATE threads SET project = $2 WHERE key = $1").bind(self.key).bind(id).run(&mut transaction).await?;
        transaction.commit().await
    }
}

impl Project {
    pub fn is_default(&self) -> bool {
        self.name == DEFAULT_PROJECT
    }

    /// The handle through which the content of the project's files is read.
    pub fn blobs(&self) -> &Thread {
        &self.blobs
    }

    /// Reads the project again. Fails if it is gone, or if the user no longer has a role in it.
    pub async fn refreshed(&self) -> Result<Self> {
        by_id(&self.database, &self.user, &self.id).await?.ok_or_else(|| Error::NoSuchProject(self.name.clone()))
    }

    /// Fails unless the user has at least this role.
    pub fn require(&self, role: ProjectRole) -> Result<()> {
        match role {
            _ if self.role >= role => Ok(()),
            ProjectRole::Owner => Err(Error::Forbidden(format!("only the owner of `{}` may do this", self.name))),
            _ => Err(Error::Forbidden(format!("the project `{}` is shared with you only to read", self.name))),
        }
    }

    pub async fn rename(&self, name: &str) -> Result<()> {
        self.require(ProjectRole::Owner)?;
        let update = sql("UPDATE projects SET name = $2 WHERE id = $1
             AND NOT EXISTS (SELECT 1 FROM projects WHERE owner = $3 AND name = $2 AND id <> $1)");
        let renamed = update.bind(&self.id).bind(name).bind(&self.owner).execute(&self.database).await?;
        if renamed == 1 { Ok(()) } else { Err(Error::ProjectExists(name.into())) }
    }

    /// Returns false, and changes nothing, if the instructions have changed since this handle was read.
    pub async fn replace_instructions(&self, instructions: &str) -> Result<bool> {
        self.require(ProjectRole::Write)?;
        let update = sql("UPDATE projects SET instructions = $2 WHERE id = $1 AND instructions = $3");
        Ok(update.bind(&self.id).bind(instructions).bind(&self.instructions).execute(&self.database).await? == 1)
    }

    pub async fn set_settings(&self, settings: &Value) -> Result<()> {
        self.require(ProjectRole::Owner)?;
        sql("UPDATE projects SET settings = $2 WHERE id = $1").bind(&self.id).bind(settings).run(&self.database).await
    }

    /// The users other than the owner, with their roles.
    pub async fn members(&self) -> Result<Vec<(Owner, ProjectRole)>> {
        let query = sql("SELECT member, role FROM project_members WHERE project = $1 ORDER BY member");
        let rows: Vec<(String, String)> = query.bind(&self.id).all(&self.database).await?;
        Ok(rows.into_iter().filter_map(|(member, role)| member.parse().ok().zip(role.parse().ok())).collect())
    }

    /// The threads in a project other than a default one: those of `member`, or else everyone's.
    pub async fn threads(&self, member: Option<&Owner>) -> Result<Vec<Thread>> {
        if member != Some(&self.user) {
            self.require(ProjectRole::Owner)?;
        }
        let query = sql("SELECT key, owner, id FROM threads WHERE project = $1 AND owner = COALESCE($2, owner)");
        let query = query.bind(&self.id).bind(member.map(|member| member.as_str().to_owned()));
        let thread = |(key, owner, id): (i64, String, String)| {
            Some(Thread::new(self.database.clone(), key, owner.parse().ok()?, id.parse().ok()?))
        };
        Ok(query.all(&self.database).await?.into_iter().filter_map(thread).collect())
    }

    pub async fn share(&self, member: &Owner, role: ProjectRole) -> Result<()> {
        self.require(ProjectRole::Owner)?;
        let upsert = sql("INSERT INTO project_members (project, member, role) VALUES ($1, $2, $3)
             ON CONFLICT (project, member) DO UPDATE SET role = $3");
        upsert.bind(&self.id).bind(member).bind(role.min(ProjectRole::Write).to_string()).run(&self.database).await
    }

    /// Takes a member's role away. Members may do this to themselves. Their threads are left in no project, since what
    /// was asked for here must not go on with another project's files and rules.
    pub async fn unshare(&self, member: &Owner) -> Result<bool> {
        if *member != self.user {
            self.require(ProjectRole::Owner)?;
        }
        // Memory writes take the same lock.
        let mut transaction = self.database.begin_locked(member.as_str()).await?;
        let remove = sql("DELETE FROM project_members WHERE project = $1 AND member = $2");
        if remove.bind(&self.id).bind(member).execute(&mut transaction).await? == 0 {
            return Ok(false);
        }
        self.remove_memory(&mut transaction, Some(member)).await?;
        let leave = sql("UPDATE threads SET project = '' WHERE project = $1 AND owner = $2;
             DELETE FROM kept_sign_ins WHERE project = $1 AND owner = $2");
        leave.bind(&self.id).bind(member).run(&mut transaction).await?;
        transaction.commit().await.map(|()| true)
    }

    /// Removes the project with its files and memory. Its threads are left in no project. [`Store::purge`] frees the space.
    pub async fn delete(&self) -> Result<()> {
        self.require(ProjectRole::Owner)?;
        let journal = self.lock().await?.into_journal();
        let mut transaction = self.database.begin().await?;
        self.remove_memory(&mut transaction, None).await?;
        let delete = sql("UPDATE threads SET project = '' WHERE project = $1;
             DELETE FROM projects WHERE id = $1;
             UPDATE threads SET owner = '', id = $3 WHERE key = $2");
        delete.bind(&self.id).bind(self.blobs.key).bind(self.blobs.unique_name()).run(&mut transaction).await?;
        transaction.commit().await.map(|()| drop(journal))
    }
}

async fn read(database: &Arc<Database>, user: &Owner, query: Sql) -> Result<Vec<Project>> {
    let project = |row: Row| {
        let (id, owner, name, root, instructions, settings, revision, file_count, file_bytes, stored_bytes, at, role) =
            row;
        let owner: Owner = owner.parse().ok()?;
        Some(Project {
            database: database.clone(),
            blobs: Thread::new(database.clone(), root, owner.clone(), id.parse::<ThreadId>().ok()?),
            user: user.clone(),
            role: role.parse().ok()?,
            settings: serde_json::from_str(&settings).ok()?,
            created_at: at,
            id,
            name,
            owner,
            instructions,
            revision,
            file_count,
            file_bytes,
            stored_bytes,
        })
    };
    let damaged = || Error::Database("a project's row cannot be read".into());
    query.all(database).await?.into_iter().map(|row| project(row).ok_or_else(damaged)).collect()
}

async fn by_id(database: &Arc<Database>, user: &Owner, id: &str) -> Result<Option<Project>> {
    Ok(read(database, user, sql(format!("{SELECT} WHERE id = $2")).bind(user).bind(id)).await?.pop())
}

async fn default_project(database: &Arc<Database>, user: &Owner) -> Result<Project> {
    loop {
        let query = sql(format!("{SELECT} WHERE owner = $1 AND name = $2")).bind(user).bind(DEFAULT_PROJECT);
        if let Some(project) = read(database, user, query).await?.pop() {
            return Ok(project);
        }
        insert(database, user, DEFAULT_PROJECT).await?;
    }
}

/// Adds a project and returns its id, unless the owner has one of that name.
async fn insert(database: &Arc<Database>, owner: &Owner, name: &str) -> Result<Option<String>> {
    let (database, root) = (database.clone(), fastrand::i64(1..));
    let id = format!("p{root:016x}");
    let blobs = sql("INSERT INTO threads (key, owner, id, created_at, status) VALUES ($1, $2, $3, $4, 'idle')");
    let blobs = blobs.bind(root).bind(BLOB_OWNER).bind(&id).bind(Utc::now());
    let project = sql("INSERT INTO projects (id, owner, name, root, created_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (owner, name) DO NOTHING");
    let project = project.bind(&id).bind(owner).bind(name).bind(root).bind(Utc::now());
    // The caller may be an agent, whose future must not hold a transaction.
    spawned(async move {
        let _gate = database.write_gate().await;
        let mut transaction = database.begin().await?;
        blobs.run(&mut transaction).await?;
        if project.execute(&mut transaction).await? == 0 {
            return Ok(None);
        }
        transaction.commit().await.map(|()| Some(id))
    })
    .await
}
