//! One run, from its setup to its measures.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{Cycle, Report};
use polder_model::{Decision, InstanceState, Policy, Seconds};

use crate::manager::Polder;
use crate::rivals::Rivals;
use crate::site::{PowerState, Site};
use crate::{Manager, Measures, Setup, SimError};

/// Plays a setup under one manager. `watch` sees the site after each of the scheduler's cycles.
pub fn simulate(
    setup: &Setup,
    manager: &Manager,
    seed: u64,
    watch: &mut dyn FnMut(&Moment),
) -> Result<Measures, SimError> {
    let shared = Rc::new(RefCell::new(Site::new(setup, seed)));
    let mut rivals = Rivals::new(manager, &mut shared.borrow_mut(), seed);
    let mut polder =
        manager.polder.as_deref().map(|levers| Polder::new(shared.clone(), levers, manager.works));
    let (cycle, mut now) = (setup.scheduler.cycle, setup.start);
    while now < setup.end {
        shared.borrow_mut().advance_to(now);
        rivals.take_turns(&mut shared.borrow_mut());
        polder.iter_mut().try_for_each(Polder::take_turn)?;
        // Managers run out of step with the scheduler, as they do on a real pool.
        let site = &mut *shared.borrow_mut();
        site.advance_to((now + Seconds(cycle.0 / 2)).min(setup.end));
        site.schedule();
        rivals.follow_scheduler(site);
        let controller = polder.as_ref().and_then(Polder::controller);
        let played = polder.as_ref().and_then(|polder| polder.cycle.as_ref());
        watch(&Moment {
            site,
            report: controller.map(|controller| controller.report()),
            cycle: played.zip(controller.map(|controller| controller.policy())),
        });
        now = now + cycle;
    }
    drop(polder);
    let mut site = Rc::into_inner(shared).expect("only polder shared the site").into_inner();
    site.advance_to(setup.end);
    Ok(site.finish())
}

/// The site at one point of a run.
pub struct Moment<'a> {
    pub(crate) site: &'a Site<'a>,
    /// polder's last report, if it is running.
    pub report: Option<&'a Report>,
    /// What it saw and planned just before, unless that cycle failed or was skipped.
    pub cycle: Option<(&'a Cycle, &'a Policy)>,
}

impl Moment<'_> {
    pub fn decisions(&self) -> &[Decision] {
        self.cycle.map_or(&[], |(cycle, _)| &cycle.plan.decisions)
    }

    pub fn elapsed(&self) -> Seconds {
        self.site.now - self.site.setup.start
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        self.elapsed().0 as f64 / (self.site.setup.end - self.site.setup.start).0.max(1) as f64
    }

    /// How many jobs of more than one core wait, and how many run.
    pub fn wide_jobs(&self) -> (u64, u64) {
        self.site.count_jobs(2)
    }

    pub fn free_cores(&self) -> u64 {
        self.site.workers.iter().map(|worker| u64::from(worker.free.cores)).sum()
    }

    /// The nodes on which a hold is in force, counted from 1.
    pub fn held_nodes(&self) -> Vec<usize> {
        let held = (1..)
            .zip(&self.site.workers)
            .filter(|(_, worker)| worker.hold_at(self.site.now).is_some());
        held.map(|(number, _)| number).collect()
    }

    /// How many of the farm's nodes are awake, booting or switching.
    pub fn powered(&self) -> usize {
        self.site.own_workers().iter().filter(|worker| worker.power != PowerState::Asleep).count()
    }

    pub fn running_instances(&self) -> usize {
        self.site
            .instances
            .all
            .values()
            .filter(|instance| instance.state == InstanceState::Running)
            .count()
    }
}
