//! Checks that the files and quotations which the work attributes to its sources really occur in a source.
//!
//! The journal shows where the words first appeared. If that was in a tool's result or a user's message, they come from
//! a source. If it was in a model's reply, they must be found in an upload, in a project's file or in a fetched page.

use std::{borrow::Cow, collections::BTreeSet, sync::LazyLock};

use aho_corasick::AhoCorasick;
use chital_agent::{Result, Run, ThreadState, blocking, prompt, timeline};
use chital_projects::citation::Citation;
use chital_protocol::{
    Area, Check, CheckKind, Content, Effect, Entry, Event, FilePath, FileVersion, Record, Unchecked,
};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::{
    CheckRunner, formats,
    passages::{self, CitedQuotation},
    project,
    receipt::{DOCUMENTS, MAX_DOCUMENT_BYTES, MAX_DOCUMENTS},
    wording::attribution,
};

const MAX_ATTRIBUTIONS: usize = 200;
const MAX_PROJECT_FILES: usize = 100;
const MAX_LINKS: usize = 2000;
/// The size limit for the deliverables that are read, and separately for the sources that are searched.
const MAX_BYTES: u64 = 40_000_000;
/// A shorter piece of a quotation would be found anywhere.
const SHORTEST_PIECE_BYTES: usize = 10;
/// These are converted too, when they are sources.
const OTHER_DOCUMENTS: [&str; 17] = [
    "doc", "dps", "eml", "epub", "et", "ipynb", "msg", "odp", "ods", "odt", "ppt", "rtf", "wps", "xls", "xlsm", "xlsx",
    "zip",
];
/// What to take out of a converted text to read it with its tracked changes accepted, and with them rejected.
static MARKS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let others = r"</?(?:ins|del|s|sup|sub|hidden)(?: by=[^<>]*)?>|\[\^\w+\]| <https?://[^<> ]*>";
    let without = |change| Regex::new(&format!("<{change}(?: by=[^<>]*)?>.*?</{change}>|{others}")).ok();
    ["del", "ins"].into_iter().filter_map(without).collect()
});

/// What the answer and the deliverables attribute to sources.
#[derive(Default)]
pub struct Attributions {
    pub files: BTreeSet<String>,
    pub quotations: BTreeSet<String>,
    /// The links into the project, and the quotations that stand beside one.
    links: Vec<Citation>,
    cited_quotations: Vec<CitedQuotation>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Unseen,
    Model,
    Source,
}

impl Attributions {
    pub async fn read(run: &Run<'_>, check_runner: &dyn CheckRunner, answer: &str) -> Result<Self> {
        let is_prose = |path: &FilePath| {
            let extension = formats::extension(&path.to_string());
            ["md", "markdown", "txt"].iter().chain(&DOCUMENTS).any(|known| *known == extension)
        };
        let new_prose =
            |thread: &ThreadState| thread.new_files(Area::Outputs).filter(|it| is_prose(it)).cloned().collect();
        let delivered = run.session.writer().with_state(new_prose);
        let (mut texts, _) = texts_of(run, check_runner, delivered).await?;
        texts = texts.iter().filter_map(|text| readings(text).next().map(String::from)).collect();
        texts.push(answer.into());
        Ok(blocking(move || {
            let quotations = texts.iter().flat_map(|text| attribution::quotations(text)).unique();
            let (plain, cited): (Vec<_>, Vec<_>) = quotations.partition(|(_, citations)| citations.is_empty());
            Self {
                files: texts.iter().flat_map(|text| attribution::cited_files(text)).take(MAX_ATTRIBUTIONS).collect(),
                quotations: plain.into_iter().map(|(quotation, _)| quotation).take(MAX_ATTRIBUTIONS).collect(),
                links: texts.iter().flat_map(|text| attribution::citations(text)).unique().take(MAX_LINKS).collect(),
                cited_quotations: cited.into_iter().take(MAX_LINKS).collect(),
            }
        })
        .await)
    }

    /// The caller must first remove from `files` the names of files that the thread has.
    pub async fn check(
        mut self,
        run: &Run<'_>,
        check_runner: &dyn CheckRunner,
    ) -> Result<(Vec<Check>, Option<Unchecked>)> {
        let (links, cited) = (std::mem::take(&mut self.links), std::mem::take(&mut self.cited_quotations));
        let (mut checks, unread) = match links.is_empty() {
            true => (Vec::new(), 0),
            false => passages::check(run, check_runner, links, cited).await?,
        };
        let (more, unsure) = self.check_origins(run, check_runner).await?;
        checks.extend(more);
        let count = unread + unsure;
        Ok((checks, (count > 0).then_some(Unchecked::Quotations { count })))
    }

    /// Also returns how many quotations could not be checked.
    async fn check_origins(self, run: &Run<'_>, check_runner: &dyn CheckRunner) -> Result<(Vec<Check>, usize)> {
        if self.files.is_empty() && self.quotations.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let records = run.session.thread().records().await?;
        let mut search = OriginSearch::new(&self);
        let (mut search, mut kinds) = blocking(move || {
            let kinds = search.scan_journal(&records);
            (search, kinds)
        })
        .await;
        let in_project = project::sources(run, check_runner).await?;
        kinds.sources |= !in_project.is_empty();
        let mut is_exhaustive = !kinds.images;
        if self.files.iter().chain(&self.quotations).any(|cited| search.origin(cited) != Origin::Source) {
            let is_source =
                |path: &&FilePath| matches!(path.area(), Some(Area::Uploads | Area::Results | Area::Copies));
            let paths = run.session.writer().with_state(|thread| {
                let changed: BTreeSet<&FilePath> = thread.changed_files().collect();
                let paths = thread.files.iter().map(|(path, _)| path).filter(is_source);
                paths.filter(|path| thread.is_file(path) && !changed.contains(path)).cloned().collect()
            });
            let (mut texts, are_all) = texts_of(run, check_runner, paths).await?;
            let (more, has_all_of_project) = texts_in_project(run, check_runner, &in_project).await;
            texts.extend(more);
            is_exhaustive &= are_all && has_all_of_project;
            search = blocking(move || {
                texts.iter().for_each(|text| search.record_origin(text, Origin::Source, true));
                search
            })
            .await;
        }

        let unsourced = self.files.iter().filter(|name| search.origin(name) != Origin::Source);
        let mut checks: Vec<Check> =
            unsourced.map(|name| Check::new(CheckKind::Source, name, Err(prompt!("source_is_nowhere")))).collect();
        let mut count = 0;
        // Where there is no source at all, as in a story or a template, nothing is quoted from one.
        for quotation in self.quotations.iter().filter(|_| kinds.sources) {
            match search.origin(quotation) {
                Origin::Source => checks.push(Check::new(CheckKind::Quotation, quotation, Ok(String::new()))),
                Origin::Model if is_exhaustive => {
                    checks.push(Check::new(CheckKind::Quotation, quotation, Err(prompt!("quotation_is_nowhere"))));
                }
                _ => count += 1,
            }
        }
        Ok((checks, count))
    }
}

/// Like [`texts_of`], for the project's files.
async fn texts_in_project(run: &Run<'_>, check_runner: &dyn CheckRunner, files: &[FileVersion]) -> (Vec<String>, bool) {
    let (mut texts, mut room) = (Vec::new(), MAX_BYTES);
    for file in files.iter().take(MAX_PROJECT_FILES) {
        if let Some(left) = file.content.and_then(|content| room.checked_sub(content.size)) {
            room = left;
            texts.extend(check_runner.project_text(file, run).await);
        }
    }
    let are_all = texts.len() == files.len();
    (texts, are_all)
}

/// Returns the text of as many of the files as the limits allow, and whether that is all of them.
async fn texts_of(run: &Run<'_>, check_runner: &dyn CheckRunner, paths: Vec<FilePath>) -> Result<(Vec<String>, bool)> {
    let content = |entry: Option<&Entry>| if let Entry::File { content, .. } = entry? { Some(*content) } else { None };
    let files: Vec<(String, Option<Content>)> = run
        .session
        .writer()
        .with_state(|thread| paths.iter().map(|path| (path.to_string(), content(thread.files.get(path)))).collect());
    let mut texts = Vec::new();
    let mut room = MAX_BYTES;
    let mut documents = 0;
    for (name, content) in &files {
        let is_document = DOCUMENTS.iter().chain(&OTHER_DOCUMENTS).any(|known| *known == formats::extension(name));
        documents += usize::from(is_document);
        let fits =
            |it: &Content| it.size <= room.min(MAX_DOCUMENT_BYTES) && (!is_document || documents <= MAX_DOCUMENTS);
        let Some(content) = content.filter(fits) else { continue };
        room -= content.size;
        let bytes = run.session.thread().read(content).await?;
        texts.extend(match is_document {
            true => check_runner.text_of(bytes, name, run).await,
            false => blocking(move || formats::text(&bytes).ok()).await,
        });
    }
    let are_all = texts.len() == files.len();
    Ok((texts, are_all))
}

/// The kinds of material that a thread had to quote from.
#[derive(Default)]
struct SourceKinds {
    sources: bool,
    /// Whether there were images, whose words cannot be searched.
    images: bool,
}

/// Looks for names and for the pieces of quotations, by their letters and digits alone.
struct OriginSearch {
    pieces: Vec<String>,
    /// How many of the pieces, from the start, are file names.
    names: usize,
    origins: Vec<Origin>,
    finder: Option<AhoCorasick>,
}

impl OriginSearch {
    fn new(Attributions { files, quotations, .. }: &Attributions) -> Self {
        let mut pieces: Vec<String> = files.iter().flat_map(|name| pieces_of(name)).collect();
        let names = pieces.len();
        pieces.extend(quotations.iter().flat_map(|quotation| pieces_of(quotation)));
        Self { names, origins: vec![Origin::Unseen; pieces.len()], finder: AhoCorasick::new(&pieces).ok(), pieces }
    }

    fn scan_journal(&mut self, records: &[Record]) -> SourceKinds {
        let mut kinds = SourceKinds::default();
        for Record { event, .. } in timeline::lineage(records) {
            match event {
                Event::ModelReplied { reply, .. } => {
                    self.record_origin(&reply.text, Origin::Model, false);
                    for call in &reply.calls {
                        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                        let texts = arguments.as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str());
                        texts.for_each(|text| self.record_origin(text, Origin::Model, false));
                    }
                }
                Event::CallFinished { result, effect, .. } => {
                    let is_fetched = matches!(effect, Some(Effect::Fetched(_)));
                    self.record_origin(&result.text, Origin::Source, is_fetched);
                    if let Some(Effect::Fetched(addresses)) = effect {
                        self.record_origin(&addresses.join(" "), Origin::Source, true);
                    }
                    kinds.sources |= is_fetched;
                    kinds.images |= !result.images.is_empty();
                }
                Event::UserMessage { text, uploads, images, from: None } => {
                    // A user's mention of a file does not show that anybody has read it.
                    let names = self.origins[..self.names].to_vec();
                    self.record_origin(text, Origin::Source, false);
                    if !text.contains("://") {
                        self.origins[..self.names].copy_from_slice(&names);
                    }
                    kinds.sources |= !uploads.is_empty();
                    kinds.images |= !images.is_empty();
                }
                Event::Previewed { text, .. } | Event::Recalled { text, .. } | Event::SkillInvoked { text, .. } => {
                    self.record_origin(text, Origin::Source, false);
                }
                Event::PolicySet { given, .. } => kinds.sources |= !given.mounts.is_empty(),
                _ => {}
            }
        }
        kinds
    }

    /// Sets the origin of the pieces that occur in `text`. An earlier origin is kept, unless `overrides` is true.
    fn record_origin(&mut self, text: &str, origin: Origin, overrides: bool) {
        let letters = readings(text).map(|reading| letters_of(&reading)).join(" ");
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(&letters)) {
            let known = &mut self.origins[found.pattern()];
            if overrides || *known == Origin::Unseen {
                *known = origin;
            }
        }
    }

    /// Returns the origin of the least well attested piece of `text`.
    fn origin(&self, text: &str) -> Origin {
        let origin = |piece| self.pieces.iter().position(|it| *it == piece).map(|index| self.origins[index]);
        let origins: Vec<Origin> = pieces_of(text).into_iter().filter_map(origin).collect();
        [Origin::Model, Origin::Unseen].into_iter().find(|it| origins.contains(it)).unwrap_or(Origin::Source)
    }
}

/// Splits a quotation at ellipses and brackets, since it may leave words out or add some in brackets.
pub fn pieces_of(text: &str) -> Vec<String> {
    let kept = text.split(['[', ']']).step_by(2).flat_map(|part| part.split('…')).flat_map(|part| part.split("..."));
    let pieces: Vec<String> = kept.map(letters_of).filter(|piece| piece.len() >= SHORTEST_PIECE_BYTES).collect();
    if pieces.is_empty() { vec![letters_of(formats::file_name(text))] } else { pieces }
}

/// The ways to read a text without its marks. The first has its changes accepted.
pub fn readings(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    MARKS.iter().map(|marks| marks.replace_all(text, "")).dedup()
}

pub fn letters_of(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
