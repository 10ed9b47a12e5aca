//! Whatever manages the farm in a run: nothing, a baseline, or polder's real loop.

use polder_control::{Controller, CycleError, MemoryJournal, Mode, Saved, Settings};
use polder_model::{Decision, HoldPolicy, Seconds};

use crate::baseline::{DefragState, RalState};
use crate::farm::Farm;
use crate::fault::FaultKind;
use crate::{Defrag, RalScript, SimError};

#[derive(Clone, Debug)]
pub enum Manager {
    None,
    Defrag(Defrag),
    Ral(RalScript),
    /// The real loop, with either of its strategies.
    Polder(Box<HoldPolicy>),
}

/// A farm together with its manager.
pub(crate) enum Managed<'a> {
    None(Farm<'a>),
    Defrag(Farm<'a>, DefragState),
    Ral(Farm<'a>, RalState),
    Polder(Box<Controller<Farm<'a>, MemoryJournal>>, Box<Settings>),
    /// polder is not running, and only its journal is left.
    Dead(Farm<'a>, Box<MemoryJournal>, Box<Settings>),
}

impl<'a> Managed<'a> {
    pub fn new(farm: Farm<'a>, manager: &Manager, interval: Seconds) -> Self {
        match manager {
            Manager::None => Self::None(farm),
            Manager::Defrag(settings) => {
                Self::Defrag(farm, DefragState { settings: *settings, last_poll: None })
            }
            Manager::Ral(settings) => Self::Ral(farm, RalState::new(*settings)),
            Manager::Polder(holds) => {
                let settings = Settings {
                    mode: Mode::Act,
                    interval,
                    holds: HoldPolicy::clone(holds),
                    power: Default::default(),
                    cloud: Default::default(),
                };
                Self::Dead(farm, MemoryJournal(Saved::new("polder")).into(), settings.into())
            }
        }
    }

    pub fn farm(&mut self) -> &mut Farm<'a> {
        match self {
            Self::None(farm)
            | Self::Defrag(farm, _)
            | Self::Ral(farm, _)
            | Self::Dead(farm, ..) => farm,
            Self::Polder(controller, _) => controller.batch_mut(),
        }
    }

    pub fn into_farm(self) -> Farm<'a> {
        match self {
            Self::None(farm)
            | Self::Defrag(farm, _)
            | Self::Ral(farm, _)
            | Self::Dead(farm, ..) => farm,
            Self::Polder(controller, _) => controller.into_parts().0,
        }
    }

    /// Whether polder must now be killed or started.
    pub fn needs_restart(&mut self) -> bool {
        let should_be_dead = self.farm().faults.has(FaultKind::PolderKilled);
        matches!((&self, should_be_dead), (Self::Polder(..), true) | (Self::Dead(..), false))
    }

    pub fn restarted(self) -> Result<Self, SimError> {
        Ok(match self {
            Self::Polder(controller, settings) => {
                let (farm, journal) = controller.into_parts();
                Self::Dead(farm, journal.into(), settings)
            }
            Self::Dead(farm, journal, settings) => {
                let controller = Controller::start(farm, *journal, Settings::clone(&settings))
                    .map_err(CycleError::from)?;
                Self::Polder(controller.into(), settings)
            }
            other => other,
        })
    }

    /// Gives the manager its turn, and returns what polder decided in it.
    pub fn manage(&mut self) -> Result<Vec<Decision>, SimError> {
        match self {
            Self::None(_) | Self::Dead(..) => {}
            Self::Defrag(farm, defrag) => defrag.tick(farm),
            Self::Ral(farm, script) => script.tick(farm),
            Self::Polder(controller, _) => {
                let now = controller.batch().now;
                match controller.cycle(&now) {
                    Ok(cycle) => return Ok(cycle.plan.decisions),
                    Err(CycleError::Batch(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(Vec::new())
    }
}
