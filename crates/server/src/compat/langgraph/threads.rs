//! Threads, their state and their history.

use std::collections::HashSet;

use chital_protocol::{Seq, Status, ThreadId};
use chital_service::{
    Command, new_id, pending,
    store::{self, Summary, Thread},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::view::{Checkpoint, View};
use crate::{
    compat::gateway::goal,
    http::{Api, Call, Error, Json, Result},
    native::threads::{checked_metadata, describe},
};

pub fn routes(api: &mut Api) {
    api.member("POST /api/threads", "Make a thread", create);
    api.member("POST /api/threads/search", "Find threads. Their `values` hold only the title", search);
    api.member("POST /api/threads/count", "Count threads", async |call: Call, Json(filter)| {
        Ok(Json(matching(&call, &filter).await?.len()))
    });
    api.member("GET /api/threads/{thread_id}", "A thread with its values", async |call: Call, ()| {
        whole(&call, call.thread()?).await
    });
    api.member("PATCH /api/threads/{thread_id}", "Merge into its metadata", patch);
    api.member("DELETE /api/threads/{thread_id}", "Stop its runs, and remove it with its files", delete);
    api.member("POST /api/threads/{thread_id}/copy", "Copy it", copy);
    api.member("GET /api/threads/{thread_id}/state", "Its state", async |call: Call, ()| state(&call, None).await);
    api.member("GET /api/threads/{thread_id}/state/{checkpoint_id}", "Its state at a checkpoint", state_at);
    api.member("POST /api/threads/{thread_id}/state/checkpoint", "The same", state_at_given);
    api.member("POST /api/threads/{thread_id}/state", "Set `values.title`, the one value that can be set", update);
    api.member(
        "POST /api/threads/{thread_id}/history",
        "Its checkpoints, the newest first. Only the first has messages",
        history,
    );
}

pub async fn view_of(thread: &Thread) -> Result<View> {
    Ok(View::of(&thread.records().await?, &thread.runs().await?))
}

async fn status(call: &Call, summary: &Summary) -> Result<&'static str> {
    Ok(match summary.status {
        _ if summary.has_open_run => "running",
        Status::Running => "running",
        Status::Waiting => match call.store().find_listed(call.owner()?, summary).await? {
            Some(thread) if pending(&thread).await?.calls().next().is_some() => "interrupted",
            // To DeerFlow's clients, a question ends a run like any answer.
            _ => "idle",
        },
        Status::Paused | Status::Sleeping | Status::Interrupted => "interrupted",
        Status::Failed | Status::Blocked | Status::Crashed => "error",
        Status::Idle | Status::Done | Status::Cancelled => "idle",
    })
}

fn brief(Summary { id, title, created_at, updated_at, metadata, .. }: &Summary, status: &str) -> Value {
    json!({
        "thread_id": id, "status": status, "created_at": created_at, "updated_at": updated_at, "state_updated_at": updated_at,
        "metadata": metadata, "values": {"title": title}, "interrupts": {},
    })
}

async fn values(thread: &Thread, view: &View) -> Result<Value> {
    let mut values = view.values(thread.id(), &thread.summary().await?.title);
    values["goal"] = json!(goal::active(thread, view).await?);
    Ok(values)
}

async fn whole(call: &Call, thread: &Thread) -> Result<Json<Value>> {
    let (summary, view) = (thread.summary().await?, view_of(thread).await?);
    let mut json = brief(&summary, status(call, &summary).await?);
    json["values"] = values(thread, &view).await?;
    if !view.approvals.is_empty() {
        json["interrupts"] = json!({"tools": view.interrupts(thread.id())});
    }
    Ok(Json(json))
}

#[derive(Deserialize, JsonSchema)]
struct NewThread {
    thread_id: Option<String>,
    metadata: Option<Map<String, Value>>,
    /// `raise` gives 409 if there is one of this id. The default is `do_nothing`.
    if_exists: Option<String>,
    /// Refused.
    supersteps: Option<Vec<Value>>,
}

async fn create(call: Call, Json(new): Json<NewThread>) -> Result<Json<Value>> {
    let NewThread { thread_id, metadata, if_exists, supersteps } = new;
    if supersteps.is_some_and(|steps| !steps.is_empty()) {
        return Err(Error::invalid("`supersteps` is not supported; a thread's state comes from its runs"));
    }
    let (is_named, metadata) = (thread_id.is_some(), checked_metadata(metadata)?);
    let id: ThreadId = thread_id.unwrap_or_else(new_id).parse()?;
    if is_named && let Ok(thread) = call.find_thread(id.as_str()).await {
        let exists = Error::conflict(format!("a thread named `{id}` already exists"));
        return if if_exists.as_deref() == Some("raise") { Err(exists) } else { whole(&call, &thread).await };
    }
    let thread = call.store().find_or_create(call.owner()?, &id).await?;
    if !metadata.is_empty() {
        thread.describe(None, &metadata).await?;
    }
    Ok(Json(brief(&thread.summary().await?, "idle")))
}

#[derive(Deserialize, JsonSchema)]
struct ThreadFilter {
    metadata: Option<Map<String, Value>>,
    /// Only `title`.
    values: Option<Map<String, Value>>,
    ids: Option<HashSet<String>>,
    status: Option<String>,
    limit: Option<u32>,
    offset: Option<u32>,
    /// `updated_at`, `created_at` or `thread_id`.
    sort_by: Option<String>,
    sort_order: Option<String>,
}

async fn matching(call: &Call, filter: &ThreadFilter) -> Result<Vec<Value>> {
    let mut threads = call.store().threads(call.owner()?).await?;
    threads
        .retain(|thread| filter.metadata.iter().flatten().all(|(key, value)| thread.metadata.get(key) == Some(value)));
    for (key, value) in filter.values.iter().flatten() {
        if key != "title" {
            return Err(Error::invalid("of `values`, only `title` can be searched"));
        }
        threads.retain(|thread| *value == thread.title);
    }
    threads.retain(|thread| filter.ids.as_ref().is_none_or(|ids| ids.contains(&thread.id)));
    match filter.sort_by.as_deref() {
        Some("created_at") => threads.sort_by_key(|thread| std::cmp::Reverse(thread.created_at)),
        Some("thread_id") => threads.sort_by(|a, b| b.id.cmp(&a.id)),
        _ => {}
    }
    if filter.sort_order.as_deref() == Some("asc") {
        threads.reverse();
    }
    let wanted = filter.status.as_deref().map(|status| if status == "busy" { "running" } else { status });
    let mut found = Vec::new();
    for thread in &threads {
        let status = status(call, thread).await?;
        found.extend(wanted.is_none_or(|wanted| wanted == status).then(|| brief(thread, status)));
    }
    Ok(found)
}

impl ThreadFilter {
    /// Whether it asks for all threads in the order in which the store lists them.
    fn is_plain(&self) -> bool {
        let is_unfiltered = [&self.metadata, &self.values].into_iter().flatten().all(Map::is_empty);
        is_unfiltered
            && self.ids.is_none()
            && self.status.is_none()
            && !matches!(self.sort_by.as_deref(), Some("created_at" | "thread_id"))
            && self.sort_order.as_deref() != Some("asc")
    }
}

async fn search(call: Call, Json(filter): Json<ThreadFilter>) -> Result<Json<Vec<Value>>> {
    let (limit, offset) = (filter.limit.unwrap_or(100), filter.offset.unwrap_or(0));
    if !filter.is_plain() {
        let found = matching(&call, &filter).await?;
        return Ok(Json(found.into_iter().skip(offset as usize).take(limit as usize).collect()));
    }
    let page = store::ThreadFilter { limit: Some(limit), offset, ..Default::default() };
    let mut found = Vec::new();
    for thread in call.store().list_threads(call.owner()?, &page).await? {
        found.push(brief(&thread, status(&call, &thread).await?));
    }
    Ok(Json(found))
}

#[derive(Deserialize, JsonSchema)]
struct ThreadPatch {
    metadata: Option<Map<String, Value>>,
}

async fn patch(call: Call, Json(ThreadPatch { metadata }): Json<ThreadPatch>) -> Result<Json<Value>> {
    let thread = call.thread()?;
    describe(thread, None, metadata.unwrap_or_default()).await?;
    whole(&call, thread).await
}

async fn delete(call: Call, (): ()) -> Result<Json<Value>> {
    let thread = call.thread()?;
    call.execute(thread, Command::Delete).await?;
    Ok(Json(json!({"success": true, "message": format!("Deleted thread {}", thread.id())})))
}

async fn copy(call: Call, (): ()) -> Result<Json<Value>> {
    whole(&call, &fork(&call, call.thread()?.last_seq().await?, None).await?).await
}

/// Copies the thread that the path names up to an event, with its metadata.
pub async fn fork(call: &Call, through: Seq, title: Option<&str>) -> Result<Thread> {
    let thread = call.thread()?;
    let copy = call.find_thread(&call.execute(thread, Command::ForkAtEvent(through)).await?.position.thread).await?;
    call.act_for(&copy).await?;
    copy.describe(title, &thread.summary().await?.metadata).await?;
    Ok(copy)
}

pub(super) fn no_such_checkpoint() -> Error {
    Error::not_found("the thread has no such checkpoint")
}

/// Reads a checkpoint's id, given alone or in an object.
pub(super) fn checkpoint_in(given: &Value) -> Result<Option<Seq>> {
    let id =
        [&given["checkpoint_id"], &given["configurable"]["checkpoint_id"], given].into_iter().find_map(Value::as_str);
    id.map(|id| id.parse().map_err(|_| no_such_checkpoint())).transpose()
}

pub fn checkpoint(thread: &ThreadId, (seq, at): Checkpoint) -> Value {
    let id = seq.to_string();
    json!({"id": id, "ts": at, "thread_id": thread, "checkpoint_ns": "", "checkpoint_id": id, "checkpoint_map": null})
}

/// The entry at `place` among the view's checkpoints, which end with its head.
fn entry(thread: &ThreadId, points: &[Checkpoint], place: usize, values: Value) -> Value {
    let own = points.get(place).copied().unwrap_or_default();
    let parent = place.checked_sub(1).and_then(|place| points.get(place));
    json!({
        "values": values, "next": [], "tasks": [], "interrupts": [], "metadata": {"step": place}, "created_at": own.1,
        "checkpoint": checkpoint(thread, own), "checkpoint_id": own.0.to_string(),
        "parent_checkpoint": parent.map(|parent| checkpoint(thread, *parent)),
        "parent_checkpoint_id": parent.map(|parent| parent.0.to_string()),
    })
}

/// The state after `seq`, and the checkpoints that lead to it.
async fn state_and_points(call: &Call, seq: Option<Seq>) -> Result<(Value, Vec<Checkpoint>)> {
    let (thread, mut records) = (call.thread()?, call.thread()?.records().await?);
    if seq.is_some_and(|seq| !(0..=records.len() as Seq).contains(&seq)) {
        return Err(no_such_checkpoint());
    }
    records.retain(|record| seq.is_none_or(|seq| record.seq <= seq));
    let view = View::of(&records, &thread.runs().await?);
    let mut points = view.checkpoints.clone();
    points.extend(Some(view.head).filter(|head| points.last() != Some(head)));
    let mut state = entry(thread.id(), &points, points.len() - 1, values(thread, &view).await?);
    if !view.approvals.is_empty() {
        let interrupts = view.interrupts(thread.id());
        state["tasks"] = json!([{"id": "tools", "name": "tools", "error": null, "interrupts": interrupts, "checkpoint": null, "state": null}]);
        state["next"] = json!(["tools"]);
        state["interrupts"] = interrupts.into();
    }
    Ok((state, points))
}

async fn state(call: &Call, seq: Option<Seq>) -> Result<Json<Value>> {
    Ok(Json(state_and_points(call, seq).await?.0))
}

async fn state_at(call: Call, (): ()) -> Result<Json<Value>> {
    state(&call, checkpoint_in(&call.name("checkpoint_id").into())?).await
}

#[derive(Deserialize, JsonSchema)]
struct StateRequest {
    #[serde(default)]
    checkpoint: Value,
    values: Option<Map<String, Value>>,
}

async fn state_at_given(call: Call, Json(StateRequest { checkpoint, .. }): Json<StateRequest>) -> Result<Json<Value>> {
    state(&call, checkpoint_in(&checkpoint)?).await
}

async fn update(call: Call, Json(StateRequest { values, .. }): Json<StateRequest>) -> Result<Json<Value>> {
    let mut values = values.unwrap_or_default();
    let title = values.remove("title");
    if !values.is_empty() || title.as_ref().is_some_and(|title| !title.is_string()) {
        return Err(Error::invalid(
            "of the values only `title` can be set, to a text; the rest are views of the journal",
        ));
    }
    describe(call.thread()?, title.as_ref().and_then(Value::as_str), Map::new()).await?;
    state(&call, None).await
}

#[derive(Deserialize, JsonSchema)]
struct HistoryRequest {
    limit: Option<u32>,
    #[serde(default)]
    before: Value,
}

async fn history(call: Call, Json(HistoryRequest { limit, before }): Json<HistoryRequest>) -> Result<Json<Vec<Value>>> {
    let (mut newest, mut points) = state_and_points(&call, None).await?;
    if let Some(before) = checkpoint_in(&before)? {
        let earlier = points.iter().rfind(|(seq, _)| *seq < before).map_or(0, |(seq, _)| *seq);
        (newest, points) = state_and_points(&call, Some(earlier)).await?;
    }
    let (id, title) = (call.thread()?.id(), newest["values"]["title"].clone());
    let older = (0..points.len() - 1).rev().map(|place| entry(id, &points, place, json!({"title": title})));
    let all = points.last().filter(|(seq, _)| *seq > 0).map(|_| newest).into_iter().chain(older);
    Ok(Json(all.take(limit.unwrap_or(10) as usize).collect()))
}
