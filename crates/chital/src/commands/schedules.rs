//! `schedule`, `webhook` and `wake`.

use chital_protocol::{DEFAULT_PROJECT, PROJECT_MOUNT, ThreadId, text};
use chital_service::{
    Command, Error, Result, incoming_webhooks,
    schedules::{self, Firing, KEPT_FIRINGS, Schedule, ScheduleStatus, When},
};
use clap::{Args, Subcommand, value_parser};
use console::Alignment::{Left, Right};
use serde_json::{Value, json};

use super::{App, text_or_stdin};
use crate::{
    Exit,
    args::RunOptions,
    display::{self, Detail},
};

const SHORT_ID: usize = 8;
const SHOWN_FIRINGS: usize = 20;

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// List the schedules, with how each last fired
    List {
        /// Only those of this project
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
    },
    /// Make one, and print its id
    Add(Box<NewSchedule>),
    /// Print one with its files, its notes and how its firings ended
    Show { schedule: String },
    /// Fire one now, and do its run in this terminal
    Run {
        schedule: String,
        /// The folder that receives the contents of outputs
        #[arg(long, value_name = "DIR")]
        out: Option<std::path::PathBuf>,
    },
    /// Keep one from firing
    Pause { schedule: String },
    /// Let one fire again
    Resume { schedule: String },
    /// Remove one. Its threads and its files in the project stay
    Delete { schedule: String },
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("when").required(true))]
pub struct NewSchedule {
    /// What each run is to do; `-` reads it from standard input
    task: String,
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Fire by a cron expression of five fields
    #[arg(long, group = "when", value_name = "EXPRESSION", requires = "timezone")]
    cron: Option<String>,
    /// Fire once, at a time such as 2027-03-01T09:00
    #[arg(long, group = "when", value_name = "TIME", requires = "timezone")]
    at: Option<String>,
    /// Fire for new and changed files in the project, such as 'inbox/*.csv'
    #[arg(long, group = "when", value_name = "GLOB")]
    on_file: Option<String>,
    /// Fire for signed deliveries to a webhook
    #[arg(long, group = "when")]
    on_webhook: bool,
    /// Such as Asia/Shanghai
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The project that its runs are in
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROJECT)]
    project: String,
    /// The last date on which it fires
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// End it after this many firings
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_firings: Option<u32>,
    /// End it when a run finds this met
    #[arg(long, value_name = "TEXT")]
    stop_when: Option<String>,
}

#[derive(Subcommand)]
pub enum WebhookCommand {
    /// List the addresses that threads and schedules have
    List,
    /// Print one's signing secret
    Secret {
        id: String,
        /// First replace it with a random one
        #[arg(long)]
        rotate: bool,
        /// First replace it with the one on standard input
        #[arg(long, conflicts_with = "rotate")]
        set: bool,
    },
}

impl App {
    pub(super) async fn schedule(&self, command: ScheduleCommand) -> anyhow::Result<Exit> {
        let (store, owner) = (&self.runner.store, &self.global.user);
        match command {
            ScheduleCommand::List { project } => self.list_schedules(project).await?,
            ScheduleCommand::Add(new) => self.add_schedule(*new).await?,
            ScheduleCommand::Show { schedule } => self.show_schedule(&schedule).await?,
            ScheduleCommand::Run { schedule, out } => {
                let firing = schedules::fire_now(&self.service, owner, &self.find_schedule(&schedule).await?).await?;
                let thread = firing.thread.as_deref().unwrap_or_default().parse()?;
                return self.resume(Some(thread), RunOptions { out, ..RunOptions::default() }).await;
            }
            ScheduleCommand::Pause { schedule } => self.change_schedule(&schedule, |old| Ok(old.paused())).await?,
            ScheduleCommand::Resume { schedule } => self.change_schedule(&schedule, Schedule::resumed).await?,
            ScheduleCommand::Delete { schedule } => {
                let schedule = self.find_schedule(&schedule).await?;
                schedules::remove(store, owner, &schedule.id).await?;
                self.report(&format!("Deleted `{}`.", schedule.name()), json!({"id": schedule.id, "deleted": true}));
            }
        }
        Ok(Exit::Done)
    }

    /// Finds a schedule by its id, the start of that, or its title.
    async fn find_schedule(&self, name: &str) -> Result<Schedule> {
        let mut all = schedules::list(&self.runner.store, &self.global.user).await?;
        all.retain(|it| name.len() >= SHORT_ID && it.id.starts_with(name) || !name.is_empty() && it.title == name);
        let problem = match (all.pop(), all.is_empty()) {
            (Some(schedule), true) => return Ok(schedule),
            (Some(_), false) => "several schedules are",
            (None, _) => "no schedule is",
        };
        Err(Error::Usage(format!("{problem} called `{name}`; `chital schedule list` gives their ids")))
    }

    async fn add_schedule(&self, new: NewSchedule) -> Result<()> {
        let (store, owner) = (&self.runner.store, &self.global.user);
        let when = When::one_of(new.cron, new.at, new.on_file, new.on_webhook);
        let when = when.ok_or_else(|| Error::Usage("give one of --cron, --at, --on-file and --on-webhook".into()))?;
        let (prompt, project) = (text_or_stdin(new.task)?, store.find_project(owner, &new.project).await?);
        let title = new.title.unwrap_or_else(|| text::one_line(&prompt, 60));
        let mut schedule = Schedule::new(title, prompt, when, new.timezone.unwrap_or("UTC".into()), Some(&project));
        (schedule.max_firings, schedule.stop_when) = (new.max_firings, new.stop_when);
        schedule.set_end(&new.until.unwrap_or_default())?;
        let schedule = schedule.plan()?;
        schedules::add(&self.runner, owner, &schedule).await?;
        if !self.global.json {
            display::out(&schedule.id);
        }
        let mut words = vec!["It fires only while `chital serve` runs.".to_owned()];
        words.extend(schedule.next_at.map(|next| format!("Next: {}", schedule.local(next))));
        if let Some(webhook) = schedule.webhook(store, owner).await? {
            words.push(format!("Address: {}", incoming_webhooks::url(&self.runner, &webhook)));
            words.push(format!("To see its signing secret: {}", self.command(&["webhook", "secret", &webhook.id])));
        }
        self.report(&words.join("\n"), as_json(&schedule, &[]));
        Ok(())
    }

    async fn change_schedule(&self, name: &str, change: fn(Schedule) -> Result<Schedule>) -> Result<()> {
        let id = self.find_schedule(name).await?.id;
        let changed = schedules::update(&self.runner, &self.global.user, &id, |old| async move { change(old) }).await?;
        let changed = changed.ok_or_else(|| Error::Usage("the schedule has just been deleted".into()))?;
        self.report(&format!("`{}` is {}.", changed.name(), changed.describe_status()), as_json(&changed, &[]));
        Ok(())
    }

    /// The schedule as it is once its newest firings have been brought up to date, which may pause it.
    async fn with_firings(&self, schedule: Schedule, limit: u32) -> Result<(Schedule, Vec<Firing>)> {
        let (store, owner) = (&self.runner.store, &self.global.user);
        let firings = schedules::firings(store, owner, &schedule.id, limit).await?;
        Ok((schedules::find(store, owner, &schedule.id).await?.unwrap_or(schedule), firings))
    }

    async fn project_name(&self, schedule: &Schedule) -> Result<String> {
        match schedule.find_project(&self.runner.store, &self.global.user).await {
            Err(error) if error.is_usage() => Ok("(gone)".into()),
            found => Ok(found?.map_or("(none)".into(), |project| project.name)),
        }
    }

    async fn list_schedules(&self, project: Option<String>) -> Result<()> {
        let (store, owner) = (&self.runner.store, &self.global.user);
        let mut all = schedules::list(store, owner).await?;
        if let Some(name) = project {
            let project = store.find_project(owner, &name).await?;
            all.retain(|schedule| schedule.is_in(Some(&project)));
        }
        let (mut rows, mut objects, mut pauses) = (Vec::new(), Vec::new(), Vec::new());
        for schedule in all {
            let (schedule, last) = self.with_firings(schedule, 1).await?;
            objects.push(as_json(&schedule, &last));
            pauses.extend(
                schedule.pause_reason.iter().map(|why| format!("`{}` has paused itself: {why}", schedule.name())),
            );
            rows.push([
                text::head(&schedule.id, SHORT_ID).into(),
                text::one_line(&schedule.name(), 40),
                self.project_name(&schedule).await?,
                text::one_line(&schedule.when.to_string(), 40),
                schedule.status().to_string(),
                last.first().map_or(String::new(), |last| format!("{}, {}", last.status, display::day(last.at))),
            ]);
        }
        if self.global.json {
            display::json(&objects);
        } else if rows.is_empty() {
            display::note("No schedules. Ask an agent to make one, or use `chital schedule add`.");
        } else {
            display::table(
                ["SCHEDULE", "TITLE", "PROJECT", "WHEN", "STATUS", "LAST FIRING"].map(|name| (name, Left)),
                rows,
            );
            pauses.iter().for_each(|pause| display::warning(pause));
        }
        Ok(())
    }

    async fn show_schedule(&self, name: &str) -> Result<()> {
        let (schedule, firings) = self.with_firings(self.find_schedule(name).await?, KEPT_FIRINGS).await?;
        if self.global.json {
            display::json(&as_json(&schedule, &firings));
            return Ok(());
        }
        let webhook = schedule.webhook(&self.runner.store, &self.global.user).await?;
        let next = schedule.next_at.filter(|_| schedule.status() == ScheduleStatus::Enabled);
        let mut lines = vec![
            format!("{} ({})", schedule.name(), schedule.id),
            format!("Project: {}", self.project_name(&schedule).await?),
            format!("When: {} in {}", schedule.when, schedule.timezone),
            format!("Status: {}", schedule.describe_status()),
        ];
        lines.extend(next.map(|next| format!("Next: {}", schedule.local(next))));
        lines.extend((!matches!(schedule.when, When::Once(_))).then(|| format!("Ends: {}", schedule.describe_end())));
        lines.extend(webhook.map(|webhook| format!("Webhook: {}", incoming_webhooks::url(&self.runner, &webhook))));
        lines.extend(schedule.files.iter().map(|path| format!("File: {PROJECT_MOUNT}/{path}")));
        lines.push(format!("Task: {}", schedule.prompt.trim()));
        lines.extend(schedule.notes.iter().map(|notes| format!("Notes: {}", notes.trim())));
        for firing in firings.iter().take(SHOWN_FIRINGS) {
            let thread = firing.thread.as_ref().map_or(String::new(), |id| format!(", in thread {id}"));
            lines.push(format!("\n{} ({}): {}{thread}", schedule.local(firing.at), firing.cause, firing.status));
            let files = text::first_few(firing.files().iter().cloned(), 5).collect::<Vec<_>>();
            lines.extend((!files.is_empty()).then(|| format!("  New files: {}", files.join(", "))));
            lines.extend(firing.summary.iter().map(|summary| format!("  {}", text::one_line(summary, 300))));
            let receipt = firing.receipt.as_ref().map(|receipt| display::receipt(receipt, Detail::Progress));
            lines.extend(receipt.map(|receipt| format!("  {}", receipt.replace('\n', "\n  "))));
        }
        display::out(&lines.join("\n"));
        Ok(())
    }

    pub(super) async fn webhook(&self, command: WebhookCommand) -> Result<()> {
        let (runner, owner) = (&self.runner, &self.global.user);
        let WebhookCommand::Secret { id, rotate, set } = command else { return self.list_webhooks().await };
        let webhook = incoming_webhooks::find(&runner.store, owner, &id).await?;
        let secret = match set.then(|| text_or_stdin("-".into())).transpose()? {
            None if !rotate => incoming_webhooks::secret(runner, &webhook)?,
            given => incoming_webhooks::replace_secret(runner, &webhook, given).await?,
        };
        if self.global.json {
            display::json(&json!({"id": id, "secret": secret}))
        } else {
            display::out(&secret)
        }
        Ok(())
    }

    async fn list_webhooks(&self) -> Result<()> {
        let all = self.runner.store.webhooks(Some(&self.global.user)).await?;
        let url = |webhook| incoming_webhooks::url(&self.runner, webhook);
        if self.global.json {
            let object = |it: &'_ incoming_webhooks::IncomingWebhook| json!({"id": it.id, "name": it.name, "url": incoming_webhooks::url(&self.runner, it), "thread": it.thread, "schedule": it.schedule, "received": it.received});
            display::json(&all.iter().map(object).collect::<Vec<_>>());
        } else if all.is_empty() {
            display::note("No thread or schedule has a webhook.");
        } else {
            let rows = all.iter().map(|it| {
                let holder = match &it.thread {
                    Some(thread) => format!("`{}` of thread {thread}", it.name),
                    None => format!("schedule {}", text::head(it.schedule.as_deref().unwrap_or_default(), SHORT_ID)),
                };
                [it.id.clone(), holder, it.received.to_string(), url(it)]
            });
            display::table([("WEBHOOK", Left), ("FOR", Left), ("RECEIVED", Right), ("ADDRESS", Left)], rows);
        }
        Ok(())
    }

    pub(super) async fn wake(&self, id: &ThreadId) -> Result<()> {
        self.execute(&self.thread(id).await?, Command::Wake).await?;
        let resume = self.command(&["resume", id.as_str()]);
        let words = format!("The wait is over. If no server or terminal has this run, go on with: {resume}");
        self.report(&words, json!({"thread": id, "woken": true}));
        Ok(())
    }
}

fn as_json(schedule: &Schedule, firings: &[Firing]) -> Value {
    let firing = |it: &Firing| {
        json!({
            "id": it.id, "at": it.at, "cause": it.cause, "status": it.status, "thread": it.thread,
            "summary": it.summary, "files": it.files(), "receipt": it.receipt,
        })
    };
    let Schedule { id, title, prompt, when, timezone, project, files, notes, next_at, ends_at, .. } = schedule;
    json!({
        "id": id, "title": title, "prompt": prompt, "when": when, "timezone": timezone, "project": project,
        "status": schedule.status(), "end_reason": schedule.end_reason, "pause_reason": schedule.pause_reason,
        "next_at": next_at, "ends_at": ends_at, "max_firings": schedule.max_firings,
        "firing_count": schedule.firing_count, "stop_when": schedule.stop_when, "files": files, "notes": notes,
        "firings": firings.iter().map(firing).collect::<Vec<_>>(),
    })
}
