//! Removes things from memory: a fact with the turns that state it, and whatever a rewind has undone.

use std::collections::HashSet;

use chital_agent::{blocking, timeline};
use chital_protocol::{Event, Fact, Record, Seq, Utterance};
use chital_store::memory::{Job, Memories};
use itertools::Itertools;

use crate::{Memory, Result, consent::content_words, facts::INDEXER, words};

impl Memory {
    /// Removes a fact, the facts that it superseded, and the turns through which search would still find them. A
    /// personal fact holds in all the user's projects, so its turns go from those too.
    pub async fn forget(&self, memories: &Memories, fact: &Fact) -> Result<()> {
        memories.require_write()?;
        let mut facts = memories.facts(true).await?;
        let mut ids = HashSet::from([fact.id.clone()]);
        // The list is newest first, so each fact comes after the one that superseded it.
        facts.retain(|it| {
            it.id == fact.id
                || it.superseded_by.as_ref().is_some_and(|by| ids.contains(by)) && ids.insert(it.id.clone())
        });
        for scope in memories.with_projects().await? {
            self.store_turns(&scope).await?;
            let (facts, turns) = (facts.clone(), scope.turns().await?);
            let stating_turns = blocking(move || {
                let indexes = facts.iter().flat_map(|fact| turns_that_state(fact, &turns)).unique();
                indexes.map(|index| turns[index].clone()).collect_vec()
            });
            scope.forget_turns(&stating_turns.await).await?;
        }
        Ok(memories.forget_fact(&fact.id).await?)
    }
}

/// Finds the message that a fact came from, the answer to it, and every turn that has most of the fact's words.
fn turns_that_state(fact: &Fact, turns: &[Utterance]) -> Vec<usize> {
    let is_of_source =
        |turn: &Utterance| turn.thread.is_some() && fact.source.strip_prefix("thread:") == Some(&turn.conversation);
    let message = turns.iter().rposition(|turn| is_of_source(turn) && turn.speaker == "user" && turn.time <= fact.time);
    let answer = message.and_then(|message| (message + 1..turns.len()).find(|index| is_of_source(&turns[*index])));
    let answer = answer.filter(|index| turns[*index].speaker != "user");

    let words = content_words(&fact.text);
    let states_fact = |sentence: &str| {
        let terms: HashSet<_> = words::of_text(sentence).into_iter().collect();
        let shared = words.iter().filter(|word| word.terms.iter().all(|term| terms.contains(term))).count();
        shared >= 2 && 4 * shared >= 3 * words.len()
    };
    let alike = (0..turns.len())
        .filter(|index| turns[*index].text.split(['\n', '。']).flat_map(|it| it.split(". ")).any(states_fact));
    alike.chain(message).chain(answer).collect()
}

/// Returns the events that no rewind has undone, as of the newest of `records`.
pub(crate) fn live_events(records: &[Record]) -> HashSet<Seq> {
    timeline::lineage(records).into_iter().map(|record| record.seq).collect()
}

/// Removes the turns and facts that came from rewound events. `records` must be all of the job's records.
pub(crate) async fn withdraw_rewound(memories: &Memories, job: &Job, records: &[Record]) -> Result<()> {
    let live = live_events(records);
    let source = format!("thread:{}", job.thread);
    let rewound: Vec<Seq> = records.iter().map(|record| record.seq).filter(|seq| !live.contains(seq)).collect();
    memories.withdraw_turns(job, &rewound).await?;

    // A fact has the time of the message that said it, or of the call that saved it.
    let is_rewound = |fact: &Fact| {
        let origin = records.iter().rfind(|it| it.at <= fact.time && !matches!(it.event, Event::PromptSet { .. }));
        origin.is_some_and(|it| !live.contains(&it.seq) && !matches!(it.event, Event::RunStopped { .. }))
    };
    // The thread may have saved personal facts, or have been in another project before.
    for scope in memories.personal().with_projects().await? {
        let mut facts = scope.facts(true).await?;
        facts.retain(|fact| fact.source == source && is_rewound(fact));
        scope.withdraw_facts(&facts, INDEXER).await?;
    }
    Ok(())
}
