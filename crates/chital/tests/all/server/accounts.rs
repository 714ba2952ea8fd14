use super::*;

fn set_up(served: &Served, email: &str) -> Reply {
    let token = served.setup_link.as_ref().unwrap().split_once("/setup?token=").unwrap().1;
    served.stranger().ask("POST /api/v1/auth/initialize", json!({"email": email, "password": PASSWORD, "token": token}))
}

#[test]
fn the_first_admin_needs_the_link_takes_over_the_default_user_and_stays_signed_in() {
    let rig = echo();
    rig.ok(&["run", "Mine.", "--thread", "t"]);
    let served = rig.serve();
    let (stranger, early_key) = (served.stranger(), served.ann());
    stranger.fails(403, "POST /api/v1/auth/initialize", json!({"email": BOB, "password": PASSWORD, "token": "guess"}));
    assert_has(
        &stranger.fails(403, "POST /api/v1/auth/register", json!({"email": BOB, "password": PASSWORD})),
        "closed",
    );
    let reply = set_up(&served, "ANN@Example.com");
    assert!(
        reply
            .headers
            .iter()
            .any(|(_, line)| line.starts_with("access_token=") && line.contains("HttpOnly; SameSite=Lax"))
    );
    let ann = stranger.signed_in(&reply);
    assert_eq!(
        (set_up(&served, BOB).status, &stranger.get("/api/v1/auth/setup-status")["needs_setup"]),
        (409, &json!(false))
    );

    let served = served.restart(Signal::TERM);
    assert_eq!((&served.setup_link, &ann.get("/api/v1/auth/me")["system_role"]), (&None, &json!("admin")));
    assert_eq!([field(&ann.get("/api/v1/threads"), "id"), field(&early_key.get("/api/v1/threads"), "id")], [["t"]; 2]);
    assert_eq!(
        [rig.json(&["threads"]), rig.json(&["threads", "--user", ANN])].map(|list| field(&list, "id")),
        [["t"]; 2]
    );
    assert!(!rig.read("log").contains("token=") && !rig.read("log").contains(PASSWORD));

    assert_has(&ann.with("x-csrf-token", "x").fails(403, "POST /api/threads", json!({})), "X-CSRF-Token");
    let elsewhere = stranger.signed_in(&stranger.log_in(ANN, PASSWORD));
    let changed = ann.ask(
        "POST /api/v1/auth/change-password",
        json!({"current_password": PASSWORD, "new_password": "另一个很长的密码啊"}),
    );
    elsewhere.fails(401, "GET /api/v1/auth/me", Value::Null);
    let ann = stranger.signed_in(&changed);
    ann.ok("POST /api/v1/auth/logout", Value::Null);
    ann.fails(401, "GET /api/v1/auth/me", Value::Null);
}

#[test]
fn an_address_that_has_threads_keeps_them_as_first_admin_unless_default_has_some_too() {
    let rig = echo();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    [&ann, &bob].into_iter().for_each(|client| drop(client.ok("POST /api/threads", json!({"thread_id": "own"}))));
    rig.ok(&["run", "Mine.", "--thread", "t"]);
    assert_has(&set_up(&served, BOB).text(), "Set up another address");
    rig.ok(&["delete", "t"]);
    assert_eq!(set_up(&served, ANN).status, 201);
    assert_eq!([field(&ann.get("/api/v1/threads"), "id"), field(&rig.json(&["threads"]), "id")], [["own"]; 2]);
}

#[test]
fn the_first_admin_keeps_what_their_address_has_switched_off() {
    for (change, route) in
        [(&["memory", "off"][..], "/api/memory/config"), (&["skills", "disable", "charts"], "/api/skills/charts")]
    {
        let rig = echo();
        let served = rig.serve();
        let ann = served.ann();
        rig.ok(&[change, &["--user", ANN]].concat());
        assert_eq!((set_up(&served, ANN).status, &ann.get(route)["enabled"]), (201, &json!(false)));
    }
}

#[test]
fn keys_are_revoked_accounts_disabled_and_guessing_throttled() {
    let rig = echo().with("server", json!({"allow_registration": true}));
    let served = rig.serve();
    let (stranger, admin) = (served.stranger(), served.user(&[ANN, "--admin"]));
    let register = |status, email: &str| {
        stranger.fails(status, "POST /api/v1/auth/register", json!({"email": email, "password": PASSWORD}))
    };
    assert_has(&register(403, BOB), "once the first admin");
    set_up(&served, "first@example.com");
    register(422, "42@Tasks.invalid");
    assert_has(&admin.fails(403, &format!("PATCH /api/v1/users/{ANN}"), json!({"password": PASSWORD})), "a key cannot");
    admin.fails(403, "POST /api/v1/users", json!({"email": BOB, "role": "admin"}));
    assert_has(
        &stranger.fails(422, "POST /api/v1/auth/register", json!({"email": BOB, "password": "short"})),
        "8 to 1000",
    );
    stranger.fails(409, "POST /api/v1/auth/register", json!({"email": ANN, "password": PASSWORD}));
    let bob = stranger.signed_in(
        &stranger.ask("POST /api/v1/auth/register", json!({"email": "Bob@example.com", "password": PASSWORD})),
    );
    let made = bob.ok("POST /api/v1/keys", json!({"name": "script"}));
    let script = stranger.with("x-api-key", made["key"].as_str().unwrap());
    assert_eq!(field(&script.get("/api/v1/keys"), "name"), ["script"]);
    script.fails(403, "POST /api/v1/keys", json!({}));
    script.ok("POST /api/threads", json!({"thread_id": "t"}));
    let stream = script.ask("GET /api/v1/threads/t/events/stream", Value::Null);
    rig.ok(&["key", "revoke", BOB, made["id"].as_str().unwrap()]);
    assert!(!stream.text().contains("heartbeat"), "the stream outlived its key");
    script.fails(401, "GET /api/v1/keys", Value::Null);

    admin.fails(409, &format!("PATCH /api/v1/users/{ANN}"), json!({"role": "member"}));
    admin.ok(&format!("PATCH /api/v1/users/{BOB}"), json!({"disabled": true}));
    bob.fails(401, "GET /api/v1/auth/me", Value::Null);
    assert_eq!([stranger.log_in(BOB, "a guess").status, stranger.log_in(ANN, "").status], [401; 2]);
    assert_has(&stranger.log_in(BOB, PASSWORD).text(), "this account is disabled");
    admin.ok(&format!("PATCH /api/v1/users/{BOB}"), json!({"disabled": false}));
    bob.fails(401, "GET /api/v1/auth/me", Value::Null);
    let bob = stranger.signed_in(&stranger.log_in(BOB, PASSWORD));
    admin.ok(&format!("PATCH /api/v1/users/{BOB}"), json!({"disabled": false}));
    bob.get("/api/v1/auth/me");

    Running::fed(&mut rig.command(&["user", "password", ANN]), format!("{PASSWORD}\n")).exits(0);
    assert_eq!(stranger.log_in(ANN, PASSWORD).status, 200);
    let statuses: Vec<u16> = ["a", "b", "c", "d", "e", PASSWORD].map(|guess| stranger.log_in(ANN, guess).status).into();
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
    Running::fed(&mut rig.command(&["user", "password", ANN]), "a new password\n").exits(0);
    assert_eq!(stranger.log_in(ANN, "a new password").status, 200, "a new password did not lift the lock");
}

/// The tables that have a row with one of these words.
fn tables_with(rig: &Rig, words: &[&str]) -> Vec<String> {
    use sqlx::{AssertSqlSafe, Connection, Row};
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut database = sqlx::SqliteConnection::connect(rig.path("home/chital.db").to_str().unwrap()).await.unwrap();
        let tables = sqlx::query_scalar::<_, String>("SELECT name FROM sqlite_schema WHERE type = 'table'");
        let mut found = Vec::new();
        for table in tables.fetch_all(&mut database).await.unwrap() {
            let rows =
                sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch_all(&mut database).await.unwrap();
            let mut cells =
                rows.iter().flat_map(|row| (0..row.len()).filter_map(|at| row.try_get::<String, _>(at).ok()));
            if cells.any(|cell| words.iter().any(|word| cell.contains(word))) {
                found.push(table);
            }
        }
        found
    })
}

#[test]
fn a_removed_member_leaves_nothing_behind_even_with_a_run_at_work() {
    const SECRET: &str = "zebra-secret";
    for by_command in [false, true] {
        let script = play(vec![bash(format!("echo {SECRET} | tee /mnt/kept/a {OUTPUTS}/a"))]);
        let rig = Rig::new(
            move |seen| if seen.brief().contains("Hold") { Answer::text("Hm.").stall() } else { script(seen) },
        )
        .with("mounts", json!([{"path": "/mnt/kept", "mode": "shared"}]))
        .with("memory", json!({"extract": false, "embeddings": {"enabled": false}}));
        let served = rig.serve();
        let (admin, bob) = (served.user(&[ANN, "--admin"]), served.user(&[BOB]));
        set_up(&served, "first@example.com");
        admin.ok("POST /api/memory/facts", json!({"content": "Likes tea"}));
        admin.ok("POST /api/threads", json!({"thread_id": "kept"}));
        bob.run("done", SECRET, json!({}));
        bob.upload("done", "waiting.txt", SECRET.as_bytes());
        bob.ok("POST /api/memory/facts", json!({"content": SECRET}));
        bob.ok("POST /api/agents", json!({"name": "own", "soul": SECRET}));
        bob.ok("PUT /api/user-profile", json!({"content": SECRET}));
        bob.ok(
            "PUT /api/skills/custom/own",
            json!({"content": format!("---\nname: own\ndescription: {SECRET}\n---\nDo.")}),
        );
        bob.ok("POST /api/scheduled-tasks", json!({"prompt": SECRET, "schedule_spec": {"cron": "0 0 1 1 *"}}));
        bob.start("busy", "Hold", json!({}));
        wait_until("the run is at work", || !rig.turns_of("Hold").is_empty());
        bob.start("busy", "Hold again", json!({"multitask_strategy": "enqueue"}));
        let files = || {
            Command::new("grep").args(["-rl", "--exclude=chital.db*", SECRET]).arg(rig.path("home")).output().unwrap()
        };
        assert!(files().status.success() && tables_with(&rig, &[SECRET]).len() > 3);

        if by_command {
            assert_has(&rig.exits(2, &["user", "remove", BOB]).err, "--yes");
            rig.ok(&["user", "remove", BOB, "--yes"]);
        } else {
            admin.fails(409, &format!("DELETE /api/v1/users/{ANN}"), Value::Null);
            assert_has(&admin.fails(422, "DELETE /api/v1/users/first@example.com", Value::Null), "the first admin");
            admin.ok(&format!("DELETE /api/v1/users/{BOB}"), Value::Null);
        }
        assert_eq!(tables_with(&rig, &[BOB, SECRET]), [""; 0]);
        assert_eq!(String::from_utf8_lossy(&files().stdout), "");
        assert_eq!(field(&admin.get("/api/v1/threads"), "id"), ["kept"]);
        assert_eq!(field(&admin.get("/api/memory")["facts"], "content"), ["Likes tea"]);

        let namesake = served.user(&[BOB]);
        bob.fails(401, "GET /api/v1/threads", Value::Null);
        assert_eq!(namesake.get("/api/skills/custom")["skills"], json!([]));
    }
}

#[test]
fn host_origin_and_address_are_checked() {
    let mut rig =
        echo().with("server", json!({"allowed_hosts": ["chital.lan"], "allowed_origins": ["https://ui.example"]}));
    {
        let served = rig.serve();
        let (ann, port) = (served.ann(), served.address.rsplit(':').next().unwrap());
        assert_has(&ann.with("host", "evil.example").fails(400, "GET /health", Value::Null), "server.public_url");
        let from = |host: &str, origin: &str| {
            ann.with("host", host).with("origin", origin).ask("POST /api/threads", json!({}))
        };
        let own = format!("http://localhost:{port}");
        assert_eq!([from("localhost", &own).status, from("chital.lan", "https://chital.lan").status], [200; 2]);
        assert_eq!([from("localhost", "http://localhost:1").status, from("localhost", "null").status], [403; 2]);
        assert_has(&from("localhost", "https://evil.example").text(), "server.public_url");
        assert_eq!(from("localhost", "https://ui.example").header("access-control-allow-origin"), "https://ui.example");
        assert_eq!(
            ann.with("origin", "https://evil.example")
                .ask("GET /api/models", Value::Null)
                .header("access-control-allow-origin"),
            ""
        );
    }
    rig.config["server"] = json!({"allowed_addresses": []});
    rig.serve().stranger().fails(403, "GET /health", Value::Null);
    for (proxies, forwarded, status) in [
        (json!([]), "10.1.2.3", 403),
        (json!(["127.0.0.1"]), "10.1.2.3", 200),
        (json!(["127.0.0.1"]), "10.1.2.3, 192.0.2.1", 403),
    ] {
        rig.config["server"] = json!({"allowed_addresses": ["10.0.0.0/8"], "trusted_proxies": proxies});
        assert_eq!(
            rig.serve().stranger().with("x-forwarded-for", forwarded).ask("GET /health", Value::Null).status,
            status
        );
    }
}
