//! The site as polder's loop meets it: the same trait as a real batch system.

use std::collections::BTreeMap;

use polder_control::Batch;
use polder_model::{
    Action, CannotHold, CloudPolicy, FinishedJob, Lever, Mac, Machine, Node, NodeClasses, Offer,
    Personality, Presence, Reach, RentedWorker, RunningJob, Slot, Snapshot, Timestamp,
};
use polder_process::{CallError, failed};

use super::crash::Fuse;
use super::drivers::Mail;
use super::site::Site;
use crate::farm::{Drain, GroupKey};
use crate::fault::FaultKind;

pub(super) struct View<'a> {
    pub site: Site<'a>,
    pub policy: &'a CloudPolicy,
    pub mail: Mail,
    pub fuse: Fuse,
    /// A real schedd's groups carry no date.
    pub first_seen: BTreeMap<GroupKey, Timestamp>,
    /// Kept for whoever watches the run.
    pub last_cycle: Option<polder_control::Cycle>,
}

impl Batch for View<'_> {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        self.post_listing(now);
        let mut snapshot = self.site.farm.observe(now)?;
        let keys: Vec<GroupKey> = self.site.farm.waiting_groups().map(|(key, _)| key).collect();
        self.first_seen = keys
            .iter()
            .map(|key| (*key, self.first_seen.get(key).copied().unwrap_or(now)))
            .collect();
        snapshot
            .demand
            .iter_mut()
            .zip(&keys)
            .for_each(|(demand, key)| demand.waiting_since = self.first_seen[key]);
        self.add_rented(&mut snapshot, &keys);
        self.add_sleepers(&mut snapshot);
        Ok(snapshot)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        let apply = |action: &Action| match action.lever() {
            _ if !self.fuse.step() => Ok(()),
            Lever::Holds => self.site.farm.apply(owner, std::slice::from_ref(action)).remove(0),
            _ if self.site.farm.faults.strikes(FaultKind::CommandsFail, self.worker_of(action)) => {
                Err(failed("it does not answer"))
            }
            Lever::Power => self.apply_to_sleeper(owner, action).map_err(failed),
            Lever::Cloud => self.apply_to_rented(action).map_err(failed),
        };
        actions.iter().map(apply).collect()
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        self.site.farm.finished_jobs(since)
    }
}

impl View<'_> {
    /// Gives rented workers and templates their classes, by which groups each would take.
    fn add_rented(&self, snapshot: &mut Snapshot, keys: &[GroupKey]) {
        let (farm, now) = (&self.site.farm, self.site.farm.now);
        let first_class = farm.own_workers().len() as u32;
        let mut classes = BTreeMap::<Vec<bool>, u32>::new();
        let mut class_of = |takes: &dyn Fn(GroupKey) -> bool| {
            let next = first_class + classes.len() as u32;
            *classes.entry(keys.iter().map(|key| takes(*key)).collect()).or_insert(next)
        };
        let listed = (0..farm.workers.len()).filter(|index| farm.is_listed(*index));
        let mut workers = BTreeMap::new();
        for (node, worker) in
            snapshot.nodes.iter_mut().zip(listed.map(|index| &farm.workers[index]))
        {
            let Some(lease) = &worker.lease else { continue };
            node.class = class_of(&|key| {
                key.size.fits_in(worker.total)
                    && lease.admits(&farm.classes[key.class as usize], key, now)
            });
            node.fixed_slot = lease.is_one_slot.then_some(worker.total);
            node.barrier =
                Some(worker.drain.map_or(CannotHold::Rented, |_| CannotHold::Draining {
                    reason: "polder".into(),
                }));
            workers.insert(node.name.clone(), (now, worker.jobs_started, lease.speed));
        }
        for (name, (total, heard_at, was_busy)) in
            self.site.instances.ghosts.iter().filter(|_| !farm.faults.has(FaultKind::NodeUnlisted))
        {
            let job = RunningJob { size: *total, started: *heard_at, ..RunningJob::default() };
            let running = Vec::from_iter(was_busy.then_some(job));
            let (class, barrier) =
                (class_of(&|_| false), Some(CannotHold::Closed { state: "gone".into() }));
            snapshot.nodes.push(Node {
                name: name.clone(),
                class,
                total: *total,
                running,
                barrier,
                ..Node::default()
            });
            workers.insert(name.clone(), (*heard_at, 0, 1.0));
        }
        snapshot.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        snapshot.nodes.dedup_by(|a, b| a.name == b.name);
        let workers = workers.into_iter().filter_map(|(name, (heard_at, jobs_started, speed))| {
            Some(RentedWorker {
                node: snapshot.node_index(&name)?,
                name,
                heard_at,
                jobs_started,
                speed,
            })
        });
        snapshot.cloud.workers = workers.collect();

        for template in &self.policy.templates {
            let offers = template.shapes.iter().filter(|_| !template.required).map(|shape| {
                let total = shape.room();
                Offer {
                    class: class_of(&|key| key.size.fits_in(total)),
                    total,
                    fixed_slot: (template.slot == Slot::Whole).then_some(total),
                }
            });
            snapshot.cloud.offers.push(offers.collect());
        }
        for (position, demand) in snapshot.demand.iter_mut().enumerate() {
            let taking =
                classes.iter().filter(|(takes, _)| takes[position]).map(|(_, class)| *class);
            demand.fits.insert_all(&taking.collect::<NodeClasses>());
        }
    }

    fn add_sleepers(&self, snapshot: &mut Snapshot) {
        let farm = &self.site.farm;
        for sleeper in &self.site.sleepers {
            let worker = &farm.workers[sleeper.worker];
            let node = snapshot.node_index(&worker.name);
            if let Some((node, owner)) = node.zip(sleeper.closed_by.clone()) {
                snapshot.nodes[node].barrier = Some(CannotHold::Draining { reason: owner });
            }
            let [a, b, c, d] = (sleeper.worker as u32).to_be_bytes();
            let offer = Offer { class: worker.class, total: worker.total, fixed_slot: None };
            snapshot.machines.push(Machine {
                name: worker.name.clone(),
                reach: Reach { mac: Some(Mac([2, 0, a, b, c, d])), ..Reach::default() },
                personalities: vec![Personality { offers: vec![offer] }],
                presence: node.map(|node| Presence {
                    nodes: vec![node],
                    heard_at: farm.now,
                    busy_at: Some(if worker.slots.is_empty() {
                        worker.idle_since
                    } else {
                        farm.now
                    }),
                    closed_by: sleeper.closed_by.clone(),
                    ..Presence::default()
                }),
                ..Machine::default()
            });
        }
    }

    /// A rented machine is past all of the farm's.
    fn worker_of(&self, action: &Action) -> usize {
        self.sleeper(action).map_or(usize::MAX, |sleeper| self.site.sleepers[sleeper].worker)
    }

    pub(super) fn sleeper(&self, action: &Action) -> Option<usize> {
        self.site
            .sleepers
            .iter()
            .position(|sleeper| self.site.farm.workers[sleeper.worker].name == *action.node())
    }

    fn apply_to_sleeper(&mut self, owner: &str, action: &Action) -> Result<(), &'static str> {
        let sleeper = self.sleeper(action).ok_or("there is no such machine")?;
        let sleeper = &mut self.site.sleepers[sleeper];
        let worker = &mut self.site.farm.workers[sleeper.worker];
        match action {
            _ if worker.is_down => return Err("it is not in the pool"),
            Action::Reopen { .. } => (sleeper.closed_by, worker.drain) = (None, None),
            _ if !worker.slots.is_empty() => return Err("it has a job"),
            Action::CloseMachine { .. } => {
                (sleeper.closed_by, worker.drain) = (Some(owner.into()), Some(Drain::Closed))
            }
            _ if sleeper.closed_by.is_none() => return Err("it is not closed"),
            _ => {}
        }
        self.site.farm.stir();
        Ok(())
    }

    fn apply_to_rented(&mut self, action: &Action) -> Result<(), &'static str> {
        let site = &mut self.site;
        let worker = site
            .instances
            .all
            .values()
            .find(|it| it.name == *action.node())
            .and_then(|it| it.worker);
        match (action, worker) {
            (Action::CloseRental { .. }, Some(index))
                if !site.farm.workers[index].slots.is_empty() =>
            {
                return Err("it has a job");
            }
            (Action::CloseRental { .. }, Some(index)) => site.close_worker(index, false),
            (Action::RetireRental { .. }, Some(index)) => site.close_worker(index, true),
            (Action::UnlistRental { machine }, _) => _ = site.instances.ghosts.remove(machine),
            _ => {}
        }
        Ok(())
    }
}
