//! The `Extension` trait, through which every capability is added to agents. CONTRIBUTING.md has an example.

use chital_agent::Message;
use chital_config::{Config, lenient};
use chital_protocol::Owner;
use dynosaur::dynosaur;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{AgentBuilder, Finding, Result, Runner, agent_factory::AgentFactory};

/// An extension keeps no per-thread state in itself. It stores that in the journal as custom events, or in the thread's
/// environment as a [`Resource`](crate::Resource).
#[dynosaur(pub DynExtension = dyn(box) Extension, bridge(dyn))]
pub trait Extension: Send + Sync {
    /// Every tool that the extension may install, so that rules and agent types can name them.
    fn tools(&self) -> Vec<DeclaredTool> {
        Vec::new()
    }

    /// Its section under `extensions` in the configuration.
    fn settings(&self) -> Option<Settings> {
        None
    }

    /// Called before each run, and before any of its agents is built.
    fn prepare_run(&self, _run: &mut RunSetup<'_>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Adds its tools, its section of the prompt and its hooks to one agent.
    fn install(&self, agent: &mut AgentBuilder<'_>) -> impl Future<Output = ()> + Send;

    /// Its part of `chital doctor`.
    fn diagnose(&self, _runner: &Runner, _owner: &Owner) -> impl Future<Output = Vec<Finding>> + Send {
        async { Vec::new() }
    }
}

/// A tool's name, and the policy's default for a call that no rule covers.
pub struct DeclaredTool {
    pub name: String,
    pub(crate) default: ToolDefault,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolDefault {
    Allow,
    Ask,
    AllowIfStandard,
}

impl DeclaredTool {
    /// Tools that are allowed by default. The rules still apply to the actions of each call.
    pub fn allowed(names: &[&str]) -> Vec<Self> {
        names.iter().map(|name| Self { name: (*name).into(), default: ToolDefault::Allow }).collect()
    }

    /// A tool whose every call needs approval by default.
    pub fn asked(name: &str) -> Self {
        Self { name: name.into(), default: ToolDefault::Ask }
    }

    /// A tool whose actions the policy cannot see, so that under `default: deny` it needs a rule.
    pub fn opaque(name: &str) -> Self {
        Self { name: name.into(), default: ToolDefault::AllowIfStandard }
    }
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub(crate) name: &'static str,
    pub(crate) check: fn(&Value) -> serde_json::Result<()>,
}

impl Settings {
    /// The section `extensions.NAME`, which has the shape of `T`.
    pub const fn of<T: DeserializeOwned>(name: &'static str) -> Self {
        Self { name, check: |value| lenient::from_value::<T>(value).map(drop) }
    }

    /// Reads the section, which was validated when the configuration was loaded.
    pub fn read<T: DeserializeOwned + Default>(self, config: &Config) -> T {
        config.extensions.get(self.name).and_then(|value| lenient::from_value(value).ok()).unwrap_or_default()
    }
}

/// A run that is about to begin.
pub struct RunSetup<'a> {
    pub factory: &'a AgentFactory,
    /// None if the run is resumed.
    pub message: Option<&'a mut Message>,
    /// Once this is cancelled, an extension should give up what takes long.
    pub stop: &'a CancellationToken,
    pub(crate) session: &'a mut chital_agent::Session,
}
