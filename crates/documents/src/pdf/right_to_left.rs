//! Arabic and Hebrew, which a PDF stores in the order in which they are drawn: from left to right.

use std::{fmt::Write, sync::LazyLock};

use hayro_syntax::{
    Pdf,
    object::{Object, Stream},
};
use itertools::Itertools;
use memchr::memmem;
use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::lines::Word;

/// A font's map gives a ligature as several Arabic or Hebrew letters in UTF-16.
static LIGATURE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("<((?:0[56][0-9A-Fa-f]{2}){2,})>").ok());

fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
        && !character.is_numeric()
}

pub fn occurs_in(word: &Word) -> bool {
    !word.text.is_ascii() && word.text.contains(is_right_to_left)
}

pub fn prevails<'a>(words: impl Iterator<Item = &'a Word>) -> bool {
    let weight = |word: &Word| if occurs_in(word) { 1 } else { -i32::from(is_left_to_right(word)) };
    words.map(weight).sum::<i32>() > 0
}

fn is_left_to_right(word: &Word) -> bool {
    !occurs_in(word) && word.text.contains(char::is_alphabetic)
}

/// Puts a row's words and their letters in the order in which they are read. Returns whether the whole row is reversed.
pub fn reorder<T>(row: &mut [(Word, T)]) -> bool {
    if !row.iter().any(|(word, _)| occurs_in(word)) {
        return false;
    }
    let is_reversed = prevails(row.iter().map(|(word, _)| word));
    if is_reversed {
        row.reverse();
    }
    let is_embedded = if is_reversed { is_left_to_right } else { occurs_in };
    row.chunk_by_mut(|(a, _), (b, _)| is_embedded(a) && is_embedded(b)).for_each(<[_]>::reverse);
    for (word, _) in row.iter_mut().filter(|(word, _)| occurs_in(word)) {
        let mut letters = word.text.chars().rev().collect_vec();
        // A number or a Latin name within the word keeps its order, with the signs between its digits.
        let is_forward = |at: usize| letters.get(at).is_some_and(|it| it.is_alphanumeric() && !is_right_to_left(*it));
        let is_inside =
            |at: usize| at > 0 && is_forward(at - 1) && is_forward(at + 1) && !is_right_to_left(letters[at]);
        let runs = (0..letters.len()).chunk_by(|at| is_forward(*at) || is_inside(*at));
        let runs = runs
            .into_iter()
            .filter(|(is_kept, _)| *is_kept)
            .filter_map(|(_, run)| run.minmax().into_option())
            .collect_vec();
        runs.into_iter().for_each(|(first, last)| letters[first..=last].reverse());
        word.text = letters.into_iter().nfkc().collect();
    }
    is_reversed
}

/// Poppler gives a ligature's letters in reading order amid letters in drawing order, and does not say where ligatures
/// are. This returns an update to append to the file, in which the fonts give those letters in drawing order too.
pub fn ligature_update(pdf: &Pdf) -> Option<Vec<u8>> {
    let bytes: &[u8] = pdf.data().as_ref();
    let (_, ending) =
        bytes.split_at(memmem::rfind(bytes, b"startxref").filter(|_| memmem::find(bytes, b"/Encrypt").is_none())?);
    let previous: u64 = String::from_utf8_lossy(ending).split_whitespace().nth(1)?.parse().ok()?;
    let reversed = |letters: &Captures| {
        let letters = letters[1].as_bytes().rchunks(4).map(String::from_utf8_lossy).join("");
        format!("<{letters}>")
    };
    let (mut update, mut table) = (String::from("\n"), String::new());
    let maps =
        pdf.objects().into_iter().filter_map(Object::into_dict).filter_map(|font| font.get::<Stream>("ToUnicode"));
    for map in maps.unique_by(Stream::obj_id) {
        let Ok(old) = map.decoded().map(|old| String::from_utf8_lossy(&old).into_owned()) else { continue };
        let (new, id) = (LIGATURE.as_ref()?.replace_all(&old, reversed), map.obj_id());
        if new != old {
            let (number, generation, offset) = (id.obj_number, id.gen_number, bytes.len() + update.len());
            write!(table, "{number} 1\n{offset:010} {generation:05} n \n").ok()?;
            write!(update, "{number} {generation} obj\n<</Length {}>>\nstream\n{new}\nendstream\nendobj\n", new.len())
                .ok()?;
        }
    }
    let (root, size, start) = (pdf.xref().root_id(), pdf.len() + 1, bytes.len() + update.len());
    let trailer = format!("<</Size {size} /Root {} {} R /Prev {previous}>>", root.obj_number, root.gen_number);
    (!table.is_empty())
        .then(|| format!("{update}xref\n{table}trailer\n{trailer}\nstartxref\n{start}\n%%EOF\n").into_bytes())
}
