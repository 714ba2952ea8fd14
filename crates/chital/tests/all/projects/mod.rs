//! Projects: files, instructions and settings that outlive a thread.

mod citations;
mod commands;
mod merging;
mod settings;
mod threads;

use crate::rig::*;

pub const PROJECT: &str = "/mnt/user-data/project";

/// A rig whose agents run the script that their first message begins with.
fn jobs(jobs: Vec<(&'static str, Vec<Answer>)>) -> Rig {
    Rig::new(team(vec![], jobs))
}

impl Rig {
    /// Adds a file to a project.
    #[track_caller]
    fn keep(&self, project: &str, path: &str, content: impl AsRef<[u8]>) {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.put(&format!("added/{name}"), content);
        self.ok(&["project", "add", project, &format!("added/{name}"), "--to", folder]);
    }

    /// The paths of a project's files.
    #[track_caller]
    fn kept(&self, project: &str) -> Vec<String> {
        let files = self.json(&["project", "list", project]);
        files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn kept_text(&self, project: &str, path: &str) -> String {
        let _ = std::fs::remove_dir_all(self.path("got"));
        self.ok(&["project", "get", project, path, "--out", "got"]);
        self.read(&format!("got/{}", path.rsplit('/').next().unwrap()))
    }
}
