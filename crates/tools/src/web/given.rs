//! Tracks the URLs that came into a thread from outside. The agent did not write them, so they cannot leak its data.

use std::collections::{HashMap, HashSet};

use chital_agent::{ToolContext, ToolError, pattern};
use chital_policy::Policy;
use chital_protocol::{
    ActionKind, AgentId, Area, CallId, Effect, Event, Hash, InboxMessage, Record, Seq, Verdict, text,
};
use parking_lot::Mutex;
use url::Url;

const RECORDS_AT_ONCE: u32 = 1000;
/// A longer URL is never fetched.
const MAX_URL_BYTES: usize = 8000;
/// The built-in tools whose results are private.
const PRIVATE_TOOLS: [&str; 4] = ["memory_search", "thread_files", "project_search", crate::mcp::READ_RESOURCE];

/// An index of the thread's journal, which reads the new events before each query.
pub struct GivenUrls(Mutex<UrlIndex>);

#[derive(Default)]
struct UrlIndex {
    through: Seq,
    has_private_data: bool,
    urls: HashSet<Hash>,
    /// The hosts that the user has mentioned.
    hosts: HashSet<String>,
    /// The tools that each agent's newest reply calls.
    tools: HashMap<AgentId, Vec<String>>,
    /// The running calls whose results come from outside, so that the agent cannot have written them.
    external_calls: HashSet<(AgentId, CallId)>,
    /// The running calls that read a page in the browser.
    browser_reads: HashSet<(AgentId, CallId)>,
    /// The next preview is of what the user has just uploaded.
    has_new_uploads: bool,
}

impl GivenUrls {
    pub fn new(has_mounts: bool) -> Self {
        Self(Mutex::new(UrlIndex { has_private_data: has_mounts, ..UrlIndex::default() }))
    }

    /// Takes the hosts and URLs in words of the user's that are not in the journal.
    pub fn add_users_words(&self, text: &str) {
        self.0.lock().add_hosts(text);
    }

    /// Notes that the thread holds private data which its journal does not show. Returns whether that is news.
    pub fn add_private_data(&self) -> bool {
        !std::mem::replace(&mut self.0.lock().has_private_data, true)
    }

    /// Whether a request for the URL can leak nothing: the thread holds nothing private, the URL or its host has been
    /// given, or the user has allowed it.
    pub(crate) async fn may_open(&self, url: &Url, context: &ToolContext) -> Result<bool, ToolError> {
        self.allows(url, context, |index| index.urls.contains(&key(url))).await
    }

    /// Like [`may_open`](Self::may_open), for a page whose scripts will run, and so can read the URL's fragment.
    pub(crate) async fn may_browse(&self, url: &Url, context: &ToolContext) -> Result<bool, ToolError> {
        self.allows(url, context, |index| keys(url).all(|key| index.urls.contains(&key))).await
    }

    /// Like [`may_open`](Self::may_open), for any text or file that the agent gives to the site.
    pub(crate) async fn may_send_to(&self, origin: &Url, context: &ToolContext) -> Result<bool, ToolError> {
        self.allows(origin, context, |_| false).await
    }

    async fn allows(
        &self,
        url: &Url,
        context: &ToolContext,
        is_given: impl Fn(&UrlIndex) -> bool,
    ) -> Result<bool, ToolError> {
        let (policy, host) = (&context.pass.rights.policy, url.host_str().unwrap_or_default());
        let is_open = matches!(url.scheme(), "http" | "https")
            && policy.is_open_by_default(host, url.port_or_known_default().unwrap_or_default());
        if !is_open || super::is_permitted(&policy.disclosure(url.as_str()), context) {
            return Ok(true);
        }
        loop {
            let through = self.0.lock().through;
            let records = context.writer.thread().records_after(through, RECORDS_AT_ONCE).await?;
            let mut index = self.0.lock();
            records.iter().for_each(|record| index.apply(record, policy));
            if records.len() < RECORDS_AT_ONCE as usize {
                return Ok(!index.has_private_data || index.hosts.contains(site(url)) || is_given(&index));
            }
        }
    }
}

/// Puts on record that a URL was refused, and returns the error for the model.
pub(crate) async fn refuse(url: &Url, advice: String, context: &ToolContext) -> ToolError {
    let mut decision = context.pass.rights.policy.disclosure(url.as_str());
    (decision.verdict, decision.subject) = (Verdict::Deny, text::one_line(&decision.subject, 2000));
    let recorded = context.writer.thread().post(&InboxMessage::Judged { decision, lasts: false }).await;
    recorded.map_or_else(ToolError::from, |_| advice.into())
}

impl UrlIndex {
    /// Rewinds are ignored: a given URL stays harmless, and private data may already have been passed on.
    fn apply(&mut self, Record { seq, agent, event, .. }: &Record, policy: &Policy) {
        if *seq <= self.through {
            return;
        }
        self.through = *seq;
        match event {
            Event::UserMessage { text, uploads, from: None, .. } => {
                self.has_new_uploads = !uploads.is_empty();
                self.add_hosts(text);
            }
            Event::Previewed { text, .. } if std::mem::take(&mut self.has_new_uploads) => self.add_urls(text),
            Event::SkillInvoked { text, .. } => self.add_urls(text),
            Event::Recalled { .. } | Event::Copied { .. } => self.has_private_data = true,
            // What another thread holds is private, and an agent may have written the URLs in it.
            Event::Custom { name, .. } if name == "threads_mentioned" => {
                (self.has_private_data, self.has_new_uploads) = (true, false);
            }
            Event::Custom { name, .. } if name == "project_seen" || name == crate::browser::SIGNED_IN => {
                self.has_private_data = true
            }
            Event::PolicySet { given, .. } => self.has_private_data |= !given.mounts.is_empty(),
            // Files that are there before the first step are the user's, wherever they lie.
            Event::FilesChanged { changes, .. } => {
                let is_imported = self.tools.is_empty() && changes.iter().any(|it| it.path.ancestors().count() > 1);
                let has_upload = changes.iter().any(|it| it.path.ancestors().nth(1) == Some(Area::Uploads.path()));
                self.has_private_data |= is_imported || has_upload;
            }
            Event::ModelReplied { reply, .. } => {
                self.has_new_uploads = false;
                self.tools.insert(*agent, reply.calls.iter().map(|call| call.name.clone()).collect());
            }
            Event::CallStarted { call, decisions } => {
                let Some(tool) = self.tools.get(agent).and_then(|tools| tools.get(call.index())) else { return };
                if decisions.is_empty() || decisions.iter().any(|decision| decision.verdict == Verdict::Deny) {
                    return;
                }
                self.has_private_data |= !policy.is_built_in(tool) || PRIVATE_TOOLS.contains(&&**tool);
                let uploads = format!("{}/", Area::Uploads.path().mounted());
                let reads_upload = tool == "read_file"
                    && decisions.iter().any(|it| it.action == ActionKind::Read && it.subject.starts_with(&uploads));
                if tool == crate::browser::GET_TEXT {
                    self.browser_reads.insert((*agent, *call));
                }
                if reads_upload || super::NAMES.contains(&&**tool) {
                    self.external_calls.insert((*agent, *call));
                }
            }
            Event::CallFinished { call, result, effect, .. } => {
                // The browser also reads the agent's own pages, and those have no source.
                let is_from_web =
                    self.browser_reads.remove(&(*agent, *call)) && matches!(effect, Some(Effect::Fetched(_)));
                let is_from_outside = self.external_calls.remove(&(*agent, *call))
                    || is_from_web
                    || matches!(effect, Some(Effect::Skill(_)));
                // An error may quote what the agent wrote.
                if is_from_outside && !result.is_error {
                    self.add_urls(&result.text);
                }
                if let Some(Effect::Fetched(urls)) = effect {
                    self.urls.extend(urls.iter().filter_map(|url| Url::parse(url).ok()).flat_map(|url| keys(&url)));
                }
            }
            _ => {}
        }
    }

    fn add_urls(&mut self, text: &str) {
        for found in pattern!(r#"(?i)https?://[^\s<>"\]|，。；、）」”]+"#).find_iter(text) {
            // Trailing punctuation may belong to the URL or to the text around it, so each reading is added.
            let found = text::head(found.as_str(), MAX_URL_BYTES);
            let marks = found.match_indices([')', '.', ',', ';', ':', '\'', '`', '*']).map(|(at, _)| at).rev().take(4);
            let readings = marks.map(|end| found.split_at(end).0).chain([found]);
            self.urls.extend(readings.filter_map(|url| Url::parse(url).ok()).flat_map(|url| keys(&url)));
        }
    }

    fn add_hosts(&mut self, text: &str) {
        // A name after `@` is part of a mail address, not a site that the user has pointed to.
        let names = pattern!(r"(?i)(@?)((?:[a-z0-9-]+\.)+[a-z0-9-]+)").captures_iter(text);
        let urls =
            names.filter(|name| name[1].is_empty()).filter_map(|it| Url::parse(&format!("http://{}", &it[2])).ok());
        self.hosts.extend(urls.map(|url| site(&url).to_owned()));
        self.add_urls(text);
    }
}

pub(crate) fn site(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_prefix("www.").unwrap_or(host)
}

/// A hash that is equal for two spellings of one URL. It ignores the fragment, which no request has.
fn key(url: &Url) -> Hash {
    let (path, query) = (url.path().trim_end_matches('/'), url.query().unwrap_or_default());
    let parts = (url.username(), url.password(), site(url), url.port(), path, query);
    Hash::of(format!("{parts:?}").as_bytes())
}

/// The URL's [`key`], and another that includes its fragment if it has one.
fn keys(url: &Url) -> impl Iterator<Item = Hash> + use<> {
    let with_fragment = url.fragment().map(|fragment| Hash::of(format!("{}#{fragment}", key(url)).as_bytes()));
    [key(url)].into_iter().chain(with_fragment)
}
