//! The words of a PDF and their places, from Poppler's `pdftotext`.

use std::{ops::RangeInclusive, path::Path, process::Output};

use chital_protocol::text::count;
use quick_xml::escape::unescape;
use unicode_normalization::UnicodeNormalization;

use super::lines::{Line, Word};
use crate::{
    Error,
    geometry::Rect,
    programs::{PDFTOTEXT, last_message},
};

/// The words of one page.
#[derive(Default)]
pub struct Words {
    pub bounds: Rect,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// Words are gathered into lines.
    Lines,
    /// All words of a page are given as one line, in the order in which they are drawn.
    Drawn,
}

pub fn words(file: &Path, pages: RangeInclusive<usize>, order: Order) -> Result<Vec<Words>, Error> {
    let options: &[&str] = match order {
        Order::Lines => &["-bbox-layout"],
        Order::Drawn => &["-bbox", "-raw"],
    };
    let (first, last) = (pages.start().to_string(), pages.end().min(&(i32::MAX as usize)).to_string());
    let output = PDFTOTEXT.run(|command| {
        command.args(options).args(["-cropbox", "-enc", "UTF-8", "-f", &first, "-l", &last]).arg(file).arg("-")
    })?;
    check(&output)?;
    Ok(parse(&String::from_utf8_lossy(&output.stdout)))
}

/// Turns the failure of one of Poppler's programs into its cause.
pub fn check(output: &Output) -> Result<(), Error> {
    let printed = String::from_utf8_lossy(&output.stderr);
    let pages =
        printed.split_once("after the last page (").and_then(|(_, rest)| rest.split(')').next()?.parse::<u32>().ok());
    // Without a language pack, Poppler drops Chinese text and still exits with 0.
    if printed.contains("Missing language pack") {
        Err(PDFTOTEXT.not_installed())
    } else if output.status.success() {
        Ok(())
    } else if printed.contains("Incorrect password") {
        Err(Error::Password)
    } else if let Some(pages) = pages.filter(|pages| *pages > 0) {
        Err(Error::Request(format!("There is no such page: it has {}.", count(pages, "page"))))
    } else if output.status.code() == Some(3) {
        Err(Error::Request("The PDF forbids copying its text. view_image shows its pages.".into()))
    } else if ["Out of memory", "bad_alloc", "Bogus memory allocation"].iter().any(|sign| printed.contains(sign)) {
        Err(Error::Limit("it needs more memory than a conversion may use".into()))
    } else {
        Err(Error::damaged(last_message(output)))
    }
}

/// The output has one element on each line. It is not well-formed XML, since words may hold control characters.
fn parse(output: &str) -> Vec<Words> {
    let mut pages = Vec::<Words>::new();
    let body = output.split_once("<doc>\n").map_or("", |(_, body)| body);
    for (tag, text) in body.split('\n').filter_map(|line| line.trim_start().split_once('>')) {
        let mut numbers = tag.split('"').skip(1).step_by(2).map(|it| it.parse().ok().filter(|it: &f32| it.is_finite()));
        let mut next = || numbers.next().flatten().unwrap_or(0.0);
        match (tag.get(..5), pages.last_mut()) {
            (Some("<page"), _) => {
                pages.push(Words { bounds: Rect::sized(0.0, 0.0, next(), next()), lines: vec![Line::default()] })
            }
            (Some("<line"), Some(page)) => page.lines.push(Line::default()),
            (Some("<word"), Some(page)) => {
                let rect = Rect { left: next(), top: next(), right: next(), bottom: next() };
                if let Some(line) = page.lines.last_mut() {
                    line.push(Word::new(legible(text.strip_suffix("</word>").unwrap_or(text)), rect));
                }
            }
            _ => {}
        }
    }
    pages.iter_mut().for_each(|page| page.lines.retain(|line| !line.words.is_empty()));
    pages
}

/// For a glyph with no Unicode value, Poppler gives its code, which would be an invisible or a private character.
fn legible(escaped: &str) -> String {
    let text = unescape(escaped).unwrap_or(escaped.into());
    if text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.into();
    }
    let mut legible = String::new();
    for character in text.chars() {
        match character {
            // These are the usual bullets of Symbol and Wingdings.
            '\u{F0B7}' | '\u{F0A7}' | '\u{F06C}' | '\u{F06E}' | '\u{F0D8}' if text.len() == 3 => legible.push('•'),
            '\0'..' ' | '\u{7F}'..'\u{A0}' | '\u{E000}'..='\u{F8FF}' => legible.push(char::REPLACEMENT_CHARACTER),
            // Ligatures, and the radicals that fonts confuse with the characters of the same shape.
            '\u{FB00}'..='\u{FB06}' | '\u{2F00}'..='\u{2FD5}' => legible.extend(std::iter::once(character).nfkc()),
            _ => legible.push(character),
        }
    }
    legible
}
