//! Watching and using what runs in a thread's environment: its browser, its terminals and its ports.

use chital_protocol::live::{Attachment, Offer};
pub use chital_runner::live::{ByteStream, Stream};
use chital_runner::{Result, live};
use chital_store::Thread;

use crate::Service;

impl Service {
    /// What the thread's owner can attach to now, in whichever process holds its environment.
    pub async fn offers(&self, thread: &Thread) -> Result<Vec<Offer>> {
        live::offers(&self.runner(), thread).await
    }

    /// Connects the thread's owner to `target`. This starts nothing: what is not running is not found.
    pub async fn attach(&self, thread: &Thread, target: &Attachment) -> Result<Stream> {
        live::attach(&self.runner(), thread, target).await
    }
}
