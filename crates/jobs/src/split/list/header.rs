//! Tells the header of a file list from its first row, and reads rows by it.

use bytesize::ByteSize;
use polder_model::count;

use super::line::{SEPARATORS, cells, is_like_a_path, without_comment};
use crate::DataFile;

const SITE_HEADINGS: [&str; 4] = ["site", "sites", "location", "locations"];
const SIZE_HEADINGS: [&str; 4] = ["size", "bytes", "sizebytes", "filesize"];
const FILE_WORDS: [&str; 8] = ["filename", "filepath", "file", "path", "url", "uri", "lfn", "pfn"];
/// What else the heading of a column of files is made of.
const OTHER_WORDS: [&str; 15] = [
    "dataset", "input", "name", "sample", "source", "list", "logical", "physical", "full", "local",
    "remote", "absolute", "data", "root", "in",
];
/// Those of them that are a heading even without a word for "file".
const STAND_ALONE: usize = 4;
/// What pandas, R, Excel and Spark call a column that has no name.
const UNNAMED: [&str; 7] = ["0", "x", "v1", "column1", "column0", "c0", "value"];

/// How well a heading says "these are the files". The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// `file`, `LFN`
    Exact,
    /// `input_file`, `Logical File Name`
    Compound,
    /// `name`
    Name,
    /// `dataset`
    Loose,
    /// The heading is no path, and all that stands below it is.
    ByContent,
}

pub struct Header {
    /// None if there is one column.
    separator: Option<char>,
    width: usize,
    file: usize,
    sites: Option<usize>,
    size: Option<usize>,
    pub ignored: Vec<String>,
    pub is_ambiguous: bool,
}

impl Header {
    /// `rows` are some of the lines below it.
    pub fn of(line: &str, rows: &[&str]) -> Option<Self> {
        let line = without_comment(line).ok()?;
        let mut separators = SEPARATORS.into_iter().filter(|mark| line.trim().contains(*mark));
        let table = separators.next().and_then(|mark| Self::split_by(Some(mark), line, rows));
        // `file name` is one heading, and `file size` is two.
        let is_spaced = |header: &Self| header.separator == Some(' ');
        match table {
            Some(table) if !is_spaced(&table) || table.ignored.is_empty() => Some(table),
            _ => Self::split_by(None, line, rows),
        }
    }

    fn split_by(separator: Option<char>, line: &str, rows: &[&str]) -> Option<Self> {
        let headings = cells(line, separator);
        let words: Vec<_> = headings.iter().map(|heading| letters(heading)).collect();
        let column = |known: &[&str]| words.iter().position(|word| known.contains(&&**word));
        let (sites, size) = (column(&SITE_HEADINGS), column(&SIZE_HEADINGS));
        let rows: Vec<_> =
            rows.iter().map(|row| cells(without_comment(row).unwrap_or(row), separator)).collect();
        let has_paths_below = |column: usize| {
            let is_path = |row: &Vec<String>| row.get(column).is_some_and(|it| is_like_a_path(it));
            !rows.is_empty() && rows.iter().all(is_path)
        };
        let has_no_path = !headings.iter().any(|heading| is_like_a_path(heading));
        let fit = |column: usize| {
            let word = &*words[column];
            // Above a single column, any other word may as well be a file.
            let may_be_heading = match separator {
                None => {
                    let is_about_files = FILE_WORDS.iter().any(|known| word.contains(known));
                    let is_word = !headings[column].contains(SEPARATORS);
                    UNNAMED.contains(&word) || (is_about_files && is_word)
                }
                Some(' ') => false,
                Some(_) => !word.is_empty() && rows.first().is_some_and(|row| row.len() > 1),
            };
            let by_content = may_be_heading && has_no_path && has_paths_below(column);
            let is_free = ![sites, size].contains(&Some(column));
            let by_word = Fit::of(word).filter(|_| !is_like_a_path(&headings[column]));
            by_word.or(by_content.then_some(Fit::ByContent)).filter(|_| is_free)
        };
        let mut fits: Vec<_> = (0..words.len()).filter_map(|at| Some((fit(at)?, at))).collect();
        fits.sort();
        let (best, file) = *fits.first()?;
        // Beside bare names, a column of paths may hold the files themselves, or their folders.
        let has_folders = |column: usize| {
            rows.iter().any(|row| row.get(column).is_some_and(|cell| cell.contains('/')))
        };
        let is_outdone = |at: usize| {
            has_paths_below(at) && (best >= Fit::Name || (has_folders(at) && !has_folders(file)))
        };
        let is_ambiguous = fits[1..].iter().any(|(fit, _)| *fit == best || *fit == Fit::Name)
            || (0..words.len()).any(|at| at != file && Some(at) != size && is_outdone(at));
        let is_other = |at: &usize| ![Some(file), sites, size].contains(&Some(*at));
        let others = (0..words.len()).filter(is_other).map(|at| headings[at].clone());
        let ignored = others.filter(|heading| !heading.is_empty()).collect();
        Some(Self { separator, width: words.len(), file, sites, size, ignored, is_ambiguous })
    }

    /// A `#` in a cell that others follow begins no comment.
    fn without_comment<'a>(&self, line: &'a str) -> Result<&'a str, String> {
        let width = |text| cells(text, self.separator).len().min(self.width);
        match line.contains('#').then(|| line.split(" #").next()).flatten() {
            Some(before) if self.separator != Some(' ') && width(before) < width(line) => Ok(line),
            _ => without_comment(line),
        }
    }

    pub fn read(&self, line: &str) -> Result<DataFile, String> {
        let line = self.without_comment(line)?;
        let cells = cells(line, self.separator);
        if !line.matches('"').count().is_multiple_of(2) && self.separator.is_some() {
            return Err("a quote is not closed; a name cannot span lines".into());
        }
        let is_ragged = self.separator == Some(' ') && cells.len() != self.width;
        if is_ragged || cells.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            let (found, width) = (count(cells.len(), "column"), self.width);
            return Err(format!(
                "it has {found}, and the header {width}; put quotes round a cell that holds the separator"
            ));
        }
        let cell = |column: Option<usize>| cells.get(column?).filter(|cell| !cell.is_empty());
        let name =
            cell(Some(self.file)).ok_or("it names no file; fill that column, or remove the row")?;
        let sites = cell(self.sites).map_or("", String::as_str).split([' ', ',', ';', '|', '+']);
        if let Some(path) = sites.clone().find(|site| site.contains('/')) {
            return Err(format!(
                "{path:?} is a path, not a site; call its column `file`, or remove it"
            ));
        }
        let size = |text: &String| match text.parse::<ByteSize>() {
            // As programs write a whole number. `1.500` could be 1,500.
            _ if let Ok(number @ 0.0..1e19) = text.parse::<f64>()
                && (text.ends_with(".0") || text.contains(['e', 'E'])) =>
            {
                Ok(number as u64)
            }
            Ok(size) if text.contains(char::is_alphabetic) || !text.contains('.') => Ok(size.0),
            _ => Err(format!("{text:?} is not a size; give bytes, or a unit as in 2.5GB")),
        };
        Ok(DataFile {
            name: name.clone(),
            sites: sites.filter(|site| !site.is_empty()).map(str::to_lowercase).collect(),
            bytes: cell(self.size).map(size).transpose()?,
        })
    }
}

impl Fit {
    fn of(heading: &str) -> Option<Self> {
        let (mut rest, mut words) = (heading, Vec::new());
        while !rest.is_empty() {
            let word = FILE_WORDS.iter().chain(&OTHER_WORDS).find(|it| rest.starts_with(**it))?;
            rest = &rest[word.len()..];
            rest = if rest == "s" { "" } else { rest };
            words.push(*word);
        }
        let has_any = |known: &[&str]| words.iter().any(|word| known.contains(word));
        match words[..] {
            ["name"] => Some(Self::Name),
            [_] if has_any(&FILE_WORDS) => Some(Self::Exact),
            _ if has_any(&FILE_WORDS) => Some(Self::Compound),
            _ => has_any(&OTHER_WORDS[..STAND_ALONE]).then_some(Self::Loose),
        }
    }
}

fn letters(heading: &str) -> String {
    heading.chars().filter(|c| !" _-():".contains(*c)).collect::<String>().to_lowercase()
}
