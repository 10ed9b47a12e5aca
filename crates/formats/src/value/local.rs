//! Moments as an administrator types them: in local time, unless they name a zone.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use polder_model::{Seconds, Timestamp, short};

use super::{Doubt, Style, moment};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error(
        "{0:?} is not a time; write one such as 2027-01-31 08:00, and add a zone such as Europe/London or +01:00 unless it is local"
    )]
    Unreadable(String),
    #[error("{0:?} could be {1}; write it as 2027-01-31 08:00")]
    Ambiguous(String, &'static str),
    #[error("{0:?} {1}; write it as 2027-01-31 08:00")]
    Inconsistent(String, &'static str),
    #[error(
        "{0:?} comes twice or not at all, as the clocks change then; add its offset, such as +01:00"
    )]
    ClocksChange(String),
    #[error("{0:?} has no unit; write {0}m, {0}h or a time such as 08:00")]
    NoUnit(String),
}

/// The same as [`local_moment`], or `4h` from now, or `08:00`, `today 08:00` or `tomorrow 08:00`.
pub fn time_or_duration(
    text: &str,
    zone: &TimeZone,
    now: Timestamp,
) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    let lower = text.to_ascii_lowercase();
    if text.parse::<u32>().is_ok_and(|number| number < 1_000_000_000) {
        return Err(TimeError::NoUnit(short(text)));
    }
    let length = ["now+", "now", "in ", "+"].iter().find_map(|start| lower.strip_prefix(start));
    let length = length.map(|rest| if rest.is_empty() { "0s" } else { rest }).unwrap_or(&lower);
    if let Ok(length) = length.parse::<Seconds>().map_err(drop).and_then(|it| {
        (length.ends_with(char::is_alphabetic) && !length.contains(':')).then_some(it).ok_or(())
    }) {
        return Ok(now + length);
    }
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let (days, clock) = match &*first.to_ascii_lowercase() {
        "today" => (0, rest),
        "tomorrow" => (1, rest),
        first
            if first
                .split(':')
                .next()
                .is_some_and(|hour| hour.len() < first.len() && hour.parse::<u8>().is_ok()) =>
        {
            (0, text)
        }
        _ => return local_moment(text, zone, &mut Style::default()),
    };
    let here = named_zone(clock).map_or_else(|| zone.clone(), |(_, named)| named);
    let today = here.to_datetime(jiff::Timestamp::from_second(now.0).unwrap_or_default()).date();
    let day = today.saturating_add(jiff::Span::new().days(days));
    let whole = local_moment(format!("{day} {clock}").trim(), zone, &mut Style::default());
    whole.map_err(|error| match error {
        TimeError::Unreadable(_) => TimeError::Unreadable(short(text)),
        other => other,
    })
}

/// Reads a date, with or without a time of day.
pub fn local_moment(
    text: &str,
    zone: &TimeZone,
    style: &mut Style,
) -> Result<Timestamp, TimeError> {
    let text = text.trim();
    // An abbreviation is taken only from the local zone, since several zones share each.
    let last = text
        .rsplit_once(' ')
        .filter(|(_, word)| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_uppercase()));
    let (rest, zone, abbreviation) = match (named_zone(text), last) {
        (Some((rest, named)), _) => (rest, named, None),
        (None, Some((rest, word))) => (rest, zone.clone(), Some(word)),
        (None, None) => (text, zone.clone(), None),
    };
    style.saw_zoneless_time = false;
    let as_utc = moment(rest.trim(), None, style).map_err(|doubt| match doubt {
        Doubt::Unreadable => TimeError::Unreadable(short(text)),
        Doubt::Ambiguous { readings, .. } => TimeError::Ambiguous(short(text), readings),
        Doubt::Inconsistent(how) => TimeError::Inconsistent(short(text), how),
    })?;
    let unreadable = || TimeError::Unreadable(short(text));
    let as_utc = jiff::Timestamp::from_second(as_utc).map_err(|_| unreadable())?;
    if !style.saw_zoneless_time {
        return Ok(Timestamp(as_utc.as_second()));
    }
    let clock: DateTime = Offset::UTC.to_datetime(as_utc);
    let offsets = match zone.to_ambiguous_timestamp(clock).offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset],
        AmbiguousOffset::Fold { before, after } if abbreviation.is_some() => vec![before, after],
        _ => return Err(TimeError::ClocksChange(short(text))),
    };
    let mut moments = offsets.into_iter().filter_map(|offset| offset.to_timestamp(clock).ok());
    let found = moments.find(|moment| {
        abbreviation.is_none_or(|word| zone.to_offset_info(*moment).abbreviation() == word)
    });
    found.map(|moment| Timestamp(moment.as_second())).ok_or_else(unreadable)
}

/// What stands before a last word such as `UTC`, `Europe/London` or `+01:00`, and that zone.
fn named_zone(text: &str) -> Option<(&str, TimeZone)> {
    let (rest, word) = text.trim_end_matches(']').rsplit_once([' ', '['])?;
    let zone = match word.starts_with(['+', '-']) {
        true => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(word).ok(),
        false if ["utc", "z"].contains(&&*word.to_ascii_lowercase()) || word == "GMT" => {
            Some(TimeZone::UTC)
        }
        false => TimeZone::get(word).ok().filter(|_| word.contains('/')),
    };
    Some((rest, zone?))
}

/// As in `2027-01-31 08:00 CET`, which can be read again. Seconds are shown only if it has any.
pub fn show_moment(moment: Timestamp, zone: &TimeZone) -> String {
    let format = if moment.0 % 60 == 0 { "%Y-%m-%d %H:%M %Z" } else { "%Y-%m-%d %H:%M:%S %Z" };
    let zoned =
        jiff::Timestamp::from_second(moment.0).map(|moment| moment.to_zoned_datetime(zone.clone()));
    zoned.map_or_else(|_| moment.to_string(), |zoned| zoned.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Result<String, TimeError> {
        let now = Timestamp("2027-01-30T23:30Z".parse::<jiff::Timestamp>().unwrap().as_second());
        time_or_duration(text, &TimeZone::get("Europe/Berlin").unwrap(), now)
            .map(|it| it.to_string())
    }

    #[test]
    fn every_spelling_gives_the_same_moment() {
        for text in [
            "7h 30m",
            "+450m",
            "in 7.5h",
            "08:00",
            "8:00",
            "today 08:00",
            "Tomorrow 07:00 UTC",
            "2027-01-31 08:00",
            "2027-01-31T08:00:00",
            "2027-01-31T07:00Z",
            "2027-01-31 08:00 CET",
            "2027-01-31 09:00 +02:00",
            "2027-01-31T09:00+02:00",
            "2027-01-31 07:00 Europe/London",
            "2027-01-31T08:00+01:00[Europe/Berlin]",
            "31/01/2027 08:00",
            "31.1.2027 8:00",
            "Jan 31 2027 8:00 AM",
            "1801378800",
        ] {
            assert_eq!(read(text).as_deref(), Ok("2027-01-31T07:00:00Z"), "{text}");
        }
    }

    #[test]
    fn what_has_two_readings_is_refused() {
        assert!(matches!(read("02/03/2027 08:00"), Err(TimeError::Ambiguous(..))));
        assert!(matches!(read("30"), Err(TimeError::NoUnit(_))));
        for text in ["2027-10-31 02:30", "2027-03-28 02:30"] {
            assert!(matches!(read(text), Err(TimeError::ClocksChange(_))), "{text}");
        }
        for text in
            ["", "soon", "25:00", "2027-01-31 08:00 IST", "2027-07-01 08:00 CET", "2027-02-30"]
        {
            assert!(matches!(read(text), Err(TimeError::Unreadable(_))), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_shown_is_read_back(
            moment in 1_700_000_000..2_000_000_000_i64,
            zone in prop::sample::select(&["UTC", "Europe/London", "America/Sao_Paulo", "Asia/Kolkata"][..]),
            junk in "\\PC{0,24}",
        ) {
            let zone = TimeZone::get(zone).unwrap();
            let shown = show_moment(Timestamp(moment), &zone);
            prop_assert_eq!(time_or_duration(&shown, &zone, Timestamp(0)), Ok(Timestamp(moment)), "{}", shown);
            drop(time_or_duration(&junk, &zone, Timestamp(moment)));
        }
    }
}
