//! Amounts and prices in US dollars, and the periods that budgets run over.

use std::fmt;
use std::str::FromStr;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{UnitError, describe_written, deserialize_written};
use crate::{Seconds, Timestamp};

/// Keeps every sum finite, and catches a slip of the finger.
const MOST_USD: f64 = 1e10;

/// Written as `$100`, `$5,000`, `$15k`, `0.12 USD` or a bare number.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize)]
#[serde(transparent)]
pub struct Money(pub f64);

impl FromStr for Money {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let lower = text.trim().to_lowercase();
        let marks = ["us$", "$", "usd"];
        let bare =
            marks.iter().find_map(|mark| lower.strip_prefix(mark).or(lower.strip_suffix(mark)));
        let bare = bare.unwrap_or(&lower).trim();
        let (digits, factor) = bare.strip_suffix('k').map_or((bare, 1.0), |it| (it, 1000.0));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        // In `0,120` or `12,5` the comma stands for a point, and dropping it would misread.
        let mut groups = whole.split(',');
        let first = groups.next().unwrap_or("");
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.all(|group| group.len() == 3);
        if fraction.contains(',') || (whole.contains(',') && !is_grouped) {
            return Err(UnitError::new(
                text,
                "clear: write decimals with a point, as in \"$12.50\"",
            ));
        }
        let digits = digits.replace(',', "");
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        match digits.parse::<f64>() {
            Ok(number) if is_plain && number * factor <= MOST_USD => Ok(Money(number * factor)),
            _ => {
                Err(UnitError::new(text, "an amount of US dollars, such as \"$100\" or \"$0.12\""))
            }
        }
    }
}

/// `$0.0131`, `$12.50`, `$190,167`.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Adding zero turns the -0.0 of an empty sum into 0.0.
        match self.0 + 0.0 {
            usd if usd > 0.0 && usd < 0.1 => write!(f, "${usd:.4}"),
            usd if usd < 1000.0 => write!(f, "${usd:.2}"),
            usd => write!(f, "${}", crate::with_thousands(&format!("{usd:.0}"))),
        }
    }
}

deserialize_written!(Money, "an amount such as \"$100\"");
describe_written!(Money, {
    "title": "amount",
    "type": ["number", "string"],
    "minimum": 0,
    "maximum": MOST_USD,
    "pattern": "[0-9]",
});

/// A price for a stretch of time: `$0.12/h`, `$3 a day`, `$6.45/month`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    pub usd_per_hour: f64,
}

impl Rate {
    /// The month of the clouds' price lists.
    pub const HOURS_A_MONTH: f64 = 730.0;

    pub fn usd_per_month(self) -> f64 {
        self.usd_per_hour * Self::HOURS_A_MONTH
    }
}

impl FromStr for Rate {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let error = || {
            UnitError::new(
                text,
                "a price with its period, such as \"$0.12/hour\" or \"$6.45/month\"",
            )
        };
        let lower = text.to_lowercase();
        let parts = ["/", " per ", " an ", " a "].into_iter().find_map(|it| lower.split_once(it));
        let (amount, period) = parts.ok_or_else(error)?;
        let hours = match period.trim() {
            "h" | "hr" | "hour" => 1.0,
            "d" | "day" => 24.0,
            "mo" | "month" => Self::HOURS_A_MONTH,
            "y" | "yr" | "year" => 12.0 * Self::HOURS_A_MONTH,
            _ => return Err(error()),
        };
        Ok(Rate { usd_per_hour: amount.parse::<Money>()?.0 / hours })
    }
}

deserialize_written!(Rate, "a price such as \"$0.12/hour\"");
describe_written!(Rate, {
    "title": "rate",
    "type": "string",
    "pattern": "[0-9].*(/| [A-Za-z]+ )",
});

/// What a running machine costs, in dollars an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HourlyCost {
    /// With the memory and GPUs, where the price is for the whole machine.
    pub cores: f64,
    pub memory: f64,
    pub gpus: f64,
    pub disk: f64,
    /// An allowance, since polder cannot meter what jobs send.
    pub egress: f64,
}

impl HourlyCost {
    pub fn machine(self) -> f64 {
        self.cores + self.memory + self.gpus + self.disk
    }

    pub fn total(self) -> f64 {
        self.machine() + self.egress
    }

    pub fn when_stopped(self) -> Self {
        Self { disk: self.disk, ..Self::default() }
    }
}

/// Limits on spending in each hour, day and month of UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// For each hour.
    pub hour: Option<Money>,
    /// For each day.
    pub day: Option<Money>,
    /// For each month.
    pub month: Option<Money>,
}

impl Budget {
    /// The shortest period first.
    pub fn limits(self) -> impl Iterator<Item = (Period, Money)> {
        let limits = Period::ALL.into_iter().zip([self.hour, self.day, self.month]);
        limits.filter_map(|(period, limit)| Some((period, limit?)))
    }

    pub fn is_set(self) -> bool {
        self.limits().next().is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Hour,
    Day,
    Month,
}

impl Period {
    pub const ALL: [Period; 3] = [Period::Hour, Period::Day, Period::Month];

    /// The name of the one that is running.
    pub fn current(self) -> &'static str {
        ["this hour", "today", "this month"][self as usize]
    }

    /// The start and end of the one that `moment` is in.
    pub fn around(self, moment: Timestamp) -> (Timestamp, Timestamp) {
        let length = if self == Period::Hour { Seconds::hours(1) } else { Seconds::days(1) };
        let start = moment - Seconds(moment.0.rem_euclid(length.0));
        match jiff::Timestamp::from_second(moment.0) {
            Ok(moment) if self == Period::Month => {
                let date = TimeZone::UTC.to_datetime(moment).date();
                let first = start - Seconds::days(i64::from(date.day()) - 1);
                (first, first + Seconds::days(date.days_in_month().into()))
            }
            _ => (start, start + length),
        }
    }

    /// The start of each such period that a span touches, and how much of the span lies in it.
    pub fn split(
        self,
        from: Timestamp,
        until: Timestamp,
    ) -> impl Iterator<Item = (Timestamp, Seconds)> {
        let starts = std::iter::successors(Some(from), move |from| Some(self.around(*from).1));
        starts.take_while(move |from| *from < until).map(move |from| {
            let (start, end) = self.around(from);
            (start, end.min(until) - from)
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["hour", "day", "month"][*self as usize])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them() {
        for (text, usd) in [
            ("$100", 100.0),
            ("5,000 USD", 5000.0),
            ("$15K", 15e3),
            (" US$ 0.12", 0.12),
            ("7", 7.0),
        ] {
            assert_eq!(text.parse(), Ok(Money(usd)), "{text}");
        }
        for text in ["", "$", "-$5", "€5", "12,5", "0,120", "1.000,50", "1e9", "NaN", "inf", "$1m"]
        {
            assert!(text.parse::<Money>().is_err(), "{text}");
        }
    }

    #[test]
    fn prices_need_a_period() {
        for text in ["$730/month", "$1/h", "24 USD per day", "$1 an Hour"] {
            assert_eq!(text.parse(), Ok(Rate { usd_per_hour: 1.0 }), "{text}");
        }
        assert!("$1".parse::<Rate>().is_err() && "$1/m".parse::<Rate>().is_err());
    }

    #[test]
    fn amounts_print_the_digits_that_matter() {
        let printed = [-0.0, 0.01312, 12.5, 190_166.7].map(|usd| Money(usd).to_string());
        assert_eq!(printed, ["$0.00", "$0.0131", "$12.50", "$190,167"]);
    }

    #[test]
    fn a_month_is_the_calendars() {
        let (start, end) = Period::Month.around(Timestamp(1_834_000_000));
        assert_eq!(
            [start, end].map(|it| it.to_string()),
            ["2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_an_amount_in_range_or_an_error(text in "[-$0-9 .,ekİ]{0,20}(/h)?") {
            prop_assert!(text.parse::<Money>().map_or(true, |it| (0.0..=MOST_USD).contains(&it.0)));
            prop_assert!(text.parse::<Rate>().map_or(true, |it| it.usd_per_hour.is_finite()));
        }

        #[test]
        fn what_is_printed_is_read_back(cents in 0_u64..1_000_000_000) {
            let usd = cents as f64 / 100.0;
            prop_assert!((Money(usd).to_string().parse::<Money>().unwrap().0 - usd).abs() <= 0.5);
        }
    }
}
