//! Reads the inbox during a run, for steering, stops and cancellations, and stops the run when the agent has asked.

use chital_protocol::{Event, InboxMessage, Outcome};

use crate::{Halt, Hooks, Run, session::network_decisions};

pub struct Inbox;

impl Hooks for Inbox {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        // A message that was sent before the question is no answer to it.
        match run.session.state().question() {
            Some(question) => Err(Halt::Stop(Outcome::Asked { question: question.clone() })),
            None => drain(run).await,
        }
    }

    async fn before_finish(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        drain(run).await
    }
}

/// Reads the inbox once more, just before the run ends.
pub struct FinalInboxCheck;

impl Hooks for FinalInboxCheck {
    async fn before_finish(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        drain(run).await
    }
}

async fn drain(run: &mut Run<'_>) -> Result<(), Halt> {
    let (agent, mut entries) = (run.session.id(), run.session.thread().inbox().await?);
    entries.retain(|inbox_entry| inbox_entry.message.addressee() == agent);
    let mut batch = network_decisions(&entries);
    for inbox_entry in entries {
        match inbox_entry.message {
            InboxMessage::Cancel => return Err(Halt::Stop(Outcome::Cancelled)),
            InboxMessage::Stop => return Err(Halt::Stop(Outcome::Interrupted)),
            InboxMessage::Steer { text, .. } | InboxMessage::Reply { text, .. } => {
                batch.add(agent, [Event::user_message(text)]);
                batch.handled_inbox_entries.push(inbox_entry.id);
            }
            InboxMessage::Release | InboxMessage::Answer { .. } | InboxMessage::Judged { .. } => {}
        }
    }
    Ok(run.session.commit_batch(batch).await?)
}
