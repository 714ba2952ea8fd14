//! Chital's own API, under `/api/v1`. It speaks in events, steps and receipts, as the command line does.

pub mod agents;
mod archive;
mod channels;
mod choices;
mod control;
mod conversations;
mod documents;
mod events;
pub mod files;
mod hooks;
mod live;
pub mod mcp;
pub mod memory;
mod ports;
mod preview;
pub mod projects;
pub mod schedules;
mod search;
mod settings;
pub mod skills;
mod steps;
mod storage;
mod tasks;
pub mod threads;
mod timeline;
mod timezone;
mod trials;
pub mod uploads;

pub use self::tasks::OWN_IDS;
use crate::http::Api;

pub fn routes(api: &mut Api) {
    for add in [
        tasks::routes,
        threads::routes,
        conversations::routes,
        events::routes,
        choices::routes,
        control::routes,
        timeline::routes,
        steps::routes,
        live::routes,
        files::routes,
        documents::routes,
        uploads::routes,
        archive::routes,
        preview::routes,
        ports::routes,
        storage::routes,
        timezone::routes,
        projects::routes,
        search::routes,
        agents::routes,
        skills::routes,
        memory::routes,
        schedules::routes,
        hooks::routes,
        settings::routes,
        mcp::routes,
        trials::routes,
        channels::routes,
    ] {
        add(api);
    }
}
