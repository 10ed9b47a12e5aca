//! `polder job`. Its doc comments are the text of `--help`.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Subcommand};
use polder_jobs::Numbers;
use polder_model::{Megabytes, Seconds};

use super::units;

#[derive(Clone, Copy)]
pub enum JobRef {
    Number(u64),
    /// The user's newest.
    Last,
}

impl FromStr for JobRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "last" => Ok(Self::Last),
            _ => text.parse().map(Self::Number).map_err(|_| "give a job's number, or `last`"),
        }
    }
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
    /// Show a job's state, why it waits, and what failed
    Status {
        job: JobRef,
        /// Also show each section
        #[arg(long)]
        sections: bool,
        /// Also say when its waiting sections should start. This reads the whole queue
        #[arg(long)]
        start: bool,
    },
    /// Wait for a job to end, and print its summary. Exits with 3 unless every section is done
    Wait {
        job: JobRef,
        /// Give up after this long, such as 30m, and exit with 4. The job goes on
        #[arg(long, value_name = "DURATION", value_parser = units::duration)]
        timeout: Option<Seconds>,
        #[command(flatten)]
        results: Results,
    },
    /// End a job, or some of its sections
    Kill {
        #[arg(required_unless_present = "all")]
        job: Option<JobRef>,
        /// Such as 7 or 1-10,15 [default: all]
        sections: Option<Numbers>,
        /// End all your jobs
        #[arg(long, conflicts_with = "job")]
        all: bool,
    },
    /// Remove jobs that have ended, and free their space. Outputs in a folder that you chose stay
    Rm {
        #[arg(required = true)]
        jobs: Vec<JobRef>,
        /// Even if that loses results which were never fetched
        #[arg(long)]
        force: bool,
    },
    /// Run failed, killed and missing sections again, each with its own files. Exits with 3 if none of them can be
    Retry(Box<Retry>),
    /// Copy a job's outputs to a folder on this machine. Exits with 3 if a section has no result
    Fetch {
        job: JobRef,
        /// Such as 7 or 1-10,15 [default: all]
        sections: Option<Numbers>,
        /// [default: the job's --output if that is a folder, else NAME-ID]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// Replace files that are there and differ
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        results: Results,
    },
    /// List a section's working directory
    Ls {
        job: JobRef,
        section: u32,
        /// A folder or file in it
        path: Option<String>,
    },
    /// Show the end of a section's logs, or of a file in its working directory
    Tail {
        job: JobRef,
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
    Top { job: JobRef, section: u32 },
    /// Get a backtrace from a running section, with gdb
    Debug {
        job: JobRef,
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

#[derive(Args, Clone)]
pub struct Submit {
    /// What to pack. `.git` and what .polderignore names are left out. Its polder-job.toml may hold options
    pub dir: PathBuf,
    /// Run in the unpacked directory. {section}, {files}, {list} and each {column} are filled in
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<String>,
    /// A count, or ranges such as 1-10,15 [default: 1, or one for each row of --table]
    #[arg(long, value_name = "N|RANGES", value_parser = Numbers::from_count_or_list)]
    pub sections: Option<Numbers>,
    /// Share the files in this list among the sections; - reads standard input
    #[arg(long, value_name = "FILELIST")]
    pub split: Option<PathBuf>,
    /// Make as many sections as it takes to give each this many files
    #[arg(long, value_name = "N", requires = "split", conflicts_with = "sections", value_parser = clap::value_parser!(u32).range(1..))]
    pub files_per_section: Option<u32>,
    /// Make a section for each row of this table, and fill in {column} in the command and in --env
    #[arg(long, value_name = "FILE", conflicts_with = "split")]
    pub table: Option<PathBuf>,
    /// Return the files that match, in place of all that a section made or changed; may be repeated
    #[arg(long, value_name = "PATTERN")]
    pub keep: Vec<String>,
    /// Start only once that job is done; may be repeated
    #[arg(long, value_name = "JOB")]
    pub after: Vec<JobRef>,
    /// Run at most this many sections at once
    #[arg(long, value_name = "N")]
    pub max_running: Option<u32>,
    /// Send scratch:PATH to each section, or share the archives of job:ID, or the files job:ID/PATTERN; may be repeated
    #[arg(long = "input", value_name = "SOURCE")]
    pub inputs: Vec<String>,
    /// For each section
    #[arg(long, value_name = "N")]
    pub cores: Option<u32>,
    /// For each section
    #[arg(long, value_name = "N")]
    pub gpus: Option<u32>,
    /// Run in this Apptainer image: a file in the directory, a path that workers see, or a URL
    #[arg(long)]
    pub image: Option<String>,
    /// Slurm's partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// Slurm's account, or HTCondor's accounting group
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    /// Slurm's quality of service
    #[arg(long, value_name = "NAME")]
    pub qos: Option<String>,
    /// An attribute for HTCondor, or a long option for sbatch; may be repeated
    #[arg(long = "attr", value_name = "NAME=VALUE")]
    pub attrs: Vec<String>,
    #[command(flatten)]
    pub choices: Choices,
    /// A group that has priority on part of the farm
    #[arg(long, value_name = "NAME")]
    pub group: Option<String>,
    /// The prefix of the outputs' names [default: the directory's]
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
    pub job: JobRef,
    /// Such as 7 or 1-10,15 [default: all that have no accepted output]
    pub sections: Option<Numbers>,
    /// Pack this directory, and run it in place of the one before
    #[arg(long)]
    pub dir: Option<PathBuf>,
    // This and the next are taken only to say what to do instead.
    #[arg(long, hide = true)]
    pub table: Option<PathBuf>,
    #[arg(long, hide = true)]
    pub split: Option<PathBuf>,
    #[command(flatten)]
    pub choices: Choices,
    /// Also run those that would meet the same limit again, that are named and done, or that ran on another host with --local
    #[arg(long)]
    pub force: bool,
}

/// What both `submit` and `retry` take.
#[derive(Args, Clone)]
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
    #[command(flatten)]
    pub results: Results,
}

/// What to make of the archives.
#[derive(Args, Clone, Default)]
pub struct Results {
    /// Unpack each section's archive into a folder of its own
    #[arg(long)]
    pub unpack: bool,
    /// Unpack, and once all sections are done run this here, as in 'hadd all.root {files}' or with {files:*.root}
    #[arg(long, value_name = "COMMAND")]
    pub merge: Option<String>,
}
