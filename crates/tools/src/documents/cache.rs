//! Keeps the outputs of conversions, and drops the oldest when it is full. Its methods block.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use chital_protocol::Hash;
use hashlink::LruCache;
use itertools::Itertools;
use parking_lot::Mutex;

const FOLDER_BYTES: u64 = 500_000_000;
const MEMORY_BYTES: usize = 128_000_000;

pub enum Cache {
    /// A thread's own folder, which lasts from run to run and is deleted with the thread.
    Folder(PathBuf),
    /// For previews, which any server of a cluster may make. So nothing of a deleted thread stays on its disk.
    Memory(Mutex<LruCache<Hash, Vec<u8>>>),
}

impl Cache {
    pub fn in_memory() -> Self {
        Self::Memory(Mutex::new(LruCache::new_unbounded()))
    }

    pub(super) fn get(&self, key: Hash) -> Option<Vec<u8>> {
        match self {
            Self::Folder(folder) => fs::read(folder.join(key.to_string())).ok(),
            Self::Memory(entries) => entries.lock().get(&key).cloned(),
        }
    }

    pub(super) fn put(&self, key: Hash, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Folder(folder) => {
                let mut draft = tempfile::NamedTempFile::new_in(folder)?;
                draft.write_all(bytes)?;
                // Without a sync, a crash could leave a truncated text in the cache.
                draft.as_file().sync_data()?;
                draft.persist(folder.join(key.to_string()))?;
                drop_oldest(folder)?;
            }
            Self::Memory(entries) => {
                let mut entries = entries.lock();
                entries.insert(key, bytes.into());
                let mut total: usize = entries.iter().map(|(_, bytes)| bytes.len()).sum();
                while total > MEMORY_BYTES {
                    total -= entries.remove_lru().map_or(total, |(_, bytes)| bytes.len());
                }
            }
        }
        Ok(())
    }
}

fn drop_oldest(folder: &Path) -> io::Result<()> {
    let files = fs::read_dir(folder)?.flatten().filter_map(|entry| Some((entry.metadata().ok()?, entry.path())));
    let newest_first =
        files.filter(|(about, _)| about.is_file()).sorted_by_key(|(about, _)| about.modified().ok()).rev();
    let mut total = 0;
    for (about, path) in newest_first {
        total += about.len();
        if total > FOLDER_BYTES {
            // Another conversion may have removed it already.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
