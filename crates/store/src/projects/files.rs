//! Reading a project's files and their versions.

use std::sync::Arc;

use chital_protocol::{Content, Event, FileVersion, Hash, Seq};
use chrono::{DateTime, Utc};

use super::Project;
use crate::{
    Result, Thread,
    database::Database,
    sql::{Sql, Value, sql, typed},
};

const COLUMNS: &str = "path, revision, hash, size, is_executable, is_new, at, author, thread";

type Row = (String, i64, Option<Vec<u8>>, u64, bool, bool, DateTime<Utc>, String, Option<String>);

impl Project {
    /// Up to `limit` of the current files in and below `folder` whose paths come after `after`, in order. The empty
    /// folder is the whole project.
    pub async fn files(&self, folder: &str, after: &str, limit: u32) -> Result<Vec<FileVersion>> {
        let (first, end) = range_below(folder);
        let query = self.select("is_newest AND hash IS NOT NULL AND path > $2 AND path < $3 ORDER BY path LIMIT +$4");
        read(&self.database, query.bind(after.max(&first)).bind(end).bind(limit)).await
    }

    /// The file's current version. None if there is no such file, or if it is in the trash.
    pub async fn file(&self, path: &str) -> Result<Option<FileVersion>> {
        let query = self.select("is_newest AND hash IS NOT NULL AND path = $2").bind(path);
        Ok(read(&self.database, query).await?.pop())
    }

    /// The newest change to each path that has changed after `revision`, oldest first. Deletions are among them.
    pub async fn changes_after(&self, revision: i64, limit: u32) -> Result<Vec<FileVersion>> {
        let query = self.select("revision > $2 AND is_newest ORDER BY revision LIMIT +$3");
        read(&self.database, query.bind(revision).bind(limit)).await
    }

    /// A path's changes, newest first.
    pub async fn versions(&self, path: &str, limit: u32) -> Result<Vec<FileVersion>> {
        read(&self.database, self.select("path = $2 ORDER BY revision DESC LIMIT +$3").bind(path).bind(limit)).await
    }

    pub async fn version(&self, revision: i64) -> Result<Option<FileVersion>> {
        Ok(read(&self.database, self.select("revision = $2").bind(revision)).await?.pop())
    }

    /// Whether any version has this content, which then takes no further room.
    pub async fn has_stored(&self, content: Content) -> Result<bool> {
        self.content_query(content).exists(&self.database).await
    }

    pub(super) fn content_query(&self, content: Content) -> Sql {
        sql("SELECT 1 FROM project_versions WHERE project = $1 AND hash = $2 LIMIT 1")
            .bind(&self.id)
            .bind(content.hash.0.to_vec())
    }

    /// The deletions that can be undone, newest first.
    pub async fn trash(&self, limit: u32) -> Result<Vec<FileVersion>> {
        let query = self.select(
            "is_newest AND hash IS NULL AND EXISTS (SELECT 1 FROM project_versions AS earlier
                 WHERE earlier.project = $1 AND earlier.path = project_versions.path AND earlier.hash IS NOT NULL)
             ORDER BY revision DESC LIMIT +$2",
        );
        read(&self.database, query.bind(limit)).await
    }

    fn select(&self, condition: &str) -> Sql {
        sql(format!("SELECT {COLUMNS} FROM project_versions WHERE project = $1 AND {condition}")).bind(&self.id)
    }
}

impl Thread {
    /// The changes that the thread's agents have made to projects after the event `seq`, oldest first. Each comes with
    /// the thread's newest event at that time.
    pub async fn project_changes_after(&self, seq: Seq) -> Result<Vec<(Seq, FileVersion)>> {
        self.project_changes_of(self.id().as_str(), seq, None).await
    }

    /// The same for all of the thread's events, which for a fork include those that it has copied.
    pub async fn all_project_changes(&self) -> Result<Vec<(Seq, FileVersion)>> {
        let forks = sql("SELECT seq, at, body FROM events WHERE root = $1 AND kind = 'forked' ORDER BY seq");
        let mut all = Vec::new();
        for (end, at, body) in forks.bind(self.key).all::<(Seq, DateTime<Utc>, String)>(&self.database).await? {
            if let Event::Forked { from, .. } = serde_json::from_str(&body)? {
                let changes = self.project_changes_of(&from, 0, Some(at)).await?;
                all.extend(changes.into_iter().filter(|(seq, _)| *seq < end));
            }
        }
        all.extend(self.project_changes_after(0).await?);
        Ok(all)
    }

    /// The times keep out the changes of another thread that had the same id.
    async fn project_changes_of(
        &self,
        id: &str,
        after: Seq,
        until: Option<DateTime<Utc>>,
    ) -> Result<Vec<(Seq, FileVersion)>> {
        let query = sql(format!(
            "SELECT {COLUMNS}, seq FROM project_versions WHERE author = $1 AND thread = $2 AND seq > $3 AND at <= COALESCE($5, at)
                 AND at >= (SELECT at FROM events WHERE root = $4 ORDER BY seq LIMIT 1) ORDER BY at, revision"
        ));
        let query = query.bind(self.owner()).bind(id).bind(after).bind(self.key).bind(until);
        let change = |mut row: Vec<Value>| Ok((typed(Vec::from_iter(row.pop()))?, version(typed(row)?)));
        query.all(&self.database).await?.into_iter().map(change).collect()
    }
}

/// Two texts between which lie all paths below `folder`, and no others.
fn range_below(folder: &str) -> (String, String) {
    match folder {
        "" => (String::new(), char::MAX.into()),
        _ => (format!("{folder}/"), format!("{folder}0")),
    }
}

async fn read(database: &Arc<Database>, query: Sql) -> Result<Vec<FileVersion>> {
    Ok(query.all(database).await?.into_iter().map(version).collect())
}

fn version((path, revision, hash, size, is_executable, is_new, at, author, thread): Row) -> FileVersion {
    let content = hash.map(|hash| Content { hash: Hash(hash.try_into().unwrap_or_default()), size });
    FileVersion { path, revision, content, is_executable, is_new, at, author, thread }
}
