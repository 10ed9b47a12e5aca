//! Reads lists of machines: ethers files, and tables as a spreadsheet saves them.

mod cells;
mod ethers;
mod merge;
mod table;

use std::fmt;
use std::path::{Path, PathBuf};

use polder_formats::machines::MachineTable;
use polder_formats::table::decode;
use polder_model::ListedMachine;
use polder_process::read_small;

/// Room for 100,000 machines with 300 bytes each.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// What is wrong with an inventory, and where.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", file.display(), line.map(|it| format!(", line {it}")).unwrap_or_default())]
pub struct InventoryError {
    pub file: PathBuf,
    pub line: Option<u64>,
    pub cause: String,
}

/// Each machine once, in order of name, with what all the files say of it.
pub fn read_inventory(files: &[PathBuf]) -> Result<Vec<ListedMachine>, InventoryError> {
    let mut entries = Vec::new();
    for file in files {
        entries.extend(read_file(file)?);
    }
    merge::merge(&entries)
}

fn read_file(file: &Path) -> Result<Vec<Entry<'_>>, InventoryError> {
    let error = |cause| InventoryError { file: file.to_owned(), line: None, cause };
    let bytes = read_small(file, MAX_FILE_BYTES).map_err(error)?;
    let text = decode(&bytes)
        .ok_or_else(|| error("this is not text; in a spreadsheet, save it as CSV".into()))?;
    if text.trim().is_empty() {
        return Err(error(
            "this file is empty; save it again, or take it out of the config".into(),
        ));
    }
    // A comment in an ethers file can look like a header, so its first entry decides.
    let looks: Vec<_> = ethers::lines(&text).map(|(_, line)| ethers::is_entry(line)).collect();
    if looks.first() != Some(&true)
        && let Some(table) = MachineTable::find(&text, b",;\t|")
    {
        table::read(file, table)
    } else if looks.is_empty() || looks.contains(&true) {
        ethers::read(file, &text)
    } else {
        Err(Place { file, line: ethers::lines(&text).next().map_or(1, |(line, _)| line) }.error(
            "expected a MAC address and a name, such as \"52:54:00:12:34:56 pc1\", or a header \
             that names its columns, such as \"name,mac\"",
        ))
    }
}

/// What one line says of a machine.
struct Entry<'a> {
    place: Place<'a>,
    machine: ListedMachine,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    line: u64,
}

impl Place<'_> {
    fn error(self, cause: impl fmt::Display) -> InventoryError {
        // A message repeats a cell, which can be as long as the file.
        let mut cause = cause.to_string();
        if let Some((end, _)) = cause.char_indices().nth(1000) {
            cause.replace_range(end.., "...");
        }
        InventoryError { file: self.file.to_owned(), line: Some(self.line), cause }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file.display(), self.line)
    }
}
