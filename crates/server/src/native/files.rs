//! A thread's files. They are read from the journal, so no link can lead a request out, and are served so that no
//! script in them can act as the user.

use std::{io::SeekFrom, ops::Range};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use chital_protocol::{Area, CHUNK_BYTES, Content, Entry, FilePath, StepId};
use chital_service::{
    files::Tree,
    history::{self, Snapshot},
    store::Thread,
    uploads::{self, Upload},
};
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;

use super::timeline::Step;
use crate::http::{Api, Call, Error, Flag, Json, Query, Result};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const TEXT_BYTES: u64 = 2_000_000;
/// A file that is served under this policy has no origin, runs no script and loads nothing.
const INERT: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; media-src 'self'; frame-ancestors 'self'";

pub fn routes(api: &mut Api) {
    api.member("GET /api/v1/threads/{thread_id}/files", "The thread's files, now or after a step", listing);
    api.member(
        "GET /api/v1/threads/{thread_id}/files/{*path}",
        "One of them, such as outputs/report.md. It takes Range",
        file,
    );
}

#[derive(Serialize, JsonSchema)]
pub struct FileInfo {
    pub path: String,
    /// None if snapshots do not hold it.
    pub size: Option<u64>,
    pub url: String,
    pub presented: bool,
}

pub fn escaped(path: &str) -> String {
    percent_encode(path.as_bytes(), IN_PATH).to_string()
}

pub fn list(files: &Tree, presented: &[FilePath], base: &str, is_wanted: impl Fn(&FilePath) -> bool) -> Vec<FileInfo> {
    let info = |(path, entry): (&FilePath, &Entry)| {
        let size = match entry {
            Entry::File { content, .. } => Some(content.size),
            Entry::LeftOut { reason } if reason.is_file() => None,
            _ => return None,
        };
        let presented = presented.contains(path);
        let path = path.to_string();
        Some(FileInfo { url: format!("{base}/{}", escaped(&path)), path, size, presented })
    };
    files.iter().filter(|(path, _)| is_wanted(path)).filter_map(info).collect()
}

#[derive(Deserialize, JsonSchema)]
struct Version {
    /// After this step, and not now.
    at: Option<Step>,
    download: Option<Flag>,
    /// Its first 2 MB as UTF-8 text, whatever its encoding.
    text: Option<Flag>,
}

async fn listing(call: Call, Query(Version { at, .. }): Query<Version>) -> Result<Json<Vec<FileInfo>>> {
    let Snapshot { files, presented } = history::snapshot(call.thread()?, Step::id(at)?, None).await?;
    Ok(Json(list(&files, &presented, &format!("/api/v1/threads/{}/files", call.thread()?.id()), |_| true)))
}

async fn file(call: Call, Query(Version { at, download, text }): Query<Version>) -> Result<Response> {
    let (thread, path, step) = (call.thread()?, call.name("path"), Step::id(at)?);
    if !text.unwrap_or_default().0 {
        return serve(&call, thread, path, step, download.unwrap_or_default().0).await;
    }
    send_text(thread, open(&call, thread, path, step).await?).await
}

/// Sends the beginning of a file as UTF-8. `thread` holds its content, if that is stored.
pub async fn send_text(thread: &Thread, source: Source) -> Result<Response> {
    let range = 0..source.size().min(TEXT_BYTES);
    let bytes = axum::body::to_bytes(source.body(thread, range).await?, usize::MAX).await.map_err(Error::internal)?;
    let decoded = chital_service::blocking(move || chital_service::files::encoding::decode(&bytes)).await;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], decoded.map_err(Error::internal)?.0).into_response())
}

/// `outputs/a.md`, also if it is given as the agent knows it.
pub fn path_in_thread(path: &str) -> FilePath {
    let path = path.trim_start_matches('/');
    let below = path.strip_prefix(Area::MOUNT.trim_start_matches('/')).and_then(|below| below.strip_prefix('/'));
    FilePath::from_bytes(below.unwrap_or(path).as_bytes())
}

pub enum Source {
    Stored(Content),
    OnDisk(std::fs::File),
}

pub async fn open(call: &Call, thread: &Thread, path: &str, step: Option<StepId>) -> Result<Source> {
    let wanted = path_in_thread(path);
    // A name that is not UTF-8 is asked for as it is shown, with `\x` before each stray byte.
    let only = Some(&wanted).filter(|_| !path.contains("\\x"));
    let files = history::snapshot(thread, step, only).await?.files;
    let found = files.get(&wanted).map(|entry| (&wanted, entry));
    let found = found.or_else(|| files.iter().find(|(path, _)| path.to_string() == wanted.to_string()));
    let is_wanted = |(name, _): &(String, _)| Area::Uploads.path().join(name.as_bytes()) == wanted;
    let on_disk = match found {
        Some((_, Entry::File { content, .. })) => {
            if step.is_some() {
                thread.check_stored([*content].into_iter(), chital_protocol::Seq::MAX).await?;
            }
            return Ok(Source::Stored(*content));
        }
        Some((path, Entry::LeftOut { reason })) if reason.is_file() && step.is_none() => {
            history::open_live(&call.runner, thread, path).ok()
        }
        Some(_) => None,
        None => match uploads::list(&call.runner, thread).await?.into_iter().find(is_wanted) {
            Some((_, Upload::Stored(content))) => return Ok(Source::Stored(content)),
            Some((_, Upload::OnDisk(path))) => std::fs::File::open(path).ok(),
            None => None,
        },
    };
    on_disk.map(Source::OnDisk).ok_or_else(|| Error::not_found("the thread has no such file"))
}

impl Source {
    pub fn size(&self) -> u64 {
        match self {
            Self::Stored(content) => content.size,
            Self::OnDisk(file) => file.metadata().map_or(0, |about| about.len()),
        }
    }

    pub async fn body(self, thread: &Thread, Range { start, end }: Range<u64>) -> Result<Body> {
        match self {
            Self::OnDisk(file) => {
                let mut file = tokio::fs::File::from_std(file);
                file.seek(SeekFrom::Start(start)).await.map_err(Error::internal)?;
                Ok(Body::from_stream(ReaderStream::with_capacity(file.take(end - start), CHUNK_BYTES)))
            }
            Self::Stored(content) => {
                let pieces = thread.pieces(content).await?.into_iter().zip((0..).step_by(CHUNK_BYTES));
                let thread = thread.clone();
                let wanted = pieces.filter(move |(_, at)| *at < end && at + CHUNK_BYTES as u64 > start);
                let read = stream::iter(wanted).then(move |(hash, at): (_, u64)| {
                    let thread = thread.clone();
                    async move { thread.blob(hash).await.map(|bytes| (bytes::Bytes::from(bytes), at)) }
                });
                let cut = move |(bytes, at): (bytes::Bytes, u64)| {
                    bytes.slice(start.saturating_sub(at) as usize..bytes.len().min((end - at) as usize))
                };
                Ok(Body::from_stream(read.map_ok(cut)))
            }
        }
    }
}

pub async fn serve(call: &Call, thread: &Thread, path: &str, step: Option<StepId>, download: bool) -> Result<Response> {
    send(call, thread, open(call, thread, path, step).await?, path, download).await
}

/// Sends a file, or the range of it that the request asks for. `thread` holds its content, if that is stored.
pub async fn send(call: &Call, thread: &Thread, source: Source, path: &str, download: bool) -> Result<Response> {
    let size = source.size();
    // Several ranges, or none that can be read, get the whole file.
    let asked =
        call.header(header::RANGE).filter(|range| !range.contains(',') && call.header(header::IF_RANGE).is_none());
    let asked = asked.and_then(|range| http_range_header::parse_range_header(range).ok());
    let range = match asked.map(|range| range.validate(size)) {
        Some(Ok(ranges)) if size > 0 => ranges.first().map(|range| *range.start()..range.end() + 1),
        Some(_) => {
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, [(header::CONTENT_RANGE, format!("bytes */{size}"))])
                .into_response());
        }
        None => None,
    };

    let guess = mime_guess::from_path(path).first_or_octet_stream();
    let (kind, name) = (guess.essence_str(), path.rsplit('/').next().unwrap_or_default());
    let is_active = kind.contains("html") || kind.ends_with("xml");
    let (media_type, is_shown) = match guess.type_().as_str() {
        _ if is_active => (kind.to_owned(), false),
        "image" | "audio" | "video" => (kind.to_owned(), true),
        _ if kind == "application/pdf" || kind == "application/json" => (kind.to_owned(), true),
        "text" if !kind.contains("script") && kind != "text/css" => (format!("{kind}; charset=utf-8"), true),
        // Under its own type, a page of this server could load it as its script or style.
        _ if kind.contains("script") || kind == "text/css" => ("text/plain; charset=utf-8".into(), true),
        _ => (kind.to_owned(), false),
    };
    // Browsers show no PDF in a sandbox. Their viewers give its scripts no way to the page's origin.
    let policy = if kind == "application/pdf" { "frame-ancestors 'self'" } else { INERT };
    let disposition = if is_shown && !download { "inline" } else { "attachment" };
    let whole = range.clone().unwrap_or(0..size);
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_LENGTH, (whole.end - whole.start).to_string()),
        (header::CONTENT_DISPOSITION, format!("{disposition}; filename*=UTF-8''{}", escaped(name))),
        (header::CONTENT_SECURITY_POLICY, policy.into()),
        (header::ACCEPT_RANGES, "bytes".into()),
    ];
    let body = source.body(thread, whole).await?;
    Ok(match range {
        Some(Range { start, end }) => {
            let part = [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))];
            (StatusCode::PARTIAL_CONTENT, headers, part, body).into_response()
        }
        None => (headers, body).into_response(),
    })
}
