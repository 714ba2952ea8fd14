//! Putting threads in projects.

use std::sync::Arc;

use chital_agent::blocking;
use chital_projects::{Checkout, checkout::Settings};
use chital_protocol::{AgentId, Delta, ErrorCode, Owner, Progress, ProjectRole, Status, text};
use chital_runner::{Error, Result, Runner, projects::ProjectSettings};
use chital_store::{Thread, projects::Project};

use crate::{Client, RunRequest, Service, personal};

impl Service {
    /// Moves a thread that is not at work into another project.
    pub async fn move_thread(self: &Arc<Self>, thread: &Thread, project: &Project) -> Result<()> {
        if thread.status().await? == Status::Running || !thread.open_runs(1).await?.is_empty() {
            let why = format!("thread `{}` has a run that has not ended; wait for it, or cancel it", thread.id());
            return Err(Error::Refused(ErrorCode::ThreadBusy, why));
        }
        // Taking the lock closes an idle environment, which first saves what it has changed in the old project.
        let runner = self.runner();
        let _journal = self.threads.lock(&runner, thread).await?;
        if let Some(old) = thread.project().await?.filter(|old| old.id != project.id && old.role > ProjectRole::Read) {
            let settings = Settings { project: old.id, rules: runner.config.snapshots.clone(), ..Settings::default() };
            let folder = runner.home.working_folder(thread);
            let changes = blocking(move || Checkout::open(&folder, settings).scan().unwrap_or_default()).await;
            if let Some(path) = changes.paths().next().map(|path| text::one_line(path, 200)) {
                let why = format!("the thread has changes that its project has not saved, such as {path}");
                return Err(Error::Usage(format!("{why}; have its agent save or delete them first")));
            }
        }
        Ok(thread.move_to(Some(project)).await?)
    }

    /// Puts a new thread in the project that the request names. Fails if an older thread is in another.
    pub(crate) async fn place_thread(&self, thread: &Thread, request: &RunRequest) -> Result<()> {
        let Some(name) = &request.project else { return Ok(()) };
        let wanted = self.requested_project(thread.owner(), request).await?;
        if thread.project().await?.map(|own| own.id).as_ref() == wanted.as_ref().map(|project| &project.id) {
            return Ok(());
        }
        match thread.last_seq().await? {
            0 => Ok(thread.move_to(wanted.as_ref()).await?),
            _ => Err(Error::Usage(format!(
                "thread `{}` is not in the project `{name}`; move it there first",
                thread.id()
            ))),
        }
    }

    /// The project that the request names, unless that name is empty. Fails if the user has no such project.
    pub async fn requested_project(&self, user: &Owner, request: &RunRequest) -> Result<Option<Project>> {
        let Some(name) = request.project.as_deref().filter(|name| !name.is_empty()) else { return Ok(None) };
        Ok(Some(self.store.find_project(user, name).await?))
    }

    /// Adapts `runner` to the thread's project, if it has one.
    pub(crate) async fn enter_project(&self, runner: &mut Runner, thread: &Thread, client: &Client) -> Result<()> {
        let Some(mut project) = thread.project().await? else { return Ok(()) };
        let mut settings = ProjectSettings::of(&project)?;
        if settings.follow.is_some() && !runner.context.is_served {
            let warn = |text: &str| (client.observer)(Progress::Delta(AgentId::LEAD, Delta::Warning(text.into())));
            project = self.catch_up_with_folder(project, &warn).await?;
        }
        // The project's agent may be one of its owner's own.
        if let Some(name) = settings.agent.clone().filter(|name| runner.config.agent_type(name).is_err()) {
            let mut agents = personal::agents(runner, &project.owner).await?.into_iter();
            runner.config.agents.extend(agents.find(|(other, _)| *other == name));
        }
        settings.model = settings.model.and_then(|name| runner.config.current_model(&name));
        runner.enter_project(project, settings);
        Ok(())
    }
}
