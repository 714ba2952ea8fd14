//! Searching a project's files, and the state of its index.

use std::time::Duration;

use chital_service::search::{IndexState, MAX_PROJECT_HITS, ProjectHits, ProjectSearch, UnreadableFile};
use schemars::JsonSchema;
use serde::Deserialize;

use super::projects::project;
use crate::http::{Api, Call, Json, Query, Result};

/// How long a search waits for files that are not indexed yet.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_LISTED: u32 = 1000;

pub fn routes(api: &mut Api) {
    api.section("Project search");
    api.member("GET /api/v1/projects/{project}/search", "Passages of its files, by keywords and by meaning", search);
    api.member("GET /api/v1/projects/{project}/index", "How far its files are indexed", state);
    api.member(
        "GET /api/v1/projects/{project}/index/unreadable",
        "The files that search cannot read, and why",
        unreadable,
    );
    api.member("POST /api/v1/projects/{project}/index/retry", "Try those files again", retry);
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    query: String,
    /// 10 by default, and at most 100.
    limit: Option<usize>,
    /// Only in this folder or file.
    folder: Option<String>,
}

async fn search(call: Call, Query(Wanted { query, limit, folder }): Query<Wanted>) -> Result<Json<ProjectHits>> {
    let search = ProjectSearch::new(&query, limit.unwrap_or(10).min(MAX_PROJECT_HITS));
    let search = ProjectSearch { folder: folder.as_deref(), patience: PATIENCE, ..search };
    Ok(Json(call.runner.search_project(&project(&call).await?, search, &|_| {}).await?))
}

async fn state(call: Call, (): ()) -> Result<Json<IndexState>> {
    Ok(Json(call.runner.index_state(&project(&call).await?).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The last path of the page before.
    #[serde(default)]
    after: String,
    /// At most 1,000, which is the default.
    limit: Option<u32>,
}

async fn unreadable(call: Call, Query(Page { after, limit }): Query<Page>) -> Result<Json<Vec<UnreadableFile>>> {
    let limit = limit.unwrap_or(MAX_LISTED).min(MAX_LISTED);
    Ok(Json(call.runner.unreadable_files(&project(&call).await?, &after, limit).await?))
}

async fn retry(call: Call, (): ()) -> Result<Json<IndexState>> {
    let project = project(&call).await?;
    call.runner.retry_unreadable_files(&project).await?;
    Ok(Json(call.runner.index_state(&project).await?))
}
