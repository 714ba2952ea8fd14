//! Builds the agents of one run. Each has the model, tools and rights of its type, and no more than its parent.

use std::sync::Arc;

use async_trait::async_trait;
use chital_agent::{Agent, Task};
use chital_config::AgentType;
use chital_protocol::{AgentId, Approval, Choice};
use chital_store::memory::Memories;
use chital_team::SubagentFactory;

use crate::{
    AgentBuilder, Environment, Error, Extension, Result, Runner, agent_builder::AgentSpec, requests, roles::RoleModels,
    skills::SkillSet,
};

/// The tools that a review gets. None of them acts outside the sandbox, or stops the run to ask.
const REVIEW_TOOLS: [&str; 9] =
    ["bash", "python", "jobs", "ls", "glob", "grep", "read_file", "view_image", "web_fetch"];

/// The tools that a batch's item gets, unless the call asks for more. They keep the thousands of requests short.
const ITEM_TOOLS: [&str; 7] = ["ls", "glob", "grep", "read_file", "view_image", "web_search", "web_fetch"];

pub struct AgentFactory {
    pub runner: Arc<Runner>,
    pub environment: Arc<Environment>,
    pub(crate) models: RoleModels,
    pub(crate) skills: SkillSet,
    /// The user's memories in the thread's project, if the run has memory.
    pub(crate) memories: Option<Memories>,
    choice: Choice,
}

impl AgentFactory {
    pub(crate) async fn new(
        runner: Arc<Runner>,
        environment: Arc<Environment>,
        choice: Choice,
        has_memory: bool,
    ) -> Result<Self> {
        let thread = environment.writer.thread();
        let owner = thread.owner();
        let has_memory =
            has_memory && !runner.context.is_group_visible && runner.memories_in_use(owner).await?.is_some();
        Ok(Self {
            memories: if has_memory { Some(thread.memories().await?) } else { None },
            models: runner.role_models(&choice).await?,
            skills: runner.skill_set(owner).await?,
            runner,
            environment,
            choice,
        })
    }

    pub async fn lead(&self) -> Result<Agent> {
        let own = self.lead_type()?;
        let workspace = self.environment.writer.workspace();
        let writes = own.writes.as_deref().map(|paths| chital_team::resolve_write_paths(workspace, paths));
        let writes = writes.transpose().map_err(Error::Usage)?;
        let (model, choice) = (self.models.lead.clone(), self.choice.clone());
        let spec = AgentSpec { id: AgentId::LEAD, model, choice, types: vec![own], depth: 0, writes, is_review: false };
        Ok(self.build(spec).await)
    }

    pub(crate) fn lead_type(&self) -> Result<AgentType> {
        let named = self.choice.agent.as_deref().map(|name| self.runner.config.agent_type(name));
        Ok(named.transpose().map_err(Error::agent_unknown)?.unwrap_or_default())
    }

    async fn subagent(&self, id: AgentId) -> Result<Agent> {
        let (mut names, writes, is_judge, is_review) = self.environment.writer.with_state(|shared| {
            let names: Vec<String> =
                shared.registry.with_ancestors(id).map(|(_, it)| it.subagent_type.clone()).collect();
            let writes = shared.registry.member(id).map_or(Some(Vec::new()), |member| member.writes.clone());
            let task = shared.registry.task_of(id);
            let is_judge = task.is_some_and(|task| task.call.is_none() && task.assignment.item.is_none());
            (names, writes, is_judge, task.is_some_and(Task::is_review))
        });
        let depth = names.len();
        let types = names.iter().map(|name| self.runner.config.agent_type(name).map_err(Error::agent_unknown));
        let mut types: Vec<AgentType> = types.chain([self.lead_type()]).collect::<Result<_>>()?;
        // The judge of a goal works for whoever set it, not for the agent that it judges.
        if is_judge {
            types.remove(1);
        }
        if is_review {
            let tools = Some(REVIEW_TOOLS.map(String::from).into());
            types.push(AgentType { tools, skills: Some(Vec::new()), ..AgentType::default() });
        }
        match self.environment.writer.with_state(|shared| Some(shared.registry.batch_of(id)?.spec.reads_only)) {
            Some(true) => {
                let tools = Some(ITEM_TOOLS.map(String::from).into());
                types.push(AgentType { tools, skills: Some(Vec::new()), ..AgentType::default() });
            }
            Some(false) => {
                let disallowed_tools = Some(chital_team::TOOL_NAMES.map(String::from).into());
                types.push(AgentType { disallowed_tools, ..AgentType::default() });
            }
            None => {}
        }
        let name = names.drain(..).next().unwrap_or_default();
        let model = self.runner.model_for(&self.models, &name)?;
        if self.runner.config.agent_type(&name).is_ok_and(|own| own.budget.max_cost.is_some()) {
            self.runner.check_prices(&self.models)?;
        }
        let choice = Choice { agent: Some(name), ..self.choice.clone() };
        Ok(self.build(AgentSpec { id, model, choice, types, depth, writes, is_review }).await)
    }

    async fn build(&self, spec: AgentSpec) -> Agent {
        spec.model.probe().await;
        let mut builder = AgentBuilder::new(self, spec);
        for extension in self.runner.extensions() {
            extension.install(&mut builder).await;
        }
        builder.build().await
    }
}

#[async_trait]
impl SubagentFactory for AgentFactory {
    async fn agent(&self, id: AgentId) -> Result<Agent, String> {
        self.subagent(id).await.map_err(|error| error.to_string())
    }

    async fn release(&self, id: AgentId) {
        self.environment.release_agent(id).await;
    }

    async fn request_approval(&self, approval: &Approval) {
        let approver = self.environment.client.get().approver;
        // If the answer cannot be stored, the call goes on waiting.
        let _ = requests::obtain_answer(&self.environment.writer, &*approver, approval).await;
    }
}
