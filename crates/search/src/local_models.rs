//! Models that run on this machine: finding or fetching their files, and holding them only while they are in use.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use chital_models::{ErrorKind, ModelError, Snapshots};
use chital_protocol::{Delta, Hash};
use smart_default::SmartDefault;
use tokio::sync::{Mutex, Semaphore};

use crate::{OnDelta, blocking};

/// After a failed download, none is tried for this long, so that not every run waits for an unreachable hub.
const DOWNLOAD_PAUSE: Duration = Duration::from_secs(15 * 60);
const LOAD_PAUSE: Duration = Duration::from_secs(5 * 60);
const IDLE: Duration = Duration::from_secs(120);

/// Runs a model on a blocking thread. Each call needs megabytes of memory, so only a few run at once.
pub async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> chital_encoder::Result<T> + Send + 'static,
) -> Result<T, String> {
    static PERMITS: Semaphore = Semaphore::const_new(4);
    let permit = PERMITS.acquire().await;
    blocking(move || {
        let _permit = permit;
        work().map_err(|error| error.to_string())
    })
    .await
}

pub struct ModelFinder {
    snapshots: Snapshots,
    failures: PathBuf,
}

impl ModelFinder {
    pub fn new(cache: &Path, env: &dyn Fn(&str) -> Option<String>) -> Self {
        Self { snapshots: Snapshots::new(&cache.join("huggingface"), env), failures: cache.join("failed-downloads") }
    }

    /// Returns the first of `names` that is on this machine, and its folder.
    pub fn find_local<'a>(&self, names: &[&'a str], files: &[&str]) -> Option<(&'a str, PathBuf)> {
        names.iter().find_map(|name| match Path::new(name).is_absolute() {
            true => Some((*name, name.into())),
            false => Some((*name, self.snapshots.cached(name, files)?)),
        })
    }

    /// Returns the first of `names` that the hub offers, and its commit.
    pub async fn find_on_hub<'a>(&self, names: &[&'a str], files: &[&str]) -> Result<(&'a str, String), String> {
        let _ = fs::remove_file(self.failure_file(names));
        let mut first_error: Option<ModelError> = None;
        for name in names {
            match self.snapshots.look_up(name, files).await {
                Ok(commit) => return Ok((name, commit)),
                Err(error) if error.kind == ErrorKind::Setup => _ = first_error.get_or_insert(error),
                Err(error) => return Err(error.to_string()),
            }
        }
        Err(first_error.map(|error| error.to_string()).unwrap_or_default())
    }

    pub async fn find<'a>(
        &self,
        names: &[&'a str],
        files: &[&str],
        on_delta: OnDelta<'_>,
    ) -> Result<(&'a str, PathBuf), String> {
        if let Some(found) = self.find_local(names, files) {
            return Ok(found);
        }
        let failure = self.failure_file(names);
        let age = fs::metadata(&failure).and_then(|about| about.modified()).ok().and_then(|at| at.elapsed().ok());
        if let Some(why) = fs::read_to_string(&failure).ok().filter(|_| age.is_some_and(|age| age < DOWNLOAD_PAUSE)) {
            return Err(format!("{why}. That was a short while ago; `chital doctor` tries again"));
        }
        let fetched = async {
            let (name, commit) = self.find_on_hub(names, files).await?;
            on_delta(Delta::Status(format!("Fetching {name} for search, once")));
            Ok((name, self.snapshots.fetch(name, &commit, files, on_delta).await.map_err(|error| error.to_string())?))
        };
        fetched.await.inspect_err(|why: &String| {
            if self.snapshots.site().is_some() {
                let _ = fs::create_dir_all(&self.failures).and_then(|()| fs::write(&failure, why));
            }
        })
    }

    fn failure_file(&self, names: &[&str]) -> PathBuf {
        self.failures.join(Hash::of(format!("{:?} {names:?}", self.snapshots.site()).as_bytes()).to_string())
    }
}

/// A model that is loaded on first use, and dropped when idle. After a failure, loading is not retried for a while.
#[derive(SmartDefault)]
pub struct LazyModel<T>(#[default(Arc::new(Mutex::new(Slot::Empty)))] Arc<Mutex<Slot<T>>>);

enum Slot<T> {
    Empty,
    Loaded(Arc<T>, Instant),
    Failed(Instant),
}

impl<T: Send + Sync + 'static> LazyModel<T> {
    /// Only the call whose load fails gets the error. Later calls get `None`.
    pub async fn get(&self, load: impl Future<Output = Result<T, String>>) -> Result<Option<Arc<T>>, String> {
        let mut slot = self.0.lock().await;
        match &mut *slot {
            Slot::Loaded(model, used) => {
                *used = Instant::now();
                return Ok(Some(model.clone()));
            }
            Slot::Failed(at) if at.elapsed() < LOAD_PAUSE => return Ok(None),
            _ => {}
        }
        let model = Arc::new(load.await.inspect_err(|_| *slot = Slot::Failed(Instant::now()))?);
        *slot = Slot::Loaded(model.clone(), Instant::now());
        let watched = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(IDLE / 2).await;
                let Some(slot) = watched.upgrade() else { return };
                let mut slot = slot.lock().await;
                match &*slot {
                    Slot::Loaded(model, used) if used.elapsed() < IDLE || Arc::strong_count(model) > 1 => {}
                    Slot::Loaded(..) => return *slot = Slot::Empty,
                    _ => return,
                }
            }
        });
        Ok(Some(model))
    }

    /// Whether loading has failed, and is not tried again yet.
    pub fn has_failed(&self) -> bool {
        self.0.try_lock().is_ok_and(|slot| matches!(*slot, Slot::Failed(at) if at.elapsed() < LOAD_PAUSE))
    }

    pub async fn fail(&self) {
        *self.0.lock().await = Slot::Failed(Instant::now());
    }
}
