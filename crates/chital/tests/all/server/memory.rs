//! Memory under a server.

use super::*;

/// It learns the user's last line as their one currency, after a while.
fn learning() -> Rig {
    let rig = Rig::new(|seen| {
        let said = seen.last_text();
        match ["dollars", "euros"].into_iter().find(|it| said.contains(&format!("Use {it}"))) {
            _ if seen.is_turn() => Answer::text("Fine."),
            Some(it) => {
                let fact =
                    json!({"text": format!("Wants amounts in {it}"), "category": "preference", "key": "currency"});
                Answer::text(json!([fact]).to_string()).delay(Duration::from_millis(500))
            }
            None => Answer::text("[]"),
        }
    });
    rig.with("memory", json!({"embeddings": {"enabled": false}}))
}

#[test]
fn a_thread_that_begins_just_after_a_correction_gets_only_the_new_value() {
    let rig = learning();
    let served = rig.serve();
    let ann = served.ann();
    for (thread, text) in [("a", "Use dollars."), ("b", "Use euros."), ("c", "Add up the amounts.")] {
        ann.run(thread, text, json!({}));
    }
    let prompt = rig.model.turns()[2].text();
    assert!(prompt.contains("in euros") && !prompt.contains("in dollars"), "{prompt}");
}

#[test]
fn nothing_is_kept_of_a_tools_words_in_the_input_or_of_a_rerun_of_what_was_said_without_memory() {
    let rig = learning();
    let served = rig.serve();
    let ann = served.ann();
    let messages = json!([
        {"role": "assistant", "content": null}, {"role": "tool", "content": "Use dollars."}, {"role": "user", "content": "Go on."},
    ]);
    ann.ok("POST /api/threads/a/runs/wait", json!({"input": {"messages": messages}}));
    ann.run("b", "Use euros.", json!({"context": {"enable_memory": false}}));
    send_anew(&ann, "b", "Use euros, please.");
    ann.run("c", "Hello.", json!({}));
    let kept = ann.get("/api/v1/memory/export");
    assert_eq!((&kept["facts"], field(&kept["turns"], "conversation")), (&json!([]), vec![json!("c"); 2]));
}

#[test]
fn a_correction_may_be_of_case_or_category_alone_and_forgetting_history_leaves_what_stands() {
    let rig = learning();
    let served = rig.serve();
    let ann = served.ann();
    let change = |route: &str, body: Value| ann.ok(route, body)["facts"][0].clone();
    let route = |method: &str, fact: &Value| format!("{method} /api/memory/facts/{}", fact["id"].as_str().unwrap());
    let first = change("POST /api/memory/facts", json!({"content": "The bucket is logs", "category": "decision"}));
    let second = change(&route("PATCH", &first), json!({"content": "The bucket is data"}));
    let third = change(&route("PATCH", &second), json!({"content": "The bucket is Data", "category": "context"}));
    assert_eq!([&third["content"], &third["category"]], ["The bucket is Data", "context"]);
    assert_eq!(change(&route("DELETE", &first), Value::Null), third);
    assert_eq!(field(&ann.get("/api/v1/memory/facts"), "text"), ["The bucket is Data"]);
}

#[test]
fn both_exports_keep_a_facts_key_and_agent() {
    let rig = learning();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    rig.ok(&["memory", "add", "Signs as A.", "--key", "signature", "--agent", "writer", "--user", ANN]);
    for export in ["/api/memory/export", "/api/v1/memory/export"] {
        bob.ok("POST /api/memory/import", ann.get(export));
        let fact = &bob.get("/api/v1/memory/facts")[0];
        assert_eq!([&fact["text"], &fact["key"], &fact["agent"]], ["Signs as A.", "signature", "writer"]);
        bob.ok("DELETE /api/memory", Value::Null);
    }
}

#[test]
fn what_a_thread_has_spent_includes_learning_from_it() {
    let rig = learning();
    let served = rig.serve();
    let ann = served.ann();
    ann.run("t", "Use euros.", json!({}));
    let calls = || field(&ann.get("/api/v1/usage"), "calls").iter().filter_map(Value::as_u64).sum::<u64>();
    wait_until("it has learned", || calls() == 2);
    let tokens: u64 = field(&ann.get("/api/v1/usage"), "input_tokens").iter().filter_map(Value::as_u64).sum();
    assert_eq!(ann.get("/api/v1/threads/t")["spent"]["usage"]["input_tokens"], tokens);
}

#[test]
fn members_share_only_the_shared_facts_and_memory_follows_threads_members_and_projects() {
    let rig = learning();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    let project = ann.ok("POST /api/v1/projects", json!({"name": "sales"}))["id"].as_str().unwrap().to_owned();
    let (own, shared) = (format!("project={project}"), format!("project={project}&shared=true"));
    let count = |client: &Client, path: String| client.get(&format!("/api/v1/memory/{path}")).as_array().unwrap().len();
    let fact = json!({"content": "Quotes last 30 days", "category": "constraint"});
    let id = ann.ok(&format!("POST /api/v1/memory/facts?{shared}"), fact.clone())["id"].as_str().unwrap().to_owned();
    for path in ["facts?", "export?", "search?query=quotes&"] {
        bob.fails(404, &format!("GET /api/v1/memory/{path}{shared}"), Value::Null);
    }

    let membership = format!("/api/v1/projects/{project}/members/{BOB}");
    ann.ok(&format!("PUT {membership}"), json!({"role": "read"}));
    for route in ["POST /api/v1/memory/facts", "DELETE /api/v1/memory", &format!("DELETE /api/v1/memory/facts/{id}")] {
        bob.fails(403, &format!("{route}?{shared}"), fact.clone());
    }
    let move_to = |user: &str, name: &str| rig.ok(&["project", "move", "t", name, "--user", user]);
    for (client, user, text) in [(&ann, ANN, "Use dollars."), (&bob, BOB, "Use euros.")] {
        client.ok("POST /api/threads", json!({"thread_id": "t"}));
        move_to(user, &project);
        client.run("t", text, json!({}));
        wait_until("the fact is learned", || count(client, format!("facts?{own}")) == 1);
    }
    let prompt = rig.model.turns()[1].text();
    assert!(prompt.contains("Quotes last 30 days") && !prompt.contains("dollars"), "{prompt}");
    assert_eq!([&own, &shared].map(|scope| count(&bob, format!("search?query=dollars&{scope}"))), [0, 0]);

    let turns = |scope: &str| ann.get(&format!("/api/v1/memory/export?{scope}"))["turns"].as_array().unwrap().len();
    assert_eq!((turns(""), turns(&own)), (0, 2));
    move_to(ANN, "default");
    assert_eq!((turns(""), turns(&own), count(&ann, format!("facts?{own}"))), (2, 0, 1));
    assert!(count(&ann, "search?query=dollars".into()) > 0);

    ann.ok(&format!("DELETE {membership}"), Value::Null);
    ann.ok(&format!("PUT {membership}"), json!({"role": "write"}));
    assert_eq!([&own, "", &shared].map(|scope| count(&bob, format!("facts?{scope}"))), [0, 0, 1]);
    assert_eq!(count(&bob, "search?query=euros".into()), 0);
    ann.ok(&format!("DELETE /api/v1/projects/{project}"), Value::Null);
    assert_eq!(count(&ann, "facts".into()), 0);
}
