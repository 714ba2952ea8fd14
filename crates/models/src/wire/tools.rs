//! Decides how tools are declared, so that loading one does not change the start of the prompt, which is cached.
//!
//! A tool that `tool_search` loads is declared at that point of the conversation. Some providers have a form for that.
//! The others get its schema as text, and the model calls it through `call_tool`, which is declared from the start.
//! Such calls are unwrapped as they arrive, and wrapped again when they are sent back.

use std::borrow::Cow;

use chital_protocol::{CALL_TOOL, Exchange, TOOL_SEARCH, ToolCall, ToolSpec, Turn, prompt};
use serde_json::{Value, json};

use super::{json::Lenient, schema};
use crate::{
    Protocol, Provider,
    backend::Query,
    quirks::{Quirk, Quirks},
    settings::Settings,
};

/// How a loaded tool is declared.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    /// It is added to the list of tools.
    Listed,
    Native,
    Wrapped,
}

pub struct Tools<'a> {
    pub loading: Loading,
    /// The tools at the start of the prompt.
    pub listed: Vec<Cow<'a, ToolSpec>>,
    /// The tools that are declared where the conversation loaded them.
    pub loaded: Vec<&'a ToolSpec>,
}

impl<'a> Tools<'a> {
    pub fn new(query: Query<'a>, settings: &Settings, protocol: Protocol, quirks: &Quirks) -> Self {
        let request = query.request;
        let has = |name: &str| request.tools.iter().any(|tool| tool.name == name);
        let is_native = settings.has(|facts| facts.loads_tools)
            && !quirks.has(Quirk::NoLoadedTools)
            && !quirks.has(Quirk::RefusedField("beta"));
        let loading = match protocol {
            _ if !has(TOOL_SEARCH) || has(CALL_TOOL) || query.tuning.is_lean => Loading::Listed,
            Protocol::Anthropic | Protocol::OpenaiResponses if is_native => Loading::Native,
            _ => Loading::Wrapped,
        };
        // Claude's form takes the place of a result, so it is only for a result of `tool_search`. Any tool that the
        // conversation cannot declare is listed.
        let needs_own_result = loading == Loading::Native && protocol == Protocol::Anthropic;
        let mut names = Vec::new();
        for turn in request.turns.iter().filter(|_| loading != Loading::Listed) {
            let Turn::Model(Exchange { reply, loaded_tools, .. }) = turn else { continue };
            let is_search = |index: &usize| reply.calls.get(*index).is_some_and(|call| call.name == TOOL_SEARCH);
            let declared = loaded_tools.iter().filter(|(index, _)| !needs_own_result || is_search(index));
            names.extend(declared.map(|(_, name)| name));
        }
        let (loaded, listed): (Vec<_>, Vec<_>) = request.tools.iter().partition(|tool| names.contains(&&tool.name));
        let needs_plain_schemas = quirks.has(Quirk::PlainSchemas)
            || settings.vendor == Some(Provider::Moonshot)
            || settings.model_contains(&["kimi", "moonshot"]);
        let adapt = |tool: &'a ToolSpec| match needs_plain_schemas {
            true => Cow::Owned(ToolSpec { parameters: schema::plain(&tool.parameters), ..tool.clone() }),
            false => Cow::Borrowed(tool),
        };
        let wrapper = (loading == Loading::Wrapped).then(|| Cow::Owned(call_tool()));
        Self { loading, listed: listed.into_iter().map(adapt).chain(wrapper).collect(), loaded }
    }

    /// The tools to declare after the call with this index.
    pub fn loaded_by(&self, exchange: &Exchange, call: usize) -> Vec<&'a ToolSpec> {
        let names = exchange.loaded_tools.iter().filter(|(index, _)| *index == call);
        names.filter_map(|(_, name)| self.loaded.iter().copied().find(|tool| tool.name == *name)).collect()
    }

    /// Turns a call of `call_tool` into the call that it stands for. A malformed one is left for the agent to refuse.
    pub fn unwrap(&self, call: &mut ToolCall) {
        if self.loading == Loading::Listed || call.name != CALL_TOOL {
            return;
        }
        let Ok(Value::Object(mut given)) = serde_json::from_str(&call.arguments) else { return };
        let Some(Value::String(name)) = given.shift_remove("name") else { return };
        call.name = name;
        // Models sometimes write the tool's arguments beside its name.
        call.arguments = given.shift_remove("arguments").unwrap_or(given.into()).arguments();
    }
}

pub fn call_tool() -> ToolSpec {
    let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["name", "arguments"]});
    ToolSpec { name: CALL_TOOL.into(), description: prompt!("call_tool"), parameters }
}

/// The arguments of `call_tool` for a call whose own `arguments` are a JSON object.
pub fn wrap(name: &str, arguments: &str) -> String {
    format!(r#"{{"name":{},"arguments":{arguments}}}"#, json!(name))
}

pub fn describe(tools: &[&ToolSpec]) -> String {
    let lines: Vec<String> = tools.iter().map(|tool| json!(tool).to_string()).collect();
    prompt!("loaded_tools", tools = lines.join("\n"))
}
