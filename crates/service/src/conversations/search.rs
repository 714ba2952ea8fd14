//! Searching what was said in a user's threads. Each message is a document named `THREAD/SEQ`.
//!
//! A search first adds what has been said since the last one. So a run does no indexing, and threads of any age and
//! origin are found in the same way.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use chital_protocol::{Lineage, Owner, Seq};
use chital_runner::{Error, Result};
use chital_search::{Change, Document, Index, Query, Snippet, snippet};
use chital_store::{
    Summary, Thread,
    conversations::{Speaker, Unindexed, said},
    projects::Project,
};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Service;

pub const MAX_HITS: usize = 200;
const MAX_QUERY_CHARS: usize = 500;
/// After this long, a search takes up no further thread, and answers from what it has indexed.
const INDEXING_TIME: Duration = Duration::from_secs(2);
const MESSAGES_AT_ONCE: u32 = 300;
const SNIPPET_CHARS: usize = 120;

#[derive(Serialize, JsonSchema)]
pub struct FoundMessages {
    /// The best first.
    pub hits: Vec<MessageHit>,
    /// False while older threads have yet to be indexed. Each search indexes more of them.
    pub is_complete: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct MessageHit {
    pub thread: String,
    /// The thread's title.
    pub title: String,
    pub is_archived: bool,
    /// The message's event, which is also its `seq` in the transcript.
    pub seq: Seq,
    pub at: DateTime<Utc>,
    pub speaker: Speaker,
    /// One line of plain text around the words.
    pub snippet: String,
    /// Where each matching word begins and ends in the snippet, counted in Unicode code points.
    pub matches: Vec<[usize; 2]>,
}

impl Service {
    /// Finds the owner's messages and the lead's replies that have all the words of `query`.
    pub async fn search_messages(
        &self,
        owner: &Owner,
        query: &str,
        project: Option<&Project>,
        limit: usize,
    ) -> Result<FoundMessages> {
        if query.trim().is_empty() || query.chars().count() > MAX_QUERY_CHARS {
            return Err(Error::Usage(format!("a search needs words, in at most {MAX_QUERY_CHARS} characters")));
        }
        if !(1..=MAX_HITS).contains(&limit) {
            return Err(Error::Usage(format!("a search gives between 1 and {MAX_HITS} messages")));
        }
        let index = Index::of_user(&self.store, owner, "conversations").with_prefixes();
        let is_complete = self.index_new_messages(&index, owner).await?;
        let within = match project {
            Some(project) => Some(project.own_threads().await?.iter().map(prefix).collect()),
            None => None,
        };
        let mut wanted = Query { text: query, limit: 2 * limit, within, needs_all_words: true };
        loop {
            let passages = index.search(&wanted, None).await?;
            let hits = self.messages_of(&passages, query, limit).await?;
            // A long message may have taken many of the places with its passages.
            if hits.len() == limit || passages.len() < wanted.limit {
                return Ok(FoundMessages { hits, is_complete });
            }
            wanted.limit *= 4;
        }
    }

    /// Returns whether it got through all threads. It takes the most recently active first.
    async fn index_new_messages(&self, index: &Index, owner: &Owner) -> Result<bool> {
        if self.store.unindexed_threads(owner, 1).await?.is_empty() {
            return Ok(true);
        }
        // Typing makes several searches at once, which would all do the same work.
        let Some(_lease) = self.store.lease(&format!("conversations {}", crate::id_for(&[owner.as_str()]))).await?
        else {
            return Ok(false);
        };
        let (began, threads) = (Instant::now(), self.store.unindexed_threads(owner, u32::MAX).await?);
        let (mut changes, mut done) = (Vec::new(), 0);
        for (place, thread) in threads.iter().enumerate() {
            read_changes(thread, index, &mut changes).await?;
            let is_late = began.elapsed() > INDEXING_TIME;
            // Short threads share their commits.
            if is_late || place + 1 == threads.len() || place - done >= 50 {
                index.write(std::mem::take(&mut changes), None).await?;
                self.store.mark_indexed(&threads[done..=place]).await?;
                done = place + 1;
            }
            if is_late {
                break;
            }
        }
        Ok(done == threads.len())
    }

    /// Each hit is checked against its journal, since its thread may have been rewound or deleted meanwhile.
    async fn messages_of(&self, passages: &[chital_search::Hit], query: &str, limit: usize) -> Result<Vec<MessageHit>> {
        let mut threads = HashMap::<&str, Option<(Thread, Summary, Lineage)>>::new();
        let (mut hits, mut seen) = (Vec::new(), HashSet::new());
        for passage in passages.iter().filter(|passage| seen.insert(&passage.name)) {
            let (name, seq) = (passage.name.split('/').next().unwrap_or_default(), passage.version);
            if !threads.contains_key(name) {
                threads.insert(name, self.thread_named(name).await?);
            }
            let Some(Some((thread, summary, lineage))) = threads.get(name) else { continue };
            let record = thread.conversation(seq..=seq, 1).await?.pop().filter(|_| lineage.contains(seq));
            let Some((at, (speaker, _))) = record.and_then(|it| Some((it.at, said(&it.event)?))) else { continue };
            let Snippet { text, marks } = snippet(&passage.passage.text, query, SNIPPET_CHARS);
            let code_points = |bytes: usize| text.get(..bytes).map_or(0, |before| before.chars().count());
            let matches = marks.iter().map(|mark| [mark.start, mark.end].map(code_points)).collect();
            let (thread, title, is_archived) = (summary.id.clone(), summary.title.clone(), summary.is_archived);
            hits.push(MessageHit { thread, title, is_archived, seq, at, speaker, snippet: text, matches });
            if hits.len() == limit {
                break;
            }
        }
        Ok(hits)
    }

    async fn thread_named(&self, unique_name: &str) -> Result<Option<(Thread, Summary, Lineage)>> {
        let Some(thread) = self.store.find_unique(unique_name).await? else { return Ok(None) };
        let summary = self.summary_of(thread.owner(), thread.id().as_str()).await?;
        let lineage = thread.lineage().await?;
        Ok(summary.map(|summary| (thread, summary, lineage)))
    }
}

/// Adds to `changes` what brings the thread's documents up to date, and writes them whenever they are many.
async fn read_changes(unindexed: &Unindexed, index: &Index, changes: &mut Vec<Change>) -> Result<()> {
    let Unindexed { thread, indexed_seq, last_seq } = unindexed;
    let (lineage, prefix) = (thread.lineage().await?, prefix(thread));
    // Undoing a rewind also brings old messages back, so after any rewind the thread is read again.
    let is_rewound = lineage.rewound_at() > *indexed_seq;
    changes.extend((is_rewound && *indexed_seq > 0).then(|| Change::RemovePrefix(prefix.clone())));
    for range in lineage.ranges().iter().rev() {
        let mut first = if is_rewound { *range.start() } else { (indexed_seq + 1).max(*range.start()) };
        while let page = thread.conversation(first..=*last_seq.min(range.end()), MESSAGES_AT_ONCE).await?
            && let Some(newest) = page.last()
        {
            first = newest.seq + 1;
            changes.extend(page.iter().filter_map(|record| {
                let (name, text) = (format!("{prefix}{}", record.seq), said(&record.event)?.1);
                let thread = Some(thread.clone());
                Some(Change::Put(Document { name, version: record.seq, text, thread, ..Document::default() }))
            }));
            if changes.len() >= MESSAGES_AT_ONCE as usize {
                index.write(std::mem::take(changes), None).await?;
            }
        }
    }
    Ok(())
}

fn prefix(thread: &Thread) -> String {
    format!("{}/", thread.unique_name())
}
