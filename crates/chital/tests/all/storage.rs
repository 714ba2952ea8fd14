//! The quota, and getting room back.

use std::fs;

use crate::rig::*;

const MEGABYTE: u64 = 1_000_000;

/// Each step gives `data.bin` two new megabytes.
fn rewriting(steps: usize) -> Rig {
    let step = |number| bash(format!("head -c 2000000 /dev/urandom > data.bin; echo {number} > note"));
    Rig::playing((1..=steps).map(step).collect())
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn database_bytes(rig: &Rig) -> u64 {
    fs::metadata(rig.path("home/chital.db")).unwrap().len()
}

#[test]
fn history_counts_to_the_quota_and_the_run_goes_on_once_there_is_room() {
    let rig = rewriting(12).with("storage", json!({"max_user_mb": 20}));
    let stopped = rig.exits(1, &["run", JOB, "--thread", "t"]).err;
    for warning in
        ["every change to a file such as /mnt/user-data/workspace/data.bin", "nearly full", "storage is full"]
    {
        assert_has(&stopped, warning);
    }
    assert_has(&rig.last_request().text(), "belongs in /tmp until it is final");
    let storage = rig.json(&["storage"]);
    assert_eq!((number(&storage["quota"]), &storage["threads"][0]["thread"]), (20 * MEGABYTE, &json!("t")));
    assert!((20..25).contains(&(number(&storage["used"]) / MEGABYTE)), "{storage}");
    assert_eq!(rig.json(&["storage", "--user", "other@example.com"])["used"], 0);

    rig.ok(&["storage", "thin", "t", "--keep-steps", "1"]);
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.events("call_finished").len(), 12);
}

#[test]
fn thinning_keeps_the_newest_steps_the_deliverables_and_a_fork() {
    let steps = [
        format!("head -c 2000000 /dev/urandom > {OUTPUTS}/report.bin"),
        "head -c 2000000 /dev/urandom > data.bin; cksum data.bin".into(),
        "head -c 2000000 /dev/urandom > data.bin # again".into(),
        "head -c 2000000 /dev/urandom > data.bin # once more".into(),
        "echo small > note".into(),
    ];
    let rig = Rig::playing(steps.map(bash).into());
    rig.run(&["--out", "first"]);
    rig.ok(&["fork", "t", "--at", "2", "--as", "branch"]);
    let before = database_bytes(&rig);

    let freed = number(&rig.json(&["storage", "thin", "t", "--keep-steps", "2"])["freed"]);
    assert_eq!((freed / MEGABYTE, (before - database_bytes(&rig)).div_ceil(MEGABYTE * 3 / 2)), (4, 2));
    for refused in [&["rewind", "t", "--to", "3"][..], &["fork", "t", "--at", "2"]] {
        assert_has(&rig.exits(2, refused).err, "thinned");
    }
    rig.ok(&["rewind", "t", "--to", "4"]);
    rig.ok(&["export", "t", "--out", "second"]);
    assert_eq!(
        fs::read(rig.path("second/outputs/report.bin")).unwrap(),
        fs::read(rig.path("first/report.bin")).unwrap()
    );
    rig.ok(&["export", "branch", "--out", "branch"]);
    let sum = Running::new(rig.program("cksum").arg("data.bin").current_dir(rig.path("branch/workspace"))).exits(0);
    assert_eq!(sum.out, rig.results()[1]);
}

#[test]
fn deleting_a_thread_gives_its_room_back_to_the_disk() {
    let rig = rewriting(5);
    rig.run(&[]);
    assert!(database_bytes(&rig) > 10 * MEGABYTE);
    rig.ok(&["delete", "t"]);
    assert!(database_bytes(&rig) < MEGABYTE);
    assert_eq!(rig.json(&["storage"])["threads"], json!([]));
}

#[test]
fn only_a_finished_thread_gives_back_its_scratch_space_and_its_agent_is_told() {
    let steps = vec![bash("head -c 3000000 /dev/zero > /tmp/big; echo kept > file"), bash("true")];
    let rig = mending(steps, vec![bash("ls /tmp; cat file")]);
    rig.exits(3, &["run", JOB, "--thread", "t", "--max-steps", "1"]);
    assert_eq!(rig.json(&["storage", "free"])["freed"], 0);
    rig.ok(&["resume", "t", "--max-steps", "9"]);
    assert_eq!(number(&rig.json(&["storage"])["threads"][0]["folder"]) / MEGABYTE, 3);

    assert_eq!(number(&rig.json(&["storage", "free"])["freed"]) / MEGABYTE, 3);
    assert_eq!(number(&rig.json(&["storage"])["threads"][0]["folder"]) / MEGABYTE, 0);
    rig.ok(&["run", "Once more.", "--thread", "t"]);
    assert_has(&rig.last_request().text(), "/tmp and the packages that were installed have been cleared");
}

#[test]
fn scratch_space_and_lock_files_are_cleared_unasked() {
    let rig = Rig::playing(vec![bash("echo x > /tmp/left")]).with("storage", json!({"keep_scratch_hours": 0}));
    rig.run(&[]);
    assert!(rig.working("user-data").exists() && !rig.working("tmp/left").exists());
    let locks = fs::read_dir(rig.path("home/locks")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(locks.filter(|name| name != "reserve").count(), 0);
}

#[test]
fn large_uploads_and_deliverables_are_in_a_backup() {
    let rig = Rig::playing(vec![bash(format!("cp {UPLOADS}/in.bin {OUTPUTS}/out.bin"))]);
    let (rig, bytes) = (rig.with("snapshots", json!({"max_file_mb": 1})), vec![7; 2_000_000]);
    rig.put("in.bin", &bytes);
    rig.run(&["--file", "in.bin"]);
    rig.ok(&["backup", "saved"]);
    fs::rename(rig.path("home"), rig.path("lost")).unwrap();
    rig.ok(&["restore", "saved"]);
    rig.ok(&["export", "t", "--out", "out"]);
    for file in ["out/uploads/in.bin", "out/outputs/out.bin"] {
        assert!(fs::read(rig.path(file)).unwrap() == bytes, "{file}");
    }
}
