//! Counts a run's busy and idle cores, its waits, and what its manager did.

use polder_model::{Seconds, Timestamp};

use super::{Measures, Span, WaitLog};
use crate::site::Slot;
use crate::workload::{ClassFacts, Job};

pub(crate) struct Tally {
    span: Span,
    /// In core-seconds on the farm's own nodes.
    busy: i64,
    lost: i64,
    kept_idle: i64,
    finished: u64,
    waits: WaitLog,
    /// So far, only the counts.
    pub measures: Measures,
}

impl Tally {
    pub fn new(span: Span, classes: &[ClassFacts]) -> Self {
        let waits = WaitLog::new(classes.iter().map(|facts| &facts.class));
        Self {
            span,
            busy: 0,
            lost: 0,
            kept_idle: 0,
            finished: 0,
            waits,
            measures: Measures::default(),
        }
    }

    /// Changes the counts, unless the moment is not counted.
    pub fn count(&mut self, now: Timestamp, change: impl FnOnce(&mut Measures)) {
        if self.span.contains(now) {
            change(&mut self.measures);
        }
    }

    pub fn waited(&mut self, job: &Job, wait: Seconds, has_started: bool) {
        if self.span.contains(job.submitted) {
            self.waits.waited(job.class, job.request.total.cores, wait, has_started);
        }
    }

    /// A job has ended, or would have.
    pub fn ran(&mut self, slot: &Slot) {
        let core_seconds = self.span.overlap(slot.begins, slot.ends) * i64::from(slot.used_cores);
        self.busy += if slot.is_rented { 0 } else { core_seconds };
        self.waits.used(slot.queued.job.class, core_seconds);
        if slot.is_first {
            self.finished += u64::from(self.span.contains(slot.ends));
            self.waited(&slot.queued.job, slot.queued.waited, true);
        }
    }

    pub fn preempted(&mut self, slot: &Slot, now: Timestamp) {
        if !slot.is_rented {
            self.lost += self.span.overlap(slot.begins, now) * i64::from(slot.used_cores);
        }
        self.count(now, |measures| measures.jobs_preempted += u64::from(slot.is_first));
    }

    pub fn kept_idle(&mut self, [cores, gpus]: [u64; 2], now: Timestamp, for_s: Seconds) {
        let seconds = self.span.overlap(now, now + for_s);
        self.kept_idle += seconds * cores as i64;
        self.measures.idle_gpu_hours += seconds as f64 * gpus as f64 / 3600.0;
    }

    pub fn finish(self, farm_cores: u64) -> Measures {
        let seconds = self.span.length().0.max(1) as f64;
        let percent =
            |core_seconds: i64| 100.0 * core_seconds as f64 / (seconds * farm_cores as f64);
        Measures {
            idle_pct: 100.0 - percent(self.busy),
            kept_idle_pct: percent(self.kept_idle + self.lost),
            lost_work_pct: percent(self.lost),
            jobs_finished_per_day: self.finished as f64 * 86_400.0 / seconds,
            waits: self.waits.finish(),
            ..self.measures
        }
    }
}
