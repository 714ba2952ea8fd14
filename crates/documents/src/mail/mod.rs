//! A mail with its attachments, from MIME or from Outlook's own format.

pub mod outlook;

use chital_protocol::text::{one_line, size};
use itertools::Itertools;
use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};

use crate::{
    Error,
    conversion::Conversion,
    markdown::{Markdown, annotation},
};

/// A mail may hold a mail that holds a mail.
const MAX_DEPTH: usize = 16;

pub fn read(conversion: &mut Conversion, bytes: &[u8], out: &mut Markdown) -> Result<(), Error> {
    let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    let message = MessageParser::default().parse(bytes).ok_or_else(|| Error::damaged("it has no mail headers"))?;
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
    // Where a mail has both, its HTML has the tables, the links and the struck text.
    for part in message.html_bodies() {
        match &part.body {
            PartType::Html(html) => out.block(&chital_html::document(html).map_err(Error::Limit)?),
            // A part with no declared charset has been taken for UTF-8.
            PartType::Text(text)
                if text.contains(char::REPLACEMENT_CHARACTER) && part.encoding == mail_parser::Encoding::None =>
            {
                let raw = message.raw_message().get(part.raw_body_offset() as usize..part.raw_end_offset() as usize);
                out.block(
                    chital_workspace::encoding::decode(raw.unwrap_or(text.as_bytes()))?
                        .0
                        .replace("\r\n", "\n")
                        .trim_end(),
                );
            }
            PartType::Text(text) => out.block(text.replace("\r\n", "\n").trim_end()),
            _ => {}
        }
    }
    for part in message.attachments() {
        let name = part.attachment_name().unwrap_or_default();
        match &part.body {
            PartType::Message(inner) if depth < MAX_DEPTH => {
                out.block(&annotation("Attached mail", name));
                write_message(conversion, inner, depth + 1, out)?;
                out.block("[End of the attached mail]");
            }
            _ => write_attachment(conversion, name, part.contents(), out),
        }
    }
    Ok(())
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
