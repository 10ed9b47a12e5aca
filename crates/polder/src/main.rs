//! The `polder` program: it reads the command line and the config, and wires the parts together.

mod apis;
mod cli;
mod commands;
mod config;
mod farm;
mod files;
mod look;
mod node_names;
mod notify;
mod output;
mod show;
mod socket;

use std::process::ExitCode;

use clap::Parser;

/// Reading a large pool makes millions of small allocations on several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    let output = output::Output { json: cli.json };
    commands::dispatch(cli, output).unwrap_or_else(|error| output.fail(&error))
}
