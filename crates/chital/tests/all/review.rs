//! The review that a run gets by default.

use crate::rig::*;

const BRIEF: &str = "An agent says that it has finished this job";
const RUN: [&str; 6] = ["run", "Sum 2 and 3 into a.txt.", "--thread", "t", "--review", "auto"];

fn verdict(is_met: bool, evidence: &str) -> Answer {
    Answer::text(
        json!({"criteria": [{"criterion": "The sum is right", "evidence": evidence, "met": is_met}]}).to_string(),
    )
}

/// The lead writes `first`, and writes 5 once it is told of a fault. `reviewer` plays the review.
fn reviewed(first: &'static str, reviewer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Rig {
    Rig::new(move |seen| match seen.step() {
        _ if seen.brief().starts_with(BRIEF) => reviewer(seen),
        0 => output("a.txt", first).saying("private musing"),
        1 if seen.last_text().contains("was not accepted") => output("a.txt", "5"),
        _ => Answer::text("Finished."),
    })
}

fn careful(seen: &Seen) -> Answer {
    match seen.step() {
        0 => bash(format!("echo spoilt > {OUTPUTS}/a.txt; cat {OUTPUTS}/a.txt")),
        _ => verdict(seen.last_text().ends_with('5'), "2 + 3 is 5."),
    }
}

fn why_not_reviewed(rig: &Rig) -> Value {
    rig.json(&["receipt", "t"])["unchecked"][0]["reason"].clone()
}

#[test]
fn by_default_a_fault_that_the_reviewer_finds_goes_back_to_the_agent() {
    let rig = reviewed("6", careful).with_model("pricing", json!({"input_per_million": 1, "output_per_million": 1}));
    let ran = Running::new(rig.command(&[&RUN[..4], &["--out", "out"]].concat()).env_remove("CHITAL_REVIEW")).exits(0);
    assert_eq!(rig.read("out/a.txt"), "5");
    assert_has(&rig.turns_of("Sum")[2].last_text(), "review: The sum is right: 2 + 3 is 5.");
    ["Receipt (checked and reviewed)", "passed: review: The sum is right", "the review took 4 steps"]
        .iter()
        .for_each(|it| assert_has(&ran.err, it));

    let reviews = rig.turns_of(BRIEF);
    [RUN[1], "Finished.", "outputs/a.txt"].iter().for_each(|it| assert_has(&reviews[0].brief(), it));
    assert!(!reviews[0].text().contains("private musing"));
    assert!(!reviews[0].tool_names().iter().any(|name| ["write_file", "ask_clarification", "task"].contains(&&**name)));
    assert_has(&reviews[2].brief(), "An earlier review found these faults");
    let receipt = rig.json(&["receipt", "t"]);
    assert_eq!((&receipt["steps"], &receipt["subagents"], &receipt["unchecked"]), (&json!(8), &json!(0), &Value::Null));
    assert!(
        receipt["review"]["costs"][0]["amount"].as_f64().unwrap() < receipt["costs"][0]["amount"].as_f64().unwrap()
    );
}

#[test]
fn work_that_never_satisfies_the_reviewer_fails() {
    let rig = reviewed("6", |_| verdict(false, "It is 6."));
    assert_has(&rig.exits(1, &RUN).err, "review: The sum is right: It is 6.");
    assert_eq!(rig.turns_of(BRIEF).len(), 4);
}

#[test]
fn a_review_that_breaks_or_gives_no_verdict_leaves_the_run_done_but_not_reviewed() {
    type Reviewer = fn(&Seen) -> Answer;
    let reviewers: [(Reviewer, &str); 4] = [
        (|_| Answer::error(400, "not today"), "not today"),
        (|_| Answer::text("Looks fine."), "not JSON"),
        (|_| verdict(true, "It says so."), "without opening anything"),
        (|seen| bash(format!("echo {}", seen.step())), "it reached its limit"),
    ];
    for (reviewer, cause) in reviewers {
        let rig = reviewed("5", reviewer);
        let ran = rig.ok(&RUN);
        ["Receipt (checked, not reviewed)", "the reviewer gave no verdict", cause]
            .iter()
            .for_each(|it| assert_has(&ran.err, it));
        assert!(rig.turns_of(BRIEF).len() <= 15);
    }
}

#[test]
fn a_fault_that_the_agent_ignores_still_counts_when_the_next_review_breaks() {
    let rig = Rig::new(|seen| match seen.step() {
        _ if seen.brief().contains("An earlier review") => Answer::error(400, "not today"),
        _ if seen.brief().starts_with(BRIEF) => verdict(false, "It is 6."),
        0 => output("a.txt", "6"),
        _ => Answer::text("Finished."),
    });
    assert_has(&rig.exits(1, &RUN).err, "did not pass its checks:\n- review: The sum is right: It is 6.");
}

#[test]
fn a_review_never_pauses_the_run_for_its_budget_or_an_approval() {
    for (steps, reason) in [("2", "budget_spent"), ("3", "no_verdict")] {
        let rig = reviewed("5", careful);
        rig.ok(&[&RUN[..], &["--max-steps", steps]].concat());
        assert_eq!(why_not_reviewed(&rig), reason);
    }
    let rig = reviewed("5", |seen| if seen.step() == 0 { bash("cat x") } else { verdict(true, "") });
    let rig = rig.with("permissions", json!({"execution": {"ask": ["cat *"]}}));
    rig.ok(&RUN);
    assert_has(&rig.results_of(BRIEF)[0], "denies");
}

#[test]
fn only_a_run_that_changed_files_is_reviewed_unless_the_review_is_on() {
    for (calls, mode, is_reviewed) in [(0, "on", false), (1, "auto", false), (1, "on", true)] {
        let rig = Rig::new(team(vec![bash("echo 5"); calls], vec![(BRIEF, vec![bash("true"), verdict(true, "")])]));
        rig.run(&["--review", mode]);
        assert_eq!(!rig.turns_of(BRIEF).is_empty(), is_reviewed, "{calls} {mode}");
    }
}

#[test]
fn the_flag_overrides_the_variable_and_that_the_file() {
    let rig = reviewed("5", careful);
    let mut yaml = format!("checks:\n  review: off\nmemory: {{enabled: false}}\nmodels: {}\n", rig.config["models"]);
    let reviews = |yaml: &str, variable: &str, flags: &[&str]| {
        rig.put("c.yaml", yaml);
        let before = rig.turns_of(BRIEF).len();
        let arguments = [&["run", RUN[1], "--config", "c.yaml"], flags].concat();
        Running::new(rig.unconfigured(&arguments).env("CHITAL_REVIEW", variable)).exits(0);
        rig.turns_of(BRIEF).len() > before
    };
    assert!(!reviews(&yaml, "", &[]) && reviews(&yaml, "auto", &[]) && !reviews(&yaml, "on", &["--review", "off"]));
    yaml = yaml.replace("review: off", "review: on");
    assert!(reviews(&yaml, "", &[]));
    assert_has(&Running::new(rig.command(&RUN).env("CHITAL_REVIEW", "maybe")).exits(2).err, "expected auto, on or off");
}

#[test]
fn a_review_that_a_crash_cut_off_goes_on_where_it_was() {
    let rig = reviewed("5", |seen| match seen.step() {
        0 => bash("touch /tmp/began; sleep 600"),
        _ => verdict(true, "It is 5."),
    });
    let running = rig.start(&RUN);
    wait_until("the review is at work", || rig.working("tmp/began").exists());
    drop(running);
    assert_has(&rig.ok(&["resume", "t"]).err, "Receipt (checked and reviewed)");
    assert_eq!((rig.turns_of("Sum").len(), rig.turns_of(BRIEF).len()), (2, 2));
}
