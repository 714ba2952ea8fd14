//! Work that one agent hands to others, and what comes back.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentId, Allowance, Contract, FilePath, Limits, Tally};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Assignment {
    /// Unique among the tasks of the agent that gave it. A later task with the same id takes its place.
    pub id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub prompt: String,
    pub subagent_type: String,
    /// The tasks whose results it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// The real paths within which it may write. None is wherever the policy allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Contract::is_empty")]
    pub contract: Contract,
    /// What the skills of the agents above it allow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowances: Vec<Allowance>,
    /// For each attempt.
    pub limits: Limits,
    /// How many fresh attempts follow a failure.
    pub retries: u32,
    /// How many agents do it side by side. Of more than one, `decide` picks the result.
    pub runs: u32,
    pub decide: Decide,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decide {
    /// The commonest answer. A tie goes to a reviewer.
    #[default]
    Vote,
    Reviewer,
}

/// A sub-agent's place in its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    /// One of the task's runs, from 1.
    Run(u32),
    /// Picks among the runs.
    Judge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskResult {
    pub status: TaskStatus,
    /// The sub-agent's closing reply, or why there is none.
    pub summary: String,
    /// The reply as JSON, if a schema was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FilePath>,
    /// The sub-agent whose work this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<AgentId>,
    /// How it was picked among several runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<String>,
    /// Of all attempts, and of their own sub-agents.
    #[serde(flatten)]
    pub spent: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Completed,
    Failed,
    /// Its agent says that it could not do it.
    Blocked,
    TimedOut,
    /// It reached its limit of steps, tokens or cost.
    OverBudget,
    Cancelled,
    /// A task that it needs did not complete.
    Skipped,
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
