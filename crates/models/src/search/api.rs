//! The plain search APIs of DeepSeek, Kimi and GLM, which take the model's key and involve no model.

use std::time::Duration;

use chital_http::Clients;
use serde_json::{Value, json};

use super::Hit;
use crate::{
    ErrorKind, ModelError, Provider, endpoint::Endpoint, providers::MAINLAND, settings::Settings, wire::Lenient,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 10 << 20;

pub struct SearchApi {
    route: &'static str,
    /// The request's fields for the query and for the number of hits, and the answer's field for the hits.
    fields: [&'static str; 3],
    /// GLM's name for the engine.
    engine: Option<&'static str>,
    max_query_chars: usize,
    /// The list price of one search, in US dollars.
    pub fee: f64,
}

impl SearchApi {
    pub fn of(settings: &Settings) -> Option<Self> {
        let api = |route, fields, fee| Self { route, fields, engine: None, max_query_chars: usize::MAX, fee };
        let glm = |engine, fee| Self {
            engine: Some(engine),
            ..api("/web_search", ["search_query", "count", "search_result"], fee)
        };
        Some(match settings.vendor? {
            Provider::Deepseek => {
                Self { max_query_chars: 128, ..api("/tools/search", ["query", "count", "results"], 0.000_75) }
            }
            Provider::Moonshot => api("/tools/search", ["text_query", "limit", "search_results"], 0.002),
            Provider::Glm => match Provider::Glm.region_at(settings.url.host_str()?) {
                Some(MAINLAND) => glm("search_std", 0.001_5),
                _ => glm("search-prime", 0.01),
            },
            _ => return None,
        })
    }

    pub async fn search(
        &self,
        query: &str,
        count: usize,
        settings: &Settings,
        endpoint: &Endpoint,
        clients: &Clients,
    ) -> Result<Vec<Hit>, ModelError> {
        if query.chars().count() > self.max_query_chars {
            let message = format!("it takes queries of up to {} characters", self.max_query_chars);
            return Err(ModelError::new(ErrorKind::Unavailable, message));
        }
        let ([query_field, count_field, hits_field], endpoint) = (self.fields, endpoint.beside(self.route));
        let mut body = json!({query_field: query, count_field: count});
        if let Some(engine) = self.engine {
            body["search_engine"] = engine.into();
        }
        let answer = endpoint.post_json::<Value>(clients, &body, TIMEOUT, MAX_BYTES).await;
        let answer = answer.map_err(|it| it.into_error(settings, &endpoint, false))?;
        let hit = |entry: &Value| {
            let either = |keys: [&str; 2]| keys.iter().find_map(|key| entry[key].as_str()).unwrap_or_default().into();
            Hit {
                url: either(["url", "link"]),
                title: entry["title"].text().into(),
                snippet: either(["snippet", "content"]),
            }
        };
        Ok(answer[hits_field].list().iter().map(hit).collect())
    }
}
