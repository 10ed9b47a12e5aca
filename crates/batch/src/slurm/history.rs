//! Reads recently finished jobs from the accounting database, or else from the jobcomp file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use polder_formats::jobcomp::jobcomp_run;
use polder_formats::slurm::moment;
use polder_model::{FinishedJob, Seconds, Timestamp};
use polder_process::{CallError, Clock, SystemClock, failed};
use polder_tools::Tools;
use polder_tools::slurm::{Config, date, in_utc};

use crate::cluster::Classifier;

/// A long query loads the database, and would not end within the timeout at a large site.
const LONGEST_QUERY: Seconds = Seconds::days(3);
/// Some 70,000 jobs.
const JOBCOMP_TAIL_BYTES: u64 = 32 << 20;
/// A job that was cancelled or lost its node says nothing of its kind.
const ENDED_BY_ITSELF: [&str; 4] = ["COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"];
const COLUMNS: &str = "Start,End,AllocCPUS,NNodes,User,Partition,Account,JobName";

pub(super) fn finished_jobs(
    tools: &Tools,
    since: Timestamp,
) -> Result<Vec<FinishedJob>, CallError> {
    let config = Config::read(tools)?;
    match (config.has_database().then(|| from_sacct(tools, since)), config.jobcomp_file()) {
        (None | Some(Err(_)), Some(file)) => {
            from_jobcomp(file).map_err(|error| failed(format!("cannot read {file}: {error}")))
        }
        (Some(answer), _) => answer,
        (None, None) => Ok(Vec::new()),
    }
}

pub(super) fn has_ended(tools: &Tools, id: &str) -> bool {
    let jobs = format!("--jobs={id}");
    let ends = in_utc(tools, "sacct", &["-X", "-n", "-P", "-o", "End", &jobs]).unwrap_or_default();
    !ends.is_empty() && ends.lines().all(|end| moment(end).is_some())
}

fn finished(
    classifier: &mut Classifier,
    [user, group, name]: [&str; 3],
    [cpus, nodes]: [&str; 2],
    (started, ended): (Timestamp, Timestamp),
) -> Option<FinishedJob> {
    let [cpus, nodes] = [cpus, nodes].map(|it| it.parse::<u32>().ok().filter(|it| *it > 0));
    let class = classifier.class(user, group, name, cpus?.div_ceil(nodes?));
    (started <= ended).then_some(FinishedJob { class, ended, run_time: ended - started })
}

fn from_sacct(tools: &Tools, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
    let now = SystemClock.now();
    let back = (now - since).clamp(Seconds(1), LONGEST_QUERY);
    let (start, end, states) = (date(now - back), date(now), ENDED_BY_ITSELF.join(","));
    let arguments = [
        "-a",
        "-X",
        "-n",
        "-P",
        "--noconvert",
        "--delimiter=\x1f",
        "-S",
        &start,
        "-E",
        &end,
        "-s",
        &states,
        "-o",
        COLUMNS,
    ];
    let (text, mut classifier) = (in_utc(tools, "sacct", &arguments)?, Classifier::default());
    let read = |line: &str| {
        let cells: Vec<_> = line.splitn(8, '\x1f').collect();
        let [start, end, cpus, nodes, user, partition, account, name] = cells[..] else {
            return None;
        };
        let group = if account.is_empty() { partition } else { account };
        finished(
            &mut classifier,
            [user, group, name],
            [cpus, nodes],
            moment(start).zip(moment(end))?,
        )
    };
    Ok(text.lines().filter_map(read).collect())
}

/// The whole lines among a file's last bytes.
pub(super) fn tail(path: &str, most: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.take(most).read_to_end(&mut bytes)?;
    let after_line_end = |end: Option<usize>| end.map_or(0, |end| end + 1);
    bytes.truncate(after_line_end(memchr::memrchr(b'\n', &bytes)));
    bytes.drain(..after_line_end(memchr::memchr(b'\n', &bytes).filter(|_| start > 0)));
    Ok(bytes)
}

fn from_jobcomp(path: &str) -> io::Result<Vec<FinishedJob>> {
    let bytes = tail(path, JOBCOMP_TAIL_BYTES)?;
    let (zone, mut classifier) = (TimeZone::system(), Classifier::default());
    // The log is in the controller's local time, unless its environment asks for seconds.
    let time = |text: &str| {
        let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        moment(text).or_else(|| Some(Timestamp(local()?.as_second())))
    };
    let read = |line: &str| {
        let run = jobcomp_run(line)
            .filter(|it| line.starts_with("JobId=") && ENDED_BY_ITSELF.contains(&it.state))?;
        let times = time(run.start).zip(time(run.end))?;
        finished(
            &mut classifier,
            [run.user, run.group, run.name],
            [run.cores, run.node_count],
            times,
        )
    };
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(read).collect())
}
