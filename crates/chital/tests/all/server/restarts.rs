//! What a server takes up again when it starts, and what it does not.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::*;

#[test]
fn a_run_that_gets_no_further_across_several_crashes_is_left_to_its_user() {
    let is_mended = Arc::new(AtomicBool::new(false));
    let rig = Rig::new({
        let is_mended = is_mended.clone();
        move |_| if is_mended.load(Ordering::Relaxed) { Answer::text("Done.") } else { Answer::text("").stall() }
    });
    let mut served = rig.serve();
    let ann = served.ann();
    let run = ann.start("t", JOB, json!({}));
    for attempts in 1..=6 {
        await_turns(&rig, attempts);
        served = served.restart(Signal::KILL);
    }
    assert_eq!((ann.ending(&run), rig.model.turns().len()), (json!("error"), 6));
    assert_has(ann.get("/api/v1/threads/t")["refused"]["reason"].as_str().unwrap(), "is not resumed by itself");

    is_mended.store(true, Ordering::Relaxed);
    ann.ok("POST /api/v1/threads/t/resume", json!({}));
    wait_until("it is done", || ann.get("/api/v1/threads/t")["status"] == "done");
}

#[test]
fn restarts_in_good_order_never_count_against_a_run() {
    let rig = echo();
    let mut served = rig.serve();
    served.ann().start("t", "Hold", json!({}));
    for attempts in 1..=7 {
        await_turns(&rig, attempts);
        served = served.restart(Signal::TERM);
    }
    await_turns(&rig, 8);
}

#[test]
fn restoring_a_backup_revives_no_revoked_key() {
    let rig = echo();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    rig.ok(&["backup", "saved"]);
    let key = rig.json(&["key", "list", BOB])[0]["id"].clone();
    rig.ok(&["key", "revoke", BOB, key.as_str().unwrap()]);
    let port = served.address.rsplit(':').next().unwrap().to_owned();
    served.stop(Signal::TERM);

    rig.ok(&["restore", "saved", "--replace"]);
    let _served = rig.serve_with(&port, |_| {});
    assert_eq!([&ann, &bob].map(|client| client.ask("GET /api/v1/threads", Value::Null).status), [200, 401]);
}
