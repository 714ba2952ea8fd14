//! Finding the files that have arrived in a project, for waits and for schedules.

use chital_policy::Policy;
use chital_protocol::{FileVersion, PROJECT_MOUNT, Verdict, text};
use chital_runner::{Error, Result};
use chital_store::projects::Project;
use chrono::{TimeDelta, Utc};
use globset::{GlobBuilder, GlobMatcher};

/// The folder of a project in which schedules keep their own files.
pub const ROUTINES_FOLDER: &str = "routines";
/// At most this many files are reported at once. The rest are reported next.
const MAX_FILES: usize = 1000;
const MAX_PATTERN_BYTES: usize = 1000;
const PAGE: u32 = 1000;
/// Files belong together unless there is a pause of this length between them.
const QUIET: TimeDelta = TimeDelta::seconds(2);
/// Files that keep arriving are reported after this long, even without a pause.
const LONGEST_GATHERING: TimeDelta = TimeDelta::seconds(60);

/// A glob for paths within a project.
pub struct Pattern {
    pub text: String,
    matcher: GlobMatcher,
}

impl Pattern {
    /// Accepts a path as an agent sees it too, and a folder for all that is below it.
    pub fn parse(given: &str) -> Result<Self> {
        let unfit = |why: &dyn std::fmt::Display| {
            let given = text::one_line(given, 80);
            Error::Usage(format!("`{given}` is no pattern for a project's files, such as inbox/*.csv: {why}"))
        };
        let given = given.trim();
        let inside = given.strip_prefix(PROJECT_MOUNT).and_then(|rest| rest.strip_prefix('/')).unwrap_or(given);
        let inside = inside.trim_start_matches("./");
        if given.is_empty() || given.len() > MAX_PATTERN_BYTES {
            return Err(unfit(&format!("it needs 1 to {MAX_PATTERN_BYTES} bytes")));
        }
        if inside.starts_with('/') || inside.split('/').any(|part| part == "..") {
            return Err(unfit(&format!("it is not within {PROJECT_MOUNT}")));
        }
        let text = if inside.is_empty() || inside.ends_with('/') { format!("{inside}**") } else { inside.into() };
        let glob = GlobBuilder::new(&text).literal_separator(true).case_insensitive(true).build();
        Ok(Self { matcher: glob.map_err(|error| unfit(error.kind()))?.compile_matcher(), text })
    }

    /// Whether it names one path.
    pub fn is_literal(&self) -> bool {
        !self.text.contains(['*', '?', '[', '{'])
    }

    /// Schedules' own files match only a pattern that names their folder. A path also stands for all that is below it.
    fn matches(&self, path: &str) -> bool {
        let is_of_routine = |path: &str| path.split_once('/').is_some_and(|(first, _)| first == ROUTINES_FOLDER);
        let is_below = || path.strip_prefix(&self.text).is_some_and(|rest| rest.starts_with('/'));
        (self.matcher.is_match(path) || path == self.text || is_below())
            && (!is_of_routine(path) || is_of_routine(&self.text))
    }
}

/// The files that were added or changed after some revision, oldest first.
pub struct Arrivals {
    pub files: Vec<FileVersion>,
    /// The revision up to which `files` is complete.
    pub through: i64,
}

impl Arrivals {
    pub async fn after(project: &Project, revision: i64, pattern: &Pattern) -> Result<Self> {
        let mut found = Self { files: Vec::new(), through: revision };
        loop {
            let page = project.changes_after(found.through, PAGE).await?;
            if page.is_empty() {
                return Ok(found);
            }
            for change in page {
                if found.files.len() == MAX_FILES {
                    return Ok(found);
                }
                found.through = change.revision;
                found.files.extend(Some(change).filter(|it| it.content.is_some() && pattern.matches(&it.path)));
            }
        }
    }

    /// Whether there are files, and no more seem to be on their way.
    pub fn have_settled(&self) -> bool {
        let Some((first, last)) = self.files.first().zip(self.files.last()) else { return false };
        Utc::now() - last.at >= QUIET || Utc::now() - first.at >= LONGEST_GATHERING
    }
}

/// A project's path as an agent sees it, quoted, since anyone who can add a file chooses its name.
pub fn quoted(path: &str, policy: &Policy) -> String {
    let mounted = format!("{PROJECT_MOUNT}/{path}");
    let is_hidden = policy.read(&mounted).verdict == Verdict::Deny;
    serde_json::Value::from(if is_hidden { "(a file that you may not read)" } else { &mounted }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_read_as_people_and_models_write_it() {
        let matches = |pattern, path| Pattern::parse(pattern).unwrap().matches(path);
        assert!(matches("/mnt/user-data/project/inbox/*.csv", "inbox/销售.CSV"));
        assert!(matches("inbox/", "inbox/a/b.txt") && matches("inbox", "inbox/a.txt"));
        assert!(matches("a [1].txt", "a [1].txt"));
        assert!(!matches("*.csv", "inbox/a.csv") && !matches("inbox", "inbox2/a.txt"));
        assert!(!matches("**", "routines/weekly/run.py") && matches("routines/**", "routines/weekly/run.py"));
        assert!(["", "/etc/*", "../a", "a{"].iter().all(|pattern| Pattern::parse(pattern).is_err()));
    }
}
