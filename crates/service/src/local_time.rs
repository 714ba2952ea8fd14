//! Reading and showing times in a user's time zone. Without a zone's name, that is this machine's zone.

use chital_protocol::text;
use chital_runner::timezone::zone_named;
use chrono::{DateTime, FixedOffset, Local, NaiveDate, NaiveDateTime, Utc};
use jiff::{Timestamp, civil};

const FORMS: [&str; 4] = ["%FT%T%.f", "%F %T%.f", "%FT%R", "%F %R"];

/// Reads RFC 3339, or a local time. A date alone is the start of that day.
pub(crate) fn parse(time: &str, zone: Option<&str>) -> Result<DateTime<Utc>, String> {
    let time = time.trim();
    let whole = if time.parse::<NaiveDate>().is_ok() { format!("{time}T00:00") } else { time.into() };
    let local = || match zone {
        Some(zone) => {
            let local = FORMS.iter().find_map(|form| civil::DateTime::strptime(form, &whole).ok())?;
            DateTime::from_timestamp_millis(zone_named(zone)?.to_timestamp(local).ok()?.as_millisecond())
        }
        None => {
            let local = FORMS.iter().find_map(|form| NaiveDateTime::parse_from_str(&whole, form).ok())?;
            Some(local.and_local_timezone(Local).earliest()?.to_utc())
        }
    };
    DateTime::parse_from_rfc3339(time).ok().map(|at| at.to_utc()).or_else(local).ok_or_else(|| {
        let zone = zone.map_or(String::new(), |zone| format!(" in {zone}"));
        format!("`{}` is not a time{zone}, such as 2027-03-01T09:00", text::one_line(time, 80))
    })
}

/// Such as `Mon 2027-03-01 09:00:00 +08:00`.
pub(crate) fn format(at: DateTime<Utc>, zone: Option<&str>) -> String {
    let in_zone =
        || FixedOffset::east_opt(zone_named(zone?)?.to_offset(Timestamp::from_second(at.timestamp()).ok()?).seconds());
    let offset = in_zone().unwrap_or_else(|| *at.with_timezone(&Local).offset());
    at.with_timezone(&offset).format("%a %F %T %:z").to_string()
}
