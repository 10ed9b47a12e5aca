//! The server's accounting logs, for forecasts and for `polder advise`. Only root on the server's
//! own host can read them.

use std::io;
use std::path::{Path, PathBuf};

use polder_formats::pairs::values;
use polder_model::{FinishedJob, Seconds, Timestamp};
use polder_process::{CallError, Clock, SystemClock, failed};

use super::records::Record;
use super::request::{self, Site};
use super::server::Flavour;
use super::{home, jobs};
use crate::History;
use crate::cluster::Classifier;

const MOST_BYTES: usize = 1 << 30;
/// Some 70,000 jobs.
const MOST_BYTES_TO_LEARN: usize = 64 << 20;
const LONGEST_TO_LEARN: Seconds = Seconds::days(3);
const REQUEST: [&str; 5] = [
    "Resource_List.select",
    "Resource_List.place",
    "Resource_List.nodes",
    "Resource_List.ncpus",
    "Resource_List.procs",
];

pub(super) fn folder() -> PathBuf {
    home::folder().join("server_priv/accounting")
}

pub(super) fn history(since: Timestamp) -> Result<History, CallError> {
    let source = folder().display().to_string();
    let (text, is_cut) = ends_since(&folder(), since, MOST_BYTES)
        .map_err(|error| failed(format!("cannot read {source}: {error}")))?;
    Ok(History { source, text, is_cut })
}

/// None, where the logs are out of reach. `polder check` says so.
pub(super) fn finished_jobs(
    flavour: Flavour,
    site: (&Site, &str),
    since: Timestamp,
) -> Vec<FinishedJob> {
    let since = since.max(SystemClock.now() - LONGEST_TO_LEARN);
    let (text, _) = ends_since(&folder(), since, MOST_BYTES_TO_LEARN).unwrap_or_default();
    let mut classifier = Classifier::default();
    let text = String::from_utf8_lossy(&text);
    text.lines().filter_map(|line| finished(line, flavour, site, &mut classifier)).collect()
}

/// `id` is without its server. Only the last day's logs are searched, as a person waits for this.
pub(super) fn has_ended(id: &str) -> bool {
    let since = SystemClock.now() - Seconds::days(1);
    let (text, _) = ends_since(&folder(), since, MOST_BYTES_TO_LEARN).unwrap_or_default();
    let is_it = |job: &str| job.split('.').next() == Some(id);
    String::from_utf8_lossy(&text).lines().any(|line| line.split(';').nth(2).is_some_and(is_it))
}

fn finished(
    line: &str,
    flavour: Flavour,
    site: (&Site, &str),
    classifier: &mut Classifier,
) -> Option<FinishedJob> {
    let (id, pairs) = line.splitn(3, ';').nth(2)?.split_once(';')?;
    let [user, queue, name, start, end, status] =
        values(pairs, ["user", "queue", "jobname", "start", "end", "Exit_status"]);
    let [start, end] = [start, end].map(|time| time.parse::<u32>().ok().filter(|time| *time > 0));
    let (start, ended) = (Timestamp(start?.into()), Timestamp(end?.into()));
    // A job that was deleted or lost its node says nothing of its kind. One that met its wall time does.
    let at_wall_time = if flavour == Flavour::Torque { -11 } else { -29 };
    let status = status.parse::<i32>().ok()?;
    // An array's own record sums up tasks that each have theirs.
    if id.contains("[]") || start > ended || !((0..256).contains(&status) || status == at_wall_time)
    {
        return None;
    }
    let mut job = Record::default();
    REQUEST.iter().zip(values(pairs, REQUEST)).for_each(|(key, value)| job.set([*key], value));
    let needs = match flavour {
        Flavour::Torque => request::of_torque(&job, ""),
        Flavour::OpenPbs => request::of_openpbs(&job, &[], site),
    };
    let class = jobs::class_of(classifier, [user, queue, name], &needs);
    Some(FinishedJob { class, ended, run_time: ended - start })
}

/// The records of jobs' ends, from the newest file back, and whether files are left out.
fn ends_since(folder: &Path, since: Timestamp, most: usize) -> io::Result<(Vec<u8>, bool)> {
    // Files are named for the server's local days.
    let since = since - Seconds::hours(12);
    let first_day =
        jiff::Timestamp::from_second(since.0).unwrap_or_default().strftime("%Y%m%d").to_string();
    let names = std::fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut days = names.collect::<io::Result<Vec<String>>>()?;
    days.retain(|name| {
        name.len() == first_day.len()
            && name.bytes().all(|byte| byte.is_ascii_digit())
            && *name >= first_day
    });
    days.sort();
    let mut text = Vec::new();
    while text.len() < most
        && let Some(day) = days.pop()
    {
        let log = std::fs::read(folder.join(day))?;
        let is_end = |line: &&[u8]| {
            line.ends_with(b"\n") && line.split(|byte| *byte == b';').nth(1) == Some(b"E")
        };
        text.extend(log.split_inclusive(|byte| *byte == b'\n').filter(is_end).flatten());
    }
    Ok((text, !days.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_jobs_that_ended_by_themselves_or_at_their_limit_are_learned() {
        let read = |flavour, id: &str, rest: &str| {
            let line = format!(
                "01/01/2026 10:00:00;E;{id};user=ann jobname=fit7 queue=q start=100 end=160 {rest}"
            );
            let job =
                finished(&line, flavour, (&Site::default(), "qlist"), &mut Classifier::default());
            job.map(|job| (job.class.cores, job.run_time.0))
        };
        let select = "Resource_List.select=2:ncpus=4";
        assert_eq!(
            read(Flavour::OpenPbs, "1.s", &format!("{select} Exit_status=1")),
            Some((4, 60))
        );
        assert_eq!(
            read(Flavour::OpenPbs, "1[2].s", &format!("{select} Exit_status=-29")),
            Some((4, 60))
        );
        assert_eq!(read(Flavour::OpenPbs, "1.s", &format!("{select} Exit_status=271")), None);
        assert_eq!(read(Flavour::OpenPbs, "1[].s", &format!("{select} Exit_status=0")), None);
        assert_eq!(
            read(Flavour::Torque, "1.s", "Resource_List.nodes=1:ppn=8 Exit_status=0"),
            Some((8, 60))
        );
    }
}
