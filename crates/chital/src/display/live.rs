//! Showing a run while it goes on.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use chital_protocol::{AgentId, Delta, Event, Observer, Progress, Record, Tally, ThreadId, text};
use chital_service::AgentState;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{Detail, Transcript, aside, harmless, warning};

const BAR_WIDTH: u64 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Progress on standard error.
    Lines,
    /// The same, and the model's words on standard output as they come.
    Chat,
    /// Events on standard output.
    Json,
}

#[derive(Clone)]
pub struct Live(Arc<Mutex<Screen>>);

struct Screen {
    mode: Mode,
    thread: Option<ThreadId>,
    transcript: Transcript,
    /// There is one only on a terminal, and only while there is something to wait for.
    spinner: Option<ProgressBar>,
    /// The end of the reply that is arriving.
    arriving: String,
    /// A streamed reply has left the cursor in mid-line.
    is_mid_line: bool,
    last_status: String,
    /// What this process has spent.
    tally: Tally,
    /// While a question is open, the output that waits until it is closed.
    held: Option<Vec<HeldOutput>>,
    has_events: bool,
}

enum HeldOutput {
    Record(Box<Record>),
    /// A piece of the lead's reply in a chat, where no record repeats it.
    Text(String),
}

#[derive(Serialize)]
struct Tagged<'a> {
    thread: Option<&'a ThreadId>,
    #[serde(flatten)]
    record: &'a Record,
}

impl Live {
    pub fn new(mode: Mode, thread: Option<ThreadId>) -> Self {
        Self(Arc::new(Mutex::new(Screen {
            mode,
            transcript: Transcript::new(Detail::Progress, AgentId::LEAD, thread.clone()),
            thread,
            spinner: None,
            arriving: String::new(),
            is_mid_line: false,
            last_status: String::new(),
            tally: Tally::default(),
            held: None,
            has_events: false,
        })))
    }

    pub fn observer(&self) -> Observer {
        let live = self.clone();
        Arc::new(move |progress| match progress {
            Progress::Committed(record) => live.record(record),
            Progress::Delta(agent, delta) => live.screen().delta(agent, delta),
            Progress::NextMessage { .. } => {}
        })
    }

    /// An observer for work outside a run. It shows statuses and warnings, but no model's words.
    pub fn statuses(&self) -> impl Fn(Delta) + Send + Sync {
        |delta| {
            if matches!(delta, Delta::Status(_) | Delta::Progress { .. } | Delta::Warning(_) | Delta::CodedWarning(..))
            {
                self.screen().delta(AgentId::LEAD, delta);
            }
        }
    }

    pub fn record(&self, record: &Record) {
        self.screen().record(record);
    }

    /// Notes the calls that an earlier process left open, so that their results can be shown with their names.
    pub fn remember_open_calls(&self, state: &AgentState) {
        if let Some(step) = state.step.as_ref().filter(|_| state.open_calls().next().is_some()) {
            let event = Event::ModelReplied { step: step.number, reply: step.reply.clone() };
            self.screen().transcript.lines(&Record { seq: 0, at: Default::default(), agent: state.agent, event });
        }
    }

    pub fn has_events(&self) -> bool {
        self.screen().has_events
    }

    /// Removes the spinner and ends an unfinished line, so that other output can follow.
    pub fn settle(&self) {
        self.screen().settle();
    }

    /// Holds back output until the guard is dropped, so that other agents do not write over a question.
    pub fn hold(&self) -> Held<'_> {
        let mut screen = self.screen();
        screen.settle();
        screen.held.get_or_insert_default();
        Held(self)
    }

    /// What has been spent since this was last called. None if no step was taken.
    pub fn tally(&self) -> Option<String> {
        Some(std::mem::take(&mut self.screen().tally)).filter(|tally| tally.steps > 0).map(|tally| tally.to_string())
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Held<'a>(&'a Live);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut screen = self.0.screen();
        for output in screen.held.take().into_iter().flatten() {
            match output {
                HeldOutput::Record(record) => screen.record(&record),
                HeldOutput::Text(words) => screen.delta(AgentId::LEAD, Delta::Text(words)),
            }
        }
    }
}

impl Screen {
    fn record(&mut self, record: &Record) {
        if let Some(held) = self.held.as_mut().filter(|_| self.mode != Mode::Json) {
            return held.push(HeldOutput::Record(Box::new(record.clone())));
        }
        self.has_events = true;
        self.tally.count(&record.event);
        if self.mode == Mode::Json {
            return super::json(&Tagged { thread: self.thread.as_ref(), record });
        }
        let mut lines = self.transcript.lines(record);
        if !record.agent.is_lead() && lines.is_empty() {
            return;
        }
        if record.agent.is_lead() && matches!(record.event, Event::ModelReplied { .. }) {
            self.arriving.clear();
            lines.retain(|_| self.mode != Mode::Chat);
        }
        if !lines.is_empty() || self.is_mid_line || matches!(record.event, Event::RunStopped { .. }) {
            self.settle();
        }
        for (style, line) in lines {
            aside(style.for_stderr().apply_to(harmless(&line)));
        }
        let batch = self.transcript.batches().min_by_key(|batch| &batch.id);
        let batch = batch.map(|it| (it.to_string(), it.completed + it.failed, it.total));
        match &record.event {
            Event::RunStopped { .. } if record.agent.is_lead() => {}
            _ if let Some((status, done, total)) = batch.filter(|_| io::stderr().is_terminal()) => {
                self.delta(AgentId::LEAD, Delta::Progress { status, done: done.into(), total: total.into() });
            }
            _ if !record.agent.is_lead() => self.spin("Sub-agents are at work"),
            Event::TaskEnded { .. } | Event::CallStarted { .. } => self.spin("Running"),
            Event::RunStarted { .. }
            | Event::RunResumed { .. }
            | Event::CallFinished { .. }
            | Event::Compacted { .. } => self.spin("Thinking"),
            _ => {}
        }
    }

    fn delta(&mut self, agent: AgentId, delta: Delta) {
        let who = if agent.is_lead() { String::new() } else { format!("{agent}: ") };
        match delta {
            Delta::Progress { status, done, total } if io::stderr().is_terminal() => {
                let filled = (done.saturating_mul(BAR_WIDTH) / total.max(1)).min(BAR_WIDTH);
                let bar: String = (0..BAR_WIDTH).map(|at| if at < filled { '█' } else { '░' }).collect();
                self.delta(agent, Delta::Status(format!("{bar} {status}")));
            }
            Delta::Progress { status, .. } => {
                self.delta(agent, Delta::Status(status.split(": ").next().unwrap_or_default().into()))
            }
            Delta::Text(words) if self.mode == Mode::Chat && agent.is_lead() => {
                if let Some(held) = &mut self.held {
                    return held.push(HeldOutput::Text(words));
                }
                self.clear_spinner();
                let _ = io::stdout().write_all(harmless(&words).as_bytes()).and_then(|()| io::stdout().flush());
                self.is_mid_line = words.chars().last().map_or(self.is_mid_line, |last| last != '\n');
            }
            Delta::Text(_) | Delta::Reasoning(_) | Delta::Status(_) if !agent.is_lead() || self.held.is_some() => {}
            Delta::Text(words) | Delta::Reasoning(words) if self.spinner.is_some() => {
                self.arriving = text::tail(&format!("{}{words}", self.arriving), 100).into();
                self.spin(&text::one_line(&self.arriving, 100));
            }
            Delta::Text(_) | Delta::Reasoning(_) | Delta::Output(..) => {}
            Delta::Retry { reason, wait } => {
                self.settle();
                self.arriving.clear();
                warning(&format!("{who}{reason}. Asking again in {:.1} s", wait.as_secs_f64()));
                self.spin("Waiting for the model");
            }
            Delta::Status(status) if io::stderr().is_terminal() => self.spin(&text::one_line(&status, 200)),
            // In a pipe, a status that differs only in its figures is not worth another line.
            Delta::Status(status) => {
                let words = status.replace(|c: char| !c.is_alphabetic(), "");
                if std::mem::replace(&mut self.last_status, words.clone()) != words {
                    super::note(&status);
                }
            }
            Delta::Warning(text) | Delta::CodedWarning(_, text) => {
                self.settle();
                warning(&format!("{who}{text}"));
            }
        }
    }

    fn spin(&mut self, message: &str) {
        if io::stderr().is_terminal() && self.mode != Mode::Json && self.held.is_none() {
            let start = || {
                let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {msg:.dim}");
                let spinner =
                    ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                spinner.enable_steady_tick(Duration::from_millis(100));
                spinner
            };
            // The line ends short of the edge. Otherwise an echoed `^C` would wrap it, and it could not be cleared.
            let width = usize::from(console::Term::stderr().size().1).saturating_sub(12);
            self.spinner.get_or_insert_with(start).set_message(console::truncate_str(message, width, "…").into_owned());
        }
    }

    fn clear_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn settle(&mut self) {
        self.clear_spinner();
        if std::mem::take(&mut self.is_mid_line) {
            super::out("");
        }
    }
}
