//! The HTTP client for previewed apps. Its connections are attachments to a thread's ports.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::Body,
    http::{Request, Response, Uri, Version},
};
use chital_protocol::{ErrorCode, live::Attachment};
use chital_service::{Service, live::ByteStream, store::Thread};
use futures::{FutureExt, future::BoxFuture};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};

use crate::http::{Error, Result};

/// Node.js closes a quiet connection after five seconds, and a request that meets that moment fails.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IDLE_CONNECTIONS: usize = 16;

pub struct Upstream(Client<Attacher, Body>);

/// The pool tells connections apart by their URIs, so a URI's host is a thread's unique name in hexadecimal.
#[derive(Clone)]
struct Attacher(Arc<Service>);

/// A trait of this crate, so that hyper's can be implemented for its objects.
trait Attached: ByteStream {}

impl<T: ByteStream> Attached for T {}

impl Connection for Box<dyn Attached> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct NotAttached(ErrorCode, String, Option<String>);

impl Upstream {
    pub fn new(service: Arc<Service>) -> Self {
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        Self(builder.pool_max_idle_per_host(MAX_IDLE_CONNECTIONS).build(Attacher(service)))
    }

    /// Fails with `NotFound` if nothing listens.
    pub async fn send(&self, thread: &Thread, port: u16, mut request: Request<Body>) -> Result<Response<Incoming>> {
        let path = request.uri().path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        let path = path.ok_or_else(|| Error::new(ErrorCode::BadRequest, "the request has no path"))?;
        let uri = format!("http://{}:{port}{path}", hex::encode(thread.unique_name()));
        *request.uri_mut() = uri.parse().map_err(|_| Error::new(ErrorCode::BadRequest, "the URL is too long"))?;
        *request.version_mut() = Version::HTTP_11;
        request.extensions_mut().clear();
        self.0.request(request).await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let root = causes.last().unwrap_or(&error);
            match root.downcast_ref() {
                Some(NotAttached(_, _, Some(cause))) => Error::internal(cause),
                Some(NotAttached(code, detail, None)) => Error::new(*code, detail),
                None => Error::new(ErrorCode::UpstreamFailed, format!("port {port} gave no HTTP response: {root}")),
            }
        })
    }
}

impl tower_service::Service<Uri> for Attacher {
    type Response = TokioIo<Box<dyn Attached>>;
    type Error = NotAttached;
    type Future = BoxFuture<'static, Result<Self::Response, NotAttached>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NotAttached>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let service = self.0.clone();
        let attach = async move {
            let name = hex::decode(uri.host().unwrap_or_default()).map_err(Error::internal)?;
            let thread = service.store.find_unique(&String::from_utf8_lossy(&name)).await?;
            let thread = thread.ok_or_else(|| Error::not_found("there is no such thread"))?;
            let stream = service.attach(&thread, &Attachment::Port { port: uri.port_u16().unwrap_or(80) }).await?;
            Ok(TokioIo::new(Box::new(stream) as Box<dyn Attached>))
        };
        attach.map(|attached: Result<_>| attached.map_err(|it| NotAttached(it.code, it.detail, it.cause))).boxed()
    }
}
