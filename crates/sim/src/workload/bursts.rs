//! Draws a campus's bursts of jobs.

use polder_model::{JobClass, Resources, Seconds};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::{ClassFacts, Job, Request};
use crate::random::Stream;
use crate::scenario::{Burst, Bursts, Os};
use crate::{Layout, Setup};

/// Each has a user of its own. The second is whether its jobs take a whole machine.
const KINDS: [(Os, bool); 4] =
    [(Os::Windows, false), (Os::Windows, true), (Os::Linux, false), (Os::Linux, true)];

fn cores(farm: &Layout, whole_node: bool) -> u32 {
    farm.sizes().map(|size| size.cores).min().filter(|_| whole_node).unwrap_or(1)
}

pub(super) fn classes(farm: &Layout, source: usize) -> [ClassFacts; 4] {
    KINDS.map(|(os, whole_node)| {
        let owner = format!("{}{}", os.name(), if whole_node { "-whole" } else { "" }).into();
        let class = JobClass { owner, cores: cores(farm, whole_node), ..JobClass::default() };
        ClassFacts { class, source, whole_node, os: Some(os), ..ClassFacts::default() }
    })
}

/// In order of submission.
pub(super) fn draw(settings: &Bursts, setup: &Setup, first_class: u32, seed: u64) -> Vec<Job> {
    let spread = |median: f64, sigma: f64, random: &mut ChaCha8Rng| {
        (median * (sigma * random.sample::<f64, _>(StandardNormal)).exp()).round()
    };
    let (mut bursts, mut random) = (settings.planned.clone(), Stream::Bursts.seeded(seed));
    let mut at = 0.0;
    loop {
        at += random.sample::<f64, _>(Exp1) * Seconds::days(1).0 as f64 / settings.bursts_a_day;
        // With no bursts a day, the first gap is infinite.
        if !(0.0..(setup.end - setup.start).0 as f64).contains(&at) {
            break;
        }
        let jobs = spread(settings.burst.median.into(), settings.burst.sigma, &mut random);
        bursts.push(Burst {
            at: Seconds(at as i64),
            jobs: (jobs as u32).clamp(1, Bursts::MAX_JOBS),
            os: if random.random_bool(settings.linux.fraction()) { Os::Linux } else { Os::Windows },
            whole_machine: random.random_bool(settings.whole_machine.fraction()),
        });
    }
    bursts.sort_by_key(|burst| burst.at);

    let (run_time, mut random) = (settings.run_time, Stream::RunTimes.seeded(seed));
    let sizes = [false, true]
        .map(|whole| Resources { cores: cores(&setup.farm, whole), ..settings.job_size() });
    let each_job = bursts.iter().flat_map(|burst| std::iter::repeat_n(burst, burst.jobs as usize));
    let jobs = each_job.map(|burst| Job {
        class: first_class + 2 * burst.os as u32 + u32::from(burst.whole_machine),
        request: Request { total: sizes[usize::from(burst.whole_machine)], nodes: 1 },
        submitted: setup.start + burst.at,
        run_time: Seconds(spread(run_time.median.0 as f64, run_time.sigma, &mut random) as i64)
            .clamp(Bursts::SHORTEST_JOB, Bursts::LONGEST_JOB),
        time_limit: Bursts::LONGEST_JOB,
        has_time_limit: false,
    });
    jobs.collect()
}
