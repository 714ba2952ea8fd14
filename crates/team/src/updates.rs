//! Middleware that gives an agent its parent's messages and its tasks' results, and keeps it from finishing early.

use std::sync::Arc;

use chital_agent::{
    Halt, Hooks, Next, Run, TaskKey,
    hooks::{Inbox, share_bytes},
    prompt,
};
use chital_protocol::{BatchSpec, Event, Outcome};
use chital_store::Batch;

use crate::{Team, batch, report, waiting::Wait};

const MAX_NOTICE_BYTES: usize = 60_000;

pub struct TeamUpdates(pub Arc<Team>);

impl Hooks for TeamUpdates {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        if self.0.scheduler.lock().is_shutting_down {
            return Err(Halt::Stop(Outcome::Suspended));
        }
        deliver_updates(run).await
    }

    async fn before_finish(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        loop {
            deliver_updates(run).await?;
            let (agent, writer) = (run.session.id(), run.session.writer());
            let open = writer.with_state(|state| state.registry.outstanding(agent));
            if run.session.state().next() != Next::Finish {
                return Ok(());
            }
            if open.is_empty() {
                // A batch that a message has paused may have left items under way, and nothing waits for those.
                let is_own_item = |(giver, id): &TaskKey| *giver == agent && BatchSpec::of_task(id).is_some();
                let events = writer.with_state(|state| state.cancel_tasks(is_own_item, &prompt!("item_abandoned")));
                return Ok(run.session.commit_batch(Batch { events, ..Batch::default() }).await?);
            }
            run.unless_stopped(self.0.wait(Wait::new(agent, open))).await?;
            Inbox.before_finish(run).await?;
        }
    }
}

/// How many bytes of other agents' results an agent is given at once.
pub fn max_results_bytes(agent: &chital_agent::Agent) -> usize {
    share_bytes(&agent.model).min(MAX_NOTICE_BYTES)
}

async fn deliver_updates(run: &mut Run<'_>) -> Result<(), Halt> {
    let (agent, writer) = (run.session.id(), run.session.writer().clone());
    let (mut events, ended): (Vec<Event>, Vec<String>) = writer.with_state(|state| {
        let parent = state.registry.member(agent).map(|member| member.task.0).unwrap_or_default();
        let messages = state.registry.undelivered_messages(agent).iter();
        let messages = messages.map(|(_, text)| Event::agent_message(parent, text.clone()));
        (messages.collect(), state.registry.unreported(agent).into_iter().map(|(key, _)| key.1.clone()).collect())
    });
    if !events.is_empty() && run.session.state().next() == Next::Finish {
        events.push(Event::notice(&prompt!("answer_again")));
    }
    if agent.is_lead() {
        events.extend(writer.with_state(batch::report_cut_off));
    }
    if !ended.is_empty() {
        let (results, tasks) = report::describe(&writer, agent, &ended, max_results_bytes(run.agent)).await;
        events.extend([Event::TasksReported { tasks }, Event::notice(&prompt!("results_arrived", results = results))]);
        // A long result may have been saved to a file, which has to be committed too.
        return Ok(run.session.commit_with_files(Batch::of(agent, events)).await?);
    }
    Ok(run.session.commit(events).await?)
}
