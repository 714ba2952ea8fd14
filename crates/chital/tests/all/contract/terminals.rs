//! Commands in a terminal, on every back end with a shell.

use super::{Setting, on};
use crate::{
    rig::*,
    terminals::{in_terminal, press, type_in},
};

const MEAN: &str = "def mean(values):\n    total = sum(values[1:])\n    breakpoint()\n    return total / len(values)\n\nprint(mean([2, 4]))\n";

const MENU: &str = "import curses
def main(screen):
    chosen = 0
    while True:
        screen.erase()
        screen.addstr(0, 0, '%d x %d' % screen.getmaxyx())
        for index, name in enumerate(['苹果', '梨']):
            screen.addstr(index + 1, 0, name, curses.A_REVERSE if index == chosen else 0)
        key = screen.getch()
        chosen += key == curses.KEY_DOWN
        if key == 10:
            return chosen
print('chose', curses.wrapper(main))
";

const QUERY: &str = r"printf 'ab'; IFS='[' read -rs -d R -p $'\e[6n' _ at; echo \ at $at; read";

const WAITS: &str = "import os, select, sys, threading, time
def by(name, wait):
    print(name, end='? ')
    wait()
    os.read(0, 99)
def polled(poller, event):
    poller.register(0, event)
    poller.poll()
def in_thread():
    thread = threading.Thread(target=select.select, args=([0], [], []))
    thread.start()
    thread.join()
def ticking():
    while not select.select([0], [], [], 0.02)[0]: pass
by('read', lambda: None)
by('select', lambda: select.select([0], [], [], 600))
by('poll', lambda: polled(select.poll(), select.POLLIN))
by('epoll', lambda: polled(select.epoll(), select.EPOLLIN))
by('thread', in_thread)
by('ticking', ticking)
by('tty', lambda: select.select([open('/dev/tty')], [], []))
print('pipe')
select.select([os.pipe()[0]], [], [])
";

pub fn prompts_a_debugger_and_a_repl_are_answered_line_by_line(setting: Setting) {
    let answers = vec![
        in_terminal("read -p '继续? [y/n] ' answer; echo $answer > answer; read -sp Password: x; echo ${#x}; exit 3"),
        type_in("job-1.1", "是"),
        bash("cat answer"),
        type_in("job-1.1", "hunter2"),
        write("mean.py", MEAN),
        in_terminal("python3 mean.py"),
        type_in("job-6.1", "p total, values"),
        type_in("job-6.1", "!total = 6\nc\nnever"),
        in_terminal("python3 -q"),
        type_in("job-9.1", "for n in range(300):\n    print(n, '汉字' * 40)\n\n"),
        press("job-9.1", &["Ctrl-D"]),
    ];
    on(setting, json!({}), answers, |results| {
        assert!(results[0].starts_with("继续? [y/n]\n[job-1.1 waits for input.]\n"), "{}", results[0]);
        assert!(
            results[1].starts_with("继续? [y/n] 是\nPassword:\n[job-1.1 waits for input that it hides"),
            "{results:?}"
        );
        assert_eq!(results[2..4], ["是\n", "Password:7\nExit Code: 3\n[job-1.1 has ended.]"]);
        assert_has(&results[5], "(Pdb)\n[job-6.1 waits for input.]");
        assert_eq!(results[6], "(Pdb) p total, values\n(4, [2, 4])\n(Pdb)\n[job-6.1 waits for input.]");
        let not_sent = "[Not sent, because the command has ended: `never` Enter]";
        assert_eq!(results[7], format!("(Pdb) !total = 6\n(Pdb) c\n3.0\n{not_sent}\n[job-6.1 has ended.]"));
        let line = |n| format!("\n{n} {}\n", "汉字".repeat(40));
        assert_has(&results[9], &(line(0) + line(1).trim_start()));
        assert_has(&results[9], &(line(299) + ">>>\n[job-9.1 waits for input.]"));
        assert_has(&results[9], "305 lines");
        assert_eq!(results[10], "[job-9.1 has ended.]");
    });
}

pub fn a_full_screen_program_is_shown_resized_and_answered(setting: Setting) {
    let answers = vec![
        write("menu.py", MENU),
        in_terminal("python3 menu.py"),
        Answer::call("terminal", json!({"id": "job-2.1", "keys": ["Down"], "rows": 10, "columns": 40})),
        press("job-2.1", &["Enter"]),
        in_terminal(QUERY),
    ];
    on(setting, json!({}), answers, |results| {
        assert_has(&results[1], "highlighted in row 2]\n30 x 100\n苹果\n梨\n[job-2.1 waits for input.]");
        assert_has(&results[2], "highlighted in row 3]\n10 x 40\n苹果\n梨\n[job-2.1 waits for input.]");
        assert_eq!(results[3], "chose 1\n[job-2.1 has ended.]");
        assert!(results[4].starts_with("ab at 1;3\n[job-5.1 waits for input.]"), "{}", results[4]);
    });
}

pub fn a_busy_program_is_not_taken_for_waiting_and_keys_control_its_job(setting: Setting) {
    let begin = |text: &str| Answer::call("terminal", json!({"id": "job-1.1", "text": text, "wait": 1}));
    let answers = vec![
        in_terminal("PS1='$ ' bash --norc"),
        type_in("job-1.1", "sleep 0.3; for ((i = 0; i < 30000; i++)); do :; done; echo done"),
        begin("sh -c ': > began; exec sleep 600'\necho never"),
        bash("until [ -e began ]; do sleep 0.02; done"),
        press("job-1.1", &["Ctrl-Z"]),
        type_in("job-1.1", "kill %1; sh -c 'read x'; echo $?"),
        press("job-1.1", &["Ctrl-C"]),
        type_in("job-1.1", "echo code $?"),
        Answer::call("jobs", json!({"action": "stop", "id": "job-1.1"})),
    ];
    on(setting, json!({}), answers, |results| {
        assert!(results[1].ends_with("\ndone\n$\n[job-1.1 waits for input.]"), "{}", results[1]);
        assert_has(&results[2], "still busy: `echo never` Enter]\n[job-1.1 is still running, and does not wait");
        assert_has(&results[4], "Stopped");
        assert_has(&results[6], "^C");
        assert_has(&results[7], "$\n[job-1.1 waits for input.]");
        assert_has(&results[6..8].concat(), "130\n");
        assert_eq!(results[8], "[job-1.1 was stopped.]");
    });
}

pub fn every_way_to_wait_for_input_is_recognised(setting: Setting) {
    let ways = ["read", "select", "poll", "epoll", "thread", "ticking", "tty"];
    let mut answers = vec![write("waits.py", WAITS), in_terminal("python3 waits.py")];
    answers.extend(ways[1..].iter().map(|_| press("job-2.1", &["Enter"])));
    answers.push(Answer::call("terminal", json!({"id": "job-2.1", "keys": ["Enter"], "wait": 1})));
    // Without a terminal, vim turns to its standard error in this way.
    answers.push(bash("python3 -c 'import os, select; os.dup2(2, 0); select.select([0], [], [])'"));
    on(setting, json!({}), answers, |results| {
        assert_has(&results[9], "python3` was waiting for keys.]\n[It seems to want input or a terminal");
        for (way, result) in ways.iter().zip(&results[1..]) {
            assert!(result.starts_with(&format!("{way}?\n[job-2.1 waits for input.]")), "{results:?}");
        }
        assert_has(&results[8], "[job-2.1 is still running, and does not wait for input.]");
    });
}

pub fn a_sub_agents_terminal_writes_only_where_its_task_says(setting: Setting) {
    let child = vec![in_terminal("bash --norc"), type_in("job-1.1", "echo x > theirs; echo x > own/mine")];
    let lead = vec![Answer::call("task", json!({"prompt": "Held", "writes": ["own/**"]})), bash("ls . own")];
    let rig = setting(Rig::new(team(lead, vec![("Held", child)])));
    rig.run(&[]);
    assert_has(&rig.results_of("Held")[1], "theirs: Permission denied");
    assert_eq!(rig.results_of(JOB)[1], ".:\nown\n\nown:\nmine\n");
    // The file is in the snapshot of the call that typed the command, as that agent's change.
    let finished = rig.events("call_finished");
    let typing = finished.iter().find(|event| event["call"] == "2.1" && !event["agent"].is_null()).unwrap();
    assert_has(&typing["changes"].to_string(), "own/mine");
}
