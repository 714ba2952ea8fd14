//! What fires a schedule, and computing its times in its time zone.
//!
//! This uses jiff, whose zone data is packed bytes. chrono-tz has tables of pointers, which the loader would have to
//! relocate at every start of the binary, and so of every sandbox.

use chital_protocol::text;
use chrono::{DateTime, Utc};
use croner::Cron;
use itertools::Itertools;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use crate::{local_time, waits::arrivals::Pattern};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// RFC 3339, or a local time in the schedule's zone.
    Once(String),
    Cron(String),
    /// A new or changed file in the schedule's project, whose path matches this glob.
    File(String),
    /// A delivery to the schedule's incoming webhook.
    Webhook {},
}

impl When {
    /// Returns None unless exactly one of these is given.
    pub fn one_of(cron: Option<String>, at: Option<String>, file: Option<String>, webhook: bool) -> Option<Self> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let all = [
            given(cron).map(Self::Cron),
            given(at).map(Self::Once),
            given(file).map(Self::File),
            webhook.then_some(Self::Webhook {}),
        ];
        all.into_iter().flatten().exactly_one().ok()
    }

    pub fn is_timed(&self) -> bool {
        matches!(self, Self::Once(_) | Self::Cron(_))
    }

    /// Checks a glob, and makes it relative to the project.
    pub(super) fn normalised(self) -> chital_runner::Result<Self> {
        Ok(if let Self::File(glob) = &self { Self::File(Pattern::parse(glob)?.text) } else { self })
    }

    /// Returns the first time after `now`, if there is one.
    pub(super) fn after(&self, now: DateTime<Utc>, zone: &str) -> Result<Option<DateTime<Utc>>, String> {
        let shown = |text: &str| text::one_line(text, 80);
        let here = zoned(now, zone)
            .ok_or_else(|| format!("`{}` is not a time zone such as Asia/Shanghai or UTC", shown(zone)))?;
        match self {
            Self::File(_) | Self::Webhook {} => Ok(None),
            Self::Once(time) => {
                let at = local_time::parse(time, Some(zone))?;
                Ok(Some(at).filter(|at| *at > now))
            }
            Self::Cron(pattern) => {
                let unfit = |why: &dyn std::fmt::Display| format!("`{}` is no cron expression: {why}", shown(pattern));
                if pattern.split_whitespace().count() != 5 || pattern.len() > 200 {
                    return Err(unfit(&"it needs five fields: minute, hour, day, month and weekday"));
                }
                let cron: Cron = pattern.parse().map_err(|error| unfit(&error))?;
                Ok(cron.find_next_occurrence(&here, false).ok().and_then(|at| utc(at.timestamp())))
            }
        }
    }
}

impl std::fmt::Display for When {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Once(time) => write!(f, "at {time}"),
            Self::Cron(pattern) => write!(f, "cron {pattern}"),
            Self::File(pattern) => write!(f, "on a file {pattern}"),
            Self::Webhook {} => f.write_str("on a webhook"),
        }
    }
}

/// Converts `at` to `zone`, dropping fractions of a second.
fn zoned(at: DateTime<Utc>, zone: &str) -> Option<ZonedDateTime> {
    let zone = chital_runner::timezone::zone_named(zone)?;
    Some(Timestamp::from_second(at.timestamp()).ok()?.to_zoned_datetime(zone))
}

fn utc(at: Timestamp) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_millis(at.as_millisecond())
}
