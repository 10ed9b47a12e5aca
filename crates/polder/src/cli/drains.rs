//! The commands that empty nodes. Their doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use polder_model::{Limit, Seconds};

#[derive(Args)]
pub struct Drain {
    /// Names, patterns such as 'gpu*', or host lists such as 'n[01-10,15]'
    #[arg(required = true)]
    pub nodes: Vec<String>,
    /// When they are to be empty, such as 4h, 'tomorrow 08:00' or '2027-01-31 08:00' [default: they close now]
    #[arg(long, value_name = "TIME|DURATION")]
    pub by: Option<String>,
    /// When they reopen by themselves; a duration counts from now [default: at `polder undrain`]
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Shown with the drain. A drain of the same nodes for the same reason is replaced
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Show when each node should be empty, the idle cores and the late jobs, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Undrain {
    /// Names, patterns or host lists
    #[arg(required = true)]
    pub nodes: Vec<String>,
    /// End only the drain that has this reason [default: all their drains]
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Roll {
    #[command(subcommand)]
    pub task: Option<RollTask>,
    /// Names, patterns or host lists
    #[arg(required = true)]
    pub nodes: Vec<String>,
    /// The most nodes that are being emptied, or are closed, at once, such as 4 or 10%
    #[arg(long, value_name = "N|SHARE", required = true)]
    pub max: Option<Limit>,
    /// When the whole roll should have ended
    #[arg(long, value_name = "TIME")]
    pub by: Option<String>,
    /// Must succeed before a node reopens, and is tried again until then. It is split into words, and no shell reads it
    #[arg(long, value_name = "COMMAND")]
    pub health: Option<String>,
    /// The roll stops once so many nodes have failed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_failures: u32,
    /// For the command, and then again for the node to be back and healthy
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub timeout: Seconds,
    /// How long after the command a node stays closed, unless it restarts sooner. Give 0 if the command sets off no restart
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pub settle: Seconds,
    /// Show the first nodes and their command, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Runs on this host. {name} stands for the node, and {host} for that up to its first dot; with neither, the node comes last
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

#[derive(Subcommand)]
pub enum RollTask {
    /// Begin no further command, and reopen the nodes that are being emptied
    Pause,
    /// Go on after a pause, or after the roll has stopped for its failures
    Resume,
    /// End the roll. A node whose command has begun finishes its turn
    Cancel,
    /// Runs one command for the loop, and outlives it
    #[command(hide = true)]
    Supervise {
        log: PathBuf,
        timeout: Seconds,
        #[arg(last = true)]
        command: Vec<String>,
    },
}
