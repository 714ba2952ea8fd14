//! The messages between a thread's browser and a user who watches or controls it. Each is one line of JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BrowserUpdate {
    /// Sent first, and again whenever any of it changes.
    State(BrowserState),
    /// A picture of the current tab, as a JPEG in base64. Its size is in the pixels that mouse input uses.
    Frame { jpeg: String, width: u32, height: u32 },
    /// The browser has been handed back, and the sign-ins of these sites have been kept.
    HandedBack { kept: Vec<String> },
    /// The last input could not be carried out.
    Error { message: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrowserState {
    pub tabs: Vec<BrowserTab>,
    pub current: Option<u32>,
    /// Whether the user has taken over. It stays so until they hand back, also while nobody watches.
    pub is_taken_over: bool,
    /// Whether a sign-in can be kept for the thread's project.
    pub can_keep_sign_in: bool,
    /// The current tab's open dialog. The page stands still until it is answered.
    pub dialog: Option<BrowserDialog>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrowserTab {
    pub id: u32,
    pub title: String,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BrowserDialog {
    /// `alert`, `confirm`, `prompt` or `beforeunload`.
    pub kind: String,
    pub message: String,
}

/// All but `TakeOver` are refused until the user has taken over.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum BrowserInput {
    TakeOver,
    HandBack {
        #[serde(default)]
        keep_sign_in: bool,
    },
    Mouse {
        action: MouseAction,
        x: f64,
        y: f64,
        /// As `MouseEvent.button`, `buttons` and `detail`.
        #[serde(default)]
        button: u8,
        #[serde(default)]
        buttons: u8,
        #[serde(default)]
        clicks: u8,
        /// The sum of 1 for Alt, 2 for Control, 4 for Meta and 8 for Shift.
        #[serde(default)]
        modifiers: u8,
    },
    Wheel {
        x: f64,
        y: f64,
        delta_x: f64,
        delta_y: f64,
    },
    /// A key goes down or up. `key`, `code` and `key_code` are as in a `KeyboardEvent`.
    Key {
        is_down: bool,
        key: String,
        code: String,
        key_code: u16,
        #[serde(default)]
        modifiers: u8,
    },
    /// Text that was pasted, or composed with an input method.
    Text {
        text: String,
    },
    Navigate {
        url: String,
    },
    Back,
    Reload,
    SelectTab {
        id: u32,
    },
    AnswerDialog {
        accept: bool,
        #[serde(default)]
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MouseAction {
    Move,
    Down,
    Up,
}
