//! Recurring messages: when a schedule fires, and how it is listed.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::model::{
    error::{Error, Result},
    limits::{COUNTED_MISSES, CRON_BYTES, check_size},
    text::{cut, printable, quoted},
    time::{Timestamp, millis},
};

/// When a schedule fires. A cron expression or a [`Duration`] converts into it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recurrence {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cron: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) zone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "every_ms", with = "millis::option")]
    pub(crate) every: Option<Duration>,
}

impl Recurrence {
    /// At the times of a cron expression: five fields, or six with the seconds first, or a name
    /// such as `@daily`.
    pub fn cron(expression: impl Into<String>) -> Self {
        Self { cron: Some(expression.into()), zone: None, every: None }
    }

    /// At this interval, starting one interval after the schedule is first declared.
    pub fn every(interval: Duration) -> Self {
        Self { cron: None, zone: None, every: Some(interval) }
    }

    /// The IANA time zone of the cron expression, such as `Europe/Berlin`. The default is UTC.
    pub fn zone(self, name: impl Into<String>) -> Self {
        Self { zone: Some(name.into()), ..self }
    }

    /// The form that is stored, in which two spellings of one recurrence are equal.
    pub(crate) fn normalised(&self) -> Result<Self> {
        Ok(match self.timetable()? {
            Timetable::Every(interval) => Self::every(interval),
            Timetable::Cron(_, zone) => {
                let fields = Vec::from_iter(self.cron.iter().flat_map(|it| it.split_whitespace()));
                Self::cron(fields.join(" ")).zone(zone.iana_name().unwrap_or("UTC"))
            }
        })
    }

    pub(crate) fn timetable(&self) -> Result<Timetable> {
        match (&self.cron, self.every, self.zone.as_deref()) {
            (Some(cron), None, zone) => {
                Ok(Timetable::Cron(Box::new(parse_cron(cron)?), find_zone(zone)?))
            }
            (None, Some(Duration::ZERO), _) => {
                Err(Error::invalid("the interval is 0; give one of at least 1 millisecond"))
            }
            (None, Some(every), None) => {
                Ok(Timetable::Every(millis::decode(millis::encode(every))))
            }
            (None, Some(_), Some(_)) => Err(Error::invalid(
                "an interval has no time zone; leave the zone out, or give a cron expression",
            )),
            _ => Err(Error::invalid("a schedule needs one of a cron expression and an interval")),
        }
    }
}

impl From<Duration> for Recurrence {
    fn from(interval: Duration) -> Self {
        Self::every(interval)
    }
}

impl From<&str> for Recurrence {
    fn from(expression: &str) -> Self {
        Self::cron(expression)
    }
}

fn parse_cron(expression: &str) -> Result<Cron> {
    check_size("the cron expression", expression.len(), CRON_BYTES)?;
    // With `NoWildcard`, "30 2,14 * * *" names fixed times too, and fires across a clock change.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.sloppy_ranges(true).build().parse(expression).map_err(|error| {
        // The parser's words can repeat the whole expression.
        let why = error.to_string();
        Error::invalid(format!(
            "{} is not a cron expression ({}); give the minute, hour, day, month and weekday, \
             like \"30 2 * * *\"",
            quoted(expression),
            cut(&printable(why.trim_end_matches('.')), 200)
        ))
    })
}

fn find_zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name else { return Ok(TimeZone::UTC) };
    TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let name = quoted(name);
        Error::invalid(format!("{name} is not a time zone; give an IANA name, like Europe/Berlin"))
    })
}

/// A checked [`Recurrence`], which can work out times.
pub(crate) enum Timetable {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

/// What a schedule that is due publishes, and when it is due again.
pub(crate) struct Firing {
    /// The latest planned time that has come.
    pub due_at: Timestamp,
    /// The planned times before it that passed without a firing.
    pub missed: u64,
    /// None if the expression names no later time.
    pub next: Option<Timestamp>,
}

impl Timetable {
    /// The first planned time after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(interval) => Some(time + *interval).filter(|next| *next < Timestamp::MAX),
            Self::Cron(cron, zone) => {
                search(zone, time, |start| cron.find_next_occurrence(start, false).ok())
            }
        }
    }

    /// The firing of a schedule that has been due since `planned`.
    pub fn firing(&self, planned: Timestamp, now: Timestamp) -> Firing {
        let (mut due_at, mut missed) = (planned, 0);
        match self {
            Self::Every(interval) => {
                let (late, interval) = (now.since(planned).as_micros(), interval.as_micros());
                missed = (late / interval) as u64;
                due_at = planned + Duration::from_micros((late - late % interval) as u64);
            }
            Self::Cron(cron, zone) => {
                while let Some(later) = self.after(due_at).filter(|later| *later <= now) {
                    (due_at, missed) = (later, missed + 1);
                    if missed == COUNTED_MISSES {
                        let last =
                            search(zone, now, |it| cron.find_previous_occurrence(it, true).ok());
                        due_at = last.unwrap_or(now);
                        break;
                    }
                }
            }
        }
        Firing { due_at, missed, next: self.after(due_at) }
    }
}

/// Runs one of the cron library's searches from the whole second that holds `time`.
fn search(
    zone: &TimeZone,
    time: Timestamp,
    find: impl Fn(&jiff::ZonedDateTime) -> Option<jiff::ZonedDateTime>,
) -> Option<Timestamp> {
    let start = jiff::Timestamp::from_second(time.as_micros() / 1_000_000).ok()?;
    let found = find(&start.to_zoned_datetime(zone.clone()))?;
    Some(Timestamp::from_micros(found.timestamp().as_microsecond()))
}

/// What makes a delayed message a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recurring {
    pub when: Recurrence,
    /// The planned time of the last firing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_due_at: Option<Timestamp>,
    /// The planned time of a firing that had to be put off. The row is then due at the next try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub postponed_from: Option<Timestamp>,
}

/// A recurring message, as it is listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name.
    pub name: String,
    /// Its cron expression, unless it has an interval.
    pub cron: Option<String>,
    /// The time zone of that expression.
    pub zone: Option<String>,
    /// Its interval, unless it has a cron expression.
    #[serde(rename = "every_ms", with = "millis::option")]
    pub every: Option<Duration>,
    /// The planned time of its next firing.
    pub next_due_at: Timestamp,
    /// The planned time of its last firing, if it has fired.
    pub last_due_at: Option<Timestamp>,
    /// The ticket under which its message waits among the delayed messages.
    pub ticket: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_refusal_of_a_long_expression_is_short() {
        let expression = format!("A{} * * * *", "\x11".repeat(CRON_BYTES - 10));
        let refusal = parse_cron(&expression).unwrap_err().to_string();
        assert!(refusal.contains("illegal character") && refusal.len() < 1000, "{refusal}");
    }
}
