//! Text in a symbol font, whose codes are not Unicode's: in Symbol, `m` is µ.

use std::borrow::Cow;

/// Symbol's characters from code 0x20 to 0x7E, and from 0xA0 to 0xFE.
const SYMBOL_LOW: &str =
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str =
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\u{FFFD}〉∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭";
/// Office also stores these fonts' codes with this added, in Unicode's private use area.
const PRIVATE_OFFSET: u32 = 0xF000;

pub fn is_symbol_font(font: &str) -> bool {
    font == "Symbol" || font.starts_with("Wingdings") || font == "Webdings"
}

/// Translates the text of a run. Any other font's text is returned as it is.
pub fn translate<'a>(text: &'a str, font: &str) -> Cow<'a, str> {
    if is_symbol_font(font) { text.chars().map(|c| symbol(c.into(), font)).collect() } else { text.into() }
}

/// Translates only the codes in the private use area, which is where PowerPoint puts a run's symbols.
pub fn translate_private(text: &str, font: &str) -> String {
    text.chars().map(|c| if u32::from(c) & !0xFF == PRIVATE_OFFSET { symbol(c.into(), font) } else { c }).collect()
}

/// A symbol that is not known becomes the replacement character, and never a letter.
pub fn symbol(code: u32, font: &str) -> char {
    let code = if code & !0xFF == PRIVATE_OFFSET { code & 0xFF } else { code };
    let known = match (font, code) {
        (_, 0x100..0xE000 | 0x20) => char::from_u32(code),
        ("Symbol", 0x20..=0x7E) => SYMBOL_LOW.chars().nth(code as usize - 0x20),
        ("Symbol", 0xA0..=0xFE) => SYMBOL_HIGH.chars().nth(code as usize - 0xA0),
        ("Wingdings", 0xFE) | ("Wingdings 2", 0x52) => Some('☑'),
        ("Wingdings", 0xFD | 0x78) | ("Wingdings 2", 0x51 | 0x53 | 0x54) => Some('☒'),
        ("Wingdings", 0xA8 | 0x6F..=0x72) | ("Wingdings 2", 0xA3 | 0x2A) => Some('☐'),
        ("Wingdings", 0xFC) | ("Wingdings 2", 0x50) | ("Webdings", 0x61) => Some('✓'),
        ("Wingdings", 0xFB) | ("Wingdings 2", 0x4F) | ("Webdings", 0x72) => Some('✗'),
        ("Wingdings", 0x6C | 0x9F) => Some('●'),
        ("Wingdings", 0x6E | 0xA7) => Some('■'),
        ("Wingdings", 0x4A) => Some('☺'),
        ("Wingdings", 0xDF | 0xE7) => Some('←'),
        ("Wingdings", 0xE0 | 0xE8 | 0xD8) => Some('→'),
        ("Wingdings", 0xE1 | 0xE9) => Some('↑'),
        ("Wingdings", 0xE2 | 0xEA) => Some('↓'),
        ("Wingdings 3", 0x70) => Some('▲'),
        ("Wingdings 3", 0x71) => Some('▼'),
        _ if is_symbol_font(font) => None,
        _ => char::from_u32(code).filter(|_| code < 0x100),
    };
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}
