//! The addresses that the browser opens, and which of its two processes each belongs to.

use chital_protocol::text;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::{Error, Result};

/// The name under which the thread's files are served, since the browser's sandbox does not have them.
pub const FILES_HOST: &str = "files.localhost";
const FILES_ORIGIN: &str = "http://files.localhost";
const MAX_URL_BYTES: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Zone {
    /// Pages that others wrote. They may read the public web, and they hold the user's sign-ins.
    Web,
    /// The agent's files and servers. They are its own code, so they reach only what its commands may reach.
    Own,
}

/// An `http` or `https` URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(Url);

impl Address {
    /// Takes a URL, a host with or without a path, or the absolute path of one of the thread's files.
    pub fn parse(written: &str) -> Result<Self> {
        let written = written.trim();
        let refuse = |why: &str| Error::Refused(format!("{} cannot be opened: {why}", text::one_line(written, 200)));
        if written.len() > MAX_URL_BYTES {
            return Err(refuse("it is longer than 8,000 bytes"));
        }
        let path = written.strip_prefix("file://").unwrap_or(written);
        let has_scheme = written.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
        let whole = match Url::parse(&format!("http://{written}")) {
            _ if path.starts_with('/') => format!("{FILES_ORIGIN}{path}"),
            _ if has_scheme => written.into(),
            Ok(url) if is_loopback(url.host_str().unwrap_or_default()) => url.into(),
            _ => format!("https://{written}"),
        };
        let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| refuse("give an http:// or https:// URL, or the path of a file"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::Refused("a URL with a user name or a password is not opened".into()));
        }
        Ok(Self(url))
    }

    /// The address of a file, whose name may hold characters that mean something in a URL.
    pub fn of_file(path: &str) -> Result<Self> {
        Self::parse(&path.replace('%', "%25").replace('?', "%3F").replace('#', "%23").replace('\\', "%5C"))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    /// The path of the thread's file that it names, if it names one.
    pub fn file(&self) -> Option<String> {
        (self.host() == FILES_HOST).then(|| percent_decode_str(self.0.path()).decode_utf8_lossy().into())
    }
}

pub fn is_loopback(host: &str) -> bool {
    match Host::parse(host) {
        Ok(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Ok(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Ok(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        Err(_) => false,
    }
}

/// Writes the addresses of the thread's files in a text as the `file:` URLs that the model knows.
pub fn with_file_urls(text: &str) -> String {
    text.replace(&format!("{FILES_ORIGIN}/"), "file:///")
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_write_it() {
        for (written, url) in [
            ("example.com/a?next=http://b", "https://example.com/a?next=http://b"),
            (" localhost:5173 ", "http://localhost:5173/"),
            ("0.0.0.0:8000/x", "http://0.0.0.0:8000/x"),
            ("HTTP://例子.cn", "http://xn--fsqu00a.cn/"),
            ("file:///mnt/a b.html#top", "http://files.localhost/mnt/a%20b.html#top"),
        ] {
            assert_eq!(Address::parse(written).unwrap().url().as_str(), url);
        }
        let name = "/mnt/报告 #1 100%?.html";
        assert_eq!(Address::of_file(name).unwrap().file().unwrap(), name);
    }

    #[test]
    fn only_pages_can_be_opened() {
        let others = ["javascript:alert(1)", "data:text/html,x", "chrome://version", "view-source:http://a.com", ""];
        for written in others.into_iter().chain(["https://ada:secret@example.com", "file://host/etc/passwd"]) {
            assert!(Address::parse(written).is_err(), "{written}");
        }
    }
}
