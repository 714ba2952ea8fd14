//! The web apps that an agent serves on ports of its sandbox, and that its user can open.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The custom event that lists all of a thread's [`ServedApp`]s under `apps`. The last one has just been served.
pub const APP_SERVED: &str = "app_served";

/// An app that the `preview` tool has served, with what is needed to start it again. This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServedApp {
    pub port: u16,
    pub command: String,
    /// The only paths that it may write, if the agent was held to some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writable: Option<Vec<String>>,
    /// What a person has approved so that the command could run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<String>,
}

impl ServedApp {
    /// The apps in the data of an [`APP_SERVED`] event.
    pub fn all_in(data: Option<&Value>) -> Vec<Self> {
        data.and_then(|data| Vec::deserialize(&data["apps"]).ok()).unwrap_or_default()
    }
}

/// A host that a previewed page may reach from its user's browser.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PageHost {
    /// A name, an IPv4 address, `*.SUFFIX` or `*`.
    pub host: String,
    /// None for any port.
    pub port: Option<u16>,
}

impl PageHost {
    /// A browser cannot keep a wildcard from private addresses as the proxy does, so it has to see a certificate.
    pub fn needs_tls(&self) -> bool {
        self.host.starts_with('*') || self.port == Some(443)
    }

    pub fn covers(&self, host: &str, port: u16, has_tls: bool) -> bool {
        let is_named = self.host.strip_prefix('*').map_or(self.host == host, |suffix| host.ends_with(suffix));
        is_named && self.port.is_none_or(|own| own == port) && (has_tls || !self.needs_tls())
    }
}
