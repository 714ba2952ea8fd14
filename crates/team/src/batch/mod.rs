//! `for_each`, which gives the same task to a sub-agent for each of many files or rows, and writes a table of the results.
//!
//! The call stores the list of items, and `feed` then assigns them as tasks, only as many at a time as may work at once.
//! So the scheduler, and whatever else looks at open tasks, sees a few dozen however long the list is.

mod feed;
mod items;
mod output;
mod summary;
mod table;
mod totals;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, ThreadState, Tool, ToolContext, ToolError, ToolOutput, blocking, prompt};
use chital_policy::Action;
use chital_protocol::{Area, BatchSpec, Blob, Effect, ToolSpec, text};
use chital_tools::documents::Converter;
use chital_workspace::store_bytes;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::summary::report_cut_off;
use self::{feed::Feed, items::ItemList};
use crate::{
    request::{TaskInput, real_path},
    tools::Delegation,
};

pub const FOR_EACH: &str = "for_each";
const MAX_ITEMS: usize = 20_000;
const MAX_PROMPT_BYTES: usize = 100_000;
const DEFAULT_RETRIES: u32 = 1;

pub struct ForEach {
    pub delegation: Arc<Delegation>,
    pub converter: Arc<Converter>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    prompt: Option<String>,
    /// Such as /mnt/user-data/uploads/**/*.pdf, or a folder
    glob: Option<String>,
    table: Option<String>,
    /// The default is the first
    sheet: Option<String>,
    /// Only if it is not found by itself. 0: there is none
    header_row: Option<u32>,
    /// A JSON Schema for one item's answer: an object with `properties`
    #[schemars(with = "Option<Map<String, Value>>")]
    schema: Option<Value>,
    /// The default is outputs/results.csv
    output: Option<String>,
    subagent_type: Option<String>,
    writes: Option<Vec<String>>,
    /// Fresh attempts after an item fails. The default is 1
    retries: Option<u32>,
    resume: Option<String>,
}

/// Models send an empty string for an argument that they do not need.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

#[async_trait]
impl Tool for ForEach {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(FOR_EACH, prompt!("for_each", most = MAX_ITEMS))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("one task on many files or rows, to a table")
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Delegating
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let writer = &self.delegation.team.writer;
        let text = |name| arguments.texts(name).map(|it| it.trim().to_owned()).find(|it| !it.is_empty());
        let path = |name| real_path(writer.workspace(), &text(name)?).ok();
        let earlier = text("resume").and_then(|id| writer.with_state(|it| Some(it.registry.batch(&id)?.spec.clone())));
        let (source, output) = earlier.map(|spec| (spec.source, spec.output)).unzip();
        let folder = || Some(items::split_glob(writer.workspace(), &text("glob")?).ok()?.0);
        let source = source.or_else(|| path("table")).or_else(folder);
        let output = path("output").or(output).unwrap_or_else(|| Area::Outputs.path().mounted());
        source.map(Action::Read).into_iter().chain([Action::Write(output)]).collect()
    }

    /// Each item has a time limit of its own.
    fn deadline(&self) -> Duration {
        Duration::MAX
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let input: Input = arguments.parse()?;
        let is_resumed = given(&input.resume).is_some();
        let begun = context.writer.with_state(|state| {
            state.registry.batches().iter().find(|batch| batch.call == context.call).map(|batch| batch.spec.clone())
        });
        let feed = match begun {
            None if !is_resumed => {
                let planned = context.stop.run_until_cancelled(self.plan(input, &context)).await;
                let (spec, list, blobs) = planned.ok_or("stopped")??;
                // Nothing is awaited between choosing the id and committing it, so no other call can take it.
                let id = context.writer.with_state(|state| format!("b{}", state.registry.batches().len() + 1));
                Feed::start(self, &context, BatchSpec { id, ..spec }, list, blobs).await?
            }
            begun => {
                let spec = begun.map_or_else(|| self.amended(&input, &context), Ok)?;
                let list = context.writer.thread().read(spec.items).await?;
                let list = blocking(move || serde_json::from_slice(&list)).await?;
                Feed::start(self, &context, spec, list, Vec::new()).await?
            }
        };
        let ending = context.stop.run_until_cancelled(feed.run(is_resumed)).await.transpose()?;
        // A run that is paused leaves the table as far as it has come.
        let outcomes = context.writer.with_state(|state| output::outcomes(state, &feed.spec));
        let written = output::write(&feed.spec, feed.list.clone(), outcomes.clone(), &context).await;
        let mut result =
            ToolOutput::from(summary::of_call(&feed, &outcomes, ending.as_ref().ok_or("stopped")?, &written));
        result.result.is_error = written.is_err() || ending.is_some_and(|ending| ending.is_failure());
        let id = context.writer.with_state(|state| Some(state.registry.batch(&feed.spec.id)?.report_id()));
        Ok(ToolOutput { effect: Some(Effect::Reported(id.into_iter().collect())), ..result })
    }
}

impl ForEach {
    /// Validates a new batch, and lists its items. The blobs hold that list. The batch has no id yet.
    async fn plan(&self, input: Input, context: &ToolContext) -> Result<(BatchSpec, ItemList, Vec<Blob>), ToolError> {
        let prompt = checked_prompt(given(&input.prompt).unwrap_or_default())?;
        let mut schema = input.schema.clone().unwrap_or_default();
        if schema["properties"].as_object().is_none_or(Map::is_empty) {
            let example =
                r#"{"type": "object", "properties": {"total": {"type": ["number", "null"]}}, "required": ["total"]}"#;
            return Err(format!("`schema` needs `properties`, one for each column, as in {example}").into());
        }
        schema["type"] = "object".into();
        let (subagent_type, writes) = (given(&input.subagent_type).map(String::from), input.writes.clone());
        let writes = writes.filter(|paths| !paths.is_empty() || subagent_type.is_some());
        let reads_only = subagent_type.is_none() && writes.is_none();
        let task =
            TaskInput::for_items(prompt, schema, subagent_type, writes, input.retries.unwrap_or(DEFAULT_RETRIES));
        let mut task = task.assignment("item".into(), &self.delegation, context)?;
        // An agent without a tool that writes needs no limit on where it may write.
        task.writes.take_if(|_| reads_only);

        let output = output::choose_path(given(&input.output), context)?;
        let (source, list) = match (given(&input.glob), given(&input.table)) {
            (Some(glob), None) => items::of_glob(glob, &output, context).await?,
            (None, Some(path)) => {
                let sheet = given(&input.sheet).map(String::from);
                items::of_table(path, sheet, input.header_row, &self.converter, context).await?
            }
            _ => return Err("give either `glob` or `table`".into()),
        };
        if source == output {
            return Err("`output` would replace the table that the items come from; give another path".into());
        }
        let (list, stored) = blocking(move || {
            let mut blobs = Vec::new();
            let stored = serde_json::to_vec(&list).map_err(Into::into).and_then(|json| store_bytes(&json, &mut blobs));
            (list, stored.map(|items| (items, blobs)))
        })
        .await;
        let (items, blobs) = stored?;
        let total = list.items.len() as u32;
        Ok((BatchSpec { id: String::new(), task, reads_only, source, output, items, total }, list, blobs))
    }

    /// The batch that `resume` names, with what the call changes in it.
    fn amended(&self, input: &Input, context: &ToolContext) -> Result<BatchSpec, ToolError> {
        let id = given(&input.resume).unwrap_or_default();
        let find = |state: &ThreadState| match state.registry.batch(id) {
            Some(batch) if batch.call.step == context.call.step => Err(format!("another call has batch {id} already")),
            Some(batch) => Ok(batch.spec.clone()),
            None => {
                let known = state.registry.batches().iter().map(|it| format!("{} ({})", it.spec.id, it.spec.output));
                let known = Some(text::first_few(known, 20).join(", ")).filter(|known| !known.is_empty());
                Err(format!(
                    "there is no batch `{}`; there are: {}",
                    text::one_line(id, 40),
                    known.unwrap_or("none".into())
                ))
            }
        };
        let mut spec = context.writer.with_state(find)?;
        let schema = spec.task.contract.schema.clone().unwrap_or_default();
        if input.schema.as_ref().is_some_and(|new| new.get("properties").is_some_and(|it| *it != schema["properties"]))
        {
            return Err("a batch keeps its schema, since its rows must agree; start a new one without `resume`".into());
        }
        let prompt = checked_prompt(given(&input.prompt).unwrap_or(&spec.task.prompt))?;
        let writes = input.writes.clone().filter(|paths| !paths.is_empty());
        spec.reads_only &= given(&input.subagent_type).is_none() && writes.is_none();
        let subagent_type = Some(given(&input.subagent_type).unwrap_or(&spec.task.subagent_type).to_owned());
        let (writes, retries) = (writes.or(spec.task.writes), input.retries.unwrap_or(spec.task.retries));
        // The task is made anew, so that it has no right that the lead has lost since.
        let task = TaskInput::for_items(prompt, schema, subagent_type, writes, retries);
        spec.task = task.assignment("item".into(), &self.delegation, context)?;
        spec.task.writes.take_if(|_| spec.reads_only);
        spec.output = output::choose_path(Some(given(&input.output).unwrap_or(&spec.output)), context)?;
        if spec.source == spec.output {
            return Err("`output` would replace the table that the items come from; give another path".into());
        }
        Ok(spec)
    }
}

fn checked_prompt(prompt: &str) -> Result<String, ToolError> {
    match prompt.len() {
        1..=MAX_PROMPT_BYTES => Ok(prompt.into()),
        _ => Err(format!("give a `prompt` of at most {}", text::size(MAX_PROMPT_BYTES as u64)).into()),
    }
}
