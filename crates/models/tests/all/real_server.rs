//! Against a real llama-server. docs/models.md says how to run these.

use std::{net::TcpListener, process::Stdio, time::Duration};

use chital_models::{ErrorKind, Model, Models, discover};
use chital_protocol::{Part, Reply, ToolCall, ToolChoice, ToolSpec, Turn};
use serde_json::json;

use crate::rig::*;

struct Setup {
    program: String,
    weights: String,
    arguments: Vec<String>,
}

fn setup() -> Setup {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let template =
        std::env::var("CHITAL_TEST_TEMPLATE").into_iter().flat_map(|file| ["--chat-template-file".into(), file]);
    let arguments = template.chain(["--threads".into(), "1".into()]).collect();
    Setup { program: variable("CHITAL_TEST_LLAMA_SERVER"), weights: variable("CHITAL_TEST_GGUF"), arguments }
}

/// Two worked examples come first, so that even a tiny model makes the call.
async fn sums_with_a_tool(model: &Model) {
    let mut talk = Talk::new("count the lines in /tmp/a.txt with code");
    let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
    talk.tools = vec![ToolSpec { name: "bash".into(), description: "Run a shell command".into(), parameters }];
    let examples = [
        ("wc -l /tmp/a.txt", "7", "It has 7 lines.", "sum the numbers in /tmp/b.csv with code"),
        ("awk '{s+=$1} END {print s}' /tmp/b.csv", "10", "The sum is 10.", "sum the numbers in /tmp/n.csv with code"),
    ];
    for (command, result, answer, next) in examples {
        let arguments = json!({"command": command}).to_string();
        let call = ToolCall { id: format!("call_{result}"), name: "bash".into(), arguments, opaque: None };
        talk.add(Reply { calls: vec![call], ..Reply::default() }).results[0].text = result.into();
        talk.add(Reply { text: answer.into(), ..Reply::default() });
        talk.say(next);
    }
    let reply = talk.ask(model).await.unwrap();
    println!("{}: {:?} {:?}", reply.origin, calls(&reply), reply.usage);
    assert_says(&reply.calls[0].arguments, &["/tmp/n.csv"]);
    talk.add(reply).results[0].text = "42".into();
    let reply = talk.ask(model).await.unwrap();
    println!("{}: {:?} {:?}", reply.origin, reply.text, reply.usage);
    assert_says(&reply.text, &["42"]);
    assert!(reply.usage.cached_tokens > reply.usage.input_tokens / 2 && talk.warnings().is_empty());

    talk.tool_choice = ToolChoice::None;
    assert_eq!(talk.ask(model).await.unwrap().calls, []);
    talk.turns = vec![Turn::User(vec![Part::Text("one two three ".repeat(2_000))])];
    assert_eq!(talk.ask(model).await.unwrap_err().kind, ErrorKind::ContextOverflow { window: Some(2048) });
}

#[tokio::test]
#[ignore = "needs llama-server and a model"]
async fn a_running_server_is_discovered_and_works_in_each_of_its_formats() {
    let Setup { program, weights, arguments } = setup();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = tokio::process::Command::new(program);
    server.args(["-m", &weights, "--host", "127.0.0.1", "--port", &port, "--jinja", "-c", "2048", "-np", "1"]);
    let mut server = server.args(arguments).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let (_socket, dead) = dead_port();
    let found = loop {
        assert_eq!(server.try_wait().unwrap(), None);
        match discover(None, &env(&[("OLLAMA_HOST", &dead), ("LLAMA_ARG_PORT", &port)])).await {
            Ok(found) => break found,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    assert_eq!(found.context_window, Some(2048));
    for protocol in ["openai-chat", "anthropic", "openai-responses"] {
        let settings = json!({"protocol": protocol, "base_url": found.base_url, "temperature": 0, "max_tokens": 100});
        sums_with_a_tool(&offline(settings)).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server and a model"]
async fn local_runs_a_gguf_file() {
    let Setup { program, weights, arguments } = setup();
    let config = config(json!({
        "protocol": "local", "model": weights, "server_path": program, "server_args": arguments,
        "context_window": 2048, "temperature": 0, "max_tokens": 100,
    }));
    let cache = tempfile::tempdir().unwrap();
    sums_with_a_tool(&first(&Models::new(vec![config], cache.path(), &env(&[])).unwrap())).await;
}
