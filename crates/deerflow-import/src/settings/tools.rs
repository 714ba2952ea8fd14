//! `tools` and `guardrails`: the web's providers, and which tools are withheld.

use std::collections::{BTreeMap, BTreeSet};

use chital_service::tool_names;
use serde_json::{Value, json};

use super::ConfigBuilder;
use crate::document::Section;

/// The tools that DeerFlow offers only if they are listed, each with its usual group.
const OPTIONAL_TOOLS: [(&str, &str); 10] = [
    ("web_search", "web"),
    ("web_fetch", "web"),
    ("image_search", "web"),
    ("ls", "file:read"),
    ("read_file", "file:read"),
    ("glob", "file:read"),
    ("grep", "file:read"),
    ("write_file", "file:write"),
    ("str_replace", "file:write"),
    ("bash", "bash"),
];
/// Older versions had none of these, so a list without them withholds nothing.
const NEWER_TOOLS: [&str; 3] = ["glob", "grep", "image_search"];
const NO_PYTHON_TOOLS: &str = "Chital runs no Python tools. Offer them through an MCP server";
const NO_SUCH_SEARCH: &str = "Chital has no such search provider. See docs/web.md";

/// The group of each tool that has one.
pub struct Groups(BTreeMap<String, String>);

impl Default for Groups {
    fn default() -> Self {
        Self(OPTIONAL_TOOLS.iter().map(|(tool, group)| (tool.to_string(), group.to_string())).collect())
    }
}

impl Groups {
    /// The tools that an agent with only these groups lacks.
    pub fn outside(&self, groups: &[String]) -> Vec<String> {
        with_related_tools(self.0.iter().filter(|(_, group)| !groups.contains(group)).map(|(tool, _)| tool.clone()))
    }
}

/// Chital splits DeerFlow's `bash` and `task` into several tools each, so a rule on either must cover them all.
pub fn with_related_tools(tools: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut all = Vec::new();
    for tool in tools {
        let related: &[&str] = match &*tool {
            "bash" => &["python", "jobs", "terminal", "preview"],
            "task" => &["plan", "tasks"],
            _ => &[],
        };
        all.extend([tool].into_iter().chain(related.iter().map(ToString::to_string)));
    }
    all
}

impl ConfigBuilder<'_> {
    pub(super) fn tools(&mut self, source: &mut Section) -> Groups {
        let (mut groups, mut offered) = (Groups::default(), Vec::new());
        let has_list = source.keys.get("tools").is_some_and(Value::is_array);
        source.take("tool_groups");
        for mut entry in source.list("tools", "name", self.report) {
            let [name, path] = ["name", "use"].map(|key| entry.text(key).unwrap_or_default());
            if let Some((known, group)) = groups.0.get_mut(&name).zip(entry.text("group")) {
                *known = group;
            }
            let module: Vec<&str> = path.split(['.', ':']).collect();
            match (&*name, &module[..]) {
                ("web_search", [_, "community", provider, ..]) => self.search(entry, provider),
                ("web_fetch", [_, "community", "jina_ai", ..]) => self.jina(entry),
                ("web_fetch", [_, "community", ..]) => {
                    self.report.leave_out(entry.section_name(), "Chital has no such provider, and fetches pages itself")
                }
                ("image_search", [_, "community", ..]) => entry.finish(self.report),
                (_, [_, "sandbox", ..]) if groups.0.contains_key(&name) => entry.finish(self.report),
                _ if name.starts_with("browser_") => entry.finish(self.report),
                ("web_capture", _) => {
                    self.report.leave_out(entry.section_name(), "Chital has browser_screenshot instead")
                }
                _ => self.report.leave_out(entry.section_name(), NO_PYTHON_TOOLS),
            }
            offered.push(name);
        }
        let lacks = |tool: &str| !offered.iter().any(|name| name == tool);
        let is_withheld = |tool: &&str| {
            lacks(tool) && (!NEWER_TOOLS.contains(tool) || *tool == "image_search" && lacks("web_search"))
        };
        let withheld = OPTIONAL_TOOLS.map(|(tool, _)| tool).into_iter().filter(|_| has_list).filter(is_withheld);
        let mut denied = BTreeSet::from_iter(with_related_tools(withheld.map(Into::into)));
        denied.extend(self.guardrails(source));
        // Each is added on its own, so that an invalid name does not drop the other bans.
        for tool in denied {
            self.push(&format!("the ban on the tool `{tool}`"), &["permissions", "tools", "deny"], tool.into());
        }
        groups
    }

    fn search(&mut self, mut entry: Section, provider: &str) {
        let (provider, variable) = match provider {
            "ddg_search" => ("duckduckgo", None),
            "searxng" => (provider, None),
            "tavily" => (provider, Some("$TAVILY_API_KEY")),
            "brave" => (provider, Some("$BRAVE_SEARCH_API_KEY")),
            "serper" => (provider, Some("$SERPER_API_KEY")),
            "exa" => (provider, Some("$EXA_API_KEY")),
            "infoquest" => (provider, Some("$INFOQUEST_API_KEY")),
            _ => return self.report.leave_out(entry.section_name(), NO_SUCH_SEARCH),
        };
        let mut search = json!({"provider": provider});
        for (key, usual) in [("base_url", None), ("api_key", variable)] {
            entry.text(key).or(usual.map(Into::into)).into_iter().for_each(|value| search[key] = value.into());
        }
        if self.push(entry.section_name(), &["web", "search"], search) {
            entry.finish(self.report);
        }
    }

    fn jina(&mut self, mut entry: Section) {
        let mut fetch = json!({"provider": "jina"});
        let key = entry.text("api_key").or_else(|| self.variables.first_of(&["JINA_API_KEY"]));
        key.into_iter().for_each(|key| fetch["api_key"] = key.into());
        if self.set(entry.section_name(), &["web", "fetch"], fetch) {
            entry.finish(self.report);
        }
    }

    /// Returns the tools that the guardrails deny.
    fn guardrails(&mut self, source: &mut Section) -> Vec<String> {
        let mut guardrails = source.section("guardrails", self.report);
        if !guardrails.is_on("enabled") {
            return Vec::new();
        }
        let mut provider = guardrails.section("provider", self.report);
        if !provider.text("use").is_some_and(|path| path.ends_with(":AllowlistProvider")) {
            let why = "Its provider is Python code, so nothing that it denied is denied now. See docs/permissions.md";
            self.report.ask_to_check(guardrails.section_name(), why);
            return Vec::new();
        }
        let mut lists = provider.section("config", self.report);
        let mut denied = with_related_tools(lists.names("denied_tools").unwrap_or_default());
        if let Some(allowed) = lists.names("allowed_tools").map(with_related_tools) {
            denied.extend(tool_names().into_iter().filter(|tool| !allowed.contains(tool)));
            let why = "All other built-in tools are denied, but not those of MCP servers. See docs/permissions.md";
            self.report.ask_to_check(lists.name("allowed_tools"), why);
        }
        lists.finish(self.report);
        denied
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_without_the_bash_group_cannot_run_code_by_another_tool() {
        let groups = ["web", "file:read", "file:write"].map(String::from);
        assert_eq!(Groups::default().outside(&groups), ["bash", "python", "jobs", "terminal", "preview"]);
    }
}
