//! polder's planner: a pure function from what is seen and remembered to actions with reasons.
//!
//! It reads no clock, file or environment, and iterates in no hash order; `clippy.toml` in this
//! crate enforces that. [`check`] restates polder's promises apart from it.

mod check;
mod cloud;
mod demand;
mod drain;
mod drains;
mod explain;
mod forecast;
mod halt;
mod holds;
mod idle;
mod input;
mod memory;
mod options;
mod power;
mod quiet;
mod start;

use std::collections::BTreeMap;

use polder_model::{
    Decision, MachineState, Name, NotRented, PendingReason, Policy, Reason, Snapshot, Timestamp,
};
use serde::{Deserialize, Serialize};

pub use check::{Violation, check, keep_promises};
use cloud::Rentals;
pub use cloud::{
    BudgetStatus, CloudStatus, KindStatus, Performance, RentalStatus, Spending, Usage, show_speeds,
};
use demand::{Caps, Ledger};
pub use drains::{
    CapStatus, DrainCosts, DrainEvent, DrainRequest, DrainStatus, DrainsStatus, HostOutlook,
    Overrun, RefusedRequest, RollOrder, RollStage, RollState, RollStatus, RunState, TurnStatus,
    drains, nodes_by_host, show_downtimes,
};
pub use explain::{NodeVerdict, Readiness, explain_node, readiness};
pub use forecast::Forecasts;
pub use halt::Halt;
pub use holds::release_all;
pub use idle::held_cores;
use input::PlanInput;
pub use memory::Memory;
pub use options::{CapacityOption, options};
use power::Fleet;
pub use power::{Energy, EnergyUse};
pub use quiet::is_at_rest;
pub use start::{Start, StartRange, starts};

/// Plans one cycle.
pub fn plan(
    snapshot: &Snapshot,
    memory: &Memory,
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Plan {
    let input = PlanInput::new(snapshot, memory, forecasts, policy, now);
    let (memory, power_caps, cap_events) = drains::plan_caps(&input, memory);
    // A job gets all its nodes or none. That some would have only a few shows at the end, and the
    // cycle is then planned again without them.
    let mut caps = Caps::new();
    for attempt in 1.. {
        let (mut plan, ledger, unserved, not_rented) = plan_within(&input, &memory, &caps);
        let jobs = ledger.whole_jobs(&unserved);
        if !jobs.iter().any(|(.., is_partial)| *is_partial) {
            plan.outcomes = ledger.close(&snapshot.nodes, unserved, &not_rented);
            (plan.caps, plan.drain_events) = (power_caps, cap_events);
            drains::plan(&input, drains::Scope::All, &mut plan);
            return plan;
        }
        for (group, whole, why, is_partial) in jobs {
            if is_partial || attempt >= ATTEMPTS_FOR_LATER_JOBS {
                caps.insert(group, (if attempt < MAX_ATTEMPTS { whole } else { 0 }, why));
            }
        }
    }
    unreachable!("the last attempt has no job of several nodes")
}

/// So many times, the room that one job could not use is offered to the next.
const ATTEMPTS_FOR_LATER_JOBS: u32 = 3;
const MAX_ATTEMPTS: u32 = 5;

fn plan_within<'a>(
    input: &'a PlanInput<'a>,
    memory: &Memory,
    caps: &Caps,
) -> (Plan, Ledger<'a>, PendingReason, BTreeMap<usize, NotRented>) {
    let mut rentals = Rentals::new(input, memory);
    let (mut plan, mut ledger, mut unserved) = plan_farm(input, memory, caps, rentals.as_mut());
    let Some(mut rentals) = rentals else { return (plan, ledger, unserved, BTreeMap::new()) };
    // Only a block's forecast shows that it is too slow. Its job now has a machine on its way, so
    // the farm is planned again without that block.
    if rentals.rent(&mut ledger) {
        (plan, ledger, unserved) = plan_farm(input, memory, caps, Some(&mut rentals));
    }
    rentals.note_misfits(&mut ledger);
    let not_rented = rentals.finish(&ledger, &mut plan);
    (plan, ledger, unserved, not_rented)
}

/// Plans a cycle in which only the clouds can be seen. It ends the rented machines that have
/// stopped or outlived their lifetime, and leaves all else as it is. `None` where there is no cloud.
pub fn plan_without_pool(
    snapshot: &Snapshot,
    memory: &Memory,
    policy: &Policy,
    now: Timestamp,
) -> Option<Plan> {
    let forecasts = Forecasts::default();
    let input = PlanInput::new(snapshot, memory, &forecasts, policy, now);
    let mut rentals = Rentals::new(&input, memory)?;
    let mut plan = Plan { memory: memory.clone(), ..Plan::default() };
    rentals.end_workers(&Ledger::open(&input, memory, &Caps::new()));
    rentals.conclude(&mut plan);
    Some(plan)
}

/// Plans only what puts administrators' drains in force, for a loop that does nothing else.
pub fn plan_drains(
    snapshot: &Snapshot,
    memory: &Memory,
    forecasts: &Forecasts,
    policy: &Policy,
    now: Timestamp,
) -> Plan {
    let input = PlanInput::new(snapshot, memory, forecasts, policy, now);
    let mut plan = Plan { memory: memory.clone(), ..Plan::default() };
    drains::plan(&input, drains::Scope::Orders, &mut plan);
    plan
}

/// Brings the rented machines in `memory` up to date, and charges for them, but supposes no order.
/// `None` where there is no cloud.
pub fn review_rentals(
    snapshot: &Snapshot,
    memory: &mut Memory,
    policy: &Policy,
    now: Timestamp,
) -> Option<CloudStatus> {
    if !Rentals::are_any(policy, memory) {
        return None;
    }
    let forecasts = Forecasts::default();
    let input = PlanInput::new(snapshot, memory, &forecasts, policy, now);
    let mut plan = Plan::default();
    Rentals::new(&input, memory)?.conclude(&mut plan);
    memory.take_back_rentals(&plan.memory);
    plan.cloud
}

/// Serves what it can without renting more. Returns too the fate of the wide jobs that are left.
fn plan_farm<'a>(
    input: &'a PlanInput<'a>,
    memory: &Memory,
    caps: &Caps,
    mut rentals: Option<&mut Rentals>,
) -> (Plan, Ledger<'a>, PendingReason) {
    let mut plan = Plan { memory: memory.clone(), ..Plan::default() };
    halt::watch_holds(input, &mut plan.memory);
    plan.halts.extend(plan.memory.watch.halt(input.now));
    let unused = holds::review(input, &mut plan.memory);
    let mut ledger = Ledger::open(input, &plan.memory, caps);
    plan.memory.credits = ledger.turns.credits.clone();
    let mut fleet = Fleet::new(input, memory, &mut plan.memory);
    fleet.withhold_room(&mut ledger);
    rentals.iter_mut().for_each(|rentals| rentals.open(&mut ledger));
    let rented =
        |ledger: &mut Ledger| rentals.iter_mut().for_each(|rental| rental.serve_wide(ledger));
    let unserved = holds::plan(input, unused, &mut ledger, &mut plan, rented, &mut fleet);
    ledger.fill_room_with_rest(&input.snapshot.nodes);
    rentals.iter_mut().for_each(|rentals| rentals.serve_rest(&mut ledger));
    fleet.serve_rest(&mut ledger);
    fleet.finish(&ledger, &mut plan);
    (plan, ledger, unserved)
}

/// What to do in one cycle, and why.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub decisions: Vec<Decision>,
    /// Every hold that is in force once the decisions are carried out, sorted by node.
    pub holds: Vec<HoldStatus>,
    /// Every managed machine once they are, in the snapshot's order.
    pub machines: Vec<MachineStatus>,
    /// Absent where there is no cloud.
    pub cloud: Option<CloudStatus>,
    /// The fate of every waiting job, sorted by demand.
    pub outcomes: Vec<DemandOutcome>,
    /// The levers that touch no more nodes, since others have failed.
    pub halts: Vec<Halt>,
    pub caps: Vec<CapStatus>,
    pub drain_events: Vec<DrainEvent>,
    /// Since the last cycle.
    pub drain_costs: DrainCosts,
    /// What to remember once the decisions are carried out.
    pub memory: Memory,
}

/// A hold and what it is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HoldStatus {
    pub node: Name,
    pub reason: Reason,
    /// The free cores that the hold keeps from narrow jobs.
    pub idle_cores: u32,
    /// How many classes of short job may use the held cores meanwhile.
    pub backfill_classes: usize,
    pub until: Timestamp,
}

/// A managed machine and what it is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineStatus {
    pub machine: Name,
    pub personality: Option<Name>,
    pub state: MachineState,
}

/// What becomes of some jobs of one group.
#[derive(Clone, Debug, PartialEq)]
pub struct DemandOutcome {
    /// A position in [`Snapshot::demand`].
    pub demand: usize,
    pub count: u64,
    pub fate: PendingReason,
    /// Why no machine is rented for them, where there is a cloud and they have no room.
    pub not_rented: Option<NotRented>,
}
