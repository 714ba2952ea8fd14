//! `terminal`: types into a command's terminal, and reads what is new there.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_policy::{Action, Typed};
use chital_protocol::{ToolSpec, Verdict, text};
use chital_sandbox::Sandbox;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    DEFAULT_WAIT, State, Terminal,
    keys::{Stroke, strokes},
};
use crate::shell::{DEADLINE_MARGIN, Jobs};

pub const NAME: &str = "terminal";
/// How long a busy program is given to read one key, before the next is typed ahead.
const KEY_WAIT: Duration = Duration::from_secs(1);
/// Ctrl-C, Ctrl-Z and Ctrl-\, which send signals.
const SIGNALS: [char; 3] = ['\x03', '\x1a', '\x1c'];

pub struct TerminalTool {
    pub sandbox: Arc<Sandbox>,
    pub jobs: Arc<Jobs>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Such as job-3.1
    id: String,
    text: Option<String>,
    /// Enter, Tab, Escape, Backspace, Space, Up, Down, Left, Right, Home, End, PageUp, PageDown, Delete, F1, Ctrl-C, Alt-B and the like, or single characters
    keys: Option<Vec<String>>,
    /// The most seconds to wait
    wait: Option<u64>,
    /// Resizes it
    rows: Option<u16>,
    columns: Option<u16>,
}

#[async_trait]
impl Tool for TerminalTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("terminal", seconds = DEFAULT_WAIT.as_secs()))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("type into a command")
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let keys = arguments.get("keys").map(|_| arguments.texts("keys").collect_vec());
        // A call with bad arguments is refused later.
        let strokes = strokes(arguments.texts("text").next().as_deref(), keys.as_deref()).unwrap_or_default();
        let terminal = arguments.texts("id").find_map(|id| self.jobs.terminal(&id).ok());
        let typed = terminal.map(|terminal| terminal.would_enter(strokes.iter().map(|(_, stroke)| stroke)));
        // Typing can do whatever `bash` can, so a rule on that tool holds for it too.
        let as_bash = (!strokes.is_empty()).then(|| Action::Tool("bash".into()));
        as_bash.into_iter().chain(typed.map(Action::Typed)).collect()
    }

    fn deadline(&self) -> Duration {
        self.sandbox.config().timeout() + DEADLINE_MARGIN
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { id, text, keys, wait, rows, columns } = arguments.parse()?;
        let strokes = strokes(text.as_deref(), keys.as_deref())?;
        let terminal = self.jobs.terminal(&id)?;
        let limit = wait.map_or(DEFAULT_WAIT, Duration::from_secs).min(self.sandbox.config().timeout());
        let deadline = Instant::now() + limit;
        // Models that fill in every argument give 0 for none.
        terminal.resize(rows.filter(|rows| *rows > 0), columns.filter(|columns| *columns > 0))?;

        let (state, note) = match terminal.type_in(&strokes, deadline, &context).await {
            Ok(()) if strokes.is_empty() && wait.is_some() => (terminal.wait_for_news(limit, &context).await, None),
            Ok(()) => (terminal.wait(deadline.saturating_duration_since(Instant::now()), &context).await, None),
            Err((sent, why)) => {
                let rest = text::one_line(&strokes[sent..].iter().map(|(name, _)| name).join(" "), 200);
                (terminal.state().await, Some(prompt!("terminal_not_sent", why = why, rest = rest)))
            }
        };
        self.jobs.report(&id, state, note.into_iter().collect()).await
    }
}

impl Terminal {
    /// The lines that these strokes would enter, for the policy to judge.
    fn would_enter<'a>(&self, strokes: impl IntoIterator<Item = &'a Stroke>) -> Typed {
        let traffic = self.traffic.lock();
        let (mut line, mut typed) =
            (traffic.line.clone(), Typed { reader: traffic.reader.clone(), ..Typed::default() });
        line.begin_call();
        strokes.into_iter().for_each(|stroke| line.press(stroke, &mut typed));
        typed
    }

    /// Sends each stroke once the program is ready for it, as a person would. The error has how many were sent, and
    /// why the others were not.
    async fn type_in(
        self: &Arc<Self>,
        strokes: &[(String, Stroke)],
        deadline: Instant,
        context: &ToolContext,
    ) -> Result<(), (usize, &'static str)> {
        let mut last: Option<&Stroke> = None;
        for (sent, (_, stroke)) in strokes.iter().enumerate() {
            let needs_prompt = match last {
                _ if stroke.is(&SIGNALS) => false,
                // A further line is not typed ahead, since it may be meant for a prompt that never comes.
                Some(last) if !last.is(&SIGNALS) => last.is(&['\r']),
                _ => !self.may_type_ahead(&strokes[sent..], context),
            };
            let left = deadline.saturating_duration_since(Instant::now());
            let state = if last.is_none() && !needs_prompt {
                self.state().await
            } else {
                let limit = if needs_prompt { left.max(KEY_WAIT) } else { left.min(KEY_WAIT) };
                self.within(limit, context, self.settle(last.is_some_and(|it| it.is(&['\x1b'])))).await
            };
            let obstacle = match state {
                _ if context.stop.is_cancelled() => Some("the run was stopped"),
                State::Ended => Some("the command has ended"),
                State::Busy if needs_prompt => Some("the program is still busy"),
                _ if Instant::now() > deadline + DEADLINE_MARGIN / 2 => Some("the time is up"),
                _ if self.traffic.lock().unread.has_user_typed => Some("the user has typed; read what is new first"),
                _ if self.update_reader() && !self.is_permitted(&strokes[sent..], context) => {
                    Some("another program reads now, so the rules have to be checked again")
                }
                _ => None,
            };
            if let Some(why) = obstacle {
                return Err((sent, why));
            }
            self.traffic.lock().line.press(stroke, &mut Typed::default());
            let has_application_keys = self.screen.lock().has_application_keys();
            self.send(stroke.code(has_application_keys));
            last = Some(stroke);
        }
        Ok(())
    }

    /// Whether the call's permit covers the rest of its strokes, now that another program reads than the one for which
    /// they were judged. An earlier line may have started a shell.
    fn is_permitted(&self, strokes: &[(String, Stroke)], context: &ToolContext) -> bool {
        permits(context, self.would_enter(strokes.iter().map(|(_, stroke)| stroke)))
    }

    /// Whether the call's permit covers these strokes whichever program reads them. What a busy program leaves unread
    /// goes to the next one, which may be a shell, and a later Enter would run it there.
    fn may_type_ahead(&self, strokes: &[(String, Stroke)], context: &ToolContext) -> bool {
        let enter = Stroke::Text("\r".into());
        let typed = self.would_enter(strokes.iter().map(|(_, stroke)| stroke).chain([&enter]));
        permits(context, Typed { reader: Vec::new(), ..typed })
    }

    /// Returns whether the reader is another than before.
    pub(super) fn update_reader(&self) -> bool {
        let traffic = &mut *self.traffic.lock();
        let has_changed = std::mem::replace(&mut traffic.reader, traffic.newest_reader.clone()) != traffic.reader;
        if has_changed {
            traffic.line.change_reader();
        }
        has_changed
    }
}

fn permits(context: &ToolContext, typed: Typed) -> bool {
    // A skill's limits on commands are checked only when a call is admitted.
    let is_limited = context.allowances.iter().any(|allowance| allowance.commands.is_some());
    if is_limited && (typed.is_for_shell() || typed.scripts().next().is_some()) {
        return false;
    }
    let decisions = context.pass.rights.policy.judge(NAME, &[Action::Typed(typed)]);
    decisions.iter().all(|it| it.verdict == Verdict::Allow || context.pass.has_approved(it))
}
