//! Waits and schedules on the command line, with no server.

use rustix::process::Signal;

use crate::rig::*;

fn wait(arguments: Value) -> Answer {
    Answer::call("wait", arguments)
}

fn start_sleeping(rig: &Rig, arguments: &[&str]) -> Running {
    let sleeps = || rig.json(&["threads"])[0]["status"] == "sleeping";
    let running = rig.start(arguments);
    wait_until("it sleeps", sleeps);
    running
}

#[test]
fn a_run_sleeps_and_goes_on_and_the_time_is_not_charged_to_its_budget() {
    let rig = Rig::playing(vec![wait(json!({"seconds": 2, "reason": "For the tide"}))]);
    assert_has(&rig.run(&["--max-minutes", "10"])[0], "The time has come");
    assert_eq!(rig.model.turns().len(), 2);
    let stops = rig.events("run_stopped");
    assert_eq!([&stops[0]["outcome"], &stops[0]["wait"]["reason"]], ["sleeping", "For the tide"]);
    let at = |event: &Value| event["at"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let whole = (at(&stops[1]) - at(&rig.events("run_started")[0])).as_seconds_f64();
    let slept = (at(&rig.events("run_resumed")[0]) - at(&stops[0])).as_seconds_f64();
    assert!(rig.json(&["receipt", "t"])["seconds"].as_f64().unwrap() <= whole - slept + 0.1);
}

#[test]
fn after_a_kill_and_a_stop_resume_waits_the_rest_and_wake_ends_it() {
    let rig = Rig::playing(vec![wait(json!({"seconds": 86400}))]);
    start_sleeping(&rig, &["run", JOB, "--thread", "t"]).signal(Signal::KILL);
    let resumed = rig.start(&["resume"]);
    wait_until("it sleeps again", || rig.events("run_stopped").len() == 2);
    rig.ok(&["stop", "t"]);
    resumed.exits(130);
    assert_eq!(rig.status(), "interrupted");
    assert_has(&rig.exits(2, &["wake", "t"]).err, "waits for no time or event");

    let resumed = start_sleeping(&rig, &["resume"]);
    rig.ok(&["wake", "t"]);
    resumed.exits(0);
    let mut ends: Vec<Value> = rig.events("run_stopped").iter().map(|it| it["wait"]["until"].clone()).collect();
    ends.retain(Value::is_string);
    assert_eq!(ends, vec![ends[0].clone(); 3]);
    assert_has(&rig.results()[0], "The user ended the wait early");
    assert_eq!(rig.model.turns().len(), 2);
}

#[test]
fn a_job_outlives_the_pool_of_environments_while_it_is_waited_for() {
    let job = json!({"command": "sleep 2; echo built; exit 3", "background": true});
    let rig =
        Rig::playing(vec![Answer::call("bash", job), wait(json!({"job": "job-1.1"})), wait(json!({"job": "job-9.9"}))])
            .with("environments", json!({"max_idle": 0}));
    let results = rig.run(&[]);
    assert_has(&results[1], "built\nExit Code: 3");
    assert_has(&results[2], "there is no job with the id `job-9.9`");
}

#[test]
fn a_long_wait_keeps_no_sandbox() {
    let job = Answer::call("bash", json!({"command": "sleep 1000", "background": true}));
    let rig = Rig::playing(vec![job, wait(json!({"seconds": 86400})), Answer::call("jobs", json!({"action": "list"}))]);
    let running = start_sleeping(&rig, &["run", JOB, "--thread", "t"]);
    rig.ok(&["wake", "t"]);
    running.exits(0);
    assert_has(&rig.last_request().text(), "Your sandbox has been restarted");
    assert!(!rig.results()[2].contains("job-1.1"));
}

#[test]
fn a_job_that_a_kill_has_lost_is_reported_as_lost() {
    let job = Answer::call("bash", json!({"command": "sleep 1000", "background": true}));
    let rig = Rig::playing(vec![job, wait(json!({"job": "job-1.1"}))]);
    let mut running = start_sleeping(&rig, &["run", JOB, "--thread", "t"]);
    running.signal(Signal::KILL);
    running.wait();
    rig.ok(&["resume"]);
    assert_has(&rig.results()[1], "job-1.1 was lost");
}

#[test]
fn a_bad_wait_is_refused_with_the_reason() {
    let cases = [
        (json!({}), "give `seconds` or `until`"),
        (json!({"seconds": -1}), "within the next 366 days"),
        (json!({"seconds": 1e300}), "within the next 366 days"),
        (json!({"until": "2020-01-01T09:00"}), "it is now"),
        (json!({"until": "tomorrow"}), "is not a time"),
        (json!({"file": "/etc/*"}), "not within /mnt/user-data/project"),
        (json!({"file": "a", "job": "b"}), "only one of"),
        (json!({"webhook": "ci"}), "`new_webhook` makes one"),
        (json!({"file": "*.csv", "seconds": 0.001}), "timed out"),
    ];
    let rig = Rig::playing(cases.iter().map(|(arguments, _)| wait(arguments.clone())).collect());
    let results = rig.run(&[]);
    assert_eq!(results.len(), cases.len());
    results.iter().zip(cases).for_each(|(result, (_, phrase))| assert_has(result, phrase));
}

#[test]
fn a_schedule_is_made_run_and_shown_with_no_server() {
    let rig = Rig::new(|seen| match seen.step() {
        0 if seen.brief().starts_with(JOB) => Answer::call(
            "schedule",
            json!({"action": "create", "name": "Weekly", "prompt": "Count.", "cron": "0 9 * * 1", "timezone": "UTC"}),
        ),
        0 => Answer::text("BLOCKED: there is nothing to count."),
        _ => Answer::text("Finished."),
    });
    let rig = rig.with("permissions", json!({"tools": {"allow": ["schedule"]}}));
    assert_has(&rig.run(&[])[0], "only while `chital serve` runs");
    (0..3).for_each(|_| _ = rig.exits(1, &["schedule", "run", "Weekly"]));
    let shown = rig.ok(&["schedule", "show", "Weekly"]).out;
    assert_has(&shown, "Status: paused, because its last 3 firings could not do their job");
    assert_has(&shown, "(manual): blocked");
    assert_has(&rig.turns_of("Count.")[1].text(), "ended as: blocked");

    assert_eq!(rig.json(&["schedule", "resume", "Weekly"])["status"], "enabled");
    rig.exits(1, &["schedule", "run", "Weekly"]);
    assert_eq!(rig.json(&["schedule", "list"])[0]["status"], "enabled");
    rig.ok(&["schedule", "delete", "Weekly"]);
    assert_has(&rig.exits(2, &["schedule", "show", "Weekly"]).err, "no schedule is called");
}
