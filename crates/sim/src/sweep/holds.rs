//! The settings of holds, and of the other ways to make room for wide jobs.

use polder_model::{FloatPolicy, HoldPolicy, Limit, Seconds, Share, Strategy, System};

use super::Sweep;
use crate::{Defrag, Levers, Manager, RalScript, Setup};

pub(super) fn rivals(setup: &Setup) -> Vec<(&'static str, Sweep)> {
    if setup.scheduler.system == System::Slurm {
        return vec![("job-size", job_size())];
    }
    let widths = common_widths(setup);
    vec![
        ("defrag", defrag(setup, &widths)),
        ("ral", ral(setup, &widths)),
        ("mcfloat", float(setup, &widths)),
    ]
}

fn job_size() -> Sweep {
    let setting = |multiple| {
        (
            format!("weight {multiple} times the rest"),
            Manager { job_size_weight: Some(multiple), ..Manager::default() },
        )
    };
    [1, 3, 10, 30, 100, 10_000].map(setting).into()
}

fn defrag(setup: &Setup, widths: &[u32]) -> Sweep {
    let (published, cycle) = (Defrag::PUBLISHED, setup.scheduler.cycle);
    let wiki_hold = Defrag { wide_only_for: cycle * 2, ..published };
    let manual =
        Defrag { interval: Seconds::hours(1), drains_per_hour: 1.0, max_draining: 10, ..published };
    let quattor = Defrag { drains_per_hour: 30.0, max_draining: 60, max_whole: 300, ..published };
    let known = [
        ("published", published),
        ("published, wiki hold", wiki_hold),
        ("manual's example", manual),
        ("Quattor", quattor),
    ];
    let mut sweep: Sweep = known
        .map(|(label, it)| (label.to_owned(), Manager { defrag: Some(it), ..Manager::default() }))
        .into();

    // Where wide jobs go first anyway, the wiki's hold only adds waste.
    let base = if setup.scheduler.wide_first { published } else { wiki_hold };
    for &width in widths {
        for max_draining in node_counts(setup, &[1, 3, 6, 10, 15, 20, 27, 35, 50]) {
            let drains_per_hour = 3600.0 / cycle.0 as f64 * max_draining.div_ceil(16) as f64;
            let settings = Defrag {
                width,
                interval: cycle,
                drains_per_hour,
                max_draining,
                max_whole: usize::MAX,
                ..base
            };
            sweep.push((
                format!("width {width}, {max_draining} draining"),
                Manager { defrag: Some(settings), ..Manager::default() },
            ));
        }
    }
    sweep
}

fn ral(setup: &Setup, widths: &[u32]) -> Sweep {
    /// How many waiting jobs are many; the percentage of the farm at which running ones are;
    /// what the high level is divided by to give the middle one; and whether surplus drains end.
    const VARIANTS: [(u64, u64, usize, bool); 8] = [
        (0, 100, 1, false),
        (20, 100, 1, false),
        (5, 100, 1, true),
        (5, 25, 3, false),
        (20, 25, 3, false),
        (5, 25, 3, true),
        (10, 25, 10, false),
        (10, 18, 4, false),
    ];
    let mut sweep = vec![(
        "published".to_owned(),
        Manager { ral: Some(RalScript::PUBLISHED), ..Manager::default() },
    )];
    let cycle = setup.scheduler.cycle;
    for &width in widths {
        for high in node_counts(setup, &[4, 9, 14, 20, 28, 42, 100]) {
            for (many_waiting, running_pct, divisor, cancels_excess) in VARIANTS {
                let many_running = setup.farm.cores() * running_pct / 100 / u64::from(width);
                let middle = high.div_ceil(divisor);
                let settings = RalScript {
                    width,
                    poll: cycle,
                    retune: cycle,
                    many_waiting,
                    many_running,
                    high,
                    middle,
                    low: 0,
                    cancels_excess,
                };
                let cancels = if cancels_excess { ", cancels" } else { "" };
                let label = format!(
                    "width {width}, {high}/{middle}/0 at {many_waiting}/{many_running}{cancels}"
                );
                sweep.push((label, Manager { ral: Some(settings), ..Manager::default() }));
            }
        }
    }
    sweep
}

fn float(setup: &Setup, widths: &[u32]) -> Sweep {
    let manager = |float| {
        let holds = HoldPolicy { strategy: Strategy::Float, float, ..HoldPolicy::default() };
        Manager::polder(Levers { holds: unlimited(holds), ..Levers::default() })
    };
    let has_small_nodes = setup.farm.sizes().all(|size| size.cores <= 8);
    let published = FloatPolicy {
        max_draining: if has_small_nodes { 16 } else { 7 },
        ..FloatPolicy::default()
    };
    let mut sweep = vec![("published".to_owned(), manager(published))];
    for &width in widths {
        for max_draining in node_counts(setup, &[6, 14, 28, 50]).into_iter().map(|it| it as u32) {
            let period = setup.scheduler.cycle * 2;
            let settings =
                FloatPolicy { width, max_draining, max_unused_cores: max_draining * width, period };
            sweep.push((format!("width {width}, {max_draining} draining"), manager(settings)));
        }
    }
    sweep
}

pub(super) fn polder(setup: &Setup) -> Vec<(String, Levers)> {
    let holds = &setup.levers.holds;
    let can_preempt = setup.scheduler.system == System::Htcondor
        && setup.workload.classes(&setup.farm).iter().any(|class| class.preemptable);
    let fill_with_preemptable = holds.fill_with_preemptable || can_preempt;
    let filler = if fill_with_preemptable { ", filler" } else { "" };
    let limited = |urgency| HoldPolicy {
        enabled: Some(true),
        urgency,
        fill_with_preemptable,
        ..holds.clone()
    };
    let mut sweep = Vec::from_iter(
        (!holds.is_enabled()).then(|| ("holds on".to_owned(), limited(holds.urgency))),
    );
    sweep.extend([0.02, 0.05, 0.1].map(|it| (format!("urgency {it}{filler}"), limited(it))));
    // At a high urgency the limits would bind, and no baseline has any.
    sweep.extend(
        [0.5, 2.0].map(|it| (format!("urgency {it}{filler}, no limits"), unlimited(limited(it)))),
    );
    sweep
        .into_iter()
        .map(|(label, holds)| (label, setup.levers.with(|levers| levers.holds = holds)))
        .collect()
}

fn unlimited(holds: HoldPolicy) -> HoldPolicy {
    let all = Share::percent(100.0);
    HoldPolicy {
        max_idle_cores: Some(Limit::Share(all)),
        max_nodes: None,
        max_wide_share: Some(all),
        ..holds
    }
}

fn node_counts(setup: &Setup, percents: &[usize]) -> Vec<usize> {
    let nodes = setup.farm.nodes().len();
    let mut counts: Vec<usize> =
        percents.iter().map(|percent| (nodes * percent).div_ceil(100)).collect();
    counts.dedup();
    counts
}

/// The drainers work for one width, so they are tried at those that matter: the widths below which
/// lie half, 80% and nearly all of the wide jobs.
fn common_widths(setup: &Setup) -> Vec<u32> {
    let mut widths = setup.workload.widths();
    widths.retain(|(cores, ..)| *cores > 1);
    let all: f64 = widths.iter().map(|(_, jobs, _)| jobs).sum();
    let at = |share: f64| {
        let mut left = share * all;
        let reached = widths.iter().find(|(_, jobs, _)| {
            left -= jobs;
            left < 0.0
        });
        reached.map_or(8, |(cores, ..)| *cores)
    };
    let mut common = vec![at(0.5), at(0.8), at(0.99)];
    common.dedup();
    common
}
