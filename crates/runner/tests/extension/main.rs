//! The extension that CONTRIBUTING.md shows, at work.
#![cfg(test)]

mod dice;

use std::sync::Arc;

use chital_agent::Message;
use chital_config::Home;
use chital_protocol::{Event, Outcome};
use chital_runner::*;
use chital_testkit::{Answer, ScriptedModel, play};
use serde_json::{Value, json};

async fn open(home: &tempfile::TempDir, model: &ScriptedModel, extensions: Value) -> Result<Runner> {
    let config = json!({
        "models": [{"name": "main", "model": "scripted", "base_url": model.url(), "api_key": "key"}],
        "sandbox": {"backend": "local"},
        "memory": {"enabled": false},
        "checks": {"review": "off"},
        "extensions": extensions,
    });
    let config = serde_json::from_value(config).unwrap();
    Runner::open(Home::at(home.path()), config, extensions::all(vec![chital_runner::DynExtension::new_box(dice::Dice)]))
        .await
}

#[tokio::test]
async fn a_tool_with_a_setting_and_an_event_is_one_file() {
    let home = tempfile::tempdir().unwrap();
    let model = ScriptedModel::start(play(vec![Answer::call("roll", json!({"reason": "lunch"}))]));
    let runner = Arc::new(open(&home, &model, json!({"dice": {"sides": 1}})).await.unwrap());
    let thread = runner.store.find_or_create(&Default::default(), &"t".parse().unwrap()).await.unwrap();

    let mut worker =
        Worker::open(&Threads::default(), runner, &thread, &Default::default(), Client::default()).await.unwrap();
    let message = Message { text: "Roll.".into(), ..Message::default() };
    let outcome = worker.work(Some(message), Default::default(), &Default::default()).await.unwrap();

    assert!(matches!(outcome, Outcome::Done { .. }), "{outcome:?}");
    assert_eq!(model.turns()[1].results(), ["1"]);
    let rolled = Event::custom("die_rolled", json!({"reason": "lunch", "rolled": 1}));
    assert!(thread.records().await.unwrap().iter().any(|record| record.event == rolled));
    assert!(include_str!("../../../../CONTRIBUTING.md").contains(include_str!("dice.rs")));
}

#[tokio::test]
async fn wrong_settings_are_refused_at_the_start() {
    let (home, model) = (tempfile::tempdir().unwrap(), ScriptedModel::start(play(Vec::new())));
    for (settings, problem) in [
        (json!({"dice": {"faces": 6}}), "under `extensions.dice`, unknown field `faces`"),
        (json!({"cards": {}}), "no extension is named `cards`"),
    ] {
        let error = open(&home, &model, settings).await.err().unwrap().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
