//! `thread_files`, which lists the uploads and outputs of one of the user's earlier threads, and copies them here.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chital_agent::{Arguments, Tool, ToolContext, ToolError, ToolOutput, blocking, prompt, timeline};
use chital_protocol::{AgentId, Area, Content, Entry, Event, FilePath, ThreadId, ToolSpec, text};
use chital_store::{Store, Thread, memory::Memories};
use chital_workspace::{Access, Permit, Tree};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

pub const THREAD_FILES: &str = "thread_files";
/// The most that one call copies.
const MAX_BYTES: u64 = 500_000_000;
const LISTED_FILES: usize = 200;
const FILES_IN_SUMMARY: usize = 8;

pub struct ThreadFiles {
    pub store: Store,
    /// None in a run without memory, which can open only the threads that the user has mentioned.
    pub memories: Option<Memories>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    thread: String,
    #[serde(default)]
    paths: Vec<String>,
}

#[async_trait]
impl Tool for ThreadFiles {
    fn spec(&self) -> ToolSpec {
        ToolSpec::of::<Input>(THREAD_FILES, prompt!("thread_files"))
    }

    fn on_demand(&self) -> Option<&'static str> {
        Some("an earlier thread's files")
    }

    async fn call(&self, arguments: Arguments, context: ToolContext) -> Result<ToolOutput, ToolError> {
        let Input { thread: name, paths } = arguments.parse()?;
        let found = match name.trim().parse() {
            Ok(id) => self.find(&id, &context).await?,
            Err(_) => None,
        };
        let thread = found.ok_or_else(|| prompt!("no_such_thread", id = text::one_line(&name, 80)))?;
        let files = readable_files(&thread, &context).await?;
        if files.is_empty() {
            return Ok(format!("Thread {} has no uploads or outputs.", thread.id()).into());
        }
        let lines = files.iter().map(|(path, content)| format!("{path} ({})", text::size(content.size)));
        let listing = text::first_few(lines, LISTED_FILES).join("\n");
        if paths.is_empty() {
            return Ok(listing.into());
        }
        let mut chosen = BTreeMap::new();
        for path in &paths {
            let short = path.trim().trim_start_matches(Area::MOUNT).trim_matches('/');
            let folder = FilePath::from_bytes(short.as_bytes());
            let within = files.iter().filter(|(path, _)| path.is_within(&folder)).collect_vec();
            if within.is_empty() {
                return Err(format!("that thread has no `{}`. It has:\n{listing}", text::one_line(path, 200)).into());
            }
            chosen.extend(within);
        }
        copy(&thread, chosen, &context).await
    }
}

impl ThreadFiles {
    async fn find(&self, id: &ThreadId, context: &ToolContext) -> Result<Option<Thread>, ToolError> {
        if let Some(memories) = &self.memories
            && let Some(thread) = memories.remembered_thread(id).await?
        {
            return Ok(Some(thread));
        }
        let here = context.writer.thread();
        let records = here.records_of(AgentId::LEAD).await?;
        let is_mentioned = timeline::lineage(&records).into_iter().any(|record| match &record.event {
            Event::Custom { name, data } if name == "threads_mentioned" => {
                data["threads"].as_array().into_iter().flatten().any(|thread| thread["id"] == id.as_str())
            }
            _ => false,
        });
        Ok(if is_mentioned { Some(self.store.find(here.owner(), id).await?) } else { None })
    }
}

/// A line that names the first of a thread's files, or None if it has none.
pub(super) async fn summary(thread: &Thread, context: &ToolContext) -> Result<Option<String>, ToolError> {
    let files = readable_files(thread, context).await?;
    let names = text::first_few(files.keys().map(|path| text::one_line(&path.short(), 120)), FILES_IN_SUMMARY);
    Ok((!files.is_empty()).then(|| format!("- thread {}: {}", thread.id(), names.format(", "))))
}

/// A thread's uploads and outputs, except those that this thread's rules would keep from the agent if they were here.
async fn readable_files(thread: &Thread, context: &ToolContext) -> Result<BTreeMap<FilePath, Content>, ToolError> {
    let mut tree = Tree::default();
    tree.apply(&thread.files(None).await?.changes);
    let readable = |(path, entry): (&FilePath, &Entry)| match (path.area()?, entry) {
        (Area::Uploads | Area::Outputs, Entry::File { content, .. }) => {
            context.pass.permit(Access::Read, &path.mounted()).ok().map(|()| (path.clone(), *content))
        }
        _ => None,
    };
    Ok(tree.iter().filter_map(readable).collect())
}

async fn copy(
    thread: &Thread,
    files: BTreeMap<&FilePath, &Content>,
    context: &ToolContext,
) -> Result<ToolOutput, ToolError> {
    let size: u64 = files.values().map(|content| content.size).sum();
    if size > MAX_BYTES {
        let (size, most) = (text::size(size), text::size(MAX_BYTES));
        return Err(format!("those files have {size}, and one call copies at most {most}").into());
    }
    let folder = format!("{}/threads/{}", Area::Workspace.path().mounted(), thread.id());
    let mut lines = Vec::new();
    for (path, content) in files {
        if context.stop.is_cancelled() {
            return Err("it was stopped before it had finished".into());
        }
        let target = format!("{folder}/{path}");
        // The agent may have worked on an earlier copy.
        if context.writer.workspace().is_folder(&target).is_some() {
            lines.push(format!("{target} (there already, and left as it is)"));
            continue;
        }
        let (bytes, context) = (thread.read(*content).await?, context.clone());
        lines.push(blocking(move || context.files().write_file(&target, &bytes)).await?);
    }
    Ok(format!("Copied:\n{}", text::list(lines.into_iter())).into())
}
