//! What sectioned jobs need from a batch system.

mod htcondor;
pub(crate) mod local;
mod origin;
mod own_log;
mod policy;
mod slurm;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;

use polder_model::{Resources, Seconds};
use polder_process::{CallError, failed};
use serde::{Deserialize, Serialize};

use crate::{JobSpec, SiteOptions};

pub use self::htcondor::{HtCondorBackend, SectionsRole, sections_config};
pub(crate) use self::origin::variables;
pub use self::origin::{Origin, Variables};
pub use self::own_log::{LogWriters, OwnLog};
pub(crate) use self::own_log::{names_in, replace_file};
pub use self::policy::{Class, Group, SectionPolicy, Site};
pub use self::slurm::SlurmBackend;

/// The script that runs one section, given its number. It exits with 0 unless the worker failed it.
pub const WRAPPER: &str = "section.sh";
/// What the wrapper leaves in its folder, each with the ending that it gets in [`RETURNED`].
pub const OUTPUTS: [(&str, &str); 2] = [("output.tar.gz", "tar.gz"), ("result", "result")];
pub const RETURNED: &str = "returned";
/// The ending, there, of the wrapper's standard output. It arrives as it is written.
pub const STREAM: &str = "stream";
/// The batch system's own log of a launch. It only grows.
pub const EVENTS: &str = "events.log";
/// How often a section is started on workers that fail it, before it is given up.
pub const MAX_STARTS: u32 = 3;
/// Some 10,000 sections' worth. The rest is read by the next call.
const MAX_EVENT_BYTES: u64 = 16 << 20;

/// Runs sections. Every call has a deadline.
pub trait Backend: Send + Sync {
    /// That of a job which this process submits.
    fn origin(&self) -> Result<Origin, CallError>;

    /// Refuses what this queue could not honour of a request, and adds to its origin what is kept there.
    fn take_options(&self, spec: &JobSpec, origin: Option<&mut Origin>) -> crate::Result<()>;

    /// That of a job whose record has none, if the files of its first launch tell.
    fn recover_origin(&self, _first: &Launch) -> Result<Option<Origin>, CallError> {
        Ok(None)
    }

    /// Whether this is the job's own host, with tools that find the same queue. It asks no daemon.
    fn is_home(&self, origin: &Origin) -> bool {
        origin.is_this_host()
    }

    /// Tests that calls from elsewhere get to the job's own queue.
    fn reach(&self, _origin: &Origin) -> Result<(), CallError> {
        Ok(())
    }

    /// The machines that are up, at every site. An error never stands for "none".
    fn machines(&self, origin: Option<&Origin>) -> Result<Vec<Room>, CallError>;

    /// The longest that the queue lets a section run, with the name of what sets that limit.
    fn max_wall(&self, _origin: Option<&Origin>) -> Result<Option<(Seconds, String)>, CallError> {
        Ok(None)
    }

    /// Queues all the sections or none, and gives the batch system's name for them.
    ///
    /// `lock` stays held for as long as the submission could still take effect, even if this
    /// process dies. After an error it may have taken effect; [`Self::find`] tells.
    fn submit(&self, launch: &Launch, lock: &File) -> Result<String, CallError>;

    /// The batch system's name for a launch, if any of it is still queued or running.
    fn find(&self, launch: &Launch) -> Result<Option<String>, CallError>;

    /// What has happened since `cursor`, which it moves on. It asks no daemon.
    fn events(&self, launch: &Launch, cursor: &mut u64) -> Result<Vec<Event>, CallError>;

    /// Ends the sections at these positions, or all. One that has had no [`Change::Queued`] yet
    /// may be missed, unless all are ended.
    fn remove(&self, launch: &Launch, positions: Option<&[usize]>) -> Result<(), CallError>;

    /// Why the batch system last passed over a waiting section, if it says.
    fn refusal(&self, launch: &Launch) -> Result<Option<Rejection>, CallError>;

    /// A command that runs a script beside a running section: as its user, in the wrapper's folder.
    fn shell(
        &self,
        launch: &Launch,
        position: usize,
        script: &str,
        has_terminal: bool,
    ) -> Result<Command, CallError>;

    /// Has the queue run a script on its own host until it succeeds, through logouts and reboots.
    fn keep_running(&self, origin: Option<&Origin>, script: &Path) -> Result<(), CallError>;

    /// Starts running a launch in this process, where no daemon does. It may be called again.
    fn drive(&self, _launch: &Launch) {}
}

/// Sections that are queued together.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// Letters and digits, unique to it.
    pub tag: String,
    /// With none, that of this process.
    pub origin: Option<Origin>,
    /// Holds the wrapper and [`RETURNED`], and gets [`EVENTS`].
    pub folder: PathBuf,
    /// This and the class, group, user and sites are plain names: no quote, comma or space.
    pub name: String,
    pub class: String,
    /// The classes whose caps it counts against.
    pub caps: Vec<String>,
    pub group: Option<String>,
    /// Whose fair share it uses.
    pub user: String,
    /// Whether it must run as an account that no other job has.
    pub needs_slot_user: bool,
    pub request: Resources,
    pub wall: Seconds,
    /// Whether the user chose `wall`, which then says something of the run time.
    pub is_wall_chosen: bool,
    pub max_output_mib: u64,
    pub avoid_rented: bool,
    pub avoid_spot: bool,
    pub site: SiteOptions,
    pub max_running: Option<u32>,
    /// Whether the queue's account submits it for `user`.
    pub is_by_proxy: bool,
    /// Whether [`STREAM`] is wanted, where the queue can do without.
    pub streams: bool,
    /// Files for every section, relative to `folder`.
    pub files: Vec<String>,
    /// A folder, likewise, that has a folder for each section, named by its number.
    pub own_files: Option<String>,
    pub sections: Vec<Placement>,
}

#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub number: u32,
    /// Where it may run. None means anywhere.
    pub sites: Vec<String>,
}

/// A machine, or one slot of a machine that is divided for good.
#[derive(Clone, Debug, Default)]
pub struct Room {
    pub total: Resources,
    pub free: Resources,
    pub site: Option<String>,
    pub has_slot_users: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// Its class has all the cores that it may.
    ClassIsFull,
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Of the section at this position in the launch.
    Section(usize, Change),
    /// Nothing of the launch is left in the queue.
    Over,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Queued,
    Started {
        host: String,
    },
    /// It was interrupted or released, and waits again.
    Requeued,
    /// It was stopped. `Requeued` or `Removed` follows, sooner or later.
    Held {
        limit: Option<Overrun>,
        reason: String,
    },
    /// The wrapper has ended, and whatever it left is in [`RETURNED`].
    Ended,
    Removed {
        reason: String,
    },
}

/// A limit that the batch system enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overrun {
    Memory,
    Disk,
    WallTime,
    CpuTime,
    Output,
}

impl Launch {
    /// The whole records of [`EVENTS`] after `cursor`, each of which ends in `end`.
    pub fn read_log(&self, cursor: &mut u64, end: &str) -> Result<String, CallError> {
        let path = self.folder.join(EVENTS);
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|mut log| {
            log.seek(SeekFrom::Start(*cursor))?;
            log.take(MAX_EVENT_BYTES).read_to_end(&mut bytes)
        });
        match read {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(file_error(&path, &error)),
            _ => {
                let whole = memchr::memmem::rfind(&bytes, end.as_bytes());
                bytes.truncate(whole.map_or(0, |at| at + end.len()));
                *cursor += bytes.len() as u64;
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            }
        }
    }
}

pub fn file_error(path: &Path, error: &io::Error) -> CallError {
    failed(format!("cannot use {}: {error}", path.display()))
}
