//! Files that wait for a thread's next message.

use std::io::Write;

use axum::extract::multipart::MultipartError;
use chital_service::{
    id_for,
    store::Thread,
    uploads::{self, Incoming},
};
use schemars::JsonSchema;
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::http::{Api, Call, Error, Json, Result, Upload};

/// The most files that one request may upload.
pub const MAX_FILES: usize = 100;

pub fn routes(api: &mut Api) {
    api.member("POST /api/v1/threads/{thread_id}/uploads", "Upload files for the thread's next message", upload);
    api.member("DELETE /api/v1/threads/{thread_id}/uploads/{filename}", "Remove one that no message has taken", remove);
}

/// The most that one request may upload.
pub fn max_bytes(call: &Call) -> u64 {
    u64::from(call.runner.config.server.max_upload_mb) * 1_000_000
}

#[derive(Serialize, JsonSchema)]
pub struct UploadedFile {
    /// It has a number if its own name was taken.
    pub filename: String,
    pub size: u64,
}

#[derive(Serialize, JsonSchema)]
struct Uploaded {
    files: Vec<UploadedFile>,
}

async fn upload(call: Call, files: Upload) -> Result<Json<Uploaded>> {
    Ok(Json(Uploaded { files: receive(&call, files).await?.1 }))
}

async fn remove(call: Call, (): ()) -> Result<()> {
    let was_waiting = uploads::withdraw(&call.runner, call.thread()?, call.name("filename")).await?;
    was_waiting.then_some(()).ok_or_else(|| Error::not_found("no upload of this name waits for a message"))
}

/// Stores the files as uploads, and returns the names that they got.
pub async fn keep_bytes(call: &Call, thread: &Thread, files: Vec<(String, Vec<u8>)>) -> Result<Vec<String>> {
    let fill = |(name, bytes): (String, Vec<u8>)| {
        let mut file = Incoming::of(&call.runner.home, thread).begin()?;
        file.write_all(&bytes).map(|()| (name, file)).map_err(Error::internal)
    };
    let filled = files.into_iter().map(fill).collect::<Result<Vec<_>>>()?;
    if filled.is_empty() { Ok(Vec::new()) } else { Ok(call.service().keep_uploads(thread, filled).await?) }
}

/// Keeps all of the request's files or none, for the thread that the path names. That is made if there is none.
pub async fn receive(call: &Call, parts: Upload) -> Result<(Thread, Vec<UploadedFile>)> {
    check_length(call)?;
    let thread = call.find_or_create_thread(call.name("thread_id")).await?;
    let filled = read_files(call, parts, || Ok(Incoming::of(&call.runner.home, &thread).begin()?)).await?;
    let sizes: Vec<u64> = filled.iter().map(|(_, file)| file.as_file().metadata().map_or(0, |it| it.len())).collect();
    // Uploads have keys of their own, so that a client may give one key to a message and to its files.
    let key = call.idempotency_key().map(|key| id_for(&["upload", thread.owner().as_str(), key]));
    let names = call.service().keep_uploads_once(&thread, filled, key.as_deref()).await?;
    let files = names.into_iter().zip(sizes).map(|(filename, size)| UploadedFile { filename, size }).collect();
    Ok((thread, files))
}

/// Writes each of the request's files into one that `begin` makes, and returns those with the names that were sent.
pub async fn read_files(
    call: &Call,
    Upload(mut parts): Upload,
    begin: impl Fn() -> Result<NamedTempFile>,
) -> Result<Vec<(String, NamedTempFile)>> {
    check_length(call)?;
    let broken = |error: MultipartError| match error.status().as_u16() {
        413 => Error::too_large("an upload", max_bytes(call)),
        _ => Error::invalid(error.body_text()),
    };
    let unwritten = |source| chital_service::Error::Write { path: "an upload".into(), source };
    let mut filled = Vec::new();
    while let Some(mut part) = parts.next_field().await.map_err(broken)? {
        let Some(name) = part.file_name().map(String::from) else { continue };
        if filled.len() == MAX_FILES {
            return Err(Error::invalid(format!("a request has at most {MAX_FILES} files")));
        }
        let file = begin()?;
        let mut out = tokio::fs::File::from_std(file.reopen().map_err(unwritten)?);
        while let Some(chunk) = part.chunk().await.map_err(broken)? {
            out.write_all(&chunk).await.map_err(unwritten)?;
        }
        out.flush().await.map_err(unwritten)?;
        filled.push((name, file));
    }
    if filled.is_empty() { Err(Error::invalid("the request has no file")) } else { Ok(filled) }
}

/// Refuses a request that says that it is too large, before any of it is read.
fn check_length(call: &Call) -> Result<()> {
    let stated = call.header("content-length").and_then(|length| length.parse::<u64>().ok());
    match stated.is_some_and(|length| length > max_bytes(call) + 100_000) {
        true => Err(Error::too_large("an upload", max_bytes(call))),
        false => Ok(()),
    }
}
