//! The cloud lever beside GCPM, all levers beside the separate tools, and the fault runs.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use polder_model::{CloudPolicy, Seconds, Share};
use polder_process::on_every_core;
use polder_sim::{
    Entrant, Levers, Manager, Measures, Run, Setup, Works, compare, entrants, is_outdone, simulate,
    with_random_faults,
};

use crate::waste::{SEEDS, built_in};

/// A run takes minutes, and has hundreds of thousands of jobs, so few seeds are enough.
const TOKYO_SEEDS: [u64; 1] = [201];
const ALL_LEVERS_SEEDS: [u64; 2] = [SEEDS[0], SEEDS[1]];
/// The tests have the first seeds.
pub const FAULT_SEEDS: Range<u64> = 1001..101_001;
/// What the config's speed and rate of preemption are multiplied by.
const MISTAKES: [(f64, f64); 4] =
    [(3.0, 3.0), (3.0, 1.0 / 3.0), (1.0 / 3.0, 3.0), (1.0 / 3.0, 1.0 / 3.0)];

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

fn play(name: &str, scenario: &Setup, entrants: &[Entrant], seeds: &[u64]) -> Result<Vec<Setting>> {
    let mut settings: Vec<_> = entrants.iter().map(|_| Setting(Vec::new())).collect();
    for &seed in seeds {
        let runs = compare(scenario, entrants, (seed, 1), &|_| {})?;
        settings.iter_mut().zip(runs).for_each(|(setting, run)| setting.0.push(run));
    }
    println!("{name}, the mean of seeds {seeds:?}");
    Ok(settings)
}

pub fn tokyo() -> Result<()> {
    let scenario = built_in("tokyo")?;
    let mut entrants = entrants(&scenario);
    entrants.retain(|entrant| entrant.policy == "gcpm" || entrant.setting == "default");
    let mut add = |setting: String, change: &dyn Fn(&mut CloudPolicy)| {
        let manager = Manager::polder(scenario.levers.with(|levers| change(&mut levers.cloud)));
        entrants.push(Entrant { policy: "polder", setting, manager });
    };
    add("wide machines only, confidence 70%".into(), &|cloud| {
        cloud.confidence = Share::percent(70.0);
        cloud
            .templates
            .iter_mut()
            .for_each(|template| template.shapes.retain(|shape| shape.cores == 8));
    });
    for (speed, rate) in MISTAKES {
        add(format!("speed x {speed:.2}, preemption x {rate:.2}"), &|cloud| {
            for template in &mut cloud.templates {
                template.speed *= speed;
                template.preempted_per_hour =
                    Share::percent(100.0 * rate * template.preempted_per_hour.fraction());
            }
        });
    }
    // This cloud takes machines back at 24 hours, which would hide polder's own deadline.
    for (setting, overtime) in
        [("lifetime 18h", None), ("lifetime 18h, no overtime", Some(Seconds(0)))]
    {
        add(setting.into(), &|cloud| {
            for template in &mut cloud.templates {
                (template.lifetime, template.overtime) = (Seconds::hours(18), overtime);
            }
        });
    }
    let settings = play("tokyo", &scenario, &entrants, &TOKYO_SEEDS)?;
    let figures = |it: &Setting| {
        let finished = it.mean(|it| it.finished_core_hours);
        [it.mean(|it| it.rented_usd) / finished, it.mean(|it| it.preempted_core_hours), finished]
    };
    println!(
        "  {:48} {:>10} {:>10} {:>9} {:>9}",
        "", "$ each", "preempted", "finished", "outlived"
    );
    for setting in &settings {
        let ([usd, preempted, finished], outlived) =
            (figures(setting), setting.mean(|it| it.jobs_outlived as f64));
        println!(
            "  {:48} {usd:10.5} {preempted:10.0} {finished:9.0} {outlived:9.0}",
            setting.label()
        );
    }
    let polder = figures(settings.iter().find(|it| it.is("polder")).context("polder was played")?);
    println!("polder's default over each, for money, lost work and finished work:");
    for other in &settings {
        let [usd, lost, finished] = [0, 1, 2].map(|figure| polder[figure] / figures(other)[figure]);
        println!("  {:48} {usd:.3} {lost:.3} {finished:.3}", other.label());
    }
    Ok(())
}

pub fn all_levers() -> Result<()> {
    let scenario = built_in("all-levers")?;
    let settings = play("all-levers", &scenario, &entrants(&scenario), &ALL_LEVERS_SEEDS)?;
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

pub fn faults(seeds: Range<u64>) -> Result<()> {
    let downtimes = Works::Downtimes { every: Seconds::hours(5), notice: Seconds::hours(2) };
    let play = |&seed: &u64| {
        let setup = Setup::from_scenario(with_random_faults(seed), &Levers::default());
        let works = [None, Some(downtimes), Some(Works::Roll { max: 1 })][seed as usize % 3];
        let manager = Manager { works, ..Manager::polder(setup.levers.clone()) };
        let mut deaths = 0_u64;
        let measures = simulate(&setup, &manager, seed, &mut |moment| {
            deaths += u64::from(moment.report.is_none())
        });
        let measures = measures.inspect_err(|error| eprintln!("seed {seed}: {error}"));
        Some((seed, deaths, measures.ok()?))
    };
    let seeds = Vec::from_iter(seeds);
    let runs = Vec::from_iter(on_every_core(&seeds, play).into_iter().flatten());
    let machines: u64 = runs.iter().map(|run| run.2.machines_rented).sum();
    let deaths: u64 = runs.iter().map(|run| run.1).sum();
    println!(
        "{} runs rented {machines} machines, and polder was dead after {deaths} of their cycles",
        runs.len()
    );
    type Count = fn(&Measures) -> u64;
    let harms: [(&str, Count); 4] = [
        ("leaked instances", |it| it.instances_left),
        ("duplicates", |it| it.duplicates),
        ("budgets exceeded", |it| it.budgets_exceeded),
        ("jobs killed", |it| it.jobs_killed),
    ];
    let mut failed = seeds.len() - runs.len();
    println!("  wrong plans: in {failed} runs");
    for (harm, count) in harms {
        let seeds: BTreeSet<u64> =
            runs.iter().filter(|run| count(&run.2) > 0).map(|run| run.0).collect();
        println!("  {harm}: in {} runs {seeds:?}", seeds.len());
        failed += seeds.len();
    }
    ensure!(failed == 0, "some runs did harm; `faults SEED SEED+1` plays one again");
    Ok(())
}
