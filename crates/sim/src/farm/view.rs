//! The farm as polder's loop meets it: the same trait as a real batch system.

use polder_control::Batch;
use polder_model::{
    Action, CannotHold, Charge, Demand, FinishedJob, JobClass, Node, ObservationFailure, Quota,
    QuotaKind, Resources, RunningJob, SeenHold, Snapshot, Timestamp,
};
use polder_process::{CallError, failed};

use super::Farm;
use crate::fault::FaultKind;

impl Batch for Farm<'_> {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        if self.faults.has(FaultKind::CollectorDown) {
            return Err(failed("the collector is down"));
        }
        let mut classes =
            SeenClasses { farm: self, numbers: vec![None; self.classes.len()], seen: Vec::new() };
        let listed = (0..self.workers.len()).filter(|index| self.is_listed(*index));
        let mut snapshot = Snapshot {
            taken_at: now,
            nodes: listed.map(|index| self.node(index, &mut classes)).collect(),
            allowances: self.allowances(),
            match_period: Some(self.setup.scheduler.cycle),
            ..Snapshot::default()
        };
        if self.faults.has(FaultKind::QueueDown) {
            snapshot.gaps.push(ObservationFailure::NoAnswer {
                source: "the queue".into(),
                error: "it is down".into(),
            });
        } else {
            snapshot.demand = self.demand(&mut classes);
        }
        snapshot.job_classes = classes.seen;
        Ok(snapshot)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        actions.iter().map(|action| self.apply_one(owner, action)).collect()
    }

    fn finished_jobs(&mut self, since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        let recent = self.history.iter().flatten().filter(|(_, ended, _)| *ended > since);
        let finished = recent.map(|&(class, ended, run_time)| FinishedJob {
            class: self.classes[class as usize].class.clone(),
            ended,
            run_time,
        });
        Ok(finished.collect())
    }
}

impl Farm<'_> {
    pub fn is_listed(&self, index: usize) -> bool {
        !self.workers[index].is_down && !self.faults.strikes(FaultKind::NodeUnlisted, index)
    }

    fn node(&self, index: usize, classes: &mut SeenClasses) -> Node {
        let worker = &self.workers[index];
        let running = worker.slots.iter().map(|slot| RunningJob {
            class: Some(classes.number(slot.queued.job.class)),
            size: slot.size,
            started: slot.started,
            preemptable: slot.preemptable.then(|| slot.job_id().to_string().into()),
        });
        let is_drained = self.faults.strikes(FaultKind::AdminDrain, index);
        Node {
            name: worker.name.clone(),
            class: worker.class,
            total: worker.total,
            free: worker.free,
            fixed_slot: None,
            running: running.collect(),
            barrier: is_drained.then(|| CannotHold::Draining { reason: "maintenance".into() }),
            hold: worker
                .hold
                .as_ref()
                .map(|(owner, hold)| SeenHold { owner: owner.clone(), until: hold.until }),
            closes_whole: false,
            has_owner: false,
            started: None,
        }
    }

    /// One for each source, so that a source's number is its allowance's.
    fn allowances(&self) -> Vec<Quota> {
        let quotas = self.quotas.iter().zip(&self.used_cores).enumerate();
        let allowances = quotas.map(|(source, (quota, used))| Quota {
            kind: QuotaKind::GroupQuota,
            name: format!("source {}", source + 1).into(),
            remaining: quota.map_or(f64::INFINITY, |quota| quota.saturating_sub(*used) as f64),
        });
        allowances.collect()
    }

    fn demand(&self, classes: &mut SeenClasses) -> Vec<Demand> {
        let mut sizes: Vec<Resources> = Vec::new();
        for worker in self.own_workers() {
            if worker.class as usize == sizes.len() {
                sizes.push(worker.total);
            }
        }
        let demand = self.queue.groups().map(|(key, group)| {
            let facts = &self.classes[key.class as usize];
            let charge = Charge { allowance: facts.source as u32, amount: key.size.cores.into() };
            Demand {
                jobs: Default::default(),
                class: classes.number(key.class),
                count: group.len() as u64,
                request: key.size,
                whole_node: false,
                waiting_since: group[0].job.submitted,
                fits: (0..)
                    .zip(&sizes)
                    .filter(|(_, size)| key.size.fits_in(**size))
                    .map(|(class, _)| class)
                    .collect(),
                charges: self.quotas[facts.source].map(|_| charge).into_iter().collect(),
                standing: Default::default(),
                wishes: facts.wishes(key),
            }
        });
        demand.collect()
    }

    fn apply_one(&mut self, owner: &str, action: &Action) -> Result<(), CallError> {
        let index = self.own_workers().binary_search_by(|worker| worker.name.cmp(action.node()));
        let index = index.map_err(|_| failed("there is no such node"))?;
        if self.faults.strikes(FaultKind::CommandsFail, index) {
            return Err(failed("the node does not answer"));
        }
        self.tally.commands += 1;
        let hold = self.workers[index].hold.as_ref();
        let is_anothers =
            hold.is_some_and(|(holder, hold)| **holder != *owner && hold.until > self.now);
        match action {
            Action::Hold { .. } if is_anothers => return Err(failed("another manager holds it")),
            Action::Release { .. } if is_anothers => {}
            Action::Hold { hold, .. } => {
                self.workers[index].hold = Some((owner.into(), hold.clone()))
            }
            Action::Release { .. } => self.workers[index].hold = None,
            Action::Vacate { job_ids: jobs, .. } => {
                jobs.iter()
                    .filter_map(|job| job.parse().ok())
                    .for_each(|id| self.vacate(index, id));
            }
            _ => return Err(failed("this farm's power is not managed")),
        }
        Ok(())
    }
}

/// Numbers the classes that are on the farm now. A trace may have thousands more.
struct SeenClasses<'a> {
    farm: &'a Farm<'a>,
    numbers: Vec<Option<u32>>,
    seen: Vec<JobClass>,
}

impl SeenClasses<'_> {
    #[inline]
    fn number(&mut self, class: u32) -> u32 {
        *self.numbers[class as usize].get_or_insert_with(|| {
            self.seen.push(self.farm.classes[class as usize].class.clone());
            self.seen.len() as u32 - 1
        })
    }
}
