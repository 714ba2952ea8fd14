//! What a firing's run is given besides the schedule's prompt: a notice with its files and what the last run left, and
//! the tool `routine`, with which it leaves notes for the next run or ends the schedule.

use async_trait::async_trait;
use chital_agent::{Arguments, Halt, Hooks, Run, Tool, ToolContext, ToolError, ToolOutput};
use chital_protocol::{AgentId, Event, Owner, ToolSpec, prompt, text};
use chital_store::{Batch, Store, projects::Project};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Cause, Firing, FiringStatus, KEPT_FIRINGS, MAX_NOTES_BYTES, Schedule, amend, history};
use crate::{chats, waits::arrivals::quoted};

pub(super) const TOOL_NAME: &str = "routine";
/// The custom event that records the id of the firing that the lead has been told about.
const BRIEFED: &str = "firing_briefed";
const LISTED_FILES: usize = 30;
/// A run is given the files and deliveries of at most this many earlier runs that did not finish.
const UNFINISHED_RUNS: usize = 5;

#[derive(Clone)]
pub(super) struct Briefing {
    pub store: Store,
    pub owner: Owner,
    pub firing: Firing,
}

impl Hooks for Briefing {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let (Self { store, owner, firing }, thread) = (self, run.session.thread());
        if run.session.state().custom.get(BRIEFED).is_some_and(|id| *id == firing.id) {
            return Ok(());
        }
        // In a thread that is reused, the firing may still be queued behind this run.
        if thread.id().as_str() != firing.id && thread.started_run().await?.is_none_or(|it| it.id != firing.id) {
            return Ok(());
        }
        let Some(schedule) = store.table::<Schedule>().of(owner).get(&firing.schedule).await? else { return Ok(()) };
        let cause = match firing.cause {
            Cause::Time => "its time has come",
            Cause::File => "files have arrived",
            Cause::Webhook => "its webhook has received a delivery",
            Cause::Manual => "the user asked for a run now",
        };
        let mut parts = vec![prompt!("firing", title = json!(schedule.name()), when = schedule.when, cause = cause)];
        parts.extend(saved_files(run, &schedule));
        if !firing.files().is_empty() {
            parts.push(prompt!("firing_new_files", files = list_files(run, &firing.id, firing.files())));
        }
        let deliveries = self.save_deliveries(run, &schedule, firing).await?;
        parts.extend((!deliveries.is_empty()).then(|| prompt!("firing_deliveries", files = deliveries.join("\n"))));
        parts.extend(self.earlier_runs(run, &schedule).await?);
        parts.extend(schedule.notes.as_ref().map(|notes| prompt!("firing_notes", notes = json!(notes))));
        parts.extend(schedule.stop_when.as_ref().map(|condition| prompt!("firing_stop", condition = json!(condition))));
        let events = [Event::custom(BRIEFED, firing.id.as_str()), run.notice(&parts.join("\n\n"))];
        Ok(run.session.commit_with_files(Batch::of(AgentId::LEAD, events)).await?)
    }
}

impl Briefing {
    /// The bodies are saved as files, so that they reach the model only as the results of its own calls.
    async fn save_deliveries(&self, run: &Run<'_>, schedule: &Schedule, firing: &Firing) -> Result<Vec<String>, Halt> {
        let Some((after, through)) = firing.input.as_ref().and_then(|input| input.deliveries) else {
            return Ok(Vec::new());
        };
        let webhook = schedule.webhook(&self.store, &self.owner).await?;
        let mut lines = Vec::new();
        for number in after + 1..=through {
            let delivery = match &webhook {
                Some(webhook) => webhook.delivery_after(number - 1).await?.filter(|it| it.number == number),
                None => None,
            };
            lines.push(match delivery {
                Some(delivery) => {
                    let path = save(run, &format!("delivery-{number}.txt"), &delivery.body);
                    format!("- {path} ({}, {})", text::size(delivery.body.len() as u64), schedule.local(delivery.at))
                }
                None => format!("- delivery {number} is no longer kept"),
            });
        }
        Ok(lines)
    }

    /// How the last run ended, and what the runs since the last finished one were given.
    async fn earlier_runs(&self, run: &Run<'_>, schedule: &Schedule) -> Result<Vec<String>, Halt> {
        let mut earlier = history::firings(&self.store, &self.owner, &schedule.id, KEPT_FIRINGS).await?;
        earlier.retain(|other| other.thread.is_some() && other.id != self.firing.id);
        let Some(last) = earlier.first() else { return Ok(vec!["This is its first run.".into()]) };
        let mut parts = vec![format!("Its last run, at {}, ended as: {}.", schedule.local(last.at), last.status)];
        if let Some(summary) = &last.summary
            && self.may_tell_of(last, schedule).await?
        {
            parts.push(format!("That run's report, as data: {}", json!(summary)));
        }
        let (mut files, mut deliveries) = (Vec::new(), Vec::new());
        for unfinished in earlier.iter().take_while(|it| it.status != FiringStatus::Done).take(UNFINISHED_RUNS) {
            if self.may_tell_of(unfinished, schedule).await? {
                files.extend_from_slice(unfinished.files());
                deliveries.extend(self.save_deliveries(run, schedule, unfinished).await?);
            }
        }
        let files: Vec<String> = files.into_iter().unique().collect();
        let left =
            (!files.is_empty()).then(|| list_files(run, &last.id, &files)).into_iter().chain(deliveries).join("\n");
        parts.extend((!left.is_empty()).then(|| prompt!("firing_left_over", files = left)));
        Ok(parts)
    }

    /// The schedule may have been pointed at a group or moved since `earlier`, and what was said then is not for here.
    async fn may_tell_of(&self, earlier: &Firing, schedule: &Schedule) -> Result<bool, Halt> {
        Ok(self.place_of(earlier).await?.is_some_and(|place| place.is_that_of(schedule)))
    }

    /// None if the firing's thread has been deleted.
    async fn place_of(&self, firing: &Firing) -> chital_store::Result<Option<Place>> {
        let Some(thread) = firing.find_thread(&self.store, &self.owner).await? else { return Ok(None) };
        let is_group_visible = chats::is_group_visible(&thread).await.unwrap_or(false);
        Ok(Some(Place { project: thread.project().await?, is_group_visible }))
    }
}

/// Where a firing has run.
struct Place {
    project: Option<Project>,
    is_group_visible: bool,
}

impl Place {
    fn is_that_of(&self, schedule: &Schedule) -> bool {
        if schedule.reports_to_group() { self.is_group_visible } else { schedule.is_in(self.project.as_ref()) }
    }
}

fn saved_files(run: &Run<'_>, schedule: &Schedule) -> Option<String> {
    let line = |path: &String| {
        let exists = run.session.workspace().is_folder(&format!("{}/{path}", chital_protocol::PROJECT_MOUNT)).is_some();
        format!(
            "- {}{}",
            quoted(path, &run.agent.rights.policy),
            if exists { "" } else { " (missing: it has been deleted from the project)" }
        )
    };
    (!schedule.files.is_empty())
        .then(|| prompt!("firing_saved_files", files = schedule.files.iter().map(line).join("\n")))
}

/// A list of the project's paths. A long one is cut short, and saved whole in a file.
fn list_files(run: &Run<'_>, firing: &str, paths: &[String]) -> String {
    let mut lines =
        paths.iter().take(LISTED_FILES).map(|path| format!("- {}", quoted(path, &run.agent.rights.policy))).join("\n");
    if paths.len() > LISTED_FILES {
        let all = paths.iter().map(|path| quoted(path, &run.agent.rights.policy)).join(",\n");
        let file = save(run, &format!("files-{}.json", text::head(firing, 8)), &format!("[{all}]\n"));
        lines += &format!("\n- and {} more; all are listed in {file}", paths.len() - LISTED_FILES);
    }
    lines
}

/// Returns the file's path, or why there is none.
fn save(run: &Run<'_>, name: &str, text: &str) -> String {
    let saved = run.session.workspace().save_result(name, text.as_bytes());
    saved.unwrap_or_else(|error| format!("a file that could not be written ({error})"))
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// They replace the earlier notes
    notes: Option<String>,
    /// How the stop condition is met. The schedule then never fires again
    stop: Option<String>,
}

#[async_trait]
impl Tool for Briefing {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(TOOL_NAME, prompt!("routine"))
    }

    async fn call(&self, arguments: Arguments, _: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Input { notes, stop }, Self { store, owner, firing }) = (arguments.parse()?, self);
        let stop = stop.filter(|why| !why.trim().is_empty());
        let schedule = super::find(store, owner, &firing.schedule).await?.ok_or("the schedule has been deleted")?;
        let place = self.place_of(firing).await?.filter(|place| place.is_that_of(&schedule));
        let place = place.ok_or("the schedule has moved to another project or chat, so this run cannot change it")?;
        if notes.is_none() && stop.is_none() {
            return Err("give `notes`, `stop` or both".into());
        }
        if notes.as_ref().is_some_and(|notes| notes.len() > MAX_NOTES_BYTES) {
            return Err(
                format!("notes have at most {MAX_NOTES_BYTES} bytes; keep more in a file in the project").into()
            );
        }
        if stop.is_some() && schedule.stop_when.is_none() {
            return Err(
                "this schedule has no stop condition, so only the user can end it; tell them if it should end".into()
            );
        }
        amend(store, owner, &schedule.id, |schedule| {
            // It may have moved since it was read.
            if !place.is_that_of(schedule) {
                return;
            }
            if let Some(notes) = &notes {
                schedule.notes = Some(notes.clone()).filter(|notes| !notes.trim().is_empty());
            }
            if let Some(why) = &stop {
                schedule.end(format!("its stop condition was met: {}", text::one_line(why, 500)));
            }
        })
        .await?;
        let said = match stop {
            Some(_) => "The schedule has ended. Finish this run, and tell the user why it was the last.",
            None => "Saved for the next run.",
        };
        Ok(said.to_owned().into())
    }
}
