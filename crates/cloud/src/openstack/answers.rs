//! Reads Nova's servers, and the errors of Nova, Glance and Neutron.

use std::collections::BTreeMap;
use std::net::IpAddr;

use polder_model::{CloudError, CloudErrorKind, Instance, InstanceState, Name};
use serde::Deserialize;
use serde_json::Value;

use crate::driver::{OWNER_LABEL, REQUEST_LABEL, unknown};
use crate::http::Answer;

const POWERED_ON: u8 = 1;
const POWERED_OFF: u8 = 4;

#[derive(Deserialize)]
pub struct Server {
    pub id: Name,
    pub status: String,
    /// A server in a cell that is down has little but its id.
    name: Option<Name>,
    #[serde(default)]
    metadata: BTreeMap<String, Value>,
    #[serde(default)]
    addresses: BTreeMap<String, Vec<Address>>,
    #[serde(default)]
    fault: Value,
    #[serde(rename = "OS-EXT-AZ:availability_zone")]
    zone: Option<Name>,
    #[serde(rename = "OS-EXT-STS:task_state")]
    task: Option<String>,
    #[serde(rename = "OS-EXT-STS:power_state")]
    power: Option<u8>,
    #[serde(rename = "OS-SRV-USG:launched_at")]
    launched_at: Option<String>,
}

#[derive(Deserialize)]
struct Address {
    addr: String,
    #[serde(default, rename = "OS-EXT-IPS:type")]
    kind: String,
}

impl Server {
    pub fn is_of(&self, owner: &str) -> bool {
        self.metadata.get(OWNER_LABEL).is_some_and(|it| it == owner)
    }

    pub fn request_id(&self) -> Option<&str> {
        self.metadata.get(REQUEST_LABEL)?.as_str()
    }

    pub fn is_being_started(&self) -> bool {
        matches!(self.task.as_deref(), Some("powering-on" | "unshelving" | "spawning" | "resuming"))
    }

    /// A server is SHELVED before the shelving has ended, and cannot be started until then.
    pub fn is_being_stopped(&self) -> bool {
        self.task.as_deref().is_some_and(|it| it == "powering-off" || it.starts_with("shelving"))
    }

    pub fn is_being_deleted(&self) -> bool {
        matches!(self.task.as_deref(), Some("deleting" | "soft-deleting"))
    }

    /// One that once ran may still have jobs, whatever its status.
    pub fn is_unbuilt(&self) -> bool {
        self.status == "ERROR" && self.launched_at.is_none()
    }

    pub fn has_fault(&self) -> bool {
        !self.fault.is_null()
    }

    pub fn build_failure(&self) -> CloudError {
        let message = self.fault["message"].as_str().unwrap_or("Nova gives no cause");
        let kind = shortage(message).unwrap_or(CloudErrorKind::Invalid);
        CloudError::new(kind, format!("the server was not built: {message}"))
    }

    /// `None` if it is deleted.
    pub fn into_instance(self, owner: &str) -> Result<Option<Instance>, CloudError> {
        let state = match &*self.status {
            "DELETED" | "SOFT_DELETED" => return Ok(None),
            _ if self.is_being_deleted() || self.is_being_stopped() => InstanceState::Stopping,
            "ACTIVE" | "MIGRATING" => InstanceState::Running,
            "SHUTOFF" | "SUSPENDED" | "SHELVED" | "SHELVED_OFFLOADED" => InstanceState::Stopped,
            "ERROR" if self.power == Some(POWERED_ON) => InstanceState::Running,
            "ERROR" if self.power == Some(POWERED_OFF) || self.is_unbuilt() => {
                InstanceState::Stopped
            }
            _ => InstanceState::Starting,
        };
        Ok(Some(Instance {
            state,
            is_ours: self.is_of(owner),
            internal_address: self.address("fixed"),
            external_address: self.address("floating"),
            name: self.name.ok_or_else(|| {
                unknown("one of Nova's cells is down, so its list of servers is incomplete")
            })?,
            id: self.id,
            zone: self.zone.unwrap_or_default(),
        }))
    }

    fn address(&self, kind: &str) -> Option<IpAddr> {
        let addresses = self.addresses.values().flatten().filter(|it| it.kind == kind);
        addresses.filter_map(|it| it.addr.parse().ok()).min_by_key(IpAddr::is_ipv6)
    }
}

/// Each service wraps it in an object of its own naming.
pub fn message(answer: &Answer) -> Option<String> {
    let body: Value = serde_json::from_str(&answer.body).ok()?;
    let mut places = body.as_object()?.values().chain([&body]);
    places.find_map(|it| it["message"].as_str()).map(str::to_owned)
}

pub fn refusal(answer: &Answer) -> CloudError {
    let message = message(answer)
        .unwrap_or_else(|| format!("OpenStack answered with status {}", answer.status));
    let (kind, advice) = match (answer.status, shortage(&message)) {
        (400..=499, Some(kind)) => (kind, ""),
        (413 | 429, _) => (CloudErrorKind::Throttled, ""),
        (401, _) => (
            CloudErrorKind::Denied,
            "OpenStack refuses the token, which may have expired or been revoked. ",
        ),
        (403, _) => (
            CloudErrorKind::Denied,
            "The account lacks a right; it needs the role member in the project. ",
        ),
        (406, _) => (CloudErrorKind::Invalid, "polder needs OpenStack Stein or later. "),
        (408, _) => (CloudErrorKind::Unknown, ""),
        (400..=499, _) => (CloudErrorKind::Invalid, ""),
        _ => (CloudErrorKind::Unknown, ""),
    };
    CloudError::new(kind, format!("{advice}{message}"))
}

/// Nova has no codes for these, and gives 403 for a quota as for a missing right.
fn shortage(message: &str) -> Option<CloudErrorKind> {
    let plain = message.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|it| plain.contains(it));
    if has(&["quota exceeded", "exceedsavailablequota", "volumelimitexceeded", "of ports exceeded"])
    {
        return Some(CloudErrorKind::Quota);
    }
    let of_stock = [
        "no valid host",
        "exceeded maximum number of retries",
        "failed to allocate the network",
        "no fixed ip addresses",
        "availability zone is not available",
    ];
    has(&of_stock).then_some(CloudErrorKind::NoCapacity)
}
