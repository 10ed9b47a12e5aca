//! The arguments of `simulate` and `advise`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use polder_model::System;
use polder_sim::advice::USUAL_REPLAYS;

const MOST_REPLAYS: u64 = 1000;

#[derive(Args)]
pub struct Site {
    /// Job history: SWF, condor_history, sacct, jobcomp, PBS accounting or CSV, plain or gzipped; may be repeated
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub trace: Vec<PathBuf>,
    /// The nodes: a list such as 96x32 or 5x128:768GiB:8gpu,48x12, a table, or saved `condor_status`, `sinfo`, `scontrol` or `pbsnodes` output
    #[arg(long, value_name = "LIST|FILE")]
    pub farm: Option<String>,
    /// Whose rules start jobs [default: Slurm's for its own history, otherwise HTCondor's]
    #[arg(long, value_name = "SYSTEM", ignore_case = true)]
    scheduler: Option<Scheduler>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scheduler {
    Htcondor,
    Slurm,
}

impl Site {
    pub fn system(&self) -> Option<System> {
        self.scheduler.map(|scheduler| match scheduler {
            Scheduler::Htcondor => System::Htcondor,
            Scheduler::Slurm => System::Slurm,
        })
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("workload").required(true).args(["scenario", "trace"])))]
#[command(mut_arg("trace", |trace| trace.requires("farm")))]
pub struct Simulate {
    /// grid-32, grid-8, mixed, backlogs, demo, campus, tokyo, all-levers, or a scenario file
    #[arg(long, value_name = "NAME|FILE")]
    pub scenario: Option<String>,
    #[command(flatten)]
    pub site: Site,
    /// The same seed gives the same result
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Play it so many times, with submissions moved slightly, and give each figure's mean and range
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_REPLAYS))]
    pub replays: usize,
    /// Also run the tools that polder replaces, and sweep everyone's settings
    #[arg(long)]
    pub compare: bool,
    /// Also write the results as one page, with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Also write the results as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
}

#[derive(Args)]
pub struct Advise {
    #[command(flatten)]
    pub site: Site,
    /// How many times each lever is played, to tell its effect from chance; from 3 to 1000
    #[arg(long, value_name = "N", default_value_t = USUAL_REPLAYS, value_parser = RangedU64ValueParser::<usize>::new().range(3..=MOST_REPLAYS))]
    pub replays: usize,
    /// Also write the advice as one page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}
