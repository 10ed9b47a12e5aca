//! The simulator, and polder's real loop on it.

mod advice;
mod campus;
mod cloud;
mod drains;
mod faults;
mod model;
mod scenarios;
mod schedulers;
mod skipping;

use polder_model::HoldPolicy;
use polder_sim::{Levers, Manager, Measures, Moment, Scenario, Setup, simulate};

/// Six full nodes, where a steady stream of 8-core jobs begins after six hours.
fn small_farm(extra: &str) -> Setup {
    let text = format!(
        r#"
        farm = "6x16"
        duration = "30h"
        warm_up = "6h"
        sources = [
          {{ backlog = "100%", classes = [
            {{ owner = "short", share = "60%", median = "10m", sigma = 0.8 }},
            {{ owner = "long", share = "40%", median = "2h", sigma = 0.5 }},
          ] }},
          {{ load = "25%", starts = "6h", classes = [{{ owner = "wide", cores = 8, median = "1h", sigma = 0.3 }}] }},
        ]
        {extra}"#
    );
    setup(&text)
}

fn setup(scenario: &str) -> Setup {
    Setup::from_scenario(
        Scenario::parse(scenario).expect("the scenario is valid"),
        &Levers::default(),
    )
}

fn polder() -> Manager {
    holding(HoldPolicy::default())
}

fn holding(holds: HoldPolicy) -> Manager {
    Manager::polder(Levers { holds, ..Levers::default() })
}

/// A table of jobs on a farm. `config` has the tables of polder.toml that the simulator reads.
fn replay(farm: &str, table: &str, config: &str) -> Setup {
    let config: Config = toml::from_str(config).expect("the config is valid");
    let trace =
        polder_traces::read_trace_from(format!("{table}\n").as_bytes()).expect("it is a trace");
    Setup::from_trace(
        trace,
        farm.parse().expect("it is a farm"),
        &config.simulate,
        &config.levers(),
    )
    .expect("they fit")
}

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    holds: HoldPolicy,
    power: polder_model::PowerPolicy,
    cloud: polder_model::CloudPolicy,
    simulate: polder_sim::SimulateSettings,
}

impl Config {
    fn levers(&self) -> Levers {
        Levers {
            holds: self.holds.clone(),
            power: self.power.clone(),
            cloud: self.cloud.clone(),
            ..Levers::default()
        }
    }
}

fn watch(setup: &Setup, manager: &Manager, mut watcher: impl FnMut(&Moment)) -> Measures {
    simulate(setup, manager, 1, &mut watcher).expect("no plan breaks a promise")
}

fn run(setup: &Setup, manager: &Manager) -> Measures {
    watch(setup, manager, |_| {})
}
