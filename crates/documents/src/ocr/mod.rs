//! Reads the text in a picture with Tesseract, in Chinese and English.

mod ink;
mod rules;
mod scan;
mod skew;
mod tesseract;

use std::{fs, path::Path};

use image::GrayImage;
use itertools::Itertools;

use self::{
    ink::{Ink, Unread},
    scan::Scan,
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
const TOO_MANY_SPOTS: &str = "[illegible, as is more of this page]";
const LINES_IN_TEXT: &str = "[Lines run through this text, and words that touch them may be missing]";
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
    let folder = tempfile::tempdir_in(work)?;
    let (scan, tokens) = recognise_upright(Scan::new(image)?, certainty, &folder.path().join("page.png"))?;
    let is_wanted = &|area| is_wanted(scan.in_original(area));
    let page = Page::new(&tokens, certainty, is_wanted);
    let Unread { spots, has_lines_in_text } = page.unread(&scan.ink());
    let mut text = page.text(page.read_missed_spots(&scan.ink(), spots, folder.path())?);
    if has_lines_in_text && !text.is_empty() {
        text = format!("{text}\n{LINES_IN_TEXT}");
    }
    let lacks_chinese = tesseract::lacks_a_language() && (certainty == Certainty::Any || !text.is_empty());
    Ok(if lacks_chinese { format!("{NO_CHINESE}\n{text}") } else { text })
}

fn save(picture: &GrayImage, file: &Path) -> Result<(), Error> {
    Ok(picture.save(file).map_err(std::io::Error::other)?)
}

/// Tesseract tells which way up a page is, but reads a table that lies on its side down the columns. So such a page is
/// turned and read again.
fn recognise_upright(scan: Scan, certainty: Certainty, file: &Path) -> Result<(Scan, Vec<Token>), Error> {
    save(&scan.image, file)?;
    let tokens = recognise_page(file, Mode::AnyWayUp, certainty)?;
    let turns = lines::prevailing_turns(&lines_of(&tokens));
    if turns > 0 {
        let upright = scan.turned_by(turns);
        save(&upright.image, file)?;
        let again = recognise_page(file, Mode::Upright, certainty)?;
        if confident_letters(&again) * 2 > confident_letters(&tokens) {
            return Ok((upright, again));
        }
    }
    Ok((scan, tokens))
}

fn recognise_page(file: &Path, mode: Mode, certainty: Certainty) -> Result<Vec<Token>, Error> {
    let tokens = recognise(file, mode)?;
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

/// What Tesseract has found on an upright page.
struct Page<'a> {
    lines: Vec<Line>,
    /// Where the lines are that are surely text.
    clear_lines: Vec<Rect>,
    certainty: Certainty,
    is_wanted: &'a dyn Fn(Rect) -> bool,
}

impl<'a> Page<'a> {
    fn new(tokens: &[Token], certainty: Certainty, is_wanted: &'a dyn Fn(Rect) -> bool) -> Self {
        let (lines, by_line) = (lines_of(tokens), tokens.chunk_by(|a, b| a.line == b.line));
        let clear_lines = by_line.zip(&lines).filter(|(tokens, _)| is_clear(tokens)).map(|(_, it)| it.rect).collect();
        Self { lines, clear_lines, certainty, is_wanted }
    }

    fn keeps(&self, area: Rect) -> bool {
        let is_in_row =
            |line: &Rect| (line.top..=line.bottom).contains(&area.centre().1) && area.height() < 2.0 * line.height();
        (self.is_wanted)(area) && (self.certainty == Certainty::Any || self.clear_lines.iter().any(is_in_row))
    }

    fn letter_height(&self) -> f32 {
        median(self.lines.iter().flat_map(|line| &line.words).map(|word| word.rect.height()))
    }

    fn unread(&self, ink: &Ink) -> Unread {
        let known = self.lines.iter().cloned().flat_map(phrases).map(|it| it.rect).collect_vec();
        ink.spots_outside(&known, self.letter_height())
    }

    /// Reads each spot of ink that is in no line by itself. A spot that gives no clear text is marked as illegible.
    fn read_missed_spots(&self, ink: &Ink, mut spots: Vec<Rect>, folder: &Path) -> Result<Vec<Word>, Error> {
        let size = self.letter_height();
        spots.retain(|spot| self.keeps(*spot));
        let pictures = spots.iter().take(MAX_SPOTS).map(|spot| ink.picture_of(*spot));
        let word = |(spot, text): (&Rect, Option<String>)| {
            // A narrow spot that is no letter is what remains of a table's line.
            let text = text.or_else(|| (spot.width() > size / 2.0).then(|| ILLEGIBLE.into()))?;
            // A dash or a drawing is given the height of a line, so that it finds its row.
            Some(Word::new(text, spot.grown(0.0, (size - spot.height()) / 2.0)))
        };
        let texts = read_lines(pictures, folder)?.into_iter().chain([Some(TOO_MANY_SPOTS.into())]);
        Ok(spots.iter().zip(texts).filter_map(word).collect())
    }

    fn text(&self, missed: Vec<Word>) -> String {
        let kept = |line: &Line| line.words.iter().filter(|word| self.keeps(word.rect)).cloned().collect::<Line>();
        let lines = self.lines.iter().map(kept).chain(missed.into_iter().map(|word| Line::from_iter([word])));
        rows::page_text(lines.flat_map(phrases).collect(), &[])
    }
}

/// Reads each picture as one line. It gives `None` for one that has no clear text.
fn read_lines(pictures: impl Iterator<Item = GrayImage>, folder: &Path) -> Result<Vec<Option<String>>, Error> {
    let mut files = Vec::new();
    for picture in pictures {
        let file = folder.join(format!("{}.png", files.len()));
        save(&picture, &file)?;
        files.push(file);
    }
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let list = folder.join("lines.txt");
    fs::write(&list, files.iter().map(|file| file.display()).join("\n"))?;
    let pages = recognise(&list, Mode::OneLine)?.into_iter().into_group_map_by(|token| token.page as usize);
    let text = |page| {
        let tokens = pages.get(&page).filter(|tokens| mean_confidence(tokens) >= CONFIDENT)?;
        Some(joined(&tokens.iter().map(word_with_doubt).collect_vec()))
    };
    Ok((1..=files.len()).map(text).collect())
}

fn lines_of(tokens: &[Token]) -> Vec<Line> {
    tokens.chunk_by(|a, b| a.line == b.line).map(|tokens| tokens.iter().map(word_with_doubt).collect()).collect()
}

fn is_clear(line: &[Token]) -> bool {
    let letters = line.iter().flat_map(|token| token.word.text.chars()).filter(|it| it.is_alphanumeric()).count();
    mean_confidence(line) >= CONFIDENT && letters >= 2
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
