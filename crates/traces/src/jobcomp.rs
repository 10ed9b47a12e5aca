//! Slurm's `jobcomp/filetxt` log: a line of `Key=Value` pairs for each job.

use polder_formats::jobcomp::{LoggedRun, jobcomp_run};
use polder_formats::value::{Style, moment};

use crate::collect::{Collector, Tally, ZONELESS_NOTE};
use crate::detect::is_title;
use crate::record::Record;
use crate::slurm::{is_no_node, tres_gpus, tres_memory};
use crate::source::{Line, Lines};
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
            (record.submit, record.lacks_submit) = (record.start, true);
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

fn record<'a>(line: &'a str, style: &mut Style) -> Option<Record<'a>> {
    let LoggedRun {
        id,
        user,
        group,
        name,
        start,
        end,
        cores,
        node_count,
        nodes,
        submit,
        tres,
        time_limit,
        ..
    } = jobcomp_run(line)?;
    let [submit, start, end] = [submit, start, end].map(|time| moment(time, None, style).ok());
    let never_started = is_no_node(nodes) || cores == "0";
    Some(Record {
        submit,
        start,
        end: end.filter(|_| !never_started),
        cores: cores.parse().ok(),
        gpus: tres_gpus(tres),
        nodes: node_count.parse().ok(),
        time_limit: time_limit.parse().ok().map(|minutes: f64| minutes * 60.0),
        id,
        host: nodes,
        memory: tres_memory(tres),
        owner: user,
        group,
        name,
        no_sign_of_start: never_started,
        ..Record::default()
    })
}
