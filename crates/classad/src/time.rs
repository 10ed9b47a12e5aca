//! The text forms of absolute and relative times, and the local time zone.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

/// Reads `2003-01-25T09:00:00-06:00`, with any separators or none, as seconds and offset.
pub(crate) fn parse_absolute(text: &str) -> Option<(i64, i32)> {
    let (mut rest, offset) = split_zone(text.trim());
    let mut fields = [0, 1, 1, 0, 0, 0];
    for (index, field) in fields.iter_mut().enumerate() {
        rest = rest.trim_start_matches(|it: char| !it.is_ascii_digit());
        if rest.is_empty() && index > 0 {
            break;
        }
        let (digits, after) = rest.split_at_checked(if index == 0 { 4 } else { 2 })?;
        (*field, rest) = (digits.parse().ok()?, after);
    }
    let [year, month, day, hour, minute, second] = fields;
    let civil =
        DateTime::new(year, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0);
    let as_utc = Offset::UTC.to_timestamp(civil.ok()?).ok()?.as_second();
    let offset = offset.unwrap_or_else(|| local_offset(as_utc));
    rest.is_empty().then_some((as_utc - i64::from(offset), offset))
}

fn split_zone(text: &str) -> (&str, Option<i32>) {
    if let Some(rest) = text.strip_suffix(['Z', 'z']) {
        return (rest, Some(0));
    }
    let zone = text.rfind(['+', '-']).and_then(|at| {
        let (rest, zone) = text.split_at(at);
        let digits = zone[1..].replacen(':', "", 1);
        let hhmm: i32 = digits.parse().ok().filter(|_| digits.len() == 4)?;
        let offset = hhmm / 100 * 3600 + hhmm % 100 * 60;
        // With three digits of hours it could be printed, but not read again.
        (offset < 100 * 3600).then_some(())?;
        Some((rest, Some(if zone.starts_with('-') { -offset } else { offset })))
    });
    zone.unwrap_or((text, None))
}

/// Reads `[-][days+][[hh:]mm:]ss[.fff]` or `1d 2h 3m 4s`.
pub(crate) fn parse_relative(text: &str) -> Option<f64> {
    let text = text.trim();
    let (sign, mut rest) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let mut total = 0.0;
    for fields_left in (0..4).rev() {
        let end = rest.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(rest.len());
        let number: f64 = if end == 0 { 0.0 } else { rest[..end].parse().ok()? };
        let mut after = rest[end..].trim_start().chars();
        total += number
            * match after.next().map(|it| it.to_ascii_lowercase()) {
                Some('+' | 'd') => 86400.0,
                Some(':') if after.as_str().contains([':', 'm', 'M']) => 3600.0,
                Some('h') => 3600.0,
                Some(':' | 'm') => 60.0,
                Some('s') | None => 1.0,
                _ => return None,
            };
        rest = after.as_str().trim_start();
        if rest.is_empty() || fields_left == 0 {
            break;
        }
    }
    rest.is_empty().then_some(sign * total)
}

pub(crate) fn format_absolute(seconds: i64, offset: i32) -> String {
    // HTCondor writes UTC as -00:00.
    let (sign, minutes) = (if offset > 0 { '+' } else { '-' }, offset.unsigned_abs() / 60);
    let civil = civil(seconds, offset).unwrap_or(DateTime::MAX).strftime("%Y-%m-%dT%H:%M:%S");
    format!("{civil}{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

pub(crate) fn format_relative(seconds: f64) -> String {
    let (sign, whole) = (if seconds < 0.0 { "-" } else { "" }, seconds.abs() as u64);
    let (days, hours, minutes) = (whole / 86400, whole / 3600 % 24, whole / 60 % 60);
    let fraction = format!("{:.6}", seconds.abs().fract());
    let fraction = fraction.trim_start_matches(|it| it != '.').trim_end_matches(['0', '.']);
    let last = format!("{:02}{fraction}", whole % 60);
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{sign}{last}"),
        (0, 0, _) => format!("{sign}{minutes:02}:{last}"),
        (0, _, _) => format!("{sign}{hours:02}:{minutes:02}:{last}"),
        _ => format!("{sign}{days}+{hours:02}:{minutes:02}:{last}"),
    }
}

/// What clocks show at that moment, `offset` seconds east of UTC.
pub(crate) fn civil(seconds: i64, offset: i32) -> Option<DateTime> {
    let shifted = Timestamp::from_second(seconds.checked_add(offset.into())?).ok()?;
    Some(Offset::UTC.to_datetime(shifted))
}

pub(crate) fn local_offset(seconds: i64) -> i32 {
    Timestamp::from_second(seconds).map_or(0, |it| TimeZone::system().to_offset(it).seconds())
}

/// HTCondor holds whole seconds in 32 bits, and gets the least value for what does not fit.
pub(crate) fn whole_seconds(seconds: f64) -> i32 {
    if seconds < -f64::from(i32::MIN) { seconds as i32 } else { i32::MIN }
}
