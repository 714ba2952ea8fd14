//! The tool `wait`. A call runs again whenever its run is resumed, and finds its wait in the thread's state.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput};
use chital_projects::checkout::Pull;
use chital_protocol::{AgentId, Event, FileVersion, InboxMessage, ToolSpec, Wait, WaitTarget, prompt, text};
use chital_runner::{AgentBuilder, DeclaredTool, Environment, Extension, Runner, extensions::shell};
use chital_store::{
    Batch, Thread,
    projects::Project,
    waits::webhooks::{IncomingWebhook, WebhookHolder},
    waits::{WaitEnding, WakeCondition},
};
use chital_tools::shell::Jobs;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::arrivals::{self, Arrivals, Pattern};
use crate::{incoming_webhooks, local_time};

const NAME: &str = "wait";
const DEFAULT_TIMEOUT: TimeDelta = TimeDelta::days(7);
const LONGEST: TimeDelta = TimeDelta::days(366);
/// Each wait for a job keeps a sandbox running.
const MAX_JOB_WAITS: u32 = 10;

/// Offers the lead the `wait` tool.
pub(crate) struct Waiting;

impl Extension for Waiting {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[NAME])
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        if agent.spec.id.is_lead() && agent.has_large_window() {
            let jobs = shell::jobs_of(agent.environment, AgentId::LEAD);
            agent.add_tool(WaitTool { runner: agent.runner.clone(), environment: agent.environment.clone(), jobs });
        }
    }
}

struct WaitTool {
    runner: Runner,
    environment: Arc<Environment>,
    jobs: Option<Arc<Jobs>>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// One line for the user, on what you wait for and why
    reason: Option<String>,
    seconds: Option<f64>,
    /// In the user's time zone, such as 2027-03-01T09:00
    until: Option<String>,
    /// The id of a background command
    job: Option<String>,
    /// A glob within the project, such as inbox/*.csv
    file: Option<String>,
    /// The name of a webhook that new_webhook has made
    webhook: Option<String>,
    /// A name. Returns that webhook's address at once, without waiting
    new_webhook: Option<String>,
}

/// What a wait reports on, with the position up to which earlier waits have reported.
enum Source {
    Files(Box<Project>, Pattern, i64),
    Webhook(IncomingWebhook, i64),
    None,
}

#[async_trait]
impl Tool for WaitTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("wait"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("for a time, job, file or webhook")
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Delegating
    }

    /// Reporting files includes fetching them, which may take long.
    fn deadline(&self) -> Duration {
        Duration::from_secs(3600)
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (mut input, writer): (Input, _) = (arguments.parse()?, &context.writer);
        if let Some(name) = input.new_webhook.take().filter(|name| !name.is_empty()) {
            return self.new_webhook(writer.thread(), &name).await;
        }
        let earlier = writer.with_state(|state| state.wait.clone().filter(|wait| wait.call == context.call));
        let is_new = earlier.is_none();
        let wait = match earlier {
            Some(wait) => wait,
            None => self.plan(input, &context).await?,
        };
        let source = self.source(&wait, &context).await?;
        if is_new {
            // Nothing is awaited between this look and the commit, so only one of a step's calls gets past it.
            if writer.with_state(|state| state.wait.is_some()) {
                return Err("another call of this step waits already; wait for one thing at a time".into());
            }
            let events =
                [Event::WaitStarted { wait: wait.clone() }].into_iter().chain(source.moved_to(source.position()));
            writer.commit(Batch::of(AgentId::LEAD, events)).await?;
        }
        match self.report(&wait, &source, is_new, &context).await? {
            Some(mut output) => {
                let now = local_time::format(Utc::now(), self.runner.context.timezone.as_deref());
                output.result.text = format!("It is now {now}. {}", output.result.text);
                Ok(output)
            }
            None => self.sleep(wait, &source, &context).await,
        }
    }
}

impl WaitTool {
    async fn new_webhook(&self, thread: &Thread, name: &str) -> Result<ToolOutput, ToolError> {
        let webhook = incoming_webhooks::find_or_create(&self.runner, WebhookHolder::Thread(thread), name).await?;
        let address = incoming_webhooks::address_for_agent(&self.runner, &webhook);
        Ok(prompt!("wait_webhook_made", address = address, name = webhook.name).into())
    }

    /// Checks a new call's arguments, and works out what it waits for.
    async fn plan(&self, input: Input, context: &ToolContext) -> Result<Wait, ToolError> {
        let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let pattern = given(input.file).map(|text| Pattern::parse(&text)).transpose()?;
        let target = match (given(input.job), pattern, given(input.webhook)) {
            (None, None, None) => WaitTarget::Time,
            (Some(job), None, None) => WaitTarget::Job { job },
            (None, Some(pattern), None) => WaitTarget::File { pattern: pattern.text },
            (None, None, Some(webhook)) => WaitTarget::Webhook { webhook },
            _ => return Err("give only one of `job`, `file` and `webhook`".into()),
        };
        let until = self.deadline_of(input.seconds, given(input.until), &target)?;
        if context.writer.with_state(|state| state.registry.has_open()) {
            return Err("your tasks would be suspended while you wait; let them end, or cancel them, first".into());
        }
        if let WaitTarget::Job { job } = &target
            && self.jobs.as_ref().ok_or("you have no shell, and so no jobs")?.is_running(job)?
            && self.runner.store.count_job_waits(context.writer.thread().owner()).await? >= MAX_JOB_WAITS
        {
            return Err(format!(
                "{MAX_JOB_WAITS} of this user's threads wait for jobs already; use `jobs` with `wait`"
            )
            .into());
        }
        let reason = text::one_line(&input.reason.unwrap_or_default(), 300);
        Ok(Wait { call: context.call, reason, target, until: until.trunc_subsecs(3) })
    }

    fn deadline_of(
        &self,
        seconds: Option<f64>,
        until: Option<String>,
        target: &WaitTarget,
    ) -> Result<DateTime<Utc>, ToolError> {
        let (now, zone) = (Utc::now(), self.runner.context.timezone.as_deref());
        // Models send 0 for an argument that they do not need.
        let length = match (seconds.filter(|seconds| *seconds != 0.0), until) {
            (None, Some(time)) => local_time::parse(&time, zone)? - now,
            (Some(_), Some(_)) => return Err("give either `seconds` or `until`".into()),
            (Some(seconds), None) => TimeDelta::try_milliseconds((seconds * 1000.0) as i64).unwrap_or(TimeDelta::MAX),
            (None, None) if *target == WaitTarget::Time => {
                return Err("give `seconds` or `until`, or one of `job`, `file` and `webhook`".into());
            }
            (None, None) => DEFAULT_TIMEOUT,
        };
        match (TimeDelta::zero()..=LONGEST).contains(&length) {
            true => Ok(now + length),
            false => Err(format!(
                "a wait must end within the next 366 days, and it is now {}",
                local_time::format(now, zone)
            )
            .into()),
        }
    }

    async fn source(&self, wait: &Wait, context: &ToolContext) -> Result<Source, ToolError> {
        let (writer, thread) = (&context.writer, context.writer.thread());
        let cursor = |source: &Source| writer.with_state(|state| state.wait_cursors.get(&source.name()?).copied());
        let mut source = match &wait.target {
            WaitTarget::Time | WaitTarget::Job { .. } => Source::None,
            WaitTarget::File { pattern } => {
                let project = thread.project().await?.filter(|_| !self.runner.context.is_group_visible);
                let project = project.ok_or("this thread is in no project, so no file can arrive")?;
                let pattern = Pattern::parse(pattern)?;
                // The agent may have looked for the file at any time in this run, and it may have come just after that.
                let start = match pattern.is_literal() {
                    true => 0,
                    false => project.revision_before(writer.with_state(|state| state.run_began_at)).await?,
                };
                Source::Files(Box::new(project), pattern, start)
            }
            WaitTarget::Webhook { webhook: name } => {
                let all = self.runner.store.webhooks_of(WebhookHolder::Thread(thread)).await?;
                let missing =
                    || format!("this thread has no webhook `{}`; `new_webhook` makes one", text::one_line(name, 80));
                Source::Webhook(all.into_iter().find(|it| it.name == *name).ok_or_else(missing)?, 0)
            }
        };
        if let (Some(cursor), Source::Files(.., position) | Source::Webhook(_, position)) =
            (cursor(&source), &mut source)
        {
            *position = cursor;
        }
        Ok(source)
    }

    /// The call's result, if the wait is over.
    async fn report(
        &self,
        wait: &Wait,
        source: &Source,
        is_new: bool,
        context: &ToolContext,
    ) -> Result<Option<ToolOutput>, ToolError> {
        let (thread, zone) = (context.writer.thread(), self.runner.context.timezone.as_deref());
        let ending = thread.wait_ending(wait.call).await?;
        let is_steered = thread
            .inbox()
            .await?
            .iter()
            .any(|it| matches!(it.message, InboxMessage::Steer { agent: AgentId::LEAD, .. }));
        let has_timed_out = Utc::now() >= wait.until;
        let moved = |text: String, position| {
            Ok(Some(ToolOutput { events: Vec::from_iter(source.moved_to(position)), ..text.into() }))
        };
        match source {
            Source::Files(project, pattern, position) => {
                let mut found = Arrivals::after(project, *position, pattern).await?;
                found.files.retain(|file| !is_own(file, thread));
                // A new wait lets files that are still arriving settle first.
                if found.have_settled() || !found.files.is_empty() && (!is_new || has_timed_out) {
                    self.environment
                        .refresh_project(Some(&project.refreshed().await?), Pull::Everything, &context.stop)
                        .await?;
                    let line = |file: &FileVersion| {
                        let (size, at) =
                            (text::size(file.content.map_or(0, |it| it.size)), local_time::format(file.at, zone));
                        format!("- {} ({size}, {at})", arrivals::quoted(&file.path, &context.pass.rights.policy))
                    };
                    return moved(
                        prompt!("wait_files", files = found.files.iter().map(line).join("\n")),
                        found.through,
                    );
                }
            }
            Source::Webhook(webhook, position) => {
                if let Some(delivery) = webhook.delivery_after(*position).await? {
                    webhook.mark_taken(delivery.number).await?;
                    let (at, more) =
                        (local_time::format(delivery.at, zone), (webhook.received - delivery.number).max(0));
                    let text =
                        prompt!("wait_delivery", name = webhook.name, at = at, more = more, body = delivery.body);
                    return moved(text, delivery.number);
                }
            }
            Source::None => {}
        }
        if let WaitTarget::Job { job } = &wait.target {
            let jobs = self.jobs.as_ref().and_then(|jobs| Some((jobs, jobs.is_running(job).ok()?)));
            match (jobs, &ending) {
                (Some((_, true)), _) => {}
                (Some((jobs, false)), _) => {
                    let mut output = jobs.read(job).await?;
                    output.result.text = prompt!("wait_job_ended", output = output.result.text);
                    return Ok(Some(output));
                }
                // The job ended in another process, or before a restart.
                (None, Some(WaitEnding::JobEnded(output))) => {
                    return Ok(Some(prompt!("wait_job_ended", output = output).into()));
                }
                (None, _) => return Err(prompt!("wait_job_lost", job = job).into()),
            }
        }
        let text = match &wait.target {
            WaitTarget::Time if has_timed_out => "The time has come.".into(),
            _ if ending == Some(WaitEnding::ByUser) => prompt!("wait_ended_by_user"),
            _ if has_timed_out => prompt!("wait_timed_out"),
            _ if is_steered => prompt!("wait_steered", wait = wait.describe(local_time::format(wait.until, zone))),
            _ => return Ok(None),
        };
        Ok(Some(text.into()))
    }

    async fn sleep(&self, wait: Wait, source: &Source, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let thread = context.writer.thread();
        let condition = WakeCondition {
            wait: wait.clone(),
            seq: thread.last_seq().await?,
            project: if let Source::Files(project, ..) = source { Some(project.id.clone()) } else { None },
            webhook: if let Source::Webhook(webhook, _) = source { Some(webhook.id.clone()) } else { None },
            position: source.position(),
            is_local: !self.runner.context.is_served,
        };
        thread.set_wake_condition(&condition).await?;
        if let (WaitTarget::Job { job }, Some(jobs)) = (&wait.target, &self.jobs) {
            let (ended, thread, rights, call) =
                (jobs.ending(job)?, thread.clone(), context.pass.rights.clone(), wait.call);
            tokio::spawn(async move {
                let ending = ended.await.map_or(WaitEnding::JobLost, |mut output| {
                    rights.mask(&mut output);
                    WaitEnding::JobEnded(output)
                });
                while thread.end_wait(call, &ending).await.is_err_and(|error| error.is_transient()) {
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            });
        }
        Ok(ToolOutput { sleeps: Some(wait), ..ToolOutput::default() })
    }
}

impl Source {
    /// The name of its cursor in the thread's state.
    fn name(&self) -> Option<String> {
        match self {
            Self::Files(project, pattern, _) => Some(format!("{}/{}", project.id, pattern.text)),
            Self::Webhook(webhook, _) => Some(webhook.id.clone()),
            Self::None => None,
        }
    }

    fn position(&self) -> i64 {
        if let Self::Files(.., position) | Self::Webhook(_, position) = self { *position } else { 0 }
    }

    fn moved_to(&self, position: i64) -> Option<Event> {
        Some(Event::WaitCursorMoved { source: self.name()?, position })
    }
}

/// Whether one of the thread's own agents wrote the file.
pub(super) fn is_own(file: &FileVersion, thread: &Thread) -> bool {
    file.author == thread.owner().as_str() && file.thread.as_deref() == Some(thread.id().as_str())
}
