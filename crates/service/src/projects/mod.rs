//! Managing projects: making, describing, changing and removing them.

pub mod files;
mod host;
mod members;
mod sign_ins;
mod threads;

use std::sync::Arc;

use chital_agent::blocking;
pub use chital_projects::{checkout::Unsaved, host::Added, paths};
use chital_protocol::{DEFAULT_PROJECT, ErrorCode, Given, Owner, ProjectRole, text};
pub use chital_runner::projects::{MAX_INSTRUCTION_BYTES, ProjectSettings};
use chital_runner::{Confinement, Error, Result, confinement::mounts, projects::check_instructions};
use chital_store::projects::Project;
use chital_workspace::Workspace;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::host::FOLLOWING_PERIOD;
pub use self::sign_ins::KeptSignIn;
use crate::{Caller, Service};

const MAX_PROJECTS: usize = 1000;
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
