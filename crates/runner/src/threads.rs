//! Opens threads for writing, and keeps what is costly to rebuild after they are returned: a bounded pool of idle
//! environments, and the folds of the most recently read journals.
//!
//! An idle environment keeps its thread's lock, since its processes can still change the files. It also holds a lease
//! that says so. Another process that finds that lease asks through the inbox for the lock to be given up.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use chital_agent::Fold;
use chital_protocol::{ErrorCode, InboxMessage, Outcome};
use chital_store::{Error::InUse, Journal, Lease, Thread};
use hashlink::{LinkedHashMap, LruCache};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{Environment, Error, OpenThread, Result, Runner, user_folders, worker::plan, working_folders};

const KEPT_FOLDS: usize = 32;
const INBOX_PERIOD: Duration = Duration::from_millis(200);
/// How long another process may take to close an idle environment.
const RELEASE_WAIT: Duration = Duration::from_secs(60);
/// A user who was attached this recently counts as still there, since a page does not hold a connection all the time.
const RECENT_USE: Duration = Duration::from_secs(60);

/// The idle environments and cached folds, both keyed by a thread's unique name.
pub struct Threads {
    /// The environment that has been idle longest comes first.
    idle: Mutex<LinkedHashMap<String, Idle>>,
    folds: Mutex<LruCache<String, Arc<tokio::sync::Mutex<Arc<Fold>>>>>,
    closing: TaskTracker,
}

struct Idle {
    open: OpenThread,
    lease: Lease,
    /// Its run sleeps until one of its jobs ends, so it is not closed to make room.
    has_awaited_job: bool,
    _stop_watching: DropGuard,
}

impl Default for Threads {
    fn default() -> Self {
        Self { idle: Mutex::default(), folds: Mutex::new(LruCache::new(KEPT_FOLDS)), closing: TaskTracker::new() }
    }
}

impl Threads {
    /// The thread's journal, folded up to now. Only the events that came since the last call are read.
    pub async fn fold(&self, thread: &Thread) -> Result<Arc<Fold>> {
        let slot = self.slot(thread);
        let mut fold = slot.lock().await;
        if fold.seq != thread.last_seq().await? {
            Arc::make_mut(&mut fold).catch_up(thread).await?;
        }
        Ok(fold.clone())
    }

    fn slot(&self, thread: &Thread) -> Arc<tokio::sync::Mutex<Arc<Fold>>> {
        let mut folds = self.folds.lock();
        let slot = folds.remove(&thread.unique_name()).unwrap_or_default();
        folds.insert(thread.unique_name(), Arc::clone(&slot));
        slot
    }

    /// Opens a thread only to change its journal. An idle environment in this process stays alive.
    pub async fn open(&self, runner: &Arc<Runner>, thread: &Thread) -> Result<OpenThread> {
        match self.take_idle(thread) {
            Some(open) => Ok(open),
            None => self.open_without_environment(runner, thread).await,
        }
    }

    /// Like [`open`](Self::open), but closes an environment whose background job could change the files.
    pub async fn open_to_change_files(&self, runner: &Arc<Runner>, thread: &Thread) -> Result<OpenThread> {
        let open = self.open(runner, thread).await?;
        if open.environment().is_none_or(|environment| !environment.has_background_work()) {
            return Ok(open);
        }
        self.close(open).await?;
        self.open_without_environment(runner, thread).await
    }

    /// Opens a thread after closing its environment.
    pub async fn open_without_environment(&self, runner: &Arc<Runner>, thread: &Thread) -> Result<OpenThread> {
        let (journal, fold) = self.lock_and_fold(runner, thread).await?;
        OpenThread::new(runner.clone(), journal, fold, None).await
    }

    /// Opens a thread with an environment, and never closes one for that. An idle one in this process is taken as it
    /// is, and one in another process is a `Conflict`. If the thread is in use, this fails with `ThreadBusy`.
    pub async fn open_without_evicting(&self, runner: &Arc<Runner>, thread: &Thread) -> Result<OpenThread> {
        if let Some(open) = self.take_idle(thread) {
            return Ok(open);
        }
        // This process also holds the lease while it releases or closes an environment of its own.
        let was_here = runner.live.contains(thread);
        let locked = thread.lock().await;
        if matches!(locked, Err(InUse(_)))
            && !was_here
            && !runner.live.contains(thread)
            && runner.store.lease(&idle_lease(thread)).await?.is_none()
        {
            let why = "another process, such as a server or `chital chat`, keeps the thread's environment; open the \
                       app from there";
            return Err(Error::Refused(ErrorCode::Conflict, why.into()));
        }
        let (journal, fold) = self.fold_locked(runner, locked?).await?;
        user_folders::sync_all(runner, thread.owner()).await?;
        let (confinement, _) = plan(runner, thread, &fold.shared, &Default::default()).await?;
        OpenThread::new(runner.clone(), journal, fold, Some(confinement)).await
    }

    /// Takes the thread's lock and reads its journal, once the last sandbox has left its working folder.
    pub(crate) async fn lock_and_fold(&self, runner: &Runner, thread: &Thread) -> Result<(Journal, Fold)> {
        self.fold_locked(runner, self.lock(runner, thread).await?).await
    }

    async fn fold_locked(&self, runner: &Runner, journal: Journal) -> Result<(Journal, Fold)> {
        let thread = journal.thread();
        chital_sandbox::wait_until_ended(&runner.home.sandbox(thread)).await.map_err(chital_agent::Error::from)?;
        if runner.store.is_shared() {
            working_folders::make_current(&runner.home, &journal).await?;
        }
        let fold = self.fold(thread).await?;
        Ok((journal, Arc::unwrap_or_clone(fold)))
    }

    /// Takes the thread's lock. An idle environment that holds it, in any process, is closed first.
    pub async fn lock(&self, runner: &Runner, thread: &Thread) -> Result<Journal> {
        let _ = self.close_environment(thread).await;
        let began = Instant::now();
        let mut has_asked = false;
        while began.elapsed() < RELEASE_WAIT {
            match thread.lock().await {
                Err(InUse(_)) if runner.store.try_lease(&idle_lease(thread)).await?.is_some() => break,
                Err(InUse(_)) if !std::mem::replace(&mut has_asked, true) => {
                    thread.post(&InboxMessage::Release).await?
                }
                Err(InUse(_)) => {}
                locked => return Ok(locked?),
            }
        }
        // The environment may have been closed just after the last try.
        Ok(thread.lock().await?)
    }

    pub(crate) fn take_idle(&self, thread: &Thread) -> Option<OpenThread> {
        let Idle { open, .. } = self.idle.lock().remove(&thread.unique_name())?;
        Some(open).filter(|open| !open.session.writer().has_lost_lease())
    }

    /// Returns a thread. Its environment is kept if closing it would lose something, unless its run sleeps for
    /// longer than it would be kept. If the run waits for a job, it is kept for as long as that takes. Its idle
    /// time does not count while its user is attached.
    pub async fn release(self: &Arc<Self>, open: OpenThread) -> Result<()> {
        let (runner, thread) = (open.runner.clone(), open.thread().clone());
        let settings = runner.config.environments;
        let idle_time = Duration::from_secs(settings.idle_seconds.into());
        let wait = open.session.state().outcome().and_then(Outcome::wait);
        let has_awaited_job = wait.is_some_and(|wait| wait.is_for_job());
        let sleep = wait.and_then(|wait| (wait.until - chrono::Utc::now()).to_std().ok()).unwrap_or_default();
        let kept_for = if has_awaited_job { sleep + idle_time.max(RELEASE_WAIT) } else { idle_time };
        let is_wanted = (has_awaited_job || settings.max_idle > 0 && (sleep <= idle_time || is_in_use(&open)))
            && !self.closing.is_closed()
            && open.environment().is_some_and(|it| it.is_live());
        let lease = if is_wanted { runner.store.lease(&idle_lease(&thread)).await.ok().flatten() } else { None };
        let Some(lease) = lease else { return self.close(open).await };
        open.store_folders().await?;
        open.client.set(Default::default());
        tracing::debug!(thread = %thread.id(), "keeping the idle environment");

        let taken = CancellationToken::new();
        let (threads, lost) = (Arc::downgrade(self), lease.lost());
        let environment = open.environment().map(Arc::downgrade).unwrap_or_default();
        let mut idle = self.idle.lock();
        idle.insert(
            thread.unique_name(),
            Idle { open, lease, has_awaited_job, _stop_watching: taken.clone().drop_guard() },
        );
        let evictable = idle.iter().rev().filter(|(_, idle)| !idle.has_awaited_job);
        let evictable = evictable.sorted_by_cached_key(|(_, idle)| !is_in_use(&idle.open));
        let surplus = evictable.skip(settings.max_idle.into()).map(|(name, _)| name.clone());
        // The newest stays even if users are attached to all the others, since its user has had no time to attach.
        let surplus: Vec<String> = surplus.filter(|name| *name != thread.unique_name()).collect();
        for oldest in surplus.iter().filter_map(|name| idle.remove(name)) {
            let threads = self.clone();
            self.closing.spawn(async move { threads.close_idle(oldest).await });
        }
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = taken.cancelled() => return,
                () = expiry(&environment, kept_for, idle_time) => {}
                () = lost => {}
                () = release_is_asked(&thread) => {}
            }
            if let Some(threads) = threads.upgrade() {
                let _ = threads.closing.track_future(threads.close_environment(&thread)).await;
            }
        });
        Ok(())
    }

    /// Returns a thread, and closes its environment.
    pub async fn close(&self, open: OpenThread) -> Result<()> {
        let slot = self.slot(open.thread());
        let fold = open.close().await?;
        *slot.lock().await = Arc::new(fold);
        Ok(())
    }

    /// Ends the thread's environment, if it is idle in this process.
    pub async fn close_environment(&self, thread: &Thread) -> Result<()> {
        let Some(idle) = self.idle.lock().remove(&thread.unique_name()) else { return Ok(()) };
        self.close_idle(idle).await
    }

    /// Ends the idle environments of the threads that `which` picks.
    pub async fn close_environments(&self, which: impl Fn(&Thread) -> bool) {
        let threads: Vec<Thread> =
            self.idle.lock().values().map(|idle| idle.open.thread().clone()).filter(which).collect();
        futures::future::join_all(threads.iter().map(|thread| self.close_environment(thread))).await;
    }

    /// Ends all idle environments, and keeps none from now on.
    pub async fn shut_down(&self) {
        self.closing.close();
        self.close_environments(|_| true).await;
        self.closing.wait().await;
    }

    /// The lease is dropped last, so that a process that wants the lock keeps waiting until it is free.
    async fn close_idle(&self, Idle { open, lease, .. }: Idle) -> Result<()> {
        tracing::debug!(thread = %open.thread().id(), "closing the idle environment");
        let closed = if open.session.writer().has_lost_lease() { Ok(()) } else { self.close(open).await };
        drop(lease);
        closed
    }
}

fn is_in_use(open: &OpenThread) -> bool {
    open.environment().and_then(|it| it.presence.absent_for()).is_some_and(|absence| absence < RECENT_USE)
}

/// Completes after `kept_for`, but not before the environment's user has been away for `idle_time`.
async fn expiry(environment: &Weak<Environment>, kept_for: Duration, idle_time: Duration) {
    tokio::time::sleep(kept_for).await;
    let absence = || environment.upgrade()?.presence.absent_for();
    while let Some(rest) = absence().and_then(|absence| idle_time.checked_sub(absence)) {
        tokio::time::sleep(rest.max(INBOX_PERIOD)).await;
    }
}

fn idle_lease(thread: &Thread) -> String {
    format!("{}.idle", thread.unique_name())
}

async fn release_is_asked(thread: &Thread) {
    loop {
        tokio::time::sleep(INBOX_PERIOD).await;
        if thread.had_inbox_entries().await.unwrap_or(false)
            && thread.inbox().await.unwrap_or_default().iter().any(|entry| entry.message == InboxMessage::Release)
        {
            let _ = thread.remove_from_inbox(&InboxMessage::Release).await;
            return;
        }
    }
}
