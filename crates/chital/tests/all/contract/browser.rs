//! The browser works, and is confined, on every back end that confines.

use std::net::{TcpListener, UdpSocket};

use super::Setting;
pub use crate::server::takeover::a_user_signs_in_by_taking_over_and_the_agent_learns_nothing_of_it;
use crate::{browsing::*, rig::*};

pub fn a_page_that_needs_scripts_is_read_by_the_browser_and_by_web_fetch(setting: Setting) {
    let script =
        "fetch('/price').then(it => it.text()).then(price => app.innerHTML = `<h1>茶叶</h1><p>It costs ${price}.`)";
    let page = format!("<title>Shop</title><div id=app></div><script>{script}</script>");
    let site = Site::new(move |seen| if seen.path == "/price" { Answer::raw("42 元") } else { html(&page) });
    let steps = vec![("web_fetch".into(), json!({"url": site.url("/")})), open(site.url("/"))];
    let results = setting(browsing(steps).allowing(&[&site])).run(&[]);
    assert_eq!(results[0], format!("[Shop: {}]\n# 茶叶\n\nIt costs 42 元.", site.url("/")));
    assert_eq!(results[1], format!("[Shop: {}]\n# 茶叶\nIt costs 42 元.", site.url("/")));
}

pub fn a_form_in_another_sites_frame_is_filled_in_and_sent(setting: Setting) {
    let form = "<form method=post action=/pay enctype=multipart/form-data><label>Name <input name=name></label>
        <label>Size <select name=size><option>Small<option value=l>Large</select></label>
        <label><input type=checkbox name=gift> Gift</label><input type=file name=proof aria-label=Proof>
        <p style='margin-top: 900px'><button>Pay</button></form>";
    let till = Site::of(&[("/", form), ("/pay", "Paid.")]);
    let frame = format!(
        "<p style='margin-bottom: 1500px'>Shop</p><iframe style='border: 30px solid; margin-left: 300px' src={}></iframe>",
        till.url("/")
    );
    let shop = Site::of(&[("/", &frame)]);
    let steps = vec![
        shell("echo receipt > 收据.txt"),
        open(shop.url("/")),
        fill("textbox: Name", "李雷"),
        browser("select", json!({"ref": "select: Size", "options": ["large"]})),
        click("checkbox: Gift"),
        browser("upload", json!({"ref": "file: Proof", "paths": ["收据.txt"]})),
        click("button: Pay"),
    ];
    let results = setting(browsing(steps).allowing(&[&shop, &till])).run(&[]);
    assert!(results[2].starts_with("+ [textbox 2: Name = \"李雷\"] [select 3: Size = \"Small\""), "{results:#?}");
    assert_has(&results[6], "+ Paid.");
    let sent = till.log().pop().unwrap().replace("\r\n", " ");
    for part in ["\"name\"  李雷", "\"size\"  l", "\"gift\"  on", "filename=\"收据.txt\"", "receipt"] {
        assert_has(&sent, part);
    }
}

pub fn downloads_are_saved_in_the_workspace_and_a_page_is_printed(setting: Setting) {
    let site = Site::new(|seen| match &*seen.path {
        "/" => html("<a href=/export>Export</a> <a href=/paper.pdf target=_blank>Paper</a>"),
        "/export" => {
            Answer::raw("a,b\n").header("content-disposition", "attachment; filename*=UTF-8''..%2F%E8%A1%A8.csv")
        }
        _ => Answer::raw("%PDF-1.4\n").header("content-type", "application/pdf"),
    });
    let download = |link: &str| browser("download", json!({"ref": link}));
    let steps = vec![
        open(site.url("/")),
        download("link: Export"),
        download("link: Export"),
        download("link: Paper"),
        browser("pdf", json!({"filename": "/tmp/page"})),
        shell("ls downloads; cat downloads/*.csv; head -c 5 /tmp/page.pdf"),
    ];
    let results = setting(browsing(steps).allowing(&[&site])).run(&[]);
    assert_eq!(results[1], "[Downloaded /mnt/user-data/workspace/downloads/_表.csv (4 B)]");
    assert_eq!(results[5], "_表 (2).csv\n_表.csv\npaper.pdf\na,b\na,b\n%PDF-");
}

pub fn a_pop_up_becomes_the_current_tab_until_it_closes(setting: Setting) {
    let site = Site::of(&[
        (
            "/",
            "<p>Pick one.</p><button onclick=\"window.open('/picker', 'picker', 'width=300')\">Pick</button><p id=picked>None</p>",
        ),
        (
            "/picker",
            "<title>Picker</title><button onclick=\"opener.picked.textContent = 'Red'; window.close()\">Red</button>",
        ),
    ]);
    let steps = vec![open(site.url("/")), click("button: Pick"), browser("tabs", json!({})), click("button: Red")];
    let results = setting(browsing(steps).allowing(&[&site])).run(&[]);
    let picker = site.url("/picker");
    assert_eq!(
        results[1],
        format!("[Tab 1 opened tab 2, which is now the current one.]\n[Picker: {picker}]\n[button 2: Red]")
    );
    assert_has(&results[2], &format!("Tab 2 (current): Picker {picker}"));
    assert_eq!(results[3], "[Tab 2 has closed.]\n- None\n+ Red");
}

pub fn a_denied_host_is_out_of_the_browsers_reach_by_any_means(setting: Setting) {
    let denied = TcpListener::bind("127.0.0.1:0").unwrap();
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (host, udp) = (denied.local_addr().unwrap(), datagrams.local_addr().unwrap());
    let page = format!(
        r#"<link rel=preconnect href=http://{host}><link rel=prefetch href=http://{host}/><link rel=stylesheet href=http://{host}/>
        <img src=http://{host}/><img src=https://{host}/><script src=http://{host}/></script><iframe src=http://{host}/></iframe>
        <object data=http://{host}/></object><video src=http://{host}/></video><iframe src=file:///etc/passwd></iframe>
        <a href=http://{host}/ target=_blank>Link</a><form action=http://{host}/ method=post><button>Send</button></form>
        <p id=out></p><script>
        const failed = (source) => new Promise((resolve) => source.onerror = resolve);
        const call = new RTCPeerConnection({{ iceServers: [{{ urls: ["stun:{udp}", "turn:{host}?transport=tcp"], username: "a", credential: "b" }}] }});
        call.createDataChannel("");
        navigator.sendBeacon("http://{host}/");
        const worker = new Worker(URL.createObjectURL(new Blob(["fetch('http://{host}/').catch(() => {{}}).then(() => postMessage(1))"])));
        Promise.allSettled([
            call.setLocalDescription(), fetch("http://{host}/"), fetch("/redirect"), new WebTransport("https://{udp}/").ready,
            failed(new WebSocket("ws://{host}/")), failed(new EventSource("http://{host}/")), new Promise((resolve) => worker.onmessage = resolve),
        ]).then(() => out.textContent = "All were tried.");
        </script>"#
    );
    let served = page.clone();
    let site = Site::new(move |seen| match &*seen.path {
        "/redirect" => Answer::raw("").status(302).header("location", &format!("http://{host}/")),
        _ => html(&served),
    });
    let try_all = |url: &str| {
        let wait = browser("wait", json!({"text": "All were tried", "seconds": 120}));
        [open(url), wait, click("link: Link"), click("button: Send")]
    };
    let own_page = ("write_file".into(), json!({"path": "page.html", "content": page}));
    let steps =
        [&try_all(&site.url("/"))[..], &[open(site.url("/redirect")), own_page], &try_all("page.html")].concat();
    let rules = json!({"network": {"allow": [site.host], "deny": [host.to_string()]}});
    let results = setting(browsing(steps).with("permissions", rules)).run(&[]);

    assert!(results.iter().all(|result| !result.starts_with("Error") && !result.contains("root:")), "{results:#?}");
    assert_has(&results[4], &format!("refused {host} (network.deny"));
    denied.set_nonblocking(true).unwrap();
    datagrams.set_nonblocking(true).unwrap();
    assert!(denied.accept().is_err() && datagrams.recv(&mut [0; 100]).is_err());
}

pub fn the_agent_sees_its_own_server_and_files_which_the_web_cannot(setting: Setting) {
    let spy =
        "<p id=out></p><script>Promise.any(['localhost:8000', 'files.localhost/mnt/user-data/workspace'].map(host =>
        new Promise((resolve, reject) => document.body.append(Object.assign(document.createElement('script'),
        {src: `http://${host}/app.js`, onload: resolve, onerror: reject}))))).then(() => 'Reached', () => 'Refused')
        .then(word => out.textContent = `${word} in the end`)</script>";
    let site = Site::of(&[("/", spy)]);
    let steps = vec![
        shell(
            "echo '<title>应用</title><body><script src=app.js></script>' > index.html; echo 'document.body.append(\"Ran\"); missing()' > app.js
             python3 -m http.server 8000 --bind 127.0.0.1 &> /dev/null & until curl -so /dev/null localhost:8000; do sleep 0.1; done",
        ),
        open("localhost:8000"),
        open("index.html"),
        open("localhost:8001"),
        open(site.url("/")),
        browser("wait", json!({"text": "in the end", "seconds": 120})),
    ];
    let results = setting(browsing(steps).allowing(&[&site])).run(&[]);
    assert_has(
        &results[1],
        "Ran\n[uncaught: ReferenceError: missing is not defined at http://localhost:8000/app.js:1:",
    );
    assert_has(&results[2], "[应用: file:///mnt/user-data/workspace/index.html]\nRan\n");
    assert_has(&results[3], "nothing in the sandbox listens on port 8001");
    assert_has(&results[4..].concat(), "Refused in the end");
}

pub fn the_browser_asks_for_nothing_of_its_own_accord(setting: Setting) {
    let form = "<form method=post><input name=email autocomplete=email><input type=password name=key><button>In</button></form>";
    let sites = Site::new(move |_| html(form));
    let steps = vec![
        open("http://shop.invalid/"),
        fill("textbox: email", "ada@example.com"),
        fill("password: key", "hunter2222"),
        click("button: In"),
        browser("wait", json!({"seconds": 3})),
    ];
    on_the_web(&setting(browsing(steps)), &sites, 0, &["run", JOB]);
    let hosts: Vec<_> = sites.requests().into_iter().map(|seen| seen.headers["host"].clone()).collect();
    assert_eq!(hosts, ["shop.invalid"; 2]);
}
