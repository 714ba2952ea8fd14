//! Listing and forgetting the browser's sign-ins that a user has kept in a project.

use chital_protocol::{ErrorCode, text};
use chital_runner::{Error, Result};
use chital_store::projects::Project;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Service;

#[derive(Debug, Serialize, JsonSchema)]
pub struct KeptSignIn {
    pub site: String,
    pub kept_at: DateTime<Utc>,
}

impl Service {
    /// The user's own. Other members' are never listed, not even to the project's owner.
    pub async fn sign_ins(&self, project: &Project) -> Result<Vec<KeptSignIn>> {
        Ok(project.sign_ins().await?.into_iter().map(|it| KeptSignIn { site: it.site, kept_at: it.kept_at }).collect())
    }

    /// A browser that has the sign-in drops it before its next action.
    pub async fn forget_sign_in(&self, project: &Project, site: &str) -> Result<()> {
        if project.forget_sign_in(site).await? {
            return Ok(());
        }
        let why = format!("you have kept no sign-in at `{}` in `{}`", text::one_line(site, 100), project.name);
        Err(Error::Refused(ErrorCode::NotFound, why))
    }
}
