//! Draws a PDF's pages, with Poppler's `pdftoppm`.

use std::{io::Cursor, ops::RangeInclusive, path::Path};

use image::{ImageFormat, Rgb, RgbImage, imageops};

use super::poppler;
use crate::{
    Error,
    geometry::Rect,
    programs::{PDFTOPPM, in_parallel},
};

/// The most pages on one contact sheet.
pub const MAX_CONTACT_PAGES: usize = 24;
/// The longer side of a picture. Providers scale images down to about this.
const PIXELS: u32 = 1568;
/// A small table is not blown up beyond this many pixels to the point.
const MAX_SCALE: f32 = 3.0;
const MARGIN: u32 = 10;
const BACKGROUND: Rgb<u8> = Rgb([96, 100, 108]);
/// Each digit as five rows of three dots, with the top row in the highest bits.
const DIGITS: [u16; 10] = [0o75557, 0o26227, 0o71747, 0o71717, 0o55711, 0o74717, 0o74757, 0o71111, 0o75757, 0o75717];
const DOT: u32 = 3;
const LABEL_HEIGHT: u32 = 7 * DOT;

#[derive(Clone, Copy)]
pub enum Size {
    /// The whole page, with this many pixels on its longer side.
    Whole(u32),
    /// A part of the page, with `scale` pixels to the point.
    Part { area: Rect, scale: f32 },
}

#[derive(Clone, Copy)]
pub enum Colour {
    /// A PGM file, which is quicker to write and to read than a PNG.
    Grey,
    Full,
}

pub fn draw(file: &Path, page: usize, size: Size, colour: Colour) -> Result<Vec<u8>, Error> {
    let options = match size {
        Size::Whole(pixels) => vec![("-scale-to", pixels.to_string())],
        Size::Part { area, scale } => {
            let pixels = |points: f32| ((points * scale).max(0.0) as u32).to_string();
            let place = [("-x", area.left), ("-y", area.top), ("-W", area.width()), ("-H", area.height())];
            place
                .map(|(name, points)| (name, pixels(points)))
                .into_iter()
                .chain([("-r", (scale * 72.0).to_string())])
                .collect()
        }
    };
    let output = PDFTOPPM.run(|command| {
        command.arg(if let Colour::Grey = colour { "-gray" } else { "-png" }).args(["-cropbox", "-singlefile"]);
        // Otherwise a hairline, as in a sheet's grid, is drawn as dark as a border.
        command.args(["-thinlinemode", "shape"]);
        command.args(options.iter().flat_map(|(name, value)| [name, value.as_str()]));
        command.args(["-f", &page.to_string(), "-l", &page.to_string()]).arg(file)
    })?;
    poppler::check(&output).map(|()| output.stdout)
}

/// Returns a page as a PNG.
pub fn page(file: &Path, page: usize, is_trimmed: bool) -> Result<Vec<u8>, Error> {
    fitted(file, page, is_trimmed, PIXELS)
}

fn fitted(file: &Path, page: usize, is_trimmed: bool, pixels: u32) -> Result<Vec<u8>, Error> {
    let size = match is_trimmed.then(|| inked_area(file, page)).transpose()?.flatten() {
        Some(area) => Size::Part { area, scale: (pixels as f32 / area.width().max(area.height())).min(MAX_SCALE) },
        None => Size::Whole(pixels),
    };
    draw(file, page, size, Colour::Full)
}

/// Only LibreOffice's sheets are trimmed, and those are A3.
fn inked_area(file: &Path, page: usize) -> Result<Option<Rect>, Error> {
    let proof = decode(&draw(
        file,
        page,
        Size::Part { area: Rect::sized(0.0, 0.0, 1200.0, 1200.0), scale: 0.5 },
        Colour::Full,
    )?)?;
    let inked = proof.enumerate_pixels().filter(|(.., Rgb(colour))| *colour != [255; 3]);
    Ok(Rect::around(inked.map(|(x, y, _)| Rect::point((x as f32 * 2.0, y as f32 * 2.0))))
        .map(|area| area.grown(4.0, 4.0)))
}

pub fn contact_sheet(file: &Path, pages: RangeInclusive<usize>, is_trimmed: bool) -> Result<Vec<u8>, Error> {
    let pages: Vec<usize> = pages.take(MAX_CONTACT_PAGES).collect();
    let across = (pages.len() as f32).sqrt().ceil().max(1.0) as u32;
    let side = (PIXELS - MARGIN) / across - MARGIN - LABEL_HEIGHT;
    let pictures = in_parallel(&pages, |page| decode(&fitted(file, *page, is_trimmed, side)?));
    let pictures = pictures.into_iter().collect::<Result<Vec<_>, _>>()?;

    let width = pictures.iter().map(RgbImage::width).max().unwrap_or(0) + MARGIN;
    let height = pictures.iter().map(RgbImage::height).max().unwrap_or(0) + MARGIN + LABEL_HEIGHT;
    let down = (pictures.len() as u32).div_ceil(across);
    let mut sheet = RgbImage::from_pixel(across * width + MARGIN, down * height + MARGIN, BACKGROUND);
    for ((picture, page), index) in pictures.iter().zip(pages).zip(0_u32..) {
        let (x, y) = (MARGIN + index % across * width, MARGIN + index / across * height);
        imageops::replace(&mut sheet, &label(page), x.into(), y.into());
        imageops::replace(&mut sheet, picture, x.into(), (y + LABEL_HEIGHT).into());
    }
    let mut png = Cursor::new(Vec::new());
    sheet.write_to(&mut png, ImageFormat::Png).map_err(std::io::Error::other)?;
    Ok(png.into_inner())
}

fn label(number: usize) -> RgbImage {
    let digits: Vec<u16> = number.to_string().bytes().map(|digit| DIGITS[usize::from(digit - b'0')]).collect();
    RgbImage::from_fn(digits.len() as u32 * 4 * DOT, 5 * DOT, |x, y| {
        let (digit, column, row) = (digits[(x / DOT / 4) as usize], x / DOT % 4, y / DOT);
        if column < 3 && digit >> (14 - row * 3 - column) & 1 == 1 { Rgb([255; 3]) } else { BACKGROUND }
    })
}

fn decode(png: &[u8]) -> Result<RgbImage, Error> {
    Ok(image::load_from_memory_with_format(png, ImageFormat::Png).map_err(Error::damaged)?.into_rgb8())
}
