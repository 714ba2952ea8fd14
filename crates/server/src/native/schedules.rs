//! The caller's schedules.

use chital_protocol::{Choice, ErrorCode, Receipt, Status};
use chital_service::{
    RunRequest,
    chats::{Chat, Conversation},
    schedules::{self, Cause, Firing, FiringStatus, KEPT_FIRINGS, Schedule, ScheduleStatus, When},
};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hooks::{self, WebhookInfo};
use crate::http::{Api, Call, Error, Json, Query, Result};

const LISTED_FILES: usize = 20;

pub fn routes(api: &mut Api) {
    api.section("Schedules");
    api.member("GET /api/v1/schedules", "The caller's schedules", list);
    api.member("POST /api/v1/schedules", "Make one", create);
    api.member("GET /api/v1/schedules/{schedule_id}", "One of them", read);
    api.member("PATCH /api/v1/schedules/{schedule_id}", "Change what is given of it", change);
    api.member("DELETE /api/v1/schedules/{schedule_id}", "Remove it", remove);
    api.member("POST /api/v1/schedules/{schedule_id}/pause", "Pause it", pause);
    api.member("POST /api/v1/schedules/{schedule_id}/resume", "Let it fire again, from its next time on", resume);
    api.member("POST /api/v1/schedules/{schedule_id}/trigger", "Run it now", trigger);
    api.member("GET /api/v1/schedules/{schedule_id}/firings", "How its newest 100 firings have ended", firings);
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Schedule")]
pub struct ScheduleInfo {
    id: String,
    title: String,
    prompt: String,
    schedule_type: &'static str,
    schedule_spec: Spec,
    timezone: String,
    context_mode: &'static str,
    thread_id: Option<String>,
    report_to: Option<String>,
    choice: Option<Choice>,
    status: ScheduleStatus,
    created_at: DateTime<Utc>,
    next_run_at: Option<DateTime<Utc>>,
    last_run_at: Option<DateTime<Utc>>,
    /// Why its last run failed, or its last firing started none.
    last_error: Option<String>,
    /// The code of that error, if a run failed with it.
    last_error_code: Option<ErrorCode>,
    last_run: Option<LastRun>,
    /// Unlike `last_run`, this may be one that started no run.
    last_firing: Option<FiringInfo>,
    /// The id of its project. None if it has none, or if that is gone.
    project: Option<String>,
    project_name: Option<String>,
    /// The project's files that were saved for its runs.
    files: Vec<String>,
    /// What its runs have left for the next one.
    notes: Option<String>,
    webhook: Option<WebhookInfo>,
    ends_at: Option<DateTime<Utc>>,
    max_firings: Option<u32>,
    firing_count: u32,
    stop_when: Option<String>,
    /// Why it is `completed`, unless it was to fire only once.
    end_reason: Option<String>,
    /// Why it has paused itself.
    pause_reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct LastRun {
    thread_id: String,
    created_at: DateTime<Utc>,
    status: Status,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Firing")]
struct FiringInfo {
    /// Also the id of its run.
    id: String,
    at: DateTime<Utc>,
    cause: Cause,
    status: FiringStatus,
    /// None if it started no run, or if its thread has been deleted.
    thread_id: Option<String>,
    /// The agent's answer or question, or why it failed or was skipped.
    summary: Option<String>,
    code: Option<ErrorCode>,
    receipt: Option<Receipt>,
    /// The first of the project's files that were new to it, and how many there were.
    files: Vec<String>,
    file_count: usize,
}

async fn describe_firing(call: &Call, firing: Firing) -> Result<FiringInfo> {
    let thread_id = firing.find_thread(call.store(), call.owner()?).await?.map(|thread| thread.id().to_string());
    let (files, file_count) = (firing.files().iter().take(LISTED_FILES).cloned().collect(), firing.files().len());
    let Firing { id, at, cause, status, summary, code, receipt, .. } = firing;
    Ok(FiringInfo { id, at, cause, status, thread_id, summary, code, receipt, files, file_count })
}

impl FiringInfo {
    fn as_run(&self) -> Option<LastRun> {
        let status = match self.status {
            FiringStatus::Queued | FiringStatus::Running => Status::Running,
            FiringStatus::Sleeping => Status::Sleeping,
            FiringStatus::Waiting => Status::Waiting,
            FiringStatus::Done => Status::Done,
            FiringStatus::Blocked => Status::Blocked,
            FiringStatus::Failed => Status::Failed,
            FiringStatus::OverBudget => Status::Paused,
            FiringStatus::Interrupted => Status::Interrupted,
            FiringStatus::Cancelled | FiringStatus::Skipped => Status::Cancelled,
        };
        Some(LastRun { thread_id: self.thread_id.clone()?, created_at: self.at, status })
    }
}

async fn describe(call: &Call, schedule: Schedule) -> Result<ScheduleInfo> {
    let (store, owner) = (call.store(), call.owner()?);
    let last_firing = match schedules::firings(store, owner, &schedule.id, 1).await?.pop() {
        Some(firing) => Some(describe_firing(call, firing).await?),
        None => None,
    };
    let mut last_run = last_firing.as_ref().and_then(FiringInfo::as_run);
    if last_run.is_none()
        && last_firing.is_some()
        && let Some(earlier) = schedules::last_run(store, owner, &schedule.id, "").await?
    {
        last_run = describe_firing(call, earlier).await?.as_run();
    }
    // Reading the last firing may have paused the schedule.
    let schedule = schedules::find(store, owner, &schedule.id).await?.unwrap_or(schedule);
    let (last_error, last_error_code) = match &last_firing {
        Some(FiringInfo {
            status: FiringStatus::Failed | FiringStatus::Blocked | FiringStatus::Skipped,
            summary,
            code,
            ..
        }) => (summary.clone(), *code),
        Some(firing) if Some(firing.at) > schedule.last_at => (None, None),
        _ => (schedule.last_error.clone(), None),
    };
    let (schedule_type, schedule_spec) = match schedule.when.clone() {
        When::Once(at) => ("once", Spec { run_at: Some(at), ..Spec::default() }),
        When::Cron(cron) => ("cron", Spec { cron: Some(cron), ..Spec::default() }),
        When::File(pattern) => ("file", Spec { pattern: Some(pattern), ..Spec::default() }),
        When::Webhook {} => ("webhook", Spec::default()),
    };
    let project = match schedule.find_project(store, owner).await {
        Err(error) if error.is_usage() => None,
        found => found?,
    };
    let mut choice = schedule.choice.clone();
    if let Some(choice) = &mut choice {
        choice.model = choice.model.as_deref().and_then(|name| call.runner.config.current_model(name));
    }
    Ok(ScheduleInfo {
        status: schedule.status(),
        webhook: schedule.webhook(store, owner).await?.map(|webhook| hooks::describe(call, webhook)),
        id: schedule.id,
        title: schedule.title,
        prompt: schedule.prompt,
        schedule_type,
        schedule_spec,
        timezone: schedule.timezone,
        context_mode: if schedule.thread.is_some() { "reuse_thread" } else { "fresh_thread_per_run" },
        thread_id: schedule.thread,
        created_at: schedule.created_at,
        next_run_at: schedule.next_at,
        last_run_at: schedule.last_at,
        report_to: schedule.report_to.as_ref().map(Chat::id),
        project: project.as_ref().map(|project| project.id.clone()),
        project_name: project.map(|project| project.name),
        files: schedule.files,
        notes: schedule.notes,
        ends_at: schedule.ends_at,
        max_firings: schedule.max_firings,
        firing_count: schedule.firing_count,
        stop_when: schedule.stop_when,
        end_reason: schedule.end_reason,
        pause_reason: schedule.pause_reason,
        last_error,
        last_error_code,
        last_run,
        last_firing,
        choice,
    })
}

pub async fn find(call: &Call) -> Result<Schedule> {
    schedules::find(call.store(), call.owner()?, call.name("schedule_id")).await?.ok_or_else(missing)
}

fn missing() -> Error {
    Error::not_found("you have no such schedule")
}

async fn update<F: Future<Output = Result<Schedule>>>(
    call: &Call,
    change: impl Fn(Schedule) -> F,
) -> Result<Json<ScheduleInfo>> {
    let schedule = schedules::update(&call.runner, call.owner()?, call.name("schedule_id"), change).await?;
    Ok(Json(describe(call, schedule.ok_or_else(missing)?).await?))
}

pub async fn read(call: Call, (): ()) -> Result<Json<ScheduleInfo>> {
    Ok(Json(describe(&call, find(&call).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct ScheduleFilter {
    /// The id or the name of a project.
    project: Option<String>,
}

/// If the path names a thread, only the schedules that run in it.
pub async fn list(call: Call, Query(filter): Query<ScheduleFilter>) -> Result<Json<Vec<ScheduleInfo>>> {
    let (mut all, thread) = (schedules::list(call.store(), call.owner()?).await?, call.name("thread_id"));
    if let Some(name) = filter.project {
        let project = call.store().find_project(call.owner()?, &name).await?;
        all.retain(|schedule| schedule.is_in(Some(&project)));
    }
    let mut described = Vec::new();
    for schedule in all.into_iter().filter(|it| thread.is_empty() || it.thread.as_deref() == Some(thread)) {
        described.push(describe(&call, schedule).await?);
    }
    Ok(Json(described))
}

async fn firings(call: Call, (): ()) -> Result<Json<Vec<FiringInfo>>> {
    let mut described = Vec::new();
    for firing in schedules::firings(call.store(), call.owner()?, &find(&call).await?.id, KEPT_FIRINGS).await? {
        described.push(describe_firing(&call, firing).await?);
    }
    Ok(Json(described))
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
struct Spec {
    /// A glob within the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<String>,
    /// With an offset, or local to `timezone`.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_at: Option<String>,
    /// Five fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    cron: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct ScheduleFields {
    title: Option<String>,
    prompt: Option<String>,
    /// `once`, `cron`, `file` or `webhook`.
    schedule_type: Option<String>,
    schedule_spec: Option<Spec>,
    timezone: Option<String>,
    /// `fresh_thread_per_run`, the default, or `reuse_thread`.
    context_mode: Option<String>,
    thread_id: Option<String>,
    /// The id of one of the caller's chats, from `/api/v1/channels`. Empty for none.
    report_to: Option<String>,
    /// The model, profile and type of agent of its runs. `{}` is the defaults.
    choice: Option<Choice>,
    /// The id or the name of the project that its runs are in. The default is the caller's default project.
    project: Option<String>,
    /// A time, or the last date on which it fires, local to `timezone`. Empty for none.
    ends_at: Option<String>,
    /// 0 for no limit.
    max_firings: Option<u32>,
    /// A condition in words, which a run can declare met. Empty for none.
    stop_when: Option<String>,
    notes: Option<String>,
}

async fn apply(call: &Call, fields: ScheduleFields, old: Schedule) -> Result<Schedule> {
    let when = match (fields.schedule_type.as_deref(), fields.schedule_spec) {
        (None, None) => old.when.clone(),
        (None | Some("cron"), Some(Spec { cron: Some(cron), .. })) => When::Cron(cron),
        (None | Some("once"), Some(Spec { run_at: Some(at), .. })) => When::Once(at),
        (None | Some("file"), Some(Spec { pattern: Some(pattern), .. })) => When::File(pattern),
        (Some("webhook"), _) => When::Webhook {},
        _ => {
            return Err(Error::invalid(
                "give `once` with `schedule_spec.run_at`, or `cron` with `schedule_spec.cron`, or `file` with \
                 `schedule_spec.pattern`, or `webhook`",
            ));
        }
    };
    let thread = match (fields.context_mode.as_deref(), fields.thread_id.or(old.thread.clone())) {
        (None, id) if old.thread.is_some() => id,
        (None | Some("fresh_thread_per_run"), _) => None,
        (Some("reuse_thread"), Some(id)) => Some(id),
        _ => {
            return Err(Error::invalid(
                "`context_mode` is `fresh_thread_per_run`, or `reuse_thread` with a `thread_id`",
            ));
        }
    };
    let report_to = match fields.report_to.as_deref() {
        None => old.report_to.clone(),
        Some("") => None,
        Some(id) => {
            let known = Conversation::find(call.store(), call.owner()?, id).await?;
            Some(Chat {
                answers: None,
                ..known.ok_or_else(|| Error::not_found("you have written in no such chat"))?.chat
            })
        }
    };
    if let Some(choice) = &fields.choice {
        let request = RunRequest { choice: Some(choice.clone()), ..RunRequest::default() };
        request.check_for_queue(&call.own_runner().await?).await?;
    }
    let unless_empty = |text: String| Some(text).filter(|text| !text.trim().is_empty());
    let mut new = Schedule { when, thread, report_to, ..old.clone() };
    place(call, fields.project, &mut new, &old).await?;
    new.title = fields.title.map_or(new.title, |title| title.trim().into());
    new.prompt = fields.prompt.unwrap_or(new.prompt);
    new.timezone = fields.timezone.unwrap_or(new.timezone);
    new.choice = fields.choice.or(new.choice);
    new.notes = fields.notes.map_or(new.notes, unless_empty);
    new.stop_when = fields.stop_when.map_or(new.stop_when, unless_empty);
    new.max_firings = fields.max_firings.map_or(new.max_firings, |most| Some(most).filter(|most| *most > 0));
    if let Some(time) = fields.ends_at {
        new.set_end(&time)?;
    }
    let timing = |it: &Schedule| (it.when.clone(), it.timezone.clone(), it.ends_at, it.max_firings);
    let is_new = old.when.is_timed() && old.last_at.or(old.next_at).is_none() && old.end_reason.is_none();
    Ok(if is_new || timing(&new) != timing(&old) { new.plan()? } else { new })
}

/// Puts the schedule in the named project, or in that of the thread that it now reuses.
async fn place(call: &Call, name: Option<String>, new: &mut Schedule, old: &Schedule) -> Result<()> {
    let (store, owner) = (call.store(), call.owner()?);
    let thread = match &new.thread {
        Some(id) => Some(call.find_thread(id).await?),
        None => None,
    };
    let is_watching_anew = new.when != old.when && matches!(new.when, When::File(_));
    let project = match (name, &thread) {
        (Some(name), _) => Some(store.find_project(owner, &name).await?),
        (None, Some(thread)) if new.thread != old.thread => thread.project().await?,
        (None, _) if is_watching_anew => old.find_project(store, owner).await?,
        (None, _) => return Ok(()),
    };
    if is_watching_anew || !new.is_in(project.as_ref()) {
        new.move_to(project.as_ref());
    }
    match thread {
        Some(thread) if !new.is_in(thread.project().await?.as_ref()) => {
            Err(Error::invalid("the thread that it reuses is in another project"))
        }
        _ => Ok(()),
    }
}

pub async fn create(call: Call, Json(fields): Json<ScheduleFields>) -> Result<Json<ScheduleInfo>> {
    let project = call.store().default_project(call.owner()?).await?;
    let blank = Schedule::new(String::new(), String::new(), When::Once(String::new()), "UTC".into(), Some(&project));
    let schedule = apply(&call, fields, blank).await?;
    schedules::add(&call.runner, call.owner()?, &schedule).await?;
    Ok(Json(describe(&call, schedule).await?))
}

pub async fn change(call: Call, Json(fields): Json<ScheduleFields>) -> Result<Json<ScheduleInfo>> {
    update(&call, |old| apply(&call, fields.clone(), old)).await
}

pub async fn remove(call: Call, (): ()) -> Result<()> {
    let was_there = schedules::remove(call.store(), call.owner()?, call.name("schedule_id")).await?;
    was_there.then_some(()).ok_or_else(missing)
}

pub async fn pause(call: Call, (): ()) -> Result<Json<ScheduleInfo>> {
    update(&call, |old| async move { Ok(old.paused()) }).await
}

pub async fn resume(call: Call, (): ()) -> Result<Json<ScheduleInfo>> {
    update(&call, |old| async move { Ok(old.resumed()?) }).await
}

#[derive(Serialize, JsonSchema)]
pub struct Triggered {
    pub run_id: String,
    pub thread_id: String,
}

pub async fn trigger(call: Call, (): ()) -> Result<Json<Triggered>> {
    let firing = schedules::fire_now(call.service(), call.owner()?, &find(&call).await?).await?;
    Ok(Json(Triggered { run_id: firing.id, thread_id: firing.thread.unwrap_or_default() }))
}
