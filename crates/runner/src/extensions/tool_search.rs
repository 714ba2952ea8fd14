//! Lets a model look up tools that it is not offered at first. This extension must be installed last.

use chital_tools::tool_search;

use crate::{AgentBuilder, DeclaredTool, Extension};

pub struct ToolSearch;

impl Extension for ToolSearch {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[tool_search::NAME])
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let policy = &agent.environment.confinement.rights.policy;
        let search = tool_search::ToolSearch::new(&agent.tools, agent.deferred_tools.take(), policy);
        agent.tools.push(std::sync::Arc::new(search));
    }
}
