//! The accounting logs of Torque, OpenPBS and PBS Professional: `date;type;job;pairs`.

use polder_formats::pairs::values;
use polder_formats::pbs::{cores_in, total};
use polder_formats::value::{MIB_PER_BYTE, Style, duration, memory_mib};

use crate::collect::Collector;
use crate::detect::is_title;
use crate::record::{Memory, Record, first_given};
use crate::source::Lines;
use crate::{Format, Problem, TraceError};

/// The one type of record that describes a whole job. The rest are events on the way.
const ENDED: u8 = b'E';

pub fn read(lines: &mut Lines<'_>, jobs: &mut Collector) -> Result<Format, TraceError> {
    let mut began = false;
    // How the latest record of each type ended, which shows whether the file stops inside one.
    let mut last_keys = vec![String::new(); 256];
    while let Some(line) = lines.next()? {
        let text = line.text.trim();
        let Some((kind, job, pairs)) = split(text) else {
            if (began || !is_title(text)) && !text.starts_with('#') {
                jobs.incomplete(line.number, line.has_end)?;
            }
            continue;
        };
        began = true;
        let (last_key, last_value) = last_pair(pairs);
        let usual_key = &mut last_keys[usize::from(kind)];
        let is_whole = line.has_end
            || match kind {
                // The wall time used comes after all else that is read.
                ENDED => is_whole_clock(values(pairs, ["resources_used.walltime"])[0]),
                _ => !last_value.is_empty() && (usual_key.is_empty() || usual_key == last_key),
            };
        last_key.clone_into(usual_key);
        if !is_whole {
            return Err(Problem::CutRecord.at(line.number));
        }
        // An array's own record sums up tasks that each have theirs.
        if kind == ENDED && !job.contains("[]") {
            jobs.add(line.number, &Record { id: job, ..record(pairs) })?;
        }
    }
    Ok(Format::PbsAccounting)
}

pub fn is_record(line: &str) -> bool {
    split(line).is_some()
}

fn split(line: &str) -> Option<(u8, &str, &str)> {
    let mut parts = line.splitn(4, ';');
    let (date, kind, job, pairs) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let is_date =
        date.starts_with(|c: char| c.is_ascii_digit()) && date.contains('/') && date.contains(':');
    let &[kind] = kind.as_bytes() else { return None };
    (is_date && kind.is_ascii_alphabetic()).then_some((kind, job, pairs))
}

fn last_pair(pairs: &str) -> (&str, &str) {
    pairs.rsplit(' ').next().and_then(|pair| pair.split_once('=')).unwrap_or_default()
}

fn is_whole_clock(text: &str) -> bool {
    matches!(text.as_bytes(), [.., b':', _, _, b':', _, _])
}

fn record(pairs: &str) -> Record<'_> {
    let [
        user,
        account,
        group,
        queue,
        name,
        created,
        queued,
        start,
        end,
        used,
        hosts,
        ncpus,
        procs,
        nodes,
        mem,
        pmem,
        walltime,
        ngpus,
        exec_gpus,
    ] = values(
        pairs,
        [
            "user",
            "account",
            "group",
            "queue",
            "jobname",
            "ctime",
            "qtime",
            "start",
            "end",
            "resources_used.walltime",
            "exec_host",
            "Resource_List.ncpus",
            "Resource_List.procs",
            "Resource_List.nodes",
            "Resource_List.mem",
            "Resource_List.pmem",
            "Resource_List.walltime",
            "Resource_List.ngpus",
            "exec_gpus",
        ],
    );
    let time = |text: &str| text.parse().ok().filter(|&time: &i64| time > 0);
    let mib = |size| memory_mib(size, Some(MIB_PER_BYTE), &mut Style::of_programs());
    // Torque gives one place in `exec_host` to a job that asks by `ncpus`, hence the larger.
    let placed =
        cores_on_hosts(hosts).or_else(|| in_request(nodes, "ppn=", 1)).or(procs.parse().ok());
    let mut host_names: Vec<&str> =
        hosts.split('+').filter_map(|place| Some(place.split_once('/')?.0)).collect();
    host_names.sort_unstable();
    host_names.dedup();
    let node_count = Some(host_names.len() as u32)
        .filter(|count| *count > 0)
        .or_else(|| in_request(nodes, "nodes=", 1));
    let placed_gpus = (!exec_gpus.is_empty()).then(|| exec_gpus.split('+').count() as u32);
    Record {
        time_limit: duration(walltime, None, &mut Style::of_programs()).ok(),
        gpus: ngpus.parse().ok().or(placed_gpus).max(in_request(nodes, "gpus=", 0)).map(f64::from),
        nodes: node_count.map(f64::from),
        host: host_names.first().copied().unwrap_or_default(),
        submit: time(queued).or(time(created)),
        start: time(start),
        end: time(end),
        run_time: duration(used, None, &mut Style::of_programs()).ok(),
        cores: placed.max(ncpus.parse().ok()).map(f64::from),
        memory: match (mem, pmem) {
            ("", "") => Memory::NotGiven,
            ("", size) => mib(size).map_or(Memory::Unclear, Memory::PerCore),
            (size, _) => mib(size).map_or(Memory::Unclear, Memory::PerJob),
        },
        owner: user,
        group: first_given(&[account, group, queue]),
        name,
        no_sign_of_start: time(start).is_none(),
        ..Record::default()
    }
}

/// Counts the cores in Torque's `n1/0+n1/1` or `n1/0-3,8`, or in PBS's `n1/0*4`.
fn cores_on_hosts(hosts: &str) -> Option<u32> {
    total(hosts, '+', |host| {
        let (_, places) = host.split_once('/')?;
        if let Some((_, cores)) = places.split_once('*') {
            return cores.parse().ok();
        }
        cores_in(places)
    })
}

/// Sums one term over the nodes of a request such as `2:ppn=8:gpus=1+n7:ppn=4`.
fn in_request(request: &str, key: &str, unless_given: u32) -> Option<u32> {
    total(request, '+', |part| {
        let mut terms = part.split([':', '#']);
        let nodes: u32 = terms.next().filter(|term| !term.is_empty())?.parse().unwrap_or(1);
        let each = terms.find_map(|term| term.strip_prefix(key));
        nodes.checked_mul(each.map_or(Some(unless_given), |each| each.parse().ok())?)
    })
}
