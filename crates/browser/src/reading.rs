//! Reads a page with its frames, and remembers which frame each reference is in.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::{Error, Result, cdp::text, page::Page};

/// How many frames of a page are read.
const MAX_FRAMES: usize = 30;

/// The numbers by which an agent names elements. None is used twice, so an old one never means another element.
#[derive(Default)]
pub struct References {
    /// The highest that has been given out, in any of the agent's tabs.
    last: Arc<AtomicU32>,
    /// For the first of each range that was given out in this page, the one after its last, and its frame.
    ranges: Mutex<BTreeMap<u32, (u32, String)>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Lines of text, with the controls and their references.
    Lines,
    /// Pieces of HTML.
    Html,
}

#[derive(Clone, Default, Deserialize)]
pub struct Reading<Part = String> {
    /// Tells this document from the others of its tab.
    pub document: String,
    pub title: String,
    pub url: String,
    pub parts: Vec<Part>,
    next_reference: u32,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Part {
    Text(String),
    Frame(u32),
}

impl References {
    pub fn new(last: Arc<AtomicU32>) -> Self {
        Self { last, ranges: Mutex::default() }
    }

    pub fn frame_of(&self, reference: u32) -> Option<String> {
        let ranges = self.ranges.lock();
        let (_, (end, frame)) = ranges.range(..=reference).next_back()?;
        (reference < *end).then(|| frame.clone())
    }

    pub async fn read(&self, page: &Page, form: Form) -> Result<Reading> {
        match self.read_frame(page, &page.main_frame(), form, &mut 0).await {
            // The document was replaced meanwhile.
            Err(Error::Protocol(_)) => self.read_frame(page, &page.main_frame(), form, &mut 0).await,
            reading => reading,
        }
    }

    fn read_frame<'a>(
        &'a self,
        page: &'a Page,
        frame: &'a str,
        form: Form,
        frames_read: &'a mut usize,
    ) -> BoxFuture<'a, Result<Reading>> {
        async move {
            let (first, function) =
                (self.last.load(Ordering::Relaxed) + 1, if form == Form::Lines { "lines" } else { "html" });
            let Reading::<Part> { document, title, url, parts, next_reference } =
                serde_json::from_value(page.run(frame, function, json!([first])).await?)?;
            if next_reference > first {
                self.ranges.lock().insert(first, (next_reference, frame.into()));
                self.last.fetch_max(next_reference - 1, Ordering::Relaxed);
            }
            let mut whole = Vec::new();
            for part in parts {
                match part {
                    Part::Text(text) => whole.push(text),
                    Part::Frame(reference) => {
                        whole.extend(self.read_inner(page, frame, reference, form, frames_read).await?)
                    }
                }
            }
            Ok(Reading { document, title, url, parts: whole, next_reference })
        }
        .boxed()
    }

    /// Reads the frame that the element with this reference holds.
    async fn read_inner(
        &self,
        page: &Page,
        outer: &str,
        reference: u32,
        form: Form,
        frames_read: &mut usize,
    ) -> Result<Vec<String>> {
        *frames_read += 1;
        if *frames_read > MAX_FRAMES {
            return Ok(vec!["[A further frame is not shown.]".into()]);
        }
        let read = async {
            let node =
                page.call("DOM.describeNode", json!({"objectId": page.element(outer, reference).await?})).await?;
            self.read_frame(page, text(&node["node"]["frameId"]), form, frames_read).await
        };
        let Reading { parts, url, .. } = match read.await {
            // The frame was removed or replaced meanwhile.
            Err(Error::Protocol(_)) => return Ok(Vec::new()),
            reading => reading?,
        };
        let host =
            url::Url::parse(&url).ok().and_then(|url| Some(format!(" of {}", url.host_str()?))).unwrap_or_default();
        let (start, end) = match form {
            _ if url.starts_with("chrome-error:") => return Ok(vec!["[A frame could not be loaded.]".into()]),
            _ if parts.is_empty() => return Ok(parts),
            Form::Lines => (format!("<frame{host}>"), "</frame>"),
            Form::Html => ("<div>".into(), "</div>"),
        };
        Ok([start].into_iter().chain(parts).chain([end.into()]).collect())
    }
}

impl Reading {
    /// The Markdown of a reading in [`Form::Html`].
    pub async fn markdown(self) -> Result<String> {
        let url = self.url.parse().map_err(|_| Error::Refused("the page has no address".into()))?;
        let converted = chital_web_access::rendered_markdown(self.parts.concat(), url).await;
        converted.map_err(|problem| Error::Refused(format!("the page cannot be read: {problem}")))
    }
}
