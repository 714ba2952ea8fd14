//! A picture as it is prepared for Tesseract: grey, straight, upright and without the lines of tables.

use image::{GrayImage, imageops};

use super::{
    MAX_PIXELS,
    ink::{self, Ink},
    rules,
    skew::Skew,
};
use crate::{Error, geometry::Rect};

pub struct Scan {
    pub image: GrayImage,
    paper: u8,
    skew: Option<Skew>,
    /// By how many quarters the straightened picture has been turned anticlockwise.
    turns: usize,
}

impl Scan {
    pub fn new(picture: &[u8]) -> Result<Self, Error> {
        if imagesize::blob_size(picture).is_ok_and(|size| size.width.saturating_mul(size.height) > MAX_PIXELS) {
            return Err(Error::Limit("a picture has more than 100 million pixels".into()));
        }
        if is_cut_jpeg(picture) {
            return Err(Error::damaged("the picture breaks off"));
        }
        let grey = grey_on_white(picture)?;
        let paper = ink::paper(&grey);
        let skew = Skew::of(&Ink { image: &grey, paper });
        let mut image = skew.map(|skew| skew.straighten(&grey, paper)).unwrap_or(grey);
        rules::erase(&mut image, paper);
        Ok(Self { image, paper, skew, turns: 0 })
    }

    pub fn ink(&self) -> Ink<'_> {
        Ink { image: &self.image, paper: self.paper }
    }

    /// Turns it anticlockwise by quarters.
    pub fn turned_by(&self, turns: usize) -> Self {
        let image = (0..turns).fold(self.image.clone(), |image, _| imageops::rotate270(&image));
        Self { image, turns: (self.turns + turns) % 4, ..*self }
    }

    /// Moves a small area of the prepared picture to where it is on the original.
    pub fn in_original(&self, area: Rect) -> Rect {
        let whole = Rect::sized(0.0, 0.0, self.image.width() as f32, self.image.height() as f32);
        let [area, whole] = [area, whole].map(|it| it.turned_by(4 - self.turns));
        let area = Rect::sized(area.left - whole.left, area.top - whole.top, area.width(), area.height());
        self.skew.map_or(area, |skew| skew.in_original(area))
    }
}

fn grey_on_white(picture: &[u8]) -> Result<GrayImage, Error> {
    let decoded = image::load_from_memory(picture).map_err(Error::damaged)?;
    if !decoded.color().has_alpha() {
        return Ok(decoded.into_luma8());
    }
    let decoded = decoded.into_luma_alpha8();
    let on_white = |[grey, alpha]: [u8; 2]| u8::MAX - (u16::from(u8::MAX - grey) * u16::from(alpha) / 255) as u8;
    Ok(GrayImage::from_fn(decoded.width(), decoded.height(), |x, y| [on_white(decoded[(x, y)].0)].into()))
}

/// Whether a JPEG lacks its end marker, in which case the decoder would make up the rest. The segments before the
/// picture's data are skipped, since a thumbnail within one has an end marker of its own.
fn is_cut_jpeg(picture: &[u8]) -> bool {
    let Some(mut rest) = picture.strip_prefix(b"\xFF\xD8") else { return false };
    while let [0xFF, 0xC0..=0xCF | 0xDB..=0xFE, high, low, ..] = rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default();
    }
    memchr::memmem::find(rest, b"\xFF\xD9").is_none()
}
