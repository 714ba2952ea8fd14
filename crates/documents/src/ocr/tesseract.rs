//! Runs Tesseract, and reads the table of words that it prints.

use std::{path::Path, sync::OnceLock};

use itertools::Itertools;

use crate::{
    Error,
    geometry::Rect,
    pdf::lines::Word,
    programs::{TESSERACT, last_message},
};

const LANGUAGES: [&str; 2] = ["chi_sim", "eng"];

/// The modes of page segmentation, by Tesseract's numbers.
#[derive(Clone, Copy)]
pub enum Mode {
    /// This finds columns, and which way up the page is.
    AnyWayUp = 1,
    /// This finds columns.
    Upright = 3,
    OneColumn = 4,
    /// This finds a lone word or a small table, which those above pass over.
    OneBlock = 6,
    OneLine = 7,
}

/// A row of Tesseract's table.
pub struct Token {
    /// This counts from 1.
    pub page: u32,
    /// The numbers of its block, its paragraph and its line.
    pub line: [u32; 3],
    pub word: Word,
    /// This runs from 0 to 100.
    pub confidence: f32,
}

pub fn lacks_a_language() -> bool {
    installed_languages().len() < LANGUAGES.len()
}

/// `input` is a picture, or a text file that names a picture on each line. Each of those is a page.
pub fn recognise(input: &Path, mode: Mode) -> Result<Vec<Token>, Error> {
    let (languages, mode) = (installed_languages().join("+"), (mode as u8).to_string());
    if languages.is_empty() {
        return Err(TESSERACT.not_installed());
    }
    // Its own threads make it slower, and pages are read side by side anyway.
    let output = TESSERACT.run(|command| {
        command.env("OMP_THREAD_LIMIT", "1").arg(input).args(["-", "-l", &languages, "--psm", &mode, "tsv"])
    })?;
    if !output.status.success() {
        return Err(Error::damaged(format_args!("Tesseract cannot read the picture: {}", last_message(&output))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(token).collect())
}

fn installed_languages() -> &'static [&'static str] {
    static INSTALLED: OnceLock<Vec<&str>> = OnceLock::new();
    INSTALLED.get_or_init(|| {
        let listed = TESSERACT.run(|command| command.arg("--list-langs")).map(|it| it.stdout).unwrap_or_default();
        LANGUAGES.into_iter().filter(|language| String::from_utf8_lossy(&listed).lines().contains(language)).collect()
    })
}

fn token(row: &str) -> Option<Token> {
    let [_, page, block, paragraph, line, _, left, top, width, height, confidence, text] =
        row.split('\t').collect_array()?;
    let [left, top, width, height, confidence] =
        [left, top, width, height, confidence].map(|it| it.parse::<f32>().ok());
    let [page, line @ ..] = [page, block, paragraph, line].map(|it| it.parse().unwrap_or(0));
    let word = Word::new(text.trim().into(), Rect::sized(left?, top?, width?, height?));
    Some(Token { page, line, word, confidence: confidence? }).filter(|token| !token.word.text.is_empty())
}
