//! Sizes, shares and limits, read as people write them.

use std::fmt;
use std::str::FromStr;

/// Text that is not a value of the expected kind.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct UnitError {
    text: String,
    expected: &'static str,
}

impl UnitError {
    pub(crate) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Deserializes text or a bare number through the type's `FromStr`.
macro_rules! deserialize_written {
    ($unit:ty, $expected:literal) => {
        impl<'de> serde::Deserialize<'de> for $unit {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                struct Written;
                impl serde::de::Visitor<'_> for Written {
                    type Value = $unit;
                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expected)
                    }
                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$unit, E> {
                        text.parse().map_err(E::custom)
                    }
                    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<$unit, E> {
                        self.visit_str(&number.to_string())
                    }
                    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<$unit, E> {
                        self.visit_str(&number.to_string())
                    }
                    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<$unit, E> {
                        self.visit_str(&number.to_string())
                    }
                }
                source.deserialize_any(Written)
            }
        }
    };
}
pub(crate) use deserialize_written;

/// Gives the JSON Schema of what may be written for a type. Its `title` is the type's name in the
/// config's reference. A pattern only catches slips, and must pass all that the parser takes.
macro_rules! describe_written {
    ($unit:ty, $schema:tt) => {
        impl schemars::JsonSchema for $unit {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($unit).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use describe_written;

/// A size in MiB, the unit in which batch systems count memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Megabytes(pub u64);

impl Megabytes {
    pub fn gib(self) -> f64 {
        self.0 as f64 / 1024.0
    }

    /// Reads `4G` as 4 GiB, as the batch systems do.
    pub fn parse_binary(text: &str) -> Result<Self, UnitError> {
        let text = text.trim();
        let is_one_letter = text.ends_with(['K', 'M', 'G', 'T', 'k', 'm', 'g', 't']);
        let binary = is_one_letter.then(|| format!("{text}iB").parse().ok()).flatten();
        binary.map_or_else(|| text.parse(), Ok)
    }
}

impl FromStr for Megabytes {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        // A bare number could mean bytes, MiB or GiB, so it is refused.
        let has_unit = text.contains(char::is_alphabetic);
        match text.trim().parse::<bytesize::ByteSize>() {
            Ok(size) if has_unit => Ok(Megabytes(size.as_u64().div_ceil(1 << 20))),
            _ => Err(UnitError::new(text, "a size with its unit, such as 16GiB or 2.5GB")),
        }
    }
}

impl fmt::Display for Megabytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            size if size >= 1024 && size % 1024 == 0 => write!(f, "{} GiB", size / 1024),
            size => write!(f, "{size} MiB"),
        }
    }
}

deserialize_written!(Megabytes, "a size such as \"16GiB\"");
describe_written!(Megabytes, {
    "title": "size",
    "type": "string",
    "pattern": r"[0-9.]\s*[A-Za-z]+\s*$",
});

/// A part of a whole, from 0 to 1, written as a percentage.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share(f64);

impl Share {
    /// Values outside 0 to 100 are brought within it.
    pub const fn percent(percent: f64) -> Self {
        Self(percent.clamp(0.0, 100.0) / 100.0)
    }

    pub fn fraction(self) -> f64 {
        self.0
    }

    /// This share of `whole`, rounded down.
    pub fn of(self, whole: u64) -> u64 {
        // The nudge keeps 29% of 100 from becoming 28.
        (self.0 * whole as f64 + 1e-6) as u64
    }
}

impl FromStr for Share {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        percent
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(Share::percent)
            .ok_or_else(|| UnitError::new(text, "a percentage from \"0%\" to \"100%\""))
    }
}

deserialize_written!(Share, "a percentage such as \"50%\"");
describe_written!(Share, {
    "title": "share",
    "type": "string",
    "pattern": r"%\s*$",
});

/// A limit, as a number or as a share of the farm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Count(u64),
    Share(Share),
}

impl Limit {
    /// The number that this limit allows on a farm with `whole` of the thing.
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Limit::Count(count) => count,
            Limit::Share(share) => share.of(whole),
        }
    }
}

impl serde::Serialize for Limit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Limit::Count(count) => serializer.serialize_u64(*count),
            Limit::Share(share) => {
                serializer.collect_str(&format_args!("{}%", 100.0 * share.fraction()))
            }
        }
    }
}

impl FromStr for Limit {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let count = text.trim().parse().map(Limit::Count).ok();
        count.or_else(|| text.parse().map(Limit::Share).ok()).ok_or_else(|| {
            UnitError::new(text, "a whole number such as 48, or a percentage such as \"5%\"")
        })
    }
}

deserialize_written!(Limit, "a whole number such as 48, or a percentage such as \"5%\"");
describe_written!(Limit, {
    "title": "limit",
    "type": ["integer", "string"],
    "minimum": 0,
    "pattern": r"(^\s*\+?[0-9]+|%)\s*$",
});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Seconds;

    #[test]
    fn sizes_need_a_unit() {
        assert_eq!("16GiB".parse(), Ok(Megabytes(16_384)));
        assert_eq!("2.5 gb".parse(), Ok(Megabytes(2385)));
        assert!("16".parse::<Megabytes>().is_err());
        assert!("2,5GB".parse::<Megabytes>().is_err());
    }

    #[test]
    fn limits_are_counts_or_shares() {
        assert_eq!("48".parse::<Limit>().unwrap().of(1000), 48);
        assert_eq!("29 %".parse::<Limit>().unwrap().of(100), 29);
        for text in ["-1", "0.5", "101%", "NaN%", "half"] {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_a_value_in_range_or_an_error(text in "[-0-9 .e%]{0,24}[a-zA-Z%]{0,4}") {
            prop_assert!(text.parse::<Seconds>().map_or(true, |it| it.0 >= 0));
            prop_assert!(text.parse::<Share>().map_or(true, |it| it.of(100) <= 100));
            prop_assert!(text.parse::<Megabytes>().map_or(true, |it| it.0 <= 1 << 44));
        }
    }
}
