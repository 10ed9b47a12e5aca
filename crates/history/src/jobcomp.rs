//! Slurm's `jobcomp/filetxt` log: a line of `Key=Value` pairs for each job.

use crate::collect::{Collector, Tally, ZONELESS_NOTE};
use crate::detect::is_title;
use crate::pairs::values;
use crate::record::{Record, first_given};
use crate::slurm::{is_no_node, tres_memory, without_id};
use crate::source::Lines;
use crate::value::{Style, moment};
use crate::{Format, TraceError};

pub fn read(lines: &mut Lines<'_>, jobs: &mut Collector) -> Result<Format, TraceError> {
    let mut style = Style::of_programs();
    let mut without_submit = Tally::default();
    let mut began = false;
    let mut is_new_log = false;
    while let Some(line) = lines.next()? {
        let text = line.text.trim();
        began |= text.starts_with("JobId=") || !is_title(text);
        if !began || text.starts_with('#') {
            continue;
        }
        // Old versions stop at the working directory; newer ones go on to the exit code.
        is_new_log |= text.contains(" ReservationName=");
        let exit_code = text.rsplit_once(" ExitCode=").map_or("", |(_, code)| code);
        let is_cut = is_new_log && !line.has_end && !exit_code.contains(':');
        let Some(mut record) = record(text, &mut style).filter(|_| !is_cut) else {
            jobs.incomplete(line.number, line.has_end)?;
            continue;
        };
        if !is_new_log {
            without_submit.add(line.number);
            record.submit = record.start;
        }
        jobs.add(line.number, &record)?;
    }
    jobs.note_tally("The start time stands in where there is no submit time", &without_submit);
    if style.saw_zoneless_time {
        jobs.note(ZONELESS_NOTE);
    }
    Ok(Format::SlurmJobcomp)
}

pub fn is_record(line: &str) -> bool {
    line.starts_with("JobId=") && line.contains(" UserId=") && !line.contains(" JobName=")
}

/// One line of the log, with its times as they are written.
pub struct LoggedRun<'a> {
    pub user: &'a str,
    /// Its account, or else its partition.
    pub group: &'a str,
    pub name: &'a str,
    pub state: &'a str,
    pub start: &'a str,
    pub end: &'a str,
    pub cores: &'a str,
    pub node_count: &'a str,
    nodes: &'a str,
    submit: &'a str,
    tres: &'a str,
}

pub fn jobcomp_run(line: &str) -> Option<LoggedRun<'_>> {
    // The name and the working directory are users' text, unquoted, and may imitate other pairs.
    // So each part is cut out at the keys around it.
    let (identity, rest) = line.split_once(" Name=")?;
    let (name, rest) = rest.rsplit_once(" JobState=")?;
    let (run, rest) = rest.split_once(" WorkDir=")?;
    let accounting = rest.rsplit_once(" ReservationName=").map_or("", |(_, after)| after);

    let [user] = values(identity, ["UserId"]);
    let [partition, start, end, nodes, node_count, cores] =
        values(run, ["Partition", "StartTime", "EndTime", "NodeList", "NodeCnt", "ProcCnt"]);
    let [tres, account, submit] = values(accounting, ["Tres", "Account", "SubmitTime"]);
    let (user, group) = (without_id(user), first_given(&[account, partition]));
    let state = run.split(' ').next()?;
    Some(LoggedRun { user, group, name, state, start, end, cores, node_count, nodes, submit, tres })
}

fn record<'a>(line: &'a str, style: &mut Style) -> Option<Record<'a>> {
    let LoggedRun { user, group, name, start, end, cores, nodes, submit, tres, .. } =
        jobcomp_run(line)?;
    let [submit, start, end] = [submit, start, end].map(|time| moment(time, None, style).ok());
    let never_started = is_no_node(nodes) || cores == "0";
    Some(Record {
        submit,
        start,
        end: end.filter(|_| !never_started),
        cores: cores.parse().ok(),
        memory: tres_memory(tres),
        owner: user,
        group,
        name,
        no_sign_of_start: never_started,
        ..Record::default()
    })
}
