//! Shows a number as its cell does, with its units, and without losing a digit.

use chrono::{NaiveDate, TimeDelta, Timelike};
use ssfmt::{FormatOptions, ast::FormatPart};

use crate::{markdown::number, marks::Mark};

const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
/// Excel allows no longer code.
const MAX_CODE_CHARS: usize = 255;

#[derive(Clone, Default)]
pub enum NumberFormat {
    #[default]
    General,
    /// Dates and times are always written as ISO text, since `01/02/24` is ambiguous.
    Date,
    Duration,
    /// The format `;;;`, with which a cell is hidden.
    Hidden,
    Pattern(ssfmt::NumberFormat),
}

impl NumberFormat {
    pub fn new(code: &str) -> Self {
        if code.is_empty()
            || code.eq_ignore_ascii_case("general")
            || code == "@"
            || code.chars().count() > MAX_CODE_CHARS
        {
            return Self::General;
        }
        if code.len() > 1 && code.chars().all(|it| it == ';') {
            return Self::Hidden;
        } else if code.contains("aaa") {
            // This is the day of the week in East Asian versions.
            return Self::Date;
        }
        // Chinese versions escape a sign with `!`.
        let Ok(format) = ssfmt::NumberFormat::parse(&code.replace("!.", "\\.")) else { return Self::General };
        let mut parts = format.sections().iter().flat_map(|section| &section.parts);
        if parts.any(|part| matches!(part, FormatPart::Elapsed(_))) {
            Self::Duration
        } else if format.is_date_format() {
            Self::Date
        } else {
            Self::Pattern(format)
        }
    }

    /// A format that a workbook names by its number alone.
    pub fn built_in(id: u32) -> Self {
        match id {
            // These are the dates and times of East Asian versions, such as 2024年3月1日.
            27..=36 | 50..=58 => Self::Date,
            _ => Self::new(ssfmt::format_code_from_id(id).unwrap_or_default()),
        }
    }

    /// Where the format rounds, scales or hides the value, the value follows in brackets: `7.5% [0.07512]`.
    pub fn show(&self, value: f64, is_1904: bool) -> String {
        let shown = self.shown(value, is_1904);
        match self {
            Self::Hidden => Mark::Hidden.around(&number(value)),
            Self::Pattern(_) if !reads_as(&shown, value) => format!("{shown} [{}]", number(value)),
            _ => shown,
        }
    }

    /// A format may give a text a unit too, as in `@"公斤"`.
    pub fn show_text(&self, text: &str) -> String {
        match self {
            Self::Hidden => Mark::Hidden.around(text),
            Self::Pattern(format) => {
                let section = format.sections().iter().find(|section| section.has_text_placeholder());
                let part = |part: &FormatPart| match part {
                    FormatPart::TextPlaceholder => text.to_owned(),
                    FormatPart::Literal(words) | FormatPart::EscapedLiteral(words) => words.trim().into(),
                    _ => String::new(),
                };
                section.map_or(text.into(), |section| section.parts.iter().map(part).collect())
            }
            _ => text.into(),
        }
    }

    /// What the cell shows, or its bare value where the format would round or hide that.
    pub fn exactly(&self, value: f64, is_1904: bool) -> String {
        match (self, self.shown(value, is_1904)) {
            (Self::Pattern(_) | Self::Hidden, shown) if !reads_as(&shown, value) => number(value),
            (_, shown) => shown,
        }
    }

    /// Only what the cell shows.
    pub fn shown(&self, value: f64, is_1904: bool) -> String {
        match self {
            Self::General => number(value),
            Self::Date if (0.0..1.0).contains(&value) => duration(value),
            Self::Date => date(value, is_1904).unwrap_or_else(|| number(value)),
            Self::Duration => duration(value),
            Self::Hidden => String::new(),
            // Beyond a spreadsheet's 15 digits, the pattern would print those of the binary number.
            Self::Pattern(_) if value.abs() >= 1e16 => number(value),
            Self::Pattern(format) => match format.try_format(value, &FormatOptions::default()) {
                Ok(shown) if !shown.trim().is_empty() => shown.split_whitespace().collect::<Vec<_>>().join(" "),
                _ => number(value),
            },
        }
    }
}

/// Whether a reader would take `shown` for exactly `value`.
fn reads_as(shown: &str, value: f64) -> bool {
    let digits: String = shown.chars().filter(|c| c.is_ascii_digit() || *c == '.').collect();
    let Ok(size) = digits.parse::<f64>() else { return false };
    let size = if shown.contains('%') { size / 100.0 } else { size };
    let looks_negative = shown.contains(['-', '(']);
    number(size) == number(value.abs()) && if value < 0.0 { looks_negative } else { !shown.starts_with(['-', '(']) }
}

fn duration(days: f64) -> String {
    let sign = if days < 0.0 { "-" } else { "" };
    let milli = (days.abs() * MILLISECONDS_PER_DAY).round() as u64;
    let (hours, minutes, seconds) = (milli / 3_600_000, milli / 60_000 % 60, milli / 1_000 % 60);
    let fraction = if milli.is_multiple_of(1_000) { String::new() } else { format!(".{:03}", milli % 1_000) };
    format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

fn date(days: f64, is_1904: bool) -> Option<String> {
    const YEAR_10000: f64 = 2_958_466.0;
    // Excel counts a 29 February 1900, which there never was.
    let epoch = match is_1904 {
        true => NaiveDate::from_ymd_opt(1904, 1, 1),
        false => NaiveDate::from_ymd_opt(1899, 12, if days < 60.0 { 31 } else { 30 }),
    };
    let elapsed = (0.0..YEAR_10000).contains(&days).then(|| (days * MILLISECONDS_PER_DAY).round() as i64)?;
    let moment = epoch?.and_hms_opt(0, 0, 0)? + TimeDelta::milliseconds(elapsed);
    let is_midnight = moment.num_seconds_from_midnight() == 0 && moment.nanosecond() == 0;
    Some(if is_midnight { moment.date().to_string() } else { format!("{moment:?}") })
}
