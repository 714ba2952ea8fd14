//! Attaches a user to the browser, a terminal or a port in a thread's environment, whether a run uses that
//! environment or it is idle, and in whichever process it lives.
//!
//! Once an environment has something to attach to, its process listens, and its [`Announcer`] stores the address and
//! the keys. Another process reads those, and makes one TLS connection for each listing or attachment.

mod announcer;
mod listener;
mod presence;
mod remote;
mod tls;
mod wire;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use chital_protocol::{
    ErrorCode,
    live::{Attachment, Offer},
};
use chital_store::Thread;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::OnceCell,
};

pub use self::announcer::Announcer;
pub(crate) use self::presence::Presence;
use self::{listener::Listener, remote::Holder};
use crate::{Environment, Error, Result, Runner};

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// A user's connection to something in an environment. Flush it after writing. Dropping it detaches the user.
pub type Stream = Box<dyn ByteStream>;

/// The environments that are alive in this process.
#[derive(Default)]
pub struct LiveEnvironments {
    /// Keyed by their threads' unique names.
    by_thread: Mutex<HashMap<String, Weak<Environment>>>,
    listener: OnceCell<Listener>,
}

impl LiveEnvironments {
    pub(crate) fn register(&self, environment: &Arc<Environment>) {
        let mut by_thread = self.by_thread.lock();
        by_thread.retain(|_, other| other.strong_count() > 0);
        by_thread.insert(environment.writer.thread().unique_name(), Arc::downgrade(environment));
    }

    /// Whether the thread has an environment in this process, even one that is being closed.
    pub(crate) fn contains(&self, thread: &Thread) -> bool {
        self.by_thread.lock().get(&thread.unique_name()).is_some_and(|environment| environment.strong_count() > 0)
    }

    fn find(&self, thread: &str) -> Option<Arc<Environment>> {
        let environment = self.by_thread.lock().get(thread)?.upgrade()?;
        (!environment.announcer.is_withdrawn() && !environment.writer.has_lost_lease()).then_some(environment)
    }
}

/// What can be attached to now. It is empty if the thread has no environment.
pub async fn offers(runner: &Runner, thread: &Thread) -> Result<Vec<Offer>> {
    if let Some(environment) = runner.live.find(&thread.unique_name()) {
        return Ok(environment.offers().await);
    }
    match Holder::find(runner, thread).await? {
        Some(holder) => holder.offers().await,
        None => Ok(Vec::new()),
    }
}

pub async fn attach(runner: &Runner, thread: &Thread, target: &Attachment) -> Result<Stream> {
    if let Some(environment) = runner.live.find(&thread.unique_name()) {
        return environment.attach(target).await;
    }
    Holder::find(runner, thread).await?.ok_or_else(|| not_running(target))?.attach(target).await
}

pub(crate) fn not_running(target: &Attachment) -> Error {
    Error::Refused(ErrorCode::NotFound, format!("the thread has no {target} now"))
}
