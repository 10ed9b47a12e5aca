//! Sectioned jobs and scratch space.
//!
//! A [`JobService`] keeps jobs in a folder and runs them on a queue. Commands reach it through a
//! [`JobApi`], either in their own process or by way of the portal.

mod api;
pub mod archive;
pub mod backend;
mod config;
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
mod service;
mod spec;
mod split;
mod sweep;
mod template;
mod terminal;
pub mod unpack;
mod url;

pub use api::{Accepted, Changed, Download, JobApi, ScratchApi, Source, Terms};
pub use config::{JobsConfig, MailConfig, ScratchConfig, size_in_words};
pub use error::{Error, ErrorKind, OnFile, Result};
pub use service::{JobService, LocalClient, QueueState, Role, Setup, Watch};

pub use mail::{check_mail, recipient, send as send_mail};
pub use names::{check_user, job_name};
pub use numbers::Numbers;
pub use package::{Contents, check_package};
pub use peek::{Ender, MAX_TAIL_BYTES, Peek, Stream};
pub use record::{BackendKind, Cause};
pub use report::{
    Counts, FailureGroup, Fault, JobList, JobReport, JobState, MailState, OutputFile,
    SectionReport, SectionState,
};
pub use scratch::{Entry, EntryList, Scratch, ScratchInfo};
pub use spec::{Destination, JobSpec, Merge, Retry, SiteOptions, UrlAccess};
pub use split::{DataFile, read_file_list};
pub use sweep::Sweep;
pub use terminal::plain_line;
pub use url::probe_url;
