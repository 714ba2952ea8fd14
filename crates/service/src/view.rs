//! Views of a thread's current state, and of the approvals and questions that wait for its owner.

use std::{path::PathBuf, sync::Arc};

use chital_protocol::{
    Approval, Choice, ErrorCode, InboxMessage, Outcome, Owner, Question, Seq, Status, Tally, ThreadId, Todo,
};
use chital_runner::{
    Error, Result,
    requests::{self, Unanswered},
};
use chital_store::{Overview, Summary, Thread, runs::Run};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Ending, RunRequest, Service, ThreadView, chats, next_run};

#[derive(Serialize, JsonSchema)]
pub struct ThreadDetails {
    #[serde(flatten)]
    pub summary: Summary,
    /// The newest event.
    pub seq: Seq,
    /// The queued runs that have not ended, the oldest first.
    pub runs: Vec<OpenRun>,
    /// Steering and answers that no agent has seen yet.
    pub mail: Vec<InboxMessage>,
    #[serde(flatten)]
    pub pending: Pending,
    /// The newest run, if it failed before it could begin, or was not resumed after a crash.
    pub refused: Option<Refused>,
    /// The chat app through which the current work reports to a group.
    pub group_chat: Option<String>,
    /// How the lead's newest run stopped. None while it works.
    pub outcome: Option<Outcome>,
    pub todos: Vec<Todo>,
    /// The model and type of agent that the thread keeps.
    pub choice: Choice,
    pub no_memory: bool,
    /// The lead's model, and how much of its window the last step took.
    pub model: Option<String>,
    pub context_tokens: u64,
    /// What the thread's agents and memory jobs have spent. Rewound work counts, and what a fork copied does not.
    pub spent: Tally,
    /// The mounts that are copies, and so can be applied.
    pub copies: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct OpenRun {
    pub run_id: String,
    pub has_begun: bool,
    /// The thread was stopped, so this waits until a run is done.
    pub is_held: bool,
    pub text: Option<String>,
    pub uploads: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Refused {
    pub text: Option<String>,
    pub reason: String,
    pub code: ErrorCode,
}

/// What waits for a person.
#[derive(Default, Serialize, JsonSchema)]
pub struct Pending {
    /// Tool calls, and then hosts that commands tried to reach. Hosts have the tool `network`, and do not stop the run.
    pub approvals: Vec<PendingApproval>,
    pub questions: Vec<PendingQuestion>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PendingApproval {
    pub id: String,
    pub thread: ThreadId,
    #[serde(flatten)]
    pub approval: Approval,
}

#[derive(Serialize, JsonSchema)]
pub struct PendingQuestion {
    pub thread: ThreadId,
    /// The thread's newest event. An answer gives it as `answers`.
    pub seq: Seq,
    #[serde(flatten)]
    pub question: Question,
}

impl Pending {
    /// The approvals without which the run cannot go on.
    pub fn calls(&self) -> impl Iterator<Item = &PendingApproval> {
        self.approvals.iter().filter(|it| !it.approval.is_of_host())
    }
}

/// Returns what waits for a person in the thread, without reading its journal.
pub async fn pending(thread: &Thread) -> Result<Pending> {
    let Unanswered { seq, waiting, .. } = requests::unanswered(thread).await?;
    let id = thread.id();
    let approvals = waiting.approvals.into_iter().chain(thread.host_requests().await?);
    let approvals = approvals.map(|approval| PendingApproval { id: approval.id(id), thread: id.clone(), approval });
    let questions = waiting.questions.into_iter().map(|question| PendingQuestion { thread: id.clone(), seq, question });
    Ok(Pending { approvals: approvals.collect(), questions: questions.collect() })
}

impl Service {
    /// The thread's whole state, with the lead's conversation. A process reads the journal once, and then new events.
    pub async fn view(&self, thread: &Thread) -> Result<Arc<ThreadView>> {
        self.threads.fold(thread).await
    }

    /// What waits in all of the owner's threads.
    pub async fn inbox(&self, owner: &Owner) -> Result<Pending> {
        let mut all = Pending::default();
        for thread in self.store.waiting_threads(owner).await? {
            match pending(&thread).await {
                Ok(Pending { approvals, questions }) => {
                    all.approvals.extend(approvals);
                    all.questions.extend(questions);
                }
                // The thread has been deleted meanwhile.
                Err(error) if error.code() == ErrorCode::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    pub async fn details(&self, thread: &Thread) -> Result<ThreadDetails> {
        let open_run = |run: Run| {
            let RunRequest { message: text, uploads, .. } = RunRequest::of(&run)?;
            Ok(OpenRun { has_begun: run.first_seq.is_some(), is_held: run.is_held, run_id: run.id, text, uploads })
        };
        let runs = thread.open_runs(u32::MAX).await?.into_iter().map(open_run).collect::<Result<_>>()?;
        let pending = pending(thread).await?;
        let summary = thread.summary().await?;
        let refused = thread.newest_run().await?.and_then(|run| {
            let Outcome::Failed { reason, code } = Ending::of(&run)?.outcome else { return None };
            match run.first_seq {
                None => Some(Refused { text: RunRequest::of(&run).ok()?.message, reason, code }),
                Some(_) => (summary.status == Status::Crashed).then_some(Refused { text: None, reason, code }),
            }
        });
        let is_from_person = |it: &InboxMessage| !matches!(it, InboxMessage::Judged { .. } | InboxMessage::Release);
        let chat = match summary.status {
            Status::Done | Status::Cancelled => None,
            _ => chats::asked_in(thread).await?,
        };
        let Overview { seq, has_memory, outcome, todos, choice, model, context_tokens, mut spent, copies, .. } =
            thread.overview().await?;
        spent += &thread.spent_on_memory().await?;
        Ok(ThreadDetails {
            seq,
            mail: thread.inbox().await?.into_iter().map(|entry| entry.message).filter(is_from_person).collect(),
            group_chat: chat.filter(|chat| chat.address.is_group).map(|chat| chat.channel.to_string()),
            no_memory: has_memory == Some(false),
            outcome,
            todos,
            choice,
            model,
            context_tokens,
            copies,
            summary,
            runs,
            pending,
            refused,
            spent,
        })
    }

    /// How the thread's work ended, for callers that submit a task and poll for its result. Returns None while a run is
    /// active, asleep or about to start. A question includes the text that introduced it.
    pub async fn outcome(&self, thread: &Thread) -> Result<Option<Outcome>> {
        // Read the runs first, so that the journal is at least as new as they are.
        let (newest, next) = (thread.newest_run().await?, next_run(thread).await?);
        let pending = pending(thread).await?;
        let status = thread.status().await?;
        let view = self.view(thread).await?;
        let is_parked = status == Status::Waiting && next.as_ref().is_none_or(|run| run.first_seq.is_some());
        if matches!(status, Status::Running | Status::Sleeping) || next.is_some() && !is_parked {
            return Ok(None);
        }
        // A run's ending that the journal lacks takes precedence, unless the thread has had events since.
        let ending = newest.as_ref().filter(|run| match run.last_seq {
            Some(last) => view.seq <= last,
            None => view.lead.last_event_at.is_none_or(|at| at <= run.updated_at),
        });
        Ok(match (ending.and_then(Ending::of).map(|ending| ending.outcome), view.lead.outcome()) {
            (Some(outcome @ (Outcome::Failed { .. } | Outcome::Cancelled)), _) => Some(outcome),
            (_, Some(Outcome::Asked { .. })) => {
                pending.questions.into_iter().next().map(|it| Outcome::Asked { question: it.question })
            }
            (_, Some(Outcome::NeedsApproval { .. })) if pending.calls().next().is_none() => None,
            (_, Some(outcome)) => Some(outcome.clone()),
            (_, None) if status == Status::Crashed => Some(Outcome::Crashed),
            (ending, None) => ending.or(newest.map(|_| Outcome::Interrupted)),
        })
    }

    pub async fn newest_unfinished(&self, owner: &Owner) -> Result<Thread> {
        for summary in self.store.threads(owner).await? {
            let Some(thread) = self.store.find_listed(owner, &summary).await? else { continue };
            let is_unfinished = match summary.status {
                Status::Done | Status::Cancelled | Status::Running => false,
                Status::Idle => self.view(&thread).await?.lead.has_unfinished_run(),
                _ => true,
            };
            if is_unfinished {
                return Ok(thread);
            }
        }
        Err(Error::Usage("there is no unfinished thread to resume; `chital threads` lists all".into()))
    }

    /// The configuration file that the thread last ran with, if it still exists and is not the current one.
    pub async fn other_configuration(&self, thread: &Thread) -> Result<Option<PathBuf>> {
        let last = self.view(thread).await?.shared.given.config.clone();
        Ok(last.filter(|old| old.exists() && self.runner().configuration_file().as_ref() != Some(old)))
    }
}
