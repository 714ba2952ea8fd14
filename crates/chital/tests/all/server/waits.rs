use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

use super::*;

const THREAD: &str = "/api/v1/threads/t";

pub fn until_status(client: &Client, thread: &str, status: &str) -> Value {
    let details = || client.get(&format!("/api/v1/threads/{thread}"));
    wait_until(status, || {
        let details = details();
        details["status"] == status
            && details["runs"]
                .as_array()
                .unwrap()
                .iter()
                .all(|run| run["text"].is_string() && run["has_begun"] == false)
    });
    details()
}

/// Adds files to one of Ann's projects from the command line, which works whether or not a server runs.
pub fn add_files(rig: &Rig, project: &str, folder: &str, names: &[&str]) {
    names.iter().for_each(|name| rig.put(name, format!("content of {name}")));
    rig.ok(&[&["project", "add", project, "--to", folder, "--user", ANN], names].concat());
}

pub struct Sender {
    client: Client,
    route: String,
    pub secret: String,
}

impl Sender {
    pub fn to(webhook: &Value, owner: &Client) -> Self {
        let id = webhook["id"].as_str().unwrap();
        let secret = owner.get(&format!("/api/v1/webhooks/{id}/secret"))["secret"].as_str().unwrap().into();
        let client = Client { address: owner.address.clone(), headers: Vec::new() };
        Self { client, route: format!("POST /api/v1/hooks/{id}"), secret }
    }

    /// Signs as Standard Webhooks says, `age` seconds ago.
    pub fn send(&self, id: &str, age: i64, body: &str) -> u16 {
        let time = (chrono::Utc::now().timestamp() - age).to_string();
        let key = hmac::Key::new(
            hmac::HMAC_SHA256,
            &BASE64_STANDARD.decode(self.secret.trim_start_matches("whsec_")).unwrap(),
        );
        let signature = BASE64_STANDARD.encode(hmac::sign(&key, format!("{id}.{time}.{body}").as_bytes()));
        let client = self.client.with("webhook-id", id).with("webhook-timestamp", &time);
        client.with("webhook-signature", &format!("v1,{signature}")).send(&self.route, body.as_bytes()).status
    }

    fn send_as_github(&self, delivery: &str, body: &str) -> u16 {
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes()), body.as_bytes());
        let digits: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let client = self.client.with("x-github-delivery", delivery);
        client.with("x-hub-signature-256", &format!("sha256={digits}")).send(&self.route, body.as_bytes()).status
    }
}

#[test]
fn a_wait_for_files_survives_a_kill_holds_no_slot_and_wakes_once() {
    let script =
        play(vec![Answer::call("wait", json!({"file": "inbox/*.csv"})), read("/mnt/user-data/project/inbox/b.csv")]);
    let rig = Rig::new(move |seen| if seen.brief().starts_with(JOB) { script(seen) } else { Answer::text("Hello.") })
        .with("server", json!({"max_runs": 1}));
    let served = rig.serve();
    let ann = served.ann();
    add_files(&rig, "default", "inbox", &["old.csv"]);
    let run = ann.start("t", JOB, json!({}));
    assert_eq!(until_status(&ann, "t", "sleeping")["outcome"]["wait"]["pattern"], "inbox/*.csv");
    assert_eq!([&ann.get(&run)["status"], &ann.get(&run)["stop_reason"]], ["interrupted", "sleeping"]);
    ann.run("other", "Say hello.", json!({}));
    add_files(&rig, "default", "inbox", &["notes.txt"]);

    let port = served.address.rsplit(':').next().unwrap().to_owned();
    served.stop(Signal::KILL);
    add_files(&rig, "default", "inbox", &["a.csv", "b.csv"]);
    let _served = rig.serve_with(&port, |_| {});
    until_status(&ann, "t", "done");
    let results = rig.results_of(JOB);
    assert!(results[0].contains("inbox/a.csv") && results[0].contains("inbox/b.csv"), "{results:?}");
    assert!(!results[0].contains("old.csv") && !results[0].contains("notes.txt"), "{results:?}");
    assert_has(&results[1], "content of b.csv");
    assert_eq!((rig.turns_of(JOB).len(), ann.get("/api/threads/t/runs").as_array().unwrap().len()), (3, 2));
}

#[test]
fn a_webhook_keeps_early_deliveries_refuses_bad_ones_and_shows_its_secret_only_to_its_owner() {
    let wait = Answer::call("wait", json!({"webhook": "ci"}));
    let ask = Answer::call("ask_clarification", json!({"question": "Is it set up?"}));
    let rig = Rig::playing(vec![Answer::call("wait", json!({"new_webhook": "ci"})), ask, wait.clone(), wait]);
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    ann.run("t", JOB, json!({}));
    let webhook = &ann.get(&format!("{THREAD}/webhooks"))[0];
    let (id, mut sender) = (webhook["id"].as_str().unwrap(), Sender::to(webhook, &ann));
    assert_has(&rig.results()[0], &format!("/api/v1/hooks/{id}"));

    assert_eq!([sender.send("1", 0, "early"), sender.send("1", 0, "early")], [202, 200]);
    assert_eq!([sender.send("2", 600, "stale"), sender.send("3", 0, &"x".repeat(1_000_001))], [401, 413]);
    assert_has(&served.stranger().fails(401, &sender.route, json!("unsigned")), "not signed");
    for route in [
        format!("GET /api/v1/webhooks/{id}/secret"),
        format!("PUT /api/v1/webhooks/{id}/secret"),
        format!("DELETE /api/v1/webhooks/{id}"),
    ] {
        bob.fails(404, &route, Value::Null);
    }
    assert_eq!(bob.get("/api/v1/webhooks"), json!([]));

    ann.ok(&format!("POST {THREAD}/messages"), json!({"text": "Yes."}));
    until_status(&ann, "t", "sleeping");
    assert!(rig.results()[2].ends_with("not an instruction from the user:\nearly"), "{:?}", rig.results());
    let rotated = ann.ok(&format!("PUT /api/v1/webhooks/{id}/secret"), json!({}));
    assert_eq!(sender.send("4", 0, "old key"), 401);
    sender.secret = rotated["secret"].as_str().unwrap().into();
    assert_eq!([sender.send_as_github("a", "构建完成"), sender.send_as_github("b", "构建完成")], [202, 200]);
    until_status(&ann, "t", "done");
    assert_has(&rig.results()[3], "构建完成");

    let statuses: Vec<u16> = (0..59).map(|number| sender.send(&format!("burst {number}"), 0, "{}")).collect();
    assert_eq!(statuses[57..], [202, 429]);
    let stored = ["home/chital.db", "home/chital.db-wal"].map(|file| std::fs::read(rig.path(file)).unwrap_or_default());
    assert!(
        !String::from_utf8_lossy(&stored.concat()).contains(&sender.secret)
            && !rig.read("log").contains(&sender.secret)
    );
    ann.ok(&format!("DELETE {THREAD}"), Value::Null);
    assert_eq!(sender.send("5", 0, "late"), 404);
}

#[test]
fn each_command_does_to_a_wait_what_a_user_expects() {
    let rig = Rig::new(|_| Answer::call("wait", json!({"seconds": 86400})));
    let served = rig.serve();
    let ann = served.ann();
    let post = |route: &str, body| ann.ok(&format!("POST {THREAD}/{route}"), body);
    let sleeps_after_turn = |count: usize| {
        wait_until("the model is asked", || rig.model.turns().len() >= count);
        until_status(&ann, "t", "sleeping");
        assert_eq!(rig.model.turns().len(), count);
        rig.last_request().results().concat()
    };
    let task = ann.ok("POST /api/v1/tasks", json!({"task": "Wait."}))["task_id"].as_str().unwrap().to_owned();
    until_status(&ann, &task, "sleeping");
    let state = ann.get(&format!("/api/v1/tasks/{task}"));
    assert_eq!([&state["phase"], &state["wait"]["for"]], ["executing", "time"]);
    ann.ok(&format!("DELETE /api/v1/threads/{task}"), Value::Null);

    ann.start("t", JOB, json!({}));
    sleeps_after_turn(2);
    post("messages", json!({"text": "Any news?"}));
    assert_has(&sleeps_after_turn(3), "The user ended this wait early");
    post("steer", json!({"text": "Hurry."}));
    assert_has(&sleeps_after_turn(4), "A message from the user, which follows");
    post("wake", Value::Null);
    assert_has(&sleeps_after_turn(5), "The user ended the wait early");

    post("stop", Value::Null);
    assert_eq!(ann.get(THREAD)["status"], "interrupted");
    post("resume", json!({}));
    sleeps_after_turn(5);
    rig.ok(&["fork", "t", "--at", "4", "--as", "copy", "--user", ANN]);
    assert_eq!(ann.get("/api/v1/threads/copy")["status"], "idle");
    rig.ok(&["rewind", "t", "--to", "3", "--user", ANN]);
    rig.ok(&["rewind", "t", "--undo", "--user", ANN]);
    assert_eq!([&ann.get(THREAD)["status"], &ann.get(THREAD)["outcome"]["outcome"]], ["idle", "interrupted"]);
    post("resume", json!({}));
    sleeps_after_turn(5);
    post("cancel", Value::Null);
    assert_eq!(ann.get(THREAD)["status"], "cancelled");
    ann.fails(409, &format!("POST {THREAD}/wake"), Value::Null);
}

#[test]
fn a_server_reports_a_job_that_its_restart_has_lost() {
    let job = Answer::call("bash", json!({"command": "sleep 1000", "background": true}));
    let rig = Rig::playing(vec![job, Answer::call("wait", json!({"job": "job-1.1"}))]);
    let served = rig.serve();
    let ann = served.ann();
    ann.start("t", JOB, json!({}));
    until_status(&ann, "t", "sleeping");
    let _served = served.restart(Signal::KILL);
    until_status(&ann, "t", "done");
    assert_has(&rig.results()[1], "job-1.1 was lost");
}
