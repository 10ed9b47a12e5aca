//! The jobs of a run: a scenario's sources and bursts, or a trace.

mod arrivals;
mod bursts;
mod stream;

use std::sync::Arc;

use polder_model::{JobClass, JobHints, Resources, Seconds, Timestamp};
use polder_traces::Trace;

pub(crate) use self::arrivals::Arrivals;
use crate::Layout;
use crate::scenario::{Bursts, Os, Source};
use crate::site::GroupKey;

#[derive(Clone, Debug)]
pub(crate) enum Workload {
    Drawn { sources: Vec<Source>, bursts: Option<Bursts> },
    Trace(Arc<Trace>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub class: u32,
    pub request: Request,
    pub submitted: Timestamp,
    pub run_time: Seconds,
    /// What its user declared. It is never less than the run time.
    pub time_limit: Seconds,
    /// Whether its user did declare one.
    pub has_time_limit: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request {
    /// On all its nodes together.
    pub total: Resources,
    pub nodes: u32,
}

impl Request {
    /// What it needs of one node. No part is larger than the first.
    #[inline]
    pub fn part(self, number: u32) -> Resources {
        if self.nodes == 1 { self.total } else { self.total.part(number, self.nodes) }
    }
}

/// What is true of every job of a class.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClassFacts {
    pub class: JobClass,
    /// The position of its source. Bursts and traces come after all sources.
    pub source: usize,
    pub preemptable: bool,
    pub whole_node: bool,
    /// Without one, it runs in either.
    pub os: Option<Os>,
    pub output_mib_per_core_hour: f64,
    /// What each job says that it will send home.
    pub mean_output_mib: Option<u32>,
}

impl ClassFacts {
    #[inline]
    pub fn runs_in(&self, os: Os) -> bool {
        self.os.is_none_or(|needed| needed == os)
    }

    /// Rented machines run Linux, and are too far apart to share a job.
    pub fn may_be_rented_for(&self, key: GroupKey) -> bool {
        self.runs_in(Os::Linux) && key.request.nodes == 1
    }

    pub fn hints(&self, key: GroupKey) -> JobHints {
        JobHints {
            output_mib: self.mean_output_mib,
            has_run: key.was_cut_off,
            ..JobHints::default()
        }
    }
}

impl Workload {
    pub fn sources(&self) -> &[Source] {
        match self {
            Workload::Drawn { sources, .. } => sources,
            Workload::Trace(_) => &[],
        }
    }

    pub fn classes(&self, farm: &Layout) -> Vec<ClassFacts> {
        match self {
            Workload::Trace(trace) => {
                let facts =
                    |class: &JobClass| ClassFacts { class: class.clone(), ..ClassFacts::default() };
                trace.classes.iter().map(facts).collect()
            }
            Workload::Drawn { sources, bursts } => {
                let of_sources = sources.iter().enumerate().flat_map(|(position, source)| {
                    source.classes.iter().map(move |class| class.facts(position))
                });
                let of_bursts = bursts.iter().flat_map(|_| bursts::classes(farm, sources.len()));
                of_sources.chain(of_bursts).collect()
            }
        }
    }

    /// For each source, and then for the other jobs, the most cores that they may use.
    pub fn quotas(&self, farm_cores: u64) -> Vec<Option<u64>> {
        let quotas =
            self.sources().iter().map(|source| source.quota.map(|quota| quota.of(farm_cores)));
        quotas.chain([None]).collect()
    }

    /// Each number of cores that its jobs have on one node, with their count and their work, both
    /// only relative to the others'.
    pub fn widths(&self) -> Vec<(u32, f64, f64)> {
        let mut widths = std::collections::BTreeMap::<u32, (f64, f64)>::new();
        let mut add = |cores: u32, jobs: f64, work: f64| {
            let sums = widths.entry(cores).or_default();
            *sums = (sums.0 + jobs, sums.1 + work);
        };
        for source in self.sources() {
            for class in &source.classes {
                let share = class.share.fraction();
                let load = source.load.map_or(1.0, |load| load.fraction());
                add(
                    class.request().part(0).cores,
                    share,
                    load * share * class.mean_work() / source.mean_work(),
                );
            }
        }
        if let Workload::Trace(trace) = self {
            for job in &trace.jobs {
                add(job.cores.div_ceil(job.nodes), 1.0, job.core_seconds());
            }
        }
        widths.into_iter().map(|(cores, (jobs, work))| (cores, jobs, work)).collect()
    }
}
