//! The campus as polder's loop meets it: the same traits as a real pool and real drivers.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{Batch, Power};
use polder_model::{
    Action, CannotHold, Demand, FinishedJob, JobClass, Mac, Machine, Name, Node,
    ObservationFailure, Offer, Personality, Presence, Reach, Resources, RunningJob, Seconds,
    Snapshot, Timestamp,
};
use polder_process::{CallError, failed};

use super::diary::Kind;
use super::pool::{Pc, Pool, State};
use super::scenario::Os;
use crate::fault::FaultKind;

/// The batch system. It knows both personalities of every PC, as it would from an inventory.
pub(super) struct View {
    pool: Rc<RefCell<Pool>>,
    keyboard_idle: Seconds,
    /// As they are when asleep in Windows.
    machines: Vec<Machine>,
    /// The PCs' different sizes. Each makes two classes of node, one for each system.
    sizes: Vec<Resources>,
    job_classes: Vec<JobClass>,
    in_use: CannotHold,
    /// The answer that a stale collector repeats.
    frozen: Option<Snapshot>,
}

/// The drivers. They do as they are told at once, with no look at what is on the PC.
pub(super) struct Drivers {
    pool: Rc<RefCell<Pool>>,
    ended: Vec<(Action, Result<(), String>)>,
}

impl Batch for View {
    fn observe(&mut self, now: Timestamp) -> Result<Snapshot, CallError> {
        let pool = self.pool.borrow();
        if pool.faults.has(FaultKind::CollectorDown) {
            return Err(failed("the collector is down"));
        }
        let mut snapshot = self
            .frozen
            .take()
            .filter(|_| pool.faults.has(FaultKind::CollectorStale))
            .unwrap_or_else(|| self.listing(&pool));
        if pool.faults.has(FaultKind::CollectorStale) {
            self.frozen = Some(snapshot.clone());
        }
        snapshot.taken_at = now;
        if pool.faults.has(FaultKind::QueueDown) {
            let gap = ObservationFailure::NoAnswer {
                source: "the queue".into(),
                error: "it is down".into(),
            };
            snapshot.gaps.push(gap);
        } else {
            snapshot.demand = Kind::ALL.iter().filter_map(|it| self.demand(&pool, *it)).collect();
        }
        Ok(snapshot)
    }

    fn apply(&mut self, owner: &str, actions: &[Action]) -> Vec<Result<(), CallError>> {
        let mut stopped: Vec<&Name> = Vec::new();
        let outcomes = actions.iter().map(|action| {
            if stopped.contains(&action.node()) {
                return Err(failed("an earlier action on it failed"));
            }
            self.apply_one(owner, action)
                .map_err(failed)
                .inspect_err(|_| stopped.push(action.node()))
        });
        outcomes.collect()
    }

    fn finished_jobs(&mut self, _since: Timestamp) -> Result<Vec<FinishedJob>, CallError> {
        Ok(Vec::new())
    }
}

impl View {
    pub fn new(shared: &Rc<RefCell<Pool>>, keyboard_idle: Seconds) -> Self {
        let pool = shared.borrow();
        let mut sizes: Vec<Resources> = pool.pcs.iter().map(|pc| pc.total).collect();
        sizes.sort();
        sizes.dedup();
        let digits = pool.pcs.len().to_string().len();
        let machines = (1_u32..).zip(&pool.pcs).map(|(number, pc)| {
            let size = sizes.partition_point(|size| *size < pc.total);
            let offer = |os| Offer { class: class(size, os), total: pc.total, fixed_slot: None };
            let [a, b, c, d] = number.to_be_bytes();
            Machine {
                name: format!("pc{number:0digits$}").into(),
                reach: Reach { mac: Some(Mac([2, 0, a, b, c, d])), ..Reach::default() },
                personalities: Os::BOTH.map(|os| Personality { offers: vec![offer(os)] }).into(),
                ..Machine::default()
            }
        });
        let job_classes = Kind::ALL.map(|kind| JobClass {
            owner: format!("{}{}", kind.os.name(), if kind.is_whole { "-whole" } else { "" })
                .into(),
            cores: if kind.is_whole { sizes[0].cores } else { 1 },
            ..JobClass::default()
        });
        Self {
            pool: shared.clone(),
            keyboard_idle,
            machines: machines.collect(),
            job_classes: job_classes.into(),
            sizes,
            in_use: CannotHold::Closed { state: "Owner".into() },
            frozen: None,
        }
    }

    fn listing(&self, pool: &Pool) -> Snapshot {
        let (mut nodes, mut machines) = (Vec::new(), self.machines.clone());
        for (index, (pc, machine)) in pool.pcs.iter().zip(&mut machines).enumerate() {
            // Until a switch has ended, the pool has seen only the system that it left.
            let is_switching = matches!(pc.state, State::Switching { .. });
            machine.personality = if is_switching { pc.os.other() } else { pc.os } as usize;
            if pc.state == State::Awake && !pool.faults.strikes(FaultKind::NodeUnlisted, index) {
                machine.presence = Some(Presence {
                    nodes: vec![nodes.len()],
                    heard_at: pool.now,
                    busy_at: if pc.claims.is_empty() { pc.job_left } else { Some(pool.now) },
                    has_person: self.has_person(pc, pool.now),
                    may_hide_person: false,
                    closed_by: pc.closed_by.clone(),
                });
                nodes.push(self.node(pool, index));
            }
        }
        Snapshot {
            nodes,
            machines,
            job_classes: self.job_classes.clone(),
            match_period: Some(pool.campus.scheduler.cycle),
            ..Snapshot::default()
        }
    }

    fn node(&self, pool: &Pool, index: usize) -> Node {
        let (pc, machine) = (&pool.pcs[index], &self.machines[index]);
        let running = pc.claims.iter().map(|claim| RunningJob {
            class: Some(pool.diary.jobs[claim.job].kind.index() as u32),
            size: claim.size,
            started: claim.started,
            preemptable: None,
        });
        let barrier = match &pc.closed_by {
            Some(owner) => CannotHold::Draining { reason: owner.clone() },
            None if pool.faults.strikes(FaultKind::AdminDrain, index) => {
                CannotHold::Draining { reason: "maintenance".into() }
            }
            None if pc.has_owner => self.in_use.clone(),
            // With no holds, the power lever alone is measured.
            None => CannotHold::NotSetUp,
        };
        Node {
            name: machine.name.clone(),
            class: machine.personalities[pc.os as usize].offers[0].class,
            total: pc.total,
            free: pc.free,
            fixed_slot: None,
            running: running.collect(),
            barrier: Some(barrier),
            hold: None,
            closes_whole: false,
            has_owner: pc.has_owner,
            started: None,
        }
    }

    fn demand(&self, pool: &Pool, kind: Kind) -> Option<Demand> {
        let queue = &pool.queues[kind.index()];
        let cores = self.job_classes[kind.index()].cores;
        Some(Demand {
            waiting_since: pool.diary.jobs[*queue.first()?].submitted,
            class: kind.index() as u32,
            count: queue.len() as u64,
            request: Resources { cores, ..pool.campus.job_size() },
            whole_node: kind.is_whole,
            fits: (0..self.sizes.len()).map(|size| class(size, kind.os)).collect(),
            ..Demand::default()
        })
    }

    fn has_person(&self, pc: &Pc, now: Timestamp) -> bool {
        pc.has_owner || pc.owner_left.is_some_and(|left| now - left < self.keyboard_idle)
    }

    fn apply_one(&self, owner: &str, action: &Action) -> Result<(), &'static str> {
        let pool = &mut *self.pool.borrow_mut();
        let index = reach(pool, action)?;
        let is_drained = pool.faults.strikes(FaultKind::AdminDrain, index);
        let pc = &mut pool.pcs[index];
        let is_ours = pc.closed_by.as_deref() == Some(owner);
        match action {
            _ if pc.state != State::Awake => return Err("it is not in the pool"),
            Action::Reopen { .. } => _ = pc.closed_by.take_if(|_| is_ours),
            _ if !pc.claims.is_empty() => return Err("it has a job"),
            _ if self.has_person(pc, pool.now) => return Err("a person is using it"),
            Action::CloseMachine { .. } if is_drained => {
                return Err("an administrator is draining it");
            }
            Action::CloseMachine { .. } => pc.closed_by = Some(owner.into()),
            Action::Sleep(_) | Action::Switch(_) if is_ours => {}
            Action::Sleep(_) | Action::Switch(_) => return Err("it is not closed"),
            _ => return Err("a campus's batch system does not do that"),
        }
        Ok(())
    }
}

impl Power for Drivers {
    fn begin(&mut self, action: &Action) {
        let outcome = self.obey(action).map_err(str::to_owned);
        self.ended.push((action.clone(), outcome));
    }

    fn ended(&mut self) -> Vec<(Action, Result<(), String>)> {
        std::mem::take(&mut self.ended)
    }
}

impl Drivers {
    pub fn new(pool: &Rc<RefCell<Pool>>) -> Self {
        Self { pool: pool.clone(), ended: Vec::new() }
    }

    fn obey(&self, action: &Action) -> Result<(), &'static str> {
        let pool = &mut *self.pool.borrow_mut();
        let index = reach(pool, action)?;
        match action {
            // A PC comes back in the system that it slept in, whichever is wanted.
            Action::Wake(_) => pool.wake(index),
            _ if pool.pcs[index].state != State::Awake => return Err("it is not awake"),
            Action::Sleep(_) => pool.sleep(index),
            Action::Switch(order) => {
                let is_wanted = |os: &Os| order.personality.as_deref() == Some(os.name());
                let os = Os::BOTH.into_iter().find(is_wanted).ok_or("it has no such system")?;
                pool.switch(index, os);
            }
            _ => return Err("that is no order for a driver"),
        }
        Ok(())
    }
}

fn class(size: usize, os: Os) -> u32 {
    2 * size as u32 + os as u32
}

/// The position of the PC that an action is for, if commands get through to it.
fn reach(pool: &Pool, action: &Action) -> Result<usize, &'static str> {
    let number = action.node().strip_prefix("pc").and_then(|it| it.parse::<usize>().ok());
    let number = number.filter(|it| (1..=pool.pcs.len()).contains(it));
    let index = number.ok_or("there is no such machine")? - 1;
    if pool.faults.strikes(FaultKind::CommandsFail, index) {
        return Err("it does not answer");
    }
    Ok(index)
}
