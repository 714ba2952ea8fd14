//! The table of routes. The router and the OpenAPI document are both made from it, and no route can be added without
//! saying who may call it.

mod call;
mod connections;
mod error;
mod guard;
mod openapi;
mod shapes;
pub mod stream;
mod websocket;

use std::{net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, FromRequestParts, RawPathParams, Request},
    http::Method,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use chital_protocol::ErrorCode;
use futures::{FutureExt, future::BoxFuture};
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tower_service::Service;

pub use self::{
    call::Call,
    connections::{executor, serve},
    error::{Error, Result},
    guard::Guard,
    shapes::{Flag, Form, Input, Json, Output, Query, Upload, read_body},
    websocket::{Upgrade, WebSocket},
};
use crate::App;

/// These routes are logged only if the server fails, since probes and open pages poll them.
const UNLOGGED: &[&str] = &[
    "GET /health",
    "GET /ready",
    "GET /metrics",
    "GET /assets/{*file}",
    "GET /api/v1/threads",
    "GET /api/v1/threads/{thread_id}",
    "GET /api/v1/threads/{thread_id}/live",
    "GET /api/v1/approvals",
    "GET /api/v1/questions",
    "GET /api/v1/notifications",
    "GET /api/v1/schedules",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Public,
    /// If the path names a thread, it is the caller's.
    Member,
    /// The same, but the route itself decides what to do if the caller has no such thread.
    Creator,
    Admin,
}

type Handler = Arc<dyn Fn(Call, Body) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

struct Route {
    /// Such as `GET /health`.
    name: &'static str,
    section: &'static str,
    summary: &'static str,
    access: Access,
    handler: Handler,
    /// Each adds its part to the route's entry in the document.
    describers: [fn(&mut SchemaGenerator, &mut Value); 2],
}

#[derive(Default)]
pub struct Api {
    routes: Vec<Route>,
    section: &'static str,
}

macro_rules! by_access {
    ($($method:ident: $access:ident),*) => {$(
        pub fn $method<I: Input, O: Output, F>(&mut self, name: &'static str, summary: &'static str, handler: impl Fn(Call, I) -> F + Copy + Send + Sync + 'static)
        where
            F: Future<Output = Result<O>> + Send + 'static,
        {
            let handler: Handler = Arc::new(move |call, body| {
                async move {
                    let input = I::read(&call, body).await?;
                    Ok(handler(call, input).await?.respond())
                }
                .boxed()
            });
            let (section, access, describers) = (self.section, Access::$access, [I::describe, O::describe]);
            self.routes.push(Route { name, section, summary, access, handler, describers });
        }
    )*};
}

impl Api {
    by_access!(public: Public, member: Member, creator: Creator, admin: Admin);

    /// The heading of the routes that follow.
    pub fn section(&mut self, name: &'static str) {
        self.section = name;
    }

    pub fn router(self, app: Arc<App>) -> Router {
        let mut inner = Router::new();
        for route in self.routes.into_iter().map(Arc::new) {
            let (method, path) = route.name.split_once(' ').unwrap_or_default();
            let Some(method) = method.parse::<Method>().ok().and_then(|it| MethodFilter::try_from(it).ok()) else {
                continue;
            };
            let app = app.clone();
            inner = inner.route(path, on(method, move |request| answer(app, route, request)));
        }
        let no_route = async || Error::not_found("there is no such route; /openapi.json lists them");
        let no_method = async || Error::new(ErrorCode::MethodNotAllowed, "the route has no such method");
        let inner = inner.fallback(no_route).method_not_allowed_fallback(no_method);
        Router::new().fallback(move |ConnectInfo(peer): ConnectInfo<SocketAddr>, mut request: Request| async move {
            let origin = app.guard.allowed_origin(request.headers());
            let mut response = match app.guard.admit(peer.ip(), &mut request) {
                Ok(()) if request.method() == Method::OPTIONS && origin.is_some() => {
                    guard::preflight(request.headers())
                }
                Ok(()) => inner.clone().call(request).await.into_response(),
                Err(error) => error.into_response(),
            };
            guard::harden(response.headers_mut(), origin);
            response
        })
    }
}

/// The work is a task of its own, so a client that hangs up cannot cut it off between two writes.
async fn answer(app: Arc<App>, route: Arc<Route>, request: Request) -> Response {
    let (started, name, log, metrics) = (Instant::now(), route.name, app.log, app.metrics.clone());
    let work = tokio::spawn(async move {
        let (mut head, body) = request.into_parts();
        let names = RawPathParams::from_request_parts(&mut head, &()).await;
        let names = names.map_err(|_| Error::invalid("the path is not UTF-8"))?;
        let names = names.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let call = Call::admit(app, head, names, route.access).await?;
        let user = call.account().map(|account| account.email.clone()).ok();
        Ok((user, (route.handler)(call, body).await))
    });
    let (user, outcome) = match work.await {
        Ok(Ok(done)) => done,
        Ok(Err(error)) => (None, Err(error)),
        Err(_) => (None, Err(Error::internal("the request's handler panicked"))),
    };
    let fault = outcome.as_ref().err().and_then(|error| error.cause.clone());
    let response = outcome.unwrap_or_else(IntoResponse::into_response);
    metrics.count_request(name, response.status(), started.elapsed());
    if !UNLOGGED.contains(&name) || fault.is_some() {
        let level = if fault.is_some() { "error" } else { "info" };
        let millis = started.elapsed().as_millis() as u64;
        let mut fields = vec![("status", json!(response.status().as_u16())), ("ms", json!(millis))];
        fields.extend(user.map(|user| ("user", json!(user))));
        fields.extend(fault.map(|fault| ("error", json!(fault))));
        log.event(level, name, &fields);
    }
    response
}
