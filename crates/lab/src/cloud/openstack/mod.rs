//! The fake cloud as OpenStack. One address serves all its services, and plays the faults of the
//! network. Behind it is either a stand-in for them or the real ones, with the same contents.

mod fake;
mod real;

use serde_json::json;

pub(super) use self::fake::dies_with_it;
pub use self::real::OpenStack;
use super::server::{GARBAGE, Reply, Request};
use super::state::State;

/// Stands in the catalog for the address at which the client has reached the cloud.
const FRONT: &str = "http://front.invalid";
/// Region, type and path. Nothing answers in the second region.
const CATALOG: [(&str, &str, &str); 4] = [
    ("RegionOne", "compute", "/compute/v2.1"),
    ("RegionOne", "image", "/image"),
    ("RegionOne", "network", "/network"),
    ("RegionTwo", "compute", "/elsewhere/v2.1"),
];
const USER: &str = "polder";
/// YAML would take it for a number.
const PASSWORD: &str = "007";
/// The application credential's name and secret. It is for the first project.
const CREDENTIAL: (&str, &str) = ("farm", "open-sesame");
/// Each with its networks. All also see the operator's external one.
const PROJECTS: [(&str, &[&str]); 2] = [("physics", &["farm"]), ("chemistry", &["wet", "dry"])];
/// Name, cores, MiB of memory and GiB of disk. The id is the position.
const FLAVOURS: [(&str, u64, u64, u64); 4] = [
    ("m1.tiny", 1, 512, 1),
    ("m1.large", 8, 16_384, 80),
    ("diskless", 2, 4096, 0),
    ("m1.small", 2, 4096, 50),
];
/// Name and least GiB of disk.
const IMAGES: [(&str, u64); 4] = [("worker", 2), ("twin", 0), ("twin", 0), ("Debian 13", 0)];
const KEY_PAIR: &str = "admin";
const SECURITY_GROUP: &str = "workers";
/// The most that any service puts on a page.
const PAGE_SIZE: usize = 2;

fn image_id(position: usize) -> String {
    format!("00000000-0000-4000-8000-{position:012}")
}

/// As Horizon hands it out for an application credential.
pub(super) fn clouds_yaml(url: &str, real: Option<&OpenStack>) -> String {
    let id = real.map_or(fake::CREDENTIAL_ID, |real| &real.credential_id);
    format!(
        "clouds:\n  openstack:\n    auth:\n      auth_url: {url}/identity\n      \
         application_credential_id: \"{id}\"\n      application_credential_secret: \"{}\"\n    \
         region_name: \"RegionOne\"\n    interface: \"public\"\n    identity_api_version: 3\n    \
         auth_type: \"v3applicationcredential\"\n",
        CREDENTIAL.1
    )
}

pub(super) fn answer(request: &Request, state: &mut State, real: Option<&OpenStack>) -> Reply {
    let is_change = request.method != "GET" && request.path.starts_with("/compute");
    let is_list = request.path.ends_with("/servers/detail");
    if is_change && state.is_throttled() {
        return Some((429, json!({ "overLimit": { "message": "Too many calls." } }).to_string()));
    }
    if is_list && state.faults.lists_are_garbage {
        return Some((200, GARBAGE.into()));
    }
    if is_list && state.faults.later_pages_fail && request.query.contains_key("marker") {
        return Some((503, GARBAGE.into()));
    }
    if is_change && !state.faults.backlog.is_zero() {
        std::thread::sleep(state.faults.backlog);
        return None;
    }
    state.sign_ins += u64::from(request.path.ends_with("/auth/tokens"));
    let (status, body) = match real {
        Some(real) => real.forward(request, state),
        None => fake::answer(request, state),
    };
    // Only the relay that adds TLS goes by a name.
    let host = &request.headers["host"];
    let scheme = if host.starts_with("localhost") { "https" } else { "http" };
    let body = body.replace(FRONT, &format!("{scheme}://{host}"));
    (!(is_change && status < 300 && state.loses_reply())).then_some((status, body))
}
