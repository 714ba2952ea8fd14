//! Turns documents into text, pictures and findings. Parsers of such formats are not trusted, so each conversion runs
//! in a sandbox of its own, which holds that one file and has no network.

mod cache;
mod process;

use std::{fmt, path::PathBuf, sync::Arc};

use chital_agent::blocking;
pub use chital_documents::{
    Fault, Finding, FindingKind, Format, Grid, Kind, Layout, MAX_INPUT_BYTES, PageKind, Recalculation, SheetRows,
    TIME_LIMIT, sniff,
};
use chital_documents::{Job, MAX_CONTACT_PAGES};
use chital_protocol::Hash;
use chital_sandbox::{Launcher, SandboxConfig};
use serde::de::DeserializeOwned;
use tokio::sync::{OnceCell, Semaphore};

pub use self::{cache::Cache, process::take_over_if_asked};

const MAX_CONCURRENT: usize = 4;

pub struct Converter {
    settings: Settings,
    /// The fallback for the `local` back end with its shell turned off, which can still run converters.
    on_host: OnceCell<Result<Arc<Launcher>, chital_sandbox::Error>>,
    cache: Arc<Cache>,
    permits: Semaphore,
}

pub struct Settings {
    pub launcher: Result<Arc<Launcher>, chital_sandbox::Error>,
    pub sandbox: SandboxConfig,
    /// Each conversion has a temporary folder in this one.
    pub scratch: PathBuf,
    /// A folder with a Chinese font, for systems that have none.
    pub fonts: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Document {
    /// The file's name, without its folder.
    name: String,
    format: Format,
    bytes: Arc<Vec<u8>>,
    hash: Hash,
}

/// A document's pages, ready to be drawn.
pub struct Rendering {
    pub layout: Layout,
    pdf: Document,
}

/// Why a conversion failed. The message gives only the cause, and the caller adds the path.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Failure {
    pub fault: Fault,
    pub message: String,
}

impl Document {
    /// Returns `None` if the bytes are not a document.
    pub async fn new(path: &str, bytes: Vec<u8>) -> Option<Self> {
        let (path, format) = (path.to_owned(), sniff(&bytes, path)?);
        Some(blocking(move || Self::of_format(&path, format, bytes)).await)
    }

    /// This hashes the bytes, so it belongs on a blocking thread.
    pub(crate) fn of_format(path: &str, format: Format, bytes: Vec<u8>) -> Self {
        let name = chital_protocol::text::tail(path.rsplit('/').next().unwrap_or(path), 255).into();
        Self { name, format, hash: Hash::of(&bytes), bytes: Arc::new(bytes) }
    }

    pub fn format(&self) -> Format {
        self.format
    }
}

impl Converter {
    pub fn new(settings: Settings, cache: Cache) -> Self {
        Self { settings, on_host: OnceCell::new(), cache: Arc::new(cache), permits: Semaphore::new(MAX_CONCURRENT) }
    }

    pub async fn text(&self, document: &Document) -> Result<String, Failure> {
        String::from_utf8(self.output(Job::Text, document, None).await?).map_err(Failure::other)
    }

    /// Whether the last [`text`](Self::text) of this document was all of it. If not, another call may give more.
    pub async fn has_whole_text(&self, document: &Document) -> bool {
        self.cached(cache_key(&Job::Text, document, "output")).await.is_some()
    }

    /// `cells` names a sheet of a workbook, or a range such as `Sales!A1:H60`.
    pub async fn render(&self, document: &Document, cells: Option<&str>) -> Result<Rendering, Failure> {
        let cells = cells.map(str::to_owned);
        let converted = match document.format {
            Format::Pdf => None,
            _ => {
                let bytes = self.output(Job::Pdf { cells: cells.clone() }, document, None).await?;
                Some(blocking(|| Document::of_format("rendering.pdf", Format::Pdf, bytes)).await)
            }
        };
        let layout = self.json(Job::Layout { cells }, document, converted.as_ref()).await?;
        Ok(Rendering { layout, pdf: converted.unwrap_or_else(|| document.clone()) })
    }

    /// Draws a page as a PNG. Pages count from 1.
    pub async fn page(&self, Rendering { layout, pdf }: &Rendering, page: usize) -> Result<Vec<u8>, Failure> {
        self.output(Job::Picture { page, is_trimmed: layout.kind == PageKind::Sheet }, pdf, None).await
    }

    /// Draws the first pages, small and numbered, on at most `most` PNGs. Also returns how many pages those hold.
    pub async fn overview(&self, rendering: &Rendering, most: usize) -> Result<(Vec<Vec<u8>>, usize), Failure> {
        let Rendering { layout, pdf } = rendering;
        if layout.count == 1 {
            return Ok((vec![self.page(rendering, 1).await?], 1));
        }
        let (shown, is_trimmed) = (layout.count.min(most * MAX_CONTACT_PAGES), layout.kind == PageKind::Sheet);
        let mut pictures = Vec::new();
        for first in (1..=shown).step_by(MAX_CONTACT_PAGES) {
            let last = shown.min(first + MAX_CONTACT_PAGES - 1);
            pictures.push(self.output(Job::ContactSheet { first, last, is_trimmed }, pdf, None).await?);
        }
        Ok((pictures, shown))
    }

    pub async fn grid(&self, workbook: &Document) -> Result<Grid, Failure> {
        self.json(Job::Grid, workbook, None).await
    }

    /// The rows of the sheet of this name, or else of the first.
    pub async fn rows(&self, workbook: &Document, sheet: Option<String>) -> Result<SheetRows, Failure> {
        self.json(Job::Rows { sheet }, workbook, None).await
    }

    pub async fn recalculate(&self, workbook: &Document) -> Result<Recalculation, Failure> {
        self.json(Job::Recalculation, workbook, None).await
    }

    async fn json<T: DeserializeOwned + Send + 'static>(
        &self,
        job: Job,
        document: &Document,
        rendering: Option<&Document>,
    ) -> Result<T, Failure> {
        let bytes = self.output(job, document, rendering).await?;
        blocking(move || serde_json::from_slice(&bytes)).await.map_err(Failure::other)
    }

    async fn output(&self, job: Job, document: &Document, rendering: Option<&Document>) -> Result<Vec<u8>, Failure> {
        let [output_key, progress_key] = ["output", "progress"].map(|part| cache_key(&job, document, part));
        if let Some(bytes) = self.cached(output_key).await {
            return Ok(bytes);
        }
        let _permit = self.permits.acquire().await.map_err(Failure::other)?;
        let inputs = process::Inputs { document, rendering, progress: self.cached(progress_key).await };
        let (output, progress) = process::run(self.launcher().await?, &self.settings, &job, inputs).await?;
        let cache = self.cache.clone();
        blocking(move || {
            match progress {
                _ if output.is_final => cache.put(output_key, &output.bytes)?,
                Some(progress) => cache.put(progress_key, &progress)?,
                None => {}
            }
            Ok(output.bytes)
        })
        .await
    }

    async fn cached(&self, key: Hash) -> Option<Vec<u8>> {
        let cache = self.cache.clone();
        blocking(move || cache.get(key)).await
    }

    async fn launcher(&self) -> Result<Arc<Launcher>, Failure> {
        let Settings { launcher, sandbox, scratch, .. } = &self.settings;
        let on_host =
            || Launcher::choose(SandboxConfig { allow_host_bash: true, ..sandbox.clone() }, scratch, Vec::new());
        let launcher = match launcher {
            Err(chital_sandbox::Error::HostShellOff) => self.on_host.get_or_init(on_host).await,
            chosen => chosen,
        };
        launcher.clone().map_err(|why| Failure::other(format!("documents are converted in a sandbox, and {why}")))
    }
}

fn cache_key(job: &Job, Document { name, hash, .. }: &Document, part: &str) -> Hash {
    Hash::of(format!("{} {job:?} {hash} {name} {part}", env!("CARGO_PKG_VERSION")).as_bytes())
}

impl Failure {
    pub(crate) fn other(cause: impl ToString) -> Self {
        Self { fault: Fault::Other, message: cause.to_string() }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
