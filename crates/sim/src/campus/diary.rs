//! All that chance decides in a run: the jobs, the owners' visits, and which PCs never wake.

use polder_model::{Seconds, Timestamp};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::scenario::{Burst, Campus, DAY, LONGEST_JOB, MAX_BURST, Os, Owners, SHORTEST_JOB};
use crate::run::SCENARIO_START;

/// Scenarios begin on a Thursday, and Monday is 0.
const FIRST_WEEKDAY: i64 = 3;

pub(super) struct Diary {
    /// In order of submission.
    pub jobs: Vec<Job>,
    /// In order of time.
    pub entries: Vec<(Timestamp, Entry)>,
    /// The PCs that ignore the network's call.
    pub deaf: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Entry {
    Submitted { job: usize },
    OwnerComes { pc: usize },
    OwnerGoes { pc: usize },
}

#[derive(Clone, Copy)]
pub(super) struct Job {
    pub kind: Kind,
    pub submitted: Timestamp,
    pub run_time: Seconds,
}

/// A class of job. Each has its own user and its own queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind {
    pub os: Os,
    pub is_whole: bool,
}

impl Kind {
    pub const ALL: [Kind; 4] = [
        Kind { os: Os::Windows, is_whole: false },
        Kind { os: Os::Windows, is_whole: true },
        Kind { os: Os::Linux, is_whole: false },
        Kind { os: Os::Linux, is_whole: true },
    ];

    /// Its position in [`Self::ALL`].
    pub fn index(self) -> usize {
        2 * self.os as usize + usize::from(self.is_whole)
    }
}

/// What draws are for. Each use has its own stream, so that editing one leaves the others alone.
pub(super) enum Stream {
    Bursts,
    RunTimes,
    Owners,
    Deafness,
    Manager,
}

impl Stream {
    pub fn seeded(self, seed: u64) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(self as u64);
        random
    }
}

impl Diary {
    pub fn draw(campus: &Campus, seed: u64) -> Self {
        let pcs = campus.farm.nodes().len();
        let jobs = jobs(campus, seed);
        let mut entries: Vec<_> =
            (0..).zip(&jobs).map(|(job, it)| (it.submitted, Entry::Submitted { job })).collect();
        if let Some(owners) = campus.owners {
            let mut random = Stream::Owners.seeded(seed);
            let days = 0..=campus.duration.0 / DAY.0;
            for day in days.filter(|day| (day + FIRST_WEEKDAY) % 7 < owners.days_a_week.into()) {
                for pc in 0..pcs {
                    for (from, until) in visits(owners, SCENARIO_START + DAY * day, &mut random) {
                        entries.push((from, Entry::OwnerComes { pc }));
                        entries.push((until, Entry::OwnerGoes { pc }));
                    }
                }
            }
        }
        entries.sort_by_key(|(at, _)| *at);

        let mut deaf: Vec<usize> = (0..pcs).collect();
        deaf.shuffle(&mut Stream::Deafness.seeded(seed));
        deaf.truncate(campus.machines.never_wake.of(pcs as u64) as usize);
        Self { jobs, entries, deaf }
    }
}

fn jobs(campus: &Campus, seed: u64) -> Vec<Job> {
    let spread = |median: f64, sigma: f64, random: &mut ChaCha8Rng| {
        (median * (sigma * random.sample::<f64, _>(StandardNormal)).exp()).round()
    };
    let (settings, mut random) = (&campus.jobs, Stream::Bursts.seeded(seed));
    let mut bursts = settings.planned.clone();
    let mut at = 0.0;
    loop {
        at += random.sample::<f64, _>(Exp1) * DAY.0 as f64 / settings.bursts_a_day;
        // With no bursts a day, the first gap is infinite.
        if !(0.0..campus.duration.0 as f64).contains(&at) {
            break;
        }
        let jobs = spread(settings.burst.median.into(), settings.burst.sigma, &mut random);
        bursts.push(Burst {
            at: Seconds(at as i64),
            jobs: (jobs as u32).clamp(1, MAX_BURST),
            os: if random.random_bool(settings.linux.fraction()) { Os::Linux } else { Os::Windows },
            whole_machine: random.random_bool(settings.whole_machine.fraction()),
        });
    }
    bursts.sort_by_key(|burst| burst.at);

    let (run_time, mut random) = (settings.run_time, Stream::RunTimes.seeded(seed));
    let each_job = bursts.iter().flat_map(|burst| std::iter::repeat_n(burst, burst.jobs as usize));
    let jobs = each_job.map(|burst| Job {
        kind: Kind { os: burst.os, is_whole: burst.whole_machine },
        submitted: SCENARIO_START + burst.at,
        run_time: Seconds(spread(run_time.median.0 as f64, run_time.sigma, &mut random) as i64)
            .clamp(SHORTEST_JOB, LONGEST_JOB),
    });
    jobs.collect()
}

/// One PC's visits in one day. Visits and gaps are exponential, so a PC that is taken at opening
/// time with the chance `in_use` is in use with that chance at every moment until closing time.
fn visits(
    owners: Owners,
    midnight: Timestamp,
    random: &mut ChaCha8Rng,
) -> Vec<(Timestamp, Timestamp)> {
    let (opens, closes) = (midnight + owners.hours.from, midnight + owners.hours.until);
    let (share, visit_s) = (owners.in_use.fraction(), owners.mean_visit.0 as f64);
    if share == 1.0 {
        return vec![(opens, closes)];
    }
    let (mut visits, mut at, mut is_in_use) = (Vec::new(), opens, random.random_bool(share));
    while at < closes {
        let mean_s = if is_in_use { visit_s } else { visit_s * (1.0 - share) / share };
        let until = at + Seconds(((mean_s * random.sample::<f64, _>(Exp1)) as i64).max(1));
        if is_in_use {
            visits.push((at, until.min(closes)));
        }
        (at, is_in_use) = (until, !is_in_use);
    }
    visits
}
