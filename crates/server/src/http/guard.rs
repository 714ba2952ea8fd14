//! What every request must pass before it is routed: its address, its Host, and its Origin.

use std::net::IpAddr;

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header, uri::Authority},
    response::{IntoResponse, Response},
};
use chital_protocol::ErrorCode;
use chital_service::config::ServerSettings;
use ipnet::IpNet;
use url::Url;

use super::{Error, Result};

/// DeerFlow's nginx sends these to `/api`.
const LANGGRAPH_PREFIX: &str = "/api/langgraph/";

/// The client's address, behind any trusted proxies.
#[derive(Clone, Copy)]
pub struct Client(pub IpAddr);

pub struct Guard {
    port: u16,
    hosts: Vec<String>,
    public_origin: Option<String>,
    origins: Vec<String>,
    addresses: Option<Vec<IpNet>>,
    proxies: Vec<IpNet>,
}

impl Guard {
    pub fn new(settings: &ServerSettings, port: u16) -> Result<Self, String> {
        let range = |text: &String| {
            let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            range.map_err(|_| format!("under `server`, `{text}` is neither an address nor a range such as 10.0.0.0/8"))
        };
        let ranges = |texts: &Vec<String>| texts.iter().map(range).collect::<Result<Vec<_>, _>>();
        let url =
            |text: &String| Url::parse(text).map_err(|error| format!("under `server`, `{text}` is no URL: {error}"));
        let origin = |url: Url| url.origin().ascii_serialization();
        let public = settings.public_url.as_ref().map(url).transpose()?;
        let hosts = settings.allowed_hosts.iter().map(String::as_str).chain(public.as_ref().and_then(Url::host_str));
        Ok(Self {
            port,
            hosts: hosts.chain([settings.host.as_str()]).map(str::to_lowercase).collect(),
            public_origin: public.map(origin),
            origins: settings.allowed_origins.iter().map(|text| url(text).map(origin)).collect::<Result<_, _>>()?,
            addresses: settings.allowed_addresses.as_ref().map(ranges).transpose()?,
            proxies: ranges(&settings.trusted_proxies)?,
        })
    }

    /// The client's address, if it is allowed.
    pub fn admit_client(&self, peer: IpAddr, headers: &HeaderMap) -> Result<IpAddr> {
        let client = self.client(peer.to_canonical(), headers);
        if self.addresses.as_ref().is_some_and(|ranges| !ranges.iter().any(|range| range.contains(&client))) {
            return Err(Error::forbidden(format!("{client} is not in `server.allowed_addresses`")));
        }
        Ok(client)
    }

    pub fn admit(&self, peer: IpAddr, request: &mut Request) -> Result<()> {
        let client = self.admit_client(peer, request.headers())?;
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default().to_lowercase());
        let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
        let host = host.ok_or_else(|| Error::new(ErrorCode::BadRequest, "the request has no valid Host"))?;
        // Another site can point a name of its own at this machine, but cannot make its pages come from an address.
        let name = host.host();
        let is_local = name == "localhost" || name.ends_with(".localhost");
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if !(is_local || is_address || self.hosts.iter().any(|known| known == name)) {
            let advice =
                format!("this server does not answer to `{name}`; set `server.public_url`, or `server.allowed_hosts`");
            return Err(Error::new(ErrorCode::BadRequest, advice));
        }
        // Any site may open a WebSocket with the user's cookies, and can then read it and write to it.
        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        let is_safe = [Method::GET, Method::HEAD].contains(request.method()) && !is_upgrade;
        if let Some(origin) = text(header::ORIGIN).filter(|origin| !is_safe && !self.is_own(origin, &host)) {
            return Err(Error::forbidden(format!(
                "requests from {origin} are refused, since this server was reached as {host}. Behind a proxy, set \
                 `server.public_url` to the address in the browser; for another site, use `server.allowed_origins`"
            )));
        }
        let below = request.uri().path_and_query().and_then(|path| path.as_str().strip_prefix(LANGGRAPH_PREFIX));
        if let Some(uri) = below.and_then(|below| format!("/api/{below}").parse::<Uri>().ok()) {
            *request.uri_mut() = uri;
        }
        request.extensions_mut().insert(Client(client));
        Ok(())
    }

    /// The last address on the way that is no trusted proxy.
    fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let hops = headers.get_all("x-forwarded-for").iter().flat_map(|value| value.to_str().unwrap_or("?").split(','));
        let (mut client, mut hops) = (peer, hops.rev());
        while let Some(hop) = hops.next().filter(|_| self.proxies.iter().any(|range| range.contains(&client))) {
            // What cannot be read must not count as the proxy's own address.
            client = hop.trim().parse::<IpAddr>().map_or(IpAddr::from([0; 4]), |hop| hop.to_canonical());
        }
        client
    }

    fn is_own(&self, origin: &str, host: &Authority) -> bool {
        let from = origin.split_once("://").and_then(|(_, authority)| authority.parse::<Authority>().ok());
        // A proxy may have dropped the port from the Host.
        let is_same = |from: Authority| {
            from == *host || from.host() == host.host() && host.port().is_none() && from.port_u16() == Some(self.port)
        };
        from.is_some_and(is_same) || self.public_origin.iter().chain(&self.origins).any(|known| known == origin)
    }

    /// The request's Origin, if it is another site that may read the answer.
    pub fn allowed_origin(&self, headers: &HeaderMap) -> Option<HeaderValue> {
        headers.get(header::ORIGIN).filter(|origin| self.origins.iter().any(|known| *origin == known)).cloned()
    }
}

pub fn preflight(asked: &HeaderMap) -> Response {
    let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE")];
    let names = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    let names = names.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
    (StatusCode::NO_CONTENT, methods, names, ()).into_response()
}

/// Unless a route has said otherwise, a browser runs nothing of a response, frames it nowhere and keeps no copy.
pub fn harden(headers: &mut HeaderMap, origin: Option<HeaderValue>) {
    let mut defaults: Vec<(HeaderName, &str)> = vec![
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        defaults.extend([
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, "Content-Location, Location, Content-Disposition, ETag"),
            (header::VARY, "Origin"),
        ]);
    }
    for (name, value) in defaults {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
}
