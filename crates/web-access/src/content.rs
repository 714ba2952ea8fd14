//! Detects the type of a response body, and decodes the body if it is text.

use std::{sync::LazyLock, time::Duration};

use chital_html::Page;
use chital_protocol::text;
use encoding_rs::Encoding;
use imagesize::ImageType;
use memchr::memmem;
use regex::bytes::Regex;
use url::Url;

/// The HTML parser has a budget of its own. This timeout is a backstop for any cost that the budget misses.
const CONVERSION_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of a body is searched for signs of its type and charset.
const OPENING_BYTES: usize = 16 * 1024;
/// For each Office format, a file that its archive always has, and the end of its media type.
const OFFICE_PARTS: [(&str, &str); 3] = [
    ("word/document.xml", "wordprocessingml.document"),
    ("xl/workbook.xml", "spreadsheetml.sheet"),
    ("ppt/presentation.xml", "presentationml.presentation"),
];
/// The prefixes of the media types that are returned as files.
const FILE_TYPES: [&str; 8] = [
    "image/",
    "application/epub+zip",
    "application/pdf",
    "application/msword",
    "application/vnd.ms-excel",
    "application/vnd.ms-powerpoint",
    "application/vnd.oasis.opendocument.",
    "application/vnd.openxmlformats-officedocument.",
];

static DECLARATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:<meta\s[^>]*?charset|^<\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)"#).ok()
});

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// HTML is converted to Markdown. Any other text is unchanged.
    Text(String),
    /// A PDF, an Office document or an image.
    File { media_type: String, bytes: Vec<u8> },
}

pub enum ParsedBody {
    Content {
        title: Option<String>,
        content: Content,
    },
    /// A page that its scripts may fill in, with what it has without them.
    Unrendered {
        title: Option<String>,
        markdown: String,
    },
    /// The page only redirects to another, by a meta refresh.
    Redirect(Url),
}

/// Refuses audio and video by their content type, before they are downloaded.
pub fn check_type(content_type: &str) -> Result<(), String> {
    let media_type = media_type(content_type);
    // Servers give TypeScript files the type of MPEG transport streams, which share their extension.
    let is_recording =
        ["video/", "audio/"].iter().any(|kind| media_type.starts_with(kind)) && media_type != "video/mp2t";
    if is_recording { Err(unsupported(&media_type)) } else { Ok(()) }
}

pub async fn read(body: Vec<u8>, content_type: String, url: Url) -> Result<ParsedBody, String> {
    off_thread(move || interpret(body, &content_type, &url)).await
}

/// Converts the HTML of a page whose scripts have run.
pub async fn rendered_markdown(html: String, url: Url) -> Result<String, String> {
    off_thread(move || match chital_html::web_page(&html, &url) {
        Ok(Page::Text { markdown, .. }) => Ok(markdown),
        Err(problem) if problem != chital_html::NO_TEXT => Err(problem),
        _ => Err("it has no text".into()),
    })
    .await
}

/// Runs `work` on a thread of its own, with a deep stack. A panic in it becomes an error.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("html".into()).stack_size(chital_html::STACK_BYTES);
    thread.spawn(move || drop(sender.send(work()))).map_err(|error| error.to_string())?;
    match tokio::time::timeout(CONVERSION_TIMEOUT, receiver).await {
        Ok(result) => result.unwrap_or_else(|_| Err("converting it failed".into())),
        Err(_) => Err("converting it takes too long".into()),
    }
}

/// Parses a body. The bytes outrank the content type, since files come as `octet-stream`, and CSV as `vnd.ms-excel`.
/// This function needs a deep stack.
pub fn interpret(body: Vec<u8>, content_type: &str, url: &Url) -> Result<ParsedBody, String> {
    let declared = media_type(content_type);
    let opening = &body[..body.len().min(OPENING_BYTES)];
    let charset = charset_in_header(content_type);
    let is_text = declared.starts_with("text/")
        || !opening.contains(&0) && (declared != "application/pdf" || memmem::find(opening, b"%PDF-").is_none())
        || Encoding::for_bom(opening).is_some()
        || charset.is_some_and(|charset| !charset.is_ascii_compatible());
    let is_labelled_file = !is_text && FILE_TYPES.iter().any(|start| declared.starts_with(start));
    if let Some(media_type) = file_type(&body).or_else(|| is_labelled_file.then(|| declared.clone())) {
        return Ok(ParsedBody::Content { title: None, content: Content::File { media_type, bytes: body } });
    }
    if !is_text {
        return Err(unsupported(&declared));
    }

    let start = opening.trim_ascii_start().to_ascii_lowercase();
    let is_html = matches!(declared.as_str(), "text/html" | "application/xhtml+xml")
        || !declared.starts_with("text/") && (start.starts_with(b"<!doctype html") || start.starts_with(b"<html"));
    let is_markup = is_html || start.starts_with(b"<?xml");
    let text = match charset.or_else(|| charset_in_markup(opening).filter(|_| is_markup)) {
        Some(charset) => charset.decode(&body).0.into_owned(),
        None => chital_workspace::encoding::decode(&body).map_err(|error| error.to_string())?.0,
    };
    // Careless servers call everything HTML, and Markdown's escapes would spoil JSON.
    if is_html && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err() {
        return Ok(match chital_html::web_page(&text, url)? {
            Page::Text { title, markdown, may_need_scripts: true } => ParsedBody::Unrendered { title, markdown },
            Page::Text { title, markdown, .. } => ParsedBody::Content { title, content: Content::Text(markdown) },
            Page::Redirect(target) => ParsedBody::Redirect(target),
        });
    }
    Ok(ParsedBody::Content { title: None, content: Content::Text(text) })
}

fn file_type(body: &[u8]) -> Option<String> {
    if body.starts_with(b"PK\x03\x04") {
        let (_, kind) = OFFICE_PARTS.iter().find(|(part, _)| memmem::rfind(body, part.as_bytes()).is_some())?;
        return Some(format!("application/vnd.openxmlformats-officedocument.{kind}"));
    }
    let media_type = match imagesize::image_type(body) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ if body.starts_with(b"%PDF-") => "application/pdf",
        _ => return None,
    };
    Some(media_type.into())
}

fn media_type(content_type: &str) -> String {
    text::one_line(content_type.split([';', ',']).next().unwrap_or_default(), 100).to_lowercase()
}

fn charset_in_header(content_type: &str) -> Option<&'static Encoding> {
    let mut parameters = content_type.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label_no_replacement(label.trim_matches([' ', '"', '\'']).as_bytes())
}

/// Finds the charset that the markup declares. A declaration that is readable as ASCII cannot really be UTF-16.
fn charset_in_markup(opening: &[u8]) -> Option<&'static Encoding> {
    let label = DECLARATION.as_ref()?.captures(opening)?.get(1)?;
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding)
}

fn unsupported(media_type: &str) -> String {
    let media_type = if media_type.is_empty() { "of an unknown type" } else { media_type };
    format!("it is {media_type}, and not text, a document or an image")
}
