//! A PDF as text. Poppler finds the words, and the file's own objects say what else is on each page.

mod annotations;
mod columns;
pub mod graphics;
pub mod lines;
pub mod page;
pub mod picture;
mod poppler;
mod right_to_left;
pub mod rows;
pub mod scans;

use std::{fs, panic::AssertUnwindSafe, path::Path};

use hayro_syntax::Pdf;

use self::page::Page;
pub use self::poppler::Order;
use crate::{
    Error,
    conversion::Conversion,
    geometry::Rect,
    mail::write_attachment,
    markdown::{Markdown, not_read},
    programs::{in_parallel, parallelism},
};

/// Fewer pages than these are not worth a process of their own.
const PAGES_PER_PROCESS: usize = 16;

pub fn read(conversion: &mut Conversion, file: &Path, out: &mut Markdown) -> Result<(), Error> {
    let objects = open(file)?;
    let mut pages = pages(file, objects.as_ref(), Order::Lines, usize::MAX)?;
    let has_right_to_left = pages.iter().flat_map(Page::words).any(right_to_left::occurs_in);
    if let Some(update) = objects.as_ref().filter(|_| has_right_to_left).and_then(right_to_left::ligature_update) {
        let updated = conversion.temporary("pdf")?;
        fs::write(&updated, [fs::read(file)?, update].concat())?;
        pages = self::pages(&updated, objects.as_ref(), Order::Lines, usize::MAX).unwrap_or(pages);
    }
    if objects.is_none() {
        out.block(&not_read("the PDF's comments, fields and pictures, since its structure is damaged"));
    }

    let recognised = scans::recognise(file, &mut pages, conversion)?;
    for ((page, recognised), number) in pages.into_iter().zip(recognised).zip(1_u64..) {
        if out.has_room() {
            out.block(&format!("[Page {number}]"));
            page.write(recognised, conversion, out);
        }
    }
    for attachment in objects.iter().flat_map(annotations::attachments) {
        write_attachment(conversion, &attachment.name, &attachment.bytes, out);
    }
    Ok(())
}

/// Returns `None` for a file that only Poppler can make sense of, or that Poppler will refuse with a better message.
pub fn open(file: &Path) -> Result<Option<Pdf>, Error> {
    let bytes = fs::read(file)?;
    Ok(std::panic::catch_unwind(|| Pdf::new(bytes).ok()).ok().flatten())
}

/// Reads the first `most` pages.
pub fn pages(file: &Path, objects: Option<&Pdf>, order: Order, most: usize) -> Result<Vec<Page>, Error> {
    let count = objects.map_or(0, |pdf| pdf.pages().len()).min(most);
    let share = count.div_ceil(parallelism()).max(PAGES_PER_PROCESS);
    // The last range is open, in case Poppler finds more pages.
    let range = |first: usize| first..=if first + share > count { most } else { first + share - 1 };
    let ranges: Vec<_> = (1..=count.max(1)).step_by(share).map(range).collect();
    let (words, drawn) = std::thread::scope(|scope| {
        let words = scope.spawn(|| in_parallel(&ranges, |range| poppler::words(file, range.clone(), order)));
        let drawn: Vec<_> = objects.iter().flat_map(|pdf| pdf.pages().iter()).take(most).map(without_words).collect();
        (words.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), drawn)
    });
    let words: Vec<_> = words.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    let mut drawn = drawn.into_iter().take(if count == words.len() { count } else { 0 });
    let page = |poppler::Words { bounds, lines }| Page {
        lines,
        ..drawn.next().flatten().unwrap_or_else(|| Page { bounds, ..Page::default() })
    };
    Ok(words.into_iter().map(page).collect())
}

fn without_words(page: &hayro_syntax::page::Page) -> Option<Page> {
    let read = || {
        let (width, height) = page.render_dimensions();
        let (graphics, annotations) = (graphics::read(page), annotations::read(page));
        Page { bounds: Rect::sized(0.0, 0.0, width, height), lines: Vec::new(), graphics, annotations }
    };
    std::panic::catch_unwind(AssertUnwindSafe(read)).ok()
}
