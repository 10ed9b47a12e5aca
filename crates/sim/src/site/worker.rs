//! One node, whether it is the farm's own or rented.

use std::sync::Arc;

use polder_model::{Admission, Downtime, Hold, Market, Name, Resources, Timestamp};

use super::queue::{GroupKey, Queued};
use crate::scenario::Os;
use crate::workload::ClassFacts;

#[derive(Default)]
pub(crate) struct Worker {
    pub name: Name,
    /// A position in the site's sizes of node.
    pub size_class: u32,
    pub total: Resources,
    pub free: Resources,
    /// In the order in which their jobs started.
    pub slots: Vec<Slot>,
    pub jobs_started: u64,

    pub hold: Option<(Name, Hold)>,
    /// On Slurm, whether its hold keeps narrow jobs off it until polder's next cycle.
    pub is_shut: bool,
    pub drain: Option<Drain>,
    pub downtimes: Vec<Downtime>,
    /// Until when a rival lets only wide jobs start.
    pub wide_only_until: Timestamp,
    /// It survives sleep, as a drain does, but not a switch, which starts a new daemon.
    pub closed_by: Option<Name>,

    pub power: PowerState,
    pub can_sleep: bool,
    /// Whether it ignores the network's call.
    pub is_deaf: bool,
    /// Whether the negotiator has matched its offline ad since it was last awake.
    pub is_wanted: bool,
    /// During a switch, the one that it is going to. It survives sleep.
    pub os: Os,
    pub has_owner: bool,
    /// When it last joined the pool, after a boot or a switch.
    pub joined: Timestamp,
    pub booted: Timestamp,
    /// When the network last woke it.
    pub called: Option<Timestamp>,
    pub job_left: Option<Timestamp>,
    pub owner_left: Option<Timestamp>,

    pub lease: Option<Box<Lease>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum PowerState {
    #[default]
    Awake,
    /// Or, for a rented worker, gone.
    Asleep,
    Booting {
        until: Timestamp,
    },
    Switching {
        until: Timestamp,
    },
}

/// No new job starts, except perhaps preemptable ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drain {
    Closed,
    PreemptableOnly,
}

/// A claim and its job, or one node's part of that. A reused claim keeps its size.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub queued: Queued,
    /// As it was when the job started.
    pub priority: i64,
    pub size: Resources,
    /// The part of its cores that the job works with.
    pub used_cores: u32,
    pub is_rented: bool,
    pub claimed: Timestamp,
    /// When the scheduler placed the job, when it begins to run, and when it ends.
    pub started: Timestamp,
    pub begins: Timestamp,
    pub ends: Timestamp,
    pub preemptable: bool,
    /// Of a job's parts, the one that counts for the job.
    pub is_first: bool,
    /// Its job has ended, and the scheduler has yet to hear.
    pub is_spent: bool,
}

/// What sets a rented worker apart.
#[derive(Clone)]
pub(crate) struct Lease {
    pub speed: f64,
    pub market: Market,
    pub open_until: Timestamp,
    pub is_one_slot: bool,
    pub usd_per_gib_sent: f64,
    pub rule: Rule,
}

#[derive(Clone)]
pub(crate) enum Rule {
    /// As in GCPM's images.
    ExactCores(u32),
    /// With the end of its life.
    Admission(Arc<Admission>, Timestamp),
}

impl Worker {
    pub fn is_awake(&self) -> bool {
        self.power == PowerState::Awake
    }

    /// Whether it is awake with neither a job nor an owner.
    pub fn is_idle(&self) -> bool {
        self.is_awake() && !self.has_owner && self.slots.is_empty()
    }

    /// Whether all that the pool has of it is an offline ad.
    pub fn is_offline(&self) -> bool {
        matches!(self.power, PowerState::Asleep | PowerState::Booting { .. })
    }

    pub fn idle_since(&self) -> Timestamp {
        self.joined.max(self.job_left.max(self.owner_left).unwrap_or_default())
    }

    pub fn hold_at(&self, now: Timestamp) -> Option<&Hold> {
        self.hold.as_ref().map(|(_, hold)| hold).filter(|hold| hold.until > now)
    }

    /// What the jobs that a hold is for use here.
    pub fn in_blocks(&self, hold: &Hold) -> Resources {
        self.slots.iter().map(|slot| slot.size).filter(|size| hold.wide.is_met_by(*size)).sum()
    }

    /// What one node's part of such a job would take here.
    #[inline]
    pub fn size_for(&self, facts: &ClassFacts, part: Resources) -> Resources {
        let is_one_slot = self.lease.as_ref().is_some_and(|lease| lease.is_one_slot);
        if facts.whole_node || is_one_slot { self.total } else { part }
    }
}

impl Lease {
    pub fn admits(&self, facts: &ClassFacts, key: GroupKey, now: Timestamp) -> bool {
        now <= self.open_until
            && facts.may_be_rented_for(key)
            && match &self.rule {
                Rule::ExactCores(cores) => key.request.total.cores == *cores,
                Rule::Admission(admission, ends_at) => admission.admits(
                    &facts.class,
                    facts.hints(key),
                    (self.market, self.speed),
                    *ends_at - now,
                ),
            }
    }
}
