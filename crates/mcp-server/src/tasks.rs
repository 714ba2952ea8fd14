//! Starting, messaging, stopping, rewinding and listing tasks. Each message is stored before the caller is answered.

use std::{collections::HashMap, path::PathBuf};

use chital_protocol::{AgentId, EffortSetting, ErrorCode, Outcome, Status, ThreadId, prompt, text};
use chital_service::{
    Caller, Command, ContractRequest, HostFiles, RunRequest, Stopped, WhenBusy,
    conversations::mentions,
    new_thread_id,
    store::{Summary, Thread},
    uploads,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Refusal, Result, Setup,
    attachments::{self, Attachment, Received},
    following::Warnings,
    report::{Stage, TaskState},
    task::{Grants, Task},
    waiting::Asked,
};

pub const PAGE: usize = 50;
const MAX_UNFINISHED: usize = 200;

pub struct Tasks {
    pub setup: Setup,
    pub warnings: Warnings,
    pub asked: Mutex<Asked>,
    pub unfinished: Mutex<HashMap<ThreadId, Thread>>,
    /// Held while outputs are copied to `--out`.
    pub copying: tokio::sync::Mutex<()>,
    /// Held while a message is stored, so that it takes only its own uploads and a retry sees it.
    sending: tokio::sync::Mutex<()>,
}

/// What `start_task` or `send_message` was given.
pub struct Message {
    pub text: Option<String>,
    pub files: Vec<Attachment>,
    pub contract: ContractRequest,
    pub effort: Option<EffortSetting>,
    /// A UUID made from the caller's idempotency key. It becomes the id of the run, and of a new task.
    pub key: Option<String>,
    /// Whether it waits until the current job has ended, instead of steering that job.
    pub waits_its_turn: bool,
}

impl Tasks {
    pub fn new(setup: Setup, warnings: Warnings) -> Self {
        Self {
            setup,
            warnings,
            asked: Mutex::default(),
            unfinished: Mutex::default(),
            copying: Default::default(),
            sending: Default::default(),
        }
    }

    pub async fn find(&self, id: &str) -> Result<Task> {
        let missing = || Refusal(prompt!("no_such_task", id = text::one_line(id, 80)));
        match self.setup.service.thread(&self.setup.owner, &id.parse().map_err(|_| missing())?).await {
            Err(error) if error.code() == ErrorCode::NotFound => Err(missing()),
            thread => Task::read(&self.setup, thread?).await?.ok_or_else(missing),
        }
    }

    pub async fn start(&self, message: Message) -> Result<Value> {
        let Setup { service, owner, request, .. } = &self.setup;
        // `--effort` is only a task's first effort, so that a later message does not undo the caller's own.
        let message = Message { effort: message.effort.or(request.effort), ..message };
        let id: ThreadId = message.key.as_ref().and_then(|key| key.parse().ok()).unwrap_or_else(new_thread_id);
        let key = message.key.as_deref();
        if self.is_queued(key).await?
            && let Ok(task) = self.find(id.as_str()).await
        {
            return self.send(task, message).await;
        }
        if self.unfinished.lock().len() >= MAX_UNFINISHED {
            return Err(Refusal(format!("{MAX_UNFINISHED} tasks are unfinished. Wait for one, or cancel one.")));
        }
        let mut grants =
            Grants { given: request.given.clone(), folders: Vec::new(), project: self.setup.project.clone() };
        grants.folders = self.folders_of_mentioned(&message, &grants).await?;
        let request = self.request_for(&message, &grants).await?;
        request.check_for_new_thread(&service.runner_for(owner).await?, &HostFiles::default()).await?;
        let thread = service.store.find_or_create(owner, &id).await?;
        let stored = async {
            // The caller is another agent, which gets the user's project only if `--project` names it.
            thread.move_to(None).await?;
            let received = attachments::receive(&self.setup, &thread, message.files).await?;
            grants.folders.extend(received.folders.iter().cloned());
            let _sending = self.sending.lock().await;
            self.queue(&thread, request, received, key).await?;
            // The grants make the thread a task. They come last, so that a crash leaves no task without a run.
            Result::<()>::Ok(thread.table().add(thread.id().as_str(), &grants).await.map(drop)?)
        };
        if let Err(refusal) = stored.await {
            if thread.newest_run().await?.is_none() {
                service.execute(&thread, &Caller::default(), Command::Delete).await?;
            }
            return Err(refusal);
        }
        Ok(self.acknowledge(&self.find(id.as_str()).await?.thread))
    }

    pub async fn send(&self, mut task: Task, message: Message) -> Result<Value> {
        let Setup { service, owner, .. } = &self.setup;
        let changed = || Refusal("The task changed meanwhile, and nothing was sent. Make the call again.".into());
        let folders = self.folders_of_mentioned(&message, &task.grants.value).await?;
        if !folders.is_empty() {
            task.add_folders(&folders).await?.then_some(()).ok_or_else(changed)?;
            task = self.find(task.thread.id().as_str()).await?;
        }
        let (thread, key) = (&task.thread, message.key.as_deref());
        let is_plain = message.files.is_empty() && message.contract == ContractRequest::default();
        if message.text.is_none() && !is_plain {
            return Err(Refusal("Files and terms of delivery need a `message` that says what they are for.".into()));
        }
        if message.text.is_none() && message.waits_its_turn {
            return Err(Refusal("`queue` needs a `message`.".into()));
        }
        let request = self.request_for(&message, &task.grants.value).await?;
        let files = if self.is_queued(key).await? { Vec::new() } else { message.files };
        let received = attachments::receive(&self.setup, thread, files).await?;

        let sending = self.sending.lock().await;
        // A retry must become the same command as the first time, whatever the task is doing by now.
        let was_queued = self.is_queued(key).await?;
        let was_steering = match key {
            Some(key) => service.store.reply_to(owner, key).await?.is_some(),
            None => false,
        };
        let state = TaskState::of(service, thread).await?;
        let may_resume = matches!(state.stage, Stage::Paused | Stage::Rewound | Stage::Failed | Stage::Blocked);
        let is_held_up =
            state.stage == Stage::Paused || state.outcome.as_ref().is_some_and(Outcome::waits_for_a_person);
        match message.text {
            _ if was_queued => self.queue(thread, request, received, key).await?,
            // The message would replace the unfinished job, or be taken for the answer to its question.
            Some(_) if message.waits_its_turn && is_held_up => return Err(Refusal(prompt!("cannot_queue"))),
            Some(text) if was_steering || state.outcome.is_none() && !message.waits_its_turn => {
                if !is_plain {
                    return Err(Refusal(prompt!("busy")));
                }
                if message.effort.is_some() {
                    return Err(Refusal("A job at work keeps its `effort`. Leave that out, or set `queue`.".into()));
                }
                let steer = Command::Steer { agent: AgentId::LEAD, text };
                service.execute_once(thread, &Caller::default(), steer, key).await?;
            }
            None if !may_resume && message.effort.is_some() => {
                return Err(Refusal("There is nothing to resume, so `effort` needs a `message`.".into()));
            }
            None if !may_resume => {}
            None if state.queued.is_empty() && service.view(thread).await?.lead.run.is_none() => {
                return Err(Refusal("The task never began. Send the whole job again as `message`.".into()));
            }
            _ if !task.add_folders(&received.folders).await? => return Err(changed()),
            _ => self.queue(thread, request, received, key).await?,
        }
        drop(sending);
        match TaskState::of(service, thread).await? {
            state if state.stage == Stage::Working => Ok(self.acknowledge(thread)),
            state => {
                self.follow(thread);
                self.report(thread, state).await
            }
        }
    }

    pub async fn cancel(&self, id: &str) -> Result<Value> {
        self.halt(self.find(id).await?.thread, Command::Cancel).await
    }

    pub async fn pause(&self, id: &str) -> Result<Value> {
        let thread = self.find(id).await?.thread;
        // A crashed task has no run to stop until it is resumed, which would otherwise happen after this.
        self.resume_if_crashed(&thread).await?;
        self.halt(thread, Command::Stop).await
    }

    async fn halt(&self, thread: Thread, command: Command) -> Result<Value> {
        let service = &self.setup.service;
        let stopped = service.execute(&thread, &Caller::default(), command).await?.stopped;
        let mut report = self.report(&thread, TaskState::of(service, &thread).await?).await?;
        if stopped == Stopped::NotYet {
            report["next"] = prompt!("next_cancelling").into();
        }
        Ok(report)
    }

    pub async fn rewind(&self, id: &str, step: u32) -> Result<Value> {
        let (service, thread) = (&self.setup.service, self.find(id).await?.thread);
        let state = TaskState::of(service, &thread).await?;
        if state.outcome.is_none() || !state.queued.is_empty() {
            return Err(Refusal(prompt!("cannot_rewind")));
        }
        let left_out =
            service.execute(&thread, &Caller::default(), Command::Rewind(step.into())).await?.position.left_out;
        // The step may be one that waits for an approval.
        self.follow(&thread);
        let mut report = self.report(&thread, TaskState::of(service, &thread).await?).await?;
        if !left_out.is_empty() {
            report["not_rewound"] = left_out.keys().take(PAGE).map(|path| path.short()).collect();
        }
        Ok(report)
    }

    pub async fn list(&self, offset: usize) -> Result<Value> {
        let all = self.summaries().await?;
        let mut page = Vec::new();
        for Summary { id, title, updated_at, status, .. } in all.iter().skip(offset).take(PAGE) {
            let thread = self.find(id).await?.thread;
            let newest = thread.newest_run().await?;
            // Most tasks are done, and that can be told without reading their journals.
            let is_done = *status == Status::Done
                && newest.as_ref().is_none_or(|run| run.last_seq.is_some())
                && thread.open_runs(1).await?.is_empty();
            let stage = match is_done {
                true => Stage::Done,
                false => TaskState::of(&self.setup.service, &thread).await?.stage,
            };
            if stage == Stage::Working {
                self.follow(&thread);
            }
            let message = newest.filter(|_| title.is_empty()).and_then(|run| RunRequest::of(&run).ok()?.message);
            let title = text::one_line(message.as_ref().unwrap_or(title), 200);
            page.push(json!({"task_id": id, "status": stage, "title": title, "updated_at": updated_at}));
        }
        Ok(crate::files::paged("tasks", page, offset, all.len()))
    }

    /// The tasks that the caller may reach, the most recently active first.
    pub async fn summaries(&self) -> Result<Vec<Summary>> {
        let Setup { service, owner, .. } = &self.setup;
        let grants = service.store.table::<Grants>().of(owner).all().await?;
        let grants: HashMap<_, _> = grants.into_iter().map(|row| (row.id, row.value)).collect();
        let mut all = service.store.threads(owner).await?;
        all.retain(|summary| {
            let now_in = summary.project.as_ref().map(|project| &project.id);
            grants.get(&summary.id).is_some_and(|grants| grants.are_within(&self.setup, now_in))
        });
        Ok(all)
    }

    /// A mention passes on what another task has seen. So the caller may mention only its own tasks, and the task that
    /// gets the message then counts as having had files from their folders, which this returns.
    async fn folders_of_mentioned(&self, message: &Message, grants: &Grants) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for id in mentions(message.text.as_deref().unwrap_or_default()) {
            let Grants { given, folders: used, project } = self.find(id.as_str()).await?.grants.value;
            if given.mounts.iter().any(|mount| !grants.given.mounts.contains(mount))
                || given.hosts.iter().any(|host| !grants.given.hosts.contains(host))
                || project.is_some() && project != grants.project
            {
                return Err(Refusal(format!(
                    "Task `{id}` has mounts, hosts or a project that this one lacks. Start a new task."
                )));
            }
            folders.extend(used);
        }
        folders.sort();
        folders.dedup();
        Ok(folders)
    }

    /// Refuses a message whose checks would get round the user's rules, since the caller may approve nothing.
    async fn request_for(&self, message: &Message, grants: &Grants) -> Result<RunRequest> {
        let request = RunRequest {
            message: message.text.clone(),
            contract: message.contract.clone(),
            effort: message.effort,
            given: grants.given.clone(),
            project: grants.project.clone(),
            ..self.setup.request.clone()
        };
        match request.objection_to_checks(&self.setup.service.runner_for(&self.setup.owner).await?).await? {
            Some(decision) => Err(Refusal(prompt!("check_refused", decision = decision, rule = decision.rule))),
            None => Ok(request),
        }
    }

    async fn is_queued(&self, key: Option<&str>) -> Result<bool> {
        let Some(key) = key else { return Ok(false) };
        Ok(self.setup.service.store.run(&self.setup.owner, key).await?.is_some())
    }

    async fn queue(&self, thread: &Thread, request: RunRequest, received: Received, key: Option<&str>) -> Result<()> {
        let service = &self.setup.service;
        let has_files = !received.files.is_empty() && !self.is_queued(key).await?;
        let names = if has_files { service.keep_uploads(thread, received.files).await? } else { Vec::new() };
        // The request's mounts and hosts come from the user's command line, not from the caller.
        let queued =
            service.execute_once(thread, &Caller::operator(), Command::queue(request, WhenBusy::Enqueue), key).await;
        if queued.is_err() {
            uploads::remove(&service.runner(), thread, &names).await?;
        }
        Ok(queued.map(drop)?)
    }

    fn acknowledge(&self, thread: &Thread) -> Value {
        self.follow(thread);
        json!({"task_id": thread.id(), "status": Stage::Working, "next": prompt!("next_working")})
    }
}
