//! What the browser's tests share: sites of their own, and a model that finds elements by their names.

use std::collections::HashMap;

use crate::rig::*;

/// A call of `browser_NAME`. A `ref` such as `"button: Save"` stands for the newest element that was shown so.
pub fn browser(name: &str, arguments: Value) -> (String, Value) {
    (format!("browser_{name}"), arguments)
}

pub fn open(url: impl AsRef<str>) -> (String, Value) {
    browser("navigate", json!({"url": url.as_ref()}))
}

pub fn click(element: &str) -> (String, Value) {
    browser("click", json!({"ref": element}))
}

pub fn fill(element: &str, text: &str) -> (String, Value) {
    browser("type", json!({"ref": element, "text": text}))
}

pub fn shell(command: impl AsRef<str>) -> (String, Value) {
    ("bash".into(), json!({"command": command.as_ref()}))
}

pub fn step(seen: &Seen, steps: &[(String, Value)]) -> Answer {
    let Some((tool, mut arguments)) = steps.get(seen.step()).cloned() else { return Answer::text("Finished.") };
    if let Some((role, name)) = arguments["ref"].as_str().and_then(|element| element.split_once(": ")) {
        let pattern = regex::Regex::new(&format!(r"\[{role} (\d+): {}", regex::escape(name))).unwrap();
        let found = pattern.captures_iter(&seen.text()).last().map(|found| found[1].parse::<u32>().unwrap());
        arguments["ref"] = found.map_or(arguments["ref"].clone(), Value::from);
    }
    Answer::call(&tool, arguments)
}

pub fn browsing(steps: Vec<(String, Value)>) -> Rig {
    Rig::new(move |seen| step(seen, &steps))
}

pub fn html(page: impl AsRef<str>) -> Answer {
    Answer::raw(format!("<!doctype html>{}", page.as_ref())).header("content-type", "text/html; charset=utf-8")
}

pub struct Site {
    server: ScriptedModel,
    /// Such as `127.0.0.1:4567`.
    pub host: String,
}

impl Site {
    pub fn new(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let server = ScriptedModel::start(answer);
        Self { host: server.address().to_string(), server }
    }

    /// Serves each page at its path, whatever the query.
    pub fn of(pages: &[(&str, &str)]) -> Self {
        let pages: HashMap<String, String> =
            pages.iter().map(|(path, page)| ((*path).into(), (*page).into())).collect();
        Self::new(move |seen| {
            pages.get(seen.path.split('?').next().unwrap()).map_or_else(|| html("None").status(404), html)
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.server.requests().into_iter().filter(|seen| seen.path != "/favicon.ico").collect()
    }

    /// Each request's method and path, and its body if it has one.
    pub fn log(&self) -> Vec<String> {
        let line = |seen: &Seen| format!("{} {} {}", seen.method, seen.path, String::from_utf8_lossy(&seen.bytes));
        self.requests().iter().map(|seen| line(seen).trim_end().into()).collect()
    }
}

impl Rig {
    pub fn allowing(self, sites: &[&Site]) -> Self {
        self.with("permissions", json!({"network": {"allow": sites.iter().map(|site| &site.host).collect::<Vec<_>>()}}))
    }
}

/// Runs with `sites` as the machine's proxy, so that it plays every site of the web.
pub fn on_the_web(rig: &Rig, sites: &Site, code: i32, arguments: &[&str]) {
    let mut command = rig.command(arguments);
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        command.env(name, sites.url("")).env("NO_PROXY", "127.0.0.1");
    }
    Running::new(&mut command).exits(code);
}
