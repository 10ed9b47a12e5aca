//! How a section ended, as its wrapper or the batch system tells it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use polder_model::printable;

use crate::backend::Overrun;
use crate::plain_line;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_RESULT_BYTES: u64 = 16 << 10;
const MAX_LINE_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The command ended with a status other than 0, or by a signal.
    Exit,
    Memory,
    Disk,
    WallTime,
    CpuTime,
    /// Its archive was too large.
    OutputSize,
    /// Its archive could not be put where it should go.
    Destination,
    /// One of its inputs is no longer there.
    Input,
    /// The workers could not run it, or could not send its output.
    Worker,
    /// It left the batch system without ending.
    Removed,
    Killed,
    /// It was not started, since the job's undelivered outputs were over the user's quota.
    Quota,
    /// It was not started, since a job that comes before it failed.
    Dependency,
    /// Another file has taken the place of its accepted output.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub wall_seconds: u64,
    pub cpu_seconds: f64,
    /// The highest sample. Absent if the section ended before the first.
    pub memory_mib: Option<u64>,
}

/// What the wrapper wrote: lines of `key=value`, an empty line, then the end of a log.
#[derive(Debug, Default, PartialEq)]
pub struct SectionOutcome {
    /// Of the command, or of the worker.
    pub failure: Option<Failure>,
    pub usage: Option<Usage>,
    pub uploaded_bytes: Option<u64>,
    /// Whether it was uploaded under its other name.
    pub is_renamed: bool,
    pub upload_error: Option<String>,
    pub log_tail: Vec<String>,
}

impl Failure {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, exit_code: None, detail: detail.into() }
    }

    pub fn of_hold(limit: Option<Overrun>, reason: String) -> Self {
        let cause = match limit {
            Some(Overrun::Memory) => Cause::Memory,
            Some(Overrun::Disk) => Cause::Disk,
            Some(Overrun::WallTime) => Cause::WallTime,
            Some(Overrun::CpuTime) => Cause::CpuTime,
            Some(Overrun::Output) => Cause::OutputSize,
            // Only the path of the file that could not be sent tells.
            None if reason.contains("/inputs/") => Cause::Input,
            None => Cause::Worker,
        };
        Self::new(cause, reason)
    }
}

impl SectionOutcome {
    /// A result that is absent or garbled is a failure of the worker.
    pub fn read(path: &Path) -> Self {
        let mut bytes = Vec::new();
        if path.symlink_metadata().is_ok_and(|it| it.is_file()) {
            let _ =
                File::open(path).and_then(|it| it.take(MAX_RESULT_BYTES).read_to_end(&mut bytes));
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::parse("")
    }

    fn parse(text: &str) -> Self {
        let (head, log) = text.split_once("\n\n").unwrap_or((text, ""));
        let field = |key: &str| {
            let value = head.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.map(str::trim).filter(|value| !value.is_empty())
        };
        let number = |key| field(key).and_then(|value| value.parse::<u64>().ok());
        let limit = match field("overrun") {
            Some("memory") => Some(Cause::Memory),
            Some("disk") => Some(Cause::Disk),
            Some("wall") => Some(Cause::WallTime),
            Some("cpu") => Some(Cause::CpuTime),
            Some("output") => Some(Cause::OutputSize),
            _ => None,
        };
        let failure = match (field("fault"), limit, number("exit").map(u8::try_from)) {
            (Some(fault), ..) => Some(Failure::new(Cause::Worker, one_line(fault))),
            (_, Some(limit), _) => Some(Failure::new(limit, "")),
            (.., Some(Ok(0))) => None,
            (.., Some(Ok(code))) => {
                Some(Failure { exit_code: Some(code), ..Failure::new(Cause::Exit, "") })
            }
            _ => Some(match field("lost_input") {
                Some(name) => Failure::new(Cause::Input, one_line(name)),
                None => Failure::new(Cause::Worker, "the section's wrapper left no result"),
            }),
        };
        // The shell's `times` gives user and system time as in `1m2.50s 0m0.25s`.
        let seconds = |time: &str| {
            let (minutes, seconds) = time.strip_suffix('s')?.split_once('m')?;
            let seconds =
                seconds.replace(',', ".").parse::<f64>().ok().filter(|it| it.abs() < 1e9)?;
            Some(f64::from(minutes.parse::<u32>().ok()?) * 60.0 + seconds)
        };
        let waited_for: f64 = field("times").unwrap_or("").split(' ').filter_map(seconds).sum();
        let usage = number("wall").map(|wall_seconds| Usage {
            wall_seconds,
            cpu_seconds: waited_for.max(number("cpu").unwrap_or(0) as f64),
            memory_mib: number("memory_kib").filter(|it| *it > 0).map(|it| it.div_ceil(1024)),
        });
        Self {
            failure,
            usage,
            uploaded_bytes: number("uploaded"),
            is_renamed: field("renamed").is_some(),
            upload_error: field("upload_error").map(one_line),
            log_tail: log.lines().map(|line| one_line(&plain_line(line))).collect(),
        }
    }
}

fn one_line(text: &str) -> String {
    printable(&text.trim_end().replace('\t', "    ")).chars().take(MAX_LINE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_limit_outranks_the_exit_code_and_a_log_cannot_forge_a_field() {
        let outcome = SectionOutcome::parse(
            "exit=143\noverrun=memory\nwall=70\ntimes=1m2.50s 0m0,25s\nmemory_kib=2049\n\nfault=x\n1%\r\x1b[2J9%\n",
        );
        assert_eq!(outcome.failure, Some(Failure::new(Cause::Memory, "")));
        let usage = Usage { wall_seconds: 70, cpu_seconds: 62.75, memory_mib: Some(3) };
        assert_eq!(outcome.usage, Some(usage));
        assert_eq!(outcome.log_tail, ["fault=x", "9%"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_exit_0_is_a_success(text in "(exit=|wall=|times=|NaN|inf|[1-9ms \n]){0,20}") {
            let outcome = SectionOutcome::parse(&text);
            prop_assert!(outcome.failure.is_some());
            prop_assert!(outcome.usage.is_none_or(|usage| usage.cpu_seconds.is_finite()));
        }
    }
}
