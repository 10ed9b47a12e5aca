//! `polder simulate`: plays a scenario or a trace with no manager, under polder, and under its peers.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use polder_model::{Resources, Seconds};
use polder_sim::campus::{self, Campus};
use polder_sim::{
    Entrant, Layout, Manager, Run, Scenario, ScenarioError, Setup, SimError, compare, entrants,
    hybrid,
};
use polder_traces::{Format, Skip, read_trace};
use polder_web::kit::Sheet;
use serde::Serialize;

use crate::cli::Simulate;
use crate::config::Config;
use crate::files::{check_outputs, explain_toml_error, read_text, write_result};
use crate::look::read_saved;
use crate::output::Output;
use crate::show::{self, sheets};

/// The progress bar counts each run as this many steps.
const STEPS_PER_RUN: f64 = 10_000.0;

#[derive(Serialize)]
pub struct Simulation<R = Run> {
    pub seed: u64,
    pub nodes: usize,
    pub cores: u64,
    pub counted_s: Seconds,
    #[serde(flatten)]
    pub trace: Option<TraceFacts>,
    pub runs: Vec<R>,
}

impl<R> Simulation<R> {
    fn new(seed: u64, farm: &Layout, counted_s: Seconds, runs: Vec<R>) -> Self {
        Self { seed, nodes: farm.nodes().len(), cores: farm.cores(), counted_s, trace: None, runs }
    }
}

enum AnyScenario {
    Farm(Scenario),
    Campus(Box<Campus>),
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
    check_files(arguments, config)?;
    let farm = arguments.farm.as_deref().map(read_farm).transpose()?;
    let (setup, trace) = match (&arguments.scenario, &arguments.trace, farm) {
        (Some(scenario), _, farm) => match read_scenario(scenario, farm)? {
            AnyScenario::Farm(scenario) if scenario.cloud().is_some() => {
                return run_hybrid(&scenario, arguments, config, output);
            }
            AnyScenario::Farm(scenario) => (Setup::from_scenario(scenario), None),
            AnyScenario::Campus(campus) => return run_campus(&campus, arguments, config, output),
        },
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

    let (farm, seed) = (setup.farm(), arguments.seed);
    let runs =
        with_progress(entrants.len() + 1, |progress| compare(&setup, &entrants, seed, progress))?;
    let simulation = Simulation { trace, ..Simulation::new(seed, farm, setup.counted(), runs) };
    write_files(&sheets::of_holds(&simulation), arguments)?;
    output.print(&simulation, show::simulation)
}

fn check_files(arguments: &Simulate, config: &Config) -> Result<()> {
    let Simulate { scenario, trace, farm, html, csv, .. } = arguments;
    let [scenario, farm] =
        [scenario, farm].map(|name| name.as_deref().map(Path::new).filter(|file| file.exists()));
    let inputs = [("--scenario", scenario), ("--trace", trace.as_deref()), ("--farm", farm)];
    check_outputs(&[("--html", html.as_deref()), ("--csv", csv.as_deref())], &inputs, config)
}

fn write_files(sheet: &Sheet, arguments: &Simulate) -> Result<()> {
    arguments.html.iter().try_for_each(|file| write_result(file, &sheet.page().into_string()))?;
    arguments.csv.iter().try_for_each(|file| write_result(file, &sheet.table.csv()))
}

fn run_campus(
    campus: &Campus,
    arguments: &Simulate,
    config: &Config,
    output: Output,
) -> Result<()> {
    let entrants = if arguments.compare {
        campus::entrants(campus, &config.power)
    } else {
        campus::standard_entrants(&config.power)
    };
    let seed = arguments.seed;
    let runs = with_progress(entrants.len(), |progress| {
        campus::compare(campus, &entrants, seed, progress)
    })?;
    let simulation = Simulation::new(seed, campus.farm(), campus.counted(), runs);
    // The last tariff is the one that applies when no other does.
    let price = config.power.tariffs.last().map(|it| (it.price_per_kwh, &*config.power.currency));
    write_files(&sheets::of_campus(&simulation, price), arguments)?;
    output.print(&simulation, show::campus)
}

fn run_hybrid(
    scenario: &Scenario,
    arguments: &Simulate,
    config: &Config,
    output: Output,
) -> Result<()> {
    let entrants = if arguments.compare { hybrid::entrants } else { hybrid::standard_entrants };
    let (entrants, seed) = (entrants(scenario, &config.holds), arguments.seed);
    let runs = with_progress(entrants.len(), |progress| {
        hybrid::compare(scenario, &entrants, seed, progress)
    })?;
    let setup = Setup::from_scenario(scenario.clone());
    let simulation = Simulation::new(seed, setup.farm(), setup.counted(), runs);
    write_files(&sheets::of_hybrid(&simulation), arguments)?;
    output.print(&simulation, show::hybrid)
}

fn with_progress<R>(
    runs: usize,
    play: impl FnOnce(&(dyn Fn(f64) + Sync)) -> Result<R, SimError>,
) -> Result<R> {
    // It draws itself only on a terminal.
    let bar = ProgressBar::new((runs as f64 * STEPS_PER_RUN) as u64)
        .with_style(ProgressStyle::with_template("simulating {wide_bar} {percent}% {elapsed}")?);
    let played = play(&|part| bar.inc((part * STEPS_PER_RUN) as u64));
    bar.finish_and_clear();
    Ok(played?)
}

fn read_farm(farm: &str) -> Result<Layout> {
    let listed = farm.parse::<Layout>();
    if listed.is_ok() || !Path::new(farm).exists() {
        return listed.map_err(|error| {
            anyhow!("--farm: {error}; or name a file of saved `condor_status -long` output")
        });
    }
    let nodes = read_saved(Path::new(farm), None, Default::default())?
        .nodes
        .into_iter()
        .filter(|node| node.total.cores > 0);
    // Static slots do not share their cores, so each is a node of its own.
    let sizes = nodes.flat_map(|node| {
        let size = node.fixed_slot.unwrap_or(node.total);
        let slots = (node.total.cores / size.cores.max(1)).min(4096);
        std::iter::repeat_n(Resources::new(size.cores, size.memory_mib), slots as usize)
    });
    Layout::new(sizes.collect()).map_err(|error| anyhow!("{farm}: {error}"))
}

fn read_scenario(name: &str, farm: Option<Layout>) -> Result<AnyScenario> {
    let scenario = match Scenario::built_in(name) {
        Some(scenario) => AnyScenario::Farm(scenario),
        None if name.eq_ignore_ascii_case(Campus::NAME) => {
            AnyScenario::Campus(Campus::built_in().into())
        }
        None => read_scenario_file(name)?,
    };
    let Some(farm) = farm else { return Ok(scenario) };
    match scenario {
        AnyScenario::Farm(scenario) => scenario.on_farm(farm).map(AnyScenario::Farm),
        AnyScenario::Campus(campus) => {
            campus.on_farm(farm).map(|it| AnyScenario::Campus(it.into()))
        }
    }
    .with_context(|| format!("{name} does not suit that --farm"))
}

fn read_scenario_file(name: &str) -> Result<AnyScenario> {
    let text = read_text(Path::new(name)).with_context(|| {
        let names: Vec<_> = Scenario::names().chain([Campus::NAME]).collect();
        format!("--scenario takes a file or one of {}", names.join(", "))
    })?;
    let scenario = if Campus::is_described_by(&text) {
        Campus::parse(&text).map(|it| AnyScenario::Campus(it.into()))
    } else {
        Scenario::parse(&text).map(AnyScenario::Farm)
    };
    scenario.map_err(|error| match error {
        ScenarioError::Syntax(error) => anyhow!(explain_toml_error(Path::new(name), &text, &error)),
        invalid @ ScenarioError::Invalid { .. } => anyhow!("{name}: {invalid}"),
    })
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
