//! Stretches of local time, such as teaching hours, nights and closure dates.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::units::deserialize_written;
use crate::{Timestamp, UnitError};

const DAY_MINUTES: u16 = 24 * 60;
const DAY_NAMES: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The moments at which a wall clock in one time zone shows certain days and times.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Calendar {
    zone: TimeZone,
    hours: Vec<Hours>,
    dates: Option<Vec<Dates>>,
    except: Vec<Dates>,
}

impl Calendar {
    pub fn contains(&self, moment: Timestamp) -> bool {
        let Ok(moment) = jiff::Timestamp::from_second(moment.0) else { return false };
        let clock = self.zone.to_datetime(moment);
        let minute = (i16::from(clock.hour()) * 60 + i16::from(clock.minute())).unsigned_abs();
        let starts_on = |day: Date, minute: u16| {
            self.hours.iter().any(|hours| hours.contains(day, minute)) && self.applies_on(day)
        };
        starts_on(clock.date(), minute)
            || clock.date().yesterday().is_ok_and(|day| starts_on(day, minute + DAY_MINUTES))
    }

    /// The start and end of each stretch that overlaps this time, in no order. They may touch.
    pub fn spans(&self, from: Timestamp, until: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        let day_of = |moment: Timestamp| {
            Some(self.zone.to_datetime(jiff::Timestamp::from_second(moment.0).ok()?).date())
        };
        let at = |day: Date, minute: u16| {
            let clock = day.at(0, 0, 0, 0).checked_add(jiff::Span::new().minutes(minute)).ok()?;
            Some(Timestamp(self.zone.to_timestamp(clock).ok()?.as_second()))
        };
        let (first, last) = (day_of(from).and_then(|day| day.yesterday().ok()), day_of(until));
        let days = std::iter::successors(first, |day| day.tomorrow().ok())
            .take_while(|day| Some(*day) <= last)
            .filter(|day| self.applies_on(*day));
        let spans = days.flat_map(|day| {
            let on_it = self.hours.iter().filter(move |hours| hours.contains(day, hours.start));
            on_it.filter_map(move |hours| at(day, hours.start).zip(at(day, hours.end)))
        });
        spans.filter(|(start, end)| *end > from && *start < until).collect()
    }

    fn applies_on(&self, day: Date) -> bool {
        let is_in = |list: &[Dates]| list.iter().any(|dates| dates.0.contains(&day));
        self.dates.as_deref().is_none_or(is_in) && !is_in(&self.except)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Written {
    /// A name such as `"Europe/London"`.
    #[schemars(with = "String")]
    time_zone: Zone,
    /// Days, times or both, such as `"Mon-Fri 09:00-18:00"`.
    ///
    /// Default: all day.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    hours: Option<Vec<Hours>>,
    /// Only on these dates or ranges, such as `"2026-12-24..2027-01-01"`.
    ///
    /// Default: every date.
    #[schemars(with = "Option<Vec<String>>", length(min = 1))]
    dates: Option<Vec<Dates>>,
    /// Not on these dates or ranges.
    #[serde(default)]
    #[schemars(with = "Vec<String>", extend("default" = []))]
    except: Vec<Dates>,
}

impl TryFrom<Written> for Calendar {
    type Error = &'static str;

    fn try_from(Written { time_zone, hours, dates, except }: Written) -> Result<Self, Self::Error> {
        if hours.is_none() && dates.is_none() {
            return Err(
                "this calendar is empty; give it hours, such as [\"Mon-Fri 09:00-18:00\"], \
                        or dates, such as [\"2026-12-24..2027-01-01\"]",
            );
        }
        // An empty list could mean "never" as well as "no restriction".
        if hours.as_ref().is_some_and(Vec::is_empty) || dates.as_ref().is_some_and(Vec::is_empty) {
            return Err("this calendar has an empty list of hours or dates; fill it or remove it");
        }
        let hours = hours.unwrap_or_else(|| vec![Hours::ALWAYS]);
        Ok(Self { zone: time_zone.0, hours, dates, except })
    }
}

struct Zone(TimeZone);

impl FromStr for Zone {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let zone = TimeZone::get(text.trim()).ok().filter(|zone| !zone.is_unknown());
        zone.map(Zone).ok_or_else(|| {
            UnitError::new(text, "a known time zone; write a name such as Europe/London or UTC")
        })
    }
}

deserialize_written!(Zone, "a time zone such as \"Europe/London\"");

/// The same stretch of the day, on some days of the week.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Hours {
    /// Monday first.
    days: [bool; 7],
    /// Minutes from the midnight before the start, so the end can lie in the next day.
    start: u16,
    end: u16,
}

impl Hours {
    const ALWAYS: Self = Self { days: [true; 7], start: 0, end: DAY_MINUTES };

    fn contains(&self, day: Date, minute: u16) -> bool {
        let weekday = usize::from(day.weekday().to_monday_zero_offset().unsigned_abs());
        self.days[weekday] && (self.start..self.end).contains(&minute)
    }
}

impl FromStr for Hours {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let error = |expected| UnitError::new(text, expected);
        // Word processors turn the hyphen of a range into an en dash.
        let plain = text.trim().to_lowercase().replace('\u{2013}', "-");
        let (days, times) = plain.split_at(plain.find(char::is_numeric).unwrap_or(plain.len()));
        let mut hours = Self::ALWAYS;
        if !days.is_empty() || times.is_empty() {
            hours.days = weekdays(days).ok_or_else(|| {
                error("days and times such as \"Mon-Fri 09:00-18:00\" or \"Sat,Sun\"")
            })?;
        }
        if !times.is_empty() {
            let (start, end) = times
                .split_once('-')
                .and_then(|(start, end)| Some((minute_of_day(start)?, minute_of_day(end)?)))
                .filter(|(start, _)| *start < DAY_MINUTES)
                .ok_or_else(|| {
                    error("one stretch of the 24-hour clock, such as \"Mon-Fri 09:00-18:00\"")
                })?;
            if start == end {
                return Err(error("clear: it ends when it starts; a whole day is 00:00-24:00"));
            }
            hours.start = start;
            hours.end = if end < start { end + DAY_MINUTES } else { end };
        }
        Ok(hours)
    }
}

deserialize_written!(Hours, "days and times such as \"Mon-Fri 09:00-18:00\"");

fn weekdays(text: &str) -> Option<[bool; 7]> {
    let weekday = |name: &str| {
        let name = name.trim();
        DAY_NAMES.iter().position(|full| name.len() >= 3 && full.starts_with(name))
    };
    let mut days = [false; 7];
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (weekday(first)?, weekday(last)?);
        for step in 0..=(last + 7 - first) % 7 {
            days[(first + step) % 7] = true;
        }
    }
    Some(days)
}

fn minute_of_day(text: &str) -> Option<u16> {
    let (hour, minute) = text.trim().split_once(':')?;
    let (hour, minute) = (digits(hour, 1..=2)?, digits(minute, 2..=2).filter(|it| *it < 60)?);
    Some(hour * 60 + minute).filter(|total| *total <= DAY_MINUTES)
}

fn digits(text: &str, length: RangeInclusive<usize>) -> Option<u16> {
    let is_plain = length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}

/// One date, or a range with both its ends.
#[derive(Clone, Debug)]
struct Dates(RangeInclusive<Date>);

impl FromStr for Dates {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let (first, last) = (date(first.trim())?, date(last.trim())?);
        if last < first {
            return Err(UnitError::new(text, "in order; put the earlier date first"));
        }
        Ok(Self(first..=last))
    }
}

fn date(text: &str) -> Result<Date, UnitError> {
    let parts: Vec<_> = text.split(['-', '/', '.']).collect();
    let expected = match parts[..] {
        [year, month, day] if year.len() == 4 => match (year.parse(), month.parse(), day.parse()) {
            (Ok(year), Ok(month), Ok(day)) => match Date::new(year, month, day) {
                Ok(date) => return Ok(date),
                Err(_) => "a date that exists; write year-month-day, such as 2026-12-25",
            },
            _ => "a date alone, such as 2026-12-25; times go in hours",
        },
        [_, _, _] => {
            "safe to read, since countries differ on whether the day or the month comes first; \
             write year-month-day, such as 2026-12-25"
        }
        _ => "a date such as 2026-12-25, or a range such as 2026-12-24..2027-01-01",
    };
    Err(UnitError::new(text, expected))
}

impl<'de> Deserialize<'de> for Dates {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct TextOrDate;
        impl<'de> Visitor<'de> for TextOrDate {
            type Value = Dates;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a date such as \"2026-12-25\" or \"2026-12-24..2027-01-01\"")
            }
            fn visit_str<E: Error>(self, text: &str) -> Result<Dates, E> {
                text.parse().map_err(E::custom)
            }
            // TOML hands over an unquoted date as a table with one private key.
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Dates, A::Error> {
                match map.next_key::<String>()? {
                    Some(key) if key.starts_with("$__toml") => {
                        self.visit_str(&map.next_value::<String>()?)
                    }
                    _ => Err(Error::invalid_type(serde::de::Unexpected::Map, &self)),
                }
            }
        }
        source.deserialize_any(TextOrDate)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn london(keys: &str) -> Result<Calendar, String> {
        toml::from_str(&format!("time_zone = 'Europe/London'\n{keys}")).map_err(|it| it.to_string())
    }

    fn at(moment: &str) -> Timestamp {
        Timestamp(moment.parse::<jiff::Timestamp>().unwrap().as_second())
    }

    /// How many of the hours that follow a moment lie in the calendar.
    fn hours_in(keys: &str, from: &str, hours: i64) -> usize {
        let calendar = london(keys).unwrap();
        (0..hours).filter(|hour| calendar.contains(Timestamp(at(from).0 + hour * 3600))).count()
    }

    #[test]
    fn spans_cover_just_the_moments_that_the_calendar_contains() {
        let keys = "hours = ['Mon-Fri 16:00-20:00', 'Sat 22:00-06:00']\nexcept = ['2026-03-31']";
        let (calendar, from) = (london(keys).unwrap(), at("2026-03-27T17:00Z"));
        let spans = calendar.spans(from, Timestamp(from.0 + 7 * 86_400));
        for moment in (0..7 * 48).map(|step| Timestamp(from.0 + step * 1800)) {
            let is_in_span = spans.iter().any(|(start, end)| (*start..*end).contains(&moment));
            assert_eq!(is_in_span, calendar.contains(moment), "{moment}");
        }
        assert_eq!(spans.len(), 6);
    }

    #[test]
    fn hours_follow_the_wall_clock_in_summer_and_winter() {
        let teaching = london("hours = ['Mon-Fri 09:00-18:00']").unwrap();
        for (moment, expected) in [
            ("2026-10-23T07:59:59Z", false),
            ("2026-10-23T08:00:00Z", true),
            ("2026-10-23T17:00:00Z", false),
            ("2026-10-24T12:00:00Z", false),
            ("2026-10-26T08:00:00Z", false),
            ("2026-10-26T17:59:59Z", true),
        ] {
            assert_eq!(teaching.contains(at(moment)), expected, "{moment}");
        }
        assert!(!teaching.contains(Timestamp(i64::MAX)));
    }

    #[test]
    fn a_night_is_shorter_or_longer_when_the_clocks_change() {
        let noons = ["2026-03-21T12:00Z", "2026-03-28T12:00Z", "2026-10-24T12:00Z"];
        assert_eq!(noons.map(|noon| hours_in("hours = ['22:00-07:00']", noon, 24)), [9, 8, 10]);
        assert_eq!(noons.map(|noon| hours_in("hours = ['01:00-02:00']", noon, 24)), [1, 0, 2]);
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_starts() {
        for keys in [
            "hours = ['Fri 22:00-07:00']",
            "hours = ['22:00-07:00']\ndates = ['2026-12-25']",
            "hours = ['22:00-07:00']\nexcept = ['2026-12-24', '2026-12-26']",
        ] {
            let noons = ["2026-12-24T12:00Z", "2026-12-25T12:00Z", "2026-12-26T12:00Z"];
            assert_eq!(noons.map(|noon| hours_in(keys, noon, 24)), [0, 9, 0], "{keys}");
        }
    }

    #[test]
    fn days_and_dates_are_read_in_their_usual_spellings() {
        for (keys, expected) in [
            ("hours = ['Sat,Sun']", 48),
            ("hours = ['Fri-Mon']", 96),
            ("hours = ['monday, WED - thurs 9:00 \u{2013} 24:00']", 45),
            ("hours = ['Sun 18:00-00:00', 'Sun 20:00-21:00']", 6),
            ("dates = ['2026-12-22 .. 2026-12-24', 2026-12-26]\nexcept = [2026-12-23]", 72),
        ] {
            assert_eq!(hours_in(keys, "2026-12-21T00:00Z", 168), expected, "{keys}");
        }
    }

    #[test]
    fn mistakes_name_their_line_and_cause() {
        for (keys, cause) in [
            ("dates = ['01/02/2026']", "day or the month"),
            ("dates = ['2026-02-30']", "exists"),
            ("dates = ['2026-02-03..2026-02-01']", "earlier date first"),
            ("dates = [2026-02-03T10:00:00]", "times go in hours"),
            ("hours = ['9am-5pm']", "24-hour clock"),
            ("hours = ['09:00-24:01']", "24-hour clock"),
            ("hours = ['09:00-09:00']", "ends when it starts"),
            ("hours = ['Weekdays']", "days and times"),
            ("hours = ['']", "days and times"),
        ] {
            let error = london(keys).unwrap_err();
            assert!(error.contains("line 2") && error.contains(cause), "{error}");
        }
        for keys in ["", "except = ['2026-12-25']", "hours = ['Mon']\ndates = []"] {
            assert!(london(keys).unwrap_err().contains("empty"), "{keys}");
        }
        let error = toml::from_str::<Calendar>("hours = ['Mon']\ntime_zone = 'Europe/Leeds'");
        let error = error.unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains("known time zone"), "{error}");
    }

    #[test]
    fn zones_are_built_in_for_machines_that_have_none() {
        assert!(jiff::tz::TimeZoneDatabase::bundled().get("Europe/London").is_ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stretch_and_its_reverse_share_out_every_moment(
            start in 0..1440, length in 1..1440, moment in 0..4_000_000_000_i64,
        ) {
            let clock = |minute: i32| format!("{}:{:02}", minute / 60 % 24, minute % 60);
            let contains = |start, end| {
                let keys = format!("hours = ['{}-{}']", clock(start), clock(end));
                london(&keys).unwrap().contains(Timestamp(moment))
            };
            prop_assert_ne!(contains(start, start + length), contains(start + length, start));
        }

        #[test]
        fn any_text_gives_a_value_in_range_or_an_error(text in "(Mon|Sun|[-0-9:., é²]){0,14}") {
            prop_assert!(text.parse::<Hours>().map_or(true, |it| it.start < it.end));
            prop_assert!(text.parse::<Dates>().map_or(true, |it| !it.0.is_empty()));
        }
    }
}
