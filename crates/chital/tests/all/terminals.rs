//! Terminals under the policy, with secrets, at their limits and through a crash.

use crate::rig::*;

/// Both calls return as soon as the program waits. Their long limit is for a loaded machine.
pub fn in_terminal(command: &str) -> Answer {
    Answer::call("bash", json!({"command": command, "terminal": true, "timeout": 120}))
}

pub fn type_in(id: &str, text: &str) -> Answer {
    Answer::call("terminal", json!({"id": id, "text": text, "wait": 120}))
}

pub fn press(id: &str, keys: &[&str]) -> Answer {
    Answer::call("terminal", json!({"id": id, "keys": keys, "wait": 120}))
}

#[test]
fn a_command_that_wants_input_is_told_how_to_get_a_terminal_whose_tool_is_then_loaded() {
    let asks = "python3 -c \"print(input('Name: '))\"";
    let rig =
        Rig::playing(vec![bash(asks), in_terminal("tty -s && echo yes"), in_terminal(asks), type_in("job-9.9", "x")]);
    let results = rig.run(&[]);
    assert_has(&results[0], "run it with terminal=true");
    assert_eq!(results[1], "yes\n[job-2.1 has ended.]");
    assert_has(&results[3], "there is no terminal with the id `job-9.9`");
    assert_has(&results[3], "job-3.1 (running in a terminal)");
    let is_described = |result: &String| result.contains("Type into a command that");
    assert_eq!(results.iter().map(is_described).collect::<Vec<_>>(), [false, false, true, false]);

    let denied = Rig::playing(vec![bash(asks), in_terminal("true")])
        .with("permissions", json!({"tools": {"deny": ["terminal"]}}));
    let results = denied.run(&[]);
    assert!(!results[0].contains("terminal") && results[1].starts_with("Error"), "{results:?}");
}

#[test]
fn typing_is_no_way_round_the_rules() {
    let text = |text: &str| Answer::call("terminal", json!({"id": "job-1.1", "text": text, "keys": []}));
    let answers = vec![
        in_terminal("python3 -q"),
        type_in("job-1.1", "import os; os.system('touch denied')"),
        // Only once the first line has run is the second known to be a shell's.
        type_in("job-1.1", "import os; os.execlp('bash', 'bash', '--norc')\n$(echo touch) denied"),
        text("touch den"),
        type_in("job-1.1", "ied"),
        press("job-1.1", &["Ctrl-C"]),
        type_in("job-1.1", "pip install evil"),
        type_in("job-1.1", "read -n 1"),
        press("job-1.1", &["q"]),
        type_in("job-1.1", "touch denied"),
        type_in("job-1.1", "touch allowed"),
        press("job-1.1", &["Up", "Enter"]),
    ];
    let rules = json!({"execution": {"deny": ["touch denied"]}, "packages": {"deny": ["evil"]}});
    let rig = Rig::playing(answers).with("permissions", rules);
    rig.start(&["run", "Go.", "--thread", "t"]).wait();
    let results = rig.results();
    for (index, rule) in [(1, "execution.deny"), (4, "execution.deny"), (6, "packages.deny"), (9, "execution.deny")] {
        assert!(results[index].starts_with("Error") && results[index].contains(rule), "{results:?}");
    }
    assert_has(&results[2], "Not sent, because another program reads now");
    assert_has(&rig.events("run_stopped")[0].to_string(), "the shell completes, edits or recalls the line");
    assert!(rig.working("user-data/workspace/allowed").exists() && !rig.working("user-data/workspace/denied").exists());
}

#[test]
fn a_line_is_typed_ahead_only_if_a_shell_might_run_it() {
    let ahead = |text: &str| Answer::call("terminal", json!({"id": "job-1.1", "text": text, "wait": 1}));
    let answers = vec![
        Answer::call("bash", json!({"command": "sleep 600", "terminal": true, "timeout": 1})),
        ahead("touch unlisted"),
        ahead("sleep 1"),
        press("job-1.1", &["Ctrl-C"]),
    ];
    let rules = json!({"default": "deny", "tools": {"allow": ["*"]}, "execution": {"allow": ["sleep *"]}});
    let results = Rig::playing(answers).with("permissions", rules).run(&[]);
    assert_has(&results[1], "Not sent, because the program is still busy: `touch unlisted` Enter");
    assert_eq!(
        results.iter().filter(|it| it.contains("Not sent") || it.starts_with("Error")).count(),
        1,
        "{results:?}"
    );
    assert_has(&results[3], "has ended");
}

#[test]
fn secrets_are_masked_and_output_is_limited() {
    let token = "tok-0123456789abcdefghij";
    let script =
        "printf '%90s%s\\n' '' $TOKEN; echo $TOKEN | fold -w 9; echo $TOKEN | grep --color 345; printf 'a\\xb1'";
    let answers = vec![
        Answer::call("bash", json!({"command": script, "terminal": true, "secrets": ["TOKEN"]})),
        in_terminal("tr '\\0' '\\r' < /dev/zero"),
    ];
    let rig = Rig::playing(answers)
        .with("secrets", json!({"TOKEN": token}))
        .with("permissions", json!({"secrets": {"allow": ["TOKEN"]}}))
        .with("sandbox", json!({"max_output_mb": 1}));
    let results = rig.run(&[]);
    assert!(results[0].trim_start().starts_with(&("[secret TOKEN]\n".repeat(3) + "a?\n")), "{}", results[0]);
    assert_has(&results[0], "not UTF-8");
    assert_has(&results[1], "printed more than 1 MB");
}

#[test]
fn keys_that_a_crash_cut_off_are_not_sent_again_and_the_terminal_is_known_to_be_gone() {
    let rig = Rig::playing(vec![
        in_terminal("while read line; do echo $line >> typed; sleep 600; done"),
        type_in("job-1.1", "once"),
        type_in("job-1.1", "twice"),
        bash("cat typed"),
    ]);
    let running = rig.start(&["run", "Go.", "--thread", "t"]);
    wait_until("the line has arrived", || {
        std::fs::read(rig.working("user-data/workspace/typed")).is_ok_and(|it| !it.is_empty())
    });
    drop(running);
    rig.ok(&["resume"]);
    let results = rig.results();
    assert_has(&results[1], "cut off");
    assert_has(&rig.model.turns()[2].text(), "background jobs, terminals");
    assert_has(&results[2], "there is no terminal with the id `job-1.1`");
    assert_eq!(results[3], "once\n");
}

#[test]
fn a_program_that_may_not_be_traced_is_reported_once_it_is_quiet() {
    let hidden = "python3 -c \"import ctypes; ctypes.CDLL(None).prctl(4, 0); print(input('Name: ') * 2)\"";
    let results = Rig::playing(vec![in_terminal(hidden), type_in("job-1.1", "ab")]).run(&[]);
    assert!(results[0].starts_with("Name:\n[job-1.1 ") && !results[0].contains("does not wait"), "{}", results[0]);
    assert_eq!(results[1], "Name: ab\nabab\n[job-1.1 has ended.]");
}
