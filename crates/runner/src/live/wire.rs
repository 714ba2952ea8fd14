//! What two processes say to each other before a connection carries an attachment's bytes.

use std::{io, time::Duration};

use chital_protocol::{
    ErrorCode,
    live::{Attachment, Offer},
};
use chital_store::Thread;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::ByteStream;

pub const MAX_REQUEST_BYTES: u32 = 16_000;
pub const MAX_REPLY_BYTES: u32 = 4_000_000;

/// A quiet connection to a machine that has been lost fails within a minute.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

pub fn set_options(connection: &TcpStream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    SockRef::from(connection).set_tcp_keepalive(&KEEPALIVE)
}

/// These are stored encrypted, beside the address.
#[derive(Serialize, Deserialize)]
pub struct Keys {
    /// Identifies the process that listens.
    pub public_key: Vec<u8>,
    /// Admits its holder to one environment.
    pub token: String,
}

impl Keys {
    pub fn purpose(thread: &Thread) -> String {
        format!("environment {}", thread.unique_name())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// The thread's unique name.
    pub thread: String,
    pub token: String,
    /// None asks for what is on offer.
    pub target: Option<Attachment>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Offers(Vec<Offer>),
    Attached,
    /// The process has no environment that this token is for.
    Unknown,
    Failed {
        code: ErrorCode,
        message: String,
    },
}

/// A message is JSON with its length before it, so that reading it takes none of the bytes that follow.
pub async fn send(stream: &mut impl ByteStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes()[..], &body].concat()).await?;
    stream.flush().await
}

pub async fn receive<T: DeserializeOwned>(stream: &mut impl ByteStream, max_bytes: u32) -> io::Result<T> {
    let length = stream.read_u32().await?;
    if length > max_bytes {
        return Err(io::Error::other(format!("a message has {length} bytes, and the limit is {max_bytes}")));
    }
    let mut body = vec![0; length as usize];
    stream.read_exact(&mut body).await?;
    Ok(serde_json::from_slice(&body)?)
}
