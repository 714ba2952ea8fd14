//! A mail with its attachments, from MIME or from Outlook's own format.

mod headers;
pub mod outlook;

use chital_protocol::text::{one_line, size};
use chital_workspace::encoding;
use itertools::Itertools;
use mail_parser::{
    Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType,
    decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode},
};

use crate::{
    Error,
    conversion::Conversion,
    markdown::{Markdown, annotation},
};

/// A mail may hold a mail that holds a mail.
const MAX_DEPTH: usize = 16;

pub fn read(conversion: &mut Conversion, bytes: &[u8], out: &mut Markdown) -> Result<(), Error> {
    let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let end = [&b"\n\n"[..], b"\n\r\n"].iter().filter_map(|blank| memchr::memmem::find(bytes, blank)).min();
    let (headers, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
    let bytes = [headers::repaired(headers)?.as_bytes(), rest].concat();
    let message = MessageParser::default().parse(&bytes).ok_or_else(|| Error::damaged("it has no mail headers"))?;
    write_message(conversion, &message, 0, out)
}

fn write_message(
    conversion: &mut Conversion,
    message: &Message,
    depth: usize,
    out: &mut Markdown,
) -> Result<(), Error> {
    let people = |address: Option<&Address>| {
        address
            .iter()
            .flat_map(|it| it.iter())
            .map(|it| person(it.name().unwrap_or(""), it.address().unwrap_or("")))
            .join(", ")
    };
    write_headers(
        [
            ("From", people(message.from())),
            ("To", people(message.to())),
            ("Cc", people(message.cc())),
            ("Bcc", people(message.bcc())),
            ("Date", message.date().map(|date| date.to_rfc3339()).unwrap_or_default()),
            ("Subject", message.subject().unwrap_or_default().into()),
        ],
        out,
    );
    // Where a mail has both, its HTML has the tables, the links and the struck text. But that may be an empty shell.
    let html = body(message, message.html_bodies())?;
    let plain = body(message, message.text_bodies())?;
    out.block(&html);
    if html.len() * 4 < plain.len() {
        out.block(&plain);
    }
    for part in message.attachments() {
        let name = &attachment_name(message, part)?;
        match &part.body {
            PartType::Message(inner) if depth < MAX_DEPTH => {
                out.block(&annotation("Attached mail", name));
                write_message(conversion, inner, depth + 1, out)?;
                out.block("[End of the attached mail]");
            }
            // The parser has taken such a file for UTF-8, whatever it is.
            PartType::Text(text) | PartType::Html(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                write_attachment(conversion, name, &undecoded(message, part).unwrap_or(text.as_bytes().into()), out);
            }
            _ => write_attachment(conversion, name, part.contents(), out),
        }
    }
    Ok(())
}

fn attachment_name(message: &Message, part: &MessagePart) -> Result<String, Error> {
    let raw = message.raw_message().get(part.raw_header_offset() as usize..part.raw_body_offset() as usize);
    let headers = headers::repaired(raw.unwrap_or_default())?;
    let reread = MessageParser::default().parse_headers(&headers);
    Ok(reread.as_ref().and_then(|it| it.attachment_name()).or(part.attachment_name()).unwrap_or_default().into())
}

fn body<'a>(message: &Message, parts: impl Iterator<Item = &'a MessagePart<'a>>) -> Result<String, Error> {
    let mut texts = Vec::new();
    for part in parts {
        let Some(mut text) = part.text_contents().map(str::to_owned) else { continue };
        // A part that declares no charset has been taken for UTF-8.
        if text.contains(char::REPLACEMENT_CHARACTER)
            && let Some(bytes) = undecoded(message, part)
        {
            text = encoding::decode(&bytes)?.0;
        }
        texts.push(match part.is_text_html() {
            true => chital_html::document(&text).map_err(Error::Limit)?,
            false => text.replace("\r\n", "\n").trim_end().into(),
        });
    }
    Ok(texts.join("\n\n"))
}

/// A part's bytes in its own charset.
fn undecoded(message: &Message, part: &MessagePart) -> Option<Vec<u8>> {
    let raw = message.raw_message().get(part.raw_body_offset() as usize..part.raw_end_offset() as usize)?;
    match part.encoding {
        Encoding::None => Some(raw.into()),
        Encoding::Base64 => base64_decode(raw),
        Encoding::QuotedPrintable => quoted_printable_decode(raw),
    }
}

fn person(name: &str, address: &str) -> String {
    match (name.trim(), address.trim()) {
        (only, "") | ("", only) => only.into(),
        (name, address) if name == address => name.into(),
        (name, address) => format!("{name} <{address}>"),
    }
}

fn write_headers<const N: usize>(headers: [(&str, String); N], out: &mut Markdown) {
    let given = headers.iter().filter(|(_, value)| !value.is_empty());
    out.block(&given.map(|(name, value)| format!("{name}: {}", one_line(value, usize::MAX))).join("\n"));
}

pub fn write_attachment(conversion: &mut Conversion, name: &str, bytes: &[u8], out: &mut Markdown) {
    out.block(&annotation("Attachment", &format!("{} ({})", one_line(name, 300), size(bytes.len() as u64))));
    conversion.read_enclosed(name, bytes, out);
    out.block("[End of the attachment]");
}
