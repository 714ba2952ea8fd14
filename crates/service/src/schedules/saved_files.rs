//! Copying the files that a schedule needs from the thread that makes it into the project.

use std::io::Read;

use chital_agent::{ToolContext, ToolError, blocking};
use chital_policy::Action;
use chital_protocol::{Area, PROJECT_MOUNT, text};
use itertools::Itertools;

use crate::waits::arrivals::ROUTINES_FOLDER;

const MAX_FILES: usize = 100;
const MAX_FILE_BYTES: u64 = 100_000_000;
const MAX_FOLDER_CHARS: usize = 60;
/// The areas that a new thread starts without.
const AREAS: [Area; 3] = [Area::Workspace, Area::Uploads, Area::Outputs];

/// A file of the thread, and its path in the project.
#[derive(Clone)]
pub(super) struct SavedFile {
    source: String,
    pub path: String,
}

impl SavedFile {
    fn mounted(&self) -> String {
        format!("{PROJECT_MOUNT}/{}", self.path)
    }

    pub fn needs_copy(&self) -> bool {
        self.source != self.mounted()
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        [Action::Read(self.source.clone())].into_iter().chain(self.needs_copy().then(|| Action::Write(self.mounted())))
    }
}

/// The project's folder for the files of the schedule with this name.
pub(super) fn folder(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).join("-");
    let name: String = words.to_lowercase().chars().take(MAX_FOLDER_CHARS).collect();
    format!("{ROUTINES_FOLDER}/{}", if name.is_empty() { "schedule" } else { &name })
}

/// Decides where each file goes. Files keep their places relative to each other, so that a script finds its modules.
pub(super) fn plan(name: &str, sources: impl Iterator<Item = String>) -> Result<Vec<SavedFile>, ToolError> {
    let below = |path: &str, folder: &str| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
    let mut planned: Vec<SavedFile> = Vec::new();
    for given in sources.unique() {
        let source = match given.starts_with('/') {
            true => given.clone(),
            false => format!("{}/{}", Area::Workspace.path().mounted(), given.trim_start_matches("./")),
        };
        if source.split('/').skip(1).any(|part| ["", ".", ".."].contains(&part)) {
            return Err(format!("give `{}` as a plain path of a file", text::one_line(&given, 200)).into());
        }
        let relative = AREAS.iter().find_map(|area| below(&source, &area.path().mounted()));
        let relative = relative.unwrap_or_else(|| source.rsplit('/').next().unwrap_or_default().into());
        let path = below(&source, PROJECT_MOUNT).unwrap_or_else(|| format!("{}/{relative}", folder(name)));
        if let Some(other) = planned.iter().find(|other| other.path == path) {
            return Err(format!("{} and {source} would both be saved as {path}; rename one", other.source).into());
        }
        if planned.len() == MAX_FILES {
            return Err(format!(
                "a schedule names at most {MAX_FILES} files; copy a folder into {PROJECT_MOUNT} yourself"
            )
            .into());
        }
        planned.push(SavedFile { source, path });
    }
    Ok(planned)
}

/// Points the prompt at the saved copies. Fails if it still names an input that a firing would not have.
pub(super) fn rewrite_prompt(
    mut prompt: String,
    files: &[SavedFile],
    context: &ToolContext,
) -> Result<String, ToolError> {
    // A file in outputs may be both a sample to keep and what each run is to deliver.
    let is_input = |path: &str| !path.starts_with(&Area::Outputs.path().mounted());
    for file in files.iter().filter(|it| is_input(&it.source)).sorted_by_key(|it| std::cmp::Reverse(it.source.len())) {
        prompt = prompt.replace(&file.source, &file.mounted());
    }
    let left = context.writer.with_state(|state| {
        let own =
            state.files.iter().map(|(path, _)| path).filter(|path| path.area().is_some_and(|it| AREAS.contains(&it)));
        own.filter(|path| state.is_file(path)).map(|path| path.mounted()).find(|it| is_input(it) && prompt.contains(it))
    });
    match left {
        Some(path) => Err(format!(
            "the prompt names {path}, which a firing's new thread will not have. Add it to `files`, or reword the prompt"
        )
        .into()),
        None => Ok(prompt),
    }
}

/// Copies nothing unless every file can be read.
pub(super) async fn copy(planned: Vec<SavedFile>, context: ToolContext) -> Result<(), ToolError> {
    blocking(move || {
        let files = context.files();
        let opened: Vec<_> = planned.iter().map(|file| files.open_file(&file.source)).try_collect()?;
        let copies = || planned.iter().zip(&opened).filter(|(file, _)| file.needs_copy());
        if let Some((_, large)) = copies().find(|(_, opened)| opened.size > MAX_FILE_BYTES) {
            return Err(format!("{} is larger than {}", large.path, text::size(MAX_FILE_BYTES)).into());
        }
        for (file, opened) in copies() {
            let mut bytes = Vec::new();
            (&opened.file).take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
            files.write_file(&file.mounted(), &bytes)?;
        }
        Ok(())
    })
    .await
}
