//! The browser's tools as the model sees them. Each variant of [`Call`] is a tool, and its comment is the description.

use std::sync::LazyLock;

use chital_agent::{Arguments, ToolError};
use chital_browser::{ClickKind, Direction};
use chital_protocol::ToolSpec;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub const PREFIX: &str = "browser_";
const TAG: &str = "tool";

// The arguments `ask_user` and `filename` are read before a call is parsed, since the policy judges them.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "tool", rename_all = "snake_case")]
pub enum Call {
    /// Open a URL, a server of yours such as localhost:5173, or the path of an HTML file. You get the page as text, with
    /// each control as [role ref: name]. The other browser tools take that ref, and return only what changed. To just
    /// read a public page, web_fetch is quicker.
    Navigate {
        url: String,
        #[serde(default)]
        new_tab: bool,
        #[serde(rename = "ask_user")]
        _ask_user: Option<bool>,
    },
    /// Show the whole page again, from the character `start`, or only the lines that have `find`.
    Snapshot {
        #[serde(default)]
        start: usize,
        find: Option<String>,
    },
    /// Read the page's content as Markdown, with the addresses of its links.
    GetText {
        #[serde(default)]
        start: usize,
    },
    /// Click an element.
    Click {
        r#ref: u32,
        #[serde(default)]
        kind: ClickKind,
    },
    /// Replace a field's text. `submit` then presses Enter. For the user's passwords, use browser_hand_over.
    Type {
        r#ref: u32,
        text: String,
        #[serde(default)]
        submit: bool,
        #[serde(rename = "ask_user")]
        _ask_user: Option<bool>,
    },
    /// Choose the `options` of a select, by their labels.
    Select { r#ref: u32, options: Vec<String> },
    /// Press a key, such as Enter, Escape, ArrowDown or Control+a.
    Press {
        key: String,
        #[serde(rename = "ask_user")]
        _ask_user: Option<bool>,
    },
    /// Scroll the page, or the area around `ref`, so that it loads more. You need not scroll to read or click.
    Scroll {
        #[serde(default)]
        direction: Direction,
        r#ref: Option<u32>,
    },
    /// Go back a page.
    Back {},
    /// Wait until the page has `text`, for at most `seconds`. Without `text`, wait that long.
    Wait { text: Option<String>, seconds: Option<u64> },
    /// Answer the page's confirm or prompt dialog.
    Dialog {
        accept: bool,
        #[serde(default)]
        text: String,
        #[serde(rename = "ask_user")]
        _ask_user: Option<bool>,
    },
    /// Give files to a file input, or to a button that asks for them.
    Upload {
        r#ref: u32,
        paths: Vec<String>,
        #[serde(rename = "ask_user")]
        _ask_user: Option<bool>,
    },
    /// Click `ref`, if given, and wait until the download is saved in the workspace.
    Download { r#ref: Option<u32> },
    /// List your tabs, or switch to or close `tab`.
    Tabs {
        #[serde(default)]
        action: TabAction,
        tab: Option<u32>,
    },
    /// Show the page's console and its failed requests.
    Console {},
    /// Take a picture of the page, perhaps at another `width`, such as 390 for a phone. With a `filename`, it is saved in
    /// outputs.
    Screenshot {
        #[serde(default)]
        full_page: bool,
        width: Option<u32>,
        #[serde(rename = "filename")]
        _filename: Option<String>,
    },
    /// Print the page to a PDF in outputs.
    Pdf {
        #[serde(rename = "filename")]
        _filename: String,
        #[serde(default)]
        landscape: bool,
    },
    /// Ask the user to take over the open page, to sign in or pass a challenge. They are shown `reason`, which should
    /// say that this is done in Chital's web UI. The run pauses until they hand it back, and you never see what they type.
    HandOver { reason: String },
    /// Close all your tabs.
    Close {},
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TabAction {
    #[default]
    List,
    Switch,
    Close,
}

pub static SPECS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let mut all = ToolSpec::of::<Call>("", String::new()).parameters;
    let spec = |variant: &mut Value| {
        let tag = variant["properties"].as_object_mut()?.shift_remove(TAG)?;
        variant["required"].as_array_mut()?.retain(|name| name != TAG);
        Some(ToolSpec {
            name: format!("{PREFIX}{}", tag["const"].as_str()?),
            description: variant["description"].as_str()?.replace('\n', " "),
            parameters: json!({"type": "object", "properties": variant["properties"], "required": variant["required"]}),
        })
    };
    all["oneOf"].as_array_mut().into_iter().flatten().filter_map(spec).collect()
});

impl Call {
    pub fn parse(tool: &str, mut arguments: Arguments) -> Result<Self, ToolError> {
        arguments.set(TAG, tool.trim_start_matches(PREFIX).into());
        arguments.parse()
    }
}
