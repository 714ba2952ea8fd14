//! What must hold in every wire format.

use chital_models::ErrorKind;
use chital_protocol::{Reply, ToolChoice};
use chital_testkit::{Answer, ScriptedModel};
use serde_json::{Value, json};

use crate::{anthropic, other_formats::*, rig::*};

const PROTOCOLS: [&str; 5] = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"];

/// A stream that says `中🦌` and calls `ls`.
fn sample(protocol: &str) -> String {
    let function = json!({"name": "ls", "arguments": {}});
    match protocol {
        "openai-chat" => {
            let call = delta(json!({"tool_calls": [{"id": "a", "function": function}]}));
            events([delta(json!({"content": "中🦌"})), call, finish("stop")]) + "data: [DONE]\n\n"
        }
        "openai-responses" => response_stream(&[
            json!({"type": "message", "content": [{"text": "中🦌"}]}),
            json!({"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"}),
        ]),
        "anthropic" => {
            let call = json!([{"type": "tool_use", "id": "a", "name": "ls", "input": {}}]);
            anthropic::stream(json!([[{"type": "text"}, {"text": "中🦌"}], call]), "tool_use")
        }
        "gemini" => {
            let call = json!([{"functionCall": {"id": "a", "name": "ls", "args": {}}}]);
            events([gemini_frame(json!([{"text": "中🦌"}]), None), gemini_frame(call, Some("STOP"))])
                .replace('\n', "\r\n")
        }
        _ => {
            let last = json!({"message": {"tool_calls": [{"id": "a", "function": function}]}, "done": true});
            format!("{}\n{last}\n", json!({"message": {"content": "中🦌"}}))
        }
    }
}

#[track_caller]
fn assert_is_sample(reply: &Reply) {
    assert_eq!((reply.text.as_str(), calls(reply)), ("中🦌", vec![("a", "ls", "{}")]));
}

#[tokio::test]
async fn a_stream_may_be_split_at_any_byte() {
    for protocol in PROTOCOLS {
        let server = ScriptedModel::start(|seen| {
            let stream = sample(&seen.headers["protocol"]);
            Answer::pieces(<[&[u8]; 2]>::from(stream.as_bytes().split_at(seen.number)))
        });
        let model = model(&server, json!({"protocol": protocol, "headers": {"protocol": protocol}, "max_retries": 0}));
        for _ in 0..sample(protocol).len() {
            let talk = Talk::new("Go.");
            assert_is_sample(&talk.ask(&model).await.unwrap());
            assert_eq!(talk.shown(), "中🦌");
        }
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_is_never_taken_for_a_reply() {
    for protocol in PROTOCOLS {
        let stream = sample(protocol);
        let length = stream.len();
        let server = ScriptedModel::start(move |seen| Answer::raw(&stream.as_bytes()[..seen.number]));
        let model = model(&server, json!({"protocol": protocol, "max_retries": 0}));
        for offset in 0..length {
            match Talk::new("Go.").ask(&model).await {
                Ok(reply) => assert_is_sample(&reply),
                Err(error) => assert_eq!(error.kind, ErrorKind::Unavailable, "{protocol} at {offset}: {error}"),
            }
        }
    }
}

#[tokio::test]
async fn recordings_of_llama_server_parse_when_they_come_a_byte_at_a_time() {
    let read = async |protocol: &str, recording: &[u8]| {
        outcome(json!({"protocol": protocol}), Answer::pieces(recording.chunks(1))).await.unwrap()
    };
    let recordings: [(_, &[u8], _); 3] = [
        ("openai-chat", include_bytes!("../fixtures/chat-completions-tool-call.sse"), 185),
        ("anthropic", include_bytes!("../fixtures/messages-tool-call.sse"), 399),
        ("openai-responses", include_bytes!("../fixtures/responses-tool-call.sse"), 399),
    ];
    for (protocol, recording, cached) in recordings {
        let Reply { calls, usage, .. } = read(protocol, recording).await;
        let arguments = r#"{"command": "awk '{s+=$1} END {print s}' /mnt/user-data/uploads/n.csv"}"#;
        assert_eq!((calls.len(), &*calls[0].name, &*calls[0].arguments), (1, "bash", arguments));
        assert_eq!((usage.input_tokens, usage.output_tokens, usage.cached_tokens), (400, 53, cached));
    }
    assert_eq!(
        read("openai-chat", include_bytes!("../fixtures/chat-completions-text.sse")).await.text,
        "The sum is 42."
    );
}

#[tokio::test]
async fn each_request_extends_the_one_before_it() {
    for protocol in PROTOCOLS {
        let server = serve(vec![Answer::raw(sample(protocol))]);
        let model = model(&server, json!({"protocol": protocol, "prompt_caching": false, "supports_vision": true}));
        let mut talk = Talk::new("Go.");
        talk.step(&model).await;
        talk.step(&model).await;
        let image = talk.image();
        talk.add(foreign(&["x:1"])).results[0].images.push(image);
        talk.say("Hurry.");
        talk.step(&model).await;
        talk.step(&model).await;
        for pair in server.requests().windows(2) {
            assert!(pair[1].bytes.starts_with(pair[0].bytes.strip_suffix(b"]}").unwrap()), "{protocol}");
        }
    }
}

#[test]
fn the_system_prompt_comes_once_and_before_the_conversation() {
    let mut talk = Talk::new("Go.");
    talk.add(foreign(&["a"]));
    talk.say("<runtime>A reminder.</runtime>");
    for protocol in PROTOCOLS {
        let body = talk.body(&offline(json!({"protocol": protocol}))).to_string();
        let (before, conversation) = body.split_once("Go.").unwrap();
        assert_eq!(before.matches("Be brief.").count(), 1, "{body}");
        assert!(conversation.contains("A reminder.") && !conversation.contains("system"), "{body}");
    }
}

#[test]
fn forbidding_calls_keeps_the_prefix_wherever_the_format_can() {
    let ways = [
        ("openai-chat", "/tool_choice", json!("none")),
        ("openai-responses", "/tool_choice", json!("none")),
        ("anthropic", "/tool_choice/type", json!("none")),
        ("gemini", "/toolConfig/functionCallingConfig/mode", json!("NONE")),
    ];
    let (free, mut bound) = (Talk::new("Go."), Talk::new("Go."));
    bound.tool_choice = ToolChoice::None;
    for (protocol, place, expected) in ways {
        let model = offline(json!({"protocol": protocol}));
        assert_eq!(bound.body(&model).pointer(place), Some(&expected));
        assert!(
            model
                .request_body(bound.request())
                .starts_with(model.request_body(free.request()).strip_suffix(b"}").unwrap())
        );
    }
    assert_eq!(bound.body(&offline(json!({"protocol": "ollama"})))["tools"], Value::Null);
}

#[test]
fn another_providers_reasoning_stays_behind_and_its_ids_are_made_legal() {
    let long = "x".repeat(41);
    let mut talk = Talk::new("Go.");
    talk.add(foreign(&["functions.ls:0", "functions.ls:1", &long, "plain_id-1"]));
    for protocol in PROTOCOLS {
        let body = talk.body(&offline(json!({"protocol": protocol}))).to_string();
        assert!(!body.contains("private") && !body.contains("functions.ls") && !body.contains(&long), "{body}");
        assert_eq!(body.matches("plain_id-1").count(), if protocol == "gemini" { 0 } else { 2 });
    }
    assert_eq!(chital_testkit::history_fault(&talk.body(&offline(json!({})))), None);
}

#[tokio::test]
async fn a_provider_gets_its_own_odd_ids_back() {
    let call = json!({"id": "functions.ls:0", "function": {"name": "ls", "arguments": "{}"}});
    let server = serve(vec![chat_stream([delta(json!({"tool_calls": [call]}))])]);
    let (model, mut talk) = (model(&server, json!({})), Talk::new("Go."));
    talk.step(&model).await;
    assert_eq!(talk.body(&model)["messages"][3]["tool_call_id"], "functions.ls:0");
}

#[tokio::test]
async fn frames_of_the_wrong_shape_never_cause_a_panic() {
    let odd = [json!(null), json!(-1), json!(u64::MAX), json!("é"), json!([1]), json!({"a": []})];
    for protocol in PROTOCOLS {
        let frames: Vec<Value> = sample(protocol)
            .lines()
            .filter_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok())
            .collect();
        let mut streams = Vec::new();
        for place in places(&json!(frames), String::new()) {
            for value in &odd {
                let mut frames = json!(frames);
                *frames.pointer_mut(&place).unwrap() = value.clone();
                streams.push(Answer::raw(events(frames.as_array().unwrap().clone())));
            }
        }
        let count = streams.len();
        let server = serve(streams);
        let model = model(&server, json!({"protocol": protocol, "max_retries": 0}));
        for _ in 0..count {
            let mut talk = Talk::new("Go.");
            if let Ok(reply) = talk.ask(&model).await {
                talk.add(reply);
                talk.body(&model);
            }
        }
    }
}

/// A pointer to everything inside `value`.
fn places(value: &Value, at: String) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (format!("{at}/{index}"), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, item)| (format!("{at}/{key}"), item)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(at, child)| places(child, at.clone()).into_iter().chain([at])).collect()
}

#[tokio::test]
async fn connections_are_reused() {
    let server = serve(vec![Answer::text("Hi")]);
    let (model, talk) = (model(&server, json!({})), Talk::new("Go."));
    for _ in 0..40 {
        talk.ask(&model).await.unwrap();
    }
    let ports: std::collections::HashSet<_> = server.requests().iter().map(|seen| seen.peer_port).collect();
    assert!(ports.len() <= 10, "{} connections", ports.len());
}
