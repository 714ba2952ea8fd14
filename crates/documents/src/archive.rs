//! An archive as a list of its files, and then the text of each.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use chital_protocol::text::{count, first_few, one_line, size};
use chital_workspace::encoding::Charset;
use flate2::read::MultiGzDecoder;
use itertools::Itertools;

use crate::{
    Error, MAX_UNPACKED_BYTES,
    conversion::{Conversion, first_bytes},
    format::{GZIP, SNIFFED_BYTES, ZIP, is_tar},
    markdown::{Markdown, annotation},
    programs::{BSDTAR, last_message},
};

const MAX_FILES: usize = 10_000;
const MAX_LISTED: usize = 300;

struct Reader<'a, 'w> {
    conversion: &'a mut Conversion<'w>,
    out: &'a mut Markdown,
    listing: Vec<String>,
}

pub fn read(conversion: &mut Conversion, file: &Path, name: &str, out: &mut Markdown) -> Result<(), Error> {
    let (head, start, source) = (first_bytes(file)?, out.position(), BufReader::new(File::open(file)?));
    let mut reader = Reader { conversion, out, listing: Vec::new() };
    if head.starts_with(ZIP) {
        reader.zip(source)?;
    } else if is_tar(&head) {
        reader.tar(source)?;
    } else if head.starts_with(GZIP) {
        let mut unpacked = MultiGzDecoder::new(source);
        let opening = chital_workspace::read_at_most(&mut unpacked, SNIFFED_BYTES as u64).map_err(Error::damaged)?;
        let whole = opening.as_slice().chain(unpacked);
        match is_tar(&opening) {
            true => reader.tar(whole)?,
            false => reader.member(name.rsplit('/').next().unwrap_or(name).trim_end_matches(".gz"), whole)?,
        }
    } else {
        reader.other(file)?;
    }
    let Reader { listing, .. } = reader;
    let list = first_few(listing.iter().cloned(), MAX_LISTED).map(|line| format!("\n- {line}")).join("");
    out.insert(start, &format!("[An archive of {}. Their texts follow.]{list}", count(listing.len(), "file")));
    Ok(())
}

impl Reader<'_, '_> {
    fn zip(&mut self, source: BufReader<File>) -> Result<(), Error> {
        let mut archive = zip::ZipArchive::new(source)?;
        if archive.decompressed_size().is_some_and(|bytes| bytes >= MAX_UNPACKED_BYTES.into()) {
            return Err(Error::unpacks_too_large());
        }
        // Windows writes names in the system's code page, which is best guessed from all of them at once.
        let names = archive.file_names_raw().collect_vec().join(&b'\n');
        let charset = Charset::detect(&mut std::io::Cursor::new(names))?;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let (name, is_file) = (std::io::read_to_string(charset.reader(entry.name_raw()))?, entry.is_file());
            drop(entry);
            if !is_file {
                continue;
            }
            match archive.by_index(index).map_err(Error::from).and_then(|member| self.member(&name, member)) {
                Err(error @ Error::Damaged(_)) => self.out.block(&self.conversion.note_for(&name, &error)),
                read => read?,
            }
        }
        Ok(())
    }

    fn tar(&mut self, source: impl Read) -> Result<(), Error> {
        for entry in tar::Archive::new(source).entries().map_err(Error::damaged)? {
            let entry = entry.map_err(Error::damaged)?;
            if entry.size() >= MAX_UNPACKED_BYTES {
                return Err(Error::unpacks_too_large());
            } else if entry.header().entry_type().is_file() {
                self.member(&chital_workspace::encoding::decode(&entry.path_bytes())?.0, entry)?;
            }
        }
        Ok(())
    }

    /// libarchive reads RAR, 7-Zip and the rest, and writes them out again as one tar stream.
    fn other(&mut self, file: &Path) -> Result<(), Error> {
        let mut source = std::ffi::OsString::from("@");
        source.push(file);
        let mut child = BSDTAR
            .start(|command| command.env("LC_ALL", "C.UTF-8").args(["-cf", "-", "--format", "pax"]).arg(source))?;
        let read = child.stdout.take().map_or(Ok(()), |stream| self.tar(stream));
        let output = child.wait_with_output()?;
        match last_message(&output) {
            _ if String::from_utf8_lossy(&output.stderr).to_lowercase().contains("encrypt") => Err(Error::Password),
            message if read.is_ok() && output.status.code().is_some_and(|code| code != 0) => {
                Err(Error::damaged(message))
            }
            _ => read,
        }
    }

    fn member(&mut self, name: &str, content: impl Read) -> Result<(), Error> {
        // macOS adds these files for its own use.
        if name.starts_with("__MACOSX/") || name.ends_with(".DS_Store") {
            return Ok(());
        } else if self.listing.len() == MAX_FILES {
            return Err(Error::Limit(format!("it holds more than {MAX_FILES} files")));
        }
        let (name, bytes) = (one_line(name, 500), self.conversion.unpack(content)?);
        self.listing.push(format!("{name} ({})", size(bytes.len() as u64)));
        if self.out.has_room() {
            self.out.block(&annotation("File", &name));
            self.conversion.read_enclosed(&name, &bytes, self.out);
        }
        Ok(())
    }
}
