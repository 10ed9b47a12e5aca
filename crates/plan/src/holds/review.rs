//! Brings the memory up to date before planning: what has lapsed, and what went unused.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{
    Demand, Hold, Node, PendingReason, Reason, Resources, RunningJob, Seconds, Threshold, Timestamp,
};

use super::budget::idle_limit;
use crate::demand::Ledger;
use crate::input::PlanInput;
use crate::memory::{BackOff, DemandBackOff, Held, Memory};

/// Bounds the memory of one class of demand.
const MAX_UNUSED_NODES: usize = 64;

pub(super) fn forget_the_past(input: &PlanInput, memory: &mut Memory) {
    let now = input.now;
    memory.holds.retain(|name, held| {
        let Some(index) = input.snapshot.node_index(name) else { return held.hold.until > now };
        let running = input.snapshot.nodes[index].running.iter();
        let was_offered =
            |job: &RunningJob| held.offered_since.is_some_and(|since| job.started >= since);
        let wide_jobs = running.filter(|job| held.hold.wide.lets_in(job.size, was_offered(job)));
        if let Some(started) = wide_jobs.map(|job| job.started.min(now)).max() {
            // The block was used, so whatever is free or gathering now is a new one.
            held.wanted_at = held.wanted_at.max(started);
            for since in [&mut held.free_since, &mut held.offered_since, &mut held.vacated_at] {
                since.take_if(|since| started >= *since);
            }
            if held.gathering_since.take_if(|since| started >= *since).is_some() {
                held.backfill_until = None;
            }
        }
        note_handover(input, &input.snapshot.nodes[index], held);
        let holder = input.snapshot.nodes[index].holder(now);
        held.hold.until > now && holder.is_none_or(|owner| *owner == input.policy.owner)
    });
    let grace = input.policy.match_grace(input.snapshot.match_period);
    memory.released.retain(|_, released_at| now - *released_at < grace);
    memory.nodes_set_aside.retain(|_, back_off| !back_off.is_forgiven(now));
    memory.demand_backed_off.retain(|entry| {
        let mut classes = input.snapshot.job_classes.iter().zip(&input.last_start);
        let has_started =
            |(class, last): (_, &Timestamp)| *last >= entry.back_off.until && class == &entry.class;
        !entry.back_off.is_forgiven(now) && !classes.any(has_started)
    });
}

fn note_handover(input: &PlanInput, node: &Node, held: &mut Held) {
    let time = input.policy.handover_time(input.snapshot.match_period);
    let is_recent =
        |(_, since): &(u32, Timestamp)| (Seconds(0)..time).contains(&(input.now - *since));
    let (left, since) = held.handover.filter(is_recent).unwrap_or_default();
    let occupied = held.hold.in_blocks(node).cores;
    let before = std::mem::replace(&mut held.occupied_cores, occupied);
    let left = left.saturating_add(before).saturating_sub(occupied);
    held.handover = (left > 0).then_some((left, if occupied < before { input.now } else { since }));
}

/// Finds the nodes whose free block the scheduler has left unused or given to other jobs, and backs
/// off whatever is to blame: the jobs if they start nowhere, and otherwise the node.
pub(super) fn find_unused(input: &PlanInput, memory: &mut Memory) -> Vec<(usize, Reason)> {
    let patience = input.policy.unused_after(input.snapshot.match_period);
    let overdue = memory.holds.iter_mut().filter_map(|(name, held)| {
        let (since, index) = (held.offered_since?, input.snapshot.node_index(name)?);
        let (node, waited) = (&input.snapshot.nodes[index], input.now - since);
        // A node that closes whole may have to open to every job to let in the one that waits.
        let is_taken =
            node.closes_whole && held.is_taken(node) && std::mem::take(&mut held.was_gathered);
        let is_overdue = waited >= patience
            || (waited >= input.policy.handover_time(input.snapshot.match_period)
                && cannot_wait(input, node, held));
        (is_taken || is_overdue).then_some((index, held.hold.wide, since, is_taken))
    });
    let mut unused = Vec::new();
    for (index, wide, since, is_taken) in overdue.collect::<Vec<_>>() {
        let node = &input.snapshot.nodes[index];
        let room = if is_taken { node.total } else { node.free };
        let offered =
            || input.snapshot.demand.iter().filter(|demand| could_start(demand, node, room, wide));
        if offered().next().is_none() {
            continue;
        }
        let passed_over = offered().filter(|demand| {
            input.last_start(demand) < since
                && (input.now - demand.waiting_since) * 2 >= patience.min(input.now - since)
        });
        let classes =
            passed_over.filter_map(|it| input.snapshot.job_classes.get(it.class as usize));
        let mut jobs_are_to_blame = false;
        for class in classes {
            let entries = &mut memory.demand_backed_off;
            let position =
                entries.iter().position(|entry| entry.class == *class).unwrap_or_else(|| {
                    let (class, back_off) = (class.clone(), BackOff::warning(input.now));
                    entries.push(DemandBackOff { class, back_off, ..Default::default() });
                    entries.len() - 1
                });
            let entry = &mut entries[position];
            // One block may be taken by bad luck.
            if !is_taken || !entry.unused_on.is_empty() {
                jobs_are_to_blame = true;
                if entry.back_off.remaining(input.now).is_none() {
                    entry.back_off.strike(patience * 2, input.now);
                }
            }
            if entry.unused_on.len() < MAX_UNUSED_NODES {
                entry.unused_on.insert(node.name.clone());
            }
        }
        if jobs_are_to_blame {
            // Their other blocks must not linger for them.
            let alike = memory.holds.values_mut().filter(|held| held.hold.wide == wide);
            alike.for_each(|held| held.wanted_at = Timestamp::default());
        } else if is_taken {
            continue;
        } else {
            memory
                .nodes_set_aside
                .entry(node.name.clone())
                .or_default()
                .strike(patience * 2, input.now);
        }
        let for_s = input.now - since;
        unused.push((index, if is_taken { Reason::Taken } else { Reason::Unused { for_s } }));
    }
    unused
}

/// A node that can only be closed whole loses its block once it reaches the limit. Without a
/// back-off, the same jobs would have one node after another emptied that far.
fn cannot_wait(input: &PlanInput, node: &Node, held: &Held) -> bool {
    let hold = Hold { max_closed_cores: None, ..held.hold.clone() };
    node.closes_whole
        && u64::from(hold.idle_cores(node, hold.in_blocks(node))) > idle_limit(input, &hold)
}

/// Notes since when each class of wide job has had free room without starting.
pub(super) fn note_free_room(input: &PlanInput, ledger: &Ledger, memory: &mut Memory) {
    let snapshot = input.snapshot;
    let passed_over = passed_over(input, memory);
    let earlier: BTreeMap<_, _> = std::mem::take(&mut memory.free_room_since).into_iter().collect();
    let with_room =
        ledger.outcomes().iter().filter(|outcome| outcome.fate == PendingReason::FreeRoom);
    let with_room = with_room.map(|outcome| &snapshot.demand[outcome.demand]);
    let still_waiting = snapshot.demand.iter().filter(|demand| passed_over.contains(&demand.class));
    let classes: BTreeSet<u32> = with_room.chain(still_waiting).map(|it| it.class).collect();
    for position in classes.into_iter().map(|class| class as usize) {
        let Some(class) = snapshot.job_classes.get(position) else { continue };
        let since = earlier.get(class).filter(|since| input.last_start[position] < **since);
        memory.free_room_since.push((class.clone(), since.copied().unwrap_or(input.now)));
    }
}

/// The classes of job that have had free room for so long that the scheduler must see it otherwise.
/// Their room is held from then on, so that a node which leaves it unused is set aside.
pub(super) fn passed_over(input: &PlanInput, memory: &Memory) -> BTreeSet<u32> {
    let patience = input.policy.unused_after(input.snapshot.match_period);
    let overdue = memory.free_room_since.iter().filter(|(_, since)| input.now - *since >= patience);
    let overdue: BTreeMap<_, _> = overdue.map(|(class, since)| (class, *since)).collect();
    let classes = input.snapshot.job_classes.iter().zip(&input.last_start).zip(0..);
    classes
        .filter(|((class, last_start), _)| overdue.get(class).is_some_and(|it| *last_start < it))
        .map(|(_, position)| position)
        .collect()
}

fn could_start(demand: &Demand, node: &Node, room: Resources, wide: Threshold) -> bool {
    let request = demand.request_on(node);
    demand.fits.contains(node.class)
        && demand.span.nodes == wide.nodes
        && wide.lets_in(request, true)
        && request.fits_in(room)
}
