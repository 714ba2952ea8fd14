//! Detects whether a file is a document, and of which format.

/// How much of a file [`sniff`] needs.
pub const SNIFFED_BYTES: usize = 1024;

pub(crate) const ZIP: &[u8] = b"PK\x03\x04";
pub(crate) const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";
pub(crate) const GZIP: &[u8] = b"\x1F\x8B\x08";
pub(crate) const RTF: &[u8] = br"{\rtf";
/// 7-Zip, RAR, XZ, bzip2 and Zstandard.
const OTHER_ARCHIVES: [&[u8]; 5] =
    [b"7z\xBC\xAF\x27\x1C", b"Rar!\x1A\x07", b"\xFD7zXZ\0", b"BZh9", b"\x28\xB5\x2F\xFD"];
/// PNG, JPEG and GIF.
const IMAGES: [&[u8]; 4] = [b"\x89PNG", b"\xFF\xD8\xFF", b"GIF87a", b"GIF89a"];
const TIFF_IN_EITHER_BYTE_ORDER: [&[u8]; 2] = [b"II*\0", b"MM\0*"];

/// These have no [`Kind`]. Graphviz and gettext use `dot` and `pot` too, so only a file's content tells what it is.
const OTHER_OFFICE_EXTENSIONS: &str = "dot epub msg odg pot";
/// Downloads and the scripts that serve them have these extensions, whatever the file holds.
const GENERIC_EXTENSIONS: &str = "action ashx asp aspx bak bin cgi dat do download jsp php tmp";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pdf,
    /// A ZIP or compound file of an office program, or RTF. Its parts tell which program's it is.
    Office,
    Mail,
    Notebook,
    /// A web page under the name of an Office file, which is how many systems export a table.
    Html,
    Archive,
    Image,
    /// A scan or a fax, which may have many pages.
    Tiff,
}

/// What a file is to its user, going by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Workbook,
    Deck,
    Report,
    Pdf,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        const EXTENSIONS: [(Kind, &str); 4] = [
            (Kind::Workbook, "et ett ods ots xls xlsb xlsm xlsx xlt xltm xltx"),
            (Kind::Deck, "dps dpt odp otp potm potx pps ppsm ppsx ppt pptm pptx"),
            (Kind::Report, "doc docm docx dotm dotx odt ott rtf wps wpt"),
            (Kind::Pdf, "pdf"),
        ];
        let own = extension(name);
        EXTENSIONS.into_iter().find(|(_, list)| list.split(' ').any(|it| it == own)).map(|(kind, _)| kind)
    }
}

impl Format {
    /// Whether all its text has to come from OCR, which is slow.
    pub fn is_picture(self) -> bool {
        matches!(self, Self::Image | Self::Tiff)
    }

    /// Whether a file of this format can also be read and edited as the text that it is stored as.
    pub fn is_stored_as_text(self) -> bool {
        matches!(self, Self::Mail | Self::Notebook | Self::Html)
    }
}

/// Detects a file's format from its first [`SNIFFED_BYTES`] and its name. Returns `None` if it is not a document.
pub fn sniff(bytes: &[u8], name: &str) -> Option<Format> {
    let head = bytes.get(..SNIFFED_BYTES).unwrap_or(bytes);
    let extension = extension(name);
    let is_among = |list: &str| list.split(' ').any(|known| known == extension);
    let starts_with_any = |signatures: &[&[u8]]| signatures.iter().any(|signature| head.starts_with(signature));
    let may_be_office = extension.is_empty()
        || Kind::named(name).is_some()
        || is_among(OTHER_OFFICE_EXTENSIONS)
        || is_among(GENERIC_EXTENSIONS);
    let decoded = encoding_rs::UTF_8.decode(head).0;
    let text = decoded.trim_start().as_bytes();
    let has = |word: &[u8]| memchr::memmem::find(&text.to_ascii_lowercase(), word).is_some();

    if may_be_office && starts_with_any(&[ZIP, COMPOUND_FILE, RTF]) || is_among("doc xls") && xml_2003(head).is_some() {
        Some(Format::Office)
    } else if starts_with_any(&[ZIP, GZIP]) || starts_with_any(&OTHER_ARCHIVES) || is_tar(head) {
        Some(Format::Archive)
    } else if starts_with_any(&IMAGES) || is_webp(head) || extension == "bmp" && head.starts_with(b"BM") {
        Some(Format::Image)
    } else if starts_with_any(&TIFF_IN_EITHER_BYTE_ORDER) {
        Some(Format::Tiff)
    } else if is_pdf(text) || extension == "pdf" && has(b"%pdf-") {
        Some(Format::Pdf)
    } else if is_among("eml mht mhtml") && !text.is_empty() || is_among("doc xls") && has(b"mime-version:") {
        Some(Format::Mail)
    } else if extension == "ipynb" && text.starts_with(b"{") {
        Some(Format::Notebook)
    } else {
        (is_among("doc xls") && (has(b"<html") || has(b"<table"))).then_some(Format::Html)
    }
}

/// The extension in lower case. What follows the dot in `2024.03` or `1.合同` is not one.
pub(crate) fn extension(name: &str) -> String {
    let last = name.rsplit_once('.').map_or("", |(_, last)| last);
    let is_extension =
        last.bytes().all(|byte| byte.is_ascii_alphanumeric()) && last.bytes().any(|byte| byte.is_ascii_alphabetic());
    if is_extension { last.to_ascii_lowercase() } else { String::new() }
}

/// Office 2003's XML, in which reporting systems still export. Returns the extension of today's format.
pub(crate) fn xml_2003(head: &[u8]) -> Option<&'static str> {
    let text = encoding_rs::UTF_8.decode(head).0;
    let kinds = [("<Workbook", "xlsx"), (":Workbook", "xlsx"), ("<w:wordDocument", "docx")];
    kinds
        .into_iter()
        .find(|(root, _)| text.contains(root) && !text.to_lowercase().contains("<html") && !text.contains("MIME"))
        .map(|(_, extension)| extension)
}

pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && head.contains(&0)
}

fn is_webp(head: &[u8]) -> bool {
    head.starts_with(b"RIFF") && head.get(8..12) == Some(b"WEBP")
}

/// A text that only mentions `%PDF-` is not a PDF.
fn is_pdf(start: &[u8]) -> bool {
    let is_header =
        |rest: &[u8]| rest.iter().find(|byte| !b"0123456789. ".contains(byte)).is_none_or(|it| b"\r\n%".contains(it));
    start.strip_prefix(b"%PDF-").is_some_and(is_header)
}
