//! Recalls facts about the user, and adds the tools that search and change them. Only the lead has memory, since a
//! sub-agent knows only what its brief tells it.

use std::sync::Arc;

use chital_agent::{Hooks, Run};
use chital_memory::{Readiness, Recall, tools};
use chital_protocol::{Owner, text};

use crate::{AgentBuilder, DeclaredTool, Error, Extension, Finding, Health, Result, Runner, finding};

pub struct Memory;

impl Extension for Memory {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[&tools::NAMES[..], &[tools::THREAD_FILES]].concat())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if agent.spec.id.is_lead() && agent.has_large_window() && !agent.runner.context.is_group_visible {
            let (store, memories) = (agent.runner.store.clone(), agent.factory.memories.clone());
            agent.add_tool(tools::ThreadFiles { store, memories });
        }
        let Some(memories) = agent.factory.memories.as_ref().filter(|_| agent.spec.id.is_lead()) else { return };
        let memory = &agent.runner.memory;
        if agent.has_large_window() {
            agent.add_tools(tools::tools(memory, memories, agent.spec.choice.agent.as_deref()));
        }
        agent.add_hooks(LearnFromOtherThreads(agent.factory.runner.clone()));
        agent.add_hooks(Recall::new(memory.clone(), memories.clone()));
    }

    async fn diagnose(&self, runner: &Runner, owner: &Owner) -> Vec<Finding> {
        vec![try_memory(runner, owner).await.unwrap_or_else(|error| finding("memory", Health::Failed, error))]
    }
}

/// Updates memory before a message is answered, so that the thread recalls what the user just corrected in another.
struct LearnFromOtherThreads(Arc<Runner>);

impl Hooks for LearnFromOtherThreads {
    async fn on_run_start(&self, run: &mut Run<'_>, has_message: bool) -> chital_agent::Result<()> {
        if !has_message {
            return Ok(());
        }
        let tell = |delta| run.session.tell(delta);
        match run.stop.run_until_cancelled(Box::pin(self.0.learn_from_others(run.session.thread(), &tell))).await {
            Some(Err(Error::Agent(error))) => Err(error),
            _ => Ok(()),
        }
    }
}

async fn try_memory(runner: &Runner, owner: &Owner) -> Result<Finding> {
    let Some(memories) = runner.memories_in_use(owner).await? else {
        let switch = if runner.config.memory.enabled { "`chital memory on`" } else { "`memory.enabled`" };
        return Ok(finding("memory", Health::Ok, format!("off; {switch} switches it on")));
    };
    let (health, search) = match runner.memory.readiness().await {
        Readiness::Ready(model) => (Health::Ok, format!("searched by keywords and by meaning, with {model}")),
        Readiness::Downloadable(model) => (
            Health::Ok,
            format!("searched by keywords and by meaning, with {model}, which is fetched when first needed"),
        ),
        Readiness::Off => (Health::Ok, "searched by keywords alone, as `memory.embeddings.enabled` says".into()),
        Readiness::Unusable(why) => (
            Health::Warning,
            format!("searched by keywords alone: {why}.\n`memory.embeddings` can name a folder or an API instead"),
        ),
    };
    let mut errors = Vec::new();
    for scope in memories.with_open_jobs().await? {
        errors.extend(scope.jobs(chital_store::memory::Jobs::All).await?.into_iter().filter_map(|job| job.error));
    }
    Ok(match errors.last() {
        None => finding("memory", health, search),
        Some(why) => {
            let threads = text::count(errors.len(), "thread");
            finding("memory", Health::Warning, format!("{search}.\n{threads} could not yet be read for facts: {why}"))
        }
    })
}
