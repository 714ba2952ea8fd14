//! Adds the facts that are relevant to a request to the conversation.

use std::{collections::HashSet, sync::Arc};

use chital_agent::{Halt, Hooks, Run, prompt};
use chital_protocol::{AgentId, ErrorCode, Event, Fact, text};
use chital_store::memory::{Kind, Memories};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{Error, MAX_HITS, Memory, OnDelta, Result, Search, facts, search::facts_of};

/// The fewest tokens that a fact's line can take.
const LEAST_TOKENS: u64 = 12;

#[derive(Clone)]
pub struct Recall {
    memory: Arc<Memory>,
    memories: Memories,
    /// How many of the user's messages were seen before the last model call.
    seen_messages: Arc<Mutex<usize>>,
}

impl Hooks for Recall {
    async fn before_model(&self, run: &mut Run<'_>) -> Result<(), Halt> {
        let state = run.session.state();
        let seen_messages = std::mem::replace(&mut *self.seen_messages.lock(), state.said.len());
        if !state.is_recall_due {
            return Ok(());
        }
        // After a summary there is no new message, so the whole request is the query again.
        let first = state.run.as_ref().map_or(0, |run| run.first_said);
        let said =
            state.said.iter().skip(if seen_messages < state.said.len() { first.max(seen_messages) } else { first });
        let query = said.map(|said| said.text.as_str()).join("\n");
        let tokens = self.memory.config.recall_tokens.min(run.agent.model.context_window() / 16);
        let this = self.clone();
        let agent = run.agent.choice.agent.clone();
        let writer = run.session.writer().clone();
        let known_ids: Vec<String> = state.recalled.keys().cloned().collect();
        let recall = crate::in_own_task(async move {
            let search = Search::by_agent(agent.as_deref(), &query, (u64::from(tokens) / LEAST_TOKENS) as usize);
            this.recall(&known_ids, search, tokens.into(), &|delta| writer.tell(AgentId::LEAD, delta)).await
        });
        let event = match run.unless_stopped(recall).await? {
            Ok(event) => event,
            Err(Error::Store(error)) => return Err(error.into()),
            Err(Error::Refused(why)) => return Err(Halt::failed(ErrorCode::Other, why)),
        };
        Ok(run.session.commit(event.into_iter().collect()).await?)
    }
}

impl Recall {
    pub fn new(memory: Arc<Memory>, memories: Memories) -> Self {
        Self { memory, memories, seen_messages: Arc::default() }
    }

    /// `known_ids` has the ids of the facts that are in the conversation already.
    async fn recall(
        &self,
        known_ids: &[String],
        search: Search<'_>,
        tokens: u64,
        on_delta: OnDelta<'_>,
    ) -> Result<Option<Event>> {
        if search.limit == 0 {
            return Ok(None);
        }
        let mut withdrawn = Vec::new();
        // The successors of withdrawn facts come first.
        let mut related = Vec::new();
        for id in known_ids {
            let current = self.memories.current_fact(id).await?;
            if current.as_ref().is_none_or(|current| current.id != *id) {
                withdrawn.push(id.clone());
                related.extend(current);
            }
        }
        let ranking = self.memory.rank(&self.memories, Kind::Facts, search, &mut None, on_delta).await?;
        related.extend(facts_of(&self.memories, &ranking.best(search.limit, |ranked, _| ranked.is_related)).await?);
        let mut always_relevant = facts_of(&self.memories, &ranking.best(MAX_HITS, |_, entry| entry.is_marked)).await?;
        always_relevant.sort_by_key(|fact| !["constraint", "correction"].contains(&fact.category.as_str()));

        let taken_back = match withdrawn.is_empty() {
            true => String::new(),
            false => prompt!("withdrawn", ids = withdrawn.join(", ")),
        };
        let room =
            tokens.saturating_sub(text::estimate_tokens(&text::as_runtime(&prompt!("recalled", facts = taken_back))));
        // Facts that are in the conversation use up the budget too, so that each recall does not add ever weaker ones.
        let mut choice = Selection::default();
        choice.fill(&related, room - room / 4);
        choice.fill(&always_relevant, choice.tokens + room / 4);
        choice.fill(&related, room);
        let chosen: Vec<&Fact> = choice.facts.into_iter().filter(|fact| !known_ids.contains(&fact.id)).collect();

        let lines = chosen.iter().copied().map(facts::line).join("\n");
        let given = if chosen.is_empty() { String::new() } else { prompt!("recalled", facts = lines) };
        let words = format!("{given}\n{taken_back}");
        let facts = chosen.into_iter().map(|fact| fact.id.clone()).collect();
        let text = text::as_runtime(words.trim());
        Ok((!words.trim().is_empty()).then_some(Event::Recalled { facts, withdrawn, text }))
    }
}

#[derive(Default)]
struct Selection<'a> {
    facts: Vec<&'a Fact>,
    ids: HashSet<&'a str>,
    tokens: u64,
}

impl<'a> Selection<'a> {
    /// Adds, in order, each fact that is new and keeps the selection within `most` tokens.
    fn fill(&mut self, facts: &'a [Fact], most: u64) {
        for fact in facts {
            let with_it = self.tokens + text::estimate_tokens(&facts::line(fact)) + 1;
            if with_it <= most && self.ids.insert(&fact.id) {
                self.facts.push(fact);
                self.tokens = with_it;
            }
        }
    }
}
