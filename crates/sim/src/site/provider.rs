//! The cloud: its instances, what becomes of them by themselves, and what can be done to them.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    CloudPolicy, HourlyCost, InstanceState, Market, Name, Resources, Seconds, Shape, Timestamp,
    WorkerTemplate,
};
use rand::RngExt;
use rand_distr::Exp1;

use super::worker::Lease;
use super::{Drain, PowerState, Rule, Site, Worker};
use crate::FaultKind;
use crate::scenario::Os;

/// As with Google's first preemptible machines.
const SPOT_ENDS_AFTER: Seconds = Seconds::hours(24);
/// A collector's default `CLASSAD_LIFETIME`.
const AD_LINGERS: Seconds = Seconds::minutes(15);
const NEVER: Timestamp = Timestamp(i64::MAX);

#[derive(Default)]
pub(crate) struct Instances {
    /// By id. As at EC2, two may have one name.
    pub all: BTreeMap<u64, Instance>,
    pub requests: BTreeSet<Name>,
    /// The ads of workers that were cut off, by name, with their size, when they were last heard,
    /// and whether they then had a job.
    pub ghosts: BTreeMap<Name, (Resources, Timestamp, bool)>,
    made: u64,
}

pub(crate) struct Instance {
    pub name: Name,
    pub id: Name,
    pub provider: Name,
    pub zone: Name,
    pub state: InstanceState,
    pub size: Resources,
    /// Its position among the farm's workers, while it is in the pool.
    pub worker: Option<usize>,
    /// Until it has joined the pool, or is known never to.
    pub joins_at: Option<Timestamp>,
    life: Life,
    cost: HourlyCost,
    usd_per_gib_sent: f64,
    preempted_at: Timestamp,
    billed_until: Timestamp,
}

/// What a machine's start-up script and its cloud are told.
#[derive(Clone)]
pub(crate) struct Life {
    /// Without it, the machine is no worker.
    pub rule: Option<Rule>,
    pub market: Market,
    pub speed: f64,
    pub is_one_slot: bool,
    pub last_start: Timestamp,
    pub off_timer: Option<Seconds>,
    pub idle_time: Option<Seconds>,
    pub ends_at: Timestamp,
    /// Whether it goes the moment that its worker does, rather than staying as a stopped instance.
    pub is_deleted_when_done: bool,
}

impl Life {
    pub fn endless(template: &WorkerTemplate, market: Market, rule: Option<Rule>) -> Self {
        Self {
            rule,
            market,
            speed: template.speed,
            is_one_slot: template.slot == polder_model::Slot::Whole,
            last_start: NEVER,
            off_timer: template.off_timer,
            idle_time: None,
            ends_at: NEVER,
            is_deleted_when_done: false,
        }
    }
}

impl Site<'_> {
    /// Makes an instance or, given its id, starts a stopped one.
    pub fn launch(
        &mut self,
        name: Name,
        zone: Name,
        (cloud, template, shape): (&CloudPolicy, &WorkerTemplate, &Shape),
        life: Life,
        restarts: Option<u64>,
    ) {
        let now = self.now;
        let id = match restarts {
            Some(id)
                if self
                    .instances
                    .all
                    .get(&id)
                    .is_some_and(|it| it.state == InstanceState::Stopped) =>
            {
                self.remove(id, now);
                id
            }
            Some(_) => return,
            None => {
                self.instances.made += 1;
                self.instances.made
            }
        };
        // The scenario has the truth, whatever a manager's config says.
        let template = self.setup.levers.cloud.template(&template.name).unwrap_or(template);
        let life = Life { speed: template.speed, ..life };
        // Negating would make no risk at all -0, and so end the machine at once.
        let hazard = (1.0 - template.preempted_per_hour.fraction().min(0.99)).ln().abs();
        let hours: f64 = self.random.sample::<f64, _>(Exp1) / hazard;
        let lasts = Seconds((hours * 3600.0) as i64).min(SPOT_ENDS_AFTER);
        let boots = life.rule.is_some() && !self.faults.has(FaultKind::BootsFail);
        let measures = &mut self.tally.measures;
        measures.duplicates += u64::from(self.instances.all.values().any(|it| it.name == name));
        measures.machines_rented += u64::from(self.setup.counted.contains(now));
        let instance = Instance {
            name,
            id: id.to_string().into(),
            provider: template.provider.clone(),
            zone,
            usd_per_gib_sent: cloud
                .providers
                .get(&template.provider)
                .map_or(0.0, |provider| provider.prices.egress_gib.0),
            state: InstanceState::Running,
            size: shape.room(),
            worker: None,
            joins_at: boots.then_some(now + template.boot_time),
            cost: cloud.cost(template, shape, life.market).unwrap_or_default(),
            preempted_at: if life.market == Market::Spot { now + lasts } else { NEVER },
            billed_until: now,
            life,
        };
        self.instances.all.insert(id, instance);
        self.tally.measures.most_rented_cores =
            self.tally.measures.most_rented_cores.max(self.rented_cores());
    }

    pub fn rented_cores(&self) -> u64 {
        let running = self.instances.all.values().filter(|it| it.state == InstanceState::Running);
        running.filter(|it| it.life.rule.is_some()).map(|it| u64::from(it.size.cores)).sum()
    }

    /// A manager's order, which is obeyed whatever is on the machine.
    pub fn end(&mut self, id: u64, is_kept: bool) {
        let now = self.now;
        self.tally.measures.jobs_killed += self.cut_off(id);
        if is_kept { self.power_off(id, now) } else { self.remove(id, now) }
    }

    pub(super) fn advance_instances(&mut self) {
        let now = self.now;
        if self.instances.all.is_empty() && self.instances.ghosts.is_empty() {
            return;
        }
        self.changes += 1;
        self.instances.ghosts.retain(|_, (_, heard_at, _)| now - *heard_at < AD_LINGERS);
        let workers_exit = self.faults.has(FaultKind::WorkersExit);
        let is_due = |it: &Instance| {
            let is_empty = it.worker.is_some_and(|index| self.workers[index].slots.is_empty());
            it.state == InstanceState::Running
                && (is_empty
                    || it.life.ends_at.min(it.preempted_at).min(it.joins_at.unwrap_or(NEVER))
                        <= now)
        };
        let due: Vec<u64> =
            self.instances.all.iter().filter(|it| is_due(it.1)).map(|it| *it.0).collect();
        for id in due {
            let instance = &self.instances.all[&id];
            let (ends_at, preempted_at) = (instance.life.ends_at, instance.preempted_at);
            if ends_at.min(preempted_at) <= now {
                let jobs = self.cut_off(id);
                let is_counted = ends_at <= preempted_at && self.setup.counted.contains(now);
                self.tally.measures.jobs_outlived += if is_counted { jobs } else { 0 };
                self.remove(id, ends_at.min(preempted_at));
            } else if instance.joins_at.is_some() {
                self.join(id);
            } else if workers_exit {
                self.leave_pool(id);
            } else if let Some(done_at) = self.done_at(instance).filter(|at| *at <= now) {
                let is_deleted = instance.life.is_deleted_when_done;
                self.leave_pool(id);
                if is_deleted { self.remove(id, done_at) } else { self.power_off(id, done_at) }
            }
        }
    }

    /// When an empty worker ends itself.
    fn done_at(&self, instance: &Instance) -> Option<Timestamp> {
        let worker = &self.workers[instance.worker?];
        let closed_at = worker.lease.as_ref()?.open_until.max(worker.idle_since());
        Some(
            instance
                .life
                .idle_time
                .map_or(closed_at, |time| closed_at.min(worker.idle_since() + time)),
        )
    }

    fn join(&mut self, id: u64) {
        let Some(instance) = self.instances.all.get_mut(&id) else { return };
        let (life, joined_at) = (&instance.life, instance.joins_at.take().unwrap_or_default());
        let refuses = self.faults.has(FaultKind::ImageRefusesJobs);
        let lease = Lease {
            speed: life.speed,
            market: life.market,
            open_until: life
                .off_timer
                .map_or(NEVER, |timer| joined_at + timer)
                .min(life.last_start),
            is_one_slot: life.is_one_slot,
            usd_per_gib_sent: instance.usd_per_gib_sent,
            rule: life.rule.clone().filter(|_| !refuses).unwrap_or(Rule::ExactCores(0)),
        };
        let (name, total, joined) = (instance.name.clone(), instance.size, self.now);
        self.instances.ghosts.remove(&name);
        let worker = Worker {
            name,
            total,
            free: total,
            lease: Some(lease.into()),
            os: Os::Linux,
            joined,
            ..Worker::default()
        };
        let vacant =
            self.workers.iter().position(|worker| worker.lease.is_some() && !worker.is_awake());
        let index = vacant.unwrap_or_else(|| {
            self.workers.push(Worker::default());
            self.workers.len() - 1
        });
        (self.workers[index], instance.worker) = (worker, Some(index));
        self.note_change(index);
    }

    /// Closes a worker. With `at_its_end`, it then ends itself after its last job.
    pub fn close_worker(&mut self, index: usize, at_its_end: bool) {
        let (now, worker) = (self.now, &mut self.workers[index]);
        worker.drain = Some(Drain::Closed);
        self.changes += 1;
        worker.lease.iter_mut().filter(|_| at_its_end).for_each(|lease| lease.open_until = now);
    }

    /// Returns how many jobs went with it.
    fn leave_pool(&mut self, id: u64) -> u64 {
        let worker = self.instances.all.get_mut(&id).and_then(|it| it.worker.take());
        let Some(index) = worker else { return 0 };
        let jobs = self.evict(index);
        (self.workers[index].power, self.workers[index].free) =
            (PowerState::Asleep, Resources::default());
        self.note_change(index);
        jobs
    }

    /// The same, but with no time to withdraw its ad.
    fn cut_off(&mut self, id: u64) -> u64 {
        if let Some(instance) = self.instances.all.get(&id)
            && let Some(worker) = instance.worker
        {
            let was_busy = !self.workers[worker].slots.is_empty();
            self.instances
                .ghosts
                .insert(instance.name.clone(), (instance.size, self.now, was_busy));
        }
        self.leave_pool(id)
    }

    fn power_off(&mut self, id: u64, at: Timestamp) {
        self.charge(id, at);
        if let Some(instance) = self.instances.all.get_mut(&id) {
            (instance.state, instance.joins_at) = (InstanceState::Stopped, None);
        }
    }

    fn remove(&mut self, id: u64, at: Timestamp) {
        self.charge(id, at);
        self.instances.all.remove(&id);
    }

    fn charge(&mut self, id: u64, until: Timestamp) {
        let Some(instance) = self.instances.all.get_mut(&id) else { return };
        let is_stopped = instance.state == InstanceState::Stopped;
        let rate = if is_stopped { instance.cost.disk } else { instance.cost.machine() };
        self.bill.charge(rate, instance.billed_until, until);
        instance.billed_until = instance.billed_until.max(until);
    }

    pub(super) fn close_accounts(&mut self) {
        let ids: Vec<u64> = self.instances.all.keys().copied().collect();
        self.tally.measures.instances_left = ids.len() as u64;
        ids.into_iter().for_each(|id| self.charge(id, self.now));
    }
}
