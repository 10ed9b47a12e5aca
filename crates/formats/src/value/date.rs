//! Moments in time: Unix times, offsets, and dates in the usual spellings.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::{Doubt, Style, duration, number, settle};

/// Reads a moment as Unix time. A bare number counts `unit` seconds; a time with no zone is UTC.
pub fn moment(text: &str, unit: Option<f64>, style: &mut Style) -> Result<i64, Doubt> {
    if !text.contains(':') {
        match number(text, style) {
            Ok(value) => return counted(value, unit, style),
            Err(Doubt::Unreadable) => {}
            Err(doubt) => return Err(doubt),
        }
    }
    // A dash after the date's own two begins an offset.
    let has_offset = text.ends_with('Z')
        || text.bytes().skip("2024-01-31 10".len()).any(|byte| b"+-".contains(&byte));
    if has_offset {
        let in_mail_style = |_| jiff::fmt::rfc2822::parse(text).map(|zoned| zoned.timestamp());
        let moment = text.parse::<jiff::Timestamp>().or_else(in_mail_style);
        return moment.map(|moment| moment.as_second()).map_err(|_| Doubt::Unreadable);
    }
    let in_utc = text.strip_suffix(" UTC").or_else(|| text.strip_suffix(" GMT"));
    let civil = in_utc.unwrap_or(text);
    let iso = Some(civil)
        .filter(|civil| civil.as_bytes().get(4) == Some(&b'-'))
        .and_then(|civil| civil.parse().ok());
    let civil = iso.map_or_else(|| spelled(civil, style), Ok)?;
    style.saw_zoneless_time |= in_utc.is_none();
    Offset::UTC.to_timestamp(civil).map(|it| it.as_second()).map_err(|_| Doubt::Unreadable)
}

fn counted(value: f64, unit: Option<f64>, style: &mut Style) -> Result<i64, Doubt> {
    // The years 2000 to 2099, as spreadsheets count days.
    const SERIAL_DATES: std::ops::Range<f64> = 36_526.0..73_051.0;
    // As seconds this is the year 5138, so larger numbers count thousandths, or less.
    const TOO_LATE: f64 = 1e11;
    if let Some(unit) = unit {
        return Ok((value * unit) as i64);
    }
    style.counts_seconds |= value >= 0.0 && !SERIAL_DATES.contains(&value);
    if !style.counts_seconds && value > 0.0 {
        return Err(Doubt::Ambiguous {
            readings: "a spreadsheet's count of days, or seconds",
            next_step: "Write dates as 2024-01-31 10:00:00, or add the unit to the column's name, as in submit_s",
        });
    }
    let per_second =
        [1.0, 1e3, 1e6, 1e9].into_iter().find(|per_second| value / per_second < TOO_LATE);
    per_second.map(|per_second| (value / per_second) as i64).ok_or(Doubt::Unreadable)
}

/// Reads `31/01/2024 10:00`, `1/31/24 10:00 AM`, `31.01.2024`, `Wed Jan 31 10:00:00 2024` and so on.
fn spelled(text: &str, style: &mut Style) -> Result<DateTime, Doubt> {
    const WEEKDAYS: [&str; 7] =
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let (mut numbers, mut month, mut clock, mut afternoon) =
        (Vec::with_capacity(3), None, None, None);
    let mut dotted = false;
    for word in text
        .split([' ', ',', '\u{a0}', '\u{202f}'])
        .flat_map(split_at_t)
        .filter(|word| !word.is_empty())
    {
        if word.contains(':') && clock.is_none() {
            clock = Some(word);
        } else if let Some(half) =
            ["am", "pm"].iter().position(|half| half.eq_ignore_ascii_case(word))
        {
            afternoon = Some(half == 1);
        } else if position_of(word, &WEEKDAYS).is_none() {
            dotted |= word.contains('.');
            for part in word.split(['/', '-', '.']).filter(|part| !part.is_empty()) {
                match part.parse::<i16>() {
                    Ok(number) if numbers.len() < 3 => numbers.push(number),
                    _ if month.is_none() => {
                        month =
                            Some(position_of(part, &MONTHS).ok_or(Doubt::Unreadable)? as i16 + 1)
                    }
                    _ => return Err(Doubt::Unreadable),
                }
            }
        }
    }
    let time = clock.map_or(Some(Time::midnight()), |clock| time_of_day(clock, afternoon));
    let time = time.ok_or(Doubt::Unreadable)?;
    let day = match (month, &numbers[..]) {
        (Some(month), &[year @ (100..), day] | &[day, year]) => date(year, month, day),
        (None, &[year @ (100..), month, day]) => date(year, month, day),
        // Nobody writes the month first with dots.
        (None, &[day, month, year]) if dotted => date(year, month, day),
        (None, &[first, second, year]) => {
            return Ok(in_either_order(first, second, year, style)?.to_datetime(time));
        }
        _ => None,
    };
    day.map(|day| day.to_datetime(time)).ok_or(Doubt::Unreadable)
}

fn in_either_order(first: i16, second: i16, year: i16, style: &mut Style) -> Result<Date, Doubt> {
    const CONFLICT: &str = "has day and month in another order than earlier dates";
    match (date(year, second, first), date(year, first, second)) {
        (Some(day), None) => settle(&mut style.day_first, true, CONFLICT).map(|()| day),
        (None, Some(day)) => settle(&mut style.day_first, false, CONFLICT).map(|()| day),
        (Some(day_first), Some(month_first)) => match style.day_first {
            Some(true) => Ok(day_first),
            Some(false) => Ok(month_first),
            None if first == second => Ok(day_first),
            None => Err(Doubt::Ambiguous {
                readings: "day first or month first",
                next_step: "Write dates as 2024-01-31 10:00:00",
            }),
        },
        (None, None) => Err(Doubt::Unreadable),
    }
}

fn date(year: i16, month: i16, day: i16) -> Option<Date> {
    let year = match year {
        0..70 => year + 2000,
        70..100 => year + 1900,
        _ => year,
    };
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

fn time_of_day(clock: &str, afternoon: Option<bool>) -> Option<Time> {
    const HALF_DAY: i64 = 12 * 3600;
    if !clock.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)) {
        return None;
    }
    // A duration of two parts is minutes and seconds, where a time of day is hours and minutes.
    let scale = if clock.matches(':').count() == 1 { 60.0 } else { 1.0 };
    let seconds = (duration(clock, None, &mut Style::of_programs()).ok()? * scale) as i64;
    let seconds =
        afternoon.map_or(seconds, |afternoon| seconds % HALF_DAY + i64::from(afternoon) * HALF_DAY);
    Time::midnight().checked_add(jiff::SignedDuration::from_secs(seconds)).ok()
}

/// Parts a date from its time where a `T` joins them.
fn split_at_t(word: &str) -> [&str; 2] {
    let parts = word.split_once('T').filter(|(_, time)| time.contains(':'));
    parts.map_or([word, ""], |(date, time)| [date, time])
}

/// Finds an English name from its first three letters or more.
fn position_of(word: &str, names: &[&str]) -> Option<usize> {
    let begins =
        |name: &&str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(begins).filter(|_| word.len() >= 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_moment() {
        for text in [
            "1706707800",
            "1706707800.25",
            "1706707800000",
            "2024-01-31T13:30:00",
            "2024-01-31T13:30:00.250",
            "2024-01-31 13:30",
            "2024-01-31T13:30:00Z",
            "2024-01-31 14:30:00+01:00",
            "2024-01-31T08:30-05",
            "2024-01-31 13:30:00 UTC",
            "2024/01/31 13:30:00",
            "31/01/2024 13:30",
            "31.01.2024 13:30:00",
            "1/31/24 1:30 PM",
            "31-Jan-2024 13:30:00",
            "January 31, 2024 1:30:00 pm",
            "Wed Jan 31 13:30:00 2024",
            "Wed, 31 Jan 2024 14:30:00 +0100",
        ] {
            assert_eq!(moment(text, None, &mut Style::default()), Ok(1_706_707_800), "{text}");
        }
        for text in [
            "Unknown",
            "31/13/2024",
            "2024-02-30",
            "1/31 13:30",
            "2024-01-31 25:00",
            "2024-01-31 13:30 CET",
        ] {
            assert_eq!(moment(text, None, &mut Style::default()), Err(Doubt::Unreadable), "{text}");
        }
    }
}
