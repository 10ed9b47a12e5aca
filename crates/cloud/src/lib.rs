//! Rents machines: from Google Compute Engine, AWS EC2, OpenStack, or any cloud that a site's
//! commands reach.
//!
//! Each driver talks only to the endpoint, and with the credentials, that the config names. None
//! looks for a default.

mod check;
mod clouds;
mod command;
mod driver;
mod ec2;
mod gce;
mod gcpm;
mod http;
mod openstack;
mod provider_queue;
mod rate_limiter;
mod script;
mod secret;
mod validate;

pub use check::check;
pub use clouds::Clouds;
pub use gcpm::import_gcpm;
pub use validate::{validate, validate_join};
