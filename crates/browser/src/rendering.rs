//! Runs the scripts of a page that `web_fetch` cannot read without them. The page gets no sign-in, and is no tab.

use async_trait::async_trait;
use chital_web_access::{Rendered, Renderer};
use url::Url;

use crate::{
    Browser, Error, Result, Zone,
    page::Patience,
    page_state::{LogEntry, LogKind},
    reading::{Form, References},
};

#[async_trait]
impl Renderer for Browser {
    async fn render(&self, url: &Url) -> Result<Rendered, String> {
        let _turn = self.renderings.acquire().await;
        let rendered = async {
            let chromium = self.chromium(Zone::Web).await?;
            let (page, _open) = chromium.private_page().await?;
            page.navigate(url.as_str()).await?;
            page.settle(None, Patience::FOR_ONE_LOOK).await?;
            let reading = References::default().read(&page, Form::Html).await?;
            let status = page.state.borrow().status;
            if status >= 400 || !reading.url.starts_with("http") {
                return Err(Error::Refused(format!("it led to {}, which could not be opened", page.url())));
            }
            let (url, title) = (reading.url.clone(), reading.title.clone());
            let is_error = |entry: &LogEntry| !matches!(entry.kind, LogKind::Message | LogKind::Alert);
            let has_errors = page.state.borrow().log.iter().any(is_error);
            Ok(Rendered { url, title, has_errors, markdown: reading.markdown().await? })
        };
        rendered.await.map_err(|error| error.to_string())
    }
}
