//! `polder simulate`: plays a scenario or a trace with no manager, under polder, and under its peers.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use polder_history::{Format, Skip, read_trace};
use polder_model::{Resources, Seconds};
use polder_sim::{
    Entrant, Layout, Manager, Run, Scenario, ScenarioError, Setup, compare, entrants,
};
use serde::Serialize;

use crate::cli::Simulate;
use crate::config::Config;
use crate::files::{explain_toml_error, read_toml_text};
use crate::look::read_saved;
use crate::output::Output;
use crate::show;

/// The progress bar counts each run as this many steps.
const STEPS_PER_RUN: f64 = 10_000.0;

#[derive(Serialize)]
pub struct Simulation {
    pub seed: u64,
    pub nodes: usize,
    pub cores: u64,
    pub counted_s: Seconds,
    #[serde(flatten)]
    pub trace: Option<TraceFacts>,
    pub runs: Vec<Run>,
}

#[derive(Serialize)]
pub struct TraceFacts {
    pub format: Format,
    /// The jobs that are played. With the skipped ones, they are all of the file's job records.
    pub jobs_read: usize,
    pub jobs_skipped: u64,
    pub skipped: Vec<Skip>,
    pub notes: Vec<String>,
}

pub fn run(arguments: &Simulate, config: &Config, output: Output) -> Result<()> {
    let farm = arguments.farm.as_deref().map(read_farm).transpose()?;
    let (setup, trace) = match (&arguments.scenario, &arguments.trace, farm) {
        (Some(scenario), _, farm) => (Setup::from_scenario(read_scenario(scenario, farm)?), None),
        (None, Some(file), Some(farm)) => {
            replay(file, farm).map(|(setup, facts)| (setup, Some(facts)))?
        }
        _ => bail!("give --scenario, or --trace with --farm"),
    };
    let entrants = if arguments.compare {
        entrants(&setup, &config.holds)
    } else {
        vec![Entrant {
            policy: "polder",
            setting: "default".into(),
            manager: Manager::Polder(config.holds.clone().into()),
        }]
    };

    // It draws itself only on a terminal.
    let bar = ProgressBar::new(((entrants.len() + 1) as f64 * STEPS_PER_RUN) as u64)
        .with_style(ProgressStyle::with_template("simulating {wide_bar} {percent}% {elapsed}")?);
    let runs =
        compare(&setup, &entrants, arguments.seed, &|part| bar.inc((part * STEPS_PER_RUN) as u64));
    bar.finish_and_clear();
    let (farm, seed) = (setup.farm(), arguments.seed);
    let simulation = Simulation {
        seed,
        nodes: farm.nodes().len(),
        cores: farm.cores(),
        counted_s: setup.counted(),
        trace,
        runs: runs?,
    };
    output.print(&simulation, show::simulation)
}

fn read_farm(farm: &str) -> Result<Layout> {
    let listed = farm.parse::<Layout>();
    if listed.is_ok() || !Path::new(farm).exists() {
        return listed.map_err(|error| {
            anyhow!("--farm: {error}; or name a file of saved `condor_status -long` output")
        });
    }
    let nodes =
        read_saved(Path::new(farm), None)?.nodes.into_iter().filter(|node| node.total.cores > 0);
    // Static slots do not share their cores, so each is a node of its own.
    let sizes = nodes.flat_map(|node| {
        let size = node.fixed_slot.unwrap_or(node.total);
        let slots = (node.total.cores / size.cores.max(1)).min(4096);
        std::iter::repeat_n(Resources::new(size.cores, size.memory_mib), slots as usize)
    });
    Layout::new(sizes.collect()).map_err(|error| anyhow!("{farm}: {error}"))
}

fn read_scenario(name: &str, farm: Option<Layout>) -> Result<Scenario> {
    let scenario = match Scenario::built_in(name) {
        Some(scenario) => scenario,
        None => {
            let text = read_toml_text(Path::new(name)).with_context(|| {
                format!(
                    "--scenario takes a file or one of {}",
                    Scenario::names().collect::<Vec<_>>().join(", ")
                )
            })?;
            Scenario::parse(&text).map_err(|error| match error {
                ScenarioError::Syntax(error) => {
                    anyhow!(explain_toml_error(Path::new(name), &text, &error))
                }
                invalid @ ScenarioError::Invalid { .. } => anyhow!("{name}: {invalid}"),
            })?
        }
    };
    match farm {
        Some(farm) => {
            scenario.on_farm(farm).with_context(|| format!("{name} does not suit that --farm"))
        }
        None => Ok(scenario),
    }
}

fn replay(file: &Path, farm: Layout) -> Result<(Setup, TraceFacts)> {
    let mut trace = read_trace(file)?;
    trace.fit_to(farm.nodes()).with_context(|| file.display().to_string())?;
    let facts = TraceFacts {
        format: trace.format,
        jobs_read: trace.jobs.len(),
        jobs_skipped: trace.skipped.total(),
        skipped: trace.skipped.reasons().to_vec(),
        notes: trace.notes.clone(),
    };
    Ok((Setup::from_trace(trace, farm).with_context(|| file.display().to_string())?, facts))
}
