//! Lets short jobs use the cores of a block that is still gathering.
//!
//! A job is let in when the idle time that it fills is worth more than the delay that it risks.
//! Judged only so, backfill could go on for ever, each job sheltering behind the last. So it also
//! ends at a deadline that is fixed when it first begins.

use std::collections::BTreeMap;

use polder_model::{Backfill, NodeClasses, Resources, Seconds};

use super::devices::awaits_devices;
use super::layout::{HoldLayout, NodeHold};
use crate::demand::Ledger;
use crate::drain::{Drain, Goal};
use crate::forecast::Curve;

/// Each class lengthens the rule that a worker evaluates for every job offered to it.
const MAX_CLASSES: usize = 8;
/// Bounds the work for one node. Any further cores are filled in the next cycle.
const MAX_JOBS_WEIGHED: u64 = 256;
/// Bounds a cycle's work, and the commands that changed rules cost. Nodes take turns, and keep
/// their rules meanwhile.
const MAX_NODES_WEIGHED: usize = 500;
/// A job is weighed against leaving its core idle. Where shorter jobs could take that core, it
/// must do clearly better than that.
const LEAST_GAIN_OF_LONGER_JOBS: f32 = 0.3;

/// A class of narrow jobs that is waiting, and whose run time is known.
#[derive(Clone, Copy)]
struct Class<'a> {
    class: u32,
    size: Resources,
    fits: &'a NodeClasses,
    curve: &'a Curve,
}

pub(super) fn admit_short_jobs(layout: &mut HoldLayout, ledger: &Ledger) {
    if !layout.input.policy.holds.backfill {
        return;
    }
    let input = layout.input;
    let mut node_holds = std::mem::take(&mut layout.planned.node_holds);
    let is_open_to_backfill = |(index, node_hold): &(usize, &mut NodeHold)| {
        node_hold.pending.cores > 0
            && !node_hold.hold.is_ready(layout.node(*index).free)
            && node_hold.vacate.is_empty()
            && (!is_past_deadline(layout, *index)
                || awaits_devices(layout.node(*index), node_hold.hold.block))
    };
    let mut open: Vec<_> = node_holds.iter_mut().filter(is_open_to_backfill).collect();
    if open.len() > MAX_NODES_WEIGHED {
        open.sort_by_cached_key(|(index, _)| {
            layout.held[*index].and_then(|it| it.backfill_weighed_at)
        });
        for (index, node_hold) in open.drain(MAX_NODES_WEIGHED..) {
            let earlier = layout.held[index].filter(|held| {
                held.backfill_until.is_some() && held.hold.block == node_hold.hold.block
            });
            node_hold.hold.backfill =
                earlier.map(|it| it.hold.backfill.clone()).unwrap_or_default();
        }
    }

    let mut supply = vec![0_u64; input.snapshot.job_classes.len()];
    let waiting =
        if open.is_empty() { Vec::new() } else { shortest_first(layout, ledger, &mut supply) };
    let mut fillers = BTreeMap::new();
    for (index, node_hold) in open {
        let class = layout.node(index).class;
        let fillers = fillers.entry(class).or_insert_with(|| first_classes(&waiting, class));
        node_hold.backfill_was_weighed = true;
        if !fillers.is_empty() {
            admit(layout, index, node_hold, fillers, &mut supply);
        }
    }
    layout.planned.node_holds = node_holds;
}

fn is_past_deadline(layout: &HoldLayout, index: usize) -> bool {
    let deadline = layout.held[index].and_then(|held| held.backfill_until);
    deadline.is_some_and(|deadline| layout.input.now >= deadline)
}

/// The waiting narrow jobs whose run times are known. Adds up how many there are of each class.
fn shortest_first<'a>(
    layout: &HoldLayout<'a>,
    ledger: &Ledger,
    supply: &mut [u64],
) -> Vec<Class<'a>> {
    let mut waiting = Vec::new();
    let could_fill =
        |group: &&usize| ledger.unmet(**group) > 0 && !ledger.demand[**group].has_several_nodes();
    for &group in ledger.all.order.iter().filter(could_fill) {
        let demand = &layout.input.snapshot.demand[group];
        let forecast = layout.input.outlook.of_class(Some(demand.class));
        if let Some(supply) = supply.get_mut(demand.class as usize).filter(|_| forecast.trusted) {
            *supply = supply.saturating_add(ledger.unmet(group));
            waiting.push(Class {
                class: demand.class,
                size: demand.request,
                fits: &demand.fits,
                curve: forecast.curve,
            });
        }
    }
    waiting.sort_by(|a, b| {
        a.curve.mean_run_time().total_cmp(&b.curve.mean_run_time()).then(a.class.cmp(&b.class))
    });
    waiting
}

fn first_classes<'a>(waiting: &[Class<'a>], node_class: u32) -> Vec<Class<'a>> {
    let mut last = None;
    let fitting = waiting.iter().filter(|it| it.fits.contains(node_class));
    fitting
        .filter(|it| last.replace(it.class) != Some(it.class))
        .take(MAX_CLASSES)
        .copied()
        .collect()
}

fn admit(
    layout: &HoldLayout,
    index: usize,
    node_hold: &mut NodeHold,
    fillers: &[Class],
    supply: &mut [u64],
) {
    let (input, node, hold) = (layout.input, layout.node(index), &mut node_hold.hold);
    let goal = Goal { ahead: Resources::default(), ..layout.goal(index, hold.wide, hold.block) };
    let mut drain = Drain::new(node, goal, &input.outlook, node.free);
    if let Some(ready_by) = &node_hold.others_ready_by {
        drain = drain.beside(ready_by);
    }
    // Jobs that take no device cannot put off the day when those are free, so they have no deadline.
    let of_cores = awaits_devices(node, hold.block).then(|| {
        let devices = Goal { block: hold.block.devices(), ..goal };
        let mut ready_by =
            Drain::new(node, devices, &input.outlook, Resources::default()).ready_by();
        for (chance, others) in
            ready_by.iter_mut().zip(node_hold.others_ready_by.iter().flat_map(|it| **it))
        {
            *chance *= others;
        }
        Drain::of_resource(Resources::CORES, node, goal, &input.outlook, node.free)
            .beside(&ready_by)
    });
    // To delay one node of a job is to leave all its others idle too.
    let other_nodes = hold.wide.nodes.saturating_sub(1) as f32;
    let price = input.wait_price(hold.block, node)
        * (node_hold.blocks.gathering.max(1) as f32 + other_nodes)
        + other_nodes * hold.block.cores as f32;
    let most_cores = if hold.awaits_other_nodes {
        hold.block.cores
    } else {
        hold.block.cores.saturating_sub(1).max(1)
    };

    let mut fillers =
        Vec::from_iter(fillers.iter().filter(|it| (1..=most_cores).contains(&it.size.cores)));
    // Jobs that could use the idle devices come first, or the others would take every core from them.
    fillers.sort_by_key(|filler| !filler.size.has_devices());
    let (mut least_gain, mut for_devices) = (0.0, 0);
    for filler in fillers {
        let class = &input.snapshot.job_classes[filler.class as usize];
        let waiting = &mut supply[filler.class as usize];
        let drain = match of_cores.as_ref().filter(|_| !filler.size.has_devices()) {
            _ if *waiting == 0 || awaits_devices(node, filler.size) => continue,
            Some(of_cores) => of_cores,
            None if is_past_deadline(layout, index) => continue,
            None => &drain,
        };
        let (jobs, mut leave_cores) =
            worth_starting(drain.clone(), node.free.cores, filler, price, least_gain);
        if jobs > 0 {
            if filler.size.has_devices() {
                for_devices = for_devices.max(filler.size.cores);
            } else {
                leave_cores = leave_cores.max(for_devices);
            }
            hold.backfill.push(Backfill { class: class.clone(), leave_cores });
            if *waiting >= jobs {
                least_gain = LEAST_GAIN_OF_LONGER_JOBS;
            }
            *waiting = waiting.saturating_sub(jobs);
        }
    }
    if !hold.backfill.is_empty() {
        node_hold.backfill_until = Some(input.now + Seconds(drain.estimate().wait_s as i64) * 2);
    }
}

/// How many such jobs should start, and how many cores must then stay free. Each must save
/// `least_gain` of the core-seconds that it fills, once the delay that it risks is paid for.
fn worth_starting(
    mut drain: Drain,
    free_cores: u32,
    filler: &Class,
    price: f32,
    least_gain: f32,
) -> (u64, u32) {
    // With too few cores free, decide now for the next that come free.
    let mut free = free_cores.max(filler.size.cores);
    drain.grant(free - free_cores);
    let mut cost = drain.estimate().cost(price);
    let mut jobs = 0;
    while free >= filler.size.cores && jobs < MAX_JOBS_WEIGHED {
        drain.start(filler.size, filler.curve.new_job_ended_by());
        let after = drain.estimate();
        let filled = filler.curve.mean_run_time().min(after.wait_s) * filler.size.cores as f32;
        if cost - after.cost(price) <= least_gain * filled {
            return (jobs, free);
        }
        (cost, free, jobs) = (after.cost(price), free - filler.size.cores, jobs + 1);
    }
    (jobs, if free < filler.size.cores { 0 } else { free })
}
