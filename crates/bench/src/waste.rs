//! Waste against wait, for polder and each baseline, on the simulated farm.

use anyhow::{Context, Result};
use polder_sim::{Levers, Run, Scenario, Setup, compare, entrants, waste_at_wait};

/// The planner was tuned on seeds 1 and 2. These must never be used for that.
pub const SEEDS: [u64; 5] = [101, 102, 103, 104, 105];
pub const METACENTRUM_FARM: &str = "20x80,48x12";
pub const BASELINES: [&str; 3] = ["defrag", "ral", "mcfloat"];

pub fn scenario(name: &str, wait_s: f64) -> Result<()> {
    let setup = built_in(name)?;
    let entrants = entrants(&setup);
    let by_seed = SEEDS.map(|seed| compare(&setup, &entrants, (seed, 1), &|_| {}));
    let runs = averaged(&by_seed.into_iter().collect::<Result<Vec<_>, _>>()?);
    println!("{name}, the mean of seeds {SEEDS:?}");
    print_runs(&runs);
    print_at_wait(&runs, wait_s);
    Ok(())
}

pub fn built_in(name: &str) -> Result<Setup> {
    Ok(Setup::from_scenario(
        Scenario::built_in(name).context("no such scenario")?,
        &Levers::default(),
    ))
}

/// Each setting's figures over all seeds. Waits are weighted by each seed's number of jobs.
fn averaged(by_seed: &[Vec<Run>]) -> Vec<Run> {
    let average = |(index, first): (usize, &Run)| {
        let runs = || by_seed.iter().map(|runs| &runs[index]);
        let jobs: f64 = runs().map(|run| run.measures.waits.wide_jobs as f64).sum();
        let per_job = |figure: fn(&Run) -> f64| {
            runs().map(|run| figure(run) * run.measures.waits.wide_jobs as f64).sum::<f64>() / jobs
        };
        let mut mean = first.clone();
        mean.measures.waste_pct = Some(
            runs().filter_map(|run| run.measures.waste_pct).sum::<f64>() / by_seed.len() as f64,
        );
        mean.measures.waits.wide_wait_mean_s = per_job(|run| run.measures.waits.wide_wait_mean_s);
        mean.measures.waits.wide_wait_p95_s = per_job(|run| run.measures.waits.wide_wait_p95_s);
        mean
    };
    by_seed[0].iter().enumerate().map(average).collect()
}

fn print_runs(runs: &[Run]) {
    println!("  {:8} {:48} {:>8} {:>10} {:>10}", "policy", "setting", "waste", "mean wait", "95%");
    for Run { policy, setting, measures } in runs {
        let waste_pct = measures.waste_pct.unwrap_or_default();
        let (mean, p95) =
            (measures.waits.wide_wait_mean_s / 60.0, measures.waits.wide_wait_p95_s / 60.0);
        println!("  {policy:8} {setting:48} {waste_pct:7.2}% {mean:6.0} min {p95:6.0} min");
    }
}

fn print_at_wait(runs: &[Run], wait_s: f64) {
    println!("At a mean wait of {:.0} min:", wait_s / 60.0);
    let at_wait = |policy: &str| {
        let point = waste_at_wait(runs.iter().filter(|run| run.policy == policy), wait_s);
        match point {
            Some((waste, p95)) => {
                println!("  {policy:8} wastes {waste:.2}%, with 95% under {:.0} min", p95 / 60.0)
            }
            None => println!("  {policy:8} has no setting so quick"),
        }
        point
    };
    let best = BASELINES.into_iter().filter_map(at_wait).min_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(((waste, p95), (best_waste, best_p95))) = at_wait("polder").zip(best) {
        println!(
            "  polder has {:.2} of the best baseline's waste, and {:.2} of its 95th percentile",
            waste / best_waste,
            p95 / best_p95
        );
    }
}
