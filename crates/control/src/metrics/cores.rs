//! What each core of the farm is doing.

use std::fmt;

use polder_model::{CannotHold, Name};
use serde::{Deserialize, Serialize};

use crate::Cycle;

/// Each core is in just one of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cores {
    pub busy: u64,
    /// Free because of a hold.
    pub held: u64,
    pub free: u64,
    /// Free, on a node that takes no jobs or in a reservation of the site's.
    pub closed: u64,
    /// Of a managed machine that is not in the pool.
    pub asleep: u64,
    /// Busy or not.
    pub rented: u64,
}

impl Cores {
    pub const NAMES: [&str; 6] = ["busy", "held", "free", "closed", "asleep", "rented"];

    /// In the order of [`Self::NAMES`].
    pub fn each(self) -> [u64; 6] {
        [self.busy, self.held, self.free, self.closed, self.asleep, self.rented]
    }

    /// All but the rented ones.
    pub fn own(self) -> u64 {
        self.busy + self.held + self.free + self.closed + self.asleep
    }

    pub fn add(&mut self, other: Self, times: u64) {
        let Self { busy, held, free, closed, asleep, rented } = self;
        for (ours, theirs) in
            [busy, held, free, closed, asleep, rented].into_iter().zip(other.each())
        {
            *ours = ours.saturating_add(theirs.saturating_mul(times));
        }
    }

    /// The states that have any, with their names.
    pub fn states(self) -> impl Iterator<Item = (&'static str, u64)> {
        Self::NAMES.into_iter().zip(self.each()).filter(|(_, count)| *count > 0)
    }

    pub fn of_farm(cycle: &Cycle) -> Self {
        let mut sum = Self::default();
        NodeCores::each(cycle).for_each(|node| sum.add(node.cores, 1));
        sum
    }

    pub fn of_all(nodes: &[NodeCores]) -> Self {
        let mut sum = Self::default();
        nodes.iter().for_each(|node| sum.add(node.cores, 1));
        sum
    }
}

/// As in `5 busy, 3 held`.
impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.states().map(|(name, count)| format!("{count} {name}")).collect();
        if parts.is_empty() { f.write_str("no cores") } else { f.write_str(&parts.join(", ")) }
    }
}

/// A node, or a managed machine that is not in the pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeCores {
    pub name: Name,
    pub cores: Cores,
}

impl NodeCores {
    /// The farm's own come first, and each part is sorted by name.
    pub fn of(cycle: &Cycle) -> Vec<Self> {
        let mut all: Vec<_> = Self::each(cycle).collect();
        all.sort_by(|a, b| (a.cores.rented > 0, &a.name).cmp(&(b.cores.rented > 0, &b.name)));
        all
    }

    fn each(Cycle { snapshot, held_cores, .. }: &Cycle) -> impl Iterator<Item = Self> {
        let mut is_rented = vec![false; snapshot.nodes.len()];
        snapshot.cloud.workers.iter().for_each(|worker| is_rented[worker.node] = true);
        let awake = snapshot.nodes.iter().zip(is_rented).zip(held_cores).map(
            |((node, is_rented), held)| {
                let (total, free) =
                    (u64::from(node.total.cores), u64::from(node.free.cores.min(node.total.cores)));
                let held = u64::from(*held).min(free);
                let closed = u64::from(node.withheld_cores).min(total - free);
                let (busy, none) = (total - free - closed, Cores::default());
                let is_in_downtime = matches!(node.barrier, Some(CannotHold::Downtime { .. }));
                let cores = match node.is_open() && !is_in_downtime {
                    _ if is_rented => Cores { rented: total, ..none },
                    true => Cores { busy, held, free: free - held, closed, ..none },
                    false => Cores { busy, closed: closed + free, ..none },
                };
                Self { name: node.name.clone(), cores }
            },
        );
        let asleep =
            snapshot.machines.iter().filter(|machine| machine.presence.is_none()).map(|machine| {
                let offers = machine
                    .personalities
                    .get(machine.personality)
                    .into_iter()
                    .flat_map(|it| &it.offers);
                let asleep = offers.map(|offer| u64::from(offer.total.cores)).sum();
                Self { name: machine.name.clone(), cores: Cores { asleep, ..Cores::default() } }
            });
        awake.chain(asleep)
    }
}
