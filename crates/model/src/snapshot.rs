//! One look at the farm and its queue, in terms that belong to no batch system.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    CannotHold, CloudView, DowntimeCause, DrainMethod, JobHints, Machine, Name, ObservationFailure,
    Offer, Resources, Seconds, SeenDowntimes, Shares, Timestamp, count, printable,
};

/// What one observation found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// When the observation began.
    pub taken_at: Timestamp,
    /// Sorted by name, each name once.
    pub nodes: Vec<Node>,
    /// The machines whose power is managed, awake or not, sorted by name.
    pub machines: Vec<Machine>,
    pub cloud: CloudView,
    pub demand: Vec<Demand>,
    /// The classes that running and waiting jobs refer to by position.
    pub job_classes: Vec<JobClass>,
    /// The quotas and limits that demand refers to by position.
    pub allowances: Vec<Quota>,
    #[serde(default)]
    pub shares: Shares,
    /// The names of the site's own resources, in the order of [`Resources::custom`].
    #[serde(default)]
    pub custom_resources: Vec<Name>,
    pub not_demand: Vec<NotDemand>,
    /// The time between the scheduler's matching cycles, where it tells.
    pub match_period: Option<Seconds>,
    #[serde(default)]
    pub drain_method: DrainMethod,
    /// What could not be seen. Unknown is not empty, so with any gap nothing is removed.
    pub gaps: Vec<ObservationFailure>,
    /// Oddities that an administrator should hear of once, such as an unknown function.
    pub notices: Vec<String>,
}

impl Snapshot {
    /// The position of the node with this name.
    pub fn node_index(&self, name: &str) -> Option<usize> {
        self.nodes.binary_search_by(|node| (*node.name).cmp(name)).ok()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.node_index(name).map(|index| &self.nodes[index])
    }

    pub fn machine(&self, name: &str) -> Option<&Machine> {
        let index = self.machines.binary_search_by(|machine| (*machine.name).cmp(name));
        index.ok().map(|index| &self.machines[index])
    }

    /// The speed of each node's cores, where the farm's own have 1.
    pub fn speeds(&self) -> Vec<f64> {
        let mut speeds = vec![1.0; self.nodes.len()];
        for worker in &self.cloud.workers {
            speeds.get_mut(worker.node).into_iter().for_each(|speed| *speed = worker.speed);
        }
        speeds
    }

    pub fn total_cores(&self) -> u64 {
        self.nodes.iter().map(|node| u64::from(node.total.cores)).sum()
    }
}

/// Resources that jobs share: a partitionable slot, or a machine's static slots of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    /// Nodes of one class match the same demand, judged as if empty and not held.
    pub class: u32,
    pub total: Resources,
    pub free: Resources,
    /// The cores that are neither free nor in use, since a reservation of the site's keeps them.
    #[serde(default)]
    pub withheld_cores: u32,
    /// The size of each slot, where the node is cut into fixed ones that take one job each.
    pub fixed_slot: Option<Resources>,
    pub running: Vec<RunningJob>,
    /// Why the batch system gives no way to hold this node, if so.
    pub barrier: Option<CannotHold>,
    /// The hold that the node says it has, lapsed or not, whoever placed it.
    pub hold: Option<SeenHold>,
    /// Whether a hold can only close the whole node to narrow jobs, as on Slurm and PBS.
    #[serde(default)]
    pub closes_whole: bool,
    /// Whether it is closed for its owner's sake, which is no failure.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_owner: bool,
    /// When its daemon started, where it tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub downtimes: Option<SeenDowntimes>,
    /// Whether it lacks the config by which it would keep a downtime.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cannot_drain: bool,
}

impl Node {
    /// Whether the node takes new jobs, downtimes aside: those show in its class.
    pub fn is_open(&self) -> bool {
        !matches!(self.barrier, Some(CannotHold::Draining { .. } | CannotHold::Closed { .. }))
    }

    /// A node keeps the downtimes of only one installation.
    pub fn can_be_drained_by(&self, owner: &str, now: Timestamp) -> bool {
        !self.cannot_drain && !self.is_drained_by_another(owner, now)
    }

    pub fn is_drained_by_another(&self, owner: &str, now: Timestamp) -> bool {
        let others = self.downtimes.iter().filter(|seen| *seen.owner != *owner);
        others.flat_map(|seen| &seen.downtimes).any(|downtime| !downtime.is_over(now))
    }

    /// Who holds this node at `now`.
    pub fn holder(&self, now: Timestamp) -> Option<&Name> {
        self.hold.as_ref().filter(|hold| hold.until > now).map(|hold| &hold.owner)
    }
}

impl From<&Node> for Offer {
    fn from(node: &Node) -> Self {
        Offer { class: node.class, total: node.total, fixed_slot: node.fixed_slot }
    }
}

/// A hold as the node advertises it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenHold {
    pub owner: Name,
    pub until: Timestamp,
}

/// A job on a node, or a claim that is waiting for its job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningJob {
    /// A position in [`Snapshot::job_classes`]; `None` where the node does not say whose it is.
    pub class: Option<u32>,
    pub size: Resources,
    pub started: Timestamp,
    /// When the batch system will end it, if it has a time limit that is enforced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_by: Option<Timestamp>,
    /// The id by which to vacate the job, only if it declared itself preemptable.
    pub preemptable: Option<Name>,
    /// For people to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Name>,
}

/// A restarted collector has been seen to take an hour to list every worker again.
pub const RELISTING_TIME: Seconds = Seconds::minutes(75);

/// Jobs that are expected to run for a similar time. An absent group or batch name is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobClass {
    pub owner: Name,
    pub group: Name,
    #[serde(rename = "batch_name")]
    pub batch: Name,
    pub cores: u32,
}

impl fmt::Display for JobClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.owner))?;
        if !self.group.is_empty() {
            write!(f, " in {}", printable(&self.group))?;
        }
        if !self.batch.is_empty() {
            write!(f, " {:?}", self.batch)?;
        }
        Ok(())
    }
}

/// Waiting jobs that are alike in everything that matters to matching.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Demand {
    /// Their ids as the batch system abbreviates them, for people to read.
    pub jobs: Name,
    /// The first one's name, where their class has it without its numbering.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_name: Option<Name>,
    /// A position in [`Snapshot::job_classes`].
    pub class: u32,
    pub count: u64,
    /// Of each of a job's nodes.
    pub request: Resources,
    #[serde(default)]
    pub span: Span,
    /// Whether each job takes all of whichever node it gets; `request` is then the smallest such.
    pub whole_node: bool,
    /// When the oldest was queued or, where the batch system does not say, first seen.
    pub waiting_since: Timestamp,
    /// The classes of node that match these jobs both ways.
    pub fits: NodeClasses,
    pub charges: Vec<Charge>,
    pub standing: Priorities,
    pub wishes: JobHints,
    /// How many nodes that they match are left out of `fits` for a downtime.
    #[serde(default)]
    pub drained_nodes: u32,
    /// The gravest cause of those downtimes.
    #[serde(default)]
    pub drained_for: Option<DowntimeCause>,
}

/// The nodes of one job, which it needs all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub nodes: u32,
    /// Whether one host may stand for several of them, as on HTCondor.
    pub may_share_hosts: bool,
}

impl Default for Span {
    fn default() -> Self {
        Self { nodes: 1, may_share_hosts: false }
    }
}

/// What bears on when the scheduler serves some jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Priorities {
    /// Larger is sooner, among the jobs of one account.
    pub job_priority: i64,
    /// Smaller is sooner. `None` where it is not known.
    pub user_priority: Option<f64>,
    /// Whether their queue also offers them to another pool.
    pub can_flock: bool,
    /// Whether the scheduler keeps room for the first of them by itself. A hold would keep a second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_room_kept: bool,
}

impl Demand {
    /// Counts matching nodes that a downtime keeps its jobs off.
    pub fn note_drained(&mut self, nodes: u32, cause: DowntimeCause) {
        if nodes > 0 {
            self.drained_nodes = self.drained_nodes.saturating_add(nodes);
            self.drained_for = Some(self.drained_for.map_or(cause, |known| known.min(cause)));
        }
    }

    #[inline]
    pub fn has_several_nodes(&self) -> bool {
        self.span.nodes > 1
    }

    /// What one of these jobs would take of `node`.
    #[inline]
    pub fn request_on(&self, node: &Node) -> Resources {
        if self.whole_node {
            Resources { cores: node.total.cores, ..self.request }
        } else {
            self.request
        }
    }
}

/// A set of node classes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeClasses(Vec<u64>);

impl NodeClasses {
    #[inline]
    pub fn contains(&self, class: u32) -> bool {
        self.word(class / 64) >> (class % 64) & 1 == 1
    }

    /// A bit for each of the 64 classes from `64 * number` on.
    #[inline]
    pub fn word(&self, number: u32) -> u64 {
        self.0.get(number as usize).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn intersects(&self, other: &NodeClasses) -> bool {
        self.0.iter().zip(&other.0).any(|(ours, theirs)| ours & theirs != 0)
    }

    /// No class of the set is as high as this.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |last| self.0.len() as u32 * 64 - last.leading_zeros())
    }

    pub fn keep_only(&mut self, other: &NodeClasses) {
        (0..).zip(&mut self.0).for_each(|(number, ours)| *ours &= other.word(number));
        while self.0.pop_if(|last| *last == 0).is_some() {}
    }

    pub fn insert_all(&mut self, other: &NodeClasses) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}

impl FromIterator<u32> for NodeClasses {
    fn from_iter<I: IntoIterator<Item = u32>>(classes: I) -> Self {
        let mut words = Vec::new();
        for class in classes {
            let word = class as usize / 64;
            words.resize(words.len().max(word + 1), 0);
            words[word] |= 1 << (class % 64);
        }
        NodeClasses(words)
    }
}

/// A quota or a concurrency limit, which may be shared by several groups of demand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quota {
    pub kind: QuotaKind,
    pub name: Name,
    /// What running jobs have left of it.
    pub remaining: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuotaKind {
    GroupQuota,
    ConcurrencyLimit,
    /// The most that one user may have.
    UserCeiling,
    /// The most jobs that one queue may run.
    RunningJobs,
}

/// What starting one job takes from an allowance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    /// A position in [`Snapshot::allowances`].
    pub allowance: u32,
    pub amount: f64,
}

/// Queued jobs that capacity would not start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotDemand {
    pub cause: NotDemandCause,
    pub count: u64,
    /// The same count by owner, group and batch name. It is only for the dashboard's search.
    #[serde(skip)]
    pub by_class: Vec<(JobClass, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotDemandCause {
    Held,
    Deferred,
    /// It runs on the submit host or at another site.
    RunsElsewhere,
    /// Its request is not a usable number.
    BadRequest,
    Dependency,
    /// Its user, account, array, licence or partition has a limit.
    Limit,
    /// It waits for a reservation of its own, or for maintenance to end.
    Reservation,
    /// The batch system gives a reason that polder does not know.
    Other,
    /// The batch system has a sleeping node for it, and wakes that by itself.
    LeftToWake,
    /// Its expressions take more work than polder spends on one job or one owner.
    TooCostly,
    /// It asks for something that polder cannot judge.
    NotUnderstood,
}

impl fmt::Display for NotDemand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", count(self.count, "job"), self.cause)
    }
}

impl fmt::Display for NotDemandCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Held => "on hold in the queue",
            Self::Deferred => "deferred to a later time",
            Self::RunsElsewhere => "not placed on a worker of this pool",
            Self::BadRequest => "with a request that is not a usable number",
            Self::Dependency => "waiting for another job",
            Self::Limit => "kept back by a limit",
            Self::Reservation => "waiting for a reservation to begin or end",
            Self::Other => "waiting for something other than room",
            Self::TooCostly => "whose expressions take too long to evaluate",
            Self::NotUnderstood => "whose request polder does not understand, and leaves alone",
            Self::LeftToWake => "for which the batch system wakes a node itself",
        })
    }
}

/// A job from the batch system's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FinishedJob {
    pub class: JobClass,
    pub ended: Timestamp,
    pub run_time: Seconds,
}
