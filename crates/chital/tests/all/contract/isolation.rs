//! What a sandbox keeps in and keeps out.

use std::net::TcpListener;

use super::{Setting, on};
use crate::rig::*;

pub fn an_idle_sandbox_is_stopped_and_the_next_command_starts_another(setting: Setting) {
    let start_time = || bash("cut -d ' ' -f 22 /proc/1/stat");
    let answers = vec![start_time(), start_time().delay(std::time::Duration::from_secs(3))];
    on(setting, json!({"idle_seconds": 1}), answers, |results| {
        let ticks: Vec<u64> = results.iter().map(|it| it.trim().parse().unwrap()).collect();
        assert!(ticks[0] < ticks[1], "{ticks:?}");
    });
}

pub fn ordinary_programs_work_in_the_sandbox(setting: Setting) {
    let script = "import getpass, multiprocessing, socket, sqlite3, tempfile, threading
server = socket.create_server(('localhost', 0))
socket.create_connection(server.getsockname())
threading.Thread(target=tempfile.mkstemp).start()
print(getpass.getuser(), multiprocessing.Pool(2).map(abs, [-1, -2]), sqlite3.connect('db').execute('select 1').fetchall())";
    let answers = vec![
        write("a.py", script),
        bash("python3 a.py; awk 'BEGIN {print 1 + 1}'; cat <(echo sub) > /tmp/t"),
        Answer::call("read_file", json!({"path": "/tmp/t"})),
    ];
    on(setting, json!({}), answers, |results| assert_eq!(results[1..], ["agent [1, 2] [(1,)]\n2\n", "sub\n"]));
}

pub fn the_hosts_files_ports_and_state_are_out_of_reach(setting: Setting) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let private = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&private, "host-only-text").unwrap();
    let (path, port) = (private.path().display(), listener.local_addr().unwrap().port());
    let rig = setting(Rig::playing(vec![
        bash(format!("cat {path} /proc/1/root{path} /proc/self/fd/7 <&7; cat {path}; ln -s {path} link")),
        Answer::call("read_file", json!({"path": "link"})),
        Answer::call("grep", json!({"pattern": "host-only", "path": "/mnt/user-data"})),
        bash(format!("echo x > /dev/tcp/127.0.0.1/{port}")),
        bash(format!(
            "for f in {UPLOADS}/n.csv {UPLOADS}/new /usr/new /new /etc/new /dev/new ../new; do (echo x > $f) 2> /dev/null && echo $f; done; cat {UPLOADS}/n.csv"
        )),
        bash(
            "find /home /root -mindepth 1 2> /dev/null; find / -name chital.db -not -path '/usr/*' 2> /dev/null; ls /mnt/user-data",
        ),
        bash(
            "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | uniq; id -un; unshare -U true; ls /proc/1/fd",
        ),
        bash("kill -9 1 -1; chmod 000 ."),
        bash("chmod 755 /mnt/user-data/workspace && echo alive"),
    ]));
    rig.put("n.csv", "kept\n");
    rig.ok(&["threads"]);
    // Chital's own parent may have left a descriptor open.
    let mut parent = rig.program("sh");
    parent.args(["-c", r#"exec "$0" run Look. --file n.csv --config test.json 7< test.json"#]).arg(&rig.binary);
    Running::new(&mut parent).exits(0);

    let results = rig.results();
    assert!(!results.concat().contains("host-only-text"));
    assert_has(&results[0], "7: Bad file descriptor");
    assert_has(&results[3], "Connection refused");
    assert_eq!(results[4..6], ["kept\n", "outputs\nproject\ntool-results\nuploads\nworkspace\n"]);
    assert!(results[6].starts_with("0000000000000000\n1\n2\nagent\nunshare: unshare failed"), "{}", results[6]);
    assert_has(&results[6], "Permission denied");
    assert_eq!(results[8], "alive\n");
}

pub fn a_kill_ends_the_sandbox_before_the_run_is_resumed(setting: Setting) {
    let rig = setting(Rig::playing(vec![
        bash("while :; do echo . >> /tmp/beat; sleep 0.01; done"),
        bash("wc -l < /tmp/beat > before; sleep 0.3; wc -l < /tmp/beat | cmp - before"),
    ]));
    let running = rig.start(&["run", "Go.", "--thread", "t"]);
    wait_until("the command runs", || rig.working("tmp/beat").exists());
    drop(running);
    rig.ok(&["resume"]);
    assert_eq!(rig.results()[1], "(no output)");
}

pub fn a_fork_storm_is_stopped_and_the_run_goes_on(setting: Setting) {
    // It would come to 512 processes at most, even with no limit.
    let storm = "grow() { if [ $1 -gt 0 ]; then grow $(($1 - 1)) & grow $(($1 - 1)) & fi; exec sleep 600; }; grow 8 2> /dev/null";
    let answers =
        vec![Answer::call("bash", json!({"command": storm, "timeout": 2})), bash("ls -d /proc/[0-9]* | wc -l")];
    on(setting, json!({"max_processes": 60}), answers, |results| {
        assert!(results[1].trim().parse::<u32>().unwrap() < 6, "{results:?}")
    });
}

pub fn a_disk_filler_is_stopped_and_may_clean_up(setting: Setting) {
    // Each would stop by itself at 600 MB.
    let large = "for n in $(seq 600); do head -c 1000000 /dev/zero > /tmp/$n; sleep 0.005; done; echo unstopped";
    let many = "python3 -c 'for n in range(150_000): open(f\"/tmp/{n}\", \"w\").close()'; echo unstopped";
    let clean = bash("sleep 0.5; find /tmp -mindepth 1 -delete; echo clean");
    on(setting, json!({"disk_mb": 20}), vec![bash(large), clean.clone(), bash(many), clean], |results| {
        for pair in results.chunks(2) {
            assert_eq!(
                pair,
                ["[Stopped: the files took up more than their 20 MB. Delete what you do not need.]", "clean\n"]
            );
        }
    });
}

pub fn an_mcp_server_is_kept_from_the_host_and_from_the_agent(setting: Setting) {
    use crate::mcp::{on_server, server};
    let (site, address) = site("reached");
    let port = site.address().port();
    let answers = vec![
        bash("echo shared > note; touch /tmp/planted; cat /proc/*/environ | grep -c server-token"),
        on_server("cat /mnt/user-data/workspace/note; echo $TOKEN; pwd; ls; env | grep -c SCRIPTED"),
        on_server("touch /mnt/user-data/outputs/x"),
        on_server(&format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'; curl -s --noproxy '' http://{address}/")),
    ];
    let results = setting(Rig::playing(answers).with("mcp_servers", json!({"s": server(0)}))).run(&[]);
    assert!(results[0].lines().any(|line| line == "0"), "{}", results[0]);
    assert_eq!(results[1], "shared\nserver-token-0123\n/tmp\n0");
    assert_has(&results[2], "Read-only file system");
    assert_has(&results[3], "private address");
    assert!(site.requests().is_empty());
}
