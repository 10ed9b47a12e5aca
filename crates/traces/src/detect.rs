//! Recognises a format from the first lines of a file.

use crate::error::excerpt;
use crate::source::Lines;
use crate::table::{self, Header, Layout};
use crate::{Format, Problem, TraceError, condor, jobcomp, pbs, swf};

/// How many lines that are not comments may stand above the data.
const MAX_TITLE_LINES: usize = 100;
/// How many lines such as `site = north` may be titles. More make an ad.
const MAX_SETTING_LINES: usize = 2;

pub enum Detected {
    Ads(Format),
    Swf,
    Jobcomp,
    Pbs,
    Table(Layout),
}

/// The format of the first line in `head` that belongs to one.
pub fn detect(head: &[u8]) -> Result<Detected, TraceError> {
    refuse_binary(head)?;
    let mut lines = Lines::new(head);
    let mut unknown = None;
    let mut swf_header = false;
    // A title can resemble part of a header, so these wait until nothing better is found.
    let mut machines = None;
    let mut near_miss: Option<(usize, TraceError)> = None;
    let mut title_lines = 0;
    let mut attribute_lines = 0;
    while title_lines < MAX_TITLE_LINES
        && let Some(line) = lines.next()?
    {
        let text = line.text.trim();
        if pbs::is_record(text) {
            return Ok(Detected::Pbs);
        }
        if jobcomp::is_record(text) {
            return Ok(Detected::Jobcomp);
        }
        if swf::is_record(text) {
            return Ok(Detected::Swf);
        }
        if lists_a_machine(text) {
            machines.get_or_insert(Problem::Machines.at(line.number));
        } else if machines.is_none()
            && let Some(form) = condor::form_of(text)
        {
            attribute_lines += 1;
            if form != Format::HtcondorLong || attribute_lines > MAX_SETTING_LINES {
                return Ok(Detected::Ads(form));
            }
        }
        match table::recognise(&line.text, line.number) {
            Header::Complete(layout) => return Ok(Detected::Table(layout)),
            Header::Faulty { known_columns, problem } => {
                if near_miss.as_ref().is_none_or(|(best, _)| known_columns > *best) {
                    near_miss = Some((known_columns, problem.at(line.number)));
                }
            }
            Header::None => {}
        }
        swf_header |= swf::is_header(text);
        if !text.starts_with([';', '#']) {
            title_lines += 1;
        }
        unknown
            .get_or_insert_with(|| Problem::UnknownFormat { start: excerpt(text) }.at(line.number));
    }
    if swf_header {
        return Ok(Detected::Swf);
    }
    if attribute_lines > 0 && attribute_lines == title_lines {
        return Ok(Detected::Ads(Format::HtcondorLong));
    }
    // A table of jobs may name their machines too.
    let machines = machines.filter(|_| near_miss.as_ref().is_none_or(|&(known, _)| known < 4));
    let near_miss = near_miss.map(|(_, error)| error);
    Err(machines.or(near_miss).or(unknown).unwrap_or_else(|| Problem::Empty.into()))
}

/// Whether a line above the first readable record is a title, and not a damaged record.
pub fn is_title(line: &str) -> bool {
    // More than a title with two full dates has.
    const DIGITS_IN_A_RECORD: usize = 32;
    line.bytes().filter(u8::is_ascii_digit).count() < DIGITS_IN_A_RECORD
}

fn refuse_binary(head: &[u8]) -> Result<(), Problem> {
    const UNPACK: &str = "Unpack it and give the trace inside, plain or gzipped";
    const SAVE: &str = "Unpack it or, if it is a spreadsheet, save it as CSV";
    let (kind, next_step) = match head {
        [b'P', b'K', 3, 4, ..] => ("a zip archive or a spreadsheet", SAVE),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("a spreadsheet", "Save it as CSV"),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => ("bzip2 data", UNPACK),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("xz data", UNPACK),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd data", UNPACK),
        [0x1f, 0x8b, ..] => ("gzip data inside gzip data", UNPACK),
        _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => ("a tar archive", UNPACK),
        _ if head.iter().take(4).any(|&byte| byte == 0) => {
            ("binary data, or UTF-16 with no byte-order mark", "Save the trace as UTF-8")
        }
        _ => return Ok(()),
    };
    Err(Problem::NotText { kind, next_step })
}

/// Whether a line comes from one of the lists of machines that are kept beside traces.
fn lists_a_machine(line: &str) -> bool {
    const COLUMNS: [&str; 8] = [
        "TotalSlotCpus",
        "TotalCpus",
        "DetectedCpus",
        "Machine",
        "Hostname",
        "NodeName",
        "OpSys",
        "RealMemory",
    ];
    const STARTS: [&str; 4] = ["NodeName=", "<Data><Node>", "<Node>", "np = "];
    let words: Vec<_> =
        line.split([' ', '\t', ',', ';', '|']).filter(|word| !word.is_empty()).collect();
    let is_number = |word: &&str| word.parse::<f64>().is_ok();
    // The Alea simulator's: id, name, nodes, cores, speed and memory.
    let is_alea = matches!(&words[..], [id, name, figures @ ..]
        if is_number(id) && !is_number(name) && figures.len() == 4 && figures.iter().all(is_number)
            && name.starts_with(char::is_alphabetic) && line.contains('\t'));
    let is_header = !line.contains(['=', ':'])
        && words.iter().any(|word| COLUMNS.iter().any(|name| name.eq_ignore_ascii_case(word)));
    is_alea || is_header || STARTS.iter().any(|start| line.starts_with(start))
}
