//! Slurm's `jobcomp/filetxt` log: a line of `Key=Value` pairs for each job.

use crate::collect::{Collector, Tally, ZONELESS_NOTE};
use crate::detect::is_title;
use crate::pairs::values;
use crate::record::{Record, first_given};
use crate::slurm::{is_no_node, tres_memory, without_id};
use crate::source::{Line, Lines};
use crate::value::{Style, moment};
use crate::{Format, TraceError};

pub fn read(lines: &mut Lines<'_>, jobs: &mut Collector) -> Result<Format, TraceError> {
    let mut log = Log { style: Style::of_programs(), ..Log::default() };
    let mut began = false;
    let mut open: Option<Line<'static>> = None;
    while let Some(Line { number, text, has_end }) = lines.next()? {
        let text = text.trim();
        began |= text.starts_with("JobId=") || !is_title(text);
        // A name or a working directory may hold line breaks.
        if let Some(open) = open.as_mut().filter(|open| log.is_continued(&open.text, text)) {
            open.text.to_mut().extend(["\n", text]);
            open.has_end = has_end;
        } else if began && !text.starts_with('#') {
            let next = Line { number, text: text.to_owned().into(), has_end };
            open.replace(next).map_or(Ok(()), |line| log.add(&line, jobs))?;
        }
    }
    open.map_or(Ok(()), |line| log.add(&line, jobs))?;
    jobs.note_tally("The start time stands in where there is no submit time", &log.without_submit);
    if log.style.saw_zoneless_time {
        jobs.note(ZONELESS_NOTE);
    }
    Ok(Format::SlurmJobcomp)
}

#[derive(Default)]
struct Log {
    style: Style,
    without_submit: Tally,
    /// Old versions stop at the working directory; newer ones go on to the exit code.
    is_new: bool,
}

impl Log {
    fn is_continued(&self, record: &str, next_line: &str) -> bool {
        const MAX_CONTINUED_BYTES: usize = 16 << 10;
        let may_go_on = || {
            self.is_new || next_line.contains(" ReservationName=") || !record.contains(" WorkDir=")
        };
        !next_line.starts_with("JobId=")
            && !next_line.contains(" UserId=")
            && record.starts_with("JobId=")
            && record.len() < MAX_CONTINUED_BYTES
            && !has_exit_code(record)
            && may_go_on()
    }

    fn add(&mut self, line: &Line<'_>, jobs: &mut Collector) -> Result<(), TraceError> {
        self.is_new |= line.text.contains(" ReservationName=");
        let is_cut = self.is_new && !line.has_end && !has_exit_code(&line.text);
        let Some(mut record) = record(&line.text, &mut self.style).filter(|_| !is_cut) else {
            return jobs.incomplete(line.number, line.has_end);
        };
        if !self.is_new {
            self.without_submit.add(line.number);
            record.submit = record.start;
        }
        jobs.add(line.number, &record)
    }
}

fn has_exit_code(record: &str) -> bool {
    record.rsplit_once(" ExitCode=").is_some_and(|(_, code)| code.contains(':'))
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
    // The name, the working directory and the WcKey are users' text, unquoted, and may imitate
    // other pairs. So Slurm's own parts are known by their whole run of keys.
    let (identity, rest) = line.split_once(" Name=")?;
    let (name, rest) =
        split_at_only(rest, " JobState=", [" StartTime=", " ProcCnt=", " WorkDir="])?;
    let (run, rest) = rest.split_once(" WorkDir=")?;
    let accounting = match rest.contains(" SubmitTime=") && rest.contains(" ReservationName=") {
        true => split_at_only(rest, " ReservationName=", [" Account=", " QOS=", " WcKey="])?.1,
        false => "",
    };
    let (accounting, times) = accounting.split_once(" WcKey=").unwrap_or_default();

    let [user] = values(identity, ["UserId"]);
    let [partition, start, end, nodes, node_count, cores] =
        values(run, ["Partition", "StartTime", "EndTime", "NodeList", "NodeCnt", "ProcCnt"]);
    let [tres, account] = values(accounting, ["Tres", "Account"]);
    let submit = times.rsplit_once(" SubmitTime=").and_then(|(_, rest)| rest.split(' ').next());
    let submit = submit.unwrap_or_default();
    let (user, group) = (without_id(user), first_given(&[account, partition]));
    let state = run.split(' ').next()?;
    Some(LoggedRun { user, group, name, state, start, end, cores, node_count, nodes, submit, tres })
}

/// Splits at the one `key` that `followers` come after. With several, either could be the real one.
fn split_at_only<'a>(text: &'a str, key: &str, followers: [&str; 3]) -> Option<(&'a str, &'a str)> {
    let mut places = text.match_indices(key).map(|(place, _)| place).filter(|place| {
        let part = text[place + key.len()..].split(key).next().unwrap_or_default();
        followers.iter().try_fold(part, |rest, key| Some(rest.split_once(key)?.1)).is_some()
    });
    let place = places.next().filter(|_| places.next().is_none())?;
    Some((&text[..place], &text[place + key.len()..]))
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
