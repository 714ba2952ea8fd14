//! Names that a model cannot type exactly.

use crate::rig::*;

#[test]
fn the_only_name_that_looks_the_same_is_taken_and_shown() {
    let names = [
        ("Shot at 9.41\u{202f}AM.txt", "Shot at 9.41 AM.txt"),
        ("2026年Q3报告.txt", "2026 年 Q3 报告.txt"),
        ("cafe\u{301}/menu.txt", "caf\u{e9}/menu.txt"),
        ("Ann’s notes.txt", "Ann's notes.txt"),
    ];
    for (real, typed) in names {
        let edit = Answer::call("str_replace", json!({"path": typed, "old_str": "old", "new_str": "new"}));
        let results = Rig::playing(vec![write(real, "old"), edit, read(typed)]).run(&[]);
        assert!(results[2].starts_with("new\n"), "{}", results[2]);
        assert_has(&results[2], &format!("/mnt/user-data/workspace/{real}"));
    }
}

#[test]
fn of_two_that_look_the_same_neither_is_taken() {
    let results = Rig::playing(vec![write("a\u{a0}b", "1"), write("a\u{202f}b", "2"), read("a b")]).run(&[]);
    assert!(results[2].starts_with("Error: "), "{}", results[2]);
}

#[test]
fn brackets_in_a_pattern_match_a_class_or_themselves() {
    let glob = |pattern: &str| Answer::call("glob", json!({"pattern": pattern}));
    let results = Rig::playing(vec![
        bash("mkdir -p 'app/[id]' 'app/[...slug]'; touch 'app/[id]/page.tsx' 'app/[...slug]/page.tsx' a1 a2 a3"),
        glob("app/[id]/*.tsx"),
        glob("app/[...slug]/*"),
        glob("a[12]"),
    ])
    .run(&[]);
    let found: Vec<String> = results[1..].iter().map(|text| text.replace("/mnt/user-data/workspace/", "")).collect();
    assert_eq!(found, ["app/[id]/page.tsx", "app/[...slug]/page.tsx", "a1\na2"]);
}

#[test]
fn straight_quotes_for_curly_ones_get_the_closest_text() {
    let edit = Answer::call("str_replace", json!({"path": "a", "old_str": "\"it's\"", "new_str": "x"}));
    let results = Rig::playing(vec![write("a", "one\nShe said “it’s” twice.\n"), edit]).run(&[]);
    assert_has(&results[1], "line 2:\nShe said “it’s” twice.");
}
