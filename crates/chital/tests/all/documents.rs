//! PDF and Office files, through the file tools.

use crate::rig::*;

fn upload(name: &str) -> Answer {
    read(&format!("{UPLOADS}/{name}"))
}

#[test]
fn each_document_gives_its_text_under_its_own_name_now_and_in_a_later_run() {
    let names = ["报告.pdf", "报告.docx", "报告.pptx", "报告.xlsx"];
    let rig =
        Rig::playing(names.map(upload).into_iter().chain([bash("ls ../uploads"), Answer::text("Read.")]).collect());
    names.iter().for_each(|name| rig.put(name, std::fs::read(document(&name.replace("报告", "zh"))).unwrap()));
    rig.put("报告.md", "mine");
    let results = rig.run(&names.iter().chain(&["报告.md"]).flat_map(|name| ["--file", name]).collect::<Vec<_>>());
    results[..4].iter().for_each(|text| assert!(text.contains("华东") && text.contains("1200"), "{text}"));
    assert_has(&results[0], "[Page 2]");
    assert_eq!(results[4].lines().count(), 5);

    std::fs::remove_dir_all(rig.working("")).unwrap();
    rig.ok(&["rewind", "t", "--to", "0"]);
    rig.ok(&["resume", "t"]);
    assert_eq!(rig.results()[5..9], results[..4]);
}

#[test]
fn a_document_can_be_paged_and_a_folder_of_them_searched() {
    let path = format!("{UPLOADS}/zh.pdf");
    let grep = |path: &str| Answer::call("grep", json!({"pattern": "西南", "path": path}));
    let rig = Rig::playing(vec![
        upload("zh.pdf"),
        grep(&path),
        grep(UPLOADS),
        Answer::call("read_file", json!({"path": path, "end_line": 1})),
    ]);
    rig.put("old.zip", b"PK\x03\x04");
    let files = [document("zh.pdf"), document("zh.docx"), document("locked.pdf"), "old.zip".into()];
    let results = rig.run(&files.iter().flat_map(|file| ["--file", file]).collect::<Vec<_>>());
    let line = results[0].lines().position(|line| line.contains("西南")).unwrap() + 1;
    assert!(results[1].starts_with(&format!("{path}:{line}: ")), "{}", results[1]);
    for part in [&format!("{path}:{line}: "), "zh.docx:", "old.zip (an archive)", "locked.pdf (The file is encrypted"] {
        assert_has(&results[2], part);
    }
    assert!(results[3].starts_with("[Page 1]\n\n[Lines 1 to 1 of"), "{}", results[3]);
}

#[test]
fn a_page_of_a_pdf_is_shown_as_an_image() {
    let view = |page| Answer::call("view_image", json!({"image_path": format!("{UPLOADS}/zh.pdf"), "page": page}));
    let rig = Rig::playing(vec![view(2), view(9)]).with_model("supports_vision", json!(true));
    let results = rig.run(&["--file", &document("zh.pdf")]);
    assert!(results[0].starts_with("Page 2 of") && results[0].contains("No overflow"), "{}", results[0]);
    assert_has(&rig.model.turns()[1].body.to_string(), "data:image/png;base64,iVBOR");
    assert!(results[1].starts_with("Error:") && results[1].contains("2"), "{}", results[1]);
}

#[test]
fn only_a_model_without_vision_is_shown_the_text_of_an_uploaded_picture() {
    for has_vision in [false, true] {
        let rig = Rig::playing(Vec::new()).with_model("supports_vision", json!(has_vision));
        let mut draw = std::process::Command::new("pdftoppm");
        draw.args(["-png", "-singlefile", "-f", "2", "-H", "400", &document("zh.pdf")]).arg(rig.path("scan"));
        assert!(draw.status().unwrap().success());
        rig.run(&["--file", "scan.png"]);
        let request = rig.model.turns()[0].text();
        let parts = ["Review in June", "read_file gives the text in it"];
        assert_eq!(parts.map(|part| request.contains(part)), [!has_vision; 2], "{request}");
    }
}

#[test]
fn a_failure_names_its_cause_to_the_model_and_the_user() {
    let rig = Rig::playing(["locked.pdf", "cut.docx", "fake.pdf"].map(upload).into());
    rig.put("cut.docx", &std::fs::read(document("zh.docx")).unwrap()[..3000]);
    rig.put("fake.pdf", "%PDF-1.4\nnothing");
    let files = [&*document("locked.pdf"), "cut.docx", "fake.pdf"].map(String::from);
    let ran =
        rig.ok(&["run", JOB].into_iter().chain(files.iter().flat_map(|file| ["--file", file])).collect::<Vec<_>>());
    for (result, cause) in rig.results().iter().zip(["password", "damaged", "damaged"]) {
        assert!(
            result.starts_with("Error:") && result.split_once("cannot be read").unwrap().1.contains(cause),
            "{result}"
        );
    }
    assert_has(&ran.err, "locked.pdf cannot be read");
}

#[test]
fn with_the_local_back_end_documents_are_read_although_there_is_no_shell() {
    let rig = Rig::playing(vec![upload("zh.pdf"), upload("zh.xlsx")]).with("sandbox", json!({"backend": "local"}));
    let results = rig.run(&["--file", &document("zh.pdf"), "--file", &document("zh.xlsx")]);
    assert!(results.iter().all(|text| text.contains("华东")), "{results:?}");
}

fn deliver(fixture: &str, name: &str) -> Answer {
    // One byte is added, since a mere copy of an upload is not checked.
    bash(format!("cat {UPLOADS}/{fixture} <(echo) > {OUTPUTS}/{name}"))
}

#[test]
fn a_deck_is_shown_on_a_contact_sheet_or_else_described() {
    for has_vision in [true, false] {
        let view = Answer::call("view_image", json!({"image_path": format!("{UPLOADS}/faults.pptx")}));
        let rig = Rig::playing(vec![view]).with_model("supports_vision", json!(has_vision));
        let results = rig.run(&["--file", &document("faults.pptx")]);
        for part in
            ["has 6 slides.\n- Slide 2: ", "overflows its box", "overlaps “Revenue by region”", "empty placeholder"]
        {
            assert_has(&results[0], part);
        }
        assert_eq!(rig.model.turns()[1].body.to_string().matches("data:image/png").count(), usize::from(has_vision));
    }
}

#[test]
fn overflowing_text_and_faulty_formulas_go_back_to_the_agent() {
    let copy = format!(
        "cp {UPLOADS}/deck {OUTPUTS}/deck.pptx; cp {UPLOADS}/book {OUTPUTS}/book.xlsx; echo | tee -a {OUTPUTS}/*"
    );
    let mend = format!("rm {OUTPUTS}/*; cat {UPLOADS}/zh.pptx <(echo) > {OUTPUTS}/deck.pptx");
    let rig = mending(vec![bash(copy)], vec![bash(mend)]);
    rig.put("deck", std::fs::read(document("faults.pptx")).unwrap());
    rig.put("book", std::fs::read(document("zh.xlsx")).unwrap());
    let ran = rig.ok(&["run", JOB, "--file", "deck", "--file", "book", "--file", &document("zh.pptx")]);
    let feedback = rig.model.turns()[2].text();
    for part in [
        "layout of",
        "Slide 3: “This sentence",
        "formulas of",
        "销售!C4: it holds #DIV/0!",
        "销售!B4: =SUM(B2:B3) has no",
    ] {
        assert_has(&feedback, part);
    }
    assert!(!feedback.contains("empty placeholder"), "{feedback}");
    assert_has(&ran.err, "passed: layout of");
}

#[test]
fn faults_that_the_users_own_file_had_are_not_held_against_the_agent_but_missing_results_are() {
    let rig = mending(
        vec![deliver("faults.pptx", "new.pptx"), deliver("zh.xlsx", "new.xlsx")],
        vec![bash(format!("rm {OUTPUTS}/new.xlsx"))],
    );
    let ran = rig.ok(&["run", JOB, "--file", &document("faults.pptx"), "--file", &document("zh.xlsx")]);
    let feedback = rig.model.turns()[3].text();
    assert_has(&feedback, "=SUM(B2:B3) has no saved result");
    assert!(!feedback.contains("it holds #DIV/0!") && !feedback.contains("layout of"), "{feedback}");
    assert_has(&ran.err, "passed: layout of");
}

#[test]
fn a_document_that_is_changed_in_a_mounted_folder_is_checked_too() {
    let edit = bash("cd /mnt/work; echo | tee -a deck.pptx other.pptx; cp deck.pptx '~$deck.pptx'");
    let done = || Answer::text("I updated deck.pptx.");
    let rig = Rig::playing(vec![edit, done(), done()]);
    for name in ["deck", "other", "untouched"] {
        rig.put(&format!("work/{name}.pptx"), std::fs::read(document("faults.pptx")).unwrap());
    }
    let ran = rig.ok(&["run", JOB, "--mount", "work:/mnt/work:rw"]);
    let feedback = rig.model.turns()[2].text();
    assert_has(&feedback, "layout of /mnt/work/deck.pptx");
    assert_has(&feedback, "If the file had a fault before you changed it");
    assert!(!feedback.contains("layout of /mnt/work/other"), "{feedback}");
    assert_has(&ran.err, "/mnt/work/deck.pptx: whether the agent caused these faults");
    assert_has(&ran.err, "/mnt/work/other.pptx: it changed during the run");
    assert!(!ran.err.contains("untouched") && !ran.err.contains("of /mnt/work/~"), "{}", ran.err);
}

#[test]
fn the_reviewer_is_shown_the_pages() {
    let verdict = json!({"criteria": [{"criterion": "Looks right", "evidence": "Seen", "met": true}]}).to_string();
    let rig =
        Rig::playing(vec![deliver("zh.pdf", "new.pdf"), Answer::text("Made."), bash("true"), Answer::text(&verdict)]);
    let rig = rig.with_model("supports_vision", json!(true));
    rig.ok(&["run", JOB, "--file", &document("zh.pdf"), "--review", "on"]);
    let request = &rig.model.turns()[2];
    assert_has(&request.text(), "new.pdf has 2 pages.");
    assert_has(&request.body.to_string(), "data:image/png;base64,iVBOR");
}

#[test]
fn without_the_programs_the_model_and_the_user_are_told_what_is_missing() {
    let copy = bash("/bin/cat ../uploads/zh.pptx <(echo) > ../outputs/new.pptx");
    let rig = Rig::playing(vec![upload("old.doc"), upload("scan.png"), upload("zh.pptx"), copy, Answer::text("Made.")]);
    let rig = rig.with("sandbox", json!({"backend": "local", "allow_host_bash": true}));
    image::GrayImage::new(400, 100).save(rig.path("scan.png")).unwrap();
    std::fs::create_dir(rig.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/bash", rig.path("bin/bash")).unwrap();
    let files = ["--file", &document("old.doc"), "--file", "scan.png", "--file", &document("zh.pptx")];
    let output = rig.command(&[&["run", JOB][..], &files].concat()).env("PATH", rig.path("bin")).output().unwrap();
    for (result, part) in rig.results().iter().zip(["needs LibreOffice", "needs Tesseract", "季度回顾"]) {
        assert_has(result, part);
    }
    assert!(output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stderr), "new.pptx: This needs LibreOffice");
}

#[test]
fn a_changed_document_is_compared_by_its_text() {
    let rig = Rig::playing(vec![
        deliver("zh.docx", "a.docx"),
        bash(format!("cp {UPLOADS}/zh.pptx {OUTPUTS}/a.docx")),
        bash(format!("rm {OUTPUTS}/a.docx")),
    ]);
    rig.run(&["--file", &document("zh.docx"), "--file", &document("zh.pptx")]);
    let printed = rig.ok(&["diff", "t", "--at", "2"]).out;
    assert_has(&printed, "| -# 季度销售报告");
    assert_has(&printed, "| +## Slide 1: 季度回顾");
}

#[test]
fn a_notebook_is_read_by_cells_and_edited_as_it_is_stored() {
    let stored = r#"{"cells": [{"cell_type": "code", "source": "x = 1"}]}"#;
    let edit = Answer::call("str_replace", json!({"path": "a.ipynb", "old_str": "x = 1", "new_str": "x = 2"}));
    let write = |content| Answer::call("write_file", json!({"path": "a.ipynb", "content": content}));
    let raw = Answer::call("read_file", json!({"path": "a.ipynb", "encoding": "utf-8"}));
    let results = Rig::playing(vec![write(stored), edit, read("a.ipynb"), write("[Cell 1: code]"), raw]).run(&[]);
    assert!(
        results[2].starts_with("[Cell 1: code]\n```\nx = 2\n```") && results[2].contains("converted view"),
        "{}",
        results[2]
    );
    assert_has(&results[3], "nothing was changed");
    assert_eq!(results[4], stored.replace("= 1", "= 2"));
}
