//! The Chrome DevTools Protocol, over the standard input and output of a job. Each message is JSON, ended by a NUL.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use chital_sandbox::Job;
use futures::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::oneshot;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::{Error, Result};

/// A larger message ends the connection.
const MAX_MESSAGE_BYTES: usize = 200 << 20;

pub struct Connection {
    job: Job,
    next_id: AtomicU64,
    /// The calls that wait for their replies. None once the connection has ended.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Result<Value>>>>>,
}

pub struct Event {
    /// The session of the page that it is about. None for the browser itself.
    pub session: Option<String>,
    pub method: String,
    pub params: Value,
}

/// The content is parsed apart, since a page can put half a surrogate pair into it, which should fail only its own call.
#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    #[serde(rename = "sessionId")]
    session: Option<String>,
    #[serde(default)]
    method: String,
    #[serde(borrow, alias = "params")]
    result: Option<&'a RawValue>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Connection {
    pub fn new(job: Job) -> Arc<Self> {
        Arc::new(Self { job, next_id: AtomicU64::new(1), waiting: Mutex::new(Some(HashMap::new())) })
    }

    /// Delivers replies and events until the browser ends.
    pub async fn receive(&self, on_event: impl Fn(Event)) {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![0], Vec::new(), MAX_MESSAGE_BYTES);
        let mut messages = FramedRead::new(self.job.pipes().1, codec);
        while let Some(Ok(bytes)) = messages.next().await {
            let Ok(Message { id, session, method, result, error }) = serde_json::from_slice(&bytes) else { continue };
            let content = match error {
                Some(Refusal { message }) => Err(Error::Protocol(message)),
                None => serde_json::from_str(result.map_or("{}", RawValue::get)).map_err(Error::from),
            };
            match (id, content) {
                (Some(id), content) => _ = self.stop_waiting(id).map(|caller| caller.send(content)),
                (None, Ok(params)) => on_event(Event { session, method, params }),
                (None, Err(_)) => {}
            }
        }
    }

    /// Fails the calls that wait, and all later ones.
    pub fn end(&self) {
        self.waiting.lock().take();
    }

    /// Sends a command whose reply is of no interest. Commands are carried out in the order in which they are sent.
    pub fn send(&self, session: Option<&str>, method: &str, params: Value) {
        self.write(self.next_id.fetch_add(1, Ordering::Relaxed), session, method, params);
    }

    pub async fn call(&self, session: Option<&str>, method: &str, params: Value) -> Result<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (caller, reply) = oneshot::channel();
        self.waiting.lock().as_mut().ok_or(Error::Ended)?.insert(id, caller);
        scopeguard::defer! { self.stop_waiting(id); }
        self.write(id, session, method, params);
        reply.await.map_err(|_| Error::Ended)?
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Result<Value>>> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

    fn write(&self, id: u64, session: Option<&str>, method: &str, params: Value) {
        let mut message = json!({"id": id, "method": method, "params": params});
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        self.job.write(format!("{message}\0"));
    }
}

/// A string in a message, or an empty one if it is missing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
