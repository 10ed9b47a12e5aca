//! A farm, its jobs, its scheduler and levers, and the stretch of time to play.

use std::sync::Arc;

use polder_control::CycleError;
use polder_model::{Mistake, SchedulerSettings, Seconds, System, Timestamp, Watts};
use polder_traces::{Format, Trace, TraceError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measures::{Span, WaitLog};
use crate::scenario::{MAX_CYCLES, Machines, Owners};
use crate::workload::Workload;
use crate::{Fault, Layout, Levers, Scenario, Scheduler, Waits};

/// Scenarios begin at a midnight, as condor_defrag's daily allowance does.
const SCENARIO_START: Timestamp = Timestamp(1_767_225_600);
/// A trace's last jobs get this long to start.
const TRACE_RUN_OUT: Seconds = Seconds::days(2);

/// The `[simulate]` table of the config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SimulateSettings {
    /// How long a sleeping node takes to join the pool.
    pub boot_time: Seconds,
    /// The scheduler that a trace is played with. A scenario has its own.
    pub scheduler: SchedulerSettings,
}

impl Default for SimulateSettings {
    fn default() -> Self {
        Self { boot_time: Seconds::minutes(3), scheduler: SchedulerSettings::default() }
    }
}

impl SimulateSettings {
    pub fn validate(&self) -> Result<(), Mistake> {
        Mistake::unless(
            (Seconds(1)..=Seconds::days(1)).contains(&self.boot_time),
            "boot_time",
            "must be from 1s to 1d",
        )?;
        self.scheduler
            .validate()
            .map_err(|mistake| Mistake { place: format!("scheduler.{}", mistake.place), ..mistake })
    }

    /// As tables of a config.
    pub(crate) fn to_toml(&self) -> String {
        toml::to_string(&std::collections::BTreeMap::from([("simulate", self)])).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub scheduler: Scheduler,
    pub faults: Vec<Fault>,
    /// polder's, as they apply here. They also say which nodes can sleep, and what a cloud does.
    pub levers: Levers,
    pub boot_time: Seconds,
    /// By how much, at most, a seed moves each of a trace's submissions either way.
    pub(crate) shift: Seconds,
    /// Whether polder's loop runs also in the cycles in which it is known to do nothing.
    pub plays_every_cycle: bool,
    /// What was assumed, as sentences for the user.
    pub notes: Vec<String>,
    pub(crate) focus: Focus,
    pub(crate) farm: Layout,
    pub(crate) workload: Workload,
    pub(crate) machines: Option<Machines>,
    pub(crate) owners: Option<Owners>,
    /// A scenario's, which are for every node.
    pub(crate) watts: Option<Watts>,
    /// For each node, whether or not it may sleep. If given, they outweigh all others.
    pub(crate) node_watts: Vec<Watts>,
    pub(crate) start: Timestamp,
    pub(crate) counted: Span,
    pub(crate) end: Timestamp,
}

/// The lever that a setup is chiefly about. It chooses the rivals and the leading figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    Holds,
    Power,
    Cloud,
}

#[derive(Debug, thiserror::Error)]
pub enum SimError {
    #[error(
        "the trace spans {0}, from {1}; cut it to at most ten years and five million cycles, or fix its submit times"
    )]
    TraceTooLong(Seconds, Timestamp),
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error(transparent)]
    Loop(#[from] CycleError),
    #[error("a plan was wrong, since {0}; this is a fault in polder, please report it")]
    Promise(#[from] polder_plan::Violation),
}

impl Setup {
    /// `levers` are the config's. The scenario's own tables come first.
    pub fn from_scenario(scenario: Scenario, levers: &Levers) -> Self {
        let scheduler = Scheduler::new(&scenario.scheduler, System::Htcondor, false);
        let (levers, notes) = scenario.levers(levers, scheduler.system);
        let end = SCENARIO_START + scenario.duration;
        let own_power = scenario.machines.map(|machines| (machines.boot_time, machines.watts));
        let own_power =
            own_power.or(scenario.sleepers.map(|sleepers| (sleepers.boot_time, sleepers.watts)));
        Self {
            focus: scenario.focus(),
            scheduler,
            faults: scenario.faults,
            levers,
            boot_time: own_power
                .map_or(SimulateSettings::default().boot_time, |(boot_time, _)| boot_time),
            shift: Seconds(0),
            plays_every_cycle: false,
            notes,
            farm: scenario.farm,
            workload: Workload::Drawn { sources: scenario.sources, bursts: scenario.jobs },
            machines: scenario.machines,
            owners: scenario.owners,
            watts: own_power.map(|(_, watts)| watts),
            node_watts: Vec::new(),
            start: SCENARIO_START,
            counted: Span { from: SCENARIO_START + scenario.warm_up, until: end },
            end,
        }
    }

    /// Replays the jobs that fit the farm, and counts all of them.
    pub fn from_trace(
        mut trace: Trace,
        farm: Layout,
        settings: &SimulateSettings,
        levers: &Levers,
    ) -> Result<Self, SimError> {
        let is_slurms = matches!(trace.format, Format::Sacct | Format::SlurmJobcomp);
        let scheduler = Scheduler::new(
            &settings.scheduler,
            if is_slurms { System::Slurm } else { System::Htcondor },
            true,
        );
        trace.fit_to(&Vec::from_iter(farm.sizes()), scheduler.system == System::Slurm)?;
        let [start, last] = [trace.jobs.first(), trace.jobs.last()]
            .map(|job| job.map_or(SCENARIO_START, |job| job.submitted));
        if (last - start).0 / scheduler.cycle.0 > MAX_CYCLES || last - start > Seconds::days(3653) {
            return Err(SimError::TraceTooLong(last - start, start));
        }
        let mut levers = levers.clone();
        let mut notes = levers.fit_to(&farm, scheduler.system);
        if scheduler.system == System::Slurm
            && trace.jobs.iter().any(|job| job.time_limit().is_none())
        {
            notes.push("A job with no time limit counts for backfill as if it had asked for the longest run time in the trace.".into());
        }
        let end = last + TRACE_RUN_OUT;
        Ok(Self {
            focus: Focus::Holds,
            scheduler,
            faults: Vec::new(),
            levers,
            boot_time: settings.boot_time,
            shift: Seconds(0),
            plays_every_cycle: false,
            notes,
            farm,
            workload: Workload::Trace(Arc::new(trace)),
            machines: None,
            owners: None,
            watts: None,
            node_watts: Vec::new(),
            start,
            counted: Span { from: start, until: end },
            end,
        })
    }

    /// Counts only this stretch of time, measured from the start, and plays no further.
    pub fn counting(self, from: Seconds, until: Seconds) -> Self {
        let end = self.start + until;
        Self { counted: Span { from: self.start + from, until: end }, end, ..self }
    }

    pub fn farm(&self) -> &Layout {
        &self.farm
    }

    pub fn focus(&self) -> Focus {
        self.focus
    }

    /// How long a time is counted.
    pub fn counted(&self) -> Seconds {
        self.counted.length()
    }

    /// As it was fitted to the farm.
    pub fn trace(&self) -> Option<&Trace> {
        match &self.workload {
            Workload::Trace(trace) => Some(trace),
            Workload::Drawn { .. } => None,
        }
    }

    /// The waits of the counted jobs as the trace has them, if it has any.
    pub fn recorded_waits(&self) -> Option<Waits> {
        let trace = self.trace()?;
        let mut log = WaitLog::new(trace.classes.iter());
        for job in &trace.jobs {
            let Some(wait) = job.wait() else { continue };
            let start = job.submitted + wait;
            log.used(
                job.class,
                i64::from(job.cores) * self.counted.overlap(start, start + job.run_time),
            );
            if self.counted.contains(job.submitted) {
                log.waited(job.class, job.cores, wait, true);
            }
        }
        Some(log.finish()).filter(|waits| waits.jobs > 0)
    }

    pub fn nodes_with_watts(&self) -> usize {
        self.watts().flatten().count()
    }

    /// For each of the farm's nodes.
    pub(crate) fn watts(&self) -> impl Iterator<Item = Option<Watts>> {
        self.farm.nodes().iter().enumerate().map(|(index, node)| {
            if let Some(watts) = self.node_watts.get(index) {
                return Some(*watts);
            }
            let power = &self.levers.power;
            let watts = self.watts.or_else(|| power.machines[power.group_of(&node.name)?].watts);
            node.idle_watts.map(|idle| Watts { idle, ..watts.unwrap_or_default() }).or(watts)
        })
    }
}
