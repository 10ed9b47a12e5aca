//! The vocabulary of the power lever.

mod calendar;
mod drivers;
mod machine;
mod policy;
mod state;
mod template;

pub use calendar::Calendar;
pub use drivers::{
    Bmc, Endpoint, IpmiPrivilege, Route, SleepDriver, Subnet, Tls, WakeDriver, is_host_name,
};
pub use machine::{ListedMachine, Mac, Machine, Offer, Personality, Presence, Reach};
pub use policy::{
    AttributeValue, CapPeriod, MachineGroup, PersonalityPolicy, PowerCap, PowerPolicy, Tariff,
    WakePolicy, Watts,
};
pub use state::{MachineState, StaysAsleep, StaysAwake};
pub use template::{Placeholder, SiteCommand, Template};
