//! The ports of a thread that its user can open, and tickets to them. `port_proxy` serves what a ticket opens.

use axum::http::header;
use chital_service::ports::OpenablePort;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::live::own_thread;
use crate::{
    auth,
    http::{Api, Call, Error, Json, Query, Result},
    port_proxy::TICKET_SECONDS,
};

const MAX_TICKET_SECONDS: u32 = 600;

pub fn routes(api: &mut Api) {
    api.member(
        "GET /api/v1/threads/{thread_id}/ports",
        "The ports that listen, and the apps that can be started",
        list,
    );
    api.member("POST /api/v1/threads/{thread_id}/ports/{port}/tickets", "A link that opens a port in a browser", give);
}

#[derive(Deserialize, JsonSchema)]
struct TicketLifetime {
    /// How long the link can be followed: 60 by default, and at most 600.
    seconds: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct PortTicket {
    /// Whoever follows it can use the port for as long as the caller's sign-in or key lasts.
    url: String,
}

async fn list(call: Call, (): ()) -> Result<Json<Vec<OpenablePort>>> {
    Ok(Json(call.service().ports(own_thread(&call)?).await?))
}

async fn give(call: Call, Query(TicketLifetime { seconds }): Query<TicketLifetime>) -> Result<Json<PortTicket>> {
    let port = call.name("port").parse().map_err(|_| Error::invalid("a port is a number up to 65535"))?;
    let seconds = seconds.unwrap_or(TICKET_SECONDS);
    if !(1..=MAX_TICKET_SECONDS).contains(&seconds) {
        return Err(Error::invalid(format!("a ticket lasts 1 to {MAX_TICKET_SECONDS} seconds")));
    }
    let thread = own_thread(&call)?;
    call.service().port(thread, port).await?;
    let url = call.app.port_proxy.link(thread, port, &page_of(&call)?, auth::credential(&call)?, seconds)?;
    Ok(Json(PortTicket { url }))
}

/// Where the caller has Chital open. A proxy may have changed the Host, so a browser's Origin counts first.
fn page_of(call: &Call) -> Result<Url> {
    let from_host = || format!("http://{}", call.header(header::HOST).unwrap_or_default());
    let page = call.header(header::ORIGIN).map_or_else(from_host, String::from);
    Url::parse(&page).map_err(|_| Error::invalid("the request's Origin is no URL"))
}
