//! Calls that wait for a person.

use std::{
    fs::File,
    io::{Read, Write},
    sync::{Arc, Mutex},
};

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::rig::*;

fn asking(answers: Vec<Answer>) -> Rig {
    Rig::playing(answers)
        .with("permissions", json!({"execution": {"ask": ["deploy *", "echo deploy *"], "deny": ["echo never *"]}}))
}

fn deploy(name: &str) -> String {
    format!("echo deploy {name} >> {OUTPUTS}/log")
}

fn log(rig: &Rig) -> String {
    std::fs::read_to_string(rig.working("user-data/outputs/log")).unwrap_or_default()
}

#[test]
fn each_waiting_call_has_its_own_id_and_finished_calls_do_not_run_again() {
    let commands =
        [format!("echo first >> {OUTPUTS}/log"), deploy("a"), deploy("b"), format!("echo last >> {OUTPUTS}/log")];
    let rig =
        asking(vec![Answer::calls(commands.iter().map(|command| ("bash", json!({"command": command}))).collect())]);
    let ran = rig.exits(3, &["run", "Go.", "--thread", "t"]);
    assert_has(
        &ran.out,
        &format!(
            "Approval t.1.2: bash\n  command: {}\n  asked by execution.ask: echo deploy *\nApproval t.1.3",
            deploy("a")
        ),
    );
    assert_has(&ran.err, "chital approve t.1.2");
    rig.exits(3, &["resume"]);
    assert_eq!(
        (log(&rig), rig.status(), rig.json(&["approvals"]).as_array().unwrap().len()),
        ("first\n".into(), json!("waiting"), 2)
    );

    rig.exits(2, &["approve", "t.1.2", "--user", "other@example.com"]);
    rig.ok(&["approve", "t.1.2"]);
    assert_has(&rig.exits(2, &["deny", "t.1.2"]).err, "has been answered already");
    ["t.1.1", "t"].iter().for_each(|id| assert_has(&rig.exits(2, &["deny", id]).err, "no call waits"));
    assert!(rig.exits(3, &["resume"]).out.starts_with("Approval t.1.3"));
    rig.ok(&["deny", "t.1.3", "--reason", "今天不行"]);
    rig.ok(&["resume"]);

    assert_eq!(
        (log(&rig), rig.model.requests().len(), rig.json(&["approvals"])),
        ("first\ndeploy a\nlast\n".into(), 2, json!([]))
    );
    assert_has(&rig.results()[2], "denied it. Their reason: 今天不行");
    let audit = rig.audit();
    ["ask run echo deploy a", "approved run echo deploy a", "deny run echo deploy b"]
        .iter()
        .for_each(|entry| assert_has(&audit.join("\n"), entry));
}

#[test]
fn an_approval_is_for_one_call_or_for_its_rule_in_the_thread() {
    let rig =
        asking(vec![bash(deploy("a")), bash(deploy("a")), bash(deploy("b")), bash("deploy c"), bash(deploy("d"))]);
    rig.exits(3, &["run", "Go.", "--thread", "t"]);
    rig.ok(&["approve", "t.1.1"]);
    rig.exits(3, &["resume"]);
    rig.ok(&["approve", "t.2.1", "--for-thread"]);
    assert!(rig.exits(3, &["resume"]).out.starts_with("Approval t.4.1"));
    assert_eq!(log(&rig), "deploy a\ndeploy a\ndeploy b\n");
    assert!(rig.exits(3, &["run", "Go.", "--thread", "other"]).out.starts_with("Approval other.1.1"));

    rig.ok(&["run", "Skip that one.", "--thread", "t"]);
    assert!(log(&rig).ends_with("deploy b\ndeploy d\n") && rig.last_request().text().contains("not run"));
}

#[test]
fn edited_arguments_replace_the_models_and_are_judged_too() {
    let rig = asking(vec![bash(deploy("production")), bash(deploy("production"))]);
    rig.exits(3, &["run", "Go.", "--thread", "t"]);
    rig.ok(&["approve", "t.1.1", "--arguments", &json!({"command": deploy("staging")}).to_string()]);
    rig.exits(3, &["resume"]);
    rig.ok(&["approve", "t.2.1", "--arguments", r#"{"command": "echo never"}"#]);
    rig.ok(&["resume"]);
    assert_eq!(log(&rig), "deploy staging\n");
    assert!(rig.results()[0].starts_with("[The user changed this call") && rig.results()[0].contains("staging"));
    assert_has(&rig.results()[1], "execution.deny: echo never *");
}

#[test]
fn paths_tools_and_destructive_commands_ask_too() {
    let rules = json!({"filesystem": {"write": {"ask": ["docs/**"]}}, "tools": {"ask": ["l?"]}});
    let rig = Rig::playing(vec![write("docs/a", "x"), Answer::call("ls", json!({})), bash("rm -rf /mnt")])
        .with("permissions", rules);
    assert_has(&rig.exits(3, &["run", "Go.", "--thread", "t"]).out, "filesystem.write.ask: docs/**");
    for (id, next) in [("t.1.1", "tools.ask: l?"), ("t.2.1", "looks destructive")] {
        rig.ok(&["approve", id]);
        assert_has(&rig.exits(3, &["resume"]).out, next);
    }
    assert_eq!(rig.results()[1], "docs/\ndocs/a (1 B)");
    rig.ok(&["cancel", "t"]);
    assert_eq!(rig.json(&["approvals"]), json!([]));
}

#[test]
fn what_a_terminal_would_hide_or_reorder_is_spelled_out_in_an_approval() {
    let rig = asking(vec![bash("deploy 你好 '\u{202e}a\u{200b}b\u{1b}[2K'")]);
    assert_has(&rig.exits(3, &["run", "Go."]).out, r"deploy 你好 '\u{202e}a\u{200b}b\u{1b}[2K'");
}

/// A run with a terminal of its own.
struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
}

impl Terminal {
    fn run(rig: &Rig, arguments: &[&str]) -> (Self, Running) {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let slave = ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        rig.ok(&["threads"]);
        let mut command = rig.program("setsid");
        command.arg("--ctty").arg(&rig.binary).args(arguments).args(["--config", "test.json"]);
        let running = Running::new(command.stdin(slave.try_clone().unwrap()).stderr(slave));

        let (keyboard, screen) = (File::from(master), Arc::new(Mutex::new(String::new())));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..length]));
            }
        });
        (Self { keyboard, screen }, running)
    }

    fn expect(&self, words: &str) {
        wait_until(words, || self.screen.lock().unwrap().contains(words));
        self.screen.lock().unwrap().clear();
    }

    fn answer(&mut self, question: &str, reply: &str) {
        self.expect(question);
        writeln!(self.keyboard, "{reply}").unwrap();
    }
}

#[test]
fn at_a_terminal_the_person_is_asked_and_may_also_answer_from_another() {
    let rig = asking(["a", "b", "c", "d", "e"].map(|name| bash(deploy(name))).into());
    let (mut terminal, running) = Terminal::run(&rig, &["run", "Go.", "--thread", "t"]);
    terminal.answer("[l] later: ", "y");
    terminal.answer("[l] later: ", "e");
    terminal.answer("instead: ", &deploy("edited"));
    terminal.answer("[l] later: ", "n");
    terminal.answer("(optional): ", "Not today.");
    terminal.expect("[l] later: ");
    rig.ok(&["approve", "t.4.1"]);
    terminal.answer("[l] later: ", "l");
    running.exits(3);
    assert_eq!(log(&rig), "deploy a\ndeploy edited\ndeploy d\n");
    assert_has(&rig.results()[2], "Not today.");
}

#[test]
fn at_a_terminal_a_connection_waits_for_the_persons_answer() {
    let ((_one, one), (_two, two)) = (site("one\n"), site("two\n"));
    let get = |address: &str| bash(format!("curl -s http://{address}/"));
    let rig = Rig::playing(vec![get(&one), get(&two), get(&one)])
        .with("permissions", json!({"network": {"ask": ["127.0.0.1"]}}));
    let (mut terminal, running) = Terminal::run(&rig, &["run", "Go.", "--thread", "t", "--max-steps", "2"]);
    terminal.answer("[N] refuse: ", "t");
    terminal.answer("[N] refuse: ", "");
    running.exits(3);
    rig.ok(&["resume", "--max-steps", "9"]);
    let results = rig.results();
    assert_eq!([&results[0], &results[2]], ["one\n"; 2]);
    assert_has(&results[1], "the user said no");
    assert!(rig.audit().contains(&format!("approved connect {one} (network.ask: 127.0.0.1)")));
}
