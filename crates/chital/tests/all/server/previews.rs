//! Opening a port of a thread's sandbox through the server.

use super::*;
use crate::contract::previews::{Visitor, preview, previewing, write_app};

const SERVE: &str = "python3 app.py 127.0.0.1 8000";
const TICKETS: &str = "POST /api/v1/threads/t/ports/8000/tickets";

fn serving() -> Rig {
    Rig::playing(vec![write_app(), preview(SERVE, 8000)])
}

impl Client {
    #[track_caller]
    fn link(&self, route: &str) -> String {
        self.ok(route, Value::Null)["url"].as_str().unwrap().into()
    }

    fn ports(&self) -> Value {
        self.get("/api/v1/threads/t/ports")
    }

    /// Sends a message to thread `t`, and waits until its run is done.
    #[track_caller]
    fn work(&self, message: Value) {
        self.ok("POST /api/threads", json!({"thread_id": "t", "if_exists": "do_nothing"}));
        let run = self.ok("POST /api/v1/threads/t/messages", message)["run_id"].take();
        assert_eq!(self.ending(&format!("/api/threads/t/runs/{}", run.as_str().unwrap())), "success");
    }
}

/// The first admin, as her browser is once she has been set up.
fn set_up(served: &Served, browser: &Client) -> Client {
    let token = served.setup_link.as_ref().unwrap().rsplit('=').next().unwrap();
    let account = json!({"email": ANN, "password": PASSWORD, "token": token});
    browser.signed_in(&browser.ask("POST /api/v1/auth/initialize", account))
}

#[test]
fn a_preview_admits_only_its_user_and_only_while_they_are_signed_in() {
    let address = if std::net::TcpListener::bind("[::1]:0").is_ok() { "::1" } else { "0.0.0.0" };
    let rig =
        Rig::playing(vec![write_app(), preview(SERVE, 8000), preview(&format!("python3 app.py {address} 8001"), 8001)]);
    let served = rig.serve();
    let (ann, bob) = (set_up(&served, &served.stranger()), served.user(&[BOB]));
    ann.work(json!({"text": JOB}));
    bob.fails(404, TICKETS, Value::Null);
    served.stranger().fails(401, TICKETS, Value::Null);
    assert_has(&ann.fails(404, "POST /api/v1/threads/t/ports/9/tickets", Value::Null), "nothing listens on port 9");
    ann.fails(422, "POST /api/v1/threads/t/ports/65536/tickets", Value::Null);

    let link = ann.link(TICKETS);
    let (visitor, (stranger, entry)) = (Visitor::following(&link), Visitor::before(&link));
    let sibling = Visitor::following(&ann.link("POST /api/v1/threads/t/ports/8001/tickets"));
    assert_eq!([visitor.open().status, sibling.open().status], [200, 200]);
    let with = |cookie: &str| Visitor { cookie: cookie.into(), ..stranger.clone() }.get("/", &[]).status;
    let ticket_as_cookie = format!("chital_preview={}", entry.rsplit('=').next().unwrap());
    let sign_in = &ann.headers.iter().find(|(name, _)| name == "cookie").unwrap().1;
    assert_eq!(["", &sibling.cookie, &ticket_as_cookie, sign_in].map(with), [401; 4]);
    assert_eq!(sibling.get(&entry, &[]).status, 401);
    // Chital's own routes do not exist at a preview's origin.
    assert_eq!(stranger.get("/health", &[]).status, 401);
    assert_eq!(visitor.get("/api/v1/auth/me", &[]).seen()["host"], "localhost:8000");

    let (late, brief) = Visitor::before(&ann.link(&format!("{TICKETS}?seconds=1")));
    wait_until("the ticket has expired", || late.get(&brief, &[]).status == 401);

    let other = format!("http://{}", sibling.host);
    for header in [&format!("origin: {other}"), "origin: null", "sec-fetch-site: same-site", "service-worker: script"] {
        assert_eq!(visitor.get("/", &[header]).status, 403, "{header}");
    }
    assert_eq!(visitor.websocket(&other).status, 403);
    assert_has(&ann.with("origin", &other).fails(403, "GET /api/v1/auth/me", Value::Null), "previewed page");

    let mut socket = visitor.websocket(&format!("http://{}", visitor.host));
    assert_eq!(socket.exchange("in"), "IN");
    let stream = visitor.send("GET /stream HTTP/1.1", &["connection: close"], b"");
    assert_eq!(stream.header("transfer-encoding"), ["chunked"]);
    ann.ok("POST /api/v1/auth/logout", Value::Null);
    assert_eq!([visitor.get("/", &[]).status, stranger.get(&entry, &[]).status], [401, 401]);
    assert_eq!(socket.text(), "", "the open connection is ended too");
    assert!(!stream.text().ends_with("0\r\n\r\n"), "a response that is cut off has no last chunk");
}

#[test]
fn the_app_gets_nothing_of_chitals_and_its_page_is_held_to_the_network_policy() {
    let network = json!({"allow": ["cdn.example:443", "*.wide.example"], "deny": ["private.wide.example"]});
    let rig = serving().with("permissions", json!({"network": network}));
    let served = rig.serve();
    let ann = set_up(&served, &served.stranger());
    ann.work(json!({"text": JOB}));
    assert_has(&rig.results()[1], "only these hosts (cdn.example:443)");
    let visitor = Visitor::following(&ann.link(TICKETS));
    let own = format!("http://{}", visitor.host);

    let sign_in = format!("cookie: {}; theme=dark", ann.headers.iter().find(|(name, _)| name == "cookie").unwrap().1);
    let key = format!("authorization: Bearer {}", served.key_for(&[BOB]));
    let headers = [&*sign_in, &key, &format!("origin: {own}"), &format!("referer: {own}/a"), "x-forwarded-user: ann"];
    assert_eq!(
        visitor.get("/", &headers).seen(),
        json!({
            "host": "localhost:8000", "origin": "http://localhost:8000", "referer": "http://localhost:8000/a",
            "cookie": "theme=dark", "content-length": "0",
        })
    );
    let seen = visitor.get("/", &["cookie: access_token=its-own", "authorization: Bearer its-own"]).seen();
    assert_eq!([&seen["cookie"], &seen["authorization"]], ["access_token=its-own", "Bearer its-own"]);

    let wishes = [
        "set-cookie=access_token%3Dx;+Domain%3Dlocalhost;+Path%3D/",
        "set-cookie=chital_preview%3Dx",
        "clear-site-data=%22*%22",
        "access-control-allow-origin=*",
        "connection-allowlist=(%22*%22)",
        "content-security-policy=img-src+*;report-uri+http://far.example",
        "cache-control=public,+max-age%3D60",
        "x-accel-redirect=/internal",
    ];
    let page = visitor.get(&format!("/?{}", wishes.join("&")), &[]);
    assert_eq!(page.header("set-cookie"), ["access_token=x; Path=/"]);
    assert_eq!(page.header("cache-control"), ["private, max-age=60"]);
    assert!(["clear-site-data", "access-control", "x-accel-redirect"].iter().all(|it| !page.head.contains(it)));
    let policy = format!(
        "default-src 'self' https://cdn.example:443 wss://cdn.example:443 'unsafe-inline' 'unsafe-eval' data: blob:; \
         form-action 'self'; frame-ancestors 'self' http://{}",
        served.address
    );
    assert_eq!(page.header("content-security-policy"), ["img-src *", &policy]);
    let allowlist = r#"(response-origin "https://cdn.example:443");redirects=allow;webrtc=block"#;
    assert_eq!(page.header("connection-allowlist"), [allowlist]);

    let redirect = |to: &str| visitor.get(&format!("/a/b?status=302&location={to}"), &[]);
    assert_eq!(redirect("c").header("location"), [format!("{own}/a/c")]);
    assert_eq!(redirect("http://localhost:8000/d?e").header("location"), [format!("{own}/d?e")]);
    assert_eq!(redirect("https://cdn.example/f").header("location"), ["https://cdn.example/f"]);
    for far in ["https://far.example/", "//far.example", "/%5Cfar.example", &format!("http://{}/", served.address)] {
        assert_has(&redirect(far).text(), "which the network policy does not allow");
    }
}

#[test]
fn a_public_server_needs_a_domain_whose_pages_cannot_replace_its_cookies() {
    let settings = |url: &str| json!({"public_url": "https://chital.example.com", "preview_url": url});
    for (url, why) in [("https://p.example.com", "a wildcard"), ("http://*.p.example.com", "replace Chital's cookies")]
    {
        assert_has(&serving().with("server", settings(url)).exits(2, &["threads"]).err, why);
    }
    let rig = serving();
    let served = rig.serve();
    let ann = served.ann();
    ann.work(json!({"text": JOB}));
    let advice = ann.with("host", "192.0.2.1:2026").fails(409, TICKETS, Value::Null);
    assert!(advice.contains("`server.preview_url`") && advice.contains("ssh -L 2026:localhost:2026 192.0.2.1"));

    let same_site = json!({"allowed_hosts": ["chital.example.com"], "preview_url": "https://*.p.example.com"});
    let rig = serving().with("server", same_site);
    let served = rig.serve();
    let browser = served.stranger().with("host", "chital.example.com").with("sec-fetch-site", "same-origin");
    let ann = set_up(&served, &browser.with("origin", "https://chital.example.com"));
    ann.work(json!({"text": JOB}));
    assert_has(ann.ask("GET /", Value::Null).header("content-security-policy"), "'self' https://*.p.example.com");
    let port = served.address.rsplit(':').next().unwrap();
    let link = ann.link(TICKETS).replace(".p.example.com/", &format!(".p.example.com:{port}/"));
    assert_eq!(Visitor::following(&link).open().status, 200);

    // A page on the same site can plant a cookie of the plain name, and load a URL without naming its origin.
    let cookies = ann.headers.iter().find(|(name, _)| name == "cookie").unwrap().1.clone();
    let plain: Vec<&str> = cookies.split("; ").filter(|it| !it.starts_with("__Host-")).collect();
    browser.with("cookie", &plain.join("; ")).fails(401, "GET /api/v1/auth/me", Value::Null);
    let shadowed = browser.with("cookie", &format!("access_token=planted; {cookies}"));
    assert_eq!(shadowed.get("/api/v1/auth/me")["email"], ANN);
    let socket = served.stranger().with("host", "chital.example.com").with("cookie", &plain.join("; "));
    let socket = socket.with("upgrade", "websocket").with("origin", "https://chital.example.com");
    socket.fails(401, "GET /api/v1/threads/t/live/browser", Value::Null);
    let by_address = served.stranger().with("host", "192.0.2.1:2026").with("cookie", &plain.join("; "));
    let by_address = by_address.with("upgrade", "websocket").with("origin", "http://192.0.2.1:2026");
    assert_eq!(by_address.get("/api/v1/auth/me")["email"], ANN, "plain HTTP has no `__Host-` cookies");
    let page = shadowed.with("sec-fetch-site", "same-site");
    page.with("sec-fetch-dest", "script").fails(403, "GET /api/v1/auth/me", Value::Null);
    page.with("sec-fetch-dest", "document").get("/api/v1/auth/me");
}

#[test]
fn after_the_checks_an_app_starts_when_it_is_opened_and_not_while_a_run_works() {
    let held = Latch::new();
    let (first, latch) =
        (play(vec![write_app(), preview(&format!("test ! -e broken && {SERVE}"), 8000)]), held.clone());
    let rig = Rig::new(move |seen| match seen.last_text() {
        text if text.contains("Hold on") => {
            latch.wait();
            Answer::text("Held.")
        }
        text if text.contains("Break it") => bash("touch broken"),
        _ => first(seen),
    });
    let served = rig.serve();
    let ann = served.ann();
    let checked = |text: &str| json!({"text": text, "contract": {"checks": ["true"]}});
    ann.work(checked(JOB));
    assert_eq!(field(&ann.ports(), "is_running"), [false]);
    let visitor = Visitor::following(&ann.link(TICKETS));
    assert_eq!(visitor.get("/", &["sec-fetch-mode: cors"]).status, 404, "a poll starts nothing");

    let turns = rig.model.turns().len();
    ann.ok("POST /api/v1/threads/t/messages", json!({"text": "Hold on."}));
    await_turns(&rig, turns + 1);
    assert_has(&visitor.get("/", &["sec-fetch-mode: navigate"]).text(), "starts when the agent has finished");
    held.open();
    assert_eq!(visitor.open().seen()["host"], "localhost:8000");
    assert_eq!(field(&ann.ports(), "is_running"), [true]);

    ann.work(checked("Break it."));
    assert_has(&rig.last_request().text(), "The user has opened your app");
    assert_eq!(visitor.get("/", &["sec-fetch-mode: navigate"]).status, 503);
    wait_until("the start has failed", || field(&ann.ports(), "is_running") == [false]);
    assert_eq!(visitor.get("/favicon.ico", &[]).status, 404, "only a page gets the report");
    assert_has(&visitor.get("/", &["sec-fetch-mode: navigate"]).text(), "ended before it listened");
    assert_eq!(visitor.get("/", &["sec-fetch-mode: navigate"]).status, 503, "a reload tries again");
}

#[test]
fn starting_an_app_never_ends_an_idle_environment() {
    let first = play(vec![write_app(), preview(SERVE, 8000)]);
    let rig = Rig::new(move |seen| match seen.last_text().contains("Serve another") {
        true => Answer::call("bash", json!({"command": "python3 app.py 127.0.0.1 8001", "background": true})),
        false => first(seen),
    });
    let served = rig.serve();
    let ann = served.ann();
    ann.work(json!({"text": JOB, "contract": {"checks": ["true"]}}));
    ann.work(json!({"text": "Serve another."}));
    wait_until("the job listens", || field(&ann.ports(), "is_running") == [false, true]);

    // A run would need a new environment after this.
    ann.ok("PUT /api/v1/timezone", json!({"timezone": "Asia/Tokyo"}));
    assert_has(&rig.exits(2, &["preview", "t", "8000", "--user", ANN]).err, "another process");
    let visitor = Visitor::following(&ann.link(TICKETS));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(visitor.open().status, 200));
        }
    });
    assert_eq!(field(&ann.ports(), "is_running"), [true, true]);
}

#[test]
fn a_port_of_a_background_job_can_be_opened_from_another_process_while_it_listens() {
    let job = Answer::call("bash", json!({"command": SERVE, "background": true}));
    let rig = Rig::playing(vec![write_app(), job]);
    let served = rig.serve();
    let ann = served.ann();
    ann.work(json!({"text": JOB}));
    let listening = json!([{"port": 8000, "command": null, "is_running": true}]);
    wait_until("the job listens", || ann.ports() == listening);
    assert_eq!(Visitor::following(&ann.link(TICKETS)).open().status, 200);

    let (_process, link) = previewing(&rig, &["--user", ANN]);
    let visitor = Visitor::following(&link);
    assert_eq!(visitor.websocket(&format!("http://{}", visitor.host)).exchange("far"), "FAR");
    ann.ok("POST /api/v1/threads/t/rewind", json!({"to": 1}));
    assert_has(&visitor.open().text(), "ask the agent to serve the app");
}

#[test]
fn the_tool_reports_a_failed_start_takes_a_job_over_and_obeys_the_rules() {
    let job = bash(format!(
        "{SERVE} & until python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 8000))'; do :; done"
    ));
    let calls = vec![
        write_app(),
        preview("echo no such script; exit 3", 8000),
        job,
        preview(SERVE, 8000),
        preview("npm start", 1),
    ];
    let mut rig = Rig::playing(calls).with("permissions", json!({"execution": {"deny": ["npm *"]}}));
    let results = rig.run(&[]);
    assert!(
        ["nothing listens on port 8000", "no such script", "Exit Code: 3"].iter().all(|it| results[1].contains(it))
    );
    assert_has(&results[3], "the command was not run now");
    assert_has(&results[4], "npm *");
    assert_has(&rig.exits(2, &["preview", "t", "1"]).err, "nothing listens on port 1");

    let chat = Running::fed(&mut rig.command(&["chat", "--thread", "t"]), "/preview\n").exits(0);
    assert_has(&chat.err, "Port 8000: http://p8000-");

    rig.config["permissions"] = json!({"tools": {"deny": ["bash"]}});
    assert_has(&rig.exits(2, &["preview", "t"]).err, "no longer lets the app's command run");
}

#[test]
fn an_approved_app_starts_again_unless_no_environment_is_kept() {
    let mut rig = serving().with("permissions", json!({"execution": {"ask": ["python3 app.py *"]}}));
    rig.exits(3, &["run", JOB, "--thread", "t"]);
    rig.ok(&["approve", "t.2.1"]);
    rig.ok(&["resume", "t"]);
    let (process, link) = previewing(&rig, &[]);
    assert_eq!(Visitor::following(&link).open().status, 200);
    drop(process);

    rig.config["environments"] = json!({"max_idle": 0});
    assert_has(&rig.exits(2, &["preview", "t"]).err, "`environments.max_idle: 0`");
}
