//! The vocabulary that polder's parts share: what is seen, what is allowed, what is done and why.
//!
//! Nothing here decides anything or touches the outside world.

mod action;
mod cloud;
mod downtime;
mod hold;
mod policy;
mod power;
mod problem;
mod reason;
mod resources;
mod room_kept;
mod scheduler;
mod shares;
mod snapshot;
mod soundness;
mod text;
mod time;
mod units;

pub use action::{Action, Decision, Lever, PowerOrder};
pub use cloud::*;
pub use downtime::{
    Downtime, DowntimeCause, Downtimes, DrainMethod, DrainPolicy, RunOrder, RunTimes,
    SeenDowntimes, host_of,
};
pub use hold::{Backfill, Hold, OfferedJob, Threshold};
pub use policy::{FloatPolicy, HoldLimit, HoldPolicy, NodePatterns, Policy, Strategy};
pub use power::*;
pub use problem::{Imported, Mistake, Problem};
pub use reason::{Blocks, CannotHold, LimitKind, ObservationFailure, PendingReason, Reason};
pub use resources::{Amounts, CUSTOM_RESOURCES, Resources};
pub use room_kept::{StartedJob, note_room_kept};
pub use scheduler::{GroupQuota, Order, SchedulerSettings, System, Weights};
pub use shares::{Account, Shares};
pub use snapshot::{
    Charge, Demand, FinishedJob, JobClass, Node, NodeClasses, NotDemand, NotDemandCause,
    Priorities, Quota, QuotaKind, RELISTING_TIME, RunningJob, SeenHold, Snapshot, Span,
};
pub use text::{
    a_few, command_line, count, is_job_id, printable, shell_word, short, with_thousands,
};
pub use time::{Seconds, Timestamp};
pub use units::{Limit, Megabytes, Share, UnitError};

/// A name that is cheap to copy from one snapshot into many plans and reports.
pub type Name = std::sync::Arc<str>;
