//! The only way out of a sandbox: an HTTP proxy on the host, for plain requests and for CONNECT.
//!
//! The supervisor listens in the sandbox, and carries each connection here over its connection to the host.

pub mod node;
mod upstream;

use std::{collections::HashMap, convert::Infallible, io, net::IpAddr, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::{Method, Request, Response, StatusCode, body::Incoming, ext::ReasonPhrase, header, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio_util::{either, sync::CancellationToken};

use crate::wire::Stream;

/// Where the supervisor listens.
pub const PORT: u16 = 31280;
const REMEMBERED_FAILURES: usize = 5;
/// Headers for one hop, which a proxy does not pass on.
const HOP_HEADERS: [&str; 6] = ["connection", "proxy-connection", "proxy-authorization", "keep-alive", "te", "upgrade"];

/// Decides which hosts a sandbox may connect to.
#[async_trait]
pub trait EgressFilter: Send + Sync {
    /// Returns the addresses that may be connected to, or why the host is refused. An empty list means that the name
    /// did not resolve on this machine. If `is_proxied`, this machine's own proxy will look the name up again.
    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<IpAddr>, String>;

    /// A connection to `host`, if that is something of the thread's own and not on the network. It is not judged.
    async fn connect_within(&self, _host: &str, _port: u16) -> Option<io::Result<DuplexStream>> {
        None
    }

    /// The `HOST:PORT` of a connection that still waits for a person, and a note that explains it in the result of a
    /// command that has given up on it.
    fn open_question(&self) -> Option<(String, String)> {
        None
    }
}

pub struct Proxy {
    filter: Arc<dyn EgressFilter>,
    /// Most programs do not show why a proxy refused them, so the reasons are kept for the command's result.
    failures: Mutex<Vec<String>>,
    /// For each `HOST:PORT`, how often an open question about it has been reported. The refusal of a connection that was
    /// waiting for that question is not reported again.
    questions_reported: Mutex<HashMap<String, usize>>,
}

type Body = Either<Incoming, Full<Bytes>>;

impl Proxy {
    pub fn new(filter: Arc<dyn EgressFilter>) -> Self {
        Self { filter, failures: Mutex::default(), questions_reported: Mutex::default() }
    }

    pub fn take_failures(&self) -> Vec<String> {
        let question = self.filter.open_question().map(|(target, note)| {
            *self.questions_reported.lock().entry(target).or_default() += 1;
            note
        });
        self.failures.lock().drain(..).chain(question).collect()
    }

    /// Serves one connection, until it closes or `ended` is cancelled.
    pub async fn serve(self: Arc<Self>, stream: Stream, ended: CancellationToken) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request, &ended).await) });
        let connection =
            hyper::server::conn::http1::Builder::new().half_close(true).serve_connection(TokioIo::new(stream), service);
        ended.run_until_cancelled(connection.with_upgrades()).await;
    }

    async fn answer(&self, request: Request<Incoming>, ended: &CancellationToken) -> Response<Body> {
        let (status, reason) = match self.pass_on(request, ended).await {
            Ok(response) => return response,
            Err(failure) => failure,
        };
        // `admit` remembers its own refusals.
        if status != StatusCode::FORBIDDEN {
            self.remember(&reason);
        }
        let mut response = Response::new(Either::Right(Full::from(format!("{reason}\n"))));
        *response.status_mut() = status;
        if let Ok(phrase) = ReasonPhrase::try_from(reason) {
            response.extensions_mut().insert(phrase);
        }
        response
    }

    async fn admit(&self, host: &str, port: u16, is_proxied: bool) -> Result<Vec<IpAddr>, String> {
        let target = format!("{host}:{port}");
        let times_reported = || self.questions_reported.lock().get(&target).copied();
        let before = times_reported();
        self.filter.admit(host, port, is_proxied).await.inspect_err(|reason| {
            if times_reported() == before {
                self.remember(reason);
            }
        })
    }

    fn remember(&self, reason: &str) {
        let mut failures = self.failures.lock();
        if failures.len() < REMEMBERED_FAILURES && failures.iter().all(|known| known != reason) {
            failures.push(reason.into());
        }
    }

    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        ended: &CancellationToken,
    ) -> Result<Response<Body>, (StatusCode, String)> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let port =
            uri.port_u16().or((!is_tunnel).then_some(80)).filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let target = uri.host().filter(|host| (1..=255).contains(&host.len())).zip(port);
        let usage = "Chital's proxy takes CONNECT HOST:PORT, or a request for an http:// URL";
        let (host, port) = target.ok_or((StatusCode::BAD_REQUEST, usage.into()))?;

        let failed = |why: String| (StatusCode::BAD_GATEWAY, format!("{host}:{port} cannot be reached: {why}"));
        let (mut socket, relay) = match self.filter.connect_within(host, port).await {
            Some(socket) => (either::Either::Left(socket.map_err(|error| failed(error.to_string()))?), None),
            None => {
                let route = upstream::Route::to(host, port, is_tunnel).map_err(failed)?;
                let admitted = self.admit(host, port, route.is_proxied()).await;
                let addresses = admitted.map_err(|reason| (StatusCode::FORBIDDEN, reason))?;
                let upstream::Link { socket, relay } = route.connect(&addresses).await.map_err(failed)?;
                (either::Either::Right(socket), relay)
            }
        };
        if is_tunnel {
            tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
                if let Ok(client) = hyper::upgrade::on(request).await {
                    let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut socket).await;
                }
            }));
            return Ok(Response::new(Either::Right(Full::default())));
        }

        HOP_HEADERS.iter().for_each(|name| _ = request.headers_mut().remove(*name));
        // The Host header is overwritten, so that it names the host that the filter allowed.
        let named = uri.port().map_or(host.into(), |port| format!("{host}:{port}"));
        request.headers_mut().remove(header::HOST);
        request.headers_mut().extend(named.parse().map(|value| (header::HOST, value)));
        match relay {
            Some(relay) => request
                .headers_mut()
                .extend(relay.basic_auth().map(|value| (header::PROXY_AUTHORIZATION, value.clone()))),
            None => *request.uri_mut() = uri.path_and_query().map_or_else(Default::default, |path| path.clone().into()),
        }
        let exchange = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(ended.clone().run_until_cancelled_owned(connection));
            sender.send_request(request).await
        };
        let mut response = exchange.await.map_err(|error| failed(crate::root_cause(&error)))?;
        HOP_HEADERS.iter().for_each(|name| _ = response.headers_mut().remove(*name));
        Ok(response.map(Either::Left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Refuses every host after a wait, and has one question to report.
    struct SlowFilter(Mutex<Option<(String, String)>>);

    #[async_trait]
    impl EgressFilter for SlowFilter {
        async fn admit(&self, host: &str, _: u16, _: bool) -> Result<Vec<IpAddr>, String> {
            tokio::task::yield_now().await;
            Err(format!("refused {host}"))
        }

        fn open_question(&self) -> Option<(String, String)> {
            self.0.lock().take()
        }
    }

    #[tokio::test]
    async fn a_reported_question_hides_only_the_refusals_of_its_own_host() {
        let question = ("one.invalid:443".into(), "asked about one.invalid".into());
        let proxy = Proxy::new(Arc::new(SlowFilter(Mutex::new(Some(question)))));
        let report = async { proxy.take_failures() };
        let connect = |host| proxy.admit(host, 443, false);
        let (_, _, reported) = tokio::join!(connect("one.invalid"), connect("two.invalid"), report);
        assert_eq!(reported, ["asked about one.invalid"]);
        assert_eq!(proxy.take_failures(), ["refused two.invalid"]);

        assert!(connect("one.invalid").await.is_err());
        assert_eq!(proxy.take_failures(), ["refused one.invalid"]);
    }
}
