//! Reads the three forms in which the tools list nodes, jobs and queues. `None` stands for output
//! that is broken or cut short.

use std::borrow::Cow;

use polder_process::{in_parallel, shares};
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

use super::records::Record;

/// A user's environment: long, of no use here, and the usual cause of broken output.
const ENVIRONMENT: &str = "Variable_List";
/// The servers nest four deep.
const MAX_DEPTH: usize = 16;
const BYTES_WORTH_A_THREAD: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    /// A record begins at an unindented line that starts with `heading`. A tab continues a value.
    Text { heading: &'a str },
    /// Torque's `<Data><Job>...`. The element `name_key` names each record.
    Xml { name_key: &'a str },
    /// The members of OpenPBS's object `section`.
    Json { section: &'a str },
}

/// Some whole records of a listing.
struct Piece<'a> {
    text: &'a str,
    is_first: bool,
    is_last: bool,
}

impl Form<'_> {
    /// What `take` makes of each record, in order. Each thread gives it a state of its own.
    pub fn read<S: Default, T: Send>(
        self,
        text: &str,
        take: impl Fn(&mut S, &Record) -> T + Sync,
    ) -> Option<Vec<T>> {
        self.read_in(shares(text.len(), BYTES_WORTH_A_THREAD), text, take)
    }

    fn read_in<S: Default, T: Send>(
        self,
        pieces: usize,
        text: &str,
        take: impl Fn(&mut S, &Record) -> T + Sync,
    ) -> Option<Vec<T>> {
        let read = |piece: &Piece| {
            let (mut state, mut taken) = (S::default(), Vec::new());
            let each = &mut |record: &Record| taken.push(take(&mut state, record));
            match self {
                Self::Text { heading } => read_text(piece.text, heading, each),
                Self::Xml { name_key } => read_xml(piece, name_key, each),
                Self::Json { section } => read_json(piece, section, each),
            }?;
            Some(taken)
        };
        let pieces = self.split(text.trim_start_matches('\u{feff}'), pieces);
        let taken: Vec<_> = in_parallel(&pieces, read).into_iter().collect::<Option<_>>()?;
        Some(taken.into_iter().flatten().collect())
    }

    /// Into at most so many, between one job and the next.
    fn split(self, mut text: &str, most: usize) -> Vec<Piece<'_>> {
        let record_end = match self {
            Self::Text { .. } => None,
            Self::Xml { .. } => Some("</Job>"),
            Self::Json { .. } => Some("\n        },\n"),
        };
        let mut pieces = Vec::new();
        while let Some(end) = record_end.filter(|_| pieces.len() + 1 < most)
            && let from = text.floor_char_boundary(text.len() / (most - pieces.len()))
            && let Some(at) = text[from..].find(end)
        {
            let (piece, rest) = text.split_at(from + at + end.len());
            pieces.push(Piece { text: piece, is_first: pieces.is_empty(), is_last: false });
            text = rest;
        }
        pieces.push(Piece { text, is_first: pieces.is_empty(), is_last: true });
        pieces
    }
}

fn read_text(text: &str, heading: &str, each: &mut dyn FnMut(&Record)) -> Option<()> {
    let (mut record, mut begun) = (Record::default(), 0);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let name = line.strip_prefix(heading).filter(|_| !line.starts_with([' ', '\t']));
        match (name, line.strip_prefix('\t'), line.split_once(" = ")) {
            // A user's text can pose as a heading, but then a real record has come first.
            (Some(_), ..) if begun == 1 && record.is_empty() => return None,
            (Some(name), ..) => {
                if begun > 0 {
                    each(&record);
                }
                record.begin(name.trim());
                begun += 1;
            }
            _ if begun == 0 => return None,
            (_, Some(rest), _) => record.lengthen(rest),
            (_, _, Some((key, value))) => record.set([key.trim()], value),
            // The rest of a value that has a line end in it.
            _ => {}
        }
    }
    if begun > 0 {
        each(&record);
    }
    (begun != 1 || !record.is_empty()).then_some(())
}

fn read_xml(piece: &Piece, name_key: &str, each: &mut dyn FnMut(&Record)) -> Option<()> {
    let (mut reader, mut record) = (Reader::from_str(piece.text), Record::default());
    reader.config_mut().allow_unmatched_ends = !piece.is_first;
    let (mut path, mut value) = (Vec::<BytesStart>::new(), String::new());
    path.extend((!piece.is_first).then(|| BytesStart::new("Data")));
    let mut has_ended = false;
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) if path.len() < MAX_DEPTH => {
                match path.len() {
                    0 if element.name().0 != "Data" => return None,
                    1 => record.begin(""),
                    // Torque 2 puts a job's id straight after `<Job>`.
                    2 if !value.trim().is_empty() => value.trim().clone_into(&mut record.name),
                    _ => {}
                }
                path.push(element);
                value.clear();
            }
            Event::Start(_) => return None,
            Event::Text(text) => value += text.as_ref(),
            Event::CData(text) => value += text.as_ref(),
            Event::GeneralRef(entity) => match entity.resolve_char_ref().ok()? {
                Some(character) => value.push(character),
                None => value += resolve_predefined_entity(entity.as_ref())?,
            },
            Event::End(_) => {
                let key = path.iter().skip(2).map(|element| element.name().0);
                match key.clone().next() {
                    None if path.len() == 2 => each(&record),
                    None | Some(ENVIRONMENT) => {}
                    Some(first) if first == name_key => value.trim().clone_into(&mut record.name),
                    Some(_) => record.set(key, &value),
                }
                path.pop()?;
                value.clear();
                has_ended = true;
            }
            Event::Eof => {
                return (has_ended && path.len() == usize::from(!piece.is_last)).then_some(());
            }
            _ => {}
        }
    }
}

/// It goes by the layout, one key to a line, since values have bare numbers, stray quotes and
/// illegal escapes that no JSON parser takes.
fn read_json(piece: &Piece, section: &str, each: &mut dyn FnMut(&Record)) -> Option<()> {
    let mut lines = piece.text.lines().filter(|line| !line.trim_ascii_end().is_empty());
    let (mut record, mut path, mut is_in_list) = (Record::default(), Vec::new(), false);
    match piece.is_first {
        true => _ = lines.next().filter(|line| line.trim() == "{")?,
        false => path.push(section),
    }
    let indent = |line: &str| line.len() - line.trim_ascii_start().len();
    let body_of = |line| str::trim_ascii(line).trim_end_matches(',');
    while let Some(line) = lines.next() {
        let (body, is_in_record) = (body_of(line), path.len() >= 2 && path[0] == section);
        if is_in_list {
            is_in_list = body != "]";
            if is_in_list && is_in_record {
                record.lengthen(&(unquoted(body) + ","));
            }
            continue;
        }
        if body == "}" {
            if is_in_record && path.len() == 2 {
                each(&record);
            }
            match path.pop() {
                Some(_) => continue,
                None => return (piece.is_last && lines.next().is_none()).then_some(()),
            }
        }
        let (key, value) = body.strip_prefix('"')?.split_once('"')?;
        match value.strip_prefix(':')?.trim_ascii() {
            "{" if key == ENVIRONMENT => {
                lines.find(|it| indent(it) == indent(line) && body_of(it) == "}")?;
            }
            "{" if path.len() < MAX_DEPTH => {
                if path == [section] {
                    record.begin(key);
                }
                path.push(key);
            }
            "{" => return None,
            value => {
                is_in_list = value == "[";
                let value = match value.strip_prefix('[') {
                    Some(items) => items.replace(['"', ']', ' '], "").into(),
                    None => unquoted(value),
                };
                if is_in_record {
                    record.set(path[2..].iter().copied().chain([key]), &value);
                }
            }
        }
    }
    (!piece.is_last && path == [section]).then_some(())
}

fn unquoted(value: &str) -> Cow<'_, str> {
    let inner = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
    let unescaped = value.contains('\\').then(|| serde_json::from_str::<String>(value).ok());
    unescaped.flatten().map_or(inner.into(), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const JSON: &str = r#"{
    "pbs_version":"23.06.06",
    "Jobs":{
        "1.srv":{
            "Job_Name":"NAME",
            "Variable_List":{
                "A":005,
                "B":"it\'s NAME",
                "C":.123
            },
            "jobs":[
                "a",
                "b"
            ],
            "Resource_List":{
                "ncpus":8
            }
        }
    }
}
"#;
    const XML: &str = "<Data><Job><Job_Id>1.srv</Job_Id><Job_Name>a&amp;b</Job_Name>\
                       <Resource_List><ncpus>8</ncpus></Resource_List></Job></Data>";

    fn from_text(text: &str, heading: &str) -> Option<Vec<Record>> {
        Form::Text { heading }.read(text, |(), it| it.clone())
    }

    fn from_xml(text: &str, name_key: &str) -> Option<Vec<Record>> {
        Form::Xml { name_key }.read(text, |(), it| it.clone())
    }

    fn from_json(text: &str, section: &str) -> Option<Vec<Record>> {
        Form::Json { section }.read(text, |(), it| it.clone())
    }

    #[test]
    fn a_listing_reads_the_same_in_any_number_of_pieces() {
        let (start, end) = (JSON.find("        \"1.srv").unwrap(), JSON.rfind("\n    }").unwrap());
        let json = JSON.replace(&JSON[start..end], &[&JSON[start..end]; 9].join(",\n"));
        let job = &XML[6..XML.len() - 7];
        let (xml, in_a_row) = (XML.replace(job, &job.repeat(9)), XML.repeat(9));
        let (as_json, as_xml) = (Form::Json { section: "Jobs" }, Form::Xml { name_key: "Job_Id" });
        assert_eq!([as_json.split(&json, 3).len(), as_xml.split(&xml, 3).len()], [3, 3]);
        for (form, text) in [(as_json, json), (as_xml, xml), (as_xml, in_a_row)] {
            let read = |text, pieces| form.read_in(pieces, text, |(), it| it.clone());
            assert_eq!(read(&text, 1).unwrap().len(), 9);
            for pieces in 2..12 {
                assert_eq!(read(&text, pieces), read(&text, 1));
                assert_eq!(read(&text[..text.len() - 7], pieces), None);
            }
        }
    }

    #[test]
    fn the_three_forms_give_the_same_keys() {
        let text =
            "Job Id: 1.srv\r\n    Job_Name = a\r\n\t&b\r\n    Resource_List.ncpus = 8\r\n\r\n";
        let old_xml = XML.replace("<Job_Id>", "").replace("</Job_Id>", "");
        for records in [
            from_text(text, "Job Id: "),
            from_xml(XML, "Job_Id"),
            from_xml(&old_xml, "Job_Id"),
            from_json(&JSON.replace("NAME", "a&b"), "Jobs"),
            from_json(
                &JSON.replace("NAME", "a&b").replace("    ", "\t").replace("\":", "\":\t"),
                "Jobs",
            ),
        ] {
            let [job] = &records.unwrap()[..] else { panic!("not one job") };
            assert_eq!(
                [&job.name, job.get("Job_Name"), job.get("Resource_List.ncpus")],
                ["1.srv", "a&b", "8"]
            );
        }
        assert_eq!(from_json(JSON, "Jobs").unwrap()[0].get("jobs"), "a,b,");
    }

    #[test]
    fn an_error_message_is_no_empty_list() {
        let said = "Connection refused\n";
        assert_eq!(
            [
                from_text(said, "Job Id: "),
                from_text(said, ""),
                from_xml(said, ""),
                from_json(said, "")
            ],
            [None, None, None, None]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_name_disturbs_json_and_a_cut_is_noticed(name in r#"["\\{}\[\]:,' é]{0,9}"#, cut in 2..70usize) {
            let text = JSON.replace("NAME", &name);
            let jobs = from_json(&text, "Jobs").unwrap();
            prop_assert_eq!((jobs.len(), jobs[0].get("Resource_List.ncpus")), (1, "8"));
            prop_assert_eq!(from_json(&text[..text.len() - cut], "Jobs"), None);
            prop_assert_eq!(from_xml(&XML[..XML.len() - cut], "Job_Id"), None);
        }
    }
}
