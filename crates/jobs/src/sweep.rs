//! A table of parameters, with a row for each section.

use std::collections::HashSet;

use polder_formats::table::{Row, Table, decode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::numbers::MAX_SECTIONS;
use crate::template::{braced, check_columns, column_key};
use crate::{Numbers, Result, refuse};

const SEPARATORS: &[u8] = b"\t;,| ";
const SHEET_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"];
const MAX_COLUMNS: usize = 1000;
const MAX_ROW_BYTES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    pub columns: Vec<String>,
    /// Section 1 has the first.
    pub rows: Vec<Vec<String>>,
}

impl Sweep {
    /// Keeps the columns that `words` use, by which it also finds the header. It gives warnings too.
    pub fn read(bytes: &[u8], words: &[&String]) -> Result<(Self, Vec<String>)> {
        let Some(text) = decode(bytes).filter(|text| !text.contains('\u{fffd}')) else {
            refuse!(Invalid, "it is not UTF-8 text; save it as CSV in UTF-8");
        };
        let used: HashSet<_> = words.iter().flat_map(|word| braced(word)).map(column_key).collect();
        // numpy writes its header as a comment.
        let title = |cell: &str| cell.trim_start_matches('#').trim().to_owned();
        let is_used =
            |cell: &str| !title(cell).is_empty() && used.contains(&column_key(&title(cell)));
        let is_word = |cell: &str| cell.starts_with(char::is_alphabetic);
        let Some(table) = Table::find_among(&text, SEPARATORS, 1, is_used)
            .or_else(|| Table::find_among(&text, SEPARATORS, 1, is_word))
        else {
            refuse!(Invalid, "it has no header; name the columns in its first line");
        };
        let mut titles: Vec<_> = table.header.cells.iter().map(|cell| title(cell)).collect();
        titles.retain(|title| table.separator != b' ' || !title.is_empty());
        let named: Vec<_> = titles.iter().filter(|title| !title.is_empty()).cloned().collect();
        check_columns(words.iter().copied(), &named)?;
        let kept: Vec<_> = (0..titles.len()).filter(|at| is_used(&titles[*at])).collect();
        let mut sweep =
            Self { columns: kept.iter().map(|at| titles[*at].clone()).collect(), rows: Vec::new() };

        let (mut comments, mut gaps, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        for row in table.exact_rows() {
            if let Some(cell) = row.cells.iter().find(|cell| SHEET_ERRORS.contains(&cell.as_str()))
            {
                refuse!(
                    Invalid,
                    "line {}: {cell} is a spreadsheet's error; mend that cell",
                    row.line
                );
            }
            if row.cells.first().is_some_and(|cell| cell.starts_with('#')) && !row.has_open_quote {
                comments.push(row.line);
                continue;
            }
            check_row(&row, &titles, &kept, table.separator)?;
            let cells: Vec<_> = kept.iter().map(|at| row.cells[*at].clone()).collect();
            gaps.extend(cells.iter().any(String::is_empty).then_some(row.line));
            repeats.extend((!seen.insert(cells.clone())).then_some(row.line));
            sweep.rows.push(cells);
            if sweep.rows.len() > MAX_SECTIONS {
                refuse!(TooLarge, "it has over {MAX_SECTIONS} rows; make several jobs of it");
            }
        }
        if sweep.rows.is_empty() {
            refuse!(Invalid, "it has no rows below its header; add one for each section");
        }
        sweep.check_for_units()?;
        let warnings = [
            (comments, "begins with #, and is skipped"),
            (gaps, "has an empty cell, which the command gets as empty text"),
            (repeats, "gives the command the same values as an earlier one"),
        ];
        let warnings = warnings.iter().filter_map(|(lines, what)| {
            let more =
                if lines.len() > 1 { format!(" (of {})", lines.len()) } else { String::new() };
            Some(format!("line {}{more} {what}", lines.first()?))
        });
        Ok((sweep, warnings.collect()))
    }

    /// A row without digits, above a column of numbers, would run as a section.
    fn check_for_units(&self) -> Result<()> {
        let [first, rest @ ..] = &self.rows[..] else { return Ok(()) };
        let is_numeric = |at: usize| rest.iter().all(|row| row[at].parse::<f64>().is_ok());
        if !rest.is_empty()
            && !first.iter().any(|cell| {
                cell.contains(|c: char| c.is_ascii_digit()) || cell.parse::<f64>().is_ok()
            })
            && (0..first.len()).any(is_numeric)
        {
            refuse!(
                Invalid,
                "its first row, {first:?}, looks like units; remove it, or if it is meant, move it down"
            );
        }
        Ok(())
    }

    pub(crate) fn validate(&self, sections: &Numbers) -> Result<()> {
        if self.columns.len() > MAX_COLUMNS {
            refuse!(Invalid, "the table has over {MAX_COLUMNS} columns; put some in a file");
        }
        let mut keys = HashSet::new();
        if let Some(column) = self.columns.iter().find(|column| !keys.insert(column_key(column))) {
            refuse!(Invalid, "the table has two columns named {column:?}; rename one");
        }
        for (number, row) in (1..).zip(&self.rows) {
            if row.len() != self.columns.len() || row.iter().any(|cell| cell.contains('\0')) {
                refuse!(Invalid, "row {number} needs one cell for each column, without NUL");
            }
            if row.iter().map(String::len).sum::<usize>() > MAX_ROW_BYTES {
                refuse!(TooLarge, "row {number} is over {MAX_ROW_BYTES} bytes; put that in a file");
            }
        }
        if let Some(last) = sections.as_slice().last().filter(|it| self.row(**it).is_none()) {
            refuse!(Invalid, "the table has no row {last}; leave out --sections");
        }
        Ok(())
    }

    pub(crate) fn row(&self, section: u32) -> Option<&[String]> {
        self.rows.get((section as usize).checked_sub(1)?).map(Vec::as_slice)
    }
}

fn check_row(row: &Row, titles: &[String], kept: &[usize], separator: u8) -> Result<()> {
    let Row { line, cells, .. } = row;
    if row.has_open_quote {
        refuse!(Invalid, "line {line}: a quote is not closed; fix it");
    }
    let width = titles.iter().rposition(|title| !title.is_empty()).map_or(0, |at| at + 1);
    let filled = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |at| at + 1);
    if cells.len() < width || filled > titles.len() {
        refuse!(
            Invalid,
            "line {line} has {} and the header {width}; put quotes round a cell that holds a \
             separator, or # before a note",
            polder_model::count(cells.len(), "cell")
        );
    }
    let first = cells.iter().find(|cell| !cell.is_empty()).map(|cell| cell.to_lowercase());
    let is_sum =
        first.is_some_and(|it| ["total", "totals", "sum"].contains(&it.trim_end_matches(':')));
    if is_sum || (filled == 1 && width > 2 && cells[0].contains(' ')) {
        refuse!(Invalid, "line {line} looks like a total or a note; remove it, or put # before it");
    }
    let has_decimal_comma = |cell: &&String| {
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        let number =
            cell.trim_start_matches(['-', '+']).split(['e', 'E']).next().unwrap_or_default();
        number
            .split_once(',')
            .is_some_and(|(whole, part)| is_digits(&whole.replace('.', "")) && is_digits(part))
    };
    if let Some(cell) = kept.iter().map(|at| &cells[*at]).find(has_decimal_comma)
        && separator != b','
    {
        refuse!(
            Invalid,
            "line {line}: {cell:?} may have a decimal comma; write a point, or if the comma is \
             meant, save the table with commas between its cells"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str, command: &str) -> Result<Vec<Vec<String>>, String> {
        let read = Sweep::read(text.as_bytes(), &[&command.to_owned()]);
        read.map(|(sweep, _)| sweep.rows).map_err(|error| error.message)
    }

    #[test]
    fn a_table_gives_the_same_rows_however_it_was_saved() {
        for text in [
            "mass,tag\n1.5,a\n007,b\n",
            "\u{feff}Mass scan;;\r\n;;\r\nMASS;Tag;\r\n1.5;a;\r\n;;\r\n007;b;",
            "sep=;\n\"mass\";\"tag\"\n\"1.5\";\"a\"\n=\"007\";\"b\"\n",
            ",mass,note,tag\n0, 1.5,\"x, y\", \"a\"\n# 3,,c\n1,007,,b\n",
            "# mass tag\n1.5   a\n007   b\n",
            "| mass | tag |\n|---|---|\n| 1.5 | a |\n| 007 | b |\n",
            "mass\ttag\r1.5\ta\rmass\ttag\r007\tb\r",
        ] {
            assert_eq!(
                read(text, "{mass} {tag}").unwrap(),
                [["1.5", "a"], ["007", "b"]],
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_cell_keeps_its_quotes_and_signs() {
        let rows = read("cut,n\n\"tag == \"\"b\"\"\",1\n'x,2\n", "{cut}").unwrap();
        assert_eq!(rows, [["tag == \"b\""], ["'x"]]);
        assert_eq!(read("charge\n+\n-\n", "{charge}").unwrap(), [["+"], ["-"]]);
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for (text, cause) in [
            ("mass;tag\n1,5;a\n", "decimal comma"),
            ("mass,tag\n1,5,a\n", "line 2 has 3 cells"),
            ("mass,tag\n1\n", "line 2 has 1 cell"),
            ("mass,tag\n1,a\nTotal,\n", "a total"),
            ("mass,tag\n1,\"a\n", "not closed"),
            ("mas,tag\n1,a\n", "the table has {mas}, {tag}"),
            ("1,2\n3,4\n", "no header"),
            ("mass\n", "no rows"),
            ("mass\nGeV\n1\n", "looks like units"),
            ("mass\n1\n#N/A\n", "spreadsheet's error"),
        ] {
            assert!(read(text, "{mass}").unwrap_err().contains(cause), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_row_has_a_cell_for_each_column(text in "(mass|tag|[a01é.',;|\t \"#\r\n]){0,30}") {
            if let Ok((sweep, _)) = Sweep::read(text.as_bytes(), &[&"{mass}".to_owned()]) {
                prop_assert!(sweep.rows.iter().all(|row| row.len() == sweep.columns.len()));
            }
        }
    }
}
