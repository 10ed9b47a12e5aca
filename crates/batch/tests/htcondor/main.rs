//! The HTCondor adapter: on saved ads, on fake tools, and on real daemons.

mod defrag;
mod fake_tools;
mod holding;
mod machines;
mod negotiator;
mod observing;
mod saved;
mod setup;
mod sleeping;

use polder_batch::htcondor::{HtCondor, Settings};
use polder_control::Batch;
use polder_model::{
    Action, Demand, NotDemandCause, Offer, PowerOrder, PowerPolicy, Snapshot, Timestamp,
};
use polder_process::{Clock, SystemClock};

const OWNER: &str = "polder@test";

fn now() -> Timestamp {
    SystemClock.now()
}

/// The `[power]` table.
fn policy(text: &str) -> PowerPolicy {
    toml::from_str(text).expect("the policy is valid")
}

/// The names of the machines that this demand fits in a personality.
fn fitting_machines<'a>(snapshot: &'a Snapshot, batch: &str, personality: usize) -> Vec<&'a str> {
    let fits =
        |offer: &Offer| demand_of(snapshot, batch).iter().any(|it| it.fits.contains(offer.class));
    let machines = snapshot.machines.iter();
    machines
        .filter(|it| it.personalities[personality].offers.iter().any(fits))
        .map(|it| &*it.name)
        .collect()
}

fn close(machine: &str) -> Action {
    Action::CloseMachine { machine: machine.into() }
}

fn reopen(machine: &str) -> Action {
    Action::Reopen { machine: machine.into() }
}

fn sleep(machine: &str) -> Action {
    Action::Sleep(PowerOrder { machine: machine.into(), ..PowerOrder::default() })
}

/// The message of each action that fails, and an empty one for each that succeeds.
fn outcomes<const N: usize>(condor: &mut HtCondor, actions: [Action; N]) -> [String; N] {
    let outcomes = condor.apply(OWNER, &actions).into_iter();
    let messages: Vec<_> =
        outcomes.map(|it| it.err().map(|it| it.message).unwrap_or_default()).collect();
    messages.try_into().expect("there is an outcome for each action")
}

/// On real daemons its tools run as polder's own account.
fn adapter(mut settings: Settings) -> HtCondor {
    if polder_lab::is_inside() {
        settings.tools_dir.get_or_insert(polder_lab::SERVICE_TOOLS.into());
    }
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
    snapshot.not_demand.iter().filter(|demand| demand.cause == cause).map(|it| it.count).sum()
}
