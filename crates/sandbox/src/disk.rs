//! A watchdog on the space that a sandbox takes up, since no limit of the kernel counts many small files.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};

use crate::{Bind, Layout, Limit, Quota};

const PERIOD: Duration = Duration::from_millis(100);
/// What is kept free for the journal: this much, or on a small disk a twentieth.
const RESERVE_BYTES: u64 = 512 << 20;
/// An empty file takes an inode, and counts as this much.
pub const LEAST_FILE_BYTES: u64 = 4096;

/// What to watch, by the paths under which the watcher sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Disks {
    quotas: Vec<Quota>,
    writable: Vec<PathBuf>,
}

struct DiskWatch {
    quotas: Vec<Watched>,
    /// Each writable mount, and its disk's free space at the last look.
    disks: Vec<(PathBuf, u64)>,
}

struct Watched {
    quota: Quota,
    /// What its disk held when the folders were last measured. Until that has grown, they need not be measured again.
    disk_used: u64,
    /// What they held then, if that was too much.
    excess: Option<u64>,
    rest_until: Instant,
}

impl Disks {
    pub fn on_host(layout: &Layout) -> Self {
        let mut quotas = layout.quotas.clone();
        quotas.first_mut().into_iter().for_each(|quota| quota.folders.push(layout.shared_memory()));
        Self { quotas, writable: layout.binds.iter().filter(|it| it.writable).map(|it| it.host.clone()).collect() }
    }

    pub fn within(layout: &Layout) -> Self {
        let shared_memory = Bind { host: layout.shared_memory(), at: "/dev/shm".into(), writable: true };
        let seen = |folders: Vec<PathBuf>| {
            let binds = layout.binds.iter().chain([&shared_memory]).filter(|bind| bind.writable);
            // Where a rule hides a folder, what it leaves open is mounted on its own.
            let within: Vec<&Bind> = binds.filter(|bind| folders.iter().any(|it| bind.host.starts_with(it))).collect();
            let is_top =
                |bind: &&&Bind| !within.iter().any(|it| bind.host.starts_with(&it.host) && bind.host != it.host);
            within.iter().filter(is_top).map(|bind| PathBuf::from(&bind.at)).collect()
        };
        let Self { quotas, writable } = Self::on_host(layout);
        let quotas = quotas.into_iter().map(|quota| Quota { folders: seen(quota.folders), ..quota }).collect();
        Self { quotas, writable: seen(writable) }
    }

    /// As a stream, its work goes on across the turns of a loop.
    pub fn overruns(self) -> BoxStream<'static, Limit> {
        if self.writable.is_empty() {
            return futures::stream::pending().boxed();
        }
        let watched =
            |quota: Quota| Watched { disk_used: used(&quota), quota, excess: None, rest_until: Instant::now() };
        let disks = self.writable.into_iter().map(|path| (path, 0)).collect();
        let watch = DiskWatch { quotas: self.quotas.into_iter().map(watched).collect(), disks };
        futures::stream::unfold(watch, async |mut watch| Some((watch.exceeded().await, watch))).boxed()
    }
}

impl DiskWatch {
    /// Returns when the sandbox is over a limit and still growing. A command that only cleans up is never stopped.
    async fn exceeded(&mut self) -> Limit {
        loop {
            tokio::time::sleep(PERIOD).await;
            for (path, was_free) in &mut self.disks {
                let Some((free, reserve)) = room(path) else { continue };
                if free + (1 << 20) < std::mem::replace(was_free, free) && free < reserve {
                    return Limit::DiskNearlyFull;
                }
            }
            for watched in &mut self.quotas {
                let (now_used, most) = (used(&watched.quota), u64::from(watched.quota.megabytes) << 20);
                watched.disk_used = watched.disk_used.min(now_used);
                let is_due = now_used - watched.disk_used > (most / 16).min(256 << 20) || watched.excess.is_some();
                if !is_due || Instant::now() < watched.rest_until {
                    continue;
                }
                let (folders, began) = (watched.quota.folders.clone(), Instant::now());
                let size = tokio::task::spawn_blocking(move || measure(folders)).await.unwrap_or(0);
                (watched.disk_used, watched.rest_until) = (now_used, Instant::now() + began.elapsed());
                match watched.excess.take() {
                    Some(before) if size > before => return Limit::Disk { megabytes: watched.quota.megabytes },
                    Some(_) => {}
                    None => watched.excess = (size > most).then_some(size),
                }
            }
        }
    }
}

/// What is free on the disk of `path`, and what should stay so.
fn room(path: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(path).ok()?;
    Some((disk.f_bavail * disk.f_frsize, RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 20)))
}

pub fn is_nearly_full(path: &Path) -> bool {
    room(path).is_some_and(|(free, reserve)| free < reserve)
}

/// All that is in use on the quota's disk, by anyone.
fn used(quota: &Quota) -> u64 {
    let disk = rustix::fs::statvfs(quota.folders.first().map_or(Path::new("/"), PathBuf::as_path));
    disk.map_or(0, |disk| {
        disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize
            + disk.f_files.saturating_sub(disk.f_ffree) * LEAST_FILE_BYTES
    })
}

/// The room that the folders take on their disk. It blocks.
pub fn measure(mut folders: Vec<PathBuf>) -> u64 {
    let mut total = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(meta) = entry.metadata() else { continue };
            total += (meta.blocks() * 512).max(LEAST_FILE_BYTES);
            folders.extend(meta.is_dir().then(|| entry.path()));
        }
    }
    total
}
