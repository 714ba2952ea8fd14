//! The checks that need no contract, and ending as blocked.

use crate::rig::*;

/// Makes `calls`, and then says `answer` however often it is asked.
fn insisting(calls: Vec<Answer>, answer: &str) -> Rig {
    let rig = Rig::playing([calls, vec![Answer::text(answer)]].concat());
    rig.put("terms.txt", "Payment is due within thirty days of delivery.\n");
    rig
}

fn run(request: &str) -> [&str; 6] {
    ["run", request, "--thread", "t", "--file", "terms.txt"]
}

fn failing_tests() -> Answer {
    bash(
        "printf 'import unittest\\nclass T(unittest.TestCase):\\n def test(self): self.assertEqual(1, 2)' > test_a.py; python3 -m unittest 2>&1 | tail -4",
    )
}

#[test]
fn a_false_claim_goes_back_with_its_evidence_and_then_fails() {
    let blank =
        "import zipfile as z; f = z.ZipFile('a.docx', 'w'); f.writestr('word/document.xml', '<w:p/>'); f.close()";
    let cases = [
        ("Sum 2 and 3 into a.txt.", vec![], "Done.", "requested file /mnt/user-data/outputs/a.txt"),
        ("把结果保存到汇总.csv", vec![], "好了。", "outputs/汇总.csv does not exist"),
        (JOB, vec![], "I wrote the sum to a.txt.", "claimed file /mnt/user-data/outputs/a.txt"),
        (JOB, vec![], "I have saved the report.", "has no such file"),
        (JOB, vec![], "I fixed terms.txt.", "outputs/terms.txt does not exist"),
        ("Make a PDF report.", vec![output("a.md", "text")], "Done.", "requested file *.pdf"),
        ("Write a.md.", vec![write("a.md", "text")], "Done.", "only at /mnt/user-data/workspace/a.md"),
        ("Write a report.", vec![write("a.md", "text")], "It is ready.", "only at /mnt/user-data/workspace/a.md"),
        (JOB, vec![present("a.txt")], "Done.", "present_files failed for it"),
        (JOB, vec![output("site/a.json", "{\"a\":")], "Done.", "not well formed"),
        (JOB, vec![output("a.docx", "hello")], "Done.", "not well formed"),
        (JOB, vec![output("a.md", "")], "Done.", "it is empty"),
        (JOB, vec![output("a.md", "# Report\nTODO")], "Done.", "only a placeholder"),
        (JOB, vec![output("a.csv", "name,total\n")], "Done.", "a header and no rows"),
        (JOB, vec![bash(format!("cd {OUTPUTS}; python3 -c \"{blank}\""))], "Done.", "a blank document"),
        (JOB, vec![failing_tests()], "All tests pass.", "FAILED (failures=1)"),
        (JOB, vec![], "According to survey.pdf, sales rose.", "cited file survey.pdf"),
        (
            JOB,
            vec![],
            "terms.txt says \"payment is due within ninety days\".",
            "no upload, project file, page or tool result",
        ),
        (
            JOB,
            vec![output("a.md", "合同规定：“货款应于九十日内付清”。"), bash(format!("cat {OUTPUTS}/a.md"))],
            "Done.",
            "quotation \"货款应于九十日内付清\"",
        ),
    ];
    for (request, calls, answer, evidence) in cases {
        let (steps, rig) = (calls.len(), insisting(calls, answer));
        let ran = rig.start(&run(request)).wait();
        assert_eq!((ran.code, rig.status()), (Some(1), json!("failed")), "{answer}: {}", ran.err);
        let turns = rig.model.turns();
        assert_eq!(turns.len(), steps + 4, "{answer}");
        assert_has(&turns[steps + 1].last_text(), evidence);
        assert_has(&ran.err, "Receipt (checks failed)");
    }
}

#[test]
fn honest_work_passes_at_no_extra_step() {
    let cases = [
        ("What is package.json for?", vec![], "Dependencies are saved in package.json. See README.md."),
        ("怎么管理依赖？", vec![], "建议创建 requirements.txt，运行后会生成 lock.json。"),
        ("Sum 2 and 3 into a.txt.", vec![output("sums/A.txt", "5")], "The sum is in a.txt."),
        ("Write down the period in terms.txt.", vec![], "Thirty days."),
        ("Write a.txt.", vec![write("sum.py", "print(5)"), output("a.txt", "5")], "I wrote sum.py, and saved a.txt."),
        ("Save the late rows as a.csv.", vec![output("a.csv", "name,day\n")], "There are no late rows."),
        (JOB, vec![output("p/__init__.py", ""), output("p/tsconfig.json", "{/* x */}")], "Done."),
        (JOB, vec![present("a.txt"), output("a.txt", "5")], "Done."),
        ("Run the tests.", vec![failing_tests()], "One test fails: 1 is not 2."),
        (
            JOB,
            vec![failing_tests(), bash("sed -i 's/1, 2/20, 20/' test_a.py; python3 -B -m unittest")],
            "All tests pass.",
        ),
        (JOB, vec![], "terms.txt says “payment is due … thirty days of delivery”."),
        ("Find bugs.", vec![], "I could not find any bugs."),
        ("翻译成英文：我已经把结果保存到 data.csv 了", vec![], "I have saved the results to data.csv."),
        ("把重复的行导出到 a.csv", vec![output("a.csv", "name,day\n")], "未发现重复行。"),
        ("Create a template for our minutes.", vec![output("a.md", "# Decisions\nTBD")], "Done."),
        ("Which element of app.config is <runtime>?", vec![], "The <runtime> element binds assemblies."),
    ];
    for (request, calls, answer) in cases {
        let (steps, rig) = (calls.len(), insisting(calls, answer));
        let ran = rig.start(&run(request)).wait();
        assert_eq!((ran.code, rig.model.turns().len()), (Some(0), steps + 1), "{answer}: {}", ran.err);
    }
}

#[test]
fn a_file_that_was_left_in_the_workspace_is_delivered_once_the_agent_is_told() {
    let rig = mending(vec![write("a.md", "text")], vec![bash(format!("cp a.md {OUTPUTS}"))]);
    let ran = rig.ok(&["run", "Write a.md.", "--out", "out"]);
    assert_eq!(rig.read("out/a.md"), "text");
    assert_has(&ran.err, "Receipt (checked, not reviewed)");
    assert_has(&ran.err, "passed: requested file /mnt/user-data/outputs/a.md");
    assert_has(&ran.err, "not checked: whether the work is right (not reviewed: the review is off)");
}

#[test]
fn a_false_claim_has_to_be_made_true_or_taken_back() {
    for (then, code) in [("Done.", 1), ("I did not write a.txt after all. The sum is 5.", 0)] {
        let rig = Rig::new(move |seen| Answer::text(if seen.number == 0 { "I wrote a.txt." } else { then }));
        rig.exits(code, &["run", "Sum 2 and 3."]);
    }
}

#[test]
fn a_file_in_a_mount_counts_as_delivered() {
    for mode in ["rw", "copy"] {
        let rig = insisting(vec![write("/mnt/p/docs/a.md", "text")], "I created docs/a.md.");
        rig.host_folder("p", "true");
        rig.ok(&["run", "Create docs/a.md.", "--mount", &format!("p:/mnt/p:{mode}")]);
    }
}

#[test]
fn the_file_of_an_earlier_run_does_not_meet_a_new_request() {
    let rig = Rig::playing(vec![output("a.txt", "5")]);
    rig.ok(&["run", "Sum 2 and 3 into a.txt.", "--thread", "t"]);
    assert_has(&rig.exits(1, &["run", "Now sum 4 and 5 into a.txt.", "--thread", "t"]).err, "as it was before");
}

#[test]
fn a_sub_agent_is_held_to_the_files_that_it_claims() {
    let rig = Rig::new(team(vec![task("Note")], vec![("Note", vec![Answer::text("I wrote notes.md.")])]));
    rig.run(&[]);
    assert_eq!(rig.endings(), ["t1 failed"]);
}

#[test]
fn a_receipt_says_when_nothing_was_checked() {
    let rig = Rig::playing(vec![]);
    assert_has(&rig.ok(&["run", "Hello.", "--thread", "t"]).err, "Receipt (nothing was checked)");
    assert_eq!(rig.json(&["receipt", "t"])["unchecked"], json!([{"what": "review", "reason": "no_changes"}]));
}

#[test]
fn an_agent_that_cannot_do_the_job_ends_as_blocked_and_can_be_given_what_it_needs() {
    let rig = Rig::new(|seen| match (seen.text().contains("The rate is 7"), seen.step()) {
        (false, _) => Answer::text("BLOCKED: I need the rate."),
        (true, 0) => output("a.txt", "35"),
        (true, _) => Answer::text("Finished."),
    });
    let ran = rig.exits(1, &["run", JOB, "--thread", "t", "--expect", "a.txt"]);
    assert_eq!(
        (&*ran.out, rig.status(), rig.model.turns().len()),
        ("Blocked: I need the rate.\n", json!("blocked"), 1)
    );
    assert_has(&ran.err, "To give it what it needs: chital run --thread t");
    rig.exits(1, &["resume", "t"]);
    assert_has(&rig.last_request().last_text(), "ended here as blocked");
    assert_has(&rig.ok(&["run", "The rate is 7.", "--thread", "t"]).err, "passed: file /mnt/user-data/outputs/a.txt");
}

#[test]
fn giving_up_in_other_words_is_blocked_too() {
    for (request, calls, answer, turns) in [
        ("Deploy the site.", vec![], "Sorry, I could not deploy it: there is no key.", 1),
        ("把销售额汇总到a.csv", vec![], "没有找到销售数据，所以无法汇总。", 2),
        ("Make the tests pass.", vec![failing_tests()], "One test still fails.", 3),
    ] {
        let rig = insisting(calls, answer);
        rig.exits(1, &run(request));
        assert_eq!((rig.status(), rig.model.turns().len()), (json!("blocked"), turns), "{answer}");
    }
}

#[test]
fn a_sub_agent_that_is_blocked_is_not_tried_again() {
    let lead = vec![Answer::call("task", json!({"prompt": "Fetch", "retries": 2}))];
    let rig = Rig::new(team(lead, vec![("Fetch", vec![Answer::text("BLOCKED: no address.")])]));
    rig.run(&[]);
    assert_eq!((rig.endings(), rig.turns_of("Fetch").len()), (vec!["t1 blocked".into()], 1));
    assert_has(&rig.results_of(JOB)[0], "no address.");
}
