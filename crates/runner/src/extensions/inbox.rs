//! Lets people steer and stop a run, and stops it when the agent asks a question.

use chital_agent::hooks;

use crate::{AgentBuilder, Extension};

pub struct Inbox;

impl Extension for Inbox {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_hooks(hooks::Inbox);
    }
}
