//! Erases a table's lines from a picture. Tesseract reads them as signs, and drops the cells that they touch.

use std::collections::HashSet;

use image::{GrayImage, imageops};

/// A line is longer and thinner, in pixels, than any stroke of ordinary type.
const SHORTEST: usize = 90;
const THICKEST: usize = 5;
const DARK: u8 = 190;

/// Returns whether there were any.
pub fn erase(grey: &mut GrayImage) -> bool {
    // Both directions are judged on the original, since each line is broken where it crosses an erased one.
    let across = horizontal_lines(grey);
    let down = horizontal_lines(&imageops::flip_horizontal(&imageops::rotate90(grey)));
    let mirrored = |(y, x): &(u32, u32)| (*x, *y);
    let crossed_across: HashSet<_> = across.crossed.into_iter().collect();
    let junctions = down.crossed.iter().map(mirrored).filter(|place| crossed_across.contains(place));
    let pixels: Vec<_> = across.thin.into_iter().chain(down.thin.iter().map(mirrored)).chain(junctions).collect();
    pixels.iter().for_each(|place| grey[*place].0 = [u8::MAX]);
    !pixels.is_empty()
}

/// The pixels of the long and thin dark runs.
#[derive(Default)]
struct Lines {
    thin: Vec<(u32, u32)>,
    /// Where a letter's stroke or another line crosses. A stroke is left whole.
    crossed: Vec<(u32, u32)>,
}

fn horizontal_lines(image: &GrayImage) -> Lines {
    let (width, pixels) = (image.width() as usize, image.as_raw());
    let is_dark = |x: usize, y: usize| pixels.get(y * width + x).is_some_and(|it| *it < DARK);
    let thickness = |x, y: usize| {
        let (above, below) = ((0..y).rev().take(THICKEST), (y..).take(THICKEST + 1));
        above.take_while(|y| is_dark(x, *y)).count() + below.take_while(|y| is_dark(x, *y)).count()
    };
    let mut found = Lines::default();
    for (y, row) in pixels.chunks(width.max(1)).enumerate() {
        let mut start = 0;
        for run in row.split(|pixel| *pixel >= DARK) {
            if run.len() >= SHORTEST {
                let places = (start..start + run.len()).map(|x| (x as u32, y as u32));
                let (thin, crossed): (Vec<_>, Vec<_>) =
                    places.partition(|(x, _)| thickness(*x as usize, y) <= THICKEST);
                if thin.len() * 10 >= run.len() * 8 {
                    found.thin.extend(thin);
                    found.crossed.extend(crossed);
                }
            }
            start += run.len() + 1;
        }
    }
    found
}
