//! Getting the text of a project's file. What goes wrong with one file is noted in its content, and is no error.

use chital_agent::blocking;
use chital_protocol::{FileVersion, text};
use chital_search::{Content, Layout};
use chital_store::projects::Project;
use chital_tools::documents::{Document, Fault, MAX_INPUT_BYTES, sniff};
use chital_workspace::encoding;
use chrono::{TimeDelta, Utc};

use crate::Runner;

/// Only this much of a file's text is indexed.
pub const MAX_TEXT_BYTES: usize = 20_000_000;
/// A NUL within this many bytes of text marks a binary file, as it does for the file tools.
const OPENING_BYTES: usize = 8192;
/// When a file is tried again after the store could not give its bytes, and after its conversion failed for a cause
/// that may pass, such as a missing program.
const STORE_PAUSE: TimeDelta = TimeDelta::minutes(5);
const CONVERSION_PAUSE: TimeDelta = TimeDelta::days(1);

impl Runner {
    /// Reads a file of any kind.
    pub(super) async fn read_for_search(&self, project: &Project, version: &FileVersion) -> Content {
        match read_unless_document(project, version).await {
            Some(content) => content,
            None => self.convert(project, version).await,
        }
    }

    async fn convert(&self, project: &Project, version: &FileVersion) -> Content {
        if version.content.is_some_and(|content| content.size > MAX_INPUT_BYTES) {
            return unreadable(format!("it is a document of more than {}", text::size(MAX_INPUT_BYTES)), None);
        }
        let document = match start_of(project, version, usize::MAX).await {
            Ok(bytes) => Document::new(&version.path, bytes).await,
            Err(error) => return unreadable(error.to_string(), Some(STORE_PAUSE)),
        };
        let Some(document) = document else { return unreadable("it is no document".into(), None) };
        let converter = self.previews().await;
        let text = match converter.text(&document).await {
            Ok(text) => text,
            Err(failure) => {
                return unreadable(failure.message, (failure.fault != Fault::Damage).then_some(CONVERSION_PAUSE));
            }
        };
        let is_cut = text.len() > MAX_TEXT_BYTES;
        let mut content = of_text(text, Layout::Converted, is_cut);
        if !is_cut && !converter.has_whole_text(&document).await {
            // OCR goes on from where it stopped, so the file is read again at once for as long as that gains text.
            let before = project.documents().extracted_text(&version.path, version.revision).await;
            let has_gained = before.is_ok_and(|before| before.as_ref() != Some(&content.text));
            content.retry_at = Some(Utc::now() + if has_gained { TimeDelta::zero() } else { CONVERSION_PAUSE });
            content.problem = Some("a part of it is not read yet: OCR needs more time, or a program is missing".into());
        }
        content
    }
}

/// Reads a text file. Returns None for a document, whose conversion takes far longer.
pub async fn read_unless_document(project: &Project, version: &FileVersion) -> Option<Content> {
    let read = async {
        let start = start_of(project, version, 1).await?;
        if sniff(&start, &version.path).is_some() {
            return Ok(None);
        }
        let size = version.content.map_or(0, |content| content.size);
        let is_enough = start.len() as u64 == size || is_binary(&start);
        let bytes = if is_enough { start } else { start_of(project, version, MAX_TEXT_BYTES).await? };
        let (layout, is_cut) = (Layout::of_text_file(&version.path), (bytes.len() as u64) < size);
        let decode = move || match encoding::decode(&bytes) {
            Ok((text, _)) if has_nul(&text) => unreadable("it is neither text nor a document".into(), None),
            Ok((text, _)) => of_text(text, layout, is_cut),
            Err(error) => unreadable(error.to_string(), None),
        };
        Ok::<_, chital_store::Error>(Some(blocking(decode).await))
    };
    read.await.unwrap_or_else(|error| Some(unreadable(error.to_string(), Some(STORE_PAUSE))))
}

/// The file's first pieces, which have at least `least` bytes if the file has.
async fn start_of(project: &Project, version: &FileVersion, least: usize) -> chital_store::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Some(content) = version.content.filter(|content| content.size > 0) else { return Ok(bytes) };
    for piece in project.blobs().pieces(content).await? {
        if bytes.len() >= least {
            break;
        }
        bytes.extend(project.blobs().blob(piece).await?);
    }
    Ok(bytes)
}

fn is_binary(start: &[u8]) -> bool {
    start.contains(&0) && encoding::decode(start).is_ok_and(|(text, _)| has_nul(&text))
}

fn has_nul(text: &str) -> bool {
    text::head(text, OPENING_BYTES).contains('\0')
}

fn of_text(mut text: String, layout: Layout, is_cut: bool) -> Content {
    let problem = is_cut.then(|| format!("only its first {} are indexed", text::size(MAX_TEXT_BYTES as u64)));
    if is_cut && layout == Layout::Converted {
        text.truncate(text::head(&text, MAX_TEXT_BYTES).len());
    }
    Content { text, layout, problem, retry_at: None }
}

fn unreadable(why: String, retry_after: Option<TimeDelta>) -> Content {
    Content { problem: Some(why), retry_at: retry_after.map(|pause| Utc::now() + pause), ..Content::default() }
}
