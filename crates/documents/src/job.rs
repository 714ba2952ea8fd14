//! What can be done to a document.

use std::{fs, path::Path, time::Duration};

use chital_protocol::text::size;
use serde::{Deserialize, Serialize};

use crate::{
    Error, MAX_INPUT_BYTES,
    conversion::Conversion,
    layout,
    markdown::Markdown,
    pdf::{picture, scans::Progress},
    workbook::{grid, recalculation, rows},
};

/// The caller stops a job after this long.
pub const TIME_LIMIT: Duration = Duration::from_secs(300);
/// The time to give [`Job::run`], so that it stops by itself before [`TIME_LIMIT`] and keeps what it has read.
pub const WORKING_TIME: Duration = Duration::from_secs(200);

/// Where a job has `cells`, they choose a part of a workbook: a sheet's name, or a range such as `Sales!A1:H60`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    /// Gives the document as Markdown.
    Text,
    /// Gives an Office file or a TIFF as a PDF, with one page for each slide or sheet.
    Pdf { cells: Option<String> },
    /// Gives the [`Layout`](crate::Layout) of a document and its rendering, as JSON.
    Layout { cells: Option<String> },
    /// Gives a page of a PDF as a PNG. Pages count from 1. `is_trimmed` cuts off the blank paper around a sheet.
    Picture { page: usize, is_trimmed: bool },
    /// Gives small pictures of a PDF's pages from `first` to `last`, numbered, as one PNG.
    ContactSheet { first: usize, last: usize, is_trimmed: bool },
    /// Gives the [`Grid`](crate::Grid) of a workbook, as JSON.
    Grid,
    /// Gives the [`SheetRows`](crate::SheetRows) of a workbook's sheet, as JSON.
    Rows { sheet: Option<String> },
    /// Gives the [`Recalculation`](crate::Recalculation) of a workbook, as JSON.
    Recalculation,
}

#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub document: &'a Path,
    /// The name that the user knows the document by. Its extension helps to tell the format.
    pub name: &'a str,
    /// The document as a PDF, for [`Job::Layout`].
    pub rendering: &'a Path,
    /// A file in which [`Job::Text`] keeps the scanned pages that it has read, if it has to leave others. With that
    /// file, the next job goes on from there. It need not exist.
    pub progress: &'a Path,
    /// An existing folder for temporary files, which the caller deletes.
    pub work: &'a Path,
}

pub struct Output {
    pub bytes: Vec<u8>,
    /// False if another try may give more, since a program is missing or scanned pages are left. Such an output
    /// should not be cached.
    pub is_final: bool,
}

impl Job {
    /// Once `time` has passed, no further page, picture or attachment is started.
    pub fn run(&self, files: Files<'_>, time: Duration) -> Result<Output, Error> {
        let bytes = files.document.metadata()?.len();
        if bytes > MAX_INPUT_BYTES {
            return Err(Error::Limit(format!("it has {}, and the most is {}", size(bytes), size(MAX_INPUT_BYTES))));
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(chital_html::STACK_BYTES);
            // The libraries that parse binary formats trust some of the lengths that they read, so they may panic.
            let ended = thread.spawn_scoped(scope, || self.run_here(files, time))?.join();
            ended.unwrap_or_else(|_| Err(Error::damaged("its records contradict each other")))
        })
    }

    fn run_here(&self, files: Files<'_>, time: Duration) -> Result<Output, Error> {
        let Files { document, name, rendering, progress, work } = files;
        let mut conversion = Conversion::new(work, time);
        let bytes = match self {
            Self::Text => {
                let mut out = Markdown::default();
                conversion.scans = Progress::load(progress);
                conversion.read(document, name, &mut out)?;
                conversion.scans.save(progress)?;
                out.finish().into_bytes()
            }
            Self::Pdf { cells } => fs::read(layout::render(&conversion, document, name, cells.as_deref())?)?,
            Self::Layout { cells } => {
                json(&layout::inspect(&conversion, document, name, rendering, cells.as_deref())?)?
            }
            Self::Picture { page, is_trimmed } => picture::page(document, *page, *is_trimmed)?,
            Self::ContactSheet { first, last, is_trimmed } => {
                picture::contact_sheet(document, *first..=*last, *is_trimmed)?
            }
            Self::Grid => json(&grid::read(conversion.open_workbook(document, name)?)?)?,
            Self::Rows { sheet } => json(&rows::read(conversion.open_workbook(document, name)?, sheet.as_deref())?)?,
            Self::Recalculation => json(&recalculation::check(conversion.open_workbook(document, name)?, work)?)?,
        };
        Ok(Output { bytes, is_final: !conversion.lacks_a_program && !conversion.scans.has_pages_left })
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(value).map_err(std::io::Error::from)?)
}
