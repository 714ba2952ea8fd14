//! Attaches a user to the browser, a terminal or a port in a thread's environment, whether a run uses that
//! environment or it is idle.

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
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Environment, Error, Result};

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// A user's connection to something in an environment. Dropping it detaches them.
pub type Stream = Box<dyn ByteStream>;

/// The environments that are alive in this process, keyed by their threads' unique names.
#[derive(Default)]
pub struct LiveEnvironments {
    local: Mutex<HashMap<String, Weak<Environment>>>,
}

impl LiveEnvironments {
    pub(crate) fn register(&self, environment: &Arc<Environment>) {
        let mut local = self.local.lock();
        local.retain(|_, other| other.strong_count() > 0);
        local.insert(environment.writer.thread().unique_name(), Arc::downgrade(environment));
    }

    fn find(&self, thread: &Thread) -> Option<Arc<Environment>> {
        self.local.lock().get(&thread.unique_name())?.upgrade()
    }

    /// What can be attached to now. It is empty if the thread has no environment.
    pub async fn offers(&self, thread: &Thread) -> Result<Vec<Offer>> {
        let Some(environment) = self.find(thread) else { return Ok(Vec::new()) };
        Ok(environment.offers().await)
    }

    pub async fn attach(&self, thread: &Thread, target: &Attachment) -> Result<Stream> {
        self.find(thread).ok_or_else(|| not_running(target))?.attach(target).await
    }
}

pub(crate) fn not_running(target: &Attachment) -> Error {
    Error::Refused(ErrorCode::NotFound, format!("the thread has no {target} now"))
}

/// Tells other processes that this one holds an environment with something to attach to.
#[derive(Clone, Default)]
pub struct Announcer {}

impl Announcer {
    /// Call this whenever a resource begins to offer something. It returns at once, and only the first call counts.
    pub fn announce(&self) {}
}
