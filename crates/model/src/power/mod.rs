//! The vocabulary of the power lever.

mod calendar;
mod drivers;
mod machine;
mod policy;
mod state;

pub use calendar::Calendar;
pub use drivers::{Bmc, SiteCommand, SleepDriver, Subnet, WakeDriver};
pub use machine::{ListedMachine, Mac, Machine, Offer, Personality, Presence, Reach};
pub use policy::{
    AttributeValue, MachineGroup, PersonalityPolicy, PowerPolicy, Tariff, WakePolicy, Watts,
};
pub use state::{MachineState, StaysAsleep, StaysAwake};
