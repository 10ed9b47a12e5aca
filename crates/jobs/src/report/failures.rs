//! Says what each cause of failure means, whose it is, and what to do next.

use std::collections::BTreeMap;

use polder_model::{Megabytes, Seconds};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::record::{Failure, Limits};
use crate::{Cause, Numbers};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailureGroup {
    pub cause: Cause,
    pub exit_code: Option<u8>,
    pub fault: Fault,
    pub sections: Numbers,
    /// This and the log are of the first of the sections.
    pub what: String,
    /// The end of its standard error or, if that is empty, of its standard output.
    pub log_tail: Vec<String>,
    pub next: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    User,
    Farm,
}

/// Past so many different messages, the other sections that failed in the same way are put together.
const MAX_MESSAGES: usize = 8;
/// In lower case. The last line of a log that has one of these is taken for its error message.
const ERROR_WORDS: [&str; 9] =
    ["error", "exception", "fatal", "fail", "cannot", "can't", "no such", "not found", "denied"];

/// Gathers sections that failed for one cause, with one exit code and much the same message.
#[derive(Default)]
pub struct FailureGroups<'a>(BTreeMap<(Cause, Option<u8>), Vec<Alike<'a>>>);

struct Alike<'a> {
    /// Absent for the rest, whose messages differ.
    gist: Option<String>,
    /// These three are of the first of the sections.
    failure: Failure,
    limits: &'a Limits,
    log_tail: Vec<String>,
    sections: Vec<u32>,
}

impl<'a> FailureGroups<'a> {
    /// `log_tail` reads a file, and so is called only where it is needed.
    pub fn add(
        &mut self,
        section: u32,
        failure: Failure,
        limits: &'a Limits,
        log_tail: impl Fn() -> Vec<String>,
    ) {
        let gist = match failure.cause {
            Cause::Exit => gist_of(message_in(&log_tail())),
            Cause::Worker | Cause::Input | Cause::Destination => gist_of(&failure.detail),
            _ => String::new(),
        };
        let groups = self.0.entry((failure.cause, failure.exit_code)).or_default();
        match groups.iter_mut().find(|group| group.gist.as_ref().is_none_or(|it| *it == gist)) {
            Some(group) => group.sections.push(section),
            None => {
                let has_log = !matches!(
                    failure.cause,
                    Cause::Missing | Cause::Destination | Cause::Dependency | Cause::Quota
                );
                let log_tail = if has_log { log_tail() } else { Vec::new() };
                let gist = (groups.len() < MAX_MESSAGES).then_some(gist);
                groups.push(Alike { gist, failure, limits, log_tail, sections: vec![section] });
            }
        }
    }

    pub fn in_words(self, job: u64) -> Vec<FailureGroup> {
        let in_words = |Alike { gist, failure, limits, log_tail, sections }| {
            let is_mixed = gist.is_none() && sections.len() > 1;
            let mut group =
                failure_group(job, &failure, limits, Numbers::from_iter(sections), log_tail);
            if is_mixed {
                group.what += "; their messages may differ, and this is the first";
            }
            group
        };
        self.0.into_values().flatten().map(in_words).collect()
    }
}

fn message_in(log: &[String]) -> &str {
    let mut lines = log.iter().rev().filter(|line| !line.trim().is_empty());
    let is_error = |line: &&String| {
        let line = line.to_lowercase();
        ERROR_WORDS.iter().any(|word| line.contains(word))
    };
    lines.clone().find(is_error).or(lines.next()).map_or("", String::as_str)
}

/// Leaves out numbers and paths, which differ from section to section for one and the same error.
fn gist_of(message: &str) -> String {
    let is_fixed = |word: &&str| !word.contains(|c: char| c.is_ascii_digit() || c == '/');
    message.split_whitespace().filter(is_fixed).collect()
}

fn failure_group(
    job: u64,
    failure: &Failure,
    limits: &Limits,
    sections: Numbers,
    log_tail: Vec<String>,
) -> FailureGroup {
    let retry = |options: &str| format!("polder job retry {job}{options}");
    let size = |mib: u32| Megabytes(mib.into());
    let doubled = |option: &str, mib: u32| {
        retry(&format!(" --{option} {}", size(mib.saturating_mul(2)).to_string().replace(' ', "")))
    };
    let longer =
        |time: Seconds| retry(&format!(" --time {}", (time * 2).to_string().replace(' ', "")));
    let (what, next) = match failure.cause {
        Cause::Exit => {
            let first = sections.as_slice().first().unwrap_or(&1);
            (
                exit_in_words(failure.exit_code.unwrap_or(1)),
                format!("polder job tail {job} {first}; fix it, then {}", retry(" --dir DIR")),
            )
        }
        Cause::Memory => (
            format!("ran out of memory ({})", size(limits.memory_mib)),
            doubled("memory", limits.memory_mib),
        ),
        Cause::Disk => match limits.disk_mib {
            Some(mib) => (format!("ran out of disk ({})", size(mib)), doubled("disk", mib)),
            None => ("ran out of disk".into(), retry(" --disk SIZE")),
        },
        Cause::WallTime => {
            let next =
                if limits.is_wall_chosen { longer(limits.wall) } else { retry(" --class CLASS") };
            (format!("ran out of time ({})", limits.wall), next)
        }
        Cause::CpuTime => {
            (format!("ran out of CPU time ({})", limits.cpu), retry(" --class CLASS"))
        }
        Cause::OutputSize => (
            "left more than jobs.max_output to send back".into(),
            format!("have the command delete what you do not need, then {}", retry(" --dir DIR")),
        ),
        Cause::Destination => (
            "ran well, but the output could not be delivered".into(),
            format!("mend that and {}, or polder job fetch {job}", retry(" [--output DEST]")),
        ),
        Cause::Input => ("lost an input".into(), format!("put it back, then {}", retry(""))),
        Cause::Worker => ("could not be run by the workers".into(), retry("")),
        Cause::Removed => ("removed from the queue".into(), retry("")),
        Cause::Killed => ("killed by you".into(), retry("")),
        Cause::Quota => (
            "not started, since the outputs before them have nowhere to go".into(),
            format!("make room, then {}", retry("")),
        ),
        Cause::Dependency => ("not started".into(), "retry that job, and this one follows".into()),
        Cause::Missing => ("output missing: it was changed or replaced".into(), retry("")),
    };
    FailureGroup {
        cause: failure.cause,
        exit_code: failure.exit_code,
        fault: if matches!(failure.cause, Cause::Worker | Cause::Removed) {
            Fault::Farm
        } else {
            Fault::User
        },
        sections,
        what: if failure.detail.is_empty() { what } else { format!("{what}: {}", failure.detail) },
        log_tail,
        next,
    }
}

/// A shell reports a signal as 128 and its number.
fn exit_in_words(code: u8) -> String {
    let meaning = match code {
        126 => "the command could not be run",
        127 => "a command was not found",
        134 => "aborted",
        135 => "bus error",
        136 => "arithmetic error",
        137 => "killed, perhaps for memory",
        139 => "segmentation fault",
        143 => "terminated",
        _ => return format!("exit status {code}"),
    };
    format!("exit status {code} ({meaning})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_error_is_known_whatever_its_numbers_and_two_are_told_apart() {
        let gist = |log: &str| gist_of(message_in(&Vec::from_iter(log.lines().map(String::from))));
        let no_file = gist("OSError: cannot open /data/a.root at 12:01\nexiting");
        assert_eq!(
            no_file,
            gist("event 7\nOSError: cannot open /data/b.root at 12:02\nexiting\n ")
        );
        assert_ne!(no_file, gist("KeyError: 'pt'\nexiting"));
        assert_ne!(gist("bad calibration"), gist("disk is full"));
    }
}
