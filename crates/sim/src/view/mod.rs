//! The site as polder's loop meets it: the same traits as a real batch system and real drivers. It
//! shows only what they would, and so never how long a job will run.

mod apply;
mod backfill;
mod crash;
mod drivers;
mod machines;
mod rented;
mod shares;

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::Batch;
use polder_model::{
    Action, CannotHold, Charge, Demand, Downtimes, FinishedJob, JobClass, Machine, Name, Node,
    NodeClasses, ObservationFailure, Priorities, Quota, QuotaKind, RunningJob, SeenDowntimes,
    SeenHold, Shares, Snapshot, Span, System, Timestamp,
};
use polder_process::{CallError, CallResult, failed};

use self::crash::Fuse;
pub(crate) use self::crash::MortalJournal;
use self::drivers::Drivers;
use crate::Levers;
use crate::fault::FaultKind;
use crate::scenario::Os;
use crate::site::{Site, Worker};

pub(crate) struct View<'a> {
    pub site: Rc<RefCell<Site<'a>>>,
    pub drivers: Drivers,
    pub fuse: Fuse,
    levers: &'a Levers,
    /// Each managed machine as it is when asleep, with its position among the workers.
    machines: Vec<(usize, Machine)>,
    /// The answer that a stale collector repeats.
    frozen: Option<Snapshot>,
    classes: SeenClasses,
}

impl Batch for View<'_> {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        let shared = self.site.clone();
        let site = &*shared.borrow();
        self.drivers.post_listings(site, &self.levers.cloud);
        if site.faults.has(FaultKind::CollectorDown) {
            return Err(failed("the collector is down"));
        }
        let is_stale = site.faults.has(FaultKind::CollectorStale);
        let mut snapshot =
            self.frozen.take().filter(|_| is_stale).unwrap_or_else(|| self.listing(site));
        self.frozen = is_stale.then(|| snapshot.clone());
        (snapshot.taken_at, snapshot.allowances) = (now, quotas(site));
        if site.faults.has(FaultKind::QueueDown) {
            snapshot.gaps.push(ObservationFailure::NoAnswer {
                source: "the queue".into(),
                error: "it is down".into(),
            });
        } else {
            snapshot.demand = self.demand(site);
        }
        if site.system() == System::Slurm && self.levers.holds.enabled == Some(true) {
            backfill::note_room_kept(site, &mut snapshot.demand);
        }
        if self.levers.has_cloud() {
            rented::add(&mut snapshot, site, &self.levers.cloud);
        }
        snapshot.job_classes = self.classes.list(site);
        snapshot.shares = match site.system() {
            System::Htcondor => shares::as_seen(site, &self.classes.seen),
            System::Slurm => Shares::by_job_priority(&snapshot.job_classes, &snapshot.demand),
        };
        Ok(snapshot)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<CallResult> {
        self.apply_all(owner, actions)
    }

    fn keep_downtimes(&mut self, owner: &str, downtimes: &Downtimes) -> Vec<(Name, CallError)> {
        if !downtimes.hosts.is_empty() && self.fuse.step() {
            self.site.borrow_mut().set_downtimes(owner, downtimes);
        }
        Vec::new()
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        let site = self.site.borrow();
        let recent = site.history.iter().flatten().filter(|(_, ended, _)| *ended > since);
        let finished = recent.map(|&(class, ended, run_time)| FinishedJob {
            class: site.classes[class as usize].class.clone(),
            ended,
            run_time,
        });
        Ok(finished.collect())
    }

    fn uphold(&mut self, _: &str, _: bool) -> Vec<CallError> {
        self.shut_or_open_held_nodes();
        Vec::new()
    }
}

impl<'a> View<'a> {
    pub fn new(site: Rc<RefCell<Site<'a>>>, levers: &'a Levers) -> Self {
        let machines = machines::managed(&site.borrow(), &levers.power);
        let classes =
            SeenClasses { numbers: vec![None; site.borrow().classes.len()], seen: Vec::new() };
        Self {
            site,
            drivers: Drivers::default(),
            fuse: Fuse::default(),
            levers,
            machines,
            frozen: None,
            classes,
        }
    }

    fn listing(&mut self, site: &Site) -> Snapshot {
        self.classes.forget();
        let mut nodes = Vec::with_capacity(site.workers.len());
        let mut positions = vec![None; site.workers.len()];
        for (index, worker) in site.workers.iter().enumerate() {
            // Slurm lists a node from the moment that it places a job there.
            let is_up = worker.is_awake() || !worker.slots.is_empty();
            if is_up && !site.faults.strikes(FaultKind::NodeUnlisted, index) {
                positions[index] = Some(nodes.len());
                nodes.push(self.node(site, index));
            }
        }
        Snapshot {
            machines: self.machines(site, &positions),
            nodes,
            drain_method: site.drains.method,
            match_period: Some(site.setup.scheduler.cycle),
            ..Snapshot::default()
        }
    }

    fn node(&mut self, site: &Site, index: usize) -> Node {
        let worker = &site.workers[index];
        let running = worker.slots.iter().map(|slot| RunningJob {
            class: Some(self.classes.number(slot.queued.job.class)),
            size: slot.size,
            started: slot.started,
            ends_by: slot
                .queued
                .job
                .has_time_limit
                .then(|| slot.begins + slot.queued.job.time_limit),
            preemptable: slot.preemptable.then(|| slot.queued.id.to_string().into()),
            id: None,
        });
        let barrier = match &worker.closed_by {
            Some(owner) => Some(CannotHold::Draining { reason: owner.clone() }),
            None if site.faults.strikes(FaultKind::AdminDrain, index) => {
                Some(CannotHold::Draining { reason: "maintenance".into() })
            }
            None if worker.has_owner => Some(CannotHold::Closed { state: "Owner".into() }),
            None => None,
        };
        Node {
            name: worker.name.clone(),
            class: node_class(worker, worker.os),
            total: worker.total,
            free: worker.free,
            fixed_slot: None,
            running: running.collect(),
            barrier,
            hold: worker
                .hold
                .as_ref()
                .map(|(owner, hold)| SeenHold { owner: owner.clone(), until: hold.until }),
            closes_whole: site.system() == System::Slurm,
            has_owner: worker.has_owner,
            withheld_cores: 0,
            started: None,
            downtimes: (!worker.downtimes.is_empty()).then(|| SeenDowntimes {
                owner: site.drains.owner.clone(),
                downtimes: worker.downtimes.clone(),
            }),
            cannot_drain: false,
        }
    }

    /// In the order of the queue's groups.
    fn demand(&mut self, site: &Site) -> Vec<Demand> {
        let shares = &site.scheduling.shares;
        let demand = site.queue.groups().map(|(key, group)| {
            let (facts, request) = (&site.classes[key.class as usize], key.request.part(0));
            let sizes = (0..).zip(&site.sizes).filter(|(_, size)| request.fits_in(**size));
            let classes = sizes.flat_map(|(size, _)| {
                Os::BOTH
                    .into_iter()
                    .filter(|os| facts.runs_in(*os))
                    .map(move |os| 2 * size + os as u32)
            });
            let limits = shares
                .quotas_of(key.class)
                .into_iter()
                .filter(|quota| !shares.quotas[*quota].takes_surplus);
            Demand {
                jobs: Default::default(),
                job_name: None,
                drained_for: None,
                class: self.classes.number(key.class),
                count: group.len() as u64,
                request,
                span: Span {
                    nodes: key.request.nodes,
                    may_share_hosts: site.system() == System::Htcondor,
                },
                whole_node: facts.whole_node,
                waiting_since: group[0].since,
                fits: classes.collect::<NodeClasses>(),
                charges: limits
                    .map(|quota| Charge {
                        allowance: quota as u32,
                        amount: key.request.total.cores.into(),
                    })
                    .collect(),
                standing: Priorities {
                    job_priority: site.job_priority(key, &group[0]),
                    ..Priorities::default()
                },
                wishes: facts.hints(key),
                drained_nodes: 0,
            }
        });
        demand.collect()
    }
}

/// Each size of the farm's own nodes makes two classes, one for each operating system.
fn node_class(worker: &Worker, os: Os) -> u32 {
    2 * worker.size_class + os as u32
}

/// A class of node that no job fits. Rented machines' come after it.
fn unmatched_class(site: &Site) -> u32 {
    2 * site.sizes.len() as u32
}

fn quotas(site: &Site) -> Vec<Quota> {
    let quotas = site.scheduling.shares.quotas.iter().map(|quota| Quota {
        kind: QuotaKind::GroupQuota,
        name: quota.name.clone(),
        remaining: if quota.takes_surplus { f64::INFINITY } else { quota.remaining() as f64 },
    });
    quotas.collect()
}

/// Numbers the classes that are on the farm now. A trace may have thousands more.
struct SeenClasses {
    numbers: Vec<Option<u32>>,
    seen: Vec<u32>,
}

impl SeenClasses {
    #[inline]
    fn number(&mut self, class: u32) -> u32 {
        *self.numbers[class as usize].get_or_insert_with(|| {
            self.seen.push(class);
            self.seen.len() as u32 - 1
        })
    }

    fn list(&self, site: &Site) -> Vec<JobClass> {
        self.seen.iter().map(|class| site.classes[*class as usize].class.clone()).collect()
    }

    fn forget(&mut self) {
        self.seen.drain(..).for_each(|class| self.numbers[class as usize] = None);
    }
}
