//! A thread's turn in the queue: starting or resuming its next open run, and recording how that ends.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use chital_protocol::{Delta, ErrorCode, Event, InboxMessage, Observer, Outcome, Progress, Record, Tally};
use chital_runner::{Client, Error, Result};
use chital_store::{
    Thread,
    runs::{Halt, Run},
};
use futures::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::QueueEvent;
use crate::{Caller, HostFiles, RunRequest, Service, chats, edits::RewindTarget, run::Job, uploads, webhooks};

/// After a storage error, the run stays open and is retried after this pause.
pub(super) const ERROR_PAUSE: Duration = Duration::from_secs(5);
const LOCK_PAUSE: Duration = Duration::from_millis(300);
/// How long a connection to a new host waits for a person. Many programs give up soon after this.
const HOST_WAIT: Duration = Duration::from_secs(14);

/// How a queued run ended. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ending {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What all the run's agents spent.
    pub spent: Tally,
    /// The tokens that the lead's steps used.
    pub lead_tokens: u64,
    /// The tokens that sub-agents' steps used.
    pub subagent_tokens: u64,
}

impl Ending {
    pub fn of(run: &Run) -> Option<Self> {
        Self::deserialize(run.ending.as_ref()?).ok()
    }
}

/// Returns the open run to do next. While the thread waits, messages that were queued behind its run do not start.
pub async fn next_run(thread: &Thread) -> Result<Option<Run>> {
    let Some(oldest) = thread.open_runs(1).await?.pop() else { return Ok(None) };
    if oldest.first_seq.is_some() {
        return Ok(Some(oldest));
    }
    // Read this before `started_run`, so that a run which begins meanwhile is still found.
    let asked_at = thread.waiting_since().await?;
    if asked_at.is_none() && !oldest.is_held {
        return Ok(thread.started_run().await?.or(Some(oldest)));
    }
    let is_early = |run: &Run| {
        let Some((asked_at, request)) = asked_at.zip(RunRequest::of(run).ok()) else { return false };
        request.message.is_some() && (request.is_unattended || run.created_at < asked_at)
    };
    let may_go = |run: &Run| run.first_seq.is_some() || run.halt.is_some() || !run.is_held && !is_early(run);
    let open = thread.open_runs(u32::MAX).await?.into_iter().filter(may_go);
    Ok(open.min_by_key(|run| run.first_seq.is_none()))
}

impl Service {
    /// Returns whether the thread has another run, or this one is to be tried again.
    pub(super) async fn take_turn(self: &Arc<Self>, thread: &Thread) -> bool {
        match self.do_next_run(thread).await {
            Ok(has_more) => has_more,
            Err(error) => {
                self.warn(Some(thread), &format!("the run waits, and will be tried again: {error}"));
                self.draining.run_until_cancelled(tokio::time::sleep(ERROR_PAUSE)).await.is_some()
            }
        }
    }

    async fn do_next_run(self: &Arc<Self>, thread: &Thread) -> Result<bool> {
        let Some(run) = next_run(thread).await? else {
            let has_started_app = self.store.is_shared() && self.start_queued_app(thread).await?;
            if has_started_app {
                self.feed(thread).report_ending();
            }
            return Ok(has_started_app);
        };
        let stop = self.queue.scheduler.lock().begin(thread, run.key);
        let is_ready =
            |run: &Run| run.ending.is_none() && (!run.is_held || run.first_seq.is_some() || run.halt.is_some());
        let Some(run) = thread.refresh(&run).await?.filter(is_ready) else { return Ok(true) };
        let failure =
            |error: Error| if error.is_transient() { Err(error) } else { Ok(Outcome::failed(error.code(), error)) };
        let mut outcome = match AssertUnwindSafe(self.attempt(thread, &run, stop)).catch_unwind().await {
            Ok(Ok(None)) => return Ok(thread.forget_attempts(&run).await.map(|()| false)?),
            Ok(Ok(Some(outcome))) => outcome,
            Ok(Err(error)) => failure(error)?,
            Err(_) => {
                Outcome::failed(ErrorCode::Internal, "Chital met a fault of its own; the server's log says where")
            }
        };
        let Some(run) = thread.refresh(&run).await? else { return Ok(false) };
        if let Some(first) = run.first_seq.filter(|_| run.halt == Some(Halt::Rollback)) {
            thread.discard_steering().await?;
            let rewound = self.rewind_for_run(thread, RewindTarget::Event(first - 1)).await;
            outcome = rewound.map_or_else(failure, |_| Ok(Outcome::Interrupted))?;
        }
        if run.first_seq.is_some() && run.halt.is_none() && has_missed_answer(thread, &outcome).await? {
            let _ = self.continue_if_answered(thread).await;
        }
        let is_done = matches!(outcome, Outcome::Done { .. });
        self.end(thread, &run, outcome).await?;
        if is_done && !self.role.is_local() {
            tokio::spawn(self.clone().learn(thread.clone()));
        }
        Ok(!thread.open_runs(1).await?.is_empty())
    }

    /// Returns None if the run stays open, because the service is draining or the run has been held.
    async fn attempt(self: &Arc<Self>, thread: &Thread, run: &Run, stop: CancellationToken) -> Result<Option<Outcome>> {
        if let Some(parked) = self.begin_attempt(thread, run).await? {
            return Ok(Some(parked));
        }
        let request = RunRequest::of(run)?;
        if run.halt.is_some() {
            stop.cancel();
        }
        chats::show_progress(&self.store, thread.owner(), run).await?;
        let host_wait = if request.is_unattended { Duration::ZERO } else { HOST_WAIT };
        let caller = Caller {
            client: Client { observer: self.observer(thread, run), host_wait, ..Client::default() },
            stop,
            ..Caller::default()
        };
        let mut rewind = request.from_seq.filter(|_| run.first_seq.is_none());
        loop {
            if let Some(outcome) = known_outcome(thread, run).await? {
                return Ok(Some(outcome));
            }
            if caller.stop.is_cancelled() && run.first_seq.is_none() {
                return Ok(Some(Outcome::Interrupted));
            }
            let work = async {
                if let Some(seq) = rewind {
                    self.rewind_for_run(thread, RewindTarget::Event(seq)).await?;
                    rewind = None;
                }
                let (request, files) = (request.clone(), HostFiles::default());
                self.work(Job { thread, caller: &caller, request, files, queued: Some(run) }).await
            };
            match Box::pin(work).await {
                // Another process has the thread, such as the command line.
                Err(error) if error.code() == ErrorCode::ThreadBusy && caller.stop.is_cancelled() => {
                    return Ok(Some(Outcome::Interrupted));
                }
                Err(error) if error.code() == ErrorCode::ThreadBusy => {}
                outcome => return outcome,
            }
            if self.draining.run_until_cancelled(tokio::time::sleep(LOCK_PAUSE)).await.is_none() {
                return Ok(None);
            }
            if thread.refresh(run).await?.is_some_and(|run| run.is_held && run.first_seq.is_none()) {
                return Ok(None);
            }
        }
    }

    /// Forwards the run's progress to the thread's watchers. The run is announced with its first report.
    fn observer(self: &Arc<Self>, thread: &Thread, run: &Run) -> Observer {
        let (service, thread, run) = (self.clone(), thread.clone(), run.clone());
        let feed = std::sync::OnceLock::new();
        Arc::new(move |progress| {
            let feed = feed.get_or_init(|| {
                (service.listener)(QueueEvent::Started(&thread, &run));
                let mut feed = service.feed(&thread);
                feed.become_writer();
                feed
            });
            match &progress {
                Progress::Committed(record) => service.queue.spent.lock().count(&record.event),
                Progress::Delta(_, Delta::Warning(warning) | Delta::CodedWarning(_, warning)) => {
                    service.warn(Some(&thread), warning)
                }
                Progress::Delta(..) | Progress::NextMessage { .. } => {}
            }
            feed.report(&progress);
        })
    }

    pub(crate) async fn end(&self, thread: &Thread, run: &Run, outcome: Outcome) -> Result<()> {
        let records = events_of(thread, run).await?;
        if records.is_empty() && matches!(outcome, Outcome::Failed { .. }) {
            thread.fail_if_empty().await?;
        }
        let mut ending = Ending { outcome, spent: Tally::default(), lead_tokens: 0, subagent_tokens: 0 };
        for Record { agent, event, .. } in &records {
            ending.spent.count(event);
            if let Event::ModelReplied { reply, .. } = event {
                let tokens = if agent.is_lead() { &mut ending.lead_tokens } else { &mut ending.subagent_tokens };
                *tokens = tokens.saturating_add(reply.usage.total());
            }
        }
        let runner = self.runner();
        let mut notifications =
            if run.is_local { Vec::new() } else { webhooks::deliveries(&runner, thread, run, &ending).await? };
        notifications.extend(chats::report(&self.store, thread.owner(), run)?);
        let stored = serde_json::to_value(&ending)?;
        uploads::release(&runner, thread, run).await?;
        let last_seq = records.last().map(|record| record.seq);
        // A resumed run finishes calls that an earlier run made, so the listener needs the earlier events too.
        let resumes = records.iter().any(|it| it.agent.is_lead() && matches!(it.event, Event::RunResumed { .. }));
        let records = if resumes { thread.records().await? } else { records };
        let releases_held = matches!(ending.outcome, Outcome::Done { .. }) && run.halt.is_none();
        if thread.end_run(run, last_seq, &stored, notifications, releases_held).await? {
            (self.listener)(QueueEvent::Ended(thread, run, &ending, &records));
        }
        self.feed(thread).report_ending();
        Ok(())
    }
}

/// Detects an answer that came just after the run last read its inbox. Its sender saw an open run and queued none.
async fn has_missed_answer(thread: &Thread, outcome: &Outcome) -> Result<bool> {
    if !outcome.waits_for_a_person() {
        return Ok(false);
    }
    Ok(thread.inbox().await?.iter().any(|inbox_entry| match (&inbox_entry.message, outcome) {
        (InboxMessage::Answer { .. }, Outcome::NeedsApproval { .. }) => true,
        (InboxMessage::Reply { agent, .. }, Outcome::Asked { question }) => *agent == question.from,
        _ => false,
    }))
}

async fn events_of(thread: &Thread, run: &Run) -> Result<Vec<Record>> {
    Ok(match run.first_seq {
        Some(first) => thread.records_after(first - 1, u32::MAX).await?,
        None => Vec::new(),
    })
}

/// Returns the run's outcome if the journal has it, as after a crash or when the command line took the run over.
pub(crate) async fn known_outcome(thread: &Thread, run: &Run) -> Result<Option<Outcome>> {
    if let Some(ending) = Ending::of(run) {
        return Ok(Some(ending.outcome));
    }
    let mut starts = 0;
    let outcome = |record: Record| match record.event {
        _ if !record.agent.is_lead() => None,
        Event::RunStarted { .. } | Event::RunResumed { .. } => {
            starts += 1;
            (starts > 1 && matches!(record.event, Event::RunStarted { .. })).then_some(Outcome::Interrupted)
        }
        Event::RunStopped { outcome: Outcome::Crashed } => None,
        // A message from the inbox may still continue the run, and only a worker can tell.
        Event::RunStopped { outcome: Outcome::Done { .. } } => {
            starts = 0;
            None
        }
        Event::RunStopped { outcome } => Some(outcome),
        Event::Rewound { .. } => Some(Outcome::Interrupted),
        _ => None,
    };
    Ok(events_of(thread, run).await?.into_iter().find_map(outcome))
}
