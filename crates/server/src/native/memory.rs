//! The caller's memory, personal or within a project: its facts, its search and its switch.

use chital_protocol::Fact;
use chital_service::{
    memory::{Draft, Hit, MAX_HITS, Search},
    store::memory::Memories,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{Api, Call, Error, Json, Query, Result};

pub fn routes(api: &mut Api) {
    api.section("Memory");
    api.member("GET /api/v1/memory/facts", "The caller's facts, with their history", facts);
    api.member("POST /api/v1/memory/facts", "Add a fact", add);
    api.member("PATCH /api/v1/memory/facts/{fact_id}", "Correct a fact. The correction has a new id", correct);
    api.member("DELETE /api/v1/memory/facts/{fact_id}", "Forget a fact", forget);
    api.member("DELETE /api/v1/memory", "Forget all facts and turns", clear);
    api.member("GET /api/v1/memory/export", "The facts, their history and the turns", export);
    api.member("GET /api/v1/memory/search", "Search the facts and all that was said", search);
    api.member(
        "GET /api/v1/memory/enabled",
        "Whether memory is on, for the server and for the caller",
        async |call: Call, ()| is_enabled(&call).await.map(Json),
    );
    api.member("PUT /api/v1/memory/enabled", "Switch the caller's memory on or off", switch);
}

/// The caller's personal memory.
pub fn memories(call: &Call) -> Result<Memories> {
    Ok(call.store().memories(call.owner()?))
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct MemoryScope {
    /// The caller's own memory within this project, and not their personal memory.
    project: Option<String>,
    /// The facts that the project's members share.
    #[serde(default)]
    shared: bool,
}

impl MemoryScope {
    async fn memories(&self, call: &Call) -> Result<Memories> {
        Ok(call.store().find_memories(call.owner()?, self.project.as_deref(), self.shared).await?)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct FactText {
    content: Option<String>,
    category: Option<String>,
    confidence: Option<f64>,
    /// The new fact supersedes the one that has this key.
    key: Option<String>,
}

async fn save(call: &Call, memories: &Memories, fact: FactText, old: Option<Fact>) -> Result<Json<Fact>> {
    let FactText { content, category, confidence, key } = fact;
    let text = content.or(old.as_ref().map(|old| old.text.clone())).unwrap_or_default();
    let draft = Draft { text, category, key, agent: None, confidence, replaces: old.into_iter().collect() };
    Ok(Json(call.runner.memory.add(memories, draft, "manual").await?.fact))
}

fn missing() -> Error {
    Error::not_found("there is no such fact")
}

pub async fn add(call: Call, (Query(scope), Json(fact)): (Query<MemoryScope>, Json<FactText>)) -> Result<Json<Fact>> {
    save(&call, &scope.memories(&call).await?, fact, None).await
}

pub async fn correct(
    call: Call,
    (Query(scope), Json(fact)): (Query<MemoryScope>, Json<FactText>),
) -> Result<Json<Fact>> {
    let memories = scope.memories(&call).await?;
    let old = memories.current_fact(call.name("fact_id")).await?.ok_or_else(missing)?;
    save(&call, &memories, fact, Some(old)).await
}

pub async fn forget(call: Call, Query(scope): Query<MemoryScope>) -> Result<()> {
    let memories = scope.memories(&call).await?;
    let fact = memories.fact(call.name("fact_id")).await?.ok_or_else(missing)?;
    Ok(call.runner.memory.forget(&memories, &fact).await?)
}

async fn clear(call: Call, Query(scope): Query<MemoryScope>) -> Result<()> {
    let memories = scope.memories(&call).await?;
    let cleared = if scope.project.is_some() { memories.clear().await } else { memories.clear_everywhere().await };
    Ok(cleared?)
}

pub async fn is_enabled(call: &Call) -> Result<bool> {
    Ok(call.runner.config.memory.enabled && memories(call)?.is_on().await?)
}

async fn facts(call: Call, Query(scope): Query<MemoryScope>) -> Result<Json<Vec<Fact>>> {
    Ok(Json(scope.memories(&call).await?.facts(true).await?))
}

async fn export(call: Call, Query(scope): Query<MemoryScope>) -> Result<Json<Value>> {
    Ok(Json(json!(call.runner.memory.export(&scope.memories(&call).await?).await?)))
}

#[derive(Deserialize, JsonSchema)]
struct MemoryQuery {
    query: String,
    limit: Option<u16>,
    /// The caller's own memory within this project, and not their personal memory.
    project: Option<String>,
    /// The facts that the project's members share.
    #[serde(default)]
    shared: bool,
}

async fn search(call: Call, Query(asked): Query<MemoryQuery>) -> Result<Json<Vec<Hit>>> {
    let MemoryQuery { query, limit, project, shared } = asked;
    let memories = MemoryScope { project, shared }.memories(&call).await?;
    let limit = MAX_HITS.min(limit.unwrap_or(10).into());
    let search = Search { patience: std::time::Duration::from_secs(5), ..Search::new(&query, limit) };
    Ok(Json(call.runner.memory.search(&memories, search, &|_| {}).await?))
}

async fn switch(call: Call, Json(is_on): Json<bool>) -> Result<()> {
    Ok(memories(&call)?.switch(is_on).await?)
}
