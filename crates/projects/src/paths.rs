//! The paths that a project's files may have.

use chital_protocol::{PROJECT_MOUNT, text};

const MAX_PATH_BYTES: usize = 1000;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 50;

/// Returns the path as a project stores it. It may be given as an agent sees it, or with slashes around it.
pub fn checked(path: &str) -> Result<String, String> {
    let path = below_mount(path).unwrap_or(path).trim_matches('/');
    match problem(path) {
        Some(why) => Err(format!("`{}` cannot be a path in a project: {why}", text::one_line(path, 120))),
        None => Ok(path.into()),
    }
}

/// Like [`checked`], but the empty path stands for the whole project.
pub fn checked_folder(folder: &str) -> Result<String, String> {
    let is_top = ["", ".", PROJECT_MOUNT.trim_start_matches('/')].contains(&folder.trim_matches('/'));
    if is_top { Ok(String::new()) } else { checked(folder) }
}

/// The path within the project of one that an agent sees, if it lies there.
pub fn below_mount(path: &str) -> Option<&str> {
    path.strip_prefix(PROJECT_MOUNT)?.strip_prefix('/')
}

/// The path as an agent sees it.
pub fn mounted(path: &str) -> String {
    format!("{PROJECT_MOUNT}/{path}")
}

pub fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}

pub(crate) fn problem(path: &str) -> Option<String> {
    let names = || path.split('/');
    if names().any(|name| ["", ".", ".."].contains(&name)) {
        Some("it has a part that is empty, `.` or `..`".into())
    } else if path.contains(char::is_control) {
        Some("it has a control character".into())
    } else if path.len() > MAX_PATH_BYTES || names().any(|name| name.len() > MAX_NAME_BYTES) {
        Some(format!("a path has at most {MAX_PATH_BYTES} bytes, and each name in it {MAX_NAME_BYTES}"))
    } else {
        (names().count() > MAX_DEPTH).then(|| format!("it is more than {MAX_DEPTH} folders deep"))
    }
}

/// The folders above `path`, the outermost first.
pub(crate) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| path.split_at(at).0)
}

/// Marks the last name of `path` as that of a version which could not be merged: `a.conflict.md`, `a.conflict-2.md`.
pub(crate) fn conflict_name(path: &str, number: u32) -> String {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    let (stem, extension) = name.split_at(name.rfind('.').filter(|at| *at > 0).unwrap_or(name.len()));
    let mark = if number == 1 { ".conflict".into() } else { format!(".conflict-{number}") };
    let extension = text::head(extension, 20);
    format!("{folder}{}{mark}{extension}", text::head(stem, MAX_NAME_BYTES - mark.len() - extension.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_stored_without_its_mount_and_cannot_lead_out() {
        assert_eq!(checked("/mnt/user-data/project/合同/a.pdf").unwrap(), "合同/a.pdf");
        assert_eq!(checked_folder("/mnt/user-data/project/").unwrap(), "");
        for bad in ["", "../a", "a//b", "a/./b", "a\nb", &"长".repeat(86), &"a/".repeat(51)] {
            assert!(checked(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_conflicting_version_keeps_its_extension_and_a_legal_length() {
        assert_eq!(conflict_name("a.b/report.docx", 1), "a.b/report.conflict.docx");
        assert_eq!(conflict_name("a.b/.notes", 2), "a.b/.notes.conflict-2");
        assert_eq!(problem(&conflict_name(&format!("{}.md", "长".repeat(84)), 10)), None);
    }
}
