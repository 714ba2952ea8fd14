//! Changing a project's files. A project has one writer at a time, so what it reads stays true until it commits.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use chital_protocol::{Blob, Content, FOLLOWED_FOLDER, FileVersion, Hash, ProjectRole, Seq, ThreadId};
use chrono::{SubsecRound, Utc};

use super::Project;
use crate::{Batch, Error, Journal, Result, sql::sql};

/// How long to wait for another writer.
const PATIENCE: Duration = Duration::from_secs(600);

/// Holds the project's lock. An agent's future must not hold one, since it is not always being polled.
pub struct ProjectWriter {
    /// The project as it was when the lock was taken.
    pub project: Project,
    journal: Journal,
}

/// The new state of a path. Without `content`, the file goes to the trash.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub content: Option<Content>,
    pub is_executable: bool,
}

/// Who makes a change: the handle's user in person, an agent of theirs, or the folder that the project follows.
#[derive(Clone, Debug)]
pub enum Author {
    User,
    FollowedFolder,
    /// `seq` is the thread's newest event.
    Agent {
        thread: ThreadId,
        seq: Seq,
    },
}

impl Project {
    /// Waits for the project's lock. Fails unless the user may still write.
    pub async fn lock(&self) -> Result<ProjectWriter> {
        self.require(ProjectRole::Write)?;
        let began = Instant::now();
        let journal = loop {
            match self.blobs.lock().await {
                Err(Error::InUse(_)) if began.elapsed() < PATIENCE => {}
                Err(Error::InUse(_)) => return Err(Error::ProjectBusy(self.name.clone())),
                Err(Error::NoSuchThread(_)) => return Err(Error::NoSuchProject(self.name.clone())),
                journal => break journal?,
            }
        };
        let project = self.refreshed().await?;
        project.require(ProjectRole::Write).map(|()| ProjectWriter { project, journal })
    }
}

impl ProjectWriter {
    /// Stores content for a later [`commit`](Self::commit) through this writer.
    pub async fn store(&mut self, blobs: Vec<Blob>) -> Result<()> {
        self.journal.append(Batch { blobs, ..Batch::default() })?.synced().await.map(drop)
    }

    /// Makes the changes atomically, and returns their versions. One that would change nothing is left out.
    pub async fn commit(&mut self, changes: Vec<FileChange>, author: &Author) -> Result<Vec<FileVersion>> {
        let Project { database, id, user, .. } = &self.project;
        let (user, thread, seq) = match author {
            Author::User => (user.as_str(), None, None),
            Author::FollowedFolder => (FOLLOWED_FOLDER, None, None),
            Author::Agent { thread, seq } => (user.as_str(), Some(thread.to_string()), Some(*seq)),
        };
        let mut transaction = database.begin_locked(id).await?;
        let newest = sql("SELECT revision FROM projects WHERE id = $1").bind(id).optional(&mut transaction).await?;
        let mut revision: i64 = newest.ok_or_else(|| Error::NoSuchProject(self.project.name.clone()))?;
        let (at, mut versions) = (Utc::now().trunc_subsecs(3), Vec::new());
        let (mut added_files, mut added_bytes, mut stored_bytes) = (0, 0, 0);
        for FileChange { path, content, is_executable } in changes {
            let (hash, size) = (content.map(|it| it.hash.0.to_vec()), content.map_or(0, |it| it.size as i64));
            let old = sql("SELECT hash, size, is_executable FROM project_versions
                 WHERE project = $1 AND path = $2 AND is_newest");
            let old = old.bind(id).bind(&path).optional::<(Option<Vec<u8>>, i64, bool)>(&mut transaction).await?;
            let (old_hash, old_size, was_executable) = old.unwrap_or_default();
            if old_hash == hash && (hash.is_none() || was_executable == is_executable) {
                continue;
            }
            let is_new = old_hash.is_none();
            revision += 1;
            added_files += i64::from(hash.is_some()) - i64::from(!is_new);
            added_bytes += size - old_size;
            if let Some(content) = content
                && !self.project.content_query(content).exists(&mut transaction).await?
            {
                stored_bytes += size;
            }
            let insert =
                sql("UPDATE project_versions SET is_newest = FALSE WHERE project = $1 AND path = $3 AND is_newest;
                 INSERT INTO project_versions
                     (project, revision, path, hash, size, is_executable, is_new, is_newest, at, author, thread, seq)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, TRUE, $8, $9, $10, $11)");
            let insert = insert.bind(id).bind(revision).bind(&path).bind(hash).bind(size).bind(is_executable);
            insert.bind(is_new).bind(at).bind(user).bind(thread.clone()).bind(seq).run(&mut transaction).await?;
            let (author, thread) = (user.into(), thread.clone());
            versions.push(FileVersion { path, revision, content, is_executable, is_new, at, author, thread });
        }
        let update =
            sql("UPDATE projects SET revision = $2, file_count = file_count + $3, file_bytes = file_bytes + $4,
             stored_bytes = stored_bytes + $5 WHERE id = $1");
        let update = update.bind(id).bind(revision).bind(added_files).bind(added_bytes).bind(stored_bytes);
        update.run(&mut transaction).await?;
        transaction.commit().await.map(|()| versions)
    }

    /// Removes the files in the trash for good, and with `old_versions` the earlier versions of all other files too.
    /// Returns how many bytes that freed.
    pub async fn empty_trash(&mut self, old_versions: bool) -> Result<u64> {
        self.project.require(ProjectRole::Owner)?;
        let Project { database, id, blobs, .. } = &self.project;
        // What a followed folder delivered last stays, since it tells whether the folder's file has changed.
        let forget = sql(
            "DELETE FROM project_versions WHERE project = $1 AND NOT is_newest AND (
                 path IN (SELECT path FROM project_versions WHERE project = $1 AND is_newest AND hash IS NULL)
                 OR $2 AND revision NOT IN (
                     SELECT MAX(revision) FROM project_versions WHERE project = $1 AND author = $3 GROUP BY path));
             UPDATE projects SET stored_bytes = (SELECT COALESCE(SUM(size), 0)
                 FROM (SELECT DISTINCT hash, size FROM project_versions WHERE project = $1) AS contents) WHERE id = $1",
        );
        forget.bind(id).bind(old_versions).bind(FOLLOWED_FOLDER).run(database).await?;
        let contents = sql("SELECT DISTINCT hash, size FROM project_versions WHERE project = $1 AND hash IS NOT NULL");
        let mut kept = HashSet::new();
        for (hash, size) in contents.bind(id).all::<(Vec<u8>, u64)>(database).await? {
            let content = Content { hash: Hash(hash.try_into().unwrap_or_default()), size };
            kept.extend(blobs.pieces(content).await?.into_iter().chain([content.hash]));
        }
        self.journal.drop_blobs(&kept, &HashSet::new()).await
    }

    pub(super) fn into_journal(self) -> Journal {
        self.journal
    }
}
