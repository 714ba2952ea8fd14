//! The tools of MCP servers. A thread's servers are started by its first run, and live as long as its environment.

use std::sync::Arc;

use async_trait::async_trait;
use chital_mcp_client::{Connections, Setup, Spawner, State, Status};
use chital_protocol::{Delta, Owner, text};
use chital_tools::mcp::{self, Servers};
use tokio::sync::OnceCell;

use crate::{
    AgentBuilder, Confinement, DeclaredTool, Environment, Extension, Finding, Health, Resource, Result, RunSetup,
    Runner, confinement::servers::Confined, finding,
};

pub struct Mcp;

impl Extension for Mcp {
    fn tools(&self) -> Vec<DeclaredTool> {
        DeclaredTool::allowed(&[mcp::READ_RESOURCE])
    }

    async fn prepare_run(&self, run: &mut RunSetup<'_>) -> Result<()> {
        let (runner, environment) = (&run.factory.runner, &run.factory.environment);
        let connected = environment.resource(Connected::default);
        if connected.0.initialized() {
            return Ok(());
        }
        runner.integrations.faults.iter().for_each(|fault| run.session.tell(Delta::Warning(fault.clone())));
        if runner.integrations.servers.is_empty() {
            return Ok(());
        }
        // A confined server sees only the folders that are there when it starts.
        let is_made = |mount| environment.writer.with_state(|shared| shared.copies.contains(mount));
        if !environment.confinement.rights.copies.iter().all(is_made) {
            run.factory.lead().await?.attach(run.session, run.stop).prepare_files(run.message.is_some()).await?;
        }
        run.session.tell(Delta::Status("Starting the MCP servers".into()));
        let confined = environment.sandboxes.as_ref().map(|all| all.servers.clone());
        let Some(connections) = run.stop.run_until_cancelled(connect(runner, confined)).await else { return Ok(()) };
        for status in connections.statuses() {
            if let State::Failed(error) = &status.state {
                run.session.tell(Delta::Warning(error.to_string()));
            }
        }
        let _ = connected.0.set(Arc::new(Servers::new(connections)));
        Ok(())
    }

    async fn install(&self, agent: &mut AgentBuilder<'_>) {
        let Some(servers) = servers(agent.environment) else { return };
        let policy = &agent.environment.confinement.rights.policy;
        let remote = mcp::tools(&servers, agent.spec.model.supports_vision(), &|name| agent.may_use(name), policy);
        agent.add_tools(remote.tools);
        agent.add_to_prompt(&remote.section);
        agent.deferred_tools = remote.deferred;
    }

    async fn diagnose(&self, runner: &Runner, _: &Owner) -> Vec<Finding> {
        try_servers(runner).await
    }
}

#[derive(Default)]
struct Connected(OnceCell<Arc<Servers>>);

#[async_trait]
impl Resource for Connected {
    fn is_live(&self) -> bool {
        self.0.initialized()
    }

    async fn close(&self) {
        if let Some(servers) = self.0.get() {
            servers.connections.close().await;
        }
    }
}

/// The thread's servers, once they have been started.
pub(super) fn servers(environment: &Environment) -> Option<Arc<Servers>> {
    environment.resource(Connected::default).0.get().cloned()
}

/// Connects to all servers. A server's failure is reported in its status.
async fn connect(runner: &Runner, confined: Option<Arc<Confined>>) -> Connections {
    let mut names = runner.tool_names();
    if super::browser::may_be_replaced(&runner.config.permissions) {
        names.retain(|name| !name.starts_with(chital_tools::browser::PREFIX));
    }
    let reserved: Vec<&str> = names.iter().map(String::as_str).collect();
    let sandbox = confined.filter(|it| it.launcher.is_confined()).map(|it| it as Arc<dyn Spawner>);
    let folder = runner.config.file.as_deref().and_then(|file| file.parent()).filter(|it| it.is_dir());
    let folder = folder.unwrap_or(runner.home.path());
    let setup = Setup { env: &chital_config::variable, sandbox, folder, reserved: &reserved };
    Connections::connect(&runner.integrations.servers, setup).await
}

/// Starts each server outside any thread, and says how that went.
pub async fn try_servers(runner: &Runner) -> Vec<Finding> {
    let mut found: Vec<_> = runner.integrations.faults.iter().map(|it| finding("mcp", Health::Failed, it)).collect();
    let (Ok(confinement), Ok(scratch)) =
        (Confinement::new(runner, Default::default()).await, tempfile::tempdir_in(runner.home.path()))
    else {
        return found;
    };
    let connections = connect(runner, confinement.servers_alone(runner, scratch.path().into())).await;
    for Status { name, state, .. } in connections.statuses() {
        let check = format!("mcp {name}");
        match state {
            State::Ready(ready) => found.push(finding(&check, Health::Ok, text::count(ready.tools, "tool"))),
            State::Failed(error) => found.push(finding(&check, Health::Failed, error)),
            State::Disabled => {}
        }
    }
    connections.close().await;
    found
}
