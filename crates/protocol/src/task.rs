//! Tasks that an agent delegates to sub-agents, and their results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentId, Allowance, BatchItem, Contract, FilePath, Limits, Tally};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Assignment {
    /// Unique among the tasks of the delegating agent. A later task with the same id replaces this one.
    pub id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub prompt: String,
    pub subagent_type: String,
    /// The tasks whose results this task needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The real paths within which the sub-agent may write. If absent, it may write wherever the policy allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Contract::is_empty")]
    pub contract: Contract,
    /// The `allowed-tools` limits inherited from the skills of the agents above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowances: Vec<Allowance>,
    /// The budget of each attempt.
    pub limits: Limits,
    /// How many fresh attempts follow a failure.
    pub retries: u32,
    /// How many agents do the task in parallel. If there are several, `decide` picks the result.
    pub runs: u32,
    pub decide: Decide,
    /// Set if the task is one item of a batch, which then has its prompt and its contract.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<BatchItem>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decide {
    /// The most common answer wins. A reviewer breaks a tie.
    #[default]
    Vote,
    Reviewer,
}

/// A sub-agent's role in its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    /// Does one of the task's parallel runs, numbered from 1.
    Run(u32),
    /// Picks the best result among the runs.
    Judge,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskResult {
    pub status: TaskStatus,
    /// The sub-agent's final reply, or the reason why there is none.
    pub summary: String,
    /// The reply as JSON, if a schema was asked for.
    pub data: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FilePath>,
    /// The sub-agent that produced this result.
    pub by: Option<AgentId>,
    /// How this result was picked among several runs.
    pub decision: Option<String>,
    /// What all attempts used, including their own sub-agents.
    #[serde(flatten)]
    pub spent: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Completed,
    Failed,
    /// The sub-agent says that it could not do the task.
    Blocked,
    TimedOut,
    /// The task reached its limit of steps, tokens or cost.
    OverBudget,
    Cancelled,
    /// A task that this one depends on did not complete.
    Skipped,
}
