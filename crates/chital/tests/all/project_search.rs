//! Searching a project's files from the command line.

use std::{fs, process::Command};

use chital_service::files::encoding::Charset;
use rustix::process::Signal;

use crate::rig::*;

pub fn by_keywords() -> Rig {
    Rig::playing(vec![]).with("memory", json!({"embeddings": {"enabled": false}}))
}

/// An embeddings API that knows two subjects. `before` sees each request's texts first.
pub fn embeddings_api(before: impl Fn(&[&str]) + Send + Sync + 'static) -> ScriptedModel {
    ScriptedModel::start(move |seen| {
        let texts: Vec<&str> = seen.body["input"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        before(&texts);
        let vector = |text: &str| match () {
            _ if ["cat", "宠物"].iter().any(|word| text.contains(word)) => [3.0, 0.0, 0.3],
            _ if ["Tea", "drink"].iter().any(|word| text.contains(word)) => [0.0, -3.0, 0.3],
            _ => [0.0, 0.0, 1.0],
        };
        let data = texts.iter().enumerate().map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
        Answer::json(json!({"data": Value::from_iter(data)}))
    })
}

pub fn by_meaning(api: &ScriptedModel) -> Rig {
    Rig::playing(vec![]).with("memory", json!({"embeddings": {"model": "e1", "base_url": api.url()}}))
}

/// Adds files to the default project.
fn add(rig: &Rig, files: &[(&str, &[u8])]) -> Ran {
    files.iter().for_each(|(name, bytes)| rig.put(&format!("in/{name}"), bytes));
    let added = rig.ok(&["project", "add", "default", "in"]);
    fs::remove_dir_all(rig.path("in")).unwrap();
    added
}

fn hits(rig: &Rig, query: &str) -> Vec<Value> {
    serde_json::from_value(rig.json(&["project", "search", "default", query])).unwrap()
}

fn paths(hits: &[Value]) -> Vec<&str> {
    hits.iter().map(|hit| hit["path"].as_str().unwrap().trim_start_matches("in/")).collect()
}

fn times_embedded(api: &ScriptedModel, part: &str) -> usize {
    let texts = api.requests().into_iter().flat_map(|seen| seen.body["input"].as_array().unwrap().clone());
    texts.filter(|text| text.as_str().unwrap().contains(part)).count()
}

#[test]
fn text_in_any_encoding_is_found_with_its_lines_and_its_tables_header() {
    let rig = by_keywords();
    let encoded = |name: &str, text: &str| Charset::named(name).unwrap().encode(text).unwrap();
    let lease = "# Lease\r\n\r\n## Term\r\n\r\nOne year.\r\n\r\n## Rent\r\n\r\nThe tenant pays monthly.\r\n";
    let wide: Vec<u8> = "\u{feff}A zebra".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let sales = format!("销售明细\n\n地区,产品,金额\n{}西南,咖啡,77\n", "华东,绿茶,1200\n".repeat(100));
    add(
        &rig,
        &[("lease.md", lease.as_bytes()), ("wide.txt", &wide), ("a/销售.csv", &encoded("gbk", &sales)), ("empty", b"")],
    );

    let mut hit = hits(&rig, "When does a tenant pay?").remove(0);
    assert!(hit.as_object_mut().unwrap().remove("score").is_some() && hit["revision"].take().is_i64());
    let text = "## Rent\r\n\r\nThe tenant pays monthly.";
    assert_eq!(
        hit,
        json!({"path": "in/lease.md", "revision": null, "text": text, "lines": [7, 9], "heading": "Lease > Rent"})
    );
    assert_eq!(hits(&rig, "zebras")[0]["text"], "A zebra");
    let row = hits(&rig, "咖啡卖了多少").remove(0);
    assert_eq!((&row["columns"], &row["lines"][1]), (&json!("地区,产品,金额"), &json!(104)));
    assert_has(&rig.ok(&["project", "search", "default", "tenant"]).out, "in/lease.md, lines 7-9 (Lease > Rent)\n");

    let mut command =
        rig.command(&["project", "search", "default", "-", "--json", "--folder", "in/a/", "--limit", "1"]);
    let out = Running::fed(&mut command, "绿茶\n\ntenant\n\" OR * NEAR(\n").exits(0).out;
    let counts = out.lines().map(|line| serde_json::from_str::<Vec<Value>>(line).unwrap().len());
    assert_eq!(counts.collect::<Vec<_>>(), [1, 0, 0, 0]);
    assert_has(&rig.exits(2, &["project", "search", "default", " "]).err, "the query is empty");
    assert_has(&rig.start(&["project", "search", "default", "x", "--folder", "b"]).wait().err, "no folder or file `b`");
}

#[test]
fn documents_are_found_by_page_and_one_that_cannot_be_read_blocks_nothing() {
    let rig = by_keywords();
    let [pdf, locked, slides] = ["zh.pdf", "locked.pdf", "zh.pptx"].map(|name| fs::read(document(name)).unwrap());
    let added = add(&rig, &[("a.pdf", &locked), ("b.bin", b"\x01\0\x02"), ("c.pdf", &pdf), ("d.pptx", &slides)]);
    assert_has(&added.err, "A search cannot read 2 files");
    let place = |query| hits(&rig, query).first().map(|hit| (hit["path"].clone(), hit["page"].clone()));
    assert_eq!(place("物流成本"), Some((json!("in/c.pdf"), json!(2))));
    assert_eq!(place("各地区销售"), Some((json!("in/d.pptx"), json!(2))));

    let report = rig.json(&["project", "index", "default", "--retry"]);
    assert_eq!(paths(report["unreadable"].as_array().unwrap()), ["a.pdf", "b.bin"]);
    assert_has(report["unreadable"][0]["reason"].as_str().unwrap(), "password");
    rig.ok(&["project", "remove", "default", "in/a.pdf"]);
    assert_eq!(rig.json(&["project", "index", "default"])["index"]["unreadable_files"], 1);
}

#[test]
fn a_replaced_or_deleted_file_is_no_hit_and_only_new_passages_are_embedded() {
    let api = embeddings_api(|_| {});
    let rig = by_meaning(&api);
    add(&rig, &[("a.md", b"# One\n\nOur cat is ill.\n\n# Two\n\nTea costs 3."), ("b.md", b"The cat sleeps.")]);
    assert!(api.requests().is_empty(), "adding waits for no embedding");
    assert_eq!(paths(&hits(&rig, "宠物")).len(), 2);

    add(&rig, &[("a.md", b"# Zero\n\nNew.\n\n# One\n\nOur cat is ill.")]);
    rig.ok(&["project", "remove", "default", "in/b.md"]);
    let found = hits(&rig, "宠物");
    assert_eq!((paths(&found), &found[0]["lines"]), (vec!["a.md"], &json!([5, 7])));
    assert!(hits(&rig, "drink").is_empty() && hits(&rig, "sleeps").iter().all(|hit| hit["path"] != "in/b.md"));
    assert_eq!(times_embedded(&api, "Our cat"), 1);

    rig.ok(&["project", "restore", "default", "in/b.md"]);
    assert!(paths(&hits(&rig, "宠物")).contains(&"b.md"));
    let other = rig.with("memory", json!({"embeddings": {"model": "e2", "base_url": api.url()}}));
    assert_eq!((hits(&other, "宠物").len(), times_embedded(&api, "Our cat")), (2, 2));
}

#[test]
fn another_project_changes_neither_hits_nor_scores() {
    let rig = by_keywords();
    add(&rig, &[("a.txt", b"The invoice is late."), ("b.txt", b"The parcel is late.")]);
    let before = hits(&rig, "late invoice");
    rig.ok(&["project", "create", "other"]);
    (0..20).for_each(|number| rig.put(&format!("more/{number}.txt"), "invoice upon invoice"));
    rig.ok(&["project", "add", "other", "more"]);
    assert_eq!((hits(&rig, "late invoice"), paths(&before)), (before.clone(), vec!["a.txt", "b.txt"]));
}

/// The first conversion hangs until the process is killed, and so does the second batch of embeddings.
#[test]
fn indexing_goes_on_after_a_kill_and_repeats_no_finished_work() {
    use std::{
        os::unix::fs::PermissionsExt,
        sync::atomic::{AtomicUsize, Ordering},
    };
    let (latch, batches) = (Latch::new(), AtomicUsize::new(0));
    let held = latch.clone();
    let api = embeddings_api(move |texts| {
        if texts[0].contains("in/") && batches.fetch_add(1, Ordering::SeqCst) == 1 {
            held.wait();
        }
    });
    let rig = by_meaning(&api).with("sandbox", json!({"backend": "local"}));
    let started = rig.path("started");
    rig.put("bin/pdftotext", format!("#!/bin/sh\ntouch {started:?}; exec sleep 20\n"));
    fs::set_permissions(rig.path("bin/pdftotext"), fs::Permissions::from_mode(0o755)).unwrap();
    (10..35).for_each(|number| rig.put(&format!("in/{number}.txt"), format!("The cat n{number}.")));
    rig.put("in/0.pdf", fs::read(document("zh.pdf")).unwrap());

    let kill_when = |command: &mut Command, is_so: &dyn Fn() -> bool| {
        let mut running = Running::new(command);
        wait_until("indexing is under way", is_so);
        running.signal(Signal::KILL);
        running.child().wait().unwrap();
    };
    let path = format!("{}:{}", rig.path("bin").display(), std::env::var("PATH").unwrap());
    kill_when(rig.command(&["project", "add", "default", "in"]).env("PATH", path), &|| started.exists());
    kill_when(&mut rig.command(&["project", "index", "default"]), &|| times_embedded(&api, "in/") == 20);
    latch.open();

    let found = rig.json(&["project", "search", "default", "宠物", "--limit", "100"]);
    assert_eq!((found.as_array().unwrap().len(), paths(&hits(&rig, "物流"))[0]), (25, "0.pdf"));
    assert_eq!(times_embedded(&api, "n10."), 1);
}
