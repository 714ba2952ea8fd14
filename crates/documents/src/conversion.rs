//! Opens a file by its format, and reads the files and pictures within it under one set of limits.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use chital_protocol::text::{one_line, size};
use chital_workspace::encoding;

use crate::{
    Error, MAX_UNPACKED_BYTES, archive, epub,
    format::{self, COMPOUND_FILE, Format, RTF, SNIFFED_BYTES, ZIP, sniff},
    libreoffice, mail,
    markdown::{Markdown, annotation, not_read},
    notebook, ocr,
    ooxml::package::Package,
    pdf::{self, scans::Progress},
    slides, tiff, word,
    workbook::{self, Workbook},
};

/// How deep files may lie within files, as a table in an archive that is attached to a mail.
const MAX_DEPTH: usize = 4;
/// The most pictures beside a document's text that are read by OCR. Scanned pages do not count.
const MAX_PICTURES: usize = 20;
/// A smaller picture is taken for an icon or a logo. This is its width and its height in pixels.
const SMALLEST_PICTURE: (usize, usize) = (300, 40);

/// The stream by which each binary format is known, its extension, and that of the format that it is converted to.
const BINARY_FORMATS: [(&str, (&str, &str)); 4] = [
    ("WordDocument", ("doc", "docx")),
    ("PowerPoint Document", ("ppt", "pptx")),
    ("Workbook", ("xls", "xlsx")),
    ("Book", ("xls", "xlsx")),
];

pub struct Conversion<'a> {
    pub work: &'a Path,
    /// Whether a part was left out because a program is not installed.
    pub lacks_a_program: bool,
    pub scans: Progress,
    deadline: Instant,
    depth: usize,
    pictures_left: usize,
    unpacked_bytes_left: u64,
}

/// An office program's file. Old and foreign formats have been converted to Office Open XML.
pub enum Office {
    Word(Package),
    Slides(Package),
    Workbook(Package),
    Epub(Package),
    Outlook,
    /// A ZIP file that belongs to no office program.
    Archive,
}

impl<'a> Conversion<'a> {
    pub fn new(work: &'a Path, time: Duration) -> Self {
        Self {
            work,
            lacks_a_program: false,
            scans: Progress::default(),
            deadline: Instant::now() + time,
            depth: 0,
            pictures_left: MAX_PICTURES,
            unpacked_bytes_left: MAX_UNPACKED_BYTES,
        }
    }

    pub fn read(&mut self, file: &Path, name: &str, out: &mut Markdown) -> Result<(), Error> {
        match format_of(file, name)? {
            Format::Pdf => pdf::read(self, file, out),
            Format::Office => match self.open_office(file, name)? {
                Office::Word(package) => word::read(self, package, out),
                Office::Slides(package) => slides::read(self, package, out),
                Office::Workbook(package) => workbook::text::read(self, Workbook::open(package)?, out),
                Office::Epub(package) => epub::read(package, out),
                Office::Outlook => mail::outlook::read(self, file, out),
                Office::Archive => archive::read(self, file, name, out),
            },
            Format::Mail => mail::read(self, &fs::read(file)?, out),
            Format::Notebook => notebook::read(&fs::read(file)?, out),
            Format::Html => html(&fs::read(file)?).map(|text| out.block(&text)),
            Format::Archive => archive::read(self, file, name, out),
            Format::Image => ocr::read_image(file, self.work, out),
            Format::Tiff => pdf::read(self, &tiff::to_pdf(self, file)?, out),
        }
    }

    pub fn open_office(&self, file: &Path, name: &str) -> Result<Office, Error> {
        let head = first_bytes(file)?;
        let (old, new) = if head.starts_with(ZIP) {
            let mut package = Package::open(file)?;
            let media_type = package.read_prefix("mimetype");
            match (package.main_part()?, media_type.trim().trim_start_matches("application/vnd.oasis.opendocument.")) {
                (Some(main), _) if main.ends_with(".bin") => ("xlsb", "xlsx"),
                (Some(main), _) => return open_xml(package, &main),
                (None, "application/epub+zip") => return Ok(Office::Epub(package)),
                (None, "") => return Ok(Office::Archive),
                (None, _) if package.is_encrypted_opendocument() => return Err(Error::Password),
                (None, kind) if kind.starts_with("text") => ("odt", "docx"),
                (None, kind) if kind.starts_with("spreadsheet") => ("ods", "xlsx"),
                (None, kind) if kind.starts_with("presentation") || kind.starts_with("graphics") => ("odp", "pptx"),
                (None, _) => return Ok(Office::Archive),
            }
        } else if head.starts_with(RTF) {
            ("rtf", "docx")
        } else if head.starts_with(COMPOUND_FILE) {
            let container = cfb::open(file).ok();
            let has = |stream: &str| container.as_ref().is_some_and(|container| container.exists(stream));
            if has("EncryptedPackage") || has("EncryptedSummary") {
                return Err(Error::Password);
            } else if has(mail::outlook::PROPERTIES) {
                return Ok(Office::Outlook);
            }
            match (BINARY_FORMATS.iter().find(|(stream, _)| has(stream)), &container) {
                (Some((_, extensions)), _) => *extensions,
                (None, Some(_)) => return Err(Error::Unsupported("in an unknown binary format")),
                // Many reporting tools write flawed containers, which spreadsheet programs open all the same.
                (None, None) if format::extension(name) == "xls" => ("xls", "xlsx"),
                (None, None) => return Err(Error::damaged("its container does not open")),
            }
        } else if let Some(extension) = format::xml_2003(&head) {
            ("xml", extension)
        } else {
            return Err(Error::Unsupported("not an Office file"));
        };
        if head.starts_with(ZIP) {
            Package::open(file)?.check_unpacked_size()?;
        }
        let named = self.temporary(old)?;
        fs::copy(file, &named)?;
        let mut package = Package::open(&libreoffice::convert(&named, new, &[], self.work)?)?;
        let main = package.main_part()?.ok_or_else(|| Error::damaged("LibreOffice converts it to nothing"))?;
        open_xml(package, &main)
    }

    pub fn open_workbook(&self, file: &Path, name: &str) -> Result<Workbook, Error> {
        match self.open_office(file, name)? {
            Office::Workbook(package) => Workbook::open(package),
            _ => Err(Error::Request("The file is not a workbook.".into())),
        }
    }

    /// Writes the text of an attachment or of an archive's member. A file that cannot be read leaves a note.
    pub fn read_enclosed(&mut self, name: &str, bytes: &[u8], out: &mut Markdown) {
        let format = sniff(bytes, name);
        let read = match format {
            None => plain_text(bytes, name).map(|text| out.block(&text)),
            Some(Format::Image) => return out.block(&self.picture("", bytes)),
            Some(_) if self.depth >= MAX_DEPTH => Err(Error::Limit(format!("it is within {MAX_DEPTH} other files"))),
            Some(_) => self.check_time().and_then(|()| {
                let mut file = tempfile::NamedTempFile::new_in(self.work)?;
                file.write_all(bytes)?;
                self.depth += 1;
                let read = self.read(file.path(), name, out);
                self.depth -= 1;
                read
            }),
        };
        if let Err(error) = read {
            out.block(&self.note_for(name, &error));
        }
    }

    /// Unpacks a member of an archive, within what all of them together may take.
    pub fn unpack(&mut self, member: impl Read) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        member.take(self.unpacked_bytes_left).read_to_end(&mut bytes).map_err(Error::damaged)?;
        self.unpacked_bytes_left -= bytes.len() as u64;
        if self.unpacked_bytes_left == 0 { Err(Error::unpacks_too_large()) } else { Ok(bytes) }
    }

    /// Returns the mark for a picture, with the text that OCR finds in it.
    pub fn picture(&mut self, description: &str, bytes: &[u8]) -> String {
        let mark = annotation("Image", description);
        let is_large = |it: imagesize::ImageSize| it.width >= SMALLEST_PICTURE.0 && it.height >= SMALLEST_PICTURE.1;
        if !imagesize::blob_size(bytes).is_ok_and(is_large) {
            return mark;
        }
        match self.count_picture().and_then(|()| ocr::text_in_picture(bytes, self.work)) {
            Ok(text) if text.is_empty() => mark,
            Ok(text) => format!("{mark}\n{}", ocr::marked(&text)),
            Err(error) => format!("{mark}\n{}", self.note_for("any text in this picture", &error)),
        }
    }

    /// Counts a picture toward the limit for OCR.
    pub fn count_picture(&mut self) -> Result<(), Error> {
        let left = self.pictures_left.checked_sub(1);
        self.pictures_left = left.ok_or_else(|| Error::Request(format!("OCR reads only {MAX_PICTURES} pictures.")))?;
        self.check_time()
    }

    pub fn check_time(&self) -> Result<(), Error> {
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(Error::Limit("reading all of it takes too long".into())),
        }
    }

    /// Returns the note for a part that could not be read.
    pub fn note_for(&mut self, part: &str, error: &Error) -> String {
        self.lacks_a_program |= matches!(error, Error::NotInstalled { .. });
        not_read(&format!("{}. {error}", one_line(part, 200)))
    }

    /// Returns the path of a new, empty file. LibreOffice takes the extension as a hint.
    pub fn temporary(&self, extension: &str) -> Result<PathBuf, Error> {
        let file = tempfile::Builder::new().prefix("file").suffix(&format!(".{extension}")).tempfile_in(self.work)?;
        Ok(file.keep().map_err(std::io::Error::from)?.1)
    }
}

pub fn format_of(file: &Path, name: &str) -> Result<Format, Error> {
    sniff(&first_bytes(file)?, name).ok_or_else(|| Error::damaged("it does not begin as a document does"))
}

pub fn first_bytes(file: &Path) -> Result<Vec<u8>, Error> {
    Ok(chital_workspace::read_at_most(File::open(file)?, SNIFFED_BYTES as u64)?)
}

pub fn html(bytes: &[u8]) -> Result<String, Error> {
    chital_html::document(&encoding::decode(bytes)?.0).map_err(Error::Limit)
}

fn open_xml(mut package: Package, main: &str) -> Result<Office, Error> {
    match package.root_name(main)?.as_str() {
        "document" => Ok(Office::Word(package)),
        "presentation" => Ok(Office::Slides(package)),
        "workbook" => Ok(Office::Workbook(package)),
        _ => Err(Error::Unsupported("another kind of Office file")),
    }
}

fn plain_text(bytes: &[u8], name: &str) -> Result<String, Error> {
    if matches!(&*format::extension(name), "htm" | "html" | "xhtml") {
        return html(bytes);
    }
    Ok(match encoding::decode(bytes)?.0 {
        text if text.contains('\0') => annotation("Not text", &size(bytes.len() as u64)),
        text => text.trim_end().into(),
    })
}
