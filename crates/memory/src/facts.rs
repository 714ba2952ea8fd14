//! Validates and tidies a fact before it is stored, wherever it comes from.

use chital_protocol::{Fact, text};
use chital_store::memory::{Claim, Indexer, Memories, MemoryScope, Saved};
use chrono::{DateTime, SubsecRound, Utc};

use crate::{Error, Memory, Result, index::SearchData, secrets, words};

/// These are DeerFlow's categories, plus `lesson`.
pub const CATEGORIES: [&str; 10] = [
    "preference",
    "constraint",
    "behavior",
    "correction",
    "decision",
    "lesson",
    "identity",
    "goal",
    "context",
    "other",
];
/// Facts in these categories apply to every request, whatever its subject.
pub(crate) const ALWAYS_RELEVANT: [&str; 4] = ["preference", "constraint", "behavior", "correction"];
pub(crate) const MAX_CHARS: usize = 2000;
const MAX_NAME_CHARS: usize = 200;

pub(crate) const INDEXER: Indexer = Indexer { plain: words::plain, entry: search_entry_of };

fn search_entry_of(fact: &Fact) -> chital_store::search::Entry {
    let terms = words::of_text(&format!("{} {}", fact.text, fact.key.as_deref().unwrap_or_default()));
    let (at, label) = (fact.time.timestamp_millis(), fact.agent.as_deref().unwrap_or_default());
    SearchData { group: &fact.id, at, is_marked: ALWAYS_RELEVANT.contains(&fact.category.as_str()), label, terms }
        .pack()
}

/// A fact before validation. Its missing fields are taken from the fact that it replaces.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub text: String,
    pub category: Option<String>,
    pub key: Option<String>,
    pub agent: Option<String>,
    pub confidence: Option<f64>,
    pub replaces: Vec<Fact>,
}

impl Draft {
    pub(crate) fn claim(self, source: &str, time: DateTime<Utc>) -> Result<Claim, String> {
        let tidy = |value: Option<String>, what: &str, limit: usize| {
            let line = value.map(|value| text::one_line(&value, limit + 1)).filter(|line| !line.is_empty());
            match line {
                Some(line) if line.chars().count() > limit => Err(format!("{what} has at most {limit} characters")),
                line => Ok(line),
            }
        };
        let old = self.replaces.first();
        let category = tidy(self.category, "a category", MAX_NAME_CHARS)?.map(|category| category.to_lowercase());
        let fact = Fact {
            id: String::new(),
            text: tidy(Some(secrets::redact(&self.text, &[]).into_owned()), "a fact", MAX_CHARS)?
                .ok_or("the fact is empty")?,
            category: category.or(old.map(|old| old.category.clone())).unwrap_or_else(|| "context".into()),
            key: tidy(self.key, "a key", MAX_NAME_CHARS)?.or(old.and_then(|old| old.key.clone())),
            agent: tidy(self.agent, "an agent's name", MAX_NAME_CHARS)?.or(old.and_then(|old| old.agent.clone())),
            source: text::one_line(source, MAX_NAME_CHARS),
            time: time.trunc_subsecs(3),
            confidence: self.confidence.filter(|confidence| (0.0..=1.0).contains(confidence)),
            superseded_by: None,
        };
        Ok(Claim { fact, replaces: self.replaces.into_iter().map(|old| old.id).collect() })
    }
}

/// Formats a fact for a model.
pub(crate) fn line(fact: &Fact, scope: MemoryScope) -> String {
    let place = match scope {
        MemoryScope::Personal => "",
        MemoryScope::Project => " in this project",
        MemoryScope::Shared => " shared with this project's members",
    };
    format!("- {} ({}{place}, {}, id {})", fact.text, fact.category, day(fact.time), fact.id)
}

/// Merges the lists of several scopes, each with its best first. Their scores cannot be compared, so they take turns.
pub(crate) fn interleave<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut ranked: Vec<(usize, T)> = lists.into_iter().flat_map(|list| list.into_iter().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// Finds a fact, or the one that has superseded it, in any scope that `memories` has in view.
pub(crate) async fn current_in_view(memories: &Memories, id: &str) -> Result<Option<(Fact, Memories)>> {
    for scope in memories.in_view() {
        if let Some(fact) = scope.current_fact(id).await? {
            return Ok(Some((fact, scope)));
        }
    }
    Ok(None)
}

pub(crate) fn day(time: DateTime<Utc>) -> impl std::fmt::Display {
    time.with_timezone(&chrono::Local).date_naive()
}

impl Memory {
    /// A shared fact names the member who added it as its source, since their threads mean nothing to the others.
    pub async fn add(&self, memories: &Memories, draft: Draft, source: &str) -> Result<Saved> {
        let member = format!("member:{}", memories.owner().as_str());
        let source = if memories.scope() == MemoryScope::Shared { &member } else { source };
        let claim = draft.claim(source, Utc::now()).map_err(Error::Refused)?;
        let saved = memories.save_facts(vec![claim], INDEXER).await?.pop();
        saved.ok_or_else(|| Error::Refused("the fact was not saved".into()))
    }
}
