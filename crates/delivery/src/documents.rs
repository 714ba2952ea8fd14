//! Checks delivered documents as their readers will meet them: workbooks are recalculated, and the others are drawn.

use chital_agent::{Run, ThreadState, prompt};
use chital_documents::{Fault, Finding, FindingKind};
use chital_protocol::{Area, Check, CheckKind, Content, Entry, FilePath, Unchecked, text};
use chital_store::Result;
use itertools::Itertools;

use crate::{CheckRunner, deliverables::is_copy_of_upload, formats::extension, wording::request::UserRequest};

const MAX_DOCUMENTS: usize = 20;
const MAX_DOCUMENT_BYTES: u64 = 200_000_000;
/// How many of the user's own files are examined, to tell the agent's faults from those that were there before.
const MAX_ORIGINALS: usize = 4;
const MAX_LISTED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Examination {
    Formulas,
    Layout,
}

pub struct Examined {
    /// How many formulas were calculated, or how many pages were inspected.
    pub count: usize,
    /// How many more could not be.
    pub skipped: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Workbook,
    Deck,
    Report,
    Pdf,
}

struct Delivered {
    path: String,
    kind: Kind,
    content: Option<Content>,
    /// The user's files that it may have been made from.
    originals: Vec<(String, Content)>,
}

impl Kind {
    fn of(path: &str) -> Option<Self> {
        match &*extension(path) {
            "xlsx" | "xlsm" | "xltx" | "xls" | "et" | "ods" => Some(Self::Workbook),
            "pptx" | "pptm" | "potx" | "ppt" | "dps" | "odp" => Some(Self::Deck),
            "docx" | "docm" | "dotx" | "doc" | "wps" | "odt" => Some(Self::Report),
            "pdf" => Some(Self::Pdf),
            _ => None,
        }
    }

    /// Whether a finding goes back to the agent. Others may be meant, or may be due to this machine's fonts.
    fn refuses(self, finding: &Finding) -> bool {
        match finding.kind {
            FindingKind::Overlap | FindingKind::EmptyPlaceholder | FindingKind::NarrowColumn => false,
            FindingKind::MissingGlyphs => self == Self::Pdf,
            _ => true,
        }
    }
}

pub async fn check(
    run: &Run<'_>,
    runner: &dyn CheckRunner,
    request: &UserRequest,
) -> Result<(Vec<Check>, Vec<Unchecked>)> {
    let mut all = run.session.writer().with_state(delivered);
    all.retain(|document| !request.wants_faulty(&document.path));
    let (mut checks, mut unchecked) = (Vec::new(), Vec::new());
    for document in all.iter().take(MAX_DOCUMENTS) {
        let (check, gap) = document.check(run, runner).await?;
        checks.extend(check);
        unchecked.extend(gap.map(|detail| Unchecked::Document { path: document.path.clone(), detail }));
    }
    unchecked.extend((all.len() > MAX_DOCUMENTS).then(|| Unchecked::Formats { files: all.len() - MAX_DOCUMENTS }));
    Ok((checks, unchecked))
}

fn delivered(thread: &ThreadState) -> Vec<Delivered> {
    let content = |entry: Option<&Entry>| match entry {
        Some(Entry::File { content, .. }) => Some(*content).filter(|it| it.size <= MAX_DOCUMENT_BYTES),
        _ => None,
    };
    let describe = |path: &FilePath| {
        let kind = Kind::of(&path.to_string()).filter(|_| !is_copy_of_upload(thread, path))?;
        let on_host = thread.unapplied().into_iter().filter(|it| it.path == path).map(|it| (path, it.old));
        let uploads = thread.files.iter().filter(|(path, _)| path.area() == Some(Area::Uploads));
        let originals = on_host.chain(uploads.map(|(path, entry)| (path, Some(entry))));
        let originals = originals.filter(|(path, _)| Kind::of(&path.to_string()) == Some(kind));
        let originals = originals.filter_map(|(path, entry)| Some((path.mounted(), content(entry)?)));
        let originals = originals.take(MAX_ORIGINALS).collect();
        Some(Delivered { path: path.mounted(), kind, content: content(thread.files.get(path)), originals })
    };
    thread.new_files(Area::Outputs).chain(thread.new_files(Area::Copies)).filter_map(describe).collect()
}

impl Delivered {
    /// Returns the check, if one could be made, and what was not checked.
    async fn check(&self, run: &Run<'_>, runner: &dyn CheckRunner) -> Result<(Option<Check>, Option<String>)> {
        let Some(content) = self.content else { return Ok((None, Some("it is too large".into()))) };
        let (examination, check_kind) = match self.kind {
            Kind::Workbook => (Examination::Formulas, CheckKind::Formulas),
            _ => (Examination::Layout, CheckKind::Layout),
        };
        let examine = async |path: &str, content| -> Result<_> {
            Ok(runner.examine(run.session.thread().read(content).await?, path, examination, run).await)
        };
        let Examined { count, skipped, mut findings } = match examine(&self.path, content).await? {
            Ok(examined) => examined,
            Err((Fault::Damage, why)) => {
                return Ok((Some(Check::new(check_kind, &self.path, Err(format!("it does not open: {why}")))), None));
            }
            Err((_, why)) => return Ok((None, Some(why))),
        };
        for (path, original) in &self.originals {
            if findings.iter().any(|it| self.kind.refuses(it))
                && let Ok(before) = examine(path, *original).await?
            {
                findings.retain(|finding| !finding.is_among(&before.findings));
            }
        }

        let (faults, remarks): (Vec<_>, Vec<_>) = findings.iter().partition(|it| self.kind.refuses(it));
        let (noun, done, advice, why_skipped) = match examination {
            Examination::Formulas => (
                "formula",
                "recalculated",
                prompt!("mend_formulas", path = self.path),
                "that LibreOffice cannot reproduce",
            ),
            Examination::Layout => ("page", "drawn", prompt!("mend_layout"), "beyond the limit"),
        };
        let outcome = match faults.is_empty() {
            true => Ok([format!("{} {done}", text::count(count, noun))].into_iter().chain(listed(&remarks)).join("; ")),
            false => Err(listed(&faults).chain([advice]).join("\n")),
        };
        let gap = (skipped > 0).then(|| format!("{} {why_skipped}", text::count(skipped, noun)));
        Ok(((count > 0 || outcome.is_err()).then(|| Check::new(check_kind, &self.path, outcome)), gap))
    }
}

fn listed(findings: &[&Finding]) -> impl Iterator<Item = String> {
    let more = (findings.len() > MAX_LISTED).then(|| format!("and {} more", findings.len() - MAX_LISTED));
    findings.iter().take(MAX_LISTED).map(ToString::to_string).chain(more)
}
