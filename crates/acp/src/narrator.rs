//! A thread's transcript as session updates, the same while a turn goes on and when it is replayed.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, ImageContent, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ResourceLink,
    SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, UsageUpdate,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use chital_protocol::{
    AgentId, CallId, Change, Delta, Effect, Event, FilePath, Image, Outcome, Question, Receipt, Record, Status, Todo,
    TodoStatus, ToolResult, Verdict, text,
    transcript::{Call, CallState, Item, ItemBody},
};
use chital_service::{
    TranscriptReader,
    files::{Difference, Tree},
    timeline,
};
use itertools::Itertools;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use crate::{Result, calls, paths, session::Session};

/// Nearly all results are shorter, since the model's are cut too.
const RESULT_BYTES: usize = 60_000;

pub enum RunEvent {
    Record(Box<Record>),
    Delta(AgentId, Delta),
    /// The narrator answers this once it has sent all that came before.
    Flush(oneshot::Sender<()>),
    End,
}

pub struct Narrator<'a> {
    session: &'a Session,
    transcript: TranscriptReader,
    /// The thread's files as of the last event.
    files: Tree,
    /// The size of the lead's context window, while a turn goes on. None in a replay.
    window: Option<u32>,
    /// The calls that the editor takes to be unfinished, and whether each was announced with a diff.
    open: BTreeMap<(AgentId, CallId), bool>,
    /// The end of the reply so far, which may be the start of a path.
    held: String,
    /// Some of the reply that is on its way has been sent.
    has_streamed: bool,
    status: String,
}

pub async fn replay(session: &Session) -> Result<()> {
    let mut narrator = Narrator::new(session, Tree::default(), None);
    let records = session.thread.records().await?;
    for record in timeline::lineage(&records) {
        narrator.record(record).await?;
    }
    match session.thread.status().await? {
        Status::Crashed | Status::Interrupted => session.note("The run was cut off. `/resume` goes on with it."),
        Status::Running => session.note("Another process is at work on this session."),
        _ => {}
    }
    narrator.finish();
    session.note_unapplied(&session.view().await?.shared);
    Ok(())
}

impl<'a> Narrator<'a> {
    pub fn new(session: &'a Session, files: Tree, window: Option<u32>) -> Self {
        Self {
            session,
            transcript: TranscriptReader::new(&session.thread),
            files,
            window,
            open: BTreeMap::new(),
            held: String::new(),
            has_streamed: false,
            status: String::new(),
        }
    }

    pub async fn follow(&mut self, mut events: mpsc::UnboundedReceiver<RunEvent>) -> Result<()> {
        loop {
            match events.recv().await {
                Some(RunEvent::Record(record)) => self.record(&record).await?,
                Some(RunEvent::Delta(agent, delta)) => self.delta(agent, delta),
                Some(RunEvent::Flush(reached)) => _ = reached.send(()),
                Some(RunEvent::End) | None => return Ok(()),
            }
        }
    }

    /// Marks the unfinished calls as failed, so that the editor does not show them as running.
    pub fn finish(&mut self) {
        self.release();
        for (agent, call) in std::mem::take(&mut self.open).into_keys() {
            self.update(agent, call, ToolCallUpdateFields::new().status(ToolCallStatus::Failed));
        }
    }

    fn delta(&mut self, agent: AgentId, delta: Delta) {
        match delta {
            Delta::Text(piece) if agent.is_lead() => {
                self.has_streamed = true;
                self.held += &piece;
                let settled = paths::take_settled(&mut self.held);
                self.session.say(&settled);
            }
            Delta::Reasoning(piece) if agent.is_lead() => {
                self.has_streamed = true;
                self.think(piece);
            }
            Delta::Retry { reason, wait } if agent.is_lead() => {
                self.has_streamed = false;
                self.note(&format!("{reason}. The reply starts again in {:.0} s.", wait.as_secs_f64()));
            }
            Delta::Status(status) | Delta::Progress { status, .. } if status != self.status => {
                self.think(format!("{status}\n\n"));
                self.status = status;
            }
            Delta::Output(call, printed) if self.open.contains_key(&(agent, call)) => {
                let content = vec![calls::fenced(&self.session.paths.for_editor(&printed)).into()];
                self.update(agent, call, ToolCallUpdateFields::new().content(content));
            }
            Delta::Warning(warning) | Delta::CodedWarning(_, warning) => self.note(&format!("Warning: {warning}")),
            _ => {}
        }
    }

    async fn record(&mut self, record: &Record) -> Result<()> {
        for Item { agent, body, .. } in self.transcript.apply(record).await? {
            match body {
                // During a turn the editor shows the message itself. A contract brings the same message a second time.
                ItemBody::Message { text, uploads, images, from: None, contract: None } if self.window.is_none() => {
                    self.user_message(&text, &uploads, &images).await?;
                }
                ItemBody::Reply { text, reasoning, .. } if agent.is_lead() => {
                    if !self.has_streamed {
                        self.think(reasoning);
                        self.held = text;
                    }
                    self.release();
                }
                ItemBody::Call(call) => self.call(agent, *call).await?,
                ItemBody::Event { event } => self.event(agent, &event),
                ItemBody::Message { .. } | ItemBody::Reply { .. } => {}
            }
        }
        // Items say nothing of tokens, and a reply without words has none.
        if let (AgentId::LEAD, Event::ModelReplied { reply, .. }) = (record.agent, &record.event) {
            self.has_streamed = false;
            let usage = self.window.map(|window| UsageUpdate::new(reply.usage.total(), window.into()));
            usage.into_iter().for_each(|usage| self.session.send(SessionUpdate::UsageUpdate(usage)));
        }
        self.files.apply(record.event.changes());
        Ok(())
    }

    async fn call(&mut self, agent: AgentId, made: Call) -> Result<()> {
        let Call { call, tool, arguments, state, answer, result, effect, changes, .. } = made;
        match (result, state) {
            (Some(result), _) => self.result(agent, call, &result, &changes).await?,
            (None, CallState::Pending) if answer.is_none() => {
                let announced = calls::announced(self.session, agent, call, &tool, &arguments);
                self.open.insert((agent, call), !announced.content.is_empty());
                self.session.send(SessionUpdate::ToolCall(announced));
            }
            (None, CallState::Running | CallState::Denied) => {
                self.open.entry((agent, call)).or_default();
                self.update(agent, call, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
            }
            (None, _) => {}
        }
        match effect {
            Some(Effect::Todos(todos)) if agent.is_lead() => self.plan(&todos),
            Some(Effect::Presented(paths)) => {
                let links = paths.iter().filter_map(|path| self.link(path));
                links.for_each(|link| self.send(SessionUpdate::AgentMessageChunk, link));
            }
            _ => {}
        }
        Ok(())
    }

    fn event(&mut self, agent: AgentId, event: &Event) {
        match event {
            Event::Judged { decision, .. } if decision.verdict == Verdict::Deny => {
                self.note(&format!("Refused to {decision} ({}).", decision.rule));
            }
            Event::Custom { name, .. } if name == chital_protocol::ports::APP_SERVED => {
                let id = self.session.thread.id();
                self.note(&format!("To open the app, run `chital preview {id} --open` in a terminal."));
            }
            // A turn that only talked needs no receipt.
            Event::Receipt { receipt } if !receipt.checks.is_empty() || receipt.spent.steps > 1 => {
                self.note(&checked(receipt));
            }
            Event::Checked { checks, .. } if agent.is_lead() => {
                checks.iter().filter(|it| !it.passed).for_each(|check| self.note(&format!("Not passed: {check}")));
            }
            Event::RunStopped { outcome } if agent.is_lead() => match outcome {
                Outcome::Asked { question } => self.note(&asked(question)),
                Outcome::OverBudget { summary, .. } => self.note(&format!("{summary}\n\n`/resume` goes on.")),
                Outcome::Sleeping { wait } => self.note(&format!("Waiting {wait}.")),
                Outcome::Blocked { .. } => self.note("Blocked: the job is not done."),
                Outcome::Failed { reason, .. } if self.window.is_none() => self.note(&format!("Failed: {reason}")),
                _ => {}
            },
            _ => {}
        }
    }

    async fn user_message(&self, text: &str, uploads: &[FilePath], images: &[Image]) -> Result<()> {
        self.send(SessionUpdate::UserMessageChunk, self.session.paths.for_editor(text).into());
        for image in images {
            self.send(SessionUpdate::UserMessageChunk, self.image(image).await?);
        }
        uploads.iter().filter_map(|path| self.link(path)).for_each(|it| self.send(SessionUpdate::UserMessageChunk, it));
        Ok(())
    }

    async fn result(&mut self, agent: AgentId, call: CallId, result: &ToolResult, changes: &[Change]) -> Result<()> {
        let differences = changes.iter().map(|it| Difference {
            path: &it.path,
            old: self.files.get(&it.path),
            new: it.entry.as_ref(),
        });
        let mut shown = calls::changes(self.session, differences.collect()).await?;
        let status = if calls::has_failed(result) { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let mut fields = ToolCallUpdateFields::new().status(status);
        // Where no snapshot shows an edit, the diff that it was announced with stays.
        let is_edit = self.open.remove(&(agent, call)) == Some(true) && !result.is_error;
        if !is_edit {
            let words = self.session.paths.for_editor(&text::without_middle(&result.text, RESULT_BYTES));
            shown.content.insert(0, calls::fenced(&words).into());
        }
        for image in &result.images {
            shown.content.push(self.image(image).await?.into());
        }
        fields.content = Some(shown.content).filter(|content| !content.is_empty());
        fields.locations = Some(shown.locations).filter(|locations| !locations.is_empty());
        self.update(agent, call, fields);
        Ok(())
    }

    fn plan(&self, todos: &[Todo]) {
        let entry = |todo: &Todo| {
            let status = match todo.status {
                TodoStatus::Pending => PlanEntryStatus::Pending,
                TodoStatus::InProgress => PlanEntryStatus::InProgress,
                TodoStatus::Completed => PlanEntryStatus::Completed,
            };
            PlanEntry::new(self.session.paths.for_editor(&todo.content), PlanEntryPriority::Medium, status)
        };
        self.session.send(SessionUpdate::Plan(Plan::new(todos.iter().map(entry).collect())));
    }

    async fn image(&self, Image { media_type, content }: &Image) -> Result<ContentBlock> {
        let data = BASE64_STANDARD.encode(self.session.thread.read(*content).await?);
        Ok(ContentBlock::Image(ImageContent::new(data, media_type)))
    }

    fn link(&self, path: &FilePath) -> Option<ContentBlock> {
        let host = self.session.paths.on_host(&path.mounted())?;
        let link = ResourceLink::new(host.file_name()?.to_string_lossy(), Url::from_file_path(&host).ok()?);
        Some(ContentBlock::ResourceLink(link.mime_type(mime_guess::from_path(&host).first_raw().map(String::from))))
    }

    fn release(&mut self) {
        self.session.say(&std::mem::take(&mut self.held));
    }

    fn note(&mut self, words: &str) {
        self.release();
        self.session.note(words);
    }

    fn think(&self, words: String) {
        if !words.is_empty() {
            self.send(SessionUpdate::AgentThoughtChunk, words.into());
        }
    }

    fn send(&self, kind: fn(ContentChunk) -> SessionUpdate, content: ContentBlock) {
        self.session.send(kind(ContentChunk::new(content)));
    }

    fn update(&self, agent: AgentId, call: CallId, fields: ToolCallUpdateFields) {
        let update = ToolCallUpdate::new(calls::id(agent, call), fields);
        self.session.send(SessionUpdate::ToolCallUpdate(update));
    }
}

fn asked(Question { from, question, context, options, .. }: &Question) -> String {
    let asker = (!from.is_lead()).then(|| format!("Sub-agent {from} asks:"));
    let options = options.iter().zip(1..).map(|(option, number)| format!("{number}. {option}"));
    asker.into_iter().chain(context.clone()).chain([question.clone()]).chain(options).join("\n\n")
}

/// What was checked, and what was not.
fn checked(receipt: &Receipt) -> String {
    let passed = receipt.checks.iter().filter(|check| check.passed).map(|check| format!("Passed: {check}"));
    let unchecked = receipt.unchecked.iter().map(|unchecked| format!("Not checked: {unchecked}"));
    let review = receipt.review.iter().map(|spent| format!("The review took {spent}"));
    let lines: Vec<String> = unchecked.chain(review).chain(passed).collect();
    format!("Receipt ({}):\n{}", receipt.assurance(), text::list(lines.into_iter()))
}
