//! Whatever manages the site in a run: nothing, other tools, or polder's real loop.

use std::cell::RefCell;
use std::rc::Rc;

use polder_control::{Controller, Cycle, CycleError, MemoryJournal, Mode, Saved, Settings};
use polder_model::{Seconds, Timestamp};
use polder_plan::DrainRequest;
use rand::RngExt;

use crate::site::Site;
use crate::view::{MortalJournal, View};
use crate::{
    Defrag, Drainer, FaultKind, Gcpm, Huddersfield, Levers, RalScript, Rooster, SimError, Works,
};

/// While it is prone to, polder dies in one cycle in so many.
const CYCLES_TO_A_CRASH: u32 = 3;

/// Tools that work side by side, none of which knows of the others. The default is no manager.
#[derive(Clone, Debug, Default)]
pub struct Manager {
    pub defrag: Option<Defrag>,
    pub ral: Option<RalScript>,
    pub huddersfield: Option<Huddersfield>,
    pub rooster: Option<Rooster>,
    /// Puts a node to sleep that has been idle for so long, as Slurm's `SuspendTime` does.
    pub idle_timer: Option<Seconds>,
    /// Slurm's `PriorityWeightJobSize`, as a multiple of the other weights together.
    pub job_size_weight: Option<u32>,
    pub gcpm: Option<Gcpm>,
    pub polder: Option<Box<Levers>>,
    /// What the administrator has to do, and the rival that does it where polder does not run.
    pub works: Option<Works>,
    pub drainer: Option<Drainer>,
}

impl Manager {
    pub fn polder(levers: Levers) -> Self {
        Self { polder: Some(levers.into()), ..Self::default() }
    }
}

/// polder on a simulated site.
pub(crate) struct Polder<'a> {
    site: Rc<RefCell<Site<'a>>>,
    levers: &'a Levers,
    controller: Option<Controller<View<'a>, MortalJournal>>,
    /// All that is left of it while it is not running.
    journal: Option<MemoryJournal>,
    /// Its last cycle, if that was played and succeeded.
    pub cycle: Option<Cycle>,
    /// The site's changes when it was last found to have nothing to do until the next.
    rests_at: Option<u64>,
    /// What the administrator will ask for and when, the next last.
    requests: Vec<(Timestamp, DrainRequest)>,
}

impl<'a> Polder<'a> {
    pub fn new(site: Rc<RefCell<Site<'a>>>, levers: &'a Levers, works: Option<Works>) -> Self {
        let requests = works.map(|works| works.requests(site.borrow().setup)).unwrap_or_default();
        let journal = Some(MemoryJournal(Saved::new("polder")));
        Self { site, levers, controller: None, journal, cycle: None, rests_at: None, requests }
    }

    pub fn controller(&self) -> Option<&Controller<View<'a>, MortalJournal>> {
        self.controller.as_ref()
    }

    pub fn take_turn(&mut self) -> Result<(), SimError> {
        self.cycle = None;
        let site = self.site.borrow();
        let (now, changes, is_killed) =
            (site.now, site.changes, site.faults.has(FaultKind::PolderKilled));
        let may_rest = !site.setup.plays_every_cycle;
        drop(site);
        if is_killed {
            self.die();
            return Ok(());
        }
        if let Some(journal) = self.journal.take() {
            self.controller = Some(self.start(journal)?);
        }
        let Some(controller) = &mut self.controller else { return Ok(()) };
        if let Some((_, request)) = self.requests.last().filter(|(at, _)| *at <= now) {
            // As an administrator would, it asks again if the pool is down.
            if controller.request(request.clone(), &now).is_ok() {
                self.requests.pop();
            }
            self.rests_at = None;
        }
        if self.rests_at == Some(changes) {
            controller.rest(now);
            return Ok(());
        }
        controller.batch().drivers.post_commands(&self.site.borrow());
        controller.batch().fuse.set(steps_to_a_crash(&mut self.site.borrow_mut()));
        self.cycle = match controller.cycle(&now) {
            Err(CycleError::Batch(_)) => None,
            outcome => Some(outcome?),
        };
        controller.violations().first().map_or(Ok(()), |violation| Err(violation.clone()))?;
        let is_at_rest = |cycle: &Cycle| {
            may_rest && polder_plan::is_at_rest(&cycle.snapshot, &cycle.plan, controller.policy())
        };
        self.rests_at = self.cycle.as_ref().is_some_and(is_at_rest).then_some(changes);
        controller.batch().deliver();
        if controller.batch().fuse.has_blown() {
            self.die();
        }
        Ok(())
    }

    fn start(
        &self,
        journal: MemoryJournal,
    ) -> Result<Controller<View<'a>, MortalJournal>, CycleError> {
        let Levers { holds, power, cloud, drains } = self.levers.clone();
        let interval = self.site.borrow().setup.scheduler.cycle;
        let view = View::new(self.site.clone(), self.levers);
        let (drivers, will_be_read) = (view.drivers.clone(), self.site.borrow().history.is_some());
        let journal = MortalJournal { journal, will_be_read, fuse: view.fuse.clone() };
        let controller = Controller::start(
            view,
            journal,
            Settings { mode: Mode::Act, interval, holds, power, cloud, drains },
        )?;
        Ok(controller
            .with_power(drivers.clone())
            .with_cloud(drivers.clone())
            .with_commands(drivers)
            .without_starts())
    }

    fn die(&mut self) {
        self.cycle = None;
        if let Some(controller) = self.controller.take() {
            self.journal = Some(controller.into_parts().1.journal);
        }
    }
}

fn steps_to_a_crash(site: &mut Site) -> Option<i64> {
    let dies =
        site.faults.has(FaultKind::PolderCrashes) && site.random.random_ratio(1, CYCLES_TO_A_CRASH);
    // Most cycles have three or four steps, and a burst has dozens.
    let most_steps = if dies && site.random.random() { 30 } else { 6 };
    dies.then(|| site.random.random_range(0..most_steps))
}
