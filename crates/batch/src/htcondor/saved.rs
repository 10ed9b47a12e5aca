//! A snapshot from saved output of condor_status and condor_q.

use std::borrow::Cow;
use std::fmt;

use memchr::memmem;
use polder_classad::{Ad, ReadError};
use polder_control::Remembered;
use polder_model::{ListedMachine, PowerPolicy, Snapshot, Timestamp};
use polder_tools::htcondor::{Fields, read_ads};

use super::attributes::Wanted;
use super::jobs::{self, ScheddQueue};
use super::power::{Power, PowerError};
use super::{allowances, slots, view};
use crate::notices::Notices;

/// One of the two inputs of [`snapshot_from_saved`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedFile {
    Status,
    Queue,
}

#[derive(Debug, thiserror::Error)]
pub enum SavedError {
    #[error("{error}")]
    Unreadable { file: SavedFile, error: ReadError },
    #[error("it holds jobs, and the other file holds slots; swap the two")]
    Swapped,
    #[error("it holds no partitionable or static slot; save the output of `{}`", SavedFile::Status)]
    NoSlots,
    #[error("it holds ads, but none of a job; save the output of `{}`", SavedFile::Queue)]
    NoJobs,
    #[error("its ads lack a usable {attribute}; save the whole output of `{file}`")]
    MissingAttribute { file: SavedFile, attribute: &'static str },
}

impl SavedError {
    /// The file to name before the message.
    pub fn file(&self) -> SavedFile {
        match self {
            Self::Unreadable { file, .. } | Self::MissingAttribute { file, .. } => *file,
            Self::Swapped | Self::NoSlots => SavedFile::Status,
            Self::NoJobs => SavedFile::Queue,
        }
    }
}

/// The command that makes such a file.
impl fmt::Display for SavedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status => "condor_status -json",
            Self::Queue => "condor_q -allusers -json",
        })
    }
}

/// What a running adapter would know of the managed machines, for
/// [`snapshot_from_saved`].
#[derive(Default)]
pub struct SavedPower {
    power: Option<Power>,
    notices: Notices,
}

impl SavedPower {
    /// `listed` are the machines of the inventory files, and `remembered` the journal's records.
    pub fn new(
        policy: &PowerPolicy,
        listed: Vec<ListedMachine>,
        remembered: Vec<Remembered>,
    ) -> Result<Self, PowerError> {
        let (mut power, mut notices) = (Power::new(policy, listed)?, Notices::default());
        if let Some(power) = &mut power {
            power.restore(remembered, &mut notices);
        }
        Ok(Self { power, notices })
    }
}

/// Reads `-long`, `-json` or `-xml` output. The queue may hold whole jobs or the answers to
/// `-group-by`, `-autocluster` and `-factory`. By default `now` is the time of the newest slot ad.
/// Offline and silent ads count as asleep.
pub fn snapshot_from_saved(
    status: &[u8],
    queue: &[u8],
    now: Option<Timestamp>,
    SavedPower { mut power, mut notices }: SavedPower,
) -> Result<Snapshot, SavedError> {
    let read = |file, bytes| {
        read_ads(&with_expressions_marked(bytes))
            .map_err(|error| SavedError::Unreadable { file, error })
    };
    let (status, queue) = (read(SavedFile::Status, status)?, read(SavedFile::Queue, queue)?);
    notices.unreadable("slot", &status.problems);
    notices.unreadable("job", &queue.problems);
    // condor_q prints nothing at all for an empty queue, and so does a failed one.
    if queue.ads.is_empty() {
        notices.add("the saved queue holds no ads, so no job is taken to wait".to_owned());
    } else if !queue.ads.iter().all(is_job) {
        notices.add("the saved queue has ads that are not of jobs; they are left out".to_owned());
    }
    // With every machine asleep, condor_status prints nothing.
    let may_be_empty = power.is_some() && status.ads.is_empty();
    let (mut slots, jobs) = slots_and_jobs(status.ads, queue.ads, may_be_empty)?;
    let now = now.unwrap_or_else(|| time_of(&slots, &jobs, &mut notices));

    if let Some(power) = &mut power {
        power.survey(&mut slots, None, now, &mut notices);
    }
    let wanted = wanted(&slots, &jobs, power.as_ref());
    let mut queue = ScheddQueue::default();
    queue.add(&"".into(), &jobs, &wanted, now);
    if jobs.iter().any(|job| jobs::is_group(job) && job.get("JobStatus").is_none()) {
        let notice = "the groups of jobs lack JobStatus, as autoclusters do, so running and held \
                      jobs are counted as waiting; save `condor_q -allusers -json` instead";
        notices.add(notice.to_owned());
    }
    if queue.groups.iter().any(|group| group.ad.get("Requirements").is_none()) {
        notices.add("some jobs lack Requirements, so they match nothing".to_owned());
    }
    if queue.groups.iter().any(|group| allowances::may_apply(&group.ad)) {
        notices.add("saved output has no group quotas or concurrency limits, so none apply".into());
    }
    let offered = power.as_ref().map(|power| power.offered(&wanted));
    let mut view = view::build(slots, offered.unwrap_or_default(), queue, now, &mut notices);
    if let Some(power) = &power {
        power.complete(&mut view);
    }
    if view.snapshot.nodes.is_empty() && view.snapshot.machines.is_empty() {
        return Err(SavedError::NoSlots);
    }
    Ok(Snapshot { notices: notices.into_list(), ..view.snapshot })
}

/// What single jobs are grouped by, and what jobs name of sleepers.
fn wanted(slots: &[Ad], jobs: &[Ad], power: Option<&Power>) -> Wanted {
    let are_grouped = jobs.iter().all(jobs::is_group);
    let jobs: Vec<_> = jobs.iter().collect();
    let Some(power) = power else {
        let none = Wanted::default();
        return if are_grouped {
            none
        } else {
            none.revised(&[], &[], &jobs).revised(slots, &[], &[])
        };
    };
    let first = power.wanted().revised(&[], &[], &jobs);
    first.revised(if are_grouped { &[] } else { slots }, &power.examples(&first), &jobs)
}

/// Only an escaped slash tells an expression from a string in the tools' JSON, and a pass through
/// jq or Python removes that escape from every one.
fn with_expressions_marked(bytes: &[u8]) -> Cow<'_, [u8]> {
    let is_json = bytes.trim_ascii_start().iter().take(4).any(|byte| b"[{".contains(byte));
    if !is_json || memmem::find(bytes, br#""\/Expr("#).is_some() {
        return Cow::Borrowed(bytes);
    }
    let (mut marked, mut done) = (Vec::new(), 0);
    for quote in memmem::find_iter(bytes, br#""/Expr("#) {
        marked.extend_from_slice(&bytes[done..=quote]);
        marked.push(b'\\');
        done = quote + 1;
    }
    marked.extend_from_slice(&bytes[done..]);
    Cow::Owned(marked)
}

fn slots_and_jobs(
    mut status: Vec<Ad>,
    mut queue: Vec<Ad>,
    may_be_empty: bool,
) -> Result<(Vec<Ad>, Vec<Ad>), SavedError> {
    if !may_be_empty && !status.iter().any(is_slot) {
        let is_swapped = queue.iter().any(is_slot) && status.iter().all(is_job);
        return Err(if is_swapped { SavedError::Swapped } else { SavedError::NoSlots });
    }
    if !queue.is_empty() && !queue.iter().any(is_job) {
        return Err(SavedError::NoJobs);
    }
    status.retain(is_slot);
    queue.retain(is_job);
    let all_lack = |name: &&str| !queue.is_empty() && queue.iter().all(|it| it.get(name).is_none());
    // Single jobs that do not say whether they wait would all be taken to.
    let are_single = queue.iter().all(|job| !jobs::is_group(job) && !jobs::is_factory(job));
    let needed = ["Requirements"].into_iter().chain(are_single.then_some("JobStatus"));
    if let Some(attribute) = needed.into_iter().find(all_lack) {
        return Err(SavedError::MissingAttribute { file: SavedFile::Queue, attribute });
    }
    if queue.iter().any(|job| job.get("JobStatus").is_some() && job.int("JobStatus").is_none()) {
        return Err(SavedError::MissingAttribute {
            file: SavedFile::Queue,
            attribute: "JobStatus",
        });
    }
    let file = SavedFile::Status;
    match status.iter().map(slots::missing_attribute).collect::<Option<Vec<_>>>() {
        Some(missing) if !may_be_empty => {
            Err(SavedError::MissingAttribute { file, attribute: missing[0] })
        }
        _ => Ok((status, queue)),
    }
}

fn is_slot(ad: &Ad) -> bool {
    is_of_type(ad, "Machine", &["Cpus", "SlotID", "Machine", "State"])
}

fn is_job(ad: &Ad) -> bool {
    is_of_type(ad, "Job", &["JobStatus", "JobCount", "ClusterId", "RequestCpus"])
}

/// A projection leaves `MyType` out.
fn is_of_type(ad: &Ad, name: &str, signs: &[&str]) -> bool {
    match ad.text("MyType") {
        Some(my_type) => my_type.eq_ignore_ascii_case(name),
        None => signs.iter().any(|sign| ad.get(sign).is_some()),
    }
}

fn time_of(slots: &[Ad], jobs: &[Ad], notices: &mut Notices) -> Timestamp {
    let newest = |ads: &[Ad], name| ads.iter().filter_map(|ad| ad.time(name)).max();
    let time = newest(slots, "LastHeardFrom").or_else(|| newest(slots, "MyCurrentTime"));
    time.or_else(|| newest(jobs, "ServerTime")).unwrap_or_else(|| {
        notices.add("the ads do not say when they were saved, so it is taken to be 1970".into());
        Timestamp(0)
    })
}
