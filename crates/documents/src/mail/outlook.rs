//! Outlook's `.msg`, a compound file with one stream for each property, as MS-OXMSG specifies.

use std::{fs::File, io::Read, path::Path};

use cfb::CompoundFile;
use chital_workspace::encoding;
use chrono::DateTime;
use itertools::Itertools;

use super::{MAX_DEPTH, person, write_attachment, write_headers};
use crate::{
    Error,
    conversion::{Conversion, html},
    markdown::{Markdown, annotation, not_read},
};

/// The stream with the properties of a fixed size.
pub const PROPERTIES: &str = "__properties_version1.0";
const SUBJECT: &str = "0037";
const SENDER_NAME: &str = "0C1A";
const SENDER_ADDRESSES: [&str; 2] = ["5D01", "0C1F"];
const BODY: &str = "1000";
const RTF_BODY: &str = "1009";
const HTML_BODY: &str = "1013";
const NAME: &str = "3001";
const ADDRESSES: [&str; 2] = ["39FE", "3003"];
const ATTACHMENT_DATA: &str = "3701";
const ATTACHMENT_NAMES: [&str; 3] = ["3707", "3704", NAME];
/// These two are a property's id and then its type.
const SUBMIT_TIME: u32 = 0x0039_0040;
const RECIPIENT_TYPE: u32 = 0x0C15_0003;
/// Windows counts time in steps of 100 ns from 1601.
const SECONDS_BEFORE_1970: i64 = 11_644_473_600;

struct Outlook(CompoundFile<File>);

pub fn read(conversion: &mut Conversion, file: &Path, out: &mut Markdown) -> Result<(), Error> {
    Outlook(cfb::open(file).map_err(Error::damaged)?).write_message(conversion, "", 0, out)
}

impl Outlook {
    fn write_message(
        &mut self,
        conversion: &mut Conversion,
        folder: &str,
        depth: usize,
        out: &mut Markdown,
    ) -> Result<(), Error> {
        let mut recipients: [Vec<String>; 3] = Default::default();
        for recipient in self.folders(folder, "__recip_") {
            let kind = self.fixed(&recipient, RECIPIENT_TYPE).map_or(1, |kind| kind & 0xF).clamp(1, 3);
            recipients[kind as usize - 1]
                .push(person(&self.text(&recipient, &[NAME]), &self.text(&recipient, &ADDRESSES)));
        }
        let [to, cc, bcc] = recipients.map(|people| people.join(", "));
        let sent = self.fixed(folder, SUBMIT_TIME).map(|steps| steps / 10_000_000 - SECONDS_BEFORE_1970);
        let date = sent.and_then(|it| DateTime::from_timestamp(it, 0)).map(|it| it.to_rfc3339()).unwrap_or_default();
        let from = person(&self.text(folder, &[SENDER_NAME]), &self.text(folder, &SENDER_ADDRESSES));
        let subject = self.text(folder, &[SUBJECT]);
        write_headers(
            [("From", from), ("To", to), ("Cc", cc), ("Bcc", bcc), ("Date", date), ("Subject", subject)],
            out,
        );

        let body = match (self.property(folder, HTML_BODY, "0102"), self.text(folder, &[BODY])) {
            (Some(bytes), _) => html(&bytes)?,
            (None, text) if text.is_empty() && self.property(folder, RTF_BODY, "0102").is_some() => {
                not_read("the mail's body, which is stored only as compressed RTF. Ask for a copy saved as .eml")
            }
            (None, text) => text.replace("\r\n", "\n"),
        };
        out.block(body.trim_end());

        for attachment in self.folders(folder, "__attach_") {
            let (name, inner) =
                (self.text(&attachment, &ATTACHMENT_NAMES), stream_name(&attachment, ATTACHMENT_DATA, "000D"));
            match self.property(&attachment, ATTACHMENT_DATA, "0102") {
                Some(bytes) => write_attachment(conversion, &name, &bytes, out),
                None if depth < MAX_DEPTH && self.0.exists(format!("{inner}/{PROPERTIES}")) => {
                    out.block(&annotation("Attached mail", &name));
                    self.write_message(conversion, &inner, depth + 1, out)?;
                    out.block("[End of the attached mail]");
                }
                None => out.block(&not_read(&format!("the attachment {name}, which is a link or an embedded object"))),
            }
        }
        Ok(())
    }

    fn folders(&self, parent: &str, prefix: &str) -> Vec<String> {
        let entries = self.0.read_storage(format!("{parent}/")).into_iter().flatten();
        entries
            .filter(|it| it.name().starts_with(prefix))
            .map(|it| format!("{parent}/{}", it.name()))
            .sorted()
            .collect()
    }

    fn stream(&mut self, path: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.open_stream(path).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn property(&mut self, folder: &str, id: &str, kind: &str) -> Option<Vec<u8>> {
        self.stream(&stream_name(folder, id, kind))
    }

    /// The first of these properties that has text, be it in UTF-16 or in the sender's code page.
    fn text(&mut self, folder: &str, ids: &[&str]) -> String {
        let mut texts = ids.iter().filter_map(|id| match self.property(folder, id, "001F") {
            Some(bytes) => Some(encoding_rs::UTF_16LE.decode(&bytes).0.into_owned()),
            None => Some(encoding::decode(&self.property(folder, id, "001E")?).ok()?.0),
        });
        texts.find(|text| !text.is_empty()).unwrap_or_default().trim_end_matches('\0').into()
    }

    /// The stream has a header whose size varies, and then 16 bytes for each property: its tag, flags and value.
    fn fixed(&mut self, folder: &str, tag: u32) -> Option<i64> {
        let bytes = self.stream(&format!("{folder}/{PROPERTIES}"))?;
        let entry = bytes.rchunks_exact(16).find(|entry| entry.starts_with(&tag.to_le_bytes()))?;
        Some(i64::from_le_bytes(*entry.last_chunk()?))
    }
}

fn stream_name(folder: &str, id: &str, kind: &str) -> String {
    format!("{folder}/__substg1.0_{id}{kind}")
}
