//! A run survives anything, and repeats no side effect.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use crate::rig::*;

const MARKS: [&str; 4] = ["a", "b", "c", "d"];

/// Four side effects, among calls of every kind.
fn job() -> Vec<Answer> {
    let log = format!("{OUTPUTS}/log");
    let append = |mark: &str| ("bash", json!({"command": format!("echo {mark} >> {log}; echo did-{mark}")}));
    vec![
        Answer::calls(vec![append("a"), ("read_file", json!({"path": log})), ("ls", json!({})), append("b")]),
        Answer::call("write_file", json!({"path": log, "content": "c\n", "append": true})),
        Answer::calls(vec![("write_todos", json!({"todos": []})), append("d")]),
    ]
}

fn assert_resumes_whole(rig: &Rig, moment: &str) {
    let before = rig.json(&["show", "t"]).as_array().unwrap().clone();
    if before.iter().any(|event| event["type"] == "run_started") {
        assert_eq!(rig.ok(&["resume", "t", "--out", "out"]).out, "Finished.\n", "{moment}");
    } else {
        assert_has(&rig.exits(2, &["resume", "t"]).err, "no run to resume");
        rig.run(&["--out", "out"]);
    }
    assert!(rig.json(&["show", "t"]).as_array().unwrap().starts_with(&before), "{moment}: the journal changed");
    assert!(rig.model.turns().len() <= 5, "{moment}: a finished model call was made again");

    let (log, seen) = (rig.read("out/log"), rig.last_request().text());
    let interrupted = seen.matches("cut off before it had finished").count();
    let missing = MARKS.iter().filter(|mark| !log.contains(*mark)).count();
    assert!(missing <= interrupted && interrupted <= 1, "{moment}: {log:?} after {seen}");
    let in_order: String = MARKS.iter().filter(|mark| log.contains(*mark)).map(|mark| format!("{mark}\n")).collect();
    assert_eq!(log, in_order, "{moment}");
    assert!(MARKS.iter().all(|mark| log.contains(mark) || !seen.contains(&format!("did-{mark}"))), "{moment}");
}

fn events_of_a_clean_run() -> Vec<Value> {
    let rig = Rig::playing(job());
    rig.run(&[]);
    rig.json(&["show", "t"]).as_array().unwrap().clone()
}

#[test]
fn a_kill_right_after_any_event_loses_and_repeats_nothing() {
    for seq in 1..=events_of_a_clean_run().len() {
        let rig = Rig::playing(job());
        let mut running = rig.start(&["run", "Do the job.", "--thread", "t", "--json"]);
        BufReader::new(running.child().stdout.take().unwrap()).lines().nth(seq - 1).unwrap().unwrap();
        drop(running);
        assert_resumes_whole(&rig, &format!("after event {seq}"));
    }
}

/// A trigger holds the process inside the commit, when all that leads to the event has happened.
#[tokio::test]
async fn a_kill_right_before_any_event_loses_and_repeats_nothing() {
    for seq in 1..=events_of_a_clean_run().len() {
        let rig = Rig::playing(job());
        rig.ok(&["threads"]);
        let options = SqliteConnectOptions::new().filename(rig.path("home/chital.db")).busy_timeout(Duration::ZERO);
        let mut database = options.connect().await.unwrap();
        let forever = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
        let trigger =
            format!("CREATE TRIGGER hold BEFORE INSERT ON events WHEN NEW.seq = {seq} BEGIN SELECT ({forever}); END");
        sqlx::raw_sql(sqlx::AssertSqlSafe(trigger)).execute(&mut database).await.unwrap();

        let mut running = rig.start(&["run", "Do the job.", "--thread", "t"]);
        let mut last_free = Instant::now();
        while last_free.elapsed() < Duration::from_millis(250) {
            assert!(running.child().try_wait().unwrap().is_none(), "event {seq} was never written");
            if sqlx::raw_sql("BEGIN IMMEDIATE; ROLLBACK").execute(&mut database).await.is_ok() {
                last_free = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        drop(running);
        sqlx::raw_sql("DROP TRIGGER hold").execute(&mut database).await.unwrap();
        database.close().await.unwrap();
        assert_resumes_whole(&rig, &format!("before event {seq}"));
    }
}

/// Starts thread `t` on a script whose second step is this command, and waits until that is under way.
fn caught_in_a_command() -> (Rig, Running) {
    let rig = Rig::playing(vec![
        bash("echo kept > first; mkdir empty; ln -s first link; chmod 750 first"),
        bash(
            "echo partial; echo half > second; setsid sh -c 'while :; do echo . >> /tmp/beat; sleep 0.01; done' & sleep 600",
        ),
        bash("cat first link second; stat -c %a first; ls -d empty; echo more >> first"),
    ]);
    let running = rig.start(&["run", "Do the job.", "--thread", "t"]);
    wait_until("the command runs", || rig.working("tmp/beat").exists());
    (rig, running)
}

#[test]
fn the_model_is_told_of_an_interrupted_call_and_of_the_files_that_it_changed() {
    let (rig, running) = caught_in_a_command();
    drop(running);
    assert_eq!(rig.status(), "crashed");
    rig.ok(&["resume"]);

    let turns = rig.model.turns();
    assert_has(&turns[2].results()[0], "These files changed:\n- /mnt/user-data/workspace/second (now 5 B)");
    assert_has(&turns[2].last_text(), "crashed");
    assert_eq!(turns[3].results(), ["kept\nkept\nhalf\n750\nempty\n"]);
    let beats = || fs::metadata(rig.working("tmp/beat")).unwrap().len();
    let before = beats();
    std::thread::sleep(Duration::from_millis(200));
    assert_eq!(beats(), before, "the sandbox outlived its parent");
}

#[test]
fn cancelling_or_rewinding_a_crashed_run_keeps_the_calls_changes_with_it() {
    for command in [&["cancel", "t"][..], &["rewind", "t", "--to", "2"]] {
        let (rig, running) = caught_in_a_command();
        drop(running);
        rig.ok(command);
        rig.ok(&["run", "Go on.", "--thread", "t"]);
        assert_has(&rig.model.turns()[2].results()[0], "workspace/second (now 5 B)");
    }
}

#[test]
fn after_a_reboot_the_folder_is_checked_against_the_last_snapshot() {
    let (rig, running) = caught_in_a_command();
    drop(running);
    // What a power cut can do to files that were never synced.
    fs::write(rig.working("boot-id"), "an earlier boot").unwrap();
    fs::write(rig.working("user-data/workspace/first"), "\0\0\0\0\0").unwrap();
    fs::remove_dir(rig.working("user-data/workspace/empty")).unwrap();
    rig.ok(&["resume", "t"]);

    let turns = rig.model.turns();
    assert_has(&turns[2].results()[0], "put back as they were before the call");
    assert_eq!(turns[3].results(), ["kept\nkept\ncat: second: No such file or directory\n750\nempty\n"]);
}

#[test]
fn a_lost_working_folder_is_rebuilt() {
    let rig = Rig::playing(vec![
        bash("mkdir -p a/b node_modules; seq 100000 > a/b/big"),
        bash(format!("tail -1 a/b/big; cat {UPLOADS}/n.csv; echo x >> a/b/big")),
    ]);
    rig.put("n.csv", "upload\n");
    rig.exits(3, &["run", "Do the job.", "--thread", "t", "--file", "n.csv", "--max-steps", "1"]);
    fs::remove_dir_all(rig.path("home/threads")).unwrap();
    assert_has(&rig.ok(&["resume", "--max-steps", "9"]).err, "they are gone:\n- /mnt/user-data/workspace/node_modules");
    assert_has(&rig.last_request().text(), "they are gone");
    assert_eq!(rig.last_request().results(), ["100000\nupload\n"]);
}

#[test]
fn ctrl_c_stops_the_command_and_prints_how_to_resume() {
    for signal in [Signal::INT, Signal::TERM] {
        let (rig, mut running) = caught_in_a_command();
        running.signal(signal);
        assert_has(&running.exits(130).err, "To go on: chital resume t --config test.json");
        assert_eq!(rig.status(), "interrupted");
        rig.ok(&["resume", "t"]);
        assert_eq!(rig.model.turns()[2].results(), ["partial\n[The user stopped the run before this had finished.]"]);
    }
}

#[test]
fn a_new_message_after_a_crash_leaves_the_steps_other_calls_unrun() {
    let commands = ["touch began; sleep 600", "touch never"].map(|command| ("bash", json!({"command": command})));
    let rig = Rig::playing(vec![Answer::calls(commands.into())]);
    let running = rig.start(&["run", "Do the job.", "--thread", "t"]);
    wait_until("the command runs", || rig.working("user-data/workspace/began").exists());
    drop(running);
    rig.ok(&["run", "Never mind.", "--thread", "t"]);
    assert_has(&rig.last_request().results()[1], "not run");
    assert!(!rig.working("user-data/workspace/never").exists());
}

#[test]
fn a_second_process_is_refused_and_harms_nothing() {
    let latch = Latch::new();
    let script = (latch.clone(), play(vec![bash(format!("echo once >> {OUTPUTS}/log"))]));
    let rig = Rig::new(move |seen| {
        if seen.step() == 1 {
            script.0.wait();
        }
        script.1(seen)
    });
    let first = rig.start(&["run", "Do the job.", "--thread", "t", "--out", "out"]);
    wait_until("the second request", || rig.model.turns().len() == 2);
    for arguments in
        [&["resume", "t"][..], &["run", "Other.", "--thread", "t"], &["rewind", "t", "--to", "0"], &["delete", "t"]]
    {
        assert_has(&rig.exits(1, arguments).err, "thread `t` is in use by another process");
    }
    assert_eq!(rig.status(), "running");
    latch.open();
    first.exits(0);
    assert_eq!(rig.read("out/log"), "once\n");
}

#[test]
fn an_unwritable_home_is_named_and_left_whole() {
    let rig = Rig::playing(vec![bash("true")]).unprivileged();
    rig.exits(3, &["run", "Do the job.", "--thread", "t", "--max-steps", "1"]);
    for (path, mode) in [("home", 0o700), ("home/chital.db", 0o600), ("home/locks", 0o700)] {
        let set = |mode| fs::set_permissions(rig.path(path), fs::Permissions::from_mode(mode)).unwrap();
        set(mode & 0o500);
        let error = rig.exits(2, &["run", "Another job."]).err;
        assert_has(&error, &format!("cannot write to {}", rig.path(path).display()));
        assert_has(&error, "CHITAL_HOME");
        set(mode);
    }
    assert_eq!(rig.ok(&["resume", "t", "--max-steps", "9"]).out, "Finished.\n");
}

#[test]
fn a_full_disk_stops_the_run_and_loses_no_finished_step() {
    let append = |mark| format!("echo {mark} >> {OUTPUTS}/log");
    let rig = Rig::playing(vec![
        bash(append("one")),
        bash(format!("{}; cat /dev/zero > /tmp/fill", append("two"))),
        bash(append("three")),
    ]);
    rig.ok(&["threads"]);
    // The first command makes the database, whose log would otherwise leave room for the run's commits.
    let script = r#"
        "$0" threads --config test.json
        "$0" run Go. --thread t --config test.json; echo "exit $?"
        "$0" resume --config test.json; echo "exit $?"
        rm home/threads/*/tmp/fill
        "$0" resume --config test.json --out out; echo "exit $?""#;
    let mut small_disk = rig.program("bwrap");
    small_disk
        .args(["--dev-bind", "/", "/", "--size", "4000000", "--tmpfs"])
        .arg(rig.path("home"))
        .args(["sh", "-c", script]);
    let ran = Running::new(small_disk.arg(&rig.binary)).exits(0);
    assert_eq!(ran.out, "exit 1\nexit 1\nFinished.\nexit 0\n", "{}", ran.err);
    assert_eq!(ran.err.matches("the disk that holds Chital's state is full").count(), 2, "{}", ran.err);
    assert_eq!(rig.read("out/log"), "one\ntwo\nthree\n");
}
