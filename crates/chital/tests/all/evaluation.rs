//! `chital eval`, and the suite that ships.

use std::fs;

use crate::rig::*;

/// Each task's grade, when a model runs its `solution` and claims to be done.
fn grades(solution: &'static str) -> Vec<(String, Value)> {
    let mut folders: Vec<_> = fs::read_dir(format!("{REPOSITORY}/evals"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.is_dir())
        .collect();
    folders.sort();
    assert!(folders.len() >= 15);
    let grade = |folder: &std::path::PathBuf| {
        let script = fs::read_to_string(folder.join("solutions").join(solution)).unwrap();
        let rig = Rig::playing(vec![bash(script)]).with("checks", json!({"retries": 0}));
        let ran = rig.start(&["eval", folder.to_str().unwrap(), "--json"]).wait();
        let report: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}", ran.err));
        (folder.file_name().unwrap().to_str().unwrap().to_owned(), report["trials"][0].clone())
    };
    folders.iter().map(grade).collect()
}

#[test]
fn every_shipped_contract_passes_a_right_solution() {
    for (name, trial) in grades("right.sh") {
        assert_eq!(trial["result"], "passed", "{name}: {trial}");
    }
}

#[test]
fn every_shipped_contract_fails_a_wrong_solution_that_is_well_formed() {
    for (name, trial) in grades("wrong.sh") {
        assert_eq!(trial["result"], "failed", "{name}: {trial}");
        let reason = trial["reason"].as_str().unwrap();
        assert!(reason.contains("- command `") && !reason.contains("Traceback"), "{name}: {reason}");
    }
}

fn suite(rig: &Rig, tasks: &[(&str, &str)]) {
    for (name, file) in tasks {
        rig.put(&format!("suite/{name}/task.yaml"), file);
    }
}

#[test]
fn the_cost_of_failures_counts_towards_each_accepted_task() {
    let answer = |seen: &Seen| match (seen.brief().lines().next().unwrap(), seen.step()) {
        ("Easy", 0) => write("../outputs/a", "x"),
        ("Endless", step) => bash(format!("echo {step}")),
        ("Refused", _) => Answer::error(400, "not today"),
        _ => Answer::text("Finished."),
    };
    let rig = Rig::new(move |seen| answer(seen).input_tokens(980))
        .with_model("pricing", json!({"input_per_million": 1000, "output_per_million": 1000}));
    let endless = "task: Endless\nexpect: [a]\nbudget: {max_steps: 3}";
    suite(
        &rig,
        &[
            ("easy", "task: Easy\nexpect: [a]"),
            ("hard", "task: Hard\nexpect: [a]"),
            ("endless", endless),
            ("refused", "task: Refused\nexpect: [a]"),
        ],
    );

    let ran = rig.exits(1, &["eval", "suite", "--json", "--parallel", "3", "--repeat", "2", "--out", "out"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let results: Vec<&Value> =
        report["trials"].as_array().unwrap().iter().step_by(2).map(|trial| &trial["result"]).collect();
    assert_eq!(results, ["passed", "paused", "failed", "error"]);
    // Each step costs 1, and the four tasks take 2, 3, 4 and 0.
    let score = &report["score"];
    assert_eq!(
        (&score["pass_rate"], &score["tokens_per_accepted"], &score["mean_steps"]),
        (&json!(0.25), &json!(9000), &json!(2.25))
    );
    assert!((score["cost_per_accepted"][0]["amount"].as_f64().unwrap() - 9.0).abs() < 1e-9);
    assert_eq!(rig.read("out/easy-2/a"), "x");
    assert_has(&rig.ok(&["eval", "suite/easy"]).out, "main passed 1 of 1 (100%), 1 at the first try.");
}

#[test]
fn a_suite_with_a_bad_task_is_refused_before_any_is_run() {
    for (file, cause) in [
        ("task: x", "something to check"),
        ("expect: [a]", "it needs a `task`"),
        ("task: x\nexpect: [../a]", "cannot be expected"),
        ("task: x\nchecks: [y]\ncheck_files: [/etc/passwd]", "go in checks/"),
        ("task: x\nexpects: [a]", "line 2: unknown key `expects`"),
    ] {
        let rig = Rig::playing(vec![]);
        suite(&rig, &[("a", "task: x\nexpect: [a]"), ("b", file)]);
        let ran = rig.exits(2, &["eval", "suite"]);
        assert!(ran.err.contains("suite/b/task.yaml") && ran.err.contains(cause), "{}", ran.err);
        assert!(rig.model.requests().is_empty());
    }

    let rig = Rig::playing(vec![]);
    suite(&rig, &[("a", "task: x\nexpect: [a]")]);
    rig.host_folder("suite/a/uploads", "ln -s ../../../test.json keys");
    assert_has(&rig.exits(2, &["eval", "suite"]).err, "is a link");
    assert_has(&rig.exits(2, &["eval", "suite/a/uploads"]).err, "is a link");
    assert_has(&rig.exits(2, &["eval", "nowhere"]).err, "cannot read nowhere");
}

#[test]
fn a_finished_thread_becomes_a_task_that_holds_another_model_to_its_values() {
    let deliver = |total: &str, table: &str| {
        Rig::playing(vec![bash(format!(
            "cd {OUTPUTS}; test -e ../uploads/数据.csv && echo '{total}' > 合计.txt; printf '{table}' > 'by region.csv'; echo Prose > r.md"
        ))])
        .with("checks", json!({"retries": 0}))
    };
    let rig = deliver("1234.5", "region,total\\nEast,12\\n");
    rig.put("数据.csv", "x");
    rig.ok(&["run", "Total it: \"all\" of it.\nIn $USD.", "--thread", "t", "--file", "数据.csv"]);
    assert_has(&rig.ok(&["export", "t", "--format", "eval"]).err, "It expects 3 files, and compares the values of 2.");
    assert_has(&rig.exits(2, &["export", "t", "--format", "eval"]).err, "is not empty");

    let task = rig.path("t");
    let same = deliver("Total: 1,234.50", "region,total\\r\\nEast,12.0\\r\\n");
    same.ok(&["eval", task.to_str().unwrap()]);
    assert!(same.model.turns()[0].brief().starts_with("Total it: \"all\" of it.\nIn $USD."));
    let ran = deliver("1234", "region,total\\nEast,12\\n").exits(1, &["eval", task.to_str().unwrap(), "--json"]);
    assert!(
        ran.out.contains("合计.txt does not hold the expected values") && !ran.out.contains("1234.5"),
        "{}",
        ran.out
    );
}

#[test]
fn an_exported_task_keeps_the_threads_contract_and_needs_something_to_check() {
    let rig = Rig::playing(vec![output("a.txt", "5")]);
    rig.put("check.sh", "grep -q 5 ../outputs/a.txt");
    rig.run(&["--check", "bash /mnt/checks/check.sh", "--check-file", "check.sh"]);
    rig.ok(&["export", "t", "--format", "eval", "--out", "suite/sum"]);
    assert_has(&rig.read("suite/sum/task.yaml"), "checks:\n  - \"bash /mnt/checks/check.sh\"\n");
    rig.ok(&["eval", "suite"]);

    let chat = Rig::playing(vec![]);
    chat.run(&[]);
    assert_has(&chat.exits(2, &["export", "t", "--format", "eval"]).err, "nothing to check");
}
