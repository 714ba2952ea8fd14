//! Finds the period of time that a query names, in English or Chinese.

use std::sync::LazyLock;

use chrono::{DateTime, Datelike, Days, Local, Months, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use regex::Regex;

/// People often mention an event some days after it happened.
const GRACE_MILLIS: i64 = 7 * 24 * 3600 * 1000;
const GRACE_WEIGHT: f32 = 0.8;
/// How far back a date without a year is looked for.
const YEARS: i32 = 20;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The patterns for dates, the most exact first.
static DATE_PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let month = "(?<name>jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)";
    let (day, year) = ("(?<day>[0-9]{1,2})(st|nd|rd|th)?", "(?<year>(19|20)[0-9]{2})");
    let forms = [
        format!("{year}[-/.](?<month>[0-9]{{1,2}})([-/.]{day})?~"),
        format!("({year} ?年 ?)?(?<month>[0-9]{{1,2}}) ?月( ?{day} ?[日号])?"),
        format!("~{day} (of )?{month}~(,? ?{year})?"),
        format!("~{month} {day}~(,? ?{year})?"),
        format!("~{month},? (of )?{year}~"),
        format!("~(in|during|of|since) {month}~"),
        format!("~(in|during|of|since) {year}~"),
        format!("{year} ?年"),
    ];
    forms.iter().filter_map(|form| Regex::new(&form.replace('~', r"(?-u:\b)")).ok()).collect()
});

/// Words by which a turn says when something happens. Each Chinese one is a single term, so it has two characters.
pub const TIME_WORDS: &str = "yesterday today tomorrow tonight ago last next recently week weekend month year morning night
    monday tuesday wednesday thursday friday saturday sunday
    january february march april june july august september october november december
    昨天 今天 明天 前天 后天 昨晚 今晚 最近 上周 下周 本周 周末 星期 个月 月初 月底 去年 今年 明年 年前 天前 早上 上午 下午 晚上
    周一 周二 周三 周四 周五 周六 周日";

static WHEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let english = r"^when |how long |(what|which) (year|month|week|day|date|time)(?-u:\b)";
    Regex::new(&format!("{english}|什么时候|什么时间|何时|多久|多长时间|哪一?[天年]|哪个月|几[月号点]|星期几|周几"))
        .ok()
});

/// Whether a query, in lower case, asks for a time.
pub fn asks_when(text: &str) -> bool {
    WHEN.as_ref().is_some_and(|pattern| pattern.is_match(text.trim_start()))
}

/// Spans of time in Unix milliseconds. A date without a year has one span for each year.
#[derive(Debug, Default)]
pub struct Period(Vec<(i64, i64)>);

impl Period {
    /// `text` is in lower case. Days begin at local midnight.
    pub fn named_in(text: &str, now: DateTime<Local>) -> Self {
        let today = now.date_naive();
        let spans = absolute(text, today).or_else(|| Some(vec![relative(text, today)?])).unwrap_or_default();
        let millis = |day: NaiveDate| from_local(day.and_time(NaiveTime::MIN)).timestamp_millis();
        Self(spans.into_iter().map(|(start, end)| (millis(start), millis(end))).collect())
    }

    /// Scores how well the time `at` matches the period, from 0 to 1.
    pub fn match_score(&self, at: i64) -> f32 {
        match self.0.iter().find(|(start, end)| (*start..end + GRACE_MILLIS).contains(&at)) {
            Some((_, end)) if at < *end => 1.0,
            Some(_) => GRACE_WEIGHT,
            None => 0.0,
        }
    }
}

/// Reads `time` in the local zone, or as UTC if a change of the clocks skipped it.
pub fn from_local(time: NaiveDateTime) -> DateTime<Utc> {
    time.and_local_timezone(Local).earliest().map_or(time.and_utc(), |time| time.to_utc())
}

type Span = (NaiveDate, NaiveDate);

fn absolute(text: &str, today: NaiveDate) -> Option<Vec<Span>> {
    let found = DATE_PATTERNS.iter().find_map(|form| form.captures(text))?;
    let number = |name| found.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
    let named = found.name("name").and_then(|name| MONTHS.iter().position(|month| name.as_str().starts_with(month)));
    let (month, day) = (number("month").or(named.map(|index| index as u32 + 1)), number("day"));
    let years = number("year").map_or(today.year() - YEARS..=today.year(), |year| year as i32..=year as i32);
    let span = |year| {
        let start = NaiveDate::from_ymd_opt(year, month.unwrap_or(1), day.unwrap_or(1))?;
        let end = match (month, day) {
            (_, Some(_)) => start.succ_opt(),
            (month, None) => start.checked_add_months(Months::new(if month.is_some() { 1 } else { 12 })),
        };
        Some((start, end?))
    };
    Some(years.rev().filter_map(span).collect())
}

fn relative(text: &str, today: NaiveDate) -> Option<Span> {
    let monday = today - Days::new(today.weekday().num_days_from_monday().into());
    let (first, new_year) = (today.with_day(1)?, today.with_ordinal(1)?);
    let (day, week, month, year) = (Days::new(1), Days::new(7), Months::new(1), Months::new(12));
    let spans: [(&[&str], Span); 9] = [
        (&["day before yesterday", "前天"], (today - day - day, today - day)),
        (&["yesterday", "昨天", "昨晚"], (today - day, today)),
        (&["today", "今天"], (today, today + day)),
        (&["last week", "上周", "上星期", "上个星期"], (monday - week, monday)),
        (&["this week", "本周", "这周"], (monday, monday + week)),
        (&["last month", "上个月", "上月"], (first - month, first)),
        (&["this month", "这个月", "本月"], (first, first + month)),
        (&["last year", "去年"], (new_year - year, new_year)),
        (&["this year", "今年"], (new_year, new_year + year)),
    ];
    spans.into_iter().find(|(phrases, _)| phrases.iter().any(|phrase| text.contains(phrase))).map(|(_, span)| span)
}
