//! Citations of a project's files, and the checks on them.

use super::*;

const TERMS: &str = "Payment is due within thirty days of the invoice.";

/// What the checks send back for `answer`, or None if they pass.
fn objection(answer: &str) -> Option<String> {
    let rig =
        Rig::playing(vec![read(&format!("{PROJECT}/a.md")), read(&format!("{PROJECT}/b.md")), Answer::text(answer)]);
    rig.keep("default", "a.md", format!("# Acme\n{}{TERMS}\n", "Filler.\n".repeat(20)));
    rig.keep("default", "b.md", "# Bolt\n\n货款应于验收合格后六十日内付清。\n");
    rig.start(&["run", JOB]).wait();
    rig.model.turns().get(3).map(Seen::last_text)
}

#[test]
fn a_quotation_must_be_in_the_passage_that_is_cited_for_it() {
    assert_eq!(objection(&format!("Acme says \"{TERMS}\" ([a.md]({PROJECT}/a.md#r1-L22-22)).")), None);
    assert_eq!(objection(&format!("合同约定：“货款应于验收合格后六十日内付清”。[b.md]({PROJECT}/b.md)")), None);
    for (answer, why) in [
        (format!("Bolt says \"{TERMS}\" ([b.md]({PROJECT}/b.md#r2-L3-3))."), "these words are not in b.md"),
        (format!("\"{TERMS}\" ([a.md]({PROJECT}/a.md#r1-L1-2))"), "Cite /mnt/user-data/project/a.md#r1-L22-22 instead"),
        (
            "The contract a.md says \"Payment is due within ninety days of the invoice\".".into(),
            "no upload, project file",
        ),
        (format!("It is late ([c]({PROJECT}/c.md#r9-L1-2))."), "the project has no such file or version"),
        (format!("It is late ([b]({PROJECT}/b.md#L40-41))."), "that file has only 3 lines"),
    ] {
        assert_has(&objection(&answer).unwrap_or_else(|| panic!("{answer}")), why);
    }
}

#[test]
fn a_hit_comes_with_a_link_that_passes_the_checks_and_none_is_of_a_file_that_a_rule_hides() {
    let rig = Rig::new(|seen| match seen.results().first() {
        None => Answer::call("project_search", json!({"query": "when is payment due"})),
        Some(hits) => Answer::text(format!("It says \"{TERMS}\" ({}).", hits.split(" under").next().unwrap())),
    });
    let rig = rig.with("permissions", json!({"filesystem": {"read": {"deny": [format!("{PROJECT}/hr/**")]}}}));
    rig.keep("default", "hr/pay.md", "Payment of salaries is due on the first. Payment is due.");
    rig.keep("default", "合同 (2026).md", format!("# Acme\n\n{TERMS}\n"));
    let hits = &rig.run(&[])[0];
    assert!(
        hits.starts_with("[合同 (2026).md](/mnt/user-data/project/合同%20%282026%29.md#r2-L")
            && !hits.contains("salaries"),
        "{hits}"
    );
    let checks = &rig.events("checked")[0]["checks"];
    assert_eq!((&checks[0]["kind"], &checks[0]["passed"]), (&json!("quotation"), &json!(true)), "{checks}");
    assert_eq!(rig.json(&["receipt", "t"])["unopened"], json!([]));
}
