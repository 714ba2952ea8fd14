//! The three kinds of work that keep a project's index up with its files. Each has a lease of its own, so one process
//! does it at a time, and a long conversion holds up no text file. A step that is cut off is simply done again.

use std::time::Duration;

use chital_search::{Change, Content, Index, OnDelta};
use chital_store::projects::Project;

use super::reading::read_unless_document;
use crate::{Result, Runner};

/// A step takes at most this many files, and ends after about this much text.
const STEP_FILES: u32 = 200;
const STEP_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexWork {
    /// Takes over the project's changes: indexes text files, queues documents, and removes what is gone.
    Changes,
    /// Converts the queued documents, and indexes their text.
    Documents,
    /// Embeds the passages.
    Vectors,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexStep {
    /// Some work was done, and there may be more.
    Progressed,
    /// There is nothing that can be done now.
    Idle,
    /// Another process or task is at this work.
    Taken,
}

impl Runner {
    /// Does a short stretch of one kind of work. An agent's future must not call this, since it holds a lease.
    pub async fn index_step(&self, project: &Project, work: IndexWork, on_delta: OnDelta<'_>) -> Result<IndexStep> {
        let Some(lease) = self.store.try_lease(&format!("{}.index-{work:?}", project.id).to_lowercase()).await? else {
            return Ok(IndexStep::Taken);
        };
        let step = async {
            match work {
                IndexWork::Changes => follow_changes(project).await,
                IndexWork::Documents => self.convert_next(project).await,
                IndexWork::Vectors => self.embed_some(project, on_delta).await,
            }
        };
        tokio::select! {
            biased;
            () = lease.lost() => Ok(IndexStep::Taken),
            has_progressed = step => Ok(if has_progressed? { IndexStep::Progressed } else { IndexStep::Idle }),
        }
    }

    async fn convert_next(&self, project: &Project) -> Result<bool> {
        let index = Index::of_project(project);
        let Some((name, revision)) = index.stored.next_due().await? else { return Ok(false) };
        let content = match project.file(&name).await?.filter(|file| file.revision == revision) {
            Some(file) => self.read_for_search(project, &file).await,
            // The file has changed again, and taking that change over will queue it anew.
            None => Content::default(),
        };
        index.write(vec![Change::Extracted { name, version: revision, content }], None).await?;
        Ok(true)
    }

    async fn embed_some(&self, project: &Project, on_delta: OnDelta<'_>) -> Result<bool> {
        let Some(mut collection) = project.documents().collection().await? else { return Ok(false) };
        Ok(self.memory.models.embeddings.embed_batch(&mut collection, Duration::MAX, on_delta).await?)
    }
}

async fn follow_changes(project: &Project) -> Result<bool> {
    let index = Index::of_project(project);
    let collection = index.stored.collection().await?;
    if let Some(collection) = collection.as_ref().filter(|collection| collection.has_unindexed()) {
        collection.index_more().await?;
        return Ok(true);
    }
    let (mut changes, mut bytes, mut followed) = (Vec::new(), 0, None);
    for version in project.changes_after(collection.map_or(0, |it| it.followed), STEP_FILES).await? {
        followed = Some(version.revision);
        if version.content.is_none() {
            changes.push(Change::Remove(version.path));
            continue;
        }
        let content = read_unless_document(project, &version).await;
        bytes += content.as_ref().map_or(0, |content| content.text.len());
        changes.push(Change::PutFile { name: version.path, version: version.revision, content });
        if bytes >= STEP_BYTES {
            break;
        }
    }
    if followed.is_some() {
        index.write(changes, followed).await?;
    }
    Ok(followed.is_some())
}
