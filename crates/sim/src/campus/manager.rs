//! Whatever manages a campus's power in a run: nothing, a baseline, or polder's real loop.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{Controller, CycleError, MemoryJournal, Mode, Saved, Settings};
use polder_model::{Decision, HoldPolicy, MachineGroup, PowerPolicy, Seconds, SleepDriver};
use rand::rngs::ChaCha8Rng;

use super::baseline::{Huddersfield, Rooster, sleep_idle_pcs};
use super::diary::Stream;
use super::pool::Pool;
use super::scenario::Campus;
use super::view::{Drivers, View};
use crate::run::SCENARIO_START;
use crate::{FaultKind, SimError};

/// What a campus's config must say. The commands are never run.
const GROUP: &str = r#"
names = ["pc*"]
sleep = "command"
sleep_command = ["suspend", "{name}"]
personalities = [
  { name = "windows", attributes = { OpSys = "WINDOWS" }, switch_command = ["stop-vm", "{name}"] },
  { name = "linux", attributes = { OpSys = "LINUX" }, switch_command = ["start-vm", "{name}"] },
]"#;

#[derive(Clone, Debug)]
pub enum Manager {
    AlwaysOn,
    Huddersfield(Huddersfield),
    Rooster(Rooster),
    /// The real loop, with the timings of the policy's first group of machines if it has one.
    Polder {
        power: Box<PowerPolicy>,
        /// If given, a site's own tool puts PCs to sleep after this long, and polder does not.
        site_idle_time: Option<Seconds>,
    },
}

/// A manager at work on a pool.
pub(super) struct Managing<'a> {
    manager: &'a Manager,
    pool: Rc<RefCell<Pool>>,
    random: ChaCha8Rng,
    polder: Option<Controller<View, MemoryJournal>>,
    /// What the last polder to be killed left behind.
    journal: Option<MemoryJournal>,
}

impl<'a> Managing<'a> {
    pub fn new(manager: &'a Manager, pool: &Rc<RefCell<Pool>>, seed: u64) -> Self {
        if let Manager::Huddersfield(script) = manager {
            pool.borrow_mut().start_delay = script.start_delay;
        }
        let random = Stream::Manager.seeded(seed);
        Self { manager, pool: pool.clone(), random, polder: None, journal: None }
    }

    /// Gives the manager its turn, and returns what polder decided in it.
    pub fn manage(&mut self) -> Result<Vec<Decision>, SimError> {
        let mut pool = self.pool.borrow_mut();
        let (elapsed, cycle) = (pool.now - SCENARIO_START, pool.campus.scheduler.cycle);
        let is_due = |poll: Seconds| elapsed.0 % poll.0.max(1) < cycle.0;
        match self.manager {
            Manager::AlwaysOn => {}
            Manager::Huddersfield(script) => {
                if is_due(script.poll) {
                    script.poll(&mut pool);
                }
                sleep_idle_pcs(&mut pool, script.idle_time, Seconds(0));
            }
            Manager::Rooster(rooster) => {
                if is_due(rooster.poll) {
                    rooster.poll(&mut pool, &mut self.random);
                }
                sleep_idle_pcs(&mut pool, rooster.idle_time, rooster.min_uptime);
            }
            Manager::Polder { power, site_idle_time } => {
                if let Some(idle_time) = site_idle_time {
                    sleep_idle_pcs(&mut pool, *idle_time, Seconds(0));
                }
                drop(pool);
                return Ok(self.run_polder(power, site_idle_time.is_some())?);
            }
        }
        Ok(Vec::new())
    }

    pub fn negotiate(&mut self) {
        let mut pool = self.pool.borrow_mut();
        pool.negotiate();
        if let Manager::Rooster(rooster) = self.manager {
            rooster.mark_wanted(&mut pool, &mut self.random);
        }
    }

    fn run_polder(
        &mut self,
        power: &PowerPolicy,
        site_sleeps: bool,
    ) -> Result<Vec<Decision>, CycleError> {
        let pool = self.pool.borrow();
        let now = pool.now;
        if pool.faults.has(FaultKind::PolderKilled) {
            if let Some(polder) = self.polder.take() {
                self.journal = Some(polder.into_parts().1);
            }
            return Ok(Vec::new());
        }
        let polder = match &mut self.polder {
            Some(polder) => polder,
            None => {
                let settings = settings(&pool.campus, power, site_sleeps);
                let view = View::new(&self.pool, settings.power.machines[0].keyboard_idle);
                let journal = self.journal.take().unwrap_or(MemoryJournal(Saved::new("polder")));
                let polder = Controller::start(view, journal, settings)?;
                self.polder.insert(polder.with_power(Drivers::new(&self.pool)))
            }
        };
        drop(pool);
        match polder.cycle(&now) {
            Ok(cycle) => Ok(cycle.plan.decisions),
            Err(CycleError::Batch(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

/// A site's timings, limits and calendars, for the campus's own machines.
fn settings(campus: &Campus, power: &PowerPolicy, site_sleeps: bool) -> Settings {
    let own: MachineGroup = toml::from_str(GROUP).expect("every test of polder reads it");
    let group = MachineGroup {
        names: own.names,
        wake: own.wake,
        sleep: if site_sleeps { SleepDriver::Site } else { own.sleep },
        sleep_command: own.sleep_command,
        personalities: own.personalities,
        watts: Some(campus.machines.watts),
        ..power.machines.first().cloned().unwrap_or_default()
    };
    Settings {
        mode: Mode::Act,
        interval: campus.scheduler.cycle,
        holds: HoldPolicy::default(),
        cloud: Default::default(),
        power: PowerPolicy { machines: vec![group], exclude: Default::default(), ..power.clone() },
    }
}
