//! Reads documents as text, draws their pages, and finds faults in their layout and their formulas.
//!
//! A [`Job`] parses untrusted files and starts LibreOffice, Poppler and Tesseract, so the caller runs it in a sandbox.
//! One rule holds for every format: no value changes, and nothing is left out without a mark.

mod archive;
mod conversion;
mod epub;
mod error;
mod finding;
mod format;
mod geometry;
mod job;
mod layout;
mod libreoffice;
mod mail;
mod markdown;
mod marks;
mod notebook;
mod ocr;
mod ooxml;
mod pdf;
mod programs;
mod slides;
mod tiff;
mod word;
mod workbook;

pub use error::{Error, Fault};
pub use finding::{Finding, FindingKind};
pub use format::{Format, Kind, SNIFFED_BYTES, sniff};
pub use job::{Files, Job, Output, TIME_LIMIT, WORKING_TIME};
pub use layout::{Layout, Page, PageKind, TextLine};
pub use markdown::is_missing_text_note;
pub use pdf::picture::MAX_CONTACT_PAGES;
pub use workbook::{
    grid::{Grid, GridCell, GridSheet},
    recalculation::Recalculation,
    rows::SheetRows,
};

/// A larger file is refused.
pub const MAX_INPUT_BYTES: u64 = 500_000_000;
/// A longer text is cut. It then ends with a note that says so, which counts toward this limit.
pub const MAX_TEXT_BYTES: usize = 32_000_000;
/// The most that one document may unpack to.
const MAX_UNPACKED_BYTES: u64 = 1_000_000_000;
