//! Lets an agent delegate tasks to sub-agents and receive their results, and tells those what the user has demanded.

use std::sync::Arc;

use chital_agent::{AgentState, Halt, Hooks, Run, ThreadState, hooks::share_bytes};
use chital_config::AgentType;
use chital_protocol::{Reply, Verdict, text};
use chital_team::{Constraints, FOR_EACH, SubagentType, TOOL_NAMES, TeamUpdates};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{AgentBuilder, DeclaredTool, Extension, Resource};

pub struct Team;

impl Extension for Team {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[&TOOL_NAMES[..], &[FOR_EACH]].concat())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let (config, team) = (&agent.runner.config, &agent.environment.team);
        agent.add_hooks(TeamUpdates(team.clone()));
        let given = agent.environment.resource(GivenToLead::default);
        if agent.spec.id.is_lead() {
            agent.add_hooks(FollowLead(given));
        } else {
            let section = given.section_for(agent).await;
            // The persona is the one part that lean mode's prompt has too.
            agent.prompt.persona += &section;
            let reads_only = |state: &ThreadState| Some(state.registry.batch_of(agent.spec.id)?.spec.reads_only);
            agent.prompt.is_for_item = agent.environment.writer.with_state(reads_only) == Some(true);
        }
        if agent.spec.depth < config.subagents.max_depth.into() && agent.has_large_window() {
            let describe = |(name, of): (String, AgentType)| {
                let description = text::one_line(of.description.as_deref().unwrap_or("the user's own"), 300);
                let model = agent.runner.model_for(&agent.factory.models, &name);
                let step_bytes = share_bytes(model.as_ref().unwrap_or(&agent.spec.model));
                SubagentType { name, description, writes: of.writes, budget: of.budget, step_bytes }
            };
            let types = config.agent_types().into_iter().map(describe).collect();
            let may_run_commands = agent.verdict_on("bash") == Some(Verdict::Allow);
            // A lead that may not hand out one task may not hand out thousands either.
            let may_delegate = agent.may_use("task")
                && agent.environment.confinement.rights.policy.tool("task").verdict != Verdict::Deny;
            let converter = (agent.spec.id.is_lead() && may_delegate).then(|| agent.environment.converter.clone());
            agent.add_tools(chital_team::tools(team.clone(), types, may_run_commands, converter));
        }
    }
}

/// What the lead had been told by its newest step. It comes from the journal, so a resumed run has the same.
#[derive(Default)]
struct GivenToLead(Mutex<Arc<Given>>);

impl Resource for GivenToLead {}

#[derive(Default)]
struct Given {
    /// How many messages the lead had, which tells whether this is up to date.
    messages: usize,
    constraints: Constraints,
    fact_ids: Vec<String>,
    /// The texts of those facts that hold whatever the subject. They are read when the first sub-agent starts.
    facts: OnceCell<Vec<String>>,
}

impl GivenToLead {
    fn set(&self, lead: &AgentState) {
        let (constraints, fact_ids) = (Constraints::of(lead), lead.recalled.keys().cloned().collect());
        *self.0.lock() = Arc::new(Given { messages: lead.said.len(), constraints, fact_ids, facts: OnceCell::new() });
    }

    async fn section_for(&self, agent: &AgentBuilder<'_>) -> String {
        let given = self.0.lock().clone();
        let read = async || match &agent.factory.memories {
            Some(memories) => chital_memory::Recall::standing_facts(memories, &given.fact_ids).await,
            None => Ok(Vec::new()),
        };
        // If the store fails, so does the sub-agent's first commit.
        let facts = given.facts.get_or_try_init(read).await.map_or(&[][..], Vec::as_slice);
        let context = &agent.runner.context;
        let profile = if context.is_group_visible { "" } else { &context.profile };
        // A review has the whole request in its brief.
        match agent.spec.is_review {
            true => Constraints::default().section(profile, facts),
            false => given.constraints.section(profile, facts),
        }
    }
}

struct FollowLead(Arc<GivenToLead>);

impl Hooks for FollowLead {
    async fn on_run_start(&self, run: &mut Run<'_>, _: bool) -> chital_agent::Result<()> {
        self.0.set(run.session.state());
        Ok(())
    }

    async fn after_model(&self, run: &mut Run<'_>, _: &mut Reply) -> Result<(), Halt> {
        let (lead, given) = (run.session.state(), self.0.0.lock().clone());
        if given.messages != lead.said.len() || !given.fact_ids.iter().eq(lead.recalled.keys()) {
            self.0.set(lead);
        }
        Ok(())
    }
}
