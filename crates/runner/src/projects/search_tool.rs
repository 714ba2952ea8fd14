//! The tool with which an agent searches its project's files. Each hit comes with the link that cites it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_agent::{Arguments, Concurrency, Tool, ToolContext, ToolError, ToolOutput, prompt};
use chital_projects::{checkout::Pull, citation::Citation, paths};
use chital_protocol::{ToolSpec, Verdict, text};
use chital_store::projects::Project;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Environment, Runner,
    project_search::{MAX_PROJECT_HITS, ProjectHit, ProjectHits, ProjectSearch},
};

pub(crate) const NAME: &str = "project_search";
const DEFAULT_HITS: usize = 8;
const MAX_HITS: usize = 30;

pub(crate) struct SearchTool {
    pub runner: Arc<Runner>,
    pub environment: Arc<Environment>,
    pub project: Project,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    query: String,
    /// Search only below this folder
    folder: Option<String>,
    limit: Option<usize>,
}

#[async_trait]
impl Tool for SearchTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(NAME, prompt!("project_search"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        (self.project.file_count == 0).then_some("search the project's files")
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::ReadOnly
    }

    /// The first search may have to download a model.
    fn deadline(&self) -> Duration {
        Duration::from_secs(1800)
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { query, folder, limit } = arguments.parse()?;
        if query.trim().is_empty() {
            return Err("give a `query`".into());
        }
        let (folder, limit) =
            (paths::checked_folder(&folder.unwrap_or_default())?, limit.unwrap_or(DEFAULT_HITS).clamp(1, MAX_HITS));
        let (project, policy) = (self.project.refreshed().await?, &context.pass.rights.policy);
        let place = policy.read(paths::mounted(&folder).trim_end_matches('/'));
        if place.verdict != Verdict::Allow && !policy.leads_to_readable(&place.subject) {
            return Err(format!("the rule `{}` does not let you read {}", place.rule, place.subject).into());
        }
        // The agent may go on to open a hit that was added after its run began.
        self.environment.refresh_project(Some(&project), Pull::NewFiles, &context.stop).await?;

        // Rules may hide some of the best hits.
        let wanted = if policy.rule_roots().next().is_some() { MAX_PROJECT_HITS } else { limit };
        let (runner, writer, agent) = (self.runner.clone(), context.writer.clone(), context.agent);
        // Indexing holds transactions, which an agent's own future must not do.
        let search = AbortOnDropHandle::new(tokio::spawn(async move {
            let search = ProjectSearch { folder: Some(&folder), ..ProjectSearch::new(&query, wanted) };
            runner.search_project(&project, search, &|delta| writer.tell(agent, delta)).await
        }));
        let found = context.stop.run_until_cancelled(search).await.ok_or("it was stopped before it had finished")?;
        let ProjectHits { hits, index } = found??;

        let is_readable = |hit: &&ProjectHit| policy.read(&paths::mounted(&hit.path)).verdict == Verdict::Allow;
        let (mut parts, mut room) = (Vec::new(), context.max_bytes.saturating_sub(500));
        for part in hits.iter().filter(is_readable).take(limit).map(describe) {
            let Some(left) = room.checked_sub(part.len() + 2).or(parts.is_empty().then_some(0)) else { break };
            room = left;
            parts.push(part);
        }
        parts.extend(parts.is_empty().then(|| prompt!("project_search_no_hits")));
        parts.extend(index.note());
        Ok(parts.join("\n\n").into())
    }
}

fn describe(hit: &ProjectHit) -> String {
    let [first, last] = hit.lines;
    let link = Citation { path: hit.path.clone(), revision: Some(hit.revision), lines: Some(first..=last) };
    let name = text::one_line(hit.path.rsplit('/').next().unwrap_or_default(), 100).replace(['[', ']'], " ");
    let page = hit.page.map(|page| format!(", p. {page}")).unwrap_or_default();
    let heading =
        hit.heading.as_ref().map(|heading| format!(" under: {}", text::one_line(heading, 100))).unwrap_or_default();
    let columns = hit.columns.as_ref().map(|columns| format!("{columns}\n")).unwrap_or_default();
    format!("[{name}{page}]({link}){heading}\n{columns}{}", hit.text.trim_end())
}
