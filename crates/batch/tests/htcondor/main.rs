//! The HTCondor adapter: on saved ads, on fake tools, and on real daemons.

mod defrag;
mod fake_tools;
mod holding;
mod observing;
mod saved;
mod setup;

use std::time::{SystemTime, UNIX_EPOCH};

use polder_batch::htcondor::{HtCondor, Settings};
use polder_control::Batch;
use polder_model::{Demand, NotDemandCause, Snapshot, Timestamp};

const OWNER: &str = "polder@test";

fn now() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970");
    Timestamp(since_epoch.as_secs() as i64)
}

fn adapter(settings: Settings) -> HtCondor {
    HtCondor::new(settings, Default::default())
}

/// Observes a real pool until a snapshot is as expected, since its ads take time to arrive.
#[track_caller]
fn observe_until(
    condor: &mut HtCondor,
    what: &str,
    is_expected: impl Fn(&Snapshot) -> bool,
) -> Snapshot {
    /// Shows the last snapshot if the wait is in vain.
    struct Last(Snapshot);
    impl Drop for Last {
        fn drop(&mut self) {
            if std::thread::panicking() {
                println!("{:?}", self.0);
            }
        }
    }
    let mut last = Last(Snapshot::default());
    polder_lab::wait_for(what, 120, || {
        last.0 = condor.observe(now()).expect("the collector answers");
        is_expected(&last.0)
    });
    last.0.clone()
}

fn demand_of<'a>(snapshot: &'a Snapshot, batch: &str) -> Vec<&'a Demand> {
    let is_of_batch =
        |demand: &&Demand| &*snapshot.job_classes[demand.class as usize].batch == batch;
    snapshot.demand.iter().filter(is_of_batch).collect()
}

/// The names of the nodes that this demand fits.
fn fitting<'a>(snapshot: &'a Snapshot, demand: &Demand) -> Vec<&'a str> {
    let nodes = snapshot.nodes.iter().filter(|node| demand.fits.contains(node.class));
    nodes.map(|node| &*node.name).collect()
}

/// Each allowance that the demand is charged against: its name, what is left, and the charge.
fn charges<'a>(snapshot: &'a Snapshot, demand: &Demand) -> Vec<(&'a str, f64, f64)> {
    let describe = |charge: &polder_model::Charge| {
        let allowance = &snapshot.allowances[charge.allowance as usize];
        (&*allowance.name, allowance.remaining, charge.amount)
    };
    demand.charges.iter().map(describe).collect()
}

fn not_demand(snapshot: &Snapshot, cause: NotDemandCause) -> u64 {
    snapshot.not_demand.iter().filter(|it| it.cause == cause).map(|it| it.count).sum()
}
