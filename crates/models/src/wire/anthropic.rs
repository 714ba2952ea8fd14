//! Anthropic's Messages. A reply's `opaque` is its [`Layout`].

use chital_protocol::{Finish, ToolCall, Usage};
use serde_json::{Map, Value, json};

use super::{
    Decoder, Draft, Prompt, check_room,
    history::{Input, Message, Output, Picture, Piece},
    json::{Array, Lenient, Object},
    lacks,
    layout::{self, Block, Layout},
};
use crate::{failure::Failure, frames::Flow, lessons::Lesson};

const SMALLEST_BUDGET: u32 = 1_024;

/// The models from before adaptive thinking, which need a budget.
const BUDGETED: [&str; 6] = ["claude-3", "-4-0", "-4-1", "-4-5", "-4-2025", "-4@"];

pub fn write(prompt: &Prompt, body: &mut Object) {
    body.fields(&settings(prompt));
    let caches = prompt.config.prompt_caching != Some(false);
    let tools = prompt.request.tools;
    if !tools.is_empty() {
        let mut list = body.array("tools");
        for (index, tool) in tools.iter().enumerate() {
            let mut entry = list.object();
            entry
                .field("name", &tool.name)
                .field("description", &tool.description)
                .field("input_schema", &tool.parameters);
            mark(&mut entry, caches && index + 1 == tools.len());
        }
    }
    if let Some(system) = prompt.system() {
        mark(body.array("system").object().field("type", "text").field("text", system), caches);
    }
    let mut messages = body.array("messages");
    for (index, message) in prompt.messages.iter().enumerate() {
        let mut entry = messages.object();
        match message {
            // The last mark writes the cache. The one before it is where the previous request ended: the provider
            // looks back only 20 blocks from a mark, which one batch of calls can exceed.
            Message::Input(input) => {
                let is_marked = caches && index + 3 >= prompt.messages.len();
                write_input(input, is_marked, &mut entry.field("role", "user").array("content"));
            }
            Message::Output(output) => write_output(output, &mut entry.field("role", "assistant").array("content")),
        }
    }
    drop(messages);
    if let Some(choice) = prompt.tool_choice("none", "any") {
        body.object("tool_choice").field("type", choice);
    }
}

fn settings(prompt: &Prompt) -> Value {
    let config = prompt.config;
    let max_tokens = prompt.tuning.max_tokens.unwrap_or_else(|| config.default_output());
    let needs_budget = config.thinking_budget.is_some() || !config.is_named(&["claude"]) || config.is_named(&BUDGETED);
    let thinking = match prompt.thinking() {
        None => Value::Null,
        Some(true) if prompt.lessons.has(Lesson::ThinkingBlockRequired) && is_in_thoughtless_loop(prompt) => {
            Value::Null
        }
        Some(true) if !needs_budget => json!({"type": "adaptive"}),
        Some(true) if max_tokens > SMALLEST_BUDGET => {
            let budget = config.thinking_budget.unwrap_or(max_tokens / 5 * 4).clamp(SMALLEST_BUDGET, max_tokens - 1);
            json!({"type": "enabled", "budget_tokens": budget})
        }
        Some(_) => json!({"type": "disabled"}),
    };
    let thinks = !thinking.is_null() && thinking["type"] != "disabled";
    prompt.settings(json!({
        "model": config.model,
        "stream": true,
        "max_tokens": max_tokens,
        "temperature": prompt.temperature().filter(|_| !thinks).map(|temperature| temperature.min(1.0)),
        "thinking": thinking,
        "output_config": prompt.effort().map(|effort| json!({"effort": effort})),
    }))
}

/// Whether the replies since the last answer began without thinking, as when another model started them.
fn is_in_thoughtless_loop(prompt: &Prompt) -> bool {
    let outputs = prompt.messages.iter().rev().filter_map(|message| match message {
        Message::Output(output) => Some(output),
        Message::Input(_) => None,
    });
    outputs.take_while(|output| !output.calls.is_empty()).last().is_some_and(|first| first.opaque.is_null())
}

fn mark(block: &mut Object, is_marked: bool) {
    if is_marked {
        block.object("cache_control").field("type", "ephemeral");
    }
}

fn write_input(input: &Input, is_marked: bool, content: &mut Array) {
    for (index, result) in input.results.iter().enumerate() {
        let mut block = content.object();
        block.field("type", "tool_result").field("tool_use_id", &result.call.id);
        if result.pictures.is_empty() {
            block.field("content", &result.text);
        } else {
            let mut inner = block.array("content");
            if !result.text.trim_start().is_empty() {
                inner.object().field("type", "text").field("text", &result.text);
            }
            result.pictures.iter().for_each(|picture| write_picture(picture, &mut inner.object()));
        }
        // An error result may hold nothing but text.
        block.optional("is_error", (result.is_error && result.pictures.is_empty()).then_some(true));
        mark(&mut block, is_marked && input.pieces.is_empty() && index + 1 == input.results.len());
    }
    for (index, piece) in input.pieces.iter().enumerate() {
        let mut block = content.object();
        match piece {
            Piece::Text(text) => _ = block.field("type", "text").field("text", text),
            Piece::Picture(picture) => write_picture(picture, &mut block),
        }
        mark(&mut block, is_marked && index + 1 == input.pieces.len());
    }
}

fn write_picture(picture: &Picture, block: &mut Object) {
    let mut source = block.field("type", "image").object("source");
    source.field("type", "base64").field("media_type", picture.media_type);
    source.field("data", format_args!("{}", picture.base64()));
}

fn write_output(output: &Output, content: &mut Array) {
    for block in layout::blocks(output) {
        let mut entry = content.object();
        match block {
            Block::Text(text, _) => entry.field("type", "text").field("text", text),
            Block::Thought(text, signature) => {
                entry.field("type", "thinking").field("thinking", text).fields(signature)
            }
            Block::Verbatim(block) => entry.fields(block),
            Block::Call(call, _) => {
                entry.field("type", "tool_use").field("id", &call.id).field("name", call.name);
                entry.field("input", call.arguments_object())
            }
        };
    }
}

#[derive(Default)]
pub struct Reader {
    blocks: Vec<(u64, Open)>,
    /// Later frames restate only the counts that changed.
    usage: Map<String, Value>,
    has_started: bool,
    has_stopped: bool,
    stray: Value,
}

enum Open {
    Text { bytes: usize },
    Thought { bytes: usize, signature: String },
    Call { call: ToolCall, streamed: String },
    Redacted(Value),
    Unknown,
}

impl Decoder for Reader {
    fn frame(&mut self, frame: &Value, draft: &mut Draft) -> Result<Flow, Failure> {
        let index = frame["index"].count();
        match frame["type"].text() {
            "message_start" => self.read_message(&frame["message"], draft)?,
            "content_block_start" => self.open(index, &frame["content_block"], draft)?,
            "content_block_delta" => self.extend(index, &frame["delta"], draft)?,
            "message_delta" => self.read_ending(&frame["delta"], &frame["usage"], draft),
            "message_stop" => return Ok(Flow::Ended),
            "message" => return self.read_message(frame, draft).map(|()| Flow::Ended),
            _ if !self.has_started => self.stray = frame.clone(),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(&mut self, is_marked: bool, draft: &mut Draft) -> Result<(), Failure> {
        if !self.has_started && (is_marked || !self.stray.is_null()) {
            return Err(lacks("message", &self.stray));
        }
        if !is_marked && !self.has_stopped {
            return Err(Failure::cut());
        }
        let mut layout = Layout::default();
        for (_, block) in self.blocks.drain(..) {
            match block {
                Open::Text { bytes } => layout.text(bytes, Map::new()),
                Open::Thought { bytes, signature } => {
                    layout.thought(bytes, Map::from_iter([("signature".into(), signature.into())]));
                }
                Open::Redacted(block) => layout.verbatim(block),
                Open::Call { call, streamed } => {
                    layout.call(Map::new());
                    draft.reply.calls.push(if streamed.is_empty() {
                        call
                    } else {
                        ToolCall { arguments: streamed, ..call }
                    });
                }
                Open::Unknown => {}
            }
        }
        draft.reply.opaque = layout.into_opaque();
        let count = |key| self.usage.get(key).map_or(0, Lenient::count);
        let (cached_tokens, cache_write_tokens) =
            (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
        let input_tokens = count("input_tokens").saturating_add(cached_tokens).saturating_add(cache_write_tokens);
        draft.reply.usage = Usage {
            input_tokens,
            output_tokens: count("output_tokens"),
            cached_tokens,
            cache_write_tokens,
            estimated: false,
        };
        Ok(())
    }
}

impl Reader {
    fn read_message(&mut self, message: &Value, draft: &mut Draft) -> Result<(), Failure> {
        self.has_started = true;
        self.read_ending(message, &message["usage"], draft);
        (0..).zip(message["content"].list()).try_for_each(|(index, block)| self.open(index, block, draft))
    }

    fn read_ending(&mut self, ending: &Value, usage: &Value, draft: &mut Draft) {
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| count.count() > 0);
        self.usage.extend(counts.map(|(key, count)| (key.clone(), count.clone())));
        self.has_stopped |= !ending["stop_reason"].is_blank();
        match ending["stop_reason"].text() {
            "max_tokens" | "model_context_window_exceeded" => draft.reply.finish = Finish::Length,
            "refusal" => draft.reply.finish = Finish::Filtered,
            _ => {}
        }
    }

    fn open(&mut self, index: u64, block: &Value, draft: &mut Draft) -> Result<(), Failure> {
        check_room(self.blocks.len())?;
        self.has_started = true;
        let open = match block["type"].text() {
            "text" => Open::Text { bytes: 0 },
            "thinking" => Open::Thought { bytes: 0, signature: String::new() },
            "redacted_thinking" => Open::Redacted(block.clone()),
            "tool_use" => {
                let (id, name) = (block["id"].text().into(), block["name"].text().into());
                let call = ToolCall { id, name, arguments: block["input"].arguments(), opaque: None };
                Open::Call { call, streamed: String::new() }
            }
            _ => Open::Unknown,
        };
        self.blocks.push((index, open));
        // A block's opening and its deltas name their fields alike.
        self.extend(index, block, draft)
    }

    fn extend(&mut self, index: u64, delta: &Value, draft: &mut Draft) -> Result<(), Failure> {
        let Some((_, block)) = self.blocks.iter_mut().rfind(|(at, _)| *at == index) else {
            return Err(Failure::Malformed(format!("block {index} goes on without having begun")));
        };
        match block {
            Open::Text { bytes } => {
                *bytes += delta["text"].text().len();
                draft.text(delta["text"].text());
            }
            Open::Thought { bytes, signature } => {
                *bytes += delta["thinking"].text().len();
                signature.push_str(delta["signature"].text());
                draft.reasoning(delta["thinking"].text());
            }
            Open::Call { streamed, .. } => streamed.push_str(delta["partial_json"].text()),
            Open::Redacted(_) | Open::Unknown => {}
        }
        Ok(())
    }
}
