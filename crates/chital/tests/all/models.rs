//! Models that fail, models by role, and images.

use std::fs;

use crate::rig::*;

/// The header of a PNG, which is all that is looked at, and `padding` bytes that do not repeat.
fn png(width: u32, padding: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let header =
        [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &1u32.to_be_bytes(), &[8, 2, 0, 0, 0]].concat();
    header.into_iter().chain(std::iter::repeat_with(|| random.u8(..)).take(padding)).collect()
}

fn view(name: &str) -> Answer {
    Answer::call("view_image", json!({"image_path": format!("{UPLOADS}/pictures/{name}")}))
}

fn images(request: &Seen) -> usize {
    String::from_utf8_lossy(&request.bytes).matches(";base64,").count()
}

#[test]
fn a_model_that_fails_a_third_of_its_calls_gives_the_same_files() {
    let job: Vec<Answer> = (0..40)
        .map(|n| {
            if n % 2 == 0 {
                bash(format!("echo {n} >> {OUTPUTS}/log"))
            } else {
                write(&format!("{OUTPUTS}/{n}"), &"text ".repeat(n))
            }
        })
        .collect();
    let (clean, script) = (Rig::playing(job.clone()), play(job));
    let flaky = Rig::new(move |seen| match (seen.number % 10, seen.number / 10 % 2) {
        (1, _) => Answer::error(429, "slow down").header("retry-after", "0"),
        (2, _) => Answer::error(500, "oops"),
        (6, 0) => script(seen).cut(),
        (6, _) => script(seen).stall(),
        _ => script(seen),
    })
    .with_model("stall_timeout_seconds", json!(1));
    let files = |rig: &Rig| {
        rig.run(&[]);
        rig.json(&["diff", "t"])
    };
    assert_eq!(files(&flaky), files(&clean));
    assert!(flaky.model.requests().len() * 7 >= clean.model.requests().len() * 10);
}

#[test]
fn a_model_that_fails_for_good_ends_the_run_with_the_cause() {
    let cases = [
        (Answer::error(401, format!("Incorrect API key provided: {KEY}")), "SCRIPTED_KEY"),
        (Answer::error(404, "The model `scripted` does not exist"), "scripted"),
        (Answer::json(json!({"status": "ok"})), "choices"),
        (Answer::error(500, "on fire"), "on fire"),
    ];
    for (answer, cause) in cases {
        let rig = Rig::new(move |_| answer.clone());
        let ran = rig.exits(1, &["run", "Go.", "--thread", "t"]);
        assert_has(ran.err.split_once("error: ").unwrap().1, cause);
        assert!(ran.out.is_empty() && !ran.err.contains(KEY) && !rig.ok(&["show", "t", "--json"]).out.contains(KEY));
    }
}

#[test]
fn a_thread_changes_model_midway_and_keeps_the_one_that_was_chosen() {
    let job = play(vec![bash("echo 1"), bash("echo 2"), bash("echo 3")]);
    let (other, mut rig) = (ScriptedModel::start(job.clone()), Rig::new(job));
    rig.config["models"].as_array_mut().unwrap().push(
        json!({"name": "other", "model": "m2", "lean": false, "context_window": 128_000, "base_url": other.url()}),
    );
    rig.exits(3, &["run", "Go.", "--max-steps", "1"]);
    rig.exits(3, &["resume", "--model", "other"]);
    rig.ok(&["resume", "--max-steps", "9"]);
    assert_eq!((rig.model.requests().len(), other.requests().len(), other.faults().len()), (1, 3, 0));
    assert_eq!(other.requests()[0].results(), ["1\n"]);
}

#[test]
fn a_fallback_takes_over_from_a_dead_model() {
    let (spare, rig) = (ScriptedModel::start(play(vec![bash("true")])), Rig::new(|_| Answer::error(503, "down")));
    let mut rig = rig.with_model("fallbacks", json!(["spare"]));
    rig.config["models"].as_array_mut().unwrap().push(json!({"name": "spare", "model": "m2", "base_url": spare.url()}));
    rig.run(&[]);
    assert_eq!((rig.model.requests().len(), &rig.json(&["usage"])[0]["model"]), (3, &json!("spare")));
}

#[test]
fn each_role_and_profile_has_its_own_model_and_settings() {
    let mut rig = Rig::playing(vec![bash("seq 900"), bash("seq 901")])
        .with_model("dialect", json!("qwen"))
        .with("roles", json!({"lead": {"profile": "precise", "max_tokens": 999}, "summary": {"model": "small", "temperature": 0.5}}))
        .with("profiles", json!({"fast": {"temperature": 1.5}}));
    let small = json!({"name": "small", "model": "small-model", "base_url": rig.model.url(), "max_tokens": 300});
    rig.config["models"].as_array_mut().unwrap().push(small);
    let settings = |rig: &Rig| {
        json!(["model", "temperature", "max_tokens", "enable_thinking"].map(|key| rig.last_request().body[key].clone()))
    };

    rig.run(&[]);
    assert_eq!(settings(&rig), json!(["scripted", 0.2, 999, true]));
    rig.ok(&["compact", "t"]);
    assert_eq!(settings(&rig), json!(["small-model", 0.5, 300, null]));
    rig.ok(&["run", "Quick.", "--profile", "fast"]);
    assert_eq!(settings(&rig), json!(["scripted", 1.5, 999, false]));
}

#[test]
fn images_are_judged_by_their_bytes_before_they_enter_the_conversation() {
    let rig = Rig::playing(vec![view("wide.png"), view("text.png"), view("really-png.jpg")])
        .with_model("supports_vision", json!(true));
    fs::create_dir(rig.path("pictures")).unwrap();
    rig.put("pictures/wide.png", png(70_000_000, 10));
    rig.put("pictures/text.png", "not an image at all");
    rig.put("pictures/really-png.jpg", png(2, 10));
    rig.put("attached.png", png(3, 10));
    let results = rig.run(&["--file", "pictures", "--file", "attached.png", "--file", "pictures/wide.png"]);
    assert_has(&results[0], "70000000x1 pixels");
    assert_has(&results[1], "not a PNG");
    assert_eq!(rig.model.turns().iter().map(images).collect::<Vec<_>>(), [1, 1, 1, 2]);
    assert!(!String::from_utf8_lossy(&rig.last_request().bytes).contains("image/jpeg"));
}

#[test]
fn the_user_is_told_when_the_model_is_not_shown_their_images() {
    let mut rig = Rig::playing(Vec::new()).with_model("supports_vision", json!(true));
    let blind = json!({"name": "blind", "model": "m2", "base_url": rig.model.url()});
    rig.config["models"].as_array_mut().unwrap().push(blind);
    rig.put("a.png", png(3, 10));
    rig.put("text.png", "not an image at all");
    let is_warned = |options: &[&str]| {
        let said = rig.ok(&[&["run", JOB, "--thread", "t"], options].concat()).err;
        said.contains("`blind` cannot see images, so it was not shown 1 image")
            && said.contains("supports_vision: true")
    };
    assert!(!is_warned(&["--file", "a.png"]));
    assert!(is_warned(&["--model", "blind"]));
    assert!(!is_warned(&["--file", "text.png"]));
    assert!(is_warned(&["--file", "a.png"]));
    assert_has(&rig.last_request().text(), "an image that you cannot see");
    assert_eq!(rig.events("images_withheld").len(), 2);
}

#[test]
fn a_key_in_the_providers_usual_variable_is_no_secret_for_the_sandbox() {
    let rig = Rig::playing(Vec::new()).with("secrets", json!({"K": "$DEEPSEEK_API_KEY"}));
    let rig = rig.with_model("provider", json!("deepseek")).with_model("api_key", Value::Null);
    let ran = Running::new(rig.command(&["run", JOB]).env("DEEPSEEK_API_KEY", KEY)).exits(2);
    assert_has(&ran.err, "is a model's key");
}

#[test]
fn an_image_that_the_provider_refuses_is_swapped_for_a_note() {
    let job = play(vec![view("good.png"), view("bad.png"), bash("true")]);
    let rig =
        Rig::new(move |seen| if images(seen) > 1 { Answer::error(400, "Could not process image") } else { job(seen) });
    let rig = rig.with_model("supports_vision", json!(true));
    fs::create_dir(rig.path("pictures")).unwrap();
    rig.put("pictures/good.png", png(2, 10));
    rig.put("pictures/bad.png", png(3, 10));
    rig.run(&["--file", "pictures"]);
    assert_eq!(rig.model.turns().iter().map(images).collect::<Vec<_>>(), [0, 1, 2, 1, 1]);
    assert_has(&rig.last_request().text(), "the provider refused it");
}

#[test]
fn a_large_image_is_stored_once_however_long_the_run() {
    let mut answers = vec![view("big.png")];
    answers.extend((0..8).map(|n| write("f", &n.to_string())));
    let rig = Rig::playing(answers).with_model("supports_vision", json!(true));
    fs::create_dir(rig.path("pictures")).unwrap();
    rig.put("pictures/big.png", png(2, 900_000));
    rig.run(&["--file", "pictures"]);
    assert_eq!(images(&rig.last_request()), 1);
    assert!(fs::metadata(rig.path("home/chital.db")).unwrap().len() < 2_300_000);
}
