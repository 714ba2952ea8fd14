//! A project's files, their versions and its trash.

use axum::response::Response;
use chital_protocol::{FileVersion, Owner, ProjectRole};
use chital_service::projects::{
    files::{self, Listing},
    paths,
};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::project;
use crate::{
    http::{Api, Call, Error, Flag, Json, Query, Result, Upload},
    native::{
        files::{Source, path_in_thread, send, send_text},
        uploads,
    },
};

const MAX_LISTED: u16 = 1000;

pub fn routes(api: &mut Api) {
    api.member("GET /api/v1/projects/{project}/files", "What a folder holds, or the files whose paths match", list);
    api.member("POST /api/v1/projects/{project}/files", "Upload files. One that exists gets a new version", upload);
    api.member("GET /api/v1/projects/{project}/files/{*path}", "A file, or an earlier version. It takes Range", file);
    api.member("DELETE /api/v1/projects/{project}/files/{*path}", "Move a file or a folder to the trash", delete);
    api.member("GET /api/v1/projects/{project}/versions/{*path}", "A file's versions, the newest first", versions);
    api.member(
        "POST /api/v1/projects/{project}/copy",
        "Keep a file of one of the caller's threads in the project",
        copy,
    );
    api.member("POST /api/v1/projects/{project}/move", "Give a file or a folder another path", rename);
    api.member("POST /api/v1/projects/{project}/restore", "Bring back a deleted file, or an earlier version", restore);
    api.member("GET /api/v1/projects/{project}/trash", "The deleted files that can be restored", trash);
    api.member("DELETE /api/v1/projects/{project}/trash", "Remove them for good", empty_trash);
}

#[derive(Deserialize, JsonSchema)]
struct Selection {
    /// The default is the top of the project.
    #[serde(default)]
    folder: String,
    /// Lists the files at any depth whose paths have these words. If it is empty, that is all of them.
    query: Option<String>,
    /// The last page's `next`.
    #[serde(default)]
    after: String,
    /// At most 1,000. The default is 200.
    limit: Option<u16>,
}

async fn list(call: Call, Query(Selection { folder, query, after, limit }): Query<Selection>) -> Result<Json<Listing>> {
    let (project, folder) = (project(&call).await?, paths::checked_folder(&folder).map_err(Error::invalid)?);
    let limit = limit.unwrap_or(200).clamp(1, MAX_LISTED).into();
    let listing = match query {
        Some(query) => files::find(&project, &folder, &query, &after, limit).await?,
        None => files::list_folder(&project, &folder, &after, limit).await?,
    };
    Ok(Json(Listing { files: with_emails(&call, listing.files).await?.0, ..listing }))
}

/// The first admin's changes are stored under the name `default`, which would mean nothing to other members.
async fn with_emails(call: &Call, mut versions: Vec<FileVersion>) -> Result<Json<Vec<FileVersion>>> {
    let first = Owner::default();
    if let Some(account) = call.store().accounts().find(&first).await? {
        versions
            .iter_mut()
            .filter(|it| it.author == first.as_str())
            .for_each(|it| it.author.clone_from(&account.email));
    }
    Ok(Json(versions))
}

#[derive(Deserialize, JsonSchema)]
struct Destination {
    /// The folder to put them in. A file's name may have further folders.
    #[serde(default)]
    folder: String,
}

async fn upload(call: Call, (Query(to), parts): (Query<Destination>, Upload)) -> Result<Json<Vec<FileVersion>>> {
    let (project, folder) = (project(&call).await?, paths::checked_folder(&to.folder).map_err(Error::invalid)?);
    project.require(ProjectRole::Write)?;
    let received = uploads::read_files(&call, parts, || Ok(files::temporary(&call.runner)?)).await?;
    // Browsers and curl send a quotation mark in a file's name as `%22`.
    let path_of = |name: &str| paths::join(&folder, &name.replace("%22", "\""));
    let files = received.into_iter().map(|(name, file)| (path_of(&name), file.into_file())).collect();
    with_emails(&call, call.service().save_project_files(&project, files).await?).await
}

#[derive(Deserialize, JsonSchema)]
struct Version {
    /// This version, and not the current one.
    revision: Option<i64>,
    download: Option<Flag>,
    /// Its first 2 MB as UTF-8 text, whatever its encoding.
    text: Option<Flag>,
}

async fn file(call: Call, Query(Version { revision, download, text }): Query<Version>) -> Result<Response> {
    let (project, path) = (project(&call).await?, call.name("path"));
    let source = Source::Stored(files::content(&project, path, revision).await?);
    match text.unwrap_or_default().0 {
        true => send_text(project.blobs(), source).await,
        false => send(&call, project.blobs(), source, path, download.unwrap_or_default().0).await,
    }
}

async fn delete(call: Call, (): ()) -> Result<Json<Vec<FileVersion>>> {
    let deleted = call.service().delete_project_files(&project(&call).await?, &[call.name("path").into()]).await?;
    with_emails(&call, deleted).await
}

#[derive(Deserialize, JsonSchema)]
struct History {
    /// Only this version. Without it, the newest 1,000 are given.
    revision: Option<i64>,
}

async fn versions(call: Call, Query(History { revision }): Query<History>) -> Result<Json<Vec<FileVersion>>> {
    let (project, path) = (project(&call).await?, call.name("path"));
    let versions = match revision {
        Some(_) => vec![files::version(&project, path, revision).await?],
        None => files::versions(&project, path).await?,
    };
    with_emails(&call, versions).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThreadFile {
    thread_id: String,
    /// Such as `outputs/report.docx`.
    path: String,
    /// Its path in the project. The default is its path below `outputs`, `uploads` or `workspace`.
    to: Option<String>,
}

async fn copy(
    call: Call,
    Json(ThreadFile { thread_id, path, to }): Json<ThreadFile>,
) -> Result<Json<Vec<FileVersion>>> {
    let (project, thread) = (project(&call).await?, call.find_thread(&thread_id).await?);
    project.require(ProjectRole::Write)?;
    let in_thread = path_in_thread(&path).to_string();
    let to = to.unwrap_or_else(|| in_thread.split_once('/').map_or("", |(_, below)| below).into());
    let file = match crate::native::files::open(&call, &thread, &path, None).await? {
        Source::OnDisk(file) => file,
        Source::Stored(content) => files::unpack(&call.runner, &thread, content).await?,
    };
    with_emails(&call, call.service().save_project_files(&project, vec![(to, file)]).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Renaming {
    from: String,
    to: String,
}

async fn rename(call: Call, Json(Renaming { from, to }): Json<Renaming>) -> Result<Json<Vec<FileVersion>>> {
    with_emails(&call, call.service().move_project_files(&project(&call).await?, &from, &to).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Restoring {
    /// A file, or without `revision` also a folder.
    path: String,
    revision: Option<i64>,
    /// In place of `revision`, the `at` of the deletion to undo. The default is the latest one at or below the path.
    deleted_at: Option<DateTime<Utc>>,
}

async fn restore(
    call: Call,
    Json(Restoring { path, revision, deleted_at }): Json<Restoring>,
) -> Result<Json<Vec<FileVersion>>> {
    let (service, project) = (call.service(), project(&call).await?);
    let restored = match (revision, deleted_at) {
        (Some(_), Some(_)) => return Err(Error::invalid("give `revision` or `deleted_at`, and not both")),
        (Some(_), None) => service.restore_project_files(&project, &path, revision).await?,
        (None, _) => service.undelete_project_files(&project, &path, deleted_at).await?,
    };
    with_emails(&call, restored).await
}

#[derive(Deserialize, JsonSchema)]
struct TrashFilter {
    /// Only the files whose paths have these words. At most the 1,000 that were deleted last are given.
    #[serde(default)]
    query: String,
}

async fn trash(call: Call, Query(TrashFilter { query }): Query<TrashFilter>) -> Result<Json<Vec<FileVersion>>> {
    let looked_at = if query.is_empty() { MAX_LISTED.into() } else { u32::MAX };
    let deleted = project(&call).await?.trash(looked_at).await?.into_iter();
    let found = deleted.filter(|file| files::has_words(&file.path, &query)).take(MAX_LISTED.into()).collect();
    with_emails(&call, found).await
}

#[derive(Deserialize, JsonSchema)]
struct Emptying {
    /// Also remove the earlier versions of all other files.
    old_versions: Option<Flag>,
}

#[derive(Serialize, JsonSchema)]
struct Emptied {
    /// In bytes.
    freed: u64,
}

async fn empty_trash(call: Call, Query(Emptying { old_versions }): Query<Emptying>) -> Result<Json<Emptied>> {
    let (project, old_versions) = (project(&call).await?, old_versions.unwrap_or_default().0);
    Ok(Json(Emptied { freed: call.service().empty_project_trash(&project, old_versions).await? }))
}
