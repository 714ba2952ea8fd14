//! `acp` and `mcp`, through which another program drives Chital. Standard output carries only the protocol.

use std::{
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use chital_protocol::{AgentId, Approval, MountMode, transcript::Item};
use chital_service::{
    Error, Result, Role, RunRequest, Service,
    config::{self, Config, Home},
};
use tokio::fs::File;

use super::{App, run::prepare_out};
use crate::{
    Exit, approver,
    args::{Global, RunOptions},
    display::{Detail, Transcript},
    interrupts::Interrupts,
};

impl App {
    pub(super) async fn acp(&self, in_place: bool, options: RunOptions, warnings: Vec<String>) -> anyhow::Result<Exit> {
        let setup = chital_acp::Setup {
            service: self.service.clone(),
            runner: self.runner.clone(),
            owner: self.global.user.clone(),
            request: options.request(),
            out: out_folder(&options)?,
            mode: if in_place { MountMode::Rw } else { MountMode::Copy },
            warnings,
            describe: approver::describe,
        };
        let interrupts = Interrupts::and_termination()?;
        chital_acp::serve(setup, stream(io::stdin())?, stream(io::stdout())?, &interrupts.stop).await?;
        Ok(Exit::Done)
    }
}

pub(super) async fn mcp(
    global: Global,
    home: Home,
    config: Config,
    folders: &[PathBuf],
    elicits: bool,
    options: RunOptions,
) -> anyhow::Result<Exit> {
    let (listener, events) = chital_mcp_server::listen();
    let service = Service::open(home, config, Role::Private, listener).await?;
    let owner = service.store.accounts().owner_of(&global.user).await?;
    // The path must be absolute, since the person pastes suggested commands into a terminal in another folder.
    let config = global.config.as_deref().map(std::path::absolute).transpose()?;
    let setup = chital_mcp_server::Setup {
        service: service.clone(),
        owner: owner.clone(),
        // Memory holds the user's other conversations, and would take the caller's words for theirs.
        request: RunRequest { without_memory: true, ..options.request() },
        project: service.requested_project(&owner, &options.request()).await?.map(|project| project.id),
        out: out_folder(&options)?,
        folders: folders.iter().map(|folder| granted(folder)).collect::<Result<_>>()?,
        elicits,
        words: Box::new(Global { config, json: false, user: owner }),
    };
    let interrupts = Interrupts::and_termination()?;
    let served =
        chital_mcp_server::serve(setup, events, stream(io::stdin())?, stream(io::stdout())?, &interrupts.stop).await;
    service.close().await;
    Ok(served.map(|()| Exit::Done)?)
}

impl chital_mcp_server::Words for Global {
    fn approval(&self, id: &str, approval: &Approval) -> String {
        approver::describe(id, approval)
    }

    fn command(&self, words: &[&str]) -> String {
        Global::command(self, words)
    }

    fn progress(&self, items: &[Item]) -> Vec<String> {
        let mut transcript = Transcript::new(Detail::Progress, AgentId::LEAD, None);
        items.iter().flat_map(|item| transcript.item_lines(item)).map(|(_, line)| line).collect()
    }
}

fn out_folder(options: &RunOptions) -> Result<Option<PathBuf>> {
    prepare_out(options)?;
    Ok(options.out.as_ref().and_then(|out| out.canonicalize().ok()))
}

fn granted(folder: &Path) -> Result<PathBuf> {
    let real = config::expand(folder).canonicalize().and_then(|real| match real.to_str() {
        Some(_) if real.is_dir() => Ok(real),
        _ => Err(io::Error::other("it is not a folder with a UTF-8 path")),
    });
    real.map_err(|error| Error::Usage(format!("cannot use {} for --files: {error}", folder.display())))
}

fn stream(standard: impl AsFd) -> io::Result<File> {
    Ok(File::from_std(standard.as_fd().try_clone_to_owned()?.into()))
}
