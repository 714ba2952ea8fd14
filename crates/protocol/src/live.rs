//! What a user can watch or use in a thread's environment while it is alive.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something in an environment to which its user can get a byte stream. The streams of the browser and of a terminal
/// carry lines of JSON, and that of a port carries a TCP connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, derive_more::Display)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Attachment {
    #[display("browser")]
    Browser,
    #[display("terminal {id}")]
    Terminal { id: String },
    #[display("port {port}")]
    Port { port: u16 },
}

/// Something that can be attached to now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Offer {
    Browser {
        /// False if it belongs to a command such as `chital chat`. The thread's next message then has to be given
        /// there, since a server that runs the thread starts with a new environment.
        is_served: bool,
    },
    Terminal {
        id: String,
        command: String,
        state: TerminalState,
    },
    Port {
        port: u16,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TerminalState {
    Running,
    WaitingForInput,
    /// Its command has ended, and its last screen can still be read.
    Exited,
}
