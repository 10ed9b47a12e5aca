//! A site's table of times and power limits.

use jiff::tz::TimeZone;
use polder_model::{CapPeriod, Timestamp, short};

use crate::table::{Row, Table};
use crate::value::{Doubt, Style, TimeError, local_moment, number};

/// A year of quarter hours.
pub const MAX_ROWS: usize = 40_000;
/// In place of a limit.
const NO_LIMIT: [&str; 6] = ["", "-", "none", "off", "unlimited", "inf"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CapsError {
    #[error("it has no header with a time and a limit; begin it with the line `time,watts`")]
    NoHeader,
    #[error("it has two columns for {0}; remove one")]
    TwoColumns(&'static str),
    #[error("its column {0:?} has times; name it `until`, or remove it")]
    StrayTimes(String),
    #[error("it has more than {MAX_ROWS} rows; leave out the past")]
    TooLong,
    #[error("line {0}: {1}")]
    Time(u64, TimeError),
    #[error("line {0}: {1:?} {2}")]
    Number(u64, String, String),
    #[error("line {0}: {1}")]
    Row(u64, &'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Column {
    From,
    Until,
    /// With the watts of its unit.
    Limit(f64),
    Price,
    Carbon,
}

fn column(title: &str) -> Option<Column> {
    let title: String = title.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    let unit = ["max", "power", "limit", "cap"]
        .iter()
        .fold(&*title, |rest, word| rest.strip_prefix(word).unwrap_or(rest));
    Some(match (&*title, unit) {
        ("time" | "from" | "start" | "timestamp" | "datetime" | "starttime", _) => Column::From,
        ("until" | "to" | "end" | "endtime", _) => Column::Until,
        ("priceperkwh", _) => Column::Price,
        ("co2kgperkwh", _) => Column::Carbon,
        (_, "w" | "watts") | ("limit" | "cap", _) => Column::Limit(1.0),
        (_, "kw" | "kilowatts") => Column::Limit(1e3),
        _ => return None,
    })
}

/// The rows that have a limit, in order of time. Each lasts until its own end, or the next row. The
/// last lasts as long as the one before it, so that a script that has died caps nothing for ever.
pub fn read(text: &str, zone: &TimeZone) -> Result<Vec<CapPeriod>, CapsError> {
    let table =
        Table::find(text, b",;\t| ", |title| column(title).is_some()).ok_or(CapsError::NoHeader)?;
    let columns = Vec::from_iter(table.header.cells.iter().map(|title| column(title)));
    let find = |what, is_it: fn(Column) -> bool| {
        let mut found = (0..columns.len()).filter(|at| columns[*at].is_some_and(is_it));
        (found.next(), found.next().map(|_| CapsError::TwoColumns(what)))
    };
    let one = |(at, twice): (Option<usize>, Option<CapsError>)| twice.map_or(Ok(at), Err);
    let from = one(find("the time", |it| it == Column::From))?.ok_or(CapsError::NoHeader)?;
    let limit =
        one(find("the limit", |it| matches!(it, Column::Limit(_))))?.ok_or(CapsError::NoHeader)?;
    let until = one(find("the end", |it| it == Column::Until))?;
    let price = one(find("the price", |it| it == Column::Price))?;
    let carbon = one(find("the carbon", |it| it == Column::Carbon))?;
    let unit = if let Some(Column::Limit(unit)) = columns[limit] { unit } else { 1.0 };

    let rows =
        table.rows().filter(|row| !row.cells.first().is_some_and(|cell| cell.starts_with('#')));
    let rows = Vec::from_iter(rows.take(MAX_ROWS + 1));
    if rows.len() > MAX_ROWS {
        return Err(CapsError::TooLong);
    }
    // Without its `until`, a limit would last until the next row.
    let has_times = |at: usize| {
        let cells = rows.iter().filter_map(|row| row.cells.get(at));
        cells
            .filter(|cell| cell.contains(':'))
            .take(1)
            .any(|cell| local_moment(cell.trim(), zone, &mut Style::default()).is_ok())
    };
    let stray = (0..columns.len()).find(|at| columns[*at].is_none() && has_times(*at));
    if let (Some(at), None) = (stray, until) {
        return Err(CapsError::StrayTimes(short(&table.header.cells[at])));
    }
    let (mut dates, mut numbers) = (Style::default(), Style::default());
    let mut read_row = |row: &Row, numbers: &mut Style| {
        if row.has_open_quote || row.cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            return Err(CapsError::Row(
                row.line,
                "its cells do not fit the header; fix its quotes or separators",
            ));
        }
        let cell =
            |at: Option<usize>| at.and_then(|at| row.cells.get(at)).map_or("", |cell| cell.trim());
        let mut moment = |text: &str| {
            local_moment(text, zone, &mut dates).map_err(|error| CapsError::Time(row.line, error))
        };
        let (from, until) = (
            moment(cell(Some(from))),
            Some(cell(until)).filter(|text| !text.is_empty()).map(moment),
        );
        let mut amount = |at: Option<usize>, least: f64| {
            let text = Some(cell(at)).filter(|text| !NO_LIMIT.contains(&&*text.to_lowercase()));
            text.map(|text| {
                amount(text, least, numbers)
                    .map_err(|why| CapsError::Number(row.line, short(text), why))
            })
            .transpose()
        };
        // Electricity can have a price below zero.
        let (watts, price_per_kwh, co2_kg_per_kwh) =
            (amount(Some(limit), 0.0), amount(price, -1e6), amount(carbon, 0.0));
        let period = CapPeriod {
            from: from?,
            price_per_kwh: price_per_kwh?,
            co2_kg_per_kwh: co2_kg_per_kwh?,
            ..CapPeriod::default()
        };
        Ok((row.line, period, until.transpose()?, watts?.map(|watts| watts * unit)))
    };
    // A later row may settle how an earlier one is written.
    rows.iter().for_each(|row| drop(read_row(row, &mut numbers)));
    // Where the comma is the decimal mark, programs separate cells by something else, or quote them.
    let has_comma = |row: &Row| row.cells.iter().any(|cell| cell.contains(','));
    if table.separator == b',' && !rows.iter().any(has_comma) {
        numbers.assume_decimal_point();
    }
    let mut read: Vec<_> =
        rows.iter().map(|row| read_row(row, &mut numbers)).collect::<Result<_, _>>()?;
    read.sort_by_key(|(line, period, ..)| (period.from, *line));
    let starts = Vec::from_iter(read.iter().map(|(_, period, ..)| period.from));
    let mut periods = Vec::new();
    for (at, (line, period, until, watts)) in read.into_iter().enumerate() {
        let usual = || Some(period.from + (period.from - *starts.get(at.checked_sub(1)?)?));
        let until: Option<Timestamp> = until.or(starts.get(at + 1).copied()).or_else(usual);
        match (until, watts) {
            (Some(until), _) if until <= period.from => {
                return Err(CapsError::Row(
                    line,
                    "it ends no later than it begins; give each row a time of its own",
                ));
            }
            (Some(until), Some(max_watts)) => {
                periods.push(CapPeriod { until, max_watts, ..period })
            }
            (None, Some(_)) => {
                return Err(CapsError::Row(
                    line,
                    "its limit has no end; add a row with that time and no limit",
                ));
            }
            (_, None) => {}
        }
    }
    Ok(periods)
}

fn amount(text: &str, least: f64, style: &mut Style) -> Result<f64, String> {
    match number(text, style) {
        Ok(value) if (least..=1e9).contains(&value) => Ok(value),
        Err(Doubt::Ambiguous { readings, next_step }) => {
            Err(format!("could be {readings}. {next_step}"))
        }
        Err(Doubt::Inconsistent(how)) => Err(how.into()),
        _ => Err("is not an amount; write a plain number, with its unit in the header".into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn hours(text: &str) -> Result<Vec<(i64, i64, f64)>, String> {
        let hour = |moment: Timestamp| moment.0 % 86_400 / 3600;
        let periods =
            read(text, &TimeZone::get("Europe/Berlin").unwrap()).map_err(|it| it.to_string())?;
        Ok(periods.iter().map(|it| (hour(it.from), hour(it.until), it.max_watts)).collect())
    }

    #[test]
    fn a_table_as_people_save_it_gives_the_same_limits() {
        for text in [
            "time,watts\n2027-01-13 16:00,50500\n2027-01-13 18:00,none\n2027-01-13 19:00,40000\n2027-01-13 20:00,\n",
            "time,watts\n2027-01-13T18:00Z,40000\n2027-01-13T15:00Z,50500\n2027-01-13T17:00Z,-\n",
            "Limits for today\n\nStart;Limit (kW)\n13.01.2027 16:00;50,5\n;\n13.01.2027 18:00;\n13.01.2027 19:00;40\n",
            "FROM\tUNTIL\tMAX_WATTS\n1/13/27 4:00 PM\t1/13/27 6:00 PM\t50500\n1/13/27 7:00 PM\t1/13/27 8:00 PM\t40000\n",
        ] {
            assert_eq!(hours(text), Ok(vec![(15, 17, 50_500.0), (18, 19, 40_000.0)]), "{text}");
        }
    }

    #[test]
    fn three_decimals_are_a_fraction_only_where_commas_separate_the_cells() {
        let table = "time,kW\n2027-01-13 16:00,12.125\n2027-01-13 18:00,\n";
        assert_eq!(hours(table), Ok(vec![(15, 17, 12_125.0)]));
        assert!(hours(&table.replace("12.125", "\"12,125\"")).is_err());
        assert!(hours(&table.replace(',', ";")).unwrap_err().contains("a number of thousands"));
    }

    #[test]
    fn a_table_that_could_be_misread_names_its_line() {
        for (text, cause) in [
            ("2027-01-13 16:00,5000", "no header"),
            ("time,watts,kW\n", "two columns"),
            ("time,watts,untill\n2027-01-13 16:00,1,2027-01-13 17:00", "\"untill\" has times"),
            ("time,watts\n2027-01-13 16:00,5000", "line 2: its limit has no end"),
            (
                "time,watts\n02/03/2027 16:00,5000\n02/03/2027 18:00,",
                "line 2: \"02/03/2027 16:00\" could be day first",
            ),
            (
                "time,watts\n2027-01-13 16:00,50,000\n2027-01-13 18:00,",
                "line 2: its cells do not fit",
            ),
            (
                "time,watts\n2027-01-13 16:00,60%\n2027-01-13 18:00,",
                "line 2: \"60%\" is not an amount",
            ),
            ("time,watts\n2027-01-13 16:00,1\n2027-01-13 16:00,2", "line 2: it ends no later"),
        ] {
            assert!(
                hours(text).is_err_and(|error| error.contains(cause)),
                "{text}: {:?}",
                hours(text)
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_is_read_has_a_length_and_a_limit(rows in prop::collection::vec("(2027-01-1[0-3] 0[0-9]:00|[0-9/:\"-]{0,9}),[0-9e.,-]{0,4}", 0..6)) {
            for period in read(&format!("time,watts\n{}", rows.join("\n")), &TimeZone::UTC).unwrap_or_default() {
                prop_assert!(period.from < period.until && period.max_watts >= 0.0);
            }
        }
    }
}
