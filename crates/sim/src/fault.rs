//! Things that go wrong on a farm, for a scenario to inject.

use polder_model::Seconds;
use serde::Deserialize;

/// A fault that begins `at` a time after the start of the run, and `lasts` a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kind: FaultKind,
    pub at: Seconds,
    pub lasts: Seconds,
    /// The one node that it strikes, counted from 1. Without it, it strikes every node.
    pub node: Option<usize>,
    /// Likewise, the one zone of a stock-out.
    pub zone: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// Listing the nodes fails.
    CollectorDown,
    /// The collector repeats an old list, and no error says so.
    CollectorStale,
    /// The node is left out of the list, and no error says so.
    NodeUnlisted,
    /// The queue cannot be read.
    QueueDown,
    /// Commands to the node fail.
    CommandsFail,
    /// The node forgets its hold, as a restarted worker does.
    HoldsForgotten,
    /// An administrator drains the node.
    AdminDrain,
    /// The scheduler starts no wide job on the node, for a reason that polder cannot see.
    WideJobsRefused,
    /// polder is killed, and later started again from its journal.
    PolderKilled,
    /// polder keeps dying at random steps of its cycle, and starting again.
    PolderCrashes,
    /// Every call to the cloud fails.
    CloudDown,
    /// The cloud lists no instance, and no error says so.
    CloudListEmpty,
    /// The cloud carries out orders, and its replies are lost.
    RepliesLost,
    /// Orders never reach the cloud, and polder cannot tell.
    OrdersLost,
    /// Spot orders are accepted and then fail.
    StockOut,
    QuotaReached,
    /// New machines never join the pool.
    BootsFail,
    /// New machines join the pool, and refuse every job.
    ImageRefusesJobs,
    /// Idle rented workers leave the pool, and their machines stay up.
    WorkersExit,
}

impl FaultKind {
    /// Only a scenario with a cloud has these.
    pub const OF_CLOUDS: [FaultKind; 9] = [
        Self::CloudDown,
        Self::CloudListEmpty,
        Self::RepliesLost,
        Self::OrdersLost,
        Self::StockOut,
        Self::QuotaReached,
        Self::BootsFail,
        Self::ImageRefusesJobs,
        Self::WorkersExit,
    ];
}

/// The faults that are active at one moment.
#[derive(Default)]
pub(crate) struct ActiveFaults(Vec<Fault>);

impl ActiveFaults {
    pub fn at(faults: &[Fault], elapsed: Seconds) -> Self {
        let is_active =
            |fault: &&Fault| (0..fault.lasts.0).contains(&elapsed.0.saturating_sub(fault.at.0));
        Self(faults.iter().filter(is_active).copied().collect())
    }

    pub fn has(&self, kind: FaultKind) -> bool {
        self.0.iter().any(|fault| fault.kind == kind)
    }

    /// Whether one strikes everywhere, or the node or zone at this position.
    #[inline]
    pub fn strikes(&self, kind: FaultKind, position: usize) -> bool {
        let is_there = |it: &Fault| it.node.or(it.zone).is_none_or(|it| it - 1 == position);
        self.0.iter().any(|fault| fault.kind == kind && is_there(fault))
    }
}
