//! Projects, their settings and their members.

use chital_service::store::projects::Project;

use crate::http::{Api, Call, Result};

pub fn routes(_: &mut Api) {}

/// The project that the path names as `{project}`, as the caller sees it.
pub async fn project(call: &Call) -> Result<Project> {
    Ok(call.store().find_project(call.owner()?, call.name("project")).await?)
}
