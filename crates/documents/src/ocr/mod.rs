//! Reads the text in a picture with Tesseract, in Chinese and English.

mod rules;

use std::{io::Write, path::Path, sync::OnceLock};

use itertools::Itertools;

use crate::{
    Error,
    geometry::Rect,
    markdown::Markdown,
    pdf::{
        lines::{self, Line, Word, is_wide},
        rows,
    },
    programs::{TESSERACT, last_message},
};

const LANGUAGES: [&str; 2] = ["chi_sim", "eng"];
const MAX_PIXELS: usize = 100_000_000;
/// Tesseract's confidence runs from 0 to 100. It makes up words below this level from photos and drawings.
const CONFIDENT: f32 = 65.0;
/// These are Tesseract's modes of page segmentation. The first finds columns, and turns the page upright.
const ANY_LAYOUT: &str = "1";
const ONE_COLUMN: &str = "4";
/// This finds a lone word or a small table, which the others pass over.
const ONE_BLOCK: &str = "6";
const DOUBT: &str = "[?]";
const NO_CHINESE: &str = "(Chinese is not recognised without the package tesseract-ocr-chi-sim.)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    /// For a scan, which is known to hold text.
    Any,
    /// For a picture that may hold none. Doubtful lines are dropped.
    High,
}

/// A row of Tesseract's table.
struct Token {
    /// The page, and then the block, the paragraph and the line.
    line: [u32; 4],
    word: Word,
    confidence: f32,
}

pub fn marked(text: &str) -> String {
    format!("[OCR, which may misread]\n{text}\n[End of OCR]")
}

pub fn read_image(file: &Path, work: &Path, out: &mut Markdown) -> Result<(), Error> {
    let text = text(&std::fs::read(file)?, Certainty::Any, &|_| true, work)?;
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
    let mut file = tempfile::NamedTempFile::new_in(work)?;
    file.write_all(rules::erase(image).as_deref().unwrap_or(image))?;
    let languages = languages()?;
    let mut tokens = recognise(file.path(), &languages, ANY_LAYOUT)?;
    if is_chopped_chinese(&tokens) || tokens.is_empty() && certainty == Certainty::Any {
        let other = recognise(file.path(), &languages, if tokens.is_empty() { ONE_BLOCK } else { ONE_COLUMN })?;
        if confident_letters(&other) * 10 > confident_letters(&tokens) * 9 {
            tokens = other;
        }
    }
    tokens.retain(|token| is_wanted(token.word.rect));
    let pages = tokens.chunk_by(|a, b| a.line[0] == b.line[0]).map(|page| page_text(page, certainty));
    let text = pages.filter(|text| !text.is_empty()).join("\n\n");
    let lacks_chinese = languages.len() < LANGUAGES.len() && (certainty == Certainty::Any || !text.is_empty());
    Ok(if lacks_chinese { format!("{NO_CHINESE}\n{text}") } else { text })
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

fn languages() -> Result<Vec<&'static str>, Error> {
    static LISTED: OnceLock<Option<String>> = OnceLock::new();
    let list =
        || Some(String::from_utf8_lossy(&TESSERACT.run(|command| command.arg("--list-langs")).ok()?.stdout).into());
    let listed = LISTED.get_or_init(list).as_deref().unwrap_or_default();
    let installed = LANGUAGES.into_iter().filter(|language| listed.lines().contains(language)).collect_vec();
    if installed.is_empty() { Err(TESSERACT.not_installed()) } else { Ok(installed) }
}

fn recognise(image: &Path, languages: &[&str], mode: &str) -> Result<Vec<Token>, Error> {
    // Its own threads make it slower, and pages are read side by side anyway.
    let output = TESSERACT.run(|command| {
        command.env("OMP_THREAD_LIMIT", "1").arg(image).args(["-", "-l", &languages.join("+"), "--psm", mode, "tsv"])
    })?;
    if !output.status.success() {
        return Err(Error::damaged(format_args!("Tesseract cannot read the picture: {}", last_message(&output))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(token).collect())
}

fn token(row: &str) -> Option<Token> {
    let [_, page, block, paragraph, line, _, left, top, width, height, confidence, text] =
        row.split('\t').collect_array()?;
    let [left, top, width, height, confidence] =
        [left, top, width, height, confidence].map(|it| it.parse::<f32>().ok());
    let line = [page, block, paragraph, line].map(|it| it.parse().unwrap_or(0));
    let word = Word::new(text.trim().into(), Rect::sized(left?, top?, width?, height?));
    Some(Token { line, word, confidence: confidence? }).filter(|token| !token.word.text.is_empty())
}

fn page_text(tokens: &[Token], certainty: Certainty) -> String {
    let mut lines = Vec::new();
    for tokens in tokens.chunk_by(|a, b| a.line == b.line) {
        let confidence = tokens.iter().map(|token| token.confidence).sum::<f32>() / tokens.len() as f32;
        let letters = tokens.iter().flat_map(|token| token.word.text.chars()).filter(|it| it.is_alphanumeric()).count();
        if certainty == Certainty::High && (confidence < CONFIDENT || letters < 2) {
            continue;
        }
        let mut line = Line::default();
        for Token { word, confidence, .. } in tokens {
            let is_doubtful = *confidence < CONFIDENT && word.text.contains(|it: char| it.is_ascii_digit());
            line.push(Word::new(format!("{}{}", word.text, if is_doubtful { DOUBT } else { "" }), word.rect));
        }
        lines.push(line);
    }
    lines::turn_upright(&mut lines);
    rows::page_text(lines.into_iter().flat_map(phrases).collect(), &[])
}

/// Joins a line's words, and splits it at wide gaps. The box of a single word is too rough to tell spaces or exponents by.
fn phrases(line: Line) -> Vec<Line> {
    let height = line
        .words
        .iter()
        .map(|word| word.rect.height())
        .sorted_by(f32::total_cmp)
        .nth(line.words.len() / 2)
        .unwrap_or(0.0);
    let phrase = |words: &[Word]| {
        let mut text = String::new();
        for word in words {
            let is_joined = text.is_empty() || text.ends_with(is_wide) || word.text.starts_with(is_wide);
            text.extend([if is_joined { "" } else { " " }, &word.text]);
        }
        let mut phrase = Line::default();
        let rect = Rect::around(words.iter().map(|word| word.rect)).unwrap_or_default();
        phrase.push(Word::new(text, Rect { top: line.rect.top, bottom: line.rect.bottom, ..rect }));
        phrase
    };
    line.words.chunk_by(|a, b| b.rect.left - a.rect.right < 1.5 * height).map(phrase).collect()
}
