//! Reads the three forms in which the tools list nodes, jobs and queues. `None` stands for output
//! that is broken or cut short.

use std::borrow::Cow;

use polder_model::Timestamp;
use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

/// A user's environment: long, of no use here, and the usual cause of broken output.
const ENVIRONMENT: &str = "Variable_List";
const USUAL_BYTES: usize = 640;
/// The servers nest four deep.
const MAX_DEPTH: usize = 16;

/// A node, job or queue. The keys are as in the text form, such as `Resource_List.ncpus`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub name: String,
    /// The keys and values in a row. A large queue has millions, too many for a string each.
    text: String,
    /// Where each key starts, where its value starts, and where that ends.
    bounds: Vec<[u32; 3]>,
}

impl Record {
    fn named(name: &str) -> Self {
        Self { name: name.into(), text: String::with_capacity(USUAL_BYTES), bounds: Vec::new() }
    }

    fn part(&self, from: u32, until: u32) -> &str {
        &self.text[from as usize..until as usize]
    }

    /// Empty if it is not set. The first value counts, since a later one may be a user's text.
    pub fn get(&self, key: &str) -> &str {
        let is_it = |[start, middle, _]: &&[u32; 3]| {
            (middle - start) as usize == key.len() && self.part(*start, *middle) == key
        };
        self.bounds
            .iter()
            .find(is_it)
            .map_or("", |[_, middle, end]| self.part(*middle, *end).trim())
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.bounds.iter().filter_map(move |&[start, middle, end]| {
            Some((self.part(start, middle).strip_prefix(prefix)?, self.part(middle, end).trim()))
        })
    }

    /// Takes epoch seconds, and `Thu Jun 19 21:27:51 2025` in UTC.
    pub fn moment(&self, key: &str) -> Option<Timestamp> {
        let text = self.get(key);
        let spelled = || {
            let words = text.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
            let time = jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y", words).ok()?;
            u32::try_from(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_second()).ok()
        };
        text.parse::<u32>().ok().or_else(spelled).map(|seconds| Timestamp(seconds.into()))
    }

    /// The key comes in its dotted parts. No tool's output is long enough to overflow a bound.
    fn set<'k>(&mut self, key: impl IntoIterator<Item = &'k str>, value: &str) {
        let start = self.text.len() as u32;
        key.into_iter().for_each(|part| self.text.extend([part, "."]));
        self.text.pop();
        self.bounds.push([start, self.text.len() as u32, 0]);
        self.lengthen(value);
    }

    fn lengthen(&mut self, more: &str) {
        self.text += more;
        self.bounds.last_mut().into_iter().for_each(|it| it[2] = self.text.len() as u32);
    }
}

/// A record begins at an unindented line that starts with `heading`. A tab continues a value.
pub(super) fn from_text(text: &str, heading: &str) -> Option<Vec<Record>> {
    let mut records = Vec::<Record>::new();
    for line in text.trim_start_matches('\u{feff}').lines().filter(|it| !it.trim().is_empty()) {
        let name = line.strip_prefix(heading).filter(|_| !line.starts_with([' ', '\t']));
        match (name, line.strip_prefix('\t'), line.split_once(" = ")) {
            (Some(name), ..) => records.push(Record::named(name.trim())),
            (_, Some(rest), _) => records.last_mut()?.lengthen(rest),
            (_, _, Some((key, value))) => records.last_mut()?.set([key.trim()], value),
            // The rest of a value that has a line end in it.
            _ => drop(records.last()?),
        }
    }
    // A user's text can pose as a heading, but then a real record has come first.
    records.first().is_none_or(|first| !first.bounds.is_empty()).then_some(records)
}

/// Torque's `<Data><Job>...`. The element `name_key` names each record.
pub(super) fn from_xml(text: &str, name_key: &str) -> Option<Vec<Record>> {
    let (mut reader, mut records) = (Reader::from_str(text), Vec::<Record>::new());
    let (mut path, mut value, mut is_whole) = (Vec::<BytesStart>::new(), String::new(), false);
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) if path.len() < MAX_DEPTH => {
                match path.len() {
                    0 if element.name().0 != "Data" => return None,
                    1 => records.push(Record::named("")),
                    // Torque 2 puts a job's id straight after `<Job>`.
                    2 if !value.trim().is_empty() => records.last_mut()?.name = value.trim().into(),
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
                    None | Some(ENVIRONMENT) => {}
                    Some(first) if first == name_key => {
                        records.last_mut()?.name = value.trim().into()
                    }
                    Some(_) => records.last_mut()?.set(key, &value),
                }
                path.pop();
                value.clear();
                is_whole = path.is_empty();
            }
            Event::Eof => return (is_whole && path.is_empty()).then_some(records),
            _ => {}
        }
    }
}

/// The members of OpenPBS's object `section`. It goes by the layout, one key to a line, since
/// values have bare numbers, stray quotes and illegal escapes that no JSON parser takes.
pub(super) fn from_json(text: &str, section: &str) -> Option<Vec<Record>> {
    let mut lines = text.trim_start_matches('\u{feff}').lines().filter(|it| !it.trim().is_empty());
    lines.next().filter(|line| line.trim() == "{")?;
    let (mut records, mut path, mut is_in_list) = (Vec::<Record>::new(), Vec::<&str>::new(), false);
    let indent = |line: &str| line.len() - line.trim_start().len();
    while let Some(line) = lines.next() {
        let body = line.trim().trim_end_matches(',');
        let mut record = records.last_mut().filter(|_| path.len() >= 2 && path[0] == section);
        if is_in_list {
            is_in_list = body != "]";
            record
                .iter_mut()
                .filter(|_| is_in_list)
                .for_each(|it| it.lengthen(&(unquoted(body) + ",")));
            continue;
        }
        if body == "}" {
            match path.pop() {
                Some(_) => continue,
                None => return lines.next().is_none().then_some(records),
            }
        }
        let (key, value) = body.strip_prefix('"')?.split_once('"')?;
        let value = value.strip_prefix(':')?;
        match value.trim() {
            "{" if key == ENVIRONMENT => {
                lines.find(|it| {
                    indent(it) == indent(line) && it.trim().trim_end_matches(',') == "}"
                })?;
            }
            "{" if path.len() < MAX_DEPTH => {
                records.extend((path == [section]).then(|| Record::named(key)));
                path.push(key);
            }
            "{" => return None,
            value => {
                is_in_list = value == "[";
                let value = match value.strip_prefix('[') {
                    Some(items) => items.replace(['"', ']', ' '], "").into(),
                    None => unquoted(value),
                };
                record
                    .into_iter()
                    .for_each(|it| it.set(path[2..].iter().copied().chain([key]), &value));
            }
        }
    }
    None
}

fn unquoted(value: &str) -> Cow<'_, str> {
    let inner = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
    let unescaped = value.contains('\\').then(|| serde_json::from_str::<String>(value).ok());
    unescaped.flatten().map_or(inner.into(), Cow::Owned)
}

/// A size such as `16438604kb` or `2gb`, rounded up.
pub(super) fn mib(text: &str) -> Option<u32> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let unit = &text[digits.len()..];
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|it| *it == unit.trim_end_matches(['b', 'w']))?;
    let bytes = u128::from(digits.parse::<u64>().ok()?)
        << (10 * power + if unit.ends_with('w') { 3 } else { 0 });
    Some(bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use polder_history::cores_in;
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

    #[test]
    fn sizes_times_and_core_lists_are_read() {
        assert_eq!(
            ["1024mb", "0b", "2GB", "1025kb", "1mw", "5", "x", "-1kb"].map(mib),
            [Some(1024), Some(0), Some(2048), Some(2), Some(8), Some(1), None, None]
        );
        assert_eq!(
            ["0", "0-7", "0,3-4", "3-1", ""].map(cores_in),
            [Some(1), Some(8), Some(3), None, None]
        );
        let job = &from_text("j\n a = Thu Jan  1 00:01:40 1970\n b = 100\n", "").unwrap()[0];
        assert_eq!(
            ["a", "b", "c"].map(|key| job.moment(key)),
            [Some(Timestamp(100)), Some(Timestamp(100)), None]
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
