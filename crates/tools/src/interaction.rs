//! The tools that address the user: `write_todos`, `present_files` and `ask_clarification`.

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput, blocking, prompt};
use chital_policy::Action;
use chital_protocol::{Area, Effect, Question, Todo, TodoStatus, ToolSpec, text};
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};

const MAX_TODOS: usize = 100;
const MAX_TODO_CHARS: usize = 500;
const MAX_PRESENTED: usize = 1000;

pub struct WriteTodos;

#[derive(Deserialize, JsonSchema)]
struct TodosInput {
    todos: Vec<Todo>,
}

#[async_trait]
impl Tool for WriteTodos {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<TodosInput>("write_todos", prompt!("write_todos"))
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let TodosInput { todos } = arguments.parse()?;
        if todos.len() > MAX_TODOS || todos.iter().any(|todo| todo.content.chars().count() > MAX_TODO_CHARS) {
            return Err(format!(
                "the list holds at most {MAX_TODOS} items of {MAX_TODO_CHARS} characters; keep details in a file"
            )
            .into());
        }
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let message = format!("Saved: {done} of {} completed.", todos.len());
        Ok(ToolOutput { effect: Some(Effect::Todos(todos)), ..message.into() })
    }
}

pub struct PresentFiles;

#[derive(Deserialize, JsonSchema)]
struct PresentInput {
    filepaths: Vec<String>,
}

#[async_trait]
impl Tool for PresentFiles {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<PresentInput>("present_files", prompt!("present_files"))
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        arguments.texts("filepaths").take(MAX_PRESENTED).map(Action::Read).collect()
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let PresentInput { filepaths } = arguments.parse()?;
        if !(1..=MAX_PRESENTED).contains(&filepaths.len()) {
            return Err(format!("name 1 to {MAX_PRESENTED} files").into());
        }
        let output = blocking(move || match present(&filepaths, &context) {
            Ok(output) => output,
            Err(error) => ToolOutput { effect: Some(Effect::NotPresented(filepaths)), ..error.into() },
        });
        Ok(output.await)
    }
}

fn present(filepaths: &[String], context: &ToolContext) -> Result<ToolOutput, ToolError> {
    let (mut paths, mut lines) = (Vec::new(), Vec::new());
    for asked in filepaths {
        let opened = context.files().open_file(asked)?;
        let path = opened.in_snapshots.filter(|path| path.area() == Some(Area::Outputs));
        paths.push(path.ok_or_else(|| prompt!("not_in_outputs", path = opened.path))?);
        lines.push(format!("Presented {} ({})", opened.path, text::size(opened.size)));
    }
    Ok(ToolOutput { effect: Some(Effect::Presented(paths)), ..lines.join("\n").into() })
}

pub struct AskClarification;

#[derive(Deserialize, JsonSchema)]
struct QuestionInput {
    question: String,
    context: Option<String>,
    #[serde(default)]
    options: Vec<String>,
    /// To ask for several things at once
    #[serde(default)]
    fields: Vec<Field>,
    // DeerFlow's tool has this argument, so it is accepted, but nothing depends on it.
    #[serde(rename = "clarification_type")]
    #[schemars(with = "Option<String>")]
    _kind: Option<IgnoredAny>,
}

#[derive(Deserialize, JsonSchema)]
struct Field {
    name: String,
    label: Option<String>,
    #[serde(default)]
    options: Vec<String>,
}

#[async_trait]
impl Tool for AskClarification {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<QuestionInput>("ask_clarification", prompt!("ask_clarification"))
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let QuestionInput { mut question, context: background, options, fields, .. } = arguments.parse()?;
        if question.trim().is_empty() {
            return Err("the question is empty".into());
        }
        for Field { name, label, options } in fields {
            let choices = if options.is_empty() { String::new() } else { format!(" ({})", options.join(" / ")) };
            question += &format!("\n- {}{choices}", label.unwrap_or(name));
        }
        let question = Question { from: context.agent, question, context: background, options, needs_browser: false };
        Ok(ToolOutput { effect: Some(Effect::Asked(question)), ..prompt!("asked").into() })
    }
}
