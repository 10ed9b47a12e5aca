//! Reads a file list: a name on each line, or a table with a header.

mod header;
mod line;

use std::collections::HashMap;

use polder_model::count;

use self::header::Header;
use self::line::{SEPARATORS, is_like_a_path, plain_name};
use super::{DataFile, MAX_FILES};
use crate::{ErrorKind, Result, refuse};

/// How far down a header is looked for, below titles.
const MAX_TITLE_LINES: usize = 10;
/// How many rows show what a list is like.
const SAMPLE_ROWS: usize = 100;

/// The files in the order given, each once, and warnings about the list. `exists` says whether this
/// machine has a file of some name, which settles a line that could be read in two ways.
pub fn read_file_list(
    bytes: &[u8],
    exists: &dyn Fn(&str) -> bool,
) -> Result<(Vec<DataFile>, Vec<String>)> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        refuse!(Invalid, "it is not UTF-8 text; save it as plain text or CSV in UTF-8");
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_blank = |line: &str| line.chars().all(|c| c.is_whitespace() || ",;|\"-=+".contains(c));
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !is_blank(line));
    let mut lines = lines.filter(|(_, line)| !line.trim_start().starts_with('#'));
    let sample: Vec<_> = lines.clone().take(SAMPLE_ROWS).map(|(_, line)| line).collect();
    let mut warnings = Vec::new();
    let header = (0..sample.len().min(MAX_TITLE_LINES))
        .find_map(|index| Some((index, Header::of(sample[index], &sample[index + 1..])?)));
    let header_line = header.as_ref().map(|(index, _)| sample[*index].trim());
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
                "in {:?} several columns could name the files or their folders; keep one, with each file's whole path",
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
    let has_bare_names = sample.iter().any(|line| !line.trim().contains(SEPARATORS));
    let (mut files, mut places, mut repeats) = (Vec::<DataFile>::new(), HashMap::new(), 0_usize);
    // Lists that were joined repeat their header.
    for (number, line) in lines.filter(|(_, line)| Some(line.trim()) != header_line) {
        let file = match &header {
            Some((_, header)) => header.read(line),
            None => plain_name(line, has_bare_names, exists)
                .map(|name| DataFile { name, ..DataFile::default() }),
        };
        let file =
            file.map_err(|cause| ErrorKind::Invalid.saying(format!("line {number}: {cause}")))?;
        if file.name.ends_with(':') && !exists(&file.name) {
            refuse!(
                Invalid,
                "line {number}: {:?} looks like a folder, as `ls` prints it; list each file with its path",
                file.name
            );
        }
        let (place, first_line) = *places.entry(file.name.clone()).or_insert((files.len(), line));
        let has_other_columns =
            header.as_ref().is_some_and(|(_, header)| !header.ignored.is_empty());
        match files.get_mut(place) {
            // Catalogues give a row for each replica.
            Some(first) if first.sites != file.sites => first.sites.extend(file.sites),
            Some(_) if has_other_columns && !file.name.contains('/') && first_line != line => {
                refuse!(
                    Invalid,
                    "line {number}: {:?} is named again in another row, which may mean another file; give each its whole path",
                    file.name
                )
            }
            Some(_) => repeats += 1,
            None if place < MAX_FILES => files.push(file),
            None => refuse!(TooLarge, "it has over {MAX_FILES} files; make several jobs of it"),
        }
    }
    if files.is_empty() {
        refuse!(Invalid, "it names no files; put one on each line");
    }
    if let [first, rest @ ..] = &files[..]
        && header.is_none()
        && !rest.is_empty()
        && rest.iter().all(|file| is_like_a_path(&file.name))
        && !is_like_a_path(&first.name)
        && !exists(&first.name)
    {
        refuse!(
            Invalid,
            "its first line, {:?}, could be a heading or a file; replace it with `file`, or put that line above it",
            first.name
        );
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
    if files.iter().any(|file| file.bytes.is_some())
        && files.iter().any(|file| file.bytes.is_none())
    {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let shown = |it: &DataFile| format!("{} {:?} {:?}", it.name, it.sites, it.bytes);
        let files = read_file_list(text.as_bytes(), &|name| name == "My Run")
            .map_err(|error| error.message)?
            .0;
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
            "dataset,logical_file_name,site,file_size\n/A/B,/d/a.root,ral nikhef,2000 # new, large\n/A/B,/d/b.root,ral,5",
            "'file','sites','size' # units are bytes\n'/d/a.root','ral,nikhef',2000\n'/d/b.root', 'ral', 5\n",
            "note,file,sites,size\nrun #1,/d/a.root,ral nikhef,2000\n,/d/b.root,ral,5\n",
            "file       sites       size\n/d/a.root  ral,nikhef  2.0E+03\n/d/b.root  ral  5\n",
        ] {
            assert_eq!(read(text).as_ref(), Ok(&clean), "{text:?}");
        }
    }

    #[test]
    fn no_heading_quote_or_comment_becomes_part_of_a_name() {
        let clean = read("/d/my run/a.root\n/d/b.root\n").unwrap();
        assert_eq!(clean, ["/d/my run/a.root [] None", "/d/b.root [] None"]);
        for heading in [
            "input_file",
            "logical_file_name",
            "Logical File Name",
            "inputFiles",
            "dataset",
            "0",
            "\"x\"",
            "'file'",
            "Column1",
            "skim_files",
            "Files:",
            "file # of run 7",
        ] {
            let list = format!("{heading}\n/d/my run/a.root\n/d/b.root\n");
            assert_eq!(read(&list).as_ref(), Ok(&clean), "{heading}");
        }
        for text in [
            ",0\n0,/d/my run/a.root\n1,/d/b.root\n",
            "\"\",\"x\"\n\"1\",\"/d/my run/a.root\"\n\"2\",\"/d/b.root\"\n",
            "run;ntuple\n7;/d/my run/a.root\n8;/d/b.root\n",
            "'/d/my run/a.root',\n  '/d/b.root', # it's \"new\"\n",
            "\"/d/my run/a.root\"\n\u{2018}/d/b.root\u{2019}\n",
            "/d/my run/a.root # first, of two\n/d/b.root\t#last\n",
            "file\n'/d/my run/a.root'\n/d/b.root  # see c.root\n",
            "file\n-----\n/d/my run/a.root\nfile\n/d/b.root\n",
            "/d/my run/a.root;;\n/d/b.root;;\n",
        ] {
            assert_eq!(read(text).as_ref(), Ok(&clean), "{text:?}");
        }
    }

    #[test]
    fn a_name_that_only_looks_like_a_heading_or_a_comment_is_kept() {
        for names in [
            &["0", "1", "2"][..],
            &["file_a", "file_b"],
            &["file1", "file2"],
            &["data", "mc"],
            &["My Run", "/d/b.root"],
            &["run 1.root", "b.root"],
            &["it's.root", "a.root#Events"],
        ] {
            let expected: Vec<_> = names.iter().map(|name| format!("{name} [] None")).collect();
            assert_eq!(read(&names.join("\n")), Ok(expected));
        }
        assert_eq!(read("'run #3.root'").unwrap(), ["run #3.root [] None"]);
    }

    #[test]
    fn plain_names_need_no_header_unless_they_look_like_columns() {
        assert_eq!(read("a\n\nb\na\n").unwrap(), ["a [] None", "b [] None"]);
        assert_eq!(read("file\nmy $(data), 1\n").unwrap(), ["my $(data), 1 [] None"]);
        for (text, cause) in [
            ("a.root ral\n", "line 1: \"a.root ral\" could be"),
            ("/d/a.root /d/b.root\n", "could be one name"),
            ("/d/a 2.5GB\n", "could be one name"),
            ("ttbar a.root\nwjets b.root\n", "could be one name"),
            ("['a.root', 'b.root']\n", "could be one name"),
            ("ntuples\n/d/a.root\n", "could be a heading or a file"),
            ("/d/run #3.root\n", "could be a comment"),
            ("name,input_file\nttbar,/d/a\n", "several columns could name the files"),
            ("name,location\nout.root,/eos/1/out.root\n", "several columns"),
            ("file,location\n/d/a.root,/eos/1\n", "is a path, not a site"),
            ("directory,filename\n/d/1,a.root\n/d/2,b.root\n", "several columns"),
            ("dataset,ntuple\n/T/x,/d/a.root\n", "several columns"),
            ("name,ntuple\nttbar,/d/a.root\n", "several columns"),
            ("process,file\nttbar,a.root\nwjets,a.root\n", "may mean another file"),
            ("/d/1:\na.root\n\n/d/2:\na.root\n", "as `ls` prints it"),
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
        fn no_list_gives_an_empty_name(text in "(file|site|size|[a01é/.',;\t \"#\r\n]){0,30}") {
            let files = read_file_list(text.as_bytes(), &|_| false).map(|it| it.0).unwrap_or_default();
            prop_assert!(files.iter().all(|file| !file.name.is_empty()));
        }
    }
}
