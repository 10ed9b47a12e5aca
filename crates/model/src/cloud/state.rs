//! What a rented machine is doing, why it ends, and why none is rented for some jobs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Money, Name, Period, Seconds, count, printable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RentalState {
    /// Its cloud has not listed it yet.
    Ordered {
        for_s: Seconds,
    },
    Booting {
        for_s: Seconds,
    },
    Busy {
        jobs: usize,
    },
    Idle {
        for_s: Seconds,
    },
    /// A required machine that is up.
    Required,
    /// It takes no more jobs, and ends with its last.
    Retiring {
        jobs: usize,
    },
    /// Its cloud lists it, and the pool does not.
    NotInPool {
        for_s: Seconds,
    },
    /// Its cloud no longer lists it, which polder does not believe yet.
    NotListed {
        for_s: Seconds,
    },
    Ending,
    Stopped,
}

impl fmt::Display for RentalState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordered { for_s } => write!(f, "ordered {for_s} ago"),
            Self::Booting { for_s } => write!(f, "booting for {for_s}"),
            Self::Busy { jobs } => write!(f, "running {}", count(*jobs, "job")),
            Self::Idle { for_s } => write!(f, "idle for {for_s}"),
            Self::Required => f.write_str("up, for the workers to use"),
            Self::Retiring { jobs } => write!(f, "closed, and finishing {}", count(*jobs, "job")),
            Self::NotInPool { for_s } => write!(f, "missing from the pool for {for_s}"),
            Self::NotListed { for_s } => write!(f, "missing from its cloud's list for {for_s}"),
            Self::Ending => f.write_str("being stopped or deleted"),
            Self::Stopped => f.write_str("stopped, and kept to be started again"),
        }
    }
}

/// Why a rented machine is stopped, deleted or cleared from the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Idle,
    NeverJoined,
    LeftPool,
    /// It shut itself down, or its cloud stopped it.
    HasStopped,
    Preempted,
    Vanished,
    LifetimeOver,
    KeptLongEnough,
    Orphan,
    NotInConfig,
    /// An administrator ran `polder release`.
    Requested,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "it is idle, and no waiting job needs it",
            Self::NeverJoined => "it never joined the pool",
            Self::LeftPool => "it has left the pool, and no queue has a job on it",
            Self::HasStopped => "it has shut down",
            Self::Preempted => "its cloud took it back",
            Self::Vanished => "its cloud no longer has it",
            Self::LifetimeOver => "its lifetime is over",
            Self::KeptLongEnough => "it has been stopped for keep_stopped",
            Self::Orphan => "it has polder's label, but the journal did not know it",
            Self::NotInConfig => "the config no longer has it",
            Self::Requested => "`polder release` was run",
        })
    }
}

/// Why no machine is rented for some waiting jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum NotRented {
    FarmInTime {
        within_s: Seconds,
    },
    OptedOut,
    AvoidsSpot,
    NoTemplateMatches,
    TooLong {
        needs_s: Seconds,
        lifetime_s: Seconds,
    },
    NoPrice {
        /// A shape, or a machine that is running.
        of: Name,
    },
    OverBudget {
        period: Period,
        limit_usd: Money,
    },
    MaxCores {
        allowed: u32,
    },
    ShapeLimit {
        shape: Name,
        allowed: u32,
    },
    /// Every zone has lately refused the shape.
    CoolingDown {
        shape: Name,
        cause: String,
        remaining_s: Seconds,
    },
    TemplatePaused {
        template: Name,
        cause: String,
        remaining_s: Seconds,
    },
    /// Machines of this template came for these jobs, and no job used them.
    Unused {
        template: Name,
        remaining_s: Seconds,
    },
    /// After a pause, one machine is tried first.
    Probing {
        template: Name,
    },
    RequiredNotUp {
        machine: Name,
    },
    CloudUnknown {
        provider: Name,
    },
    RateLimit,
    StaleData,
    Paused,
}

impl NotRented {
    /// Whether a template would serve the jobs, but for a limit that the site has set.
    pub fn is_a_limit(&self) -> bool {
        matches!(self, Self::OverBudget { .. } | Self::MaxCores { .. } | Self::ShapeLimit { .. })
    }
}

impl fmt::Display for NotRented {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FarmInTime { within_s } => {
                write!(f, "the machines that there are should start them within {within_s}")
            }
            Self::OptedOut => f.write_str("they asked for no rented machine"),
            Self::AvoidsSpot => f.write_str("they asked for no spot machine, and only those match"),
            Self::NoTemplateMatches => {
                f.write_str("no template has the size and attributes that they ask for")
            }
            Self::TooLong { needs_s, lifetime_s } => {
                write!(
                    f,
                    "they may run for {needs_s}, and a machine lives {lifetime_s} from its order"
                )
            }
            Self::NoPrice { of } => write!(
                f,
                "{of} has no price, and there is a budget; price the shape or its provider"
            ),
            Self::OverBudget { period, limit_usd } => write!(
                f,
                "that could pass the {period}'s budget of {limit_usd} (cloud.budget.{period})"
            ),
            Self::MaxCores { allowed } => {
                write!(f, "the limit of {} is reached (cloud.max_cores)", count(*allowed, "core"))
            }
            Self::ShapeLimit { shape, allowed } => {
                write!(f, "{shape} is at its max_machines of {allowed}")
            }
            Self::CoolingDown { shape, cause, remaining_s } => write!(
                f,
                "{shape} was refused ({}); the next try is in {remaining_s}",
                printable(cause)
            ),
            Self::TemplatePaused { template, cause, remaining_s } => write!(
                f,
                "the template {template} is paused ({}); the next try is in {remaining_s}",
                printable(cause)
            ),
            Self::Unused { template, remaining_s } => write!(
                f,
                "no job used the {template} machines that came for them; the next try is in {remaining_s}"
            ),
            Self::Probing { template } => {
                write!(f, "one {template} machine is being tried first, after failures")
            }
            Self::RequiredNotUp { machine } => {
                write!(f, "the required machine {machine} is not up")
            }
            Self::CloudUnknown { provider } => write!(f, "{provider} has not listed its instances"),
            Self::RateLimit => f.write_str("more machines will be ordered in the next cycle"),
            Self::StaleData => f.write_str("the data is stale"),
            Self::Paused => f.write_str("polder is paused; run `polder resume`"),
        }
    }
}
