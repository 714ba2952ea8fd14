//! Chooses the parts of a PDF that are read by OCR, and reads them.

use std::{collections::HashMap, fs, path::Path};

use chital_protocol::Hash;
use itertools::Itertools;

use super::{page::Page, picture};
use crate::{Error, conversion::Conversion, geometry::Rect, ocr, programs::in_parallel};

const DOTS_PER_POINT: f32 = 250.0 / 72.0;
/// The longer side of a page, in pixels. A photo that is saved as a PDF may have any size in points.
const PAGE_PIXELS: (f32, f32) = (2000.0, 4200.0);
/// A page with no more characters than these may be a scan with a stamp, a header or a page number.
const STAMP_CHARACTERS: usize = 300;
/// A page with this many curves and little text probably has its letters drawn as outlines.
const OUTLINE_CURVES: usize = 1000;

/// Pictures that take this share of a page of text are read too.
const LARGE_PICTURE: f32 = 0.08;
const OUT_OF_TIME: &str = "OCR has not reached it yet, and goes on when the file is read again.";

#[derive(Clone, Copy)]
enum Need {
    /// The page's text is in its picture, or is unusable.
    Scan,
    /// The page has text, and a large picture that may hold more.
    Picture(Rect),
}

/// The pages that OCR has read. A long scan takes several jobs, and each goes on from the one before.
#[derive(Default)]
pub struct Progress {
    /// The text of each page, by the hash of its PDF and its number.
    texts: HashMap<String, String>,
    pub has_pages_left: bool,
}

impl Progress {
    pub fn load(file: &Path) -> Self {
        let texts = fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { texts: texts.unwrap_or_default(), has_pages_left: false }
    }

    pub fn save(&self, file: &Path) -> std::io::Result<()> {
        if self.has_pages_left { fs::write(file, serde_json::to_vec(&self.texts)?) } else { Ok(()) }
    }
}

/// Returns for each page what OCR adds to it, with its mark, or a note that says why that is missing.
pub fn recognise(file: &Path, pages: &mut [Page], conversion: &mut Conversion) -> Result<Vec<Option<String>>, Error> {
    let uses = pages.iter().flat_map(|page| page.graphics.pictures.iter().filter_map(|(_, id)| *id).unique()).counts();
    let (mut results, mut wanted) = (Vec::new(), Vec::new());
    for (index, page) in pages.iter().enumerate() {
        match need(page, &uses) {
            Some(Need::Picture(_)) if let Err(error) = conversion.count_picture() => results.push((index, Err(error))),
            Some(need) => wanted.push((index, need)),
            None => {}
        }
    }
    if !wanted.is_empty() {
        results.extend(read_all(file, pages, &wanted, conversion)?);
    }

    let mut additions = vec![None; pages.len()];
    for (index, result) in results {
        let page = &mut pages[index];
        additions[index] = match result {
            Ok(text) if text.is_empty() => None,
            Ok(text) => {
                if is_garbled(page) {
                    page.lines.clear();
                    page.graphics.unmapped_glyphs = 0;
                }
                Some(ocr::marked(&text))
            }
            Err(error) => {
                let part = format!("any text in the picture on page {}, which view_image shows", index + 1);
                Some(conversion.note_for(&part, &error))
            }
        };
    }
    Ok(additions)
}

/// A page's index, and its text.
type Recognised = (usize, Result<String, Error>);

/// Reads the pages that no earlier job has read, as far as time allows.
fn read_all(
    file: &Path,
    pages: &[Page],
    wanted: &[(usize, Need)],
    conversion: &mut Conversion,
) -> Result<Vec<Recognised>, Error> {
    let hash = Hash::of(&fs::read(file)?);
    let key = |index: usize| format!("{hash} {index}");
    let earlier = |index: usize| conversion.scans.texts.get(&key(index)).cloned();
    // This page is read even if time is up, so that every job gets further than the last.
    let first_unread = wanted.iter().map(|(index, _)| *index).find(|index| earlier(*index).is_none());
    let texts = in_parallel(wanted, |&(index, need)| {
        let has_time = Some(index) == first_unread || conversion.check_time().is_ok();
        earlier(index).map(Ok).or_else(|| has_time.then(|| read(file, index + 1, &pages[index], need, conversion.work)))
    });

    let progress = &mut conversion.scans;
    let mut results = Vec::new();
    for (&(index, _), text) in wanted.iter().zip(texts) {
        match &text {
            Some(Ok(text)) => _ = progress.texts.insert(key(index), text.clone()),
            Some(Err(_)) => {}
            None => progress.has_pages_left = true,
        }
        results.push((index, text.unwrap_or_else(|| Err(Error::Request(OUT_OF_TIME.into())))));
    }
    Ok(results)
}

/// `uses` says on how many pages each picture is. One that is on several is a background or a letterhead.
fn need(page: &Page, uses: &HashMap<hayro_syntax::object::ObjectIdentifier, usize>) -> Option<Need> {
    let characters: usize = page.words().map(|word| word.text.chars().count()).sum();
    let own = page.graphics.pictures.iter().filter(|(_, id)| characters == 0 || id.is_none_or(|id| uses[&id] == 1));
    let pictures = own.map(|(rect, _)| rect.intersection(page.bounds)).filter(|rect| rect.area() > 0.0).collect_vec();
    let share = pictures.iter().map(|rect| rect.area()).sum::<f32>() / page.bounds.area();
    let has_little_text = characters <= STAMP_CHARACTERS;
    let is_scan = characters == 0
        && (!pictures.is_empty() || page.graphics.curves.0 > 0 || !page.graphics.runs.is_empty())
        || has_little_text && (share > 0.5 || page.graphics.curves.0 > OUTLINE_CURVES);
    if is_garbled(page) {
        Some(Need::Scan)
    } else if page.has_earlier_ocr() {
        None
    } else if is_scan {
        Some(Need::Scan)
    } else {
        Rect::around(pictures).filter(|_| share > LARGE_PICTURE).map(Need::Picture)
    }
}

/// Whether its fonts do not say which characters many of their glyphs are.
fn is_garbled(page: &Page) -> bool {
    let characters = || page.words().flat_map(|word| word.text.chars());
    let unmapped = characters().filter(|it| *it == char::REPLACEMENT_CHARACTER).count();
    let unmapped = unmapped.max(page.graphics.unmapped_glyphs);
    unmapped * (if unmapped > 10 { 8 } else { 2 }) > characters().count()
}

fn read(file: &Path, number: usize, page: &Page, need: Need, work: &Path) -> Result<String, Error> {
    let side = page.bounds.width().max(page.bounds.height()).max(1.0);
    let scale = (side * DOTS_PER_POINT).clamp(PAGE_PIXELS.0, PAGE_PIXELS.1) / side;
    let area = if let Need::Picture(area) = need { area } else { page.bounds };
    let image = picture::draw(file, number, picture::Size::Part { area, scale }, picture::Colour::Grey)?;
    let is_known = |found: Rect| {
        let (x, y) = found.centre();
        let centre = (area.left + x / scale, area.top + y / scale);
        page.lines.iter().any(|line| line.rect.grown(2.0, 0.0).contains(centre))
    };
    let keeps_all = is_garbled(page);
    let certainty = if page.lines.is_empty() || keeps_all { ocr::Certainty::Any } else { ocr::Certainty::High };
    ocr::text(&image, certainty, &|found| keeps_all || !is_known(found), work)
}
