//! The tool with which an agent makes, lists and deletes its user's schedules.

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput};
use chital_policy::Action;
use chital_protocol::{Choice, ToolSpec, prompt, text};
use chital_runner::{AgentBuilder, DeclaredTool, Extension};
use chital_store::Store;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Schedule, When, add, list, remove, when};
use crate::chats::{self, Chat};

const NAME: &str = "schedule";

/// Offers the lead the `schedule` tool, if a server is there to keep schedules.
pub(crate) struct Scheduling;

impl Extension for Scheduling {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[NAME])
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if agent.runner.context.may_schedule && agent.spec.id.is_lead() && agent.has_large_window() {
            agent.add_tool(ScheduleTool(agent.runner.store.clone(), agent.spec.choice.clone()));
        }
    }
}

struct ScheduleTool(Store, Choice);

#[derive(Deserialize, JsonSchema)]
struct Input {
    action: Operation,
    prompt: Option<String>,
    cron: Option<String>,
    at: Option<String>,
    timezone: Option<String>,
    id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Create,
    List,
    Delete,
}

#[async_trait]
impl Tool for ScheduleTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("schedule"))
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        Vec::from_iter(arguments.texts("action").any(|action| action != "list").then_some(Action::Schedule))
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { action, prompt, cron, at, timezone, id } = arguments.parse()?;
        let owner = context.writer.thread().owner();
        let line = |schedule: &Schedule| {
            let (When::Once(when) | When::Cron(when), zone) = (&schedule.when, &schedule.timezone);
            let next = schedule.next_at.filter(|_| !schedule.is_paused).and_then(|at| when::local(at, zone));
            let next = next.unwrap_or("never".into());
            format!("- {}: {when} in {zone}, next {next}: {}", schedule.id, text::one_line(&schedule.prompt, 200))
        };
        let chat = chats::asked_in(context.writer.thread()).await?;
        // A thread that a group can read sees only the schedules that report to that group.
        let is_private = !chats::is_group_visible(context.writer.thread()).await?;
        let mut own = list(&self.0, owner).await?;
        let here = chat.as_ref().filter(|it| it.address.is_group).map(Chat::id);
        own.retain(|it| is_private || here.is_some() && it.report_to.as_ref().map(Chat::id) == here);
        let said = match action {
            Operation::List => match &own[..] {
                [] => "There are no schedules.".into(),
                all => all.iter().map(line).collect::<Vec<_>>().join("\n"),
            },
            Operation::Delete
                if let Some(id) = id.filter(|id| own.iter().any(|it| it.id == *id))
                    && remove(&self.0, owner, &id).await? =>
            {
                "Deleted.".into()
            }
            Operation::Delete => return Err("there is no schedule with that `id`; `list` gives them".into()),
            Operation::Create => {
                let when = match (cron.filter(|it| !it.is_empty()), at.filter(|it| !it.is_empty())) {
                    (Some(cron), None) => When::Cron(cron),
                    (None, Some(at)) => When::Once(at),
                    _ => return Err("give either `cron` or `at`".into()),
                };
                let (prompt, timezone) = (prompt.unwrap_or_default(), timezone.ok_or("give the user's `timezone`")?);
                let mut schedule = Schedule::new(text::one_line(&prompt, 60), prompt, when, timezone, None).plan()?;
                schedule.report_to = chat.map(|chat| Chat { answers: None, ..chat });
                schedule.choice = Some(self.1.clone()).filter(|choice| *choice != Choice::default());
                add(&self.0, owner, &schedule).await?;
                let reports = if schedule.report_to.is_some() { ", to report in this chat" } else { "" };
                format!("Scheduled{reports}:\n{}", line(&schedule))
            }
        };
        Ok(ToolOutput::from(said))
    }
}
