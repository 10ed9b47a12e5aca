//! What polder can do to a farm.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    Downtime, Hold, InstanceRef, Name, Reach, Reason, RentOrder, RunOrder, command_line, count,
    printable,
};

/// One change. It names everything, so an adapter makes no choice, and it is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Places a hold, or replaces ours.
    Hold {
        node: Name,
        hold: Hold,
    },
    /// Ends our hold now.
    Release {
        node: Name,
    },
    /// Sends jobs that declared themselves preemptable back to the queue.
    Vacate {
        node: Name,
        job_ids: Vec<Name>,
    },
    /// Stops a machine taking jobs. It fails, and changes nothing, unless the machine is empty.
    #[serde(rename = "close")]
    CloseMachine {
        machine: Name,
    },
    /// Ends our own `CloseMachine`, and nobody else's drain.
    Reopen {
        machine: Name,
    },
    /// Suspends or powers off a machine, once a second look shows it closed, empty and unattended.
    Sleep(PowerOrder),
    Wake(PowerOrder),
    /// Moves a machine to the order's personality, after the same second look as `Sleep`.
    Switch(PowerOrder),
    Rent(Box<RentOrder>),
    /// Makes sure that a rented machine has no job and takes none. It fails, and changes nothing,
    /// if it has one.
    #[serde(rename = "shut")]
    CloseRental {
        machine: Name,
    },
    /// Stops a rented machine taking jobs. It ends itself after its last.
    #[serde(rename = "retire")]
    RetireRental {
        machine: Name,
    },
    /// These two are not begun after a `CloseRental` that failed.
    #[serde(rename = "stop")]
    StopInstance(InstanceRef),
    #[serde(rename = "delete")]
    DeleteInstance(InstanceRef),
    /// Takes a rented machine that is gone off the pool's list.
    #[serde(rename = "clear")]
    UnlistRental {
        machine: Name,
    },
    /// Replaces the list of the addresses that may join the pool.
    Allow {
        setting: Name,
        addresses: Vec<Name>,
    },
    /// Gives a host these downtimes, in place of those that it had of ours.
    Drain {
        host: Name,
        downtimes: Vec<Downtime>,
    },
    Undrain {
        host: Name,
    },
    /// Begins a roll's command, once a second look shows the host closed and empty.
    Run(Box<RunOrder>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lever {
    Holds,
    Power,
    Cloud,
    Drains,
}

/// What a driver is told of a machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PowerOrder {
    pub machine: Name,
    #[serde(flatten)]
    pub reach: Reach,
    /// The personality that is wanted or, for `Sleep`, the one that it has.
    pub personality: Option<Name>,
}

impl Action {
    /// As in its JSON.
    pub const KINDS: [&str; 18] = [
        "hold", "release", "vacate", "close", "reopen", "sleep", "wake", "switch", "rent", "shut",
        "retire", "stop", "delete", "clear", "allow", "drain", "undrain", "run",
    ];

    pub fn kind(&self) -> &'static str {
        match self {
            Action::Hold { .. } => "hold",
            Action::Release { .. } => "release",
            Action::Vacate { .. } => "vacate",
            Action::CloseMachine { .. } => "close",
            Action::Reopen { .. } => "reopen",
            Action::Sleep { .. } => "sleep",
            Action::Wake { .. } => "wake",
            Action::Switch { .. } => "switch",
            Action::Rent { .. } => "rent",
            Action::CloseRental { .. } => "shut",
            Action::RetireRental { .. } => "retire",
            Action::StopInstance { .. } => "stop",
            Action::DeleteInstance { .. } => "delete",
            Action::UnlistRental { .. } => "clear",
            Action::Allow { .. } => "allow",
            Action::Drain { .. } => "drain",
            Action::Undrain { .. } => "undrain",
            Action::Run(_) => "run",
        }
    }

    /// The node or machine that is acted on.
    pub fn node(&self) -> &Name {
        match self {
            Action::Hold { node, .. } | Action::Release { node } | Action::Vacate { node, .. } => {
                node
            }
            Action::CloseMachine { machine }
            | Action::Reopen { machine }
            | Action::CloseRental { machine }
            | Action::RetireRental { machine }
            | Action::UnlistRental { machine } => machine,
            Action::Rent(order) => &order.machine,
            Action::StopInstance(instance) | Action::DeleteInstance(instance) => &instance.machine,
            Action::Allow { setting, .. } => setting,
            Action::Drain { host, .. } | Action::Undrain { host } => host,
            Action::Run(order) => &order.host,
            Action::Sleep(order) | Action::Wake(order) | Action::Switch(order) => &order.machine,
        }
    }

    pub fn lever(&self) -> Lever {
        match self {
            Action::Hold { .. } | Action::Release { .. } | Action::Vacate { .. } => Lever::Holds,
            Action::CloseMachine { .. } | Action::Reopen { .. } => Lever::Power,
            Action::Sleep(_) | Action::Wake(_) | Action::Switch(_) => Lever::Power,
            Action::Rent(_) | Action::StopInstance(_) | Action::DeleteInstance(_) => Lever::Cloud,
            Action::CloseRental { .. } | Action::RetireRental { .. } => Lever::Cloud,
            Action::UnlistRental { .. } | Action::Allow { .. } => Lever::Cloud,
            Action::Drain { .. } | Action::Undrain { .. } | Action::Run(_) => Lever::Drains,
        }
    }

    /// The provider that is to carry it out, if it is for a cloud and not for the batch system.
    pub fn provider(&self) -> Option<&Name> {
        match self {
            Action::Rent(order) => Some(&order.provider),
            Action::StopInstance(instance) | Action::DeleteInstance(instance) => {
                Some(&instance.provider)
            }
            _ => None,
        }
    }

    /// What a driver is to do, if one takes part.
    pub fn order(&self) -> Option<&PowerOrder> {
        match self {
            Action::Sleep(order) | Action::Wake(order) | Action::Switch(order) => Some(order),
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let node = printable(self.node());
        match self {
            Action::Hold { hold, .. } => {
                write!(f, "hold {} on {node}", count(hold.reserve.cores, "core"))
            }
            Action::Release { .. } => write!(f, "release {node}"),
            Action::Vacate { job_ids: jobs, .. } => {
                write!(f, "vacate {} on {node}", count(jobs.len(), "preemptable job"))
            }
            Action::CloseMachine { .. } => write!(f, "close {node}"),
            Action::Reopen { .. } => write!(f, "reopen {node}"),
            Action::Sleep(_) => write!(f, "put {node} to sleep"),
            Action::Wake(_) => write!(f, "wake {node}"),
            Action::Switch(order) => {
                let personality = order.personality.as_deref().unwrap_or_default();
                write!(f, "switch {node} to {}", printable(personality))
            }
            Action::Rent(order) => {
                let verb = if order.restarts.is_some() { "restart" } else { "rent" };
                let place = if order.zone.is_empty() { &order.provider } else { &order.zone };
                write!(f, "{verb} {node} ({} {} in {place})", order.market, order.shape)
            }
            Action::CloseRental { .. } => write!(f, "close {node} to new jobs"),
            Action::RetireRental { .. } => write!(f, "let {node} finish its jobs and end"),
            Action::StopInstance(_) => write!(f, "stop {node}"),
            Action::DeleteInstance(_) => write!(f, "delete {node}"),
            Action::UnlistRental { .. } => write!(f, "clear {node} from the pool"),
            Action::Allow { addresses, .. } => {
                write!(f, "list {} in {node}", count(addresses.len(), "worker"))
            }
            Action::Drain { downtimes, .. } => {
                write!(f, "drain {node}")?;
                downtimes.first().map_or(Ok(()), |first| write!(f, " by {}", first.from))
            }
            Action::Undrain { .. } => write!(f, "undrain {node}"),
            Action::Run(order) if order.command.is_empty() => {
                write!(f, "check that {node} is back")
            }
            Action::Run(order) => write!(f, "run `{}`", command_line(&order.command)),
        }
    }
}

/// An action with its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    #[serde(flatten)]
    pub action: Action,
    pub reason: Reason,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.action, self.reason)
    }
}
