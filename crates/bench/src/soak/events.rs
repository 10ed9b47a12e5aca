//! What became of the jobs, by the schedd's event log, which polder has no hand in.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// Each event is then followed by a 028 that names the machine, even if the job had not yet begun.
pub const CONFIG: &str = "EVENT_LOG_JOB_AD_INFORMATION_ATTRS = RemoteHost, NumShadowStarts\n";
/// A shadow notices at once that its connection was reset, unless the machine is very busy.
const NOTICED_WITHIN: SignedDuration = SignedDuration::from_secs(10);

/// The soak's own kill of a worker.
pub struct Kill {
    pub machine: String,
    pub from: Timestamp,
    pub until: Timestamp,
}

/// The first sign that a run of a job was cut off.
pub struct Eviction {
    job: String,
    machine: String,
    at: Timestamp,
}

#[derive(Default)]
pub struct Events {
    /// By job, the machine on which it ended with exit code 0.
    pub finished: BTreeMap<String, String>,
    pub evictions: Vec<Eviction>,
}

impl Events {
    pub fn read(log: &str, zone: &TimeZone) -> Result<Self> {
        let (mut events, mut cut_off) = (Self::default(), BTreeMap::new());
        for event in log.split("\n...\n").filter_map(|event| event.strip_prefix("028 (")) {
            let value = |name: &str| {
                let mut values = event.lines().filter_map(|line| line.split_once(" = "));
                values.find(|it| it.0.trim() == name).map_or("", |it| it.1.trim_matches('"'))
            };
            let (job, _) = event.split_once(") ").context("an event names no job")?;
            let machine = value("RemoteHost").split('@').nth(1).unwrap_or_default().to_owned();
            let run = (job, value("NumShadowStarts"));
            match value("TriggerEventTypeNumber") {
                "5" if value("ReturnValue") == "0" => {
                    events.finished.insert(job.to_owned(), machine);
                }
                // Evicted, a shadow's exception, held, disconnected, and not reconnected.
                "4" | "7" | "12" | "22" | "24" => {
                    let time: DateTime =
                        value("EventTime").parse().context("an event has no time")?;
                    let at = zone.to_timestamp(time)?;
                    cut_off.entry(run).or_insert(Eviction { job: job.to_owned(), machine, at });
                }
                // Reconnected.
                "23" => drop(cut_off.remove(&run)),
                _ => {}
            }
        }
        events.evictions = cut_off.into_values().collect();
        Ok(events)
    }
}

impl Eviction {
    pub fn is_due_to(&self, kill: &Kill) -> bool {
        self.machine == kill.machine
            && self.at.as_millisecond() >= kill.from.as_millisecond()
            && self.at.duration_since(kill.until) <= NOTICED_WITHIN
    }
}

impl fmt::Display for Eviction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {} was evicted from {:?} at {}", self.job, self.machine, self.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a kind of event, its second, and the job's run.
    fn read(rows: &[(u32, u32, u32)]) -> Events {
        let event = |(kind, second, run): &(u32, u32, u32)| {
            format!(
                "028 (001.000.000) 01/01 00:00:{second:02} Job ad information event triggered.\n\
                 EventTime = \"1970-01-01T00:00:{second:02}\"\n\
                 TriggerEventTypeNumber = {kind}\nNumShadowStarts = {run}\nReturnValue = 0\n\
                 RemoteHost = \"slot1_1@polder-w-1@vm1.cloud\"\n...\n"
            )
        };
        Events::read(&rows.iter().map(event).collect::<String>(), &TimeZone::UTC).unwrap()
    }

    #[test]
    fn a_kill_excuses_only_evictions_on_its_machine_just_after_it() {
        let events = read(&[(22, 20, 1), (24, 50, 1), (4, 50, 1), (4, 55, 2), (5, 59, 3)]);
        let excused = |machine: &str, second| {
            let at = Timestamp::from_second(second).unwrap();
            let kill = Kill { machine: machine.into(), from: at, until: at };
            events.evictions.iter().map(|eviction| eviction.is_due_to(&kill)).collect::<Vec<_>>()
        };
        assert_eq!(excused("polder-w-1", 20), [true, false]);
        for (machine, second) in [("n1.test", 20), ("polder-w-1", 21), ("polder-w-1", 9)] {
            assert_eq!(excused(machine, second), [false, false]);
        }
        assert_eq!(events.finished["001.000.000"], "polder-w-1");
    }

    #[test]
    fn a_job_that_is_reconnected_was_not_evicted() {
        assert!(read(&[(22, 1, 1), (23, 2, 1)]).evictions.is_empty());
        assert_eq!(read(&[(22, 1, 1), (23, 2, 1), (4, 30, 1)]).evictions[0].at.as_second(), 30);
    }
}
