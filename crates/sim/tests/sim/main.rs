//! The simulator, and polder's real loop on it.

mod campus;
mod cloud;
mod faults;
mod model;
mod scenarios;

use polder_model::HoldPolicy;
use polder_sim::{Manager, Measures, Moment, Scenario, Setup, simulate};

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
    Setup::from_scenario(Scenario::parse(scenario).expect("the scenario is valid"))
}

fn polder() -> Manager {
    Manager::Polder(HoldPolicy::default().into())
}

fn watch(setup: &Setup, manager: &Manager, mut watcher: impl FnMut(&Moment)) -> Measures {
    simulate(setup, manager, 1, &mut watcher).expect("no plan breaks a promise")
}

fn run(setup: &Setup, manager: &Manager) -> Measures {
    watch(setup, manager, |_| {})
}
