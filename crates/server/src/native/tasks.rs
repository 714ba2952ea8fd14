//! The task API, for scripts: hand over a job, ask how it stands, and fetch its result. A task is a thread.

use std::sync::Arc;

use axum::{http::StatusCode, response::Response};
use chital_protocol::{Area, Choice, Effort, ErrorCode, Limits, Outcome, Owner, Receipt, ReviewMode, Wait, text};
use chital_service::{
    AgentState, Command, ContractRequest, Next, RunRequest, ThreadView, WhenBusy, id_for, new_id, pending,
    store::{Thread, accounts::Role},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    control,
    files::{self, FileInfo},
};
use crate::http::{Api, Call, Error, Json, Result};

/// The suffix that turns a script's own `user_id` into an owner's name. No account may have such an address.
pub const OWN_IDS: &str = "@tasks.invalid";

pub fn routes(api: &mut Api) {
    api.section("Tasks");
    api.member("POST /api/v1/tasks", "Hand over a task", create);
    api.member("GET /api/v1/tasks/{task_id}", "How a task stands", status);
    api.member("GET /api/v1/tasks/{task_id}/result", "Its report, files and receipt; 409 until it has ended", result);
    api.member("GET /api/v1/tasks/{task_id}/files/{*path}", "One of its files", file);
    api.member("POST /api/v1/tasks/{task_id}/cancel", "End it for good", cancel);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewTask {
    task: String,
    /// An email address, or an id of your own. Only an admin's key may name another user.
    user_id: Option<String>,
    /// The project to work in, by name or id. The default is the user's default project, and an empty name is none.
    project: Option<String>,
    config: Option<TaskConfig>,
    contract: Option<ContractRequest>,
    /// The same key gives the same task. The header Idempotency-Key does too.
    idempotency_key: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TaskConfig {
    max_execution_minutes: Option<f64>,
    max_steps: Option<u32>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    enable_memory: Option<bool>,
    model_config: Option<ModelChoice>,
    /// The type of agent that leads.
    agent: Option<String>,
    review: Option<ReviewMode>,
    /// For admins: folders of the server, each as `--mount` takes it.
    #[serde(default)]
    mounts: Vec<String>,
    /// For admins: hosts that the task's commands may reach.
    #[serde(default)]
    allow_hosts: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ModelChoice {
    /// The name of a configured model.
    #[serde(alias = "model_name", alias = "name")]
    model: Option<String>,
    profile: Option<String>,
    thinking: Option<bool>,
    effort: Option<Effort>,
    temperature: Option<f64>,
    max_tokens: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct TaskId {
    task_id: String,
}

async fn create(call: Call, Json(new): Json<NewTask>) -> Result<(StatusCode, Json<TaskId>)> {
    let (caller, owner) = (call.account()?, owner(&call, new.user_id.as_deref()).await?);
    let config = new.config.unwrap_or_default();
    let TaskConfig { max_steps, max_tokens, max_cost, agent, review, .. } = config;
    let limits = Limits { max_steps, max_tokens, max_cost, max_minutes: config.max_execution_minutes };
    let ModelChoice { model, profile, thinking, effort, temperature, max_tokens } =
        config.model_config.unwrap_or_default();
    if max_tokens == Some(0) || temperature.is_some_and(|value| !(0.0..=2.0).contains(&value)) {
        return Err(Error::invalid(
            "in `model_config`, `max_tokens` must be more than 0 and `temperature` between 0 and 2",
        ));
    }
    let request = RunRequest {
        given: control::given(&call, &config.mounts, config.allow_hosts)?,
        message: Some(new.task),
        project: new.project,
        choice: Some(Choice {
            model,
            profile,
            agent,
            thinking,
            effort,
            temperature,
            max_tokens,
            without: Vec::new(),
            review,
        }),
        limits,
        contract: new.contract.unwrap_or_default(),
        without_memory: config.enable_memory == Some(false),
        ..RunRequest::default()
    };
    // No thread is made for a request that would be refused.
    request.check_for_queue(&call.service().runner_for(&owner).await?).await?;
    call.service().requested_project(&owner, &request).await?;

    let key = new.idempotency_key.as_deref().or(call.idempotency_key()).filter(|key| !key.is_empty());
    let id = key.map_or_else(new_id, |key| id_for(&["task", &caller.email, owner.as_str(), key]));
    let thread = call.store().find_or_create(&owner, &id.parse()?).await?;
    call.act_for(&thread).await?;
    call.service().execute_once(&thread, &call.caller(), Command::queue(request, WhenBusy::Enqueue), Some(&id)).await?;
    Ok((StatusCode::ACCEPTED, Json(TaskId { task_id: id })))
}

async fn owner(call: &Call, user_id: Option<&str>) -> Result<Owner> {
    let (caller, Some(id)) = (call.account()?, user_id) else { return Ok(call.owner()?.clone()) };
    let is_own_id = !id.contains('@') && id != "default";
    // Addresses know no case, and ids may, so a capital is written as `^` and its small letter.
    let escape = |c: char| if c.is_uppercase() || c == '^' { format!("^{c}") } else { c.into() };
    let escaped: String = id.chars().map(escape).collect();
    let name = if is_own_id { format!("{escaped}{OWN_IDS}").parse() } else { id.parse() };
    let name: Owner =
        name.map_err(|_| Error::invalid("`user_id` is an email address, or an id of up to 100 bytes without spaces"))?;
    let owner = call.store().accounts().owner_of(&name).await?;
    match owner == caller.owner || caller.role == Role::Admin && call.has_key {
        true => Ok(owner),
        false => Err(Error::forbidden("only an admin's key may act for another `user_id`")),
    }
}

async fn find(call: &Call) -> Result<Thread> {
    let (id, missing) = (call.name("task_id"), || Error::not_found("there is no such task"));
    let thread = call.reach_thread(id).await?;
    call.store().run(thread.owner(), id).await?.filter(|run| run.thread == id).ok_or_else(missing)?;
    Ok(thread)
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// It is queued, or has done nothing yet but plan.
    Planning,
    Executing,
    /// The agent says that it is done, and that is being checked.
    Evaluating,
    Finalizing,
    /// For an answer or an approval.
    Waiting,
    /// It has spent a budget, which `error` names. It has a result, and can be resumed.
    Paused,
    Completed,
    Failed,
}

#[derive(Serialize, JsonSchema)]
struct TaskState {
    task_id: String,
    phase: Phase,
    error: Option<String>,
    /// Why it failed, unless it was stopped or is blocked.
    code: Option<ErrorCode>,
    /// It failed because the agent could not do the job. `error` says what the agent needs.
    blocked: bool,
    steps: u32,
    /// The question or the calls that it waits with.
    waiting_for: Option<Outcome>,
    /// The time or event that it waits for. It goes on by itself, so its phase is `executing`.
    wait: Option<Wait>,
    /// Of the calls and hosts that are not yet answered.
    approval_ids: Vec<String>,
}

async fn look(call: &Call) -> Result<(TaskState, Arc<ThreadView>)> {
    let thread = find(call).await?;
    // In this order, the view is at least as new as the outcome.
    let outcome = call.service().outcome(&thread).await?;
    let view = call.service().view(&thread).await?;
    let (phase, error) = match &outcome {
        None => (phase_at_work(&view.lead), None),
        Some(Outcome::Done { .. }) => (Phase::Completed, None),
        Some(Outcome::Asked { .. } | Outcome::NeedsApproval { .. }) => (Phase::Waiting, None),
        Some(Outcome::Failed { reason, .. } | Outcome::Blocked { reason }) => (Phase::Failed, Some(reason.clone())),
        Some(Outcome::OverBudget { budget, .. }) => {
            (Phase::Paused, Some(format!("it reached its limit of {budget:?}").to_lowercase()))
        }
        Some(_) => (Phase::Failed, Some("it was stopped".into())),
    };
    let state = TaskState {
        task_id: thread.id().to_string(),
        phase,
        error,
        code: if let Some(Outcome::Failed { code, .. }) = outcome { Some(code) } else { None },
        blocked: matches!(outcome, Some(Outcome::Blocked { .. })),
        steps: view.lead.last_step,
        waiting_for: outcome.filter(|_| phase == Phase::Waiting),
        wait: view.lead.outcome().and_then(Outcome::wait).cloned(),
        approval_ids: pending(&thread).await?.approvals.into_iter().map(|approval| approval.id).collect(),
    };
    Ok((state, view))
}

fn phase_at_work(lead: &AgentState) -> Phase {
    let has_passed =
        lead.run.as_ref().is_some_and(|run| !run.checks.is_empty() && run.checks.iter().all(|check| check.passed));
    match lead.next() {
        _ if has_passed || matches!(lead.outcome(), Some(Outcome::Done { .. })) => Phase::Finalizing,
        Next::Finish => Phase::Evaluating,
        Next::AskModel if lead.tools_called.iter().all(|tool| tool == "write_todos") => Phase::Planning,
        _ => Phase::Executing,
    }
}

async fn status(call: Call, (): ()) -> Result<Json<TaskState>> {
    Ok(Json(look(&call).await?.0))
}

#[derive(Serialize, JsonSchema)]
struct TaskReport {
    /// The agent's closing reply.
    content: String,
    /// Its first paragraph.
    summary: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaskOutcome")]
struct TaskResult {
    #[serde(flatten)]
    status: TaskState,
    report: TaskReport,
    /// All in outputs.
    files: Vec<FileInfo>,
    receipt: Option<Receipt>,
}

async fn result(call: Call, (): ()) -> Result<Json<TaskResult>> {
    let (status, view) = look(&call).await?;
    let ThreadView { lead, shared, .. } = &*view;
    if ![Phase::Completed, Phase::Failed, Phase::Paused].contains(&status.phase) {
        return Err(Error::conflict("the task has not ended"));
    }
    let content = match lead.outcome() {
        Some(Outcome::Done { answer: text } | Outcome::OverBudget { summary: text, .. }) => text.clone(),
        _ => lead.conversation.answer(),
    };
    let paragraphs = || content.split("\n\n").map(str::trim).filter(|paragraph| !paragraph.is_empty());
    let first =
        paragraphs().find(|it| !it.starts_with('#') || it.contains('\n')).or(paragraphs().next()).unwrap_or_default();
    let base = format!("/api/v1/tasks/{}/files", status.task_id);
    let files = files::list(&shared.files, &shared.presented, &base, |path| path.area() == Some(Area::Outputs));
    let report = TaskReport { summary: text::one_line(first, 400), content };
    let receipt = lead.run.as_ref().and_then(|run| run.receipt.clone());
    Ok(Json(TaskResult { status, report, files, receipt }))
}

async fn file(call: Call, (): ()) -> Result<Response> {
    files::serve(&call, &find(&call).await?, call.name("path"), None, true).await
}

async fn cancel(call: Call, (): ()) -> Result<()> {
    call.execute_once(&find(&call).await?, Command::Cancel).await.map(drop)
}
