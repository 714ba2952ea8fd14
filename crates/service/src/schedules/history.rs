//! A schedule's firings, and how each has ended.
//!
//! A firing's status is a view of its thread's journal. It is stored, so that lists read no journal and it outlives the
//! thread, and it is brought up to date whenever it is read.

use std::time::Duration;

use chital_protocol::{AgentId, ErrorCode, Event, Outcome, Owner, Receipt, Seq, Status, text};
use chital_store::{
    Result, Store, Thread,
    runs::Run,
    tables::{self, Row, Rows, Stored, Table},
};
use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amend;
use crate::Ending;

/// How many firings of a schedule are kept.
pub const KEPT_FIRINGS: u32 = 100;
/// A schedule pauses itself after this many failed firings in a row.
const FAILURES_BEFORE_PAUSE: usize = 3;
const SUMMARY_BYTES: usize = 4000;
/// A firing is stored just before its run. After this long, a run that is missing will not come.
const SUBMITTING: TimeDelta = TimeDelta::seconds(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    /// Also the id of its run.
    pub id: String,
    pub schedule: String,
    #[serde(with = "chrono::serde::ts_milliseconds")]
    pub at: DateTime<Utc>,
    pub cause: Cause,
    /// None if it started no run.
    pub thread: Option<String>,
    pub(super) input: Option<Input>,
    pub status: FiringStatus,
    /// The agent's answer or question, or why the firing failed or was skipped.
    pub summary: Option<String>,
    pub code: Option<ErrorCode>,
    pub receipt: Option<Receipt>,
    /// The thread's newest event that `status` takes into account.
    pub(super) seq: Option<Seq>,
    /// Whether nothing can change its status any more.
    pub(super) is_final: bool,
}

impl Stored for Firing {
    const TABLE: Table = tables::FIRINGS;
}

/// What a firing's run is told of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Input {
    /// The project's files that are new to it, up to the revision `revision`.
    pub files: Vec<String>,
    pub revision: Option<i64>,
    /// The numbers of its webhook's deliveries: those after the first, up to the second.
    pub deliveries: Option<(i64, i64)>,
    /// How many other firings led to it, each by writing a file that fired the next.
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "FiringCause")]
pub enum Cause {
    Time,
    File,
    Webhook,
    /// A person asked for the run.
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FiringStatus {
    Queued,
    Running,
    /// It waits for a time or an event.
    Sleeping,
    /// It waits for an answer or an approval.
    #[strum(serialize = "waiting for a person")]
    Waiting,
    Done,
    /// The agent says that it could not do the job.
    Blocked,
    Failed,
    #[strum(serialize = "over budget")]
    OverBudget,
    Interrupted,
    Cancelled,
    /// It started no run, because an earlier one had not ended or for another reason that is no fault.
    Skipped,
}

impl FiringStatus {
    /// Whether its run will go on with no help from a person.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Running | Self::Sleeping)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Blocked | Self::Failed | Self::OverBudget)
    }

    fn is_unfinished(self) -> bool {
        self.is_active() || self == Self::Waiting
    }
}

impl Firing {
    pub(super) fn new(id: &str, schedule: &str, cause: Cause, input: Input) -> Self {
        Self {
            id: id.into(),
            schedule: schedule.into(),
            at: chrono::SubsecRound::trunc_subsecs(Utc::now(), 3),
            cause,
            thread: None,
            input: Some(input),
            status: FiringStatus::Queued,
            summary: None,
            code: None,
            receipt: None,
            seq: None,
            is_final: false,
        }
    }

    /// The same firing, ended with no run.
    pub(super) fn without_run(self, status: FiringStatus, why: String) -> Self {
        Self { status, summary: Some(why), thread: None, is_final: true, ..self }
    }

    /// The project's files that it was told are new.
    pub fn files(&self) -> &[String] {
        self.input.as_ref().map_or(&[], |input| &input.files)
    }

    /// Returns a table handle that makes the written row due when its status may next have changed.
    pub(super) fn table(&self, store: &Store, owner: &Owner) -> Rows<Self> {
        let seconds = match self.status {
            FiringStatus::Queued | FiringStatus::Running => Some(1),
            FiringStatus::Sleeping => Some(10),
            FiringStatus::Waiting => Some(60),
            _ => None,
        };
        store.table().of(owner).due_at(seconds.map(|seconds| Utc::now() + Duration::from_secs(seconds)))
    }

    /// Stores a new firing, and forgets the oldest ones.
    pub(super) async fn save(&self, store: &Store, owner: &Owner) -> Result<()> {
        self.table(store, owner).put(&self.id, self).await?;
        let own = of_schedule(store, owner, &self.schedule);
        for old in own.newest("at", u32::MAX, KEPT_FIRINGS).await?.iter().filter(|old| !old.value.status.is_active()) {
            own.remove(&old.id).await?;
        }
        if self.status.is_failure() { pause_if_failing(store, owner, &self.schedule).await } else { Ok(()) }
    }

    fn set_outcome(&mut self, outcome: &Outcome) {
        let (status, summary) = match outcome {
            Outcome::Done { answer } => (FiringStatus::Done, Some(answer.clone())),
            Outcome::Asked { question } => (FiringStatus::Waiting, Some(question.question.clone())),
            Outcome::NeedsApproval { .. } => (FiringStatus::Waiting, Some("A call needs approval.".into())),
            Outcome::Sleeping { wait } => (FiringStatus::Sleeping, Some(format!("It waits {wait}."))),
            Outcome::OverBudget { summary, .. } => (FiringStatus::OverBudget, Some(summary.clone())),
            Outcome::Failed { reason, .. } => (FiringStatus::Failed, Some(reason.clone())),
            Outcome::Blocked { reason } => (FiringStatus::Blocked, Some(reason.clone())),
            Outcome::Interrupted | Outcome::Crashed | Outcome::Suspended => (FiringStatus::Interrupted, None),
            Outcome::Cancelled => (FiringStatus::Cancelled, None),
        };
        (self.status, self.summary) = (status, summary.map(|it| text::without_middle(it.trim(), SUMMARY_BYTES).into()));
        self.code = if let Outcome::Failed { code, .. } = outcome { Some(*code) } else { None };
        self.is_final = matches!(status, FiringStatus::Done | FiringStatus::Cancelled);
    }

    /// Applies an event of the lead. In a thread of its own, a firing lasts until its job is done, so that a person
    /// can help it along. In a thread that is reused, a new message is other work.
    fn apply(&mut self, event: &Event) {
        let is_other_work = self.status != FiringStatus::Queued && self.thread.as_ref() != Some(&self.id);
        match event {
            Event::RunStarted { .. } if is_other_work => self.close(None),
            Event::RunStarted { .. } | Event::RunResumed { .. } => {
                (self.status, self.summary, self.code, self.receipt) = (FiringStatus::Running, None, None, None);
            }
            Event::RunStopped { outcome: Outcome::Crashed } => {}
            Event::RunStopped { outcome } => self.set_outcome(outcome),
            Event::Rewound { .. } if self.status.is_unfinished() => self.set_outcome(&Outcome::Interrupted),
            Event::Receipt { receipt } => self.receipt = Some(receipt.clone()),
            _ => {}
        }
    }

    /// Makes the status final. If the run was unfinished, it counts as interrupted, for this reason.
    fn close(&mut self, why: Option<&str>) {
        if self.status.is_unfinished() {
            (self.status, self.summary) = (FiringStatus::Interrupted, why.map(Into::into));
        }
        self.is_final = true;
    }

    async fn catch_up(&mut self, store: &Store, owner: &Owner) -> Result<()> {
        let (Some(run), Some(thread)) = (store.run(owner, &self.id).await?, self.find_thread(store, owner).await?)
        else {
            if self.status != FiringStatus::Queued || Utc::now() - self.at > SUBMITTING {
                self.close(Some("Its thread was deleted."));
            }
            return Ok(());
        };
        let Some(first) = run.first_seq else {
            if let Some(ending) = Ending::of(&run) {
                self.set_outcome(&ending.outcome);
                self.is_final = true;
            }
            return Ok(());
        };
        // Whether anything will go on is read first, so that the journal is at least as new.
        let is_served = |run: &Run| !run.is_local && !run.is_held;
        let is_at_work =
            thread.open_runs(u32::MAX).await?.iter().any(is_served) || thread.status().await? == Status::Running;
        let newest = thread.newest_run().await?;
        let after = self.seq.unwrap_or(first - 1);
        for record in thread.records_in(Some(AgentId::LEAD), after + 1..=Seq::MAX).await? {
            if !self.is_final {
                self.apply(&record.event);
                self.seq = Some(record.seq);
            }
        }
        // A run that could not be resumed or woken leaves no event that says so.
        if self.status.is_active() && !is_at_work && self.seq.unwrap_or(after) == after {
            let is_later = |run: &Run| run.first_seq.is_none() || run.last_seq >= self.seq;
            match newest.filter(is_later).and_then(|run| Ending::of(&run)).map(|ending| ending.outcome) {
                Some(failure @ Outcome::Failed { .. }) => self.set_outcome(&failure),
                _ if self.status == FiringStatus::Running => self.set_outcome(&Outcome::Interrupted),
                _ => {}
            }
        }
        Ok(())
    }

    /// Its thread, unless that has been deleted.
    pub async fn find_thread(&self, store: &Store, owner: &Owner) -> Result<Option<Thread>> {
        let Some(Ok(id)) = self.thread.as_deref().map(str::parse) else { return Ok(None) };
        match store.find(owner, &id).await {
            Err(chital_store::Error::NoSuchThread(_)) => Ok(None),
            found => found.map(Some),
        }
    }
}

fn of_schedule(store: &Store, owner: &Owner, schedule: &str) -> Rows<Firing> {
    store.table().of(owner).matching("schedule", schedule)
}

/// Returns the schedule's newest firings as they stand now, the newest first.
pub async fn firings(store: &Store, owner: &Owner, schedule: &str, limit: u32) -> Result<Vec<Firing>> {
    let mut all = Vec::new();
    for row in of_schedule(store, owner, schedule).newest("at", limit, 0).await? {
        all.push(refresh(store, row).await?);
    }
    Ok(all)
}

/// The schedule's newest firing that started a run, other than the firing `except`.
pub async fn last_run(store: &Store, owner: &Owner, schedule: &str, except: &str) -> Result<Option<Firing>> {
    // It is nearly always one of the newest two, but any number of skipped firings may follow a long run.
    for limit in [2, u32::MAX] {
        let newest = of_schedule(store, owner, schedule).newest("at", limit, 0).await?;
        if let Some(row) = newest.into_iter().find(|row| row.value.thread.is_some() && row.id != except) {
            return refresh(store, row).await.map(Some);
        }
    }
    Ok(None)
}

/// The newest firing in the owner's thread with this id.
pub(super) async fn in_thread(store: &Store, owner: &Owner, thread: &str) -> Result<Option<Firing>> {
    let newest = store.table::<Firing>().of(owner).matching("thread", thread).newest("at", 1, 0).await?.pop();
    Ok(newest.map(|row| row.value))
}

/// Drops what was said and made in a thread that is being deleted. Its firings keep their statuses.
pub(crate) async fn forget_thread(store: &Store, thread: &Thread) -> Result<()> {
    let owner = thread.owner();
    for row in store.table::<Firing>().of(owner).matching("thread", thread.id().as_str()).all().await? {
        let mut firing = Firing { summary: None, receipt: None, ..refresh(store, row).await? };
        firing.close(Some("Its thread was deleted."));
        firing.table(store, owner).put(&firing.id, &firing).await?;
    }
    Ok(())
}

/// Brings the firings whose runs may have gone on up to date.
pub(super) async fn refresh_due(store: &Store) -> Result<()> {
    for row in store.table::<Firing>().due(500).await? {
        refresh(store, row).await?;
    }
    Ok(())
}

async fn refresh(store: &Store, row: Row<Firing>) -> Result<Firing> {
    let (owner, mut firing) = (&row.owner, row.value.clone());
    if !firing.is_final {
        match firing.catch_up(store, owner).await {
            Err(chital_store::Error::NoSuchThread(_)) => firing.close(Some("Its thread was deleted.")),
            Err(error) if !error.is_transient() => firing.close(Some(&error.to_string())),
            caught_up => caught_up?,
        }
    }
    if firing != row.value || row.due_at.is_some_and(|due| due <= Utc::now()) {
        firing.table(store, owner).replace(&row, &firing).await?;
    }
    // A firing without input was recorded by an upgrade, and is no reason to pause.
    if firing.status.is_failure() && !row.value.status.is_failure() && firing.input.is_some() {
        pause_if_failing(store, owner, &firing.schedule).await?;
    }
    Ok(firing)
}

async fn pause_if_failing(store: &Store, owner: &Owner, id: &str) -> Result<()> {
    let newest = of_schedule(store, owner, id).newest("at", KEPT_FIRINGS, 0).await?;
    let tried = newest.iter().map(|row| &row.value).filter(|firing| firing.status != FiringStatus::Skipped);
    let failed: Vec<&Firing> =
        tried.take(FAILURES_BEFORE_PAUSE).take_while(|firing| firing.status.is_failure()).collect();
    let Some(oldest) = failed.get(FAILURES_BEFORE_PAUSE - 1) else { return Ok(()) };
    amend(store, owner, id, |schedule| {
        if schedule.resumed_at.is_none_or(|resumed| resumed <= oldest.at) {
            schedule.pause_because(format!("its last {FAILURES_BEFORE_PAUSE} firings could not do their job"));
        }
    })
    .await
}
