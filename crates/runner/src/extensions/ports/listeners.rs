//! The ports of a thread's sandbox, and the commands that were started to serve them.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use chital_protocol::{
    live::{Attachment, Offer},
    ports::ServedApp,
    text,
};
use chital_sandbox::{ConnectError, Exit, Job, Program, Sandbox};
use chital_workspace::Workspace;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{Environment, Resource, live::Stream};

pub const POLL_PERIOD: Duration = Duration::from_millis(50);
/// How long a connection waits for an app that is starting.
const ATTACH_WAIT: Duration = Duration::from_secs(3);
/// How long an app that the user has started may take to listen. It may have to install its packages first.
const START_TIMEOUT: Duration = Duration::from_secs(300);
const SHOWN_OUTPUT_BYTES: usize = 2000;

pub struct Listeners {
    pub sandbox: Arc<Sandbox>,
    workspace: Arc<Workspace>,
    servers: Mutex<HashMap<u16, Server>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartedBy {
    Agent,
    User,
}

struct Server {
    app: ServedApp,
    job: Job,
    started_by: StartedBy,
    /// When the user started it, until it has listened.
    awaited_since: Option<Instant>,
    is_known_to_agent: bool,
}

impl Server {
    fn is_starting(&self) -> bool {
        self.job.is_alive() && self.awaited_since.is_some_and(|since| since.elapsed() < START_TIMEOUT)
    }
}

impl Listeners {
    /// None if the environment has no sandbox.
    pub fn of(environment: &Environment) -> Option<Arc<Self>> {
        let (sandbox, workspace) = (environment.sandbox()?.clone(), environment.writer.workspace().clone());
        Some(environment.resource(|| Self { sandbox, workspace, servers: Mutex::default() }))
    }

    pub async fn start(&self, app: ServedApp, started_by: StartedBy) -> Result<Job, chital_sandbox::Error> {
        // While this lives, snapshots scan the whole working folder.
        let writer = self.workspace.outside_writer();
        let job = self.sandbox.spawn(Program { writable: app.writable.clone(), ..Program::bash(&app.command) }).await?;
        let watched = job.clone();
        tokio::spawn(async move {
            watched.gone().await;
            drop(writer);
        });
        let (port, is_known_to_agent) = (app.port, started_by == StartedBy::Agent);
        let awaited_since = (started_by == StartedBy::User).then(Instant::now);
        let server = Server { app, job: job.clone(), started_by, awaited_since, is_known_to_agent };
        self.servers.lock().insert(port, server);
        Ok(job)
    }

    /// The running job that was started to serve the port, its command, and who started it.
    pub fn server_of(&self, port: u16) -> Option<(Job, String, StartedBy)> {
        let servers = self.servers.lock();
        let server = servers.get(&port).filter(|server| server.job.is_alive())?;
        Some((server.job.clone(), server.app.command.clone(), server.started_by))
    }

    pub async fn listens(&self, port: u16) -> bool {
        self.listening_ports().await.contains(&port)
    }

    pub async fn listening_ports(&self) -> Vec<u16> {
        self.sandbox.status().await.unwrap_or_default().ports
    }

    /// Whether the port listens, or is about to.
    pub async fn is_running(&self, port: u16) -> bool {
        self.offers().await.contains(&Offer::Port { port })
    }

    /// The running apps that the user has started since the last call.
    pub fn take_started_by_user(&self) -> Vec<ServedApp> {
        let mut servers = self.servers.lock();
        let running = servers.values_mut().filter(|server| server.job.is_alive());
        let untold =
            running.filter_map(|it| (!std::mem::replace(&mut it.is_known_to_agent, true)).then(|| it.app.clone()));
        untold.sorted_by_key(|app| app.port).collect()
    }

    /// Says why the user's last start of an app that is not running failed. It says so once, so that their next try
    /// starts the app again.
    pub async fn take_failure(&self, port: u16) -> Option<String> {
        let has_failed = |server: &Server| server.awaited_since.is_some() && server.job.exit() != Some(Exit::Lost);
        let Server { job, .. } = match self.servers.lock().entry(port) {
            Entry::Occupied(server) if has_failed(server.get()) => server.remove(),
            _ => return None,
        };
        let what = match job.is_alive() {
            true => format!("did not listen within {} seconds", START_TIMEOUT.as_secs()),
            false => "ended before it listened".into(),
        };
        job.kill().await;
        let output = String::from_utf8_lossy(&job.output_ending(SHOWN_OUTPUT_BYTES)).into_owned();
        let output = text::spelled_out(&output);
        Some(format!("the app's command {what}.\n\n{output}").trim_end().into())
    }

    pub fn forget_ended(&self) {
        self.servers.lock().retain(|_, server| server.job.is_alive());
    }
}

#[async_trait]
impl Resource for Listeners {
    fn has_background_work(&self) -> bool {
        self.servers.lock().values().any(|server| server.job.is_alive())
    }

    async fn offers(&self) -> Vec<Offer> {
        let mut ports = self.listening_ports().await;
        let servers = self.servers.lock();
        let starting = servers.iter().filter(|(_, server)| server.is_starting());
        ports.extend(starting.map(|(port, _)| port));
        ports.into_iter().sorted().dedup().map(|port| Offer::Port { port }).collect()
    }

    async fn attach(&self, target: &Attachment) -> Option<io::Result<Stream>> {
        let (&Attachment::Port { port }, began) = (target, Instant::now()) else { return None };
        loop {
            match self.sandbox.connect(port).await {
                Ok(connection) => {
                    self.servers.lock().entry(port).and_modify(|server| server.awaited_since = None);
                    return Some(Ok(Box::new(connection)));
                }
                Err(ConnectError::NotRunning | ConnectError::NothingListens(_)) => {}
                Err(error) => return Some(Err(io::Error::other(error))),
            }
            if began.elapsed() >= ATTACH_WAIT || !self.servers.lock().get(&port).is_some_and(Server::is_starting) {
                return None;
            }
            tokio::time::sleep(POLL_PERIOD).await;
        }
    }
}
