//! Checks delivered documents as their readers will meet them: workbooks are recalculated, and the others are drawn.

use chital_agent::{CallPermit, Run, ThreadState, ThreadWriter, blocking, prompt};
use chital_documents::{Fault, Finding, FindingKind, Kind};
use chital_protocol::{Area, Check, CheckKind, Content, Entry, FilePath, Unchecked, text};
use chital_store::Result;
use chital_workspace::{Files, Opened, read_at_most};
use itertools::Itertools;

use crate::{
    CheckRunner,
    deliverables::is_copy_of_upload,
    formats::file_name,
    mounts::MountedFiles,
    project::{self, ProjectChanges},
    wording::request::UserRequest,
};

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

struct Delivered {
    path: String,
    kind: Kind,
    /// Whether it is in a mount that keeps no earlier version of it.
    is_in_place: bool,
    /// The user's files that it may have been made from.
    originals: Vec<(String, Content)>,
}

/// The paths of the documents that the run has made or changed for the user. This does blocking I/O.
pub fn new_documents(writer: &ThreadWriter, files: &Files<'_>) -> Vec<String> {
    let mut paths = writer.with_state(|thread| in_snapshots(thread).map(FilePath::mounted).collect_vec());
    paths.extend(in_mounts(writer, files).paths);
    paths
}

fn in_snapshots(thread: &ThreadState) -> impl Iterator<Item = &FilePath> {
    let new = thread.new_files(Area::Outputs).chain(thread.new_files(Area::Copies));
    new.filter(|path| Kind::named(&path.to_string()).is_some() && !is_copy_of_upload(thread, path))
}

fn in_mounts(writer: &ThreadWriter, files: &Files<'_>) -> MountedFiles {
    // Office programs keep such files beside a document that is open.
    MountedFiles::changed(writer, files, |name| Kind::named(name).is_some() && !name.starts_with(['~', '.']))
}

pub async fn check(
    run: &Run<'_>,
    runner: &dyn CheckRunner,
    answer: &str,
    in_project: &ProjectChanges,
) -> Result<(Vec<Check>, Vec<Unchecked>)> {
    let request = UserRequest::new(run.session.state().request());
    let (writer, permit) = (run.session.writer().clone(), CallPermit::plain(run.agent.rights.clone()));
    let MountedFiles { paths, too_large } =
        blocking(move || in_mounts(&writer, &writer.workspace().files(&permit))).await;
    // The user or another program may have changed a file that nobody speaks of, and the agent must leave that alone.
    let (mut in_place, unnamed): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| {
        let stem = file_name(path).rsplit_once('.').map_or("", |(stem, _)| stem);
        request.has_name(file_name(path)) || answer.contains(file_name(path)) || stem.len() > 5 && answer.contains(stem)
    });
    in_place.extend(in_project.made.iter().cloned());
    let mut all = run.session.writer().with_state(|thread| delivered(thread, in_place));
    all.retain(|document| !request.wants_faulty(&document.path));

    let gap = |path: &str, detail: &str| Unchecked::Document { path: path.into(), detail: detail.into() };
    let (mut checks, mut unchecked) = (Vec::new(), Vec::new());
    for document in all.iter().take(MAX_DOCUMENTS) {
        let (check, gaps) = document.check(run, runner).await?;
        checks.extend(check);
        unchecked.extend(gaps.iter().map(|detail| gap(&document.path, detail)));
    }
    let why = "it changed during the run, but neither the request nor the answer names it";
    unchecked.extend(unnamed.iter().take(MAX_DOCUMENTS).map(|path| gap(path, why)));
    unchecked.extend(too_large.map(|mount| gap(&mount, "it has too many files to find all that changed")));
    let files = all.len().saturating_sub(MAX_DOCUMENTS) + unnamed.len().saturating_sub(MAX_DOCUMENTS);
    unchecked.extend((files > 0).then_some(Unchecked::Formats { files }));
    Ok((checks, unchecked))
}

fn delivered(thread: &ThreadState, in_place: Vec<String>) -> Vec<Delivered> {
    let original = |path: &FilePath, entry: &Entry| match entry {
        Entry::File { content, .. } if content.size <= MAX_DOCUMENT_BYTES => Some((path.mounted(), *content)),
        _ => None,
    };
    let uploads = thread.files.iter().filter(|(path, _)| path.area() == Some(Area::Uploads));
    let uploads = uploads.filter_map(|(path, entry)| original(path, entry)).collect_vec();
    let describe = |path: String, on_host: Option<(String, Content)>, is_in_place| {
        let kind = Kind::named(&path)?;
        let uploads = uploads.iter().filter(|(path, _)| Kind::named(path) == Some(kind)).cloned();
        let originals = on_host.into_iter().chain(uploads).take(MAX_ORIGINALS).collect();
        Some(Delivered { path, kind, is_in_place, originals })
    };
    let on_host = |path: &FilePath| original(path, thread.originals.get(path)?);
    let kept = in_snapshots(thread).filter_map(|path| describe(path.mounted(), on_host(path), false));
    kept.chain(in_place.into_iter().filter_map(|path| describe(path, None, true))).collect()
}

impl Delivered {
    /// Returns the check, if one could be made, and what was not checked.
    async fn check(&self, run: &Run<'_>, runner: &dyn CheckRunner) -> Result<(Option<Check>, Vec<String>)> {
        let (examination, check_kind) = match self.kind {
            Kind::Workbook => (Examination::Formulas, CheckKind::Formulas),
            _ => (Examination::Layout, CheckKind::Layout),
        };
        let examined = match self.read(run).await {
            Ok(bytes) => runner.examine(bytes, &self.path, examination, run).await,
            Err(why) => Err((Fault::Other, why)),
        };
        let Examined { count, skipped, findings } = match examined {
            Ok(examined) => examined,
            Err((Fault::Damage, why)) => {
                let check = Check::new(check_kind, &self.path, Err(format!("it does not open: {why}")));
                return Ok((Some(check), Vec::new()));
            }
            Err((_, why)) => return Ok((None, vec![why])),
        };
        let (mut faults, remarks): (Vec<_>, Vec<_>) = findings.into_iter().partition(|it| self.refuses(it));
        for (path, original) in &self.originals {
            if !faults.is_empty()
                && let Ok(before) =
                    runner.examine(run.session.thread().read(*original).await?, path, examination, run).await
            {
                faults.retain(|finding| !finding.is_among(&before.findings));
            }
        }
        if let Some(project) = runner.project().filter(|_| !faults.is_empty()) {
            let templates =
                project::sources(run, runner).await?.into_iter().filter(|it| Kind::named(&it.path) == Some(self.kind));
            let templates =
                templates.filter_map(|it| Some((it.content.filter(|it| it.size <= MAX_DOCUMENT_BYTES)?, it.path)));
            for (content, path) in templates.take(MAX_ORIGINALS) {
                if let Ok(before) = runner.examine(project.blobs().read(content).await?, &path, examination, run).await
                {
                    faults.retain(|finding| !finding.is_among(&before.findings));
                }
            }
        }

        let (noun, done, advice, why_skipped) = match examination {
            Examination::Formulas => (
                "formula",
                "recalculated",
                prompt!("mend_formulas", path = self.path),
                "that LibreOffice cannot reproduce",
            ),
            Examination::Layout => ("page", "drawn", prompt!("mend_layout"), "beyond the limit"),
        };
        let mut gaps = Vec::from_iter((skipped > 0).then(|| format!("{} {why_skipped}", text::count(skipped, noun))));
        let outcome = if faults.is_empty() {
            Ok([format!("{} {done}", text::count(count, noun))].into_iter().chain(listed(&remarks)).join("; "))
        } else if self.were_left_on_purpose(&faults, run) {
            let faults = listed(&faults).join("; ");
            gaps.push(format!("whether the agent caused these faults, since no earlier version is kept: {faults}"));
            Ok(faults)
        } else {
            let may_be_old = self.is_in_place.then(|| prompt!("faults_may_be_old"));
            Err(listed(&faults).chain([advice]).chain(may_be_old).join("\n"))
        };
        let is_check = count > 0 || !faults.is_empty();
        Ok((is_check.then(|| Check::new(check_kind, &self.path, outcome)), gaps))
    }

    async fn read(&self, run: &Run<'_>) -> std::result::Result<Vec<u8>, String> {
        let (workspace, permit) = (run.session.workspace().clone(), CallPermit::plain(run.agent.rights.clone()));
        let path = self.path.clone();
        blocking(move || match workspace.files(&permit).open_file(&path).map_err(|error| error.to_string())? {
            Opened { size, .. } if size > MAX_DOCUMENT_BYTES => Err("it is too large".into()),
            Opened { file, size, .. } => read_at_most(file, size).map_err(|error| error.to_string()),
        })
        .await
    }

    /// Whether a finding goes back to the agent. Others may be meant, or may be due to this machine's fonts.
    fn refuses(&self, finding: &Finding) -> bool {
        match finding.kind {
            FindingKind::Overlap | FindingKind::EmptyPlaceholder | FindingKind::NarrowColumn => false,
            FindingKind::MissingGlyphs => self.kind == Kind::Pdf,
            _ => true,
        }
    }

    /// The faults of a file that was changed in place may be the user's own, so they go back to the agent only once.
    /// That does not hold for saved results, which recalculating always mends.
    fn were_left_on_purpose(&self, faults: &[Finding], run: &Run<'_>) -> bool {
        let last_round = run.session.state().run.iter().flat_map(|current| &current.checks);
        let told = last_round.filter(|check| check.subject == self.path).map(|check| &check.evidence).join("\n");
        let is_mendable = |it: &Finding| matches!(it.kind, FindingKind::StaleResult | FindingKind::MissingResult);
        self.is_in_place && !faults.iter().any(is_mendable) && listed(faults).all(|fault| told.contains(&fault))
    }
}

fn listed(findings: &[Finding]) -> impl Iterator<Item = String> {
    text::first_few(findings.iter().map(ToString::to_string), MAX_LISTED)
}
