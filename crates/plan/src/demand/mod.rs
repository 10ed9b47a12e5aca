//! The waiting jobs: whose turn it is, which of them are starved, and what has been found for them.

mod eligible;
mod ledger;
mod order;
mod pack;
mod shares;
mod starvation;
mod turns;

pub(crate) use self::ledger::{Caps, Ledger};
pub(crate) use self::order::{DemandOrder, Fitting};
pub(crate) use self::pack::{Packed, pack, taken_by_each};
pub(crate) use self::shares::Usage;
pub(crate) use self::starvation::Starvation;
pub(crate) use self::turns::{Credits, Turns, size_of};
