//! `preview`: serves a web app, and journals how, so that its user can open it later too.

use std::{num::NonZeroU16, sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{AgentState, Arguments, Tool, ToolContext, ToolError, ToolOutput};
use chital_policy::Action;
use chital_protocol::{
    Event, ToolSpec, Verdict,
    ports::{APP_SERVED, PageHost, ServedApp},
    prompt,
};
use chital_sandbox::{ConnectError, Job, PROXY_PORT};
use chital_tools::shell::Jobs;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    TOOL, actions,
    listeners::{Listeners, POLL_PERIOD, StartedBy},
    served_apps,
};

const MAX_COMMAND_BYTES: usize = 4000;
/// Beyond this many apps, a thread forgets its oldest.
const MAX_APPS: usize = 8;
const LISTEN_WAIT: Duration = Duration::from_secs(60);

pub struct PreviewTool {
    pub listeners: Arc<Listeners>,
    pub jobs: Arc<Jobs>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    command: String,
    port: NonZeroU16,
}

#[async_trait]
impl Tool for PreviewTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(TOOL, prompt!("preview"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("let the user open your web app")
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let commands = arguments.texts("command").filter(|command| command.len() <= MAX_COMMAND_BYTES);
        commands.flat_map(|command| actions(&command)).collect()
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { command, port } = arguments.parse()?;
        if command.trim().is_empty() || command.len() > MAX_COMMAND_BYTES {
            return Err(format!("the command has 1 to {MAX_COMMAND_BYTES} bytes; put a longer one in a script").into());
        }
        if port.get() == PROXY_PORT {
            return Err(ConnectError::Reserved(PROXY_PORT).into());
        }
        let rights = &context.pass.rights;
        // The call has been admitted, so a person has approved whatever the policy asks about.
        let asked = rights.policy.judge(TOOL, &actions(&command)).into_iter().filter(|it| it.verdict == Verdict::Ask);
        let writable = rights.writable().map(|paths| paths.iter().map(|it| it.trim_end_matches('/').into()).collect());
        let app = ServedApp { port: port.get(), command, writable, approved: asked.map(|it| it.to_string()).collect() };

        let started = self.serve(&app, &context).await?;
        let hosts = context.writer.with_state(|shared| rights.policy.page_hosts(&shared.grants));
        let ready = prompt!("preview_ready", port = app.port, sources = sources(&hosts));
        let event = Event::custom(APP_SERVED, json!({"apps": [app]}));
        Ok(ToolOutput { events: vec![event], ..format!("{started}\n{ready}").trim_start().to_owned().into() })
    }
}

impl PreviewTool {
    /// Returns once the port listens, with what the model should know of the server.
    async fn serve(&self, app: &ServedApp, context: &ToolContext) -> Result<String, ToolError> {
        let mut running = self.listeners.server_of(app.port);
        // One that the user has started is not among the agent's jobs, so the agent could not read or stop it.
        if let Some((old, ..)) = running.take_if(|(_, command, by)| *command != app.command || *by == StartedBy::User) {
            old.kill().await;
        }
        let (job, id) = match running {
            Some((job, ..)) => (job, None),
            None if self.listeners.listens(app.port).await => {
                return Ok(prompt!("preview_taken_over", port = app.port));
            }
            None => {
                let job = self.listeners.start(app.clone(), StartedBy::Agent).await?;
                (job.clone(), Some(self.jobs.add(context.call, &app.command, job)))
            }
        };
        let waiting = tokio::time::timeout(LISTEN_WAIT, self.comes_to_listen(app.port, &job));
        let listens = matches!(context.stop.run_until_cancelled(waiting).await, Some(Ok(true)));
        let output = match id {
            Some(id) => self.jobs.read(&id).await?.result.text,
            None => "The command was already running.".into(),
        };
        if listens {
            return Ok(output);
        }
        let advice = match self.listeners.listening_ports().await {
            _ if !job.is_alive() => "The command has ended.".into(),
            ports if ports.is_empty() => "It must listen on 127.0.0.1 or 0.0.0.0. To wait longer, call again.".into(),
            ports => format!("These ports listen: {}. To wait longer, call again.", ports.iter().join(", ")),
        };
        Err(format!("{}\n{output}", prompt!("preview_not_listening", port = app.port, advice = advice)).into())
    }

    /// Returns false if the job ends first.
    async fn comes_to_listen(&self, port: u16, job: &Job) -> bool {
        while self.listeners.sandbox.connect(port).await.is_err() {
            if tokio::time::timeout(POLL_PERIOD, job.gone()).await.is_ok() {
                return false;
            }
        }
        true
    }
}

fn sources(hosts: &[PageHost]) -> String {
    let name = |PageHost { host, port }: &PageHost| port.map_or(host.clone(), |port| format!("{host}:{port}"));
    match hosts {
        [] => "this port and no other host".into(),
        hosts => format!("this port and only these hosts ({})", hosts.iter().map(name).join(", ")),
    }
}

/// Puts the thread's earlier apps before the one in the tool's event.
pub fn add_earlier_apps(event: &mut Event, lead: &AgentState) {
    if let Event::Custom { name, data } = event
        && name == APP_SERVED
        && let Some(app) = ServedApp::all_in(Some(data)).pop()
    {
        let mut earlier = served_apps(lead);
        earlier.retain(|other| other.port != app.port);
        earlier.push(app);
        *data = json!({"apps": earlier[earlier.len().saturating_sub(MAX_APPS)..]});
    }
}
