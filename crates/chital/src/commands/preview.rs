//! `preview`: opens the ports of a thread's sandbox in a browser on this machine.

use chital_protocol::{ErrorCode, ThreadId};
use chital_server::LocalPreviews;
use chital_service::{Error, Result, ThreadView, ports, store::Thread};
use serde_json::json;

use super::App;
use crate::{Exit, display, interrupts::Interrupts};

impl App {
    pub(super) async fn preview(
        &self,
        id: &ThreadId,
        port: Option<u16>,
        listen: u16,
        opens: bool,
    ) -> anyhow::Result<Exit> {
        let (thread, interrupts) = (self.thread(id).await?, Interrupts::and_termination()?);
        self.keep_configuration(&thread).await?;
        let ports = self.ports_to_open(&thread, port).await?;
        let previews = LocalPreviews::start(self.service.clone(), listen).await?;
        let mut openable = ports.len();
        for port in ports {
            match self.service.start_app(&thread, port).await {
                Err(error) if error.code() == ErrorCode::ThreadBusy => {
                    display::note(&format!("The app on port {port} starts when the agent has finished."))
                }
                // The links to the other ports work only for as long as this process lives.
                Err(error) if openable > 1 => {
                    display::note(&format!("The app on port {port} cannot be started: {error}"));
                    openable -= 1;
                    continue;
                }
                started => started?,
            }
            let url = previews.link(&thread, port)?;
            match self.global.json {
                true => display::json(&json!({"port": port, "url": url})),
                false => display::out(&format!("Port {port}: {url}")),
            }
            if opens {
                let _ = open::that_detached(previews.brief_link(&thread, port)?);
            }
        }
        display::note("Open the link in a browser on this machine. It works until you press Ctrl-C.");
        interrupts.stop.cancelled().await;
        Ok(Exit::Done)
    }

    /// `wanted`, or else all that can be opened. It fails if there is none.
    pub(super) async fn ports_to_open(&self, thread: &Thread, wanted: Option<u16>) -> Result<Vec<u16>> {
        let all = match wanted {
            Some(port) => vec![self.service.port(thread, port).await?],
            None => self.service.ports(thread).await?,
        };
        if all.is_empty() {
            let why = format!("nothing listens in thread `{}`; ask the agent to serve the app", thread.id());
            return Err(Error::Refused(ErrorCode::NotFound, why));
        }
        Ok(all.into_iter().map(|it| it.port).collect())
    }

    /// Says how to open the thread's apps, after a run that may have changed them.
    pub(super) fn advise_on_apps(&self, thread: &Thread, view: &ThreadView) {
        if view.shared.has_acted && !ports::served_apps(&view.lead).is_empty() {
            display::note(&format!("To open the app: {}", self.command(&["preview", thread.id().as_str(), "--open"])));
        }
    }
}
