//! Watching and using a thread's browser and terminals.

use chital_protocol::{
    browser::{BrowserInput, BrowserUpdate},
    live::{Attachment, Offer},
    terminal::{TerminalInput, TerminalUpdate},
};
use chital_service::store::Thread;

use crate::http::{Api, Call, Error, Json, Result, Upgrade, WebSocket};

pub fn routes(api: &mut Api) {
    api.section("Live");
    api.member("GET /api/v1/threads/{thread_id}/live", "The browser, terminals and ports that it has now", offers);
    api.member("GET /api/v1/threads/{thread_id}/live/browser", "Watch its browser, or take it over", browser);
    api.member("GET /api/v1/threads/{thread_id}/live/terminals/{terminal}", "Watch a terminal, or type", terminal);
}

/// The thread that the path names. An admin's key reaches the threads that it made for others, but not into them.
pub fn own_thread(call: &Call) -> Result<&Thread> {
    let thread = call.thread()?;
    let is_own = *thread.owner() == call.account()?.owner;
    is_own.then_some(thread).ok_or_else(|| Error::forbidden("only the thread's owner may attach to what runs in it"))
}

async fn offers(call: Call, (): ()) -> Result<Json<Vec<Offer>>> {
    Ok(Json(call.service().offers(own_thread(&call)?).await?))
}

async fn browser(call: Call, upgrade: Upgrade) -> Result<WebSocket<BrowserUpdate, BrowserInput>> {
    Ok(upgrade.relay(&call, call.service().attach(own_thread(&call)?, &Attachment::Browser).await?))
}

async fn terminal(call: Call, upgrade: Upgrade) -> Result<WebSocket<TerminalUpdate, TerminalInput>> {
    let target = Attachment::Terminal { id: call.name("terminal").into() };
    Ok(upgrade.relay(&call, call.service().attach(own_thread(&call)?, &target).await?))
}
