//! Two changes to one file, also across crashes and machines.

use std::fs;

use super::*;

const START: &str = "This is the first and only entry.\n";

/// Starts a thread whose agent runs `commands` once `meanwhile` has changed the project.
fn after_a_change(commands: Vec<Answer>, meanwhile: impl FnOnce(&Rig)) -> Rig {
    let latch = Latch::new();
    let (waiting, script) = (latch.clone(), play(commands));
    let rig = Rig::new(move |seen| {
        if seen.is_turn() && seen.step() == 0 {
            waiting.wait();
        }
        script(seen)
    });
    rig.keep("default", "log", START);
    let running = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the thread has begun", || !rig.model.turns().is_empty());
    meanwhile(&rig);
    latch.open();
    running.exits(0);
    rig
}

fn approve(rig: &Rig) {
    rig.ok(&["approve", rig.json(&["approvals"])[0]["id"].as_str().unwrap()]);
}

fn append_theirs(rig: &Rig) {
    rig.keep("default", "log", format!("{START}theirs\n"));
}

/// Runs `first` in one thread while another, which has already been given the files, waits to run `second`.
fn race(rig_for: impl FnOnce(&Rig), first: &str, second: &str) -> Rig {
    let latch = Latch::new();
    let (waiting, [first, second]) = (latch.clone(), [first, second].map(|it| bash(format!("cd {PROJECT}; {it}"))));
    let script = team(vec![], vec![("First", vec![first]), ("Second", vec![second, bash(format!("ls -R {PROJECT}"))])]);
    let rig = Rig::new(move |seen| {
        if seen.is_turn() && seen.brief().starts_with("Second") && seen.step() == 0 {
            waiting.wait();
        }
        script(seen)
    });
    rig_for(&rig);
    let slow = rig.start(&["run", "Second"]);
    wait_until("the second thread has begun", || !rig.turns_of("Second").is_empty());
    rig.ok(&["run", "First"]);
    latch.open();
    slow.exits(0);
    rig
}

#[test]
fn two_threads_that_change_one_file_lose_nothing() {
    let files = |rig: &Rig| {
        for name in ["lines.txt", "price.txt", "log.txt", "removed.txt", "changed.txt"] {
            rig.keep("default", name, "1\n2\n3\n4\n5\n");
        }
    };
    let rig = race(
        files,
        "sed -i s/1/one/ lines.txt price.txt; echo A >> log.txt; rm removed.txt; echo A > changed.txt; echo A > x; echo A > new",
        "sed -i s/5/five/ lines.txt; sed -i s/1/ONE/ price.txt; echo B >> log.txt; echo B > removed.txt; rm changed.txt; \
         mkdir x; echo B > x/y; echo B > new",
    );
    let expected = [
        ("changed.txt", "A\n"),
        ("lines.txt", "one\n2\n3\n4\nfive\n"),
        ("log.txt", "1\n2\n3\n4\n5\nA\nB\n"),
        ("new", "A\n"),
        ("new.conflict", "B\n"),
        ("price.conflict.txt", "ONE\n2\n3\n4\n5\n"),
        ("price.txt", "one\n2\n3\n4\n5\n"),
        ("removed.txt", "B\n"),
        ("x", "A\n"),
        ("x.conflict/y", "B\n"),
    ];
    assert_eq!(rig.kept("default"), expected.map(|(path, _)| path));
    expected.iter().for_each(|(path, content)| assert_eq!(rig.kept_text("default", path), *content, "{path}"));
    let [told, listing] = &rig.results_of("Second")[..] else { panic!() };
    for part in ["other lines of lines.txt, log.txt", "Yours is saved as price.conflict.txt", "meanwhile: changed.txt"]
    {
        assert_has(told, part);
    }
    assert_has(listing, "price.conflict.txt");
    assert!(!listing.contains("Saved in"), "{listing}");
}

#[test]
fn a_file_is_not_replaced_while_a_program_writes_it() {
    let job = format!("(echo one; touch begun; until [ -e go ]; do sleep .05; done; echo two) >> {PROJECT}/log");
    let start = bash(format!("({job}; touch ended) > /dev/null 2>&1 & until [ -e begun ]; do sleep .05; done"));
    let rig = after_a_change(vec![start, bash("touch go; until [ -e ended ]; do sleep .05; done")], append_theirs);
    assert_has(&rig.results()[0], "once the program that writes it has closed it");
    assert_eq!(rig.kept_text("default", "log"), format!("{START}theirs\none\ntwo\n"));
}

#[test]
fn a_write_that_equals_an_earlier_version_of_someone_else_is_kept() {
    let rig = after_a_change(vec![bash(format!("echo approved > {PROJECT}/log"))], |rig| {
        ["approved\n", "rejected\n"].iter().for_each(|text| rig.keep("default", "log", text));
    });
    assert_eq!(rig.kept_text("default", "log.conflict"), "approved\n");
}

#[test]
fn a_quotation_is_checked_against_the_version_that_the_agent_has() {
    let answer = Answer::text(format!("It says \"This is the first and only entry\" ([log]({PROJECT}/log))."));
    let rig = after_a_change(vec![bash(format!("cat {PROJECT}/log")), answer], |rig| rig.keep("default", "log", "new"));
    assert_eq!(rig.model.turns().len(), 2);
}

#[test]
fn a_call_that_resumes_without_its_folder_is_merged_all_the_same() {
    let rig = Rig::playing(vec![write(&format!("{PROJECT}/log"), "1\n2\n3\n4\nours\n")])
        .with("permissions", json!({"tools": {"ask": ["write_file"]}}));
    rig.keep("default", "log", "1\n2\n3\n4\n5\n");
    rig.exits(3, &["run", JOB, "--thread", "t"]);
    rig.keep("default", "log", "theirs\n2\n3\n4\n5\n");
    fs::remove_dir_all(rig.path("home/threads")).unwrap();
    approve(&rig);
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.kept_text("default", "log"), "theirs\n2\n3\n4\nours\n");
}

#[test]
fn a_merge_that_a_crash_kept_from_the_folder_is_not_made_twice() {
    let rig = Rig::playing(vec![bash(format!("echo ours >> {PROJECT}/log")), bash("echo asks")])
        .with("permissions", json!({"execution": {"ask": ["echo *"]}}));
    rig.keep("default", "log", START);
    rig.exits(3, &["run", JOB, "--thread", "t"]);
    let index = fs::read(rig.working("project.json")).unwrap();
    append_theirs(&rig);
    approve(&rig);
    rig.exits(3, &["resume", "t"]);

    // This is how the folder is just after the merge is committed.
    fs::write(rig.working("project.json"), index).unwrap();
    fs::write(rig.working("user-data/project/log"), format!("{START}ours\n")).unwrap();
    approve(&rig);
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.kept("default"), ["log"]);
    assert_eq!(rig.kept_text("default", "log"), format!("{START}theirs\nours\n"));
}

#[test]
fn files_that_a_killed_run_had_fetched_are_not_taken_for_its_work() {
    let rig = Rig::playing(vec![bash("true")]);
    rig.keep("default", "log", START);
    rig.ok(&["run", JOB]);
    rig.host_folder("d", "for name in $(seq 1000 1600); do echo $name > $name; done");
    rig.ok(&["project", "add", "default", "d"]);
    let running = rig.start(&["run", JOB, "--thread", "t"]);
    let has_begun = |folder: fs::DirEntry| folder.path().join("user-data/project/d/1001").exists();
    wait_until("fetching has begun", || {
        !rig.turns_of(JOB)[2..].is_empty() || rig.path("home/threads").read_dir().unwrap().flatten().any(has_begun)
    });
    drop(running);
    rig.ok(&["project", "remove", "default", "d"]);
    rig.ok(&["run", JOB, "--thread", "t"]);
    assert_eq!(rig.kept("default"), ["log"]);
}
