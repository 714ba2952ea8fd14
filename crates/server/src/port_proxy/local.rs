//! Previews for the command line, which has no server: a listener on the loopback that serves nothing else.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, extract::Request};
use chital_service::{Error, Result, Service, config, store::Thread};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use super::{Origins, PortProxy, TICKET_SECONDS, access::Grant, origins};
use crate::{Format, http, log::Log};

/// Dropping it closes the listener. Its links and cookies are honoured by no other.
pub struct LocalPreviews {
    proxy: Arc<PortProxy>,
    base: Url,
    _closing: DropGuard,
}

impl LocalPreviews {
    /// Listens on `port` of 127.0.0.1, or on any if that is 0.
    pub async fn start(service: Arc<Service>, port: u16) -> Result<Self> {
        let refused = |error| Error::Usage(format!("cannot listen on 127.0.0.1:{port}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(refused)?;
        let base = format!("http://localhost:{}", listener.local_addr().map_err(refused)?.port());
        let base = Url::parse(&base).map_err(|error| Error::System(error.to_string()))?;
        let proxy = Arc::new(PortProxy::new(service, Origins::default(), config::secret(16)?, Log(Format::Text)));
        let (answering, closing) = (proxy.clone(), CancellationToken::new());
        let router = Router::new().fallback(move |request: Request| async move { answering.answer(request).await });
        tokio::spawn(http::serve(listener, router, closing.clone()));
        Ok(Self { proxy, base, _closing: closing.drop_guard() })
    }

    /// A link that works for as long as this listens.
    pub fn link(&self, thread: &Thread, port: u16) -> Result<String> {
        self.link_for(thread, port, None)
    }

    /// A link that soon expires, for a browser's arguments, which the machine's other users can read.
    pub fn brief_link(&self, thread: &Thread, port: u16) -> Result<String> {
        self.link_for(thread, port, Some(TICKET_SECONDS))
    }

    fn link_for(&self, thread: &Thread, port: u16, seconds: Option<u32>) -> Result<String> {
        // Cookies do not tell ports apart, so the host has to differ from that of a server's or another listener's.
        let origin = origins::origin_of(&self.base, &format!("{} {}", thread.unique_name(), self.base), port);
        let link = self.proxy.link_to(Grant::new(thread, port, origin), seconds);
        link.map_err(|error| Error::System(error.cause.unwrap_or(error.detail)))
    }
}
