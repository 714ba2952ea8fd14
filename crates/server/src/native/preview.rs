//! Showing a page that an agent wrote, with its scripts running, but with no origin and no network.
//!
//! A frame without an origin sends no cookies, so its address holds a ticket to the page's folder.
//! Not every browser can keep a page from WebRTC, so the UI loads the probe before it lets a page run scripts.

use std::time::Duration;

use axum::{
    body::Body,
    http::header::{
        ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, HeaderName, REFERRER_POLICY,
        X_DNS_PREFETCH_CONTROL,
    },
    response::{IntoResponse, Response},
};
use chital_service::{config::sealing::Key, store::Thread};
use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    files::{self, Source},
    projects,
    timeline::Step,
};
use crate::http::{Api, Call, Error, Json, Result};

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const PURPOSE: &str = "preview";
/// A larger text is taken for UTF-8 without a look.
const MAX_CHECKED_BYTES: u64 = 16_000_000;

/// Whose files it opens, their folder, and when it expires. It is sealed, so any replica can honour it.
type Ticket = (Origin, String, i64);

#[derive(Serialize, Deserialize)]
enum Origin {
    /// Its unique name, and a step.
    Thread(String, Option<String>),
    /// The user, who must still be a member, the project's id, and the version of the page itself.
    Project(String, String, Option<i64>),
}

pub fn routes(api: &mut Api) {
    api.member("POST /api/v1/threads/{thread_id}/previews", "An address at which a frame can show an HTML file", give);
    api.public("GET /preview/{ticket}/{*path}", "A file in the folder of such a page, for 15 minutes", show);
    api.public(
        "GET /preview/probe",
        "A page that tells its parent whether the browser keeps previews from WebRTC",
        probe,
    );
}

pub fn project_routes(api: &mut Api) {
    api.member(
        "POST /api/v1/projects/{project}/previews",
        "An address at which a frame can show an HTML file",
        give_of_project,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    path: String,
    at: Option<Step>,
}

#[derive(Deserialize, JsonSchema)]
struct ProjectPage {
    path: String,
    /// This version of the page. The files that it loads are the current ones.
    revision: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
struct Preview {
    url: String,
}

async fn give(call: Call, Json(Page { path, at }): Json<Page>) -> Result<Json<Preview>> {
    let (thread, step, path) = (call.thread()?.clone(), Step::id(at)?, files::path_in_thread(&path).to_string());
    files::open(&call, &thread, &path, step).await?;
    address(&call, Origin::Thread(thread.unique_name(), step.map(|step| step.to_string())), &path)
}

async fn give_of_project(call: Call, Json(ProjectPage { path, revision }): Json<ProjectPage>) -> Result<Json<Preview>> {
    let project = projects::project(&call).await?;
    let path = chital_service::projects::files::version(&project, &path, revision).await?.path;
    address(&call, Origin::Project(call.owner()?.as_str().into(), project.id.clone(), revision), &path)
}

fn address(call: &Call, origin: Origin, path: &str) -> Result<Json<Preview>> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let ticket: Ticket = (origin, folder.into(), (Utc::now() + LIFETIME).timestamp());
    let secret = Key::of(&call.runner.home, &call.runner.config)?.seal(PURPOSE, &ticket)?;
    Ok(Json(Preview { url: format!("/preview/{secret}/{}", files::escaped(name)) }))
}

async fn show(call: Call, (): ()) -> Result<Response> {
    let (secret, path) = (call.name("ticket"), call.name("path"));
    let ticket = Key::of(&call.runner.home, &call.runner.config)?.open::<Ticket>(PURPOSE, secret);
    let (origin, folder, _) = ticket.filter(|(.., until)| Utc::now().timestamp() < *until).ok_or_else(expired)?;
    // Opened in a tab of its own, the page could take what it has read to another site by going there.
    if call.header("sec-fetch-dest") == Some("document") {
        return Err(Error::forbidden("a preview opens only in a frame; download the file instead"));
    }
    let (holder, source) = open(&call, origin, &format!("{folder}/{path}")).await?;
    // Not 'self', by which it could load this server's other routes. A source cannot be an IPv6 address.
    let host = call.header(HOST).filter(|host| !host.starts_with('['));
    let own = host.map_or("'self'".into(), |host| format!("{host}/preview/{secret}/"));
    let (kind, size) = (mime_guess::from_path(path).first_or_octet_stream(), source.size());
    let mut body = source.body(&holder, 0..size).await?;
    let mut is_utf8 = kind.type_() == "text" || kind.subtype() == "javascript";
    // Text in another encoding is left to its own `<meta charset>`, or to the browser's guess.
    if is_utf8 && size <= MAX_CHECKED_BYTES {
        let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        is_utf8 = std::str::from_utf8(&bytes).is_ok();
        body = bytes.into();
    }
    Ok(isolated(&own, if is_utf8 { format!("{kind}; charset=utf-8") } else { kind.to_string() }, body))
}

async fn open(call: &Call, origin: Origin, path: &str) -> Result<(Thread, Source)> {
    match origin {
        Origin::Thread(name, step) => {
            let thread = call.store().find_unique(&name).await?.ok_or_else(expired)?;
            let source = files::open(call, &thread, path, step.and_then(|step| step.parse().ok())).await?;
            Ok((thread, source))
        }
        Origin::Project(user, id, revision) => {
            let project = call.store().find_project(&user.parse()?, &id).await.map_err(|_| expired())?;
            let page = match revision {
                Some(revision) => project.version(revision).await?,
                None => None,
            };
            let is_page = page.is_some_and(|page| page.path == path.trim_start_matches('/'));
            projects::open(&project, path, revision.filter(|_| is_page)).await
        }
    }
}

fn expired() -> Error {
    Error::not_found("this preview has expired")
}

async fn probe(_: Call, (): ()) -> Result<Response> {
    Ok(isolated("", "text/html; charset=utf-8".into(), include_str!("../../pages/probe.html").into()))
}

/// `sources` are the addresses from which the page may load.
fn isolated(sources: &str, media_type: String, body: Body) -> Response {
    let policy = format!(
        "sandbox allow-scripts; default-src {sources} 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'; \
         frame-ancestors 'self'"
    );
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, policy),
        // A content security policy covers neither WebRTC nor the look-up of a name.
        (HeaderName::from_static("connection-allowlist"), "(response-origin);webrtc=block".into()),
        (X_DNS_PREFETCH_CONTROL, "off".into()),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*".into()),
        (REFERRER_POLICY, "no-referrer".into()),
    ];
    (headers, body).into_response()
}
