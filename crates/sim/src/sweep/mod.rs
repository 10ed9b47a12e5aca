//! Who plays on a setup, and the settings over which each is tried, so that each is seen at its best.

mod cloud;
mod holds;
mod power;

use polder_model::System;

use crate::{Entrant, Focus, Manager, Setup};

type Sweep = Vec<(String, Manager)>;

/// What polder is first measured against, and then polder as the setup has it.
pub fn standard_entrants(setup: &Setup) -> Vec<Entrant> {
    let first = match setup.focus {
        Focus::Cloud => cloud::rivals(setup),
        _ => unmanaged(setup),
    };
    let polder = ("polder", vec![("default".into(), Manager::polder(setup.levers.clone()))]);
    all([first, polder].map(|(policy, sweep)| (policy, sweep.into_iter().take(1).collect())))
}

/// Every rival that the setup's levers have, and polder, each at its published or default settings
/// and over a sweep.
pub fn entrants(setup: &Setup) -> Vec<Entrant> {
    let (levers, is_slurm) = (&setup.levers, setup.scheduler.system == System::Slurm);
    let mut policies =
        vec![if setup.focus == Focus::Cloud { cloud::rivals(setup) } else { unmanaged(setup) }];
    if setup.focus == Focus::Holds {
        policies.extend(holds::rivals(setup));
    }
    if levers.has_power() && (is_slurm || setup.focus != Focus::Cloud) {
        policies.extend(power::rivals(setup));
    }
    if levers.has_cloud() && setup.focus != Focus::Cloud {
        policies.push(cloud::rivals(setup));
    }
    let sweep = match setup.focus {
        Focus::Holds => holds::polder(setup),
        Focus::Power => power::polder(levers),
        Focus::Cloud => cloud::polder(levers),
    };
    let own = [("default".to_owned(), levers.clone())].into_iter().chain(sweep);
    policies.push((
        "polder",
        own.map(|(setting, levers)| (setting, Manager::polder(levers))).collect(),
    ));
    all(policies)
}

fn unmanaged(setup: &Setup) -> (&'static str, Sweep) {
    let policy = if setup.focus == Focus::Power { "always-on" } else { "none" };
    (policy, vec![("default".into(), Manager::default())])
}

fn all(policies: impl IntoIterator<Item = (&'static str, Sweep)>) -> Vec<Entrant> {
    let entrants = policies.into_iter().flat_map(|(policy, sweep)| {
        sweep.into_iter().map(move |(setting, manager)| Entrant { policy, setting, manager })
    });
    entrants.collect()
}

fn varied<T: Clone>(base: &T, label: &str, change: impl FnOnce(&mut T)) -> (String, T) {
    let mut settings = base.clone();
    change(&mut settings);
    (label.to_owned(), settings)
}
