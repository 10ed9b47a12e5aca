//! HTCondor's job ads: `condor_history` with `-long`, `-json` or `-xml`, and the history file.

mod tail;

use std::io::BufReader;

use polder_classad::{Ad, AdReader, ReadError, Value};

use crate::collect::{Collector, Tally};
use crate::record::{
    Memory, Record, first_given, group_without_owner, host_of, is_queued_status,
    is_slotless_universe,
};
use crate::source::{Source, problem_of};
use crate::{Format, Problem, TraceError};
use tail::Tail;

const ATTRIBUTES: [&str; 33] = [
    "MyType",
    "ClusterId",
    "QDate",
    "JobStatus",
    "JobUniverse",
    "JobStartDate",
    "JobCurrentStartDate",
    "CompletionDate",
    "LastRemoteWallClockTime",
    "RemoteWallClockTime",
    "RequestCpus",
    "CpusProvisioned",
    "RequestMemory",
    "MemoryProvisioned",
    "Owner",
    "User",
    "AcctGroup",
    "AccountingGroup",
    "JobBatchName",
    "MaxHosts",
    "RequestGPUs",
    "GPUsProvisioned",
    "GlobalJobId",
    "LastRemoteHost",
    "AllowedExecuteDuration",
    "AllowedJobDuration",
    "MaxRuntime",
    "RequestWalltime",
    // The default RequestMemory, and most sites' own, is an expression of these.
    "MemoryUsage",
    "ResidentSetSize",
    "ImageSize",
    "JobVMMemory",
    "NumJobStarts",
];

pub fn read(
    source: Source<'_>,
    format: Format,
    jobs: &mut Collector,
) -> Result<Format, TraceError> {
    let mut text = Tail::new(source);
    let mut ads = AdReader::new(BufReader::new(&mut text)).keeping(ATTRIBUTES);
    let mut counts = AdCounts::default();
    let failure = loop {
        match ads.next() {
            Some(Ok(ad)) => counts.add(&ad, ads.line() as u64, jobs)?,
            Some(Err(error)) => break Some(error),
            None => break None,
        }
    };
    let last_ad_line = ads.line() as u64;
    drop(ads);
    if let Some(error) = failure {
        return Err(explain(error, &text));
    }
    if counts.jobs == 0 && counts.machines > 0 {
        return Err(Problem::Machines.into());
    }
    if counts.jobs == 0 && !counts.others.is_empty() {
        return Err(Problem::NoJobAds.into());
    }
    if format == Format::HtcondorLong && text.stops_inside_an_ad() {
        if text.last_ad_is_cut() || text.stops_mid_line() && !jobs.has_jobs() {
            return Err(Problem::CutRecord.at(last_ad_line));
        }
        jobs.note("No empty line follows the last ad. If the file was cut there, that job may be misread.");
    }
    jobs.note_tally("Ads that describe no job are ignored", &counts.others);
    jobs.note_tally("One core is assumed where there is no RequestCpus", &counts.without_cores);
    Ok(format)
}

/// The form of ads that a line would begin or belong to.
pub fn form_of(line: &str) -> Option<Format> {
    let begins_object = |text: &str| {
        text.strip_prefix('{')
            .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('"'))
    };
    let in_array = line.strip_prefix('[').map(str::trim_start);
    if begins_object(line)
        || in_array.is_some_and(|rest| matches!(rest, "" | "]") || begins_object(rest))
    {
        Some(Format::HtcondorJson)
    } else if ["<?xml", "<!DOCTYPE classads", "<classads"]
        .iter()
        .any(|start| line.starts_with(start))
    {
        Some(Format::HtcondorXml)
    } else {
        attribute(line).map(|_| Format::HtcondorLong)
    }
}

/// The name and value in a line of the `-long` form.
fn attribute(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value.trim()))
}

fn explain(error: ReadError, text: &Tail<Source<'_>>) -> TraceError {
    match error {
        ReadError::Io { line, cause } => problem_of(cause).at(line as u64),
        ReadError::Truncated { line } => Problem::CutRecord.at(line as u64),
        ReadError::Malformed { line, .. } if text.stops_in_line(line) && line > 1 => {
            Problem::CutRecord.at(line as u64)
        }
        other => Problem::BadAd(other.to_string()).into(),
    }
}

/// What kinds of ad a file holds.
#[derive(Default)]
struct AdCounts {
    jobs: u64,
    machines: u64,
    others: Tally,
    without_cores: Tally,
}

impl AdCounts {
    fn add(&mut self, ad: &Ad, line: u64, jobs: &mut Collector) -> Result<(), TraceError> {
        const PARALLEL_UNIVERSE: f64 = 11.0;
        // A finished job's figures do not depend on the time of reading.
        let value = |name| ad.eval(name, None, 0);
        let kind = value("MyType");
        let is = |name: &str| kind.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case(name));
        // A claimed slot's ad repeats attributes of its job.
        let is_machine = is("Machine") || is("Slot") || is("StartD");
        if is_machine
            || !is("Job")
                && ["QDate", "ClusterId", "JobStatus"].iter().all(|name| ad.get(name).is_none())
        {
            self.machines += u64::from(is_machine);
            self.others.add(line);
            return Ok(());
        }
        self.jobs += 1;

        let real = |name| value(name).as_real();
        let time = |name| value(name).as_int().filter(|&time| time > 0);
        let names = [
            "Owner",
            "User",
            "AcctGroup",
            "AccountingGroup",
            "JobBatchName",
            "GlobalJobId",
            "LastRemoteHost",
        ]
        .map(value);
        let [owner, user, group, full_group, name, id, slot] =
            names.each_ref().map(|name| Value::as_str(name).unwrap_or(""));
        let owner = first_given(&[owner, user.split('@').next().unwrap_or(user)]);
        let universe = real("JobUniverse");
        let nodes = real("MaxHosts").filter(|_| universe == Some(PARALLEL_UNIVERSE)).unwrap_or(1.0);
        let mut cores = real("RequestCpus").or_else(|| real("CpusProvisioned"));
        if cores.is_none() && ad.get("RequestCpus").is_none() {
            self.without_cores.add(line);
            cores = Some(1.0);
        }
        let (start, first_start) = (time("JobCurrentStartDate"), time("JobStartDate"));
        let record = Record {
            submit: time("QDate"),
            start,
            first_start,
            end: time("CompletionDate"),
            run_time: real("LastRemoteWallClockTime"),
            total_time: real("RemoteWallClockTime"),
            // HTCondor gives every job a core, even one that asks for none.
            cores: cores.map(|cores| cores.ceil().max(1.0) * nodes),
            memory: match real("RequestMemory").or_else(|| real("MemoryProvisioned")) {
                Some(mib) => Memory::PerJob(mib * nodes),
                None if ad.get("RequestMemory").is_some() => Memory::Unclear,
                None => Memory::NotGiven,
            },
            gpus: real("RequestGPUs")
                .or_else(|| real("GPUsProvisioned"))
                .map(|gpus| gpus.ceil() * nodes),
            nodes: Some(nodes),
            time_limit: [
                "AllowedExecuteDuration",
                "AllowedJobDuration",
                "MaxRuntime",
                "RequestWalltime",
            ]
            .into_iter()
            .find_map(real),
            id,
            host: host_of(slot),
            owner,
            group: first_given(&[group, group_without_owner(full_group, owner)]),
            name,
            unfinished: real("JobStatus").is_some_and(is_queued_status),
            not_on_worker: universe.is_some_and(is_slotless_universe),
            no_sign_of_start: real("NumJobStarts")
                .map_or(start.or(first_start).is_none(), |starts| starts == 0.0),
            ..Record::default()
        };
        jobs.add(line, &record)
    }
}
