//! Answers the other processes that want to attach to an environment in this one.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Weak,
    time::Duration,
};

use chital_config::ClusterConfig;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, UdpSocket},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{
    LiveEnvironments, tls,
    wire::{self, MAX_REQUEST_BYTES, Reply, Request},
};
use crate::{Error, Result};

/// The time that a peer has to say what it wants.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    /// The host and the port at which other processes reach it.
    pub address: String,
    pub public_key: Vec<u8>,
    _accepting: AbortOnDropHandle<()>,
}

impl Listener {
    pub async fn start(cluster: &ClusterConfig, environments: Weak<LiveEnvironments>) -> Result<Self> {
        let failed = |error: io::Error| Error::System(format!("cannot listen for other processes: {error}"));
        let host = cluster.attach_host()?.map(|host| host.trim_matches(['[', ']']).to_owned());
        let interface = match (cluster.store()?, &host) {
            (None, _) => Ipv4Addr::LOCALHOST.into(),
            (Some(store), None) => address_towards(&store.url).await.map_err(failed)?,
            // The host may be a name, or an address that is translated on the way here.
            (Some(_), Some(host)) => any_interface(host.contains(':')),
        };
        let socket = match TcpListener::bind((interface, cluster.attach_port)).await {
            // Another process on this machine has the same configuration. The address that is published has the port.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => TcpListener::bind((interface, 0)).await,
            bound => bound,
        };
        let socket = socket.map_err(failed)?;
        let bound = socket.local_addr().map_err(failed)?;
        let address = match host.filter(|_| interface.is_unspecified()) {
            Some(host) if host.contains(':') => format!("[{host}]:{}", bound.port()),
            Some(host) => format!("{host}:{}", bound.port()),
            None => bound.to_string(),
        };
        let (acceptor, public_key) = tls::acceptor().map_err(io::Error::other).map_err(failed)?;
        let accepting = AbortOnDropHandle::new(tokio::spawn(accept(socket, acceptor, environments)));
        Ok(Self { address, public_key, _accepting: accepting })
    }
}

fn any_interface(is_ipv6: bool) -> IpAddr {
    if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() }
}

/// This machine's address on the network of the database, which every process of the cluster can reach.
async fn address_towards(database: &str) -> io::Result<IpAddr> {
    let host = Url::parse(database).ok().and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_owned()));
    // A database that is reached through a socket file is on this machine.
    let Some(host) = host.filter(|host| !host.is_empty() && !host.starts_with('%')) else {
        return Ok(Ipv4Addr::LOCALHOST.into());
    };
    let peer = tokio::net::lookup_host((host, 5432)).await?.min_by_key(SocketAddr::is_ipv6);
    let peer = peer.ok_or(io::ErrorKind::AddrNotAvailable)?;
    // Connecting a UDP socket chooses a route, and sends nothing.
    let socket = UdpSocket::bind((any_interface(peer.is_ipv6()), 0)).await?;
    socket.connect(peer).await?;
    Ok(socket.local_addr()?.ip())
}

async fn accept(socket: TcpListener, acceptor: TlsAcceptor, environments: Weak<LiveEnvironments>) {
    loop {
        let Ok((connection, _)) = socket.accept().await else {
            // The process may be out of descriptors.
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let answering = answer(connection, acceptor.clone(), environments.clone());
        tokio::spawn(async move {
            if let Err(error) = answering.await {
                tracing::debug!(%error, "a connection from another process broke off");
            }
        });
    }
}

async fn answer(connection: TcpStream, acceptor: TlsAcceptor, environments: Weak<LiveEnvironments>) -> io::Result<()> {
    wire::set_options(&connection)?;
    let asked = async {
        let mut peer = acceptor.accept(connection).await?;
        wire::receive(&mut peer, MAX_REQUEST_BYTES).await.map(|request| (peer, request))
    };
    let (mut peer, Request { thread, token, target }) = tokio::time::timeout(REQUEST_TIMEOUT, asked).await??;
    let environment = environments.upgrade().and_then(|all| all.find(&thread));
    let reply = match (environment.filter(|environment| environment.announcer.admits(&token)), target) {
        (None, _) => Reply::Unknown,
        (Some(environment), None) => Reply::Offers(environment.offers().await),
        (Some(environment), Some(target)) => match environment.attach(&target).await {
            Ok(mut stream) => {
                let withdrawn = environment.announcer.withdrawn();
                // The environment holds the thread's lock, which a connection must not keep alive.
                drop(environment);
                wire::send(&mut peer, &Reply::Attached).await?;
                let copying = tokio::io::copy_bidirectional(&mut peer, &mut stream);
                return withdrawn.run_until_cancelled(copying).await.transpose().map(drop);
            }
            Err(error) => Reply::Failed { code: error.code(), message: error.to_string() },
        },
    };
    wire::send(&mut peer, &reply).await?;
    peer.shutdown().await
}
