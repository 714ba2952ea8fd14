//! Extracts facts from the user's messages in one model call. The model sees nothing that a tool or an agent wrote.

use chital_agent::prompt;
use chital_models::{Model, ModelError};
use chital_protocol::{Delta, Event, Fact, PROJECT_MOUNT, Part, Reply, Request, Turn, text};
use chital_store::memory::{Claim, Job, Kind, Memories, MemoryScope};
use itertools::Itertools;
use serde_json::{Map, Value};

use crate::{
    CATEGORIES, Draft, Memory, OnDelta, Result, Search, consent::Consent, facts, learn::Message, search::facts_of,
};

/// Only the start and the end of a longer message are read, since the rest is likely to be pasted material.
const MESSAGE_BYTES: usize = 12_000;
const KNOWN_FACTS: usize = 60;
const MAX_FACTS: usize = 30;
const REPLY_BYTES: usize = 100_000;
const LEAST_CONFIDENCE: f64 = 0.5;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Model(ModelError),
    /// The reply is not quoted, since it may repeat the user's words, and this goes into logs.
    #[error("the model did not reply with a list of facts")]
    Malformed,
}

pub(crate) struct Extractor<'a> {
    pub memory: &'a Memory,
    pub memories: &'a Memories,
    pub model: Model,
    /// The agent type of the thread's lead.
    pub agent: Option<String>,
}

impl Extractor<'_> {
    /// The bytes allowed for the messages, and again for the known facts. One byte per token is safe in any script.
    fn budget_bytes(&self) -> usize {
        (self.model.context_window() as usize / 2).min(4 * MESSAGE_BYTES)
    }

    /// Returns how many messages from the start of `messages` fit into one call.
    pub fn batch_len(&self, messages: &[Message]) -> usize {
        let mut bytes = 0;
        let fits = |message: &&Message| {
            bytes += message.text.len().min(MESSAGE_BYTES) + 50;
            bytes <= self.budget_bytes()
        };
        messages.iter().take_while(fits).count().max(1).min(messages.len())
    }

    pub async fn extract(
        &self,
        job: &Job,
        batch: &[Message<'_>],
        on_delta: OnDelta<'_>,
    ) -> Result<Result<Vec<Claim>, Failure>> {
        let Some(first) = batch.first() else { return Ok(Ok(Vec::new())) };
        let quote = |(message, number): (&Message, usize)| {
            let text = text::without_middle(message.text, MESSAGE_BYTES.min(self.budget_bytes()));
            let text = text.replace("</message>", "<\\/message>");
            format!("<message number=\"{number}\" date=\"{}\">\n{text}\n</message>", facts::day(message.at))
        };
        let messages = batch.iter().zip(1..).map(quote).join("\n");
        let known = self.known(batch, on_delta).await?;
        let line = |fact: &Fact| {
            let key = fact.key.as_ref().map_or(String::new(), |key| format!(" key: {key}"));
            facts::line(fact, MemoryScope::Personal) + &key
        };
        let lines = if known.is_empty() { "(none)".into() } else { known.iter().map(line).join("\n") };
        let scope = self.agent.as_ref().map(|agent| format!("\n{}", prompt!("extractor_scope", agent = agent)));
        let system = prompt!("extractor", scope = scope.unwrap_or_default());
        let turns = [Turn::User(vec![Part::Text(prompt!("extract", known = lines, messages = messages))])];
        let request = Request::plain(&system, &turns);
        let statuses = |delta| {
            if matches!(delta, Delta::Status(_) | Delta::Progress { .. }) {
                on_delta(delta);
            }
        };
        let mut spent = Vec::new();
        let outcome = self.model.complete_metered(request, &statuses, &mut spent).await;
        for failed_attempt in &spent {
            self.memories.record_cost(job, failed_attempt).await?;
        }
        let Reply { model, text, usage, cost, .. } = match outcome {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(Failure::Model(error))),
        };
        self.memories.record_cost(job, &Event::ModelUsed { model, usage, cost }).await?;

        let Some(items) = items(text::head(&text, REPLY_BYTES)) else { return Ok(Err(Failure::Malformed)) };
        let uploads: Vec<&String> =
            batch.iter().flat_map(|message| &message.uploads).filter(|name| name.contains('.')).collect();
        let is_lasting =
            |draft: &Draft| !is_about_files(&draft.text) && uploads.iter().all(|name| !draft.text.contains(*name));
        // A fact gets the time of its own message, so that it cannot override a later correction made elsewhere.
        let time = |item: &Map<String, Value>| {
            let number = item.get("message").and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
            number.and_then(|number| batch.get((number as usize).checked_sub(1)?)).unwrap_or(first).at
        };
        // Any model may make a fact up. A small one does so often, so it may not even paraphrase.
        let is_small = self.model.lean().await == Some(true);
        let consent = Consent::to_words_of(batch.iter().map(|message| message.text));
        let as_said = |draft: Draft, item: &Map<String, Value>| {
            let old = draft.replaces.iter().map(|fact| &fact.text).join(" ");
            let quote = item.get("quote").and_then(Value::as_str).filter(|quote| !quote.trim().is_empty());
            let text = match is_small {
                true => consent.wording(&draft.text, &old).ok(),
                false => consent.paraphrase(&draft.text, quote, &old),
            };
            Some(Draft { text: text?, ..draft })
        };
        let draft = |item| as_said(self.draft(item, &known).filter(is_lasting)?, item).filter(is_lasting);
        let drafts = items.iter().filter_map(|item| Some((draft(item)?, time(item))));
        let source = format!("thread:{}", job.thread);
        let mut claims: Vec<Claim> =
            drafts.filter_map(|(draft, at)| draft.claim(&source, at).ok()).take(MAX_FACTS).collect();
        // Facts from one message must not replace each other, even if the model gave them the same key.
        let counts = claims.iter().counts_by(|claim| (claim.fact.key.clone(), claim.fact.time));
        for Claim { fact, .. } in &mut claims {
            if counts[&(fact.key.clone(), fact.time)] > 1 {
                fact.key = None;
            }
        }
        Ok(Ok(claims))
    }

    /// Returns all facts if there are few, or else those that the messages are likeliest to repeat or correct. In a
    /// project, the personal facts are among them, so that a fact which overrides one there gets its key.
    async fn known(&self, batch: &[Message<'_>], on_delta: OnDelta<'_>) -> Result<Vec<Fact>> {
        let query = batch.iter().map(|message| message.text).join("\n");
        let search = Search::by_agent(self.agent.as_deref(), &query, KNOWN_FACTS);
        let by_words = Search { by_meaning: false, ..search };
        let mut known = Vec::new();
        for memories in self.memories.in_view().into_iter().filter(|it| it.scope() != MemoryScope::Shared) {
            let mut ranking = self.memory.rank(&memories, Kind::Facts, by_words, &mut None, on_delta).await?;
            if ranking.best(KNOWN_FACTS + 1, |_, _| true).len() > KNOWN_FACTS {
                ranking = self.memory.rank(&memories, Kind::Facts, search, &mut None, on_delta).await?;
            }
            known.push(facts_of(&memories, &ranking.best(KNOWN_FACTS, |_, _| true)).await?);
        }
        let mut bytes = 0;
        let fits = |fact: &Fact| {
            bytes += fact.text.len() + 60;
            bytes <= self.budget_bytes()
        };
        Ok(facts::interleave(known).into_iter().take(KNOWN_FACTS).take_while(fits).collect())
    }

    /// A field that is null or of the wrong type counts as missing. Only the text is required.
    fn draft(&self, item: &Map<String, Value>, known: &[Fact]) -> Option<Draft> {
        let field = |name: &str| item.get(name).and_then(Value::as_str).map(String::from);
        let confidence = item.get("confidence").and_then(Value::as_f64);
        let ids =
            item.get("replaces").map_or(&[][..], |ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
        let replaces: Vec<Fact> = known.iter().filter(|fact| ids.iter().any(|id| *id == fact.id)).cloned().collect();
        let key = field("key").filter(|key| !["null", "none", "n/a"].contains(&key.to_lowercase().as_str()));
        // If a fact of this agent has the key, the new fact needs the same scope in order to replace it.
        let is_scoped = field("scope").as_deref() == Some("agent")
            || known.iter().any(|fact| fact.agent.is_some() && fact.key.is_some() && fact.key == key);
        let draft = Draft {
            text: field("text").or_else(|| field("content"))?,
            category: field("category").filter(|category| CATEGORIES.contains(&category.to_lowercase().as_str())),
            key: key.filter(|_| replaces.iter().all(|old| old.key.is_none())),
            agent: self.agent.clone().filter(|_| is_scoped),
            confidence,
            replaces,
        };
        confidence.is_none_or(|confidence| confidence >= LEAST_CONFIDENCE).then_some(draft)
    }
}

/// Such a fact is not worth keeping, since a thread's files do not exist in the next thread. The project's do.
pub(crate) fn is_about_files(fact: &str) -> bool {
    fact.replace(PROJECT_MOUNT, "").contains("/mnt/user-data")
}

/// Finds the JSON objects in a reply, whatever surrounds them. Returns `None` if it has no fact and no empty list.
fn items(reply: &str) -> Option<Vec<Map<String, Value>>> {
    let has_text = |item: &Map<String, Value>| item.contains_key("text") || item.contains_key("content");
    let (mut items, mut rest) = (Vec::new(), reply);
    while let Some(start) = rest.find('{') {
        let from = rest.split_at(start).1;
        let mut values = serde_json::Deserializer::from_str(from).into_iter::<Map<String, Value>>();
        let length = match values.next() {
            Some(Ok(object)) => {
                match object.values().find_map(Value::as_array).filter(|_| !has_text(&object)) {
                    Some(list) => items.extend(list.iter().filter_map(Value::as_object).cloned()),
                    None => items.push(object),
                }
                values.byte_offset()
            }
            _ => 1,
        };
        rest = from.split_at(length).1;
    }
    let is_empty_list = items.is_empty() && reply.split_whitespace().collect::<String>().contains("[]");
    (is_empty_list || items.iter().any(has_text)).then_some(items)
}
