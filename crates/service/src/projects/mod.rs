//! Managing projects: making, describing, changing, sharing and removing them, and putting threads in them.

pub mod files;
mod host;

use std::sync::Arc;

use chital_agent::blocking;
use chital_projects::{Checkout, checkout::Settings};
pub use chital_projects::{checkout::Unsaved, host::Added, paths};
use chital_protocol::{AgentId, DEFAULT_PROJECT, Delta, ErrorCode, Given, Owner, Progress, ProjectRole, Status, text};
pub use chital_runner::projects::{MAX_INSTRUCTION_BYTES, ProjectSettings};
use chital_runner::{Confinement, Error, Result, Runner, confinement::mounts, projects::check_instructions};
use chital_store::{Thread, projects::Project};
use chital_workspace::Workspace;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::host::FOLLOWING_PERIOD;
use crate::{Caller, Client, RunRequest, Service, personal};

const MAX_PROJECTS: usize = 1000;
const MAX_MEMBERS: usize = 1000;
const MAX_NAME_CHARS: usize = 100;

#[derive(Debug, Serialize, JsonSchema)]
pub struct ProjectSummary {
    pub id: String,
    pub name: String,
    pub is_default: bool,
    pub owner: String,
    /// The caller's role.
    pub role: ProjectRole,
    /// The number and the size of its files.
    pub files: u64,
    pub bytes: u64,
    /// The size of all versions, with the trash.
    pub stored_bytes: u64,
    /// Rises with every change to its files.
    pub revision: i64,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ProjectDetails {
    #[serde(flatten)]
    pub summary: ProjectSummary,
    pub instructions: String,
    pub settings: ProjectSettings,
    /// The users, other than the owner, with whom it is shared.
    pub members: Vec<Member>,
    /// Why no files arrive from the followed folder just now.
    pub folder_problem: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Member {
    pub email: String,
    pub role: ProjectRole,
}

impl Service {
    pub async fn projects(&self, user: &Owner) -> Result<Vec<ProjectSummary>> {
        let mut summaries = Vec::new();
        for project in self.store.projects(user).await? {
            summaries.push(self.project_summary(&project).await?);
        }
        Ok(summaries)
    }

    pub async fn project_details(&self, project: &Project) -> Result<ProjectDetails> {
        let mut members = Vec::new();
        for (member, role) in project.members().await? {
            members.push(Member { email: self.email_of(&member).await?, role });
        }
        let (summary, settings) = (self.project_summary(project).await?, ProjectSettings::of(project)?);
        let folder_problem = self.folder_problem(project).await?;
        Ok(ProjectDetails { summary, instructions: project.instructions.clone(), settings, members, folder_problem })
    }

    async fn project_summary(&self, project: &Project) -> Result<ProjectSummary> {
        let Project { role, file_count, file_bytes, stored_bytes, revision, created_at, .. } = *project;
        Ok(ProjectSummary {
            id: project.id.clone(),
            name: project.name.clone(),
            is_default: project.is_default(),
            owner: self.email_of(&project.owner).await?,
            files: file_count,
            bytes: file_bytes,
            role,
            stored_bytes,
            revision,
            created_at,
        })
    }

    /// The first admin's data is stored under the name `default`, which would mean nothing to other members.
    pub(crate) async fn email_of(&self, user: &Owner) -> Result<String> {
        let account = if *user == Owner::default() { self.store.accounts().find(user).await? } else { None };
        Ok(account.map_or_else(|| user.as_str().into(), |account| account.email))
    }

    pub async fn create_project(&self, owner: &Owner, name: &str, instructions: &str) -> Result<Project> {
        let name = checked_name(name)?;
        check_instructions(instructions)?;
        if self.store.projects(owner).await?.iter().filter(|it| it.owner == *owner).count() >= MAX_PROJECTS {
            return Err(Error::Usage(format!("a user has at most {MAX_PROJECTS} projects; remove one")));
        }
        let project = self.store.create_project(owner, &name).await?;
        project.replace_instructions(instructions.trim()).await?;
        Ok(project.refreshed().await?)
    }

    pub async fn rename_project(&self, project: &Project, name: &str) -> Result<()> {
        refuse_if_default(project, "renamed")?;
        Ok(project.rename(&checked_name(name)?).await?)
    }

    /// With `replaces`, fails if those are no longer the project's instructions.
    pub async fn set_project_instructions(&self, project: &Project, text: &str, replaces: Option<&str>) -> Result<()> {
        check_instructions(text)?;
        let is_current = replaces.is_none_or(|old| old == project.instructions);
        if is_current && project.replace_instructions(text.trim()).await? {
            return Ok(());
        }
        Err(Error::Refused(ErrorCode::Outdated, "someone else has changed the instructions meanwhile".into()))
    }

    /// Refuses settings under which a thread could not run.
    pub async fn set_project_settings(
        &self,
        project: &Project,
        caller: &Caller,
        mut new: ProjectSettings,
    ) -> Result<()> {
        project.require(ProjectRole::Owner)?;
        let old = ProjectSettings::of(project).unwrap_or_default();
        if !caller.is_operator && new.widens(&old) {
            let why = "only an admin may give a project folders of the host, or rules other than `deny` and `tools.ask`, \
                 or remove a rule from a project that has those";
            return Err(Error::Refused(ErrorCode::Forbidden, why.into()));
        }
        let mut runner = self.runner_for(&project.owner).await?;
        if new.mounts != old.mounts {
            new.mounts = mounts::checked(new.mounts, &runner.home)?;
        }
        if new.follow != old.follow {
            new.follow = new.follow.map(|folder| host::checked_folder(&runner, &folder)).transpose()?;
        }
        if new.model.is_some() || new.agent.is_some() {
            runner.role_models(&new.complete(Default::default())).await?;
        }
        if new.skills != old.skills {
            let catalog = runner.library(&project.owner).load();
            if let Some(name) = new.skills.iter().flatten().find(|name| catalog.get(name).is_none()) {
                return Err(Error::Usage(format!("there is no skill `{}`", text::one_line(name, 80))));
            }
        }
        runner.enter_project(project.clone(), new.clone());
        Confinement::new(&runner, Given::default()).await?;
        Ok(project.set_settings(&serde_json::to_value(new)?).await?)
    }

    pub async fn share_project(self: &Arc<Self>, project: &Project, user: &Owner, role: ProjectRole) -> Result<()> {
        project.require(ProjectRole::Owner)?;
        refuse_if_default(project, "shared")?;
        let member = self.store.accounts().owner_of(user).await?;
        let problem = if role == ProjectRole::Owner {
            "a project is shared to `read` or to `write`".into()
        } else if member == project.owner {
            format!("{} owns the project", user.as_str())
        } else if self.store.accounts().find(&member).await?.is_none() {
            format!("there is no account for {}", user.as_str())
        } else if project.members().await?.len() >= MAX_MEMBERS {
            format!("a project has at most {MAX_MEMBERS} members")
        } else {
            let is_demoted = project.members().await?.iter().any(|(other, old)| *other == member && *old > role);
            let threads = if is_demoted { project.threads(Some(&member)).await? } else { Vec::new() };
            return self.take_access(&threads, project.share(&member, role)).await;
        };
        Err(Error::Usage(problem))
    }

    /// Takes a member out of a project. Their threads stay theirs, without a project.
    pub async fn unshare_project(self: &Arc<Self>, project: &Project, user: &Owner) -> Result<()> {
        let member = self.store.accounts().owner_of(user).await?;
        let threads = if member == project.owner { Vec::new() } else { project.threads(Some(&member)).await? };
        if !self.take_access(&threads, project.unshare(&member)).await? {
            return Err(Error::Refused(
                ErrorCode::NotFound,
                format!("the project is not shared with {}", user.as_str()),
            ));
        }
        Ok(())
    }

    /// Makes a change by which `threads` lose some of their project. A run and its sandbox keep what they began with, so
    /// they are stopped: first to save their work, and again in case one began meanwhile.
    async fn take_access<T>(
        self: &Arc<Self>,
        threads: &[Thread],
        change: impl Future<Output = chital_store::Result<T>>,
    ) -> Result<T> {
        self.stop_with_sandboxes(threads).await?;
        let outcome = change.await?;
        self.stop_with_sandboxes(threads).await.map(|()| outcome)
    }

    async fn stop_with_sandboxes(self: &Arc<Self>, threads: &[Thread]) -> Result<()> {
        let runner = self.runner();
        for thread in threads {
            match self.stop(thread).await.and(self.threads.lock(&runner, thread).await) {
                // A thread that is still in use has been told to stop, and one that is gone needs nothing.
                Err(error) if ![ErrorCode::ThreadBusy, ErrorCode::NotFound].contains(&error.code()) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes a project with its files. Its threads stay, without a project.
    pub async fn delete_project(self: &Arc<Self>, project: &Project) -> Result<()> {
        refuse_if_default(project, "removed")?;
        self.remove_project(project).await
    }

    pub(crate) async fn remove_project(self: &Arc<Self>, project: &Project) -> Result<()> {
        self.take_access(&project.threads(None).await?, project.delete()).await?;
        let cache = self.runner().project_caches().join(&project.id);
        let _ = blocking(move || Workspace::delete(&cache)).await;
        if self.role.is_local() {
            return Ok(self.store.purge().await?);
        }
        // If this is interrupted, `tidy` does the rest.
        let store = self.store.clone();
        tokio::spawn(async move { store.purge().await });
        Ok(())
    }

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

fn checked_name(name: &str) -> Result<String> {
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_odd = name.contains(|c: char| c == '/' || c.is_control()) || name.starts_with(['-', '.']);
    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || is_odd {
        let rule = format!("1 to {MAX_NAME_CHARS} characters, has no `/`, and does not begin with `-` or `.`");
        return Err(Error::Usage(format!("a project's name has {rule}")));
    }
    if name == DEFAULT_PROJECT { Err(chital_store::Error::ProjectExists(name).into()) } else { Ok(name) }
}

fn refuse_if_default(project: &Project, done: &str) -> Result<()> {
    match project.is_default() {
        true => Err(Error::Usage(format!("the default project cannot be {done}; make another one for that"))),
        false => Ok(()),
    }
}
