//! The record with which a run ends.

use crate::rig::*;

#[test]
fn a_receipt_has_the_runs_own_deliverables_with_hashes_that_others_can_check() {
    let first =
        bash(format!("cd {OUTPUTS}; printf abc > small.txt; seq 50000 > large.txt; echo x > ../workspace/scrap"));
    let rig = Rig::new(move |seen| match seen.step() {
        0 => first.clone(),
        1 if seen.last_text().starts_with("More") => write("../outputs/later.txt", "x"),
        _ => Answer::text("Finished."),
    })
    .with_model("pricing", json!({"input_per_million": 1, "output_per_million": 2, "currency": "CNY"}));
    let ran = rig.ok(&["run", JOB, "--thread", "t", "--expect", "small.txt", "--out", "out"]);
    assert_has(
        &ran.err,
        "outputs/small.txt  3 B  sha256 ba7816bf8f01\n  passed: file /mnt/user-data/outputs/small.txt",
    );

    let receipt = rig.json(&["receipt", "t"]);
    let sums = rig.program("sha256sum").args(["out/large.txt", "out/small.txt"]).output().unwrap().stdout;
    let line = |file: &Value| {
        format!("{}  {}\n", file["sha256"].as_str().unwrap(), file["path"].as_str().unwrap().replace("outputs", "out"))
    };
    assert_eq!(receipt["deliverables"].as_array().unwrap().iter().map(line).collect::<String>().as_bytes(), sums);
    assert_eq!((&receipt["steps"], &receipt["costs"][0]), (&json!(2), &rig.json(&["usage"])[0]["cost"]));

    rig.ok(&["run", "More.", "--thread", "t"]);
    let deliverables = rig.json(&["receipt", "t"])["deliverables"].clone();
    assert_eq!((deliverables.as_array().unwrap().len(), &deliverables[0]["path"]), (1, &json!("outputs/later.txt")));
}

#[test]
fn a_receipt_names_what_is_cited_and_was_opened_by_no_agent() {
    let (_site, address) = site("a page");
    let report = format!(
        "见[来源](http://{address}/seen#part)和 http://{address}/invented这一页。参见数据.csv、read.txt、logs/a.log and skipped.txt, \
         <https://refused.example.com/a_(b)>.\n```\ncurl http://example.com/in-code\n```\nmy-unnamed.txt /mnt/user-data/outputs/chart.png."
    );
    let lead = vec![
        task("Fetch"),
        Answer::call("read_file", json!({"path": format!("{UPLOADS}/read.txt")})),
        bash(
            "cat ../uploads/logs/*.log; ls ../outputs/*; echo $((2 * 3)) > ../outputs/app.properties; curl -s 'https://refused.example.com/a_(b)'",
        ),
        write("../outputs/report.md", &report),
        write(
            "../outputs/page.html",
            r#"<svg xmlns="http://www.w3.org/2000/svg"/><a href="https://example.com/?a=1&amp;b=2">x</a>"#,
        ),
        Answer::text("见/mnt/user-data/outputs/report.md和/mnt/user-data/outputs/app.properties。"),
    ];
    let child = vec![bash(format!("curl -s http://{address}/seen; wc -l ../uploads/数据.csv"))];
    let rig = Rig::new(team(lead, vec![("Fetch", child)]))
        .with("permissions", json!({"network": {"deny": ["*.example.com"]}}));
    rig.host_folder("logs", "echo x > a.log");
    let names = ["数据.csv", "read.txt", "skipped.txt", "unnamed.txt"];
    names.iter().for_each(|name| rig.put(name, "too long for a preview\n".repeat(100)));
    let uploads: Vec<&str> = names.iter().flat_map(|name| ["--file", name]).collect();
    rig.run(&[&uploads[..], &["--file", "logs", "--allow-host", &address]].concat());

    assert_has(&rig.results_of("Fetch")[0], "a page");
    let unopened = [
        &format!("http://{address}/invented"),
        "https://example.com/?a=1&b=2",
        "https://refused.example.com/a_(b)",
        "/mnt/user-data/uploads/skipped.txt",
        "/mnt/user-data/outputs/chart.png",
    ];
    assert_eq!(rig.json(&["receipt", "t"])["unopened"], json!(unopened));
}

#[test]
fn a_run_that_has_not_ended_has_no_receipt() {
    let rig = Rig::playing(vec![bash("true")]);
    rig.exits(3, &["run", JOB, "--thread", "t", "--max-steps", "1"]);
    assert_has(&rig.exits(2, &["receipt", "t"]).err, "has no receipt");
}
