//! Fuzz targets for Chital's own parsers. Each target panics if a property that must hold for all inputs fails.
//!
//! A target is named `AREA/PARSER`. `seeds/NAME/` holds its starting inputs, and inputs that once failed.
//! `scripts/fuzz` runs the targets under libFuzzer, and the tests replay the seeds.
#![allow(clippy::unwrap_used)]

mod files;
mod models;
mod policy;
mod sandbox;
mod settings;
mod texts;

use std::borrow::Cow;

use serde_json::json;

pub type Target = fn(&[u8]);

pub const TARGETS: &[(&str, Target)] = &[
    ("agent/arguments", texts::arguments),
    ("chats/markup", texts::markup),
    ("documents/docx", files::docx),
    ("documents/mail", files::mail),
    ("documents/pptx", files::pptx),
    ("mcp/import", settings::mcp_import),
    ("mcp/schema", settings::mcp_schema),
    ("media/wav", files::wav),
    ("memory/dates", texts::dates),
    ("memory/import", files::memory_import),
    ("models/anthropic", |body| models::stream(json!({"protocol": "anthropic"}), body)),
    ("models/chat", |body| models::stream(json!({"protocol": "openai-chat"}), body)),
    ("models/gemini", |body| models::stream(json!({"protocol": "gemini"}), body)),
    ("models/ollama", |body| models::stream(json!({"protocol": "ollama"}), body)),
    ("models/responses", |body| models::stream(json!({"protocol": "openai-responses"}), body)),
    ("models/written-calls", models::written_calls),
    ("policy/patterns", policy::patterns),
    ("policy/shell", policy::shell),
    ("protocol/text", texts::truncation),
    ("runtime/config", settings::config),
    ("sandbox/wire", sandbox::wire),
    ("skills/document", settings::skill),
    ("web/html", files::html),
    ("workspace/paths", files::paths),
];

fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// A chunk size from 1 to 7. It is derived from the input, so that a failure can be reproduced.
fn piece_size(input: &[u8]) -> usize {
    input.len() % 7 + 1
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}
