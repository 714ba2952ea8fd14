//! Words with their places on a page, as a PDF's text or OCR gives them.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{geometry::Rect, marks::Mark};

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub rect: Rect,
    pub marks: Vec<Mark>,
    /// What is written right after it, such as a comment's mark or a link's address.
    pub suffix: String,
}

/// Words on one baseline with no wide gap between them. A row of a table is several lines.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub words: Vec<Word>,
    pub rect: Rect,
}

impl Word {
    pub fn new(text: String, rect: Rect) -> Self {
        Self { text, rect, marks: Vec::new(), suffix: String::new() }
    }

    /// Splits it where `area` begins and ends. Chinese has no spaces, so a word may be a whole line. Each part comes
    /// with whether it lies in the area.
    fn split(self, area: Rect) -> Vec<(Self, bool)> {
        let is_level = (area.top..=area.bottom).contains(&self.rect.centre().1);
        let shared = area.intersection(self.rect).width();
        if !is_level || shared <= 0.0 || self.text.is_ascii() {
            let is_within = is_level && shared * 2.0 > self.rect.width();
            return vec![(self, is_within)];
        }
        let (unit, mut left) = (self.rect.width() / self.text.width().max(1) as f32, self.rect.left);
        let mut parts = Vec::<(Self, bool)>::new();
        for character in self.text.chars() {
            let rect = Rect { left, right: left + unit * character.width().unwrap_or(0) as f32, ..self.rect };
            let is_within = area.contains(rect.centre());
            left = rect.right;
            match parts.last_mut().filter(|(_, was_within)| *was_within == is_within) {
                Some((part, _)) => {
                    part.text.push(character);
                    part.rect.right = rect.right;
                }
                None => {
                    parts.push((Self { marks: self.marks.clone(), ..Self::new(character.into(), rect) }, is_within))
                }
            }
        }
        if let Some((last, _)) = parts.last_mut() {
            last.suffix = self.suffix;
        }
        parts
    }
}

impl Line {
    pub fn push(&mut self, word: Word) {
        if !word.text.is_empty() {
            self.rect = if self.words.is_empty() { word.rect } else { self.rect.union(word.rect) };
            self.words.push(word);
        }
    }

    /// How many columns of a terminal its text takes.
    pub fn columns(&self) -> usize {
        self.words.iter().map(|word| word.text.width() + 1).sum::<usize>().saturating_sub(1)
    }

    /// How many quarter turns anticlockwise make it run from left to right.
    pub fn turns(&self) -> usize {
        let (Some(first), Some(last)) = (self.words.first(), self.words.last()) else { return 0 };
        let ((from_x, from_y), (to_x, to_y)) = (first.rect.centre(), last.rect.centre());
        match (to_x - from_x, to_y - from_y) {
            // A fraction, or a word with an index, does not run downward.
            _ if self.words.len() == 1 || self.columns() < 6 => usize::from(self.is_vertical()),
            (across, down) if across.abs() >= down.abs() => {
                if across >= 0.0 {
                    0
                } else {
                    2
                }
            }
            (_, down) => {
                if down > 0.0 {
                    1
                } else {
                    3
                }
            }
        }
    }

    pub fn is_vertical(&self) -> bool {
        self.columns() > 3 && self.rect.height() > 2.0 * self.rect.width()
    }

    pub fn turned_by(mut self, turns: usize) -> Self {
        for rect in self.words.iter_mut().map(|word| &mut word.rect).chain([&mut self.rect]) {
            *rect = rect.turned_by(turns);
        }
        self
    }
}

impl FromIterator<Word> for Line {
    fn from_iter<I: IntoIterator<Item = Word>>(words: I) -> Self {
        let mut line = Self::default();
        words.into_iter().for_each(|word| line.push(word));
        line
    }
}

/// Gives each word in `area` to `visit`, in reading order within each line.
pub fn for_each_within(lines: &mut [Line], area: Rect, mut visit: impl FnMut(&mut Word)) {
    for line in lines.iter_mut().filter(|line| line.rect.intersection(area).area() > 0.0) {
        for (mut word, is_within) in std::mem::take(&mut line.words).into_iter().flat_map(|word| word.split(area)) {
            if is_within {
                visit(&mut word);
            }
            line.words.push(word);
        }
    }
}

/// How many quarter turns anticlockwise make a page upright.
pub fn prevailing_turns(lines: &[Line]) -> usize {
    let mut weights = [0; 4];
    // A line of one word does not show in which direction it runs, so it counts for little.
    lines.iter().for_each(|line| weights[line.turns()] += line.columns() * if line.words.len() > 1 { 4 } else { 1 });
    (0..4).rev().max_by_key(|turns| weights[*turns]).unwrap_or(0)
}

/// Turns a page whose text runs sideways or upside down. Returns whether it did.
pub fn turn_upright(lines: &mut [Line]) -> bool {
    let turns = prevailing_turns(lines);
    lines.iter_mut().for_each(|line| *line = std::mem::take(line).turned_by(turns));
    turns > 0
}

/// Whether the character is Chinese, Japanese or Korean, or one of their punctuation marks.
pub fn is_wide(character: char) -> bool {
    character.width() == Some(2)
}
