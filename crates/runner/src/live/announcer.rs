//! Publishes where an environment can be reached, from when it first offers something until it ends.

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use chital_config::sealing::{self, Key};
use chital_protocol::Hash;
use chital_store::{EnvironmentAddress, Lease, Thread};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{listener::Listener, wire::Keys};
use crate::{Result, Runner};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Tells other processes that this one holds an environment with something to attach to.
#[derive(Clone)]
pub struct Announcer(Arc<Inner>);

struct Inner {
    runner: Arc<Runner>,
    thread: Thread,
    executor: Handle,
    begun: Once,
    /// The hash of the token that admits another process.
    token: Arc<Mutex<Option<Hash>>>,
    withdrawn: CancellationToken,
    _withdraw_on_drop: DropGuard,
}

impl Announcer {
    pub(crate) fn new(runner: Arc<Runner>, thread: Thread) -> Self {
        let withdrawn = CancellationToken::new();
        Self(Arc::new(Inner {
            runner,
            thread,
            executor: Handle::current(),
            begun: Once::new(),
            token: Arc::default(),
            _withdraw_on_drop: withdrawn.clone().drop_guard(),
            withdrawn,
        }))
    }

    /// Call this whenever a resource begins to offer something. It returns at once, and only the first call counts.
    pub fn announce(&self) {
        let Inner { runner, thread, executor, begun, token, withdrawn, .. } = &*self.0;
        begun.call_once(|| {
            executor.spawn(keep_published(runner.clone(), thread.clone(), token.clone(), withdrawn.clone()));
        });
    }

    pub(crate) fn withdraw(&self) {
        self.0.withdrawn.cancel();
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        self.0.withdrawn.is_cancelled()
    }

    pub(super) fn withdrawn(&self) -> CancellationToken {
        self.0.withdrawn.clone()
    }

    /// Compares hashes, so that timing does not reveal the token.
    pub(super) fn admits(&self, token: &str) -> bool {
        *self.0.token.lock() == Some(Hash::of(token.as_bytes()))
    }
}

async fn keep_published(
    runner: Arc<Runner>,
    thread: Thread,
    token: Arc<Mutex<Option<Hash>>>,
    withdrawn: CancellationToken,
) {
    let mut has_warned = false;
    while let Some(published) = withdrawn.run_until_cancelled(publish(&runner, &thread, &token)).await {
        match published {
            Ok(Some((address, lease))) => {
                withdrawn.run_until_cancelled(lease.lost()).await;
                drop(lease);
                // A row that stays behind is harmless, since it does not count without the lease.
                let _ = thread.withdraw_environment(&address).await;
                return;
            }
            // The thread's last environment is still being closed.
            Ok(None) => {}
            Err(_) if has_warned => {}
            Err(error) => {
                has_warned = true;
                tracing::warn!(thread = %thread.id(), %error, "other processes cannot attach to the environment");
            }
        }
        withdrawn.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE)).await;
    }
}

async fn publish(
    runner: &Runner,
    thread: &Thread,
    admitted: &Mutex<Option<Hash>>,
) -> Result<Option<(EnvironmentAddress, Lease)>> {
    let start = || Listener::start(&runner.config.cluster, Arc::downgrade(&runner.live));
    let listener = runner.live.listener.get_or_try_init(start).await?;
    let keys = Keys { public_key: listener.public_key.clone(), token: sealing::secret(32)? };
    *admitted.lock() = Some(Hash::of(keys.token.as_bytes()));
    let sealed = Key::of(&runner.home, &runner.config)?.seal(&Keys::purpose(thread), &keys)?;
    let address = EnvironmentAddress { address: listener.address.clone(), sealed };
    Ok(thread.publish_environment(&address).await?.map(|lease| (address, lease)))
}
