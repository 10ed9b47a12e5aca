//! The settings over which each policy is tried, so that each is seen at its best.

use polder_model::{FloatPolicy, HoldPolicy, Limit, Seconds, Share, Strategy};

use crate::workload::Workload;
use crate::{Defrag, Entrant, Manager, RalScript, Setup};

/// Every baseline and polder, each at its published or default settings and over a sweep.
/// polder's sweep starts from `holds`.
pub fn entrants(setup: &Setup, holds: &HoldPolicy) -> Vec<Entrant> {
    let widths = common_widths(setup);
    Entrant::all([
        ("defrag", defrag(setup, &widths)),
        ("ral", ral(setup, &widths)),
        ("mcfloat", float(setup, &widths)),
        ("polder", polder(setup, holds)),
    ])
}

type Sweep = Vec<(String, Manager)>;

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
    let mut sweep: Sweep = known.map(|(label, it)| (label.to_owned(), Manager::Defrag(it))).into();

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
                Manager::Defrag(settings),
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
    let mut sweep = vec![("published".to_owned(), Manager::Ral(RalScript::PUBLISHED))];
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
                sweep.push((label, Manager::Ral(settings)));
            }
        }
    }
    sweep
}

fn float(setup: &Setup, widths: &[u32]) -> Sweep {
    let manager = |float| {
        let holds = HoldPolicy { strategy: Strategy::Float, float, ..HoldPolicy::default() };
        Manager::Polder(unlimited(holds).into())
    };
    let has_small_nodes = setup.farm.nodes().iter().all(|node| node.cores <= 8);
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

fn polder(setup: &Setup, holds: &HoldPolicy) -> Sweep {
    let can_preempt = setup.workload.classes().iter().any(|class| class.preemptable);
    let fill_with_preemptable = holds.fill_with_preemptable || can_preempt;
    let filler = if fill_with_preemptable { ", filler" } else { "" };
    let limited = |urgency| HoldPolicy { urgency, fill_with_preemptable, ..holds.clone() };
    let mut sweep = vec![("default".to_owned(), holds.clone())];
    sweep.extend([0.02, 0.05, 0.1].map(|it| (format!("urgency {it}{filler}"), limited(it))));
    // At a high urgency the limits would bind, and no baseline has any.
    sweep.extend(
        [0.5, 2.0].map(|it| (format!("urgency {it}{filler}, no limits"), unlimited(limited(it)))),
    );
    sweep.into_iter().map(|(label, holds)| (label, Manager::Polder(holds.into()))).collect()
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

/// The baselines drain for one width, so they are tried at those that matter: the widths below
/// which lie half, 80% and nearly all of the wide jobs.
fn common_widths(setup: &Setup) -> Vec<u32> {
    let mut widths: Vec<u32> = match &setup.workload {
        Workload::Trace(trace) => trace.jobs.iter().map(|job| job.cores).collect(),
        Workload::Sources(sources) => {
            let classes = sources.iter().flat_map(|source| &source.classes);
            classes.flat_map(|class| vec![class.cores; class.share.of(1000) as usize]).collect()
        }
    };
    widths.retain(|cores| *cores > 1);
    widths.sort_unstable();
    let at = |per_mille: usize| widths.get(widths.len() * per_mille / 1000).copied().unwrap_or(8);
    let mut common = vec![at(500), at(800), at(990)];
    common.dedup();
    common
}
