//! Reaches an environment that another process holds.

use std::{io, time::Duration};

use chital_config::sealing::Key;
use chital_protocol::{
    ErrorCode,
    live::{Attachment, Offer},
};
use chital_store::Thread;
use tokio::net::TcpStream;

use super::{
    Stream, not_running, tls,
    wire::{self, Keys, MAX_REPLY_BYTES, Reply, Request},
};
use crate::{Error, Result, Runner};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// The process that holds a thread's environment.
pub struct Holder<'a> {
    thread: &'a Thread,
    address: String,
    keys: Keys,
    is_in_cluster: bool,
}

impl<'a> Holder<'a> {
    /// None if no environment of the thread has been announced.
    pub async fn find(runner: &Runner, thread: &'a Thread) -> Result<Option<Self>> {
        let Some(published) = thread.environment_address().await? else { return Ok(None) };
        let keys = Key::of(&runner.home, &runner.config)?.open(&Keys::purpose(thread), &published.sealed);
        let why = "the process that holds the thread's environment has another `cluster.secret_key` or `secret.key`";
        let keys = keys.ok_or_else(|| Error::Refused(ErrorCode::Unavailable, why.into()))?;
        Ok(Some(Self { thread, address: published.address, keys, is_in_cluster: runner.store.is_shared() }))
    }

    pub async fn offers(&self) -> Result<Vec<Offer>> {
        match self.ask(None).await? {
            Some((Reply::Offers(offers), _)) => Ok(offers),
            _ => Ok(Vec::new()),
        }
    }

    pub async fn attach(&self, target: &Attachment) -> Result<Stream> {
        match self.ask(Some(target.clone())).await? {
            Some((Reply::Attached, stream)) => Ok(stream),
            Some((Reply::Failed { code, message }, _)) => Err(Error::Refused(code, message)),
            _ => Err(not_running(target)),
        }
    }

    /// Returns None if the environment has ended meanwhile.
    async fn ask(&self, target: Option<Attachment>) -> Result<Option<(Reply, Stream)>> {
        let error = match self.exchange(target).await {
            Ok(answered) => return Ok(Some(answered)),
            Err(error) => error,
        };
        if self.thread.environment_address().await?.is_none() {
            return Ok(None);
        }
        let address = &self.address;
        let why = match self.is_in_cluster {
            true => format!(
                "the worker that holds the thread's environment cannot be reached at {address}: {error}. Servers must \
                 be able to connect to workers; see `cluster.attach_host` and `cluster.attach_port`"
            ),
            false => format!("the process that holds the thread's environment cannot be reached at {address}: {error}"),
        };
        Err(Error::Refused(ErrorCode::Unavailable, why))
    }

    async fn exchange(&self, target: Option<Attachment>) -> io::Result<(Reply, Stream)> {
        let connector = tls::connector(self.keys.public_key.clone()).map_err(io::Error::other)?;
        let connecting = async {
            let connection = TcpStream::connect(&self.address).await?;
            wire::set_options(&connection)?;
            // The key identifies the peer, so the name is never checked.
            connector.connect(connection.peer_addr()?.ip().into(), connection).await
        };
        let mut stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
        let request = Request { thread: self.thread.unique_name(), token: self.keys.token.clone(), target };
        wire::send(&mut stream, &request).await?;
        let reply = tokio::time::timeout(REPLY_TIMEOUT, wire::receive(&mut stream, MAX_REPLY_BYTES)).await??;
        Ok((reply, Box::new(stream)))
    }
}
