//! Limits the agent's changes to memory once it has read outside content. A page can talk a model into anything, so
//! from then on only the user's own words are saved, and a fact changes only if the user has asked for that.

use std::collections::HashSet;

use chital_agent::{pattern, timeline};
use chital_protocol::{CallId, Event, Fact, Record};

use crate::{
    facts::MAX_CHARS,
    words::{self, Term, Word},
};

/// The results of these tools bring no outside content into a conversation.
const INTERNAL_TOOLS: [&str; 5] = ["memory_add", "memory_update", "memory_delete", "write_todos", "ask_clarification"];
/// The words that an agent may add to put the user's words in the third person.
const THIRD_PERSON_WORDS: &str = "user prefers likes wants uses asks says always now instead rather \
    用户 喜欢 偏好 希望 想要 需要 要求 使用 总是 始终 现在";
/// Search ignores these words, but they reverse the meaning of a sentence.
const NEGATIONS: [&str; 9] = ["not", "no", "nor", "never", "t", "不", "没", "别", "无"];

pub struct Consent {
    sentences: Vec<Sentence>,
    has_outside_content: bool,
    /// Whether outside content, other than from `memory_search`, has arrived since the run started.
    has_new_outside_content: bool,
}

/// A sentence that the user wrote.
struct Sentence {
    text: String,
    terms: HashSet<Term>,
    is_of_this_run: bool,
}

impl Consent {
    /// Reads the journal up to the start of the step that made `call`. This function blocks.
    pub fn of(records: &[Record], call: CallId) -> Self {
        let mut consent = Self { sentences: Vec::new(), has_outside_content: false, has_new_outside_content: false };
        for record in timeline::lineage(records) {
            let (is_from_outside, is_new) = match &record.event {
                Event::RunStarted { .. } => {
                    consent.sentences.iter_mut().for_each(|sentence| sentence.is_of_this_run = false);
                    consent.has_new_outside_content = false;
                    continue;
                }
                Event::UserMessage { text, images, from, .. } => {
                    consent.sentences.extend(sentences(text).filter(|_| from.is_none()));
                    (!images.is_empty(), !images.is_empty())
                }
                Event::Previewed { .. } => (true, true),
                Event::ModelReplied { step, reply } if *step < call.step => {
                    let mut external =
                        reply.calls.iter().filter(|call| !INTERNAL_TOOLS.contains(&&*call.name)).peekable();
                    (external.peek().is_some(), external.any(|call| call.name != "memory_search"))
                }
                _ => continue,
            };
            consent.has_outside_content |= is_from_outside;
            consent.has_new_outside_content |= is_new;
        }
        consent
    }

    /// Holds facts to the words of these messages, for a model that cannot be trusted to keep to them.
    pub fn to_words_of<'a>(messages: impl Iterator<Item = &'a str>) -> Self {
        Self {
            sentences: messages.flat_map(sentences).collect(),
            has_outside_content: true,
            has_new_outside_content: true,
        }
    }

    /// Returns the text to save: `fact` itself, or else the user's own sentence that it paraphrases. The words of
    /// `old`, the fact being corrected, count as the user's. The error lists the words that the user has not said.
    pub fn wording(&self, fact: &str, old: &str) -> Result<String, Vec<String>> {
        if !self.has_outside_content {
            return Ok(fact.into());
        }
        let (words, unsaid) = (content_words(fact), self.unsaid(fact, old));
        let shared = |sentence: &&Sentence| words.iter().filter(|word| sentence.has(word)).count();
        let Some(closest) = self.sentences.iter().max_by_key(shared) else { return Err(unsaid) };
        let is_reversed = is_negative(fact) != is_negative(&closest.text);
        if unsaid.is_empty() && (!is_reversed || !old.is_empty() && is_negative(fact) == is_negative(old)) {
            Ok(fact.into())
        } else if 2 * shared(&closest) >= words.len().max(1) && closest.text.chars().count() <= MAX_CHARS {
            Ok(closest.text.clone())
        } else {
            Err(if unsaid.is_empty() { vec!["not".into()] } else { unsaid })
        }
    }

    /// Whether a fact's key may be `key`.
    pub fn allows_key(&self, key: &str) -> bool {
        !self.has_outside_content || self.unsaid(key, "").is_empty()
    }

    /// Whether the user has asked in this run for `fact` to be changed or forgotten.
    pub fn allows_change(&self, fact: &Fact) -> bool {
        let asks_for_change = pattern!(
            r"(?i)forget|delete|remove|drop|erase|update|change|correct|wrong|instead|any ?more|no longer|\bnot\b|n't|\bnow\b|actually|moved|忘|删|清除|去掉|改|更新|更正|错|不再|不是|不要|不用|别再|现在|以后|搬"
        );
        let speaks_of_memory = pattern!(r"(?i)forget|memory|remember|忘|记忆|记住|记得");
        let words = content_words(&format!("{} {}", fact.text, fact.id));
        let asks = |sentence: &Sentence| {
            let names_it = words.iter().any(|word| sentence.has(word));
            names_it && asks_for_change.is_match(&sentence.text)
                || !self.has_new_outside_content && speaks_of_memory.is_match(&sentence.text)
        };
        !self.has_outside_content || self.sentences.iter().filter(|sentence| sentence.is_of_this_run).any(asks)
    }

    fn unsaid(&self, text: &str, old: &str) -> Vec<String> {
        let old: HashSet<Term> = words::of_text(old).into_iter().collect();
        let is_said = |term: &Term| old.contains(term) || self.sentences.iter().any(|it| it.terms.contains(term));
        content_words(text).into_iter().filter(|word| !word.terms.iter().all(is_said)).map(|word| word.text).collect()
    }
}

impl Sentence {
    fn has(&self, word: &Word) -> bool {
        word.terms.iter().all(|term| self.terms.contains(term))
    }
}

fn sentences(message: &str) -> impl Iterator<Item = Sentence> {
    let parts = message.split_inclusive(['\n', '。', '！', '？']).flat_map(|part| part.split_inclusive(". "));
    parts.map(str::trim).filter(|text| !text.is_empty()).map(|text| Sentence {
        text: text.into(),
        terms: words::of_text(text).into_iter().collect(),
        is_of_this_run: true,
    })
}

/// Returns the words of a fact, except those that only put it in the third person.
pub fn content_words(text: &str) -> Vec<Word> {
    let third_person: HashSet<Term> = words::of_text(THIRD_PERSON_WORDS).into_iter().collect();
    let mut words = words::of_query(text);
    words.retain(|word| !word.terms.iter().all(|term| third_person.contains(term)));
    words
}

fn is_negative(text: &str) -> bool {
    let is_negation = |run: &str| NEGATIONS.iter().any(|word| run == *word || !word.is_ascii() && run.contains(word));
    words::runs(&words::fold(text)).any(is_negation)
}
