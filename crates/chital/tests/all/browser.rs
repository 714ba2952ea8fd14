//! The browser's tools, its rules and its failures. The contract suite has what depends on the back end.

use std::{collections::HashMap, process::Command};

use rustix::process::Signal;

use crate::{browsing::*, rig::*};

/// Opens one of the agent's own pages, and returns the results of the steps from there on.
fn on_page(page: &str, steps: Vec<(String, Value)>) -> Vec<String> {
    let write = ("write_file".into(), json!({"path": "page.html", "content": page}));
    browsing([vec![write, open("page.html")], steps].concat()).run(&[]).split_off(1)
}

/// The ids of the Chromium processes that descend from a run.
fn chromiums(run: &mut Running) -> Vec<String> {
    let listing = Command::new("ps").args(["-eo", "pid=,ppid=,comm="]).output().unwrap().stdout;
    let listing = String::from_utf8_lossy(&listing).into_owned();
    let all: Vec<Vec<&str>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
    let own = run.child().id().to_string();
    let parents: HashMap<&str, &str> = all.iter().map(|row| (row[0], row[1])).collect();
    let is_ours =
        |row: &&Vec<&str>| std::iter::successors(Some(row[0]), |id| parents.get(id).copied()).any(|id| id == own);
    all.iter().filter(|row| row[2].starts_with("chromium")).filter(is_ours).map(|row| row[0].into()).collect()
}

#[test]
fn a_snapshot_has_what_a_person_sees_and_names_each_control() {
    let page = r#"<title>All</title><h2>Orders</h2><p>See <a href=#a>the <b>first</b></a>, <span hidden>no</span>please.</p>
        <p style="visibility: hidden">Unseen</p><ul><li>One<li><div>Two</div></ul><pre>a
        b</pre><img alt=Logo><img alt="">
        <table><tr><th>Item<th>Price<tr><td><div>Tea</div><td><button disabled>Buy</button></table>
        <label for=m>Mail</label><input id=m type=email required value=a@b.cn><input type=password placeholder=Key value=secret>
        <div><label><input type=checkbox checked hidden> I agree to the <a href=#t>terms</a></label></div>
        <div style="cursor: pointer"><span>Card</span></div><details><summary>More</summary>Folded</details>
        <div id=host><i>slotted</i></div><div contenteditable aria-label=Note>Draft</div>
        <script>host.attachShadow({mode: "open"}).innerHTML = "<button><slot></slot></button>"</script>"#;
    let expected = "[All: file:///mnt/user-data/workspace/page.html]
## Orders
See [link 1: the first], please.
- One
- Two
a
b
[image: Logo]
| Item | Price |
| Tea | [button 2: Buy (disabled)] |
[textbox 3: Mail = \"a@b.cn\" (required)] [password 4: Key = \"••••\"]
[checkbox 5: I agree to the terms (checked)] [link 6: terms]
[clickable 7: Card]
[button 8: More (collapsed)]
[button 9: slotted]
[textbox 10: Note = \"Draft\"]";
    let results = on_page(page, vec![click("checkbox: I agree"), click("button: More"), fill("textbox: Note", "")]);
    assert_eq!(results[0], expected);
    assert_eq!(results[1], "+ [checkbox 5: I agree to the terms] [link 6: terms]");
    assert_eq!(results[2..], ["+ [button 8: More (expanded)]\n+ Folded", "+ [textbox 10: Note]"]);
}

#[test]
fn menus_lists_and_animations_work_as_component_libraries_build_them() {
    let page = r#"<style>html, body { height: 100%; overflow-x: hidden; margin: 0 }</style>
        <ul><li role=menuitem>System<ul><li role=menuitem>Users</ul></ul>
        <div style="height: 0; width: 0; overflow: hidden"><div role=option>For screen readers</div></div>
        <p><button onclick="menu.animate({opacity: 0}, 500).onfinish = () => menu.remove()">Close</button><p id=menu>Menu
        <div style="height: 3000px"></div>"#;
    let results = on_page(page, vec![click("button: Close"), browser("scroll", json!({"direction": "bottom"}))]);
    assert!(
        results[0].ends_with("]\n[menuitem 1] System\n[menuitem 2: Users]\n[button 3: Close]\nMenu"),
        "{}",
        results[0]
    );
    assert_eq!(results[1..], ["- Menu", "[Scrolled to 100%.]"]);
}

#[test]
fn a_page_that_may_run_no_scripts_is_read_and_a_frame_goes_back() {
    let site = Site::new(|seen| match &*seen.path {
        "/raw" => {
            Answer::raw("Plain").header("content-type", "text/plain").header("content-security-policy", "sandbox")
        }
        "/" => html("<p>Portal<p>Menu<p><iframe src=/first></iframe>"),
        "/first" => html("<a href=/second>On</a>"),
        _ => html("Second"),
    });
    let steps = vec![open(site.url("/raw")), open(site.url("/")), click("link: On"), browser("back", json!({}))];
    let results = browsing(steps).allowing(&[&site]).run(&[]);
    assert!(results[0].ends_with("\nPlain") && results[2].ends_with("+ Second"), "{results:#?}");
    assert!(results[3].starts_with("- Second\n+ [link"), "{results:#?}");
}

#[test]
fn web_fetch_says_so_if_a_pages_scripts_leave_it_empty() {
    let site = Site::of(&[
        ("/idle", "<p>Loading…<script></script>"),
        ("/broken", "<p id=app></p><script>app.append('Wait'); missing()</script>"),
    ]);
    let fetch = |path| ("web_fetch".into(), json!({"url": site.url(path)}));
    let results = browsing(vec![fetch("/idle"), fetch("/broken")]).allowing(&[&site]).run(&[]);
    assert_has(&results[0], "Loading…\n\n[Its scripts were run, and left little text.");
    assert_has(&results[1], "Wait\n\n[Its scripts were run, and left little text.");
}

#[test]
fn an_mcp_server_with_browser_tools_replaces_the_built_in_ones() {
    let rig = Rig::playing(Vec::new()).with("mcp_servers", json!({"browser": crate::mcp::server(0)}));
    rig.run(&[]);
    let request = rig.last_request();
    assert!(request.tool_names().iter().any(|name| name.starts_with("browser_")));
    assert!(!request.body.to_string().contains("use a site"));
}

#[test]
fn what_cannot_be_done_is_refused_with_its_cause() {
    let page = r#"<button onclick="this.remove()">Once</button><button disabled>Off</button><input type=date aria-label=Day>
        <select aria-label=Size><option>S<option>M</select><p><button style="position: absolute; top: 200px">Under</button>
        <div style="position: absolute; top: 150px; width: 100%; height: 200px">Accept cookies?</div>"#;
    let (steps, errors): (Vec<_>, Vec<_>) = [
        (click("button: Once"), ""),
        (click("button: Once"), "Error: 1 is no longer on the page"),
        (click("button: Off"), "Error: 2 is disabled"),
        (fill("date: Day", "tomorrow"), "Error: 3 takes a value such as 2026-01-31"),
        (fill("select: Size", "M"), "Error: 4 takes no text; use browser_select"),
        (browser("select", json!({"ref": 4, "options": ["XL"]})), "Error: 4 has no option \"XL\". It has: S / M"),
        (click("button: Under"), "Error: 5 is covered by <div> \"Accept cookies?\""),
        (browser("click", json!({"ref": 99})), "Error: no element has the reference 99"),
        (browser("back", json!({})), "Error: this tab has no earlier page"),
        (browser("dialog", json!({"accept": true})), "Error: the page shows no dialog"),
        (open("chrome://settings"), "Error: chrome://settings cannot be opened"),
        (open("/etc/passwd"), "[file:///etc/passwd (status 404)]\n/etc/passwd is outside the folders"),
        (browser("close", json!({})), "Your tabs are closed."),
        (browser("snapshot", json!({})), "Error: no page is open"),
    ]
    .into_iter()
    .unzip();
    for (result, error) in on_page(page, steps)[1..].iter().zip(errors) {
        assert!(result.starts_with(error), "{result}");
    }
}

#[test]
fn dialogs_keys_scrolling_and_the_console_work() {
    let page = r#"<p>Top<p><button onclick="alert('Hi'); out.textContent = prompt('Name?')">Ask</button><p id=out>
        <p><input aria-label=Find onkeydown="if (event.key == 'Escape') { console.log('left', {at: 1}); fetch('gone.json') }">
        <div style="height: 3000px"></div><script>onscroll = () => scrollY > 2000 && (out.textContent = "More")</script>"#;
    let results = on_page(
        page,
        vec![
            click("button: Ask"),
            browser("snapshot", json!({})),
            browser("dialog", json!({"accept": true, "text": "Ada"})),
            click("textbox: Find"),
            browser("press", json!({"key": "Escape"})),
            browser("console", json!({})),
            browser("scroll", json!({"direction": "bottom"})),
        ],
    );
    assert_eq!(results[1], "[alert: Hi]\n[Answer this prompt dialog with browser_dialog: Name?]");
    assert!(results[2].starts_with("Error: the page shows a dialog"));
    assert_eq!(results[3..5], ["+ Ada", "[Nothing on the page has changed.]"]);
    assert_has(&results[6], "log: left {at: 1}\nfailed: GET file:///mnt/user-data/workspace/gone.json (status 404)");
    assert_eq!(results[7], "[Scrolled to 100%.]\n- Ada\n+ More");
}

#[test]
fn a_long_page_comes_in_parts_and_a_screenshot_is_shown_to_a_model_that_sees() {
    let write = (
        "write_file".into(),
        json!({"path": "page.html", "content": "<script>for (let n = 0; n < 5000; n++) document.write(`<p>Row ${n}`)</script>"}),
    );
    let steps = vec![
        write,
        open("page.html"),
        browser("snapshot", json!({"find": "row 4999"})),
        browser("screenshot", json!({"filename": "phone", "width": 390})),
    ];
    let rig = browsing(steps).with_model("supports_vision", json!(true));
    let results = rig.run(&[]);
    assert!(results[1].len() < 8500 && results[1].contains("Continue with browser_snapshot and start="));
    assert!(results[2].ends_with("page.html]\nRow 4999"));
    assert_eq!(image::image_dimensions(rig.working("user-data/outputs/phone.png")).unwrap(), (390, 800));
    assert_has(&rig.last_request().body.to_string(), "data:image/png;base64,");
}

#[test]
fn the_tools_are_loaded_together_and_nothing_starts_before_they_are_used() {
    let (latch, load) = (Latch::new(), Answer::call("tool_search", json!({"query": "browser"})));
    let held = latch.clone();
    let rig = Rig::new(move |seen| if seen.step() == 0 { load.clone() } else { (held.wait(), Answer::text("No.")).1 });
    let mut run = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the tools are loaded", || rig.results().len() == 1);
    assert!(chromiums(&mut run).is_empty() && !rig.working("browser").exists());
    latch.open();
    run.exits(0);
    assert_has(&rig.model.turns()[0].body.to_string(), "\\n- browser: ");
    assert!(["navigate", "click", "close"].iter().all(|name| rig.results()[0].contains(&format!("browser_{name}"))));

    let off = Rig::playing(Vec::new()).with("extensions", json!({"browser": {"enabled": false}}));
    off.run(&[]);
    assert!(!off.last_request().body.to_string().contains("browser"));
}

#[test]
fn private_data_goes_only_where_the_user_has_pointed() {
    let page =
        "<a href='http://other.invalid/'>Other</a><form><input name=q></form><input type=file aria-label=Attach>
        <button onclick=\"window.open().document.body.append(Object.assign(document.createElement('input'), {name: 'q'}))\">New</button>";
    let sites = Site::new(move |_| html(page));
    let submit =
        |ask: bool| browser("type", json!({"ref": "textbox: q", "text": "salary 9", "submit": true, "ask_user": ask}));
    let own = "<a href='http://other.invalid/?own'>Out</a><img src='http://other.invalid/?own'>";
    let steps = vec![
        ("write_file".into(), json!({"path": "page.html", "content": own})),
        open("page.html"),
        browser("get_text", json!({})),
        click("link: Out"),
        open("http://other.invalid/?own"),
        open("http://named.invalid/"),
        submit(false),
        click("link: Other"),
        submit(false),
        browser("press", json!({"key": "9"})),
        browser("upload", json!({"ref": "file: Attach", "paths": ["../uploads/salaries.csv"]})),
        click("button: New"),
        submit(false),
        open("http://other.invalid/#salary=9"),
        submit(true),
    ];
    let rig = browsing(steps);
    rig.put("salaries.csv", "ann,9");
    on_the_web(&rig, &sites, 3, &["run", "Look at named.invalid.", "--thread", "t", "--file", "salaries.csv"]);

    let asked: Vec<_> = sites
        .requests()
        .iter()
        .map(|seen| format!("{}{}", seen.headers["host"], seen.path.rsplit(".invalid").next().unwrap()))
        .collect();
    assert_eq!(asked, ["named.invalid/", "named.invalid/?q=salary+9", "other.invalid/"]);
    let results = rig.results();
    assert_has(&results[1], "refused other.invalid:80");
    assert!(results[4].starts_with("Error: not opened. This thread holds private data"));
    for refused in [8, 9, 10, 12] {
        assert_has(&results[refused], "the user has not named other.invalid");
    }
    assert!(results[13].starts_with("Error: not opened."));
    assert_has(&rig.json(&["approvals"]).to_string(), "http://other.invalid/");
}

#[test]
fn a_ban_on_web_fetch_holds_for_the_browser_too() {
    let site = Site::of(&[("/", "Hello")]);
    let by_rule = ("permissions", json!({"tools": {"deny": ["web_fetch"]}}));
    for (section, ban) in [by_rule, ("agents", json!({"offline": {"disallowed_tools": ["web_*"]}}))] {
        let rig = browsing(vec![shell("echo Mine > a.html"), open("a.html"), open(site.url("/"))]);
        let rig = rig.with("agents", json!({"offline": {}})).with(section, ban);
        let results = rig.run(&["--agent", "offline", "--allow-host", &site.host]);
        assert!(results[1].ends_with("\nMine") && results[2].starts_with("Error"), "{results:#?}");
    }
    assert!(site.requests().is_empty());
}

#[test]
fn a_click_that_a_crash_cut_off_is_not_repeated() {
    let site = Site::new(|seen| {
        if seen.method == "POST" { html("Paid").stall() } else { html("<form method=post><button>Pay</button></form>") }
    });
    let rig = browsing(vec![open(site.url("/")), click("button: Pay"), click("button: Pay")]).allowing(&[&site]);
    let mut run = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the click has arrived", || site.log().len() == 2);
    let before = chromiums(&mut run);
    run.signal(Signal::KILL);
    run.wait();
    wait_until("the browser has ended", || {
        before.iter().all(|id| std::fs::read_link(format!("/proc/{id}/exe")).is_err())
    });

    rig.ok(&["resume", "t"]);
    assert_eq!(site.log(), ["GET /", "POST /"]);
    assert_has(&rig.last_request().text(), "browser tabs");
    assert_has(rig.results().last().unwrap(), "no page is open");
}

#[test]
fn a_browser_that_dies_or_hangs_is_started_again_and_the_model_is_told() {
    let site = Site::of(&[("/", "<button onclick='for (;;);'>Hang</button>")]);
    let steps =
        [open(site.url("/")), click("button: Hang"), open(site.url("/")), click("button: Hang"), open(site.url("/"))];
    let latch = Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| ((seen.step() == 1).then(|| held.wait()), step(seen, &steps)).1).allowing(&[&site]);
    let mut run = rig.start(&["run", JOB, "--thread", "t"]);
    wait_until("the page is open", || rig.results().len() == 1);
    Command::new("kill").arg("-KILL").args(chromiums(&mut run)).status().unwrap();
    latch.open();
    run.exits(0);

    let results = rig.results();
    assert_has(&results[1], "[The browser has ended. It crashed.");
    assert_has(&results[3], "Error: the page stopped responding\n[Tab 2 crashed or hung");
    assert!([&results[2], &results[4]].iter().all(|result| result.ends_with(": Hang]")), "{results:#?}");
}

#[test]
fn the_browser_and_the_commands_share_one_limit_on_memory() {
    let page = "<script>kept = new Uint8Array(300e6).fill(1)</script>";
    let steps = vec![
        ("write_file".into(), json!({"path": "page.html", "content": page})),
        open("page.html"),
        ("python".into(), json!({"code": "kept = b'x' * 500_000_000"})),
        browser("wait", json!({"text": "never", "seconds": 120})),
        ("python".into(), json!({"code": "len(kept)"})),
    ];
    let results = browsing(steps).with("sandbox", json!({"memory_mb": 750})).run(&[]);
    assert_has(&results[3], "together used more than 750 MB of memory");
    assert_has(&results[4], "500000000");
}

#[test]
fn sub_agents_have_their_own_tabs_and_a_read_only_one_does_not_act_on_the_web() {
    let site = Site::of(&[("/", "<form method=post><button>Buy</button></form>"), ("/lead", "The lead's")]);
    let task = ("task".into(), json!({"prompt": "Look.", "writes": []}));
    let lead = [open(site.url("/lead")), task, browser("tabs", json!({}))];
    let child = [open(site.url("/")), click("button: Buy")];
    let rig = Rig::new(move |seen| step(seen, if seen.brief().starts_with("Look.") { &child } else { &lead }));
    let rig = rig.allowing(&[&site]);
    rig.run(&[]);
    assert_has(&rig.results_of("Look.")[1], "you are read-only");
    assert_eq!(site.log(), ["GET /lead", "GET /"]);
    assert!(rig.results_of(JOB)[2].starts_with("Tab 1 (current)") && !rig.results_of(JOB)[2].contains("Tab 2"));
}

#[test]
fn a_delivered_page_is_opened_and_its_errors_go_back() {
    let broken = "<img src=logo.png><script src=../workspace/draw.js></script><script>draw()</script>";
    let rig = mending(
        vec![write("draw.js", "function draw() {}"), output("index.html", broken)],
        vec![output("index.html", "<p>Fine<script>1</script>")],
    );
    let ran = rig.ok(&["run", JOB, "--thread", "t"]);
    let told = rig.last_request().text();
    assert_has(&told, "uncaught: ReferenceError: draw is not defined");
    assert_has(&told, "failed: GET file:///mnt/user-data/outputs/logo.png (status 404)");
    assert_has(&ran.err, "console of");
}

#[test]
fn a_delivered_page_is_not_failed_for_what_is_out_of_reach_or_was_there_before() {
    let cdn = Site::of(&[]);
    let chart = format!("<script src={}></script><script>new Chart()</script>", cdn.url("/chart.js"));
    let old = "<p>Old<script>legacy()</script>";
    let rig = Rig::playing(vec![
        output("chart.html", &chart),
        output("live.html", "<p>Live<script>new WebSocket('ws://feed.invalid').onerror = console.error</script>"),
        output("edited.html", &format!("<h1>New</h1>\n{old}")),
        output("app/package.json", r#"{"name": "app"}"#),
        output("app/index.html", "<script type=module src=/src/main.ts></script>"),
        output("app/dist/index.html", "<p>Built<script type=module src=/assets/main.js></script>"),
        output("app/dist/assets/main.js", "export {}"),
    ]);
    let rig = rig.allowing(&[&cdn]);
    rig.put("old.html", old);
    rig.ok(&["run", JOB, "--thread", "t", "--file", "old.html"]);
    let [round] = &rig.events("checked")[..] else { panic!("more than one round") };
    let opened = round["checks"].as_array().unwrap().iter().filter(|check| check["kind"] == "web_page");
    let opened: Vec<_> = opened.map(|check| check["subject"].as_str().unwrap().replace(OUTPUTS, "")).collect();
    assert_eq!(opened, ["/edited.html", "/app/dist/index.html"]);
    assert_has(&round["unchecked"].to_string(), &format!("it needs {}", cdn.url("/chart.js")));
    assert!(cdn.requests().is_empty());
}
