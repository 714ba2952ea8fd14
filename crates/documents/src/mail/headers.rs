//! Repairs the headers that Chinese mail programs write, so that a strict parser can read them.

use std::sync::LazyLock;

use chital_workspace::encoding;
use itertools::Itertools;
use mail_parser::decoders::base64::base64_decode;
use regex::{Captures, Regex};

use crate::Error;

/// Two or more encoded words in a row. The group is the charset of the first.
static ENCODED_WORDS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"=\?([\w-]+)\?[Bb]\?[^?\s]*\?=(?:\s+=\?[\w-]+\?[Bb]\?[^?\s]*\?=)+").ok());

/// They may be in the sender's code page with no label, and a character may be split between two encoded words.
pub fn repaired(headers: &[u8]) -> Result<String, Error> {
    let headers = encoding::decode(headers)?.0;
    let join = |words: &Captures| joined(&words[0], &words[1]).unwrap_or_else(|| words[0].into());
    Ok(ENCODED_WORDS.as_ref().map_or(headers.clone(), |words| words.replace_all(&headers, join).into()))
}

fn joined(words: &str, charset: &str) -> Option<String> {
    let mut bytes = Vec::new();
    for word in words.split_whitespace() {
        let [_, own_charset, _, encoded, _] = word.split('?').collect_array()?;
        bytes.extend(base64_decode(encoded.as_bytes()).filter(|_| own_charset == charset)?);
    }
    Some(format!("=?{charset}?Q?{}?=", bytes.iter().map(|byte| format!("={byte:02X}")).join("")))
}
