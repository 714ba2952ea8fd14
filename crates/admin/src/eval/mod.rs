//! Runs a folder of tasks with contracts, to measure what a model gets done and at what cost.

mod export;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use chital_protocol::{Cost, Effort, ErrorCode, Outcome, Owner, Tally, ThreadId, text};
use chital_runner::{Error, Result, Runner};
use chital_service::{Caller, Command, ContractSpec, HostFiles, RunRequest, Service, new_thread_id};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use self::export::{ExportedTask, export_task};

const TASK_FILES: [&str; 4] = ["task.yaml", "task.yml", "task.json", "task.toml"];
const MAX_TASKS: usize = 10_000;

pub struct Task {
    pub name: String,
    folder: PathBuf,
    terms: ContractSpec,
}

#[derive(Debug, Serialize)]
pub struct Trial {
    pub task: String,
    pub thread: ThreadId,
    pub model: String,
    /// The effort that was asked for, if any was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    pub result: Grade,
    /// Why it did not pass.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// How often its checks failed.
    pub failed_rounds: u32,
    #[serde(flatten)]
    pub spent: Tally,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Passed,
    /// Its checks did not pass.
    Failed,
    /// The agent said that it could not do it.
    Blocked,
    /// The run paused for its budget, a question or an approval.
    Paused,
    /// The run failed for another reason, such as a provider error.
    Error,
}

#[derive(Debug, Serialize)]
pub struct Score {
    pub trials: usize,
    pub passed: usize,
    pub passed_first_time: usize,
    pub errors: usize,
    pub pass_rate: f64,
    /// The cost of all trials, including failed ones, divided by the number that passed.
    pub cost_per_accepted: Vec<Cost>,
    pub tokens_per_accepted: Option<u64>,
    pub mean_steps: f64,
    pub mean_seconds: f64,
}

impl Task {
    fn request(&self, common: &RunRequest) -> Result<(RunRequest, HostFiles)> {
        let (contract, for_checks) = self.terms.clone().into_parts();
        let request = RunRequest {
            message: Some(self.terms.task.clone().unwrap_or_default()),
            limits: common.limits.or(self.terms.budget.unwrap_or_default()),
            // One trial must not help the next.
            without_memory: true,
            contract,
            ..common.clone()
        };
        Ok((request, HostFiles { uploads: entries(&self.folder.join("uploads"))?, for_checks }))
    }
}

impl Score {
    pub fn of(trials: &[Trial]) -> Self {
        let mut spent = Tally::default();
        trials.iter().for_each(|trial| spent += &trial.spent);
        let graded = |grade| trials.iter().filter(move |trial| trial.result == grade);
        let (passed, all) = (graded(Grade::Passed).count(), trials.len().max(1) as f64);
        let share = |Cost { amount, currency }| Cost { amount: amount / passed as f64, currency };
        Self {
            trials: trials.len(),
            passed,
            passed_first_time: graded(Grade::Passed).filter(|trial| trial.failed_rounds == 0).count(),
            errors: graded(Grade::Error).count(),
            pass_rate: passed as f64 / all,
            tokens_per_accepted: spent.usage.total().checked_div(passed as u64),
            mean_steps: f64::from(spent.steps) / all,
            mean_seconds: trials.iter().map(|trial| trial.seconds).sum::<f64>() / all,
            cost_per_accepted: spent.costs.into_iter().filter(|_| passed > 0).map(share).collect(),
        }
    }
}

/// A folder's entries sorted by name, without hidden ones. A folder that does not exist has none.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut paths = match listed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(|error| Error::Usage(format!("cannot read {}: {error}", folder.display())))?,
    };
    // A suite may be someone else's, and a link in it could lead to any of the user's files.
    if let Some(link) = paths.iter().map(PathBuf::as_path).chain([folder]).find(|path| path.is_symlink()) {
        return Err(Error::Usage(format!("{} is a link, which a suite may not have", link.display())));
    }
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}

/// Reads the tasks in the folders of `suite`, or the one in `suite` itself. All are validated before any is run.
pub async fn suite(runner: &Runner, suite: &Path) -> Result<Vec<Task>> {
    let suite =
        suite.canonicalize().map_err(|error| Error::Usage(format!("cannot read {}: {error}", suite.display())))?;
    let file_in = |folder: &Path| TASK_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    let mut folders = if file_in(&suite).is_some() { vec![suite.clone()] } else { entries(&suite)? };
    folders.retain(|folder| folder.is_dir());
    if !(1..=MAX_TASKS).contains(&folders.len()) {
        let suite = suite.display();
        return Err(Error::Usage(format!("{suite} must hold 1 to {MAX_TASKS} folders, each with a task.yaml")));
    }
    let mut tasks = Vec::new();
    for folder in folders {
        let file = file_in(&folder).ok_or_else(|| Error::Usage(format!("{} has no task.yaml", folder.display())))?;
        let fail = |problem: String| Error::in_file(file.clone(), problem);
        let mut terms = ContractSpec::read_task(&file)?;
        if terms.task.is_none() || terms.is_empty() || !terms.check_files.is_empty() {
            return Err(fail(
                "it needs a `task`, and something to check; the files of its checks go in checks/".into(),
            ));
        }
        terms.budget.map_or(Ok(()), chital_config::check_budget).map_err(fail)?;
        terms.check_files = entries(&folder.join("checks"))?;
        let task = Task { name: folder.file_name().unwrap_or_default().to_string_lossy().into(), folder, terms };
        let (request, files) = task.request(&RunRequest::default()).map_err(|error| fail(error.to_string()))?;
        request.to_message(runner, files).await.map_err(|error| fail(error.to_string()))?;
        tasks.push(task);
    }
    Ok(tasks)
}

/// Runs a task unattended in a new thread, with the settings in `common`. Returns None if it was interrupted.
pub async fn trial(
    service: &Arc<Service>,
    owner: &Owner,
    task: &Task,
    common: &RunRequest,
    stop: &CancellationToken,
) -> Result<Option<Trial>> {
    let id = format!("eval-{}", new_thread_id()).parse().unwrap_or_else(|_| new_thread_id());
    let (request, files) = task.request(common)?;
    let thread = service.store.find_or_create(owner, &id).await?;
    // A trial's result must not depend on the user's files, nor change them.
    thread.move_to(None).await?;
    let caller = Caller { stop: stop.clone(), ..Caller::operator() };
    let reply = service.execute(&thread, &caller, Command::Run { request: Box::new(request), files }).await;
    service.close_environment(&thread).await?;
    let outcome = reply?.outcome.unwrap_or(Outcome::Interrupted);
    let view = service.view(&thread).await?;
    let failed_rounds = view.lead.run.as_ref().map_or(0, |run| run.failed_rounds);
    let (result, reason) = match outcome {
        Outcome::Done { .. } => (Grade::Passed, String::new()),
        Outcome::Failed { reason, code: ErrorCode::ChecksFailed } if failed_rounds > 0 => (Grade::Failed, reason),
        Outcome::Failed { reason, .. } => (Grade::Error, reason),
        Outcome::Blocked { reason } => (Grade::Blocked, reason),
        Outcome::Asked { question } => (Grade::Paused, format!("it asked: {}", question.question)),
        Outcome::NeedsApproval { .. } => (Grade::Paused, "a call needs approval".into()),
        Outcome::OverBudget { summary, .. } => (Grade::Paused, summary.lines().next().unwrap_or_default().into()),
        Outcome::Sleeping { wait } => (Grade::Paused, format!("it waits {wait}")),
        Outcome::Cancelled => (Grade::Error, "it was cancelled".into()),
        Outcome::Interrupted | Outcome::Crashed | Outcome::Suspended => return Ok(None),
    };
    Ok(Some(Trial {
        task: task.name.clone(),
        thread: id,
        model: view.lead.prompt.as_ref().map(|prompt| prompt.model.clone()).unwrap_or_default(),
        effort: common.effort.and_then(|setting| setting.0),
        result,
        reason: text::without_middle(&reason, 4000).into(),
        failed_rounds,
        spent: view.shared.meter.total.tally.clone(),
        seconds: view.shared.meter.total.time.as_secs_f64(),
    }))
}
