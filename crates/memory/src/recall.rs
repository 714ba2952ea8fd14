//! Adds the facts that are relevant to a request to the conversation.

use std::{collections::HashSet, sync::Arc};

use chital_agent::{Halt, Hooks, Run, prompt};
use chital_protocol::{AgentId, ErrorCode, Event, Fact, text};
use chital_store::memory::{Kind, Memories, MemoryScope};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{Error, MAX_HITS, Memory, OnDelta, Result, Search, facts, search::facts_of, words};

/// The fewest tokens that a fact's line can take.
const LEAST_TOKENS: u64 = 12;

type Scoped = (Fact, MemoryScope);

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

    /// The texts of those facts that hold whatever the subject, with constraints and corrections first.
    pub async fn standing_facts(memories: &Memories, ids: &[String]) -> Result<Vec<String>> {
        let mut standing = Vec::new();
        for id in ids {
            standing.extend(facts::current_in_view(memories, id).await?.map(|(fact, _)| fact));
        }
        standing.retain(|fact| facts::ALWAYS_RELEVANT.contains(&fact.category.as_str()));
        standing.sort_by_key(|fact| !["constraint", "correction"].contains(&fact.category.as_str()));
        Ok(standing.into_iter().map(|fact| fact.text).unique().collect())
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
            let current = facts::current_in_view(&self.memories, id).await?;
            if current.as_ref().is_none_or(|(current, _)| current.id != *id) {
                withdrawn.push(id.clone());
                related.extend(current.map(|(fact, memories)| (fact, memories.scope())));
            }
        }
        let (found, mut always_relevant) = self.candidates(search, on_delta).await?;
        related.extend(found);
        always_relevant.sort_by_key(|(fact, _)| !["constraint", "correction"].contains(&fact.category.as_str()));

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
        let chosen = choice.facts.into_iter().filter(|(fact, _)| !known_ids.contains(&fact.id)).collect_vec();

        let lines = chosen.iter().map(|(fact, scope)| facts::line(fact, *scope)).join("\n");
        let given = if chosen.is_empty() { String::new() } else { prompt!("recalled", facts = lines) };
        let words = format!("{given}\n{taken_back}");
        let facts = chosen.into_iter().map(|(fact, _)| fact.id.clone()).collect();
        let text = text::as_runtime(words.trim());
        Ok((!words.trim().is_empty()).then_some(Event::Recalled { facts, withdrawn, text }))
    }

    /// Returns the facts in view that are related to the search, and those that apply whatever the subject.
    async fn candidates(&self, search: Search<'_>, on_delta: OnDelta<'_>) -> Result<(Vec<Scoped>, Vec<Scoped>)> {
        let (mut related, mut always_relevant, mut embedding) = (Vec::new(), Vec::new(), None);
        // Within a project, its own value for a key takes the place of the user's personal one.
        let mut project_keys = HashSet::new();
        for memories in self.memories.in_view() {
            let scope = memories.scope();
            if scope != MemoryScope::Personal {
                let keys = memories.facts(false).await?.into_iter().filter(|fact| fact.agent.is_none());
                project_keys.extend(keys.filter_map(|fact| fact.key.as_deref().map(words::plain)));
            }
            let is_overridden = |fact: &Fact| {
                scope == MemoryScope::Personal
                    && fact.key.as_deref().is_some_and(|key| project_keys.contains(&words::plain(key)))
            };
            let scoped = |facts: Vec<Fact>| {
                facts.into_iter().filter(|fact| !is_overridden(fact)).map(|fact| (fact, scope)).collect_vec()
            };
            let ranking = self.memory.rank(&memories, Kind::Facts, search, &mut embedding, on_delta).await?;
            let best = ranking.best(search.limit, |ranked, _| ranked.is_related);
            related.push(scoped(facts_of(&memories, &best).await?));
            let marked = ranking.best(MAX_HITS, |_, entry| entry.is_marked);
            always_relevant.push(scoped(facts_of(&memories, &marked).await?));
        }
        Ok((facts::interleave(related), facts::interleave(always_relevant)))
    }
}

#[derive(Default)]
struct Selection<'a> {
    facts: Vec<&'a Scoped>,
    ids: HashSet<&'a str>,
    tokens: u64,
}

impl<'a> Selection<'a> {
    /// Adds, in order, each fact that is new and keeps the selection within `most` tokens.
    fn fill(&mut self, facts: &'a [Scoped], most: u64) {
        for scoped @ (fact, scope) in facts {
            let with_it = self.tokens + text::estimate_tokens(&facts::line(fact, *scope)) + 1;
            if with_it <= most && self.ids.insert(&fact.id) {
                self.facts.push(scoped);
                self.tokens = with_it;
            }
        }
    }
}
