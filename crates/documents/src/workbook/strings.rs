//! The texts of cells and notes, in which each run may have a font of its own.

use chital_html::symbols;

use super::styles::{Font, Style};
use crate::{
    marks::{Mark, MarkedText},
    ooxml::{paint::Theme, xml::Node},
};

pub enum Text {
    /// All of it is in the cell's font.
    Plain(String),
    /// A run without a font is in the cell's.
    Rich(Vec<(String, Option<Font>)>),
}

impl Text {
    /// Its phonetic guides are left out, as Excel leaves them.
    pub fn new(item: &Node, theme: &Theme) -> Self {
        let words = |run: &Node| run.at("t").map(|words| unescape(&words.text)).unwrap_or_default();
        let runs = std::iter::once(item).chain(item.all("r"));
        match item.find("rPr") {
            None => Self::Plain(runs.map(words).collect()),
            Some(_) => Self::Rich(runs.map(|run| (words(run), run.at("rPr").map(|it| Font::new(it, theme)))).collect()),
        }
    }

    /// A rich text comes with its marks. A plain one comes as it is stored, and still needs those of the cell's font.
    pub fn in_style(&self, style: &Style) -> String {
        let runs = match self {
            Self::Plain(text) => return text.clone(),
            Self::Rich(runs) => runs,
        };
        let mut text = MarkedText::default();
        for (words, font) in runs {
            let Font { name, marks, colour } = font.as_ref().unwrap_or(&style.font);
            let hidden = colour.vanishes_on(style.background).then_some(Mark::Hidden);
            text.push(&symbols::translate(words, name), &hidden.into_iter().chain(marks.clone()).collect::<Vec<_>>());
        }
        text.finish()
    }
}

/// Excel writes a character that XML forbids by its code, as in `_x000D_`.
pub fn unescape(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("_x") {
        plain += before;
        let code = after.split_at_checked(4).and_then(|(code, after)| {
            Some((char::from_u32(u32::from_str_radix(code, 16).ok()?)?, after.strip_prefix('_')?))
        });
        rest = code.map_or(after, |(_, after)| after);
        plain += &code.map_or("_x".into(), |(character, _)| character.to_string());
    }
    plain + rest
}
