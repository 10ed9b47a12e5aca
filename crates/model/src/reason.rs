//! Why polder acts or does not. Each reason is a type, put into words beside it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    DowntimeCause, Ending, Money, Name, QuotaKind, Resources, Seconds, StaysAsleep, count,
    printable,
};

/// Why an action is taken, or a hold is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    /// The node has blocks for wide jobs.
    Room(Blocks),
    /// The node is in the float's multi-core pool.
    InFloatPool,
    /// Nothing has changed, but the hold would soon lapse.
    Renewal,
    /// The hold is left to lapse, since the data is stale or polder is paused.
    LeftToLapse,
    /// The hold cannot lapse, and no loop is there to end it.
    LeftInPlace,
    /// Preemptable jobs are all that stands between a wide job and its block.
    FillerInTheWay,
    /// No waiting job needs the hold.
    NotNeeded,
    /// Its jobs have their share, or others are ahead of those that wait.
    NotOwed,
    /// The block would now idle more cores than its job's wait is worth.
    TooCostly,
    /// Another node is forecast to be ready much sooner.
    BetterElsewhere {
        node: Name,
    },
    /// The scheduler left a free block unused.
    Unused {
        for_s: Seconds,
    },
    /// The scheduler gave a free block to jobs that it was not for.
    Taken,
    OverLimit {
        limit: LimitKind,
        allowed: u64,
    },
    CannotHold {
        barrier: CannotHold,
    },
    /// An administrator ran `polder release`.
    Requested,
    /// So many waiting jobs fit the machine, and nothing that is awake or on its way.
    JobsWait {
        jobs: u64,
    },
    /// The machine has not joined the pool.
    NoAnswer {
        tries: u32,
    },
    Spare,
    Calendar {
        name: Name,
    },
    Idle {
        for_s: Seconds,
    },
    /// The machine is awake, and still closed from before it slept.
    IsAwake,
    /// The farm would not start so many jobs in time, and this shape finishes them for least.
    FarmIsLate {
        jobs: u64,
        usd_per_core_hour: Option<Money>,
    },
    /// Workers are wanted, and need this machine.
    Required,
    /// It is not known whether the cloud had the first order.
    InDoubt,
    Ends {
        why: Ending,
    },
    WorkersChanged,
    /// The host has a downtime for this.
    Downtime {
        cause: DowntimeCause,
    },
    DowntimeEnded,
    /// The host is closed and empty, and it is its turn.
    RollTurn,
    /// The host is back after a roll's command.
    RollHealth,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Room(blocks) => blocks.fmt(f),
            Self::InFloatPool => f.write_str("it is in the float's multi-core pool"),
            Self::Renewal => f.write_str("still needed, and about to lapse"),
            Self::LeftToLapse => f.write_str("left to lapse by itself"),
            Self::LeftInPlace => {
                f.write_str("nothing ends it while polder is stopped; run `polder release`")
            }
            Self::FillerInTheWay => f.write_str("that completes a block for a waiting wide job"),
            Self::NotNeeded => f.write_str("no waiting job needs it"),
            Self::TooCostly => f.write_str(
                "the block would idle too many cores, and its job may start without a hold",
            ),
            Self::NotOwed => f.write_str("it is other jobs' turn"),
            Self::BetterElsewhere { node } => {
                write!(f, "{} should be ready much sooner", printable(node))
            }
            Self::Unused { for_s } => write!(f, "the scheduler left its block unused for {for_s}"),
            Self::Taken => f.write_str("the scheduler gave its free block to other jobs"),
            Self::OverLimit { limit, allowed } => limit.describe(*allowed, f),
            Self::CannotHold { barrier } => barrier.fmt(f),
            Self::Requested => f.write_str("`polder release` was run"),
            Self::JobsWait { jobs } => write!(f, "it has room for {}", count(*jobs, "waiting job")),
            Self::NoAnswer { tries } => {
                write!(f, "it has not joined the pool after {}", count(*tries, "wake attempt"))
            }
            Self::Spare => f.write_str("its group is short of warm spares"),
            Self::Calendar { name } => write!(f, "the calendar {name:?} applies"),
            Self::Idle { for_s } => write!(f, "idle for {for_s}, and no waiting job needs it"),
            Self::IsAwake => f.write_str("it is awake, and still closed by polder"),
            Self::FarmIsLate { jobs, usd_per_core_hour } => {
                write!(
                    f,
                    "it has room for {} that the farm would not start in time",
                    count(*jobs, "job")
                )?;
                usd_per_core_hour
                    .map_or(Ok(()), |usd| write!(f, ", at about {usd} a finished core-hour"))
            }
            Self::Required => f.write_str("workers are wanted, and it must be up first"),
            Self::InDoubt => f.write_str("the first order may not have arrived"),
            Self::Ends { why } => why.fmt(f),
            Self::WorkersChanged => f.write_str("the workers have changed"),
            Self::Downtime { cause } => write!(f, "for {cause}"),
            Self::DowntimeEnded => {
                f.write_str("its drain, its turn in a roll or its power cap is over")
            }
            Self::RollTurn => f.write_str("the node is empty, and it is its turn in the roll"),
            Self::RollHealth => f.write_str("the node is back after the roll's command"),
        }
    }
}

/// What the blocks on one node are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Blocks {
    pub size: Resources,
    /// The names of the custom resources, if they have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub custom_resources: Vec<Name>,
    /// Free, with a job waiting for it.
    pub ready: u32,
    /// Being freed for a waiting job.
    pub gathering: u32,
    /// In use by a wide job, and kept for the next.
    pub occupied: u32,
    /// Kept through a gap in demand.
    pub lingering: u32,
    /// When the last of the gathering blocks is forecast to be free.
    pub ready_in_s: Option<Seconds>,
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let forecast =
            self.ready_in_s.map(|wait| format!(" (in about {wait})")).unwrap_or_default();
        let parts = [
            (self.ready, "free for a waiting job".to_owned()),
            (self.gathering, format!("being freed{forecast}")),
            (self.occupied, "in use, kept for the next job".to_owned()),
            (self.lingering, "kept through a gap in demand".to_owned()),
        ];
        write!(f, "blocks of {}", self.size.named(&self.custom_resources))?;
        for (number, state) in parts.iter().filter(|(number, _)| *number > 0) {
            write!(f, "; {number} {state}")?;
        }
        Ok(())
    }
}

/// What becomes of some waiting jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum PendingReason {
    /// There is room now.
    FreeRoom,
    /// A held block is free.
    BlockReady {
        node: Name,
    },
    /// A block is being freed.
    Gathering {
        node: Name,
        ready_in_s: Option<Seconds>,
    },
    /// Running wide jobs should end, and pass their blocks on, sooner than is worth a new hold.
    Inherits {
        within_s: Seconds,
    },
    /// A machine is on its way.
    Booting {
        machine: Name,
        switch_to: Option<Name>,
    },
    /// The jobs fit a machine that is asleep, or in another personality.
    NotWoken {
        why: StaysAsleep,
    },
    /// A rented machine is on its way.
    Renting {
        machine: Name,
    },
    /// No smaller jobs starve these, so they start as others end.
    OrdinaryTurn,
    /// Their account has no share left for another of them. The amounts are of `resource`.
    PastShare {
        account: Name,
        resource: Name,
        used: u64,
        share: u64,
    },
    /// The scheduler serves so many jobs of their account first.
    JobsAhead {
        jobs: u64,
    },
    /// No backlog of small jobs keeps them out, and they have not waited long enough for such a hold.
    TooCostly {
        idle_core_hours: u64,
    },
    /// They have not waited for `holds.min_wait`.
    NotWaitedEnough {
        remaining_s: Seconds,
    },
    /// The scheduler keeps room for them by itself.
    LeftToBackfill,
    /// Each needs this many nodes at once, and fewer match.
    TooFewNodes {
        nodes: u32,
    },
    /// The float's pool serves wide jobs without counting them.
    FloatPool,
    NoMatch,
    /// The jobs are not wide, and every node that they match is draining or closed.
    NodesClosed,
    /// So many nodes that they match are drained, or will be before these jobs should end.
    Drained {
        nodes: u32,
        cause: DowntimeCause,
    },
    PastAllowance {
        allowance: QuotaKind,
        name: Name,
    },
    /// The scheduler left a free block unused, or gave it to other jobs.
    Unused {
        remaining_s: Seconds,
    },
    OverLimit {
        limit: LimitKind,
        allowed: u64,
    },
    /// No matching node can be held; `barrier` is the commonest cause.
    CannotHold {
        barrier: CannotHold,
    },
    /// Every matching node that can be held is taken up with other wide jobs.
    NodesTaken,
    /// Only so many holds are placed in one cycle.
    NextCycle,
    HoldsDisabled,
    Paused,
}

impl PendingReason {
    /// Whether the nodes could not take such a job even when empty.
    pub fn can_never_fit(&self) -> bool {
        matches!(self, Self::NoMatch | Self::TooFewNodes { .. })
    }

    /// Whether room has been found for the jobs, or is on its way.
    pub fn names_its_node(&self) -> bool {
        matches!(
            self,
            Self::Gathering { .. }
                | Self::BlockReady { .. }
                | Self::Booting { .. }
                | Self::Renting { .. }
        )
    }
}

impl fmt::Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FreeRoom => {
                f.write_str("there is room now; the scheduler should start them shortly")
            }
            Self::BlockReady { node } => write!(f, "a held block is free on {}", printable(node)),
            Self::Gathering { node, ready_in_s } => {
                write!(f, "a block is being freed on {}", printable(node))?;
                ready_in_s.map_or(Ok(()), |wait| write!(f, ", in about {wait}"))
            }
            Self::Inherits { within_s } => {
                write!(f, "a running wide job should pass on its block within {within_s}")
            }
            Self::Booting { machine, switch_to: None } => {
                write!(f, "{} is waking up for them", printable(machine))
            }
            Self::Booting { machine, switch_to: Some(personality) } => {
                write!(f, "{} is on its way to {}", printable(machine), printable(personality))
            }
            Self::NotWoken { why } => {
                write!(f, "a machine would fit, but is not woken or switched: {why}")
            }
            Self::Renting { machine } => write!(f, "{} is rented for them", printable(machine)),
            Self::OrdinaryTurn => {
                f.write_str("the farm is full; they start as other jobs end, and need no hold")
            }
            Self::PastShare { account, resource, used, share } => write!(
                f,
                "nothing more is held until it is their turn: the fair share of {} is {}, less {used} in use and what is kept for earlier jobs",
                printable(account),
                match &**resource {
                    "cores" => count(*share, "core"),
                    "GPUs" => count(*share, "GPU"),
                    other => format!("{share} {}", printable(other)),
                }
            ),
            Self::JobsAhead { jobs } => {
                write!(
                    f,
                    "nothing is held until it is their turn, after {}",
                    count(*jobs, "other job")
                )
            }
            Self::TooCostly { idle_core_hours } => write!(
                f,
                "they may start without a hold, which would idle {}; they get one if they wait much longer",
                count(*idle_core_hours, "core-hour")
            ),
            Self::NotWaitedEnough { remaining_s } => {
                write!(
                    f,
                    "nothing is held until they have waited {remaining_s} more (holds.min_wait)"
                )
            }
            Self::LeftToBackfill => {
                f.write_str("no smaller job outranks them, so backfill keeps room without a hold")
            }
            Self::TooFewNodes { nodes } => {
                write!(
                    f,
                    "each has {nodes} parts, and too few nodes match to take them all at once"
                )
            }
            Self::FloatPool => f.write_str("left to the float's multi-core pool"),
            Self::NoMatch => f.write_str("no node matches, even when empty"),
            Self::PastAllowance { allowance: QuotaKind::GroupQuota, name } => {
                write!(f, "group {} would be over its quota", printable(name))
            }
            Self::PastAllowance { allowance: QuotaKind::ConcurrencyLimit, name } => {
                write!(f, "the concurrency limit {} would be exceeded", printable(name))
            }
            Self::PastAllowance { allowance: QuotaKind::UserCeiling, name } => {
                write!(f, "{} is at the ceiling that `condor_userprio` shows", printable(name))
            }
            Self::PastAllowance { allowance: QuotaKind::RunningJobs, name } => {
                write!(f, "{} runs as many jobs as its MAX_JOBS_RUNNING allows", printable(name))
            }
            Self::NodesClosed => f.write_str("every matching node is draining or closed"),
            Self::Drained { nodes, cause } => write!(
                f,
                "no other node has room, and they are kept off {}, closed now or soon for {cause}",
                count(*nodes, "matching node")
            ),
            Self::Unused { remaining_s } => {
                write!(
                    f,
                    "the scheduler did not start them on a free block; the next try is in {remaining_s}"
                )
            }
            Self::OverLimit { limit, allowed } => limit.describe(*allowed, f),
            Self::CannotHold { barrier } => write!(f, "no matching node can be held ({barrier})"),
            Self::NodesTaken => f.write_str("every matching node is taken up with other wide jobs"),
            Self::NextCycle => f.write_str("more holds will be placed in the next cycle"),
            Self::HoldsDisabled => f.write_str("holds are off; see holds.enabled"),
            Self::Paused => f.write_str("polder is paused; run `polder resume`"),
        }
    }
}

/// Why a node cannot be held.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum CannotHold {
    /// It is drained, by an administrator, another tool or polder's own power or cloud lever.
    Draining {
        reason: Name,
    },
    /// It takes no jobs: it is offline, or its owner is using it.
    Closed {
        state: Name,
    },
    /// One of polder's downtimes has begun.
    Downtime {
        cause: DowntimeCause,
    },
    /// It lacks polder's rule.
    NotSetUp,
    /// Its rule is of another version than this polder's.
    UnknownRule {
        version: i64,
    },
    FixedSlots,
    /// It is rented, and lives by a rule of its own.
    Rented,
    /// Its machine has a larger partitionable slot, and a machine has one hold.
    SecondarySlot,
    /// Why, in the words of its batch system.
    Unholdable {
        reason: Name,
    },
    /// Its clock differs so much that a hold would lapse at the wrong time.
    ClockIsOff {
        by_s: Seconds,
    },
    Excluded,
    HeldByAnother {
        owner: Name,
    },
    /// A command to it failed, or its last block went unused.
    SetAside {
        remaining_s: Seconds,
    },
    /// Other nodes failed soon after they were held.
    OthersFailed {
        remaining_s: Seconds,
    },
}

impl fmt::Display for CannotHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Draining { reason } => {
                write!(f, "it is closed to new jobs, with the note {reason:?}")
            }
            Self::Closed { state } => write!(f, "it takes no jobs: {}", printable(state)),
            Self::Downtime { cause } => write!(f, "it is closed for {cause}"),
            Self::NotSetUp => f.write_str("it lacks the config from `polder setup worker`"),
            Self::UnknownRule { version } => {
                write!(f, "its rule is version {version}; install this `polder setup worker`")
            }
            Self::OthersFailed { remaining_s } => {
                write!(
                    f,
                    "other nodes failed soon after they were held; the next try is in {remaining_s}"
                )
            }
            Self::FixedSlots => f.write_str("its slots are static"),
            Self::Rented => f.write_str("it is rented"),
            Self::SecondarySlot => f.write_str("only a machine's largest slot is held"),
            Self::Unholdable { reason } => f.write_str(&printable(reason)),
            Self::ClockIsOff { by_s } => write!(f, "its clock is off by {by_s}"),
            Self::Excluded => f.write_str("holds.exclude in the config names it"),
            Self::HeldByAnother { owner } => write!(f, "another manager holds it: {owner:?}"),
            Self::SetAside { remaining_s } => {
                write!(f, "its last hold failed or went unused; the next try is in {remaining_s}")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    IdleCores,
    HeldNodes,
    WideShare,
    /// One of `[[holds.limits]]`.
    HeldCores,
}

impl LimitKind {
    /// Under `[holds]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::IdleCores => "max_idle_cores",
            Self::HeldNodes => "max_nodes",
            Self::WideShare => "max_wide_share",
            Self::HeldCores => "limits",
        }
    }

    fn describe(self, allowed: u64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self {
            Self::IdleCores => "idle core",
            Self::HeldNodes => "held node",
            Self::WideShare => "wide-job core",
            Self::HeldCores => "held core",
        };
        write!(f, "the limit of {} is reached (holds.{})", count(allowed, noun), self.key())
    }
}

/// A part of the farm or its queue that could not be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ObservationFailure {
    /// A query failed, hung or was cut short. `source` is, for example, `schedd ce01`.
    NoAnswer { source: Name, error: String },
    /// A queue that was there a moment ago is no longer listed, or none is.
    QueueMissing { source: Name },
    /// A queue answered with no jobs, but advertises many.
    QueueSuddenlyEmpty { source: Name, advertised: u64 },
    /// Most of the farm has vanished, as it does when a collector restarts.
    FarmShrank { nodes: u64, expected: u64 },
    /// The observation took so long that its start is out of date.
    TooSlow { took_s: Seconds },
}

impl fmt::Display for ObservationFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAnswer { source, error } => {
                write!(f, "{} gave no usable answer: {}", printable(source), printable(error))
            }
            Self::QueueMissing { source } => write!(f, "{} is not listed", printable(source)),
            Self::QueueSuddenlyEmpty { source, advertised } => {
                write!(f, "{} shows no waiting job, but advertises {advertised}", printable(source))
            }
            Self::FarmShrank { nodes, expected } => {
                write!(f, "only {nodes} of {expected} nodes are listed")
            }
            Self::TooSlow { took_s } => write!(f, "looking at the farm took {took_s}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_is_not_blamed_on_others_since_it_may_be_polders_own() {
        let own = CannotHold::Draining { reason: "polder:polder-0a1b".into() };
        assert_eq!(
            own.to_string(),
            r#"it is closed to new jobs, with the note "polder:polder-0a1b""#
        );
    }
}
