//! Moments and durations, in whole seconds as batch systems keep them.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Serialize, Serializer};

use crate::units::{UnitError, describe_written, deserialize_written};

/// Seconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Timestamp(pub i64);

/// A duration. It is read as people write it (`90m`, `1h 30m`, `2d`, or a number of seconds),
/// and stored as a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seconds(pub i64);

impl Seconds {
    /// A measured time, without seconds once they no longer matter.
    pub fn about(seconds: f64) -> Self {
        Self(
            (if seconds < 600.0 { seconds.round() } else { (seconds / 60.0).round() * 60.0 })
                as i64,
        )
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self(minutes * 60)
    }

    pub const fn hours(hours: i64) -> Self {
        Self(hours * 3600)
    }

    pub const fn days(days: i64) -> Self {
        Self(days * 86_400)
    }

    /// The same length for the standard library; a negative one becomes zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_secs(self.0.max(0).unsigned_abs())
    }
}

// Times come from outside, so arithmetic saturates rather than panics.
impl Add<Seconds> for Timestamp {
    type Output = Timestamp;
    fn add(self, other: Seconds) -> Timestamp {
        Timestamp(self.0.saturating_add(other.0))
    }
}

impl Sub<Seconds> for Timestamp {
    type Output = Timestamp;
    fn sub(self, other: Seconds) -> Timestamp {
        Timestamp(self.0.saturating_sub(other.0))
    }
}

impl Sub for Timestamp {
    type Output = Seconds;
    fn sub(self, other: Timestamp) -> Seconds {
        Seconds(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Seconds {
    type Output = Seconds;
    fn mul(self, factor: i64) -> Seconds {
        Seconds(self.0.saturating_mul(factor))
    }
}

impl Timestamp {
    /// Whether it is less than `span` before `now`. After a clock was set back, it may be later.
    pub fn is_within(self, span: Seconds, now: Timestamp) -> bool {
        self <= now && now - self < span
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_second(self.0) {
            Ok(moment) => moment.fmt(f),
            Err(_) => write!(f, "Unix time {}", self.0),
        }
    }
}

/// The two largest units: `45s`, `2m 5s`, `3h`, `1d 2h`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [(i64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
        let total = self.0.max(0);
        for pair in UNITS.windows(2) {
            let [(large, large_name), (small, small_name)] = [pair[0], pair[1]];
            if total >= large {
                return match total % large / small {
                    0 => write!(f, "{}{large_name}", total / large),
                    rest => write!(f, "{}{large_name} {rest}{small_name}", total / large),
                };
            }
        }
        write!(f, "{total}s")
    }
}

impl FromStr for Seconds {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let error = || UnitError::new(text, "a whole number of seconds, such as 30s, 90m or 2d");
        let trimmed = text.trim();
        let seconds = match trimmed.parse::<i64>() {
            Ok(seconds) => seconds,
            Err(_) => {
                let span: jiff::Span = trimmed.to_lowercase().parse().map_err(|_| error())?;
                let days = jiff::SpanRelativeTo::days_are_24_hours();
                let duration = span.to_duration(days).map_err(|_| error())?;
                if duration.subsec_nanos() != 0 {
                    return Err(error());
                }
                duration.as_secs()
            }
        };
        if seconds < 0 { Err(error()) } else { Ok(Seconds(seconds)) }
    }
}

/// A clock that is set back makes ages negative, and those could not be read again.
impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i64(self.0.max(0))
    }
}

deserialize_written!(Seconds, "a duration such as \"90m\"");
describe_written!(Seconds, {
    "title": "duration",
    "type": ["integer", "string"],
    "minimum": 0,
    "pattern": "[0-9]",
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, seconds) in [
            ("30s", 30),
            ("90m", 5400),
            ("1h 30m", 5400),
            ("2d", 172_800),
            ("1.5H", 5400),
            ("45", 45),
        ] {
            assert_eq!(text.parse(), Ok(Seconds(seconds)), "{text}");
        }
        for text in ["", "soon", "-5s", "500ms", "1 month", "5m ago"] {
            assert!(text.parse::<Seconds>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_age_from_before_a_clock_was_set_back_can_be_read_again() {
        let stored = serde_json::to_string(&(Timestamp(5) - Timestamp(9))).unwrap();
        assert_eq!(serde_json::from_str::<Seconds>(&stored).unwrap(), Seconds(0));
    }

    #[test]
    fn durations_print_their_two_largest_units() {
        let printed = [0, 59, 125, 3600, 93_784].map(|seconds| Seconds(seconds).to_string());
        assert_eq!(printed, ["0s", "59s", "2m 5s", "1h", "1d 2h"]);
    }
}
