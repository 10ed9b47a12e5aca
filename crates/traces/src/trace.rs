//! A trace once it is read.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;

use polder_model::{JobClass, Resources, Seconds, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::{SkipReason, Skipped};

/// The finished jobs of one file, or of several.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub format: Format,
    /// By submit time, then in the order of the file.
    pub jobs: Vec<TraceJob>,
    /// In the order of their first jobs.
    pub classes: Vec<JobClass>,
    pub skipped: Skipped,
    /// What the reader assumed or could not tell, as sentences for the user.
    pub notes: Vec<String>,
}

/// A job that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceJob {
    pub submitted: Timestamp,
    pub run_time: Seconds,
    /// On all its nodes together.
    pub cores: u32,
    /// For the whole job; 0 if unknown.
    pub memory_mib: u32,
    pub gpus: u32,
    /// 0 if unknown, until the trace is fitted to a farm.
    pub nodes: u32,
    /// A position in [`Trace::classes`].
    pub class: u32,
    /// A fingerprint of the name of a node that it ran on.
    pub host: Option<NonZeroU32>,
    pub(crate) id: Option<NonZeroU32>,
    /// These are kept small, as there may be millions. Unknown is 0 and the greatest number.
    pub(crate) time_limit_s: u32,
    pub(crate) wait_s: u32,
}

impl TraceJob {
    /// On all its nodes together.
    pub fn size(&self) -> Resources {
        Resources { gpus: self.gpus, ..Resources::new(self.cores, self.memory_mib) }
    }

    /// What its user declared.
    pub fn time_limit(&self) -> Option<Seconds> {
        (self.time_limit_s > 0).then_some(Seconds(self.time_limit_s.into()))
    }

    /// How long it really waited for its first start.
    pub fn wait(&self) -> Option<Seconds> {
        (self.wait_s < u32::MAX).then_some(Seconds(self.wait_s.into()))
    }

    pub fn core_seconds(&self) -> f64 {
        f64::from(self.cores) * self.run_time.0 as f64
    }
}

/// The kind of file that a trace came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    Swf,
    MetacentrumSwf,
    /// `condor_history -long`, or the history file itself.
    HtcondorLong,
    HtcondorJson,
    HtcondorXml,
    Sacct,
    SlurmJobcomp,
    PbsAccounting,
    Csv,
}

impl Trace {
    /// Adds another file's jobs, but for those that are here already.
    pub fn merge(&mut self, other: Trace) {
        let duplicates = self.duplicates_in(&other);
        let mut numbers: HashMap<JobClass, u32> = self.classes.iter().cloned().zip(0..).collect();
        let number_of = |class: JobClass| {
            *numbers.entry(class).or_insert_with_key(|class| {
                self.classes.push(class.clone());
                self.classes.len() as u32 - 1
            })
        };
        let classes: Vec<u32> = other.classes.into_iter().map(number_of).collect();
        self.skipped.merge(other.skipped);
        for (job, is_duplicate) in other.jobs.into_iter().zip(duplicates) {
            if is_duplicate {
                self.skipped.add(SkipReason::Duplicate, None);
            } else {
                self.jobs.push(TraceJob { class: classes[job.class as usize], ..job });
            }
        }
        let news: Vec<String> =
            other.notes.into_iter().filter(|note| !self.notes.contains(note)).collect();
        self.notes.extend(news);
        self.jobs.sort_by_key(|job| job.submitted);
        self.renumber_classes();
    }

    /// For each job of `other`, whether one here has its id and its times. Where either has no id,
    /// they must agree in what both traces tell, and one job here stands for only one there.
    fn duplicates_in(&self, other: &Trace) -> Vec<bool> {
        let both_tell = |has: fn(&Trace, &TraceJob) -> bool| {
            [self, other].iter().all(|trace| trace.jobs.iter().any(|job| has(trace, job)))
        };
        let owners = both_tell(|trace, job| !trace.classes[job.class as usize].owner.is_empty());
        let hosts = both_tell(|_, job| job.host.is_some());
        let waits = both_tell(|_, job| job.wait().is_some());
        let likeness = |trace: &Trace, job: &TraceJob| {
            (
                (job.submitted.0, job.run_time.0, job.cores),
                owners.then(|| trace.classes[job.class as usize].owner.clone()),
                job.host.filter(|_| hosts),
                waits.then_some(job.wait_s),
            )
        };
        let identity = |job: &TraceJob| Some((job.id?, job.submitted.0, job.run_time.0));
        let from = other.jobs.first().map_or(self.jobs.len(), |first| {
            self.jobs.partition_point(|job| job.submitted < first.submitted)
        });
        let known: FxHashSet<_> = self.jobs[from..].iter().filter_map(identity).collect();
        let some_lack_ids = other.jobs.iter().any(|job| job.id.is_none());
        let mut unmatched = FxHashMap::<_, u32>::default();
        for job in self.jobs[from..].iter().filter(|job| some_lack_ids || job.id.is_none()) {
            *unmatched.entry((likeness(self, job), job.id.is_some())).or_default() += 1;
        }
        let is_duplicate = |job: &TraceJob| {
            let mut take = |has_id| {
                let left = unmatched.get_mut(&(likeness(other, job), has_id));
                left.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
            };
            match identity(job) {
                Some(identity) => known.contains(&identity) || take(false),
                None => take(false) || take(true),
            }
        };
        other.jobs.iter().map(is_duplicate).collect()
    }

    /// Drops what was over by this moment. Earlier jobs that still waited or ran then are submitted
    /// at it, with the time that they had left.
    pub fn begin_at(&mut self, moment: Timestamp) {
        self.jobs.retain_mut(|job| {
            if job.submitted >= moment {
                return true;
            }
            let start = job.submitted + job.wait().unwrap_or_default();
            let done = Seconds((moment - start).0.max(0));
            if done >= job.run_time {
                return false;
            }
            if job.wait().is_some() {
                job.wait_s = (start - moment).0.max(0) as u32;
            }
            job.time_limit_s = job.time_limit().map_or(0, |limit| (limit.0 - done.0).max(1) as u32);
            (job.submitted, job.run_time) = (moment, Seconds(job.run_time.0 - done.0));
            true
        });
        self.renumber_classes();
    }

    /// Lowers each declared time limit to what `most` gives for its job, if anything.
    pub fn cap_limits(&mut self, most: impl Fn(&TraceJob, &JobClass) -> Option<Seconds>) {
        for job in &mut self.jobs {
            if let Some(most) = most(job, &self.classes[job.class as usize]) {
                job.time_limit_s =
                    job.time_limit_s.min(most.0.max(1).try_into().unwrap_or(u32::MAX));
            }
        }
    }

    /// Drops classes that have no job, and orders the rest by their first jobs.
    pub(crate) fn renumber_classes(&mut self) {
        let old = std::mem::take(&mut self.classes);
        let mut new_numbers = vec![None; old.len()];
        for job in &mut self.jobs {
            let old_number = job.class as usize;
            job.class = *new_numbers[old_number].get_or_insert_with(|| {
                self.classes.push(old[old_number].clone());
                self.classes.len() as u32 - 1
            });
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Swf => "SWF",
            Self::MetacentrumSwf => "SWF (MetaCentrum)",
            Self::HtcondorLong => "HTCondor history",
            Self::HtcondorJson => "HTCondor history (JSON)",
            Self::HtcondorXml => "HTCondor history (XML)",
            Self::Sacct => "sacct",
            Self::SlurmJobcomp => "Slurm jobcomp",
            Self::PbsAccounting => "Torque or PBS accounting log",
            Self::Csv => "CSV",
        })
    }
}
