//! Seeded workloads of every shape, and polder against the best tuned rival on each.

use std::fmt::Write;
use std::ops::Range;

use anyhow::Result;
use polder_sim::{Levers, Run, Scenario, Setup, Waits, compare, entrants, waste_at};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// Change the planner by what it does on the first of these, and never by the second.
pub const FOR_TUNING: Range<u64> = 1..11;
pub const HELD_OUT: Range<u64> = 101..121;

/// A farm that is always full of small jobs, with a load of larger ones.
pub fn scenario(seed: u64) -> String {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let pick =
        |random: &mut ChaCha8Rng, choices: &[u32]| choices.choose(random).copied().unwrap_or(1);
    let node_cores = pick(random, &[8, 16, 32, 32, 64, 64, 128, 256]);
    let nodes = (1024 / node_cores).max(12);
    let gpu_nodes = if random.random_bool(0.3) { nodes.div_ceil(8) } else { 0 };
    let mut text = format!("farm = \"{}x{node_cores}:{}GiB", nodes - gpu_nodes, 3 * node_cores);
    text.extend(
        (gpu_nodes > 0).then(|| format!(",{gpu_nodes}x{node_cores}:{}GiB:4gpu", 3 * node_cores)),
    );
    let order = if random.random() {
        "order = \"fair_share\", wide_first = false"
    } else {
        "wide_first = true"
    };
    let _ = writeln!(text, "\"\nduration = \"8d\"\nwarm_up = \"1d\"\nscheduler = {{ {order} }}");

    let classes = random.random_range(1..=20_u32);
    let wide = random.random_range(1..=classes.div_ceil(4));
    // Where one owner sends everything, or all draw from one distribution, no forecast tells jobs apart.
    let are_alike = random.random_bool(0.3);
    let run_times = |random: &mut ChaCha8Rng, minutes: Range<f64>| {
        let median = minutes.start * (minutes.end / minutes.start).powf(random.random());
        let (median, sigma) =
            if are_alike { (90.0, 1.0) } else { (median, random.random_range(0.2..1.2)) };
        format!("median = \"{median:.0}m\", sigma = {sigma:.2}")
    };
    let narrow = (classes - wide).max(1);
    let _ = writeln!(text, "[[sources]]\nbacklog = \"50%\"\nclasses = [");
    for class in 0..narrow {
        let (share, times) = (100.0 / f64::from(narrow), run_times(random, 10.0..600.0));
        let _ =
            writeln!(text, "  {{ owner = \"small{class}\", share = \"{share:.4}%\", {times} }},");
    }
    text += "]\n";
    let widths: Vec<u32> =
        [2, 4, 8, 8, 8, 16, 32, 64, 128].into_iter().filter(|cores| *cores <= node_cores).collect();
    let load = random.random_range(10.0..30.0) / f64::from(wide);
    for class in 0..wide {
        let (cores, times) = (pick(random, &widths), run_times(random, 60.0..360.0));
        let _ = writeln!(
            text,
            "[[sources]]\nload = \"{load:.2}%\"\nclasses = [{{ owner = \"wide{class}\", cores = {cores}, {times} }}]"
        );
    }
    if gpu_nodes > 0 {
        let (gpus, times) = (pick(random, &[1, 1, 2, 4]), run_times(random, 60.0..360.0));
        // Half of the GPUs, by jobs with two cores for each.
        let load = 100.0 * f64::from(4 * gpu_nodes) / f64::from(nodes * node_cores);
        let class = format!("{{ owner = \"gpu\", cores = {}, gpus = {gpus}, {times} }}", 2 * gpus);
        let _ = writeln!(text, "[[sources]]\nload = \"{load:.3}%\"\nclasses = [{class}]");
    }
    text
}

/// The mean wait of multi-core jobs, with each counted once for each of its cores.
fn wide_wait(waits: &Waits) -> f64 {
    let widths = waits.widths.iter().filter(|width| width.cores > 1);
    let weights =
        widths.map(|width| (f64::from(width.cores) * width.jobs as f64, width.wait_mean_s));
    let (sum, weight) =
        weights.fold((0.0, 0.0), |sums, (weight, wait)| (sums.0 + weight * wait, sums.1 + weight));
    sum / weight.max(1.0)
}

pub fn against_rivals(seeds: Range<u64>) -> Result<()> {
    println!(
        "{:>5} {:>22} {:>26} {:>9} {:>18} {:>6}",
        "seed",
        "default: waste, wait",
        "compared at a wait of",
        "polder",
        "the best rival",
        "ratio"
    );
    let mut ratios = Vec::new();
    for seed in seeds {
        let setup = Setup::from_scenario(Scenario::parse(&scenario(seed))?, &Levers::default());
        let runs = compare(&setup, &entrants(&setup), (seed, 1), &|_| {})?;
        let of = |policy: &'static str| runs.iter().filter(move |run| run.policy == policy);
        let quickest = |policies: &[&'static str]| {
            let waits = policies
                .iter()
                .flat_map(|policy| of(policy))
                .map(|run| wide_wait(&run.measures.waits));
            waits.fold(f64::MAX, f64::min)
        };
        let Some(Run { measures: default, .. }) = of("polder").next() else { continue };
        // polder's own wait, unless no rival is that quick.
        let wait = wide_wait(&default.waits).max(quickest(&crate::waste::BASELINES));
        let waste =
            |policy| waste_at(of(policy), wait, wide_wait).map(|(waste, _)| (waste, policy));
        let rivals = crate::waste::BASELINES.into_iter().filter_map(waste);
        let Some(((own, _), (best, rival))) =
            waste("polder").zip(rivals.min_by(|a, b| a.0.total_cmp(&b.0)))
        else {
            continue;
        };
        ratios.push(own / best);
        println!(
            "{seed:5} {:9.2}% {:7.0} min {:22.0} min {own:8.2}% {best:8.2}% {rival:8} {:6.2}",
            default.waste_pct.unwrap_or_default(),
            wide_wait(&default.waits) / 60.0,
            wait / 60.0,
            own / best
        );
    }
    print_summary(ratios);
    Ok(())
}

/// Each ratio is polder's figure over the best rival's on one workload.
pub fn print_summary(mut ratios: Vec<f64>) {
    ratios.sort_by(f64::total_cmp);
    if let Some(worst) = ratios.last() {
        let median = ratios[(ratios.len() - 1) / 2].midpoint(ratios[ratios.len() / 2]);
        println!(
            "Over {} workloads, the median is {median:.2} and the worst {worst:.2}.",
            ratios.len()
        );
    }
}
