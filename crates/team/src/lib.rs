//! Sub-agents: the tools with which an agent delegates tasks, and the scheduler that runs those tasks.
//!
//! A tool only writes its tasks to the journal and waits. The scheduler derives all its work from the journal, so
//! a resumed run needs no code of its own.
//!
//! Internal: the API may change.

mod batch;
mod brief;
mod constraints;
mod plan;
mod report;
mod request;
mod review;
mod scheduler;
mod tools;
mod transitions;
mod updates;
mod voting;
mod waiting;

use std::{collections::HashSet, num::NonZero, sync::Arc};

use async_trait::async_trait;
use chital_agent::{Agent, ThreadWriter};
use chital_protocol::{AgentId, Approval, Limits};
use chital_store::InboxEntry;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::waiting::Wait;
pub use crate::{
    batch::FOR_EACH,
    constraints::Constraints,
    request::resolve_write_paths,
    tools::{TOOL_NAMES, tools},
    updates::TeamUpdates,
};

/// The sub-agent type of a task that names none.
pub const DEFAULT_TYPE: &str = "general-purpose";
/// The sub-agent type that reviews runs, judges goals, and picks the best of a task's runs.
pub const REVIEWER: &str = "reviewer";

/// The `subagents` section of the configuration.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TeamConfig {
    /// How deep delegation may nest. At 1 only the lead can delegate, and at 0 nobody can.
    pub max_depth: u8,
    /// How many sub-agents of a thread may work at once. Those that only wait do not count.
    pub max_parallel: NonZero<u16>,
    pub max_per_run: NonZero<u16>,
    /// The time limit of one attempt, unless the task or its sub-agent type sets another.
    pub timeout_seconds: NonZero<u32>,
}

impl Default for TeamConfig {
    fn default() -> Self {
        let count = |number| NonZero::new(number).unwrap_or(NonZero::<u16>::MIN);
        Self { max_depth: 2, max_parallel: count(32), max_per_run: count(500), timeout_seconds: count(7200).into() }
    }
}

/// What a delegating agent needs to know about a type of sub-agent.
#[derive(Clone, Debug)]
pub struct SubagentType {
    pub name: String,
    pub description: String,
    pub writes: Option<Vec<String>>,
    pub budget: Limits,
    /// What one step may add to the prompt of its model.
    pub step_bytes: usize,
}

/// What the scheduler needs from the runtime.
#[async_trait]
pub trait SubagentFactory: Sync {
    /// Builds the sub-agent. It is called each time the sub-agent starts or resumes.
    async fn agent(&self, id: AgentId) -> Result<Agent, String>;
    /// Stops the processes that the sub-agent has left running.
    async fn release(&self, id: AgentId);
    /// Asks the user, if one is present, and posts the answer to the inbox. The future is safe to drop.
    async fn request_approval(&self, approval: &Approval);
}

/// Runs the sub-agents of one thread.
pub struct Team {
    writer: Arc<ThreadWriter>,
    config: TeamConfig,
    scheduler: Mutex<SchedulerState>,
}

/// The scheduler's state that belongs to this process, and so is not journaled.
#[derive(Default)]
struct SchedulerState {
    /// The sub-agents that are running, including those that wait for tasks of their own.
    live: HashSet<AgentId>,
    waits: Vec<Arc<Wait>>,
    /// The inbox as it was last read.
    entries: Vec<InboxEntry>,
    /// The lead has stopped, so each sub-agent stops at the end of its step.
    is_shutting_down: bool,
    /// Sub-agents that were only waiting when they had to stop, and so were interrupted at once.
    suspended: HashSet<AgentId>,
}

impl Team {
    pub fn new(writer: Arc<ThreadWriter>, config: TeamConfig) -> Arc<Self> {
        Arc::new(Self { writer, config, scheduler: Mutex::default() })
    }
}
