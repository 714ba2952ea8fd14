//! The one place where a file's bytes become text, and text becomes that file's bytes again.

use std::{
    borrow::Cow,
    io::{self, BufReader, Cursor, Read, Seek},
};

use chital_protocol::text::one_line;
use compact_enc_det::{DetectHints, detect_encoding};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

const PIECE_BYTES: u64 = 8 * 1024;
const MAX_PIECES: usize = 8 * 1024;
/// How many bytes of the pieces that are not plain ASCII are used to detect the encoding.
const SAMPLE_BYTES: usize = 32 * 1024;

/// How a file's text is stored.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
#[display("{}{}", encoding.name(), if *has_bom { " with a BOM" } else { "" })]
pub struct Charset {
    encoding: &'static Encoding,
    has_bom: bool,
    is_guess: bool,
}

impl Charset {
    pub const UTF_8: Self = Self { encoding: UTF_8, has_bom: false, is_guess: false };

    /// Looks up an encoding by its WHATWG label or its name in Python.
    pub fn named(name: &str) -> Result<Self, String> {
        let label = name.trim().to_lowercase().replace("cp936", "gbk").replace("latin-1", "latin1");
        let (label, has_bom) = label.strip_suffix("-sig").map_or((&*label, false), |label| (label, true));
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            format!("`{}` is not an encoding such as utf-8, utf-8-sig, gbk, big5 or windows-1252", one_line(name, 40))
        })?;
        let is_utf16 = encoding == UTF_16LE || encoding == UTF_16BE;
        Ok(Self { encoding, has_bom: has_bom && encoding == UTF_8 || is_utf16, is_guess: false })
    }

    /// Adapts this encoding to a file that begins with `head`, which shows whether it has a byte order mark.
    pub fn for_file(self, head: &[u8]) -> Self {
        Self { has_bom: Encoding::for_bom(head).is_some_and(|(marked, _)| marked == self.encoding), ..self }
    }

    /// Adapts this encoding to replacing a file that was in `old`, so that the file keeps its byte order mark.
    pub fn replacing(self, old: Self) -> Self {
        Self { has_bom: self.has_bom || old.has_bom && old.encoding == self.encoding, ..self }
    }

    /// Detects the encoding from a sample of `source`, and then rewinds `source`.
    pub fn detect(source: &mut (impl Read + Seek)) -> io::Result<Self> {
        let sample = sample(source)?;
        source.rewind()?;
        if let Some((encoding, _)) = Encoding::for_bom(&sample) {
            return Ok(Self { encoding, has_bom: true, is_guess: false });
        }
        // Valid UTF-8 is no guess. The sample may end in mid-character.
        if str::from_utf8(&sample).err().is_none_or(|error| error.error_len().is_none()) {
            return Ok(Self::UTF_8);
        }
        // With this hint, the detector prefers GBK and Western encodings where the bytes leave a doubt.
        let hints = DetectHints { url_hint: "http://example.cn/", ..DetectHints::default() };
        let label = detect_encoding(&sample, hints).mime_name;
        // The detector mistakes some binary files for UTF-16.
        let encoding = Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
        Ok(Self { encoding: encoding.unwrap_or(UTF_8), has_bom: false, is_guess: true })
    }

    /// Whether the encoding was only guessed from the statistics of the bytes.
    pub fn is_guess(self) -> bool {
        self.is_guess
    }

    pub fn name(self) -> &'static str {
        self.encoding.name()
    }

    pub fn is_plain_utf8(self) -> bool {
        self.encoding == UTF_8 && !self.has_bom
    }

    /// `source` as UTF-8, without its byte order mark.
    pub fn reader<R: Read>(self, source: R) -> BufReader<DecodeReaderBytes<R, Vec<u8>>> {
        BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).strip_bom(true).build(source))
    }

    /// The bytes of a file that holds `text`. None if the encoding lacks one of its characters.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let text = if self.has_bom { &format!("\u{feff}{text}") } else { text };
        // encoding_rs decodes UTF-16, but does not encode it.
        if self.encoding == UTF_16LE {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.encoding == UTF_16BE {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else {
            let (bytes, _, lossy) = self.encoding.encode(text);
            (!lossy).then(|| bytes.into_owned())
        }
    }
}

/// The first piece of `source`, and those after it that are not plain ASCII.
fn sample(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut sample, mut piece) = (Vec::new(), Vec::new());
    for index in 0..MAX_PIECES {
        piece.clear();
        let is_last = source.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? < PIECE_BYTES as usize;
        if index == 0 || !piece.is_ascii() {
            sample.append(&mut piece);
        }
        if is_last || sample.len() > SAMPLE_BYTES {
            break;
        }
    }
    Ok(sample)
}

pub fn decode(bytes: &[u8]) -> io::Result<(String, Charset)> {
    let charset = Charset::detect(&mut Cursor::new(bytes))?;
    Ok((io::read_to_string(charset.reader(bytes))?, charset))
}

/// Decodes a format that is always UTF-8. A byte order mark is dropped.
pub fn decode_utf8(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, has_errors) = UTF_8.decode_with_bom_removal(bytes);
    (!has_errors).then_some(text)
}
