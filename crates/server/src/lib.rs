//! The HTTP server: accounts, Chital's own API, and the APIs that LangGraph's and DeerFlow's clients speak.
//!
//! `http` guards and routes every request, and each route declares who may call it. `native` is Chital's own API, and
//! `compat` has the shapes of other products.
//!
//! Internal: the Rust API may change. The routes are public.

pub mod auth;
mod compat;
mod http;
mod log;
mod native;
mod operations;
mod pages;
mod port_proxy;
mod traces;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use chital_service::{
    Error, Result, Role, Service,
    config::{Config, Home, sealing},
    webhooks,
};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::{
    auth::Throttle,
    http::{Api, Guard},
    log::Log,
    operations::Metrics,
    port_proxy::{Origins, PortProxy},
    traces::Tracer,
};
pub use crate::{log::Format, port_proxy::LocalPreviews};

const BACKLOG: u32 = 4096;

/// The state that all requests share.
struct App {
    service: Arc<Service>,
    /// Where a browser finds the server.
    url: String,
    guard: Guard,
    port_proxy: PortProxy,
    log: Log,
    metrics: Arc<Metrics>,
    tracer: Arc<Tracer>,
    throttle: Throttle,
    /// Lets its holder set up the first admin, and is useless after that.
    setup_token: String,
    /// Held while the skills' libraries are installed.
    installing: tokio::sync::Mutex<()>,
    pages: pages::Files,
}

pub struct Server {
    app: Arc<App>,
    role: Role,
    listener: TcpListener,
    executor: &'static tokio::runtime::Runtime,
    /// Where a browser finds the server.
    pub url: String,
    /// The link at which the first admin is set up, if there is none.
    pub setup_link: Option<String>,
}

fn routes() -> Api {
    let mut api = Api::default();
    for add in [operations::routes, pages::routes, auth::routes, native::routes, compat::routes] {
        add(&mut api);
    }
    api
}

pub fn openapi() -> serde_json::Value {
    routes().document()
}

impl Server {
    /// Binds the port, takes over the home's queue, and resumes the runs that are open.
    pub async fn start(home: Home, config: Config, role: Role, format: Format, pages: pages::Files) -> Result<Self> {
        raise_file_limit();
        let settings = config.server.clone();
        if role != Role::Worker {
            webhooks::check(&settings).map_err(Error::Usage)?;
        }
        let token = sealing::setup_token(&config)?;
        let log = Log(format);
        let metrics = Arc::<Metrics>::default();
        let tracer = Arc::new(Tracer::from_environment(log).map_err(Error::Usage)?);
        let queue_listener = operations::listener(log, metrics.clone(), tracer.clone());
        let service = Service::open(home, config, role, queue_listener).await?;
        let needs_setup = role != Role::Worker && auth::needs_setup(&service.store).await?;
        let executor = http::executor().map_err(|error| Error::System(format!("cannot start a thread: {error}")))?;
        let (host, port) = (&settings.host, settings.port);
        // The port may soon be free, so this is a system error, after which a supervisor tries again.
        let refused =
            |error| Error::System(format!("cannot listen on {host}:{port}: {error}. `--port` chooses another"));
        let listener = listen(host, port, executor).await.map_err(refused)?;
        let address = listener.local_addr().map_err(|error| Error::System(error.to_string()))?;
        let own =
            if address.ip().is_unspecified() { format!("127.0.0.1:{}", address.port()) } else { address.to_string() };
        let public_url = settings.public_url.as_deref().filter(|_| role != Role::Worker);
        let url = public_url.map_or(format!("http://{own}"), |url| url.trim_end_matches('/').into());
        let app = Arc::new(App {
            guard: Guard::new(&settings, address.port()).map_err(Error::Usage)?,
            port_proxy: PortProxy::new(service.clone(), Origins::new(&settings), "port".into(), log),
            url: url.clone(),
            service,
            log,
            metrics,
            tracer,
            throttle: Throttle::default(),
            setup_token: token.clone(),
            installing: Default::default(),
            pages,
        });
        app.service.start().await?;
        let setup_link = needs_setup.then(|| format!("{url}/setup?token={token}"));
        Ok(Self { app, role, listener, executor, setup_link, url })
    }

    pub fn service(&self) -> Arc<Service> {
        self.app.service.clone()
    }

    /// Serves until `stop`, and then drains.
    pub async fn run(self, stop: &CancellationToken) {
        let Self { app, role, listener, executor, .. } = self;
        let router = match role {
            Role::Worker => operations::of_worker().router(app.clone()),
            _ => port_proxy::in_front_of(routes().router(app.clone()), app.clone()),
        };
        let closing = CancellationToken::new();
        let serving = executor.spawn(http::serve(listener, router, closing.clone()));
        stop.cancelled().await;
        app.log.event("info", "draining: running commands may finish, and all runs go on at the next start", &[]);
        app.service.drain(Duration::from_secs(app.service.runner().config.server.drain_seconds.into())).await;
        closing.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(2), futures::future::join(serving, app.tracer.flush())).await;
    }
}

async fn listen(host: &str, port: u16, executor: &tokio::runtime::Runtime) -> std::io::Result<TcpListener> {
    let address = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(std::io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address))?;
    // The runtime that serves the listener must be the one that polls it.
    let _entered = executor.enter();
    socket.listen(BACKLOG)
}

/// A run holds some twenty descriptors, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|current| current.max(wanted)), maximum });
}
