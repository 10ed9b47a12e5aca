//! One run, from its setup to its measures.

use polder_control::CycleError;
use polder_model::{Decision, Seconds, Timestamp};
use polder_traces::Trace;

use crate::farm::Farm;
use crate::manager::Managed;
use crate::scenario::MAX_CYCLES;
use crate::workload::Workload;
use crate::{Fault, Layout, Manager, Measures, Scenario, Scheduler};

/// Scenarios begin at a midnight, as condor_defrag's daily allowance does.
pub(crate) const SCENARIO_START: Timestamp = Timestamp(1_767_225_600);
/// A trace's last jobs get this long to start.
const TRACE_RUN_OUT: Seconds = Seconds::days(2);
/// A stretch of a trace with no job at all is skipped, but for this much at either end.
const QUIET_MARGIN: Seconds = Seconds::hours(2);

/// Plays a setup under one manager. `watch` sees the farm after each negotiation.
pub fn simulate(
    setup: &Setup,
    manager: &Manager,
    seed: u64,
    watch: &mut dyn FnMut(&Moment),
) -> Result<Measures, SimError> {
    let cycle = setup.scheduler.cycle;
    let mut managed = Managed::new(Farm::new(setup, seed), manager, cycle);
    let mut now = setup.start;
    let mut busy_at = now;
    while now < setup.end {
        // Managers run out of step with the negotiator, as they do on a real pool.
        managed.farm().advance_to(now);
        if managed.needs_restart() {
            managed = managed.restarted()?;
        }
        let decisions = managed.manage()?;
        let farm = managed.farm();
        farm.advance_to((now + Seconds(cycle.0 / 2)).min(setup.end));
        farm.negotiate();
        watch(&Moment { setup, farm, decisions: &decisions });

        now = now + cycle;
        match farm.quiet_until() {
            Some(next) if now - busy_at > QUIET_MARGIN => now = now.max(next - QUIET_MARGIN),
            Some(_) => {}
            None => busy_at = now,
        }
    }
    let mut farm = managed.into_farm();
    farm.advance_to(setup.end);
    Ok(farm.finish())
}

/// A farm, its jobs, and the stretch of time to play.
#[derive(Clone, Debug)]
pub struct Setup {
    pub scheduler: Scheduler,
    pub faults: Vec<Fault>,
    pub(crate) farm: Layout,
    pub(crate) workload: Workload,
    pub(crate) start: Timestamp,
    pub(crate) counted_from: Timestamp,
    pub(crate) end: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub enum SimError {
    #[error("the trace spans {0}, from {1}; cut it to at most ten years, or mend its submit times")]
    TraceTooLong(Seconds, Timestamp),
    #[error(transparent)]
    Loop(#[from] CycleError),
}

impl Setup {
    pub fn from_scenario(scenario: Scenario) -> Self {
        Self {
            scheduler: scenario.scheduler,
            faults: scenario.faults,
            farm: scenario.farm,
            workload: Workload::Sources(scenario.sources),
            start: SCENARIO_START,
            counted_from: SCENARIO_START + scenario.warm_up,
            end: SCENARIO_START + scenario.duration,
        }
    }

    /// Replays a trace that has been fitted to the farm, and counts all of it.
    pub fn from_trace(trace: Trace, farm: Layout) -> Result<Self, SimError> {
        let submitted =
            |job: Option<&polder_traces::TraceJob>| job.map_or(SCENARIO_START, |it| it.submitted);
        let (start, last) = (submitted(trace.jobs.first()), submitted(trace.jobs.last()));
        let scheduler = Scheduler::default();
        if (last - start).0 / scheduler.cycle.0 > MAX_CYCLES {
            return Err(SimError::TraceTooLong(last - start, start));
        }
        let (workload, end) = (Workload::Trace(trace), last + TRACE_RUN_OUT);
        Ok(Self { scheduler, faults: Vec::new(), farm, workload, start, counted_from: start, end })
    }

    /// Counts and plays only this stretch of time, measured from the start.
    pub fn counting(self, from: Seconds, until: Seconds) -> Self {
        Self { counted_from: self.start + from, end: self.start + until, ..self }
    }

    pub fn farm(&self) -> &Layout {
        &self.farm
    }

    /// The stretch of time that is counted.
    pub fn counted(&self) -> Seconds {
        self.end - self.counted_from
    }

    /// A trace has only so much work, so it leaves as many cores idle under any manager.
    pub fn is_trace(&self) -> bool {
        matches!(self.workload, Workload::Trace(_))
    }
}

/// The farm at one point of a run.
pub struct Moment<'a> {
    setup: &'a Setup,
    farm: &'a Farm<'a>,
    /// What polder decided in the cycle just before.
    pub decisions: &'a [Decision],
}

impl Moment<'_> {
    pub fn elapsed(&self) -> Seconds {
        self.farm.now - self.setup.start
    }

    /// The time since counting began; negative during the warm-up.
    pub fn counted(&self) -> Seconds {
        self.farm.now - self.setup.counted_from
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        self.elapsed().0 as f64 / (self.setup.end - self.setup.start).0.max(1) as f64
    }

    /// How many jobs of more than one core wait, and how many run.
    pub fn wide_jobs(&self) -> (u64, u64) {
        self.farm.count_jobs(2)
    }

    pub fn free_cores(&self) -> u64 {
        self.farm.workers.iter().map(|worker| u64::from(worker.free.cores)).sum()
    }

    /// The nodes on which a hold is in force, counted from 1.
    pub fn held_nodes(&self) -> Vec<usize> {
        let is_held = |worker: &crate::farm::Worker| {
            worker.hold.as_ref().is_some_and(|(_, it)| it.until > self.farm.now)
        };
        (1..)
            .zip(&self.farm.workers)
            .filter(|(_, worker)| is_held(worker))
            .map(|(number, _)| number)
            .collect()
    }
}
