//! Runs on a site with a cloud, from its scenario to its measures.

use polder_control::{Cycle, Report};
use polder_model::{InstanceState, Policy, Seconds};

use super::manager::Managed;
use super::site::Site;
use super::{Manager, Measures};
use crate::compare::{Played, play_all};
use crate::run::SCENARIO_START;
use crate::{Entrant, Scenario, Setup, SimError};

pub type Run = Played<Measures>;

/// Runs under each entrant, on every core. `progress` is told the part of one run that has just
/// been played.
pub fn compare(
    scenario: &Scenario,
    entrants: &[Entrant<Manager>],
    seed: u64,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Vec<Run>, SimError> {
    play_all(entrants, scenario.duration, progress, |manager, reached| {
        simulate(scenario, manager, seed, &mut |moment| reached(moment.elapsed()))
    })
}

/// Plays a scenario under one manager. `watch` sees the site after each negotiation.
pub fn simulate(
    scenario: &Scenario,
    manager: &Manager,
    seed: u64,
    watch: &mut dyn FnMut(&Moment),
) -> Result<Measures, SimError> {
    let (setup, cloud) =
        (Setup::from_scenario(scenario.clone()), scenario.cloud().cloned().unwrap_or_default());
    let cycle = setup.scheduler.cycle;
    let mut managed =
        Managed::new(Site::new(&setup, &cloud, scenario.sleepers.as_ref(), seed), manager);
    let mut now = setup.start;
    while now < setup.end {
        // Managers run out of step with the negotiator, as they do on a real pool.
        managed.site().advance_to(now);
        managed = managed.manage(cycle)?;
        managed.site().advance_to((now + Seconds(cycle.0 / 2)).min(setup.end));
        managed.site().farm.negotiate();
        managed.poll_gcpm();
        watch(&managed.moment());
        now = now + cycle;
    }
    let mut site = managed.into_site();
    site.advance_to(setup.end);
    Ok(site.finish())
}

/// The site at one point of a run.
pub struct Moment<'a> {
    pub(super) site: &'a Site<'a>,
    /// polder's last cycle, if it is running.
    pub report: Option<&'a Report>,
    /// What that cycle saw and planned, unless it failed.
    pub cycle: Option<(&'a Cycle, &'a Policy)>,
}

impl Moment<'_> {
    pub fn elapsed(&self) -> Seconds {
        self.site.farm.now - SCENARIO_START
    }

    /// How many instances are running, and how many are stopped.
    pub fn instances(&self) -> (usize, usize) {
        let all = &self.site.instances.all;
        let running = all.values().filter(|it| it.state == InstanceState::Running).count();
        (running, all.len() - running)
    }

    pub fn waiting_jobs(&self) -> usize {
        self.site.farm.waiting_groups().map(|(_, jobs)| jobs).sum()
    }
}
