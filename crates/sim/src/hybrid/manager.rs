//! Whatever manages a site in a run: separate tools, or polder's real loop.

use polder_control::{Controller, CycleError, MemoryJournal, Mode, Saved, Settings};
use polder_model::{
    CloudPolicy, HoldPolicy, MachineGroup, NodePatterns, PowerPolicy, Seconds, SleepDriver, Tariff,
    Timestamp,
};
use rand::RngExt;

use super::baseline::{SeparateTools, rooster};
use super::crash::{Fuse, MortalJournal};
use super::run::Moment;
use super::site::Site;
use super::view::View;
use crate::FaultKind;
use crate::baseline::DefragState;

/// While it is prone to, polder dies in one cycle in so many.
const CYCLES_TO_A_CRASH: u32 = 3;

#[derive(Clone, Debug)]
pub enum Manager {
    Tools(SeparateTools),
    Polder(Box<Levers>),
}

/// polder's settings.
#[derive(Clone, Debug)]
pub struct Levers {
    pub holds: HoldPolicy,
    pub cloud: CloudPolicy,
    /// How long a machine that can sleep idles first.
    pub idle_time: Seconds,
}

/// A site together with its manager.
pub(super) enum Managed<'a> {
    Tools {
        site: Box<Site<'a>>,
        tools: &'a SeparateTools,
        defrag: Option<DefragState>,
        roosted_at: Timestamp,
    },
    Polder(Box<Controller<View<'a>, MortalJournal>>, &'a Levers),
    /// polder is not running, and only its journal is left.
    Dead(Box<Site<'a>>, Box<MemoryJournal>, &'a Levers),
}

impl<'a> Managed<'a> {
    pub fn new(site: Site<'a>, manager: &'a Manager) -> Self {
        match manager {
            Manager::Tools(tools) => Self::Tools {
                site: site.into(),
                tools,
                defrag: tools.defrag.map(|settings| DefragState { settings, last_poll: None }),
                roosted_at: Timestamp::default(),
            },
            Manager::Polder(levers) => {
                Self::Dead(site.into(), MemoryJournal(Saved::new("polder")).into(), levers)
            }
        }
    }

    pub fn site(&mut self) -> &mut Site<'a> {
        match self {
            Self::Tools { site, .. } | Self::Dead(site, ..) => site,
            Self::Polder(controller, _) => &mut controller.batch_mut().site,
        }
    }

    pub fn moment(&self) -> Moment<'_> {
        match self {
            Self::Tools { site, .. } | Self::Dead(site, ..) => {
                Moment { site, report: None, cycle: None }
            }
            Self::Polder(controller, _) => {
                let View { site, last_cycle, .. } = controller.batch();
                let cycle = last_cycle.as_ref().map(|cycle| (cycle, controller.policy()));
                Moment { site, report: Some(controller.report()), cycle }
            }
        }
    }

    pub fn into_site(self) -> Site<'a> {
        match self {
            Self::Tools { site, .. } | Self::Dead(site, ..) => *site,
            Self::Polder(controller, _) => controller.into_parts().0.site,
        }
    }

    /// Gives the manager its turn.
    pub fn manage(mut self, interval: Seconds) -> Result<Self, CycleError> {
        let is_down = self.site().farm.faults.has(FaultKind::PolderKilled);
        match self {
            Self::Tools { ref mut site, tools, ref mut defrag, ref mut roosted_at } => {
                defrag.iter_mut().for_each(|defrag| defrag.tick(&mut site.farm));
                tools.rooster.iter().for_each(|timers| rooster(site, *timers, roosted_at));
                self.poll_gcpm();
                Ok(self)
            }
            Self::Dead(site, journal, levers) if !is_down => {
                let (settings, fuse) = (settings(&site, levers, interval), Fuse::default());
                let view = View {
                    site: *site,
                    policy: &levers.cloud,
                    mail: Default::default(),
                    fuse: fuse.clone(),
                    first_seen: Default::default(),
                    last_cycle: None,
                };
                let mail = view.mail.clone();
                let controller =
                    Controller::start(view, MortalJournal { journal: *journal, fuse }, settings)?;
                Self::Polder(controller.with_power(mail.clone()).with_cloud(mail).into(), levers)
                    .manage(interval)
            }
            Self::Dead(..) => Ok(self),
            Self::Polder(mut controller, levers) => {
                if !is_down && cycle(&mut controller, interval)? {
                    return Ok(Self::Polder(controller, levers));
                }
                let (view, mortal) = controller.into_parts();
                Ok(Self::Dead(view.site.into(), mortal.journal.into(), levers))
            }
        }
    }

    /// GCPM's loop takes ten seconds, so it has a turn whenever the simulation stops.
    pub fn poll_gcpm(&mut self) {
        if let Self::Tools { site, tools, .. } = self {
            tools.gcpm.iter().for_each(|gcpm| gcpm.poll(site));
        }
    }
}

/// Returns whether polder lived through it.
fn cycle(
    controller: &mut Controller<View, MortalJournal>,
    interval: Seconds,
) -> Result<bool, CycleError> {
    let View { site, fuse, .. } = controller.batch_mut();
    let dies = site.farm.faults.has(FaultKind::PolderCrashes)
        && site.random.random_ratio(1, CYCLES_TO_A_CRASH);
    // Most cycles have three or four steps, and a burst has dozens.
    let most_steps = if dies && site.random.random() { 30 } else { 6 };
    fuse.set(dies.then(|| site.random.random_range(0..most_steps)));
    let now = site.farm.now;
    controller.batch_mut().last_cycle = match controller.cycle(&now) {
        Err(CycleError::Batch(_)) => None,
        outcome => Some(outcome?),
    };
    controller.batch_mut().deliver(interval);
    Ok(!controller.batch().fuse.has_blown())
}

fn settings(site: &Site, levers: &Levers, interval: Seconds) -> Settings {
    let group = site.sleeping.map(|sleepers| MachineGroup {
        names: NodePatterns::try_from(vec!["*".to_owned()]).expect("the pattern is valid"),
        sleep: SleepDriver::Command,
        idle_time: levers.idle_time,
        keyboard_idle: Seconds(0),
        watts: Some(sleepers.watts),
        ..MachineGroup::default()
    });
    let tariff =
        site.sleeping.map(|it| Tariff { price_per_kwh: it.price_per_kwh.0, ..Tariff::default() });
    let power = PowerPolicy {
        machines: group.into_iter().collect(),
        tariffs: tariff.into_iter().collect(),
        currency: "USD".into(),
        ..PowerPolicy::default()
    };
    Settings {
        mode: Mode::Act,
        interval,
        holds: levers.holds.clone(),
        power,
        cloud: levers.cloud.clone(),
    }
}
