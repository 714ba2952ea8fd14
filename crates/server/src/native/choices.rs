//! What a run can be given, and the one run that needs no model.

use axum::http::StatusCode;
use chital_service::{Command, RunRequest, WhenBusy, demo, models::ModelFacts, new_id};
use schemars::JsonSchema;
use serde::Serialize;

use super::{threads::CreatedThread, uploads::keep_bytes};
use crate::http::{Api, Call, Json, Result};

pub fn routes(api: &mut Api) {
    api.member("GET /api/v1/choices", "The models, profiles and agents that a run can have", choices);
    api.member("POST /api/v1/demo", "Start a thread whose model is a recording", play);
}

#[derive(Serialize, JsonSchema)]
struct Choices {
    /// The first is the default.
    models: Vec<ModelChoice>,
    profiles: Vec<String>,
    agents: Vec<AgentChoice>,
    max_upload_mb: u32,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AvailableModel")]
struct ModelChoice {
    name: String,
    /// These two are None if it cannot be used as it is configured.
    context_window: Option<u32>,
    facts: Option<ModelFacts>,
    /// The names of renamed and removed models that lead to it.
    former_names: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct AgentChoice {
    name: String,
    description: String,
}

async fn choices(call: Call, (): ()) -> Result<Json<Choices>> {
    let (runner, mut models) = (call.own_runner().await?, Vec::new());
    for config in runner.model_configs().await {
        let name = config.name().to_owned();
        let facts = runner.model(Some(name.clone())).await.ok().map(|model| model.facts());
        let context_window = facts.as_ref().map(|facts| facts.context_window);
        models.push(ModelChoice { former_names: runner.config.former_names_of(&name), name, context_window, facts });
    }
    let agents = runner.config.agent_types().into_iter();
    let agents = agents.map(|(name, it)| AgentChoice { name, description: it.description.unwrap_or_default() });
    let (profiles, max_upload_mb) = (runner.config.profile_names(), runner.config.server.max_upload_mb);
    Ok(Json(Choices { models, profiles, agents: agents.collect(), max_upload_mb }))
}

async fn play(call: Call, (): ()) -> Result<(StatusCode, Json<CreatedThread>)> {
    let request = RunRequest { without_memory: true, ..demo::request(&call.runner).await? };
    let thread = call.find_or_create_thread(&new_id()).await?;
    thread.move_to(None).await?;
    keep_bytes(&call, &thread, vec![(demo::UPLOAD.0.into(), demo::UPLOAD.1.into())]).await?;
    call.execute(&thread, Command::queue(request, WhenBusy::Enqueue)).await?;
    Ok((StatusCode::ACCEPTED, Json(CreatedThread { thread_id: thread.id().clone() })))
}
