//! Renders a document as a PDF, and finds what is wrong with how it looks.

mod fonts;
mod pages;
mod shown_text;
mod slides;
mod word;

use std::path::{Path, PathBuf};

use chital_protocol::text::one_line;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Finding, FindingKind, Format,
    conversion::{Conversion, Office, format_of},
    format::{ZIP, extension},
    libreoffice,
    ooxml::package::Package,
    pdf::{self, Order, lines::Line},
    tiff,
    workbook::{Workbook, printing},
};

/// Later pages are not inspected.
const MAX_PAGES: usize = 500;
const MAX_FINDINGS: usize = 200;
const NO_PAGES: &str = "This kind of file has no pages to show. read_file gives its text.";

/// The pages of a document, and the faults that show on them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Layout {
    pub kind: PageKind,
    /// How many pages there are. `pages` has the first 500.
    pub count: usize,
    pub pages: Vec<Page>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PageKind {
    Page,
    Slide,
    /// The top left of a workbook's sheet, or the cells that were asked for.
    Sheet,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LayoutPage")]
pub struct Page {
    /// Such as `Slide 3` or `Sales!A1:H40`.
    pub title: String,
    /// In points.
    pub width: f32,
    pub height: f32,
    /// A sheet has none, since its picture is trimmed.
    pub lines: Vec<TextLine>,
}

/// A line of text, with its place in points from the top left of the page.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TextLine {
    pub text: String,
    pub left: f32,
    pub top: f32,
    pub width: f32,
    pub height: f32,
}

/// Returns the path of the PDF.
pub fn render(conversion: &Conversion, file: &Path, name: &str, cells: Option<&str>) -> Result<PathBuf, Error> {
    let mut settings: &[_] = &[];
    let copy = match open(conversion, file, name)? {
        None if format_of(file, name)? == Format::Tiff => return tiff::to_pdf(conversion, file),
        None => return Ok(file.into()),
        Some(Office::Word(mut package)) => {
            if package.main()?.1.related("comments").next().is_some() {
                settings = &libreoffice::COMMENTS_IN_MARGIN;
            }
            // An old or foreign format is drawn from the original, which loses less than its conversion to DOCX.
            let is_docx =
                crate::conversion::first_bytes(file)?.starts_with(ZIP) && Package::open(file)?.main_part()?.is_some();
            let copy = conversion.temporary(&if is_docx { "docx".into() } else { extension(name) })?;
            package.check_unpacked_size()?;
            std::fs::copy(file, &copy).map(|_| copy)?
        }
        Some(Office::Slides(package)) => {
            let copy = conversion.temporary("pptx")?;
            slides::save_copy(package, &copy).map(|()| copy)?
        }
        Some(Office::Workbook(package)) => {
            let (mut book, copy) = (Workbook::open(package)?, conversion.temporary("xlsx")?);
            let areas = printing::areas(&mut book, cells)?;
            printing::save_copy(&mut book, &areas, &copy).map(|()| copy)?
        }
        Some(_) => return Err(Error::Request(NO_PAGES.into())),
    };
    libreoffice::convert(&copy, "pdf", settings, conversion.work)
}

/// Returns `None` for a PDF or a TIFF.
fn open(conversion: &Conversion, file: &Path, name: &str) -> Result<Option<Office>, Error> {
    match format_of(file, name)? {
        Format::Pdf | Format::Tiff => Ok(None),
        Format::Office => conversion.open_office(file, name).map(Some),
        _ => Err(Error::Request(NO_PAGES.into())),
    }
}

pub fn inspect(
    conversion: &Conversion,
    file: &Path,
    name: &str,
    rendering: &Path,
    cells: Option<&str>,
) -> Result<Layout, Error> {
    let objects = pdf::open(rendering)?;
    let drawn = pdf::pages(rendering, objects.as_ref(), Order::Drawn, MAX_PAGES)?;
    let count = objects.map_or(0, |pdf| pdf.pages().len()).max(drawn.len());
    let numbered = |word: &str| (1..=count).map(|number| format!("{word} {number}")).collect_vec();
    let (mut findings, mut kind) = (Findings { titles: numbered("Page"), all: Vec::new() }, PageKind::Page);
    let office = open(conversion, file, name)?;
    match office {
        Some(_) => fonts::find_undrawable(&drawn, &mut findings),
        None => pages::find_missing_glyphs(&drawn, &mut findings),
    }
    match office {
        Some(Office::Slides(package)) => {
            (kind, findings.titles) = (PageKind::Slide, numbered("Slide"));
            slides::inspect(package, &drawn, &mut findings)?;
        }
        Some(Office::Workbook(package)) => {
            let areas = printing::areas(&mut Workbook::open(package)?, cells)?;
            (kind, findings.titles) = (PageKind::Sheet, areas.iter().map(printing::Area::title).collect());
            pages::find_narrow_columns(&drawn, &mut findings);
        }
        office => {
            pages::find_text_at_edges(&drawn, &mut findings);
            pages::find_overlaps(&drawn, &mut findings);
            if let Some(Office::Word(package)) = office.filter(|_| count <= MAX_PAGES) {
                word::inspect(package, &drawn, &mut findings)?;
            }
        }
    }

    let page = |(page, index): (&pdf::page::Page, usize)| Page {
        title: findings.title(index),
        width: page.bounds.width(),
        height: page.bounds.height(),
        lines: if kind == PageKind::Sheet { Vec::new() } else { text_lines(page) },
    };
    let pages = drawn.iter().zip(0..).map(page).collect();
    findings.all.sort_by_key(|finding| finding.page);
    Ok(Layout { kind, count, pages, findings: findings.all })
}

struct Findings {
    titles: Vec<String>,
    all: Vec<Finding>,
}

impl Findings {
    /// `index` counts the pages from 0. The message is made of `text` in quotes, and then `fault`.
    fn add(&mut self, kind: FindingKind, index: Option<usize>, text: &str, fault: &str) {
        let subject = one_line(text, 60);
        let finding = Finding {
            kind,
            page: index.map(|index| index + 1),
            place: index.map_or_else(|| "The document".into(), |index| self.title(index)),
            message: format!("“{subject}” {fault}"),
            // A text that has grown since an earlier version has a new fault.
            subject: format!("{subject} {}", text.len()),
            count: 1,
        };
        if self.all.len() < MAX_FINDINGS && !self.all.contains(&finding) {
            self.all.push(finding);
        }
    }

    fn title(&self, index: usize) -> String {
        self.titles.get(index).cloned().unwrap_or_else(|| format!("Page {}", index + 1))
    }
}

fn text_lines(page: &pdf::page::Page) -> Vec<TextLine> {
    let line = |line: Line| {
        let tenths = |points: f32| (points * 10.0).round() / 10.0;
        let [left, top, width, height] =
            [line.rect.left, line.rect.top, line.rect.width(), line.rect.height()].map(tenths);
        TextLine { text: pdf::rows::line_text(&line), left, top, width, height }
    };
    pages::lines(page).into_iter().map(line).collect()
}
