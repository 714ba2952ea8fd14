//! The versions that have been fetched since the index was last saved. Without this record, a crash would leave files
//! that look like the agent's own changes.

use std::{
    fs::{self, File},
    io::{self, Write},
};

use chital_protocol::FileVersion;

use super::{Checkout, Tracked};

/// The file in a working folder that has one line of JSON for each.
pub(super) const FETCH_LOG: &str = "project-fetches.jsonl";

impl Checkout {
    /// Call before the folder is changed.
    pub(super) fn log_fetch(&self, version: &FileVersion) -> io::Result<()> {
        let line = serde_json::to_string(&(&version.path, Tracked::of(version, None)))? + "\n";
        File::options().append(true).create(true).open(self.working_folder.join(FETCH_LOG))?.write_all(line.as_bytes())
    }

    /// Adds to the index those logged fetches that were completed.
    pub(super) fn replay_fetches(&mut self) -> io::Result<()> {
        let Ok(log) = fs::read(self.working_folder.join(FETCH_LOG)) else { return Ok(()) };
        let top = self.top()?;
        let lines = log.split(|byte| *byte == b'\n');
        for (path, fetched) in lines.filter_map(|line| serde_json::from_slice::<(String, Option<Tracked>)>(line).ok()) {
            let found =
                top.parent_of(path.as_bytes()).and_then(|(folder, name)| Ok((folder.meta(name)?, folder, name)));
            match (found, fetched) {
                (Ok((meta, folder, name)), Some(mut tracked)) => {
                    self.index.files.extend(tracked.confirm(&folder, name, &meta).then_some((path, tracked)));
                }
                (Err(_), None) => _ = self.index.files.remove(&path),
                _ => {}
            }
        }
        self.save_index()
    }
}
