//! `polder slurm suspend` and `resume`, which Slurm runs, and the setup that makes it do so.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use polder_batch::slurm::{self, Program};
use polder_control::Power;
use polder_model::{SleepDriver, count, printable};
use polder_power::Drivers;
use serde_json::json;

use super::setup::print_config;
use crate::cli::PowerProgram;
use crate::config::Config;
use crate::output::Output;

impl From<PowerProgram> for Program {
    fn from(program: PowerProgram) -> Self {
        match program {
            PowerProgram::Suspend => Self::Suspend,
            PowerProgram::Resume => Self::Resume,
        }
    }
}

pub fn setup(program: Option<PowerProgram>, config: &Config, output: Output) -> Result<()> {
    ensure!(
        config.power.machines.iter().all(|group| group.sleep != SleepDriver::Site),
        "Slurm will have polder put nodes to sleep, so each [[power.machines]] needs sleep = \"ipmi\", \"redfish\" or \"command\""
    );
    let Some(program) = program else {
        return print_config(&slurm::slurm_config(&config.power, &config.cloud), output);
    };
    ensure!(
        !config.power.machines.is_empty(),
        "the config has no [[power.machines]], so the program would have no driver; add them, or give --config"
    );
    let path = std::env::var("PATH").unwrap_or_else(|_| "/usr/bin:/bin".into());
    print_config(&slurm::program_script(program.into(), &config.command(None)?, &path), output)
}

/// It needs no running loop, so Slurm can still wake nodes for jobs when polder is down.
pub fn run(program: PowerProgram, nodes: &str, config: &Config, output: Output) -> Result<()> {
    let listed = polder_power::read_inventory(&config.power.inventory_files)?;
    let orders = slurm::orders_for(program.into(), nodes, &config.slurm, (&config.power, listed))?;
    let (mut drivers, mut failures) =
        (Drivers::new(&config.power, Default::default()), BTreeMap::new());
    for (node, order) in &orders {
        match order {
            Ok(action) => drivers.begin(action),
            Err(cause) => drop(failures.insert(node.clone(), cause.clone())),
        }
    }
    drivers.wait();
    let ended = drivers.ended().into_iter();
    failures.extend(
        ended.filter_map(|(action, outcome)| Some((action.node().clone(), outcome.err()?))),
    );
    let causes: String =
        failures.iter().map(|(node, cause)| format!("\n  {}: {cause}", printable(node))).collect();
    ensure!(
        failures.is_empty(),
        "the power of {} was not changed:{causes}",
        count(failures.len(), "node")
    );
    let (names, done): (Vec<_>, _) = (
        orders.iter().map(|(node, _)| node).collect(),
        match program {
            PowerProgram::Suspend => "Put to sleep",
            PowerProgram::Resume => "Woken",
        },
    );
    output.print(&json!({ "nodes": names }), |_| format!("{done}: {}", printable(nodes)))
}
