//! Accepting connections. `axum::serve` would keep one for good that never finishes a request's head.

use std::{io, pin::pin, sync::LazyLock, time::Duration};

use axum::{Router, extract::ConnectInfo, http::Request, serve::Listener};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower_service::Service;

/// The time allowed for a request's head. It also ends idle connections, so it is longer than proxies keep them.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Requests have threads of their own, so that none waits in line behind the steps of a thousand runs.
/// It is never shut down, since pooled connections that a request has opened stay with it.
pub fn executor() -> io::Result<&'static Runtime> {
    static EXECUTOR: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().thread_name("http").thread_stack_size(8 << 20).enable_all().build()
    });
    EXECUTOR.as_ref().map_err(|error| error.kind().into())
}

/// Returns after `closing`, once the responses that are under way have ended.
pub async fn serve(mut listener: TcpListener, router: Router, closing: CancellationToken) {
    let (open, mut settings) = (TaskTracker::new(), http1::Builder::new());
    settings.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    while let Some((stream, peer)) = closing.run_until_cancelled(Listener::accept(&mut listener)).await {
        let _ = stream.set_nodelay(true);
        let (router, closing) = (router.clone(), closing.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.clone().call(request)
        });
        let connection = settings.serve_connection(TokioIo::new(stream), service).with_upgrades();
        open.spawn(async move {
            let mut connection = pin!(connection);
            if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}
