//! The file tools, and those with which an agent plans, asks and presents.

use chital_protocol::Owner;

use crate::{AgentBuilder, Confinement, DeclaredTool, Extension, Finding, Health, Runner, finding};

pub struct Files;

impl Extension for Files {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&chital_tools::plain_tool_names())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_tools(chital_tools::plain_tools(agent.spec.model.supports_vision(), &agent.environment.converter));
    }

    async fn diagnose(&self, runner: &Runner, _: &Owner) -> Vec<Finding> {
        vec![match Confinement::new(runner, Default::default()).await {
            Ok(_) => finding("permissions", Health::Ok, "every rule and mount can be enforced"),
            Err(error) => finding("permissions", Health::Failed, error),
        }]
    }
}
