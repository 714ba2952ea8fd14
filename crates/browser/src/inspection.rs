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

/// A script that asks for such a name wants a file. Any other request is meant for a server.
const DATA_FILES: [&str; 8] = [".json", ".geojson", ".csv", ".tsv", ".txt", ".md", ".xml", ".svg"];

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
        let files = within_reach(self.files.clone(), path);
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

/// The files that the user gets with a page: those in its folder of `/mnt/user-data`.
fn within_reach(files: FileSource, page: &str) -> FileSource {
    let area = page.split_inclusive('/').take(4).collect::<String>();
    // A site that a bundler has built is meant to be served, and names its files from its own folder.
    let root = ["/dist/", "/build/"].iter().find_map(|name| Some(format!("{}{name}", page.rsplit_once(name)?.0)));
    Arc::new(move |path| match &root {
        _ if path.starts_with(&area) => files(path),
        Some(root) => files(&format!("{root}{}", path.trim_start_matches('/'))),
        None => Err(format!("{path} is not delivered")),
    })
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
            Some(path) => {
                ["XHR", "Fetch", "EventSource"].contains(&resource) && !DATA_FILES.iter().any(|it| path.ends_with(it))
            }
            None => true,
        };
        let has_errors = log.iter().any(|entry| entry.kind == LogKind::Error);
        let lacks = log.iter().find_map(|entry| match &entry.kind {
            // A page runs without its fonts and styles, and without its pictures unless it complains of them.
            LogKind::FailedRequest { resource, .. } if ["Font", "Stylesheet"].contains(&&**resource) => None,
            LogKind::FailedRequest { resource, .. } if ["Image", "Media"].contains(&&**resource) && !has_errors => None,
            LogKind::FailedRequest { url, resource } => is_out_of_reach(url, resource).then_some(url),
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
