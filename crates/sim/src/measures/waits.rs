//! How long jobs waited: all of them, by width and by owner.

use std::collections::BTreeMap;

use polder_model::{JobClass, Name, Seconds};
use serde::{Deserialize, Serialize};

use super::Ranges;

/// A wait is all of a job's time in the queue. One that never starts is charged its wait to the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waits {
    pub jobs: u64,
    pub never_started: u64,
    pub wait_mean_s: f64,
    /// The mean, with each job counted once for each of its cores.
    pub wait_by_cores_s: f64,
    pub wait_p95_s: f64,
    /// Over jobs of more than one core.
    pub wide_jobs: u64,
    pub wide_never_started: u64,
    pub wide_wait_mean_s: f64,
    pub wide_wait_p95_s: f64,
    pub widths: Vec<WidthWaits>,
    pub owners: Vec<OwnerWaits>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WidthWaits {
    pub cores: u32,
    pub jobs: u64,
    pub never_started: u64,
    pub wait_mean_s: f64,
    pub wait_p95_s: f64,
    #[serde(skip_serializing_if = "Ranges::is_empty")]
    pub range: Ranges,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnerWaits {
    pub owner: Name,
    pub jobs: u64,
    pub wait_mean_s: f64,
    /// Of all the core time that jobs got.
    pub share_pct: f64,
    #[serde(skip_serializing_if = "Ranges::is_empty")]
    pub range: Ranges,
}

pub(crate) struct WaitLog {
    /// By cores: each wait in seconds, and how many jobs never started.
    widths: BTreeMap<u32, (Vec<u32>, u64)>,
    classes: Vec<(Name, Sums)>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    jobs: u64,
    waited_s: f64,
    core_seconds: f64,
}

impl WaitLog {
    pub fn new<'a>(classes: impl Iterator<Item = &'a JobClass>) -> Self {
        Self {
            widths: BTreeMap::new(),
            classes: classes.map(|class| (class.owner.clone(), Sums::default())).collect(),
        }
    }

    pub fn waited(&mut self, class: u32, cores: u32, wait: Seconds, has_started: bool) {
        let (waits, never_started) = self.widths.entry(cores).or_default();
        waits.push(wait.0.max(0).try_into().unwrap_or(u32::MAX));
        *never_started += u64::from(!has_started);
        let (_, sums) = &mut self.classes[class as usize];
        sums.jobs += 1;
        sums.waited_s += wait.0.max(0) as f64;
    }

    pub fn used(&mut self, class: u32, core_seconds: i64) {
        self.classes[class as usize].1.core_seconds += core_seconds as f64;
    }

    pub fn finish(mut self) -> Waits {
        let of_width = |(cores, (waits, never_started)): (&u32, &mut (Vec<u32>, u64))| {
            let (wait_mean_s, wait_p95_s) = mean_and_p95(waits);
            let (cores, jobs, never_started) = (*cores, waits.len() as u64, *never_started);
            WidthWaits { cores, jobs, never_started, wait_mean_s, wait_p95_s, range: Ranges::new() }
        };
        let widths: Vec<WidthWaits> = self.widths.iter_mut().map(of_width).collect();
        let from_cores = |cores: u32| {
            let chosen = || self.widths.range(cores..).map(|(_, width)| width);
            let mut waits: Vec<u32> = chosen().flat_map(|(waits, _)| waits).copied().collect();
            (
                waits.len() as u64,
                chosen().map(|(_, never)| never).sum::<u64>(),
                mean_and_p95(&mut waits),
            )
        };
        let (jobs, never_started, (wait_mean_s, wait_p95_s)) = from_cores(0);
        let (wide_jobs, wide_never_started, (wide_wait_mean_s, wide_wait_p95_s)) = from_cores(2);
        let weight = |width: &WidthWaits| f64::from(width.cores) * width.jobs as f64;
        let weighted =
            widths.iter().fold(0.0, |sum, width| sum + weight(width) * width.wait_mean_s);
        Waits {
            jobs,
            never_started,
            wait_mean_s,
            wait_by_cores_s: weighted / widths.iter().map(weight).sum::<f64>().max(1.0),
            wait_p95_s,
            wide_jobs,
            wide_never_started,
            wide_wait_mean_s,
            wide_wait_p95_s,
            widths,
            owners: self.owners(),
        }
    }

    fn owners(&self) -> Vec<OwnerWaits> {
        let mut owners = BTreeMap::<&Name, Sums>::new();
        for (owner, sums) in
            self.classes.iter().filter(|(_, sums)| sums.jobs > 0 || sums.core_seconds > 0.0)
        {
            let all = owners.entry(owner).or_default();
            all.jobs += sums.jobs;
            all.waited_s += sums.waited_s;
            all.core_seconds += sums.core_seconds;
        }
        let core_seconds = owners.values().map(|sums| sums.core_seconds).sum::<f64>().max(1.0);
        let owners = owners.into_iter().map(|(owner, sums)| OwnerWaits {
            owner: owner.clone(),
            jobs: sums.jobs,
            wait_mean_s: sums.waited_s / sums.jobs.max(1) as f64,
            share_pct: 100.0 * sums.core_seconds / core_seconds,
            range: Ranges::new(),
        });
        owners.collect()
    }
}

fn mean_and_p95(waits: &mut [u32]) -> (f64, f64) {
    if waits.is_empty() {
        return (0.0, 0.0);
    }
    let mean = waits.iter().map(|wait| f64::from(*wait)).sum::<f64>() / waits.len() as f64;
    let rank = (waits.len() * 95).div_ceil(100) - 1;
    (mean, f64::from(*waits.select_nth_unstable(rank).1))
}
