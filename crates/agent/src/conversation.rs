//! The conversation that the model is sent, built from the journal's events.
//!
//! It is valid after every event. A reply enters with a placeholder for each call's result, which the real result
//! replaces, so nothing can come between a call and its result and no call can go unanswered.

use std::collections::{HashMap, HashSet};

use chital_protocol::{
    CallId, Compaction, Effect, Event, Exchange, Finish, Hash, Image, Part, Reply, ToolResult, Turn, prompt,
    text::estimate_tokens,
};

use crate::arguments;

/// The tokens that a message or a call costs besides its text.
const FRAME_TOKENS: u64 = 16;
/// Providers scale images down to about this.
const IMAGE_TOKENS: u64 = 1600;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversation {
    turns: Vec<Turn>,
    tokens: u64,
    call_ids: HashSet<String>,
    /// Results that the prompt no longer shows. The summariser still reads them.
    cleared: HashMap<CallId, String>,
    is_summarised: bool,
    /// The names of all tools that have been loaded, also in steps that are summarised.
    loaded_tools: HashSet<String>,
    system_prompt: Option<Hash>,
}

impl Conversation {
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// An estimate of the size that does not depend on the provider.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.turns.iter().filter_map(|turn| if let Turn::Model(exchange) = turn { Some(exchange) } else { None })
    }

    /// Whether the very first part is a summary.
    pub fn is_summarised(&self) -> bool {
        self.is_summarised
    }

    pub fn cleared(&self) -> &HashMap<CallId, String> {
        &self.cleared
    }

    /// The images in the turns from `first` on.
    pub fn images(&self, first: usize) -> impl Iterator<Item = &Image> {
        self.turns.iter().skip(first).map(inputs_of).flat_map(|(parts, results)| {
            let attached =
                parts.iter().filter_map(|part| if let Part::Image(image) = part { Some(image) } else { None });
            attached.chain(results.iter().flat_map(|result| &result.images))
        })
    }

    /// The index of the turn that holds `step`, or of the first after it. Step 0 is the beginning.
    pub fn position(&self, step: u32) -> usize {
        let is_reached = |turn: &Turn| step == 0 || matches!(turn, Turn::Model(exchange) if exchange.step >= step);
        self.turns.iter().position(is_reached).unwrap_or(self.turns.len())
    }

    /// The final reply, joined to the earlier pieces of it that the output limit cut off.
    pub fn answer(&self) -> String {
        let mut replies = self.exchanges().map(|exchange| &exchange.reply).rev();
        let last = replies.next();
        let cut_off = replies.take_while(|reply| reply.calls.is_empty() && reply.finish == Finish::Length);
        let empty = prompt!("no_reply");
        let pieces: Vec<&str> =
            last.into_iter().chain(cut_off).map(|reply| &*reply.text).filter(|text| *text != empty).collect();
        pieces.into_iter().rev().collect()
    }

    /// Whether the same notice has already been added since the model's last reply.
    pub fn awaits(&self, notice: &Event) -> bool {
        let Event::Notice { text } = notice else { return false };
        matches!(self.turns.last(), Some(Turn::User(parts)) if parts.contains(&Part::Text(text.clone())))
    }

    /// All that the model was given to read: messages, notices and results.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.turns.iter().map(inputs_of).flat_map(|(parts, results)| {
            let said = parts.iter().filter_map(|part| if let Part::Text(text) = part { Some(&**text) } else { None });
            said.chain(results.iter().map(|result| &*result.text))
        })
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::UserMessage { text, images, .. } | Event::Previewed { text, images, .. } => self.say(text, images),
            Event::Notice { text } | Event::SkillInvoked { text, .. } | Event::Recalled { text, .. } => {
                self.say(text, &[])
            }
            Event::ModelReplied { step, reply } => {
                let reply = self.sendable(*step, reply.clone());
                let placeholder = ToolResult { text: prompt!("no_result"), is_error: true, ..ToolResult::default() };
                let results = vec![placeholder; reply.calls.len()];
                let turn = Turn::Model(Exchange { step: *step, reply, results, ..Exchange::default() });
                self.tokens += turn_tokens(&turn);
                self.turns.push(turn);
            }
            Event::CallFinished { call, result, effect, .. } => {
                let exchange = self.turns.iter_mut().rev().find_map(|turn| match turn {
                    Turn::Model(exchange) if exchange.step == call.step => Some(exchange),
                    _ => None,
                });
                let Some(exchange) = exchange else { return };
                if let Some(Effect::Promoted(names)) = effect {
                    let new = names.iter().filter(|name| self.loaded_tools.insert((*name).clone()));
                    exchange.loaded_tools.extend(new.map(|name| (call.index(), name.clone())));
                }
                if let Some(slot) = exchange.results.get_mut(call.index()) {
                    self.tokens -= result_tokens(slot);
                    *slot = result.clone();
                    if slot.text.trim().is_empty() {
                        slot.text = "(no output)".into();
                    }
                    self.tokens += result_tokens(slot);
                }
            }
            Event::Compacted { compaction } => {
                self.compact(compaction);
                self.tokens = self.turns.iter().map(turn_tokens).sum();
                self.mark_changed_prefix();
            }
            Event::PromptSet { prompt } if self.system_prompt != Some(prompt.system.hash) => {
                self.system_prompt = Some(prompt.system.hash);
                self.mark_changed_prefix();
            }
            _ => {}
        }
    }

    fn mark_changed_prefix(&mut self) {
        for turn in &mut self.turns {
            if let Turn::Model(exchange) = turn {
                exchange.has_changed_prefix = true;
            }
        }
    }

    fn say(&mut self, text: &str, images: &[Image]) {
        let text = (!text.trim().is_empty()).then(|| Part::Text(text.into()));
        for part in text.into_iter().chain(images.iter().cloned().map(Part::Image)) {
            self.tokens += part_tokens(&part);
            match self.turns.last_mut() {
                Some(Turn::User(parts)) => parts.push(part),
                _ => self.turns.push(Turn::User(vec![part])),
            }
        }
    }

    /// Repairs a reply so that a strict provider accepts it back. The journal keeps the original.
    fn sendable(&mut self, step: u32, mut reply: Reply) -> Reply {
        reply.raw_text = String::new();
        if reply.text.trim().is_empty() {
            reply.text = if reply.calls.is_empty() { prompt!("no_reply") } else { String::new() };
        }
        for (index, call) in reply.calls.iter_mut().enumerate() {
            let is_usable = (1..=256).contains(&call.id.len()) && call.id.bytes().all(|byte| byte.is_ascii_graphic());
            let ours = (0..).map(|attempt| format!("call_{step}_{}_{attempt}", index + 1));
            let mut candidates = is_usable.then(|| call.id.clone()).into_iter().chain(ours);
            call.id = candidates.find(|id| self.call_ids.insert(id.clone())).unwrap_or_default();

            let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            call.name =
                if call.name.is_empty() { "unnamed".into() } else { call.name.chars().map(legal).take(64).collect() };
            if !arguments::is_object(&call.arguments) {
                call.arguments = "{}".into();
            }
        }
        reply
    }

    fn compact(&mut self, compaction: &Compaction) {
        match compaction {
            Compaction::ClearResults { through_step, longer_than, stub } => {
                let end = self.position(through_step + 1);
                for turn in self.turns.iter_mut().take(end) {
                    let Turn::Model(Exchange { step, results, .. }) = turn else { continue };
                    for (index, result) in results.iter_mut().enumerate() {
                        if result.text.len() > *longer_than || !result.images.is_empty() {
                            let call = CallId::at(*step, index);
                            let text = std::mem::replace(&mut result.text, stub.replace("{step}", &step.to_string()));
                            self.cleared.entry(call).or_insert(text);
                            result.images.clear();
                        }
                    }
                }
            }
            Compaction::Summarise { through_step, text, .. } => {
                let end = (self.position(*through_step) + 1).min(self.turns.len());
                let mut kept = self.turns.split_off(end);
                pass_on_loaded_tools(&mut self.turns, &mut kept);
                match kept.first_mut() {
                    Some(Turn::User(parts)) => parts.insert(0, Part::Text(text.clone())),
                    _ => kept.insert(0, Turn::User(vec![Part::Text(text.clone())])),
                }
                (self.turns, self.is_summarised) = (kept, true);
                self.cleared.retain(|call, _| call.step > *through_step);
                self.call_ids =
                    self.exchanges().flat_map(|exchange| &exchange.reply.calls).map(|call| call.id.clone()).collect();
            }
            Compaction::ShortenMessage { hash, text } => {
                for turn in &mut self.turns {
                    let Turn::User(parts) = turn else { continue };
                    let is_it = |part: &Part| matches!(part, Part::Text(whole) if Hash::of(whole.as_bytes()) == *hash);
                    parts.iter_mut().filter(|part| is_it(part)).for_each(|part| *part = Part::Text(text.clone()));
                }
            }
            Compaction::DropImages { from_step, stub } => self.drop_images(self.position(*from_step), usize::MAX, stub),
            Compaction::DropOldestImages { count, stub } => self.drop_images(0, *count, stub),
        }
    }

    /// Replaces up to `count` images, in the turns from `first` on.
    fn drop_images(&mut self, first: usize, mut count: usize, stub: &str) {
        for turn in self.turns.iter_mut().skip(first) {
            match turn {
                Turn::User(parts) => {
                    for part in parts.iter_mut().filter(|part| matches!(part, Part::Image(_))).take(count) {
                        (*part, count) = (Part::Text(stub.into()), count - 1);
                    }
                }
                Turn::Model(exchange) => {
                    for result in &mut exchange.results {
                        let dropped = result.images.drain(..count.min(result.images.len())).len();
                        if dropped > 0 {
                            (result.text, count) = (format!("{}\n{stub}", result.text), count - dropped);
                        }
                    }
                }
            }
        }
    }
}

/// Has the first result that is `kept` declare the tools that the `removed` turns loaded. Otherwise they would move to
/// the start of the prompt, and even that would have to be cached anew.
fn pass_on_loaded_tools(removed: &mut [Turn], kept: &mut [Turn]) {
    fn with_calls(turns: &mut [Turn]) -> impl Iterator<Item = &mut Exchange> {
        let exchanges = turns.iter_mut().filter_map(|turn| if let Turn::Model(it) = turn { Some(it) } else { None });
        exchanges.filter(|exchange| !exchange.results.is_empty())
    }
    if let Some(heir) = with_calls(kept).next() {
        let loaded = with_calls(removed).flat_map(|exchange| exchange.loaded_tools.drain(..));
        heir.loaded_tools.splice(..0, loaded.map(|(_, name)| (0, name)));
    }
}

/// What a turn gives the model to read: the parts of a user's turn, or the results of a reply's calls.
fn inputs_of(turn: &Turn) -> (&[Part], &[ToolResult]) {
    match turn {
        Turn::User(parts) => (parts, &[]),
        Turn::Model(exchange) => (&[], &exchange.results),
    }
}

pub fn turn_tokens(turn: &Turn) -> u64 {
    match turn {
        Turn::User(parts) => parts.iter().map(part_tokens).sum(),
        Turn::Model(Exchange { reply, results, .. }) => {
            let calls: u64 = reply.calls.iter().map(|call| FRAME_TOKENS + estimate_tokens(&call.arguments)).sum();
            let said = estimate_tokens(&reply.text) + estimate_tokens(&reply.reasoning);
            FRAME_TOKENS + said + calls + results.iter().map(result_tokens).sum::<u64>()
        }
    }
}

fn part_tokens(part: &Part) -> u64 {
    match part {
        Part::Text(text) => FRAME_TOKENS + estimate_tokens(text),
        Part::Image(_) => IMAGE_TOKENS,
    }
}

fn result_tokens(result: &ToolResult) -> u64 {
    FRAME_TOKENS + estimate_tokens(&result.text) + IMAGE_TOKENS * result.images.len() as u64
}
