//! Opens a delivered page once, and collects its errors. The page reaches nothing but files, so that has no effect.

use std::sync::Arc;

use itertools::Itertools;
use tokio::sync::watch;

use crate::{
    Address, Error, FileSource, Host, Result,
    address::with_file_urls,
    chromium::{Chromium, Notice},
    own_pages::OwnPages,
    page::Patience,
    page_state::{LogEntry, LogKind},
};

/// The kinds of resource whose lack breaks no script.
const DECORATION: [&str; 4] = ["Image", "Font", "Stylesheet", "Media"];

pub struct Inspector {
    pub host: Host,
    pub files: FileSource,
}

#[derive(Debug, Default, PartialEq)]
pub struct Inspection {
    pub errors: Vec<String>,
    /// An address that the page needs, and that only a network or a server of its own could give. The errors that
    /// might follow from its lack are left out.
    pub lacks: Option<String>,
}

impl Inspector {
    pub async fn inspect(&self, path: &str) -> Result<Inspection> {
        let (files, folder) = (self.files.clone(), path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned());
        // A site that is built to be served names its files from its own folder.
        let files: FileSource = Arc::new(move |path| files(path).or_else(|_| files(&format!("{folder}{path}"))));
        let close_pop_ups = |notice: Notice| {
            if let Notice::PopUp { page, .. } = notice {
                page.close();
            }
        };
        let (filter, (_, is_taken_over)) = (Arc::new(OwnPages { files, network: None }), watch::channel(false));
        let chromium = Chromium::start(&self.host, "check", filter, is_taken_over, close_pop_ups).await?;
        let log = open(&chromium, path).await;
        chromium.end("It was closed.").await;
        Ok(Inspection::of(&log?))
    }
}

async fn open(chromium: &Chromium, path: &str) -> Result<Vec<LogEntry>> {
    let (page, _open) = chromium.private_page().await?;
    page.navigate(Address::of_file(path)?.url().as_str()).await?;
    match page.settle(None, Patience::FOR_ONE_LOOK).await {
        Ok(()) | Err(Error::DialogOpen) => {}
        Err(Error::Hung) => page.state.send_modify(|state| state.add_to_log(LogKind::Error, "the page hangs")),
        Err(error) => return Err(error),
    }
    Ok(page.state.borrow().log.iter().cloned().collect())
}

impl Inspection {
    fn of(log: &[LogEntry]) -> Self {
        let is_out_of_reach = |url: &str, resource: &str| match Address::parse(url).ok().and_then(|it| it.file()) {
            // A request for a name with no extension is meant for a server.
            Some(path) => {
                ["XHR", "Fetch", "EventSource"].contains(&resource)
                    && !path.rsplit('/').next().is_some_and(|name| name.contains('.'))
            }
            None => true,
        };
        let lacks = log.iter().find_map(|entry| match &entry.kind {
            LogKind::FailedRequest { url, resource } if !DECORATION.contains(&&**resource) => {
                is_out_of_reach(url, resource).then_some(url)
            }
            _ => None,
        });
        let counts = |entry: &&LogEntry| match &entry.kind {
            LogKind::FailedRequest { url, resource } => !is_out_of_reach(url, resource),
            LogKind::SyntaxError => true,
            LogKind::Error => lacks.is_none(),
            LogKind::Message | LogKind::Alert => false,
        };
        let errors = log.iter().filter(counts).map(|entry| with_file_urls(&entry.text)).unique().collect();
        Self { errors, lacks: lacks.map(|url| with_file_urls(url)) }
    }
}
