//! `tool_search`, which loads the tools that are not offered at first: those that few runs need, those of large MCP
//! servers, and in lean mode all of Chital's own.

use std::sync::Arc;

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_policy::Policy;
use chital_protocol::{
    Effect, ToolSpec, Verdict,
    search::{self, Words},
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::mcp::DeferredTools;

pub const NAME: &str = chital_protocol::TOOL_SEARCH;

pub struct ToolSearch {
    /// The built-in tools. One that is loaded on demand comes with its summary, and the others are deferred only in
    /// lean mode.
    built_in: Vec<(ToolSpec, Option<&'static str>)>,
    remote: Option<DeferredTools>,
}

impl ToolSearch {
    /// `tools` are all the agent's other tools.
    pub fn new(tools: &[Arc<dyn Tool>], remote: Option<DeferredTools>, policy: &Policy) -> Self {
        let built_in = tools.iter().filter(|tool| !tool.is_users_own()).map(|tool| (tool.spec(), tool.on_demand()));
        let built_in = built_in.filter(|(spec, _)| policy.tool(&spec.name).verdict != Verdict::Deny);
        Self { built_in: built_in.collect(), remote }
    }

    /// A line for each group of tools that is loaded on demand, and for each server.
    fn index(&self) -> Vec<String> {
        let own = self
            .built_in
            .iter()
            .filter_map(|(spec, summary)| Some(format!("- {}: {}", self.label(spec, *summary), (*summary)?)));
        own.unique().chain(self.remote.iter().flat_map(DeferredTools::index)).collect()
    }

    /// Tools that share a summary are a group. It is loaded as a whole, and listed by the first word of their names.
    fn label<'a>(&self, spec: &'a ToolSpec, summary: Option<&str>) -> &'a str {
        let is_in_group = summary.is_some() && self.built_in.iter().filter(|(_, other)| *other == summary).count() > 1;
        spec.name.split('_').next().filter(|_| is_in_group).unwrap_or(&spec.name)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    query: String,
}

#[async_trait]
impl Tool for ToolSearch {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("tool_search", index = self.index().join("\n")))
    }

    fn is_deferred(&self) -> bool {
        self.index().is_empty()
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::ReadOnly
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { query } = arguments.parse()?;
        let own: Vec<_> = self.built_in.iter().filter(|(_, summary)| context.is_lean || summary.is_some()).collect();
        // As keywords, a name such as `for_each` would match nearly every description.
        let words = || query.split([' ', ',', '`']).filter(|word| !word.is_empty());
        let is_list_of_names = words()
            .all(|word| own.iter().any(|(spec, summary)| spec.name == word || self.label(spec, *summary) == word));
        let query = if is_list_of_names { format!("select:{}", words().join(",")) } else { query };
        let (mut names, notes) = self.remote.as_ref().map(|remote| remote.search(&query)).unwrap_or_default();
        let found = search::find(own.iter().copied(), &query, |(spec, summary)| Words {
            name: &spec.name,
            other_names: Vec::new(),
            about: vec![&spec.description, summary.unwrap_or_default()],
        });
        let selected: Vec<&str> = query.strip_prefix("select:").into_iter().flat_map(|list| list.split(',')).collect();
        let labels =
            found.iter().map(|(spec, summary)| self.label(spec, *summary)).chain(selected.iter().map(|it| it.trim()));
        for label in labels.unique() {
            let group = own.iter().filter(|(spec, summary)| self.label(spec, *summary) == label);
            names.extend(group.map(|(spec, _)| spec.name.clone()));
        }
        if names.is_empty() {
            let all: Vec<&str> = own.iter().map(|(spec, _)| &*spec.name).collect();
            let list = if all.is_empty() { String::new() } else { format!(" There are: {}", all.join(", ")) };
            return Ok((prompt!("no_tools") + &list).into());
        }
        let text = format!("You can now call: {}{notes}", names.join(", "));
        Ok(ToolOutput { effect: Some(Effect::Promoted(names)), ..text.into() })
    }
}
