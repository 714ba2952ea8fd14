//! What a person does to a thread's runs: sending, steering, answering, stopping and resuming.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use chital_protocol::{AgentId, Answer, ApprovalId, Choice, EffortSetting, ErrorCode, Given, Limits, Seq, Status};
use chital_service::{
    Command, ContractRequest, PendingApproval, PendingQuestion, RunRequest, Stopped, WhenBusy, parse_mount, pending,
    store::{Thread, runs::Halt},
    timeline,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::http::{Api, Call, Error, Json, Result};

/// How far before a message to look for the events that opened its run.
const OPENING_EVENTS: u32 = 200;

pub fn routes(api: &mut Api) {
    api.member("POST /api/v1/threads/{thread_id}/messages", "Queue a run for a message, or answer a question", send);
    api.member("POST /api/v1/threads/{thread_id}/steer", "Send a message that an agent sees at its next step", steer);
    api.member("POST /api/v1/threads/{thread_id}/stop", "Interrupt the run, and hold the queued messages", stop);
    api.member(
        "POST /api/v1/threads/{thread_id}/resume",
        "Go on with a run that paused, failed or was stopped, and then with the held messages",
        resume,
    );
    api.member("POST /api/v1/threads/{thread_id}/wake", "End the run's wait for a time or an event now", wake);
    api.member("POST /api/v1/threads/{thread_id}/cancel", "End the thread's runs for good", cancel);
    api.member("DELETE /api/v1/threads/{thread_id}/runs/{run_id}", "Withdraw a queued message, or stop its run", halt);
    api.member("POST /api/v1/threads/{thread_id}/compact", "Summarise the conversation now", compact);
    api.member("GET /api/v1/questions", "The questions that wait for the caller", questions);
    api.member("GET /api/v1/approvals", "The calls and hosts that wait for the caller", approvals);
    api.member("POST /api/v1/approvals/{approval_id}", "Answer one. After the last, its run goes on", answer);
}

#[derive(Serialize, JsonSchema)]
struct Queued {
    /// None if no new run was needed.
    run_id: Option<String>,
}

type Accepted = Result<(StatusCode, Json<Queued>)>;

async fn accept(call: &Call, thread: &Thread, command: Command) -> Accepted {
    let run_id = call.execute_once(thread, command).await?.run_id;
    Ok((StatusCode::ACCEPTED, Json(Queued { run_id })))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    text: String,
    #[serde(default)]
    contract: ContractRequest,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    no_memory: bool,
    /// The model, profile and type of agent. Without it, the thread keeps its own.
    choice: Option<Choice>,
    /// Changes the effort, and nothing else of the choice.
    effort: Option<EffortSetting>,
    /// The `seq` of an earlier message. The thread is first rewound to before it, with its files.
    replaces: Option<Seq>,
    /// The `seq` of the newest event that the caller had seen when they answered a question. If that has had another
    /// answer since, this one is refused with 409.
    answers: Option<Seq>,
    /// For admins: folders of the server, each as `--mount` takes it. The thread keeps them.
    #[serde(default)]
    mounts: Vec<String>,
    /// For admins: hosts that the thread's commands may reach.
    #[serde(default)]
    allow_hosts: Vec<String>,
}

async fn send(call: Call, Json(message): Json<NewMessage>) -> Accepted {
    let thread = call.thread()?;
    let mut request = RunRequest {
        given: given(&call, &message.mounts, message.allow_hosts)?,
        contract: message.contract,
        limits: message.limits,
        without_memory: message.no_memory,
        choice: message.choice,
        effort: message.effort,
        ..RunRequest::message(message.text)
    };
    let Some(seq) = message.replaces else {
        request.answers = message.answers.or(waiting_question(thread).await?);
        return accept(&call, thread, Command::queue(request, WhenBusy::Enqueue)).await;
    };
    let records = thread.records_after(seq.saturating_sub(OPENING_EVENTS.into()), OPENING_EVENTS).await?;
    let before = timeline::before_message(&records, seq);
    request.from_seq = Some(before.ok_or_else(|| Error::not_found("`replaces` names no message to the lead"))?);
    accept(&call, thread, Command::queue(request, WhenBusy::GoFirst)).await
}

pub(super) fn given(call: &Call, mounts: &[String], hosts: Vec<String>) -> Result<Given> {
    // The service would refuse these too, but parsing a mount already tells whether its folder exists.
    if !(call.is_admin() || mounts.is_empty() && hosts.is_empty()) {
        return Err(Error::forbidden("only an admin may give `mounts` or `allow_hosts`"));
    }
    let parse = |text: &String| parse_mount(text).map_err(|why| Error::invalid(format!("in `mounts`, {why}")));
    Ok(Given { mounts: mounts.iter().map(parse).collect::<Result<_>>()?, hosts, ..Given::default() })
}

/// The thread's newest event, if its run has stopped for a question.
async fn waiting_question(thread: &Thread) -> Result<Option<Seq>> {
    let questions = pending(thread).await?.questions;
    let has_stopped = thread.status().await? == Status::Waiting;
    Ok(questions.first().filter(|_| has_stopped).map(|question| question.seq))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Steer {
    text: String,
    /// A sub-agent, such as a3. If that has asked a question, this answers it.
    #[serde(default)]
    agent: AgentId,
}

async fn steer(call: Call, Json(Steer { text, agent }): Json<Steer>) -> Accepted {
    accept(&call, call.thread()?, Command::Steer { agent, text }).await
}

async fn resume(call: Call, Json(limits): Json<Limits>) -> Accepted {
    let request = RunRequest { limits, ..RunRequest::default() };
    accept(&call, call.thread()?, Command::queue(request, WhenBusy::Reject)).await
}

async fn wake(call: Call, (): ()) -> Accepted {
    accept(&call, call.thread()?, Command::Wake).await
}

async fn stop(call: Call, (): ()) -> Result<Response> {
    let stopped = call.execute_once(call.thread()?, Command::Stop).await?.stopped;
    Ok(if stopped == Stopped::NotYet { StatusCode::ACCEPTED } else { StatusCode::NO_CONTENT }.into_response())
}

async fn cancel(call: Call, (): ()) -> Result<()> {
    call.execute_once(call.thread()?, Command::Cancel).await.map(drop)
}

async fn halt(call: Call, (): ()) -> Result<()> {
    let (thread, run) = (call.thread()?, call.run().await?);
    let command = Command::Halt { run_id: run.id.clone(), halt: Halt::Interrupt };
    if call.execute_once(thread, command).await?.stopped == Stopped::NothingToStop {
        return Err(Error::conflict("the run has ended"));
    }
    Ok(call.service().ended(thread, &run).await.map(drop)?)
}

#[derive(Serialize, JsonSchema)]
struct Compacted {
    /// False if the conversation was too short to be made smaller.
    compacted: bool,
    tokens_before: u64,
    tokens_after: u64,
}

async fn compact(call: Call, (): ()) -> Result<Json<Compacted>> {
    let (tokens_before, tokens_after) = call.execute_once(call.thread()?, Command::Compact).await?.tokens;
    Ok(Json(Compacted { compacted: tokens_after < tokens_before, tokens_before, tokens_after }))
}

async fn questions(call: Call, (): ()) -> Result<Json<Vec<PendingQuestion>>> {
    Ok(Json(call.service().inbox(call.owner()?).await?.questions))
}

async fn approvals(call: Call, (): ()) -> Result<Json<Vec<PendingApproval>>> {
    Ok(Json(call.service().inbox(call.owner()?).await?.approvals))
}

async fn answer(call: Call, Json(answer): Json<Answer>) -> Accepted {
    let id = call.name("approval_id").parse::<ApprovalId>();
    let id = id.map_err(|_| Error::not_found("no call waits under this id"))?;
    let thread = call.reach_thread(id.thread.as_str()).await?;
    let accepted = accept(&call, &thread, Command::Answer { agent: id.agent, call: id.call, answer }).await;
    // An approval that has been answered is no longer among those that wait.
    accepted.map_err(|error| match error.code {
        ErrorCode::AlreadyAnswered => error.with_status(StatusCode::NOT_FOUND),
        _ => error,
    })
}
