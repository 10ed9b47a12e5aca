//! Real HTCondor and Slurm daemons in a private network namespace, and stand-ins for clouds and
//! PBS, for polder's tests and benchmarks.
//!
//! Tests that need more than Cargo provides are marked `#[ignore = "why"]`, so that a plain
//! `cargo test` reports them as skipped, and are named for what they need, so that
//! `cargo xtask test` can select them: `live_*` for daemons, `corpus_*` for the public data in
//! `POLDER_CORPUS`, `live_corpus_*` for both, `real_openpbs_*` for an installed OpenPBS,
//! `real_openstack_*` for OpenStack's services, and `qemu_*` for emulated machines.
//!
//! Everything here panics on failure, as test fixtures do.

mod cloud;
pub mod differential;
mod nat;
mod openpbs;
mod pbs;
mod pool;
mod qemu;
mod root;
mod sandbox;
mod services;
mod slurm;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use cloud::{Dialect, FakeCloud, Faults, OpenStack, Vm};
pub use nat::Nat;
pub use openpbs::OpenPbs;
pub use pbs::{FakePbs, PbsFlavour, PbsJob, PbsNode, PbsState};
pub use pool::{
    Pool, RIGHT_TO_DRAIN, SERVICE_ACCOUNT, SERVICE_TOOLS, SIGNING_KEY, as_service, output_of,
};
pub use qemu::Qemu;
pub use root::{
    Unavailable, prepare_older_root, prepare_openstack_root, prepare_qemu_root, prepare_root,
};
pub use sandbox::{is_inside, live, sandboxed, with_openpbs, with_openstack, with_qemu};
pub use services::{Kdc, MailServer, add_tls, certificates, start_storage};
pub use slurm::Slurm;

/// Names the Debian root that holds HTCondor and Slurm.
pub const ROOT_VARIABLE: &str = "POLDER_LAB_ROOT";
/// Names the root that holds OpenStack.
pub const OPENSTACK_VARIABLE: &str = "POLDER_OPENSTACK_ROOT";
/// Names a root directory in which OpenPBS is installed.
pub const OPENPBS_VARIABLE: &str = "POLDER_OPENPBS_ROOT";
/// Names the root that holds QEMU and a worker's image.
pub const QEMU_VARIABLE: &str = "POLDER_QEMU_ROOT";
/// Names the folder of public ads, traces and configs.
pub const CORPUS_VARIABLE: &str = "POLDER_CORPUS";

/// The path of a file in the corpus, such as `ads/testpool-9.7.0-q.json`.
pub fn corpus(file: &str) -> PathBuf {
    let folder = std::env::var_os(CORPUS_VARIABLE)
        .unwrap_or_else(|| panic!("this test needs {CORPUS_VARIABLE}; see docs/testing.md"));
    PathBuf::from(folder).join(file)
}

/// Polls until `condition` holds, and returns how long that took.
#[track_caller]
pub fn wait_for(what: &str, seconds: u64, condition: impl FnMut() -> bool) -> Duration {
    poll(what, seconds, Duration::from_millis(500), condition)
}

/// For what is waited for hundreds of times in a row.
#[track_caller]
fn wait_briskly(what: &str, seconds: u64, condition: impl FnMut() -> bool) {
    poll(what, seconds, Duration::from_millis(150), condition);
}

#[track_caller]
fn poll(
    what: &str,
    seconds: u64,
    pause: Duration,
    mut condition: impl FnMut() -> bool,
) -> Duration {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(seconds),
            "waited {seconds} s in vain for: {what}"
        );
        std::thread::sleep(pause);
    }
    start.elapsed()
}
