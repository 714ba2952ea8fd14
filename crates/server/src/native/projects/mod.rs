//! Projects, their settings and their members.

mod files;
mod text;

use axum::http::StatusCode;
use chital_protocol::{Owner, ProjectRole};
use chital_service::{
    projects::{KeptSignIn, ProjectDetails, ProjectSettings, ProjectSummary},
    store::{Thread, projects::Project},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{documents, files::Source, preview};
use crate::http::{Api, Call, Json, Result};

pub fn routes(api: &mut Api) {
    api.section("Projects");
    api.member("GET /api/v1/projects", "The caller's projects, and those that are shared with them", list);
    api.member("POST /api/v1/projects", "Make a project", create);
    api.member(
        "GET /api/v1/projects/{project}",
        "A project, by its id or name, with its settings and members",
        details,
    );
    api.member("PATCH /api/v1/projects/{project}", "Set its name, instructions or settings", change);
    api.member("DELETE /api/v1/projects/{project}", "Remove it with its files. Its threads are kept", delete);
    api.member("PUT /api/v1/projects/{project}/members/{email}", "Share it with a member, to read or to write", share);
    api.member("DELETE /api/v1/projects/{project}/members/{email}", "Take a member out of it, or leave it", unshare);
    api.member("GET /api/v1/projects/{project}/sign-ins", "The browser's sign-ins that the caller has kept", sign_ins);
    api.member("DELETE /api/v1/projects/{project}/sign-ins/{site}", "Forget one of them", forget_sign_in);
    files::routes(api);
    text::routes(api);
    documents::project_routes(api);
    preview::project_routes(api);
}

/// The project that the path names as `{project}`, as the caller sees it.
pub async fn project(call: &Call) -> Result<Project> {
    Ok(call.store().find_project(call.owner()?, call.name("project")).await?)
}

/// A version of a project's file, with the handle through which its content is read.
pub async fn open(project: &Project, path: &str, revision: Option<i64>) -> Result<(Thread, Source)> {
    let content = chital_service::projects::files::content(project, path, revision).await?;
    Ok((project.blobs().clone(), Source::Stored(content)))
}

async fn list(call: Call, (): ()) -> Result<Json<Vec<ProjectSummary>>> {
    Ok(Json(call.service().projects(call.owner()?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewProject {
    name: String,
    #[serde(default)]
    instructions: String,
}

async fn create(call: Call, Json(new): Json<NewProject>) -> Result<(StatusCode, Json<ProjectDetails>)> {
    let service = call.service();
    let project = service.create_project(call.owner()?, &new.name, &new.instructions).await?;
    Ok((StatusCode::CREATED, Json(service.project_details(&project).await?)))
}

async fn details(call: Call, (): ()) -> Result<Json<ProjectDetails>> {
    Ok(Json(call.service().project_details(&project(&call).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProjectChange {
    name: Option<String>,
    instructions: Option<String>,
    /// The instructions as the caller has read them. If someone has changed them since, the request is refused.
    previous_instructions: Option<String>,
    /// Replaces all settings.
    settings: Option<ProjectSettings>,
}

async fn change(call: Call, Json(change): Json<ProjectChange>) -> Result<Json<ProjectDetails>> {
    let (service, project) = (call.service(), project(&call).await?);
    if change.name.is_some() {
        project.require(ProjectRole::Owner)?;
    }
    if let Some(settings) = change.settings {
        service.set_project_settings(&project, &call.caller(), settings).await?;
    }
    if let Some(instructions) = &change.instructions {
        service.set_project_instructions(&project, instructions, change.previous_instructions.as_deref()).await?;
    }
    if let Some(name) = change.name.filter(|name| *name != project.name) {
        service.rename_project(&project, &name).await?;
    }
    Ok(Json(service.project_details(&project.refreshed().await?).await?))
}

async fn delete(call: Call, (): ()) -> Result<()> {
    Ok(call.service().delete_project(&project(&call).await?).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sharing {
    role: ProjectRole,
}

async fn share(call: Call, Json(Sharing { role }): Json<Sharing>) -> Result<Json<ProjectDetails>> {
    let (project, member) = (project(&call).await?, call.name("email").parse::<Owner>()?);
    call.service().share_project(&project, &member, role).await?;
    Ok(Json(call.service().project_details(&project).await?))
}

async fn unshare(call: Call, (): ()) -> Result<()> {
    let (project, member) = (project(&call).await?, call.name("email").parse::<Owner>()?);
    Ok(call.service().unshare_project(&project, &member).await?)
}

async fn sign_ins(call: Call, (): ()) -> Result<Json<Vec<KeptSignIn>>> {
    Ok(Json(call.service().sign_ins(&project(&call).await?).await?))
}

async fn forget_sign_in(call: Call, (): ()) -> Result<()> {
    Ok(call.service().forget_sign_in(&project(&call).await?, call.name("site")).await?)
}
