//! The tools that sites use today, modelled from their source and published settings. Where those
//! leave a choice, it is made in their favour. They work the nodes directly.

mod defrag;
mod drains;
mod gcpm;
mod power;
mod ral;
mod works;

use polder_model::{Seconds, SleepDriver};
use rand::rngs::ChaCha8Rng;

pub use self::defrag::Defrag;
use self::defrag::DefragState;
pub use self::gcpm::Gcpm;
pub use self::power::{Huddersfield, Rooster, Ties};
pub use self::ral::RalScript;
use self::ral::RalState;
use self::works::DrainerState;
pub use self::works::{Drainer, NextNode};
use crate::Manager;
use crate::random::Stream;
use crate::site::Site;

/// All of a manager but polder.
pub(crate) struct Rivals<'a> {
    manager: &'a Manager,
    defrag: Option<DefragState>,
    ral: Option<RalState>,
    drainer: Option<DrainerState>,
    /// The nodes that sleep by a timer of their own, each with its idle time.
    timers: Vec<(usize, Seconds)>,
    random: ChaCha8Rng,
}

impl<'a> Rivals<'a> {
    pub fn new(manager: &'a Manager, site: &mut Site, seed: u64) -> Self {
        site.start_delay = manager.huddersfield.map_or(Seconds(0), |script| script.start_delay);
        if let Some(multiple) = manager.job_size_weight {
            let weights = &mut site.scheduling.priorities.weights;
            weights.job_size =
                weights.age.saturating_add(weights.fair_share).max(1).saturating_mul(multiple);
        }
        site.drains.declared_share = manager.works.map(|_| 1.0);
        let drainer = manager
            .drainer
            .zip(manager.works)
            .map(|(drainer, works)| DrainerState::new(drainer, works, site));
        let idle_time = manager
            .idle_timer
            .or(manager.huddersfield.map(|script| script.idle_time))
            .or(manager.rooster.map(|rooster| rooster.idle_time));
        let sleepers = site.own_workers().iter().enumerate().filter(|(_, worker)| worker.can_sleep);
        let timers = sleepers.filter_map(|(index, worker)| {
            let left_to_site = || {
                let power = &manager.polder.as_ref()?.power;
                let group = &power.machines[power.group_of(&worker.name)?];
                (group.sleep == SleepDriver::Site).then_some(group.idle_time)
            };
            Some((index, idle_time.or_else(left_to_site)?))
        });
        Self {
            manager,
            defrag: manager.defrag.map(|settings| DefragState { settings, last_poll: None }),
            ral: manager.ral.map(RalState::new),
            drainer,
            timers: timers.collect(),
            random: Stream::Rivals.seeded(seed),
        }
    }

    pub fn take_turns(&mut self, site: &mut Site) {
        let (elapsed, cycle) = (site.now - site.setup.start, site.setup.scheduler.cycle);
        let is_due = |poll: Seconds| elapsed.0 % poll.0.max(1) < cycle.0;
        self.defrag.iter_mut().for_each(|defrag| defrag.tick(site));
        self.drainer.iter_mut().for_each(|drainer| drainer.tick(site));
        self.ral.iter_mut().for_each(|script| script.tick(site));
        if let Some(script) = self.manager.huddersfield.filter(|script| is_due(script.poll)) {
            script.poll(site);
        }
        if let Some(rooster) = self.manager.rooster.filter(|rooster| is_due(rooster.poll)) {
            rooster.poll(site, &mut self.random);
        }
        let min_uptime = self.manager.rooster.map_or(Seconds(0), |rooster| rooster.min_uptime);
        for &(index, idle_time) in &self.timers {
            let worker = &site.workers[index];
            let has_had_uptime = worker.called.is_none_or(|called| site.now - called >= min_uptime);
            if worker.is_idle() && site.now - worker.idle_since() >= idle_time && has_had_uptime {
                site.sleep(index);
            }
        }
        self.manager.gcpm.iter().for_each(|gcpm| gcpm.poll(site));
    }

    /// GCPM's loop takes ten seconds, so it has a turn whenever the simulation stops.
    pub fn follow_scheduler(&mut self, site: &mut Site) {
        self.manager.rooster.iter().for_each(|rooster| rooster.mark_wanted(site, &mut self.random));
        self.manager.gcpm.iter().for_each(|gcpm| gcpm.poll(site));
    }
}
