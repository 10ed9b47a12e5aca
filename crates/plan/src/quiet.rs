//! Tells when time alone can change no plan, so that a simulation may skip cycles.

use polder_model::{MachineState, PendingReason, Policy, Snapshot};

use crate::Plan;

/// Whether every later plan does nothing, as this one does, for as long as the snapshot stays the
/// same. That is so when nothing is under way, no job waits for a lever, and no calendar applies.
pub fn is_at_rest(snapshot: &Snapshot, plan: &Plan, policy: &Policy) -> bool {
    let memory = &plan.memory;
    let is_settled = |state: &MachineState| {
        matches!(state, MachineState::Busy | MachineState::Asleep { why: None })
    };
    let needs_no_lever = |reason: &PendingReason| {
        matches!(reason, PendingReason::OrdinaryTurn | PendingReason::HoldsDisabled)
    };
    let keeps_machines =
        policy.cloud.templates.iter().any(|template| {
            template.required || template.shapes.iter().any(|shape| shape.spares > 0)
        });
    let may_rent =
        !policy.cloud.templates.is_empty() && (keeps_machines || !snapshot.demand.is_empty());
    plan.decisions.is_empty()
        && snapshot.gaps.is_empty()
        && memory.holds.is_empty()
        && memory.released.is_empty()
        && memory.free_room_since.is_empty()
        && (memory.float_ran_at.is_none() || !policy.holds.is_enabled())
        && plan.outcomes.iter().all(|outcome| needs_no_lever(&outcome.fate))
        && plan.machines.iter().all(|machine| is_settled(&machine.state))
        && memory.power.backed_off.is_empty()
        && memory.power.machines.values().all(|machine| machine.offered_since.is_none())
        && policy.power.calendars.is_empty()
        && memory.cloud.rentals.is_empty()
        && !may_rent
        && memory.drains.is_idle()
        && policy.power.caps.is_empty()
}
