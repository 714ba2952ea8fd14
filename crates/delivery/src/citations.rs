//! The URLs and files that a run's results cite, and which of them no agent opened.
//!
//! A tool call says what it opens. For a command, only its text and the hosts that it reached are known.

use std::collections::{BTreeSet, HashMap, HashSet};

use chital_agent::{Result, ThreadState, ThreadWriter, blocking, pattern, timeline};
use chital_protocol::{
    ActionKind, AgentId, Area, Decision, Effect, Entry, Event, FilePath, InboxMessage, PROJECT_MOUNT, Record, Reply,
    Verdict, text,
};
use itertools::Itertools;
use regex::Regex;
use url::Url;
use wildmatch::WildMatch;

use crate::formats::{file_name, is_image};

const MAX_CITATIONS: usize = 10_000;

/// A URL ends at white space, at quotes and brackets, and at Chinese punctuation.
fn url_pattern() -> &'static Regex {
    pattern!(
        r#"(?i)https?://(?:[^\s<>"'`()\[\]{}|\\^\u{3000}-\u{303F}\u{FF00}-\u{FFEF}\u{2018}-\u{201D}]|\([^\s()]*\))+"#
    )
}

fn urls(text: &str) -> impl Iterator<Item = Url> {
    let found = text.contains("://").then(|| url_pattern().find_iter(text)).into_iter().flatten();
    let trimmed = found.map(|url| url.as_str().trim_end_matches(['.', ',', ';', ':', '!', '?', '*', '_']));
    trimmed.filter_map(|url| Url::parse(&url.replace("&amp;", "&")).ok())
}

/// Cuts off Chinese text that follows `url` with no space between. Returns `None` if there is no such text.
fn without_prose(url: &Url) -> Option<Url> {
    let text = url.as_str();
    let follows_a_word = |(at, _): &(usize, &str)| {
        let before = text.split_at(*at).0.as_bytes();
        matches!(before, [.., third, _, last] if last.is_ascii_alphanumeric() && *third != b'%')
    };
    Url::parse(text.split_at(text.match_indices("%E").find(follows_a_word)?.0).0).ok()
}

/// Normalises a URL, so that two spellings of one page have the same key.
fn url_key(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    let (port, query) = (url.port().unwrap_or(0), url.query().unwrap_or_default());
    format!("{}:{port}{}?{query}", host.strip_prefix("www.").unwrap_or(host), url.path().trim_end_matches('/'))
}

#[derive(Clone, Copy, PartialEq)]
pub enum TextFormat {
    /// Plain text or Markdown, in which code blocks cite nothing.
    Text,
    /// HTML, in which only links count as citations.
    Html,
    /// Text from a PDF, in which a line may end in the middle of a URL.
    Pdf,
}

#[derive(Default)]
pub struct Citations {
    urls: BTreeSet<Url>,
    /// The URLs that end a line in a PDF, and so may be incomplete.
    cut: HashSet<Url>,
    /// All the prose, in which the names of uploads are looked for.
    prose: String,
}

impl Citations {
    pub fn read(&mut self, text: &str, form: TextFormat) {
        if form == TextFormat::Pdf {
            let at_line_ends = text.lines().filter_map(|line| urls(line.split_whitespace().next_back()?).last());
            self.cut.extend(at_line_ends.take(MAX_CITATIONS));
        }
        let link = || pattern!(r#"(?i)<a\s[^>]*href\s*=\s*["']?([^"'\s>]+)"#);
        let cites: Vec<&str> = match form == TextFormat::Html {
            true => link().captures_iter(text).filter_map(|it| Some(it.get(1)?.as_str())).collect(),
            false => text.split("```").step_by(2).collect(),
        };
        for part in cites {
            self.urls.extend(urls(part).take(MAX_CITATIONS.saturating_sub(self.urls.len())));
            self.prose.extend([part, "\n"]);
        }
    }

    pub async fn unopened(self, writer: &ThreadWriter) -> Result<Vec<String>> {
        let files = writer.with_state(|thread| self.files(thread));
        if self.urls.is_empty() && files.is_empty() {
            return Ok(Vec::new());
        }
        let records = writer.thread().records().await?;
        let waiting = writer.thread().inbox().await?.into_iter().filter_map(|inbox_entry| match inbox_entry.message {
            InboxMessage::Judged { decision, .. } => Some(decision),
            _ => None,
        });
        let (waiting, began): (Vec<Decision>, _) = (waiting.collect(), writer.with_state(|thread| thread.run_began));
        Ok(blocking(move || {
            let mut accesses = Accesses::default();
            let of_this_run = timeline::lineage(&records).into_iter().filter(|record| record.seq > began);
            of_this_run.for_each(|record| accesses.apply(record));
            waiting.iter().for_each(|decision| accesses.record_host(decision));
            let is_opened = |url: &Url| accesses.has_url(url) || self.cut.contains(url) && accesses.has_url_from(url);
            let urls = self.urls.iter().filter(|url| !is_opened(url));
            let urls = urls.map(|url| without_prose(url).unwrap_or_else(|| url.clone()));
            let urls: BTreeSet<String> = urls.filter(|url| !accesses.has_url(url)).map(String::from).collect();
            urls.into_iter().chain(accesses.unopened(&files)).collect()
        })
        .await)
    }

    /// Returns the cited uploads, and the cited full paths of missing files. The flag says whether the file exists.
    fn files(&self, thread: &ThreadState) -> Vec<(String, bool)> {
        let is_upload = |(path, entry): &(&FilePath, &Entry)| {
            path.area() == Some(Area::Uploads) && !matches!(entry, Entry::Folder { .. })
        };
        let uploads: Vec<String> = thread.files.iter().filter(is_upload).map(|(path, _)| path.mounted()).collect();
        if uploads.is_empty() && !self.prose.contains(Area::MOUNT) {
            return Vec::new();
        }
        let uploads: Vec<&String> = uploads.iter().filter(|path| file_name(path).contains('.')).collect();
        let named = named_in(&self.prose, uploads.iter().map(|path| file_name(path)), stands_alone);
        let cited = uploads.into_iter().filter(|path| named.contains(file_name(path)));
        let mut cited: Vec<(String, bool)> = cited.map(|path| (path.clone(), true)).collect();
        // Nothing marks the end of a path in prose, so it counts as existing if any prefix of the text names a file.
        let missing = |rest: &str| {
            let line = text::head(rest, 300).lines().next()?;
            let beginnings =
                line.char_indices().map(|(at, c)| FilePath::from_bytes(line.split_at(at + c.len_utf8()).0.as_bytes()));
            let is_there =
                |path: FilePath| thread.files.get(&path).is_some_and(|it| !matches!(it, Entry::Folder { .. }));
            let path = pattern!(r"^[\w./-]*?\w(?:\.[A-Za-z0-9]+)+").find(line)?;
            let path = FilePath::from_bytes(path.as_str().as_bytes());
            (thread.files.get(&path).is_none() && !beginnings.into_iter().any(is_there)).then(|| path.mounted())
        };
        let mount = format!("{}/", Area::MOUNT);
        // The project's files are not among the thread's, and a link to one has a check of its own.
        let is_the_threads = |rest: &&str| !format!("{mount}{}", text::head(rest, 20)).starts_with(PROJECT_MOUNT);
        let paths: BTreeSet<String> =
            self.prose.split(&mount).skip(1).filter(is_the_threads).take(MAX_CITATIONS).filter_map(missing).collect();
        cited.extend(paths.into_iter().map(|path| (path, false)));
        cited.truncate(MAX_CITATIONS);
        cited
    }
}

/// Returns the names that occur in `text` at a place that `counts` accepts, given the text before and after.
pub fn named_in<'a>(
    text: &str,
    names: impl Iterator<Item = &'a str>,
    counts: fn(&str, &str) -> bool,
) -> HashSet<&'a str> {
    let names: Vec<&str> = names.unique().collect();
    let Ok(finder) = aho_corasick::AhoCorasick::new(&names) else { return HashSet::new() };
    let found = finder.find_overlapping_iter(text);
    let counted = found.filter(|it| counts(text.split_at(it.start()).0, text.split_at(it.end()).1));
    counted.map(|it| names[it.pattern()]).collect()
}

/// Only ASCII characters can continue a name, since Chinese puts no spaces around one.
fn stands_alone(before: &str, after: &str) -> bool {
    let goes_on = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    !before.ends_with(goes_on) && !after.starts_with(goes_on)
}

/// The files, URLs and hosts that a run's agents opened.
#[derive(Default)]
struct Accesses<'a> {
    replies: HashMap<AgentId, &'a Reply>,
    /// The paths that each unfinished call reads.
    reading: HashMap<(AgentId, usize), Vec<&'a str>>,
    read: HashSet<&'a str>,
    fetched: BTreeSet<String>,
    hosts: HashSet<String>,
    /// The text of the commands and code that were run, and of the scripts that were written.
    code: String,
    urls_in_code: HashSet<String>,
    patterns: BTreeSet<String>,
}

impl<'a> Accesses<'a> {
    fn apply(&mut self, Record { agent, event, .. }: &'a Record) {
        match event {
            Event::ModelReplied { reply, .. } => _ = self.replies.insert(*agent, reply),
            Event::CallStarted { call, decisions } if decisions.iter().all(|it| it.verdict != Verdict::Deny) => {
                let of = |kind| decisions.iter().filter(move |it| it.action == kind).map(|it| &*it.subject);
                self.reading.insert((*agent, call.index()), of(ActionKind::Read).collect());
                let is_script =
                    |path: &str| [".py", ".sh", ".js", ".mjs", ".R", ".sql"].iter().any(|it| path.ends_with(it));
                let made = self.replies.get(agent).and_then(|reply| reply.calls.get(call.index()));
                let is_code = of(ActionKind::Run).next().is_some() || of(ActionKind::Write).any(is_script);
                if let Some(made) = made.filter(|_| is_code) {
                    let arguments: serde_json::Value = serde_json::from_str(&made.arguments).unwrap_or_default();
                    for text in ["command", "code", "content"].iter().filter_map(|name| arguments[name].as_str()) {
                        self.urls_in_code.extend(urls(text).map(|url| url_key(&url)));
                        let globs = pattern!(r"[\w./-]*\*[\w./*-]*").find_iter(text);
                        self.patterns.extend(globs.map(|glob| glob.as_str().to_owned()));
                        self.code.extend([text, "\n"]);
                    }
                }
            }
            Event::CallFinished { call, result, effect, .. } => {
                let paths = self.reading.remove(&(*agent, call.index()));
                self.read.extend(paths.filter(|_| !result.is_error).into_iter().flatten());
                if let Some(Effect::Fetched(fetched)) = effect {
                    self.fetched.extend(fetched.iter().filter_map(|url| Url::parse(url).ok()).map(|url| url_key(&url)));
                }
            }
            Event::UserMessage { images, uploads, .. } if !images.is_empty() => {
                let attached = uploads.iter().map(FilePath::mounted).filter(|path| is_image(path));
                self.code.extend(attached.map(|path| path + "\n"));
            }
            Event::TasksAssigned { tasks, .. } => {
                let given = tasks.iter().filter_map(|task| task.item.as_ref().filter(|item| item.text.is_some()));
                self.read.extend(given.filter_map(|item| item.path.as_deref()));
            }
            Event::Previewed { whole, .. } => self.read.extend(whole.iter().map(String::as_str)),
            Event::Judged { decision, .. } => self.record_host(decision),
            _ => {}
        }
    }

    fn record_host(&mut self, Decision { subject, verdict, .. }: &Decision) {
        let host = Url::parse(&format!("http://{subject}")).ok().filter(|_| *verdict != Verdict::Deny);
        self.hosts.extend(host.and_then(|url| url.host_str().map(String::from)));
    }

    fn has_url(&self, url: &Url) -> bool {
        self.fetched.contains(&url_key(url))
            || self.urls_in_code.contains(&url_key(url)) && url.host_str().is_some_and(|host| self.hosts.contains(host))
    }

    fn has_url_from(&self, beginning: &Url) -> bool {
        let beginning = url_key(beginning).trim_end_matches('?').to_owned();
        self.fetched.range(beginning.clone()..).next().is_some_and(|whole| whole.starts_with(&beginning))
    }

    /// Returns the paths that are missing or were never opened. The flag in `files` says whether a file exists.
    fn unopened(&self, files: &[(String, bool)]) -> Vec<String> {
        let in_code = named_in(&self.code, files.iter().map(|(path, _)| file_name(path)), |_, _| true);
        // A bare `*` may be a multiplication. A pattern with folders must match this file's folders too.
        let patterns: Vec<WildMatch> = (self.patterns.iter().map(|pattern| pattern.trim_start_matches(['.', '/'])))
            .filter(|pattern| !pattern.trim_matches('*').is_empty())
            .map(|pattern| WildMatch::new(&format!("*/{pattern}")))
            .collect();
        let was_opened = |path: &str| {
            self.read.contains(path) || in_code.contains(file_name(path)) || patterns.iter().any(|it| it.matches(path))
        };
        files.iter().filter(|(path, exists)| !exists || !was_opened(path)).map(|(path, _)| path.clone()).collect()
    }
}
