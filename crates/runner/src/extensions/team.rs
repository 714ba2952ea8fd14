//! Lets an agent delegate tasks to sub-agents and receive their results.

use chital_config::AgentType;
use chital_protocol::{Verdict, text};
use chital_team::{SubagentType, TOOL_NAMES, TeamUpdates};

use crate::{AgentBuilder, DeclaredTool, Extension};

pub struct Team;

impl Extension for Team {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&TOOL_NAMES)
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let (config, team) = (&agent.runner.config, &agent.environment.team);
        agent.add_hooks(TeamUpdates(team.clone()));
        if agent.spec.depth < config.subagents.max_depth.into() && agent.has_large_window() {
            let describe = |(name, of): (String, AgentType)| {
                let description = text::one_line(of.description.as_deref().unwrap_or("the user's own"), 300);
                SubagentType { name, description, writes: of.writes, budget: of.budget }
            };
            let types = config.agent_types().into_iter().map(describe).collect();
            let may_run_commands = agent.verdict_on("bash") == Some(Verdict::Allow);
            agent.add_tools(chital_team::tools(team.clone(), types, may_run_commands));
        }
    }
}
