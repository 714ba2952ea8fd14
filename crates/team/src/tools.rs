//! The tools `task`, `plan` and `tasks`. A call may be repeated after a crash, and then skips what it has journaled.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Task, ThreadState, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_policy::Action;
use chital_protocol::{Assignment, Effect, Event, TaskStatus, ToolSpec, text};
use chital_store::Batch;
use chital_tools::documents::Converter;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{SubagentType, Team, batch::ForEach, plan, report, request::TaskInput, waiting::Wait};

pub const TOOL_NAMES: [&str; 3] = ["task", "plan", "tasks"];

/// What one agent may delegate, and to which types of sub-agent.
pub struct Delegation {
    pub team: Arc<Team>,
    pub agent_types: Vec<SubagentType>,
    pub may_run_commands: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Task,
    Plan,
    Tasks,
}

struct TeamTool(Kind, Arc<Delegation>);

/// With a `converter`, the tools include `for_each`, which only the lead may have.
pub fn tools(
    team: Arc<Team>,
    agent_types: Vec<SubagentType>,
    may_run_commands: bool,
    converter: Option<Arc<Converter>>,
) -> Vec<Arc<dyn Tool>> {
    let delegation = Arc::new(Delegation { team, agent_types, may_run_commands });
    let tools = [Kind::Task, Kind::Plan, Kind::Tasks].map(|kind| Arc::new(TeamTool(kind, delegation.clone())) as _);
    tools.into_iter().chain(converter.map(|converter| Arc::new(ForEach { delegation, converter }) as _)).collect()
}

#[async_trait]
impl Tool for TeamTool {
    fn spec(&self) -> ToolSpec {
        match self.0 {
            Kind::Task => {
                let types = self.1.agent_types.iter().map(|it| format!("{} ({})", it.name, it.description)).join(", ");
                ToolSpec::of::<TaskInput>("task", prompt!("task", types = types))
            }
            Kind::Plan => ToolSpec::of::<PlanInput>("plan", prompt!("plan")),
            Kind::Tasks => ToolSpec::of::<TasksInput>("tasks", prompt!("tasks")),
        }
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Delegating
    }

    /// A task's checks run at the caller's request, so the policy judges them as the caller's own commands.
    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        fn list(value: Option<&Value>) -> &[Value] {
            value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
        }
        let planned = list(arguments.get("tasks")).iter().flat_map(|task| list(task.get("checks")));
        let commands = list(arguments.get("checks")).iter().chain(planned).filter_map(Value::as_str);
        // A command that is too long is refused later, so the policy need not parse it.
        let commands = commands.filter(|command| command.len() <= chital_delivery::MAX_TEXT_BYTES);
        commands.map(|command| Action::Command(command.into())).collect()
    }

    /// Each task has a time limit of its own.
    fn deadline(&self) -> Duration {
        Duration::MAX
    }

    fn max_result_bytes(&self) -> usize {
        if matches!(self.0, Kind::Task) { 20_000 } else { 60_000 }
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (ids, waits) = match self.0 {
            Kind::Task => {
                let request: TaskInput = arguments.parse()?;
                let waits = request.background != Some(true);
                (self.1.assign(vec![request], &context).await?, waits)
            }
            Kind::Plan => {
                let PlanInput { tasks, background } = arguments.parse()?;
                if tasks.is_empty() || tasks.iter().any(|task| task.id.is_none()) {
                    return Err("give at least one task, and each an `id`".into());
                }
                (self.1.assign(tasks, &context).await?, !background)
            }
            Kind::Tasks => return self.1.manage(arguments.parse()?, &context).await,
        };
        if waits {
            self.1.wait(Wait::new(context.agent, ids.clone()), &context).await?;
        }
        Ok(results(&ids, &context).await)
    }
}

#[derive(Deserialize, JsonSchema)]
struct PlanInput {
    #[schemars(with = "Vec<PlannedTaskSchema>")]
    tasks: Vec<TaskInput>,
    #[serde(default)]
    background: bool,
}

// The model is shown only these fields of a plan's task. To repeat those of `task` would lengthen every request.
#[derive(JsonSchema)]
#[schemars(extend("additionalProperties" = true))]
#[allow(dead_code)]
struct PlannedTaskSchema {
    id: String,
    after: Option<Vec<String>>,
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct TasksInput {
    action: TasksAction,
    #[serde(default)]
    ids: Vec<String>,
    #[serde(default)]
    text: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum TasksAction {
    List,
    Wait,
    Message,
    Cancel,
}

impl Delegation {
    /// Journals the call's tasks and returns their ids. Nothing is awaited between reading the state and committing, so
    /// no other agent can change the state in between.
    async fn assign(&self, requests: Vec<TaskInput>, context: &ToolContext) -> Result<Vec<String>, ToolError> {
        let (writer, parent, call) = (&context.writer, context.agent, Some(context.call));
        let most = self.team.config.max_per_run;
        if requests.len() > most.get().into() {
            return Err(format!("a plan has at most {most} tasks").into());
        }
        let of_this_call = |state: &ThreadState| {
            let tasks = state.registry.given_by(parent).into_iter().filter(|task| task.call == call);
            tasks.map(|task| task.assignment.id.clone()).collect_vec()
        };
        let mut ids: Vec<String> = requests.iter().filter_map(|request| request.id.clone()).collect();
        if writer.with_state(of_this_call).is_empty() {
            let is_free = |id: &String| writer.with_state(|state| state.registry.task(parent, id).is_none());
            let free_id = || (1..).map(|number| format!("t{number}")).find(is_free).unwrap_or_default();
            let assignment = |request: TaskInput| match request.id.clone() {
                Some(id) => request
                    .assignment(id.clone(), self, context)
                    .map_err(|why| format!("task `{}`: {why}", text::one_line(&id, 64))),
                None => request.assignment(free_id(), self, context),
            };
            let asked = requests.into_iter().map(assignment).collect::<Result<_, _>>()?;
            let tasks = writer.with_state(|state| plan::tasks_to_assign(state, parent, asked, self.team.config))?;
            let assigned = (!tasks.is_empty()).then_some(Event::TasksAssigned { call, tasks });
            writer.commit(Batch::of(parent, assigned)).await?;
        }
        let others: Vec<String> = writer.with_state(of_this_call).into_iter().filter(|id| !ids.contains(id)).collect();
        ids.extend(others);
        Ok(ids)
    }

    async fn manage(&self, input: TasksInput, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let TasksInput { action, ids, text } = input;
        let mut ids = ids.into_iter().unique().collect_vec();
        let (writer, parent, call) = (&context.writer, context.agent, context.call);
        let listing = || writer.with_state(|state| report::listing(state, parent));
        let is_given = |id: &str| {
            writer.with_state(|state| state.registry.task(parent, id).is_some_and(|task| task.call.is_some()))
        };
        if let Some(unknown) = ids.iter().find(|id| !is_given(id)) {
            return Err(format!("you have no task `{}`.\n{}", text::one_line(unknown, 64), listing()).into());
        }
        match action {
            TasksAction::List => return Ok(listing().into()),
            TasksAction::Wait => {
                if ids.is_empty() {
                    ids = writer.with_state(|state| state.registry.outstanding(parent));
                }
                if ids.is_empty() {
                    return Ok(format!("No task is open.\n{}", listing()).into());
                }
                self.wait(Wait::new(parent, ids.clone()), context).await?;
            }
            _ if ids.is_empty() => return Err(format!("name the tasks in `ids`.\n{}", listing()).into()),
            TasksAction::Message if text.trim().is_empty() => return Err("the message's `text` is empty".into()),
            TasksAction::Message => {
                let events = writer.with_state(|state| {
                    let tasks = ids.iter().filter_map(|id| state.registry.task(parent, id));
                    let unsent = tasks.filter(|task| task.messages.iter().all(|(sent_by, _)| *sent_by != call));
                    let message = |Task { assignment: Assignment { id, runs, .. }, .. }: &Task| match runs {
                        1 => Ok(Event::TaskMessaged { call, task: id.clone(), text: text.clone() }),
                        _ => Err(format!("task `{id}` has several runs, which work alone and take no messages")),
                    };
                    let mut events = unsent.map(message).collect::<Result<Vec<_>, _>>()?;
                    let tasks =
                        if events.is_empty() { Vec::new() } else { plan::dependents_to_reassign(state, parent, &ids)? };
                    events.extend((!tasks.is_empty()).then_some(Event::TasksAssigned { call: Some(call), tasks }));
                    Ok::<_, String>(events)
                })?;
                writer.commit(Batch::of(parent, events)).await?;
                return Ok(prompt!("message_sent").into());
            }
            TasksAction::Cancel => {
                let why = prompt!("cancelled");
                let events =
                    writer.with_state(|state| state.cancel_tasks(|(by, id)| *by == parent && ids.contains(id), &why));
                writer.commit(Batch { events, ..Batch::default() }).await?;
                let wait = Wait { waits_for_all: true, ends_on_message: false, ..Wait::new(parent, ids.clone()) };
                self.wait(wait, context).await?;
            }
        }
        let mut output = results(&ids, context).await;
        output.result.is_error &= action != TasksAction::Cancel;
        Ok(output)
    }

    async fn wait(&self, wait: Wait, context: &ToolContext) -> Result<(), ToolError> {
        Ok(context.stop.run_until_cancelled(self.team.wait(wait)).await.ok_or("stopped")?)
    }
}

async fn results(ids: &[String], context: &ToolContext) -> ToolOutput {
    let (text, ended) = report::describe(&context.writer, context.agent, ids, context.max_bytes).await;
    let has_failed = |id: &String| {
        let status = |state: &ThreadState| Some(state.registry.task(context.agent, id)?.result.as_ref()?.status);
        context.writer.with_state(status) != Some(TaskStatus::Completed)
    };
    let mut output = ToolOutput::from(text);
    output.result.is_error = ended.iter().any(has_failed);
    output.effect = (!ended.is_empty()).then_some(Effect::Reported(ended));
    output
}
