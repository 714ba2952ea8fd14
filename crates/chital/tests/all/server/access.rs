use super::*;

const SECRET: &str = "zebra-secret";

#[test]
fn on_every_route_a_stranger_and_another_user_get_nothing_and_change_nothing() {
    let rig = Rig::playing(vec![write(&format!("{OUTPUTS}/a.md"), SECRET), bash(format!("echo {SECRET}"))])
        .with("permissions", json!({"tools": {"ask": ["bash"]}}))
        .with("memory", json!({"extract": false, "embeddings": {"enabled": false}}));
    let served = rig.serve();
    let (ann, bob, stranger) = (served.ann(), served.user(&[BOB]), served.stranger());
    let task = ann.ok("POST /api/v1/tasks", json!({"task": SECRET}))["task_id"].as_str().unwrap().to_owned();
    let run = format!("/api/threads/{task}/runs/{task}");
    ann.ending(&run);
    ann.upload(&task, "up.txt", SECRET.as_bytes());
    ann.upload(&task, "up.xlsx", &std::fs::read(document("zh.xlsx")).unwrap());
    ann.ok(&format!("PUT {run}/feedback"), json!({"rating": 1, "comment": SECRET}));
    ann.ok(&format!("PUT /api/threads/{task}/goal"), json!({"objective": SECRET}));
    ann.ok("POST /api/agents", json!({"name": "own", "soul": SECRET}));
    ann.ok("PUT /api/user-profile", json!({"content": SECRET}));
    ann.ok(
        "PUT /api/skills/custom/own",
        json!({"content": format!("---\nname: own\ndescription: {SECRET}\n---\nDo.")}),
    );
    let fact =
        ann.ok("POST /api/memory/facts", json!({"content": SECRET}))["facts"][0]["id"].as_str().unwrap().to_owned();
    let schedule = json!({"prompt": SECRET, "schedule_type": "cron", "schedule_spec": {"cron": "0 0 1 1 *"}});
    let schedule = ann.ok("POST /api/scheduled-tasks", schedule)["id"].as_str().unwrap().to_owned();
    let routine = ann.ok("POST /api/v1/schedules", json!({"prompt": SECRET, "schedule_type": "webhook"}));
    let webhook = routine["webhook"]["id"].as_str().unwrap();
    let key = ann.get("/api/v1/keys")[0]["id"].as_str().unwrap().to_owned();
    let project = ann.project(SECRET);
    ann.keep(&project, "a.md", SECRET.as_bytes());
    ann.keep(&project, "uploads/up.xlsx", &std::fs::read(document("zh.xlsx")).unwrap());

    let document = stranger.get("/openapi.json");
    let mut routes = Vec::new();
    for (template, methods) in document["paths"].as_object().unwrap() {
        let names = [
            ("task_id", &*task),
            ("schedule_id", &schedule),
            ("thread_id", &task),
            ("run_id", &task),
            ("approval_id", &format!("{task}.2.1")),
            ("fact_id", &fact),
            ("key_id", &key),
            ("webhook_id", webhook),
            ("project", project.rsplit('/').next().unwrap()),
            ("path", if template.contains("{project}") { "a.md" } else { "mnt/user-data/outputs/a.md" }),
            ("filename", "up.txt"),
            ("name", if template.contains("models") { "main" } else { "own" }),
            ("assistant_id", "own"),
            ("checkpoint_id", "5"),
            ("step", "1"),
            ("email", ANN),
            ("section", "models"),
            ("provider", "none"),
            ("ticket", "none"),
            ("file", "none"),
            ("page", "inbox"),
            ("channel", "slack"),
            ("sender", "none"),
            ("site", "none"),
            ("port", "8000"),
            ("terminal", "none"),
        ];
        let path =
            names.iter().fold(template.clone(), |path, (name, value)| path.replace(&format!("{{{name}}}"), value));
        assert!(!path.contains('{'), "{template} has a parameter that this test does not know");
        let is_hers = template.contains('{') && !template.contains("models");
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .iter()
                .map(|(method, about)| (method.to_uppercase(), path.clone(), about, is_hers)),
        );
    }
    assert!(routes.len() > 140, "{}", routes.len());
    // All that the owner can read, but for the streams, which do not end.
    let readable = routes.iter().filter(|(method, path, ..)| method == "GET" && !path.ends_with("events/stream"));
    let read = |path: &str| {
        let document = if path.contains("/document/") { "&path=uploads/up.xlsx" } else { "" };
        let reply =
            ann.ask(&format!("GET {path}?query=zebra&name=x&since=2020-01-01T00:00:00Z{document}"), Value::Null);
        let (status, mut text) = (reply.status, reply.text());
        if path.ends_with("/memory/search") {
            // A fact's score falls with its age.
            let mut hits: Vec<Value> = serde_json::from_str(&text).unwrap();
            hits.iter_mut().for_each(|hit| hit["score"] = Value::Null);
            text = json!(hits).to_string();
        }
        if path.ends_with("/notifications") {
            // Its `next` follows the clock.
            text = serde_json::from_str::<Value>(&text).unwrap()["notifications"].to_string();
        }
        if path.ends_with("/storage") {
            // Other programs use the disk too.
            text = serde_json::from_str::<Value>(&text).unwrap()["threads"].to_string();
        }
        (status, text)
    };
    let all_she_reads = || -> Vec<_> { readable.clone().map(|(_, path, ..)| read(path)).collect() };
    let before = all_she_reads();
    for ((_, path, about, _), (status, _)) in readable.clone().zip(&before) {
        let is_absent = about["x-admin"] == true
            || path.contains("/none")
            || path.ends_with("/live/browser")
            || path.ends_with("/result")
            || path.ends_with("/receipt");
        assert!(*status == 200 || is_absent, "{path} gives its owner {status}");
    }

    // What the bodies name is the owner's too.
    let body = json!({
        "input": {"messages": ["x"]}, "config": {"configurable": {"thread_id": task}}, "thread_id": task, "path": "outputs/a.md",
        "enabled": false, "context_mode": "reuse_thread", "prompt": "x", "schedule_spec": {"cron": "0 0 1 1 *"}, "content": "x",
        "answer": "once", "history_index": 0, "objective": "x",
    });
    let mut public = Vec::new();
    for (method, path, about, is_hers) in &routes {
        let route = format!("{method} {path}?query=zebra");
        let body = match () {
            _ if method == "GET" || route.starts_with("POST /api/threads?") => Value::Null,
            _ if path.ends_with("/secret") => json!({"secret": "a-secret-that-is-long-enough-to-be-taken"}),
            _ => body.clone(),
        };
        let multipart = |client: &Client| match path.ends_with("/uploads") {
            true => client.upload(&task, "b", b"b"),
            false => client.ask(&route, body.clone()),
        };
        let (strange, other) = (multipart(&stranger), multipart(&bob));
        match () {
            _ if about["security"] == json!([]) => public.push(path.as_str()),
            _ if about["x-admin"] == true => assert_eq!([strange.status, other.status], [401, 403], "{route}"),
            // Bob may write a skill of that name for himself, but this is not one.
            _ if method == "PUT" && path.contains("/skills/custom/") => {
                assert_eq!([strange.status, other.status], [401, 422])
            }
            _ if *is_hers
                || path.starts_with("/api/runs")
                || method == "POST" && path.contains("/schedule")
                || path.ends_with("/install") =>
            {
                assert_eq!([strange.status, other.status], [401, 404], "{route}")
            }
            _ => assert_eq!(strange.status, 401, "{route}"),
        }
        assert!(!strange.text().contains(SECRET) && !other.text().contains(SECRET), "{route}");
    }
    // A webhook is admitted by its signature.
    public.retain(|path| !path.starts_with("/api/v1/auth/") && *path != format!("/api/v1/hooks/{webhook}"));
    assert_eq!(
        public,
        [
            "/health",
            "/ready",
            "/openapi.json",
            "/",
            "/setup",
            "/app/inbox",
            "/assets/none",
            "/preview/none/mnt/user-data/outputs/a.md",
            "/preview/probe"
        ]
    );
    assert_has(&bob.fails(403, "POST /api/v1/tasks", json!({"task": "x", "user_id": ANN})), "only an admin's key");
    assert_eq!(all_she_reads(), before);
}
