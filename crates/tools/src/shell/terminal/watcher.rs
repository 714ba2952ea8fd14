//! A user who watches a terminal and types into it. Their keys go to the program, and nowhere else.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chital_protocol::terminal::{TerminalInput, TerminalUpdate};
use chital_sandbox::Exit;
use futures::{SinkExt, StreamExt};
use tokio::io::DuplexStream;
use tokio_util::codec::{Framed, LinesCodec};

use super::Terminal;

/// The least time between two pictures of the screen.
const FRAME_PERIOD: Duration = Duration::from_millis(30);
const MAX_INPUT_BYTES: usize = 1 << 20;
const CLEAR_HISTORY: &str = "\x1b[3J";

type Connection = Framed<DuplexStream, LinesCodec>;

impl Terminal {
    /// A stream that carries the messages of [`chital_protocol::terminal`], until it is dropped or the command ends.
    pub fn watch(self: Arc<Self>) -> DuplexStream {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        tokio::spawn(self.serve(Framed::new(ours, LinesCodec::new_with_max_length(MAX_INPUT_BYTES))));
        theirs
    }

    /// A watcher gets pictures of the screen, not the program's output. So a slow one skips pictures and holds nothing
    /// up, and no control code of the program's reaches their browser.
    async fn serve(self: Arc<Self>, mut connection: Connection) -> Option<()> {
        let (mut drawn, mut position, mut shown) = (self.drawn.subscribe(), 0, None);
        loop {
            let exit = self.job.exit();
            if exit.is_some() {
                self.draw(true).await;
            }
            drawn.mark_unchanged();
            let (size, history, picture) = self.with_screen(|screen| {
                // An emulator that is resized moves rows in and out of its history, so that is sent again.
                let starts_over = shown.as_ref().is_none_or(|(size, _)| *size != screen.size());
                position = if starts_over { 0 } else { position };
                let clearing = if starts_over { CLEAR_HISTORY } else { "" };
                Some((screen.size(), clearing.to_owned() + &screen.history_since(&mut position), screen.picture()))
            })?;
            if shown.replace((size, picture.clone())) != shown || !history.is_empty() {
                let screen =
                    TerminalUpdate::Screen { rows: size.rows, columns: size.columns, data: history + &picture };
                send(&mut connection, screen).await?;
            }
            if let Some(exit) = exit {
                let code = match exit {
                    Exit::Code(code) => Some(code),
                    Exit::Signal(signal) => Some(128 + signal),
                    Exit::NotStarted(_) | Exit::Lost => None,
                };
                return send(&mut connection, TerminalUpdate::Exited { code }).await;
            }
            let next_frame = tokio::time::Instant::now() + FRAME_PERIOD;
            loop {
                let changed = async {
                    tokio::time::sleep_until(next_frame).await;
                    drawn.changed().await
                };
                tokio::select! {
                    _ = changed => break,
                    () = self.job.exited() => break,
                    line = connection.next() => if let Err(message) = self.obey(&line?.ok()?) {
                        send(&mut connection, TerminalUpdate::Error { message }).await?;
                    },
                }
            }
        }
    }

    fn obey(&self, line: &str) -> Result<(), String> {
        match serde_json::from_str(line).map_err(|error| format!("this is no input for a terminal: {error}"))? {
            TerminalInput::Resize { rows, columns } => self.resize(Some(rows), Some(columns)),
            TerminalInput::Keys { data } => {
                let has_entered = data.ends_with(['\r', '\n', '\x03']);
                let mut traffic = self.traffic.lock();
                traffic.line.follow_user(has_entered);
                traffic.user_key_at = (!has_entered).then(Instant::now);
                traffic.unread.has_user_typed = true;
                drop(traffic);
                self.send(data);
                Ok(())
            }
        }
    }
}

async fn send(connection: &mut Connection, update: TerminalUpdate) -> Option<()> {
    connection.send(serde_json::to_string(&update).ok()?).await.ok()
}
