//! What the lead is told of a batch. Its size does not depend on the number of items.

use chital_agent::{BatchState, ThreadState, ToolError, prompt};
use chital_protocol::{Event, Tally, TaskResult, TaskStatus, text};
use itertools::Itertools;

use super::{
    feed::{self, Ending, Feed, MAX_FAILURES_IN_A_ROW},
    items::Item,
};

const SHOWN_ROWS: usize = 3;
const SHOWN_FAILURES: usize = 10;
const LINE_CHARS: usize = 300;

pub fn of_call(
    Feed { spec, list, .. }: &Feed<'_>,
    outcomes: &[Option<TaskResult>],
    ending: &Ending,
    written: &Result<Vec<String>, ToolError>,
) -> String {
    let is_completed = |result: &TaskResult| result.status == TaskStatus::Completed;
    let ended = || list.items.iter().zip(outcomes).filter_map(|(item, outcome)| Some((item, outcome.as_ref()?)));
    let failed = ended().filter(|(_, result)| !is_completed(result)).collect_vec();
    let (completed, waiting) = (ended().count() - failed.len(), outcomes.len() - ended().count());
    let mut spent = Tally::default();
    ended().for_each(|(_, result)| spent += &result.spent);

    let mut counts = format!("Batch {}: {completed} of {} completed", spec.id, text::count(spec.total, "item"));
    counts.extend((!failed.is_empty()).then(|| format!(", {} failed", failed.len())));
    counts.extend((waiting > 0).then(|| format!(", {waiting} not done yet")));
    let mut lines = vec![format!("{counts} ({spent}).")];
    lines.extend(match ending {
        Ending::AllEnded => None,
        Ending::Steered => Some(prompt!("batch_steered")),
        Ending::TrialFailed => Some(prompt!("batch_first_failed")),
        Ending::KeepsFailing => Some(prompt!("batch_keeps_failing", count = MAX_FAILURES_IN_A_ROW)),
        Ending::OverBudget { estimate, left } => Some(prompt!("batch_over_budget", estimate = estimate, left = left)),
    });
    lines.extend(list.notes.iter().cloned());
    match written {
        Ok(columns) => {
            let columns = text::one_line(&columns.join(", "), 2 * LINE_CHARS);
            lines.push(format!("{} has a row for each item. Columns: {columns}.", spec.output));
            // A table's own cells may be long, and the lead knows them, so only the answers are shown.
            let shown = ended().filter(|(_, result)| is_completed(result)).take(SHOWN_ROWS);
            lines.extend(shown.map(|(item, result)| {
                text::one_line(&format!("- {}: {}", item.name, result.data.clone().unwrap_or_default()), LINE_CHARS)
            }));
        }
        Err(ToolError(why)) => {
            lines.push(format!("The table could not be written: {why}. Resume the batch with another `output`."));
        }
    }
    if !failed.is_empty() {
        lines.push("Failed (the column `error` has them all):".into());
        let line = |(item, result): &(&Item, &TaskResult)| {
            text::one_line(&format!("- {}: {}", item.name, result.summary), LINE_CHARS)
        };
        lines.extend(text::first_few(failed.iter().map(line), SHOWN_FAILURES));
    }
    lines.extend((completed < outcomes.len()).then(|| prompt!("batch_redo", id = spec.id)));
    lines.join("\n")
}

/// Tells the lead of each batch whose call was closed without its result, as a new message to a paused run does.
pub fn report_cut_off(state: &ThreadState) -> Vec<Event> {
    let report = |batch @ BatchState { spec, .. }: &BatchState| {
        let statuses = feed::tasks(state, spec).flatten().filter_map(feed::status);
        let completed = statuses.filter(|status| *status == TaskStatus::Completed).count();
        let cut_off = prompt!("batch_cut_off", id = spec.id, completed = completed, total = spec.total);
        let notice = format!("{cut_off} {}", prompt!("batch_redo", id = spec.id));
        [Event::TasksReported { tasks: vec![batch.report_id()] }, Event::notice(&notice)]
    };
    state.registry.batches().iter().filter(|batch| !batch.is_reported).flat_map(report).collect()
}
