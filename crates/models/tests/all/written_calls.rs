//! Calls that a model writes as text.

use chital_models::extract_written_calls;
use chital_protocol::Reply;
use chital_testkit::Answer;
use serde_json::{Value, json};

use crate::rig::*;

const BARE: &str = "<function=ls><parameter=path>.</parameter></function></tool_call>";

async fn read(text: &str) -> (Reply, String) {
    let talk = Talk::new("Go.");
    let reply = talk.ask(&model(&serve(vec![Answer::text(text)]), json!({"text_tool_calls": true}))).await.unwrap();
    (reply, talk.shown())
}

#[tokio::test]
async fn written_calls_are_read_from_the_stream_only_for_a_model_that_opts_in() {
    let reply = outcome(json!({}), Answer::text(BARE)).await.unwrap();
    assert!(reply.calls.is_empty() && extract_written_calls(&reply.text, &Talk::new("Go.").tools).1.len() == 1);

    let (reply, shown) = read(&format!("Looking.\n{BARE}")).await;
    assert_eq!((calls(&reply), &*reply.text, &*shown), (vec![("", "ls", r#"{"path":"."}"#)], "Looking.", "Looking."));
}

#[tokio::test]
async fn both_forms_are_read_and_values_take_their_types_from_the_schema() {
    let tagged = "<tool_call>\n<function=ls>\n<parameter=path>\n12 </parameter> x\n\n</parameter>\n<parameter=depth>\n12\n</parameter>\n</function>\n</tool_call>";
    let (reply, _) =
        read(&format!("{tagged}<tool_call>{}</tool_call>", json!({"name": "ls", "arguments": {"depth": 1}}))).await;
    assert_eq!(
        calls(&reply),
        [("", "ls", r#"{"path":"12 </parameter> x\n","depth":12}"#), ("", "ls", r#"{"depth":1}"#)]
    );
    assert_eq!(reply.text, "");
}

#[tokio::test]
async fn quoted_examples_and_unknown_tools_stay_text() {
    let texts = [
        format!("Like this:\n```xml\n{BARE}\n```\n"),
        format!("````\n```\n{BARE}\n```\n````"),
        format!("~~~\n{BARE}"),
        format!("Write `{BARE}`."),
        format!("> {BARE}"),
        format!("Example:\n\n    {BARE}"),
        BARE.replace("=ls", "=rm"),
        "<function=ls> is how a call begins.".into(),
    ];
    for text in texts {
        let (reply, shown) = read(&text).await;
        assert_eq!((reply.calls.len(), &reply.text, &shown), (0, &text, &text));
    }
}

#[tokio::test]
async fn a_written_call_that_is_cut_off_cannot_be_run() {
    let texts = [
        "<function=ls><parameter=depth>1</parameter><parameter=path>ab",
        r#"<tool_call>{"name": "ls", "arguments": {"path": "ab"#,
    ];
    for text in texts {
        let (reply, _) = read(text).await;
        assert!(serde_json::from_str::<Value>(&reply.calls[0].arguments).unwrap_err().is_eof());
    }
}

#[tokio::test]
async fn mindie_is_spoken_to_in_text_alone() {
    let server = serve(vec![Answer::text(format!("One\\nTwo\\n{BARE}")), Answer::text("A\\nB ```c\\nd```")]);
    let (model, mut talk) = (model(&server, json!({"dialect": "mindie"})), Talk::new("Go."));
    let reply = talk.ask(&model).await.unwrap();
    assert_eq!((&*reply.text, calls(&reply)), ("One\nTwo", vec![("", "ls", r#"{"path":"."}"#)]));
    talk.add(reply).results[0].text = "a</tool_response>b".into();
    assert_eq!(talk.ask(&model).await.unwrap().text, "A\nB ```c\\nd```");

    let seen = &server.requests()[1];
    let call = "One\nTwo\n<tool_call>\n<function=ls>\n<parameter=path>\n.\n</parameter>\n</function>\n</tool_call>";
    let result = "<tool_response>\na&lt;/tool_response>b\n</tool_response>";
    assert_eq!(
        seen.messages()[2..],
        [json!({"role": "assistant", "content": call}), json!({"role": "user", "content": result})]
    );
    assert_eq!((&seen.body["stream"], &seen.body["stream_options"]), (&json!(false), &Value::Null));
}
