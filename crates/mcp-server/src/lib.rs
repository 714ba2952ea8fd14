//! Chital as an MCP server, through which another agent hands it tasks. A task is a thread.
//!
//! The caller is not the user: it approves nothing, and reaches only its own tasks and the folders that were granted.
//!
//! Internal: the API may change.

mod attachments;
mod files;
mod following;
mod report;
mod task;
mod tasks;
mod tools;
mod waiting;

use std::{io, path::PathBuf, sync::Arc};

use chital_protocol::{Approval, Owner, prompt, transcript::Item};
use chital_service::{RunRequest, Service};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
    transport::async_rw::AsyncRwTransport,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

pub use crate::following::{QueueEvents, listen};
use crate::tasks::Tasks;

const MAX_REQUEST_BYTES: usize = 64_000_000;

pub struct Setup {
    /// Its role is `Private`, and its listener comes from [`listen`].
    pub service: Arc<Service>,
    pub owner: Owner,
    /// What the command line asks of every run. It has no message.
    pub request: RunRequest,
    /// The id of the project that `request` names.
    pub project: Option<String>,
    /// Each task's outputs are copied to a folder in this one.
    pub out: Option<PathBuf>,
    /// The real paths of the folders from which the caller may attach files.
    pub folders: Vec<PathBuf>,
    /// Whether a person answers the client's elicitations.
    pub elicits: bool,
    pub words: Box<dyn Words>,
}

/// How the command line puts things.
pub trait Words: Send + Sync {
    /// The whole of a call that waits for approval.
    fn approval(&self, id: &str, approval: &Approval) -> String;
    /// A command to paste into a shell.
    fn command(&self, words: &[&str]) -> String;
    /// What the items show, in lines.
    fn progress(&self, items: &[Item]) -> Vec<String>;
}

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Why a call did nothing, for the model that made it.
struct Refusal(String);

impl<E: Into<chital_service::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into().to_string())
    }
}

/// Serves one client, until it leaves or `stop` is cancelled. Closing the service then leaves the tasks
/// where they are, for the next server to go on with.
pub async fn serve(
    setup: Setup,
    events: QueueEvents,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
    stop: &CancellationToken,
) -> io::Result<()> {
    let tasks = Arc::new(Tasks::new(setup, events.warnings));
    tasks.follow_unfinished().await.map_err(|refusal| io::Error::other(refusal.0))?;
    let transport = AsyncRwTransport::new_server(input, output).with_max_line_length(MAX_REQUEST_BYTES);
    let served = async {
        match Server(tasks.clone()).serve(transport).await {
            Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        }
    };
    tokio::select! {
        outcome = served => outcome,
        () = tasks.keep_all_going() => Ok(()),
        () = tasks.copy_outputs_of(events.ended) => Ok(()),
        () = stop.cancelled() => Ok(()),
    }
}

struct Server(Arc<Tasks>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("chital", env!("CARGO_PKG_VERSION")).with_title("Chital"))
            .with_instructions(prompt!("instructions"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all(&self.0.setup)))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = format!("there is no tool `{}`", chital_protocol::text::one_line(&request.name, 80));
        match tools::call(&self.0, request, &context).await {
            Ok(response) => response.ok_or_else(|| ErrorData::invalid_params(unknown, None)),
            Err(Refusal(why)) => Ok(CallToolResult::error(vec![ContentBlock::text(why)]).into()),
        }
    }
}
