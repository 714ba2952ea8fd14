//! The sandbox's end of the proxy: it accepts connections, and carries each to the host unread.

use std::sync::Arc;

use tokio::{net::TcpListener, sync::Semaphore};

use crate::wire::Opener;

/// Further connections wait. With too many streams, yamux would close the whole connection.
const MAX_CONNECTIONS: usize = 256;

pub async fn relay(listener: TcpListener, opener: Opener) {
    let free = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = free.clone().acquire_owned().await {
        let Ok((mut client, _)) = listener.accept().await else {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            continue;
        };
        let Some(mut stream) = opener.open().await else { return };
        tokio::spawn(async move {
            let _ = client.set_nodelay(true);
            let _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut stream, 1 << 16, 1 << 16).await;
            drop(place);
        });
    }
}
