//! Schedules: runs that start by themselves at a time, for a new file in their project, or for a signed webhook.
//!
//! This file has the schedule and how it is stored. `firing` starts its runs, `history` follows them to their ends, and
//! `briefing` gives each run what it needs from the last.

mod briefing;
mod firing;
mod history;
mod saved_files;
mod tool;
mod when;

use chital_protocol::{Choice, ErrorCode, Owner, text};
use chital_runner::{Error, Result, Runner};
use chital_store::{
    Store,
    projects::Project,
    tables::{self, Rows, Stored, Table},
    waits::webhooks::{IncomingWebhook, WebhookHolder},
};
use chrono::{DateTime, NaiveDate, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

pub(crate) use self::{firing::fire_due, history::forget_thread, tool::Scheduling};
pub use self::{
    firing::fire_now,
    history::{Cause, Firing, FiringStatus, KEPT_FIRINGS, firings, last_run},
    when::When,
};
use crate::{
    chats::{self, Chat},
    incoming_webhooks, local_time, new_id,
};

/// The key under which a run's `about` names its schedule.
pub const TAG: &str = "schedule";
const MAX_SCHEDULES: usize = 200;
const MAX_PROMPT_BYTES: usize = 100_000;
const MAX_NOTES_BYTES: usize = 20_000;
const MAX_CONDITION_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: String,
    pub title: String,
    pub prompt: String,
    pub when: When,
    /// An IANA name.
    pub timezone: String,
    /// Without one, each firing has a new thread.
    pub thread: Option<String>,
    pub is_paused: bool,
    pub created_at: DateTime<Utc>,
    /// None if no time will fire it again.
    pub next_at: Option<DateTime<Utc>>,
    pub last_at: Option<DateTime<Utc>>,
    /// Why the last firing started no run.
    pub last_error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report_to: Option<Chat>,
    /// The choice of the agent that made the schedule, so that scheduling cannot gain it more tools or another model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// The id of its project. None is the owner's default project, and an empty text is no project.
    pub project: Option<String>,
    /// The project's files that its runs need, by their paths there.
    #[serde(default)]
    pub files: Vec<String>,
    /// What its runs have left for the next one.
    pub notes: Option<String>,
    pub ends_at: Option<DateTime<Utc>>,
    pub max_firings: Option<u32>,
    /// A condition in words, which a run can declare met.
    pub stop_when: Option<String>,
    /// How many runs it has started, not counting those that a person asked for.
    #[serde(default)]
    pub firing_count: u32,
    /// Why it will not fire again, if it has reached its end.
    pub end_reason: Option<String>,
    /// Why it has paused itself.
    pub pause_reason: Option<String>,
    /// Failures before this time do not count towards a pause.
    pub resumed_at: Option<DateTime<Utc>>,
    /// The revision of its project up to which its runs have been told of new files.
    pub revision: Option<i64>,
}

impl Stored for Schedule {
    const TABLE: Table = tables::SCHEDULES;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ScheduleStatus {
    Enabled,
    Paused,
    /// It will not fire again. This says nothing of how its runs went.
    #[strum(serialize = "ended")]
    Completed,
}

impl Schedule {
    /// A schedule in `project`, whose files so far are not new to it.
    pub fn new(title: String, prompt: String, when: When, timezone: String, project: Option<&Project>) -> Self {
        Self {
            id: new_id(),
            title,
            prompt,
            when,
            timezone,
            thread: None,
            is_paused: false,
            created_at: Utc::now().trunc_subsecs(3),
            next_at: None,
            last_at: None,
            last_error: None,
            report_to: None,
            choice: None,
            project: Some(project.map_or(String::new(), |project| project.id.clone())),
            files: Vec::new(),
            notes: None,
            ends_at: None,
            max_firings: None,
            stop_when: None,
            firing_count: 0,
            end_reason: None,
            pause_reason: None,
            resumed_at: None,
            revision: project.map(|project| project.revision),
        }
    }

    pub fn status(&self) -> ScheduleStatus {
        match self.is_paused {
            _ if self.end_reason.is_some() || self.when.is_timed() && self.next_at.is_none() => {
                ScheduleStatus::Completed
            }
            true => ScheduleStatus::Paused,
            false => ScheduleStatus::Enabled,
        }
    }

    /// Its title, or else the start of its prompt.
    pub fn name(&self) -> String {
        text::one_line(if self.title.is_empty() { &self.prompt } else { &self.title }, 200)
    }

    /// Its status in words, with the reason for it.
    pub fn describe_status(&self) -> String {
        match self.end_reason.as_ref().or(self.pause_reason.as_ref()) {
            Some(why) => format!("{}, because {why}", self.status()),
            None => self.status().to_string(),
        }
    }

    /// What will end it, in words.
    pub fn describe_end(&self) -> String {
        let ends = [
            self.ends_at.map(|at| format!("after {}", self.local(at))),
            self.max_firings
                .map(|most| format!("after {} ({} so far)", text::count(most, "firing"), self.firing_count)),
            self.stop_when.as_ref().map(|condition| format!("when {}", text::one_line(condition, 300))),
        ];
        let ends: Vec<String> = ends.into_iter().flatten().collect();
        if ends.is_empty() { "only when it is paused or deleted".into() } else { ends.join(", or ") }
    }

    /// Formats a time in the schedule's zone.
    pub fn local(&self, at: DateTime<Utc>) -> String {
        local_time::format(at, Some(&self.timezone))
    }

    /// Sets the time after which it does not fire. A date alone includes that day, and an empty text is no end.
    pub fn set_end(&mut self, time: &str) -> Result<()> {
        let time = time.trim();
        let whole = if time.parse::<NaiveDate>().is_ok() { format!("{time}T23:59:59") } else { time.into() };
        let parse = || local_time::parse(&whole, Some(&self.timezone)).map_err(Error::Usage);
        self.ends_at = (!time.is_empty()).then(parse).transpose()?;
        Ok(())
    }

    /// Puts it in `project`, whose files so far are not new to it. Its notes were about the old one, and are dropped.
    pub fn move_to(&mut self, project: Option<&Project>) {
        if !self.is_in(project) {
            (self.files, self.notes) = (Vec::new(), None);
        }
        self.project = Some(project.map_or(String::new(), |project| project.id.clone()));
        self.revision = project.map(|project| project.revision);
    }

    pub fn is_in(&self, project: Option<&Project>) -> bool {
        match &self.project {
            None => project.is_some_and(Project::is_default),
            Some(id) => id == project.map_or("", |project| &project.id),
        }
    }

    /// Its project, as `owner` sees it. Fails if that is gone, or is no longer shared with them.
    pub async fn find_project(&self, store: &Store, owner: &Owner) -> Result<Option<Project>> {
        let found = match self.project.as_deref() {
            Some("") => return Ok(None),
            Some(id) => store.find_project(owner, id).await.map(|project| Some(project).filter(|it| it.id == id)),
            None => store.default_project(owner).await.map(Some),
        };
        match found {
            Ok(Some(project)) => Ok(Some(project)),
            Err(error) if error.code() != ErrorCode::NotFound => Err(error.into()),
            _ => Err(Error::Refused(
                ErrorCode::Forbidden,
                "its project has been removed, or is no longer shared with you".into(),
            )),
        }
    }

    pub async fn webhook(&self, store: &Store, owner: &Owner) -> chital_store::Result<Option<IncomingWebhook>> {
        Ok(store.webhooks_of(WebhookHolder::Schedule(owner, &self.id)).await?.pop())
    }

    /// Sets the schedule's next time, and lets it fire again if it had ended. Fails if it would never fire.
    pub fn plan(mut self) -> Result<Self> {
        self.when = self.when.normalised()?;
        self.next_at = self.when.after(Utc::now(), &self.timezone).map_err(Error::Usage)?;
        if self.when.is_timed() && self.next_at.is_none() {
            return Err(Error::Usage("that time does not lie in the future".into()));
        }
        self.end_reason = None;
        self.end_if_due();
        match &self.end_reason {
            Some(why) => Err(Error::Usage(format!("the schedule would never fire: {why}"))),
            None => Ok(self),
        }
    }

    pub fn paused(self) -> Self {
        Self { is_paused: true, ..self }
    }

    pub fn resumed(self) -> Result<Self> {
        Self { is_paused: false, pause_reason: None, resumed_at: Some(Utc::now()), ..self }.plan()
    }

    fn end_if_due(&mut self) {
        if self.max_firings.is_some_and(|most| self.firing_count >= most) {
            self.end(format!("it has fired {}", text::count(self.firing_count, "time")));
        } else if let Some(end) = self.ends_at.filter(|end| *end < self.next_at.unwrap_or_else(Utc::now)) {
            self.end(format!("it has no firing left before its end, {}", self.local(end)));
        }
    }

    fn end(&mut self, reason: String) {
        self.end_reason.get_or_insert(reason);
        self.next_at = None;
    }

    fn pause_because(&mut self, reason: String) {
        if self.status() == ScheduleStatus::Enabled {
            (self.is_paused, self.pause_reason) = (true, Some(reason));
        }
    }

    /// Returns a table handle that makes the written row due at the schedule's next time, or else at its end.
    fn table(&self, store: &Store, owner: &Owner) -> Rows<Self> {
        store
            .table()
            .of(owner)
            .due_at(self.next_at.or(self.ends_at).filter(|_| self.status() == ScheduleStatus::Enabled))
    }
}

/// Returns the owner's schedules, oldest first.
pub async fn list(store: &Store, owner: &Owner) -> Result<Vec<Schedule>> {
    let mut all: Vec<Schedule> = store.table().of(owner).values().await?;
    all.sort_by_key(|schedule| schedule.created_at);
    Ok(all)
}

pub async fn find(store: &Store, owner: &Owner, id: &str) -> Result<Option<Schedule>> {
    Ok(store.table().of(owner).get(id).await?)
}

/// Removes the schedule with its history and its webhook. Its threads and its files in the project stay.
pub async fn remove(store: &Store, owner: &Owner, id: &str) -> Result<bool> {
    for webhook in store.webhooks_of(WebhookHolder::Schedule(owner, id)).await? {
        webhook.remove().await?;
    }
    store.table::<Firing>().of(owner).matching("schedule", id).remove_all().await?;
    Ok(store.table::<Schedule>().of(owner).remove(id).await?)
}

pub async fn add(runner: &Runner, owner: &Owner, schedule: &Schedule) -> Result<()> {
    admit(runner, owner, schedule).await?;
    Ok(schedule.table(&runner.store, owner).put(&schedule.id, schedule).await?)
}

/// Saves the result of `change`, calling it again after a concurrent update. Returns None if there is no such schedule.
pub async fn update<E: From<Error>, F: Future<Output = Result<Schedule, E>>>(
    runner: &Runner,
    owner: &Owner,
    id: &str,
    change: impl Fn(Schedule) -> F,
) -> Result<Option<Schedule>, E> {
    let store = &runner.store;
    loop {
        let Some(old) = store.table::<Schedule>().of(owner).row(id).await.map_err(Error::from)? else {
            return Ok(None);
        };
        let mut new = change(old.value.clone()).await?;
        // Notes that were written in private must not reach a group.
        if new.report_to != old.value.report_to && new.reports_to_group() && new.notes == old.value.notes {
            new.notes = None;
        }
        admit(runner, owner, &new).await?;
        if new.table(store, owner).replace(&old, &new).await.map_err(Error::from)? {
            return Ok(Some(new));
        }
    }
}

/// Like [`update`], for Chital's own bookkeeping, which no limit may refuse.
async fn amend(store: &Store, owner: &Owner, id: &str, change: impl Fn(&mut Schedule)) -> chital_store::Result<()> {
    while let Some(old) = store.table::<Schedule>().of(owner).row(id).await? {
        let mut new = old.value.clone();
        change(&mut new);
        if new.table(store, owner).replace(&old, &new).await? {
            break;
        }
    }
    Ok(())
}

impl Schedule {
    fn reports_to_group(&self) -> bool {
        self.report_to.as_ref().is_some_and(|chat| chat.address.is_group)
    }

    fn check_limits(&self) -> Result<()> {
        let is_over = |text: &Option<String>, most: usize| text.as_ref().is_some_and(|text| text.len() > most);
        let is_for_files = matches!(self.when, When::File(_));
        Err(Error::Usage(if self.prompt.trim().is_empty() || self.prompt.len() > MAX_PROMPT_BYTES {
            format!("a schedule needs a prompt of at most {}", text::size(MAX_PROMPT_BYTES as u64))
        } else if self.title.chars().count() > 200 {
            "a schedule's title has at most 200 characters".into()
        } else if is_over(&self.notes, MAX_NOTES_BYTES) {
            format!("a schedule's notes have at most {}", text::size(MAX_NOTES_BYTES as u64))
        } else if is_over(&self.stop_when, MAX_CONDITION_BYTES) {
            format!("a schedule's stop condition has at most {}", text::size(MAX_CONDITION_BYTES as u64))
        } else if is_for_files && self.project.as_deref() == Some("") {
            "a schedule that is in no project cannot be fired by a file".into()
        } else if (is_for_files || !self.files.is_empty()) && self.reports_to_group() {
            "a run that reports to a group sees no project, so its schedule cannot depend on files".into()
        } else {
            return Ok(());
        }))
    }
}

/// Refuses a schedule that is over a limit. Then marks a thread that will report to a group, and gives the schedule a
/// webhook if and only if one fires it.
async fn admit(runner: &Runner, owner: &Owner, schedule: &Schedule) -> Result<()> {
    let store = &runner.store;
    schedule.check_limits()?;
    if list(store, owner).await?.iter().filter(|other| other.id != schedule.id).count() >= MAX_SCHEDULES {
        return Err(Error::Usage(format!("a user has at most {MAX_SCHEDULES} schedules; delete one")));
    }
    if let Some(Ok(thread)) = schedule.thread.as_deref().map(str::parse)
        && schedule.reports_to_group()
    {
        chats::mark_group_visible(&store.find(owner, &thread).await?).await?;
    }
    match (&schedule.when, schedule.webhook(store, owner).await?) {
        (When::Webhook {}, _) => {
            incoming_webhooks::find_or_create(runner, WebhookHolder::Schedule(owner, &schedule.id), TAG).await?;
        }
        (_, Some(unused)) => unused.remove().await?,
        (_, None) => {}
    }
    Ok(())
}
