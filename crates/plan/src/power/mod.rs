//! The power lever: wakes or switches machines for the jobs in the ledger, and puts idle ones to
//! sleep.

mod energy;
mod fleet;
mod memory;
mod offer;
mod pack;
mod rest;
mod review;
mod supply;
mod worth;

pub(crate) use self::fleet::{lacks, time_to_go_down};
pub use energy::{Energy, EnergyUse};
pub(crate) use fleet::Fleet;
pub(crate) use memory::{Phase, PowerMemory};
pub(crate) use offer::Sleepers;
