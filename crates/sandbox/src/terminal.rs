//! What the host and the supervisor tell each other about a job's pseudo-terminal.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// What the programs in a terminal's foreground are doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// One of them runs, they wait for something else than the terminal, or input or output is still on its way.
    Busy,
    /// One of them waits for input, and none runs.
    Reading(Reader),
    /// None of them runs, and the kernel does not say what they wait for.
    Unknown(Reader),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reader {
    /// The start of its command line.
    pub argv: Vec<String>,
    /// How long it waits before it goes on without input.
    pub timeout: Option<Duration>,
    /// Whether it reads a line without echoing it, as a prompt for a password does.
    pub hides_input: bool,
}
