//! Straightens a page that lay askew in the scanner. Otherwise the cells at the far end of a table's row are level with
//! the next row, and are read into it.

use image::{GrayImage, Luma, imageops};
use itertools::{Itertools, MinMaxResult};

use super::{MAX_PIXELS, ink::Ink};
use crate::geometry::Rect;

/// The largest angle that is tried, either way, in tenths of a degree.
const MAX_TENTHS: i16 = 80;
/// A page is turned only if that makes its lines this many times as sharp.
const MIN_GAIN: f32 = 1.3;
/// The angle is judged on about this many dots of ink, and not at all on fewer than a line of text has.
const SAMPLE: usize = 20_000;
const MIN_DOTS: usize = 2_000;

type Point = (f32, f32);

/// How a straightened picture lies on its original.
#[derive(Clone, Copy)]
pub struct Skew {
    /// The original is turned clockwise by this, in radians.
    angle: f32,
    original_size: Point,
}

impl Skew {
    /// It gives `None` for a page that is straight, and for a picture that has no lines to judge by.
    pub fn of(ink: &Ink) -> Option<Self> {
        let count = ink.dots().count();
        if count < MIN_DOTS {
            return None;
        }
        let dots = ink.dots().step_by(count.div_ceil(SAMPLE)).map(|(x, y)| (x as f32, y as f32)).collect_vec();
        let angles = (-MAX_TENTHS..=MAX_TENTHS).map(|tenths| (f32::from(tenths) / 10.0).to_radians());
        let (angle, best) = angles.map(|angle| (angle, sharpness(&dots, angle))).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let skew = Self { angle, original_size: (ink.image.width() as f32, ink.image.height() as f32) };
        let (width, height) = skew.straight_size();
        (best > MIN_GAIN * sharpness(&dots, 0.0) && width * height <= MAX_PIXELS as f32).then_some(skew)
    }

    /// The result is larger than `image`, so that it keeps the corners.
    pub fn straighten(&self, image: &GrayImage, paper: u8) -> GrayImage {
        let (width, height) = self.straight_size();
        let to_original = self.to_original();
        GrayImage::from_fn(width.ceil() as u32, height.ceil() as u32, |x, y| {
            let (x, y) = to_original((x as f32, y as f32));
            imageops::interpolate_bilinear(image, x, y).unwrap_or(Luma([paper]))
        })
    }

    /// Moves a small area of the straightened picture to where it is on the original.
    pub fn in_original(&self, area: Rect) -> Rect {
        Rect::point(self.to_original()(area.centre())).grown(area.width() / 2.0, area.height() / 2.0)
    }

    fn to_original(self) -> impl Fn(Point) -> Point {
        let (straight, original, (sin, cos)) = (self.straight_size(), self.original_size, self.angle.sin_cos());
        move |(x, y)| {
            let (x, y) = (x - straight.0 / 2.0, y - straight.1 / 2.0);
            (x * cos - y * sin + original.0 / 2.0, x * sin + y * cos + original.1 / 2.0)
        }
    }

    fn straight_size(&self) -> Point {
        let ((width, height), (sin, cos)) = (self.original_size, self.angle.abs().sin_cos());
        (width * cos + height * sin, width * sin + height * cos)
    }
}

/// How abruptly the amount of ink changes from one row of pixels to the next, once `angle` is undone. Columns count too,
/// since the page may lie on its side.
fn sharpness(dots: &[Point], angle: f32) -> f32 {
    let (sin, cos) = angle.sin_cos();
    let across = dots.iter().map(|(x, y)| x * cos + y * sin).collect_vec();
    let down = dots.iter().map(|(x, y)| y * cos - x * sin).collect_vec();
    squared_steps(&across) + squared_steps(&down)
}

/// Counts the `places` in bins that are two pixels wide, and sums the squared differences between neighbours.
fn squared_steps(places: &[f32]) -> f32 {
    let MinMaxResult::MinMax(first, last) = places.iter().minmax() else { return 0.0 };
    let bin = |place: &f32| ((place - first) / 2.0) as usize;
    let mut counts = vec![0.0_f32; bin(last) + 1];
    places.iter().for_each(|place| counts[bin(place)] += 1.0);
    counts.iter().tuple_windows().map(|(a, b)| (a - b).powi(2)).sum()
}
