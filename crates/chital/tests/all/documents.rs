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
fn a_document_can_be_paged_and_searched() {
    let path = format!("{UPLOADS}/zh.pdf");
    let grep = |path: &str| Answer::call("grep", json!({"pattern": "西南", "path": path}));
    let rig = Rig::playing(vec![
        upload("zh.pdf"),
        grep(&path),
        grep(UPLOADS),
        Answer::call("read_file", json!({"path": path, "end_line": 1})),
    ]);
    let results = rig.run(&["--file", &document("zh.pdf")]);
    let line = results[0].lines().position(|line| line.contains("西南")).unwrap() + 1;
    assert!(results[1].starts_with(&format!("{path}:{line}: ")), "{}", results[1]);
    assert_has(&results[2], &format!("searched when `path` names it.]\n- {path} (a document)"));
    assert!(results[3].starts_with("[Page 1]\n\n[Lines 1 to 1 of"), "{}", results[3]);
}

#[test]
fn a_page_of_a_pdf_is_shown_as_an_image() {
    let view = |page| Answer::call("view_image", json!({"image_path": format!("{UPLOADS}/zh.pdf"), "page": page}));
    let rig = Rig::playing(vec![view(2), view(9)]).with_model("supports_vision", json!(true));
    let results = rig.run(&["--file", &document("zh.pdf")]);
    assert!(results[0].starts_with("Page 2 of") && results[0].contains("x1568)"), "{}", results[0]);
    assert_has(&rig.model.turns()[1].body.to_string(), "data:image/png;base64,iVBOR");
    assert!(results[1].starts_with("Error:") && results[1].contains("2"), "{}", results[1]);
}

#[test]
fn a_failure_names_its_cause_to_the_model_and_the_user() {
    let rig = Rig::playing(["locked.pdf", "old.doc", "cut.docx", "fake.pdf"].map(upload).into());
    rig.put("cut.docx", &std::fs::read(document("zh.docx")).unwrap()[..3000]);
    rig.put("fake.pdf", "%PDF-1.4\nnothing");
    let files = [&*document("locked.pdf"), &document("old.doc"), "cut.docx", "fake.pdf"].map(String::from);
    let ran =
        rig.ok(&["run", JOB].into_iter().chain(files.iter().flat_map(|file| ["--file", file])).collect::<Vec<_>>());
    for (result, cause) in rig.results().iter().zip(["password", ".doc", "damaged", "damaged"]) {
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
