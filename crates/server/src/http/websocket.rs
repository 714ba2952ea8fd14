//! A WebSocket that relays a stream of lines: each line is one text message, in either direction.

use std::{marker::PhantomData, time::Duration};

use async_tungstenite::{WebSocketReceiver, WebSocketSender, WebSocketStream};
use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::ErrorCode;
use chital_service::live::Stream;
use futures::StreamExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf},
    time::timeout,
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    compat::{Compat, TokioAsyncReadCompatExt},
};
use tungstenite::{
    Message,
    handshake::derive_accept_key,
    protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
};

use super::{Call, Error, Input, Output, Result};

const MAX_RECEIVED_BYTES: usize = 1 << 20;
const MAX_SENT_BYTES: usize = 16 << 20;
/// Pings keep proxies from closing the connection, and a client that answers none for long is gone.
const PING_PERIOD: Duration = Duration::from_secs(15);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(90);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

type Socket = Compat<TokioIo<Upgraded>>;

/// A request to open a WebSocket. The guard has checked its Origin.
pub struct Upgrade {
    accept: String,
    connection: OnUpgrade,
}

/// The answer that opens a WebSocket. The types of its messages are for the OpenAPI document.
pub struct WebSocket<Sent, Received> {
    accept: String,
    messages: PhantomData<fn() -> (Sent, Received)>,
}

impl Input for Upgrade {
    async fn read(call: &Call, _: Body) -> Result<Self> {
        let is_websocket = call.header(header::UPGRADE).is_some_and(|name| name.eq_ignore_ascii_case("websocket"))
            && call.header(header::SEC_WEBSOCKET_VERSION) == Some("13");
        match (call.header(header::SEC_WEBSOCKET_KEY), call.head.extensions.get::<OnUpgrade>()) {
            (Some(key), Some(connection)) if is_websocket => {
                Ok(Self { accept: derive_accept_key(key.as_bytes()), connection: connection.clone() })
            }
            _ => Err(Error::new(
                ErrorCode::BadRequest,
                "this route is a WebSocket; a proxy in front of the server must pass on the headers Upgrade and Connection",
            )),
        }
    }

    fn describe(_: &mut SchemaGenerator, _: &mut Value) {}
}

impl<Sent: JsonSchema + 'static, Received: JsonSchema + 'static> Output for WebSocket<Sent, Received> {
    fn respond(self) -> Response {
        let upgrade = [(header::CONNECTION, "upgrade"), (header::UPGRADE, "websocket")];
        (StatusCode::SWITCHING_PROTOCOLS, upgrade, [(header::SEC_WEBSOCKET_ACCEPT, self.accept)]).into_response()
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["101"] = json!({"description": "A WebSocket. Each text message is one line of JSON"});
        operation["x-websocket"] =
            json!({"sends": generator.subschema_for::<Sent>(), "receives": generator.subschema_for::<Received>()});
    }
}

impl Upgrade {
    /// Relays until either side ends, the server drains, or the caller's key or sign-in lapses.
    pub fn relay<Sent, Received>(self, call: &Call, stream: Stream) -> WebSocket<Sent, Received> {
        let (lapse, draining) = (crate::auth::lapse(call), call.service().draining.clone());
        tokio::spawn(async move {
            let Ok(connection) = self.connection.await else { return };
            let limit = Some(MAX_RECEIVED_BYTES);
            let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
            let socket = TokioIo::new(connection).compat();
            let (mut sender, mut receiver) =
                WebSocketStream::from_raw_socket(socket, Role::Server, Some(config)).await.split();
            let (reader, writer) = tokio::io::split(stream);
            let (code, reason) = tokio::select! {
                biased;
                () = draining.cancelled() => (CloseCode::Restart, "the server is stopping"),
                () = lapse => (CloseCode::Policy, "the key or the sign-in is no longer valid"),
                ending = pass_input(&mut receiver, writer) => ending,
                ending = pass_output(reader, &mut sender) => ending,
            };
            let close = async {
                let _ = sender.close(Some(CloseFrame { code, reason: reason.into() })).await;
                // Closing with unread input would reset the connection, and the client could lose the last messages.
                while let Some(Ok(_)) = receiver.next().await {}
            };
            let _ = timeout(CLOSE_TIMEOUT, close).await;
        });
        WebSocket { accept: self.accept, messages: PhantomData }
    }
}

/// Returns why the WebSocket has to be closed.
async fn pass_input(from: &mut WebSocketReceiver<Socket>, mut to: WriteHalf<Stream>) -> (CloseCode, &'static str) {
    loop {
        match timeout(SILENCE_TIMEOUT, from.next()).await {
            Ok(Some(Ok(Message::Text(text)))) => {
                // JSON has line breaks only as white space, so the message means the same on one line.
                let line = text.replace(['\r', '\n'], " ") + "\n";
                // A stream that has ended may still have output. Its reader reports the end after that.
                let _ = async { to.write_all(line.as_bytes()).await.and(to.flush().await) }.await;
            }
            Ok(Some(Ok(Message::Binary(_)))) => return (CloseCode::Unsupported, "a message must be text"),
            Ok(Some(Err(tungstenite::Error::Capacity(_)))) => return (CloseCode::Size, "a message has at most 1 MiB"),
            Ok(Some(Ok(Message::Close(_)) | Err(_)) | None) | Err(_) => return (CloseCode::Away, ""),
            Ok(Some(Ok(_))) => {}
        }
    }
}

/// Returns why the WebSocket has to be closed.
async fn pass_output(from: ReadHalf<Stream>, to: &mut WebSocketSender<Socket>) -> (CloseCode, &'static str) {
    let mut lines = FramedRead::new(from, LinesCodec::new_with_max_length(MAX_SENT_BYTES));
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_PERIOD, PING_PERIOD);
    loop {
        let message = tokio::select! {
            _ = pings.tick() => Message::Ping(Default::default()),
            line = lines.next() => match line {
                Some(Ok(line)) => Message::text(line),
                Some(Err(_)) => return (CloseCode::Error, "the connection to the thread's environment broke off"),
                None => return (CloseCode::Normal, "it has ended"),
            },
        };
        if to.send(message).await.is_err() {
            return (CloseCode::Away, "");
        }
    }
}
