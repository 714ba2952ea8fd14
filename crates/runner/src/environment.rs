//! What a thread's agents work in: its sandbox, and whatever extensions keep running for it.
//!
//! An environment belongs to a thread, not to a run. [`Threads`](crate::Threads) keeps it while the thread is idle.

use std::{any::Any, io, sync::Arc};

use async_trait::async_trait;
use chital_agent::ThreadWriter;
use chital_projects::checkout::{Pull, Pushed};
use chital_protocol::{
    AgentId, ErrorCode, MountMode,
    live::{Attachment, Offer},
};
use chital_sandbox::Sandbox;
use chital_store::projects::Project;
use chital_team::Team;
use chital_tools::documents::{Cache, Converter};
use chital_workspace::{Options, Workspace};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Confinement, Error, Result, Runner,
    client::CurrentClient,
    confinement::{Sandboxes, mounts},
    live::{self, Announcer, Presence, Stream},
    projects::ProjectFolder,
};

/// State that an extension keeps in an environment. An environment has at most one resource of each type.
#[async_trait]
pub trait Resource: Any + Send + Sync {
    /// Whether closing it would lose something, which is a reason to keep the environment.
    fn is_live(&self) -> bool {
        false
    }

    /// Whether it may change the thread's files between runs.
    fn has_background_work(&self) -> bool {
        false
    }

    /// Called when an agent's work is over. Ends what that agent has left running.
    async fn release_agent(&self, _agent: AgentId) {}

    /// What its user can attach to now. Other processes see it once [`Environment::announcer`] has been told.
    async fn offers(&self) -> Vec<Offer> {
        Vec::new()
    }

    /// A stream to `target`, or None if this resource has no such thing. An error's text is shown to the user.
    async fn attach(&self, _target: &Attachment) -> Option<io::Result<Stream>> {
        None
    }

    async fn close(&self) {}
}

pub struct Environment {
    pub writer: Arc<ThreadWriter>,
    pub confinement: Confinement,
    pub converter: Arc<Converter>,
    pub project: ProjectFolder,
    pub announcer: Announcer,
    pub(crate) presence: Presence,
    pub(crate) team: Arc<Team>,
    pub(crate) sandboxes: Option<Sandboxes>,
    pub(crate) client: Arc<CurrentClient>,
    resources: Mutex<Vec<Arc<dyn Resource>>>,
}

impl Environment {
    /// Nothing is started until an agent needs it.
    pub(crate) async fn new(
        runner: &Arc<Runner>,
        writer: Arc<ThreadWriter>,
        confinement: Confinement,
        options: Options,
        client: Arc<CurrentClient>,
    ) -> Self {
        let converted = runner.home.working_folder(writer.thread()).join("converted");
        Self {
            converter: Arc::new(runner.converter(converted.clone(), Cache::Folder(converted)).await),
            project: ProjectFolder::open(runner, &writer, &confinement),
            team: Team::new(writer.clone(), runner.config.subagents),
            sandboxes: confinement.sandboxes(runner, &writer, options, client.clone()),
            announcer: Announcer::new(runner.clone(), writer.thread().clone()),
            presence: Presence::default(),
            resources: Mutex::default(),
            writer,
            confinement,
            client,
        }
    }

    /// The sandbox that all of the thread's agents use. None if no back end works here.
    pub fn sandbox(&self) -> Option<&Arc<Sandbox>> {
        self.sandboxes.as_ref().map(|all| &all.shared)
    }

    /// The resource of this type, which is made when it is first asked for.
    pub fn resource<T: Resource>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut all = self.resources.lock();
        let found = all.iter().find_map(|resource| (resource.clone() as Arc<dyn Any + Send + Sync>).downcast().ok());
        found.unwrap_or_else(|| {
            let made = Arc::new(make());
            all.push(made.clone());
            made
        })
    }

    /// Saves the changes in the project's folder, and fetches those of others up to `project`'s revision at least.
    pub async fn refresh_project(
        &self,
        project: Option<&Project>,
        what: Pull,
        stop: &CancellationToken,
    ) -> Result<Pushed> {
        // A sandbox enforces a rule by a mount on its file, which would be lost if that file were replaced.
        let is_exposed = what == Pull::Everything && self.project.has_rules() && self.project.is_behind(project);
        if let Some(sandbox) = self.sandbox().filter(|_| is_exposed) {
            sandbox.stop().await;
        }
        self.project.refresh(project, what, stop).await
    }

    pub(crate) async fn offers(&self) -> Vec<Offer> {
        let resources = self.all_resources();
        futures::future::join_all(resources.iter().map(|resource| resource.offers())).await.concat()
    }

    pub(crate) async fn attach(&self, target: &Attachment) -> Result<Stream> {
        for resource in self.all_resources() {
            if let Some(attached) = resource.attach(target).await {
                let failed = |error| format!("cannot attach to the thread's {target}: {error}");
                let stream = attached.map_err(|error| Error::Refused(ErrorCode::UpstreamFailed, failed(error)))?;
                self.presence.audit(self.writer.thread(), target).await?;
                return Ok(self.presence.track(stream, target));
            }
        }
        Err(live::not_running(target))
    }

    pub(crate) fn has_memory_mount(&self) -> bool {
        self.confinement.mounts.iter().any(|mount| mount.mode == MountMode::Memory)
    }

    /// Whether closing it would lose something.
    pub(crate) fn is_live(&self) -> bool {
        self.sandbox().is_some_and(|sandbox| sandbox.is_running())
            || self.has_memory_mount()
            || self.all_resources().iter().any(|resource| resource.is_live())
    }

    pub(crate) fn has_background_work(&self) -> bool {
        self.all_resources().iter().any(|resource| resource.has_background_work())
    }

    pub(crate) async fn release_agent(&self, agent: AgentId) {
        for resource in self.all_resources() {
            resource.release_agent(agent).await;
        }
    }

    /// Ends every process in the environment, without writing to the journal.
    pub(crate) async fn shut_down(&self) {
        self.announcer.withdraw();
        if let Some(sandbox) = self.sandbox() {
            sandbox.stop().await;
        }
        let resources = std::mem::take(&mut *self.resources.lock());
        futures::future::join_all(resources.iter().map(|resource| resource.close())).await;
    }

    pub(crate) fn empty_memory_mounts(&self) {
        let _ = Workspace::delete(&mounts::memory_folder(self.writer.thread()));
    }

    fn all_resources(&self) -> Vec<Arc<dyn Resource>> {
        self.resources.lock().clone()
    }
}
