//! The commands for users, and for serving them. Their doc comments are the text of `--help`.

mod units;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use polder_jobs::Numbers;
use polder_model::{Megabytes, Seconds};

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
pub enum Job {
    /// Pack a directory, and run a command in it once for each section
    #[command(
        after_help = "Example: polder job submit . --sections 100 --output results -- ./run.sh {section}"
    )]
    Submit(Box<Submit>),
    /// List your newest jobs
    List {
        /// List them all
        #[arg(long)]
        all: bool,
    },
    /// Show how a job stands, why it waits, and what failed
    Status {
        job: u64,
        /// Also show each section
        #[arg(long)]
        sections: bool,
    },
    /// Wait for a job to end, and print its summary. Exits with 3 unless every section is done
    Wait { job: u64 },
    /// End a job, or some of its sections
    Kill {
        job: u64,
        /// Such as 7 or 1-10,15 [default: all]
        sections: Option<Numbers>,
    },
    /// Run failed, killed and missing sections again, with the files as first packed. Exits with 3 if none of them can be
    Retry(Box<Retry>),
    /// Copy a job's outputs to a folder on this machine. Exits with 3 if a section has no result
    Fetch {
        job: u64,
        /// Such as 7 or 1-10,15 [default: all]
        sections: Option<Numbers>,
        /// [default: the job's --output if that is a folder, else NAME-ID]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// Replace files that are there and differ
        #[arg(long)]
        force: bool,
    },
    /// List a section's working directory
    Ls {
        job: u64,
        section: u32,
        /// A folder or file in it
        path: Option<String>,
    },
    /// Show the end of a section's logs, or of a file in its working directory
    Tail {
        job: u64,
        section: u32,
        /// stdout, stderr or a file [default: both logs]
        path: Option<String>,
        /// How many lines
        #[arg(short = 'n', long, default_value_t = 20)]
        lines: u32,
        /// Wait for the section to start, and follow it to its end
        #[arg(short, long)]
        follow: bool,
    },
    /// Show a running section's processes
    Top { job: u64, section: u32 },
    /// Get a backtrace from a running section, with gdb
    Debug {
        job: u64,
        section: u32,
        /// One of those that `top` shows [default: the busiest]
        #[arg(long)]
        pid: Option<u32>,
        /// A gdb command to run instead; may be repeated
        #[arg(long = "command", value_name = "COMMAND")]
        commands: Vec<String>,
        /// Stay in gdb. Not through the portal
        #[arg(short, long)]
        interactive: bool,
    },
    /// Follow a job to its end. polder starts this by itself
    #[command(hide = true)]
    Tend { job: u64 },
}

#[derive(Args)]
pub struct Submit {
    /// What to pack. `.git` and what .polderignore names are left out
    pub dir: PathBuf,
    /// Run in the unpacked directory. {section}, {files} and {list} are filled in
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    /// A count, or ranges such as 1-10,15
    #[arg(long, default_value = "1", value_name = "N|RANGES", value_parser = Numbers::from_count_or_list)]
    pub sections: Numbers,
    /// Share the files in this list among the sections
    #[arg(long, value_name = "FILELIST")]
    pub split: Option<PathBuf>,
    /// Send scratch:PATH to each section, or share the outputs of job:ID; may be repeated
    #[arg(long = "input", value_name = "SOURCE")]
    pub inputs: Vec<String>,
    /// For each section
    #[arg(long, value_name = "N")]
    pub cores: Option<u32>,
    #[command(flatten)]
    pub choices: Choices,
    /// A group that has first pick of part of the farm
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// Begins the outputs' names [default: the directory's]
    #[arg(long)]
    pub name: Option<String>,
    /// Set a variable, or with no value pass yours on; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Mail the summary there
    #[arg(long, value_name = "ADDRESS")]
    pub mail: Option<String>,
    /// Send no mail, even if the site does by default
    #[arg(long, conflicts_with = "mail")]
    pub no_mail: bool,
    /// Never run on rented machines
    #[arg(long)]
    pub avoid_rented: bool,
    /// Never run on rented machines that can be taken away
    #[arg(long)]
    pub avoid_spot: bool,
    /// Submitting the same again with this key gives the same job. Anything else is refused
    #[arg(long)]
    pub key: Option<String>,
    /// Test the directory, the request and the destination, and queue nothing
    #[arg(long, conflicts_with = "wait")]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Retry {
    pub job: u64,
    /// Such as 7 or 1-10,15 [default: all that have no accepted output]
    pub sections: Option<Numbers>,
    #[command(flatten)]
    pub choices: Choices,
    /// Also run those that would meet the same limit again, or that ran on another host with --local
    #[arg(long)]
    pub force: bool,
}

/// What both `submit` and `retry` take.
#[derive(Args)]
pub struct Choices {
    /// For each section, such as 4GiB
    #[arg(long, value_name = "SIZE", value_parser = Megabytes::parse_binary)]
    pub memory: Option<Megabytes>,
    /// The most that a section's directory may hold
    #[arg(long, value_name = "SIZE", value_parser = Megabytes::parse_binary)]
    pub disk: Option<Megabytes>,
    /// The longest that a section may run, such as 90m or 1-00:00:00. It chooses a class with that much CPU time
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    pub time: Option<Seconds>,
    /// small, medium or large, unless the site has others
    #[arg(long, value_name = "NAME")]
    pub class: Option<String>,
    /// A folder, scratch:FOLDER, or an scp://, https:// or root:// URL [default: scratch:jobs/ID]
    #[arg(long, value_name = "DEST")]
    pub output: Option<String>,
    /// For a URL: a private key, a bearer token or an X.509 proxy. It is sent to the workers
    #[arg(long, value_name = "FILE", requires = "output")]
    pub output_credential: Option<PathBuf>,
    /// For a URL: known_hosts lines, or the PEM certificate of its authority
    #[arg(long, value_name = "FILE", requires = "output")]
    pub output_trust: Option<PathBuf>,
    /// Then do as `polder job wait` does
    #[arg(long)]
    pub wait: bool,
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
