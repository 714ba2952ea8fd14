//! Works a page's controls as a person would, with the mouse and the keyboard.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{ClickKind, Error, Key, Result, page::Page};

/// How long an element may take to appear, to be enabled or to be uncovered.
const READY_WAIT: Duration = Duration::from_millis(1500);
const RETRY_PERIOD: Duration = Duration::from_millis(100);
const CHOOSER_WAIT: Duration = Duration::from_secs(5);
/// The `keyCode` of a key that an input method handles.
const COMPOSING: u16 = 229;

pub struct Element<'a> {
    pub page: &'a Page,
    pub frame: String,
    pub reference: u32,
}

impl Element<'_> {
    pub async fn click(&self, kind: ClickKind) -> Result<()> {
        let (x, y) = self.point().await?;
        let mouse = async |event: &str, button: &str, count: u8| {
            let event = json!({"type": event, "x": x, "y": y, "button": button, "clickCount": count});
            self.page.call("Input.dispatchMouseEvent", event).await
        };
        mouse("mouseMoved", "none", 0).await?;
        let (button, clicks) = match kind {
            ClickKind::Single => ("left", 1),
            ClickKind::Double => ("left", 2),
            ClickKind::Right => ("right", 1),
            ClickKind::Hover => ("none", 0),
        };
        for count in 1..=clicks {
            mouse("mousePressed", button, count).await?;
            mouse("mouseReleased", button, count).await?;
        }
        Ok(())
    }

    /// Replaces the field's content.
    pub async fn type_text(&self, text: &str) -> Result<()> {
        if self.when_ready("prepareTyping", json!([self.reference, text])).await?["is_set"] == true {
            return Ok(());
        }
        if text.is_empty() {
            return press(self.page, &Key::parse("Delete")?).await;
        }
        // These are the events of an input method, so a page that suggests as keys go up still does.
        let key = Key { key: "Process".into(), key_code: COMPOSING, ..Key::default() };
        self.page.call("Input.dispatchKeyEvent", key.event(true)).await?;
        self.page.call("Input.insertText", json!({"text": text})).await?;
        self.page.call("Input.dispatchKeyEvent", key.event(false)).await.map(drop)
    }

    pub async fn select(&self, options: &[String]) -> Result<()> {
        self.when_ready("select", json!([self.reference, options])).await.map(drop)
    }

    /// Gives files to a file input, or to the one that a click on this element opens.
    pub async fn give_files(&self, paths: &[String]) -> Result<()> {
        let input = if self.when_ready("isFileInput", json!([self.reference])).await?["is_file_input"] == true {
            json!({"files": paths, "objectId": self.page.element(&self.frame, self.reference).await?})
        } else {
            self.page.state.send_modify(|state| state.file_chooser = None);
            self.click(ClickKind::Single).await?;
            let unasked = |_| Error::Refused(format!("{} was clicked, and did not ask for files", self.reference));
            timeout(CHOOSER_WAIT, self.page.until(|state| state.file_chooser.is_some())).await.map_err(unasked)??;
            let mut chooser = None;
            self.page.state.send_modify(|state| chooser = state.file_chooser.take());
            json!({"files": paths, "backendNodeId": chooser})
        };
        self.page.call("DOM.setFileInputFiles", input).await.map(drop)
    }

    /// A point of the window at which a click reaches the element.
    async fn point(&self) -> Result<(f64, f64)> {
        let number = |value: &Value| value.as_f64().unwrap_or(0.0);
        let point = self.when_ready("locate", json!([self.reference])).await?;
        let (mut x, mut y) = (number(&point["x"]), number(&point["y"]));
        if self.frame != self.page.main_frame() {
            let owner = self.page.call("DOM.getFrameOwner", json!({"frameId": self.frame})).await?;
            let model = self.page.call("DOM.getBoxModel", json!({"backendNodeId": owner["backendNodeId"]})).await?;
            (x, y) = (x + number(&model["model"]["content"][0]), y + number(&model["model"]["content"][1]));
            // The frame's script cannot see what lies over the frame.
            let scrolled = self.page.call("Page.getLayoutMetrics", json!({})).await?["cssLayoutViewport"].take();
            let at =
                json!({"x": (x + number(&scrolled["pageX"])) as i64, "y": (y + number(&scrolled["pageY"])) as i64});
            if self.page.call("DOM.getNodeForLocation", at).await?["frameId"] != *self.frame {
                return Err(Error::Refused(format!("{} is in a frame that something covers", self.reference)));
            }
        }
        Ok((x, y))
    }

    async fn when_ready(&self, function: &str, arguments: Value) -> Result<Value> {
        let began = Instant::now();
        loop {
            match self.page.run(&self.frame, function, arguments.clone()).await {
                Err(Error::NotReady(_)) if began.elapsed() < READY_WAIT => tokio::time::sleep(RETRY_PERIOD).await,
                Err(Error::Protocol(_)) => {
                    return Err(Error::Refused(format!("{} is no longer on the page", self.reference)));
                }
                outcome => return outcome,
            }
        }
    }
}

pub async fn press(page: &Page, key: &Key) -> Result<()> {
    page.call("Input.dispatchKeyEvent", key.event(true)).await?;
    page.call("Input.dispatchKeyEvent", key.event(false)).await.map(drop)
}
