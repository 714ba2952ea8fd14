//! The web UI's files. A binary that was built without them has a plain page to sign in, which says so.

use std::io::Read;

use axum::{
    http::header::{
        ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, VARY,
    },
    response::{IntoResponse, Response},
};

use crate::http::{Api, Call, Error, Result};

/// Each file's path, and its content in gzip.
pub type Files = &'static [(&'static str, &'static [u8])];

/// Only previews come from another host, and no script runs that is not one of these files. Diagrams need inline styles.
const POLICY: &str = "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; \
                      base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub fn routes(api: &mut Api) {
    api.section("Pages");
    api.public("GET /", "The web UI", front);
    api.public("GET /setup", "Its page to set up the first admin", front);
    api.public("GET /app/{*page}", "Its other pages", front);
    api.public("GET /assets/{*file}", "Its scripts, styles and fonts", asset);
}

async fn front(call: Call, (): ()) -> Result<Response> {
    let plain = || ([(CONTENT_TYPE, "text/html; charset=utf-8")], include_str!("../pages/page.html")).into_response();
    let previews = call.app.port_proxy.origins().frame_sources(call.header(HOST).unwrap_or_default());
    let policy = format!("{POLICY}; frame-src 'self' {previews}");
    Ok(([(CONTENT_SECURITY_POLICY, policy.trim_end())], find(&call, "index.html")?.unwrap_or_else(plain))
        .into_response())
}

async fn asset(call: Call, (): ()) -> Result<Response> {
    match (call.name("file"), find(&call, &format!("assets/{}", call.name("file")))?) {
        // An asset's name holds a hash of its content, so it can be cached for good.
        (_, Some(file)) => Ok(([(CACHE_CONTROL, "public, max-age=31536000, immutable")], file).into_response()),
        ("page.js", None) => {
            Ok(([(CONTENT_TYPE, "text/javascript")], include_str!("../pages/page.js")).into_response())
        }
        _ => Err(Error::not_found("there is no such file; reload the page")),
    }
}

fn find(call: &Call, path: &str) -> Result<Option<Response>> {
    let Some((_, packed)) = call.app.pages.iter().find(|(own, _)| *own == path) else { return Ok(None) };
    let headers = [
        (CONTENT_TYPE, mime_guess::from_path(path).first_or_octet_stream().to_string()),
        (VARY, "Accept-Encoding".into()),
    ];
    if call.header(ACCEPT_ENCODING).is_some_and(|accepted| accepted.contains("gzip")) {
        return Ok(Some((headers, [(CONTENT_ENCODING, "gzip")], *packed).into_response()));
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(*packed).read_to_end(&mut plain).map_err(Error::internal)?;
    Ok(Some((headers, plain).into_response()))
}
