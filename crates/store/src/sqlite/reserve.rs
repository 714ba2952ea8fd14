//! Room that is set aside on the database's disk, since deleting takes some before it frees any.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::backup::DATABASE;

/// Enough to open the database, and to delete in the smallest batches.
const LEAST_BYTES: u64 = 256 << 10;
const MOST_BYTES: u64 = 8 << 20;
/// Files' content leaves this much of the disk to the journals, or on a small disk a fortieth.
const JOURNALS_BYTES: u64 = 256 << 20;

fn file(folder: &Path) -> PathBuf {
    folder.join("locks").join(NAME)
}

/// It lies among the lock files, which no backup takes.
pub const NAME: &str = "reserve";

/// What is free on the disk of `path`, and its whole size. None if the disk does not say.
pub fn disk_space(path: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
}

/// Whether so much more content would take the room that the journals need.
pub fn would_crowd_journals(path: &Path, bytes: u64) -> bool {
    disk_space(path).is_some_and(|(free, size)| free < bytes + JOURNALS_BYTES.min(size / 40))
}

/// Whether the next commit is likely to fail.
pub fn is_disk_full(folder: &Path) -> bool {
    disk_space(folder).is_some_and(|(free, _)| free < LEAST_BYTES)
}

/// Sets the room aside, if the disk can spare it.
pub fn replenish(folder: &Path) {
    let size = |path: PathBuf| path.metadata().map_or(0, |about| about.len());
    let wanted = (size(folder.join(DATABASE)) / 16).clamp(LEAST_BYTES, MOST_BYTES);
    if size(file(folder)) <= wanted / 2 && disk_space(folder).is_some_and(|(free, _)| free > 4 * wanted) {
        let _ = File::create(file(folder)).and_then(|mut file| io::copy(&mut Noise.take(wanted), &mut file));
    }
}

/// Gives the room back, if the disk is nearly full.
pub fn release(folder: &Path) {
    if disk_space(folder).is_some_and(|(free, _)| free < MOST_BYTES) {
        let _ = fs::remove_file(file(folder));
    }
}

/// Bytes that no file system can compress.
struct Noise;

impl Read for Noise {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        fastrand::fill(buffer);
        Ok(buffer.len())
    }
}
