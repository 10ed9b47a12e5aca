//! What every cloud's driver does.

use polder_model::{
    CloudError, CloudErrorKind, Instance, InstanceRef, Name, Problem, RentOrder, Shape,
    WorkerTemplate,
};

/// The label, or tag, whose value is the installation that an instance belongs to.
pub const OWNER_LABEL: &str = "polder-owner";
pub const REQUEST_LABEL: &str = "polder-request";

/// Each call may block, within the provider's timeout, and keeps to the provider's pace.
pub trait Driver: Send + Sync {
    /// Every instance that is `owner`'s or has one of these names, or else an error.
    fn list(&self, owner: &str, names: &[Name]) -> Result<Vec<Instance>, CloudError>;

    /// Creates or restarts. It makes no second instance for a repeated order.
    fn rent(&self, request: &Request) -> Result<(), CloudError>;

    fn stop(&self, owner: &str, instance: &InstanceRef) -> Result<(), CloudError>;

    /// What is gone already counts as deleted.
    fn delete(&self, owner: &str, instance: &InstanceRef) -> Result<(), CloudError>;

    /// Shell for a worker to run before it powers off, where that alone would leave a cost behind.
    fn before_poweroff(&self, _order: &RentOrder, _template: &WorkerTemplate) -> Option<String> {
        None
    }

    /// The orders that were accepted and have failed since, given a new listing.
    fn late_failures(&self, _listed: &[Instance]) -> Vec<(RentOrder, CloudError)> {
        Vec::new()
    }

    /// What the cloud would refuse in these templates. It changes nothing there.
    fn check(&self, _templates: &[&WorkerTemplate]) -> Vec<Problem> {
        Vec::new()
    }
}

/// An order with all that it takes. The script holds a secret, so there is no `Debug`.
pub struct Request<'a> {
    pub owner: &'a str,
    pub order: &'a RentOrder,
    pub template: &'a WorkerTemplate,
    pub shape: &'a Shape,
    pub script: String,
}

pub fn unknown(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Unknown, message)
}

pub fn denied(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Denied, message)
}

pub fn invalid(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Invalid, message)
}
