//! Gathers records into a trace: jobs, their classes, skips and notes.

use std::collections::{HashMap, HashSet};

use polder_formats::strip_numbering;
use polder_model::{JobClass, Name, count};

use crate::record::{EARLIEST_UNIX_TIME, Memory, Record};
use crate::{Format, Problem, SkipReason, Skipped, Trace, TraceError, TraceJob};

/// Sorting this many jobs takes some 2.5 GB.
pub const MAX_RECORDS: u64 = 50_000_000;
/// Names with random parts survive `strip_numbering`, and would make a class for each job.
const MAX_NAMES_PER_OWNER: usize = 256;

pub const ZONELESS_NOTE: &str = "Times have no time zone, and were read as UTC.";

#[derive(Default)]
pub struct Collector {
    jobs: Vec<TraceJob>,
    classes: Classes,
    skipped: Skipped,
    notes: Vec<String>,
    records: u64,
    unclear_memory: Tally,
    unclear_gpus: Tally,
    submitted_at_zero: Tally,
}

/// How often something happened, and where first.
#[derive(Default)]
pub struct Tally {
    times: u64,
    first_line: u64,
}

impl Collector {
    /// Keeps the record as a job, or counts it as skipped.
    pub fn add(&mut self, line: u64, record: &Record<'_>) -> Result<(), TraceError> {
        let job = match record.job() {
            Ok(job) => job,
            Err(reason) => {
                self.skip(line, reason)?;
                self.skipped.give_example(reason, record.text_at_fault(reason));
                return Ok(());
            }
        };
        self.count_record(line)?;
        if record.memory == Memory::Unclear {
            self.unclear_memory.add(line);
        }
        if record.has_unclear_gpus {
            self.unclear_gpus.add(line);
        }
        if job.submitted.0 == 0 {
            self.submitted_at_zero.add(line);
        }
        self.skipped.remember_line(&job, line);
        self.jobs.push(TraceJob { class: self.classes.number_of(record, job.cores), ..job });
        Ok(())
    }

    pub fn skip(&mut self, line: u64, reason: SkipReason) -> Result<(), TraceError> {
        self.skipped.add(reason, Some(line));
        self.count_record(line)
    }

    /// Handles a record with parts missing: one that the file stops in means a truncated file.
    pub fn incomplete(&mut self, line: u64, has_line_end: bool) -> Result<(), TraceError> {
        if has_line_end {
            self.skip(line, SkipReason::Malformed)
        } else {
            Err(Problem::CutRecord.at(line))
        }
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Notes `what` with its count and first line, if it happened at all.
    pub fn note_tally(&mut self, what: &str, tally: &Tally) {
        if !tally.is_empty() {
            let records = count(tally.times, "record");
            self.note(format!("{what} ({records}, first at line {}).", tally.first_line));
        }
    }

    pub fn finish(mut self, format: Format) -> Result<Trace, TraceError> {
        if self.jobs.is_empty() {
            return Err(Problem::NoJobs(Box::new(self.skipped)).into());
        }
        let unclear_memory = std::mem::take(&mut self.unclear_memory);
        self.note_tally(
            "Memory is left unknown where it is unreadable or its unit is not certain",
            &unclear_memory,
        );
        let unclear_gpus = std::mem::take(&mut self.unclear_gpus);
        self.note_tally(
            "A job counts as having no GPU where their number is unreadable",
            &unclear_gpus,
        );
        if self.jobs.iter().all(|job| job.memory_mib == 0) {
            self.note("No job's memory is known, so it does not limit where a job fits.");
        }
        if self.classes.names_were_dropped {
            self.note(format!(
                "Some owners use over {MAX_NAMES_PER_OWNER} job names. Their further names count as no name."
            ));
        }
        self.jobs.sort_by_key(|job| job.submitted);
        self.skip_unset_submit_times();
        if self.has_only_dates() {
            self.note(
                "Submit times have no time of day, so each day's jobs arrive at once. Simulated \
                 waits and idle hours will differ from the real ones; export the times too.",
            );
        }
        self.jobs.shrink_to_fit();
        let Self { jobs, classes, skipped, notes, .. } = self;
        let mut trace = Trace { format, jobs, classes: classes.list, skipped, notes };
        trace.renumber_classes();
        Ok(trace)
    }

    /// Whether jobs of several days were all submitted at the same second of the day.
    fn has_only_dates(&self) -> bool {
        let [first, .., last] = &self.jobs[..] else { return false };
        let is_days_later = |job: &TraceJob| (job.submitted - first.submitted).0 % 86_400 == 0;
        first.submitted < last.submitted && self.jobs.iter().all(is_days_later)
    }

    /// Among Unix times, a 0 is a time that was never set, and would stretch the trace back to 1970.
    fn skip_unset_submit_times(&mut self) {
        let Tally { times, first_line } = self.submitted_at_zero;
        if self.jobs.get(times as usize).is_some_and(|job| job.submitted.0 >= EARLIEST_UNIX_TIME) {
            for _ in self.jobs.drain(..times as usize) {
                self.skipped.add(SkipReason::BadSubmitTime, Some(first_line));
            }
        }
    }

    fn count_record(&mut self, line: u64) -> Result<(), TraceError> {
        self.records += 1;
        if self.records > MAX_RECORDS { Err(Problem::TooManyJobs.at(line)) } else { Ok(()) }
    }
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.times == 0
    }

    pub fn add(&mut self, line: u64) {
        if self.times == 0 {
            self.first_line = line;
        }
        self.times += 1;
    }
}

#[derive(Default)]
struct Classes {
    list: Vec<JobClass>,
    numbers: HashMap<Vec<u8>, u32>,
    names_by_owner: HashMap<Name, HashSet<Name>>,
    names_were_dropped: bool,
    // Reused from job to job, so that a job of a known class allocates nothing.
    key: Vec<u8>,
    batch: String,
}

impl Classes {
    fn number_of(&mut self, record: &Record<'_>, cores: u32) -> u32 {
        if record.name_is_id {
            record.name.clone_into(&mut self.batch);
        } else {
            strip_numbering(record.name, &mut self.batch);
        }
        if let Some(number) = self.find(record, cores) {
            return number;
        }
        let owner = Name::from(record.owner);
        let names = self.names_by_owner.entry(owner.clone()).or_default();
        if names.len() >= MAX_NAMES_PER_OWNER
            && !self.batch.is_empty()
            && !names.contains(&*self.batch)
        {
            self.names_were_dropped = true;
            return self.number_of(&Record { name: "", ..*record }, cores);
        }
        let batch = Name::from(&*self.batch);
        names.insert(batch.clone());
        let number = self.list.len() as u32;
        self.list.push(JobClass { owner, group: record.group.into(), batch, cores });
        self.numbers.insert(self.key.clone(), number);
        number
    }

    fn find(&mut self, record: &Record<'_>, cores: u32) -> Option<u32> {
        const NEVER_IN_UTF8: u8 = 0xff;
        self.key.clear();
        for part in [record.owner, record.group, &self.batch] {
            self.key.extend_from_slice(part.as_bytes());
            self.key.push(NEVER_IN_UTF8);
        }
        self.key.extend_from_slice(&cores.to_le_bytes());
        self.numbers.get(&self.key).copied()
    }
}
