//! One module for each command, or family of commands.

mod check;
mod cost;
mod demo;
mod job;
mod portal;
mod requests;
mod run;
mod scratch;
mod setup;
mod simulate;
mod slurm;
mod status;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use polder_batch::htcondor;

use crate::cli::{Cli, Command, Import, Setup};
use crate::config::Config;
use crate::look::Look;
use crate::output::Output;
use crate::show;
use crate::socket::Request;
pub use cost::{Costs, parse_scale};
pub use simulate::Simulation;
pub use status::{FarmReadiness, Status};

pub fn dispatch(cli: Cli, output: Output) -> Result<ExitCode> {
    let config = || Config::load(cli.config.as_deref(), cli.state_dir.as_deref(), cli.batch);
    match &cli.command {
        Command::Demo => demo::run(output),
        Command::Simulate(arguments) => simulate::run(arguments, &config()?, output),
        Command::Cost { file, scale } => cost::run(file.as_deref(), *scale, &config()?, output),
        Command::Init { file, force } => {
            setup::init(file.as_deref().or(cli.config.as_deref()), *force, cli.batch, output)
        }
        Command::Setup(Setup::Worker) => setup::print_config(&htcondor::worker_config(), output),
        Command::Setup(Setup::Negotiator) => {
            setup::print_config(&htcondor::negotiator_config(), output)
        }
        Command::Setup(Setup::Hibernation) => {
            setup::print_config(&htcondor::hibernation_config(), output)
        }
        Command::Setup(Setup::Cloud) => {
            setup::print_config(&htcondor::cloud_config(&config()?.cloud), output)
        }
        Command::Setup(Setup::Schedd { groups }) => setup::schedd(groups, &config()?, output),
        Command::Setup(Setup::Jobs(host)) => setup::jobs(host, &config()?, output),
        Command::Setup(Setup::Slurm { program }) => slurm::setup(*program, &config()?, output),
        Command::Slurm { program, nodes } => slurm::run(*program, nodes, &config()?, output),
        Command::Import(Import::Defrag { file }) => setup::import_defrag(file, output),
        Command::Import(Import::Gcpm { file }) => setup::import_gcpm(file, output),
        Command::Check => return check::run(config(), output),
        Command::Run { act, interval } => run::run(config()?, *act, *interval),
        Command::Plan(saved) => {
            let look = Look::take(&config()?, saved, output)?;
            output.print(look.controller.report(), show::plan)
        }
        Command::Status { cores: None, saved } => status::run(&config()?, saved, output),
        Command::Status { cores: Some(cores), saved } => {
            status::readiness(*cores, &config()?, saved, output)
        }
        Command::Why { subject } => why::run(subject, &config()?, output),
        Command::Pause => requests::send(Request::Pause, &config()?, output),
        Command::Resume => requests::send(Request::Resume, &config()?, output),
        Command::Release => requests::send(Request::Release, &config()?, output),
        Command::Job { command, place } => return job::run(command, place, &config()?, output),
        Command::Scratch { command, place } => scratch::run(command, place, &config()?, output),
        Command::Portal(arguments) => portal::run(arguments, config()?, output),
    }?;
    Ok(ExitCode::SUCCESS)
}
