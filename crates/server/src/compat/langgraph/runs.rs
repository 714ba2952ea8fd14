//! Runs: starting, waiting, joining and cancelling.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::{Budget, Outcome};
use chital_service::{
    Command, Ending, Stopped,
    store::{
        Thread,
        runs::{Halt, Run},
    },
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    DEFAULT_ASSISTANT,
    request::{LangGraphRun, Mode, Started},
    stream::Follower,
    view::View,
};
use crate::http::{
    Api, Call, Error, Flag, Json, Output, Query, Result,
    stream::{self, Kind, Sink},
};

pub fn routes(api: &mut Api) {
    api.creator("POST /api/threads/{thread_id}/runs", "Queue a run", create);
    api.creator("POST /api/threads/{thread_id}/runs/stream", "Queue a run, and stream its events", create_and_stream);
    api.creator(
        "POST /api/threads/{thread_id}/runs/wait",
        "Queue a run, and wait for the thread's values",
        create_and_wait,
    );
    api.member("POST /api/runs", "Queue a run in `config.configurable.thread_id`, or in a new thread", create);
    api.member("POST /api/runs/stream", "The same, and stream its events", create_and_stream);
    api.member("POST /api/runs/wait", "The same, and wait for the thread's values", create_and_wait);
    api.member("GET /api/threads/{thread_id}/runs", "The thread's runs, the newest first", list);
    api.member("GET /api/threads/{thread_id}/runs/{run_id}", "A run", async |call: Call, ()| {
        Ok(Json(run_json(&call.run().await?)))
    });
    api.member("POST /api/threads/{thread_id}/runs/{run_id}/cancel", "Stop it: 202, or after `wait` 204", cancel);
    api.member(
        "GET /api/threads/{thread_id}/runs/{run_id}/join",
        "Wait for the values; with Accept: text/event-stream, stream",
        join,
    );
    api.member(
        "GET /api/threads/{thread_id}/runs/{run_id}/stream",
        "Its events, from the start or from Last-Event-ID",
        rejoin,
    );
    api.member(
        "POST /api/threads/{thread_id}/runs/{run_id}/stream",
        "The same. With `action`, it is stopped first",
        stop_and_rejoin,
    );
}

/// A run's status, and why it stopped if that is not plain from the status.
fn run_status(run: &Run) -> (&'static str, Option<String>) {
    match Ending::of(run).map(|ending| ending.outcome) {
        None if run.first_seq.is_none() => ("pending", None),
        None => ("running", None),
        Some(Outcome::Done { .. } | Outcome::Asked { .. }) => ("success", None),
        Some(Outcome::Failed { reason, .. }) => ("error", Some(reason)),
        Some(Outcome::Blocked { reason }) => ("error", Some(format!("blocked: {reason}"))),
        Some(Outcome::OverBudget { budget: Budget::Time, .. }) => ("timeout", None),
        Some(Outcome::OverBudget { budget, .. }) => ("interrupted", Some(format!("{budget:?}_capped").to_lowercase())),
        Some(Outcome::NeedsApproval { .. }) => ("interrupted", Some("needs_approval".into())),
        Some(Outcome::Sleeping { .. }) => ("interrupted", Some("sleeping".into())),
        Some(_) => ("interrupted", None),
    }
}

pub fn run_json(run: &Run) -> Value {
    let ((status, stop_reason), about) = (run_status(run), &run.about);
    let (spent, lead, subagents) =
        Ending::of(run).map(|it| (it.spent, it.lead_tokens, it.subagent_tokens)).unwrap_or_default();
    json!({
        "run_id": run.id, "thread_id": run.thread, "assistant_id": about["assistant_id"].as_str().unwrap_or(DEFAULT_ASSISTANT),
        "status": status, "stop_reason": stop_reason, "metadata": about["metadata"].as_object().cloned().unwrap_or_default(),
        "kwargs": {}, "multitask_strategy": about["multitask_strategy"].as_str().unwrap_or("enqueue"),
        "created_at": run.created_at, "updated_at": run.updated_at,
        "total_input_tokens": spent.usage.input_tokens, "total_output_tokens": spent.usage.output_tokens,
        "total_tokens": spent.usage.total(), "llm_call_count": spent.steps, "lead_agent_tokens": lead, "subagent_tokens": subagents,
        "middleware_tokens": spent.usage.total().saturating_sub(lead).saturating_sub(subagents),
    })
}

/// The SDKs read the run's id from the first header, and reconnect to the second, below their base URL.
fn located(mut response: Response, run: &Run, rejoin: Option<&str>) -> Response {
    let path = format!("/threads/{}/runs/{}", run.thread, run.id);
    let headers = [
        (header::CONTENT_LOCATION, Some(format!("/api{path}"))),
        (header::LOCATION, rejoin.map(|route| format!("{path}/{route}"))),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::try_from(value?).ok()?)));
    response.headers_mut().extend(headers);
    response
}

async fn create(call: Call, Json(request): Json<LangGraphRun>) -> Result<Response> {
    let Started { run, .. } = request.start(&call).await?;
    Ok(located(Json(run_json(&run)).respond(), &run, None))
}

async fn create_and_stream(call: Call, Json(request): Json<LangGraphRun>) -> Result<Response> {
    Ok(events(&call, request.start(&call).await?, None, None))
}

async fn create_and_wait(call: Call, Json(request): Json<LangGraphRun>) -> Result<Response> {
    Ok(final_values(&call, request.start(&call).await?))
}

/// What is done when the client of a stream leaves.
fn on_leave(call: &Call, thread: &Thread, run: &Run, cancels: bool) -> impl Future<Output = ()> + use<> {
    let (service, caller, thread) = (call.service().clone(), call.caller(), thread.clone());
    let command = Command::Halt { run_id: run.id.clone(), halt: Halt::Interrupt };
    async move {
        if cancels {
            let _ = service.execute(&thread, &caller, command).await;
        }
    }
}

fn events(call: &Call, started: Started, modes: Option<Vec<Mode>>, cursor: Option<&str>) -> Response {
    let Started { thread, run, cancels_on_leave } = started;
    let leave = on_leave(call, &thread, &run, cancels_on_leave);
    let rejoin = modes.iter().flatten().fold("stream?".to_owned(), |route, mode| {
        format!("{route}stream_mode={}&", json!(mode).as_str().unwrap_or_default())
    });
    let every = || vec![Mode::Values, Mode::MessagesTuple, Mode::Custom];
    let modes = modes.or_else(|| Vec::deserialize(&run.about["stream_mode"]).ok()).unwrap_or_else(every);
    let follower = Follower::new(call.service().feed(&thread), thread, run.clone(), modes, cursor);
    let response = stream::respond(call, Kind::Events, |sink| follower.follow(sink), leave);
    located(response, &run, Some(rejoin.trim_end_matches(['?', '&'])))
}

fn final_values(call: &Call, Started { thread, run, cancels_on_leave }: Started) -> Response {
    let (service, own) = (call.service().clone(), run.clone());
    let leave = on_leave(call, &thread, &run, cancels_on_leave);
    let values = async move {
        let run = service.ended(&thread, &own).await?.ok_or_else(|| Error::not_found("the thread was deleted"))?;
        if let ("error", reason) = run_status(&run) {
            return Err(Error::invalid(reason.unwrap_or_default()));
        }
        // Later runs may have added events, which are left out. A rollback's event is within its own run.
        let mut records = thread.records().await?;
        records.retain(|record| run.last_seq.is_none_or(|last| record.seq <= last));
        Ok(View::of(&records, &thread.runs().await?).values(thread.id(), &thread.summary().await?.title))
    };
    let write = |sink: Sink| async move {
        let failure = |Error { detail, .. }| json!({"status": "error", "error": detail, "__error__": {"error": "RunError", "message": detail}});
        sink.text(values.await.unwrap_or_else(failure).to_string()).await;
    };
    located(stream::respond(call, Kind::Json, write, leave), &run, Some("join"))
}

#[derive(Deserialize, JsonSchema)]
struct RunFilter {
    status: Option<String>,
    limit: Option<u32>,
    offset: Option<u32>,
}

async fn list(call: Call, Query(RunFilter { status, limit, offset }): Query<RunFilter>) -> Result<Json<Vec<Value>>> {
    let runs = call.thread()?.runs().await?;
    let runs = runs.iter().rev().filter(|run| status.as_deref().is_none_or(|status| status == run_status(run).0));
    Ok(Json(runs.skip(offset.unwrap_or(0) as usize).take(limit.unwrap_or(u32::MAX) as usize).map(run_json).collect()))
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Interrupt,
    /// Also rewinds to before the run, with the files.
    Rollback,
}

#[derive(Deserialize, JsonSchema)]
struct Stopping {
    action: Option<Action>,
    wait: Option<Flag>,
    cancel_on_disconnect: Option<Flag>,
}

async fn halt(call: &Call, run: &Run, action: Option<Action>) -> Result<bool> {
    let halt = if matches!(action, Some(Action::Rollback)) { Halt::Rollback } else { Halt::Interrupt };
    let reply = call.execute(call.thread()?, Command::Halt { run_id: run.id.clone(), halt }).await?;
    Ok(reply.stopped != Stopped::NothingToStop)
}

async fn cancel(call: Call, Query(Stopping { action, wait, .. }): Query<Stopping>) -> Result<Response> {
    let run = call.run().await?;
    if !halt(&call, &run, action).await? {
        // DeerFlow's UI looks for these words.
        return Err(Error::conflict(format!("run {} is not cancellable: it has ended", run.id)));
    }
    if !wait.unwrap_or_default().0 {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    call.service().ended(call.thread()?, &run).await?;
    Ok(().respond())
}

async fn joined(call: &Call, stopping: &Stopping) -> Result<Started> {
    let cancels_on_leave = stopping.cancel_on_disconnect.unwrap_or_default().0;
    Ok(Started { thread: call.thread()?.clone(), run: call.run().await?, cancels_on_leave })
}

async fn join(call: Call, Query(stopping): Query<Stopping>) -> Result<Response> {
    match call.header(header::ACCEPT).is_some_and(|types| types.contains("text/event-stream")) {
        true => rejoin(call, Query(stopping)).await,
        false => Ok(final_values(&call, joined(&call, &stopping).await?)),
    }
}

async fn rejoin(call: Call, Query(stopping): Query<Stopping>) -> Result<Response> {
    // Python repeats the parameter, and JavaScript gives a JSON list.
    let pairs = url::form_urlencoded::parse(call.head.uri.query().unwrap_or_default().as_bytes());
    let given = pairs.filter(|(key, value)| key == "stream_mode" && !value.is_empty());
    let names =
        given.flat_map(|(_, value)| serde_json::from_str::<Vec<Value>>(&value).unwrap_or_else(|_| vec![value.into()]));
    let modes: Vec<Mode> =
        serde_json::from_value(names.collect()).map_err(|error| Error::invalid(format!("stream_mode: {error}")))?;
    let modes = Some(modes).filter(|modes| !modes.is_empty());
    Ok(events(&call, joined(&call, &stopping).await?, modes, call.header("last-event-id")))
}

async fn stop_and_rejoin(call: Call, Query(stopping): Query<Stopping>) -> Result<Response> {
    if stopping.action.is_some() {
        halt(&call, &call.run().await?, stopping.action).await?;
    }
    rejoin(call, Query(stopping)).await
}
