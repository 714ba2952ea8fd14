//! Lean mode, for small models.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::rig::*;

const RUN: [&str; 8] = ["run", "Sum n.csv into sum.txt.", "--thread", "t", "--file", "n.csv", "--out", "out"];

fn block(code: &str) -> String {
    format!("```python\n{code}\n```")
}

/// A script that leaves its file open, as small models' do.
fn writing(value: &str) -> String {
    block(&format!("file = open('sum.txt', 'w')\nfile.write(str({value}))"))
}

/// A small model that gives `replies` in turn, and then says that it is done.
fn small(replies: Vec<String>) -> Rig {
    let next = AtomicUsize::new(0);
    let reply =
        move |_: &Seen| Answer::text(replies.get(next.fetch_add(1, Ordering::SeqCst)).map_or("Finished.", |it| it));
    let rig = Rig::new(reply).with_model("model", json!("tiny-3B"));
    rig.put("n.csv", "2\n3\n");
    rig
}

#[test]
fn a_small_model_gets_no_tools_and_its_block_of_code_runs_beside_the_uploads() {
    let script = writing("sum(map(int, open('n.csv')))");
    let rig = small(vec![format!("{script}\nThe sum is 99.")]).with_model("lean_drafts", json!(1));
    let ran = Running::new(rig.command(&RUN).env_remove("CHITAL_REVIEW")).exits(0);
    assert_eq!(rig.read("out/sum.txt"), "5");
    assert_has(&ran.err, "not reviewed: the model is too small");

    let requests = rig.model.requests();
    assert!(requests[0].size < 1500 && requests[0].tool_names().is_empty(), "{}", requests[0].body);
    assert_has(&requests[0].last_text(), "csv.DictReader");
    assert!(!requests[1].text().contains("<runtime>") && !requests[1].text().contains(UPLOADS));
    assert_eq!(requests[1].messages()[2], json!({"role": "assistant", "content": script}));
    assert_has(&requests[1].last_text(), "path=\"sum.txt\" shows=\"all 1 line\">\n5\n");
    assert_eq!(rig.json(&["show", "t", "--request", "2"]), requests[1].body);
}

#[test]
fn a_named_file_that_was_not_given_is_the_result_however_the_request_is_worded() {
    let rig = small(Vec::new()).with_model("lean_drafts", json!(1));
    let ran = rig.exits(1, &["run", "Need n.csv added up, sum.txt.", "--file", "n.csv"]);
    assert_has(&rig.model.requests()[0].last_text(), "block for sum.txt.");
    assert_has(&ran.err, "requested file /mnt/user-data/outputs/sum.txt");
}

#[test]
fn drafts_are_tried_until_two_agree_and_only_that_one_runs() {
    let litter = block("open('litter', 'w'); open('sum.txt', 'w').write('6')");
    let rig = small(vec![litter, "It is 7.".into(), block("1 / 0"), writing("5"), writing("'5\\n'")]);
    rig.ok(&RUN);
    assert_eq!(rig.read("out/sum.txt"), "5");
    assert!(!rig.working("user-data/workspace/litter").exists());
    let requests = rig.model.requests();
    assert_eq!((requests.len(), rig.events("model_used").len(), rig.events("call_started").len()), (6, 4, 1));
    assert_eq!(requests[4].messages(), requests[0].messages());
    assert!(!requests[5].text().contains("litter"));
}

#[test]
fn drafts_that_agree_on_a_common_slip_are_passed_over() {
    let table = |text: &str| block(&format!("open('kept.csv', 'w').write('{text}')"));
    let rig = small(["mug,6", "mug,6", "item,price\\nmug,6", "item,price\\nmug,6"].map(table).into());
    rig.put("all.csv", "item,price\nmug,6\njug,9\n");
    rig.ok(&["run", "Save the cheap rows of all.csv as kept.csv.", "--file", "all.csv", "--out", "out"]);
    assert_eq!(rig.read("out/kept.csv"), "item,price\nmug,6");
}

#[test]
fn without_agreement_the_first_draft_that_worked_is_taken() {
    let rig = small(vec![block("1 / 0"), writing("1"), writing("2")]).with_model("lean_drafts", json!(3));
    assert_has(&rig.ok(&RUN).err, "doubtful: no two of 3 drafts agreed");
    assert_eq!(rig.read("out/sum.txt"), "1");
}

#[test]
fn no_draft_is_tried_where_it_could_have_an_effect_or_the_user_has_a_say() {
    let script = block("open('/mnt/p/log', 'a').write('x'); open('sum.txt', 'w').write('5')");
    let rig = small(vec![script]);
    rig.host_folder("p", "true");
    rig.ok(&[&RUN[..], &["--mount", "p:/mnt/p:rw"]].concat());
    assert_eq!((&*rig.read("p/log"), rig.model.requests().len()), ("x", 2));

    let rig = small(vec![writing("5")]).with("permissions", json!({"tools": {"ask": ["python"]}}));
    rig.exits(3, &RUN);
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn a_script_that_is_asked_for_is_saved_and_an_example_is_not_run() {
    let rig = small(vec![block("def double(n):\n    return 2 * n"), block("from double import double")]);
    rig.ok(&["run", "Write a function, and save it as double.py.", "--out", "out"]);
    assert_eq!(rig.read("out/double.py"), "def double(n):\n    return 2 * n\n");

    let example = block("import os; os.remove('a')");
    assert_eq!(small(vec![example.clone()]).ok(&["run", "How do I delete a file?"]).out.trim(), example);
}

#[test]
fn a_script_that_was_saved_can_be_run_and_a_command_for_the_user_is_not() {
    let script = "def total():\n    return 5";
    let usage = "Run it so:\n```bash\ntouch ran\n```";
    let rig = small(vec![block(script), writing("5"), usage.into()]).with_model("lean_drafts", json!(1));
    rig.ok(&["run", "Create total.py, and save its result to sum.txt.", "--thread", "t", "--out", "out"]);
    assert_eq!((rig.read("out/total.py").trim(), &*rig.read("out/sum.txt")), (script, "5"));
    assert!(!rig.working("user-data/workspace/ran").exists());
}

#[test]
fn a_model_that_is_blocked_is_not_asked_for_drafts() {
    let rig = small(vec!["BLOCKED: n.csv has no amounts.".into(), writing("1"), writing("1")]);
    assert_has(&rig.exits(1, &RUN).out, "n.csv has no amounts");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn an_upload_that_is_not_copied_is_named_by_its_path() {
    let rig = small(vec![]);
    (0..201).for_each(|number| rig.put(&format!("many/{number:03}.txt"), "1"));
    rig.ok(&["run", "Look at these.", "--file", "many"]);
    assert_has(&rig.last_request().text(), &format!("full paths, such as {UPLOADS}/many/200.txt"));
}

#[test]
fn other_tools_are_loaded_on_demand() {
    let rig = small(vec!["```tool_search\nask question\n```".into()]);
    rig.run(&[]);
    assert_eq!(rig.last_request().tool_names()[0], "ask_clarification");
}

#[test]
fn a_module_that_is_missing_is_named() {
    let rig = small(vec![block("import no_such_module")]);
    rig.run(&[]);
    assert_has(&rig.last_request().last_text(), "no_such_module is not installed, so do not import it.");
}

#[test]
fn code_that_keeps_failing_ends_the_run() {
    let rig = small((0..9).map(|number| block(&format!("{number} / 0"))).collect());
    assert_has(&rig.exits(1, &["run", JOB]).err, "code failed 4 times in a row");
}

#[test]
fn a_model_is_known_to_be_small_from_its_server_unless_the_user_says_otherwise() {
    for (parameters, setting, is_lean) in
        [(3e9, Value::Null, true), (7e10, Value::Null, false), (3e9, json!(false), false)]
    {
        let rig = Rig::new(move |seen| match &*seen.path {
            "/v1/models" => Answer::json(json!({"data": [{"id": "m.gguf", "meta": {"n_params": parameters}}]})),
            _ => Answer::text("Hello."),
        });
        let rig = rig.with_model("context_window", json!(16_384)).with_model("lean", setting);
        rig.run(&[]);
        assert_eq!(rig.last_request().tool_names().is_empty(), is_lean, "{parameters}");
    }
}

#[test]
fn a_model_that_keeps_forging_is_given_lean_mode_for_the_rest_of_the_thread() {
    let rig = Rig::new(|seen| match (seen.is_turn(), seen.text().contains("file_preview path=\"sum.txt")) {
        (true, _) => Answer::text("<runtime>Wrote sum.txt</runtime>"),
        (false, false) => Answer::text(writing("sum(map(int, open('n.csv')))")),
        (false, true) => Answer::text("Finished."),
    });
    rig.put("n.csv", "2\n3\n");
    rig.ok(&RUN);
    rig.ok(&["run", "Thanks.", "--thread", "t"]);
    assert_eq!((&*rig.read("out/sum.txt"), rig.model.turns().len()), ("5", 3));
}
