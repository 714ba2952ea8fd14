//! Runs that sleep until a time, a job's end, a file in the project or a delivery to a webhook.
//!
//! A call of `wait` that finds nothing to report stores what would wake the thread, and stops the run without a result.
//! Waking is only resuming: the call runs again, and decides for itself whether the wait is over. So a wake that comes
//! early or twice does no harm.

pub(crate) mod arrivals;
mod tool;
mod waking;

pub(crate) use self::{tool::Waiting, waking::wake_due};
