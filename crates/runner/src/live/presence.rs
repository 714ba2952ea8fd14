//! Tracks a user's attachments to an environment: for the audit log, and so that it is not closed while they use it.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use chital_protocol::{ActionKind, Decision, InboxMessage, Rule, Verdict, live::Attachment};
use chital_store::Thread;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::Instant,
};

use super::Stream;
use crate::Result;

/// A user who only watches counts as present for this long, so that a forgotten window does not keep an environment.
const WATCHING_TIME: Duration = Duration::from_secs(3600);
/// A page opens many connections, so attaching to the same thing again within this time is not logged.
const AUDIT_PERIOD: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Presence {
    activity: Arc<Mutex<Activity>>,
    audited: tokio::sync::Mutex<HashMap<Attachment, Instant>>,
}

#[derive(Default)]
struct Activity {
    streams: usize,
    /// When the user last attached, detached or sent something to the browser or a terminal.
    last: Option<Instant>,
}

impl Presence {
    /// How long ago the user left. It is zero while they are present, and None if they have never attached.
    pub fn absent_for(&self) -> Option<Duration> {
        let activity = self.activity.lock();
        let watching = if activity.streams > 0 { WATCHING_TIME } else { Duration::ZERO };
        Some(activity.last?.elapsed().saturating_sub(watching))
    }

    /// Counts the user as present for as long as they hold the stream that is returned.
    pub fn track(&self, stream: Stream, target: &Attachment) -> Stream {
        let mut activity = self.activity.lock();
        *activity = Activity { streams: activity.streams + 1, last: Some(Instant::now()) };
        // A page writes to its open connections with nobody there, as Vite's does every 30 seconds.
        let carries_input = !matches!(target, Attachment::Port { .. });
        Box::new(Tracked { stream, carries_input, activity: self.activity.clone() })
    }

    /// The entry goes through the inbox, since the environment may be idle, with nobody to commit it.
    pub async fn audit(&self, thread: &Thread, target: &Attachment) -> Result<()> {
        let mut audited = self.audited.lock().await;
        audited.retain(|_, at| at.elapsed() < AUDIT_PERIOD);
        if !audited.contains_key(target) {
            let rule = Rule::Other("the thread's owner".into());
            let decision =
                Decision { action: ActionKind::Attach, subject: target.to_string(), verdict: Verdict::Allow, rule };
            thread.post(&InboxMessage::Judged { decision, lasts: false }).await?;
            audited.insert(target.clone(), Instant::now());
        }
        Ok(())
    }
}

struct Tracked {
    stream: Stream,
    carries_input: bool,
    activity: Arc<Mutex<Activity>>,
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let mut activity = self.activity.lock();
        *activity = Activity { streams: activity.streams - 1, last: Some(Instant::now()) };
    }
}

impl AsyncRead for Tracked {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Tracked {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.carries_input {
            self.activity.lock().last = Some(Instant::now());
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
