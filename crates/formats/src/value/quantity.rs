//! Durations and sizes, with their unit in the value or given by the column.

use polder_model::Seconds;

use super::number::SPACERS;
use super::{Doubt, Style, number};

pub const MIB_PER_BYTE: f64 = 1.0 / (1 << 20) as f64;

/// Reads seconds from `90`, `1.5h`, `1h 30m`, `01:30:00`, `2-01:30:00` or `2+01:30:00`.
///
/// A bare number counts `unit` seconds, or single ones.
pub fn duration(text: &str, unit: Option<f64>, style: &mut Style) -> Result<f64, Doubt> {
    if text.contains(':') && !text.contains(char::is_alphabetic) {
        return clock(text, style);
    }
    let spelled_out =
        |text: &str| text.parse::<Seconds>().map(|it| it.0 as f64).map_err(|_| Doubt::Unreadable);
    match quantity(text, Some(unit.unwrap_or(1.0)), seconds_in, style) {
        Err(Doubt::Unreadable) => spelled_out(text),
        other => other,
    }
}

/// Reads MiB from `2048`, `2G` or `2 GiB`. A bare number counts `unit` MiB, and needs one.
pub fn memory_mib(text: &str, unit: Option<f64>, style: &mut Style) -> Result<f64, Doubt> {
    quantity(text, unit, mib_in, style)
        .and_then(|mib| if mib < 0.0 { Err(Doubt::Unreadable) } else { Ok(mib) })
}

/// The seconds in a unit of time.
pub fn seconds_in(unit: &str) -> Option<f64> {
    const UNITS: [(&[&str], f64); 5] = [
        (&["s", "sec", "secs", "second", "seconds"], 1.0),
        (&["m", "min", "mins", "minute", "minutes"], 60.0),
        (&["h", "hr", "hrs", "hour", "hours"], 3600.0),
        (&["d", "day", "days"], 86_400.0),
        (&["ms", "msec", "millis", "milliseconds"], 0.001),
    ];
    look_up(&UNITS, unit)
}

/// The MiB in a unit of memory. Batch systems mean powers of 1024 by MB and GB too.
pub fn mib_in(unit: &str) -> Option<f64> {
    const UNITS: [(&[&str], f64); 5] = [
        (&["m", "mb", "mi", "mib", "megabytes"], 1.0),
        (&["g", "gb", "gi", "gib", "gigabytes"], 1024.0),
        (&["k", "kb", "ki", "kib", "kilobytes"], 1.0 / 1024.0),
        (&["t", "tb", "ti", "tib", "terabytes"], 1024.0 * 1024.0),
        (&["b", "byte", "bytes"], MIB_PER_BYTE),
    ];
    look_up(&UNITS, unit)
}

fn look_up(units: &[(&[&str], f64)], unit: &str) -> Option<f64> {
    let found =
        units.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)));
    found.map(|&(_, factor)| factor)
}

fn quantity(
    text: &str,
    bare_unit: Option<f64>,
    factor_of: fn(&str) -> Option<f64>,
    style: &mut Style,
) -> Result<f64, Doubt> {
    let amount = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let factor = match &text[amount.len()..] {
        "" => bare_unit,
        unit => factor_of(unit),
    };
    let factor = factor.ok_or(Doubt::Unreadable)?;
    Ok(number(amount.trim_end_matches(SPACERS), style)? * factor)
}

fn clock(text: &str, style: &Style) -> Result<f64, Doubt> {
    let whole = |part: &str| part.parse::<u32>().map(f64::from).map_err(|_| Doubt::Unreadable);
    let (days, time) = match text.split_once(['-', '+']) {
        Some((days, time)) => (Some(whole(days)?), time),
        None => (None, text),
    };
    let (time, fraction) = time.split_once(['.', ',']).unwrap_or((time, "0"));
    let fraction = whole(fraction)? / 10f64.powi(fraction.len().min(99) as i32);
    let mut parts = time.split(':');
    let (hours, minutes, seconds) = match [(); 4].map(|()| parts.next()) {
        [Some(hours), Some(minutes), Some(seconds), None] => (hours, minutes, seconds),
        [Some(hours), Some(minutes), None, _] if days.is_some() => (hours, minutes, "0"),
        [Some(minutes), Some(seconds), None, _] if style.short_clock_is_minutes => {
            ("0", minutes, seconds)
        }
        [Some(first), Some(second), None, _] => {
            whole(first).and(whole(second))?;
            return Err(Doubt::Ambiguous {
                readings: "hours and minutes, or minutes and seconds",
                next_step: "Write durations as HH:MM:SS",
            });
        }
        _ => return Err(Doubt::Unreadable),
    };
    let hours = days.unwrap_or(0.0) * 24.0 + whole(hours)?;
    Ok((hours * 60.0 + whole(minutes)?) * 60.0 + whole(seconds)? + fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_each_notation() {
        for (text, seconds) in [
            ("90", 90.0),
            ("1.5 h", 5400.0),
            ("1h 30m", 5400.0),
            ("PT1H30M", 5400.0),
            ("100:00:01", 360_001.0),
            ("2-01:00:00", 176_400.0),
            ("2+01:00:00", 176_400.0),
            ("2 days 01:00:00", 176_400.0),
            ("12:30.50", 750.5),
        ] {
            assert_eq!(duration(text, None, &mut Style::of_programs()), Ok(seconds), "{text}");
        }
        for text in ["-01:00:00", "1:2:3:4", "UNLIMITED", "5 parsecs"] {
            assert_eq!(
                duration(text, None, &mut Style::default()),
                Err(Doubt::Unreadable),
                "{text}"
            );
        }
    }
}
