//! The tool with which an agent makes and manages the schedules of its thread's project.

use async_trait::async_trait;
use chital_agent::{Arguments, Halt, Hooks, Run, Tool, ToolContext, ToolError, ToolOutput, timeline};
use chital_policy::Action;
use chital_protocol::{AgentId, Choice, Event, Owner, PROJECT_MOUNT, ToolSpec, prompt, text};
use chital_runner::{AgentBuilder, DeclaredTool, Extension, Runner, extensions::mentions::mentions};
use chital_store::{Thread, projects::Project};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Schedule, ScheduleStatus, When, add,
    briefing::{self, Briefing},
    firings, history, list, remove, saved_files, update,
};
use crate::{
    chats::{self, Chat},
    incoming_webhooks,
};

const NAME: &str = "schedule";

/// Offers the lead the `schedule` tool, and briefs the run of a firing.
pub(crate) struct Scheduling;

impl Extension for Scheduling {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[NAME, briefing::TOOL_NAME])
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if !agent.spec.id.is_lead() {
            return;
        }
        let (runner, thread) = (agent.runner, agent.environment.writer.thread());
        if runner.context.may_schedule && agent.has_large_window() {
            agent.add_tool(ScheduleTool { runner: runner.clone(), choice: agent.spec.choice.clone() });
        }
        match history::in_thread(&runner.store, thread.owner(), thread.id().as_str()).await {
            Ok(Some(firing)) if !firing.is_final => {
                let briefing = Briefing { store: runner.store.clone(), owner: thread.owner().clone(), firing };
                agent.add_tool(briefing.clone());
                agent.add_hooks(briefing);
            }
            Ok(_) => {}
            Err(error) => agent.add_hooks(StoreFault(error)),
        }
    }
}

/// Stops a run that may be a firing's, and so must not go on without its briefing. The queue tries it again.
struct StoreFault(chital_store::Error);

impl Hooks for StoreFault {
    async fn before_model(&self, _: &mut Run<'_>) -> Result<(), Halt> {
        Err(self.0.clone().into())
    }
}

struct ScheduleTool {
    runner: Runner,
    choice: Choice,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    action: Operation,
    /// A short title
    name: Option<String>,
    prompt: Option<String>,
    /// Five fields
    cron: Option<String>,
    /// Once, such as 2027-03-01T09:00
    at: Option<String>,
    /// A glob within the project, such as inbox/*.csv
    on_file: Option<String>,
    #[serde(default)]
    on_webhook: bool,
    /// An IANA name. The default is the user's, if that is known
    timezone: Option<String>,
    /// Paths of the scripts, templates and other files that each run needs
    #[serde(default)]
    files: Vec<String>,
    /// The last date on which it fires
    until: Option<String>,
    max_firings: Option<u32>,
    /// A condition that a run can find met, which ends the schedule
    stop_when: Option<String>,
    /// For pause, resume and delete
    id: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Create,
    List,
    Pause,
    Resume,
    Delete,
}

#[async_trait]
impl Tool for ScheduleTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("schedule", project = PROJECT_MOUNT))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("run a job later or regularly")
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let name = arguments.texts("name").next().unwrap_or_default();
        let files = saved_files::plan(&name, arguments.texts("files")).unwrap_or_default();
        let change = arguments.texts("action").any(|action| action != "list").then_some(Action::Schedule);
        change.into_iter().chain(files.iter().flat_map(|file| file.actions())).collect()
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (input, thread): (Input, _) = (arguments.parse()?, context.writer.thread());
        let (runner, owner) = (&self.runner, thread.owner());
        let project = thread.project().await?.filter(|_| !runner.context.is_group_visible);
        let visible = self.visible_from(thread, project.as_ref()).await?;
        let named = visible.iter().find(|it| Some(&it.id) == input.id.as_ref());
        let said = match (input.action, named) {
            (Operation::Create, _) => self.create(input, project.as_ref(), &visible, &context).await?,
            (Operation::List, _) if visible.is_empty() => "There are no schedules.".into(),
            (Operation::List, _) => {
                let mut lines = Vec::new();
                for schedule in &visible {
                    lines.push(self.describe(owner, schedule).await?);
                }
                lines.join("\n")
            }
            (_, None) => return Err("there is no schedule with that `id`; `list` gives them".into()),
            (Operation::Delete, Some(schedule)) => {
                remove(&runner.store, owner, &schedule.id).await.map(|_| "Deleted.")?.into()
            }
            (action, Some(schedule)) => {
                let change = |old: Schedule| async move {
                    if let Operation::Pause = action { Ok(old.paused()) } else { old.resumed() }
                };
                let changed = update(runner, owner, &schedule.id, change).await?.ok_or("it has just been deleted")?;
                self.describe(owner, &changed).await?
            }
        };
        Ok(said.into())
    }
}

/// A firing takes its prompt for the user's words, so a mention there opens that thread to it.
async fn check_mentions(prompt: &str, thread: &Thread) -> Result<(), ToolError> {
    let mut unknown = mentions(prompt);
    if !unknown.is_empty() {
        let records = thread.records_of(AgentId::LEAD).await?;
        for record in timeline::lineage(&records) {
            if let Event::Custom { name, data } = &record.event
                && name == "threads_mentioned"
            {
                unknown.retain(|id| data["threads"].as_array().into_iter().flatten().all(|it| it["id"] != id.as_str()));
            }
        }
    }
    match unknown.first() {
        Some(id) => Err(format!("the user has not mentioned the thread {id} here, so `prompt` may not").into()),
        None => Ok(()),
    }
}

impl ScheduleTool {
    /// The schedules of the thread's project, or if a group can read the thread, those that report to that group.
    async fn visible_from(&self, thread: &Thread, project: Option<&Project>) -> Result<Vec<Schedule>, ToolError> {
        let mut all = list(&self.runner.store, thread.owner()).await?;
        let group = chats::asked_in(thread).await?.filter(|it| it.address.is_group).map(|chat| chat.id());
        all.retain(|schedule| match self.runner.context.is_group_visible {
            true => group.is_some() && schedule.report_to.as_ref().map(Chat::id) == group,
            false => schedule.is_in(project) && (project.is_some() || !schedule.reports_to_group()),
        });
        Ok(all)
    }

    async fn create(
        &self,
        input: Input,
        project: Option<&Project>,
        others: &[Schedule],
        context: &ToolContext,
    ) -> Result<String, ToolError> {
        let (runner, thread) = (&self.runner, context.writer.thread());
        let when = When::one_of(input.cron, input.at, input.on_file, input.on_webhook);
        let when = when.ok_or("give exactly one of `cron`, `at`, `on_file` and `on_webhook`")?;
        let timezone = input.timezone.filter(|zone| !zone.is_empty()).or(runner.context.timezone.clone());
        let timezone = timezone.or((!when.is_timed()).then(|| "UTC".into())).ok_or("give the user's `timezone`")?;

        let name = input.name.unwrap_or_default();
        let files = saved_files::plan(&name, input.files.into_iter())?;
        let folder = format!("{}/", saved_files::folder(&name));
        let uses_folder = |path: &String| path.starts_with(&folder);
        if !files.is_empty() && project.is_none() {
            return Err("this thread is in no project, so a schedule can keep no `files`".into());
        }
        if files.iter().any(|file| file.needs_copy())
            && let Some(other) = others.iter().find(|other| other.files.iter().any(uses_folder))
        {
            return Err(format!(
                "the schedule {} keeps its files in {folder}; delete it first, or give another `name`",
                other.id
            )
            .into());
        }
        let prompt = saved_files::rewrite_prompt(input.prompt.unwrap_or_default(), &files, context)?;
        check_mentions(&prompt, thread).await?;
        let title = text::one_line(if name.trim().is_empty() { &prompt } else { &name }, 60);
        let mut schedule = Schedule {
            report_to: chats::asked_in(thread).await?.map(|chat| Chat { answers: None, ..chat }),
            choice: Some(self.choice.clone()).filter(|choice| *choice != Choice::default()),
            files: files.iter().map(|file| file.path.clone()).collect(),
            max_firings: input.max_firings.filter(|most| *most > 0),
            stop_when: input.stop_when.filter(|condition| !condition.trim().is_empty()),
            ..Schedule::new(title, prompt, when, timezone, project)
        };
        schedule.set_end(&input.until.unwrap_or_default())?;
        let schedule = schedule.plan()?;
        schedule.check_limits()?;
        saved_files::copy(files, context.clone()).await?;
        add(runner, thread.owner(), &schedule).await?;

        let reports = if schedule.report_to.is_some() { ", to report in this chat" } else { "" };
        let mut said = vec![format!("Scheduled{reports}:\n{}", self.describe(thread.owner(), &schedule).await?)];
        let webhook = schedule.webhook(&runner.store, thread.owner()).await?;
        said.extend(webhook.map(|webhook| incoming_webhooks::address_for_agent(runner, &webhook)));
        said.extend((!runner.context.is_served).then(|| prompt!("schedule_needs_server", id = schedule.id)));
        Ok(said.join("\n"))
    }

    async fn describe(&self, owner: &Owner, schedule: &Schedule) -> Result<String, ToolError> {
        let Schedule { id, when, timezone, .. } = schedule;
        let state = match (schedule.status(), schedule.next_at) {
            (ScheduleStatus::Enabled, Some(next)) => format!("next {}", schedule.local(next)),
            _ => schedule.describe_status(),
        };
        let mut lines =
            vec![format!("- {id}: {when} in {timezone}, {state}: {}", text::one_line(&schedule.prompt, 300))];
        if !matches!(when, When::Once(_)) {
            lines.push(format!("  ends: {}", schedule.describe_end()));
        }
        if !schedule.files.is_empty() {
            lines.push(format!(
                "  files: {}",
                schedule.files.iter().map(|path| format!("{PROJECT_MOUNT}/{path}")).join(", ")
            ));
        }
        for last in firings(&self.runner.store, owner, id, 1).await? {
            // Firings from before the schedule reported to this group were private.
            let summary = last.summary.filter(|_| !self.runner.context.is_group_visible).unwrap_or_default();
            lines.push(format!(
                "  last firing: {}, {}. {}",
                schedule.local(last.at),
                last.status,
                text::one_line(&summary, 300)
            ));
        }
        Ok(lines.join("\n"))
    }
}
