//! What changes in the headers between a browser and a previewed app.

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use chital_protocol::ports::PageHost;
use itertools::Itertools;
use url::Url;

use super::access::{COOKIES, Grant};
use crate::auth::{CSRF_COOKIE, KEY_PREFIX, SIGN_IN_COOKIE};

/// Headers for one hop, which a proxy does not pass on.
const HOP: [&str; 7] = ["connection", "expect", "keep-alive", "proxy-", "te", "transfer-encoding", "upgrade"];
/// What proxies in front of Chital add: the user's address, and tokens that prove who they are. A name that ends in a
/// dash stands for all that begin with it.
const FROM_PROXIES: [&str; 10] = [
    "cf-",
    "forwarded",
    "remote-",
    "x-amzn-",
    "x-auth-request-",
    "x-forwarded-",
    "x-goog-",
    "x-ms-",
    "x-pomerium-",
    "x-real-ip",
];
/// Headers by which an app could have the browser or a proxy send data elsewhere, let other origins in, act on the
/// whole site, or keep itself out of the UI's frame.
const NOT_FOR_APPS: [&str; 17] = [
    "access-control-",
    "alt-svc",
    "attribution-reporting-",
    "cdn-cache-control",
    "clear-site-data",
    "connection-allowlist-",
    "content-security-policy-report-only",
    "nel",
    "report-to",
    "reporting-endpoints",
    "sec-session-",
    "secure-session-",
    "strict-transport-security",
    "surrogate-control",
    "x-accel-",
    "x-frame-options",
    "x-sendfile",
];

/// Makes a request look as if the browser ran in the sandbox, which is what dev servers check for.
pub fn for_app(headers: &mut HeaderMap, grant: &Grant, has_sign_in_cookie: bool, is_websocket: bool) {
    remove(headers, &HOP);
    remove(headers, &FROM_PROXIES);
    let host = format!("localhost:{}", grant.port);
    let is_chitals =
        |name: &str| COOKIES.contains(&name) || has_sign_in_cookie && [SIGN_IN_COOKIE, CSRF_COOKIE].contains(&name);
    rewrite(headers, header::COOKIE, |line| {
        let kept = line.split(';').map(str::trim).filter(|pair| !is_chitals(name_of(pair))).join("; ");
        (!kept.is_empty()).then_some(kept)
    });
    for name in [header::AUTHORIZATION, HeaderName::from_static("x-api-key")] {
        rewrite(headers, name, |value| (!value.contains(KEY_PREFIX)).then(|| value.into()));
    }
    rewrite(headers, header::ORIGIN, |_| Some(format!("http://{host}")));
    rewrite(headers, header::REFERER, |url| Some(format!("http://{host}{}", url.strip_prefix(&grant.origin)?)));
    set(headers, header::HOST, &host);
    if is_websocket {
        upgrade(headers);
    }
}

pub fn for_browser(headers: &mut HeaderMap, grant: &Grant, hosts: &[PageHost], is_upgraded: bool) {
    remove(headers, &HOP);
    remove(headers, &NOT_FOR_APPS);
    rewrite(headers, header::SET_COOKIE, |line| app_cookie(line, grant.is_partitioned));
    rewrite(headers, header::CONTENT_SECURITY_POLICY, |policies| {
        let is_kept = |directive: &&str| {
            let name = directive.split_whitespace().next().unwrap_or_default().to_lowercase();
            !["report-uri", "report-to", "frame-ancestors"].contains(&&*name)
        };
        Some(policies.split(',').map(|policy| policy.split(';').filter(is_kept).join(";")).join(","))
    });
    rewrite(headers, header::LINK, |links| {
        let connects = ["preconnect", "prefetch", "preload", "prerender", "dictionary"];
        (!connects.iter().any(|relation| links.to_lowercase().contains(relation))).then(|| links.into())
    });
    // A shared cache would give the page to people who were not admitted.
    let lines = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let is_kept = |it: &&str| !["public", "private", "s-maxage"].contains(&&*name_of(it).to_lowercase());
    let caching = lines.flat_map(|line| line.split(',')).map(str::trim).filter(is_kept).join(", ");
    // Without a word from the app, a browser would guess how long a file stays fresh, and hide the agent's edits.
    set(
        headers,
        header::CACHE_CONTROL,
        &format!("private, {}", if caching.is_empty() { "no-cache" } else { &caching }),
    );
    // nginx would hold a streamed response back.
    set(headers, HeaderName::from_static("x-accel-buffering"), "no");
    isolate(headers, Some(grant), hosts);
    if is_upgraded {
        upgrade(headers);
    }
}

/// Holds a page to its own origin and `hosts`. Every response of a preview's origin needs this, since one page can
/// script another.
pub fn isolate(headers: &mut HeaderMap, grant: Option<&Grant>, hosts: &[PageHost]) {
    let address = |host: &PageHost| format!("{}:{}", host.host, host.port.map_or("*".into(), |port| port.to_string()));
    let urls = |plain: &'static [&str], secure: &'static [&str]| {
        hosts.iter().flat_map(move |host| {
            let schemes = if host.needs_tls() { secure } else { plain };
            schemes.iter().map(move |scheme| format!("{scheme}://{}", address(host)))
        })
    };
    // In a content security policy, a scheme covers its secure form too.
    let sources = ["'self'".into()].into_iter().chain(urls(&["http", "ws"], &["https", "wss"])).join(" ");
    // A page that says why it was refused holds nothing, and has to show in the UI's frame.
    let framers = grant.map_or("*".into(), |grant| format!("'self' {}", framer(grant)));
    let policy = format!(
        "default-src {sources} 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; frame-ancestors {framers}"
    );
    // A response may have several policies, and all of them hold.
    headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::try_from(policy).unwrap_or(DENY_ALL));
    // A content security policy covers neither navigation, nor WebRTC, nor the look-up of a name.
    let patterns: String = urls(&["http", "https"], &["https"]).map(|url| format!(" \"{url}\"")).collect();
    let allowlist = format!("(response-origin{patterns});redirects=allow;webrtc=block");
    set(headers, HeaderName::from_static("connection-allowlist"), &allowlist);
    set(headers, header::X_DNS_PREFETCH_CONTROL, "off");
    set(headers, HeaderName::from_static("cross-origin-resource-policy"), "same-origin");
    // This keeps two previews of one domain from joining through `document.domain`.
    set(headers, HeaderName::from_static("origin-agent-cluster"), "?1");
}

const DENY_ALL: HeaderValue = HeaderValue::from_static("default-src 'none'; frame-ancestors 'none'");

/// A policy cannot name an IPv6 address. The cookie is partitioned, so another site's frame is not admitted anyway.
fn framer(grant: &Grant) -> &str {
    grant.framer.as_deref().map_or("", |origin| if origin.contains('[') { "*" } else { origin })
}

/// The URL that a Location leads to, with the preview's origin in place of the app's own address in the sandbox.
pub fn location(written: &HeaderValue, path: &str, grant: &Grant) -> Option<Url> {
    let page = Url::parse(&format!("{}{path}", grant.origin)).ok()?;
    let target = page.join(&String::from_utf8_lossy(written.as_bytes())).ok()?;
    let is_local = matches!(target.host_str(), Some("localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]"));
    match is_local && target.port_or_known_default() == Some(grant.port) {
        true => Url::parse(&format!("{}{}", grant.origin, &target[url::Position::BeforePath..])).ok(),
        false => Some(target),
    }
}

/// Keeps a cookie of the app to the preview's own host. Returns None for one that would replace ours.
fn app_cookie(line: &str, is_partitioned: bool) -> Option<String> {
    let mut parts = line.split(';').map(str::trim);
    let pair = parts.next().filter(|pair| !COOKIES.contains(&name_of(pair)))?;
    let (dropped, added): (&[&str], &[&str]) = match is_partitioned {
        true => (&["domain", "samesite", "secure", "partitioned"], &["SameSite=None", "Secure", "Partitioned"]),
        false => (&["domain"], &[]),
    };
    let kept = parts.filter(|attribute| !dropped.contains(&&*name_of(attribute).to_lowercase()));
    Some([pair].into_iter().chain(kept).chain(added.iter().copied()).join("; "))
}

fn name_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default().trim()
}

fn upgrade(headers: &mut HeaderMap) {
    set(headers, header::CONNECTION, "upgrade");
    set(headers, header::UPGRADE, "websocket");
}

fn remove(headers: &mut HeaderMap, names: &[&str]) {
    let is_named = |name: &&HeaderName| {
        names.iter().any(|it| name.as_str() == *it || it.ends_with('-') && name.as_str().starts_with(it))
    };
    for name in headers.keys().filter(is_named).cloned().collect_vec() {
        headers.remove(name);
    }
}

/// Replaces each value of a header, and drops those for which `change` gives none.
fn rewrite(headers: &mut HeaderMap, name: HeaderName, change: impl Fn(&str) -> Option<String>) {
    let changed = headers.get_all(&name).iter().filter_map(|value| change(&String::from_utf8_lossy(value.as_bytes())));
    let values = changed.filter_map(|text| HeaderValue::from_bytes(text.as_bytes()).ok()).collect_vec();
    headers.remove(&name);
    values.into_iter().for_each(|value| _ = headers.append(&name, value));
}

fn set(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    headers.remove(&name);
    headers.extend(value.parse().ok().map(|value| (name, value)));
}
