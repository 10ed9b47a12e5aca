//! The cloud lever: rents machines for the jobs that the farm will not start in time, and ends
//! those that are done.

mod admit;
mod adopt;
mod back_offs;
mod budget;
mod choose;
mod end;
mod estimate;
mod in_time;
mod learned;
mod memory;
mod order;
mod rental;
mod rentals;
mod review;
mod spending;
mod status;
mod supply;
mod support;

pub use learned::{Performance, show_speeds};
pub(crate) use memory::CloudMemory;
pub(crate) use rental::Rental;
pub(crate) use rentals::Rentals;
pub use spending::{Spending, Usage};
pub use status::{BudgetStatus, CloudStatus, KindStatus, RentalStatus};
