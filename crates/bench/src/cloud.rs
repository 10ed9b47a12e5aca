//! The cloud lever beside GCPM, all levers beside the separate tools, and the fault runs.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use polder_process::on_every_core;
use polder_sim::{
    Entrant, Levers, Manager, Measures, Run, Setup, compare, entrants, is_outdone, simulate,
    with_random_faults,
};

use crate::waste::{SEEDS, built_in};

/// A run takes a minute or two, and has hundreds of thousands of jobs, so two seeds are enough.
const CLOUD_SEEDS: [u64; 2] = [SEEDS[0], SEEDS[1]];
const FAULT_RUNS: u64 = 1000;

/// One setting's runs, one for each seed.
struct Setting(Vec<Run>);

impl Setting {
    fn mean(&self, figure: fn(&Measures) -> f64) -> f64 {
        self.0.iter().map(|run| figure(&run.measures)).sum::<f64>() / self.0.len() as f64
    }

    fn is(&self, policy: &str) -> bool {
        self.0[0].policy == policy
    }

    fn label(&self) -> String {
        format!("{} ({})", self.0[0].policy, self.0[0].setting)
    }

    /// Its money and its mean wait.
    fn point(&self) -> (f64, f64) {
        (
            self.mean(|it| it.rented_usd + it.electricity_usd),
            self.mean(|it| it.waits.wait_mean_s / 60.0),
        )
    }
}

/// `is_played` picks among the sweep's settings.
fn play(name: &str, is_played: fn(&str, &str) -> bool) -> Result<Vec<Setting>> {
    let scenario = built_in(name)?;
    let mut entrants = entrants(&scenario);
    entrants.retain(|Entrant { policy, setting, .. }| is_played(policy, setting));
    let mut settings: Vec<_> = entrants.iter().map(|_| Setting(Vec::new())).collect();
    for seed in CLOUD_SEEDS {
        let runs = compare(&scenario, &entrants, (seed, 1), &|_| {})?;
        settings.iter_mut().zip(runs).for_each(|(setting, run)| setting.0.push(run));
    }
    println!("{name}, the mean of seeds {CLOUD_SEEDS:?}");
    Ok(settings)
}

pub fn tokyo() -> Result<()> {
    let settings = play("tokyo", |policy, setting| policy == "gcpm" || setting == "default")?;
    let figures = |it: &Setting| {
        let finished = it.mean(|it| it.finished_core_hours);
        [it.mean(|it| it.rented_usd) / finished, it.mean(|it| it.preempted_core_hours), finished]
    };
    println!(
        "  {:42} {:>10} {:>10} {:>9} {:>9}",
        "", "$ each", "preempted", "finished", "outlived"
    );
    for setting in &settings {
        let ([usd, preempted, finished], outlived) =
            (figures(setting), setting.mean(|it| it.jobs_outlived as f64));
        println!(
            "  {:42} {usd:10.5} {preempted:10.0} {finished:9.0} {outlived:9.0}",
            setting.label()
        );
    }
    let polder = figures(settings.iter().find(|it| it.is("polder")).context("polder was played")?);
    println!(
        "polder's default over each, for money (target 0.8), lost work (0.5) and finished work (0.95):"
    );
    for rival in settings.iter().filter(|it| it.is("gcpm")) {
        let [usd, lost, finished] = [0, 1, 2].map(|figure| polder[figure] / figures(rival)[figure]);
        let [a, b, c] = [usd <= 0.8, lost <= 0.5, finished >= 0.95].map(verdict);
        println!("  {:42} {usd:.3} {a}, {lost:.3} {b}, {finished:.3} {c}", rival.label());
    }
    Ok(())
}

pub fn all_levers() -> Result<()> {
    let settings = play("all-levers", |_, _| true)?;
    println!("  {:68} {:>8} {:>8} {:>10} {:>10}", "", "total", "rented", "mean wait", "wide wait");
    for setting in &settings {
        let (usd, wait) = setting.point();
        let (rented, wide) =
            (setting.mean(|it| it.rented_usd), setting.mean(|it| it.waits.wide_wait_mean_s / 60.0));
        let rivals = settings.iter().filter(|it| !it.is(setting.0[0].policy));
        let mark = if is_outdone(setting.point(), rivals.map(Setting::point)) {
            "  beaten by the other"
        } else {
            ""
        };
        println!(
            "  {:68} {usd:8.0} {rented:8.0} {wait:6.1} min {wide:6.1} min{mark}",
            setting.label()
        );
    }
    Ok(())
}

pub fn faults() -> Result<()> {
    let play = |&seed: &u64| {
        let setup = Setup::from_scenario(with_random_faults(seed), &Levers::default());
        let mut deaths = 0_u64;
        let measures =
            simulate(&setup, &Manager::polder(setup.levers.clone()), seed, &mut |moment| {
                deaths += u64::from(moment.report.is_none())
            });
        anyhow::Ok((seed, deaths, measures.with_context(|| format!("seed {seed}"))?))
    };
    // The tests have the first seeds.
    let seeds: Vec<u64> = (1001..).take(FAULT_RUNS as usize).collect();
    let runs = on_every_core(&seeds, play).into_iter().collect::<Result<Vec<_>>>()?;
    let machines: u64 = runs.iter().map(|run| run.2.machines_rented).sum();
    let deaths: u64 = runs.iter().map(|run| run.1).sum();
    println!(
        "{FAULT_RUNS} runs rented {machines} machines, and polder was dead after {deaths} of their cycles"
    );
    type Count = fn(&Measures) -> u64;
    let harms: [(&str, Count); 4] = [
        ("leaked instances", |it| it.instances_left),
        ("duplicates", |it| it.duplicates),
        ("budgets exceeded", |it| it.budgets_exceeded),
        ("jobs killed", |it| it.jobs_killed),
    ];
    for (harm, count) in harms {
        let seeds: BTreeSet<u64> =
            runs.iter().filter(|run| count(&run.2) > 0).map(|run| run.0).collect();
        println!(
            "  {harm}: in {} runs {seeds:?} (target 0): {}",
            seeds.len(),
            verdict(seeds.is_empty())
        );
    }
    Ok(())
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
