//! A cache of a user's facts or turns: what ranking needs to know of each entry, besides its terms and vector.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use chital_agent::blocking;
use chital_protocol::Hash;
use chital_store::search::{self, Collection, Page, Postings};
use parking_lot::Mutex;

use crate::{Result, words::Term};

/// Beyond this many, the least recently used indexes are dropped, and read again when needed.
const MAX_CACHED_INDEXES: usize = 32;

/// The data that is stored with an entry for search, besides its vector.
pub struct SearchData<'a> {
    /// A turn's conversation, or a fact's id. Consecutive entries of a group are neighbours.
    pub group: &'a str,
    pub at: i64,
    /// For a turn, whether it ends in a question. For a fact, whether it applies whatever the subject.
    pub is_marked: bool,
    /// A turn's speaker, or a fact's agent.
    pub label: &'a str,
    pub terms: Vec<Term>,
}

impl SearchData<'_> {
    /// The stored data: group (8 bytes), time (8), mark (1), the lengths of label and terms (2 each), and the label.
    pub fn pack(self) -> search::Entry {
        let label = chital_protocol::text::head(self.label, u16::MAX.into()).as_bytes();
        let lengths =
            [label.len(), self.terms.len()].map(|length| u16::try_from(length).unwrap_or(u16::MAX).to_le_bytes());
        let (group, at) = (group(self.group).to_le_bytes(), self.at.to_le_bytes());
        let data = [&group[..], &at, &[self.is_marked.into()], lengths.as_flattened(), label].concat();
        search::Entry { data, terms: self.terms }
    }
}

fn group(name: &str) -> u64 {
    u64::from_le_bytes(Hash::of(name.as_bytes()).0.first_chunk().copied().unwrap_or_default())
}

pub struct Entry {
    pub key: i64,
    pub at: i64,
    pub is_marked: bool,
    /// An index into [`Index::labels`].
    pub label: usize,
    /// The number of the entry's group, counted from 0.
    pub group: usize,
    pub before: Option<u32>,
    pub after: Option<u32>,
    /// How many terms it has.
    pub length: u32,
}

/// A user's facts or turns, in the order of their keys.
#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    pub term_count: u64,
    pub labels: Vec<String>,
    /// Each group's newest entry.
    groups: HashMap<u64, u32>,
}

impl Index {
    fn read(pages: Vec<Page>) -> Self {
        let (mut index, mut labels) = (Self::default(), HashMap::new());
        for page in &pages {
            let mut rest = &page.bytes[..];
            for key in &page.entries {
                rest = index.add(*key, rest, &mut labels).unwrap_or_default();
            }
        }
        index
    }

    /// Parses one entry from the front of `bytes`, and returns the remaining bytes.
    fn add<'a>(&mut self, key: i64, bytes: &'a [u8], labels: &mut HashMap<&'a [u8], usize>) -> Option<&'a [u8]> {
        let (group, rest) = bytes.split_first_chunk()?;
        let (at, rest) = rest.split_first_chunk()?;
        let (&[mark, a, b, c, d], rest) = rest.split_first_chunk()?;
        let (label, rest) = rest.split_at_checked(u16::from_le_bytes([a, b]).into())?;

        let label = *labels.entry(label).or_insert_with(|| {
            self.labels.push(String::from_utf8_lossy(label).into());
            self.labels.len() - 1
        });
        let own = self.entries.len() as u32;
        let mut number = self.groups.len();
        let before = self.groups.insert(u64::from_le_bytes(*group), own);
        if let Some(before) = before.and_then(|before| self.entries.get_mut(before as usize)) {
            (before.after, number) = (Some(own), before.group);
        }
        let (at, length) = (i64::from_le_bytes(*at), u32::from(u16::from_le_bytes([c, d])));
        self.term_count += u64::from(length);
        self.entries.push(Entry { key, at, is_marked: mark == 1, label, group: number, before, after: None, length });
        Some(rest)
    }

    /// Gives each entry its score among `scores`, which are in the order of their keys, or else 0.
    pub fn spread(&self, scores: &[(i64, f32)]) -> Vec<f32> {
        let mut scores = scores.iter().peekable();
        let score = |entry: &Entry| {
            while scores.next_if(|(key, _)| *key < entry.key).is_some() {}
            scores.next_if(|(key, _)| *key == entry.key).map_or(0.0, |(_, score)| *score)
        };
        self.entries.iter().map(score).collect()
    }

    /// The position and the frequency of each posting. An entry that is newer than this index is left out.
    pub fn locate(&self, postings: &Postings) -> Vec<(usize, u8)> {
        let place = |key| self.entries.binary_search_by_key(&key, |entry| entry.key).ok();
        postings.entries().filter_map(|(key, frequency)| Some((place(key)?, frequency))).collect()
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        Some(self.entries.get(*self.groups.get(&group(name))? as usize)?.group)
    }
}

/// The indexes that were searched recently, the most recent first.
#[derive(Default)]
pub struct IndexCache(Mutex<VecDeque<CachedIndex>>);

struct CachedIndex {
    collection: i64,
    revision: i64,
    index: Arc<Index>,
}

impl IndexCache {
    pub async fn get(&self, collection: &Collection) -> Result<Arc<Index>> {
        {
            let mut all = self.0.lock();
            let cached = all.iter().position(|it| it.collection == collection.key).and_then(|place| all.remove(place));
            if let Some(cached) = cached.filter(|cached| cached.revision == collection.revision) {
                return Ok(all.push_front_mut(cached).index.clone());
            }
        }
        let pages = collection.data().await?;
        let index = Arc::new(blocking(move || Index::read(pages)).await);
        let mut all = self.0.lock();
        all.retain(|cached| cached.collection != collection.key);
        all.truncate(MAX_CACHED_INDEXES - 1);
        all.push_front(CachedIndex { collection: collection.key, revision: collection.revision, index: index.clone() });
        Ok(index)
    }
}
