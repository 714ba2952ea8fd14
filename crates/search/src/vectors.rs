//! The stored form of vectors, and comparing a query with all those of a collection.
//!
//! The comparison is exact. An approximate index that collections shared would let one change what another finds.

use std::{collections::VecDeque, sync::Arc};

use chital_store::{
    Result,
    search::{Collection, Page},
};
use parking_lot::Mutex;

use crate::blocking;

/// A search of at least this many entries is split between two threads.
const MIN_PARALLEL_ENTRIES: usize = 10_000;
/// Beyond these, the least recently used collections are dropped, and read again when needed.
const MAX_CACHED_COLLECTIONS: usize = 64;
const MAX_CACHED_BYTES: usize = 256 << 20;

/// Returns a scale, and each of the `width` values as a multiple of that scale, from -127 to 127.
fn quantise(vector: &[f32], width: usize) -> (f32, impl Iterator<Item = i8>) {
    let vector = if vector.len() == width { vector } else { &[] };
    let scale = vector.iter().fold(0.0, |largest: f32, x| largest.max(x.abs())) / 127.0;
    (scale, (0..width).map(move |at| vector.get(at).map_or(0, |x| (x / scale).round() as i8)))
}

/// The stored format: the scale (4 bytes), then a byte for each value.
pub fn pack(vector: &[f32], width: usize) -> Vec<u8> {
    let (scale, values) = quantise(vector, width);
    scale.to_le_bytes().into_iter().chain(values.map(i8::cast_unsigned)).collect()
}

/// A query's vector, ready to be compared.
#[derive(Clone)]
pub struct Probe {
    packed: Vec<u8>,
    scale: f32,
    values: Vec<i16>,
    /// Its product with unrelated text.
    baseline: f32,
}

impl Probe {
    pub fn new(vector: &[f32], width: usize, baseline: f32) -> Self {
        let (scale, values) = quantise(vector, width);
        Self {
            packed: pack(vector, width),
            scale,
            values: values.map(i16::from).collect(),
            baseline: baseline.min(0.99),
        }
    }

    /// Scores the rows of a page, each of which is a scale and `width` bytes that `product` reads.
    fn score(&self, page: &Page, width: usize, product: impl Fn(&[u8]) -> f32) -> impl Iterator<Item = (i64, f32)> {
        page.entries.iter().zip(page.bytes.chunks_exact(4 + width)).filter_map(move |(key, row)| {
            let (scale, rest) = row.split_first_chunk()?;
            let scale = Some(f32::from_le_bytes(*scale)).filter(|scale| scale.is_normal())?;
            Some((*key, (product(rest) * scale * self.scale - self.baseline) / (1.0 - self.baseline)))
        })
    }

    fn compare(&self, pages: &[Arc<Page>]) -> Vec<(i64, f32)> {
        let mut scores = Vec::with_capacity(pages.iter().map(|page| page.entries.len()).sum());
        for page in pages {
            scores.extend(self.score(page, self.values.len(), |stored| product(stored, &self.values) as f32));
        }
        scores
    }

    fn compare_in_parallel(&self, pages: &[Arc<Page>]) -> Vec<(i64, f32)> {
        let count: usize = pages.iter().map(|page| page.entries.len()).sum();
        if count < MIN_PARALLEL_ENTRIES {
            return self.compare(pages);
        }
        let mut taken = 0;
        let is_in_first_half = |page: &&Arc<Page>| {
            taken += page.entries.len();
            taken <= count / 2
        };
        let (first, second) = pages.split_at(pages.iter().take_while(is_in_first_half).count());
        std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, || self.compare(second));
            let mut scores = self.compare(first);
            scores.extend(helper.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| self.compare(second)));
            scores
        })
    }
}

/// This is the hot loop of a search. In this form the compiler vectorises it to multiply eight pairs at a time.
fn product(stored: &[u8], own: &[i16]) -> i32 {
    stored.iter().zip(own).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(*b)).sum()
}

/// On SQLite, the vectors of the collections that were searched recently, the most recent first.
#[derive(Default)]
pub struct VectorCache(Mutex<VecDeque<CachedVectors>>);

#[derive(Clone)]
struct CachedVectors {
    /// The collection as it was when these were read.
    collection: Collection,
    pages: Vec<Arc<Page>>,
}

impl VectorCache {
    pub async fn similarities(&self, collection: &Collection, probe: &Probe) -> Result<Vec<(i64, f32)>> {
        if let Some(pages) = collection.products(&probe.packed).await? {
            let product = |bytes: &[u8]| bytes.first_chunk().map_or(0.0, |bytes| f32::from_be_bytes(*bytes));
            return Ok(pages.iter().flat_map(|page| probe.score(page, 4, product)).collect());
        }
        let (pages, probe) = (self.pages(collection).await?, probe.clone());
        Ok(blocking(move || probe.compare_in_parallel(&pages)).await)
    }

    /// Reads only what has changed since the last search.
    async fn pages(&self, collection: &Collection) -> Result<Vec<Arc<Page>>> {
        let is_same = |cached: &&CachedVectors| {
            (cached.collection.key, &cached.collection.model) == (collection.key, &collection.model)
        };
        let cached = self.0.lock().iter().find(is_same).cloned();
        let (read, mut pages) = cached.map_or((None, Vec::new()), |cached| (Some(cached.collection), cached.pages));
        if read.as_ref().is_some_and(|read| read.revision != collection.revision) {
            let keys = collection.keys().await?;
            pages = blocking(move || pages.into_iter().filter_map(|page| only(page, &keys)).collect()).await;
        }
        if read.is_none_or(|read| read.embedded != collection.embedded) {
            let newest = pages.last().and_then(|page| page.entries.last()).copied().unwrap_or_default();
            let Some(added) = collection.vectors(newest).await? else { return Ok(Vec::new()) };
            pages.extend(added.into_iter().map(Arc::new));
        }

        let mut all = self.0.lock();
        all.retain(|cached| cached.collection.key != collection.key);
        let mut bytes = 0;
        all.retain(|cached| {
            bytes += cached.pages.iter().map(|page| page.bytes.len()).sum::<usize>();
            bytes <= MAX_CACHED_BYTES
        });
        all.truncate(MAX_CACHED_COLLECTIONS - 1);
        all.push_front(CachedVectors { collection: collection.clone(), pages: pages.clone() });
        Ok(pages)
    }
}

/// The page without the entries that are not among the sorted `keys`. None if that leaves none.
fn only(page: Arc<Page>, keys: &[i64]) -> Option<Arc<Page>> {
    let start = keys.partition_point(|key| Some(key) < page.entries.first());
    if keys[start..].starts_with(&page.entries) {
        return Some(page);
    }
    let mut kept = Page::default();
    for (key, row) in page.entries.iter().zip(page.bytes.chunks(page.bytes.len() / page.entries.len())) {
        if keys.binary_search(key).is_ok() {
            kept.entries.push(*key);
            kept.bytes.extend(row);
        }
    }
    (!kept.entries.is_empty()).then(|| Arc::new(kept))
}
