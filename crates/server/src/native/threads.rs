//! Listing, making, describing and deleting threads.

use axum::http::StatusCode;
use chital_protocol::{ThreadId, text};
use chital_service::{
    Command, ThreadDetails, id_for, new_id,
    store::{Summary, Thread, ThreadFilter, projects::Project},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::http::{Api, Call, Error, Flag, Json, Query, Result};

const MAX_METADATA_BYTES: usize = 100_000;

pub fn routes(api: &mut Api) {
    api.section("Threads");
    api.member("GET /api/v1/threads", "The caller's threads, the most recently active first", list);
    api.member("POST /api/v1/threads", "Make an empty thread", create);
    api.member("GET /api/v1/threads/{thread_id}", "A thread's status, cost and queue, and what waits in it", details);
    api.member("PATCH /api/v1/threads/{thread_id}", "Rename, pin, archive or move it, or change its metadata", change);
    api.member("DELETE /api/v1/threads/{thread_id}", "Stop its runs, and remove it with its files", delete);
}

#[derive(Deserialize, JsonSchema)]
struct Selection {
    /// Words that the title has, in any case.
    #[serde(default)]
    query: String,
    /// Only the threads in this project, by its id or name.
    project: Option<String>,
    /// Only the pinned threads, or only the others.
    pinned: Option<Flag>,
    /// Only the archived threads, or only the others.
    archived: Option<Flag>,
    limit: Option<u32>,
    #[serde(default)]
    offset: u32,
}

async fn list(call: Call, Query(selection): Query<Selection>) -> Result<Json<Vec<Summary>>> {
    let Selection { query, project, pinned, archived, limit, offset } = selection;
    let filter = ThreadFilter {
        project: find_project(&call, project).await?,
        is_pinned: pinned.map(|flag| flag.0),
        is_archived: archived.map(|flag| flag.0),
        ..ThreadFilter::default()
    };
    if query.trim().is_empty() {
        return Ok(Json(call.store().list_threads(call.owner()?, &ThreadFilter { limit, offset, ..filter }).await?));
    }
    let query = query.to_lowercase();
    let matches = |summary: &Summary| {
        let title = summary.title.to_lowercase();
        query.split_whitespace().all(|word| title.contains(word))
    };
    let found = call.store().list_threads(call.owner()?, &filter).await?.into_iter().filter(matches);
    Ok(Json(found.skip(offset as usize).take(limit.unwrap_or(u32::MAX) as usize).collect()))
}

/// Finds the project that a request names, if it names one.
pub async fn find_project(call: &Call, name: Option<String>) -> Result<Option<Project>> {
    let Some(name) = name else { return Ok(None) };
    Ok(Some(call.store().find_project(call.owner()?, &name).await?))
}

/// Unknown fields are ignored, since this route used to ignore its body.
#[derive(Deserialize, JsonSchema)]
struct NewThread {
    /// A project's id or name. Without it, the thread is in the caller's default project.
    project: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct CreatedThread {
    pub thread_id: ThreadId,
}

async fn create(call: Call, Json(new): Json<NewThread>) -> Result<(StatusCode, Json<CreatedThread>)> {
    let (owner, project) = (call.owner()?, find_project(&call, new.project).await?);
    let thread_id =
        call.idempotency_key().map_or_else(new_id, |key| id_for(&["thread", owner.as_str(), key])).parse()?;
    let thread = call.store().find_or_create(owner, &thread_id).await?;
    // A request that is repeated leaves a thread where it is, once that has been used.
    if let Some(project) = project
        && thread.last_seq().await? == 0
    {
        thread.move_to(Some(&project)).await?;
    }
    Ok((StatusCode::CREATED, Json(CreatedThread { thread_id })))
}

async fn details(call: Call, (): ()) -> Result<Json<ThreadDetails>> {
    Ok(Json(call.service().details(call.thread()?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThreadChange {
    title: Option<String>,
    /// A JSON merge patch: null removes a key.
    metadata: Option<Map<String, Value>>,
    /// The id or name of the project to move it to. It must not be at work.
    project: Option<String>,
    /// Pinning brings it back from the archive.
    is_pinned: Option<bool>,
    /// Archiving unpins it, and is refused while it works or waits for you. New work brings it back.
    is_archived: Option<bool>,
}

async fn change(call: Call, Json(change): Json<ThreadChange>) -> Result<Json<Summary>> {
    let ThreadChange { title, metadata, project, is_pinned, is_archived } = change;
    if is_pinned == Some(true) && is_archived == Some(true) {
        return Err(Error::invalid("a thread cannot be both pinned and archived"));
    }
    let (thread, project) = (call.thread()?, find_project(&call, project).await?);
    if title.is_some() || metadata.is_some() {
        describe(thread, title.as_deref(), metadata.unwrap_or_default()).await?;
    }
    if let Some(project) = project {
        call.service().move_thread(thread, &project).await?;
    }
    match is_archived {
        Some(true) => call.service().archive(thread).await?,
        Some(false) => thread.set_archived(false).await?,
        None => {}
    }
    if let Some(is_pinned) = is_pinned {
        thread.set_pinned(is_pinned).await?;
    }
    Ok(Json(thread.summary().await?))
}

/// Sets the title if one is given, and merges `metadata` into the thread's.
pub async fn describe(thread: &Thread, title: Option<&str>, metadata: Map<String, Value>) -> Result<()> {
    let title = title.map(|title| text::one_line(title, 200));
    if title.as_deref() == Some("") {
        return Err(Error::invalid("a title cannot be blank"));
    }
    checked_metadata(Some(thread.summary().await?.metadata.into_iter().chain(metadata.clone()).collect()))?;
    Ok(thread.describe(title.as_deref(), &metadata).await?)
}

/// Refuses metadata that is too large to keep.
pub fn checked_metadata(metadata: Option<Map<String, Value>>) -> Result<Map<String, Value>> {
    let metadata = metadata.unwrap_or_default();
    let fits = json!(metadata).to_string().len() <= MAX_METADATA_BYTES;
    fits.then_some(metadata).ok_or_else(|| Error::too_large("metadata", MAX_METADATA_BYTES as u64))
}

async fn delete(call: Call, (): ()) -> Result<()> {
    call.execute_once(call.thread()?, Command::Delete).await.map(drop)
}
