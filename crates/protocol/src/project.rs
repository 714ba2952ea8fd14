//! Projects, which hold what outlives a thread.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Content;

/// Where agents see the files of their thread's project.
pub const PROJECT_MOUNT: &str = "/mnt/user-data/project";
/// The name of the project that every user has.
pub const DEFAULT_PROJECT: &str = "default";
/// The author of the versions that a project has taken over from the folder that it follows.
pub const FOLLOWED_FOLDER: &str = "folder";

/// What a user may do in a project. Each role may do all that those before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProjectRole {
    /// May read and search the files, and start threads that see them.
    Read,
    /// May change the files, the instructions and the shared facts.
    Write,
    /// May change the settings, share the project, empty its trash and remove it.
    Owner,
}

/// One version of a project's file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileVersion {
    /// The path within the project, such as `contracts/2026/a.pdf`.
    pub path: String,
    /// Rises with every change in the project, so it also identifies this version.
    pub revision: i64,
    /// None if this change deleted the file.
    pub content: Option<Content>,
    pub is_executable: bool,
    /// Whether the project had no file at this path before.
    pub is_new: bool,
    pub at: DateTime<Utc>,
    /// The user who made the change, or whose agent did. It is `folder` for a change in a followed folder.
    pub author: String,
    /// The thread in which an agent made the change.
    pub thread: Option<String>,
}
