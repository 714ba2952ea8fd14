//! A thread's or a project's PDF and Office files, converted so that a browser can show them. Each conversion runs in a
//! sandbox.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::ErrorCode;
use chital_service::{
    blocking,
    documents::{self, Comparison, Document, Failure, Fault, Grid, Layout, MAX_INPUT_BYTES},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{files, projects, timeline::Step};
use crate::http::{Api, Call, Error, Json, Query, Result};

pub fn routes(api: &mut Api) {
    api.member(
        "GET /api/v1/threads/{thread_id}/document/layout",
        "A document's pages with their lines of text, and the faults that show on them",
        layout,
    );
    api.member("GET /api/v1/threads/{thread_id}/document/page", "One of those pages, as a PNG", page);
    api.member("GET /api/v1/threads/{thread_id}/document/cells", "The cells of a workbook's sheets", cells);
    api.member(
        "GET /api/v1/threads/{thread_id}/document/changes",
        "How a document's text differs from another's",
        changes,
    );
}

pub fn project_routes(api: &mut Api) {
    api.member("GET /api/v1/projects/{project}/document/layout", "A document's pages, as for a thread's file", layout);
    api.member("GET /api/v1/projects/{project}/document/page", "One of those pages, as a PNG", page);
    api.member("GET /api/v1/projects/{project}/document/cells", "The cells of a workbook's sheets", cells);
    api.member("GET /api/v1/projects/{project}/document/changes", "How two versions differ in their text", changes);
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// Such as `outputs/review.pptx`.
    path: String,
    /// Of a thread's file: after this step, and not now.
    at: Option<Step>,
    /// Of a project's file: this version, and not the current one.
    revision: Option<i64>,
    /// Of a workbook, only this sheet, or a range such as `Sales!A1:H60`.
    sheet: Option<String>,
    /// The page to draw, counted from 1.
    page: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct Versions {
    path: String,
    at: Option<Step>,
    revision: Option<i64>,
    /// The file to compare it with. The default is the same file.
    base: Option<String>,
    /// That file after this step, and not now.
    base_at: Option<Step>,
    /// In a project, that file's version.
    base_revision: Option<i64>,
}

async fn layout(call: Call, Query(Wanted { path, at, revision, sheet, .. }): Query<Wanted>) -> Result<Json<Layout>> {
    let document = open(&call, &path, at, revision).await?;
    Ok(Json(call.runner.previews().await.render(&document, sheet.as_deref()).await.map_err(refusal)?.layout))
}

async fn page(call: Call, Query(Wanted { path, at, revision, sheet, page }): Query<Wanted>) -> Result<Response> {
    let (document, converter) = (open(&call, &path, at, revision).await?, call.runner.previews().await);
    let rendering = converter.render(&document, sheet.as_deref()).await.map_err(refusal)?;
    let page = Some(page.unwrap_or(1)).filter(|page| (1..=rendering.layout.count).contains(page));
    let png = converter.page(&rendering, page.ok_or_else(|| Error::not_found("the document has no such page"))?).await;
    Ok(([(header::CONTENT_TYPE, "image/png")], png.map_err(refusal)?).into_response())
}

async fn cells(call: Call, Query(Wanted { path, at, revision, .. }): Query<Wanted>) -> Result<Json<Grid>> {
    let workbook = open(&call, &path, at, revision).await?;
    Ok(Json(call.runner.previews().await.grid(&workbook).await.map_err(refusal)?))
}

async fn changes(call: Call, Query(versions): Query<Versions>) -> Result<Json<Comparison>> {
    let Versions { path, at, revision, base, base_at, base_revision } = versions;
    let converter = call.runner.previews().await;
    let text =
        async |path: &str, at, revision| converter.text(&open(&call, path, at, revision).await?).await.map_err(refusal);
    let (old, new) =
        tokio::try_join!(text(base.as_deref().unwrap_or(&path), base_at, base_revision), text(&path, at, revision))?;
    Ok(Json(blocking(move || documents::compare(&old, &new)).await))
}

/// Opens a file of the thread or the project that the route names.
async fn open(call: &Call, path: &str, at: Option<Step>, revision: Option<i64>) -> Result<Document> {
    let (holder, source) = match (call.name("project").is_empty(), &at, revision) {
        (true, _, None) => (call.thread()?.clone(), files::open(call, call.thread()?, path, Step::id(at)?).await?),
        (false, None, _) => projects::open(&projects::project(call).await?, path, revision).await?,
        _ => return Err(Error::invalid("`at` is for a thread's file, and `revision` for a project's")),
    };
    let size = source.size();
    if size > MAX_INPUT_BYTES {
        return Err(Error::too_large("a document", MAX_INPUT_BYTES));
    }
    let bytes =
        axum::body::to_bytes(source.body(&holder, 0..size).await?, usize::MAX).await.map_err(Error::internal)?;
    Document::new(path, bytes.into()).await.ok_or_else(|| Error::invalid("the file is not a PDF or an Office file"))
}

fn refusal(Failure { fault, message }: Failure) -> Error {
    match fault {
        Fault::MissingProgram => Error::new(ErrorCode::Unavailable, message).with_status(StatusCode::NOT_IMPLEMENTED),
        Fault::Damage | Fault::Other => Error::invalid(message),
    }
}
