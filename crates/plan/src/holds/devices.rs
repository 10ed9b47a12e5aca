//! What is particular to blocks with GPUs or custom resources.

use polder_model::{Node, PendingReason, Resources};

use super::layout::{Block, BlockState, HoldLayout};
use crate::demand::Ledger;
use crate::drain::Drain;

/// Bounds the work for one node. Later groups are far from their turn.
const MAX_GROUPS: usize = 64;

/// Whether jobs must end to free the devices of this, and not only its cores or memory.
pub(super) fn awaits_devices(node: &Node, size: Resources) -> bool {
    !size.devices().fits_in(node.free)
}

/// The most devices that stand idle while a block's last is awaited, as their part of the node's cores.
pub(super) fn idle_devices(node: &Node, size: Resources) -> u64 {
    let all_but_one = size.devices().amounts().map(|amount| amount.saturating_sub(1));
    let parts = Resources::from_amounts(all_but_one).shares_of(node.total);
    let part = parts.into_iter().fold(0.0, f32::max);
    if awaits_devices(node, size) { (part * node.total.cores as f32) as u64 } else { 0 }
}

/// Devices that are still idle once every account has what it is owed are surplus. They get the
/// cores and memory of the next jobs in turn that can use them.
pub(super) fn use_surplus(layout: &mut HoldLayout, ledger: &mut Ledger) {
    let wants_devices = |group: &usize| {
        let demand = &ledger.demand[*group];
        demand.request.has_devices()
            && !demand.has_several_nodes()
            && layout.left_alone(demand).is_none()
    };
    let mut groups = Vec::from_iter(ledger.wide.order.iter().copied().filter(wants_devices));
    groups.retain(|group| ledger.unmet(*group) > 0);
    groups.truncate(MAX_GROUPS);
    for index in 0..ledger.room.len() {
        for &group in &groups {
            if !ledger.room[index].has_devices() || !layout.is_holdable(index) {
                break;
            }
            while ledger.unmet(group) > 0 && add_block(layout, ledger, group, index) {}
        }
    }
}

/// Returns whether it did.
fn add_block(layout: &mut HoldLayout, ledger: &mut Ledger, group: usize, index: usize) -> bool {
    let (input, node) = (layout.input, layout.node(index));
    let demand = &input.snapshot.demand[group];
    let size = demand.request_on(node);
    if !demand.fits.contains(node.class) || !size.devices().fits_in(ledger.room[index]) {
        return false;
    }
    let wide = input.threshold_for(demand, node);
    let is_new = layout.pending(index).cores >= layout.cores_carried_over(index);
    let is_allowed = layout.has_space(index, wide, size)
        && layout.is_untried(demand, index)
        && (!is_new || layout.may_hold_more_nodes());
    if !is_allowed {
        return false;
    }

    let name = node.name.clone();
    let (state, fate) = if size.fits_in(ledger.room[index]) {
        (BlockState::Ready, PendingReason::BlockReady { node: name })
    } else {
        let goal = layout.goal(index, wide, size);
        let estimate = Drain::new(node, goal, &input.outlook, Resources::default()).estimate();
        let price = (estimate, input.wait_price(size, node));
        if layout.worth.refusal(input, demand, price, !is_new).is_some() {
            return false;
        }
        let ready_in_s = input.shown_wait(estimate.wait_s);
        let state = BlockState::Gathering { wait_s: estimate.wait_s };
        (state, PendingReason::Gathering { node: name, ready_in_s })
    };
    let block = Block { node: index, group: Some(group), wide, size, state, is_new };
    let is_added = layout.add(block).is_ok();
    if is_added {
        ledger.give_block(group, index, size, fate);
    }
    is_added
}
