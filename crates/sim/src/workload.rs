//! Makes the jobs of a run, from a scenario's sources or from a trace.

use polder_model::{JobClass, Resources, Seconds, Timestamp};
use polder_traces::Trace;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use crate::scenario::{Source, Spell};

#[derive(Clone, Debug)]
pub(crate) enum Workload {
    Sources(Vec<Source>),
    Trace(Trace),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub class: u32,
    pub size: Resources,
    pub submitted: Timestamp,
    pub run_time: Seconds,
}

/// What is true of every job of a class.
#[derive(Clone, Debug)]
pub(crate) struct ClassFacts {
    pub class: JobClass,
    /// The source that it comes from; all of a trace is source 0.
    pub source: usize,
    pub preemptable: bool,
    pub output_mib_per_core_hour: f64,
    /// What each job says that it will send home.
    pub mean_output_mib: Option<u32>,
}

impl Workload {
    pub fn classes(&self) -> Vec<ClassFacts> {
        match self {
            Workload::Trace(trace) => {
                let facts = |class: &JobClass| ClassFacts {
                    class: class.clone(),
                    source: 0,
                    preemptable: false,
                    output_mib_per_core_hour: 0.0,
                    mean_output_mib: None,
                };
                trace.classes.iter().map(facts).collect()
            }
            Workload::Sources(sources) => {
                let classes = sources
                    .iter()
                    .enumerate()
                    .flat_map(|(source, it)| it.classes.iter().map(move |class| (source, class)));
                let facts = classes.map(|(source, class)| ClassFacts {
                    class: JobClass {
                        owner: class.owner.as_str().into(),
                        cores: class.cores,
                        ..JobClass::default()
                    },
                    source,
                    preemptable: class.preemptable,
                    output_mib_per_core_hour: class.output_mib_per_core_hour,
                    mean_output_mib: (class.output_mib_per_core_hour > 0.0).then(|| {
                        (class.output_mib_per_core_hour * class.mean_work() / 3600.0) as u32
                    }),
                });
                facts.collect()
            }
        }
    }

    /// For each source, the most cores that its jobs may use.
    pub fn quotas(&self, farm_cores: u64) -> Vec<Option<u64>> {
        match self {
            Workload::Trace(_) => vec![None],
            Workload::Sources(sources) => sources
                .iter()
                .map(|source| source.quota.map(|quota| quota.of(farm_cores)))
                .collect(),
        }
    }
}

/// The jobs of one run, in order of arrival.
pub(crate) struct Arrivals<'a> {
    replay: &'a [polder_traces::TraceJob],
    streams: Vec<Stream<'a>>,
}

impl<'a> Arrivals<'a> {
    pub fn new(workload: &'a Workload, farm_cores: u64, start: Timestamp, seed: u64) -> Self {
        match workload {
            Workload::Trace(trace) => Self { replay: &trace.jobs, streams: Vec::new() },
            Workload::Sources(sources) => {
                let mut first_class = 0;
                let streams = sources.iter().enumerate().map(|(index, source)| {
                    // A stream of its own, so that every policy meets the same arrivals.
                    let mut random = ChaCha8Rng::seed_from_u64(seed);
                    random.set_stream(index as u64);
                    let stream = Stream::new(source, random, first_class, farm_cores, start);
                    first_class += source.classes.len() as u32;
                    stream
                });
                Self { replay: &[], streams: streams.collect() }
            }
        }
    }

    /// When the next job of a trace arrives.
    pub fn next_replayed(&self) -> Option<Timestamp> {
        self.replay.first().map(|job| job.submitted)
    }

    /// Takes the next job that has arrived by `now`, given how many of each source are waiting.
    pub fn next(&mut self, now: Timestamp, waiting: &[u64]) -> Option<Job> {
        if let Some((job, rest)) = self.replay.split_first().filter(|(job, _)| job.submitted <= now)
        {
            self.replay = rest;
            let size = Resources::new(job.cores, job.memory_mib);
            // No job takes no time at all.
            return Some(Job {
                class: job.class,
                size,
                submitted: job.submitted,
                run_time: job.run_time.max(Seconds(1)),
            });
        }
        self.streams
            .iter_mut()
            .zip(waiting)
            .find_map(|(stream, waiting)| stream.next(now, *waiting))
    }
}

struct Stream<'a> {
    source: &'a Source,
    random: ChaCha8Rng,
    /// Apart from `random`, which a backlog draws from at a pace that depends on the policy.
    calendar: ChaCha8Rng,
    first_class: u32,
    backlog: Option<u64>,
    mean_gap_s: f64,
    next_arrival: f64,
    campaign_starts: f64,
    campaign_ends: f64,
}

impl<'a> Stream<'a> {
    fn new(
        source: &'a Source,
        mut random: ChaCha8Rng,
        first_class: u32,
        farm_cores: u64,
        start: Timestamp,
    ) -> Self {
        let busy_cores = source.load.map_or(0.0, |load| load.fraction() * farm_cores as f64);
        let starts = (start + source.starts).0 as f64;
        let mut stream = Stream {
            source,
            calendar: ChaCha8Rng::seed_from_u64(random.random()),
            random,
            first_class,
            backlog: source.backlog.map(|backlog| backlog.of(farm_cores)),
            mean_gap_s: source.mean_work() / busy_cores,
            next_arrival: starts,
            campaign_starts: starts,
            campaign_ends: starts,
        };
        stream.campaign_ends += stream.spell(source.campaign);
        if busy_cores > 0.0 {
            stream.schedule_arrival();
        } else {
            stream.next_arrival = f64::INFINITY;
        }
        stream
    }

    fn next(&mut self, now: Timestamp, waiting: u64) -> Option<Job> {
        let moment = now.0 as f64;
        if let Some(backlog) = self.backlog {
            while moment >= self.campaign_ends {
                self.next_campaign();
            }
            return (waiting < backlog && moment >= self.campaign_starts).then(|| self.job(now));
        }
        if self.next_arrival > moment {
            return None;
        }
        let job = self.job(Timestamp(self.next_arrival as i64));
        self.schedule_arrival();
        Some(job)
    }

    fn schedule_arrival(&mut self) {
        // The cap keeps a minute load from stepping through campaigns for ever.
        let mut wait = (self.mean_gap_s * self.random.sample::<f64, _>(Exp1)).min(4e8);
        while self.next_arrival + wait >= self.campaign_ends {
            wait -= self.campaign_ends - self.next_arrival;
            self.next_campaign();
            self.next_arrival = self.campaign_starts;
        }
        self.next_arrival += wait;
    }

    fn next_campaign(&mut self) {
        self.campaign_starts = self.campaign_ends + self.spell(self.source.gap);
        self.campaign_ends = self.campaign_starts + self.spell(self.source.campaign);
    }

    fn spell(&mut self, spell: Option<Spell>) -> f64 {
        spell.map_or(f64::INFINITY, |spell| {
            spell.at_least.0 as f64
                + spell.mean_extra.0 as f64 * self.calendar.sample::<f64, _>(Exp1)
        })
    }

    fn job(&mut self, submitted: Timestamp) -> Job {
        let classes = &self.source.classes;
        let mut draw: f64 = self.random.random();
        let drawn = classes.iter().position(|class| {
            draw -= class.share.fraction();
            draw < 0.0
        });
        let index = drawn.unwrap_or(classes.len() - 1);
        let class = &classes[index];
        let factor = (class.sigma * self.random.sample::<f64, _>(StandardNormal)).exp();
        let run_time =
            Seconds((class.median.0 as f64 * factor) as i64).clamp(class.shortest, class.longest);
        Job { class: self.first_class + index as u32, size: class.size(), submitted, run_time }
    }
}
