//! Stops an agent that exceeds its budget or its user's storage quota, or that is stuck in a loop.

use chital_agent::hooks::{Budgets, LoopGuard};

use crate::{AgentBuilder, Extension, quota::Quota};

pub struct Limits;

impl Extension for Limits {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_hooks(Budgets);
        agent.add_hooks(Quota::new(agent.runner));
        agent.add_hooks(LoopGuard);
    }
}
