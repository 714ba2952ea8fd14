//! Files that a running program has open.

use std::fs;

use rustix::process::Signal;

use crate::rig::*;

/// It writes through a memory map twice. The second write touches a page that is dirty already, and so changes no time.
const MAPPER: &str = r#"
import mmap, os, time
with open("/mnt/user-data/outputs/result.txt", "w+b") as file:
    file.write(b"first"); file.flush()
    page = mmap.mmap(file.fileno(), 0)
    page[:] = b"draft"
    open("/tmp/mapped", "w").close()
    while not os.path.exists("/tmp/go"): time.sleep(0.01)
    page[:] = b"final"
    open("/tmp/written", "w").close()
    time.sleep(600)
"#;

/// It moves money between accounts without end, so a torn copy of its database has another total.
const TELLER: &str = r#"
import random, sqlite3
bank = sqlite3.connect("bank.db", isolation_level=None)
bank.execute("PRAGMA synchronous = OFF")
bank.execute("CREATE TABLE accounts (balance, padding)")
bank.execute("BEGIN"); bank.executemany("INSERT INTO accounts VALUES (100, zeroblob(2000))", [()] * 2000); bank.execute("COMMIT")
open("/tmp/open", "w").close()
while True:
    bank.execute("BEGIN")
    for change in [1, -1] * 20:
        bank.execute("UPDATE accounts SET balance = balance + ? WHERE rowid = ?", (change, random.randint(1, 2000)))
    bank.execute("COMMIT")
"#;

const AUDIT: &str = r#"python3 -c "
import sqlite3
bank = sqlite3.connect('bank.db')
print(*bank.execute('PRAGMA integrity_check').fetchone(), *bank.execute('SELECT sum(balance) FROM accounts').fetchone())""#;

fn in_background(script: &str) -> Vec<Answer> {
    vec![write("script.py", script), Answer::call("bash", json!({"command": "python3 script.py", "background": true}))]
}

fn until_exists(path: &str) -> Answer {
    bash(format!("until [ -e {path} ]; do sleep 0.01; done; sleep 0.1"))
}

#[test]
fn a_file_that_is_written_through_a_memory_map_is_delivered_as_it_is_on_disk() {
    let steps = vec![until_exists("/tmp/mapped"), bash("touch /tmp/go"), until_exists("/tmp/written")];
    let rig = Rig::playing([in_background(MAPPER), steps].concat());
    rig.run(&["--out", "out"]);
    assert_eq!(rig.read("out/result.txt"), "final");
}

#[test]
fn a_database_that_was_being_written_is_whole_after_a_reboot() {
    let steps = [in_background(TELLER), vec![until_exists("/tmp/open"), bash("sleep 0.1"), bash("true")]].concat();
    let (last, script) = (steps.len(), play([steps, vec![bash(AUDIT)]].concat()));
    let rig = Rig::new(move |seen| if seen.number == last { Answer::text("").stall() } else { script(seen) });
    let mut running = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the last step is asked for", || rig.model.requests().len() > last);
    running.signal(Signal::KILL);
    running.wait();

    fs::write(rig.working("boot-id"), "an earlier boot").unwrap();
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.results().last().unwrap(), "ok 200000\n");
}

#[test]
fn a_protected_file_that_an_editor_replaces_keeps_its_rule() {
    let (latch, attempt) = (Latch::new(), bash("echo changed > /mnt/project/config; cat /mnt/project/config"));
    let (held, script) = (latch.clone(), play(vec![attempt.clone(), attempt]));
    let rig = Rig::new(move |seen| {
        if seen.number == 1 {
            held.wait();
        }
        script(seen)
    });
    let rig = rig.with("permissions", json!({"filesystem": {"write": {"deny": ["/mnt/project/config"]}}}));
    rig.host_folder("project", "echo first > config");
    let running = rig.start(&["run", JOB, "--mount", "project:/mnt/project:rw"]);
    wait_until("the sandbox has run a command", || rig.model.requests().len() > 1);
    rig.host_folder("project", "echo second > config.new; mv config.new config");
    latch.open();
    running.exits(0);
    assert_has(&rig.results()[1], "Read-only file system");
    assert_eq!(rig.read("project/config"), "second\n");
}
