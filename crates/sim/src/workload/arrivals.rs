//! The jobs of one run, in order of arrival.

use std::collections::VecDeque;

use polder_model::{Seconds, Timestamp};
use polder_traces::Trace;
use rand::RngExt;

use super::stream::JobStream;
use super::{Job, Request, Workload, bursts};
use crate::Setup;
use crate::random::Stream;
use crate::scheduler::Shares;

pub(crate) struct Arrivals<'a> {
    /// Those that are known before the run.
    listed: VecDeque<Job>,
    streams: Vec<JobStream<'a>>,
}

impl<'a> Arrivals<'a> {
    /// A seed gives every manager the same arrivals.
    pub fn new(setup: &'a Setup, seed: u64) -> Self {
        let mut first_class = 0;
        let streams = setup.workload.sources().iter().enumerate().map(|(position, source)| {
            let random = Stream::Source(position).seeded(seed);
            let stream =
                JobStream::new(source, random, first_class, setup.farm.cores(), setup.start);
            first_class += source.classes.len() as u32;
            stream
        });
        let streams = streams.collect();
        let listed = match &setup.workload {
            Workload::Trace(trace) => replay(trace, setup, seed),
            Workload::Drawn { bursts: Some(bursts), .. } => {
                bursts::draw(bursts, setup, first_class, seed)
            }
            Workload::Drawn { bursts: None, .. } => Vec::new(),
        };
        Self { listed: listed.into(), streams }
    }

    /// When the next job arrives that does not merely fill up a backlog.
    pub fn next_time(&self) -> Option<Timestamp> {
        let listed = self.listed.front().map(|job| job.submitted);
        listed.into_iter().chain(self.streams.iter().filter_map(JobStream::next_time)).min()
    }

    /// Takes the next job that has arrived by `now`.
    pub fn next(&mut self, now: Timestamp, shares: &Shares) -> Option<Job> {
        if self.listed.front().is_some_and(|job| job.submitted <= now) {
            return self.listed.pop_front();
        }
        let mut streams = self.streams.iter_mut().zip(&shares.quotas);
        streams.find_map(|(stream, source)| stream.next(now, source.waiting_jobs))
    }
}

fn replay(trace: &Trace, setup: &Setup, seed: u64) -> Vec<Job> {
    // As a partition's limit would be.
    let usual_limit = trace.jobs.iter().map(|job| job.run_time).max().unwrap_or_default();
    let (mut random, most) = (Stream::Shifts.seeded(seed), setup.shift.0);
    let (mut batch, mut shift) = (None, Seconds(0));
    let played = trace.jobs.iter().skip_while(|job| job.submitted < setup.start);
    let jobs = played.take_while(|job| job.submitted <= setup.end).map(|job| {
        // What one user submitted at once moves together.
        let own = Some((job.submitted, &trace.classes[job.class as usize].owner));
        if std::mem::replace(&mut batch, own) != own {
            shift = Seconds(random.random_range(-most..=most));
        }
        // No job takes no time at all.
        let run_time = job.run_time.max(Seconds(1));
        Job {
            class: job.class,
            request: Request { total: job.size(), nodes: job.nodes },
            submitted: (job.submitted + shift).max(setup.start),
            run_time,
            time_limit: job.time_limit().unwrap_or(usual_limit).max(run_time),
            has_time_limit: job.time_limit().is_some(),
        }
    });
    let mut jobs: Vec<Job> = jobs.collect();
    jobs.sort_by_key(|job| job.submitted);
    jobs
}
