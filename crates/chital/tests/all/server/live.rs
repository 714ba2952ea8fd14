//! Attaching to what runs in a thread's environment. A terminal stands for all that can be attached to.

use std::process::Stdio;

use tungstenite::{HandshakeError, Message, WebSocket, client::IntoClientRequest, http::HeaderName};

use super::*;

type Socket = WebSocket<TcpStream>;

const OPEN: &str = "Open a terminal.";

/// The terminal answers each line in capitals, so that its answer differs from its echo.
fn shouting() -> Rig {
    let command = r#"while read -r line; do echo "${line^^}"; done"#;
    Rig::new(move |seen| match seen.last_text().contains(OPEN) {
        true => Answer::call("bash", json!({"command": command, "terminal": true})),
        false => Answer::text("Finished."),
    })
}

impl Client {
    /// Returns the status of a refusal.
    pub(super) fn connect(&self, path: &str) -> Result<Socket, u16> {
        let mut request = format!("ws://{}{path}", self.address).into_client_request().unwrap();
        for (name, value) in &self.headers {
            request.headers_mut().insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(tungstenite::Error::Http(refusal))) => Err(refusal.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    fn offers(&self, thread: &str) -> Vec<Value> {
        self.get(&format!("/api/v1/threads/{thread}/live")).as_array().unwrap().clone()
    }

    /// Waits until the thread offers a terminal, and returns its path.
    fn terminal_of(&self, thread: &str) -> String {
        wait_until("a terminal is offered", || !self.offers(thread).is_empty());
        format!("/api/v1/threads/{thread}/live/terminals/{}", self.offers(thread)[0]["id"].as_str().unwrap())
    }

    fn open_terminal(&self, thread: &str) -> String {
        self.ok("POST /api/threads", json!({"thread_id": thread}));
        self.run(thread, OPEN, json!({}));
        self.terminal_of(thread)
    }
}

#[track_caller]
fn shout(socket: &mut Socket, word: &str) {
    // A message may have line breaks, although the stream behind it has one message on each line.
    let keys = serde_json::to_string_pretty(&json!({"type": "keys", "data": format!("{word}\r")})).unwrap();
    socket.send(Message::text(keys)).unwrap();
    while !socket.read().unwrap().to_string().contains(&word.to_uppercase()) {}
}

fn close_code(mut socket: Socket) -> u16 {
    loop {
        if let Message::Close(frame) = socket.read().unwrap() {
            return frame.unwrap().code.into();
        }
    }
}

#[test]
fn only_the_owner_attaches_and_only_from_the_servers_own_pages() {
    let rig = shouting();
    let served = rig.serve();
    let token = served.setup_link.as_ref().unwrap().rsplit('=').next().unwrap();
    let setup = json!({"email": ANN, "password": PASSWORD, "token": token});
    let ann = served.stranger().signed_in(&served.stranger().ask("POST /api/v1/auth/initialize", setup));
    let (bob, admin) = (served.user(&[BOB]), served.user(&["root@example.com", "--admin"]));
    let terminal = ann.open_terminal("t");

    let from = |origin: &str| ann.with("origin", origin);
    let port = served.address.rsplit(':').next().unwrap();
    let strangers = [served.stranger(), bob.clone(), admin.clone()];
    let other_sites = ["http://elsewhere.example", &format!("http://app.localhost:{port}"), "null"].map(from);
    let refusals: Vec<_> = strangers.iter().chain(&other_sites).map(|it| it.connect(&terminal).err()).collect();
    assert_eq!(refusals, [401, 404, 404, 403, 403, 403].map(Some));
    assert_eq!(ann.connect("/api/v1/threads/t/live/browser").err(), Some(404));
    assert_has(&ann.fails(400, &format!("GET {terminal}"), Value::Null), "is a WebSocket");
    assert!(!rig.audit().iter().any(|line| line.contains("attach")));

    for word in ["first", "second"] {
        shout(&mut from(&format!("http://{}", served.address)).connect(&terminal).unwrap(), word);
    }
    let audited: Vec<_> = rig.audit().into_iter().filter(|line| line.contains("attach")).collect();
    let id = terminal.rsplit('/').next().unwrap();
    assert_eq!(audited, [format!("allow attach terminal {id} (the thread's owner)")]);

    let task = admin.ok("POST /api/v1/tasks", json!({"task": OPEN, "user_id": BOB}));
    let task = task["task_id"].as_str().unwrap();
    assert_eq!(admin.connect(&bob.terminal_of(task)).err(), Some(403));
    admin.fails(403, &format!("GET /api/v1/threads/{task}/live"), Value::Null);
}

#[test]
fn a_websocket_is_closed_for_bad_messages_and_when_its_key_is_revoked() {
    let rig = shouting();
    let served = rig.serve();
    let ann = served.ann();
    let terminal = ann.open_terminal("t");

    let mut socket = ann.connect(&terminal).unwrap();
    socket.send(Message::binary(vec![1])).unwrap();
    assert_eq!(close_code(socket), 1003);
    // This is the head of a masked text frame of 2 MiB.
    let mut socket = ann.connect(&terminal).unwrap();
    socket.get_mut().write_all(&[0x81, 0xff, 0, 0, 0, 0, 0, 0x20, 0, 0, 0, 0, 0, 0]).unwrap();
    assert_eq!(close_code(socket), 1009);

    let mut socket = ann.connect(&terminal).unwrap();
    shout(&mut socket, "still");
    let key = ann.get("/api/v1/keys")[0]["id"].as_str().unwrap().to_owned();
    ann.ok(&format!("DELETE /api/v1/keys/{key}"), Value::Null);
    assert_eq!(close_code(socket), 1008);
}

#[test]
fn a_server_attaches_to_the_environment_of_a_chat_for_as_long_as_that_lives() {
    let rig = shouting();
    let served = rig.serve();
    let ann = served.user(&[ANN, "--admin"]);
    let mut chat = Running::new(rig.command(&["chat", "--thread", "t", "--user", ANN]).stdin(Stdio::piped()));
    writeln!(chat.child().stdin.as_ref().unwrap(), "{OPEN}").unwrap();
    await_turns(&rig, 2);
    let terminal = ann.terminal_of("t");
    let mut socket = ann.connect(&terminal).unwrap();
    shout(&mut socket, "across");
    assert_eq!(ann.connect(&format!("{terminal}0")).err(), Some(404));

    chat.signal(Signal::KILL);
    chat.wait();
    assert_eq!(close_code(socket), 1011);
    assert!(ann.offers("t").is_empty());
    assert_eq!(ann.connect(&terminal).err(), Some(404));
}

#[test]
fn an_environment_is_not_closed_for_idleness_until_its_user_has_left() {
    let (latch, command) = (Latch::new(), r#"read -r line; echo "${line^^}"; cat"#);
    let held = latch.clone();
    let rig = Rig::new(move |seen| match seen.step() {
        0 => Answer::call("bash", json!({"command": command, "terminal": true})),
        _ => {
            held.wait();
            Answer::text("Finished.")
        }
    })
    .with("environments", json!({"idle_seconds": 0}));
    let served = rig.serve_with("0", |command| _ = command.env("CHITAL_LOG", "debug"));
    let ann = served.ann();
    ann.ok("POST /api/threads", json!({"thread_id": "t"}));
    let run = ann.start("t", OPEN, json!({}));
    let mut socket = ann.connect(&ann.terminal_of("t")).unwrap();
    latch.open();
    ann.ending(&run);
    wait_until("the environment is idle", || rig.read("log").contains("keeping the idle environment"));
    shout(&mut socket, "idle");
    assert!(!rig.read("log").contains("closing the idle environment"));

    drop(socket);
    wait_until("the environment is closed", || ann.offers("t").is_empty());
}

#[test]
fn an_environment_that_is_in_use_is_the_last_to_make_room() {
    let rig = shouting().with("environments", json!({"max_idle": 2}));
    let served = rig.serve();
    let ann = served.ann();
    let mut socket = ann.connect(&ann.open_terminal("oldest")).unwrap();
    ann.open_terminal("unused");
    ann.open_terminal("newest");
    wait_until("one has made room", || ["unused", "newest"].iter().any(|thread| ann.offers(thread).is_empty()));
    shout(&mut socket, "kept");
}

#[test]
fn the_newest_environment_is_kept_although_all_others_are_in_use() {
    let rig = shouting().with("environments", json!({"max_idle": 1}));
    let served = rig.serve();
    let ann = served.ann();
    let mut oldest = ann.connect(&ann.open_terminal("oldest")).unwrap();
    shout(&mut oldest, "attached");
    shout(&mut ann.connect(&ann.open_terminal("newest")).unwrap(), "kept");
    shout(&mut oldest, "too");
}

#[test]
fn kept_sign_ins_are_listed_and_forgotten_only_by_their_own_user() {
    let rig = echo();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    let project = ann.project("shop");
    ann.ok(&format!("PUT {project}/members/{BOB}"), json!({"role": "write"}));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = chital_service::store::Store::open(&rig.path("home")).await.unwrap();
        let project = store.find_project(&ANN.parse().unwrap(), "shop").await.unwrap();
        for site in ["a.example", "b.example"] {
            project.keep_sign_in(site, "state".into()).await.unwrap();
        }
        store.close().await;
    });
    let sign_ins = format!("{project}/sign-ins");
    assert_eq!(bob.get(&sign_ins), json!([]));
    bob.fails(404, &format!("DELETE {sign_ins}/a.example"), Value::Null);
    assert_eq!(field(&ann.get(&sign_ins), "site"), ["a.example", "b.example"]);

    ann.ok(&format!("DELETE {sign_ins}/a.example"), Value::Null);
    let list = ["project", "sign-ins", "shop", "--user", ANN];
    assert_eq!(field(&rig.json(&list), "site"), ["b.example"]);
    let forget = [&list[..], &["--forget", "b.example"]].concat();
    rig.ok(&forget);
    assert_has(&rig.exits(2, &forget).err, "no sign-in at `b.example`");
    assert_has(&rig.ok(&list).out, "no sign-ins");
}
