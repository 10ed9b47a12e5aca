//! What a managed machine is doing, and why it is not woken or put to sleep.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{DowntimeCause, Name, Seconds, printable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum MachineState {
    Busy,
    /// A person is using it.
    InUse,
    Idle {
        why: StaysAwake,
    },
    /// It is closed, and has been told to sleep.
    Stopping,
    /// `why` is absent when no job needs it.
    Asleep {
        why: Option<StaysAsleep>,
    },
    Booting {
        for_s: Seconds,
        tries: u32,
    },
    /// It has joined the pool, but does not yet take the jobs that it was woken for.
    Opening,
    Switching {
        to: Name,
    },
    /// It was awake, and the pool's list of nodes is in doubt.
    Unknown,
}

impl fmt::Display for MachineState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str("awake, and running jobs"),
            Self::InUse => f.write_str("awake, and a person is using it"),
            Self::Idle { why } => write!(f, "idle, and stays awake: {why}"),
            Self::Stopping => f.write_str("going to sleep"),
            Self::Asleep { why: None } => f.write_str("asleep; no waiting job needs it"),
            Self::Asleep { why: Some(why) } => write!(f, "asleep, and not woken: {why}"),
            Self::Booting { for_s, tries: ..=1 } => write!(f, "booting for {for_s}"),
            Self::Booting { for_s, tries } => write!(f, "woken {for_s} ago (attempt {tries})"),
            Self::Opening => f.write_str("awake, and about to take jobs"),
            Self::Switching { to } => write!(f, "switching to {}", printable(to)),
            Self::Unknown => f.write_str("not listed, while the data is stale"),
        }
    }
}

/// Why an idle machine is not put to sleep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StaysAwake {
    SiteSleeps,
    /// Waiting jobs fit it.
    Wanted,
    /// It is drained, held or closed, and not by the power lever.
    DrainedOrHeld,
    /// Another installation of polder has closed it, and this one will not reopen it.
    ClosedByAnother {
        owner: Name,
    },
    MayHidePerson,
    /// It ignored polder's calls, and was then started by other means.
    FailedToWake {
        remaining_s: Seconds,
    },
    /// Most of the machines that polder has called lately did not come up.
    OthersFailedToWake,
    CannotWake {
        why: StaysAsleep,
    },
    Calendar {
        name: Name,
    },
    IdleTime {
        for_s: Seconds,
        of_s: Seconds,
    },
    Uptime {
        for_s: Seconds,
        of_s: Seconds,
    },
    Spare,
    /// Its last order failed.
    FailedToSleep {
        remaining_s: Seconds,
    },
    RateLimit,
    StaleData,
    Paused,
    NoLoop,
}

impl fmt::Display for StaysAwake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SiteSleeps => f.write_str("sleeping is left to the site's own tool"),
            Self::Wanted => f.write_str("waiting jobs fit it"),
            Self::OthersFailedToWake => f.write_str("other machines that polder put to sleep have not woken"),
            Self::DrainedOrHeld => f.write_str("it is drained, held or closed"),
            Self::ClosedByAnother { owner } => {
                let next_step = "if that one is gone, undo its drain by hand";
                write!(f, "another polder, {}, has closed it; {next_step}", printable(owner))
            }
            Self::MayHidePerson => f.write_str(
                "its keyboard cannot be seen; see `polder check`, or for servers set keyboard_idle = 0",
            ),
            Self::FailedToWake { remaining_s } => write!(
                f,
                "it did not come up when last called; mend that before it sleeps again in {remaining_s}"
            ),
            Self::CannotWake { why } => write!(f, "it could not be woken again, as {why}"),
            Self::Calendar { name } => write!(f, "the calendar {name:?} applies"),
            Self::IdleTime { for_s, of_s } => write!(f, "idle for {for_s} of {of_s}"),
            Self::Uptime { for_s, of_s } => write!(f, "up for {for_s} of {of_s}"),
            Self::Spare => f.write_str("it is a warm spare"),
            Self::FailedToSleep { remaining_s } => {
                write!(f, "it did not go down when last told to; the next try is in {remaining_s}")
            }
            Self::RateLimit => f.write_str("power.max_sleeps_per_minute is reached"),
            Self::StaleData => f.write_str("the data is stale"),
            Self::Paused => f.write_str("polder is paused; run `polder resume`"),
            Self::NoLoop => f.write_str("polder would put it to sleep or switch it, but has not acted"),
        }
    }
}

/// Why a machine is not woken or switched, though jobs may wait for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StaysAsleep {
    /// It did not join the pool when called.
    SetAside {
        remaining_s: Seconds,
    },
    NoMac,
    NoBmc,
    NothingKnown,
    /// A rate limit of zero, with its key.
    TurnedOff {
        key: Name,
    },
    /// Someone else was draining it when it was last seen.
    WasDrained,
    Downtime {
        cause: DowntimeCause,
    },
    StillStopping,
    Calendar {
        name: Name,
    },
    /// The jobs need another personality, and the machines that have to keep theirs.
    Reserve {
        personality: Name,
    },
    JustSwitched {
        remaining_s: Seconds,
    },
    JobPriority {
        priority: i64,
        least: i64,
    },
    UserPriority {
        priority: f64,
        most: f64,
    },
    NotWaitedEnough {
        remaining_s: Seconds,
        can_flock: bool,
    },
    /// Machines stood idle for these jobs, and the scheduler did not use them.
    Unused {
        remaining_s: Seconds,
    },
    RateLimit,
    StaleData,
    Paused,
    NoLoop,
}

impl fmt::Display for StaysAsleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetAside { remaining_s } => {
                write!(f, "it did not come up when called, and is set aside for {remaining_s}")
            }
            Self::NoMac => f.write_str("its MAC address is not known; list it in power.inventory_files"),
            Self::NoBmc => f.write_str("its BMC is not known; list it in power.inventory_files"),
            Self::TurnedOff { key } => write!(f, "{key} is 0"),
            Self::NothingKnown => f.write_str(
                "what it offers is not known; start it once, or list its cores in power.inventory_files",
            ),
            Self::WasDrained => f.write_str("someone else was draining it when it was last seen"),
            Self::Downtime { cause } => write!(f, "it is closed for {cause}"),
            Self::StillStopping => f.write_str("it has only just been told to sleep"),
            Self::Calendar { name } => write!(f, "the calendar {name:?} applies"),
            Self::Reserve { personality } => {
                write!(f, "{} is down to its reserve of machines", printable(personality))
            }
            Self::JustSwitched { remaining_s } => {
                write!(f, "it keeps its personality for another {remaining_s}")
            }
            Self::JobPriority { priority, least } => {
                write!(f, "job priority {priority} is under power.wake.min_job_priority, {least}")
            }
            Self::UserPriority { priority, most } => {
                write!(
                    f,
                    "user priority {priority:.0} is past power.wake.max_user_priority, {most}"
                )
            }
            Self::NotWaitedEnough { remaining_s, can_flock: true } => {
                write!(f, "flocking has another {remaining_s} to serve these jobs")
            }
            Self::NotWaitedEnough { remaining_s, .. } => {
                write!(f, "power.wake.after has another {remaining_s} to run")
            }
            Self::Unused { remaining_s } => write!(
                f,
                "the scheduler left machines unused that were free for these jobs; the next try is in {remaining_s}"
            ),
            Self::RateLimit => f.write_str("power.max_wakes_per_minute or max_switches_per_minute is reached"),
            Self::StaleData => f.write_str("no machine is switched while the data is stale"),
            Self::Paused => f.write_str("polder is paused; run `polder resume`"),
            Self::NoLoop => f.write_str("it is needed, but polder has not acted"),
        }
    }
}
