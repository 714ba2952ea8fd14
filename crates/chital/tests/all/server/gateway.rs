use super::*;

#[test]
fn an_upload_waits_for_the_next_message_and_artifacts_cannot_act_as_the_user() {
    let make = format!(
        "cd {OUTPUTS}; cp {UPLOADS}/数据.csv a.md; echo '<script/>' | tee p.html > p.svg; seq 40000 > big.txt; ln -s /etc/passwd link"
    );
    let rig = Rig::playing(vec![bash(make)]).with("server", json!({"max_upload_mb": 1}));
    let served = rig.serve();
    let ann = served.ann();
    let uploaded =
        |name: &str| serde_json::from_str::<Value>(&ann.upload("t", name, b"a,b").text()).unwrap()["files"][0].clone();
    let (first, second) = (uploaded("../../数据.csv"), uploaded("数据.csv"));
    assert_eq!(
        [&first["virtual_path"], &second["filename"]],
        [&json!(format!("{UPLOADS}/数据.csv")), &json!("数据-2.csv")]
    );
    assert_eq!(ann.get(first["artifact_url"].as_str().unwrap()), "a,b");
    assert_eq!(
        [ann.upload("t", "..", b"x").status, ann.with("content-length", "2000000").upload("t", "a", b"").status],
        [422, 413]
    );
    ann.ok("DELETE /api/threads/t/uploads/%E6%95%B0%E6%8D%AE-2.csv", Value::Null);

    let values = ann.run("t", JOB, json!({}));
    assert_eq!(field(&values["messages"][0]["additional_kwargs"]["files"], "filename"), ["数据.csv"]);
    assert_has(&rig.model.turns()[0].text(), "数据.csv (3 B)");
    let file =
        |client: &Client, name: &str| client.ask(&format!("GET /api/threads/t/artifacts{OUTPUTS}/{name}"), Value::Null);
    for (name, manner) in
        [("p.html", "attachment"), ("p.svg", "attachment"), ("a.md", "inline"), ("a.md?download=true", "attachment")]
    {
        let reply = file(&ann, name);
        assert!(
            reply.header("content-disposition").starts_with(manner)
                && reply.header("content-security-policy").starts_with("sandbox;")
        );
        assert_eq!(reply.header("x-content-type-options"), "nosniff");
    }
    assert_eq!(["link", "../../../../etc/passwd", "%2e%2e/workspace"].map(|name| file(&ann, name).status), [404; 3]);
    let whole = file(&ann, "big.txt").text();
    for (range, part) in
        [("65530-131080", whole.get(65530..131_081)), ("-6", Some("40000\n")), ("228890-999999", whole.get(228_890..))]
    {
        let reply = file(&ann.with("range", &format!("bytes={range}")), "big.txt");
        assert_eq!((reply.status, &*reply.text()), (206, part.unwrap()));
    }
    assert_eq!(file(&ann.with("range", "bytes=999999-"), "big.txt").status, 416);

    let (edit, old) = (
        format!("PUT /api/threads/t/artifacts{OUTPUTS}/a.md"),
        ann.get("/api/v1/threads/t/receipt")["deliverables"][0]["sha256"].clone(),
    );
    ann.ok(&edit, json!({"content": "mine", "expected_sha256": old}));
    ann.fails(412, &edit, json!({"content": "stale", "expected_sha256": old}));
    ann.ok("DELETE /api/threads/t/uploads/%E6%95%B0%E6%8D%AE.csv", Value::Null);
    assert_eq!(
        (file(&ann, "a.md").text(), &ann.get("/api/threads/t/uploads/list")["count"]),
        ("mine".into(), &json!(0))
    );
    assert_eq!(std::fs::read_to_string(rig.working("user-data/outputs/a.md")).unwrap(), "mine");
}

#[test]
fn a_thread_is_renamed_paged_branched_and_answered_anew() {
    let rig = echo();
    let served = rig.serve();
    let ann = served.ann();
    ann.ok("POST /api/threads", json!({"thread_id": "t", "metadata": {"pinned": true}}));
    ann.run("t", "One", json!({}));
    let head = ann.ok("POST /api/threads/t/history", json!({"limit": 1}))[0]["checkpoint"].clone();
    assert_eq!(contents(&ann.run("t", "Two", json!({"checkpoint": head}))), ["One", "Echo: One", "Two", "Echo: Two"]);
    assert!(!field(&ann.get("/api/v1/threads/t/events"), "type").contains(&json!("rewound")));
    ann.ok("POST /api/threads/t/state", json!({"values": {"title": "新标题"}}));
    ann.fails(422, "POST /api/threads/t/state", json!({"values": {"messages": []}}));
    assert_eq!(
        ann.ok("POST /api/threads/search", json!({"metadata": {"pinned": true}}))[0]["values"]["title"],
        "新标题"
    );

    let page = ann.get("/api/threads/t/messages/page?limit=3");
    let rest = ann.get(&format!("/api/threads/t/messages/page?before_seq={}", page["next_before_seq"]));
    assert_eq!(
        (field(&page["data"], "event_type").len(), &rest["data"][0]["content"]["content"], &rest["has_more"]),
        (3, &json!("One"), &json!(false))
    );
    let branch =
        ann.ok("POST /api/threads/t/branches", json!({"message_id": "ai_1"}))["thread_id"].as_str().unwrap().to_owned();
    assert_eq!(contents(&ann.run(&branch, "Three", json!({}))), ["One", "Echo: One", "Three", "Echo: Three"]);

    let again = ann.ok("POST /api/threads/t/runs/regenerate/prepare", json!({"message_id": "ai_2"}));
    let ids = field(&ann.ok("POST /api/threads/t/runs/wait", again)["messages"], "id");
    assert!(ids.len() == 4 && ids[3].as_str().unwrap().starts_with("ai_3_"), "{ids:?}");
    let first = &rest["data"][0]["content"]["id"];
    let edited = ann.ok(
        "POST /api/threads/t/runs/edit-regenerate/prepare",
        json!({"human_message_id": first, "replacement_text": "Uno"}),
    );
    assert_eq!(contents(&ann.ok("POST /api/threads/t/runs/wait", edited)), ["Uno", "Echo: Uno"]);
    let run = format!("/api/threads/t/runs/{}", ann.get("/api/threads/t/runs")[0]["run_id"].as_str().unwrap());
    ann.ok(&format!("POST {run}/feedback"), json!({"rating": -1}));
    assert_eq!(
        [&ann.get(&format!("{run}/feedback/stats"))["negative"], &ann.get("/api/threads/t/token-usage")["total_runs"]],
        [1, 4]
    );
}

#[test]
fn a_users_agent_profile_skill_and_memory_reach_their_runs() {
    let rig = Rig::new(|seen| match seen.text() {
        text if text.contains("long-term memory") => {
            Answer::text(r#"[{"text": "Likes tea", "category": "preference"}]"#)
        }
        text if text.contains("ask next") => Answer::text("Here: [\"Why?\", \"How?\", \"When?\"]"),
        _ => Answer::text("Fine."),
    });
    let rig = rig.with("memory", json!({"embeddings": {"enabled": false}}));
    let served = rig.serve();
    let ann = served.ann();
    ann.ok("POST /api/agents", json!({"name": "Poet", "soul": "You rhyme.", "tool_groups": ["file:read"]}));
    ann.fails(409, "POST /api/agents", json!({"name": "coder"}));
    assert_eq!(ann.ok("PUT /api/agents/poet", json!({"description": "Verse"}))["tool_groups"], json!(["file:read"]));
    ann.ok("PUT /api/user-profile", json!({"content": "I keep bees."}));
    let skill = |words: &str| json!({"content": format!("---\nname: honey\ndescription: {words}\n---\nDo.")});
    ["First words", "Second words"].iter().for_each(|words| drop(ann.ok("PUT /api/skills/custom/honey", skill(words))));
    assert_eq!(ann.ok("POST /api/skills/custom/honey/rollback", json!({}))["description"], "First words");
    assert_eq!(ann.ok("PUT /api/skills/charts", json!({"enabled": false}))["enabled"], false);

    ann.run("a", "I like tea.", json!({}));
    wait_until("it is learned", || field(&ann.get("/api/memory")["facts"], "source") == ["a"]);
    let id = ann.get("/api/memory")["facts"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(
        field(&ann.ok(&format!("PATCH /api/memory/facts/{id}"), json!({"content": "Likes mead"}))["facts"], "content"),
        ["Likes mead"]
    );
    ann.run("b", JOB, json!({"assistant_id": "poet"}));
    let turn = rig.model.turns().pop().unwrap();
    ["You rhyme.", "I keep bees.", "First words", "Likes mead"].iter().for_each(|part| assert_has(&turn.text(), part));
    assert!(!turn.tool_names().contains(&"bash".into()) && !turn.text().contains("- charts"));
    assert!(field(&rig.json(&["agents", "--user", ANN]), "name").contains(&json!("poet")));
    let talk = json!({"messages": [{"role": "user", "content": "Hi"}], "n": 2});
    assert_eq!(ann.ok("POST /api/threads/a/suggestions", talk)["suggestions"], json!(["Why?", "How?"]));
    assert_eq!(
        ann.ok("POST /api/input-polish", json!({"text": "fine"})),
        json!({"changed": true, "rewritten_text": "Fine."})
    );
}

#[test]
fn a_goal_binds_runs_until_it_is_met() {
    let verdict = r#"{"met": true, "reason": "It is."}"#;
    let rig = Rig::new(move |seen| Answer::text(if seen.brief().starts_with(JOB) { "Done." } else { verdict }));
    let served = rig.serve();
    let ann = served.ann();
    assert_eq!(ann.get("/api/threads/t/uploads/limits")["max_files"], 100);
    ann.ok("PUT /api/threads/t/goal", json!({"objective": "It is lovely.", "max_continuations": 8}));
    assert_eq!(ann.get("/api/threads/t")["values"]["goal"]["objective"], "It is lovely.");
    ann.run("t", JOB, json!({}));
    assert_eq!(field(&ann.get("/api/v1/threads/t/receipt")["checks"], "subject"), ["It is lovely."]);
    assert_eq!(ann.get("/api/threads/t/goal"), json!({"goal": null}));
}

#[test]
fn uploads_whose_names_collide_in_one_request_all_survive() {
    let rig = echo();
    let served = rig.serve();
    let ann = served.ann();
    let part = |(number, name)| {
        format!("--x\r\nContent-Disposition: form-data; name=\"files\"; filename=\"{name}\"\r\n\r\nfile {number}\r\n")
    };
    let parts: String = ["a.txt", "a.txt", "a.pdf", "a.docx", "a.md"].into_iter().enumerate().map(part).collect();
    let sender = ann.with("content-type", "multipart/form-data; boundary=x");
    let reply = sender.send("POST /api/threads/t/uploads", format!("{parts}--x--\r\n").as_bytes());
    let names = ["a.txt", "a-2.txt", "a.pdf", "a.docx", "a.md"];
    assert_eq!(field(&serde_json::from_str::<Value>(&reply.text()).unwrap()["files"], "filename"), names);
    ann.run("t", JOB, json!({}));
    for (number, name) in names.iter().enumerate() {
        assert_eq!(ann.get(&format!("/api/v1/threads/t/files/uploads/{name}")), format!("file {number}"));
    }
}

#[test]
fn changes_to_an_agent_at_one_instant_all_hold() {
    let rig = echo();
    let served = rig.serve();
    let ann = served.ann();
    for name in ["a", "b", "c", "d", "e"] {
        let mut statuses = race(
            &ann,
            ["One.", "Two."].map(|soul| ("POST /api/agents", json!({"name": name, "soul": soul}))).into_iter(),
        );
        statuses.sort();
        assert_eq!(statuses, [201, 409]);
        let route = format!("PUT /api/agents/{name}");
        race(
            &ann,
            [json!({"soul": "New."}), json!({"description": "New"})].map(|change| (&*route, change)).into_iter(),
        );
        let agent = ann.get(&format!("/api/agents/{name}"));
        assert_eq!([&agent["soul"], &agent["description"]], ["New.", "New"]);
    }
}
