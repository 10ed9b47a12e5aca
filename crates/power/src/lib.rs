//! Wakes machines, puts them to sleep and switches them, and reads the files that list them.
//!
//! Nothing here decides whether a machine may go down. The loop has checked that before it gives
//! the order.

mod check;
mod command;
mod deadline;
mod details;
mod drivers;
mod inventory;
mod ipmi;
mod login;
mod queue;
mod redfish;
mod wol;

pub use check::{check, validate};
pub use drivers::Drivers;
pub use inventory::{InventoryError, read_inventory};

/// The state that a management controller is asked for.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    On,
    /// By asking the operating system to shut down, never by cutting the power.
    Off,
}
