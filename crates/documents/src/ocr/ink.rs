//! Finds the ink on a page that lies outside the recognised text. Tesseract takes short cells of a table for noise,
//! and leaves them out without a sign.

use std::collections::BTreeMap;

use image::{GrayImage, Luma, imageops};
use itertools::Itertools;

use crate::geometry::Rect;

/// Ink differs from the paper by this many levels of grey.
const CONTRAST: u8 = 70;
/// A spot that is smaller than this in both directions, in pixels, is dust.
const SMALLEST_SPOT: f32 = 7.0;
/// Ink is gathered in square tiles, of which this many make the height of a letter.
const TILES_PER_LETTER: f32 = 6.0;
/// Ink belongs to one spot if it is within this many tiles along a line of text, and across it.
const REACH: (i32, i32) = (5, 2);

/// The extent of the ink in each tile that has some, by the tile's column and row.
type Tiles = BTreeMap<(i32, i32), Rect>;

pub struct Unread {
    pub spots: Vec<Rect>,
    /// Whether lines run around or through the known text. What touches them cannot be told from them.
    pub has_lines_in_text: bool,
}

/// The paper's level of grey, which is the commonest one.
pub fn paper(image: &GrayImage) -> u8 {
    let mut counts = [0_usize; 256];
    image.iter().for_each(|grey| counts[usize::from(*grey)] += 1);
    (0..=u8::MAX).max_by_key(|grey| counts[usize::from(*grey)]).unwrap_or(u8::MAX)
}

pub struct Ink<'a> {
    pub image: &'a GrayImage,
    pub paper: u8,
}

impl Ink<'_> {
    /// The column and the row of each pixel of ink.
    pub fn dots(&self) -> impl Iterator<Item = (usize, usize)> {
        let width = self.image.width() as usize;
        self.image.iter().positions(|grey| self.is_ink(*grey)).map(move |index| (index % width, index / width))
    }

    /// The spots of ink outside `known`. Letters are `size` pixels high.
    pub fn spots_outside(&self, known: &[Rect], size: f32) -> Unread {
        let mut rest = self.image.clone();
        for area in known.iter().map(|it| it.grown(size / 3.0, size / 3.0)) {
            let cover = self.crop(area);
            let cover = GrayImage::from_pixel(cover.width(), cover.height(), Luma([self.paper]));
            imageops::replace(&mut rest, &cover, area.left.max(0.0) as i64, area.top.max(0.0) as i64);
        }
        let side = (size / TILES_PER_LETTER).max(2.0);
        let mut tiles = Tiles::new();
        for (x, y) in (Ink { image: &rest, paper: self.paper }).dots() {
            let dot = Rect::sized(x as f32, y as f32, 1.0, 1.0);
            let tile = tiles.entry(((dot.left / side) as i32, (dot.top / side) as i32)).or_insert(dot);
            *tile = tile.union(dot);
        }

        // A frame or a band of colour behind known text is set aside first, so that it takes no text near it along.
        let is_behind_text = |area: Rect| known.iter().any(|it| area.contains(it.centre()));
        let (behind, shapes): (Vec<_>, Vec<_>) =
            join(tiles, (1, 1)).into_iter().partition(|shape| is_behind_text(extent(shape)));
        // Unlike a band of colour, lines leave most of their extent blank.
        let is_lines = |shape: &Tiles| 2.0 * shape.values().map(|ink| ink.area()).sum::<f32>() < extent(shape).area();
        let mut spots = join(shapes.into_iter().flatten().collect(), REACH).iter().map(extent).collect_vec();
        spots.retain(|spot| {
            let (thickness, length) = (spot.width().min(spot.height()), spot.width().max(spot.height()));
            let is_dust = length < SMALLEST_SPOT.max(size / 4.0);
            let is_rule = thickness < size / 3.0 && length > 1.5 * size;
            // The box of a word is rough, so a part of its last letter may stick out.
            let is_rest_of_word =
                thickness < size / 2.0 && known.iter().any(|it| it.grown(size, size / 2.0).contains(spot.centre()));
            !(is_dust || is_rule || is_rest_of_word || is_behind_text(*spot))
        });
        Unread { spots, has_lines_in_text: behind.iter().any(is_lines) }
    }

    /// A picture of one spot with a margin of paper.
    pub fn picture_of(&self, spot: Rect) -> GrayImage {
        const MARGIN: u32 = 14;
        let spot = self.crop(spot.grown(3.0, 3.0));
        let mut picture =
            GrayImage::from_pixel(spot.width() + 2 * MARGIN, spot.height() + 2 * MARGIN, Luma([self.paper]));
        imageops::replace(&mut picture, &spot, MARGIN.into(), MARGIN.into());
        picture
    }

    fn is_ink(&self, grey: u8) -> bool {
        grey.abs_diff(self.paper) > CONTRAST
    }

    fn crop(&self, area: Rect) -> GrayImage {
        let [left, top, right, bottom] = [area.left, area.top, area.right, area.bottom].map(|it| it as u32);
        imageops::crop_imm(self.image, left, top, right.saturating_sub(left), bottom.saturating_sub(top)).to_image()
    }
}

/// Groups the tiles that are within a reach of each other.
fn join(mut tiles: Tiles, (across, down): (i32, i32)) -> Vec<Tiles> {
    let mut groups = Vec::new();
    while let Some(first) = tiles.pop_first() {
        let (mut group, mut open) = (Tiles::new(), vec![first]);
        while let Some(((x, y), ink)) = open.pop() {
            group.insert((x, y), ink);
            let neighbours = itertools::iproduct!(x - across..=x + across, y - down..=y + down);
            open.extend(neighbours.filter_map(|place| tiles.remove_entry(&place)));
        }
        groups.push(group);
    }
    groups
}

fn extent(tiles: &Tiles) -> Rect {
    Rect::around(tiles.values().copied()).unwrap_or_default()
}
