//! Builds the brief, which is the first message that a sub-agent receives.

use chital_agent::{Message, Result, Subagent, Task, ThreadState, ThreadWriter, pattern, prompt};
use chital_protocol::{AgentId, Area, BatchItem, Contract, Decide, FilePath, Seat, TaskResult, TaskStatus, text};
use serde_json::json;

use crate::{report, review::object, transitions};

/// The opening text, the input results with their headings, and the closing notes.
type Parts = (String, Vec<(String, TaskResult)>, Vec<String>);

/// `bytes` limits the total size of the other tasks' results that the brief includes.
pub async fn message(writer: &ThreadWriter, agent: AgentId, bytes: usize) -> Result<Option<Message>> {
    let parts = writer.with_state(|state| {
        let (member, task) = state.registry.member(agent).zip(state.registry.task_of(agent))?;
        let (contract, parts) = match member.seat {
            Seat::Run(_) => for_run(state, task, agent, member),
            Seat::Judge => for_judge(state, task),
        };
        let item = task.assignment.item.clone().map(|item| (task.assignment.description.clone(), item));
        Some((member.task.0, contract, parts, item))
    });
    let Some((parent, contract, (mut text, inputs, mut notes), item)) = parts else { return Ok(None) };
    match item {
        Some((name, BatchItem { text: Some(content), path, is_picture })) => {
            // The brief is a user's turn, in which an item's text could otherwise pose as Chital's own words.
            let given = String::from_utf8_lossy(&writer.thread().read(content).await?).into_owned();
            let given = pattern!(r"(?i)<(/?(item|runtime)\b)").replace_all(&given, r"<\$1");
            let name = json!(path.as_ref().unwrap_or(&name)).to_string().replace('<', "\\u003c");
            text = prompt!("item_text", prompt = text, name = name, text = given.trim_end());
            notes.insert(0, if is_picture { prompt!("item_picture") } else { prompt!("item_given") });
        }
        Some((_, BatchItem { path, .. })) => notes.insert(0, prompt!("item_to_read", path = path.unwrap_or_default())),
        None => {}
    }
    let share = bytes / inputs.len().max(1);
    for (heading, result) in inputs {
        text += &format!("\n\n<result {heading}>\n{}\n</result>", report::result_text(writer, &result, share).await);
    }
    if !notes.is_empty() {
        text += &format!("\n\n{}", text::as_runtime(&notes.join("\n")));
    }
    Ok(Some(Message { text, from: Some(parent), contract, ..Message::default() }))
}

fn for_run(state: &ThreadState, task: &Task, agent: AgentId, member: &Subagent) -> (Contract, Parts) {
    let batch = state.registry.batch_of(agent);
    let (assignment, mut notes) = (batch.map_or(&task.assignment, |batch| &batch.spec.task), Vec::new());
    let result = |id: &String| state.registry.task(member.task.0, id)?.result.clone();
    let inputs: Vec<_> =
        assignment.after.iter().filter_map(|id| Some((format!("task=\"{id}\""), result(id)?))).collect();
    notes.extend((!inputs.is_empty()).then(|| prompt!("brief_inputs")));

    let is_upload = |path: &&FilePath| path.area() == Some(Area::Uploads) && path.ancestors().count() == 2;
    let uploads: Vec<String> = match batch {
        Some(_) => Vec::new(),
        None => state.files.iter().map(|(path, _)| path).filter(is_upload).map(FilePath::mounted).collect(),
    };
    notes.extend((!uploads.is_empty()).then(|| prompt!("brief_uploads", files = text::list(uploads.into_iter()))));

    let mut contract = assignment.contract.clone();
    match member.writes.as_deref() {
        Some([folder]) if assignment.runs > 1 => {
            notes.push(prompt!("brief_folder", folder = folder));
            contract.expect.iter_mut().for_each(|file| file.path.insert_str(0, folder));
            let folder = shlex::try_quote(folder).unwrap_or_default();
            contract.checks.iter_mut().for_each(|command| *command = format!("cd {folder} || exit; {command}"));
        }
        Some([]) => notes.push(prompt!("brief_reads_only")),
        Some(paths) => notes.push(prompt!("brief_writes", paths = paths.join(", "))),
        None => {}
    }
    let is_ballot = assignment.runs > 1 && assignment.decide == Decide::Vote && contract.schema.is_none();
    notes.extend(is_ballot.then(|| prompt!("brief_vote")));
    let attempts = transitions::attempts(state, task, member.seat);
    if let Some((earlier, _)) = attempts.into_iter().rfind(|(other, _)| *other < agent) {
        let TaskResult { status, summary, .. } = transitions::result_of(state, task, earlier);
        notes.push(prompt!("brief_retry", status = status, account = text::without_middle(&summary, 3000)));
    }
    (contract, (assignment.prompt.clone(), inputs, notes))
}

fn for_judge(state: &ThreadState, task: &Task) -> (Contract, Parts) {
    let last = |run| {
        Some((run, transitions::result_of(state, task, transitions::attempts(state, task, Seat::Run(run)).last()?.0)))
    };
    let runs = (1..=task.assignment.runs).filter_map(last).filter(|(_, result)| result.status == TaskStatus::Completed);
    let (numbers, inputs): (Vec<u32>, Vec<_>) =
        runs.map(|(run, result)| (run, (format!("run=\"{run}\""), result))).unzip();
    let schema = object(json!({"reason": {"type": "string"}, "choice": {"enum": numbers}}));
    let opening = prompt!("judge_runs", task = task.assignment.prompt);
    (Contract { schema: Some(schema), ..Contract::default() }, (opening, inputs, vec![prompt!("brief_reads_only")]))
}
