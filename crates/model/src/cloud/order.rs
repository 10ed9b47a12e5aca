//! What a cloud is told, and how that can fail.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Admission, MachineKind, Name, Seconds, Timestamp, WorkerTemplate};

/// One machine to create or restart. It holds no secret, since it is journaled and printed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RentOrder {
    pub machine: Name,
    pub provider: Name,
    pub zone: Name,
    pub template: Name,
    /// See [`crate::Shape::name`].
    pub shape: Name,
    pub market: Market,
    pub role: Role,
    /// A UUID. A repeated order has the same one, and is the same in all but `is_repeat`.
    pub request_id: Name,
    pub ordered_at: Timestamp,
    /// A machine that has not begun to join the pool by then ends itself.
    pub join_by: Timestamp,
    /// The end of its hard lifetime. A required machine has none.
    pub ends_at: Option<Timestamp>,
    /// The last part of that lifetime, which is only for jobs that run for longer than was expected.
    #[serde(default)]
    pub overtime_s: Seconds,
    pub admission: Arc<Admission>,
    /// The cloud's id of the stopped instance to start, in place of making a new one.
    pub restarts: Option<Name>,
    /// Whether the cloud may have had this order before.
    pub is_repeat: bool,
}

impl RentOrder {
    pub fn kind(&self) -> MachineKind {
        let (template, shape) = (self.template.clone(), self.shape.clone());
        MachineKind { template, shape, zone: self.zone.clone() }
    }

    /// It takes only the jobs that should end by then.
    pub fn jobs_end_by(&self) -> Option<Timestamp> {
        self.ends_at.map(|end| end - self.overtime_s)
    }

    /// It takes no job after this.
    pub fn last_start(&self) -> Option<Timestamp> {
        self.jobs_end_by().map(|end| end - self.admission.least_need().unwrap_or_default())
    }

    /// Of its cores, as it was known at the order.
    pub fn speed(&self, template: &WorkerTemplate) -> f64 {
        self.admission.speed_per_mille.map_or(template.speed, |speed| f64::from(speed) / 1000.0)
    }

    /// No driver sends the order after this, so that polder can tell when nothing came of it.
    pub fn send_by(&self) -> Timestamp {
        self.ordered_at + Seconds((self.join_by - self.ordered_at).0 / 2)
    }
}

/// An instance that a listing has shown with polder's label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceRef {
    pub machine: Name,
    pub provider: Name,
    pub zone: Name,
    /// The cloud's own. Some clouds let several instances have one name.
    pub ids: Vec<Name>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Market {
    /// Cheap, and taken back at any moment.
    #[default]
    Spot,
    OnDemand,
}

impl fmt::Display for Market {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Market::Spot { "spot" } else { "on-demand" })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Worker,
    /// A worker that may stay idle.
    Spare,
    /// A worker past its shape's limit, for the jobs of accounts that are not primary.
    Test,
    /// No worker, but something that workers need, such as a cache.
    Required,
    /// It has polder's label, and the journal did not know it.
    Orphan,
}

/// A call to a cloud that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    pub kind: CloudErrorKind,
    /// The cause and, where there is one, the next step. It names no single machine, so that a
    /// thousand like failures make one line.
    pub message: String,
}

impl CloudError {
    pub fn new(kind: CloudErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// All but `Unknown` mean that this call changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudErrorKind {
    /// The zone has no such machine to give.
    NoCapacity,
    Quota,
    /// The cloud asked for fewer calls, or the order's turn never came.
    Throttled,
    /// The credentials are missing, expired or too weak.
    Denied,
    /// The cloud will never accept this order, as with an image that does not exist.
    Invalid,
    Unknown,
}
