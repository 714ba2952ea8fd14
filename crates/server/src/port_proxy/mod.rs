//! Shows a port of a thread's sandbox in its user's browser, under an origin of its own.
//!
//! A request is for a preview if its Host is a preview's, and then none of Chital's routes exist. The user comes with a
//! ticket, which is exchanged for a cookie. Both are sealed, so any replica can honour them.

mod access;
mod headers;
mod local;
mod origins;
mod pages;
mod upstream;

use std::{
    net::SocketAddr,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, Request},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::{ErrorCode, ports::PageHost};
use chital_service::{Service, config::sealing::Key, store::Thread};
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use tower_service::Service as _;

use self::{access::Grant, upstream::Upstream};
pub use self::{
    access::{Credential, TICKET_SECONDS},
    local::LocalPreviews,
    origins::Origins,
};
use crate::{
    App,
    http::{Error, Result},
    log::Log,
};

/// The one path that the app does not get.
const ENTRY_PATH: &str = "/.chital/enter";
/// How often an open connection checks that its user is still signed in.
const RECHECK: Duration = Duration::from_secs(5);

pub struct PortProxy {
    service: Arc<Service>,
    origins: Origins,
    upstream: Upstream,
    /// Tickets and cookies that were sealed for another purpose are not honoured.
    purpose: String,
    log: Log,
}

/// A request that has been admitted to a preview.
struct Visit {
    grant: Grant,
    thread: Thread,
    hosts: Vec<PageHost>,
}

/// Takes the requests for previews, and keeps previewed pages from `routes`.
pub(crate) fn in_front_of(routes: Router, app: Arc<App>) -> Router {
    Router::new().fallback(move |ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request| async move {
        let (proxy, headers) = (&app.port_proxy, request.headers());
        if proxy.origins.is_preview_host(text(headers, "host").unwrap_or_default()) {
            return match app.guard.admit_client(peer.ip(), headers) {
                Ok(_) => proxy.answer(request).await,
                Err(error) => pages::of_error(&error, headers, None),
            };
        }
        if proxy.origins.may_come_from_preview(headers) && app.guard.allowed_origin(headers).is_none() {
            return Error::forbidden("a previewed page cannot call Chital").into_response();
        }
        routes.clone().call(request).await.into_response()
    })
}

impl PortProxy {
    pub(crate) fn new(service: Arc<Service>, origins: Origins, purpose: String, log: Log) -> Self {
        Self { upstream: Upstream::new(service.clone()), service, origins, purpose, log }
    }

    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    fn key(&self) -> Result<Key> {
        let runner = self.service.runner();
        Ok(Key::of(&runner.home, &runner.config)?)
    }

    async fn answer(&self, request: Request) -> Response {
        let asked = request.headers().clone();
        if self.service.draining.is_cancelled() {
            return pages::of_error(&Error::new(ErrorCode::Unavailable, "the server is stopping"), &asked, None);
        }
        let (outcome, grant) = match request.uri().path() == ENTRY_PATH {
            true => (self.enter(request.uri().query(), &asked).await, None),
            false => match self.admit(&asked).await {
                Ok(visit) => (self.pass_on(&visit, request).await, Some(visit.grant)),
                Err(error) => (Err(error), None),
            },
        };
        outcome.unwrap_or_else(|error| {
            if let Some(cause) = &error.cause {
                self.log.event("error", "a preview failed", &[("error", cause.as_str().into())]);
            }
            pages::of_error(&error, &asked, grant.as_ref())
        })
    }

    async fn admit(&self, headers: &HeaderMap) -> Result<Visit> {
        let (grant, thread) = self.identify(headers).await?;
        // The cookie is also sent with the requests of other previews that the UI frames.
        let site = text(headers, "sec-fetch-site");
        let is_own_origin = |origin| origin == grant.origin || origin == "null" && site.is_some();
        if !matches!(site, None | Some("same-origin" | "none")) || !text(headers, "origin").is_none_or(is_own_origin) {
            return Err(Error::forbidden("another site cannot use this preview; open it from Chital"));
        }
        // A service worker could answer with pages that have none of our headers.
        if headers.contains_key("service-worker") {
            return Err(Error::forbidden("a preview cannot have a service worker"));
        }
        // The list binds only documents and workers, and a dev server sends hundreds of scripts for one page.
        let needs_hosts = !matches!(text(headers, "sec-fetch-mode"), Some("cors" | "no-cors" | "websocket"));
        let hosts = if needs_hosts { self.service.page_hosts(&thread).await? } else { Vec::new() };
        Ok(Visit { grant, thread, hosts })
    }

    async fn pass_on(&self, visit: &Visit, mut request: Request) -> Result<Response> {
        let is_websocket = text(request.headers(), "upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"));
        let upgrade = is_websocket.then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let is_page = head.method == Method::GET && is_navigation(&head.headers);
        if head.method == Method::CONNECT {
            return Err(Error::new(ErrorCode::MethodNotAllowed, "a preview is no tunnel"));
        }
        let asked = head.headers.clone();
        headers::for_app(&mut head.headers, &visit.grant, self.has_sign_in_cookie(&asked).await?, is_websocket);

        let send = |body| self.upstream.send(&visit.thread, visit.grant.port, Request::from_parts(head.clone(), body));
        let is_stopped = |error: &Error| is_page && error.code == ErrorCode::NotFound;
        let mut response = match send(body).await {
            // Only a page starts the app. The polls of a forgotten tab would keep bringing it back.
            Err(error) if is_stopped(&error) => match self.service.start_app(&visit.thread, visit.grant.port).await {
                Err(error) if error.code() == ErrorCode::ThreadBusy => return Ok(pages::busy(&asked, &visit.grant)),
                Err(error) => return Err(error.into()),
                Ok(()) => match send(Body::empty()).await {
                    Err(error) if is_stopped(&error) => return Ok(pages::starting(&asked, &visit.grant)),
                    response => response?,
                },
            },
            response => response?,
        };

        let lapse = self.lapse(visit.grant.credential);
        let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if is_upgraded {
            let unasked =
                || Error::new(ErrorCode::UpstreamFailed, "the app switched to a protocol other than WebSocket");
            let ends = futures::future::try_join(upgrade.ok_or_else(unasked)?, hyper::upgrade::on(&mut response));
            let lapse = self.lapse(visit.grant.credential);
            tokio::spawn(async move {
                let Ok((browser, app)) = ends.await else { return };
                let (mut browser, mut app) = (TokioIo::new(browser), TokioIo::new(app));
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut browser, &mut app) => {}
                    () = lapse => {}
                }
            });
        }
        let (mut answer, body) = response.into_parts();
        // An app that speaks HTTP/1.0 must not cost the browser its connection.
        answer.version = Default::default();
        self.resolve_location(visit, &head.uri.to_string(), answer.status, &mut answer.headers).await?;
        headers::for_browser(&mut answer.headers, &visit.grant, &visit.hosts, is_upgraded);
        let body = cut_off_at(lapse, Body::new(body));
        Ok(Response::from_parts(answer, if is_upgraded { Body::empty() } else { body }))
    }

    /// Browsers let a page follow any redirect if they let it follow one, so its target is judged here.
    async fn resolve_location(
        &self,
        visit: &Visit,
        path: &str,
        status: StatusCode,
        headers: &mut HeaderMap,
    ) -> Result<()> {
        let Some(written) = headers.remove(header::LOCATION) else { return Ok(()) };
        let refused = |why: String| Error::new(ErrorCode::UpstreamFailed, format!("the app redirects to {why}"));
        let target = headers::location(&written, path, &visit.grant).ok_or_else(|| refused("an invalid URL".into()))?;
        if status.is_redirection() && target.origin().ascii_serialization() != visit.grant.origin {
            let (host, port) = (target.host_str().unwrap_or_default(), target.port_or_known_default().unwrap_or(0));
            let covers = |allowed: &PageHost| allowed.covers(host, port, target.scheme() == "https");
            if !target.scheme().starts_with("http") || !self.service.page_hosts(&visit.thread).await?.iter().any(covers)
            {
                return Err(refused(format!("{host}:{port}, which the network policy does not allow")));
            }
        }
        headers.extend(target.as_str().parse().ok().map(|value| (header::LOCATION, value)));
        Ok(())
    }

    /// Completes when the user's sign-in or key stops being valid, or the process stops.
    fn lapse(&self, credential: Option<Credential>) -> impl Future<Output = ()> + use<> {
        let service = self.service.clone();
        async move {
            while service.draining.run_until_cancelled(tokio::time::sleep(RECHECK)).await.is_some() {
                if matches!(Credential::is_valid(credential, &service.store).await, Ok(false)) {
                    break;
                }
            }
        }
    }
}

/// A body that is cut off ends in an error, or the browser would take it for complete and might cache it.
fn cut_off_at(lapse: impl Future<Output = ()> + Send + 'static, body: Body) -> Body {
    let mut data = body.into_data_stream().take_until(Box::pin(lapse));
    Body::from_stream(futures::stream::poll_fn(move |context| {
        let next = ready!(data.poll_next_unpin(context));
        Poll::Ready(next.or_else(|| data.take_result().map(|()| Err(axum::Error::new("the response was cut off")))))
    }))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Browsers say what a request is for only to secure origins.
fn is_navigation(headers: &HeaderMap) -> bool {
    match text(headers, "sec-fetch-mode") {
        Some(mode) => mode == "navigate",
        None => text(headers, "accept").is_some_and(|accepted| accepted.contains("text/html")),
    }
}
