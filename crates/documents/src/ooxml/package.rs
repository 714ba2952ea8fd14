//! The parts of a zipped Office file and the relations between them, read within one budget of unpacked bytes.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use percent_encoding::percent_decode_str;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::xml::{self, Node};
use crate::{Error, MAX_UNPACKED_BYTES};

pub struct Package {
    archive: ZipArchive<BufReader<File>>,
    /// Each member's index, by normalised name: the format ignores case, and some writers use backslashes.
    members: HashMap<String, usize>,
    bytes_left: u64,
}

/// The relationships of one part: a kind and a target for each id.
#[derive(Default)]
pub struct Relationships(BTreeMap<String, (String, String)>);

impl Relationships {
    pub fn target(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(|(_, target)| target.as_str())
    }

    pub fn related(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.0.values().filter(move |(other, _)| other == kind).map(|(_, target)| target.as_str())
    }
}

impl Package {
    pub fn open(file: &Path) -> Result<Self, Error> {
        let archive = ZipArchive::new(BufReader::new(File::open(file)?)).map_err(Error::damaged)?;
        let names = archive.file_names_raw().map(|name| normalize_path(&String::from_utf8_lossy(name)));
        Ok(Self { members: names.zip(0..).collect(), archive, bytes_left: MAX_UNPACKED_BYTES })
    }

    pub fn has(&self, path: &str) -> bool {
        self.index(path).is_ok()
    }

    /// The part that holds the document itself. A ZIP file that is not Office Open XML has none.
    pub fn main_part(&mut self) -> Result<Option<String>, Error> {
        Ok(self.relationships("")?.related("officeDocument").next().map(str::to_owned))
    }

    /// Returns the main part's name and its relationships.
    pub fn main(&mut self) -> Result<(String, Relationships), Error> {
        let main = self.main_part()?.ok_or_else(|| Error::damaged("it has no main part"))?;
        let relationships = self.relationships(&main)?;
        Ok((main, relationships))
    }

    pub fn is_encrypted_opendocument(&mut self) -> bool {
        self.tree("META-INF/manifest.xml").is_ok_and(|manifest| manifest.find("encryption-data").is_some())
    }

    /// Parses the first part of a kind that is related to another, if there is one.
    pub fn related_tree(&mut self, relationships: &Relationships, kind: &str) -> Result<Option<Node>, Error> {
        relationships.related(kind).find(|path| self.has(path)).map(|path| self.tree(path)).transpose()
    }

    /// Saves a copy in which `edit` has had its way with each of `parts`.
    pub fn save_edited(
        &mut self,
        copy: &Path,
        parts: &[&str],
        mut edit: impl FnMut(&str, &[u8]) -> Result<Vec<u8>, Error>,
    ) -> Result<(), Error> {
        self.bytes_left = MAX_UNPACKED_BYTES;
        self.check_unpacked_size()?;
        self.bytes_left = MAX_UNPACKED_BYTES;
        let edited: HashMap<usize, &str> =
            parts.iter().filter_map(|part| Some((self.index(part).ok()?, *part))).collect();
        let mut writer = ZipWriter::new(BufWriter::new(File::create(copy)?));
        for index in 0..self.archive.len() {
            match edited.get(&index) {
                Some(part) => {
                    let name = String::from_utf8_lossy(self.archive.by_index_raw(index)?.name_raw()).into_owned();
                    writer
                        .start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
                    writer.write_all(&edit(part, &self.bytes(part)?)?)?;
                }
                None => writer.raw_copy_file(self.archive.by_index_raw(index)?)?,
            }
        }
        Ok(writer.finish()?.flush()?)
    }

    /// The names of all parts, in lower case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn tree(&mut self, path: &str) -> Result<Node, Error> {
        xml::parse(&self.bytes(path)?, "", |_| Ok(true))
    }

    pub fn root_name(&mut self, path: &str) -> Result<String, Error> {
        let index = self.index(path)?;
        xml::root_name(BufReader::new(self.archive.by_index(index)?.take(1_000_000)))
    }

    /// Returns the first bytes of a part, or an empty string if the part cannot be read.
    pub fn read_prefix(&mut self, path: &str) -> String {
        let member = self.index(path).ok().and_then(|index| self.archive.by_index(index).ok());
        member.and_then(|member| io::read_to_string(member.take(100)).ok()).unwrap_or_default()
    }

    /// Reads the relationships of the part at `path`, or of the whole package if `path` is empty.
    pub fn relationships(&mut self, path: &str) -> Result<Relationships, Error> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let list = format!("{folder}/_rels/{name}.rels");
        if !self.has(&list) {
            return Ok(Relationships::default());
        }
        let relation = |node: &Node| {
            let (kind, target) = (node.attribute("Type")?.rsplit('/').next()?, node.attribute("Target")?);
            let is_outside = kind == "hyperlink" || node.attribute("TargetMode") == Some("External");
            let target = if is_outside { target.into() } else { resolve(folder, target) };
            Some((node.attribute("Id")?.into(), (kind.into(), target)))
        };
        Ok(Relationships(self.tree(&list)?.children.iter().filter_map(relation).collect()))
    }

    /// Enforces the size limit for LibreOffice, which has none. It unpacks everything, because declared sizes can lie.
    pub fn check_unpacked_size(&mut self) -> Result<(), Error> {
        (0..self.archive.len()).try_for_each(|index| match self.unpack(index, &mut io::sink()) {
            // A broken picture should not keep the cells from being read.
            Err(Error::Damaged(_)) => Ok(()),
            other => other,
        })
    }

    fn index(&self, path: &str) -> Result<usize, Error> {
        let find = |path: &str| self.members.get(&normalize_path(path)).copied();
        let index = find(path).or_else(|| find(&percent_decode_str(path).decode_utf8_lossy()));
        index.ok_or_else(|| Error::damaged(format_args!("{path} is missing")))
    }

    pub fn bytes(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.unpack(self.index(path)?, &mut bytes).map(|()| bytes)
    }

    fn unpack(&mut self, index: usize, into: &mut impl io::Write) -> Result<(), Error> {
        let member = self.archive.by_index(index)?;
        if member.size() >= self.bytes_left {
            return Err(Error::unpacks_too_large());
        }
        let mut member = member.take(self.bytes_left);
        let copied = io::copy(&mut member, into);
        self.bytes_left = member.limit();
        if self.bytes_left == 0 { Err(Error::unpacks_too_large()) } else { copied.map(drop).map_err(Error::damaged) }
    }
}

fn normalize_path(path: &str) -> String {
    path.replace('\\', "/").trim_start_matches('/').to_lowercase()
}

/// Returns the part that `target` names, relative to `folder`.
pub fn resolve(folder: &str, target: &str) -> String {
    let mut path = Vec::new();
    for step in (if target.starts_with('/') { "" } else { folder }).split('/').chain(target.split(['/', '\\'])) {
        match step {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(step),
        }
    }
    path.join("/")
}
