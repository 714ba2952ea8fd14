//! Files that hold other files.

use std::{io::Write, process::Command};

use chital_documents::Error;

use crate::*;

#[test]
fn a_mail_is_decoded_with_its_attachments() {
    let mail = "From: =?GBK?B?ssa78Q==?= <a@example.com>\r\nSubject: =?GBK?B?sai82w==?=\r\n\
        Content-Type: multipart/mixed; boundary=b\r\n\r\n\
        --b\r\nContent-Type: text/html\r\n\r\n<p>Now <s>90</s> 70\r\n\
        --b\r\nContent-Type: text/csv; charset=GBK\r\nContent-Disposition: attachment; filename=a.csv\r\n\
        Content-Transfer-Encoding: base64\r\n\r\ntaW82ywzMDA=\r\n\
        --b\r\nContent-Type: message/rfc822\r\n\r\nSubject: Earlier\r\n\r\nThe first offer.\r\n\
        --b\r\nContent-Disposition: attachment; filename=b.pdf\r\n\r\n%PDF-1.4\nnothing\r\n--b--\r\n";
    assert_has(
        &text_named("a.eml", mail.as_bytes()).unwrap(),
        &[
            "<a@example.com>\nSubject: 报价\n\nNow <s>90</s> 70",
            "单价,300\n\n[End of the attachment]",
            "[Attached mail]\n\nSubject: Earlier\n\nThe first offer.",
            "[Not read: b.pdf. The file is damaged",
        ],
    );
}

#[test]
fn an_outlook_mail_has_its_people_body_and_attachments() {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let copied = [&[0; 8][..], &0x0C15_0003_u32.to_le_bytes(), &[0; 4], &2_u64.to_le_bytes()].concat();
    ["__recip_0", "__attach_0"].iter().for_each(|folder| file.create_storage(folder).unwrap());
    for (path, bytes) in [
        ("__properties_version1.0", vec![0; 32]),
        ("__substg1.0_0037001F", wide("报价")),
        ("__substg1.0_1000001E", b"See the report.".into()),
        ("__recip_0/__substg1.0_3001001F", wide("财务部")),
        ("__recip_0/__properties_version1.0", copied),
        ("__attach_0/__substg1.0_3707001F", wide("报告.docx")),
        ("__attach_0/__substg1.0_37010102", fixture("zh.docx")),
    ] {
        file.create_stream(path).unwrap().write_all(&bytes).unwrap();
    }
    let text = text_named("a.msg", file.into_inner().get_ref()).unwrap();
    assert_has(&text, &["Cc: 财务部\nSubject: 报价\n\nSee the report.\n\n[Attachment: 报告.docx (", "# 季度销售报告"]);
}

#[test]
fn a_zip_from_chinese_windows_is_listed_and_read() {
    let name = "第三季度销售报告.docx";
    let (in_gbk, stand_in) = (encoding_rs::GBK.encode(name).0, "x".repeat(21));
    let mut zip = zipped(&[(&*stand_in, fixture("zh.docx")), ("a.bin", vec![0, 1, 2, 0, 255])]);
    while let Some(at) = memchr::memmem::find(&zip, stand_in.as_bytes()) {
        zip[at..at + stand_in.len()].copy_from_slice(&in_gbk);
    }
    let text = text_named("a.zip", &zip).unwrap();
    assert!(text.starts_with(&format!("[An archive of 2 files. Their texts follow.]\n- {name} (")), "{text}");
    assert_has(&text, &[&format!("[File: {name}]\n\n# 季度销售报告"), "[File: a.bin]\n\n[Not text: 5 B]"]);
}

#[test]
fn other_archives_open_too_and_their_depth_is_limited() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("说明.txt"), "第一行").unwrap();
    for name in ["a.tar", "a.tar.gz", "a.tar.xz", "a.7z"] {
        let mut pack = Command::new("bsdtar");
        assert!(
            pack.current_dir(&folder)
                .env("LC_ALL", "C.UTF-8")
                .args(["-caf", name, "说明.txt"])
                .status()
                .unwrap()
                .success()
        );
        assert_has(
            &text_named(name, &std::fs::read(folder.path().join(name)).unwrap()).unwrap(),
            &["[File: 说明.txt]\n\n第一行"],
        );
    }
    assert!(matches!(text_named("a.rar", b"Rar!\x1A\x07\x00 and then nothing of use"), Err(Error::Damaged(_))));
    let nested = (0..9).fold(b"core".to_vec(), |inner, _| zipped(&[("inner.zip", inner)]));
    assert_has(
        &text_named("a.zip", &nested).unwrap(),
        &["[Not read: inner.zip. The file is beyond a limit: it is within 4"],
    );
}

#[test]
fn a_book_is_read_in_the_order_of_its_spine() {
    let contents = r#"<package><metadata><title>手册</title></metadata><manifest><item id="a" href="a.xhtml"/><item id="s" href="s.css"/>
        <item id="b" href="%E4%B8%80.xhtml"/></manifest><spine><itemref idref="b"/><itemref idref="a"/></spine></package>"#;
    let book = zipped(&[
        ("mimetype", "application/epub+zip"),
        ("META-INF/container.xml", r#"<container><rootfile full-path="text/book.opf"/></container>"#),
        ("text/book.opf", contents),
        ("text/s.css", ".c3 {vertical-align: super}"),
        ("text/a.xhtml", r#"<audio src="a.mp3"/><p>x<span class="c3">2</span></p>"#),
        ("text/一.xhtml", "<html><head><title/></head><body><h1>第一章</h1></body></html>"),
    ]);
    assert_eq!(text_named("a.epub", &book).unwrap(), "[Book: 手册]\n\n# 第一章\n\n[Audio]\n\nx<sup>2</sup>\n");
}

#[test]
fn a_notebook_has_its_outputs_and_no_base64() {
    let notebook = serde_json::json!({"metadata": {"language_info": {"name": "python"}}, "cells": [
        {"cell_type": "markdown", "source": ["# Sales\n", "![](data:image/png;base64,AAAA)"]},
        {"cell_type": "code", "source": "plot()", "outputs": [
            {"data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}},
            {"ename": "KeyError", "traceback": ["\u{1b}[31mKeyError\u{1b}[0m: 'a'"]},
        ]},
    ]});
    assert_eq!(
        text_named("a.ipynb", notebook.to_string().as_bytes()).unwrap(),
        "[Cell 1: markdown]\n# Sales\n![](data:…)\n\n[Cell 2: code]\n```python\nplot()\n```\n\n\
         [Output]\n[Image: <Figure>]\n\n[Output]\n```\nKeyError: 'a'\n```\n"
    );
}

#[test]
fn a_mail_without_a_charset_or_with_empty_html_keeps_its_text() {
    let mail = encoding_rs::GBK.encode("Subject: 关于第三季度的报价\r\n\r\n单价为三百元，请在周五之前确认。").0;
    assert_eq!(
        text_named("a.eml", &mail).unwrap(),
        "Subject: 关于第三季度的报价\n\n单价为三百元，请在周五之前确认。\n"
    );
    let mail = "Content-Type: multipart/alternative; boundary=b\n\n--b\n\nPay by Friday\n--b\nContent-Type: text/html\n\n<p></p>\n--b--";
    assert_eq!(text_named("a.eml", mail.as_bytes()).unwrap(), "Pay by Friday\n");
}

#[test]
fn attachments_and_headers_from_chinese_mail_programs_are_decoded() {
    let mail = "Subject: =?gb2312?B?sai8?=\n =?gb2312?B?2w==?=\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nSee it.\n\
        --b\nContent-Type: text/csv\nContent-Disposition: attachment; filename=\"第三季度销售报告.csv\"\n\n姓名,金额\n张三,1200\n李四,3400\n--b--";
    let text = text_named("a.eml", &encoding_rs::GBK.encode(mail).0).unwrap();
    assert_has(&text, &["Subject: 报价\n", "[Attachment: 第三季度销售报告.csv (", "张三,1200"]);
}

#[test]
fn a_damaged_member_of_a_zip_leaves_the_others_readable() {
    let mut zip = zipped(&[("a.txt", "XXXX"), ("b.txt", "sound")]);
    let at = memchr::memmem::find(&zip, b"XXXX").unwrap();
    zip[at] = b'Y';
    assert_has(&text_named("a.zip", &zip).unwrap(), &["[Not read: a.txt. The file is damaged", "sound"]);
}

#[test]
fn a_notebook_gives_the_form_of_an_output_that_has_its_content() {
    let notebook = serde_json::json!({"cells": [{"cell_type": "code", "outputs": [
        {"data": {"text/plain": "<Report at 0x1>", "text/html": "<p>Accuracy 0.93</p>"}},
        {"data": {"application/json": {"total": 7}}},
        {"data": {"text/plain": "'42'", "application/vnd.google.colaboratory.intrinsic+json": {}}},
    ]}]});
    let text = text_named("a.ipynb", notebook.to_string().as_bytes()).unwrap();
    assert_has(&text, &["[Output]\nAccuracy 0.93", "```json\n{\"total\":7}", "```\n'42'"]);
}
