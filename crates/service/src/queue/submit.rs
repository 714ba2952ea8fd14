//! Putting a run in the queue.

use std::sync::Arc;

use chital_protocol::{ErrorCode, Status};
use chital_runner::{Error, Result, requests};
use chital_store::{
    Thread,
    runs::{Added, Halt, NewRun, Run},
};
use serde_json::Value;

use super::next_run;
use crate::{Role, RunRequest, Service, WhenBusy, chats, idempotency::key_reused, new_id, uploads};

impl Service {
    /// Checks a caller's request, and stores it.
    pub(crate) async fn enqueue(
        self: &Arc<Self>,
        thread: &Thread,
        id: Option<&str>,
        request: RunRequest,
        when_busy: WhenBusy,
        about: &Value,
    ) -> Result<Run> {
        request.check_for_queue(&self.runner_for(thread.owner()).await?).await?;
        match self.release_if_nothing_to_resume(thread, &request).await? {
            Some(released) => Ok(released),
            None => self.submit(thread, id, request, when_busy, about).await,
        }
    }

    /// Resuming a thread that has no unfinished run means starting its held messages. Returns the first of those.
    pub(crate) async fn release_if_nothing_to_resume(
        self: &Arc<Self>,
        thread: &Thread,
        request: &RunRequest,
    ) -> Result<Option<Run>> {
        if request.message.is_some() || request.from_seq.is_some() {
            return Ok(None);
        }
        let Some(held) = thread.open_runs(1).await?.pop().filter(|run| run.is_held && run.first_seq.is_none()) else {
            return Ok(None);
        };
        if self.view(thread).await?.lead.has_unfinished_run() {
            return Ok(None);
        }
        thread.release_held_runs().await?;
        self.wake(thread.clone());
        Ok(Some(held))
    }

    /// Stores a run. If one with this id and request is stored already, returns that.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        thread: &Thread,
        id: Option<&str>,
        mut request: RunRequest,
        when_busy: WhenBusy,
        about: &Value,
    ) -> Result<Run> {
        let same = |stored: Run, request: &RunRequest| match request.is_same_as(&RunRequest::of(&stored)?) {
            true if stored.thread == thread.id().as_str() => Ok(stored),
            _ => Err(key_reused()),
        };
        if let Some(id) = id
            && let Some(stored) = self.store.run(thread.owner(), id).await?
        {
            return same(stored, &request);
        }
        let id = id.map_or_else(new_id, String::from);
        request.uploads = self.uploads_for(thread, &request).await?;
        request.report_to = self.chat_for(thread, &request).await?;
        let most_open =
            if request.only_if_waiting { u32::MAX } else { self.runner().config.server.max_open_runs_per_user };
        let is_alone = when_busy == WhenBusy::Reject && must_be_alone(thread).await?;
        let holds_others =
            when_busy == WhenBusy::GoFirst && !thread.open_runs(u32::MAX).await?.iter().any(|run| run.is_held);
        if when_busy == WhenBusy::GoFirst {
            thread.hold_queued_runs().await?;
        }
        let new = NewRun {
            id: &id,
            request: &serde_json::to_value(&request)?,
            answers: request.answers,
            // The foreground has no background queue, so the run waits for whoever next works on the thread.
            is_held: self.role == Role::Foreground,
            is_local: self.role.is_local(),
            about,
            is_alone,
            most_open,
        };
        let added = thread.add_run(new).await;
        if holds_others && !matches!(added, Ok(Added::Yes | Added::Known)) {
            thread.release_held_runs().await?;
            self.wake(thread.clone());
        }
        let run = match (added?, self.store.run(thread.owner(), &id).await?) {
            (Added::TooMany, _) => {
                let why = format!("you have {most_open} runs that have not ended, which is the limit");
                return Err(Error::Refused(ErrorCode::TooManyRequests, why));
            }
            (Added::Answered, _) => {
                let why = "the question has been answered already, and that answer stands";
                return Err(Error::Refused(ErrorCode::AlreadyAnswered, why.into()));
            }
            (Added::Busy, _) | (_, None) => return Err(busy()),
            (Added::Known, Some(stored)) => return same(stored, &request),
            (Added::Yes, Some(run)) => run,
        };
        self.halt_earlier_runs(thread, &run, when_busy).await?;
        if request.from_seq.is_some() {
            // Any steering was meant for the work that this run rewinds.
            thread.discard_steering().await?;
        }
        self.wake(thread.clone());
        Ok(run)
    }

    async fn halt_earlier_runs(self: &Arc<Self>, thread: &Thread, run: &Run, when_busy: WhenBusy) -> Result<()> {
        let halt = match when_busy {
            WhenBusy::Reject | WhenBusy::Enqueue => return Ok(()),
            WhenBusy::GoFirst => Halt::Interrupt,
            WhenBusy::Halt(halt) => halt,
        };
        let is_in_the_way =
            |other: &&Run| other.key < run.key && (when_busy != WhenBusy::GoFirst || other.first_seq.is_some());
        // Halt the newest first, or a later run could start as soon as an earlier one stops.
        for earlier in thread.open_runs(u32::MAX).await?.iter().rev().filter(is_in_the_way) {
            self.halt(thread, earlier, halt).await?;
        }
        Ok(())
    }

    async fn chat_for(&self, thread: &Thread, request: &RunRequest) -> Result<Option<chats::Chat>> {
        if let Some(chat) = &request.report_to {
            if chat.address.is_group {
                chats::mark_group_visible(thread).await?;
            }
            return Ok(Some(chat.clone()));
        }
        if self.runner().config.channels.is_empty() {
            return Ok(None);
        }
        // A message continues a chat's work only if it answers a question. Other messages are new work.
        let may_answer = !request.is_unattended && request.from_seq.is_none();
        let resumes = request.message.is_none()
            || may_answer
                && thread.status().await? == Status::Waiting
                && requests::unanswered(thread).await?.waiting.approvals.is_empty();
        if resumes { chats::asked_in(thread).await } else { Ok(None) }
    }

    /// Returns the names of the waiting uploads that no earlier message has taken.
    async fn uploads_for(&self, thread: &Thread, request: &RunRequest) -> Result<Vec<String>> {
        if request.message.is_none() || request.is_unattended {
            return Ok(Vec::new());
        }
        let mut names: Vec<String> =
            uploads::list(&self.runner(), thread).await?.into_iter().map(|(name, _)| name).collect();
        if !names.is_empty() {
            for run in thread.open_runs(u32::MAX).await? {
                let taken = RunRequest::of(&run)?.uploads;
                names.retain(|name| !taken.contains(name));
            }
        }
        Ok(names)
    }
}

/// Whether a request with `WhenBusy::Reject` has to be the only open run. Fails if the thread is running.
async fn must_be_alone(thread: &Thread) -> Result<bool> {
    match thread.status().await? {
        // The command line may be running the thread without a queued run.
        Status::Running => Err(busy()),
        // Messages that are queued behind a question or a wait do not block the run that ends it.
        Status::Waiting | Status::Sleeping => {
            Ok(next_run(thread).await?.is_some() || thread.open_runs(1).await?.is_empty())
        }
        _ => Ok(true),
    }
}

fn busy() -> Error {
    let why = "the thread already has an active run; wait for it, cancel it, or enqueue this one";
    Error::Refused(ErrorCode::ThreadBusy, why.into())
}
