//! Keeps each request within the model's limits, says where those are guessed, and retries empty or cut-off replies.

use chital_agent::{
    Hooks, Run,
    hooks::{ImageLimits, ReplyCheck},
};
use chital_protocol::Delta;

use crate::{AgentBuilder, Extension};

pub struct Context;

impl Extension for Context {
    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_hooks(ModelWarnings);
        agent.add_hooks(agent.factory.models.compactor());
        agent.add_hooks(ImageLimits);
        agent.add_hooks(ReplyCheck);
    }
}

struct ModelWarnings;

impl Hooks for ModelWarnings {
    /// The warnings come once in a thread, before its first step.
    async fn on_run_start(&self, run: &mut Run<'_>, _: bool) -> chital_agent::Result<()> {
        if run.session.id().is_lead() && run.session.state().step.is_none() {
            let (name, facts) = (run.agent.model.name(), run.agent.model.facts());
            for warning in facts.assumptions().into_iter().chain(facts.retirement()) {
                run.session.tell(Delta::Warning(format!("model `{name}`: {warning}")));
            }
        }
        Ok(())
    }
}
