//! `polder simulate`: plays a scenario or a trace with no manager, under polder, and under its peers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use polder_model::{Seconds, System, count};
use polder_sim::{
    Focus, Layout, Run, Scenario, ScenarioError, Setup, Waits, compare, disagree, entrants,
    standard_entrants,
};
use polder_traces::{Format, Skip, Trace, read_trace};
use serde::Serialize;

use crate::cli::{Simulate, Site};
use crate::config::Config;
use crate::farm::{StaticSlots, read_farm};
use crate::files::{check_outputs, explain_toml_error, read_text, write_result};
use crate::output::Output;
use crate::show;

/// A progress bar counts its work as this many steps.
pub const STEPS: f64 = 1e9;

#[derive(Serialize)]
pub struct Simulation {
    pub seed: u64,
    pub replays: usize,
    pub scheduler: System,
    pub nodes: usize,
    pub cores: u64,
    pub gpus: u64,
    pub counted_s: Seconds,
    #[serde(flatten)]
    pub trace: Option<TraceFacts>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub runs: Vec<Run>,
    #[serde(skip)]
    pub focus: Focus,
    #[serde(skip)]
    pub currency: String,
}

#[derive(Serialize)]
pub struct TraceFacts {
    pub format: Format,
    /// The jobs that are played. With the skipped ones, they are all of the files' job records.
    pub jobs_read: usize,
    pub jobs_skipped: u64,
    pub skipped: Vec<Skip>,
    pub recorded: Recorded,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Recorded {
    Known(Waits),
    /// Both are null.
    Unknown {
        wait_mean_s: (),
        wait_by_cores_s: (),
    },
}

impl Simulation {
    pub fn recorded(&self) -> Option<&Waits> {
        match &self.trace.as_ref()?.recorded {
            Recorded::Known(waits) => Some(waits),
            Recorded::Unknown { .. } => None,
        }
    }
}

pub fn run(arguments: &Simulate, config: &Config, output: Output) -> Result<()> {
    let Simulate { scenario, site, seed, replays, html, csv, .. } = arguments;
    check_files(
        &[("--html", html.as_deref()), ("--csv", csv.as_deref())],
        site,
        scenario.as_deref(),
        config,
    )?;
    let farm =
        site.farm.as_deref().map(|farm| read_farm(farm, StaticSlots::NodeEach)).transpose()?;
    let setup = match (scenario, farm) {
        (Some(name), farm) => {
            let mut scenario = read_scenario(name, farm)?;
            scenario.scheduler.system = site.system().or(scenario.scheduler.system);
            Setup::from_scenario(scenario, &config.levers())
        }
        (None, Some(farm)) => {
            let mut settings = config.simulate.clone();
            settings.scheduler.system = site.system().or(settings.scheduler.system);
            Setup::from_trace(read_traces(&site.trace)?, farm, &settings, &config.levers())
                .with_context(|| names_of(&site.trace))?
        }
        _ => bail!("give --scenario, or --trace with --farm"),
    };
    let entrants = if arguments.compare { entrants(&setup) } else { standard_entrants(&setup) };
    let (bar, plays) =
        (progress_bar()?.with_message("simulating"), (entrants.len() * replays) as f64);
    let runs = compare(&setup, &entrants, (*seed, *replays), &|part| {
        bar.inc((part / plays * STEPS) as u64)
    });
    bar.finish_and_clear();

    let simulation = describe(&setup, arguments, runs?);
    let sheet = show::sheets::of_simulation(&simulation);
    html.iter().try_for_each(|file| write_result(file, &sheet.page().into_string()))?;
    csv.iter().try_for_each(|file| write_result(file, &sheet.table.csv()))?;
    output.print(&simulation, show::simulation)
}

fn describe(setup: &Setup, arguments: &Simulate, runs: Vec<Run>) -> Simulation {
    let (farm, recorded) = (setup.farm(), setup.recorded_waits());
    let waits =
        recorded.as_ref().zip(runs.first()).map(|(recorded, run)| (recorded, &run.measures.waits));
    let means = waits.into_iter().flat_map(|(recorded, simulated)| {
        [
            ("mean wait by cores", recorded.wait_by_cores_s, simulated.wait_by_cores_s),
            ("mean wait", recorded.wait_mean_s, simulated.wait_mean_s),
        ]
    });
    let warning = means.into_iter().find(|(_, recorded, simulated)| disagree(*recorded, *simulated)).map(|(what, recorded, simulated)| {
        format!(
            "The recorded and the simulated waits disagree: the trace's {what} is {}, and with no manager the simulator's is {}. \
             The real site had other nodes, or something that the model lacks, such as partitions, limits or downtimes. Check \
             --farm and --scheduler, and compare the policies only with each other.",
            show::duration(recorded),
            show::duration(simulated)
        )
    });
    let metered = setup.nodes_with_watts();
    let partly_metered = (1..farm.nodes().len()).contains(&metered).then(|| {
        format!("Energy is counted only for the {} whose watts are known.", count(metered, "node"))
    });
    Simulation {
        seed: arguments.seed,
        replays: arguments.replays,
        scheduler: setup.scheduler.system,
        nodes: farm.nodes().len(),
        cores: farm.cores(),
        gpus: farm.gpus(),
        counted_s: setup.counted(),
        trace: setup.trace().map(|trace| TraceFacts {
            format: trace.format,
            jobs_read: trace.jobs.len(),
            jobs_skipped: trace.skipped.total(),
            skipped: trace.skipped.reasons().to_vec(),
            recorded: recorded.map_or(
                Recorded::Unknown { wait_mean_s: (), wait_by_cores_s: () },
                Recorded::Known,
            ),
        }),
        notes: setup
            .trace()
            .into_iter()
            .flat_map(|trace| &trace.notes)
            .chain(&setup.notes)
            .cloned()
            .chain(partly_metered)
            .collect(),
        warnings: Vec::from_iter(warning),
        runs,
        focus: setup.focus(),
        currency: setup.levers.power.currency.to_string(),
    }
}

pub fn check_files(
    outputs: &[(&str, Option<&Path>)],
    site: &Site,
    scenario: Option<&str>,
    config: &Config,
) -> Result<()> {
    let named = [("--scenario", scenario), ("--farm", site.farm.as_deref())];
    let named = named.map(|(flag, name)| (flag, name.map(Path::new).filter(|file| file.exists())));
    let traces = site.trace.iter().map(|file| ("--trace", Some(file.as_path())));
    check_outputs(outputs, &Vec::from_iter(traces.chain(named)), config)
}

/// It draws itself only on a terminal.
pub fn progress_bar() -> Result<ProgressBar> {
    Ok(ProgressBar::new(STEPS as u64)
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}")?))
}

/// A file that is named twice is read once.
pub fn read_traces(files: &[PathBuf]) -> Result<Trace> {
    let (first, others) = files.split_first().context("give --trace")?;
    let (mut all, mut known) = (read_trace(first)?, vec![first.canonicalize().ok()]);
    for file in others {
        let place = file.canonicalize().ok();
        if place.is_some() && known.contains(&place) {
            all.notes.push(format!("{} is given twice, and is read once.", file.display()));
        } else {
            all.merge(read_trace(file)?);
            known.push(place);
        }
    }
    Ok(all)
}

pub fn names_of(files: &[PathBuf]) -> String {
    polder_model::a_few(&Vec::from_iter(files.iter().map(|file| file.to_string_lossy().into())))
}

fn read_scenario(name: &str, farm: Option<Layout>) -> Result<Scenario> {
    let scenario = Scenario::built_in(name).map_or_else(|| read_scenario_file(name), Ok)?;
    let Some(farm) = farm else { return Ok(scenario) };
    scenario.on_farm(farm).with_context(|| format!("{name} does not suit that --farm"))
}

fn read_scenario_file(name: &str) -> Result<Scenario> {
    let text = read_text(Path::new(name)).with_context(|| {
        format!(
            "--scenario takes a file or one of {}",
            Vec::from_iter(Scenario::names()).join(", ")
        )
    })?;
    Scenario::parse(&text).map_err(|error| match error {
        ScenarioError::Syntax(error) => anyhow!(explain_toml_error(Path::new(name), &text, &error)),
        invalid @ ScenarioError::Invalid { .. } => anyhow!("{name}: {invalid}"),
    })
}
