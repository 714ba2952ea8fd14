//! Of several answers to one approval or question, one wins and the others are told.

use super::*;

fn await_done(client: &Client, thread: &str) {
    let is_done = |standing: Value| standing["status"] == "done" && standing["runs"] == json!([]);
    wait_until("it is done", || is_done(client.get(&format!("/api/v1/threads/{thread}"))));
}

#[test]
fn the_one_answer_that_is_accepted_decides_a_call() {
    let rig = Rig::playing(vec![write("a", "x")]).with("permissions", json!({"tools": {"ask": ["write_file"]}}));
    let served = rig.serve();
    let ann = served.ann();
    let answers = ["once", "denied", "once", "denied"].map(|answer| json!({"answer": answer}));
    for thread in ["a", "b", "c", "d", "e"] {
        assert_eq!(ann.ending(&ann.start(thread, JOB, json!({}))), "interrupted");
        let route = format!("POST /api/v1/approvals/{}", ann.get("/api/v1/approvals")[0]["id"].as_str().unwrap());
        let statuses = race(&ann, answers.iter().map(|answer| (&*route, answer.clone())));
        assert_eq!(statuses.iter().filter(|status| **status == 202).count(), 1, "{statuses:?}");
        await_done(&ann, thread);
        let winner = &answers[statuses.iter().position(|status| *status == 202).unwrap()];
        assert_eq!(rig.last_request().results()[0].starts_with("Wrote"), winner["answer"] == "once");
        assert_has(&ann.fails(404, &route, answers[0].clone()), "has been answered already");
    }
}

#[test]
fn a_question_is_answered_once() {
    let rig = Rig::playing(vec![Answer::call("ask_clarification", json!({"question": "Which?"}))]);
    let served = rig.serve();
    let ann = served.ann();
    ann.ending(&ann.start("t", JOB, json!({})));
    let seen = field(&ann.get("/api/v1/threads/t/events"), "seq").pop().unwrap();
    let answers = ["Red.", "Green.", "Blue."].map(|text| json!({"text": text, "answers": seen}));
    let mut statuses = race(&ann, answers.iter().map(|answer| ("POST /api/v1/threads/t/messages", answer.clone())));
    statuses.sort();
    assert_eq!(statuses, [202, 409, 409]);
    await_done(&ann, "t");
    assert_has(&ann.fails(409, "POST /api/v1/threads/t/messages", answers[0].clone()), "answered already");
    assert_eq!(rig.model.turns().len(), 2);
}
