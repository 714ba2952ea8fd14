//! The tool with which an agent proposes new instructions for its project. They steer every later run, so it asks.

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_protocol::{ToolSpec, text};
use chital_store::projects::Project;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Error, Result};

pub(crate) const NAME: &str = "project_instructions";
pub const MAX_INSTRUCTION_BYTES: usize = 20_000;

pub fn check_instructions(instructions: &str) -> Result<()> {
    match instructions.len() {
        ..=MAX_INSTRUCTION_BYTES => Ok(()),
        _ => Err(Error::Usage(format!(
            "a project's instructions have at most {}; put longer material into a file that they name",
            text::size(MAX_INSTRUCTION_BYTES as u64)
        ))),
    }
}

pub(crate) struct InstructionsTool(pub Project);

/// An edit, not a whole new text, so that a change which someone makes while the user is being asked is kept.
#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The text to add, or to put in the place of `replaces`
    text: String,
    /// An exact part of the present instructions
    replaces: Option<String>,
}

#[async_trait]
impl Tool for InstructionsTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("project_instructions_tool"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("set a standing rule for this project")
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { text, replaces } = arguments.parse()?;
        loop {
            let project = self.0.refreshed().await?;
            let old = &project.instructions;
            let new = match replaces.as_deref().filter(|part| !part.is_empty()) {
                None => format!("{}\n{}", old.trim_end(), text.trim()),
                Some(part) if old.matches(part).count() == 1 => old.replace(part, &text),
                Some(_) => return Err(prompt!("project_instructions_differ", instructions = old).into()),
            };
            check_instructions(new.trim())?;
            if project.replace_instructions(new.trim()).await? {
                return Ok(prompt!("project_instructions_saved", instructions = new.trim()).into());
            }
        }
    }
}
