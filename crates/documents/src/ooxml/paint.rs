//! The colours of text and of what lies behind it, as far as it takes to tell that the text cannot be seen.

use super::xml::Node;

/// Colours that differ by no more than this in each channel look the same.
const TOLERANCE: u8 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Paint {
    Solid([u8; 3]),
    /// A picture, a pattern, or a colour that is not worked out here. Text is taken to show on it.
    #[default]
    Other,
}

impl Paint {
    pub const WHITE: Self = Self::Solid([u8::MAX; 3]);
    pub const BLACK: Self = Self::Solid([0; 3]);

    /// Reads `RRGGBB`, or the `AARRGGBB` of workbooks.
    pub fn from_hex(digits: &str) -> Self {
        let number = u32::from_str_radix(digits, 16).ok().filter(|_| matches!(digits.len(), 6 | 8));
        number.map(u32::to_be_bytes).map_or(Self::Other, |[_, channels @ ..]| Self::Solid(channels))
    }

    pub fn vanishes_on(self, background: Self) -> bool {
        let (Self::Solid(own), Self::Solid(other)) = (self, background) else { return false };
        own.iter().zip(other).all(|(own, other)| own.abs_diff(other) <= TOLERANCE)
    }
}

/// The named colours of a theme.
#[derive(Default)]
pub struct Theme(Vec<(String, Paint)>);

impl Theme {
    pub fn new(root: &Node) -> Self {
        let colours = root.at("themeElements/clrScheme").map_or(&[][..], |scheme| &scheme.children);
        Self(colours.iter().map(|colour| (colour.name.clone(), Self::default().paint(colour, None))).collect())
    }

    pub fn colour(&self, name: &str) -> Paint {
        self.0.iter().find(|(own, _)| own == name).map_or(Paint::Other, |(_, paint)| *paint)
    }

    /// The DrawingML colour within `parent`. The attributes of `aliases` map names such as `bg1` to the theme's own.
    pub fn paint(&self, parent: &Node, aliases: Option<&Node>) -> Paint {
        // A colour's children make it lighter, darker or transparent.
        let Some(colour) = parent.children.first().filter(|colour| colour.children.is_empty()) else {
            return Paint::Other;
        };
        match (colour.name.as_str(), colour.attribute("val").unwrap_or_default()) {
            ("srgbClr", digits) => Paint::from_hex(digits),
            ("sysClr", _) => Paint::from_hex(colour.attribute("lastClr").unwrap_or_default()),
            ("schemeClr", name) => self.colour(aliases.and_then(|it| it.attribute(name)).unwrap_or(name)),
            ("prstClr", "white") => Paint::WHITE,
            ("prstClr", "black") => Paint::BLACK,
            _ => Paint::Other,
        }
    }
}
