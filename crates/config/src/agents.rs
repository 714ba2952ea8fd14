//! Types of agent: the built-in ones, and the `agents` section of the configuration.

use std::collections::BTreeMap;

use chital_protocol::{Effort, Limits, or_empty, prompt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{Config, ModelUse};

const MAX_TYPES: usize = 200;

/// An entry with a built-in type's name overrides the fields that it sets, and keeps the rest.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentType {
    /// Tells other agents when to use this type.
    pub description: Option<String>,
    #[serde(alias = "system_prompt")]
    pub persona: Option<String>,
    pub model: Option<String>,
    pub profile: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub thinking: Option<bool>,
    #[serde(alias = "reasoning_effort")]
    pub effort: Option<Effort>,
    /// If absent, the agent has all of its parent's tools.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Option<Vec<String>>,
    /// If absent, the agent is offered all of its parent's skills.
    pub skills: Option<Vec<String>>,
    pub writes: Option<Vec<String>>,
    #[serde(deserialize_with = "or_empty")]
    pub budget: Limits,
}

impl AgentType {
    pub fn model_use(&self) -> ModelUse {
        let Self { model, profile, temperature, max_tokens, thinking, effort, .. } = self.clone();
        ModelUse { model, profile, temperature, max_tokens, thinking, effort }
    }

    pub fn allows(&self, tool: &str) -> bool {
        let names = |patterns: &Vec<String>| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(tool));
        self.tools.as_ref().is_none_or(names) && !self.disallowed_tools.as_ref().is_some_and(names)
    }

    fn or(self, other: Self) -> Self {
        Self {
            description: self.description.or(other.description),
            persona: self.persona.or(other.persona),
            // An explicit `tools` list overrides the built-in type's exclusions.
            disallowed_tools: self.disallowed_tools.or(other.disallowed_tools.filter(|_| self.tools.is_none())),
            tools: self.tools.or(other.tools),
            skills: self.skills.or(other.skills),
            writes: self.writes.or(other.writes),
            ..self
        }
    }
}

fn built_in() -> [(&'static str, AgentType); 7] {
    let names = |names: &[&str]| Some(names.iter().map(ToString::to_string).collect());
    let specialist = |description: &str, persona| AgentType {
        description: Some(description.into()),
        persona: Some(persona),
        disallowed_tools: names(&chital_team::TOOL_NAMES),
        ..AgentType::default()
    };
    let shell_tools =
        names(&["bash", "jobs", "terminal", "ls", "glob", "grep", "read_file", "write_file", "str_replace"]);
    [
        (chital_team::DEFAULT_TYPE, AgentType { description: Some("the default".into()), ..AgentType::default() }),
        (
            "bash",
            AgentType { tools: shell_tools, skills: names(&[]), ..specialist("runs commands", prompt!("type_bash")) },
        ),
        ("researcher", specialist("gathers evidence", prompt!("type_researcher"))),
        ("coder", specialist("writes and tests code", prompt!("type_coder"))),
        ("analyst", specialist("analyses data", prompt!("type_analyst"))),
        ("writer", specialist("writes documents", prompt!("type_writer"))),
        (
            chital_team::REVIEWER,
            AgentType { writes: names(&[]), ..specialist("checks work, read-only", prompt!("type_reviewer")) },
        ),
    ]
}

impl Config {
    /// All agent types, the built-in ones first.
    pub fn agent_types(&self) -> Vec<(String, AgentType)> {
        let mut own: BTreeMap<String, AgentType> = self.agents.clone();
        let changed =
            |(name, base): (&str, AgentType)| (name.to_owned(), own.remove(name).unwrap_or_default().or(base));
        let built_in = built_in().map(changed);
        built_in.into_iter().chain(own).collect()
    }

    pub fn agent_type(&self, name: &str) -> Result<AgentType, String> {
        let types = self.agent_types();
        let found = types.iter().find(|(known, _)| known == name).map(|(_, found)| found.clone());
        let names = || types.iter().map(|(name, _)| name).join(", ");
        found.ok_or_else(|| format!("there is no agent `{name}`; there are: {}", names()))
    }

    pub(super) fn check_agents(&self) -> Result<(), String> {
        if self.agents.len() > MAX_TYPES {
            return Err(format!("`agents` has at most {MAX_TYPES} entries"));
        }
        for (name, entry) in &self.agents {
            let is_legal = |c: char| c.is_alphanumeric() && !c.is_uppercase() || "-_".contains(c);
            if !(1..=64).contains(&name.chars().count()) || !name.chars().all(is_legal) {
                return Err(format!(
                    "the agent `{name}` needs a name of 1 to 64 lower-case letters, digits, `-` or `_`"
                ));
            }
            let is_pattern = |path: &&String| path.trim_end_matches(['/', '*']).contains(['*', '?']);
            if let Some(pattern) = entry.writes.iter().flatten().find(is_pattern) {
                return Err(format!(
                    "the agent `{name}` has `{pattern}` in `writes`, which takes files and folders, not patterns"
                ));
            }
            crate::check_budget(entry.budget).map_err(|why| format!("for the agent `{name}`, {why}"))?;
        }
        Ok(())
    }

    /// Checks that agent types name only `known` tools. With MCP servers, not all tools are known before a run.
    pub fn check_tool_names(&self, known: &[String]) -> Result<(), String> {
        let matches_none = |pattern: &&String| known.iter().all(|tool| !WildMatch::new(pattern).matches(tool));
        for (name, entry) in &self.agents {
            if let Some(unknown) = entry.tools.iter().chain(&entry.disallowed_tools).flatten().find(matches_none) {
                let known = known.join(", ");
                return Err(format!("the agent `{name}` names the tool `{unknown}`, but there are only: {known}"));
            }
        }
        Ok(())
    }
}
