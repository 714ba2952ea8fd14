//! Starting a schedule's runs.
//!
//! A firing's id is derived from its schedule and its cause: the time, the project's revision or the delivery. So after
//! a crash between queueing the run and updating the schedule, the retry finds the run instead of queueing another.

use std::{collections::HashMap, sync::Arc};

use chital_protocol::{ErrorCode, FileVersion, Limits, Owner, ThreadId};
use chital_runner::{Error, Result};
use chital_store::{Store, Thread, projects::Project, tables::Row};
use chrono::Utc;
use serde_json::json;

use super::{
    Cause, Firing, FiringStatus, Schedule, TAG, When, amend, find,
    history::{self, Input},
};
use crate::{
    RunRequest, Service, WhenBusy, id_for, new_id,
    waits::arrivals::{Arrivals, Pattern},
};

/// The limits of a scheduled run where `budget` sets none, since nobody watches it.
const BUDGET: Limits = Limits { max_steps: Some(200), max_minutes: Some(120.0), max_tokens: None, max_cost: None };
/// A chain of firings, each fired by a file that the one before wrote, is cut after this many.
const LONGEST_CHAIN: u32 = 5;
/// How many deliveries one firing takes. The rest fire the next.
const MAX_DELIVERIES: i64 = 20;

/// Fires the schedule because a person asks for it, whether or not it is paused or has ended.
pub async fn fire_now(service: &Arc<Service>, owner: &Owner, schedule: &Schedule) -> Result<Firing> {
    let project = schedule.find_project(&service.store, owner).await?;
    let input = gather(&service.store, owner, schedule, project.as_ref()).await?.input;
    let firing = Firing::new(&new_id(), &schedule.id, Cause::Manual, input);
    let firing = start(service, owner, schedule, project.as_ref(), firing).await?;
    advance(&service.store, owner, schedule, &firing, |_| {}).await?;
    Ok(firing)
}

/// Fires the schedules that are due. One that missed several times while no server ran fires only once.
pub(crate) async fn fire_due(service: &Arc<Service>) -> Result<()> {
    let store = &service.store;
    history::refresh_due(store).await?;
    // Events come first, so that those which arrived before a schedule's end still fire it after a downtime.
    for (owner, id) in store.stirred_schedules().await? {
        let Some(schedule) = find(store, &owner, &id).await? else { continue };
        match fire_for_events(service, &owner, &schedule).await {
            // The events stay, and fire it once there is room.
            Err(error) if matches!(error.code(), ErrorCode::ThreadBusy | ErrorCode::TooManyRequests) => {}
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => {
                let why = format!("it could not be fired: {error}");
                amend(store, &owner, &id, |schedule| schedule.pause_because(why.clone())).await?;
            }
            Ok(()) => {}
        }
    }
    for row in store.table::<Schedule>().due(500).await? {
        match row.value.when.is_timed() {
            true => fire_for_time(service, &row).await?,
            false => amend(store, &row.owner, &row.id, Schedule::end_if_due).await?,
        }
    }
    Ok(())
}

async fn fire_for_time(service: &Arc<Service>, row: &Row<Schedule>) -> Result<()> {
    let (store, Row { owner, value: schedule, due_at, .. }) = (&service.store, row);
    let id = id_for(&[&schedule.id, &due_at.unwrap_or_default().to_rfc3339()]);
    let attempt = async {
        if store.accounts().find(owner).await?.is_some_and(|account| account.disabled) {
            return Err(Error::Refused(ErrorCode::Unauthenticated, "its owner's account is disabled".into()));
        }
        let project = schedule.find_project(store, owner).await?;
        let input = gather(store, owner, schedule, project.as_ref()).await?.input;
        start(service, owner, schedule, project.as_ref(), Firing::new(&id, &schedule.id, Cause::Time, input)).await
    };
    let (firing, has_no_project) = match attempt.await {
        Ok(firing) => (firing, false),
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => {
            let (status, why) = match error.code() {
                ErrorCode::ThreadBusy => {
                    (FiringStatus::Skipped, "it was skipped, because its last run had not ended".into())
                }
                ErrorCode::Unauthenticated => (FiringStatus::Skipped, error.to_string()),
                _ => (FiringStatus::Failed, error.to_string()),
            };
            let firing = Firing::new(&id, &schedule.id, Cause::Time, Input::default()).without_run(status, why);
            firing.save(store, owner).await?;
            (firing, error.code() == ErrorCode::Forbidden)
        }
    };
    let refusal = firing.summary.clone().filter(|_| firing.thread.is_none());
    advance(store, owner, schedule, &firing, |current| {
        // Its owner may have given it another time meanwhile.
        if current.next_at == schedule.next_at {
            current.firing_count += u32::from(refusal.is_none());
            current.next_at = current.when.after(Utc::now(), &current.timezone).ok().flatten();
        }
        (current.last_at, current.last_error) = (*due_at, refusal.clone());
        if let Some(why) = refusal.clone().filter(|_| has_no_project) {
            current.pause_because(why);
        }
    })
    .await
}

async fn fire_for_events(service: &Arc<Service>, owner: &Owner, schedule: &Schedule) -> Result<()> {
    let store = &service.store;
    // The events have to wait for a run that is under way, and gathering them every second meanwhile would be wasted.
    // A firing that the schedule has not been moved past is one that a crash has left half done.
    let last = history::last_run(store, owner, &schedule.id, "").await?;
    if last.is_some_and(|last| last.status.is_active() && schedule.last_at == Some(last.at)) {
        return Ok(());
    }
    let project = schedule.find_project(store, owner).await?;
    let Gathered { input, has_settled, cut_off } = gather(store, owner, schedule, project.as_ref()).await?;
    let (cause, position) = match input.deliveries {
        Some((after, _)) => (Cause::Webhook, after),
        None if !has_settled => return Ok(()),
        None => (Cause::File, schedule.revision.unwrap_or_default()),
    };
    // Positions start again in another project and with another webhook.
    let source = schedule.webhook(store, owner).await?.map(|webhook| webhook.id).or(schedule.project.clone());
    let id = id_for(&[&schedule.id, &source.unwrap_or_default(), &position.to_string()]);
    let mut firing = Firing::new(&id, &schedule.id, cause, input);
    if cause == Cause::Webhook || !firing.files().is_empty() {
        firing = start(service, owner, schedule, project.as_ref(), firing).await?;
    } else if cut_off > 0 {
        let why =
            format!("it was skipped, because {LONGEST_CHAIN} firings in a row had each fired the next with a file");
        firing = firing.without_run(FiringStatus::Skipped, why);
        firing.save(store, owner).await?;
    }
    advance(store, owner, schedule, &firing, |current| {
        if firing.thread.is_some() && current.last_at != Some(firing.at) {
            (current.last_at, current.last_error) = (Some(firing.at), None);
            current.firing_count += 1;
        }
    })
    .await
}

/// Moves the schedule past what the firing has been given, along with `change`.
async fn advance(
    store: &Store,
    owner: &Owner,
    schedule: &Schedule,
    firing: &Firing,
    change: impl Fn(&mut Schedule),
) -> Result<()> {
    let Input { revision, deliveries, .. } = firing.input.clone().unwrap_or_default();
    amend(store, owner, &schedule.id, |current| {
        if current.project == schedule.project {
            current.revision = current.revision.max(revision);
        }
        change(current);
        current.end_if_due();
    })
    .await?;
    if let Some(((_, through), webhook)) = deliveries.zip(schedule.webhook(store, owner).await?) {
        webhook.mark_taken(through).await?;
    }
    Ok(())
}

#[derive(Default)]
struct Gathered {
    input: Input,
    /// False while more files seem to be on their way.
    has_settled: bool,
    /// How many files were left out because they would make a chain of firings too long.
    cut_off: usize,
}

/// Collects what has arrived for the schedule since it last fired.
async fn gather(store: &Store, owner: &Owner, schedule: &Schedule, project: Option<&Project>) -> Result<Gathered> {
    let mut gathered = Gathered::default();
    if let Some(webhook) = schedule.webhook(store, owner).await?.filter(|it| it.received > it.taken) {
        gathered.input.deliveries = Some((webhook.taken, webhook.received.min(webhook.taken + MAX_DELIVERIES)));
    }
    let Some(project) = project.filter(|_| !schedule.reports_to_group()) else { return Ok(gathered) };
    let glob = if let When::File(glob) = &schedule.when { Some(glob.as_str()) } else { None };
    let pattern = Pattern::parse(glob.unwrap_or("**"))?;
    let arrivals = Arrivals::after(project, schedule.revision.unwrap_or(project.revision), &pattern).await?;
    gathered.has_settled = glob.is_some() && (arrivals.files.is_empty() || arrivals.have_settled());
    // Only a schedule that files fire has to be told of every one.
    gathered.input.revision =
        Some(if glob.is_some() { arrivals.through } else { arrivals.through.max(project.revision) });

    let mut writers = HashMap::new();
    for FileVersion { path, author, thread, .. } in arrivals.files {
        let key = (author, thread);
        if let (false, Ok(author), Some(thread)) = (writers.contains_key(&key), key.0.parse(), &key.1) {
            let firing = history::in_thread(store, &author, thread).await?;
            writers.insert(key.clone(), firing);
        }
        let depth = match writers.get(&key).and_then(Option::as_ref) {
            Some(firing) if firing.schedule == schedule.id => continue,
            Some(firing) if glob.is_some() => firing.input.as_ref().map_or(0, |input| input.depth) + 1,
            _ => 0,
        };
        if depth < LONGEST_CHAIN {
            gathered.input.depth = gathered.input.depth.max(depth);
            gathered.input.files.push(path);
        } else {
            gathered.cut_off += 1;
        }
    }
    Ok(gathered)
}

/// Stores the firing and queues its run. If that run exists already, returns the firing as it was stored then.
async fn start(
    service: &Arc<Service>,
    owner: &Owner,
    schedule: &Schedule,
    project: Option<&Project>,
    mut firing: Firing,
) -> Result<Firing> {
    let store = &service.store;
    let firings = store.table::<Firing>().of(owner);
    if let Some(run) = store.run(owner, &firing.id).await? {
        return Ok(firings.get(&firing.id).await?.unwrap_or(Firing { thread: Some(run.thread), ..firing }));
    }
    if history::last_run(store, owner, &schedule.id, &firing.id).await?.is_some_and(|last| last.status.is_active()) {
        return Err(Error::Refused(ErrorCode::ThreadBusy, "its last run has not ended".into()));
    }
    let thread = thread_for(store, owner, schedule, project, &firing.id).await?;
    let Schedule { prompt, report_to, choice, .. } = schedule.clone();
    let runner = service.runner_for(owner).await?;
    let limits = runner.limits(&choice.clone().unwrap_or_default(), Limits::default()).or(BUDGET);
    let request = RunRequest {
        message: Some(prompt),
        choice,
        limits,
        timezone: Some(schedule.timezone.clone()),
        // The prompt is the same each time and may have been written by an agent, so it is not worth remembering.
        without_memory: true,
        is_unattended: true,
        report_to,
        ..RunRequest::default()
    };
    // The firing is stored first, since its run looks for it.
    firing.thread = Some(thread.id().to_string());
    firing.save(store, owner).await?;
    match service.submit(&thread, Some(&firing.id), request, WhenBusy::Enqueue, &json!({TAG: schedule.id})).await {
        Ok(_) => Ok(firing),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => firings.remove(&firing.id).await.map_err(Error::from).and(Err(error)),
    }
}

async fn thread_for(
    store: &Store,
    owner: &Owner,
    schedule: &Schedule,
    project: Option<&Project>,
    firing: &str,
) -> Result<Thread> {
    let name = schedule.thread.as_deref().unwrap_or(firing);
    let name: ThreadId = name.parse().map_err(|_| Error::Usage("its thread has no valid id".into()))?;
    if schedule.thread.is_some() {
        let thread = store.find(owner, &name).await?;
        return match schedule.is_in(thread.project().await?.as_ref()) {
            true => Ok(thread),
            false => Err(Error::Refused(ErrorCode::Forbidden, "its thread has been moved out of its project".into())),
        };
    }
    let thread = store.find_or_create(owner, &name).await?;
    thread.move_to(project).await?;
    if !schedule.title.is_empty() {
        thread.describe(Some(&schedule.title), &Default::default()).await?;
    }
    Ok(thread)
}
