//! Any step can be revisited, with its files.

use std::fs;

use crate::rig::*;

const LISTING: &str = r"find . -mindepth 1 -printf '%P %y %m %l\n' | sort; cat a 2> /dev/null";
const AFTER_ONE: &str = "a f 755 \nb f 644 \nempty d 755 \nlink l 777 a\none\n";
const AFTER_TWO: &str = "a f 644 \nc f 644 \ntwo\n";

fn two_steps() -> Rig {
    let steps = play(vec![
        bash("echo one > a; echo keep > b; chmod +x a; mkdir empty; ln -s a link"),
        bash("echo two > a; chmod -x a; rm -r b empty link; touch c"),
    ]);
    let rig =
        Rig::new(
            move |seen| {
                if seen.last_text().contains("Look.") { bash(format!("{LISTING}; touch -c a")) } else { steps(seen) }
            },
        );
    rig.run(&[]);
    rig
}

/// What the agent itself sees in its workspace, and the request in which it was asked.
fn look(rig: &Rig, thread: &str) -> (String, String) {
    rig.exits(3, &["run", "Look.", "--thread", thread, "--max-steps", "1"]);
    let events = rig.json(&["show", thread]);
    let result = events.as_array().unwrap().iter().rfind(|event| event["type"] == "call_finished").unwrap();
    (result["result"]["text"].as_str().unwrap().into(), String::from_utf8_lossy(&rig.last_request().bytes).into())
}

#[test]
fn a_rewind_takes_files_and_conversation_back_and_can_be_undone() {
    let rig = two_steps();
    assert_has(&rig.ok(&["rewind", "t", "--to", "1"]).err, "To undo: chital rewind t --undo");
    let (files, request) = look(&rig, "t");
    assert_eq!(files, AFTER_ONE);
    assert!(request.contains("echo one") && !request.contains("echo two"));

    rig.ok(&["rewind", "t", "--to", "3"]);
    let (files, request) = look(&rig, "t");
    assert_eq!(files, AFTER_TWO);
    assert!(request.contains("echo two") && request.matches("Look.").count() == 1);
    assert_has(&rig.exits(2, &["rewind", "t", "--to", "9"]).err, "steps 0 to 5");
}

#[test]
fn undoing_a_rewind_also_brings_back_a_request_that_had_no_step_yet() {
    let rig = Rig::new(|seen| if seen.number == 1 { Answer::error(401, "no") } else { Answer::text("Finished.") });
    rig.put("late.csv", "x");
    rig.run(&[]);
    assert_has(&rig.exits(2, &["rewind", "t", "--undo"]).err, "nothing to undo");
    rig.exits(1, &["run", "Second request.", "--thread", "t", "--file", "late.csv"]);
    rig.ok(&["rewind", "t", "--to", "0"]);
    rig.ok(&["rewind", "t", "--undo"]);
    // A newer thread, but with nothing to resume.
    rig.ok(&["fork", "t", "--at", "1"]);
    rig.ok(&["resume"]);
    assert_has(&rig.last_request().text(), "Second request.");
    assert!(rig.working("user-data/uploads/late.csv").exists());
}

#[test]
fn a_run_that_was_rewound_to_its_start_can_be_resumed() {
    let rig = two_steps();
    rig.ok(&["rewind", "t", "--to", "0"]);
    assert_eq!(fs::read_dir(rig.working("user-data/workspace")).unwrap().count(), 0);
    rig.ok(&["resume"]);
    assert_eq!(look(&rig, "t").0, AFTER_TWO);
}

#[test]
fn a_fork_has_the_files_of_its_step_and_outlives_its_source() {
    let rig = two_steps();
    assert_eq!(rig.ok(&["fork", "t", "--at", "1", "--as", "early"]).out, "early\n");
    assert_has(&rig.exits(2, &["fork", "t", "--at", "1", "--as", "early"]).err, "already exists");
    assert_eq!(look(&rig, "t").0, AFTER_TWO);
    let folder = rig.working("");
    rig.ok(&["delete", "t"]);
    assert!(!folder.exists());
    rig.exits(2, &["show", "t"]);
    assert_eq!(look(&rig, "early").0, AFTER_ONE);
}

#[test]
fn export_and_diff_work_on_any_step() {
    let rig = two_steps();
    for (step, listing) in [("1", AFTER_ONE), ("2", AFTER_TWO)] {
        rig.ok(&["export", "t", "--at", step, "--out", step]);
        let mut list = rig.program("sh");
        assert_eq!(
            Running::new(list.args(["-c", LISTING]).current_dir(rig.path(step).join("workspace"))).exits(0).out,
            listing
        );
        assert!(rig.path(step).join("outputs").is_dir() && rig.path(step).join("uploads").is_dir());
    }
    let diff = rig.ok(&["diff", "t", "--at", "2"]).out;
    assert_has(
        &diff,
        "changed workspace/a (4 B, mode 755 -> 4 B, mode 644)\n--- a/workspace/a\n+++ b/workspace/a\n@@ -1 +1 @@\n-one\n+two\n",
    );
    assert_has(&diff, "deleted workspace/link (link to a)");
    let changes = |arguments: &[&str]| {
        let diffs = rig.json(&[&["diff", "t"], arguments].concat());
        diffs
            .as_array()
            .unwrap()
            .iter()
            .map(|diff| format!("{} {}", diff["change"], diff["path"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(changes(&[]), ["added workspace/a", "added workspace/c"]);
    assert_eq!(changes(&["--from", "1"]), changes(&["--at", "2"]));
    assert!(changes(&["--at", "3"]).is_empty());
}

#[test]
fn a_diff_has_a_limit_for_all_its_text_and_gits_own_files_come_last() {
    let large = "for name in {a..m}; do yes $(seq -s '' 1000) | head -c 3900000 > $name; done";
    let rig = Rig::playing(vec![bash(format!("mkdir .git; echo ref > .git/HEAD; {large}; echo small > z"))]);
    rig.run(&[]);
    let diff = rig.ok(&["diff", "t"]).out;
    let patched: Vec<&str> = diff.lines().filter_map(|line| line.strip_prefix("+++ b/workspace/")).collect();
    assert_eq!(patched.join(" "), "a b c d e f g h i j k l z .git/HEAD");
    assert!(diff.contains("added workspace/m (3.9 MB"));
}

#[test]
fn the_store_grows_no_faster_than_the_steps() {
    let rig = Rig::playing((0..200).map(|n| write("f", &n.to_string())).collect());
    let size_after = |arguments: &[&str]| {
        rig.exits(3, arguments);
        fs::metadata(rig.path("home/chital.db")).unwrap().len()
    };
    let first = size_after(&["run", JOB, "--thread", "t", "--max-steps", "20"]);
    let (second, third) = (size_after(&["resume", "--max-steps", "90"]), size_after(&["resume", "--max-steps", "90"]));
    assert!(third - second < (second - first) * 3 / 2 && third - first < 180 * 3000, "{first}, {second}, {third}");
}

#[test]
fn what_a_background_command_writes_is_recorded_by_the_next_step() {
    let latch = Latch::new();
    let (held, script) = (
        latch.clone(),
        play(vec![
            bash("(until [ -e /tmp/go ]; do sleep 0.02; done; echo x > late; touch /tmp/done) &"),
            Answer::call("ls", json!({})),
        ]),
    );
    let rig = Rig::new(move |seen| {
        if seen.step() == 1 {
            held.wait();
        }
        script(seen)
    });
    let running = rig.start(&["run", "Go.", "--thread", "t"]);
    wait_until("the second request", || rig.model.requests().len() == 2);
    fs::write(rig.working("tmp/go"), "").unwrap();
    wait_until("the file is written", || rig.working("tmp/done").exists());
    latch.open();
    running.exits(0);
    assert_eq!(rig.json(&["diff", "t", "--at", "2"])[0]["path"], "workspace/late");
}

#[test]
fn the_user_is_told_what_a_snapshot_left_out_and_still_gets_a_large_deliverable() {
    let command =
        format!("mkdir -p node_modules/m; seq 400000 | tee big > {OUTPUTS}/big; ln -s /etc/passwd {OUTPUTS}/link");
    let rig = Rig::playing(vec![bash(command)]).with("snapshots", json!({"max_file_mb": 1}));
    let progress = rig.ok(&["run", "Go.", "--thread", "t", "--out", "out"]).err;
    assert_has(&progress, "not in snapshots: workspace/node_modules (a cache folder)");
    assert_has(&progress, "not in snapshots: workspace/big (over the size limit");
    assert_has(&progress, "outputs/link was not copied");
    assert!(rig.read("out/big").ends_with("400000\n") && !rig.path("out/link").is_symlink());
    let forked = rig.ok(&["fork", "t", "--at", "1"]).err;
    assert!(forked.contains("workspace/big is not in snapshots") && !forked.contains("outputs/big"), "{forked}");
    assert_has(&rig.ok(&["rewind", "t", "--to", "0"]).err, "cannot be rewound");
}

#[test]
fn deleting_a_thread_gives_its_space_back() {
    let rig =
        Rig::playing(vec![bash("head -c 9000000 /dev/urandom > data; mkdir -p a/b; chmod 0 a/b a")]).unprivileged();
    let size = || fs::metadata(rig.path("home/chital.db")).unwrap().len();
    rig.run(&[]);
    assert!(size() > 9_000_000);
    rig.ok(&["delete", "t"]);
    assert!(size() < 2_000_000 && fs::read_dir(rig.path("home/threads")).unwrap().count() == 0);
}

#[test]
fn a_messages_uploads_are_not_of_the_step_before_it() {
    let rig = Rig::playing(Vec::new());
    for name in ["a.txt", "b.txt"] {
        rig.put(name, name);
        rig.ok(&["run", "Read it.", "--thread", "t", "--file", name]);
    }
    assert_eq!(rig.json(&["diff", "t", "--at", "1"]), json!([]));
    rig.ok(&["rewind", "t", "--to", "1"]);
    rig.ok(&["export", "t", "--out", "out"]);
    assert_eq!(["out/uploads/a.txt", "out/uploads/b.txt"].map(|path| rig.path(path).exists()), [true, false]);
}
