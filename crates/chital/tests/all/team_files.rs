//! Several agents in one workspace.

use crate::rig::*;

const WORKSPACE: &str = "/mnt/user-data/workspace";

fn until(file: &str) -> Answer {
    bash(format!("until [ -e /tmp/{file} ]; do sleep 0.01; done"))
}

fn both() -> Answer {
    Answer::calls(vec![("task", json!({"prompt": "One"})), ("task", json!({"prompt": "Two"}))])
}

fn content(rig: &Rig, file: &str) -> String {
    std::fs::read_to_string(rig.working(&format!("user-data/workspace/{file}"))).unwrap()
}

#[test]
fn a_file_that_another_agent_changed_is_not_overwritten_unread() {
    let edit = Answer::call("str_replace", json!({"path": "f", "old_str": "theirs", "new_str": "Theirs"}));
    for change in [write("f", "theirs"), bash("printf theirs > f")] {
        let one = vec![
            read("f"),
            bash("touch /tmp/read"),
            until("changed"),
            edit.clone(),
            write("f", "mine"),
            read("f"),
            write("f", "both"),
            write("f", "again"),
        ];
        let two = vec![until("read"), change, bash("touch /tmp/changed")];
        let rig = Rig::new(team(vec![write("f", "first"), both()], vec![("One", one), ("Two", two)]));
        rig.run(&[]);
        let results = rig.results_of("One");
        assert_has(&results[4], &format!("has changed {WORKSPACE}/f, and you have not read it since"));
        assert_eq!((&*results[5], &*content(&rig, "f")), ("Theirs", "again"));
    }
}

#[test]
fn of_agents_that_create_the_same_file_at_once_one_succeeds() {
    let all = Answer::calls((0..8).map(|_| ("task", json!({"prompt": "Write"}))).collect());
    let rig = Rig::new(team(vec![all, write("report.md", "lead")], vec![("Write", vec![write("report.md", "x")])]));
    rig.run(&[]);
    assert_eq!(rig.results_of("Write").iter().filter(|result| result.starts_with("Wrote")).count(), 1);
    assert_has(rig.results_of(JOB).last().unwrap(), "the agent of task t");
}

#[test]
fn an_agent_may_overwrite_its_own_work_and_what_was_there_before_it() {
    let child = vec![write("f", "1"), bash("echo 2 > f; echo 2 > g"), write("f", "3"), write("g", "3")];
    let rig = Rig::new(team(vec![write("f", "0"), task("Own")], vec![("Own", child)]));
    rig.run(&[]);
    assert_eq!((content(&rig, "f"), content(&rig, "g")), ("3".into(), "3".into()));
}

#[test]
fn edits_made_at_once_all_hold() {
    let replace =
        |old: &str| Answer::call("str_replace", json!({"path": "f", "old_str": old, "new_str": old.to_uppercase()}));
    let append = || Answer::call("write_file", json!({"path": "f", "content": "!", "append": true}));
    let others = vec![("One", vec![replace("a"), append()]), ("Two", vec![replace("b"), append()])];
    let rig = Rig::new(team(vec![write("f", "a b"), both()], others));
    rig.run(&[]);
    assert_eq!(content(&rig, "f"), "A B!!");
}

#[test]
fn each_result_names_the_files_of_its_own_commands() {
    let meet = |own: &str, other: &str| {
        bash(format!("touch /tmp/{own}; until [ -e /tmp/{other} ]; do sleep 0.01; done; echo x > {own}.txt; sleep 0.1"))
    };
    let rig = Rig::new(team(vec![both()], vec![("One", vec![meet("one", "two")]), ("Two", vec![meet("two", "one")])]));
    rig.run(&[]);
    let results = rig.results_of(JOB);
    assert_has(&results[0], &format!("[Files: {WORKSPACE}/one.txt]"));
    assert_has(&results[1], &format!("[Files: {WORKSPACE}/two.txt]"));
}

#[test]
fn a_result_names_the_work_and_not_gits_own_files() {
    let rig = Rig::new(team(vec![task("Commit")], vec![("Commit", vec![bash("mkdir .git; touch .git/{1..30} a.py")])]));
    rig.run(&[]);
    assert_has(&rig.results_of(JOB)[0], &format!("[Files: {WORKSPACE}/a.py]"));
}

#[test]
fn a_path_of_writes_that_a_link_has_replaced_opens_nothing() {
    let lead = vec![
        Answer::call("task", json!({"prompt": "Held", "writes": ["own/"], "background": true})),
        // The sub-agent makes the folder when it starts, which may be between the two commands.
        bash("mkdir other; until [ -L own ]; do rm -rf own; ln -sT other own; done; touch /tmp/swapped"),
    ];
    let child = vec![until("swapped"), bash("echo x > own/a"), write("own/b", "x")];
    let rig = Rig::new(team(lead, vec![("Held", child)]));
    rig.run(&[]);
    assert_eq!(std::fs::read_dir(rig.working("user-data/workspace/other")).unwrap().count(), 0);
    assert_has(&rig.results_of("Held")[1], "Permission denied");
}

#[test]
fn without_a_sandbox_an_agent_with_writes_has_no_shell() {
    let rig = Rig::new(team(
        vec![Answer::call("task", json!({"prompt": "Held", "writes": ["own/"]}))],
        vec![("Held", vec![])],
    ))
    .on_host();
    assert_has(&rig.ok(&["run", JOB]).err, "a1: it has no shell");
    assert!(!rig.turns_of("Held")[0].tool_names().contains(&"bash".into()));
}

#[test]
fn what_a_sub_agent_left_running_ends_with_it_and_spares_the_leads() {
    let count = "cat /proc/*/cmdline | tr '\\0' ' ' | grep -ao 'sleep 60[12] \\|python[3] -c' | sort -u";
    let child = vec![bash("sleep 602 &"), Answer::call("python", json!({"code": "x = 1"}))];
    let rig = Rig::new(team(vec![bash("sleep 601 &"), task("Leave"), bash(count)], vec![("Leave", child)]));
    rig.run(&[]);
    assert_eq!(rig.results_of(JOB)[2], "sleep 601 \n");
}

#[test]
fn an_empty_file_is_kept_though_a_sub_agent_was_once_free_to_make_it() {
    let path = "/mnt/user-data/workspace/__init__.py";
    let give = Answer::call("task", json!({"prompt": "Help.", "writes": [path]}));
    let rig = Rig::new(team(vec![give, bash(format!("touch {path}"))], vec![("Help", vec![bash("true")])]));
    rig.run(&[]);
    rig.ok(&["export", "t", "--out", "out"]);
    assert!(rig.path("out/workspace/__init__.py").exists());
}
