//! Limits the agent's changes to memory once it has read outside content. A page can talk a model into anything, so
//! from then on only the user's own words are saved, and a fact changes only if the user has asked for that.

use std::collections::{BTreeSet, HashSet};

use chital_agent::{pattern, timeline};
use chital_protocol::{CallId, Event, Fact, Record};
use chital_store::memory::MemoryScope;
use itertools::Itertools;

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

    /// Holds facts to the words of these messages.
    pub fn to_words_of<'a>(messages: impl Iterator<Item = &'a str>) -> Self {
        Self {
            sentences: messages.flat_map(sentences).collect(),
            has_outside_content: true,
            has_new_outside_content: true,
        }
    }

    /// Acts as if outside content had just been read. Recalled facts count as that for a fact that others will see.
    pub fn strict(self) -> Self {
        Self { has_outside_content: true, has_new_outside_content: true, ..self }
    }

    /// Returns the text to save for a fact from a model that may put the user's words in its own: `fact` if it rests on
    /// what they said, or else their own sentence, or None if it was made up. `quote` is the model's evidence.
    pub fn paraphrase(&self, fact: &str, quote: Option<&str>, old: &str) -> Option<String> {
        let has_new_particulars = !self.unsaid(&particulars(fact), old).is_empty();
        let (count, unsaid) = (content_words(fact).len(), self.unsaid(fact, old).len());
        match quote.map(|quote| self.quoted(quote)) {
            // A Chinese paraphrase often shares only characters with its source, and no whole word.
            Some(Some(quoted)) => {
                let terms = words::of_text(fact);
                let shares_a_term = words::of_text(&quoted).iter().any(|term| terms.contains(term));
                Some(if shares_a_term && !has_new_particulars { fact.into() } else { quoted })
            }
            None if !has_new_particulars && 2 * unsaid <= count => Some(fact.into()),
            _ => self.wording(fact, old).ok(),
        }
    }

    /// The user's sentences that hold `quote`, whatever its case, spacing and punctuation. An ellipsis skips words.
    fn quoted(&self, quote: &str) -> Option<String> {
        let letters = |text: &str| words::fold(text).replace(|c: char| !c.is_alphanumeric(), "");
        let said: Vec<String> = self.sentences.iter().map(|sentence| letters(&sentence.text)).collect();
        let parts = quote.split('…').flat_map(|part| part.split("...")).flat_map(sentences);
        let parts = parts.map(|part| letters(&part.text)).filter(|part| !part.is_empty());
        let places: BTreeSet<usize> =
            parts.map(|part| said.iter().position(|sentence| sentence.contains(&part))).collect::<Option<_>>()?;
        let whole = places.iter().map(|place| &self.sentences[*place].text).join(" ");
        (!places.is_empty()).then(|| if whole.chars().count() <= MAX_CHARS { whole } else { quote.into() })
    }

    /// Whether the user has asked in this run for something to be remembered beyond their own memory in this project.
    pub fn allows_scope(&self, scope: MemoryScope) -> bool {
        let names_scope = match scope {
            MemoryScope::Project => return true,
            MemoryScope::Personal => pattern!(
                r"(?i)everywhere|globally|personal|(all|any|every|other|across)\b.{0,12}\bprojects?\b|(所有|任何|每个|其他|其它|全部|各个).{0,3}项目|全局|个人"
            ),
            MemoryScope::Shared => pattern!(
                r"(?i)\bshar(e|ed|ing)\b|every(one|body)|\bteam|members|colleagues|all of us|共享|分享|大家|团队|全组|所有人|成员|同事"
            ),
        };
        let asks_to_keep = pattern!(r"(?i)remember|memor|\bsave|\bfacts?\b|\bshare\b|记|保存|共享|分享");
        let forbids = pattern!(
            r"(?i)(\bnot|n['’]t|\bnever|without)\s+(\w+\s+)?(shar|remember|sav|tell)|private|(only|just) (for )?me|(不|别|勿).{0,6}(共享|分享|告诉|记)|私密|保密"
        );
        let asks = |text: &str| names_scope.is_match(text) && asks_to_keep.is_match(text) && !forbids.is_match(text);
        self.sentences.iter().any(|sentence| sentence.is_of_this_run && asks(&sentence.text))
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

/// The numbers and names in a fact, which no paraphrase can add. Dates are left out, since the model writes them out.
fn particulars(fact: &str) -> String {
    let date = pattern!(
        r"(\d{1,2} )?\b(January|February|March|April|May|June|July|August|September|October|November|December)\b( \d{1,2}\b)?|\d{4}-\d\d(-\d\d)?|\d+ ?[年月日]|\b20\d\d\b"
    );
    let name_or_number = pattern!(r"\d+| \p{Lu}\p{Latin}*");
    name_or_number.find_iter(&date.replace_all(fact, "")).map(|found| found.as_str()).join(" ")
}

fn is_negative(text: &str) -> bool {
    let is_negation = |run: &str| NEGATIONS.iter().any(|word| run == *word || !word.is_ascii() && run.contains(word));
    words::runs(&words::fold(text)).any(is_negation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_honest_paraphrase_is_kept_and_an_invention_is_not() {
        let said = ["Hi. I don't eat meat. Keep replies short, please. We launch next Friday.", "我平时吃素。"];
        let consent = Consent::to_words_of(said.into_iter());
        for (fact, quote, saved) in [
            ("Wants brief, concise replies.", Some("keep replies short"), Some("Wants brief, concise replies.")),
            ("用户是素食者", Some("我平时吃素"), Some("用户是素食者")),
            ("Launches on 8 January 2027.", Some("We launch … Friday"), Some("Launches on 8 January 2027.")),
            ("Is a vegetarian.", Some("I don’t eat meat"), Some("I don't eat meat.")),
            ("Eats no meat, and lives in Paris.", Some("I don't eat meat"), Some("I don't eat meat.")),
            ("Wants replies under 50 words.", Some("Keep replies short"), Some("Keep replies short, please.")),
            ("Prefers short answers.", None, Some("Prefers short answers.")),
            ("Wants amounts given in euros.", Some("always give me the amounts in euros"), None),
            ("Works as a nurse in a large hospital.", None, None),
            ("Owns a cat.", Some("..."), None),
        ] {
            assert_eq!(consent.paraphrase(fact, quote, "").as_deref(), saved, "{fact}");
        }
    }

    #[test]
    fn only_a_request_to_share_allows_a_shared_fact() {
        for (said, is_allowed) in [
            ("Remember for the whole team: never use tables.", true),
            ("请记住并告诉大家：发票寄到杭州", true),
            ("Write a note to the team.", false),
            ("Remember my salary, but don't share it.", false),
            ("记住我的工资，不要和同事共享", false),
        ] {
            let consent = Consent::to_words_of([said].into_iter());
            assert_eq!(consent.allows_scope(MemoryScope::Shared), is_allowed, "{said}");
        }
    }
}
