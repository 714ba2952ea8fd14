//! The `browser_*` tools. They hold the browser to the rules of `web_fetch`, and move files into and out of it.

mod call;
mod files;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_browser::{Address, Browser, Command, Key, Outcome, Zone};
use chital_policy::Action;
use chital_protocol::{AgentId, Effect, Event, Question, ToolSpec};
use chital_workspace::Workspace;
use itertools::Itertools;
use serde_json::json;

pub use self::call::PREFIX;
use self::call::{Call, SPECS, TabAction};
use crate::{
    unless_stopped,
    web::{GivenUrls, given},
};

pub const GET_TEXT: &str = "browser_get_text";
/// The custom event that records that the browser has shown the agent pages behind a sign-in.
pub const SIGNED_IN: &str = "browser_signed_in";
const DEFAULT_WAIT_SECONDS: u64 = 10;
const MAX_WAIT_SECONDS: u64 = 120;
const MAX_TYPED_BYTES: usize = 1_000_000;
const WIDTHS: std::ops::RangeInclusive<u32> = 200..=3840;

pub struct BrowserContext {
    pub agent: AgentId,
    pub browser: Arc<Browser>,
    pub workspace: Arc<Workspace>,
    pub given_urls: Arc<GivenUrls>,
    pub has_vision: bool,
    pub web_access: WebAccess,
    /// Whether the agent may change no file. Then it may not act on other people's sites either.
    pub is_read_only: bool,
}

/// What restricts `web_fetch` restricts the browser too, since that would otherwise be a way round it.
#[derive(Clone, Copy, PartialEq)]
pub enum WebAccess {
    Open,
    /// A rule denies `web_fetch`, or asks about it.
    AsWebFetch,
    /// The agent's type leaves `web_fetch` out.
    Closed,
}

enum Request {
    Command(Command),
    HandOver { reason: String },
}

struct BrowserTool {
    spec: &'static ToolSpec,
    shared: Arc<BrowserContext>,
}

pub fn names() -> Vec<&'static str> {
    SPECS.iter().map(|spec| &*spec.name).collect()
}

pub fn tools(context: BrowserContext) -> Vec<Arc<dyn Tool>> {
    let shared = Arc::new(context);
    SPECS.iter().map(|spec| Arc::new(BrowserTool { spec, shared: shared.clone() }) as _).collect()
}

#[async_trait]
impl Tool for BrowserTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("use a site, or see your own page")
    }

    fn actions(&self, arguments: &Arguments) -> Vec<Action> {
        let files = arguments.texts("paths").take(files::MAX_UPLOADS).map(Action::Read);
        let files = files.chain(self.target(arguments).map(Action::Write));
        let is_asking = arguments.get("ask_user") == Some(&json!(true));
        let sites = match arguments.texts("url").next() {
            Some(url) => self.shared.opening(&url, is_asking),
            None if is_asking => {
                let reference = arguments.get("ref").and_then(|it| it.as_u64()?.try_into().ok());
                self.shared.browser.recipients(self.shared.agent, reference).iter().map(disclosure).collect()
            }
            None => Vec::new(),
        };
        files.chain(sites).collect()
    }

    /// The browser has a limit for each of its waits.
    fn deadline(&self) -> Duration {
        Duration::MAX
    }

    fn max_result_bytes(&self) -> usize {
        30_000
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let (shared, target) = (&self.shared, self.target(&arguments));
        let command = match shared.request(Call::parse(&self.spec.name, arguments)?, &context).await? {
            Request::HandOver { reason } => return shared.hand_over(reason),
            Request::Command(command) => command,
        };
        let is_on_web = || !shared.browser.recipients(shared.agent, command.reference()).is_empty();
        if shared.is_read_only && command.is_input() && is_on_web() {
            return Err("you are read-only, so on the web you can read pages, but not work their controls".into());
        }
        let performed = shared.browser.perform(shared.agent, command, context.max_bytes);
        let Outcome { error, text, source, file, downloads } = unless_stopped(&context.stop, performed).await?;

        let mut output = ToolOutput { effect: source.map(|url| Effect::Fetched(vec![url])), ..ToolOutput::default() };
        let mut lines = Vec::from_iter(error.as_ref().map(|error| format!("Error: {error}")));
        for download in downloads {
            lines.push(files::save_download(download, &context).await);
        }
        if let Some(content) = file {
            lines.push(files::save_capture(content, target, shared.has_vision, &context, &mut output).await?);
        }
        output.result.text = lines.into_iter().chain([text]).filter(|line| !line.is_empty()).join("\n");
        output.result.is_error = error.is_some();
        if shared.browser.is_signed_in() && shared.given_urls.add_private_data() {
            output.events.push(Event::custom(SIGNED_IN, true));
        }
        Ok(output)
    }

    fn has_running_processes(&self) -> bool {
        self.shared.browser.has_tabs()
    }
}

impl BrowserTool {
    /// The path of the screenshot or the PDF that the call is to save.
    fn target(&self, arguments: &Arguments) -> Option<String> {
        let extension = if self.spec.name.ends_with("pdf") { "pdf" } else { "png" };
        arguments.texts("filename").next().map(|name| files::output_path(&name, extension))
    }
}

impl BrowserContext {
    /// A relative path is a file's if there is one, and else a host's name.
    fn address(&self, written: &str) -> Result<Address, ToolError> {
        Ok(match self.workspace.is_folder(written).zip(self.workspace.real_path(written).ok()) {
            Some((is_folder, path)) if !written.is_empty() => {
                Address::of_file(&(path + if is_folder { "/" } else { "" }))?
            }
            _ => Address::parse(written)?,
        })
    }

    /// What the policy has to judge before a URL is opened.
    fn opening(&self, url: &str, is_asking: bool) -> Vec<Action> {
        let Ok(address) = self.address(url) else { return Vec::new() };
        if self.browser.zone_of(&address) == Zone::Own {
            return Vec::from_iter(address.file().map(Action::Read));
        }
        let mut actions = vec![Action::Fetch(address.host().into(), address.port())];
        actions.extend((self.web_access == WebAccess::AsWebFetch).then(|| Action::Tool("web_fetch".into())));
        actions.extend(is_asking.then(|| disclosure(&address)));
        actions
    }

    fn hand_over(&self, question: String) -> Result<ToolOutput, ToolError> {
        if !self.agent.is_lead() {
            return Err("only the lead agent can ask the user; say in your answer which site needs a sign-in".into());
        }
        self.browser.ask_user(self.agent)?;
        let question = Question { from: self.agent, question, context: None, options: Vec::new(), needs_browser: true };
        Ok(ToolOutput { effect: Some(Effect::Asked(question)), ..prompt!("asked").into() })
    }

    /// Fails if the call could disclose private data.
    async fn request(&self, call: Call, context: &ToolContext) -> Result<Request, ToolError> {
        Ok(Request::Command(match call {
            Call::HandOver { reason } => return Ok(Request::HandOver { reason }),
            Call::Navigate { url, new_tab, .. } => {
                let address = self.address(&url)?;
                self.admit(&address, context).await?;
                Command::Navigate { address, in_new_tab: new_tab }
            }
            Call::Type { text, .. } | Call::Dialog { text, .. } if text.len() > MAX_TYPED_BYTES => {
                return Err(format!("the text may have at most {MAX_TYPED_BYTES} bytes").into());
            }
            Call::Type { r#ref, text, submit, .. } => {
                self.admit_sending(Some(r#ref), context).await?;
                Command::Type { reference: r#ref, text, submit }
            }
            Call::Press { key, .. } => {
                let key = Key::parse(&key)?;
                if key.is_character() {
                    self.admit_sending(None, context).await?;
                }
                Command::Press(key)
            }
            Call::Dialog { accept, text, .. } => {
                if !text.is_empty() {
                    self.admit_sending(None, context).await?;
                }
                Command::AnswerDialog { accept, text }
            }
            Call::Upload { r#ref, paths, .. } => {
                self.admit_sending(Some(r#ref), context).await?;
                Command::Upload { reference: r#ref, files: files::open_uploads(paths, context).await? }
            }
            Call::Snapshot { start, find } => Command::Snapshot { start, find },
            Call::GetText { start } => Command::Text { start },
            Call::Click { r#ref, kind } => Command::Click { reference: r#ref, kind },
            Call::Select { r#ref, options } => Command::Select { reference: r#ref, options },
            Call::Scroll { direction, r#ref } => Command::Scroll { reference: r#ref, direction },
            Call::Back {} => Command::Back,
            Call::Wait { text, seconds } => Command::Wait {
                text,
                limit: Duration::from_secs(seconds.unwrap_or(DEFAULT_WAIT_SECONDS).min(MAX_WAIT_SECONDS)),
            },
            Call::Download { r#ref } => Command::Download { reference: r#ref },
            Call::Tabs { action: TabAction::Close, tab } => Command::CloseTab(tab),
            Call::Tabs { tab: Some(tab), .. } => Command::SelectTab(tab),
            Call::Tabs { .. } => Command::ListTabs,
            Call::Console {} => Command::Console,
            Call::Screenshot { width: Some(width), .. } if !WIDTHS.contains(&width) => {
                return Err(format!("the width is from {} to {}", WIDTHS.start(), WIDTHS.end()).into());
            }
            Call::Screenshot { full_page, width, .. } => Command::Screenshot { full_page, width },
            Call::Pdf { landscape, .. } => Command::Pdf { landscape },
            Call::Close {} => Command::Close,
        }))
    }

    async fn admit(&self, address: &Address, context: &ToolContext) -> Result<(), ToolError> {
        if self.browser.zone_of(address) == Zone::Own {
            return Ok(());
        }
        if self.web_access == WebAccess::Closed {
            return Err("you may not use the web, so the browser opens only your own files and servers".into());
        }
        if !self.given_urls.may_browse(address.url(), context).await? && !self.has_kept_sign_in(address).await? {
            return Err(given::refuse(address.url(), prompt!("browser_url_not_given"), context).await);
        }
        let decision = context.pass.rights.policy.fetch(address.host(), address.port(), &[]);
        if context.pass.has_approved(&decision) {
            self.browser.note_approval(&decision);
        }
        Ok(())
    }

    async fn admit_sending(&self, reference: Option<u32>, context: &ToolContext) -> Result<(), ToolError> {
        for address in self.browser.recipients(self.agent, reference) {
            if !self.given_urls.may_send_to(address.url(), context).await? && !self.has_kept_sign_in(&address).await? {
                let advice = prompt!("browser_site_not_named", host = address.host());
                return Err(given::refuse(address.url(), advice, context).await);
            }
        }
        Ok(())
    }

    /// To keep a sign-in for a site is to name it.
    async fn has_kept_sign_in(&self, address: &Address) -> Result<bool, ToolError> {
        Ok(self.browser.kept_sites().await?.iter().any(|site| site == given::site(address.url())))
    }
}

fn disclosure(address: &Address) -> Action {
    Action::Disclose(address.url().to_string())
}
