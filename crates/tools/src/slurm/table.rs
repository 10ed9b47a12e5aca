//! Asks sinfo and squeue for columns, in a way that no job's name can disturb.

use std::hash::{BuildHasher, RandomState};

use polder_model::short;
use polder_process::{CallError, failed};

use crate::Tools;

const SEPARATOR: char = '\x1f';

/// The tools escape nothing, not even a line end, so each row ends in a mark that users cannot know.
#[derive(Clone)]
pub struct Table {
    row_end: String,
}

/// What a tool printed.
pub struct Rows<'a> {
    tool: &'static str,
    text: String,
    row_end: &'a str,
}

impl Default for Table {
    fn default() -> Self {
        Self { row_end: format!("\x1e{:012x}", RandomState::new().hash_one(()) >> 16) }
    }
}

impl Table {
    fn format(&self, columns: &[&str]) -> String {
        format!("{}:{}", columns.join(&format!(":{SEPARATOR},")), self.row_end)
    }

    pub fn sinfo(
        &self,
        tools: &Tools,
        arguments: &[&str],
        columns: &[&str],
    ) -> Result<Rows<'_>, CallError> {
        let format = self.format(columns);
        let text = tools.run("sinfo", &[&["-a", "-h", "-O", &format], arguments].concat())?;
        Ok(Rows { tool: "sinfo", text, row_end: &self.row_end })
    }

    /// The format goes in the environment, since anyone can read a command line.
    pub fn squeue(
        &self,
        tools: &Tools,
        arguments: &[&str],
        columns: &[&str],
    ) -> Result<Rows<'_>, CallError> {
        let mut command = tools.command("squeue", &[&["-a", "-h"], arguments].concat());
        let text = tools.finish(command.env("SQUEUE_FORMAT2", self.format(columns)))?;
        Ok(Rows { tool: "squeue", text, row_end: &self.row_end })
    }
}

impl Rows<'_> {
    /// The last column takes any separators that are too many. A cell with no value is empty.
    pub fn each<const N: usize>(&self) -> impl Iterator<Item = Result<[&str; N], CallError>> {
        let mut rest = self.text.as_str();
        let finder = memchr::memmem::Finder::new(self.row_end);
        std::iter::from_fn(move || {
            rest = Some(rest.trim_start_matches(['\r', '\n'])).filter(|it| !it.is_empty())?;
            let Some(end) = finder.find(rest.as_bytes()) else {
                return Some(Err(self.unreadable(std::mem::take(&mut rest))));
            };
            let row = &rest[..end];
            rest = &rest[end + self.row_end.len()..];
            let (mut cells, mut is_whole) = (row.splitn(N, SEPARATOR), true);
            let values = [(); N].map(|()| match cells.next() {
                Some("(null)" | "N/A") => "",
                Some(cell) => cell,
                None => {
                    is_whole = false;
                    ""
                }
            });
            Some(if is_whole { Ok(values) } else { Err(self.unreadable(row)) })
        })
    }

    pub fn unreadable(&self, row: &str) -> CallError {
        let row = short(&row.replace(SEPARATOR, "|"));
        failed(format!(
            "{} printed a row that is cut short, or not of Slurm 21.08 or later: {row}",
            self.tool
        ))
    }
}

/// The value of `key` in a line of scontrol's `Key=Value` pairs. It is empty if there is none.
pub fn pair<'a>(line: &'a str, key: &str) -> &'a str {
    let value = line.split(' ').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    value.filter(|it| *it != "(null)").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_name_stays_one_cell_and_a_cut_is_noticed(name in "[a|,\n\x1f\x1e é]{1,12}", cut in 2..12usize) {
            let row_end = &Table::default().row_end;
            let text = format!("1\x1f{name}{row_end}\n2\x1fN/A{row_end}\n");
            let rows = Rows { tool: "squeue", text: text.clone(), row_end };
            prop_assert_eq!(rows.each().collect::<Result<Vec<_>, _>>(), Ok(vec![["1", &name], ["2", ""]]));
            let rows = Rows { text: text[..text.len() - cut].to_owned(), ..rows };
            prop_assert!(rows.each::<2>().last().is_some_and(|row| row.is_err()));
        }
    }
}
