//! A port of the sandbox, opened from the command line.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use rustix::process::Signal;

use super::Setting;
use crate::rig::*;

pub fn write_app() -> Answer {
    write("app.py", include_str!("../../fixtures/preview_app.py"))
}

pub fn preview(command: &str, port: u16) -> Answer {
    Answer::call("preview", json!({"command": command, "port": port}))
}

/// A browser that has followed a link to a preview.
#[derive(Clone)]
pub struct Visitor {
    pub host: String,
    pub cookie: String,
}

pub struct Page {
    pub status: u16,
    pub head: String,
    pub body: BufReader<TcpStream>,
}

impl Visitor {
    /// One who has no cookie yet, and the link's path.
    pub fn before(link: &str) -> (Self, String) {
        let (host, path) = link.split_once("://").unwrap().1.split_once('/').unwrap();
        (Self { host: host.into(), cookie: String::new() }, format!("/{path}"))
    }

    #[track_caller]
    pub fn following(link: &str) -> Self {
        let (visitor, path) = Self::before(link);
        let entry = visitor.get(&path, &[]);
        assert_eq!(entry.status, 303);
        Self { cookie: entry.header("set-cookie")[0].split(';').next().unwrap().into(), ..visitor }
    }

    pub fn send(&self, first_line: &str, headers: &[&str], body: &[u8]) -> Page {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{}", self.host.rsplit(':').next().unwrap())).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let own = format!("host: {}\r\ncookie: {}\r\ncontent-length: {}", self.host, self.cookie, body.len());
        let head = [&[first_line, &own], headers, &["", ""]].concat().join("\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut body = BufReader::new(stream);
        let head: Vec<String> = body.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        Page { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head: head.join("\n"), body }
    }

    /// In HTTP/1.0, whose bodies end when the connection does.
    pub fn get(&self, path: &str, headers: &[&str]) -> Page {
        self.send(&format!("GET {path} HTTP/1.0"), headers, b"")
    }

    /// Loads the front page, and reloads it for as long as it says to wait.
    pub fn open(&self) -> Page {
        let mut page = None;
        wait_until("the app has started", || page.insert(self.get("/", &["sec-fetch-mode: navigate"])).status != 503);
        page.unwrap()
    }

    pub fn websocket(&self, origin: &str) -> Page {
        let headers = ["connection: Upgrade", "upgrade: websocket", "sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ=="];
        self.send("GET /socket HTTP/1.1", &[&headers[..], &[&format!("origin: {origin}")]].concat(), b"")
    }
}

impl Page {
    pub fn header(&self, name: &str) -> Vec<&str> {
        self.head.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
    }

    pub fn text(mut self) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        text
    }

    /// The headers of the request, as the app got them.
    #[track_caller]
    pub fn seen(self) -> Value {
        let text = self.text();
        serde_json::from_str::<Value>(&text).unwrap_or_else(|_| panic!("{text}"))["the app saw"].take()
    }

    /// Sends a message on a WebSocket, and returns the answer.
    pub fn exchange(&mut self, message: &str) -> String {
        let head = [0x81, 0x80 | message.len() as u8, 0, 0, 0, 0];
        self.body.get_mut().write_all(&[&head, message.as_bytes()].concat()).unwrap();
        let mut answer = vec![0; 2 + message.len()];
        self.body.read_exact(&mut answer).unwrap();
        String::from_utf8(answer.split_off(2)).unwrap()
    }
}

/// Starts `chital preview` on thread `t`, and returns its first link. It tries again if it finds no port, since another
/// process announces its ports in the background.
pub fn previewing(rig: &Rig, more: &[&str]) -> (Running, String) {
    let mut started = None;
    wait_until("`chital preview` prints a link", || {
        let (mut process, mut line) = (rig.start(&[&["preview", "t", "--json"], more].concat()), String::new());
        BufReader::new(process.child().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        match serde_json::from_str::<Value>(&line).unwrap_or_default()["url"].as_str() {
            Some(url) => started = Some((process, url.into())),
            None => assert_has(&(line + &process.wait().err), "nothing listens"),
        }
        started.is_some()
    });
    started.unwrap()
}

/// On `local` the port is the host's. It is below the range that outgoing connections and other tests take theirs from.
fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(20_000..30_000))
        .find(|it| TcpListener::bind(("127.0.0.1", *it)).is_ok())
        .unwrap()
}

pub fn a_served_app_starts_again_and_speaks_http_and_websocket(setting: Setting) {
    let port = free_port();
    let command = format!("echo started >> ../outputs/starts.txt; exec python3 app.py 127.0.0.1 {port}");
    let rig = setting(Rig::playing(vec![write_app(), preview(&command, port)]));
    let ran = rig.ok(&["run", JOB, "--thread", "t", "--check", "true", "--out", "out"]);
    assert_has(&rig.results()[1], &format!("Port {port} listens"));
    assert_has(&ran.err, "To open the app: chital preview t --open");
    assert_eq!(rig.read("out/starts.txt"), "started\n", "what is delivered is what was checked");

    let (mut process, link) = previewing(&rig, &[]);
    let visitor = Visitor::following(&link);
    assert_eq!(visitor.open().seen()["host"], format!("localhost:{port}"));
    assert_eq!(Visitor::before(&link).0.get("/", &[]).status, 401);

    let large = "0123456789".repeat(200_000);
    assert!(visitor.send("POST / HTTP/1.0", &[], large.as_bytes()).text() == large);

    let (mut stream, mut first) = (visitor.get("/stream", &[]), String::new());
    stream.body.read_line(&mut first).unwrap();
    visitor.get("/release", &[]).seen();
    assert_eq!([first, stream.text()], ["first\n", "second\n"]);

    let mut socket = visitor.websocket(&format!("http://{}", visitor.host));
    assert_eq!(socket.header("sec-websocket-accept"), ["s3pPLMBiTxaQ9kYGzzhZRbK+xOo="]);
    assert_eq!([socket.exchange("one"), socket.exchange("two")], ["ONE", "TWO"]);

    process.signal(Signal::INT);
    process.exits(0);
}
