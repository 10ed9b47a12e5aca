//! What holds do to others: shares of a full farm, waits on real traces, and idle GPUs.

use std::path::Path;

use anyhow::{Context, Result};
use polder_sim::{Levers, Measures, Scenario, Setup, compare, standard_entrants};
use polder_traces::{Trace, read_trace, read_trace_from};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::waste::SEEDS;

pub const GPU_FARM: &str = "5x128:768GiB:8gpu";
pub const TRACES: [(&str, &str); 5] = [
    ("metacentrum-wagap-2013.swf", crate::waste::METACENTRUM_FARM),
    ("metacentrum-wagap-2013.swf", "14x80"),
    ("saliksik-2020.swf.gz", "20x88"),
    ("saliksik-2020.swf.gz", "12x88"),
    ("alibaba-gpu-2023.csv", GPU_FARM),
];
const REPLAYS: usize = 8;

/// With no manager, and with polder.
fn play(setup: &Setup, replays: usize) -> Result<[Measures; 2]> {
    let runs = compare(setup, &standard_entrants(setup), (SEEDS[0], replays), &|_| {})?;
    Vec::from_iter(runs.into_iter().map(|run| run.measures))
        .try_into()
        .ok()
        .context("there are two runs")
}

pub fn shares() -> Result<()> {
    let quotas = |percent: u32| {
        format!(
            "groups = {{ own = {{ quota = '{percent}%', surplus = true }}, rest = {{ quota = '{}%', surplus = true }} }}",
            100 - percent
        )
    };
    let factor = |factor: u32| format!("order = 'fair_share', priority_factors.tested = {factor}");
    let rules = [
        ("a quota of 1%", quotas(1)),
        ("a quota of 10%", quotas(10)),
        ("a quota of 25%", quotas(25)),
        ("a quota of 75%", quotas(75)),
        ("the same priority factor", factor(1000)),
        ("100 times the factor", factor(100_000)),
        ("the oldest job first", "order = 'queue'".into()),
    ];
    let shapes = [("8 cores", 8, 1), ("32 cores", 32, 1), ("4 nodes of 8", 32, 4)];
    println!(
        "One user's share of 40x32, beside two who send single-core jobs. With no manager, and with polder:"
    );
    println!(
        "{:26} {:>11} {}",
        "",
        "1-core jobs",
        String::from_iter(shapes.map(|(name, ..)| format!("{name:>16}")))
    );
    for (label, rule) in rules {
        let share = |cores: u32, nodes: u32| -> Result<[f64; 2]> {
            let text = format!(
                "farm = '40x32'\nduration = '12d'\nwarm_up = '4d'\nscheduler = {{ wide_first = false, {rule} }}\n\
                 [[sources]]\nbacklog = '1280'\nclasses = [\
                 {{ owner = 'short', group = 'rest', share = '50%', median = '1h', sigma = 0.8 }}, \
                 {{ owner = 'long', group = 'rest', share = '50%', median = '3h', sigma = 0.5 }}]\n\
                 [[sources]]\nbacklog = '{}'\n\
                 classes = [{{ owner = 'tested', group = 'own', cores = {cores}, nodes = {nodes}, median = '2h', sigma = 0.4 }}]",
                1280 / cores
            );
            let measures =
                play(&Setup::from_scenario(Scenario::parse(&text)?, &Levers::default()), 1)?;
            Ok(measures.map(|measures| {
                let tested = measures.waits.owners.iter().find(|owner| &*owner.owner == "tested");
                tested.map_or(0.0, |owner| owner.share_pct * (1.0 - measures.idle_pct / 100.0))
            }))
        };
        print!("{label:26} {:10.1}% ", share(1, 1)?[0]);
        for (_, cores, nodes) in shapes {
            let [unmanaged, managed] = share(cores, nodes)?;
            print!("{unmanaged:8.1}% {managed:5.1}%");
        }
        println!();
    }
    Ok(())
}

pub fn on_traces(folder: &Path) -> Result<()> {
    println!(
        "The means of {REPLAYS} replays, in minutes: with no manager, with polder, and their ratio."
    );
    println!("{:48} {:>28} {:>28} {:>7}", "", "wait by cores", "mean wait", "waste");
    for (file, farm) in TRACES {
        let [without, with] = play(&setup(read_trace(&folder.join(file))?, farm)?, REPLAYS)?;
        let both = |wait: fn(&Measures) -> f64| {
            format!(
                "{:10.1} {:10.1} {:6.2}",
                wait(&without) / 60.0,
                wait(&with) / 60.0,
                wait(&with) / wait(&without)
            )
        };
        let (by_cores, mean) =
            (both(|run| run.waits.wait_by_cores_s), both(|run| run.waits.wait_mean_s));
        println!(
            "{file:29} {farm:18} {by_cores} {mean} {:6.2}%",
            with.waste_pct.unwrap_or_default()
        );
    }
    Ok(())
}

/// The GPU trace, with single-core jobs that ask for all of the farm's cores by themselves.
pub fn gpus(folder: &Path) -> Result<()> {
    let mut trace = read_trace(&folder.join(TRACES[4].0))?;
    let at = |percent: usize| trace.jobs[(trace.jobs.len() - 1) * percent / 100].submitted.0;
    let (first, last, mut random) = (at(2), at(100), ChaCha8Rng::seed_from_u64(1));
    let mut table = "submit,run_time,cores,memory_mb,user\n".to_owned();
    let mut work = 640 * (last - first);
    while work > 0 {
        let (submitted, user) = (random.random_range(first..last), random.random_range(0..5));
        for _ in 0..100 {
            let run_time = random.random_range(1800..6 * 3600);
            table += &format!("{submitted},{run_time},1,2000,cpu{user}\n");
            work -= run_time;
        }
    }
    trace.merge(read_trace_from(table.as_bytes())?);
    let [without, with] = play(&setup(trace, GPU_FARM)?, 2)?;
    for (manager, measures) in [("no manager", &without), ("polder", &with)] {
        println!(
            "{manager:10}: {:6.0} GPU hours idle while a job waited for them, and {:.1}% of the cores idle",
            measures.idle_gpu_hours, measures.idle_pct
        );
    }
    println!("The ratio is {:.2}.", with.idle_gpu_hours / without.idle_gpu_hours);
    Ok(())
}

pub fn setup(trace: Trace, farm: &str) -> Result<Setup> {
    Ok(Setup::from_trace(trace, farm.parse()?, &Default::default(), &Levers::default())?)
}
