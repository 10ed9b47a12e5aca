//! The vocabulary of the cloud lever.

mod admission;
mod money;
mod order;
mod policy;
mod provider;
mod state;
mod view;

pub use admission::{Admission, ClassRule, JobHints};
pub use money::{Budget, HourlyCost, Money, Period, Rate};
pub use order::{CloudError, CloudErrorKind, InstanceRef, Market, RentOrder, Role};
pub use policy::{AllowList, CloudPolicy, GcpmImage, Join, Shape, Slot, WorkerTemplate};
pub use provider::{Credentials, Driver, Prices, Provider, UnitPrices};
pub use state::{Ending, NotRented, RentalState};
pub use view::{CloudView, Instance, InstanceState, Listing, MachineKind, RentedWorker};
