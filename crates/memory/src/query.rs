//! Parses a query into the words, the speakers and the period that it asks for.

use std::collections::HashSet;

use chital_search::keywords::MAX_TERMS;
use chital_store::memory::Kind;
use chrono::{DateTime, Local};
use itertools::Itertools;

use crate::{
    Signal,
    dates::{Period, TIME_WORDS, asks_when},
    words::{self, Term},
};

/// In a query, these labels are ordinary words and not the names of speakers.
const ROLES: [&str; 10] = ["user", "agent", "assistant", "system", "human", "ai", "bot", "tool", "用户", "助手"];
/// Nearly every fact has one of these words, so a search for facts ignores them.
const SUBJECTS: [&str; 3] = ["user", "users", "用户"];

pub struct ParsedQuery {
    pub kind: Kind,
    ignored: Vec<Signal>,
    /// The query without the speakers that it names, since a turn seldom has its own speaker's name.
    pub topic: String,
    pub terms: Vec<Term>,
    /// For each of the index's labels, whether the query names it.
    pub speakers: Vec<bool>,
    pub period: Period,
    /// If the query asks when, the terms by which a turn names a time.
    pub time_terms: Vec<Term>,
    pub now: i64,
}

impl ParsedQuery {
    pub fn new(query: &str, kind: Kind, labels: &[String], ignored: Vec<Signal>, now: DateTime<Local>) -> Self {
        let folded = words::fold(query);
        let said: HashSet<&str> = words::runs(&folded).collect();
        let is_said = |name: &&str| match name.starts_with(words::is_unspaced) {
            true => name.chars().count() > 1 && folded.contains(name),
            false => said.contains(name) && !words::is_stop_word(name),
        };
        let mut names = HashSet::new();
        let has_speakers = kind == Kind::Turns && !ignored.contains(&Signal::Speaker);
        let is_named = |label: &String| {
            let label = if has_speakers { words::fold(label) } else { String::new() };
            let named: Vec<&str> = words::runs(&label).filter(|name| !ROLES.contains(name)).filter(is_said).collect();
            names.extend(named.iter().copied().map(String::from));
            !named.is_empty()
        };
        let speakers = labels.iter().map(is_named).collect();

        let mut topic = without(query, &names);
        let mut words = words::of_query(&topic);
        if words.is_empty() {
            (topic, words) = (query.into(), words::of_query(query));
        }
        words.retain(|word| kind == Kind::Turns || !SUBJECTS.contains(&word.text.as_str()));
        let terms = words.into_iter().flat_map(|word| word.terms).unique();
        let terms = terms.take(if ignored.contains(&Signal::Keywords) { 0 } else { MAX_TERMS }).collect();
        // In a request, "today" is about the job, and says nothing of when a fact was learned.
        let is_dated = kind == Kind::Turns && !ignored.contains(&Signal::Date);
        let period = if is_dated { Period::named_in(&folded, now) } else { Period::default() };
        let time_words = if is_dated && asks_when(&folded) { TIME_WORDS } else { "" };
        let time_terms = time_words.split_whitespace().map(words::stemmed).collect();
        Self { kind, ignored, topic, terms, speakers, period, time_terms, now: now.timestamp_millis() }
    }

    /// Whether `signal`, which applies only to turns, counts in this search.
    pub fn uses(&self, signal: Signal) -> bool {
        self.kind == Kind::Turns && !self.ignored.contains(&signal)
    }
}

fn without(query: &str, names: &HashSet<String>) -> String {
    let is_name = |word: &&str| {
        let folded = words::fold(word);
        words::runs(&folded).any(|run| names.contains(run))
            && words::runs(&folded).all(|run| run == "s" || names.contains(run))
    };
    let spaced = query.split_whitespace().filter(|word| !is_name(word)).join(" ");
    names.iter().filter(|name| name.starts_with(words::is_unspaced)).fold(spaced, |rest, name| rest.replace(name, " "))
}
