//! Chital's own pages at a preview's origin: the one that leads in, and those that say why there is no app.

use axum::{
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{Html, IntoResponse, Response},
};

use super::{access::Grant, headers, text};
use crate::http::Error;

const STYLE: &str = ":root{color-scheme:light dark}body{font:15px/1.5 system-ui,sans-serif;max-width:40rem;\
                     margin:15vh auto;padding:0 1rem}p{white-space:pre-wrap;overflow-wrap:anywhere}\
                     button{font:inherit;padding:.3rem 1rem}";
const ENTRY_SCRIPT: &str = include_str!("../../pages/port_entry.js");

/// It goes on by a script and not by a redirect, so that the app's first request comes from the app's own origin.
pub fn entry(asked: &HeaderMap, grant: &Grant) -> Response {
    let warning = say(
        asked,
        "This browser cannot hold the app to the network policy. Its scripts could send what the agent can read to \
         another site.",
        "当前浏览器无法让此应用遵守网络策略。其脚本可能把智能体能读取的内容发送到其他网站。",
    );
    let button = say(asked, "Open it anyway", "仍然打开");
    let body = format!("<main hidden><p>{warning}</p><button>{button}</button></main><script>{ENTRY_SCRIPT}</script>");
    page(StatusCode::OK, &body, Some(grant))
}

pub fn redirect(path: &'static str, grant: &Grant) -> Response {
    let mut response = page(StatusCode::SEE_OTHER, "", Some(grant));
    response.headers_mut().insert(header::LOCATION, HeaderValue::from_static(path));
    response
}

pub fn starting(asked: &HeaderMap, grant: &Grant) -> Response {
    waiting(say(asked, "The app is starting…", "应用正在启动…"), grant)
}

pub fn busy(asked: &HeaderMap, grant: &Grant) -> Response {
    let words = say(
        asked,
        "The app is not running. It starts when the agent has finished.",
        "应用未在运行，将在智能体完成后启动。",
    );
    waiting(words, grant)
}

fn waiting(words: &str, grant: &Grant) -> Response {
    let mut response = page(StatusCode::SERVICE_UNAVAILABLE, &format!("<p role=status>{words}</p>"), Some(grant));
    for name in [header::REFRESH, header::RETRY_AFTER] {
        response.headers_mut().insert(name, HeaderValue::from(1));
    }
    response
}

pub fn of_error(error: &Error, asked: &HeaderMap, grant: Option<&Grant>) -> Response {
    let title = say(asked, "The preview cannot be shown", "无法显示预览");
    let detail = error.detail.replace('&', "&amp;").replace('<', "&lt;");
    page(error.status, &format!("<h3>{title}</h3><p>{detail}</p>"), grant)
}

fn page(status: StatusCode, body: &str, grant: Option<&Grant>) -> Response {
    let head = "<!doctype html><meta name=viewport content=\"width=device-width\"><title>Chital</title>";
    let fixed = [(header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")];
    let mut response = (status, fixed, Html(format!("{head}<style>{STYLE}</style><body>{body}"))).into_response();
    headers::isolate(response.headers_mut(), grant, &[]);
    response
}

fn say(asked: &HeaderMap, english: &'static str, chinese: &'static str) -> &'static str {
    if text(asked, "accept-language").is_some_and(|languages| languages.starts_with("zh")) { chinese } else { english }
}
