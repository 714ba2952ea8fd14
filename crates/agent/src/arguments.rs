//! Parses a tool call's arguments. It tolerates common mistakes, and its errors tell the model how to fix the call.

use chital_protocol::{ToolSpec, prompt, text};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::ToolError;

/// DeerFlow's tools take a `description` to show to the user, so every tool accepts one.
const ALWAYS_ACCEPTED: &str = "description";

#[derive(Default)]
pub struct Arguments {
    values: Map<String, Value>,
    /// The tool's name and parameters, for error messages.
    usage: String,
}

pub fn is_object(text: &str) -> bool {
    serde_json::from_str::<Map<String, Value>>(text).is_ok()
}

impl Arguments {
    /// `may_be_cut` says that the reply hit its output limit in this call. A truncated call is never repaired.
    pub fn new(raw: &str, spec: &ToolSpec, may_be_cut: bool) -> Result<Self, ToolError> {
        let usage = usage(spec);
        let mut values: Map<String, Value> = match serde_json::from_str(raw) {
            Ok(values) => values,
            Err(_) if raw.trim().is_empty() && !may_be_cut => Map::new(),
            Err(error) if may_be_cut || error.is_eof() => return Err(prompt!("call_cut_off", bytes = raw.len()).into()),
            Err(error) => {
                // The conversation will show `{}` in place of these arguments, so the error quotes them.
                let received = text::without_middle(raw, 400);
                return Err(prompt!("arguments_not_json", error = error, received = received, usage = usage).into());
            }
        };
        let Some(known) = spec.parameters["properties"].as_object() else { return Ok(Self { values, usage }) };

        let takes_others = spec.parameters.get("additionalProperties").is_some_and(|others| *others != false);
        values.retain(|name, value| {
            !value.is_null() && (name != ALWAYS_ACCEPTED || takes_others || known.contains_key(name))
        });
        for (name, value) in &mut values {
            let Some(schema) = known.get(name) else {
                if takes_others {
                    continue;
                }
                let hint = nearest(name, &known.keys().map(String::as_str).collect::<Vec<_>>());
                let name = text::one_line(name, 80);
                return Err(prompt!("unknown_argument", name = name, hint = hint, usage = usage).into());
            };
            // Smaller models quote numbers, booleans and lists.
            if let Value::String(quoted) = value
                && schema["type"].as_str().is_some_and(|wanted| wanted != "string")
                && let Ok(unquoted) =
                    serde_json::from_str(quoted).or_else(|_| serde_json::from_str(&quoted.to_lowercase()))
            {
                *value = unquoted;
            }
        }
        // A quoted null must be absent too, or a tool's `actions` would see an argument that its `call` does not.
        values.retain(|_, value| !value.is_null());
        Ok(Self { values, usage })
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.values.insert(name.into(), value.into());
    }

    /// The value of a string argument, or each string of a list argument.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = String> {
        let value = self.values.get(name).unwrap_or(&Value::Null);
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter_map(|value| value.as_str().map(String::from))
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, ToolError> {
        serde_path_to_error::deserialize(Value::Object(self.values)).map_err(|error| {
            prompt!("bad_argument", error = text::without_middle(&error.to_string(), 400), usage = self.usage).into()
        })
    }
}

/// Such as `read_file(path: string, start_line?: integer)`.
fn usage(spec: &ToolSpec) -> String {
    let required = spec.parameters["required"].as_array();
    let parameter = |(name, schema): (&String, &Value)| {
        let mark = if required.is_some_and(|names| names.iter().any(|required| required == name)) { "" } else { "?" };
        format!("{name}{mark}: {}", schema["type"].as_str().unwrap_or("any"))
    };
    let mut parameters = spec.parameters["properties"].as_object().into_iter().flatten().map(parameter);
    format!("{}({})", spec.name, parameters.join(", "))
}

/// ` Did you mean `x`?`, or nothing if no name comes close.
pub fn nearest(wrong: &str, names: &[&str]) -> String {
    let wrong = text::head(wrong, 80).to_lowercase();
    let score = |name: &str| if wrong.contains(name) { 1.0 } else { strsim::jaro_winkler(&wrong, name) };
    let best = names.iter().map(|name| (score(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(score, _)| *score > 0.8).map_or(String::new(), |(_, name)| format!(" Did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quoted_null_is_absent_unless_text_is_wanted() {
        let parameters = json!({"properties": {"text": {"type": "string"}, "keys": {"type": "array"}}});
        let spec = ToolSpec { name: "terminal".into(), description: String::new(), parameters };
        let Ok(arguments) = Arguments::new(r#"{"text": "null", "keys": "NULL"}"#, &spec, false) else {
            panic!("the arguments were refused");
        };
        assert_eq!((arguments.get("text"), arguments.get("keys")), (Some(&json!("null")), None));
    }
}
