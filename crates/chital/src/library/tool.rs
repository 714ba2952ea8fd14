//! A program's own tool, and its adapter to the internal trait.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use chital_protocol::{ToolSpec, text};
use chital_service::tools::{Arguments, Concurrency, ToolContext, ToolOutput};
use futures::{FutureExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::Error;

const DEADLINE: Duration = Duration::from_secs(300);

/// A tool's failure. The model is shown its message and the run goes on, so it should say how to mend the call.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

type Call = dyn Fn(Arguments) -> BoxFuture<'static, Result<String, chital_service::tools::ToolError>> + Send + Sync;

/// A function of your program that the agent may call. It runs in your process, outside the sandbox.
///
/// Each call is judged by the policy and recorded in the journal before it starts. A call that has finished never
/// runs again. One that a crash cut off does not either: on resume the model is told that it may have done none, part
/// or all of its work. Only the calls of a [read-only](Self::read_only) tool are repeated.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    spec: ToolSpec,
    concurrency: Concurrency,
    deadline: Duration,
    call: Arc<Call>,
}

impl Tool {
    /// `name` is 1 to 64 ASCII letters, digits, `_` or `-`, and begins with a letter. `schema` is the JSON Schema of
    /// the arguments, with `"type": "object"`.
    ///
    /// The arguments are read into `A`, which may be a [`Value`]. If they do not fit it, or have a name that the
    /// schema lacks, the model is told and `call` is not run. The schema's other rules are not enforced.
    ///
    /// `call` runs on Chital's Tokio runtime, and must not block. If it panics, the model is told that it failed.
    pub fn new<A, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        call: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let call = move |arguments: Arguments| {
            let called = arguments.parse().map(&call);
            async { Ok::<_, chital_service::tools::ToolError>(called?.await?) }.boxed()
        };
        let spec = ToolSpec { name: name.into(), description: description.into(), parameters: schema };
        Self { spec, concurrency: Concurrency::Exclusive, deadline: DEADLINE, call: Arc::new(call) }
    }

    /// Promises that a call changes nothing. Such calls run side by side, are dropped when the run is interrupted,
    /// and run again on resume if they had not finished.
    pub fn read_only(self) -> Self {
        Self { concurrency: Concurrency::ReadOnly, ..self }
    }

    /// How long a call may take; the default is five minutes. After that, or an interruption, a call that is not
    /// read-only has 15 seconds more before its future is dropped.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.spec.name).finish_non_exhaustive()
    }
}

/// Refuses ill-formed tools now, since a provider would refuse them only in the middle of a run.
pub fn validate(tools: Vec<Tool>) -> Result<Vec<Arc<dyn chital_service::tools::Tool>>, Error> {
    let (built_in, mut seen) = (chital_service::tool_names(), HashSet::new());
    for ToolSpec { name, description, parameters } in tools.iter().map(|tool| &tool.spec) {
        let is_legal = name.len() <= 64
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let problem = match () {
            _ if !is_legal => "needs a name of 1 to 64 ASCII letters, digits, `_` or `-` that begins with a letter",
            _ if built_in.contains(name) && !chital_service::is_replaceable_tool(name) => {
                "has the name of a built-in tool"
            }
            _ if !seen.insert(name) => "was added twice",
            _ if description.trim().is_empty() => "needs a description",
            _ if parameters["type"] != "object" => r#"needs a schema with "type": "object""#,
            _ => continue,
        };
        return Err(Error::usage(format!("the tool `{}` {problem}", text::one_line(name, 80))));
    }
    Ok(tools.into_iter().map(|tool| Arc::new(ToolAdapter(tool)) as _).collect())
}

/// Keeps the internal trait off the public type.
struct ToolAdapter(Tool);

#[async_trait]
impl chital_service::tools::Tool for ToolAdapter {
    fn spec(&self) -> ToolSpec {
        self.0.spec.clone()
    }

    fn is_users_own(&self) -> bool {
        true
    }

    fn concurrency(&self) -> Concurrency {
        self.0.concurrency
    }

    fn deadline(&self) -> Duration {
        self.0.deadline
    }

    async fn call(
        &self,
        arguments: Arguments,
        context: ToolContext,
    ) -> Result<ToolOutput, chital_service::tools::ToolError> {
        let call = (self.0.call)(arguments);
        let text = match self.0.concurrency {
            Concurrency::ReadOnly => context.stop.run_until_cancelled(call).await.ok_or("it was stopped")?,
            _ => call.await,
        };
        text.map(ToolOutput::from)
    }
}
