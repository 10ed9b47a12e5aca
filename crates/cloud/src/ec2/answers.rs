//! Reads EC2's XML.

use polder_model::{CloudError, CloudErrorKind, Instance, InstanceState, Name};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::driver::{OWNER_LABEL, unknown};
use crate::http::Answer;

pub const NO_SUCH_INSTANCE: &str = "InvalidInstanceID.NotFound";

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, CloudError> {
    quick_xml::de::from_str(text)
        .map_err(|error| unknown(format!("EC2's answer cannot be read: {error}")))
}

#[derive(Deserialize)]
struct Set<T> {
    #[serde(default = "Vec::new")]
    item: Vec<T>,
}

/// Its set is not optional, so that no other document is taken for an empty list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    reservation_set: Set<Reservation>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: Set<Described>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    instance_id: String,
    instance_state: State,
    placement: Placement,
    subnet_id: Option<String>,
    private_ip_address: Option<String>,
    ip_address: Option<String>,
    tag_set: Option<Set<Tag>>,
}

#[derive(Deserialize)]
struct State {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    #[serde(default)]
    availability_zone: String,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

impl Page {
    /// Returns the next page's token.
    pub fn add_to(self, found: &mut Vec<Described>) -> Option<String> {
        found.extend(self.reservation_set.item.into_iter().flat_map(|it| it.instances_set.item));
        self.next_token.filter(|token| !token.trim().is_empty())
    }
}

impl Described {
    /// `None` if it is terminated. Its zone is spelled as the config does, which may be by subnet.
    pub fn into_instance(self, owner: &str, zones: &[Name]) -> Option<Instance> {
        let tags = self.tag_set.map(|tags| tags.item).unwrap_or_default();
        let tag = |key: &str| tags.iter().find(|tag| tag.key == key).map(|tag| &*tag.value);
        let subnet = zones.iter().find(|zone| Some(&***zone) == self.subnet_id.as_deref());
        Some(Instance {
            state: match &*self.instance_state.name {
                "terminated" => return None,
                "running" => InstanceState::Running,
                "stopping" | "shutting-down" => InstanceState::Stopping,
                "stopped" => InstanceState::Stopped,
                _ => InstanceState::Starting,
            },
            name: tag("Name").unwrap_or(&self.instance_id).into(),
            id: self.instance_id.into(),
            zone: subnet.cloned().unwrap_or(self.placement.availability_zone.into()),
            is_ours: tag(OWNER_LABEL) == Some(owner),
            internal_address: self.private_ip_address.and_then(|it| it.parse().ok()),
            external_address: self.ip_address.and_then(|it| it.parse().ok()),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Images {
    images_set: Set<Image>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    root_device_name: String,
}

impl Images {
    pub fn root_device(self) -> Option<String> {
        self.images_set.item.into_iter().next().map(|image| image.root_device_name)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ApiError {
    errors: Errors,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Errors {
    error: Vec<Fault>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Fault {
    code: String,
    message: String,
}

pub fn refusal(answer: &Answer) -> CloudError {
    let fault =
        read::<ApiError>(&answer.body).ok().and_then(|it| it.errors.error.into_iter().next());
    let Some(Fault { code, message }) = fault else {
        return unknown(format!("EC2 answered with status {}", answer.status));
    };
    let (kind, advice) = match &*code {
        "RequestLimitExceeded" | "Throttling" => (CloudErrorKind::Throttled, ""),
        "InsufficientInstanceCapacity"
        | "InsufficientCapacity"
        | "InsufficientFreeAddressesInSubnet" => (CloudErrorKind::NoCapacity, ""),
        "SpotMaxPriceTooLow" | "UnfulfillableCapacity" | "Unsupported" => {
            (CloudErrorKind::NoCapacity, "")
        }
        code if code.ends_with("LimitExceeded") || code.ends_with("CountExceeded") => {
            (CloudErrorKind::Quota, "")
        }
        "AuthFailure"
        | "RequestExpired"
        | "ExpiredToken"
        | "InvalidClientTokenId"
        | "SignatureDoesNotMatch" => {
            let advice = "AWS refuses the credentials, which may have expired; renew them, and check this host's clock";
            // Its own message may quote the request.
            return CloudError::new(CloudErrorKind::Denied, format!("{advice} ({code})"));
        }
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => (
            CloudErrorKind::Denied,
            "The account has no role for Spot yet; as its administrator, run once \
             `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`. ",
        ),
        "UnauthorizedOperation" => (
            CloudErrorKind::Denied,
            "The account lacks a right; docs/cloud-drivers.md lists those needed. ",
        ),
        // The first try with this token was taken.
        "IdempotentParameterMismatch" => (CloudErrorKind::Unknown, ""),
        _ if answer.status < 500 => (CloudErrorKind::Invalid, ""),
        _ => (CloudErrorKind::Unknown, ""),
    };
    CloudError::new(kind, format!("{advice}{code}: {message}"))
}
