//! The host's way into a running sandbox: connections to its ports, and questions about it.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::wire::{self, Opener, Query, Stream};

/// Further connections wait for one of these to close.
pub(crate) const MAX_CONNECTIONS: usize = 128;
const MAX_STATUS_QUERIES: usize = 4;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The TCP ports that [`Sandbox::connect`](crate::Sandbox::connect) can reach, in ascending order.
    pub ports: Vec<u16>,
    /// The proportional set size of all processes, without pages that files back.
    pub memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ConnectError {
    #[error("the sandbox is not running")]
    NotRunning,
    #[error("nothing in the sandbox listens on port {0}")]
    NothingListens(u16),
    #[error("port {0} belongs to the sandbox's proxy")]
    Reserved(u16),
    #[error("the sandbox already has {MAX_CONNECTIONS} open connections to its ports")]
    TooMany,
    #[error("port {0} of the sandbox does not accept the connection")]
    NoAnswer(u16),
}

/// A TCP connection to a port of the sandbox. It cannot be half closed: shutting it down ends both directions.
pub struct Connection {
    stream: Stream,
    _place: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub(crate) struct Ports {
    opener: Opener,
    connections: Arc<Semaphore>,
    status_queries: Arc<Semaphore>,
}

impl Ports {
    pub fn new(opener: Opener) -> Self {
        let places = |count| Arc::new(Semaphore::new(count));
        Self { opener, connections: places(MAX_CONNECTIONS), status_queries: places(MAX_STATUS_QUERIES) }
    }

    pub async fn connect(self, port: u16) -> Result<Connection, ConnectError> {
        let place = take_place(&self.connections).await.ok_or(ConnectError::TooMany)?;
        let asked = timeout(ANSWER_TIMEOUT, self.ask::<Result<(), ConnectError>>(Query::Connect { port }, place)).await;
        let (answer, connection) = asked.or(Err(ConnectError::NoAnswer(port)))?.ok_or(ConnectError::NotRunning)?;
        answer.map(|()| connection)
    }

    pub async fn status(self) -> Option<Status> {
        let place = take_place(&self.status_queries).await?;
        Some(timeout(ANSWER_TIMEOUT, self.ask(Query::Status, place)).await.ok()??.0)
    }

    /// A task of its own holds the place until the answer comes. Otherwise callers that give up could pile streams up
    /// at a supervisor that is stalled.
    async fn ask<T: DeserializeOwned + Send + 'static>(
        self,
        query: Query,
        place: OwnedSemaphorePermit,
    ) -> Option<(T, Connection)> {
        let exchange = tokio::spawn(async move {
            let mut stream = self.opener.open().await?;
            wire::write_message(&mut stream, &query).await.ok()?;
            Some((wire::read_message(&mut stream).await?, Connection { stream, _place: place }))
        });
        exchange.await.ok()?
    }
}

async fn take_place(places: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    timeout(ANSWER_TIMEOUT, places.clone().acquire_owned()).await.ok()?.ok()
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
