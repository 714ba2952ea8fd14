//! Short previews of files and folders, which save the agent the steps that it would spend on opening them.
//!
//! A preview is data like a tool's result, so it stands outside the tags that mark Chital's own words.

use std::{
    io::{BufRead, Read},
    sync::Arc,
    time::Duration,
};

use chital_agent::{CallPermit, Halt, Hooks, Run, blocking, hooks::share_bytes};
use chital_protocol::{Event, FilePath, text};
use chital_workspace::{Files, Found, Kind, Walk};

use crate::{
    documents::{Converter, Document, Format},
    files::{Text, document},
};

const UPLOADS: &str = "/mnt/user-data/uploads/";
/// The size limit for all previews of one step. A small context window lowers it.
const MAX_BYTES: usize = 6000;
const LINES: usize = 5;
const LINE_CHARS: usize = 200;
/// Prose, code and JSON are shown up to this size, since their first lines say less than a table's.
const PROSE_BYTES: usize = 1000;
const FOLDER_ENTRIES: usize = 15;
/// The lines of a larger file are not counted.
const COUNTED_BYTES: u64 = 5_000_000;
/// Each document takes a sandbox to convert.
const DOCUMENTS: usize = 3;
const DOCUMENT_BYTES: u64 = 10_000_000;
const DOCUMENT_TIME: Duration = Duration::from_secs(10);
const TABLES: [&str; 5] = [".csv", ".tsv", ".log", ".jsonl", ".ndjson"];
/// A file with one of these in its path may hold credentials, and is shown only when the agent asks for it.
const PRIVATE: [&str; 10] =
    [".env", ".pem", ".key", "id_rsa", "id_ed25519", "credential", "secret", "password", "token", "密码"];

/// Shows the lead the beginning of each new upload, and in its first request the top of each mounted folder.
pub struct UploadPreview {
    pub converter: Arc<Converter>,
    pub mounts: Vec<String>,
}

impl Hooks for UploadPreview {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let state = run.session.state();
        let mounts = self.mounts.iter().filter(|_| state.step.is_none() && !state.has_had_preview).cloned();
        let paths: Vec<String> = state.new_uploads.iter().map(FilePath::mounted).chain(mounts).collect();
        // In lean mode, the uploads are in the working folder too.
        let prefix = if run.is_lean() { UPLOADS } else { "" };
        if let Some(event) = preview(run, &self.converter, paths, prefix).await? {
            run.session.commit(vec![event]).await?;
        }
        Ok(())
    }
}

/// Returns None if there are no `paths`. Each path is shown without `prefix`.
pub async fn preview(
    run: &Run<'_>,
    converter: &Converter,
    paths: Vec<String>,
    prefix: &'static str,
) -> Result<Option<Event>, Halt> {
    if paths.is_empty() {
        return Ok(None);
    }
    let (mut room, mut documents) = (MAX_BYTES.min(share_bytes(&run.agent.model) / 2), 0);
    let (mut parts, mut whole) = (Vec::new(), Vec::new());
    let mut paths: Vec<String> = paths.into_iter().rev().collect();
    while let Some(path) = paths.pop() {
        let (workspace, pass, at) =
            (run.session.workspace().clone(), CallPermit::plain(run.agent.rights.clone()), path.clone());
        let may_convert = documents < DOCUMENTS;
        let mut preview = match blocking(move || inspect(&workspace.files(&pass), &at, may_convert)).await {
            Some(Inspected::Text(preview)) => preview,
            Some(Inspected::Folder(preview, sample)) => {
                paths.extend(sample.filter(|_| path.starts_with("/mnt/user-data/")));
                preview
            }
            // OCR keeps the run waiting, so it is only for an upload that the model cannot see.
            Some(Inspected::Document(picture))
                if picture.format().is_picture()
                    && (run.agent.model.supports_vision() || !path.starts_with(UPLOADS)) =>
            {
                continue;
            }
            Some(Inspected::Document(document)) => {
                documents += 1;
                let converted = tokio::time::timeout(DOCUMENT_TIME, converter.text(&document));
                let Ok(Ok(text)) = run.unless_stopped(converted).await? else { continue };
                blocking(move || preview_text(Text::of_document(text), false)).await
            }
            None => continue,
        };
        run.agent.rights.mask(&mut preview.text);
        let part = preview.wrapped(path.strip_prefix(prefix).unwrap_or(&path));
        let Some(left) = room.checked_sub(part.len()) else { break };
        room = left;
        parts.push(part);
        whole.extend(preview.is_whole.then_some(path));
    }
    Ok(Some(Event::Previewed { text: parts.join("\n"), whole, images: Vec::new() }))
}

struct Preview {
    /// How much there is, and how much of that is shown.
    about: String,
    text: String,
    is_whole: bool,
}

enum Inspected {
    Text(Preview),
    /// A folder's listing, and the path of its first file, which is previewed as a sample.
    Folder(Preview, Option<String>),
    Document(Document),
}

impl Preview {
    fn wrapped(&self, path: &str) -> String {
        // Neither a file nor its name can close the tag, or open one of Chital's.
        let escape =
            |text: &str| text.replace("</file_preview", "<\\/file_preview").replace("<runtime>", "<\\runtime>");
        let (path, about) = (escape(&text::one_line(path, 300)).replace('"', "'"), &self.about);
        format!("<file_preview path=\"{path}\" shows=\"{about}\">\n{}\n</file_preview>", escape(&self.text))
    }
}

/// Returns None for a file that is not text, may be private, or may not be read.
fn inspect(files: &Files<'_>, path: &str, may_convert: bool) -> Option<Inspected> {
    let Ok(opened) = files.open_file(path) else { return preview_folder(files, path) };
    let name = path.to_lowercase();
    if name.contains("/.") || PRIVATE.iter().any(|part| name.contains(part)) {
        return None;
    }
    if opened.size <= DOCUMENT_BYTES
        && let Ok(Some((_, document))) = document(files, path)
    {
        // An archive may hold private files.
        let is_wanted = may_convert && document.format() != Format::Archive;
        return is_wanted.then_some(Inspected::Document(document));
    }
    let text = Text::of_file(opened.file, None).ok().filter(|text| !text.is_binary)?;
    Some(Inspected::Text(preview_text(text, TABLES.iter().any(|extension| name.ends_with(extension)))))
}

fn preview_text(Text { reader, size, charset, .. }: Text, is_table: bool) -> Preview {
    let (mut shown, mut lines, mut bytes, mut is_cut) = (Vec::new(), 0_usize, 0, false);
    // The limit may cut a character in two.
    for line in reader.take(COUNTED_BYTES).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
        bytes += line.len() + 1;
        if shown.len() == lines && (lines < LINES || !is_table && bytes <= PROSE_BYTES) {
            let kept: String = line.chars().take(if bytes <= PROSE_BYTES { PROSE_BYTES } else { LINE_CHARS }).collect();
            is_cut |= kept.len() < line.len();
            shown.push(if kept.len() < line.len() { kept + "…" } else { kept });
        }
        lines += 1;
    }
    let is_whole = shown.len() == lines && !is_cut;
    let mut about = match shown.len() {
        0 => "an empty file".into(),
        _ if is_whole => format!("all {}", text::count(lines, "line")),
        count if size > COUNTED_BYTES => format!("the first {}", text::count(count, "line")),
        count => format!("the first {count} of {lines} lines"),
    };
    about.extend((!charset.is_plain_utf8()).then(|| format!(", in {charset}")));
    Preview { about, text: shown.join("\n"), is_whole }
}

fn preview_folder(files: &Files<'_>, path: &str) -> Option<Inspected> {
    let (mut names, mut entries, mut sample) = (Vec::new(), 0_usize, None);
    let mut visit = |found: &Found| {
        entries += 1;
        if found.kind == Kind::File && !found.name().starts_with('.') {
            sample.get_or_insert_with(|| found.path.clone());
        }
        let mark = if found.kind == Kind::Folder { "/" } else { "" };
        names.extend((entries <= FOLDER_ENTRIES).then(|| format!("{}{mark}", text::one_line(found.name(), 100))));
        Walk::Skip
    };
    files.walk(path, &mut visit).ok()?;
    let about = format!("a folder: {} of its {entries} entries", names.len());
    Some(Inspected::Folder(Preview { about, text: names.join("\n"), is_whole: false }, sample))
}
