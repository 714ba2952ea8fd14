//! What is stored beside a task's thread: the parts of the host that it has been given.

use std::path::PathBuf;

use chital_protocol::Given;
use chital_service::{
    Result,
    store::{
        Thread,
        tables::{self, Row, Stored, Table},
    },
};
use serde::{Deserialize, Serialize};

use crate::Setup;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub given: Given,
    /// The granted folders from which the task has had files.
    pub folders: Vec<PathBuf>,
    /// The id of the project in which it began.
    pub project: Option<String>,
}

impl Stored for Grants {
    const TABLE: Table = tables::MCP_TASKS;
}

impl Grants {
    /// A task that has seen more than the user grants now could pass that on. `now_in` is the id of the project that its
    /// thread is in, since the user may have moved it.
    pub fn are_within(&self, Setup { request, folders, project, .. }: &Setup, now_in: Option<&String>) -> bool {
        (self.project.is_none() || self.project == *project)
            && (now_in.is_none() || now_in == self.project.as_ref())
            && self.given.mounts.iter().all(|mount| request.given.mounts.contains(mount))
            && self.given.hosts.iter().all(|host| request.given.hosts.contains(host))
            && self.folders.iter().all(|used| folders.iter().any(|folder| used.starts_with(folder)))
    }
}

pub struct Task {
    pub thread: Thread,
    pub grants: Row<Grants>,
}

impl Task {
    /// None if the thread is no task, or the caller may not reach it.
    pub async fn read(setup: &Setup, thread: Thread) -> Result<Option<Self>> {
        let grants = thread.table::<Grants>().row(thread.id().as_str()).await?;
        let Some(grants) = grants else { return Ok(None) };
        let now_in = thread.project().await?.map(|project| project.id);
        Ok(grants.value.are_within(setup, now_in.as_ref()).then_some(Self { thread, grants }))
    }

    /// Records that the task gets files from these folders. False if its grants have changed since they were read.
    pub async fn add_folders(&self, folders: &[PathBuf]) -> Result<bool> {
        let old = &self.grants.value;
        let mut new = old.clone();
        new.folders.extend(folders.iter().filter(|folder| !old.folders.contains(folder)).cloned());
        Ok(new.folders == old.folders || self.thread.table().replace(&self.grants, &new).await?)
    }
}
