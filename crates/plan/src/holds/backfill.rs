//! Lets short jobs use the cores of a block that is still gathering.
//!
//! A job is let in when the idle time that it fills is worth more than the delay that it risks.
//! Judged only so, backfill could go on for ever, each job sheltering behind the last. So it also
//! ends at a deadline that is fixed when it first begins.

use std::collections::BTreeMap;

use polder_model::{Backfill, Resources, Seconds};

use super::board::{Board, Draft};
use crate::drain::{Drain, Goal};
use crate::forecast::Curve;
use crate::ledger::Ledger;

/// Each class lengthens the rule that a worker evaluates for every job offered to it.
const MAX_CLASSES: usize = 8;
/// Bounds the work for one node. Any further cores are filled in the next cycle.
const MAX_JOBS_WEIGHED: u64 = 256;
/// A job is weighed against leaving its core idle. Where shorter jobs could take that core, it
/// must do clearly better than that.
const LEAST_GAIN_OF_LONGER_JOBS: f32 = 0.3;

/// A class of narrow jobs that is waiting, and whose run time is known.
#[derive(Clone, Copy)]
struct Class<'a> {
    class: u32,
    cores: u32,
    curve: &'a Curve,
}

pub(super) fn admit_short_jobs(board: &mut Board, ledger: &mut Ledger) {
    if !board.scene.policy.holds.backfill {
        return;
    }
    let mut fillers = BTreeMap::new();
    let mut supply = BTreeMap::new();
    for group in &ledger.narrow.order {
        let class = board.scene.snapshot.demand[*group].class;
        *supply.entry(class).or_default() += ledger.unmet(*group);
    }
    let mut drafts = std::mem::take(&mut board.layout.drafts);
    for (index, draft) in &mut drafts {
        let node = board.node(*index);
        if draft.pending.cores == 0
            || draft.hold.block.fits_in(node.free)
            || !draft.vacate.is_empty()
        {
            continue;
        }
        let fillers =
            fillers.entry(node.class).or_insert_with(|| shortest(board, ledger, node.class));
        if !fillers.is_empty() {
            admit(board, *index, draft, fillers, &mut supply);
        }
    }
    board.layout.drafts = drafts;
}

fn shortest<'a>(board: &Board<'a>, ledger: &mut Ledger, node_class: u32) -> Vec<Class<'a>> {
    let scene = board.scene;
    let mut by_class = BTreeMap::new();
    for group in &ledger.narrow.fitting(node_class, &scene.snapshot.demand).all {
        let demand = &scene.snapshot.demand[*group];
        let forecast = scene.outlook.of_class(Some(demand.class));
        if forecast.trusted && ledger.unmet(*group) > 0 {
            let filler =
                Class { class: demand.class, cores: demand.request.cores, curve: forecast.curve };
            by_class.entry(demand.class).or_insert(filler);
        }
    }
    let mut fillers: Vec<_> = by_class.into_values().collect();
    fillers.sort_by(|a, b| a.curve.mean_run_time().total_cmp(&b.curve.mean_run_time()));
    fillers.truncate(MAX_CLASSES);
    fillers
}

fn admit(
    board: &Board,
    index: usize,
    draft: &mut Draft,
    fillers: &[Class],
    supply: &mut BTreeMap<u32, u64>,
) {
    let (scene, node, hold) = (board.scene, board.node(index), &mut draft.hold);
    if board.held[index].and_then(|held| held.backfill_until).is_some_and(|it| scene.now >= it) {
        return;
    }
    let goal = Goal { ahead: Resources::default(), ..board.goal(index, hold.wide, hold.block) };
    let drain = Drain::new(node, goal, &scene.outlook, node.free.cores);
    let price = scene.wait_price(hold.block, node) * draft.blocks.gathering.max(1) as f32;

    let mut least_gain = 0.0;
    for filler in fillers.iter().filter(|it| (1..hold.block.cores.max(2)).contains(&it.cores)) {
        let waiting = supply.entry(filler.class).or_default();
        let Some(class) =
            scene.snapshot.job_classes.get(filler.class as usize).filter(|_| *waiting > 0)
        else {
            continue;
        };
        let (jobs, leave_cores) =
            worth_starting(drain.clone(), node.free.cores, filler, price, least_gain);
        if jobs > 0 {
            hold.backfill.push(Backfill { class: class.clone(), leave_cores });
            if *waiting >= jobs {
                least_gain = LEAST_GAIN_OF_LONGER_JOBS;
            }
            *waiting = waiting.saturating_sub(jobs);
        }
    }
    if !hold.backfill.is_empty() {
        draft.backfill_until = Some(scene.now + Seconds(drain.estimate().wait_s as i64) * 2);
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
    let mut free = free_cores.max(filler.cores);
    drain.grant(free - free_cores);
    let mut cost = drain.estimate().cost(price);
    let mut jobs = 0;
    while free >= filler.cores && jobs < MAX_JOBS_WEIGHED {
        drain.start(filler.cores, filler.curve.new_job_ended_by());
        let after = drain.estimate();
        let filled = filler.curve.mean_run_time().min(after.wait_s) * filler.cores as f32;
        if cost - after.cost(price) <= least_gain * filled {
            return (jobs, free);
        }
        (cost, free, jobs) = (after.cost(price), free - filler.cores, jobs + 1);
    }
    (jobs, if free < filler.cores { 0 } else { free })
}
