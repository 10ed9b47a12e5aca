//! Sectioned jobs and scratch space.
//!
//! A [`Desk`] keeps jobs in a folder and runs them on a queue. Commands reach it through a
//! [`Door`], either in their own process or by way of the portal.

pub mod archive;
pub mod backend;
mod config;
mod desk;
mod door;
mod error;
pub mod files;
mod mail;
mod names;
mod numbers;
mod package;
mod peek;
mod record;
mod report;
mod scratch;
mod spec;
mod split;
mod url;

pub use config::{JobsConfig, MailConfig, ScratchConfig, size_in_words};
pub use desk::{Desk, QueueState, Role, Setup, Visit, Watch};
pub use door::{Accepted, Changed, Door, Download, ScratchDoor, Source, Terms};
pub use error::{Error, ErrorKind, OnFile, Result};

pub use mail::check_mail;
pub use names::{check_user, job_name};
pub use numbers::Numbers;
pub use package::{Contents, check_package};
pub use peek::{Ender, Peek, Stream};
pub use record::{Cause, Way};
pub use report::{
    Counts, FailureGroup, Fault, JobList, JobReport, JobState, MailState, OutputFile,
    SectionReport, SectionState,
};
pub use scratch::{Entry, EntryList, Scratch, ScratchInfo};
pub use spec::{Destination, JobSpec, Retry, UrlAccess};
pub use split::{DataFile, read_file_list};
pub use url::probe_url;
