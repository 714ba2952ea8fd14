//! Limits how many Chromiums this process keeps open, since each takes hundreds of megabytes.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result};

/// One that has been used more recently is not closed for another, since its agent is probably thinking.
const LEAST_IDLE: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const POLL_PERIOD: Duration = Duration::from_millis(100);

static OPEN: Mutex<Vec<Weak<Permit>>> = Mutex::new(Vec::new());

/// The right to keep one Chromium open.
pub struct Permit {
    last_used: Mutex<Instant>,
    /// Cancelled when the Chromium has ended, or has to end.
    pub revoked: CancellationToken,
}

impl Permit {
    /// If `most` are open, the one that has been idle longest is told to end.
    pub async fn acquire(most: usize) -> Result<Arc<Self>> {
        let began = Instant::now();
        while began.elapsed() < LONGEST_WAIT {
            if let Some(permit) = Self::try_acquire(&mut OPEN.lock(), most, LEAST_IDLE) {
                return Ok(permit);
            }
            tokio::time::sleep(POLL_PERIOD).await;
        }
        Err(Error::Start(format!("all {most} browsers that may be open at once are in use; try again later")))
    }

    fn try_acquire(open: &mut Vec<Weak<Self>>, most: usize, least_idle: Duration) -> Option<Arc<Self>> {
        open.retain(|permit| permit.upgrade().is_some_and(|permit| !permit.revoked.is_cancelled()));
        if open.len() >= most {
            let idlest = open.iter().filter_map(Weak::upgrade).max_by_key(|permit| permit.idle_time());
            idlest.filter(|permit| permit.idle_time() >= least_idle)?.revoked.cancel();
        }
        let permit = Arc::new(Self { last_used: Mutex::new(Instant::now()), revoked: CancellationToken::new() });
        open.push(Arc::downgrade(&permit));
        Some(permit)
    }

    pub fn note_use(&self) {
        *self.last_used.lock() = Instant::now();
    }

    pub fn idle_time(&self) -> Duration {
        self.last_used.lock().elapsed()
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn the_idlest_makes_room_and_a_busy_one_does_not() {
        let mut open = Vec::new();
        let [first, second] = [(); 2].map(|()| Permit::try_acquire(&mut open, 2, LEAST_IDLE).unwrap());
        assert!(Permit::try_acquire(&mut open, 2, LEAST_IDLE).is_none());

        *first.last_used.lock() += LEAST_IDLE;
        let third = Permit::try_acquire(&mut open, 2, Duration::ZERO).unwrap();
        assert_eq!([&first, &second].map(|it| it.revoked.is_cancelled()), [false, true]);
        drop(third);
        assert!(Permit::try_acquire(&mut open, 2, LEAST_IDLE).is_some());
    }
}
