//! One module for each command, or family of commands.

mod advise;
mod check;
mod cost;
mod demo;
mod drain;
mod generate;
mod job;
mod plan;
mod portal;
mod report;
mod requests;
mod reset;
mod roll;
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
use crate::output::Output;
use crate::socket::Request;
pub use advise::Advised;
pub use cost::{Costs, parse_scale};
pub use drain::Drained;
pub use roll::Rolled;
pub use simulate::Simulation;
pub use status::FarmReadiness;

pub fn dispatch(cli: Cli, output: Output) -> Result<ExitCode> {
    let config = || Config::load(cli.config.as_deref(), cli.state_dir.as_deref(), cli.batch);
    match &cli.command {
        Command::Advise(arguments) => advise::run(arguments, &config()?, output),
        Command::Demo { listen } => demo::run(listen.and_then(|it| it.0), output),
        Command::Generate(what) => generate::run(what, output),
        Command::Report { span, html, csv } => {
            report::run(*span, html.as_deref(), csv.as_deref(), &config()?, output)
        }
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
        Command::Check { notify } => return check::run(config(), *notify, output),
        Command::Run(arguments) => run::run(arguments, &config, output),
        Command::Plan { replay: Some(file), .. } => {
            plan::replay(file, cli.config.is_some().then(config).transpose()?, output)
        }
        Command::Plan { saved, export, .. } => {
            plan::run(saved, export.as_deref(), &config()?, output)
        }
        Command::Status { cores: None, saved } => status::run(&config()?, saved, output),
        Command::Status { cores: Some(cores), saved } => {
            status::readiness(*cores, &config()?, saved, output)
        }
        Command::Why { subject } => why::run(subject, &config()?, output),
        Command::Drain(arguments) => drain::drain(arguments, &config()?, output),
        Command::Undrain(arguments) => drain::undrain(arguments, &config()?, output),
        Command::Roll(arguments) => roll::run(arguments, &config, output),
        Command::Pause => requests::send(Request::Pause, &config()?, output),
        Command::Resume => requests::send(Request::Resume, &config()?, output),
        Command::Release => requests::send(Request::Release, &config()?, output),
        Command::Reset => reset::run(&config()?, output),
        Command::Job { command, place } => return job::run(command, place, &config()?, output),
        Command::Scratch { command, place } => scratch::run(command, place, &config()?, output),
        Command::Portal(arguments) => portal::run(arguments, config()?, output),
    }?;
    Ok(ExitCode::SUCCESS)
}
