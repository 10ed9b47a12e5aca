//! The command line. Its doc comments are the text of `--help`.

#[cfg(test)]
mod documented;
mod drains;
mod replays;
mod users;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use polder_model::Seconds;

pub use self::drains::{Drain, Roll, RollTask, Undrain};
pub use self::users::{
    Choices, Job, JobRef, JobsHost, Portal, PortalTask, Results, Retry, Scratch, Submit, TokenTask,
    Where, units,
};
use crate::config::{BatchSystem, Listen};
pub use replays::{Advise, Simulate, Site};

/// Fits a batch farm's capacity to its queue.
///
/// Start with `polder demo`. On a pool, `polder check` and `polder plan` change nothing.
#[derive(Parser)]
#[command(name = "polder", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The config [default: ./polder.toml, /etc/polder/polder.toml, or none]
    #[arg(
        long,
        global = true,
        env = "POLDER_CONFIG",
        value_name = "FILE",
        help_heading = "Common options"
    )]
    pub config: Option<PathBuf>,

    /// Where state is kept [default: ~/.local/state/polder, or for the journal /var/lib/polder if you are root or it exists]
    #[arg(
        long,
        global = true,
        env = "POLDER_STATE_DIR",
        value_name = "DIR",
        help_heading = "Common options"
    )]
    pub state_dir: Option<PathBuf>,

    /// The batch system [default: the one that answers]
    #[arg(
        long,
        global = true,
        env = "POLDER_BATCH",
        value_name = "SYSTEM",
        ignore_case = true,
        help_heading = "Common options"
    )]
    pub batch: Option<BatchSystem>,

    /// Print JSON instead of text; a daemon then logs JSON too
    #[arg(long, global = true, help_heading = "Common options")]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what each lever would save on your own job history; it changes nothing
    Advise(Advise),
    /// Simulate holds, sleep and renting on a farm, and see what each saves
    Demo {
        /// Keep playing behind the dashboard, at an address such as 127.0.0.1:8441
        #[arg(long, value_name = "ADDR")]
        listen: Option<Listen>,
    },
    /// Measure waste and waits on a scenario or on your own job history
    Simulate(Simulate),
    /// Compare a site's monthly cost at home, in a cloud and as a hybrid, and show what was spent
    Cost {
        /// A price file, such as examples/cost/tokyo.toml. Without it, only what was spent
        file: Option<PathBuf>,
        /// Scale what was spent to a site this many times as large [default: to the file's]
        #[arg(long, value_name = "N", value_parser = crate::commands::parse_scale)]
        scale: Option<f64>,
    },
    /// Write a short commented config
    Init {
        /// Where to write it; `-` prints it [default: --config, or polder.toml]
        file: Option<PathBuf>,
        /// Replace a file that is already there
        #[arg(long)]
        force: bool,
    },
    /// Print config to install in the batch system
    #[command(subcommand)]
    Setup(Setup),
    /// Turn another tool's config into polder's
    #[command(subcommand)]
    Import(Import),
    /// Test the config, tools, rights and workers, and say how to fix each fault
    Check {
        /// Also send a trial message to the command and the addresses under [notify]
        #[arg(long)]
        notify: bool,
    },
    /// Run the loop. It only observes unless given --act
    Run(Run),
    /// Show one cycle's actions and reasons, and change nothing
    Plan {
        #[command(flatten)]
        saved: SavedOutput,
        /// Also save all that the plan was made from, the config included
        #[arg(long, value_name = "FILE")]
        export: Option<PathBuf>,
        /// Plan from such a file instead of the live farm: with its config, or that of --config
        #[arg(long, value_name = "FILE", conflicts_with_all = ["export", "nodes", "queue"])]
        replay: Option<PathBuf>,
    },
    /// Show the farm, its machines, energy and spending, the holds and the waiting jobs
    Status {
        /// Instead, show for each node how soon N cores could be free, and at what cost
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        cores: Option<u32>,
        #[command(flatten)]
        saved: SavedOutput,
    },
    /// Explain why a job waits, or why a node is or is not held, asleep, awake or rented
    Why {
        /// A job (12, 12.3, SCHEDD#12.3, 12_3 or 12[3]) or a node's name
        #[arg(value_name = "JOB|NODE")]
        subject: String,
    },
    /// Write a page of what polder saved and cost, with charts
    Report {
        /// How far back it looks
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = polder_journal::History::parse_span)]
        span: Seconds,
        /// Where to write the page [default: polder-report.html, unless --csv or --json is given]
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        /// Where to write the figures as CSV
        #[arg(long, value_name = "FILE")]
        csv: Option<PathBuf>,
    },
    /// Empty nodes by a set time, while they go on taking the jobs that should end before it
    Drain(Drain),
    /// End the drains of nodes
    Undrain(Undrain),
    /// Empty a few nodes at a time, run a command for each, and reopen it
    Roll(Roll),
    /// Start nothing new, and let holds lapse
    Pause,
    /// Carry on after `pause` or `release`
    Resume,
    /// End every hold, wake what polder put to sleep, let rented machines go, and pause
    Release,
    /// Start an empty journal in place of one that is damaged or gone, and pause
    Reset,
    /// Run a directory as N sections, and watch them
    Job {
        #[command(subcommand)]
        command: Job,
        #[command(flatten)]
        place: Where,
    },
    /// Keep files where jobs can read and write them
    Scratch {
        #[command(subcommand)]
        command: Scratch,
        #[command(flatten)]
        place: Where,
    },
    /// Serve jobs and scratch space to users who have no account on the farm
    Portal(Portal),
    /// Run the power drivers for Slurm, as its SuspendProgram and ResumeProgram
    Slurm {
        program: PowerProgram,
        /// A host list, such as n[01-10,15]
        nodes: String,
    },
    /// Make shell completions, man pages, or the config's schema or reference
    #[command(subcommand)]
    Generate(Generate),
}

#[derive(Args)]
pub struct Run {
    /// Hold, wake, sleep and rent machines, rather than only saying what would be done
    #[arg(long)]
    pub act: bool,
    /// The time between cycles [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = crate::config::parse_interval)]
    pub interval: Option<Seconds>,
    /// Where the dashboard and metrics are served, or `off` [default: 127.0.0.1:8441]
    #[arg(long, env = "POLDER_LISTEN", value_name = "ADDR")]
    pub listen: Option<Listen>,
}

#[derive(Subcommand)]
pub enum Generate {
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man { folder: PathBuf },
    /// Print the JSON Schema of polder.toml
    Schema,
    /// Print the reference of polder.toml, as Markdown
    Reference,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PowerProgram {
    Suspend,
    Resume,
}

#[derive(Subcommand)]
pub enum Setup {
    /// The rule that lets polder hold a worker
    Worker,
    /// The ranking that packs jobs, so that machines can empty and sleep
    Negotiator,
    /// What workers need for `sleep = "htcondor"`, beside `setup worker`
    Hibernation,
    /// What the collector and the schedds need for rented workers
    Cloud,
    /// The policy for `polder job`: classes, groups, sites and slot users
    #[command(subcommand)]
    Jobs(JobsHost),
    /// Separate accounting groups for wide jobs, so that narrow ones cannot use up their share
    Schedd {
        /// A group to split; may be repeated [default: every group]
        #[arg(long = "group", value_name = "NAME")]
        groups: Vec<String>,
    },
    /// For Slurm, what slurm.conf needs for sleeping and rented nodes. The others are HTCondor's
    Slurm {
        /// Instead, print the script that is to be this program
        program: Option<PowerProgram>,
    },
}

#[derive(Subcommand)]
pub enum Import {
    /// Read condor_defrag's settings, and print an equivalent polder.toml
    Defrag {
        /// An HTCondor config file, or the output of `condor_config_val -dump`
        file: PathBuf,
    },
    /// Read GCPM's settings, and print an equivalent polder.toml
    Gcpm {
        /// GCPM's gcpm.yml
        file: PathBuf,
    },
}

/// Saved tool output to read instead of the live pool.
#[derive(Args, Default)]
pub struct SavedOutput {
    /// Saved `condor_status` output (-long, -json or -xml), instead of the live pool
    #[arg(long, value_name = "FILE", requires = "queue")]
    pub nodes: Option<PathBuf>,
    /// Saved `condor_q -allusers` output, to go with --nodes
    #[arg(long, value_name = "FILE", requires = "nodes")]
    pub queue: Option<PathBuf>,
}
