//! Sets of section numbers, written as `1-10,15`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, ErrorKind, Result, refuse};

/// No config can allow more in one job.
pub const MAX_SECTIONS: usize = 100_000;
const MAX_NUMBER: u32 = 999_999_999;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String, example = "1-10,15")]
pub struct Numbers(Vec<u32>);

impl Numbers {
    /// Reads `--sections`, where a number by itself is a count.
    pub fn from_count_or_list(text: &str) -> Result<Self> {
        match text.trim().parse::<u64>() {
            Ok(count) if count > 0 => format!("1-{count}").parse(),
            _ => text.parse(),
        }
    }

    /// In rising order.
    pub fn as_slice(&self) -> &[u32] {
        &self.0
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0.binary_search(&number).is_ok()
    }

    /// `section 3` or `sections 1-4,9`, cut short if it is long.
    pub fn in_words(&self) -> String {
        const MAX_CHARS: usize = 120;
        let list = self.to_string();
        match list.get(..MAX_CHARS).and_then(|start| start.rsplit_once(',')) {
            Some((start, _)) => format!("sections {start},... ({} in all)", self.0.len()),
            None if self.0.len() == 1 => format!("section {list}"),
            None => format!("sections {list}"),
        }
    }
}

impl FromIterator<u32> for Numbers {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        Self(numbers.into_iter().collect::<BTreeSet<_>>().into_iter().collect())
    }
}

impl FromStr for Numbers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unreadable = |part: &str| {
            let part: String = part.chars().take(40).collect();
            ErrorKind::Invalid.saying(format!(
                "{part:?} names no sections; they are numbered from 1, and listed as in 1-10,15"
            ))
        };
        let mut numbers = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let number = |text: &str| {
                let number = text.trim().parse().ok().filter(|it| (1..=MAX_NUMBER).contains(it));
                number.ok_or_else(|| unreadable(part))
            };
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = number(first)?..=number(last)?;
            if range.is_empty() {
                return Err(unreadable(part));
            }
            if numbers.len() + range.size_hint().0 > MAX_SECTIONS {
                refuse!(TooLarge, "that is over {MAX_SECTIONS} sections; use fewer, longer ones");
            }
            numbers.extend(range);
        }
        if numbers.is_empty() { Err(unreadable(text)) } else { Ok(numbers.into_iter().collect()) }
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|one, next| one + 1 == *next).enumerate() {
            let comma = if index > 0 { "," } else { "" };
            match run {
                [first, .., last] => write!(f, "{comma}{first}-{last}")?,
                _ => write!(f, "{comma}{}", run[0])?,
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Numbers {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if text.is_empty() { Ok(Self::default()) } else { text.parse() }
    }
}

impl From<Numbers> for String {
    fn from(numbers: Numbers) -> String {
        numbers.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_number_alone_is_a_count_and_a_list_is_tidied() {
        let read = |text| Numbers::from_count_or_list(text).map(String::from).map_err(|it| it.kind);
        assert_eq!(read("3"), Ok("1-3".into()));
        assert_eq!(read("3-3"), Ok("3".into()));
        assert_eq!(read(" 9, 1 - 4,2,5,"), Ok("1-5,9".into()));
        for text in ["0", "0-3", "5-2", "-1", "", "1..4", "1 000", "99999999999"] {
            assert_eq!(read(text), Err(ErrorKind::Invalid), "{text:?}");
        }
        assert_eq!(read("900000000"), Err(ErrorKind::TooLarge));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_list_reads_back(numbers in prop::collection::vec(1..60u32, 1..50)) {
            let numbers: Numbers = numbers.into_iter().collect();
            prop_assert_eq!(numbers.to_string().parse::<Numbers>().unwrap(), numbers);
        }
    }
}
