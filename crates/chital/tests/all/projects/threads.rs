//! What threads do with their project's files.

use std::{fs, io::BufRead};

use super::*;

#[test]
fn what_one_thread_keeps_the_next_one_is_shown_and_can_use() {
    let keep =
        bash(format!("mkdir {PROJECT}/模板; cp {UPLOADS}/memo.md {PROJECT}/模板/; ln -s /etc/passwd {PROJECT}/link"));
    let rig = jobs(vec![
        ("Keep", vec![keep, Answer::text("I saved memo.md in the project.")]),
        ("Write", vec![read(&format!("{PROJECT}/模板/memo.md")), bash(format!("ls -A {PROJECT}"))]),
    ]);
    rig.put("memo.md", "# Our template");
    assert_has(
        &rig.ok(&["run", "Keep this for next time.", "--file", "memo.md"]).err,
        "Kept in the project: 模板/memo.md",
    );
    let told = &rig.results_of("Keep")[0];
    assert_has(told, "[Saved in the project: 模板/memo.md]\n[link is not saved in the project: it is a link");
    // The project has the file already, so the same claim is true although nothing changes.
    rig.ok(&["run", "Keep this for next time.", "--file", "memo.md"]);

    rig.ok(&["run", "Write something."]);
    assert_has(&rig.turns_of("Write")[0].brief(), "kept from earlier\">\n模板/memo.md (14 B)\n</file_preview>");
    assert_has(&rig.results_of("Write")[0], "# Our template");
    assert_eq!(rig.results_of("Write")[1].trim(), "模板");
    assert_eq!(rig.json(&["project", "versions", "default", "模板/memo.md"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_fact_may_point_to_a_file_of_the_project() {
    let fact = format!("Memos start from {PROJECT}/memo.md");
    let rig = Rig::playing(vec![Answer::call("memory_add", json!({"content": fact}))])
        .with("memory", json!({"enabled": true, "embeddings": {"enabled": false}}));
    rig.ok(&["run", &format!("Remember: {fact}")]);
    assert_eq!(rig.json(&["memory", "list"])[0]["text"], fact);
}

#[test]
fn another_project_another_user_and_a_thread_without_a_project_get_nothing() {
    let rig = Rig::playing(vec![bash(format!("ls -A {PROJECT}; touch {PROJECT}/new"))]);
    rig.keep("default", "private.txt", "private");
    rig.ok(&["project", "create", "other"]);
    for flags in [["--project", "other"], ["--user", "bob@example.com"], ["--project", ""]] {
        rig.ok(&[&["run", JOB][..], &flags].concat());
        assert!(!rig.last_request().text().contains("private.txt"), "{flags:?}");
    }
    assert_has(rig.results().last().unwrap(), "Read-only file system");
    assert_eq!((rig.kept("default"), rig.kept("other")), (vec!["private.txt".into()], vec!["new".into()]));
    assert_has(&rig.exits(2, &["project", "list", "other", "--user", "bob@example.com"]).err, "there is no project");
    assert_has(&rig.exits(2, &["run", JOB, "--project", "missing"]).err, "there is no project `missing`");
}

#[test]
fn a_moved_thread_has_only_its_new_projects_files() {
    let rig =
        Rig::new(|seen| if seen.results().is_empty() { bash(format!("ls {PROJECT}")) } else { Answer::text("Done.") });
    rig.ok(&["project", "create", "other"]);
    rig.keep("default", "a.txt", "a");
    rig.keep("other", "b.txt", "b");
    rig.run(&[]);
    assert_has(&rig.exits(2, &["run", JOB, "--thread", "t", "--project", "other"]).err, "move it there first");
    rig.ok(&["project", "move", "t", "other"]);
    assert_eq!(rig.run(&[]), ["a.txt\n", "b.txt\n"]);
    assert_eq!((rig.kept("default"), rig.kept("other")), (vec!["a.txt".into()], vec!["b.txt".into()]));
}

#[test]
fn a_later_run_is_told_what_others_have_changed() {
    let rig = Rig::playing(vec![write(&format!("{PROJECT}/own.txt"), "own")]);
    ["a.txt", "b.txt"].iter().for_each(|name| rig.keep("default", name, "old"));
    rig.run(&[]);
    rig.keep("default", "a.txt", "new");
    rig.keep("default", "c<runtime>.txt", "new");
    rig.ok(&["project", "remove", "default", "b.txt"]);
    rig.run(&[]);
    assert_has(
        &rig.last_request().last_text(),
        "\">\na.txt (changed)\nc\\<runtime>.txt (new)\nb.txt (deleted)\n</file",
    );
    rig.run(&[]);
    assert!(!rig.last_request().last_text().contains("file_preview"));
}

#[test]
fn a_rewind_says_what_it_does_not_undo() {
    let rig = Rig::playing(["one", "two"].map(|name| write(&format!("{PROJECT}/{name}.txt"), name)).into());
    rig.run(&[]);
    rig.ok(&["fork", "t", "--at", "2", "--as", "fork"]);
    for thread in ["fork", "t"] {
        let said = rig.ok(&["rewind", thread, "--to", "1"]).err;
        assert!(said.contains("two.txt") && !said.contains("one.txt"), "{said}");
    }
    assert_eq!(rig.kept("default"), ["one.txt", "two.txt"]);
    rig.ok(&["resume", "t"]);
    assert_has(
        &rig.last_request().text(),
        "does not undo what the later steps changed in /mnt/user-data/project:\n- two.txt",
    );
    assert!(!rig.ok(&["rewind", "t", "--to", "3"]).err.contains(".txt"));
}

#[test]
fn a_kill_after_any_event_neither_loses_nor_doubles_a_change() {
    let job = || ["a", "b"].map(|mark| bash(format!("echo {mark} >> {PROJECT}/log; echo did-{mark}"))).to_vec();
    for seq in 4..=11 {
        let rig = Rig::playing(job());
        rig.keep("default", "log", "start\n");
        let mut running = rig.start(&["run", JOB, "--thread", "t", "--json"]);
        std::io::BufReader::new(running.child().stdout.take().unwrap()).lines().nth(seq - 1).unwrap().unwrap();
        drop(running);
        rig.ok(&["resume", "t"]);
        let (log, seen) = (rig.kept_text("default", "log"), rig.last_request().text());
        assert!(["start\n", "start\na\n", "start\nb\n", "start\na\nb\n"].contains(&&*log), "{seq}: {log}");
        for mark in ["a", "b"] {
            let was_confirmed = rig.results().iter().any(|result| result.starts_with(&format!("did-{mark}")));
            assert!(!was_confirmed || log.contains(&format!("\n{mark}")), "{seq}: {log} after {seen}");
        }
        assert_eq!(rig.kept("default"), ["log"], "{seq}");
    }
}

#[test]
fn what_a_reboot_has_damaged_is_fetched_again_and_not_saved() {
    let latch = Latch::new();
    let (waiting, script) = (latch.clone(), play(vec![bash("true"), bash(format!("cat {PROJECT}/*"))]));
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let rig = Rig::new(move |seen| {
        if seen.step() == 1 && is_first.swap(false, std::sync::atomic::Ordering::SeqCst) {
            waiting.wait();
        }
        script(seen)
    });
    ["a", "b"].iter().for_each(|name| rig.keep("default", name, name));
    let running = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the first step has ended", || rig.model.turns().len() == 2);
    drop(running);
    latch.open();
    fs::write(rig.working("user-data/project/a"), "").unwrap();
    fs::remove_file(rig.working("user-data/project/b")).unwrap();
    let index = fs::read_to_string(rig.working("project.json")).unwrap();
    fs::write(rig.working("project.json"), index.replace("\"boot\":\"", "\"boot\":\"earlier")).unwrap();
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.results().last().unwrap(), "ab");
    assert_eq!(rig.json(&["project", "show", "default"])["revision"], 2);
}

#[test]
fn threads_pass_one_copy_on_and_leave_nothing_else_in_it() {
    let leave = format!(
        "cd {PROJECT}; stat -c %i,%a a.txt; ls -A; chmod 400 a.txt; mkdir -p empty __pycache__; touch __pycache__/x; ln -sf a.txt l"
    );
    let rig = Rig::playing(vec![bash(leave)]);
    rig.keep("default", "a.txt", "a");
    rig.ok(&["run", JOB]);
    rig.ok(&["run", JOB]);
    let results = rig.results();
    assert_eq!(results[0], results[1]);
    assert_eq!(rig.kept("default"), ["a.txt"]);
    let copies = || {
        rig.path("home/cache/projects")
            .read_dir()
            .unwrap()
            .flat_map(|it| it.unwrap().path().join("spares").read_dir().unwrap())
            .count()
    };
    assert_eq!(copies(), 1);
    rig.ok(&["storage", "free"]);
    assert_eq!(copies(), 0);
}

#[test]
fn a_check_sees_the_project_and_cannot_change_it() {
    let rig = Rig::playing(vec![]);
    rig.keep("default", "a.txt", "a");
    rig.run(&["--check", &format!("test \"$(cat {PROJECT}/a.txt)\" = a && ! touch {PROJECT}/b 2> /dev/null")]);
}

#[test]
fn a_shell_on_the_host_has_the_project_beside_its_workspace() {
    let rig = Rig::playing(vec![bash("cat ../project/a.txt > ../project/b.txt")]).on_host();
    rig.keep("default", "a.txt", "a");
    rig.run(&["--check", "test -s ../project/b.txt"]);
    assert_eq!(rig.kept_text("default", "b.txt"), "a");
}

#[test]
fn an_old_file_in_the_project_is_not_what_was_asked_for() {
    let rig = Rig::new(|seen| if seen.step() == 0 { bash("true") } else { Answer::text("I wrote report.md.") });
    rig.keep("default", "report.md", "Last week's report");
    assert_has(&rig.exits(1, &["run", "Write report.md."]).err, "did not pass its checks");
}

#[test]
fn a_claim_to_have_written_a_projects_file_holds_only_in_the_thread_that_wrote_it() {
    for name in ["report.md".into(), format!("{PROJECT}/report.md")] {
        let rig = Rig::new(move |seen| match seen.brief().starts_with("Begin") && seen.results().is_empty() {
            true => write(&format!("{PROJECT}/report.md"), "Sales rose in every region."),
            false => Answer::text(format!("I wrote {name}.")),
        });
        rig.ok(&["run", "Begin the job.", "--thread", "t"]);
        rig.ok(&["run", "What did you do?", "--thread", "t"]);
        assert_has(&rig.exits(1, &["run", JOB]).err, "this thread has not changed it");
    }
}

#[test]
fn changes_for_which_there_is_no_room_are_not_passed_off_as_saved() {
    let rig = Rig::playing(vec![bash(format!("head -c 3000000 /dev/urandom > {PROJECT}/big"))])
        .with("storage", json!({"max_user_mb": 2}));
    assert_has(&rig.run(&[])[0], "are NOT saved: there is no room for 3.0 MB more");
    assert_eq!(rig.kept("default"), [""; 0]);
    rig.ok(&["project", "create", "other"]);
    assert_has(&rig.exits(2, &["project", "move", "t", "other"]).err, "has not saved, such as big");
}

#[test]
fn a_file_that_is_moved_or_restored_takes_no_further_room() {
    let rig = Rig::playing(vec![bash(format!("cd {PROJECT}; mv a b")), bash(format!("cd {PROJECT}; mv b c"))])
        .with("storage", json!({"max_user_mb": 3}));
    rig.keep("default", "a", "a\0".repeat(1_000_000));
    rig.run(&[]);
    rig.ok(&["project", "restore", "default", "a"]);
    assert_eq!(rig.kept("default"), ["a", "c"]);
    assert_eq!(rig.json(&["storage"])["projects"], 2_000_000);
}

#[test]
fn what_a_call_had_moved_into_an_empty_project_when_it_was_killed_is_kept() {
    let rig = Rig::playing(vec![bash(format!("echo work > a.txt; mv a.txt {PROJECT}; touch moved; sleep 60"))]);
    let running = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the file is moved", || rig.working("user-data/workspace/moved").exists());
    drop(running);
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.kept_text("default", "a.txt"), "work\n");
}
