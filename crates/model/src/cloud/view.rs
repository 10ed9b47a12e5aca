//! What is seen of rented machines: by the pool, and by their clouds.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Name, Offer, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CloudView {
    /// For each template, what each of its shapes would add to the pool, if it admitted every job.
    pub offers: Vec<Vec<Offer>>,
    /// Sorted by name.
    pub workers: Vec<RentedWorker>,
    /// A provider that has none here is unknown, not empty.
    pub listings: Vec<Listing>,
}

impl CloudView {
    pub fn listing(&self, provider: &str) -> Option<&Listing> {
        self.listings.iter().find(|listing| *listing.provider == *provider)
    }

    pub fn worker(&self, name: &str) -> Option<&RentedWorker> {
        let position = self.workers.binary_search_by(|worker| (*worker.name).cmp(name));
        position.ok().map(|position| &self.workers[position])
    }
}

/// A rented machine as the pool lists it. A dead one's ad can linger, so `heard_at` matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RentedWorker {
    pub name: Name,
    /// A position in [`crate::Snapshot::nodes`].
    pub node: usize,
    pub heard_at: Timestamp,
    pub jobs_started: u64,
    /// Its cores' speed, where the farm's own have 1.
    pub speed: f64,
    /// The planner fills it in.
    #[serde(default)]
    pub kind: MachineKind,
}

/// Rented machines that should boot, run and be preempted alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MachineKind {
    pub template: Name,
    pub shape: Name,
    pub zone: Name,
}

/// Every instance of one provider that has polder's label, or that the config names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub provider: Name,
    /// When it was begun. It may lack whatever was ordered from then on.
    pub taken_at: Timestamp,
    /// Sorted by name.
    pub instances: Vec<Instance>,
}

impl Listing {
    pub fn named(&self, name: &str) -> &[Instance] {
        let rest = &self.instances[self.instances.partition_point(|it| *it.name < *name)..];
        &rest[..rest.partition_point(|it| *it.name == *name)]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub name: Name,
    pub id: Name,
    pub zone: Name,
    pub state: InstanceState,
    pub is_ours: bool,
    pub internal_address: Option<IpAddr>,
    pub external_address: Option<IpAddr>,
}

/// The liveliest is the greatest. A state that polder does not know counts as `Starting`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstanceState {
    Stopped,
    Stopping,
    #[default]
    Starting,
    Running,
}
