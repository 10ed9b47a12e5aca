//! The commands for users, and for serving them. Their doc comments are the text of `--help`.

mod job;
pub mod units;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use polder_model::Seconds;

pub use self::job::{Choices, Job, JobRef, Results, Retry, Submit};

#[derive(Args, Default)]
#[command(
    next_help_heading = "Where [default: the portal if one is set, else HTCondor or Slurm if installed, else here]"
)]
pub struct Where {
    /// Use this machine
    #[arg(long, global = true, conflicts_with = "direct")]
    pub local: bool,
    /// Use this host's HTCondor or Slurm, even if a portal is set
    #[arg(long, global = true)]
    pub direct: bool,
    /// Use this portal, with a Kerberos ticket or the token in POLDER_TOKEN
    #[arg(long, global = true, env = "POLDER_PORTAL", value_name = "URL")]
    pub portal: Option<String>,
}

#[derive(Subcommand)]
pub enum Scratch {
    /// Show where your space is, and how full
    Info,
    /// Show your quota, and how much of it is used
    Quota,
    /// List a folder
    Ls {
        path: Option<String>,
        /// Also list what is in its folders
        #[arg(short, long)]
        recursive: bool,
    },
    /// Copy a file or a folder to this machine
    Get {
        path: String,
        /// [default: the present folder]
        to: Option<PathBuf>,
        /// Replace files that are there
        #[arg(long)]
        force: bool,
    },
    /// Store a file or a folder, replacing files of the same name
    Put {
        file: PathBuf,
        /// Its new path or, ending in /, the folder to put it in [default: its own name]
        path: Option<String>,
    },
    /// Remove files or empty folders
    Rm {
        #[arg(required = true)]
        paths: Vec<String>,
        /// Also remove folders with all that is in them
        #[arg(short, long)]
        recursive: bool,
    },
    /// For the administrator, on the portal's host: show each user's volume and use
    Users,
    /// For the administrator, on the portal's host: move a user to another volume
    Move { user: String, volume: PathBuf },
}

#[derive(Args)]
pub struct Portal {
    /// An address and port, or a port on loopback [default: 127.0.0.1:8440]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<crate::config::Listen>,
    #[command(subcommand)]
    pub task: Option<PortalTask>,
}

#[derive(Subcommand)]
pub enum PortalTask {
    /// Make, list and revoke users' tokens
    #[command(subcommand)]
    Token(TokenTask),
    /// Print the OpenAPI description
    Openapi,
}

#[derive(Subcommand)]
pub enum TokenTask {
    /// Make a token, and print it. It cannot be shown again
    Create {
        user: String,
        /// How long it is good for
        #[arg(long, default_value = "365d", value_name = "DURATION", value_parser = units::duration)]
        expires: Seconds,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke one token, or all of a user's
    Revoke {
        #[arg(value_name = "ID|USER")]
        which: String,
    },
}

#[derive(Subcommand)]
pub enum JobsHost {
    /// The limits of each class, who may use each group, and flocking
    Schedd,
    /// The caps on the longer classes, and the groups' shares
    Negotiator {
        /// The size of the farm [default: the cores that are up now]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        cores: Option<u64>,
    },
    /// Looking into sections, a site's name, and an account for each job
    Worker {
        /// Run the portal's jobs as the accounts PREFIX1, PREFIX2 and so on
        #[arg(long, value_name = "PREFIX")]
        slot_users: Option<String>,
        /// How many such accounts there are: at least one for each core of the largest worker
        #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..=1024))]
        accounts: u32,
        /// Which of jobs.sites the worker is at
        #[arg(long, value_name = "NAME")]
        site: Option<String>,
    },
}
