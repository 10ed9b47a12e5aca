//! The farm as whole hosts, since a reboot or a power-off takes all of a host's nodes.

use std::collections::BTreeMap;

use polder_model::{
    CannotHold, Downtime, Machine, Name, Node, RunningJob, Seconds, Snapshot, Timestamp, host_of,
};

use super::Overrun;
use crate::input::PlanInput;
use crate::power::lacks;

/// No forecast looks further.
const LONGEST_WAIT: f64 = 48.0 * 86_400.0;
/// Enough to find a time to within a part in a thousand.
const BISECTIONS: u32 = 14;

/// Each host that can have a downtime, with the positions of its nodes. A sleeper has none. Rented
/// workers are left out, since they end by a rule of their own.
pub fn nodes_by_host(snapshot: &Snapshot) -> BTreeMap<&str, Vec<usize>> {
    let mut is_taken = vec![false; snapshot.nodes.len()];
    snapshot.cloud.workers.iter().for_each(|worker| is_taken[worker.node] = true);
    let mut hosts = BTreeMap::<&str, Vec<usize>>::new();
    for machine in &snapshot.machines {
        let positions = machine.presence.as_ref().map(|it| it.nodes.clone()).unwrap_or_default();
        positions.iter().for_each(|node| is_taken[*node] = true);
        hosts.insert(&machine.name, positions);
    }
    for (position, node) in snapshot.nodes.iter().enumerate().filter(|(at, _)| !is_taken[*at]) {
        hosts.entry(host_of(&node.name)).or_default().push(position);
    }
    hosts
}

pub(super) struct Hosts<'a> {
    pub input: &'a PlanInput<'a>,
    by_name: BTreeMap<&'a str, Host<'a>>,
}

pub(super) struct Host<'a> {
    input: &'a PlanInput<'a>,
    pub name: &'a str,
    /// Positions in the snapshot.
    pub positions: Vec<usize>,
    pub machine: Option<&'a Machine>,
}

impl<'a> Hosts<'a> {
    pub fn new(input: &'a PlanInput<'a>) -> Self {
        let host = |(name, positions)| {
            (name, Host { input, name, positions, machine: input.snapshot.machine(name) })
        };
        let by_name = nodes_by_host(input.snapshot).into_iter().map(host).collect();
        Self { input, by_name }
    }

    pub fn get(&self, name: &str) -> Option<&Host<'a>> {
        self.by_name.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Host<'a>> {
        self.by_name.values()
    }

    /// The downtimes of ours that a node shows, and that are not over.
    pub fn shown_by(&self, node: &'a Node) -> impl Iterator<Item = &'a Downtime> {
        shown_by(self.input, node)
    }
}

fn shown_by<'a>(input: &'a PlanInput, node: &'a Node) -> impl Iterator<Item = &'a Downtime> {
    let ours = node.downtimes.iter().filter(|seen| seen.owner == input.policy.owner);
    ours.flat_map(|seen| &seen.downtimes).filter(|downtime| !downtime.is_over(input.now))
}

impl<'a> Host<'a> {
    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> + Clone {
        self.positions.iter().map(|position| &self.input.snapshot.nodes[*position])
    }

    pub fn jobs(&self) -> impl Iterator<Item = &'a RunningJob> + Clone {
        self.nodes().flat_map(|node| &node.running)
    }

    pub fn is_listed(&self) -> bool {
        !self.positions.is_empty()
    }

    pub fn is_asleep(&self) -> bool {
        !self.is_listed() && self.machine.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs().next().is_none()
    }

    /// Whether it is up, and nobody else has closed it.
    pub fn is_in_service(&self) -> bool {
        self.is_listed() && self.nodes().all(|node| node.is_open() || node.has_owner)
    }

    pub fn is_down(&self) -> bool {
        let is_down = |node: &Node| {
            matches!(node.barrier, Some(CannotHold::Closed { .. })) && !node.has_owner
        };
        !self.is_listed() || self.nodes().any(is_down)
    }

    pub fn has_person(&self) -> bool {
        let presence = self.machine.and_then(|machine| machine.presence.as_ref());
        self.nodes().any(|node| node.has_owner) || presence.is_some_and(|it| it.has_person)
    }

    pub fn can_drain(&self) -> bool {
        self.nodes().all(|node| node.can_be_drained_by(&self.input.policy.owner, self.input.now))
    }

    pub fn may_be_woken(&self) -> bool {
        let (power, now) = (&self.input.policy.power, self.input.now);
        self.machine.is_some_and(|machine| {
            lacks(machine, power).is_none()
                && power.in_force(&power.machines[machine.group].no_wake, now).is_none()
        })
    }

    pub fn shows(&self, downtime: &Downtime) -> bool {
        self.nodes().all(|node| shown_by(self.input, node).any(|shown| shown == downtime))
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.nodes().filter_map(|node| node.started).max()
    }

    /// When it is awake.
    pub fn cores(&self) -> u32 {
        match self.machine.filter(|_| !self.is_listed()) {
            Some(machine) => {
                let offers = &machine.personalities[machine.personality].offers;
                offers.iter().fold(0, |sum, offer| sum.saturating_add(offer.total.cores))
            }
            None => self.nodes().fold(0, |sum, node| sum.saturating_add(node.total.cores)),
        }
    }

    pub fn busy_cores(&self) -> u32 {
        self.jobs().fold(0_u32, |sum, job| sum.saturating_add(job.size.cores)).min(self.cores())
    }

    /// When all the jobs that started before `started_before` have ended, with this chance.
    pub fn empty_at(&self, chance: f64, started_before: Timestamp) -> Timestamp {
        let (outlook, now) = (&self.input.outlook, self.input.now);
        let jobs = self.jobs().filter(|job| job.started <= started_before);
        if jobs.clone().next().is_none() {
            return now;
        }
        let after = |log_wait: f64| now + Seconds(log_wait.exp().ceil() as i64);
        let (mut low, mut high) = (0.0, LONGEST_WAIT.ln());
        for _ in 0..BISECTIONS {
            let middle = (low + high) / 2.0;
            let all: f64 =
                jobs.clone().map(|job| outlook.chance_to_end(job, after(middle))).product();
            *(if all >= chance { &mut high } else { &mut low }) = middle;
        }
        after(high)
    }

    /// The jobs that are more likely than not to run past a moment.
    pub fn overruns(&self, by: Timestamp) -> impl Iterator<Item = Overrun> {
        let (snapshot, outlook) = (self.input.snapshot, &self.input.outlook);
        self.jobs().filter_map(move |job| {
            let chance = 1.0 - outlook.chance_to_end(job, by);
            let class = job.class.and_then(|class| snapshot.job_classes.get(class as usize));
            (chance > 0.5).then(|| Overrun {
                node: Name::from(self.name),
                job_id: job.id.clone(),
                class: class.cloned().unwrap_or_default(),
                started: job.started,
                chance,
            })
        })
    }
}
