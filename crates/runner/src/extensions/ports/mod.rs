//! Lets the user open the ports on which the agent listens, and starts a served app again when they ask for it.
//!
//! Nothing restarts an app of its own accord. The checks end the sandbox so that no process changes what they have
//! passed, and a restart needs the thread's lock, so it cannot come before the run and its receipt are over.

mod listeners;
mod tool;

use std::sync::Arc;

use chital_agent::{AgentState, Concurrency, Hooks, Run, ThreadState, ToolOutput};
use chital_policy::{Action, Policy, Setting};
use chital_protocol::{
    Decision, ErrorCode, ToolCall, Verdict,
    ports::{APP_SERVED, PageHost, ServedApp},
    prompt, text,
};
use chital_sandbox::Sandbox;
use chital_store::Thread;
use tokio_util::sync::CancellationToken;

use self::{
    listeners::{Listeners, StartedBy},
    tool::PreviewTool,
};
use super::{projects, shell};
use crate::{
    AgentBuilder, DeclaredTool, Environment, Error, Extension, OpenThread, Result, Runner, confinement::kept_rules,
    worker::plan,
};

const TOOL: &str = "preview";

pub struct Ports;

impl Extension for Ports {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[TOOL])
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let environment = agent.environment.clone();
        let Some((listeners, jobs)) = Listeners::of(&environment).zip(shell::jobs_of(&environment, agent.spec.id))
        else {
            return;
        };
        if agent.spec.id.is_lead() && agent.may_use("bash") && agent.has_large_window() {
            agent.add_tool(PreviewTool { listeners: listeners.clone(), jobs });
        }
        agent.add_hooks(PortHooks { environment, listeners });
    }
}

struct PortHooks {
    environment: Arc<Environment>,
    listeners: Arc<Listeners>,
}

impl Hooks for PortHooks {
    /// Without this notice, the lead would start a second server and find its port taken.
    async fn on_run_start(&self, run: &mut Run<'_>, _: bool) -> chital_agent::Result<()> {
        if !run.session.id().is_lead() {
            return Ok(());
        }
        // The run may mend what made a start fail.
        self.listeners.forget_ended();
        for ServedApp { port, command, .. } in self.listeners.take_started_by_user() {
            let notice = prompt!("preview_started_by_user", command = text::one_line(&command, 200), port = port);
            run.session.notify(run.notice(&notice)).await?;
        }
        Ok(())
    }

    async fn after_call(&self, run: &Run<'_>, _: &ToolCall, _: Concurrency, output: &mut ToolOutput) {
        // A job may begin to listen at any time.
        if shell::jobs_of(&self.environment, run.session.id()).is_some_and(|jobs| jobs.has_running()) {
            self.environment.announcer.announce();
        }
        // The state keeps only the newest event of a name, so each repeats the earlier apps.
        output.events.iter_mut().for_each(|event| tool::add_earlier_apps(event, run.session.state()));
    }
}

/// The apps that the lead has served, the newest last.
pub fn served_apps(lead: &AgentState) -> Vec<ServedApp> {
    ServedApp::all_in(lead.custom.get(APP_SERVED))
}

/// The hosts that the thread's pages may reach, under the rules that its next run would have.
pub async fn page_hosts(runner: &Runner, thread: &Thread, shared: &ThreadState) -> Result<Vec<PageHost>> {
    let rules = kept_rules::rules_for(runner, thread, shared, &Default::default()).await?;
    let setting = Setting { hosts: shared.given.hosts.clone(), ..Setting::default() };
    Ok(Policy::new(&rules.permissions, setting).map_err(Error::Usage)?.page_hosts(&shared.grants))
}

/// Starts the app that was served on `port`, unless it is running. It does not wait for the app to listen.
/// Returns the sandbox that it runs in. If the last start failed, this reports that failure instead, once.
pub async fn start_app(runner: &Runner, open: &OpenThread, port: u16) -> Result<Arc<Sandbox>> {
    let (lead, refused) = (open.session.state(), |code, why: &str| Error::Refused(code, why.into()));
    let app = served_apps(lead).into_iter().find(|app| app.port == port).ok_or_else(|| not_served(port))?;
    // Recovery credits the changes that it finds to the call that was cut off.
    if lead.run.is_some() && lead.outcome().is_none() {
        return Err(refused(ErrorCode::Conflict, "the thread's run was cut off; resume it, and then open the app"));
    }
    let no_shell = || refused(ErrorCode::Invalid, "the app cannot be started, since no sandbox works here");
    let environment = open.environment().ok_or_else(no_shell)?;
    let listeners = Listeners::of(environment).ok_or_else(no_shell)?;
    if listeners.is_running(port).await {
        return Ok(listeners.sandbox.clone());
    }
    if let Some(failure) = listeners.take_failure(port).await {
        return Err(refused(ErrorCode::UpstreamFailed, &failure));
    }

    // The rules may have changed since the environment was made.
    let shared = environment.writer.with_state(Clone::clone);
    let (current, _) = plan(runner, open.thread(), &shared, &Default::default()).await?;
    let (policy, grants) = (&current.rights.policy, &shared.grants);
    let is_approved = |it: &Decision| app.approved.contains(&it.to_string()) || grants.contains(&it.grant());
    let is_refused = |it: &Decision| it.verdict == Verdict::Deny || it.verdict == Verdict::Ask && !is_approved(it);
    if let Some(decision) = policy.judge(TOOL, &actions(&app.command)).into_iter().find(is_refused) {
        let why = format!("the rule `{}` no longer lets the app's command run", decision.rule);
        return Err(refused(ErrorCode::Forbidden, &why));
    }
    let workspace = open.session.workspace();
    let has_no_links = policy.rule_roots().try_for_each(|path| workspace.check_no_link(path));
    has_no_links.map_err(|error| Error::Usage(error.to_string()))?;
    let project = open.runner.context.project.as_ref();
    environment.refresh_project(project, projects::pull_for(lead, project), &CancellationToken::new()).await?;

    let started = listeners.start(app, StartedBy::User).await;
    started.map_err(|error| refused(ErrorCode::UpstreamFailed, &error.to_string()))?;
    environment.announcer.announce();
    Ok(listeners.sandbox.clone())
}

pub fn not_served(port: u16) -> Error {
    let why = format!("nothing listens on port {port} of the thread's sandbox; ask the agent to serve the app");
    Error::Refused(ErrorCode::NotFound, why)
}

/// The tool runs a command, so a rule on `bash` holds for it too.
fn actions(command: &str) -> Vec<Action> {
    vec![Action::Tool("bash".into()), Action::Command(command.into())]
}
