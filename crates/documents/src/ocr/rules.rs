//! Erases a table's lines from a picture. Tesseract reads them as signs, and drops the cells that they touch.

use image::{GrayImage, imageops};

/// A line is longer and thinner, in pixels, than any stroke of ordinary type.
const SHORTEST: usize = 90;
const THICKEST: usize = 5;
const DARK: u8 = 190;

/// Returns whether there were any.
pub fn erase(grey: &mut GrayImage) -> bool {
    // Both directions are judged on the original, since each line is broken where it crosses an erased one.
    let mut pixels = horizontal_lines(grey);
    let mirrored = imageops::flip_horizontal(&imageops::rotate90(grey));
    pixels.extend(horizontal_lines(&mirrored).into_iter().map(|(y, x)| (x, y)));
    pixels.iter().for_each(|place| grey[*place].0 = [u8::MAX]);
    !pixels.is_empty()
}

/// The pixels of the long and thin dark runs.
fn horizontal_lines(image: &GrayImage) -> Vec<(u32, u32)> {
    let (width, pixels) = (image.width() as usize, image.as_raw());
    let is_dark = |x: usize, y: usize| pixels.get(y * width + x).is_some_and(|it| *it < DARK);
    let thickness = |x, y: usize| {
        let (above, below) = ((0..y).rev().take(THICKEST), (y..).take(THICKEST + 1));
        above.take_while(|y| is_dark(x, *y)).count() + below.take_while(|y| is_dark(x, *y)).count()
    };
    let mut found = Vec::new();
    for (y, row) in pixels.chunks(width.max(1)).enumerate() {
        let mut start = 0;
        for run in row.split(|pixel| *pixel >= DARK) {
            if run.len() >= SHORTEST {
                let thin: Vec<usize> = (start..start + run.len()).filter(|x| thickness(*x, y) <= THICKEST).collect();
                // The strokes that cross a line are left whole.
                if thin.len() * 10 >= run.len() * 8 {
                    found.extend(thin.into_iter().map(|x| (x as u32, y as u32)));
                }
            }
            start += run.len() + 1;
        }
    }
    found
}
