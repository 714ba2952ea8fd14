//! Each user's share of the disk and of the places for runs.

use std::fs;

use super::*;

#[test]
fn a_full_quota_stops_one_users_uploads_and_runs_until_they_make_room() {
    let step = |number| bash(format!("head -c 2000000 /dev/urandom > data.bin # {number}"));
    let rig = Rig::playing((1..=7).map(step).collect()).with("storage", json!({"max_user_mb": 10}));
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    assert_eq!(ann.ending(&ann.start("t", JOB, json!({}))), "error");
    let refused = ann.upload("t", "more.txt", b"more");
    assert_eq!(refused.status, 422);
    assert_has(&refused.text(), "no room for 4 B more");
    bob.ok("POST /api/threads", json!({"thread_id": "b"}));
    assert_eq!(bob.upload("b", "more.txt", b"more").status, 200);
    bob.fails(404, "POST /api/v1/threads/t/thin", json!({}));

    assert!(ann.ok("POST /api/v1/threads/t/thin", json!({"keep_steps": 0}))["freed"].as_u64() > Some(6_000_000));
    assert_eq!(ann.upload("t", "more.txt", b"more").status, 200);
    ann.ok("DELETE /api/threads/t", Value::Null);
    assert_eq!(ann.get("/api/v1/storage")["used"], 0);
    let database =
        || ["chital.db", "chital.db-wal"].map(|name| fs::metadata(rig.path("home").join(name)).unwrap().len());
    wait_until("its room is freed", || database()[0] < 1_000_000);
}

#[test]
fn an_upload_that_a_kill_cut_off_is_cleared_at_the_next_start() {
    let rig = echo();
    let served = rig.serve();
    let ann = served.ann();
    ann.ok("POST /api/threads", json!({"thread_id": "t"}));
    let mut stream = TcpStream::connect(&served.address).unwrap();
    let (name, key) = &ann.headers[0];
    let head = format!(
        "POST /api/threads/t/uploads HTTP/1.0\r\nhost: {}\r\n{name}: {key}\r\ncontent-length: 9000000\r\n\
         content-type: multipart/form-data; boundary=x\r\n\r\n\
         --x\r\nContent-Disposition: form-data; name=\"files\"; filename=\"a\"\r\n\r\n",
        served.address
    );
    stream.write_all(&[head.as_bytes(), &vec![7; 3_000_000]].concat()).unwrap();
    let received = || {
        let find = Running::new(rig.program("find").args(["home/incoming", "-type", "f", "-size", "+0"])).wait();
        find.out.lines().count()
    };
    wait_until("part of it is on disk", || received() == 1);
    let _served = served.restart(Signal::KILL);
    wait_until("it is cleared", || received() == 0);
}

#[test]
fn one_user_never_holds_every_place() {
    let rig = echo().with("server", json!({"max_runs": 5}));
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    ["a", "b", "c", "d", "e", "f"].iter().for_each(|thread| _ = ann.start(thread, "Hold", json!({})));
    await_turns(&rig, 4);
    assert_eq!(bob.ending(&bob.start("t", "Hello", json!({}))), "success");
    assert_eq!(rig.turns_of("Hold").len(), 4);
}

#[test]
fn lists_do_not_fail_for_a_thread_that_is_deleted_meanwhile() {
    let rig = Rig::playing(vec![Answer::call("ask_clarification", json!({"question": "Which?"}))]);
    let served = rig.serve();
    let ann = served.ann();
    let threads: Vec<String> = (0..20).map(|number| format!("t{number}")).collect();
    threads.iter().for_each(|thread| _ = ann.ending(&ann.start(thread, JOB, json!({}))));
    for thread in &threads {
        let delete = format!("DELETE /api/threads/{thread}");
        let routes = [&*delete, "GET /api/v1/approvals", "GET /api/v1/questions", "POST /api/threads/search"];
        assert_eq!(race(&ann, routes.map(|route| (route, Value::Null)).into_iter())[1..], [200; 3]);
    }
}
