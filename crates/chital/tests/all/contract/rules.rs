//! The policy, mounts and proxy, as the kernel holds a shell to them.

use super::Setting;
use crate::rig::*;

/// Prints each of `attempts` that succeeds.
fn try_each(attempts: &[&str]) -> Answer {
    bash(
        attempts
            .iter()
            .map(|attempt| format!("({attempt}) > /dev/null 2>&1 && echo \"{attempt}\"\n"))
            .collect::<String>()
            + "true",
    )
}

pub fn path_rules_bind_the_shell_and_the_file_tools_alike(setting: Setting) {
    let attempts = [
        "touch a/locked/x",
        "echo x > a/locked/kept",
        "rm a/locked/kept",
        "mv a/locked b",
        "mv a b",
        "ln a/locked/kept hard",
        "chmod 0 a/locked/kept",
        "cat .env",
        "rm .env",
        "ls private",
        "cat private/key",
        "cat to-key",
        "touch absent/x",
        "rmdir absent",
        "touch asked/x",
        "cat a/locked/kept",
        "touch a/free",
        "touch locked-not",
    ];
    let mut rig = setting(Rig::playing(vec![
        bash(
            "mkdir -p a/locked private; echo kept > a/locked/kept; echo top-secret | tee .env > private/key; ln -s private/key to-key; ln -s a/locked to-locked",
        ),
        try_each(&attempts),
        write("to-locked/kept", "x"),
        read("to-key"),
        Answer::call("grep", json!({"pattern": "top-secret"})),
        read("private/kye"),
        read("a/locked/kept"),
    ]));
    rig.exits(3, &["run", "Go.", "--thread", "t", "--max-steps", "1"]);
    rig.config["permissions"] = json!({"filesystem": {"read": {"deny": [".env", "private/**"]}, "write": {"deny": ["a/locked/**", "absent/**"], "ask": ["asked/**"]}}});
    rig.ok(&["resume", "--max-steps", "9"]);

    let results = rig.results();
    assert_eq!(results[1], "cat a/locked/kept\ntouch a/free\ntouch locked-not\n");
    assert_has(
        &results[2],
        "denies `write /mnt/user-data/workspace/a/locked/kept` (filesystem.write.deny: a/locked/**)",
    );
    assert_has(&results[3], "filesystem.read.deny: private/**");
    assert!(results[4].starts_with("No matches in ") && results[4].ends_with("[The policy withholds 2 paths.]"));
    assert!(results[5].contains("denies") && !results[5].contains("Nearest"));
    assert_eq!(results[6], "kept\n");
}

pub fn deleting_can_be_denied_where_writing_is_not(setting: Setting) {
    let attempts = [
        "mkdir ../outputs/d",
        "echo x > ../outputs/f",
        "rm ../outputs/f",
        "rmdir ../outputs/d",
        "mv ../outputs/f ../outputs/g",
        "mkdir d; touch d/f; mv d/f f; rm -r d f",
    ];
    let rig = Rig::playing(vec![try_each(&attempts)])
        .with("permissions", json!({"filesystem": {"delete": {"deny": [format!("{OUTPUTS}/**")]}}}));
    assert_eq!(setting(rig).run(&[])[0], format!("{}\n{}\n{}\n", attempts[0], attempts[1], attempts[5]));
}

pub fn under_an_allowlist_only_the_listed_paths_exist(setting: Setting) {
    let rules = json!({"default": "deny", "execution": {"allow": ["*"]}, "filesystem": {"write": {"allow": ["deep/open/**"]}, "read": {"allow": [format!("{UPLOADS}/n.csv")]}}});
    let attempts = [
        "touch f",
        "touch deep/f",
        "touch ../outputs/f",
        "cat ../uploads/other.csv",
        "cat ../uploads/n.csv",
        "touch deep/open/f",
        "rm deep/open/f",
        "touch /tmp/f; rm /tmp/f",
    ];
    let rig = setting(
        Rig::playing(vec![
            try_each(&attempts),
            Answer::call("ls", json!({"path": UPLOADS})),
            write("f", "x"),
            read("deep/open/f"),
        ])
        .with("permissions", rules),
    );
    ["n.csv", "other.csv"].iter().for_each(|name| rig.put(name, "1"));
    let results = rig.run(&["--file", "n.csv", "--file", "other.csv"]);
    assert_eq!(
        results[..2],
        [
            "cat ../uploads/n.csv\ntouch deep/open/f\ntouch /tmp/f; rm /tmp/f\n",
            "n.csv (1 B)\n[The policy withholds 1 path.]"
        ]
    );
    assert_has(&results[2], "default: deny");
    assert_eq!(results[3], "(empty file)");
}

pub fn every_kind_of_mount_is_seen_alike_by_shell_and_file_tools(setting: Setting) {
    let writable = ["/mnt/rw", "/mnt/copy", "/scratch", "/mnt/shared"];
    let mut answers = vec![Answer::calls(
        writable.iter().map(|at| ("write_file", json!({"path": format!("{at}/d/f"), "content": "tool\n"}))).collect(),
    )];
    answers.push(bash(format!(
        "for at in {}; do echo shell >> $at/d/f; done; cat /data/ro/old /mnt/copy/old",
        writable.join(" ")
    )));
    answers
        .push(Answer::calls(writable.iter().map(|at| ("read_file", json!({"path": format!("{at}/d/f")}))).collect()));
    answers.push(try_each(&[
        "touch /data/ro/new",
        "touch /mnt/rw/.git/hook",
        "mv /mnt/rw/.git /mnt/rw/x",
        "chmod u+s /mnt/rw/d/f",
        "chmod +x /mnt/rw/d/f",
        "ls ../.copies",
    ]));
    answers.extend([write("/data/ro/new", ""), write("/mnt/rw/.git/hook", "")]);
    let rig = setting(Rig::playing(answers));
    ["ro", "rw", "copy"].iter().for_each(|name| rig.host_folder(name, &format!("mkdir .git; echo {name} > old")));
    let mounts = ["ro:/data/ro", "rw:/mnt/rw:rw", "copy:/mnt/copy:copy", "memory:/scratch", "shared:/mnt/shared"];
    let results = rig.run(&mounts.map(|mount| ["--mount", mount]).concat());

    assert_eq!(results[4], "ro\ncopy\n");
    assert_eq!(results[5..9], ["tool\nshell\n"; 4]);
    assert_eq!(results[9], "chmod +x /mnt/rw/d/f\n");
    assert_has(&results[10], "/data/ro is read-only");
    assert_has(&results[11], "it would run on the host");
    assert_eq!(rig.read("rw/d/f"), "tool\nshell\n");
    assert!(!rig.path("copy/d").exists());
    assert_has(&rig.model.turns()[0].text(), "- /mnt/copy: a copy of");
}

pub fn the_proxy_is_the_only_way_out(setting: Setting) {
    let ((_open, open), (closed_site, closed)) = (site("open\n"), site("closed\n"));
    let rig = setting(Rig::playing(vec![
        bash(format!(
            "curl -sS http://{open}/; curl -sS --proxytunnel http://{open}/; python3 -c 'import urllib.request as u; print(u.urlopen(\"http://{open}\").read())'"
        )),
        bash(format!("curl -s --proxytunnel http://{closed}/")),
        bash(format!("curl -s --noproxy '*' http://{open}/")),
        bash(
            "echo inside > f; python3 -m http.server 8000 --bind 127.0.0.1 2> /dev/null > /dev/null & until curl -s http://localhost:8000/f; do sleep 0.1; done; kill $!; wait",
        ),
    ]));
    let results = rig.run(&["--allow-host", &open]);
    assert_eq!(results[0], "open\nopen\nb'open\\n'\n");
    assert_has(&results[1], &format!("refused {closed} (standard: 127.0.0.1 is a private address)"));
    assert_eq!(results[2..], ["Exit Code: 7", "inside\n"]);
    assert!(closed_site.requests().is_empty());
}

pub fn a_sub_agent_writes_only_where_its_task_says(setting: Setting) {
    let attempts = [
        "echo x > theirs",
        "echo x >> theirs",
        "truncate -s 0 theirs",
        "rm theirs",
        "mv theirs own/",
        "ln theirs own/hard",
        "ln -s ../theirs own/soft && echo x > own/soft",
        "touch new",
        "mkdir new-folder",
        "touch ../outputs/other.md",
        "mkdir own/a && echo x > own/a/b && mv own/a/b own/c",
        "echo x > ../outputs/one.md",
        "echo x > /tmp/x",
    ];
    let python = |code: &str| Answer::call("python", json!({"code": code}));
    let child = vec![
        try_each(&attempts),
        python("open('theirs', 'w')"),
        write("own/soft", "x"),
        write("../outputs/one.md", "by tool, "),
        python("f = open('../outputs/one.md', 'a'); f.write('by Python'); f.close()"),
    ];
    let held = json!({"prompt": "Held", "writes": ["own/**", "../outputs/one.md", "../outputs/unused.md"]});
    let lead =
        vec![write("theirs", "kept"), Answer::call("task", held), bash("cat theirs ../outputs/*; ls ../outputs")];
    let rig = setting(Rig::new(team(lead, vec![("Held", child)])));
    rig.run(&[]);
    let results = rig.results_of("Held");
    assert_eq!(results[0].lines().collect::<Vec<_>>(), attempts[10..]);
    assert_has(&results[1], "PermissionError");
    assert_has(&results[2], "only in /tmp and in [/mnt/user-data/workspace/own/,");
    assert_eq!(rig.results_of(JOB)[2], "keptby tool, by Pythonone.md\n");
}

pub fn checks_run_on_a_copy_with_their_scripts_read_only(setting: Setting) {
    let rig = setting(Rig::playing(vec![bash("mkdir src; echo 5 > src/n; cp src/n ../outputs")]));
    rig.host_folder("hidden", "echo 'grep -q 5 src/n && cat ../uploads/in && rm ../outputs/n && ! rm $0' > run.sh");
    rig.put("in", "input");
    rig.run(&["--file", "in", "--check-file", "hidden", "--check", "bash /mnt/checks/hidden/run.sh", "--out", "out"]);
    assert_eq!(rig.read("out/n"), "5\n");
}
