//! Writes figures for people, and chooses round ones for axes.

use polder_model::{Seconds, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Number,
    Percent,
    Usd,
    /// In seconds.
    Duration,
    /// In seconds since 1970.
    Moment,
}

const ROUND_TIMES: [f64; 20] = [
    1.0,
    5.0,
    15.0,
    30.0,
    60.0,
    120.0,
    300.0,
    900.0,
    1800.0,
    3600.0,
    7200.0,
    10_800.0,
    21_600.0,
    43_200.0,
    DAY,
    2.0 * DAY,
    7.0 * DAY,
    14.0 * DAY,
    30.0 * DAY,
    91.0 * DAY,
];
const DAY: f64 = 86_400.0;
const MOST_TICKS: f64 = 5.0;

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            _ if !value.is_finite() => "–".into(),
            Self::Number => number(value),
            Self::Percent => number(value) + "%",
            Self::Usd if value.abs() < 100.0 && value.fract() != 0.0 && value.abs() >= 0.1 => {
                format!("${value:.2}")
            }
            Self::Usd => format!("${}", number(value)),
            Self::Duration => Seconds::about(value).to_string(),
            Self::Moment => utc(value as i64, "%a %-d %b %Y, %H:%M UTC"),
        }
    }

    /// Round values at even steps, from the last at or below `least` to the first at or above `most`.
    pub(super) fn ticks(self, least: f64, most: f64) -> Vec<f64> {
        let rough = if most > least { (most - least) / MOST_TICKS } else { 1.0 };
        // A moment's label has no seconds.
        let rough = if self == Self::Moment { rough.max(60.0) } else { rough };
        let power = 10f64.powf(rough.log10().floor());
        let decimal = [1.0, 2.0, 5.0]
            .map(|it| it * power)
            .into_iter()
            .find(|it| *it >= rough)
            .unwrap_or(10.0 * power);
        let step = match self {
            Self::Duration | Self::Moment => ROUND_TIMES
                .into_iter()
                .find(|it| *it >= rough)
                .unwrap_or((rough / DAY).ceil() * DAY),
            _ => decimal,
        };
        let first = (least / step).floor();
        let steps = ((most / step).ceil() - first).clamp(1.0, 2.0 * MOST_TICKS) as u32;
        (0..=steps).map(|it| (first + f64::from(it)) * step).collect()
    }

    pub(super) fn tick_label(self, value: f64) -> String {
        match self {
            Self::Moment => utc(value as i64, if value % DAY == 0.0 { "%-d %b" } else { "%H:%M" }),
            Self::Number if value.abs() >= 1e6 => number(value / 1e6) + "M",
            Self::Number if value.abs() >= 1e4 => number(value / 1e3) + "k",
            _ => self.show(value),
        }
    }
}

pub fn moment(moment: Timestamp) -> String {
    utc(moment.0, "%Y-%m-%d %H:%M:%S")
}

fn utc(seconds: i64, format: &str) -> String {
    jiff::Timestamp::from_second(seconds)
        .map_or_else(|_| "?".into(), |it| it.strftime(format).to_string())
}

/// Three significant digits or the whole number, with commas between thousands.
fn number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    let text = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let digits =
        format!("{}.{}", polder_model::with_thousands(whole), fraction.trim_end_matches('0'));
    let sign = if value < 0.0 && digits != "0." { "-" } else { "" };
    format!("{sign}{}", digits.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short_and_ticks_are_round() {
        let shown = [0.0, -0.00001, 0.0123, 2.5, 100.0, -1234567.8, f64::NAN]
            .map(|it| Unit::Number.show(it));
        assert_eq!(shown, ["0", "0", "0.0123", "2.5", "100", "-1,234,568", "–"]);
        assert_eq!(Unit::Number.ticks(0.0, 37.0), [0.0, 10.0, 20.0, 30.0, 40.0]);
        assert_eq!(Unit::Duration.ticks(0.0, 7000.0), [0.0, 1800.0, 3600.0, 5400.0, 7200.0]);
        assert_eq!(Unit::Number.ticks(0.0, 0.0), [0.0, 1.0]);
    }
}
