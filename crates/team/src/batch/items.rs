//! Lists a batch's items, and reads the text that each one's agent is given.

use chital_agent::{ToolContext, ToolError, blocking};
use chital_protocol::{BatchItem, Blob, Hash, text};
use chital_tools::documents::{Converter, Document, MAX_INPUT_BYTES, SheetRows, sniff};
use chital_workspace::{Kind, Opened, Walk, Workspace, encoding, read_at_most, store_bytes};
use globset::GlobBuilder;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MAX_ITEMS, table};
use crate::request::real_path;

const MAX_TABLE_BYTES: u64 = 100_000_000;
const MAX_GLOB_BYTES: usize = 4000;
/// This much of a file's start tells whether it is a document, or binary.
const OPENING_BYTES: u64 = 8192;
/// What tools and file managers leave in folders. No user means these by "all the files".
const CLUTTER: [&str; 8] =
    [".git", "node_modules", "__pycache__", ".venv", "__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"];

#[derive(Default, Serialize, Deserialize)]
pub struct ItemList {
    /// The columns that tell the items apart in the results: a file's name, or all of a table's.
    pub columns: Vec<String>,
    pub items: Vec<Item>,
    /// What the lead should know of how the list was made.
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    /// One for each of the columns, in their order.
    pub cells: Vec<Value>,
    /// The real path, if the item is a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// Splits a glob into the real path of its deepest folder that exists as it is written, and the pattern below that.
pub fn split_glob(workspace: &Workspace, glob: &str) -> Result<(String, String), String> {
    // globset panics on braces nested a few hundred deep.
    if glob.len() > MAX_GLOB_BYTES || glob.matches('{').count() > 50 {
        return Err(format!("a glob has at most {MAX_GLOB_BYTES} bytes and 50 braces"));
    }
    let splits = glob.rmatch_indices('/').map(|(at, _)| glob.split_at(at)).filter(|(folder, _)| !folder.is_empty());
    let relative = (!glob.starts_with('/')).then_some((".", glob));
    let existing = |(folder, pattern): (&str, &str)| {
        let folder = real_path(workspace, folder).ok().filter(|it| workspace.is_folder(it) == Some(true))?;
        Some((folder, Some(pattern.trim_start_matches('/')).filter(|it| !it.is_empty()).unwrap_or("**").into()))
    };
    let found = [(glob, "")].into_iter().chain(splits).chain(relative).find_map(existing);
    found.ok_or_else(|| format!("no folder leads to {}", text::one_line(glob, 200)))
}

/// Returns the folder that was searched, and the files in it that match.
pub async fn of_glob(glob: &str, output: &str, context: &ToolContext) -> Result<(String, ItemList), ToolError> {
    let (folder, pattern) = split_glob(context.writer.workspace(), glob)?;
    // Scanners and cameras write `.PDF` and `.JPG`, and those files must not be left out without a word.
    let matcher = GlobBuilder::new(&pattern).literal_separator(true).case_insensitive(true).build()?.compile_matcher();
    let deepest = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    let (context, output) = (context.clone(), output.to_owned());
    blocking(move || {
        let (mut items, mut others, mut unopened) = (Vec::new(), Vec::new(), Vec::new());
        let withheld = context.files().walk(&folder, &mut |found| {
            let name = found.name();
            if CLUTTER.contains(&name) || name.starts_with("~$") || name.starts_with("._") || found.path == output {
                return Walk::Skip;
            }
            match found.kind {
                Kind::Folder if found.depth >= deepest => others.push(format!("{}/", found.relative)),
                Kind::Folder if found.can_be_entered() => return Walk::Enter,
                Kind::Folder => unopened.push(found.relative.to_owned()),
                _ if !matcher.is_match(found.relative) && found.relative != pattern => {
                    others.push(found.relative.into())
                }
                // A link is read under the policy like any path, and fails as its item if it leads to no file.
                _ => {
                    let (name, path) = (found.relative.to_owned(), Some(found.path.clone()));
                    items.push(Item { cells: vec![name.clone().into()], name, path });
                }
            }
            if items.len() > MAX_ITEMS || context.stop.is_cancelled() { Walk::Stop } else { Walk::Skip }
        })?;
        let few =
            |names: Vec<String>| text::first_few(names.into_iter().map(|it| text::one_line(&it, 80)), 5).join(", ");
        let notes = [
            (!others.is_empty()).then(|| format!("Not matched in {folder}: {}.", few(others))),
            (!unopened.is_empty()).then(|| format!("These folders could not be opened: {}.", few(unopened))),
            (withheld > 0).then(|| format!("The policy withholds {} there.", text::count(withheld, "path"))),
        ];
        let notes = notes.into_iter().flatten().collect_vec();
        match items.len() {
            0 => Err(format!("no file in {folder} matches `{pattern}`. {}", notes.join(" ")).trim_end().into()),
            1..=MAX_ITEMS => Ok((folder, ItemList { columns: vec!["file".into()], items, notes })),
            _ => Err(format!("more than {MAX_ITEMS} files match; split them over several calls").into()),
        }
    })
    .await
}

/// Returns the table's real path, and its rows.
pub async fn of_table(
    path: &str,
    sheet: Option<String>,
    header_row: Option<u32>,
    converter: &Converter,
    context: &ToolContext,
) -> Result<(String, ItemList), ToolError> {
    let (path, own) = (real_path(context.writer.workspace(), path)?, context.clone());
    let (path, bytes) = blocking(move || -> Result<_, ToolError> {
        let Opened { file, size, path, .. } = own.files().open_file(&path)?;
        if size > MAX_TABLE_BYTES {
            let (size, most) = (text::size(size), text::size(MAX_TABLE_BYTES));
            return Err(format!("{path} has {size}, and a table at most {most}; split it").into());
        }
        Ok((path, read_at_most(file, size)?))
    })
    .await?;
    let list = if sniff(&bytes, &path).is_some() {
        let workbook = Document::new(&path, bytes).await.ok_or("it is not a document")?;
        let SheetRows { name, others, rows } =
            converter.rows(&workbook, sheet).await.map_err(|why| format!("{path} cannot be read as a table: {why}"))?;
        blocking(move || table::of_rows(rows, header_row)).await.map(|mut list| {
            list.notes.extend((!others.is_empty()).then(|| {
                format!(
                    "Only the sheet `{name}` was read, and not {}.",
                    text::first_few(others.into_iter(), 10).join(", ")
                )
            }));
            list
        })
    } else {
        let name = path.clone();
        blocking(move || table::of_text(&bytes, &name, header_row)).await
    };
    match list.map_err(|why| format!("{path} cannot be read as a table: {why}"))? {
        list if list.items.is_empty() => Err(format!("{path} has no rows below its header").into()),
        list if list.items.len() > MAX_ITEMS => {
            Err(format!("{path} has more than {MAX_ITEMS} rows; split it over several calls").into())
        }
        list => Ok((path, list)),
    }
}

/// Reads an item under the call's permit. Its text is given whole if it has at most `room` bytes, and else not at all.
/// The blobs hold that text.
pub async fn read(
    item: &Item,
    columns: &[String],
    room: usize,
    converter: &Converter,
    context: &ToolContext,
) -> Result<(BatchItem, Vec<Blob>), ToolError> {
    let (mut whole, is_picture) = match &item.path {
        Some(path) => text_of_file(path, room, converter, context).await?,
        None => {
            let row: Map<String, Value> = columns.iter().cloned().zip(item.cells.iter().cloned()).collect();
            (Some(serde_json::to_string_pretty(&row)?), false)
        }
    };
    whole.iter_mut().for_each(|whole| context.pass.rights.mask(whole));
    let (mut given, mut blobs) = (BatchItem { path: item.path.clone(), text: None, is_picture }, Vec::new());
    match whole {
        Some(whole) if whole.len() <= room => given.text = Some(store_bytes(whole.as_bytes(), &mut blobs)?),
        Some(row) if item.path.is_none() => {
            let name = format!("{}.json", text::head(&Hash::of(row.as_bytes()).to_string(), 10));
            let workspace = context.writer.workspace().clone();
            given.path = Some(blocking(move || workspace.save_result(&name, row.as_bytes())).await?);
        }
        _ => {}
    }
    Ok((given, blobs))
}

enum FileContent {
    Text(String),
    Document(Vec<u8>),
    TooLong,
}

/// Returns no text for a file that only the agent's tools can show. Also returns whether the file is a picture.
async fn text_of_file(
    path: &str,
    room: usize,
    converter: &Converter,
    context: &ToolContext,
) -> Result<(Option<String>, bool), ToolError> {
    let (own, name) = (context.clone(), path.to_owned());
    let content = blocking(move || -> Result<_, ToolError> {
        let Opened { file, size, .. } = own.files().open_file(&name)?;
        let mut bytes = read_at_most(&file, OPENING_BYTES)?;
        if sniff(&bytes, &name).is_some() {
            if size > MAX_INPUT_BYTES {
                return Err(format!("documents are converted up to {}", text::size(MAX_INPUT_BYTES)).into());
            }
            bytes.extend(read_at_most(&file, size)?);
            return Ok(FileContent::Document(bytes));
        }
        // UTF-16 takes twice the bytes of the text that it holds.
        let most = 2 * room as u64;
        bytes.extend(read_at_most(&file, most)?);
        match encoding::decode(&bytes)?.0 {
            text if text::head(&text, OPENING_BYTES as usize).contains('\0') => {
                Err("it is neither text nor a document".into())
            }
            _ if size > most => Ok(FileContent::TooLong),
            text if text.trim().is_empty() => Err("the file is empty".into()),
            text => Ok(FileContent::Text(text)),
        }
    });
    let document = match content.await? {
        FileContent::Text(text) => return Ok((Some(text), false)),
        FileContent::TooLong => return Ok((None, false)),
        FileContent::Document(bytes) => Document::new(path, bytes).await.ok_or("it is not a document")?,
    };
    let is_picture = document.format().is_picture();
    let mut converted = converter.text(&document).await;
    // One conversion reads only so many pages of a long scan, and the next goes on from there.
    while converted.is_ok() && !converter.has_whole_text(&document).await {
        let further = converter.text(&document).await;
        if further.as_ref().ok() == converted.as_ref().ok() {
            break;
        }
        converted = further;
    }
    match converted {
        Ok(text) => Ok((Some(text), is_picture)),
        // Without OCR, an agent that can see still gets on with it.
        Err(_) if is_picture => Ok((None, true)),
        Err(why) => Err(why.into()),
    }
}
