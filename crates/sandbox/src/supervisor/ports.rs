//! The supervisor's end of the streams that the host opens: which ports listen, and connections to them.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use tokio::{
    io::BufReader,
    net::TcpStream,
    sync::{Semaphore, mpsc},
};

use super::processes::Processes;
use crate::{
    ConnectError, PROXY_PORT, Status,
    wire::{self, Query, Stream},
};

/// A connection outlasts the host's end while its program reads nothing, so the host's limit alone does not bound them.
const MAX_CONNECTIONS: usize = crate::ports::MAX_CONNECTIONS + 32;
/// On the loopback, connecting takes time only if the listener's queue is full.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 1 << 16;
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A listening socket that can be reached through the loopback.
#[derive(Debug, PartialEq)]
struct Listener {
    address: IpAddr,
    port: u16,
    inode: u64,
}

pub async fn serve(mut streams: mpsc::UnboundedReceiver<Stream>, processes: Processes) {
    let free = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Some(stream) = streams.recv().await {
        tokio::spawn(answer(stream, processes, free.clone()));
    }
}

async fn answer(mut stream: Stream, processes: Processes, free: Arc<Semaphore>) -> Option<()> {
    let Query::Connect { port } = wire::read_message(&mut stream).await? else {
        return wire::write_message(&mut stream, &status(processes)).await.ok();
    };
    let place = free.try_acquire();
    let socket = if place.is_ok() { connect(port, processes).await } else { Err(ConnectError::TooMany) };
    wire::write_message(&mut stream, &socket.as_ref().map(drop)).await.ok()?;
    carry(stream, socket.ok()?).await;
    Some(())
}

fn status(processes: Processes) -> Status {
    let (own, _) = listeners(processes);
    let mut ports: Vec<u16> = own.iter().map(|listener| listener.port).filter(|port| *port != PROXY_PORT).collect();
    ports.sort_unstable();
    ports.dedup();
    Status { ports, memory_bytes: processes.memory_bytes() }
}

async fn connect(port: u16, processes: Processes) -> Result<TcpStream, ConnectError> {
    if port == PROXY_PORT {
        return Err(ConnectError::Reserved(port));
    }
    let mut addresses = LOOPBACK.to_vec();
    // Without a network namespace the loopback is the host's, whose other services must stay out of reach.
    if !processes.is_confined() {
        let (own, foreign) = listeners(processes);
        let is_ours = own.iter().any(|listener| listener.port == port);
        let is_taken = |address: &IpAddr| {
            foreign.iter().any(|listener| listener.port == port && listener.address.is_ipv4() == address.is_ipv4())
        };
        addresses.retain(|address| is_ours && !is_taken(address));
    }
    for address in addresses {
        let attempt = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((address, port))).await;
        // A connection to a free port in the range of outgoing ports can meet itself.
        if let Ok(socket) = attempt.or(Err(ConnectError::NoAnswer(port)))?
            && socket.local_addr().is_ok_and(|local| local.port() != port)
        {
            let _ = socket.set_nodelay(true);
            return Ok(socket);
        }
    }
    Err(ConnectError::NothingListens(port))
}

/// Ends when either side does. To a reader, a yamux stream that was dropped looks like one that was half closed, so
/// waiting for the other direction would keep the connections of a quiet program open for ever.
async fn carry(stream: Stream, mut socket: TcpStream) {
    let ((from_host, mut to_host), (from_program, mut to_program)) = (tokio::io::split(stream), socket.split());
    let mut from_host = BufReader::with_capacity(BUFFER_BYTES, from_host);
    let mut from_program = BufReader::with_capacity(BUFFER_BYTES, from_program);
    tokio::select! {
        // A program that has stopped reading may still have an answer on its way.
        Ok(_) = tokio::io::copy_buf(&mut from_host, &mut to_program) => {}
        _ = tokio::io::copy_buf(&mut from_program, &mut to_host) => {}
    }
}

/// The listeners of the sandbox's processes, and those of other processes.
fn listeners(processes: Processes) -> (Vec<Listener>, Vec<Listener>) {
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let all = tables.iter().flat_map(|table| table.lines()).filter_map(parse_listener);
    if processes.is_confined() {
        return (all.collect(), Vec::new());
    }
    let sockets = processes.socket_inodes();
    all.partition(|listener| sockets.contains(&listener.inode))
}

/// Reads a row of /proc/net/tcp or tcp6, which print an address as 32-bit words in the machine's byte order.
fn parse_listener(row: &str) -> Option<Listener> {
    const LISTENING: &str = "0A";
    let fields: Vec<&str> = row.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    let listener = Listener { address, port: u16::from_str_radix(port, 16).ok()?, inode: inode.parse().ok()? };
    (address.is_unspecified() || LOOPBACK.contains(&address)).then_some(listener)
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn only_sockets_that_listen_on_the_loopback_are_listeners() {
        let parse = |local: &str, state: &str| {
            let row = format!("0: {local}:1F90 00000000:0000 {state} 00000000:00000000 00:00000000 00000000 0 0 254 1");
            parse_listener(&row).map(|listener| (listener.address.to_string(), listener.port, listener.inode))
        };
        for (local, address) in [
            ("0100007F", "127.0.0.1"),
            ("00000000", "0.0.0.0"),
            ("00000000000000000000000001000000", "::1"),
            ("00000000000000000000000000000000", "::"),
            ("0000000000000000FFFF00000100007F", "127.0.0.1"),
        ] {
            assert_eq!(parse(local, "0A"), Some((address.into(), 8080, 254)));
        }
        assert_eq!([parse("0100007F", "01"), parse("0B00007F", "0A"), parse("7F", "0A")], [None, None, None]);
    }
}
