//! One running Chromium and its pages. They are in contexts that use the sandbox's proxy, and that keep their cookies
//! in memory.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock, Weak, atomic::AtomicU64},
    time::Duration,
};

use chital_protocol::{prompt, text::one_line};
use chital_sandbox::{EgressFilter, Job, Limit, PROXY_PORT, Sandbox};
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

use crate::{
    Error, Result,
    capacity::Permit,
    cdp::{Connection, Event, text},
    downloads::{self, Downloads},
    launch::{Host, Launched},
    page::{Page, TYPED_BINDING},
    page_state::Ending,
};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// What a Chromium tells its owner.
pub enum Notice<'a> {
    /// The page with the target `opener` has opened this one.
    PopUp { opener: &'a str, page: Arc<Page> },
    /// What the script reported about a field that was edited.
    Typed(&'a str),
    /// A page's address, title or dialog has changed, or it has ended.
    Changed,
}

pub struct Chromium {
    pub sandbox: Sandbox,
    pub permit: Arc<Permit>,
    pub downloads: Downloads,
    /// The host's folder that it sees as [`UPLOADS`](crate::launch::UPLOADS).
    pub uploads: PathBuf,
    pub uploaded_bytes: AtomicU64,
    job: Job,
    connection: Arc<Connection>,
    /// The context of the tabs.
    context: OnceLock<Value>,
    user_agent: OnceLock<String>,
    pages: watch::Sender<Vec<Arc<Page>>>,
    is_taken_over: watch::Receiver<bool>,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    ended_because: OnceLock<String>,
}

impl Chromium {
    /// Only one Chromium of a thread can have this `name` at a time.
    pub async fn start(
        host: &Host,
        name: &str,
        filter: Arc<dyn EgressFilter>,
        is_taken_over: watch::Receiver<bool>,
        notify: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        let permit = Permit::acquire(host.max_open).await?;
        let Launched { sandbox, job, downloads, uploads } = host.launch(name, filter).await?;
        let chromium = Arc::new(Self {
            connection: Connection::new(job.clone()),
            downloads: Downloads::new(downloads, job.clone()),
            uploads,
            uploaded_bytes: AtomicU64::new(0),
            context: OnceLock::new(),
            user_agent: OnceLock::new(),
            pages: watch::Sender::default(),
            notify: Box::new(notify),
            ended_because: OnceLock::new(),
            is_taken_over,
            sandbox,
            permit,
            job,
        });
        tokio::spawn(Self::receive(Arc::downgrade(&chromium), chromium.connection.clone(), chromium.permit.clone()));
        match timeout(START_TIMEOUT, chromium.set_up()).await {
            Ok(Ok(())) => Ok(chromium),
            Ok(Err(Error::Ended)) => {
                let printed = one_line(&String::from_utf8_lossy(&chromium.job.output_ending(600)), 600);
                Err(Error::Start(format!("{} {printed}", chromium.why_ended().unwrap_or_default())))
            }
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::Start("it did not answer".into())),
        }
    }

    async fn set_up(&self) -> Result<()> {
        let version = self.connection.call(None, "Browser.getVersion", json!({})).await?;
        self.user_agent.get_or_init(|| text(&version["userAgent"]).replace("HeadlessChrome", "Chrome"));
        let pages = json!([{"type": "page"}]);
        self.connection.send(None, "Target.setDiscoverTargets", json!({"discover": true, "filter": pages}));
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": pages});
        self.call("Target.setAutoAttach", attach).await?;
        let context = self.new_context().await?;
        self.context.get_or_init(|| context);
        let behaviour = json!({"behavior": "allowAndName", "downloadPath": downloads::FOLDER, "eventsEnabled": true});
        self.call_in_context("Browser.setDownloadBehavior", behaviour).await.map(drop)
    }

    /// Runs until the process has ended, or has to make room for another.
    async fn receive(this: Weak<Self>, connection: Arc<Connection>, permit: Arc<Permit>) {
        let events = connection.receive(|event| this.upgrade().map_or((), |chromium| chromium.handle(event)));
        let has_exited = permit.revoked.run_until_cancelled(events).await.is_some();
        let Some(chromium) = this.upgrade() else { return };
        if has_exited {
            let _ = timeout(EXIT_WAIT, chromium.job.exited()).await;
        }
        let reason = match chromium.job.hit() {
            Some(Limit::Memory) => prompt!("ended_memory", megabytes = chromium.sandbox.config().memory_mb),
            Some(limit) => format!("It reached one of its sandbox's limits: {limit:?}."),
            None if has_exited => "It crashed.".into(),
            None => "It was idle, and another thread needed its room.".into(),
        };
        chromium.end(&reason).await;
    }

    fn handle(&self, Event { session, method, params }: Event) {
        let find = |test: &dyn Fn(&Page) -> bool| self.pages.borrow().iter().find(|page| test(page)).cloned();
        if let Some(session) = session {
            let Some(page) = find(&|page| page.session == session) else { return };
            page.handle(&method, &params, *self.is_taken_over.borrow());
            match &*method {
                "Runtime.bindingCalled" if params["name"] == TYPED_BINDING => {
                    (self.notify)(Notice::Typed(text(&params["payload"])))
                }
                "Page.frameNavigated"
                | "Page.loadEventFired"
                | "Page.javascriptDialogOpening"
                | "Page.javascriptDialogClosed"
                | "Inspector.targetCrashed" => {
                    (self.notify)(Notice::Changed);
                }
                _ => {}
            }
            return;
        }
        let info = &params["targetInfo"];
        match &*method {
            "Target.attachedToTarget" => {
                let page =
                    Arc::new(Page::attach(self.connection.clone(), &params, self.user_agent.get().map_or("", |it| it)));
                self.pages.send_modify(|pages| pages.push(page.clone()));
                if let Some(opener) = find(&|page| info["openerId"] == *page.target) {
                    page.state.send_modify(|state| {
                        let opener = opener.state.borrow();
                        state.is_navigating = opener.opening.front().is_some_and(|url| url.starts_with("http"));
                        state.opener_site = opener.site_of(text(&info["openerFrameId"])).map(Into::into);
                    });
                    (self.notify)(Notice::PopUp { opener: &opener.target, page });
                    opener.state.send_modify(|state| _ = state.opening.pop_front());
                }
            }
            "Target.targetInfoChanged" => {
                let Some(page) = find(&|page| info["targetId"] == *page.target) else { return };
                page.state.send_modify(|state| {
                    (state.url, state.title) = (text(&info["url"]).into(), text(&info["title"]).into())
                });
            }
            "Target.detachedFromTarget" => {
                let Some(page) = find(&|page| params["sessionId"] == *page.session) else { return };
                page.end(Ending::Closed);
                self.pages.send_modify(|pages| pages.retain(|other| other.session != page.session));
            }
            _ => {
                let frame = text(&params["frameId"]);
                let page = find(&|page| page.target == frame || page.state.borrow().frame_urls.contains_key(frame));
                if let Some(guid) = self.downloads.apply(&method, &params, page.as_deref()) {
                    let cancel = json!({"guid": guid, "browserContextId": self.context.get()});
                    self.connection.send(None, "Browser.cancelDownload", cancel);
                }
                return;
            }
        }
        (self.notify)(Notice::Changed);
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        timeout(CALL_TIMEOUT, self.connection.call(None, method, params)).await.map_err(|_| Error::Hung)?
    }

    /// Like [`call`](Self::call), for the context of the tabs.
    pub async fn call_in_context(&self, method: &str, mut params: Value) -> Result<Value> {
        params["browserContextId"] = json!(self.context.get());
        self.call(method, params).await
    }

    /// Opens a page that shares its cookies with the tabs.
    pub async fn new_page(&self) -> Result<Arc<Page>> {
        self.new_page_in(self.context.get().unwrap_or_default()).await
    }

    /// Opens a page that shares nothing with any other, and downloads nothing. It is closed when the guard is dropped.
    pub async fn private_page(&self) -> Result<(Arc<Page>, impl Send + use<>)> {
        let (context, connection) = (self.new_context().await?, self.connection.clone());
        connection.send(None, "Browser.setDownloadBehavior", json!({"behavior": "deny", "browserContextId": context}));
        let dispose =
            move |context| connection.send(None, "Target.disposeBrowserContext", json!({"browserContextId": context}));
        let guard = scopeguard::guard(context.clone(), dispose);
        Ok((self.new_page_in(&context).await?, guard))
    }

    async fn new_context(&self) -> Result<Value> {
        let proxy = json!({"proxyServer": format!("127.0.0.1:{PROXY_PORT}"), "proxyBypassList": "<-loopback>"});
        Ok(self.call("Target.createBrowserContext", proxy).await?["browserContextId"].take())
    }

    async fn new_page_in(&self, context: &Value) -> Result<Arc<Page>> {
        // A tab behind another in the same window would not be drawn.
        let wanted = json!({"url": "about:blank", "browserContextId": context, "newWindow": true});
        let target = self.call("Target.createTarget", wanted).await?["targetId"].take();
        let (mut pages, mut found) = (self.pages.subscribe(), None);
        let attached = pages.wait_for(|pages| {
            found = pages.iter().find(|page| target == *page.target).cloned();
            found.is_some()
        });
        let _ = timeout(CALL_TIMEOUT, attached).await;
        let page = found.ok_or(Error::Hung)?;
        // The events of its first, empty document must not be taken for those of a navigation.
        page.call("Page.getFrameTree", json!({})).await?;
        Ok(page)
    }

    pub fn has_pages(&self) -> bool {
        !self.pages.borrow().is_empty()
    }

    pub fn why_ended(&self) -> Option<&str> {
        self.ended_because.get().map(String::as_str)
    }

    /// Ends the process and its sandbox. The first `reason` that is given is the one that the agents are told.
    pub async fn end(&self, reason: &str) {
        self.ended_because.get_or_init(|| reason.into());
        self.pages.send_replace(Vec::new()).iter().for_each(|page| page.end(Ending::Closed));
        self.connection.end();
        self.downloads.break_off();
        self.permit.revoked.cancel();
        (self.notify)(Notice::Changed);
        self.sandbox.stop().await;
    }
}
