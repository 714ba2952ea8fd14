//! Enforces each user's storage quota, and warns about a run whose history grows quickly.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use chital_agent::{Halt, Hooks, Run, ThreadState, prompt};
use chital_protocol::{Delta, Entry, ErrorCode, Owner, text::size};
use chital_store::{Store, ThreadSize};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Result, Runner};

/// A user's quota, unless the configuration sets one, is half of the disk within these bounds.
const LEAST_DEFAULT_BYTES: u64 = 1_000_000_000;
const MOST_DEFAULT_BYTES: u64 = 100_000_000_000;
/// Runs that start together share one measurement.
const FRESH_FOR: Duration = Duration::from_secs(30);
/// The user's total is measured again when a run has stored this much more.
const MEASURED_EVERY_BYTES: u64 = 8_000_000;
/// A run that has stored this much, or a tenth of the quota, is checked for a file that keeps changing.
const LARGE_HISTORY_BYTES: u64 = 1_000_000_000;

/// When each user's storage was last measured, and how many bytes it was.
#[derive(Default)]
pub(crate) struct Totals(Mutex<HashMap<Owner, (Instant, u64)>>);

/// Stops a run before its next step once its user's quota is spent.
pub(crate) struct Quota {
    store: Store,
    totals: Arc<Totals>,
    limit: u64,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The bytes that the thread had stored at the last check.
    stored: Option<u64>,
    has_warned_of_quota: bool,
    has_warned_of_history: bool,
}

impl Quota {
    pub(crate) fn new(runner: &Runner) -> Self {
        let (store, totals) = (runner.store.clone(), runner.storage_totals.clone());
        Self { store, totals, limit: limit(runner), progress: Mutex::default() }
    }
}

/// How many bytes each user may store.
pub fn limit(runner: &Runner) -> u64 {
    let half_of_disk = || disk_space(runner).map_or(u64::MAX, |(_, size)| size / 2);
    match runner.config.storage.max_user_mb {
        Some(megabytes) => megabytes.get().saturating_mul(1_000_000),
        None => half_of_disk().clamp(LEAST_DEFAULT_BYTES, MOST_DEFAULT_BYTES),
    }
}

/// The free bytes and the size of the disk that holds the database. None in a cluster.
pub fn disk_space(runner: &Runner) -> Option<(u64, u64)> {
    chital_store::disk_space(runner.home.path()).filter(|_| !runner.store.is_shared())
}

/// Fails if storing `bytes` more would take the user over their quota.
pub async fn check(runner: &Runner, owner: &Owner, bytes: u64) -> Result<()> {
    let quota = Quota::new(runner);
    let used = quota.measure(owner).await?;
    if used.saturating_add(bytes) > quota.limit {
        let why = format!("there is no room for {} more: {}", size(bytes), quota.advice(used));
        return Err(Error::Refused(ErrorCode::QuotaSpent, why));
    }
    Ok(())
}

impl Hooks for Quota {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let (owner, stored) = (run.session.thread().owner().clone(), run.session.writer().stored_bytes());
        let last = self.progress.lock().stored;
        if last.is_some_and(|last| stored - last < MEASURED_EVERY_BYTES.min(self.limit / 20)) {
            return Ok(());
        }
        self.progress.lock().stored = Some(stored);
        // A user who was over their quota may have made room since.
        // Sub-agents may start by the thousand, so they share a measurement however much the thread has stored.
        let is_lead = run.session.id().is_lead();
        let is_usable =
            |used: &u64| (stored < MEASURED_EVERY_BYTES || !is_lead) && last.is_none() && *used < self.limit;
        let used = match self.recent_total(&owner).filter(is_usable) {
            Some(used) => used,
            None => self.measure(&owner).await?,
        };
        if used >= self.limit {
            let reason = format!("storage is full: {}. Then resume the run", self.advice(used));
            return Err(Halt::failed(ErrorCode::QuotaSpent, reason));
        }
        if run.session.writer().with_state(|shared| shared.registry.is_item_without_calls(run.session.id())) {
            return Ok(());
        }
        if used > self.limit / 5 * 4 && !std::mem::replace(&mut self.progress.lock().has_warned_of_quota, true) {
            run.session.tell(Delta::Warning(format!("storage is nearly full: {}", self.advice(used))));
        }
        self.warn_of_history(run, stored).await
    }
}

impl Quota {
    /// The user's total if it is recent. Otherwise the caller must measure, and others use the old figure meanwhile.
    fn recent_total(&self, owner: &Owner) -> Option<u64> {
        let mut totals = self.totals.0.lock();
        let known = totals.get(owner).copied();
        if known.is_none_or(|(at, _)| at.elapsed() > FRESH_FOR) {
            totals.insert(owner.clone(), (Instant::now(), known.map_or(0, |(_, used)| used)));
            return None;
        }
        known.map(|(_, used)| used)
    }

    async fn measure(&self, owner: &Owner) -> chital_store::Result<u64> {
        let (store, user) = (self.store.clone(), owner.clone());
        // This runs in its own task because it holds a transaction, which an agent's future must not do.
        let sizes = AbortOnDropHandle::new(tokio::spawn(async move {
            let of_threads: u64 = store.sizes(&user).await?.iter().map(ThreadSize::total).sum();
            store.project_bytes(&user).await.map(|of_projects| of_threads + of_projects)
        }))
        .await;
        let used = sizes.map_err(|_| chital_store::Error::Closed)??;
        self.totals.0.lock().insert(owner.clone(), (Instant::now(), used));
        Ok(used)
    }

    fn advice(&self, used: u64) -> String {
        prompt!("storage_advice", used = size(used), quota = size(self.limit))
    }

    /// Tells the user and the model, once, if a run has stored several times what its files hold.
    async fn warn_of_history(&self, run: &mut Run<'_>, stored: u64) -> Result<(), Halt> {
        if stored < LARGE_HISTORY_BYTES.min(self.limit / 10) || self.progress.lock().has_warned_of_history {
            return Ok(());
        }
        let largest_changed = |shared: &ThreadState| {
            let size =
                |path| if let Some(Entry::File { content, .. }) = shared.files.get(path) { content.size } else { 0 };
            let present: u64 = shared.files.contents().map(|content| content.size).sum();
            let largest = shared.recent_files.iter().max_by_key(|path| size(*path));
            largest.filter(|_| stored > 3 * present).map(|path| path.mounted())
        };
        let Some(path) = run.session.writer().with_state(largest_changed) else { return Ok(()) };
        self.progress.lock().has_warned_of_history = true;
        let text = prompt!("history_grows", stored = size(stored), path = path);
        run.session.tell(Delta::Warning(text.clone()));
        Ok(run.session.commit(vec![run.notice(&text)]).await?)
    }
}
