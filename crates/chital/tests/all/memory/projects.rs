//! Memory within projects, and the files of the threads that it finds.

use super::*;

/// It makes a preference of each message that begins with "Always".
fn in_two_projects() -> Rig {
    let rig = extracting(|seen| {
        let said = seen.last_text().split_once("The user's messages:").unwrap().1.to_owned();
        let facts = said.lines().filter(|line| line.starts_with("Always"));
        Answer::text(Value::from_iter(facts.map(|text| json!({"text": text, "category": "preference"}))).to_string())
    });
    rig.ok(&["project", "create", "sales"]);
    rig.ok(&["project", "create", "legal"]);
    rig
}

fn facts_in(rig: &Rig, scope: &[&str]) -> Vec<String> {
    strings(&rig.json(&[&["memory", "list"], scope].concat()), "text")
}

#[test]
fn what_is_said_in_a_project_stays_there_and_personal_facts_come_along() {
    let rig = in_two_projects();
    rig.ok(&["run", "Always use metric units."]);
    rig.ok(&["run", "Always quote in yen.", "--project", "sales"]);
    rig.remember(&["Quotes last 30 days", "--category", "constraint", "--project", "sales", "--shared"]);
    rig.remember(&["Replies are in French", "--key", "language", "--category", "preference"]);
    rig.remember(&["Replies are in German", "--key", "language", "--category", "preference", "--project", "sales"]);

    let recalled = |scope: &[&str]| {
        let prompt = rig.prompt_for("Draw a chart.", scope);
        ["metric", "yen", "30 days", "French", "German"].map(|words| prompt.contains(words))
    };
    assert_eq!(recalled(&["--project", "sales"]), [true, true, true, false, true]);
    assert_eq!(recalled(&["--project", "legal"]), [true, false, false, true, false]);
    assert_eq!(recalled(&[]), [true, false, false, true, false]);
    assert_eq!(facts_in(&rig, &["--project", "sales", "--shared"]), ["Quotes last 30 days"]);
    assert!(rig.found("yen").is_empty());
    assert_eq!(
        strings(&rig.json(&["memory", "search", "yen", "--turns", "--project", "sales"]), "text")[0],
        "Always quote in yen."
    );

    rig.ok(&["memory", "off"]);
    assert_eq!(recalled(&["--project", "sales"]), [false; 5]);
}

#[test]
fn an_export_and_forgetting_all_cover_the_users_memory_in_projects_but_not_what_is_shared() {
    let rig = in_two_projects();
    rig.ok(&["run", "Always quote in yen.", "--project", "sales"]);
    rig.remember(&["Lives in Oslo"]);
    rig.remember(&["Quotes last 30 days", "--project", "sales", "--shared"]);
    rig.ok(&["memory", "export", "--out", "all.json"]);
    assert!(rig.read("all.json").contains("yen") && !rig.read("all.json").contains("30 days"));

    rig.ok(&["memory", "forget", "--all", "--project", "default"]);
    assert_eq!((rig.facts().len(), facts_in(&rig, &["--project", "sales"]).len()), (0, 1));
    rig.ok(&["memory", "forget", "--all"]);
    assert!(facts_in(&rig, &["--project", "sales"]).is_empty());
    assert_eq!(facts_in(&rig, &["--project", "sales", "--shared"]).len(), 1);

    rig.ok(&["memory", "import", "all.json"]);
    assert_eq!(rig.facts(), ["Lives in Oslo"]);
    assert_eq!(facts_in(&rig, &["--project", "sales"]), ["Always quote in yen."]);
    let ran = rig.exits(1, &["memory", "import", "all.json", "--user", "other@example.com"]);
    assert_has(&ran.err, "`sales`: you have no project of that name");
}

#[test]
fn an_agent_shares_a_fact_only_when_asked_and_in_the_users_words() {
    let share = |content: &str| Answer::call("memory_add", json!({"content": content, "scope": "shared"}));
    let rig = by_keywords(Rig::playing(vec![share("The user earns 90000"), share("Quotes last 30 days")]));
    rig.ok(&["project", "create", "sales"]);
    rig.ok(&["run", "Remember that quotes last 30 days.", "--project", "sales"]);
    rig.ok(&["run", "Remember for the whole team that quotes last 30 days.", "--project", "sales"]);
    let results = rig.results();
    assert_has(&results[1], "has not just asked for this to be shared");
    assert_has(&results[2], "they did not say: earns, 90000");
    let shared = rig.json(&["memory", "list", "--project", "sales", "--shared"]);
    assert_eq!(
        (strings(&shared, "text"), &shared[0]["source"]),
        (vec!["Quotes last 30 days".into()], &json!("member:default"))
    );
}

#[test]
fn the_files_of_a_thread_that_memory_finds_are_opened_only_from_its_project_with_memory_on() {
    let open = |thread: &str| Answer::call("thread_files", json!({"thread": thread, "paths": ["uploads"]}));
    let looking = vec![
        Answer::call("memory_search", json!({"query": "supplier prices"})),
        open("first"),
        read("threads/first/uploads/prices.csv"),
        open("unremembered"),
    ];
    let rig = by_keywords(Rig::new(team(looking, vec![("Total", vec![output("total.txt", "12")])])));
    rig.put("prices.csv", "bolts,12");
    rig.ok(&["project", "create", "sales"]);
    let total = ["run", "Total the supplier prices.", "--file", "prices.csv", "--project", "sales", "--thread"];
    rig.ok(&[&total[..], &["first"]].concat());
    rig.ok(&[&total[..], &["unremembered", "--no-memory"]].concat());

    rig.ok(&["run", "Same project.", "--project", "sales"]);
    let results = rig.results_of("Same");
    assert_has(&results[0], "- thread first: outputs/total.txt, uploads/prices.csv");
    assert_eq!(results[2], "bolts,12");
    assert_has(&results[3], "cannot be opened from here");

    rig.ok(&["run", "Elsewhere."]);
    rig.ok(&["run", "Without memory.", "--project", "sales", "--no-memory"]);
    rig.ok(&["run", "Another user.", "--user", "other@example.com"]);
    for opening in ["Elsewhere", "Without", "Another"] {
        let results = rig.results_of(opening);
        assert!(!results[0].contains("prices.csv"), "{}", results[0]);
        assert_has(&results[1], "cannot be opened from here");
    }
}
