//! The prompt and the shell show the user's time.

use super::*;

/// The offsets from UTC that the newest run was told, and that its shell has.
fn offsets(rig: &Rig) -> [String; 2] {
    let request = rig.last_request();
    let told = regex::Regex::new(r"\d\d:\d\d ([+-]\d\d:\d\d)").unwrap().captures(&request.text()).unwrap()[1].into();
    [told, request.results()[0].trim_end().into()]
}

#[test]
fn at_the_command_line_that_is_the_terminals() {
    let rig = Rig::playing(vec![bash("date +%:z")]);
    Running::new(rig.command(&["run", JOB]).env("TZ", "<+0545>-05:45")).exits(0);
    assert_eq!(offsets(&rig), ["+05:45"; 2]);
}

#[test]
fn on_a_server_it_is_each_users_own_and_a_schedule_has_its_own() {
    let rig = Rig::playing(vec![bash("date +%:z")]);
    let served = rig.serve_with("0", |command| _ = command.env("TZ", "UTC"));
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    assert_has(&ann.fails(422, "PUT /api/v1/timezone", json!({"timezone": "Beijing"})), "not a time zone");
    ann.ok("PUT /api/v1/timezone", json!({"timezone": "Asia/Shanghai"}));
    for (user, thread, offset) in [(&ann, "a", "+08:00"), (&bob, "b", "+00:00")] {
        user.run(thread, JOB, json!({}));
        assert_eq!(offsets(&rig), [offset; 2]);
    }

    let when = json!({"cron": "0 9 1 1 *"});
    let schedule = json!({"title": "T", "prompt": JOB, "schedule_type": "cron", "schedule_spec": when, "timezone": "Asia/Kolkata"});
    let id = ann.ok("POST /api/scheduled-tasks", schedule)["id"].clone();
    ann.ok(&format!("POST /api/scheduled-tasks/{}/trigger", id.as_str().unwrap()), Value::Null);
    await_turns(&rig, 6);
    assert_eq!(offsets(&rig), ["+05:30"; 2]);
}
