//! Which files of a project's copy are open for writing. Replacing such a file would lose whatever is written next.

use std::{cell::OnceCell, collections::HashSet, fs, os::unix::fs::MetadataExt, path::Path};

use chital_workspace::Meta;

/// The processes are looked at once, when the first file is asked about.
#[derive(Default)]
pub(super) struct OpenFiles(OnceCell<HashSet<(u64, u64)>>);

impl OpenFiles {
    pub fn contains(&self, file: &Meta) -> bool {
        self.0.get_or_init(open_for_writing).contains(&file.identity())
    }
}

fn open_for_writing() -> HashSet<(u64, u64)> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let descriptors = inside(Path::new("/proc")).flat_map(|process| inside(&process.join("fd")));
    // Other files are not touched, since one may be on a disk that hangs. The link's own mode says how its file was opened.
    let is_wanted = |link: &Path| {
        link.read_link().is_ok_and(|target| target.iter().any(|name| name == "project"))
            && link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    };
    let files = descriptors.filter(|link| is_wanted(link)).filter_map(|link| link.metadata().ok());
    files.map(|file| (file.dev(), file.ino())).collect()
}
