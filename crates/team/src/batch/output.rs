//! Writes a batch's results as a table, with a row for every item, whether or not it has completed.

use std::sync::Arc;

use chital_agent::{Task, ThreadState, ToolContext, ToolError, blocking, pattern};
use chital_protocol::{Area, BatchSpec, TaskResult, TaskStatus, text};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{
    feed,
    items::{Item, ItemList},
    table::distinct,
};
use crate::request::real_path;

const REASON_CHARS: usize = 500;

/// For each item its result, or None if it has not had its turn.
pub type Outcomes = Arc<[Option<TaskResult>]>;

pub fn outcomes(state: &ThreadState, spec: &BatchSpec) -> Outcomes {
    let result = |task: Option<&Task>| task?.result.clone().filter(|result| result.status != TaskStatus::Cancelled);
    feed::tasks(state, spec).map(result).collect()
}

/// The real path to write to. It is checked now, since the table is written only after the work has been paid for.
pub fn choose_path(asked: Option<&str>, context: &ToolContext) -> Result<String, ToolError> {
    let workspace = context.writer.workspace();
    let is_free = |path: &String| {
        workspace.is_folder(path).is_none()
            && context.writer.with_state(|state| state.registry.batches().iter().all(|it| it.spec.output != *path))
    };
    // Calls of one reply choose before any of them has started, so each has names of its own.
    let outputs = Area::Outputs.path().mounted();
    let name = |number: usize| match (number, context.call.index()) {
        (1, 0) => format!("{outputs}/results.csv"),
        (_, 0) => format!("{outputs}/results-{number}.csv"),
        (_, index) => format!("{outputs}/results-{number}-{}.csv", index + 1),
    };
    let path = match asked {
        Some(asked) => real_path(workspace, asked)?,
        None => (1..).map(name).find(is_free).unwrap_or_default(),
    };
    if !is_json_lines(&path) && !path.to_lowercase().ends_with(".csv") {
        return Err(
            "`output` must end in .csv, which Excel opens, or in .jsonl; convert it afterwards if need be".into()
        );
    }
    context.files().check_writable(&path)?;
    Ok(path)
}

fn is_json_lines(path: &str) -> bool {
    path.to_lowercase().ends_with(".jsonl")
}

struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    fn new(schema: &Value, list: &ItemList, outcomes: &[Option<TaskResult>]) -> Self {
        let properties = schema["properties"].as_object().into_iter().flat_map(Map::keys).collect_vec();
        let error = |outcome: &Option<TaskResult>| match outcome {
            None => Some("not done yet".to_owned()),
            Some(TaskResult { status: TaskStatus::Completed, .. }) => None,
            Some(TaskResult { status, summary, .. }) => {
                Some(text::one_line(&format!("{status}: {summary}"), REASON_CHARS))
            }
        };
        let has_errors = outcomes.iter().any(|outcome| error(outcome).is_some());
        let names = list.columns.iter().chain(properties.iter().copied()).cloned();
        let row = |(item, outcome): (&Item, &Option<TaskResult>)| {
            let data = outcome.as_ref().and_then(|result| result.data.as_ref());
            let values =
                properties.iter().map(|name| data.and_then(|data| data.get(name)).cloned().unwrap_or_default());
            item.cells.iter().cloned().chain(values).chain(has_errors.then(|| error(outcome).into())).collect()
        };
        Self {
            columns: distinct(names.chain(has_errors.then(|| "error".into()))),
            rows: list.items.iter().zip(outcomes).map(row).collect(),
        }
    }

    fn json_of(&self, row: &[Value]) -> Value {
        self.columns.iter().cloned().zip(row.iter().cloned()).collect()
    }

    /// Without the byte order mark, Excel would read UTF-8 in the system's own encoding.
    fn csv(&self) -> Result<Vec<u8>, ToolError> {
        let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{feff}"));
        writer.write_record(self.columns.iter().map(|name| as_text(name.clone())))?;
        for row in &self.rows {
            writer.write_record(row.iter().map(cell))?;
        }
        Ok(writer.into_inner()?)
    }
}

/// Writes the table, and returns the names of its columns.
pub async fn write(
    spec: &BatchSpec,
    list: Arc<ItemList>,
    outcomes: Outcomes,
    context: &ToolContext,
) -> Result<Vec<String>, ToolError> {
    let (path, schema) = (spec.output.clone(), spec.task.contract.schema.clone().unwrap_or_default());
    let context = context.clone();
    blocking(move || {
        let table = Table::new(&schema, &list, &outcomes);
        let bytes = match is_json_lines(&path) {
            true => table.rows.iter().map(|row| table.json_of(row).to_string() + "\n").collect::<String>().into(),
            false => table.csv()?,
        };
        context.files().write_file(&path, &bytes)?;
        Ok(table.columns)
    })
    .await
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => as_text(text.clone()),
        Value::Array(list) if list.iter().all(Value::is_string) => {
            as_text(list.iter().filter_map(Value::as_str).join("; "))
        }
        other => other.to_string(),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A signed number or amount is left as it is.
fn as_text(text: String) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = pattern!(r"^\s*([-+][$€£¥￥]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?%?|-+)\s*$").is_match(&text);
    if is_formula && !is_number { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn formulas_become_text_and_negative_numbers_stay_numbers() {
        for kept in
            [json!(-12.5), json!("-1,200.50"), json!("-5%"), json!("-¥300"), json!("+3"), json!("-"), json!("a=b")]
        {
            assert_eq!(cell(&kept), kept.as_str().map_or(kept.to_string(), String::from));
        }
        for formula in ["=1+1", "-2+3", "+cmd|' /C calc'!A0", "@SUM(A1)", "\t=A1", " =A1", "＝A1", "-A1"] {
            assert_eq!(cell(&json!(formula)), format!("'{formula}"));
        }
        assert_eq!(cell(&json!(["=A1", "b"])), "'=A1; b");
    }
}
