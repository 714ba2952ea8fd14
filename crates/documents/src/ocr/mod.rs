//! Reads the text in a picture with Tesseract, in Chinese and English.

mod ink;
mod rules;
mod tesseract;

use std::{fs, path::Path};

use image::GrayImage;
use itertools::Itertools;

use self::{
    ink::Ink,
    tesseract::{Mode, Token, recognise},
};
use crate::{
    Error,
    geometry::Rect,
    markdown::Markdown,
    pdf::{
        lines::{self, Line, Word, is_wide},
        rows,
    },
};

const MAX_PIXELS: usize = 100_000_000;
/// Below this level of confidence, Tesseract makes up words from photos and drawings.
const CONFIDENT: f32 = 65.0;
/// The most spots of ink on one page that are read a second time.
const MAX_SPOTS: usize = 600;
const DOUBT: &str = "[?]";
const ILLEGIBLE: &str = "[illegible]";
const NO_CHINESE: &str = "(Chinese is not recognised without the package tesseract-ocr-chi-sim.)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// For a scan, which is known to hold text.
    Any,
    /// For a picture that may hold none. Only the rows that have some clear text are kept.
    High,
}

pub fn marked(text: &str) -> String {
    format!("[OCR, which may misread]\n{text}\n[End of OCR]")
}

pub fn read_image(file: &Path, work: &Path, out: &mut Markdown) -> Result<(), Error> {
    let text = text(&fs::read(file)?, Certainty::Any, &|_| true, work)?;
    out.block(&if text.is_empty() { "[Image, in which OCR finds no text]".into() } else { marked(&text) });
    Ok(())
}

pub fn text_in_picture(image: &[u8], work: &Path) -> Result<String, Error> {
    text(image, Certainty::High, &|_| true, work)
}

/// Returns the text of the words whose places, in pixels, `is_wanted` accepts.
pub fn text(
    image: &[u8],
    certainty: Certainty,
    is_wanted: &dyn Fn(Rect) -> bool,
    work: &Path,
) -> Result<String, Error> {
    if imagesize::blob_size(image).is_ok_and(|size| size.width.saturating_mul(size.height) > MAX_PIXELS) {
        return Err(Error::Limit("a picture has more than 100 million pixels".into()));
    }
    let folder = tempfile::tempdir_in(work)?;
    let (file, mut grey) = (folder.path().join("page.png"), grey_on_white(image));
    // Tesseract knows a format by its content, and reads some that are not decoded here.
    match grey.as_mut().and_then(|grey| rules::erase(grey).then_some(grey)) {
        Some(cleaned) => save(cleaned, &file)?,
        None => fs::write(&file, image)?,
    }
    let ink = grey.as_ref().map(Ink::new);
    let tokens = recognise_page(&file, certainty)?;

    let mut pages = Vec::new();
    for tokens in tokens.chunk_by(|a, b| a.page == b.page) {
        let page = Page::new(tokens, certainty, is_wanted);
        let missed = ink.as_ref().map(|ink| page.read_missed_spots(ink, folder.path())).transpose()?;
        pages.push(page.text(missed.unwrap_or_default()));
    }
    let text = pages.iter().filter(|text| !text.is_empty()).join("\n\n");
    let lacks_chinese = tesseract::lacks_a_language() && (certainty == Certainty::Any || !text.is_empty());
    Ok(if lacks_chinese { format!("{NO_CHINESE}\n{text}") } else { text })
}

fn grey_on_white(image: &[u8]) -> Option<GrayImage> {
    let decoded = image::load_from_memory(image).ok()?;
    if !decoded.color().has_alpha() {
        return Some(decoded.into_luma8());
    }
    let decoded = decoded.into_luma_alpha8();
    let on_white = |[grey, alpha]: [u8; 2]| u8::MAX - (u16::from(u8::MAX - grey) * u16::from(alpha) / 255) as u8;
    GrayImage::from_vec(decoded.width(), decoded.height(), decoded.pixels().map(|it| on_white(it.0)).collect())
}

fn save(picture: &GrayImage, file: &Path) -> Result<(), Error> {
    Ok(picture.save(file).map_err(std::io::Error::other)?)
}

fn recognise_page(file: &Path, certainty: Certainty) -> Result<Vec<Token>, Error> {
    let tokens = recognise(file, Mode::AnyLayout)?;
    if is_chopped_chinese(&tokens) || tokens.is_empty() && certainty == Certainty::Any {
        let other = recognise(file, if tokens.is_empty() { Mode::OneBlock } else { Mode::OneColumn })?;
        if confident_letters(&other) * 10 > confident_letters(&tokens) * 9 {
            return Ok(other);
        }
    }
    Ok(tokens)
}

/// Tesseract may take the even grid of Chinese characters for narrow columns, and then scrambles or drops their text.
fn is_chopped_chinese(tokens: &[Token]) -> bool {
    let characters =
        |line: &[Token]| line.iter().flat_map(|token| token.word.text.chars()).filter(|it| is_wide(*it)).count();
    let (short, long): (Vec<_>, Vec<_>) =
        tokens.chunk_by(|a, b| a.line == b.line).map(characters).partition(|it| *it < 12);
    let short: usize = short.iter().sum();
    short > 20 && short * 10 > long.iter().sum()
}

fn confident_letters(tokens: &[Token]) -> usize {
    tokens.iter().filter(|token| token.confidence >= CONFIDENT).map(|token| token.word.text.chars().count()).sum()
}

/// What Tesseract has found on one page.
struct Page<'a> {
    lines: Vec<Line>,
    /// Where the lines are that are surely text.
    clear_lines: Vec<Rect>,
    /// How many quarter turns anticlockwise make the page upright.
    turns: usize,
    certainty: Certainty,
    is_wanted: &'a dyn Fn(Rect) -> bool,
}

impl<'a> Page<'a> {
    fn new(tokens: &[Token], certainty: Certainty, is_wanted: &'a dyn Fn(Rect) -> bool) -> Self {
        let (mut lines, mut clear_lines) = (Vec::new(), Vec::new());
        for tokens in tokens.chunk_by(|a, b| a.line == b.line) {
            let line: Line = tokens.iter().map(word_with_doubt).collect();
            let letters = tokens.iter().flat_map(|it| it.word.text.chars()).filter(|it| it.is_alphanumeric()).count();
            clear_lines.extend((mean_confidence(tokens) >= CONFIDENT && letters >= 2).then_some(line.rect));
            lines.push(line);
        }
        Self { turns: lines::prevailing_turns(&lines), lines, clear_lines, certainty, is_wanted }
    }

    fn keeps(&self, area: Rect) -> bool {
        let area_upright = area.turned_by(self.turns);
        let is_in_row = |line: &Rect| {
            let line = line.turned_by(self.turns);
            (line.top..=line.bottom).contains(&area_upright.centre().1) && area_upright.height() < 2.0 * line.height()
        };
        (self.is_wanted)(area) && (self.certainty == Certainty::Any || self.clear_lines.iter().any(is_in_row))
    }

    /// Reads each spot of ink that is in no line by itself. A spot that gives no clear text is marked as illegible.
    fn read_missed_spots(&self, ink: &Ink, folder: &Path) -> Result<Vec<Word>, Error> {
        let words = || self.lines.iter().flat_map(|line| &line.words);
        let size = median(words().map(|word| word.rect.turned_by(self.turns).height()));
        let upright = self.lines.iter().flat_map(|line| phrases(line.clone().turned_by(self.turns)));
        let known = upright.map(|phrase| phrase.rect.turned_by(4 - self.turns)).collect_vec();
        let mut spots = ink.spots_outside(&known, size, self.turns % 2 == 1);
        spots.retain(|spot| self.keeps(*spot));
        if spots.is_empty() {
            return Ok(Vec::new());
        }

        let files = (0..spots.len().min(MAX_SPOTS)).map(|index| folder.join(format!("{index}.png"))).collect_vec();
        spots.iter().zip(&files).try_for_each(|(spot, file)| save(&ink.picture_of(*spot, self.turns), file))?;
        let list = folder.join("spots.txt");
        fs::write(&list, files.iter().map(|file| file.display()).join("\n"))?;
        let mut read = recognise(&list, Mode::OneLine)?.into_iter().into_group_map_by(|token| token.page);
        let word = |(spot, page): (&Rect, u32)| {
            let tokens = read.remove(&page).filter(|tokens| mean_confidence(tokens) >= CONFIDENT);
            let text = tokens.map(|tokens| joined(&tokens.iter().map(word_with_doubt).collect_vec()));
            let spot = spot.turned_by(self.turns);
            // A narrow spot that is no letter is what remains of a table's line.
            let text = text.or_else(|| (spot.width() > size / 2.0).then(|| ILLEGIBLE.into()))?;
            // A dash or a drawing is given the height of a line, so that it finds its row.
            let place = spot.grown(0.0, (size - spot.height()) / 2.0).turned_by(4 - self.turns);
            Some(Word::new(text, place))
        };
        // One spot beyond the limit stands for all of those.
        Ok(spots.iter().take(MAX_SPOTS + 1).zip(1..).filter_map(word).collect())
    }

    fn text(&self, missed: Vec<Word>) -> String {
        let kept = |line: &Line| line.words.iter().filter(|word| self.keeps(word.rect)).cloned().collect::<Line>();
        let lines = self.lines.iter().map(kept).chain(missed.into_iter().map(|word| Line::from_iter([word])));
        rows::page_text(lines.flat_map(|line| phrases(line.turned_by(self.turns))).collect(), &[])
    }
}

fn mean_confidence(tokens: &[Token]) -> f32 {
    tokens.iter().map(|token| token.confidence).sum::<f32>() / tokens.len() as f32
}

/// A Chinese character often has a low confidence although it is right, so it gets no mark.
fn word_with_doubt(Token { word, confidence, .. }: &Token) -> Word {
    let is_doubtful = *confidence < CONFIDENT && word.text.contains(|it: char| it.is_ascii_alphanumeric());
    Word::new(format!("{}{}", word.text, if is_doubtful { DOUBT } else { "" }), word.rect)
}

fn median(values: impl Iterator<Item = f32>) -> f32 {
    let sorted = values.sorted_by(f32::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

/// Joins a line's words, and splits it at wide gaps. The box of a single word is too rough to tell spaces or exponents by.
fn phrases(line: Line) -> Vec<Line> {
    let height = median(line.words.iter().map(|word| word.rect.height()));
    let phrase = |words: &[Word]| {
        let rect = Rect::around(words.iter().map(|word| word.rect)).unwrap_or_default();
        Line::from_iter([Word::new(joined(words), Rect { top: line.rect.top, bottom: line.rect.bottom, ..rect })])
    };
    line.words.chunk_by(|a, b| b.rect.left - a.rect.right < 1.5 * height).map(phrase).collect()
}

fn joined(words: &[Word]) -> String {
    let mut text = String::new();
    for word in words {
        let is_joined = text.is_empty() || text.ends_with(is_wide) || word.text.starts_with(is_wide);
        text.extend([if is_joined { "" } else { " " }, &word.text]);
    }
    text
}
