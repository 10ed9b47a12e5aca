//! Says what each cause of failure means, whose it is, and what to do next.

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

pub fn failure_group(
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
                format!("polder job tail {job} {first}; mend it, then {}", retry(" --dir DIR")),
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
