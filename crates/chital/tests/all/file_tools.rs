//! What the model is shown by the file tools, and what they do to files.

use std::fs;

use crate::rig::*;

fn replace(path: &str, old: &str, new: &str) -> Answer {
    Answer::call("str_replace", json!({"path": path, "old_str": old, "new_str": new}))
}

fn read(arguments: Value) -> Answer {
    Answer::call("read_file", arguments)
}

fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn text_in_any_common_encoding_is_read_searched_and_edited_in_place() {
    let with_bom = |text: &str| format!("\u{feff}{text}").into_bytes();
    // A file with no byte order mark needs its encoding named before anything is written in it.
    let encodings = [("GBK", "gbk", gbk as fn(&str) -> _), ("UTF-16LE", "", utf16), ("UTF-8 with a BOM", "", with_bom)];
    for (name, label, encode) in encodings {
        let path = format!("{OUTPUTS}/数据.csv");
        let rig = Rig::playing(vec![
            bash(format!("cp {UPLOADS}/数据.csv {path}")),
            read(json!({"path": path})),
            Answer::call("grep", json!({"pattern": "^北京.*0$", "path": path})),
            Answer::call(
                "str_replace",
                json!({"path": path, "old_str": "120\n上海", "new_str": "121\n深圳", "encoding": label}),
            ),
            Answer::call("write_file", json!({"path": path, "content": "广州,7\n", "append": true, "encoding": label})),
        ]);
        rig.put("数据.csv", encode("城市,销售额\r\n北京,120\r\n上海,98\r\n"));
        let results = rig.run(&["--file", "数据.csv", "--out", "out"]);
        assert!(
            results[1].starts_with(&format!("城市,销售额\r\n北京,120\r\n上海,98\r\n\n[The file's encoding is {name}")),
            "{}",
            results[1]
        );
        assert_eq!(results[2], format!("{path}:2: 北京,120"));
        assert_eq!(
            fs::read(rig.path("out/数据.csv")).unwrap(),
            encode("城市,销售额\r\n北京,121\r\n深圳,98\r\n广州,7\r\n")
        );
    }
}

#[test]
fn an_edit_that_is_ambiguous_or_would_damage_the_file_is_refused() {
    let in_latin = |new: &str| {
        Answer::call("str_replace", json!({"path": "b", "old_str": "est", "new_str": new, "encoding": "cp1252"}))
    };
    let rig = Rig::playing(vec![
        bash(
            r"printf 'x = 1\n    y = aaa\nx = 1\n' > a; printf 'Le caf\xe9 est pr\xeat.' > b; printf '\xef\xbb\xbfok \xff' > c; cksum a b c > sums",
        ),
        replace("a", "x = 1", "x = 2"),
        replace("a", "aa", "b"),
        Answer::call("str_replace", json!({"path": "a", "old_str": "", "new_str": "X", "replace_all": true})),
        replace("a", "y=aaa", "z"),
        in_latin("中"),
        replace("c", "ok", "no"),
        replace("aa", "x", "y"),
        bash("cksum a b c | cmp - sums"),
        Answer::call("str_replace", json!({"path": "a", "old_str": "x = 1", "new_str": "x = 2", "replace_all": true})),
        in_latin("était"),
        bash("cat a; iconv -f cp1252 -t utf8 b"),
    ]);
    let results = rig.run(&[]);
    let refusals = [
        "occurs 2 times (lines 1, 3)",
        "occurs 2 times",
        "old_str is empty",
        "line 2:\n    y = aaa",
        "lacks a character",
        "would damage",
        "Nearest names: /mnt/user-data/workspace/a,",
    ];
    for (result, refusal) in results[1..].iter().zip(refusals) {
        assert!(result.starts_with("Error: "), "{result}");
        assert_has(result, refusal);
    }
    assert_eq!(results[8], "(no output)");
    assert_eq!(results[11], "x = 2\n    y = aaa\nx = 2\nLe café était prêt.");
}

#[test]
fn ranges_may_be_one_sided_and_odd_files_get_a_clear_answer() {
    let results = Rig::playing(vec![
        bash(r"printf 'a\nb\nc' > f; touch empty; head -c 999 /bin/sh > binary"),
        read(json!({"path": "f", "start_line": 2})),
        read(json!({"path": "f", "end_line": 2})),
        read(json!({"path": "f", "start_line": 0, "end_line": -1})),
        read(json!({"path": "empty"})),
        read(json!({"path": "f", "start_line": 4})),
        read(json!({"path": "f", "start_line": 3, "end_line": 2})),
        read(json!({"path": "f", "skip_bytes": 9})),
        read(json!({"path": "binary"})),
    ])
    .run(&[]);
    assert_eq!(results[1..5], ["b\nc", "a\nb\n\n[Lines 1 to 2 of 3.]", "a\nb\nc", "(empty file)"]);
    for (result, refusal) in
        results[5..].iter().zip(["has 3 lines", "before start_line", "past the end of line 1", "is not text"])
    {
        assert_has(result, refusal);
    }
}

#[test]
fn the_pages_of_a_file_add_up_to_it_even_within_one_huge_line() {
    let cursor = |note: &str, name: &str| {
        note.split_once(name).map(|(_, rest)| rest.split(['.', ',']).next().unwrap().parse::<u64>().unwrap())
    };
    let rig = Rig::new(move |seen| {
        let path = format!("{UPLOADS}/f");
        let Some(page) = seen.results().pop() else { return read(json!({"path": path})) };
        match page.rsplit_once("\n[Line") {
            Some((_, note)) => read(json!({"path": path, "start_line": cursor(note, "start_line="), "skip_bytes": cursor(note, "skip_bytes=")})),
            None => Answer::text("Finished."),
        }
    })
    .with_model("context_window", json!(1_000_000));
    let text = format!("short\n{}\n{}end", "中🦌a".repeat(20_000), "a line of text\n".repeat(5000));
    rig.put("f", &text);
    let pages = rig.run(&["--file", "f"]);
    assert!(pages.len() > 5 && pages.iter().all(|page| page.len() <= 50_000));
    assert!(
        pages.iter().map(|page| page.rsplit_once("\n[Line").map_or(&**page, |(text, _)| text)).collect::<String>()
            == text
    );
}

#[test]
fn listing_and_searching_give_paths_that_other_tools_take() {
    let (glob, grep) = (|arguments| Answer::call("glob", arguments), |arguments| Answer::call("grep", arguments));
    let results = Rig::playing(vec![
        bash("mkdir -p src/deep node_modules/m; echo 'Total (x)' | tee a.py src/b.py src/deep/c.txt node_modules/m/d.py > /dev/null; ln -s a.py l"),
        Answer::call("ls", json!({})),
        glob(json!({"pattern": "*.py"})),
        glob(json!({"pattern": "src/*", "include_dirs": true})),
        glob(json!({"pattern": "../**/*.txt"})),
        grep(json!({"pattern": "total (x", "literal": true, "glob": "*.py", "max_results": 1})),
        grep(json!({"pattern": "total", "case_sensitive": true})),
        grep(json!({"pattern": "total (x"})),
        glob(json!({"pattern": format!("{}a{}", "{a,".repeat(50), "}".repeat(50))})),
    ])
    .run(&[]);
    let results: Vec<String> = results.iter().map(|result| result.replace("/mnt/user-data/workspace", "W")).collect();
    assert_eq!(results[1], "a.py (10 B)\nl -> a.py\nnode_modules/\nsrc/\nsrc/b.py (10 B)\nsrc/deep/");
    assert_eq!(results[2..5], ["W/a.py\nW/src/b.py", "W/src/b.py\nW/src/deep/", "W/src/deep/c.txt"]);
    assert!(results[5].starts_with("W/a.py:1: Total (x)\n[Only the first 1 "));
    assert!(results[6].starts_with("No matches in what was searched of W") && results[6].contains("W/node_modules/"));
    assert_has(&results[7], "literal=true");
    assert_has(&results[8], "No matches in ");
}

#[test]
fn only_real_files_in_outputs_can_be_presented() {
    let present = |path: &str| Answer::call("present_files", json!({"filepaths": [path]}));
    let results = Rig::playing(vec![
        bash(format!("echo x > draft; echo x > {OUTPUTS}/report.md; ln -s ../workspace/draft {OUTPUTS}/link")),
        present("draft"),
        present("../outputs/link"),
        present("../outputs/reprot.md"),
        present("../outputs/report.md"),
    ])
    .run(&[]);
    assert!(results[1..3].iter().all(|result| result.contains("Copy it there")));
    assert_has(&results[3], &format!("Nearest names: {OUTPUTS}/report.md"));
    assert_eq!(results[4], format!("Presented {OUTPUTS}/report.md (2 B)"));
}

#[test]
fn reads_start_together_and_writes_keep_their_order() {
    let (read, append) = (("read_file", json!({"path": "f"})), |text| {
        ("write_file", json!({"path": "f", "content": text, "append": true}))
    });
    let rig = Rig::playing(vec![Answer::calls(vec![
        append("a"),
        read.clone(),
        read.clone(),
        append("b"),
        append("c"),
        read,
    ])]);
    let results = rig.run(&[]);
    assert_eq!([&results[1], &results[2], &results[5]], ["a", "a", "abc"]);
    let events = rig.json(&["show", "t"]);
    let order: String = events
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|event| event["type"].as_str()?.strip_prefix("call_")?.chars().next())
        .collect();
    assert_eq!(order, "sfssffsfsfsf");
}

#[test]
fn a_guessed_encoding_is_named_and_never_written_in() {
    let in_encoding = |path: &str, encoding: &str| read(json!({"path": path, "encoding": encoding}));
    let results = Rig::playing(vec![
        bash(r"printf 'caf\xc3\xa9 \xff ok\n' > log; printf 'price\n\xa35\n' > prices; cksum log > sum"),
        read(json!({"path": "log"})),
        in_encoding("log", "utf-8"),
        in_encoding("prices", "windows-1252"),
        in_encoding("prices", "klingon"),
        replace("log", "ok", "très bien"),
        bash("cksum log | cmp - sum"),
    ])
    .run(&[]);
    assert_has(&results[1], "by a guess. If the text looks wrong, give `encoding`");
    assert!(results[2].starts_with("café \u{fffd} ok") && results[3].starts_with("price\n£5"), "{results:?}");
    assert_has(&results[4], "`klingon` is not an encoding");
    assert_has(&results[5], "that is only a guess");
    assert_eq!(results[6], "(no output)");
}

#[test]
fn rewriting_a_file_keeps_its_encoding_and_line_ends_and_spares_a_document() {
    let rig = Rig::playing(vec![
        bash(format!("cp {UPLOADS}/* {OUTPUTS}")),
        output("table.csv", "城市\n北京\n"),
        output("zh.pdf", "plain text"),
    ]);
    rig.put("table.csv", "\u{feff}城市\r\n上海\r\n");
    let results = rig.run(&["--file", "table.csv", "--file", &document("zh.pdf"), "--out", "out"]);
    assert_has(&results[1], "in UTF-8 with a BOM, with its CRLF line ends");
    assert_eq!(rig.read("out/table.csv"), "\u{feff}城市\r\n北京\r\n");
    assert_has(&results[2], "plain text would destroy it");
    assert_eq!(fs::read(rig.path("out/zh.pdf")).unwrap(), fs::read(document("zh.pdf")).unwrap());
}

#[test]
fn grep_names_what_it_has_not_searched() {
    let grep = |pattern: &str| Answer::call("grep", json!({"pattern": pattern}));
    let rig = Rig::playing(vec![
        bash(format!(
            r"printf 'start\0\nERROR disk\n' > app.log; cp {UPLOADS}/locked.pdf .; echo ERROR | gzip > old.gz"
        )),
        grep("ERROR"),
        grep("nowhere"),
    ]);
    let results = rig.run(&["--file", &document("locked.pdf")]);
    assert_has(&results[1], "app.log:2: ERROR disk");
    assert!(results[2].starts_with("No matches in what was searched of "), "{}", results[2]);
    for result in &results[1..] {
        assert!(
            result.contains("locked.pdf (The file is encrypted") && result.contains("old.gz (an archive)"),
            "{result}"
        );
    }
}
