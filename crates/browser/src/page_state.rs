//! What a page's events say about it: whether it is loading, its frames, its dialog and its console.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use chital_protocol::{browser::BrowserDialog, text::one_line};
use itertools::Itertools;
use serde_json::Value;

use crate::cdp::text;

const MAX_LOG_ENTRIES: usize = 200;
const MAX_ENTRY_CHARACTERS: usize = 2000;
/// A request that takes longer is taken for a stream or a long poll, and is not waited for.
const LONG_REQUEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct PageState {
    pub main_frame: String,
    pub url: String,
    pub title: String,
    /// The HTTP status of the main frame's document.
    pub status: u16,
    /// Whether the main frame has asked for another document, and has not yet received it.
    pub is_navigating: bool,
    /// The addresses of the windows that the page has opened, and that have not yet appeared.
    pub opening: VecDeque<String>,
    pub frame_urls: HashMap<String, String>,
    /// A frame that a script has made has no URL of its own, but has its maker's origin.
    frame_origins: HashMap<String, String>,
    /// The site that opened this page, while the page is still the blank one that it can write into.
    pub opener_site: Option<String>,
    /// The execution context of Chital's script in each frame.
    pub contexts: HashMap<String, i64>,
    pub dialog: Option<BrowserDialog>,
    /// The DOM node of the input that has asked for files.
    pub file_chooser: Option<i64>,
    pub log: VecDeque<LogEntry>,
    pub ending: Option<Ending>,
    requests: HashMap<String, Request>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Closed,
    Crashed,
}

struct Request {
    method: String,
    url: String,
    /// Chromium's name for the kind of resource, such as `Script` or `XHR`.
    resource: String,
    began: Instant,
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub kind: LogKind,
    pub text: String,
    /// Whether an action's result has shown or counted it.
    pub is_reported: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogKind {
    Message,
    /// `console.error`, or an exception that nothing caught.
    Error,
    /// A script that could not be parsed.
    SyntaxError,
    FailedRequest {
        url: String,
        resource: String,
    },
    Alert,
}

impl PageState {
    pub fn new(main_frame: &str, url: &str) -> Self {
        Self { main_frame: main_frame.into(), url: url.into(), ..Self::default() }
    }

    pub fn has_pending_requests(&self) -> bool {
        self.requests.values().any(|request| {
            !["EventSource", "Media", "Ping", "WebSocket"].contains(&&*request.resource)
                && request.began.elapsed() < LONG_REQUEST
        })
    }

    /// The URL or the origin of the site whose scripts run in a frame, if that is known.
    pub fn site_of(&self, frame: &str) -> Option<&str> {
        let origin = self.frame_origins.get(frame);
        let candidates = match frame == self.main_frame {
            true => [Some(&self.url), origin, self.opener_site.as_ref()],
            false => [self.frame_urls.get(frame), origin, None],
        };
        candidates.into_iter().flatten().map(String::as_str).find(|it| it.starts_with("http"))
    }

    /// Takes in an event. Nothing is logged unless `is_logging`.
    pub fn apply(&mut self, method: &str, params: &Value, is_logging: bool) {
        let is_main_frame = params["frameId"] == *self.main_frame;
        let mut entry = None;
        match method {
            "Page.frameRequestedNavigation" => {
                self.is_navigating |= is_main_frame && params["disposition"] == "currentTab"
            }
            "Page.frameStartedLoading" => self.is_navigating |= is_main_frame,
            "Page.frameStoppedLoading" | "Page.navigatedWithinDocument" => self.is_navigating &= !is_main_frame,
            "Page.frameNavigated" => self.enter(&params["frame"]),
            "Page.frameDetached" => {
                self.frame_urls.remove(text(&params["frameId"]));
                self.frame_origins.remove(text(&params["frameId"]));
            }
            "Page.windowOpen" => self.opening.push_back(text(&params["url"]).into()),
            "Page.javascriptDialogOpening" => {
                let (kind, message) = (text(&params["type"]).into(), one_line(text(&params["message"]), 1000));
                self.dialog = Some(BrowserDialog { kind, message });
            }
            "Page.javascriptDialogClosed" => self.dialog = None,
            "Page.fileChooserOpened" => self.file_chooser = params["backendNodeId"].as_i64(),
            "Inspector.targetCrashed" => self.ending = Some(Ending::Crashed),
            "Runtime.executionContextCreated" if params["context"]["auxData"]["isDefault"] == true => {
                let context = &params["context"];
                self.frame_origins.insert(text(&context["auxData"]["frameId"]).into(), text(&context["origin"]).into());
            }
            "Runtime.executionContextsCleared" => self.contexts.clear(),
            "Runtime.executionContextDestroyed" => self.contexts.retain(|_, id| params["executionContextId"] != *id),
            "Runtime.consoleAPICalled" => entry = Some(console_entry(params)),
            "Runtime.exceptionThrown" => entry = Some(exception_entry(&params["exceptionDetails"])),
            // Failed requests are logged from the network's own events.
            "Log.entryAdded" if params["entry"]["source"] != "network" && params["entry"]["level"] == "error" => {
                entry = Some((LogKind::Error, format!("error: {}", text(&params["entry"]["text"]))));
            }
            _ => entry = self.apply_to_requests(method, params, is_main_frame),
        }
        if let Some((kind, text)) = entry.filter(|_| is_logging) {
            self.add_to_log(kind, &text);
        }
    }

    pub fn add_to_log(&mut self, kind: LogKind, text: &str) {
        if self.log.len() == MAX_LOG_ENTRIES {
            let least_important = self.log.iter().position(|entry| entry.kind == LogKind::Message);
            self.log.remove(least_important.unwrap_or(0));
        }
        self.log.push_back(LogEntry { kind, text: one_line(text, MAX_ENTRY_CHARACTERS), is_reported: false });
    }

    fn enter(&mut self, frame: &Value) {
        let (id, url) = (text(&frame["id"]), text(&frame["url"]));
        if frame["parentId"].is_null() {
            (self.main_frame, self.is_navigating) = (id.into(), false);
            self.url = frame["unreachableUrl"].as_str().unwrap_or(url).into();
            self.opener_site.take_if(|_| url != "about:blank");
            self.frame_urls.clear();
            self.frame_origins.clear();
            self.requests.retain(|request, _| frame["loaderId"] == **request);
            self.log.retain(|entry| !entry.is_reported);
        }
        self.contexts.remove(id);
        self.frame_origins.remove(id);
        self.frame_urls.insert(id.into(), url.into());
    }

    fn apply_to_requests(&mut self, method: &str, params: &Value, is_main_frame: bool) -> Option<(LogKind, String)> {
        let id = params["requestId"].as_str()?;
        let failure = match method {
            "Network.requestWillBeSent" => {
                let [method, url] = ["method", "url"].map(|name| one_line(text(&params["request"][name]), 2000));
                let resource = text(&params["type"]).into();
                self.requests.insert(id.into(), Request { method, url, resource, began: Instant::now() });
                return None;
            }
            "Network.webSocketCreated" => {
                let (method, url, resource) = ("GET".into(), one_line(text(&params["url"]), 2000), "WebSocket".into());
                self.requests.insert(id.into(), Request { method, url, resource, began: Instant::now() });
                return None;
            }
            "Network.webSocketFrameError" => text(&params["errorMessage"]).into(),
            "Network.responseReceived" => {
                let status = params["response"]["status"].as_u64()?;
                if is_main_frame && params["type"] == "Document" {
                    self.status = status.try_into().ok()?;
                    return None;
                }
                (status >= 400).then(|| format!("status {status}"))?
            }
            "Network.loadingFailed" if params["canceled"] != true => text(&params["errorText"]).into(),
            "Network.loadingFailed" | "Network.loadingFinished" | "Network.webSocketClosed" => {
                return self.requests.remove(id).and(None);
            }
            _ => return None,
        };
        let Request { method, url, resource, .. } = self.requests.remove(id)?;
        // Chromium asks every site for this icon.
        if url.ends_with("/favicon.ico") {
            return None;
        }
        let text = format!("failed: {method} {url} ({failure})");
        Some((LogKind::FailedRequest { url, resource }, text))
    }
}

fn console_entry(params: &Value) -> (LogKind, String) {
    let level = text(&params["type"]);
    let kind = if ["error", "assert"].contains(&level) { LogKind::Error } else { LogKind::Message };
    (kind, format!("{level}: {}", params["args"].as_array().into_iter().flatten().map(describe).join(" ")))
}

fn exception_entry(details: &Value) -> (LogKind, String) {
    let exception = &details["exception"];
    // An exception that was thrown by running code has a stack.
    let is_unparsed = exception["className"] == "SyntaxError" && details["stackTrace"].is_null();
    let is_unparsed = is_unparsed && !text(&details["text"]).contains("in promise");
    let mut description = describe(exception).lines().take(3).join(" ");
    if !description.contains("://") && details["url"].is_string() {
        description += &format!(" at {}:{}", text(&details["url"]), details["lineNumber"].as_u64().unwrap_or(0) + 1);
    }
    (if is_unparsed { LogKind::SyntaxError } else { LogKind::Error }, format!("uncaught: {description}"))
}

/// A value as the console shows it.
fn describe(object: &Value) -> String {
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(value), _) => value.clone(),
        (Value::Null, Some(properties)) if object["subtype"] == "array" => {
            format!("[{}]", properties.iter().map(|it| text(&it["value"])).join(", "))
        }
        (Value::Null, Some(properties)) if object["subtype"].is_null() => {
            let mut fields = properties.iter().map(|it| format!("{}: {}", text(&it["name"]), text(&it["value"])));
            format!("{{{}}}", fields.join(", "))
        }
        (Value::Null, _) => {
            ["description", "subtype", "type"].iter().find_map(|it| object[it].as_str()).unwrap_or_default().into()
        }
        (value, _) => value.to_string(),
    }
}
