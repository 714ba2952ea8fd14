//! The caller's memory, as DeerFlow's document.

use chital_protocol::Fact;
use chital_service::{blocking, memory::import::Contents};
use serde_json::{Value, json};

use crate::{
    http::{Api, Call, Error, Json, Query, Result},
    native::memory::{self, FactText, MemoryScope, memories},
};

const SECTIONS: [(&str, [&str; 3]); 2] = [
    ("user", ["workContext", "personalContext", "topOfMind"]),
    ("history", ["recentMonths", "earlierContext", "longTermBackground"]),
];

pub fn routes(api: &mut Api) {
    api.member("GET /api/memory", "The caller's facts, as DeerFlow's document", document);
    api.member("GET /api/memory/export", "The same", document);
    api.member("POST /api/memory/reload", "The same", document);
    api.member("DELETE /api/memory", "Forget all facts and turns", clear);
    api.member("POST /api/memory/import", "Add what DeerFlow's document or Chital's export holds", import);
    api.member("POST /api/memory/facts", "Add a fact", add);
    api.member("PATCH /api/memory/facts/{fact_id}", "Correct a fact. The correction has a new id", correct);
    api.member("DELETE /api/memory/facts/{fact_id}", "Forget a fact", forget);
    api.member("GET /api/memory/config", "Memory's settings", config);
    api.member("GET /api/memory/status", "The settings and the document", status);
}

async fn document(call: Call, (): ()) -> Result<Json<Value>> {
    let mut facts = memories(&call)?.facts(false).await?;
    let mut document =
        json!({"version": "1.0", "lastUpdated": facts.first().map_or(json!(""), |fact| json!(fact.time))});
    for (group, name) in SECTIONS.iter().flat_map(|(group, names)| names.map(|name| (*group, name))) {
        let place = facts.iter().position(|fact| fact.agent.is_none() && fact.key == Some(format!("{group}.{name}")));
        let summary =
            place.map(|place| facts.remove(place)).map(|fact| json!({"summary": fact.text, "updatedAt": fact.time}));
        document[group][name] = summary.unwrap_or_else(|| json!({"summary": "", "updatedAt": ""}));
    }
    let fact = |Fact { id, text, category, source, time, confidence, key, agent, .. }| {
        let source =
            source.split_once(':').map_or(if source == "manual" { "manual" } else { "import" }, |(_, thread)| thread);
        let mut fact = json!({"id": id, "content": text, "category": category, "confidence": confidence.unwrap_or(1.0), "createdAt": time, "source": source});
        for (name, own) in [("key", key), ("agent", agent)] {
            if let Some(own) = own {
                fact[name] = own.into();
            }
        }
        fact
    };
    document["facts"] = facts.into_iter().map(fact).collect();
    Ok(Json(document))
}

async fn clear(call: Call, (): ()) -> Result<Json<Value>> {
    memories(&call)?.clear_everywhere().await?;
    document(call, ()).await
}

async fn import(call: Call, Json(given): Json<Value>) -> Result<Json<Value>> {
    let contents = blocking(move || Contents::read_from(given.to_string().as_bytes())).await?;
    if let Some(fault) = contents.faults.first() {
        return Err(Error::invalid(format!("nothing was imported, because of {fault}")));
    }
    call.runner.memory.import(&memories(&call)?, contents, &|_| {}).await?;
    document(call, ()).await
}

async fn add(call: Call, fact: Json<FactText>) -> Result<Json<Value>> {
    memory::add(call.clone(), (Query(MemoryScope::default()), fact)).await?;
    document(call, ()).await
}

async fn correct(call: Call, fact: Json<FactText>) -> Result<Json<Value>> {
    memory::correct(call.clone(), (Query(MemoryScope::default()), fact)).await?;
    document(call, ()).await
}

async fn forget(call: Call, (): ()) -> Result<Json<Value>> {
    memory::forget(call.clone(), Query(MemoryScope::default())).await?;
    document(call, ()).await
}

async fn config(call: Call, (): ()) -> Result<Json<Value>> {
    let enabled = memory::is_enabled(&call).await?;
    let tokens = call.runner.config.memory.recall_tokens;
    Ok(Json(json!({"enabled": enabled, "injection_enabled": tokens > 0, "max_injection_tokens": tokens})))
}

async fn status(call: Call, (): ()) -> Result<Json<Value>> {
    let Json(config) = config(call.clone(), ()).await?;
    Ok(Json(json!({"config": config, "data": document(call, ()).await?.0})))
}
