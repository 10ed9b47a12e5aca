//! The summary, as it is printed and mailed.

use std::fmt;

use polder_model::{Megabytes, Seconds, count, printable, shell_word};

use super::{Counts, Fault, JobReport, JobState, MailReport, MailState, Renamed, SectionState};
use crate::record::Cause;
use crate::{BackendKind, Numbers};

pub(crate) fn stale_in_words(job: u64, stale: &Numbers) -> Option<String> {
    (!stale.as_slice().is_empty()).then(|| {
        format!(
            "{} of job {job} started before an earlier step was retried; \
             `polder job retry {job} {stale} --force` runs on the new results",
            stale.in_words()
        )
    })
}

impl JobReport {
    /// One line, which names the sections that failed.
    pub fn headline(&self) -> String {
        let Self { id, name, state, counts, .. } = self;
        let sections = self.failures.iter().flat_map(|group| group.sections.as_slice());
        let lacking: Numbers = sections.copied().collect();
        match state {
            JobState::Failed
                if self.failures.iter().all(|failure| failure.cause == Cause::Missing) =>
            {
                format!(
                    "Job {id} ({name}) ran, but has lost the output of {}: {counts}",
                    lacking.in_words()
                )
            }
            JobState::Failed => {
                format!("Job {id} ({name}) failed in {}: {counts}", lacking.in_words())
            }
            JobState::Killed => format!("Job {id} ({name}) was killed: {counts}"),
            _ => format!("Job {id} ({name}) is {state}: {counts}"),
        }
    }

    /// A request that fits what was measured, where the present one is far from it.
    fn advice(&self) -> Option<String> {
        let most = self.measured.filter(|_| self.state == JobState::Done)?.most;
        // The samples miss brief peaks and mapped files, and other machines are slower.
        let memory =
            most.memory_mib.map(|mib| (mib.min(1 << 40) * 3 / 2).max(1).next_multiple_of(256));
        let minutes = (most.wall_seconds / 30).max(1).next_multiple_of(10);
        let is_off =
            |fitting: u64, used: u64, asked: u64| fitting <= asked / 2 || used > asked / 10 * 9;
        let memory =
            memory.filter(|mib| is_off(*mib, most.memory_mib.unwrap_or(0), self.memory_mib.into()));
        let wall = self.wall_seconds.map(i64::unsigned_abs);
        let time = wall.filter(|wall| is_off(minutes.saturating_mul(60), most.wall_seconds, *wall));
        let options =
            memory.map(|mib| format!("--memory {}", Megabytes(mib).to_string().replace(' ', "")));
        let options: Vec<_> =
            options.into_iter().chain(time.map(|_| format!("--time {minutes}m"))).collect();
        (!options.is_empty())
            .then(|| format!("{} would fit a job like this better", options.join(" ")))
    }

    pub fn stale_in_words(&self) -> Option<String> {
        stale_in_words(self.id, &self.stale)
    }

    pub fn renamed_in_words(&self) -> Option<String> {
        let Renamed { sections, prefix } = self.renamed.as_ref()?;
        let (sections, Self { name, id, .. }) = (sections.in_words(), self);
        Some(format!("{prefix}-* for {sections}, since {name}-{id}-* may be another job's there"))
    }

    pub fn command_line(&self) -> String {
        let is_plain = |c: char| c.is_alphanumeric() || "./-_=:,+@%{}".contains(c);
        let word = |it: &String| {
            if !it.is_empty() && it.chars().all(is_plain) { it.clone() } else { shell_word(it) }
        };
        printable(&self.command.iter().map(word).collect::<Vec<_>>().join(" ")).into_owned()
    }
}

impl fmt::Display for JobReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}.", self.headline())?;
        let mut line = |label: &str, text: &str| writeln!(f, "  {label:9}{}", printable(text));
        line("Command", &self.command_line())?;
        let (cores, memory) = (count(self.cores, "core"), Megabytes(self.memory_mib.into()));
        let group = self.group.as_ref().map_or(String::new(), |group| format!(", group {group}"));
        let wall = self.wall_seconds.map_or(String::new(), |it| format!(", {}", Seconds(it)));
        line(
            "Request",
            &format!("{cores}, {memory}{wall}, class {}{group}, {}", self.class, self.way),
        )?;
        let others = self.site.given().into_iter().map(|(_, option)| option);
        let others = others.chain(self.after.iter().map(|job| format!("--after {job}")));
        let others: Vec<_> =
            others.chain(self.max_running.map(|it| format!("--max-running {it}"))).collect();
        if !others.is_empty() {
            line("Options", &others.join(" "))?;
        }
        line("Output", &self.output)?;
        if !self.gone.as_slice().is_empty() {
            let (gone, id) = (self.gone.in_words(), self.id);
            line(
                "Gone",
                &format!(
                    "the output of {gone} has been moved or deleted; `polder job retry {id} SECTIONS` makes it again"
                ),
            )?;
        }
        self.stale_in_words().iter().try_for_each(|stale| line("Stale", stale))?;
        if self.versions.len() > 1 {
            let used =
                (1..).zip(&self.versions).filter(|(_, it)| !it.sections.as_slice().is_empty());
            let used: Vec<_> =
                used.map(|(at, it)| format!("{at} for {}", it.sections.in_words())).collect();
            line("Version", &used.join("; "))?;
        }
        if let restarted @ [_, ..] = self.restarted.as_slice() {
            let bound = if restarted.len() > 1 && self.most_starts > 2 { "up to " } else { "" };
            let (sections, most) = (self.restarted.in_words(), self.most_starts);
            line("Restarts", &format!("{sections} took {bound}{most} attempts"))?;
        }
        self.renamed_in_words().iter().try_for_each(|names| line("Names", names))?;
        if let Some(measured) = &self.measured {
            let time = |seconds: f64| Seconds(seconds.round() as i64);
            let (median, most) = (measured.median, measured.most);
            let [wall, longest] = [median, most].map(|it| time(it.wall_seconds as f64));
            let total = time(measured.total_cpu_seconds);
            line("Time", &format!("median {wall}, longest {longest}; {total} of CPU in all"))?;
            if let (Some(median), Some(most)) = (median.memory_mib, most.memory_mib) {
                line("Memory", &format!("median {}, most {}", Megabytes(median), Megabytes(most)))?;
            }
        }
        self.advice().iter().try_for_each(|advice| line("Advice", advice))?;
        self.why_waiting.iter().try_for_each(|why| line("Waiting", why))?;
        if let Some(MailReport { to, state, error }) = &self.mail {
            let verb = match state {
                MailState::Pending => "yet to be sent",
                MailState::Sent => "sent",
                MailState::Failed => "not sent",
            };
            line(
                "Mail",
                &error
                    .iter()
                    .fold(format!("{verb} to {to}"), |text, error| format!("{text}: {error}")),
            )?;
        }
        for (fault, title) in
            [(Fault::User, "Errors in your job"), (Fault::Farm, "Faults of the farm")]
        {
            for (index, group) in
                self.failures.iter().filter(|failure| failure.fault == fault).enumerate()
            {
                if index == 0 {
                    writeln!(f, "\n{title}:")?;
                }
                writeln!(f, "  {}: {}", group.sections.in_words(), printable(&group.what))?;
                group
                    .log_tail
                    .iter()
                    .try_for_each(|line| writeln!(f, "    | {}", printable(line)))?;
                writeln!(f, "    Next: {}", group.next)?;
            }
        }
        Ok(())
    }
}

/// `7 of 10 sections done, 1 failed, 2 running`.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} done", self.done, count(self.total, "section"))?;
        let others = [
            (self.failed, SectionState::Failed),
            (self.missing, SectionState::Missing),
            (self.killed, SectionState::Killed),
            (self.running, SectionState::Running),
            (self.waiting, SectionState::Waiting),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, state)| write!(f, ", {count} {state}"))
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl fmt::Display for SectionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, f)
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            BackendKind::Local => "on this machine",
            BackendKind::HtCondor => "on HTCondor",
            BackendKind::Slurm => "on Slurm",
        })
    }
}
