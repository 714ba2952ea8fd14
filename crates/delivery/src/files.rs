//! Checks on the files that an agent was to deliver. They block.

use std::io::Read;

use chital_agent::prompt;
use chital_protocol::{Area, Expected, text};
use chital_workspace::{FileError, Files, Kind, Opened, Walk};

use crate::{formats, schema};

/// A larger file only has to exist.
pub const MAX_PARSED_BYTES: u64 = 64_000_000;

/// A larger file is not suspected of holding only white space.
pub const BLANK_BYTES: u64 = 4096;

/// Either way, the evidence.
pub fn expected(files: &Files<'_>, Expected { path, schema }: &Expected) -> Result<String, String> {
    let Opened { file, size, .. } = match open(files, path) {
        Err(Fault::File(FileError::IsFolder(_))) if schema.is_none() => return folder(files, path),
        opened => opened.map_err(Fault::evidence)?,
    };
    let (parser, about) = (formats::parser(path), text::size(size));
    if size == 0 {
        return Err("it is empty".into());
    }
    if size > MAX_PARSED_BYTES {
        let limit = text::size(MAX_PARSED_BYTES);
        return match schema {
            Some(_) => Err(format!("it is {about}, and only up to {limit} can be held to a schema")),
            None => Ok(format!("{about}; over {limit}, so not parsed")),
        };
    }
    if parser.is_none() && schema.is_none() && size > BLANK_BYTES {
        return Ok(about);
    }
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if size <= BLANK_BYTES && formats::text(&bytes).is_ok_and(|text| text.trim().is_empty()) {
        return Err("it is empty but for white space".into());
    }
    if parser.is_none() && schema.is_none() {
        return Ok(about);
    }
    let malformed = |why: String| format!("it is not well formed: {}", text::one_line(&why, 400));
    match (schema, parser) {
        (Some(schema), _) if ["jsonl", "ndjson"].contains(&&*formats::extension(path)) => {
            let text = formats::text(&bytes).map_err(malformed)?;
            schema::check_lines(formats::json_lines(&text).map(|line| line.map_err(malformed)), schema)?
        }
        (Some(schema), _) => {
            schema::check(&formats::text(&bytes).and_then(|text| formats::json(&text)).map_err(malformed)?, schema)?
        }
        (None, parser) => parser.map_or(Ok(()), |parse| parse(&bytes)).map_err(malformed)?,
    }
    Ok(format!("{about}, well formed"))
}

enum Fault {
    File(FileError),
    Link(String),
}

impl Fault {
    fn evidence(self) -> String {
        match self {
            Self::File(error) => error.to_string(),
            Self::Link(target) => prompt!("is_a_link", target = target),
        }
    }
}

fn open(files: &Files<'_>, path: &str) -> Result<Opened, Fault> {
    let opened = files.open_file(path).map_err(Fault::File)?;
    // Not every link is copied to the user.
    if opened.path != path && path.starts_with(&Area::Outputs.path().mounted()) {
        return Err(Fault::Link(opened.path));
    }
    Ok(opened)
}

fn folder(files: &Files<'_>, path: &str) -> Result<String, String> {
    let mut has_file = false;
    let mut visit = |found: &chital_workspace::Found| {
        has_file = found.kind == Kind::File && found.size > 0 && found.path.starts_with(path);
        if has_file { Walk::Stop } else { Walk::Enter }
    };
    files.walk(path, &mut visit).map_err(|error| error.to_string())?;
    if has_file { Ok("a folder with files".into()) } else { Err("it is a folder with no content".into()) }
}
