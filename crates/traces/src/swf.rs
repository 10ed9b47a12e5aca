//! The Standard Workload Format of the Parallel Workloads Archive, and MetaCentrum's dialect.

use polder_formats::value::MIB_PER_BYTE;

use crate::collect::{Collector, Tally};
use crate::record::{EARLIEST_UNIX_TIME, Memory, Record, first_given};
use crate::source::Lines;
use crate::{Format, TraceError};

/// The standard's fields. MetaCentrum adds a node list, a queue name and a PBS request.
const FIELDS: usize = 18;
const METACENTRUM_FIELDS: usize = 21;

// Positions, counted from 0.
const JOB: usize = 0;
const SUBMIT: usize = 1;
const WAIT: usize = 2;
const RUN_TIME: usize = 3;
const ALLOCATED_CORES: usize = 4;
const REQUESTED_CORES: usize = 7;
const REQUESTED_TIME: usize = 8;
const REQUESTED_KIB_PER_CORE: usize = 9;
const STATUS: usize = 10;
const USER: usize = 11;
const GROUP: usize = 12;
const EXECUTABLE: usize = 13;
const QUEUE: usize = 14;
const NODE_LIST: usize = 18;
const QUEUE_NAME: usize = 19;

type Fields<'a> = [&'a str; METACENTRUM_FIELDS];

pub fn read(lines: &mut Lines<'_>, jobs: &mut Collector) -> Result<Format, TraceError> {
    let mut start_time = 0;
    let mut format = None;
    let mut whole_job = String::new();
    let mut parts = Tally::default();
    while let Some(line) = lines.next()? {
        let text = line.text.trim();
        if let Some(time) = header_value(text, "UnixStartTime") {
            start_time = time.parse().unwrap_or(0).max(0);
        }
        let (fields, length) = split(text);
        let is_title = format.is_none() && length < FIELDS && number(fields[JOB]).is_none();
        if is_title || text.starts_with([';', '#']) {
            continue;
        }
        if length < FIELDS {
            jobs.incomplete(line.number, line.has_end)?;
            continue;
        }
        let is_metacentrum = *format.get_or_insert(dialect(&fields)) == Format::MetacentrumSwf;
        // A surplus of fields is two records run together.
        if is_metacentrum && length < METACENTRUM_FIELDS || length >= 2 * FIELDS - 1 {
            jobs.incomplete(line.number, line.has_end)?;
            continue;
        }
        // Statuses 2 to 4 mark the parts of a checkpointed job, below a line for the whole of it.
        if !matches!(fields[STATUS], "2" | "3" | "4") {
            fields[JOB].clone_into(&mut whole_job);
        } else if fields[JOB] == whole_job {
            parts.add(line.number);
            continue;
        }

        let record = record(&fields, start_time);
        let record = if is_metacentrum { in_metacentrums_dialect(record, &fields) } else { record };
        jobs.add(line.number, &record)?;
    }
    jobs.note_tally("Parts of checkpointed jobs are not counted as jobs", &parts);
    if format == Some(Format::MetacentrumSwf) {
        jobs.note("Memory is read as bytes for the whole job, as this dialect has it.");
    }
    Ok(format.unwrap_or(Format::Swf))
}

pub fn is_record(line: &str) -> bool {
    let (fields, length) = split(line);
    length >= FIELDS && fields[..=STATUS].iter().all(|field| number(field).is_some())
}

pub fn is_header(line: &str) -> bool {
    ["Version", "UnixStartTime", "MaxJobs"].iter().any(|key| header_value(line, key).is_some())
}

fn record<'a>(fields: &Fields<'a>, start_time: i64) -> Record<'a> {
    const CANCELLED: &str = "5";
    let given = |field: usize| number(fields[field]).filter(|&value| value >= 0.0);
    let positive = |field: usize| given(field).filter(|&value| value > 0.0);
    // Some logs give Unix times in place of the standard's offsets.
    let absolute = |time: i64| match time {
        EARLIEST_UNIX_TIME.. if time >= start_time => time,
        offset => offset.saturating_add(start_time),
    };
    Record {
        submit: given(SUBMIT).map(|time| absolute(time as i64)),
        run_time: given(RUN_TIME),
        wait: given(WAIT),
        time_limit: positive(REQUESTED_TIME),
        id: fields[JOB],
        cores: positive(ALLOCATED_CORES).or_else(|| positive(REQUESTED_CORES)),
        memory: match number(fields[REQUESTED_KIB_PER_CORE]) {
            Some(kib) if kib > 0.0 => Memory::PerCore(kib / 1024.0),
            Some(_) => Memory::NotGiven,
            None => Memory::Unclear,
        },
        owner: known(fields[USER]),
        group: first_given(&[known(fields[GROUP]), known(fields[QUEUE])]),
        name: known(fields[EXECUTABLE]),
        name_is_id: true,
        no_sign_of_start: fields[STATUS] == CANCELLED
            && (given(RUN_TIME).is_none() || positive(ALLOCATED_CORES).is_none()),
        ..Record::default()
    }
}

/// Its group and executable are the same on every line, and its node list names each core's node.
fn in_metacentrums_dialect<'a>(record: Record<'a>, fields: &Fields<'a>) -> Record<'a> {
    let mut hosts: Vec<&str> = fields[NODE_LIST].trim_matches(['{', '}']).split(',').collect();
    hosts.sort_unstable();
    hosts.dedup();
    let bytes = number(fields[REQUESTED_KIB_PER_CORE]).filter(|bytes| *bytes > 0.0);
    Record {
        group: fields[QUEUE_NAME],
        name: "",
        memory: bytes.map_or(Memory::NotGiven, |bytes| Memory::PerJob(bytes * MIB_PER_BYTE)),
        nodes: Some(hosts.len() as f64),
        host: hosts[0],
        ..record
    }
}

fn dialect(fields: &Fields<'_>) -> Format {
    if fields[NODE_LIST].starts_with('{') { Format::MetacentrumSwf } else { Format::Swf }
}

/// The first fields, and how many there are in all.
fn split(line: &str) -> (Fields<'_>, usize) {
    let mut fields = [""; METACENTRUM_FIELDS];
    let mut words = line.split_ascii_whitespace();
    let filled = fields.iter_mut().zip(&mut words).map(|(field, word)| *field = word).count();
    (fields, filled + words.count())
}

fn header_value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (name, value) = line.strip_prefix(';')?.split_once(':')?;
    name.trim().eq_ignore_ascii_case(key).then(|| value.trim())
}

fn number(field: &str) -> Option<f64> {
    field.parse().ok().filter(|value: &f64| value.is_finite())
}

fn known(field: &str) -> &str {
    if field == "-1" { "" } else { field }
}
