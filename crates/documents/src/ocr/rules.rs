//! Erases a table's lines from a picture. Tesseract reads them as signs, and drops the cells that they touch.

use std::{collections::HashSet, ops::Range};

use image::{GrayImage, Luma, imageops};
use itertools::{Itertools, iproduct};

/// A line is long if it has this many pixels, and if it would span the picture's longer side when repeated this often.
/// The strokes of a heading are shorter.
const LONG_PIXELS: usize = 90;
const LONG_LINES_PER_SIDE: usize = 12;
/// The shortest long line is this many times as long as any line is thick.
const SLENDERNESS: usize = 12;
/// The side of a cell has at least this many pixels. It is known by joining two long lines.
const SHORTEST: usize = 30;
/// A line is darker than the paper by this many levels of grey.
const CONTRAST: u8 = 55;
/// A scanned line fades into the paper over this many pixels.
const BLUR: u32 = 2;

type Pixel = (u32, u32);

pub fn erase(grey: &mut GrayImage, paper: u8) {
    let dark = paper.saturating_sub(CONTRAST);
    let long = LONG_PIXELS.max(grey.width().max(grey.height()) as usize / LONG_LINES_PER_SIDE);
    // Both directions are judged on the original, since each line is broken where it crosses an erased one.
    let across = horizontal_strokes(grey, dark, long / SLENDERNESS);
    let down = horizontal_strokes(&imageops::flip_horizontal(&imageops::rotate90(grey)), dark, long / SLENDERNESS);
    let down = down.into_iter().map(Stroke::mirrored).collect_vec();
    let (across, down) = (lines(&across, &down, long), lines(&down, &across, long));

    let crossed_across: HashSet<_> = across.iter().flat_map(|line| &line.crossed).collect();
    let junctions = down.iter().flat_map(|line| &line.crossed).filter(|pixel| crossed_across.contains(pixel));
    let mut wipe = |&(x, y): &Pixel, (wide, high): (u32, u32)| {
        for (x, y) in iproduct!(x.saturating_sub(wide)..=x + wide, y.saturating_sub(high)..=y + high) {
            grey.get_pixel_mut_checked(x, y).into_iter().for_each(|pixel| *pixel = Luma([paper]));
        }
    };
    across.iter().flat_map(|line| &line.thin).for_each(|pixel| wipe(pixel, (0, BLUR)));
    down.iter().flat_map(|line| &line.thin).for_each(|pixel| wipe(pixel, (BLUR, 0)));
    junctions.for_each(|pixel| wipe(pixel, (BLUR + 1, BLUR + 1)));
}

/// A straight run of dark pixels that is thin for most of its length. It may be a line or a part of a letter.
struct Stroke {
    thin: Vec<Pixel>,
    /// Where a letter's stroke or a line crosses. A letter is left whole.
    crossed: Vec<Pixel>,
}

impl Stroke {
    fn length(&self) -> usize {
        self.thin.len() + self.crossed.len()
    }

    fn mirrored(mut self) -> Self {
        self.thin.iter_mut().chain(&mut self.crossed).for_each(|(x, y)| std::mem::swap(x, y));
        self
    }
}

/// Those of `strokes` that are long, or that join two long ones of `crossing`.
fn lines<'a>(strokes: &'a [Stroke], crossing: &[Stroke], long: usize) -> Vec<&'a Stroke> {
    let on_long: HashSet<_> = crossing.iter().filter(|it| it.length() >= long).flat_map(|it| &it.crossed).collect();
    let joins_two = |stroke: &Stroke| {
        let meetings = stroke.crossed.iter().filter(|pixel| on_long.contains(pixel)).map(|(x, y)| x + y);
        meetings.minmax().into_option().is_some_and(|(first, last)| (last - first) as usize > stroke.length() / 2)
    };
    strokes.iter().filter(|stroke| stroke.length() >= long || joins_two(stroke)).collect()
}

fn horizontal_strokes(image: &GrayImage, dark: u8, thickest: usize) -> Vec<Stroke> {
    let (width, pixels) = (image.width() as usize, image.as_raw());
    let is_dark = |x: usize, y: usize| pixels.get(y * width + x).is_some_and(|it| *it < dark);
    let thickness = |x, y: usize| {
        let (above, below) = ((0..y).rev().take(2 * thickest), (y..).take(2 * thickest));
        above.take_while(|y| is_dark(x, *y)).count() + below.take_while(|y| is_dark(x, *y)).count()
    };
    let stroke = |columns: Range<usize>, y: usize| {
        // A look at a few places rules out a dark area, for which measuring each column would be slow.
        let samples = columns.clone().step_by(columns.len() / 16).map(|x| thickness(x, y)).sorted().collect_vec();
        let usual = Some(samples[samples.len() * 2 / 3]).filter(|it| *it <= thickest)?;
        let is_thin = |(x, _): &Pixel| thickness(*x as usize, y) <= usual + BLUR as usize;
        let (thin, crossed) = columns.map(|x| (x as u32, y as u32)).partition(is_thin);
        Some(Stroke { thin, crossed })
    };
    let mut strokes = Vec::new();
    for (y, row) in pixels.chunks(width.max(1)).enumerate() {
        let mut start = 0;
        for run in row.split(|pixel| *pixel >= dark) {
            if run.len() >= SHORTEST {
                strokes.extend(stroke(start..start + run.len(), y));
            }
            start += run.len() + 1;
        }
    }
    strokes
}
