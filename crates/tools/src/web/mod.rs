//! `web_search`, `image_search` and `web_fetch`. They run on the host, and the policy judges each host that they reach.

pub(crate) mod given;
mod model_search;

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_browser::Browser;
use chital_policy::Action;
use chital_protocol::{Decision, Effect, InboxMessage, ToolSpec, Verdict, text};
use chital_web_access::{Content, Excerpt, Guard, Hit, ImageHit, Page, Renderer, SearchEngine, SearchResults, Web};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use url::Url;

pub use self::{given::GivenUrls, model_search::ModelSearch};
use crate::{
    documents::{Converter, Document},
    unless_stopped,
};

pub const NAMES: [&str; 3] = ["web_search", "image_search", "web_fetch"];

/// Reserved for a page's heading and its closing note.
const FRAME_BYTES: usize = 600;

#[derive(Clone)]
pub struct WebContext {
    pub web: Arc<Web>,
    /// The user's own cache folder.
    pub cache: PathBuf,
    pub converter: Arc<Converter>,
    pub has_vision: bool,
    pub given_urls: Arc<GivenUrls>,
    /// `web_search` asks this first, unless the user has chosen providers.
    pub model_search: Option<Arc<ModelSearch>>,
    /// `web_fetch` has this run the scripts of a page that needs them.
    pub browser: Option<Arc<Browser>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Search,
    Images,
    Fetch,
}

struct WebTool(Kind, WebContext);

pub fn tools(context: &WebContext) -> Vec<Arc<dyn Tool>> {
    let search = context.web.offers_search().then_some(Kind::Search);
    let images = context.web.offers_image_search().then_some(Kind::Images);
    let kinds = search.into_iter().chain(images).chain([Kind::Fetch]);
    kinds.map(|kind| Arc::new(WebTool(kind, context.clone())) as _).collect()
}

#[derive(Deserialize, JsonSchema)]
struct SearchInput {
    query: String,
    max_results: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct FetchInput {
    url: String,
    // An offset in characters. The size limit of a result varies, so pages cannot be numbered.
    start: Option<usize>,
    // Only `actions` reads this argument.
    #[serde(rename = "ask_user")]
    #[schemars(with = "Option<bool>")]
    _ask_user: Option<IgnoredAny>,
}

#[async_trait]
impl Tool for WebTool {
    fn spec(&self) -> ToolSpec {
        let name = NAMES[self.0 as usize];
        match self.0 {
            Kind::Search => ToolSpec::of::<SearchInput>(name, prompt!("web_search")),
            Kind::Images => ToolSpec::of::<SearchInput>(name, prompt!("image_search")),
            Kind::Fetch => ToolSpec::of::<FetchInput>(name, prompt!("web_fetch")),
        }
    }

    fn on_demand(&self) -> Option<&'static str> {
        matches!(self.0, Kind::Images).then_some("find images on the web")
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::ReadOnly
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let Some(url) = arguments.texts("url").next().and_then(|url| Url::parse(&with_scheme(&url)).ok()) else {
            return Vec::new();
        };
        let fetch =
            url.host_str().zip(url.port_or_known_default()).map(|(host, port)| Action::Fetch(host.into(), port));
        let is_asking = arguments.get("ask_user") == Some(&json!(true));
        fetch.into_iter().chain(is_asking.then(|| Action::Disclose(url.into()))).collect()
    }

    /// The web client enforces the configured time limits.
    fn deadline(&self) -> Duration {
        Duration::MAX
    }

    fn max_result_bytes(&self) -> usize {
        30_000
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        if self.0 == Kind::Fetch {
            return self.1.fetch(arguments, &context).await;
        }
        let (SearchInput { query, max_results }, WebContext { web, cache, .. }) = (arguments.parse()?, &self.1);
        let limit = max_results.unwrap_or(5).clamp(1, chital_web_access::MAX_RESULTS);
        let veto = |host: &str, port| {
            let decision = context.pass.rights.policy.provider(host, port);
            (!is_permitted(&decision, &context)).then(|| decision.rule.to_string())
        };
        if self.0 == Kind::Search {
            let hit = |Hit { title, url, snippet, date }| {
                let date = date.map_or(String::new(), |date: String| format!(" ({})", text::one_line(&date, 40)));
                format!("{}{date}\n{url}\n{}", text::one_line(&title, 200), text::one_line(&snippet, 500))
            };
            let attempt = self.1.model_search.as_deref().and_then(ModelSearch::attempt);
            let search = web.search(&query, limit, cache, &veto, attempt.as_ref().map(|it| it as &dyn SearchEngine));
            let found = unless_stopped(&context.stop, search).await.and_then(|found| Ok(listing(found?, hit)));
            // A search that fails may have been paid for all the same.
            let mut output = found.map_or_else(ToolOutput::from, ToolOutput::from);
            if let Some(attempt) = attempt {
                attempt.add_to(&mut output);
            }
            Ok(output)
        } else {
            let hit = |ImageHit { title, image_url, page_url, size }| {
                let size = size.map_or(String::new(), |(width, height)| format!(" ({width}x{height})"));
                let page = page_url.map_or(String::new(), |url| format!("\nfrom {url}"));
                format!("{}{size}\n{image_url}{page}", text::one_line(&title, 200))
            };
            let found = unless_stopped(&context.stop, web.image_search(&query, limit, cache, &veto)).await??;
            Ok(listing(found, hit).into())
        }
    }
}

fn listing<T>(SearchResults { provider, hits, .. }: SearchResults<T>, describe: impl Fn(T) -> String) -> String {
    if hits.is_empty() {
        return prompt!("no_hits", provider = provider);
    }
    let mut entries = (1..).zip(hits).map(|(number, hit)| format!("{number}. {}", describe(hit).trim_end()));
    format!("{}\n\n[From {provider}]", entries.join("\n\n"))
}

fn with_scheme(url: &str) -> String {
    if url.contains("://") { url.trim().into() } else { format!("https://{}", url.trim()) }
}

/// Whether the policy allows it, or the user has approved it for this call or for the thread.
pub(crate) fn is_permitted(decision: &Decision, context: &ToolContext) -> bool {
    let is_approved = || {
        context.pass.has_approved(decision)
            || context.writer.with_state(|state| state.grants.contains(&decision.grant()))
    };
    decision.verdict == Verdict::Allow || decision.verdict == Verdict::Ask && is_approved()
}

impl WebContext {
    async fn fetch(&self, arguments: Arguments, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let FetchInput { url: asked, start, .. } = arguments.parse()?;
        let asked = with_scheme(&asked);
        // The fetch itself reports an invalid URL.
        if let Ok(url) = Url::parse(&asked)
            && !self.given_urls.may_open(&url, context).await?
        {
            return Err(given::refuse(&url, prompt!("url_not_given"), context).await);
        }
        let guard = PolicyGuard { context, browser: self.browser.as_deref() };
        let Page { url, title, content, .. } =
            unless_stopped(&context.stop, self.web.fetch(&asked, &self.cache, &guard)).await??;
        let mut output =
            ToolOutput { effect: Some(Effect::Fetched(vec![asked, url.to_string()])), ..ToolOutput::default() };
        let (whole, saved) = match content {
            Content::Text(text) => (text, String::new()),
            Content::File { media_type, bytes } => {
                let document = Document::new("", bytes.clone()).await.filter(|it| !it.format().is_picture());
                let text = match &document {
                    Some(document) => unless_stopped(&context.stop, self.converter.text(document)).await?,
                    None => Ok(String::new()),
                };
                let text = text.map_err(|why| format!("{url} cannot be read: {why}"))?;
                let note = crate::save_binary(bytes, &media_type, self.has_vision, context, &mut output).await;
                (text, format!("\n{note}"))
            }
        };

        let url = text::one_line(&url.to_string(), 2000);
        let max_bytes = context.max_bytes.saturating_sub(FRAME_BYTES + url.len()).max(200);
        let page = Excerpt::of(&whole, start.unwrap_or(0), max_bytes)?;
        let title = text::one_line(&title.unwrap_or_default(), 100);
        let heading = if title.is_empty() { format!("[{url}]") } else { format!("[{title}: {url}]") };
        output.result.text = format!("{heading}{saved}\n{}{}", page.text, page.note(None));
        Ok(output)
    }
}

struct PolicyGuard<'a> {
    context: &'a ToolContext,
    browser: Option<&'a Browser>,
}

#[async_trait]
impl Guard for PolicyGuard<'_> {
    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<IpAddr>, String> {
        let (context, policy) = (self.context, &self.context.pass.rights.policy);
        let (mut decision, mut addresses) = (policy.fetch(host, port, &[]), Vec::new());
        // A name that is refused is not looked up, since a lookup can carry data out.
        if is_permitted(&decision, context) || policy.depends_on_address(&decision) {
            let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
            let found = found.into_iter().flatten().map(|address| address.ip()).collect();
            addresses = policy.usable_addresses(host, port, found, &[], is_proxied);
            decision = policy.fetch(host, port, &addresses);
        }
        let is_permitted = is_permitted(&decision, context);
        if let Some(browser) = self.browser.filter(|_| is_permitted && decision.verdict == Verdict::Ask) {
            browser.note_approval(&decision);
        }
        let refusal = match decision.verdict {
            Verdict::Ask => prompt!("fetch_needs_approval", host = decision.subject, rule = decision.rule),
            _ => prompt!("fetch_denied", host = decision.subject, rule = decision.rule),
        };
        // The decision on the first host was journaled with the call. Only refusals and further hosts are added.
        if !is_permitted || !context.pass.has_judged(&decision) {
            if decision.verdict == Verdict::Ask {
                decision.verdict = if is_permitted { Verdict::Approved } else { Verdict::Deny };
            }
            let judged = InboxMessage::Judged { decision, lasts: false };
            context.writer.thread().post(&judged).await.map_err(|error| error.to_string())?;
        }
        if is_permitted { Ok(addresses) } else { Err(refusal) }
    }

    fn renderer(&self) -> Option<&dyn Renderer> {
        Some(self.browser?)
    }
}
