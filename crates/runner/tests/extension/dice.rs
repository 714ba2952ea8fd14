//! A die for the agent to roll.

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput};
use chital_protocol::{Event, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{AgentBuilder, DeclaredTool, Extension, Settings};

const SETTINGS: Settings = Settings::of::<Die>("dice");

pub struct Dice;

impl Extension for Dice {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&["roll"])
    }

    fn settings(&self) -> Option<Settings> {
        Some(SETTINGS)
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        agent.add_tool(SETTINGS.read::<Die>(&agent.runner.config));
    }
}

/// The section `extensions.dice` of the configuration.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Die {
    sides: Option<std::num::NonZeroU8>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// What the roll decides
    reason: String,
}

#[async_trait]
impl Tool for Die {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>("roll", "Rolls a die.".into())
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { reason } = arguments.parse()?;
        let rolled = fastrand::u8(1..=self.sides.map_or(6, u8::from));
        let event = Event::custom("die_rolled", serde_json::json!({"reason": reason, "rolled": rolled}));
        Ok(ToolOutput { events: vec![event], ..rolled.to_string().into() })
    }
}
