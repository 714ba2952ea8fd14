//! The messages between a terminal and a user who watches it. Each is one line of JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TerminalUpdate {
    /// Sent first, and again whenever the screen changes. `data` is for a terminal emulator of this size. It adds the
    /// lines that have scrolled off to the emulator's history, and then draws the whole screen.
    Screen { rows: u16, columns: u16, data: String },
    /// The command has ended. One that a signal ended has 128 and the signal's number as its code.
    Exited { code: Option<i32> },
    /// The last input could not be carried out.
    Error { message: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TerminalInput {
    /// What a terminal emulator sends for the keys that were pressed.
    Keys {
        data: String,
    },
    Resize {
        rows: u16,
        columns: u16,
    },
}
