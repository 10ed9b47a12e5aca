//! Reads a file list: a name on each line, or a table with a header.

use std::collections::HashMap;

use bytesize::ByteSize;
use polder_model::count;

use super::{DataFile, MAX_FILES};
use crate::{ErrorKind, Result, refuse};

const FILE_HEADINGS: [&str; 9] =
    ["file", "files", "filename", "path", "name", "url", "lfn", "pfn", "filepath"];
const SITE_HEADINGS: [&str; 4] = ["site", "sites", "location", "locations"];
const SIZE_HEADINGS: [&str; 4] = ["size", "bytes", "sizebytes", "filesize"];
const SEPARATORS: [char; 5] = ['\t', ';', ',', '|', ' '];
/// How far down a header is looked for, below titles.
const MAX_TITLE_LINES: usize = 10;
const NEEDS_HEADER: &str = "put the line `file,sites,size` above a table, with the columns that it \
                            has, or the line `file` above plain names";

struct Header {
    /// None if there is one column.
    separator: Option<char>,
    width: usize,
    file: usize,
    sites: Option<usize>,
    size: Option<usize>,
    ignored: Vec<String>,
    is_ambiguous: bool,
}

/// The files in the order given, each once, and warnings about the list.
pub fn read_file_list(bytes: &[u8]) -> Result<(Vec<DataFile>, Vec<String>)> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        refuse!(Invalid, "it is not UTF-8 text; save it as plain text or CSV in UTF-8");
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_blank = |line: &str| line.chars().all(|c| c.is_whitespace() || ",;|\"".contains(c));
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !is_blank(line));
    let mut lines = lines.filter(|(_, line)| !line.trim_start().starts_with('#'));
    let mut start = lines.clone().take(MAX_TITLE_LINES).enumerate();
    let mut warnings = Vec::new();
    let header = start.find_map(|(index, (_, line))| Some((index, Header::of(line)?)));
    if let Some((index, header)) = &header {
        let titles: Vec<_> = lines.by_ref().take(index + 1).map(|(_, line)| line.trim()).collect();
        let is_name = |title: &&&str| title.contains(['/', '.']) && !title.contains(SEPARATORS);
        if let Some(name) = titles[..*index].iter().find(is_name) {
            refuse!(
                Invalid,
                "{name:?} is above the header {:?}; move that to the top",
                titles[*index]
            );
        }
        if header.is_ambiguous {
            refuse!(
                Invalid,
                "in {:?} several columns could name the files; keep one, or rename the others",
                titles[*index]
            );
        }
        warnings.extend(
            titles[..*index]
                .iter()
                .map(|it| format!("{it:?} is above the header, so it was taken for a title")),
        );
        warnings.extend(
            header
                .ignored
                .iter()
                .map(|it| format!("the column {it:?} is not file, sites or size, and is ignored")),
        );
    }
    let (mut files, mut places, mut repeats) = (Vec::<DataFile>::new(), HashMap::new(), 0_usize);
    for (number, line) in lines {
        let file = match &header {
            Some((_, header)) => header.read(line),
            None => plain_name(line),
        };
        let file =
            file.map_err(|cause| ErrorKind::Invalid.saying(format!("line {number}: {cause}")))?;
        let place = *places.entry(file.name.clone()).or_insert(files.len());
        match files.get_mut(place) {
            // Catalogues give a row for each replica.
            Some(first) if first.sites != file.sites => first.sites.extend(file.sites),
            Some(_) => repeats += 1,
            None if place < MAX_FILES => files.push(file),
            None => refuse!(TooLarge, "it has over {MAX_FILES} files; make several jobs of it"),
        }
    }
    if files.is_empty() {
        refuse!(Invalid, "it names no files; put one on each line");
    }
    if let Some(last) = files
        .last()
        .filter(|it| ["total", "totals", "sum", "```"].contains(&&*it.name.to_lowercase()))
    {
        refuse!(
            Invalid,
            "its last row, {:?}, does not look like a file; remove it, or write ./ before it",
            last.name
        );
    }
    if files.iter().any(|it| it.bytes.is_some()) && files.iter().any(|it| it.bytes.is_none()) {
        warnings.push("some files have no size, so all are shared out by their number".into());
    }
    if repeats > 0 {
        warnings.push(format!(
            "left out {}, so that no file is read twice",
            count(repeats, "repeated line")
        ));
    }
    Ok((files, warnings))
}

fn plain_name(line: &str) -> Result<DataFile, String> {
    let name = line.trim();
    if name.contains(SEPARATORS) || name.starts_with('"') {
        return Err(format!(
            "{name:?} could be one name, several columns or a title; {NEEDS_HEADER}"
        ));
    }
    Ok(DataFile { name: name.to_owned(), ..DataFile::default() })
}

impl Header {
    fn of(line: &str) -> Option<Self> {
        let is_among = |cell: &String, headings: &[&str]| {
            let letters: String = cell.chars().filter(|c| !" _()".contains(*c)).collect();
            headings.contains(&&*letters.to_lowercase())
        };
        let mut separators = SEPARATORS.into_iter().filter(|it| line.trim().contains(*it));
        [None].into_iter().chain(separators.next().map(Some)).find_map(|separator| {
            let cells = cells(line, separator);
            let column = |headings: &[&str]| cells.iter().position(|cell| is_among(cell, headings));
            let (sites, size) = (column(&SITE_HEADINGS), column(&SIZE_HEADINGS));
            // Any title may have the word "files" in it.
            let known = 1 + sites.iter().chain(&size).count();
            let is_header = separator != Some(' ') || known == cells.len();
            let file = column(&FILE_HEADINGS).filter(|_| is_header)?;
            let others =
                (0..cells.len()).filter(|it| ![Some(file), sites, size].contains(&Some(*it)));
            let ignored: Vec<_> =
                others.map(|it| cells[it].clone()).filter(|it| !it.is_empty()).collect();
            let is_ambiguous = ignored.iter().any(|cell| is_among(cell, &FILE_HEADINGS));
            Some(Self { separator, width: cells.len(), file, sites, size, ignored, is_ambiguous })
        })
    }

    fn read(&self, line: &str) -> Result<DataFile, String> {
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

fn cells(line: &str, separator: Option<char>) -> Vec<String> {
    let delimiter = separator.map_or(b'\n', |it| it as u8);
    let cells: Vec<String> = if line.contains('"') {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).delimiter(delimiter).buffer_capacity(line.len() + 1);
        let record =
            builder.from_reader(line.trim_matches(' ').as_bytes()).records().flatten().next();
        record.iter().flatten().map(|cell| cell.trim().to_owned()).collect()
    } else {
        line.split(char::from(delimiter)).map(|cell| cell.trim().to_owned()).collect()
    };
    cells.into_iter().filter(|cell| separator != Some(' ') || !cell.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let shown = |it: &DataFile| format!("{} {:?} {:?}", it.name, it.sites, it.bytes);
        let files = read_file_list(text.as_bytes()).map_err(|error| error.message)?.0;
        Ok(files.iter().map(shown).collect())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let clean = read("file,sites,size\n/d/a.root,ral nikhef,2000\n/d/b.root,ral,5\n").unwrap();
        assert_eq!(clean[0], r#"/d/a.root ["ral", "nikhef"] Some(2000)"#);
        for text in [
            "\u{feff}Run 7 files;;\r\n;;\r\nFile Name;Sites;Size\r\n/d/a.root;RAL,Nikhef;2 kB\r\n/d/b.root;ral;5",
            "bytes\tLFN\tnote\tsite\r2000\t/d/a.root\t\tral\r5\t/d/b.root\t\tral\r2000\t/d/a.root\t\tnikhef\r",
            "# made today\n\"file\",\"sites\",\"size\"\n\"/d/a.root\",\"ral,nikhef\",2000\n/d/b.root , ral , 5,\n",
            "file       sites       size\n/d/a.root  ral,nikhef  2.0E+03\n/d/b.root  ral  5\n",
        ] {
            assert_eq!(read(text).as_ref(), Ok(&clean), "{text:?}");
        }
    }

    #[test]
    fn plain_names_need_no_header_unless_they_look_like_columns() {
        assert_eq!(read("a\n\nb\na\n").unwrap(), ["a [] None", "b [] None"]);
        assert_eq!(read("file\nmy $(data), 1\n").unwrap(), ["my $(data), 1 [] None"]);
        for (text, cause) in [
            ("a.root ral\n", "line 1: \"a.root ral\" could be"),
            ("file,sites\na,ral,nikhef\n", "line 2: it has 3 columns"),
            ("file;size\na;1.500\n", "is not a size"),
            ("file,sites\n\"a\nb\",ral\n", "quote is not closed"),
            ("# none\n", "names no files"),
            ("name,path\nttbar,/d/a\n", "several columns could name the files"),
            ("file,size\na,1\nTotal,1\n", "does not look like a file"),
            ("a.root\nfiles\nb.root\n", "is above the header"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text:?}: {:?}", read(text));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_list_gives_an_empty_name(text in "(file|site|size|[a1é,;\t \"#\r\n]){0,30}") {
            let files = read_file_list(text.as_bytes()).map(|it| it.0).unwrap_or_default();
            prop_assert!(files.iter().all(|file| !file.name.is_empty()));
        }
    }
}
