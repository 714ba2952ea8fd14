//! What a route takes and gives. Each shape reads or writes itself, and describes itself for the OpenAPI document.

use axum::{
    body::Body,
    extract::{FromRequest, Multipart, Request},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use chital_protocol::ErrorCode;
use futures::StreamExt;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Call, Error, Result};

const MAX_BODY_BYTES: u64 = 32_000_000;
/// The limit on routes that need no sign-in.
const MAX_PUBLIC_BODY_BYTES: u64 = 16_000;
const CHUNK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

pub trait Input: Sized + Send + 'static {
    fn read(call: &Call, body: Body) -> impl Future<Output = Result<Self>> + Send;
    fn describe(generator: &mut SchemaGenerator, operation: &mut Value);
}

pub trait Output: Send + 'static {
    fn respond(self) -> Response;
    fn describe(generator: &mut SchemaGenerator, operation: &mut Value);
}

pub struct Json<T>(pub T);
pub struct Query<T>(pub T);
pub struct Form<T>(pub T);
/// A multipart body, limited by `server.max_upload_mb`.
pub struct Upload(pub Multipart);

/// A switch in a query, as any client writes it.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "bool")]
pub struct Flag(pub bool);

impl TryFrom<String> for Flag {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(Self(true)),
            "" | "0" | "false" | "no" | "off" => Ok(Self(false)),
            _ => Err("expected true or false"),
        }
    }
}

async fn bytes(call: &Call, body: Body) -> Result<Bytes> {
    read_body(call, body, if call.is_public { MAX_PUBLIC_BODY_BYTES } else { MAX_BODY_BYTES }).await
}

/// Reads a whole body, and refuses one of more than `limit` bytes.
pub async fn read_body(call: &Call, body: Body, limit: u64) -> Result<Bytes> {
    let stated: u64 = call.header(header::CONTENT_LENGTH).and_then(|length| length.parse().ok()).unwrap_or(0);
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while stated.max(bytes.len() as u64) <= limit {
        match tokio::time::timeout(CHUNK_TIMEOUT, chunks.next()).await {
            Ok(Some(Ok(chunk))) => bytes.extend_from_slice(&chunk),
            Ok(None) => return Ok(bytes.into()),
            Ok(Some(Err(_))) | Err(_) => return Err(Error::new(ErrorCode::BadRequest, "the body broke off")),
        }
    }
    Err(Error::too_large("a request's body", limit))
}

fn body_of(media_type: &str, schema: impl Serialize) -> Value {
    json!({"required": true, "content": {media_type: {"schema": schema}}})
}

impl Input for () {
    async fn read(_: &Call, _: Body) -> Result<Self> {
        Ok(())
    }

    fn describe(_: &mut SchemaGenerator, _: &mut Value) {}
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Json<T> {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let bytes = bytes(call, body).await?;
        let text = chital_service::files::encoding::decode_utf8(&bytes);
        let text = text.ok_or_else(|| Error::invalid("the body is not JSON in UTF-8"))?;
        let value: Value = serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text })
            .map_err(|error| Error::invalid(format!("the body is not JSON in UTF-8: {error}")))?;
        serde_path_to_error::deserialize(value).map(Self).map_err(Error::invalid)
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        operation["requestBody"] = body_of("application/json", generator.subschema_for::<T>());
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    async fn read(call: &Call, _: Body) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&call.head.uri);
        query.map(|query| Self(query.0)).map_err(|error| Error::invalid(error.body_text()))
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        let schema = T::json_schema(generator).to_value();
        let parameter = |(name, own): (&String, &Value)| {
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
            json!({"name": name, "in": "query", "required": required, "schema": own})
        };
        operation["parameters"] = schema["properties"].as_object().into_iter().flatten().map(parameter).collect();
    }
}

impl<Q: DeserializeOwned + JsonSchema + Send + 'static, B: Input> Input for (Query<Q>, B) {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        Ok((Query::read(call, Body::empty()).await?, B::read(call, body).await?))
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        Query::<Q>::describe(generator, operation);
        B::describe(generator, operation);
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Form<T> {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let request = Request::from_parts(call.head.clone(), bytes(call, body).await?.into());
        let form = axum::Form::from_request(request, &()).await;
        form.map(|form| Self(form.0)).map_err(|error| Error::invalid(error.body_text()))
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        operation["requestBody"] = body_of("application/x-www-form-urlencoded", generator.subschema_for::<T>());
    }
}

impl Input for Upload {
    async fn read(call: &Call, body: Body) -> Result<Self> {
        let mut request = Request::from_parts(call.head.clone(), body);
        let limit = call.runner.config.server.max_upload_mb as usize * 1_000_000;
        axum::extract::DefaultBodyLimit::max(limit + 100_000).apply(&mut request);
        Multipart::from_request(request, &()).await.map(Self).map_err(|error| Error::invalid(error.body_text()))
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        let files = json!({"type": "array", "items": {"type": "string", "format": "binary"}});
        operation["requestBody"] =
            body_of("multipart/form-data", json!({"type": "object", "properties": {"files": files}}));
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for Json<T> {
    fn respond(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(&self.0).unwrap_or_default()).into_response()
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        let content = json!({"application/json": {"schema": generator.subschema_for::<T>()}});
        operation["responses"]["2XX"] = json!({"description": "Done", "content": content});
    }
}

impl<T: Output> Output for (StatusCode, T) {
    fn respond(self) -> Response {
        (self.0, self.1.respond()).into_response()
    }

    fn describe(generator: &mut SchemaGenerator, operation: &mut Value) {
        T::describe(generator, operation);
    }
}

impl Output for () {
    fn respond(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["204"] = json!({"description": "Done"});
    }
}

impl Output for Response {
    fn respond(self) -> Response {
        self
    }

    fn describe(_: &mut SchemaGenerator, operation: &mut Value) {
        operation["responses"]["2XX"] = json!({"description": "As the summary says"});
    }
}
