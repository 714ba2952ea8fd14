//! One page of a PDF as text, from its words, what is drawn on it, and its annotations.

use chital_protocol::text::count;
use itertools::Itertools;

use super::{
    annotations::{Annotation, CommentKind},
    graphics::{Graphics, NARROW_GLYPH, Run, Visibility},
    lines::{self, Line, Word, for_each_within, is_wide},
    rows,
};
use crate::{
    conversion::Conversion,
    geometry::Rect,
    markdown::{Comment, Markdown, annotation},
    marks::Mark,
};

const UNMAPPED: &str = "[\u{FFFD} is a sign that the PDF does not name. It may be a minus sign; view_image shows it.]";
const GARBLED: &str = "[A font here does not name its characters, so some may be wrong. view_image shows them.]";
const COVERED: &str =
    "[Some text here is covered by a white box, and may be typed over. view_image shows what is seen.]";
const OUTSIDE: &str = "[Some text lies outside the page, and is left out.]";
const EARLIER_OCR: &str = "[This page is a scan. Its text is from an earlier OCR, and may be misread.]";
/// Fewer curves than these are decoration, such as a box with round corners.
const FIGURE_CURVES: usize = 12;

#[derive(Default)]
pub struct Page {
    pub bounds: Rect,
    pub lines: Vec<Line>,
    pub graphics: Graphics,
    pub annotations: Vec<Annotation>,
}

impl Page {
    pub fn words(&self) -> impl Iterator<Item = &Word> {
        self.lines.iter().flat_map(|line| &line.words)
    }

    /// The pictures that are large enough to be seen, as far as they are on the page.
    pub fn pictures(&self) -> impl Iterator<Item = Rect> {
        let on_page = self.graphics.pictures.iter().map(|(rect, _)| rect.intersection(self.bounds));
        on_page.filter(|rect| rect.width() > 0.0 && rect.area() > 25.0)
    }

    pub fn has_text_outside(&self) -> bool {
        let is_outside = |start| !self.bounds.grown(3.0, 3.0).contains(start);
        self.graphics.runs.iter().any(|run| run.visibility == Visibility::Visible && is_outside(run.start))
    }

    /// Whether the page is a picture with text behind it.
    pub fn has_earlier_ocr(&self) -> bool {
        let unpainted = self.graphics.runs.iter().filter(|run| run.visibility == Visibility::Unpainted);
        unpainted.count() * 2 > self.graphics.runs.len()
            && self.pictures().map(Rect::area).sum::<f32>() > self.bounds.area() / 4.0
    }

    /// Writes the page. `recognised` is what OCR has found on it, or a note that says why OCR was not done.
    pub fn write(mut self, recognised: Option<String>, conversion: &mut Conversion, out: &mut Markdown) {
        let has_earlier_ocr = self.has_earlier_ocr();
        if has_earlier_ocr {
            out.line(EARLIER_OCR);
        } else {
            self.mark_hidden();
            self.mark_struck();
        }
        let mut notes = self.notes(has_earlier_ocr);
        let annotations = std::mem::take(&mut self.annotations);
        notes.extend(annotations.iter().filter_map(|annotation| self.annotate(annotation, out)).unique());

        let is_turned = lines::turn_upright(&mut self.lines);
        let text = rows::page_text(self.lines, if is_turned { &[] } else { &self.graphics.rules });
        if text.is_empty() && recognised.is_none() && notes.is_empty() {
            out.line("[Blank]");
        }
        [text].iter().chain(&recognised).filter(|text| !text.is_empty()).for_each(|text| out.line(text));
        out.block(&notes.join("\n"));
        for annotation in annotations {
            if let Annotation::Attachment(attachment) = annotation {
                crate::mail::write_attachment(conversion, &attachment.name, &attachment.bytes, out);
            }
        }
    }

    /// The notes about what the text does not show.
    fn notes(&self, has_earlier_ocr: bool) -> Vec<String> {
        let pictures = self.pictures().count();
        let notes = [
            (pictures > 0 && !has_earlier_ocr)
                .then(|| annotation("Image", &if pictures > 1 { count(pictures, "picture") } else { String::new() })),
            self.has_figure().then(|| "[Drawing or chart]".into()),
            self.words().any(|word| word.text.contains(char::REPLACEMENT_CHARACTER)).then(|| UNMAPPED.into()),
            (self.graphics.unmapped_glyphs > 0).then(|| GARBLED.into()),
            self.graphics.has_covered_text.then(|| COVERED.into()),
            self.has_text_outside().then(|| OUTSIDE.into()),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Whether it has many curves, or bars: filled areas with no text on them, of several lengths.
    fn has_figure(&self) -> bool {
        let (curves, area) = self.graphics.curves;
        let is_bar =
            |fill: &&Rect| fill.width() > 4.0 && !self.lines.iter().any(|it| it.rect.intersection(**fill).area() > 0.0);
        let lengths = self.graphics.fills.iter().take(200).filter(is_bar).map(|bar| bar.area() as u32).unique();
        curves >= FIGURE_CURVES && area.is_some_and(|area| area.height() > 60.0) || lengths.count() >= 4
    }

    /// A word is hidden if a hidden run may reach it, and no visible run surely does.
    fn mark_hidden(&mut self) {
        let runs = &self.graphics.runs;
        if runs.iter().all(|run| run.visibility == Visibility::Visible) {
            return;
        }
        for word in self.lines.iter_mut().flat_map(|line| &mut line.words) {
            let rect = word.rect;
            let before = Rect { left: f32::MIN, right: rect.left + 1.0, top: rect.centre().1, ..rect };
            let (visible, hidden): (Vec<&Run>, Vec<&Run>) = runs
                .iter()
                .filter(|run| before.contains(run.start))
                .partition(|run| run.visibility == Visibility::Visible);
            let start = hidden
                .iter()
                .filter(|run| run.start.0 + run.length > rect.centre().0)
                .map(|run| run.start.0)
                .reduce(f32::max);
            let shows = |run: &&Run| Some(run.start.0) >= start || run.start.0 + run.length * NARROW_GLYPH > rect.left;
            if start.is_some() && !visible.iter().any(shows) {
                word.marks.push(Mark::Hidden);
            }
        }
    }

    /// Word processors strike text out by drawing a line through it, which begins and ends with the text.
    fn mark_struck(&mut self) {
        for rule in &self.graphics.rules {
            let is_crossed = |line: &&Line| {
                let middle = line.rect.grown(0.0, -0.33 * line.rect.height());
                !line.is_vertical()
                    && middle.intersection(*rule).width() > 0.0
                    && (middle.top..middle.bottom).contains(&rule.centre().1)
            };
            let Some(text) = Rect::around(self.lines.iter().filter(is_crossed).map(|line| line.rect)) else { continue };
            if text.left - rule.left < text.height() && rule.right - text.right < text.height() {
                strike(&mut self.lines, Rect { top: text.top, bottom: text.bottom, ..*rule });
            }
        }
    }

    /// Marks the words that an annotation is on, and returns the note for it.
    fn annotate(&mut self, annotation: &Annotation, out: &mut Markdown) -> Option<String> {
        match annotation {
            Annotation::Link { area, url } => {
                let label = self.passage(&[*area]);
                let is_spelled_out = label.len() > 8 && url.contains(label.trim_end_matches(['.', ',', ')']));
                (!is_spelled_out && !self.append(*area, &format!(" <{url}>"))).then(|| self::annotation("Link", url))
            }
            Annotation::Comment { kind, author, text, areas, is_reply } => {
                let what = match kind {
                    CommentKind::Note => is_reply.then_some("reply"),
                    CommentKind::StrikeOut => Some("strike-out"),
                    CommentKind::Other(what) => Some(*what),
                };
                let details = what.map(String::from).into_iter().chain(Comment::on(&self.passage(areas))).collect();
                areas
                    .iter()
                    .filter(|_| *kind == CommentKind::StrikeOut)
                    .for_each(|area| strike(&mut self.lines, *area));
                let mark = out.next_comment();
                if let Some(end) = areas.last() {
                    self.append(*end, &mark);
                }
                Some(Comment { author: author.clone(), details, text: text.clone() }.footnote(&mark))
            }
            Annotation::Field { name, value } => Some(self::annotation("Field", &format!("{name} = {value}"))),
            Annotation::Attachment(_) => None,
        }
    }

    fn passage(&mut self, areas: &[Rect]) -> String {
        let mut passage = String::new();
        for area in areas {
            for_each_within(&mut self.lines, *area, |word| {
                let is_joined = passage.is_empty() || passage.ends_with(is_wide) || word.text.starts_with(is_wide);
                passage.extend([if is_joined { "" } else { " " }, &word.text]);
            });
        }
        passage
    }

    /// Writes `suffix` after the last word in `area`. Returns whether there is one.
    fn append(&mut self, area: Rect, suffix: &str) -> bool {
        let mut words_left = 0;
        for_each_within(&mut self.lines, area, |_| words_left += 1);
        let has_words = words_left > 0;
        for_each_within(&mut self.lines, area, |word| {
            words_left -= 1;
            word.suffix += if words_left == 0 { suffix } else { "" };
        });
        has_words
    }
}

fn strike(lines: &mut [Line], area: Rect) {
    for_each_within(lines, area, |word| {
        if !word.marks.contains(&Mark::Struck) {
            word.marks.push(Mark::Struck);
        }
    });
}
